//! What a program wrote for a terminal, as the lines that a person saw there in the end.
//!
//! Colours become [`Style`]s, and a progress line that was written over keeps only its last state. It
//! knows nothing of runs, and prints nothing.
//!
//! Invariant: a [`Line`] has no character that a terminal obeys, and no style that hides its text.

mod colours;
mod line;
mod screen;
mod token;

pub use anstyle::Style;
pub use line::{Line, is_unsafe};
use screen::Screen;

/// Calls `visit` with each line of `output`, in order. Bytes that are not UTF-8 become U+FFFD.
pub fn for_each_line(output: &[u8], mut visit: impl FnMut(Line)) {
    let text = String::from_utf8_lossy(output);
    let has_effects = [token::ESC as u8, b'\r', b'\x08'].iter().any(|byte| output.contains(byte));
    if !has_effects {
        return text.lines().map(Line::plain).for_each(visit);
    }
    let mut screen = Screen::default();
    for token in token::tokens(&text) {
        screen.apply(token, &mut visit);
    }
    screen.finish(&mut visit);
}

/// The lines of `output` with no styles, each with a line feed after it.
pub fn plain_text(output: &[u8]) -> String {
    let mut text = String::with_capacity(output.len());
    for_each_line(output, |line| text.extend([line.text(), "\n"]));
    text
}

/// The end of some output, which is where a command says how it went.
pub struct Tail {
    /// How many lines come before `lines`.
    pub left_out: usize,
    pub lines: Vec<Line>,
}

/// The last `count` lines of `output` that are not blank. Output that is short enough is whole, but for
/// the blank lines at its start and its end.
pub fn tail(output: &[u8], count: usize) -> Tail {
    let mut last = std::collections::VecDeque::new();
    let mut number = 0;
    let mut first_number = None;
    for_each_line(output, |line| {
        if !line.text().trim().is_empty() {
            first_number.get_or_insert(number);
            last.push_back((number, line));
            if last.len() > count.saturating_add(1) {
                last.pop_front();
            }
        }
        number += 1;
    });
    let first_number = first_number.unwrap_or(0);
    // Saying that one line is left out would take as much room as that line.
    if last.front().is_some_and(|(number, _)| *number > first_number) {
        last.pop_front();
    }
    let start = last.front().map_or(first_number, |(number, _)| *number);
    let end = last.back().map_or(start, |(number, _)| *number);
    let keeps_blank_lines = start == first_number && end - start <= count;
    let mut lines = Vec::new();
    for (number, line) in last {
        if keeps_blank_lines {
            lines.resize_with(number - start, Line::default);
        }
        lines.push(line);
    }
    Tail { left_out: start - first_number, lines }
}

#[cfg(test)]
mod tests;
