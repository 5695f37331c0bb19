//! Measures what labels remove from source code. Reads paths from standard input, treats each file
//! as if a run had printed it, and prints each line that a label changes, then the totals.

use std::io::{self, Write};

use runpen_secrets::{Redactor, has_labelled_secret};

const MAX_SHOWN_LEN: usize = 70;

fn main() -> io::Result<()> {
    let mut output = io::stdout().lock();
    let mut totals = Totals::default();
    for path in io::stdin().lines() {
        let path = path?;
        let Ok(source) = std::fs::read(&path) else { continue };
        totals.files += 1;
        totals.lines += memchr::memchr_iter(b'\n', &source).count();
        if !has_labelled_secret(&source) {
            continue;
        }
        // What has a well-known shape goes first, so that only the labels' share is counted.
        let mut before = source;
        Redactor::with_shapes().redact(&mut before);
        let mut after = before.clone();
        let mut redactor = Redactor::default();
        redactor.learn(&after);
        totals.changed_files += usize::from(redactor.redact(&mut after).is_some());
        let is_line_end = |byte: &u8| *byte == b'\n';
        for (old, new) in before.split(is_line_end).zip(after.split(is_line_end)) {
            let Some(at) = old.iter().zip(new).position(|(old, new)| old != new) else { continue };
            totals.changed_lines += 1;
            let shown =
                &old[at.saturating_sub(MAX_SHOWN_LEN / 2)..old.len().min(at + MAX_SHOWN_LEN)];
            writeln!(output, "{path}\t{}", String::from_utf8_lossy(shown.trim_ascii()))?;
        }
    }
    writeln!(output, "{totals:?}")
}

#[derive(Debug, Default)]
struct Totals {
    files: usize,
    changed_files: usize,
    lines: usize,
    changed_lines: usize,
}
