//! Collects each place in which only the text of an output or a request differs, and weighs it.

use std::collections::HashSet;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex::Regex;
use serde_json::Value;
use similar::{Algorithm, capture_diff_slices_deadline, group_diff_ops};

use crate::difference::{Difference, DifferenceKind, excerpt, excerpts, first_in_json};
use crate::normalise::COMMIT_ID;

/// Of one text, so many places are listed. One more entry counts the rest.
const MAX_PLACES: usize = 100;
/// After this long, the rest of two texts counts as one place.
const MAX_DIFF_TIME: Duration = Duration::from_secs(2);

static FAILURE_WORDS: LazyLock<Regex> = LazyLock::new(|| {
    let words = "(?i)fail|error|panic|traceback|exception|fatal|not found|cannot|denied|no such";
    Regex::new(words).expect("the pattern is valid")
});
/// A line that names an error and gives its message, as Python's, Node's, Java's and Rust's do.
static ERROR_MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
    let line = r"^(?:E +|\s*)(?:[\w.]*(?:Error|Exception)|error)(?: ?\[\w+\])?: \S";
    Regex::new(line).expect("the pattern is valid")
});

/// How much a difference in text says, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    /// One side speaks of a failure, and the other does not.
    NewFailure,
    /// Both sides do.
    OtherFailure,
    Words,
    OnlyNumbers,
}

/// The text that is being compared.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub step: u32,
    pub kind: DifferenceKind,
    pub place: &'a str,
}

#[derive(Default)]
pub struct Drift {
    found: Vec<(Weight, Difference)>,
    /// The differing lines that have been listed. Each later request repeats them.
    listed_lines: HashSet<String>,
}

impl Drift {
    /// The weightiest first. Those of one weight are in the order in which they were found.
    pub fn into_differences(mut self) -> Vec<Difference> {
        self.found.sort_by_key(|(weight, _)| *weight);
        self.found.into_iter().map(|(_, difference)| difference).collect()
    }

    /// Notes each run of lines in which two texts differ.
    pub fn compare_texts(&mut self, origin: Origin<'_>, recorded: &str, replayed: &str) {
        let [old, new] = [recorded, replayed].map(|text| Vec::from_iter(text.split('\n')));
        let deadline = Some(Instant::now() + MAX_DIFF_TIME);
        let operations = capture_diff_slices_deadline(Algorithm::Patience, &old, &new, deadline);
        let mut places = Vec::new();
        for group in group_diff_ops(operations, 0) {
            let (Some(first), Some(last)) = (group.first(), group.last()) else { continue };
            let old = &old[first.old_range().start..last.old_range().end];
            let new = &new[first.new_range().start..last.new_range().end];
            if old.len() != new.len() {
                places.push([old, new]);
                continue;
            }
            // Lines that stand in each other's place differ each for a reason of their own.
            let pairs = old.chunks(1).zip(new.chunks(1));
            places.extend(pairs.filter(|(a, b)| !is_same_line(a[0], b[0])).map(<[_; 2]>::from));
        }
        if origin.kind == DifferenceKind::Request {
            let is_listed = |line: &&str| self.listed_lines.contains(line.trim());
            places.retain(|sides| !sides.iter().copied().flatten().all(is_listed));
        }
        let lines = places.iter().flatten().copied().flatten();
        self.listed_lines.extend(lines.map(|line| line.trim().to_owned()));

        let mut weighed: Vec<_> = places.into_iter().map(|sides| (weigh(sides), sides)).collect();
        weighed.sort_by_key(|(weight, _)| *weight);
        let Origin { step, kind, place } = origin;
        for (weight, sides) in weighed.iter().take(MAX_PLACES) {
            self.found.push((*weight, Difference::new(step, kind, place, quote(*sides))));
        }
        if let Some((weight, sides)) = weighed.get(MAX_PLACES) {
            let place = format!("{place}, in {} more places", weighed.len() - MAX_PLACES);
            self.found.push((*weight, Difference::new(step, kind, place, quote(*sides))));
        }
    }

    /// Notes each field in which two requests differ. `path` leads to the two values.
    pub fn compare_json(
        &mut self,
        origin: Origin<'_>,
        path: &str,
        recorded: &Value,
        replayed: &Value,
    ) {
        let place =
            |path: &str| format!("{}: {}", origin.place, path.strip_prefix('.').unwrap_or("body"));
        match (recorded, replayed) {
            _ if recorded == replayed => {}
            (Value::String(old), Value::String(new)) => {
                self.compare_texts(Origin { place: &place(path), ..origin }, old, new);
            }
            (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
                for (index, (old, new)) in old.iter().zip(new).enumerate() {
                    self.compare_json(origin, &format!("{path}[{index}]"), old, new);
                }
            }
            (Value::Object(old), Value::Object(new))
                if old.len() == new.len() && old.keys().all(|key| new.contains_key(key)) =>
            {
                for (key, old) in old {
                    self.compare_json(origin, &format!("{path}.{key}"), old, &new[key]);
                }
            }
            // After an item that only one side has, all the others would seem to differ.
            _ => {
                if let Some((rest, sides)) = first_in_json(Some(recorded), Some(replayed))
                    && self.listed_lines.insert(format!("{sides:?}"))
                {
                    let place = place(&format!("{path}{rest}"));
                    let difference = Difference::new(origin.step, origin.kind, place, sides);
                    self.found.push((Weight::Words, difference));
                }
            }
        }
    }
}

/// Whether two lines differ only in the length of commits' ids. Git shortens an id by the number of objects
/// in the repository, which an export changes.
fn is_same_line(recorded: &str, replayed: &str) -> bool {
    let is_same_commit = |old: &str, new: &str| {
        let longer = std::cmp::max_by_key(old, new, |id| id.len());
        // A few ids have only digits. A number is taken for one only in its place, and if it is not round.
        let may_be_id = longer.contains(char::is_alphabetic)
            || recorded.starts_with("index ")
            || recorded.starts_with(&format!("{old} "))
                && HashSet::<u8>::from_iter(longer.bytes()).len() > 3;
        let is_shortened =
            may_be_id && longer.len() <= 12 && longer.starts_with(old) && longer.starts_with(new);
        old == new || is_shortened
    };
    let mut ids = COMMIT_ID.find_iter(recorded).zip(COMMIT_ID.find_iter(replayed));
    COMMIT_ID.split(recorded).eq(COMMIT_ID.split(replayed))
        && ids.all(|(old, new)| is_same_commit(old.as_str(), new.as_str()))
}

fn weigh(sides: [&[&str]; 2]) -> Weight {
    let [old, new] = sides
        .map(|lines| lines.iter().flat_map(|line| line.chars()).filter(|c| !c.is_ascii_digit()));
    match sides.map(|lines| lines.iter().any(|line| FAILURE_WORDS.is_match(line))) {
        [true, true] => Weight::OtherFailure,
        [false, false] if old.eq(new) => Weight::OnlyNumbers,
        [false, false] => Weight::Words,
        _ => Weight::NewFailure,
    }
}

/// An excerpt of each side. Of many lines, it starts at an error's message, or else at the first
/// that speaks of a failure.
fn quote(sides: [&[&str]; 2]) -> [Option<String>; 2] {
    let from_failure = |lines: &[&str]| {
        let first_with = |pattern: &Regex| lines.iter().position(|line| pattern.is_match(line));
        let start = first_with(&ERROR_MESSAGE).or_else(|| first_with(&FAILURE_WORDS)).unwrap_or(0);
        (!lines.is_empty()).then(|| lines[start..].join("\n"))
    };
    match sides.map(from_failure) {
        [Some(old), Some(new)] => excerpts(&old, &new),
        texts => texts.map(|text| text.as_deref().map(excerpt)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const OUTPUT: Origin<'_> = Origin { step: 1, kind: DifferenceKind::Output, place: "`make`" };
    const REQUEST: Origin<'_> =
        Origin { step: 2, kind: DifferenceKind::Request, place: "request 2" };

    fn listed(drift: Drift) -> Vec<String> {
        let line = |found: Difference| {
            let [old, new] =
                [found.recorded, found.replayed].map(|side| side.unwrap_or("-".into()));
            format!("{}: {old} / {new}", found.place)
        };
        drift.into_differences().into_iter().map(line).collect()
    }

    #[test]
    fn a_failure_comes_before_words_and_words_before_numbers() {
        let mut drift = Drift::default();
        drift.compare_texts(
            OUTPUT,
            "tick 1\nsame\nred\nsame\n37 passed",
            "tick 22\nsame\nblue\nsame\n37 failed",
        );
        drift.compare_texts(OUTPUT, "a\nb", "a\nnoise\nImportError: x\nb");
        assert_eq!(
            listed(drift),
            [
                "`make`: 37 passed / 37 failed",
                "`make`: - / ImportError: x",
                "`make`: red / blue",
                "`make`: tick 1 / tick 22"
            ]
        );
    }

    #[test]
    fn an_errors_message_is_quoted_and_not_the_banner_above_it() {
        let mut drift = Drift::default();
        let broken = "=== ERRORS ===\nImportError while importing a.py\nE   ImportError: broken";
        drift.compare_texts(OUTPUT, "2 passed", broken);
        assert_eq!(listed(drift), ["`make`: 2 passed / E   ImportError: broken"]);
    }

    #[test]
    fn what_requests_repeat_is_listed_once() {
        let mut drift = Drift::default();
        drift.compare_texts(OUTPUT, "  red\n", "  blue\n");
        for _ in 0..2 {
            let request = |output: &str, system: &str, tools| json!({"messages": [output], "system": system, "tools": tools});
            drift.compare_json(
                REQUEST,
                "",
                &request("red", "old", json!([1])),
                &request("blue", "new", json!([1, 2])),
            );
        }
        assert_eq!(
            listed(drift),
            [
                "`make`:   red /   blue",
                "request 2: system: old / new",
                "request 2: tools[1]: - / 2"
            ]
        );
    }

    #[test]
    fn a_commit_may_be_shortened_otherwise_but_not_be_another() {
        for (recorded, replayed, differs) in [
            ("2c8cd3ac Fix it", "2c8cd3a Fix it", false),
            ("index 2c8cd3ac..11112222", "index 2c8cd3a..1111222", false),
            ("28413907 Fix it", "2841390 Fix it", false),
            ("1000000 rows", "10000000 rows", true),
            ("loss 0.1234567", "loss 0.12345678", true),
            ("2c8cd3ac Fix it", "2c8cd3ab Fix it", true),
            ("aaaaaaa New", "ccccccc New", true),
            ("2c8cd3ac Fix it", "2c8cd3a Break it", true),
        ] {
            let mut drift = Drift::default();
            drift.compare_texts(OUTPUT, recorded, replayed);
            assert_eq!(!listed(drift).is_empty(), differs, "{recorded} / {replayed}");
        }
    }

    #[test]
    fn a_long_line_is_cut_around_its_difference_and_very_many_places_are_counted() {
        let mut drift = Drift::default();
        let long = |end: &str| format!("{}{end}{}", "x".repeat(500), "y".repeat(500));
        drift.compare_texts(OUTPUT, &long("OLD"), &long("NEW"));
        let numbered =
            |word: &str| String::from_iter((0..150).map(|number| format!("{word} {number}\n")));
        drift.compare_texts(OUTPUT, &numbered("a"), &numbered("b"));
        let listed = listed(drift);
        assert!(
            listed[0].contains("xOLDy") && listed[0].contains("xNEWy") && listed[0].len() < 300
        );
        assert_eq!(listed[101..], ["`make`, in 50 more places: a 100 / b 100"]);
    }
}
