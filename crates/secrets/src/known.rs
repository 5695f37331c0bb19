//! The secrets whose values are known, and the search for all of them at once.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::{Bound, Range};

use aho_corasick::AhoCorasick;
use memchr::memmem;

/// How much may stand between two lines of a secret: a line number, a file's name, a diff's mark.
const MAX_LINE_GAP: usize = 120;
/// Only starts of secrets that are shorter than this are looked for at the end of a cut text.
const CUT_LEN_LIMIT: usize = 200;

/// A text to look for.
#[derive(Default)]
pub struct Pattern {
    /// Which secret the text is, or is a part of.
    pub secret: usize,
    /// The length of a label at the start of the text, which must be there and is not overwritten.
    pub label_len: usize,
    /// Whether the text only counts where no letter or digit touches it.
    pub is_whole_word: bool,
    /// Lines of the same secret that are too ordinary to look for alone, nearest first.
    pub lines_before: Vec<Vec<u8>>,
    pub lines_after: Vec<Vec<u8>>,
    /// Whether the text only counts where all those lines are around it.
    pub needs_all_lines: bool,
}

/// One place where a secret stands.
pub struct Occurrence {
    pub secret: usize,
    pub spans: Vec<Range<usize>>,
}

#[derive(Default)]
pub struct KnownSecrets {
    patterns: BTreeMap<Vec<u8>, Pattern>,
    /// Built when it is first needed after a change.
    automaton: Option<AhoCorasick>,
}

impl KnownSecrets {
    /// The secret that `text` is known as.
    pub fn secret_of(&self, text: &[u8]) -> Option<usize> {
        self.patterns.get(text).map(|pattern| pattern.secret)
    }

    /// Adds a pattern. Of two for the same text, the one that finds more is kept.
    pub fn insert(&mut self, text: &[u8], pattern: Pattern) {
        let reach = |pattern: &Pattern| {
            let lines = pattern.lines_before.len() + pattern.lines_after.len();
            (!pattern.needs_all_lines, !pattern.is_whole_word, lines)
        };
        let is_new = self.patterns.get(text).is_none_or(|old| reach(old) < reach(&pattern));
        if is_new && !text.is_empty() {
            self.patterns.insert(text.into(), pattern);
            self.automaton = None;
        }
    }

    /// Removes every pattern of these secrets.
    pub fn remove(&mut self, secrets: &[usize]) {
        self.patterns.retain(|_, pattern| !secrets.contains(&pattern.secret));
        self.automaton = None;
    }

    /// The occurrences in `text`, in order. One that lies inside another is left out.
    pub fn find(&mut self, text: &[u8]) -> Vec<Occurrence> {
        if self.automaton.is_none() && !self.patterns.is_empty() {
            self.automaton = AhoCorasick::new(self.patterns.keys()).ok();
        }
        let mut hits: Vec<_> = match &self.automaton {
            Some(automaton) => {
                automaton.find_overlapping_iter(text).map(|hit| hit.range()).collect()
            }
            // Gigabytes of patterns are too many for an automaton, but must still be found.
            None => self.patterns.keys().flat_map(|pattern| find_each(text, pattern)).collect(),
        };
        hits.sort_by_key(|hit| (hit.start, Reverse(hit.end)));
        let mut occurrences = Vec::new();
        let mut covered = 0;
        for hit in hits {
            if hit.end > covered
                && let Some(pattern) = self.patterns.get(&text[hit.clone()])
                && let Some(spans) = pattern.spans(text, hit.clone())
            {
                covered = hit.end;
                occurrences.push(Occurrence { secret: pattern.secret, spans });
            }
        }
        occurrences
    }

    /// The start of a secret, at least `min_len` long, with which `text` ends.
    pub fn find_cut_end(&self, text: &[u8], min_len: usize) -> Option<Occurrence> {
        (min_len..=text.len().min(CUT_LEN_LIMIT)).rev().find_map(|len| {
            let start = text.len() - len;
            let after_end = (Bound::Excluded(&text[start..]), Bound::Unbounded);
            let (whole, pattern) = self.patterns.range::<[u8], _>(after_end).next()?;
            let span = start + pattern.label_len..text.len();
            (whole.starts_with(&text[start..]) && !span.is_empty() && !pattern.needs_all_lines)
                .then(|| Occurrence { secret: pattern.secret, spans: vec![span] })
        })
    }
}

fn find_each(text: &[u8], pattern: &[u8]) -> Vec<Range<usize>> {
    memmem::find_iter(text, pattern).map(|start| start..start + pattern.len()).collect()
}

impl Pattern {
    /// What to overwrite for a match at `hit`, or `None` if the match does not count.
    fn spans(&self, text: &[u8], hit: Range<usize>) -> Option<Vec<Range<usize>>> {
        let value = hit.start + self.label_len..hit.end;
        if self.is_whole_word && !is_whole_word(text, &value) {
            return None;
        }
        let mut spans = vec![value];
        let mut start = hit.start;
        for line in &self.lines_before {
            let Some(span) = line_before(text, start, line) else { break };
            start = span.start;
            spans.push(span);
        }
        let mut end = hit.end;
        for line in &self.lines_after {
            let Some(span) = line_after(text, end, line) else { break };
            end = span.end;
            spans.push(span);
        }
        let has_all_lines = spans.len() > self.lines_before.len() + self.lines_after.len();
        (has_all_lines || !self.needs_all_lines).then_some(spans)
    }
}

fn is_whole_word(text: &[u8], span: &Range<usize>) -> bool {
    let neighbours = [text[..span.start].last(), text.get(span.end)];
    !neighbours.into_iter().flatten().any(u8::is_ascii_alphanumeric)
}

/// Whether `gap` can part two lines of one text. A quote may end the JSON string that holds it.
fn is_line_gap(gap: &[u8]) -> bool {
    gap.contains(&b'\n') && !gap.contains(&b'"')
}

fn line_after(text: &[u8], end: usize, line: &[u8]) -> Option<Range<usize>> {
    let window = &text[end..text.len().min(end + MAX_LINE_GAP + line.len())];
    memmem::find_iter(window, line)
        .map(|offset| end + offset..end + offset + line.len())
        .find(|span| is_line_gap(&text[end..span.start]) && is_whole_word(text, span))
}

fn line_before(text: &[u8], start: usize, line: &[u8]) -> Option<Range<usize>> {
    let from = start.saturating_sub(MAX_LINE_GAP + line.len());
    memmem::rfind_iter(&text[from..start], line)
        .map(|offset| from + offset..from + offset + line.len())
        .find(|span| is_line_gap(&text[span.end..start]) && is_whole_word(text, span))
}
