//! The lines of a diff, with their changed words.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline};

use super::utf16_len;
use crate::api::{DiffLine, LineKind};

/// After this long, a diff is still right but no longer the shortest.
const TIMEOUT: Duration = Duration::from_secs(1);
/// Changed words are not looked for in more bytes than this at once.
const MAX_COMPARED_LEN: usize = 4000;
const CONTEXT_LINES: usize = 3;

/// A line with its ending, and the step that added or removed it.
pub type SourceLine<'a> = (&'a str, Option<u32>);

pub fn compare(old: &[&str], new: &[&str]) -> Vec<DiffOp> {
    capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(Instant::now() + TIMEOUT))
}

pub fn lines_of(text: &str, step: Option<u32>) -> Vec<SourceLine<'_>> {
    text.split_inclusive('\n').map(|line| (line, step)).collect()
}

/// The ending that most of the lines have, as `LF` or `CRLF`.
pub fn usual_ending(lines: &[SourceLine<'_>]) -> Option<&'static str> {
    let count = |ending| lines.iter().filter(|(line, _)| line.ends_with(ending)).count();
    let ended = count("\n");
    (ended > 0).then(|| if count("\r\n") * 2 > ended { "CRLF" } else { "LF" })
}

fn split_ending(line: &str) -> (&str, &'static str) {
    let without = |ending, name| Some((line.strip_suffix(ending)?, name));
    without("\r\n", "CRLF").or(without("\n", "LF")).unwrap_or((line, "no newline at the end"))
}

/// Every line of both sides. If the whole file got another line ending, that alone changes no line.
pub fn diff_lines(old: &[SourceLine<'_>], new: &[SourceLine<'_>]) -> Vec<DiffLine> {
    let [old_ending, new_ending] = [old, new].map(usual_ending);
    let ignores_endings = old_ending.zip(new_ending).is_some_and(|(old, new)| old != new);
    let [old_keys, new_keys] = [old, new].map(|lines| {
        let texts = lines.iter().map(|(line, _)| *line);
        Vec::from_iter(texts.map(|line| if ignores_endings { split_ending(line).0 } else { line }))
    });
    let mut lines = Vec::new();
    // The numbers are counted here, since those of a stretch with no lines on one side are loose.
    let mut old_index = 0;
    let mut new_index = 0;
    for stretch in compare(&old_keys, &new_keys) {
        let olds = old_index..old_index + stretch.old_range().len();
        let news = new_index..new_index + stretch.new_range().len();
        old_index = olds.end;
        new_index = news.end;
        if stretch.tag() == DiffTag::Equal {
            lines.extend(olds.zip(news).map(|(old_at, new_at)| DiffLine {
                old: Some(old_at + 1),
                new: Some(new_at + 1),
                ..bare_line(LineKind::Same, split_ending(new[new_at].0).0)
            }));
            continue;
        }
        let mut removed: Vec<_> = olds
            .map(|at| DiffLine {
                old: Some(at + 1),
                ..changed_line(LineKind::Removed, old[at], old_ending)
            })
            .collect();
        let mut added: Vec<_> = news
            .map(|at| DiffLine {
                new: Some(at + 1),
                ..changed_line(LineKind::Added, new[at], new_ending)
            })
            .collect();
        if removed.len() == added.len() {
            for (removed, added) in removed.chunks_mut(1).zip(added.chunks_mut(1)) {
                mark_words(removed, added);
            }
        } else {
            mark_words(&mut removed, &mut added);
        }
        lines.extend(removed.into_iter().chain(added));
    }
    lines
}

pub fn bare_line(kind: LineKind, text: &str) -> DiffLine {
    DiffLine {
        kind,
        old: None,
        new: None,
        text: text.into(),
        words: Vec::new(),
        step: None,
        ending: None,
    }
}

fn changed_line(kind: LineKind, (line, step): SourceLine<'_>, usual: Option<&str>) -> DiffLine {
    let (text, ending) = split_ending(line);
    DiffLine {
        step,
        ending: (Some(ending) != usual).then(|| ending.into()),
        ..bare_line(kind, text)
    }
}

/// Leaves only the changed lines, and those near them.
pub fn near_changes(lines: Vec<DiffLine>) -> Vec<DiffLine> {
    let is_changed: Vec<_> = lines.iter().map(|line| line.kind != LineKind::Same).collect();
    let is_near = |index: usize| {
        let end = is_changed.len().min(index + CONTEXT_LINES + 1);
        is_changed[index.saturating_sub(CONTEXT_LINES)..end].contains(&true)
    };
    lines
        .into_iter()
        .enumerate()
        .filter(|(index, _)| is_near(*index))
        .map(|(_, line)| line)
        .collect()
}

/// A word, or one other character.
struct Word<'a> {
    text: &'a str,
    line: usize,
    /// In UTF-16 units.
    range: Range<usize>,
}

fn words_of(lines: &[DiffLine]) -> Vec<Word<'_>> {
    let mut words = Vec::new();
    for (line, DiffLine { text, .. }) in lines.iter().enumerate() {
        let mut rest = &**text;
        let mut start = 0;
        while let Some(first) = rest.chars().next() {
            let word_len =
                rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
            let (text, after) = rest.split_at(word_len.max(first.len_utf8()));
            let end = start + utf16_len(text);
            words.push(Word { text, line, range: start..end });
            rest = after;
            start = end;
        }
    }
    words
}

/// Lines that have little in common get no marks, since those would be all over them.
fn mark_words(removed: &mut [DiffLine], added: &mut [DiffLine]) {
    let len: usize = removed.iter().chain(&*added).map(|line| line.text.len()).sum();
    if removed.is_empty() || added.is_empty() || len > MAX_COMPARED_LEN {
        return;
    }
    let sides = [words_of(removed), words_of(added)];
    let [old, new] =
        sides.each_ref().map(|words| Vec::from_iter(words.iter().map(|word| word.text)));
    let weight = |words: &[&str]| words.iter().map(|word| word.trim().len()).sum::<usize>();
    let mut shared = 0;
    let mut marks = [Vec::new(), Vec::new()];
    for stretch in compare(&old, &new) {
        if stretch.tag() == DiffTag::Equal {
            shared += weight(&old[stretch.old_range()]);
            continue;
        }
        for (side, range) in [stretch.old_range(), stretch.new_range()].into_iter().enumerate() {
            let words = sides[side].get(range).unwrap_or_default();
            marks[side].extend(words.iter().map(|word| (word.line, word.range.clone())));
        }
    }
    if shared * 2 < weight(&old).min(weight(&new)) {
        return;
    }
    for (lines, marks) in [removed, added].into_iter().zip(marks) {
        for (line, range) in marks {
            match lines[line].words.last_mut() {
                // Two changed words with only a space between them get one mark.
                Some((_, end)) if *end + 1 >= range.start => *end = range.end,
                _ => lines[line].words.push((range.start, range.end)),
            }
        }
    }
}

#[test]
fn changed_words_and_odd_endings_are_marked() {
    let cases: [(&str, &str, &[&str]); 5] = [
        ("let a = 1;\n", "let a = 22;\n", &["Removed [(8, 9)] ", "Added [(8, 10)] "]),
        ("one\n", "other\n", &["Removed [] ", "Added [] "]),
        ("a\nb\n", "a\r\nb\r\n", &[]),
        ("a\nb\nc\n", "a\nb\r\nc\n", &["Removed [] ", "Added [] CRLF"]),
        ("a\nb\n", "a\nb", &["Removed [] ", "Added [] no newline at the end"]),
    ];
    for (old, new, expected) in cases {
        let lines = diff_lines(&lines_of(old, None), &lines_of(new, None));
        let changed = lines.into_iter().filter(|line| line.kind != LineKind::Same);
        let describe = |line: DiffLine| {
            format!("{:?} {:?} {}", line.kind, line.words, line.ending.unwrap_or_default())
        };
        assert_eq!(Vec::from_iter(changed.map(describe)), expected, "{old:?} {new:?}");
    }
}
