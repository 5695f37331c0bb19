//! Learns secrets, and overwrites them for good.
//!
//! Invariant: a replacement has its secret's length, and is the same wherever that secret occurs.
//! So sizes, offsets and the splits of a stream stay true, and a replay meets the same text
//! everywhere. For that, a label only teaches a value: [`Redactor::learn`] must have seen every
//! text before [`Redactor::redact`] changes the first.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::env_file::read_env_file;
use crate::env_values::{generated_words, names_a_secret, secret_parts};
use crate::known::{KnownSecrets, Occurrence, Pattern};
use crate::labels::find_labelled;
use crate::names::{holds_secret, secrets_in_url};
use crate::placeholder::is_placeholder;
use crate::plain_text::{plain_text, write_back};
use crate::shapes::find_shapes;
use crate::words::{has_digit, is_number, is_wordlike, looks_generated};

/// A text may have been cut inside a secret. A start of this length at its end is overwritten too.
const MIN_CUT_LEN: usize = 16;
/// The same, for a text that is known to have been cut.
const MIN_CERTAIN_CUT_LEN: usize = 4;
/// A shorter value occurs by chance.
const MIN_DISTINCT_LEN: usize = 8;
/// A shorter value of plain words occurs in ordinary text.
const MIN_DISTINCT_WORDS_LEN: usize = 12;
/// What programs print between a variable's name and its value.
const SEPARATORS: [&str; 9] = ["=", "=\"", "='", ": ", " = ", "\":\"", "\": \"", "': '", ": '"];

/// One secret that was overwritten.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// Which secret it was, or what kind, without its value.
    pub description: String,
    /// How often it was overwritten.
    pub occurrences: u64,
}

/// Overwrites the secrets that it is given, and counts where. The default one knows no shapes.
#[derive(Default)]
pub struct Redactor {
    known: KnownSecrets,
    looks_for_shapes: bool,
    /// The secrets that were first met while redacting, by their shape.
    found_by_shape: HashMap<Vec<u8>, usize>,
    /// One entry for each secret, whether or not it has occurred.
    secrets: Vec<Entry>,
    /// The secrets that have occurred, in that order. A secret's number is its place here, so it
    /// depends on the texts alone, and not on which other secrets the user has.
    occurred: Vec<usize>,
}

struct Entry {
    finding: Finding,
    number: Option<usize>,
    /// Whether more than its place speaks for it: it was given as a secret, or has a known shape.
    is_certain: bool,
}

/// Whether `text` has a value that its label marks as secret.
pub fn has_labelled_secret(text: &[u8]) -> bool {
    !find_labelled(&plain_text(text)).is_empty()
}

impl Redactor {
    /// A redactor that also overwrites whatever has the shape of a well-known token.
    pub fn with_shapes() -> Self {
        Self { looks_for_shapes: true, ..Self::default() }
    }

    /// Adds a secret to overwrite wherever it stands. `what` describes it in the findings.
    pub fn add(&mut self, what: &str, secret: &str) {
        let text = searchable(secret);
        let secret = self.entry_for(what, &text);
        self.secrets[secret].is_certain = true;
        self.known.insert(&text, Pattern { secret, ..Pattern::default() });
        if text.contains(&b'\n') {
            let lines = Vec::from_iter(lines_of(&text));
            self.add_lines(secret, &lines, |line| line.split([' ', '"']).any(looks_generated));
        }
    }

    /// Adds what a variable holds, if its name or its form says that this is secret.
    pub fn add_variable(&mut self, name: &str, value: &str) {
        let mut add = |secret: &str| {
            if !is_placeholder(secret) {
                self.add(&format!("the value of {name}"), secret);
            }
        };
        for (_, secret) in secrets_in_url(value) {
            if !secret.is_filler() {
                add(secret.expose());
            }
        }
        let is_path = value.starts_with(['/', '~', '.'])
            && value.contains('/')
            && value.contains(['.', '_', '-']);
        if holds_secret(name, value) && !is_path {
            add(value.trim());
        }
    }

    /// Learns every value of a `.env` file that is not known to be plain. `is_public` tells the
    /// values that the project shows anyway, which counts only for those that look harmless too.
    pub fn learn_env_file(&mut self, text: &str, is_public: &dyn Fn(&str) -> bool) {
        let file = read_env_file(text);
        for assignment in &file.assignments {
            let (name, value) = (assignment.name, assignment.value.as_str());
            let looks_harmless =
                is_wordlike(value) && (!names_a_secret(name) || is_ordinary(value));
            if !(looks_harmless && is_public(value)) {
                self.learn_assignment(name, assignment.label, value);
            }
        }
        self.learn_shapes(&plain_text(text.as_bytes()));
        for other_text in file.other_text {
            self.learn(other_text.as_bytes());
            for word in generated_words(other_text) {
                self.add_suspect("a value in a .env file", &[], word);
            }
        }
    }

    /// Learns a variable that was set in a private file, by the rule for `.env` files.
    pub fn learn_private_variable(&mut self, name: &str, value: &str) {
        self.learn_assignment(name, &format!("{name}="), value);
    }

    fn learn_assignment(&mut self, name: &str, label: &str, value: &str) {
        let what = format!("the value of {name}");
        for part in secret_parts(name, value) {
            let labels = SEPARATORS.iter().map(|separator| format!("{name}{separator}"));
            let labels = Vec::from_iter(labels.chain([label.into()]).map(String::into_bytes));
            self.add_suspect(&what, &labels, part);
            // A loader reads `\$` as `$`, and a file that Windows saved may be printed as UTF-16.
            self.add_spelling(part, &part.replace("\\$", "$"));
            self.add_spelling(part, &Vec::from_iter(part.split_inclusive(|_| true)).join("\0"));
        }
        // Under a secret's name, even a value that looks like a blank or a word is one.
        if !["${", "$("].iter().any(|reference| value.contains(reference)) && !value.contains('\n')
        {
            self.add_variable(name, value);
        }
        for labelled in find_labelled(&plain_text(value.as_bytes())) {
            self.add_suspect(&what, &[labelled.label.into()], labelled.value);
        }
    }

    /// Adds another way to write `value`, if that is looked for everywhere.
    fn add_spelling(&mut self, value: &str, spelling: &str) {
        if !is_ordinary(value)
            && spelling != value
            && let Some(secret) = self.known.secret_of(&searchable(value))
        {
            self.known.insert(&searchable(spelling), Pattern { secret, ..Pattern::default() });
        }
    }

    /// Learns the secrets that a label or a shape gives away in `text`, and says if there was any.
    pub fn learn(&mut self, text: &[u8]) -> bool {
        let plain = plain_text(text);
        let has_shape = self.learn_shapes(&plain);
        let labelled = find_labelled(&plain);
        for found in &labelled {
            self.add_suspect(&found.description, &[found.label.into()], found.value);
        }
        has_shape || !labelled.is_empty()
    }

    fn learn_shapes(&mut self, plain: &[u8]) -> bool {
        let shapes = find_shapes(plain);
        for shape in &shapes {
            let lines = Vec::from_iter(shape.spans.iter().map(|span| &plain[span.clone()]));
            let Some(first) = lines.first() else { continue };
            let secret = self.entry_for(shape.description, first);
            self.secrets[secret].is_certain = true;
            let first_len = first.len();
            self.add_lines(secret, &lines, |line| line.len() >= first_len.min(MIN_CUT_LEN));
        }
        !shapes.is_empty()
    }

    /// Adds a value that its place marks as secret. One that could be ordinary text is looked for
    /// only behind one of its `labels`, or a password such as `welcome` would go from every page.
    fn add_suspect(&mut self, what: &str, labels: &[Vec<u8>], value: &str) {
        let text = searchable(value);
        if text.contains(&b'\n') {
            // The lines that frame a key are the same in every key.
            let lines = Vec::from_iter(lines_of(&text).filter(|line| !line.starts_with(b"-----")));
            let secret = self.entry_for(what, lines.first().copied().unwrap_or_default());
            self.add_lines(secret, &lines, |line| !is_ordinary(line));
        } else if !is_ordinary(value) {
            let secret = self.entry_for(what, &text);
            let is_whole_word = text.len() < MIN_DISTINCT_LEN || is_number(value);
            self.known.insert(&text, Pattern { secret, is_whole_word, ..Pattern::default() });
        } else if let Some(first_label) = labels.first() {
            let secret = self.entry_for(what, &[first_label, &text[..]].concat());
            for label in labels {
                let label_len = label.len();
                let pattern =
                    Pattern { secret, label_len, is_whole_word: true, ..Pattern::default() };
                self.known.insert(&[label, &text[..]].concat(), pattern);
            }
        }
    }

    /// Adds a secret line by line, since a line number or a diff's mark may come before each. A
    /// line that is not distinct is only looked for next to its neighbours.
    fn add_lines(&mut self, secret: usize, lines: &[&[u8]], is_distinct: impl Fn(&str) -> bool) {
        let is_ordinary_line = |line: &&&[u8]| !is_distinct(&String::from_utf8_lossy(line));
        let mut anchors =
            Vec::from_iter((0..lines.len()).filter(|at| !is_ordinary_line(&&lines[*at])));
        let needs_all_lines = anchors.is_empty();
        if needs_all_lines {
            anchors.extend((0..lines.len()).max_by_key(|at| lines[*at].len()));
        }
        for at in anchors {
            let before = lines[..at].iter().rev().take_while(is_ordinary_line);
            let after = lines[at + 1..].iter().take_while(is_ordinary_line);
            let pattern = Pattern {
                secret,
                lines_before: before.map(|line| line.to_vec()).collect(),
                lines_after: after.map(|line| line.to_vec()).collect(),
                needs_all_lines,
                ..Pattern::default()
            };
            self.known.insert(lines[at], pattern);
        }
    }

    /// The secret that `text` is known as, or else a new one.
    fn entry_for(&mut self, what: &str, text: &[u8]) -> usize {
        let earlier = self.known.secret_of(text).or_else(|| self.found_by_shape.get(text).copied());
        earlier.unwrap_or_else(|| {
            let finding = Finding { description: what.into(), occurrences: 0 };
            self.secrets.push(Entry { finding, number: None, is_certain: false });
            self.secrets.len() - 1
        })
    }

    /// Forgets each secret in `bytes` that is only suspected, for a text that cannot be changed and is
    /// shared anyway. Returns whether there was one.
    pub fn forget_suspects_in(&mut self, bytes: &[u8]) -> bool {
        let plain = plain_text(bytes);
        let mut has_forgotten = false;
        // One occurrence may hide another, so the search is repeated.
        loop {
            let mut found = self.known.find(&plain);
            found.extend(self.known.find_cut_end(&plain, MIN_CUT_LEN));
            if *plain != *bytes {
                found.extend(self.known.find(bytes));
            }
            let secrets = found.iter().map(|occurrence| occurrence.secret);
            let suspects: Vec<_> = secrets.filter(|at| !self.secrets[*at].is_certain).collect();
            if suspects.is_empty() {
                return has_forgotten;
            }
            self.known.remove(&suspects);
            has_forgotten = true;
        }
    }

    /// The secrets that have been overwritten so far, in the order of their numbers.
    pub fn findings(&self) -> Vec<Finding> {
        self.occurred.iter().map(|secret| self.secrets[*secret].finding.clone()).collect()
    }

    /// Overwrites the secrets in `bytes`, and describes the first, if there was any.
    pub fn redact(&mut self, bytes: &mut [u8]) -> Option<&str> {
        self.redact_with_cut(bytes, MIN_CUT_LEN)
    }

    /// Like [`Redactor::redact`], for a text that was cut off, perhaps just after a secret's start.
    pub fn redact_cut_text(&mut self, bytes: &mut [u8]) -> Option<&str> {
        self.redact_with_cut(bytes, MIN_CERTAIN_CUT_LEN)
    }

    fn redact_with_cut(&mut self, bytes: &mut [u8], min_cut_len: usize) -> Option<&str> {
        if self.secrets.is_empty() && !self.looks_for_shapes {
            return None;
        }
        let first = match plain_text(bytes) {
            Cow::Borrowed(_) => self.redact_plain(bytes, min_cut_len),
            Cow::Owned(mut plain) => {
                let first = self.redact_plain(&mut plain, min_cut_len);
                if first.is_some() {
                    write_back(bytes, &plain);
                }
                // What looked like an escape may be a secret's start, as in `C:\topsecret`.
                let literal = self.known.find(bytes);
                let first_literal = self.overwrite(bytes, literal);
                first.or(first_literal)
            }
        };
        first.map(|secret| self.secrets[secret].finding.description.as_str())
    }

    /// Returns the first secret that was overwritten.
    fn redact_plain(&mut self, plain: &mut [u8], min_cut_len: usize) -> Option<usize> {
        let known = self.known.find(plain);
        let first_known = self.overwrite(plain, known);
        let shapes = if self.looks_for_shapes { self.unknown_shapes(plain) } else { Vec::new() };
        let first_shape = self.overwrite(plain, shapes);
        let cut = self.known.find_cut_end(plain, min_cut_len);
        let first_cut = self.overwrite(plain, Vec::from_iter(cut));
        first_known.or(first_shape).or(first_cut)
    }

    fn unknown_shapes(&mut self, plain: &[u8]) -> Vec<Occurrence> {
        let mut occurrences = Vec::new();
        for shape in find_shapes(plain) {
            let Some(first_line) = shape.spans.first().map(|span| &plain[span.clone()]) else {
                continue;
            };
            let secret = self.entry_for(shape.description, first_line);
            self.found_by_shape.insert(first_line.into(), secret);
            occurrences.push(Occurrence { secret, spans: shape.spans });
        }
        occurrences
    }

    /// Returns the first secret that was overwritten.
    fn overwrite(&mut self, text: &mut [u8], occurrences: Vec<Occurrence>) -> Option<usize> {
        for Occurrence { secret, spans } in &occurrences {
            let entry = &mut self.secrets[*secret];
            entry.finding.occurrences += 1;
            let number = *entry.number.get_or_insert_with(|| {
                self.occurred.push(*secret);
                self.occurred.len()
            });
            for span in spans {
                for line in text[span.clone()].split_mut(|byte| *byte == b'\n') {
                    overwrite_line(line, number);
                }
            }
        }
        occurrences.first().map(|occurrence| occurrence.secret)
    }
}

/// `secret` as it reads in a plain text. A backslash at its end would join what follows it there.
fn searchable(secret: &str) -> Vec<u8> {
    plain_text(secret.trim_end_matches('\\').as_bytes()).into_owned()
}

fn lines_of(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty())
}

/// Whether `value` is likely to occur in a run without being the secret.
fn is_ordinary(value: &str) -> bool {
    let is_words =
        value.chars().all(|c| c.is_alphabetic() || "-_ ".contains(c)) && is_wordlike(value);
    let is_mixed = has_digit(value) && value.contains(char::is_alphabetic);
    match value.len() {
        ..6 => true,
        6..MIN_DISTINCT_LEN => !is_mixed,
        MIN_DISTINCT_LEN..MIN_DISTINCT_WORDS_LEN => is_words,
        _ => false,
    }
}

/// Writes `REDACTED1xxx…` over one line, between its indentation and its end. Each character becomes
/// one of the same length, and those that JSON must escape stay, so every spelling keeps its length.
fn overwrite_line(line: &mut [u8], number: usize) {
    let label = format!("REDACTED{number}");
    let mut letters = label.chars();
    let mut replacement = String::new();
    let indentation = line.len() - line.trim_ascii_start().len();
    for chunk in line.trim_ascii().utf8_chunks() {
        replacement.extend(chunk.valid().chars().map(|old| match old.len_utf8() {
            1 if old.is_ascii_control() || old == '"' || old == '\\' => old,
            1 => letters.next().unwrap_or('x'),
            2 => '×',
            3 => '✕',
            _ => '🞩',
        }));
        replacement.extend(chunk.invalid().iter().map(|_| 'x'));
    }
    line[indentation..][..replacement.len()].copy_from_slice(replacement.as_bytes());
}

#[cfg(test)]
mod tests;
