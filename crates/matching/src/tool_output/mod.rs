//! Removes what test runners and build tools print anew each time: durations, seeds, temporary names,
//! and the order of tests that run side by side.
//!
//! Invariant: a line that no rule matches stays as it is, so an unknown tool can only make a replay drift.

mod rules;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Regex, RegexSet};

use self::rules::{Action, LINE_RULES, UNORDERED_PARTS};

/// Gemini CLI puts this before the first line of a command's output.
const OUTPUT_LABEL: &str = "Output: ";

static COMPILED: LazyLock<Compiled> = LazyLock::new(Compiled::new);

struct Compiled {
    /// The patterns of [`LINE_RULES`], together and one by one.
    any_rule: RegexSet,
    rules: Vec<Regex>,
    part_start: RegexSet,
    part_end: RegexSet,
}

impl Compiled {
    fn new() -> Self {
        let valid = "the built-in patterns are valid";
        let patterns = LINE_RULES.iter().map(|(_, pattern, _)| pattern);
        Self {
            any_rule: RegexSet::new(patterns.clone()).expect(valid),
            rules: patterns.map(|pattern| Regex::new(pattern).expect(valid)).collect(),
            part_start: RegexSet::new(UNORDERED_PARTS.map(|(start, _)| start)).expect(valid),
            part_end: RegexSet::new(UNORDERED_PARTS.map(|(_, end)| end)).expect(valid),
        }
    }

    /// `None` if the line is to be dropped.
    fn normalise_line<'a>(&self, line: &'a str) -> Option<Cow<'a, str>> {
        let plain = without_styles(line);
        if !self.any_rule.is_match(&plain) {
            return Some(line.into());
        }
        let matching = self.any_rule.matches(&plain);
        let mut normalised = plain.into_owned();
        for index in matching {
            let (_, _, Action::Replace(replacement)) = LINE_RULES[index] else { return None };
            normalised = self.rules[index].replace_all(&normalised, replacement).into_owned();
        }
        Some(normalised.into())
    }

    /// Sorts each part in which a runner lists its tests as they finish. If a part's start has been cut
    /// off, as by `tail`, the part begins with the text.
    fn sort_unordered_parts(&self, lines: &mut [Cow<'_, str>]) {
        let mut start = Some(0);
        let mut has_seen_start = false;
        for index in 0..lines.len() {
            let line = without_styles(&lines[index]);
            if self.part_end.is_match(&line) {
                if let Some(start) = start.take() {
                    lines[start..index].sort_unstable();
                }
                has_seen_start = false;
            } else if !has_seen_start && self.part_start.is_match(&line) {
                start = Some(index);
                has_seen_start = true;
            }
        }
    }
}

fn without_styles(line: &str) -> Cow<'_, str> {
    let line = line.trim_end_matches('\r');
    if line.contains('\x1b') {
        anstream::adapter::strip_str(line).to_string().into()
    } else {
        line.into()
    }
}

/// Applies every tool's normalisers to a command's output, or to a text that may quote some.
pub fn normalise(text: &str) -> String {
    let lines = text.split('\n').flat_map(|line| match line.strip_prefix(OUTPUT_LABEL) {
        Some(first_line) => [Some(OUTPUT_LABEL), Some(first_line)],
        None => [Some(line), None],
    });
    let mut lines: Vec<_> =
        lines.flatten().filter_map(|line| COMPILED.normalise_line(line)).collect();
    COMPILED.sort_unordered_parts(&mut lines);
    lines.join("\n")
}
