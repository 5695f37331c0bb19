//! One line of output, with its styles.

use anstyle::Style;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    text: String,
    /// Each style, with the offset in `text` from which it holds.
    styles: Vec<(usize, Style)>,
}

/// Whether a terminal would obey this character, or reorder a line for it.
pub fn is_unsafe(c: char) -> bool {
    c.is_control() && !matches!(c, '\n' | '\t')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn made_safe(c: char) -> char {
    if is_unsafe(c) { char::REPLACEMENT_CHARACTER } else { c }
}

impl Line {
    pub(crate) fn plain(text: &str) -> Self {
        let text = text.trim_end_matches(' ');
        let is_safe = text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
        let text = if is_safe { text.into() } else { text.chars().map(made_safe).collect() };
        Self { text, styles: Vec::new() }
    }

    pub(crate) fn of_cells(cells: &[(char, Style)]) -> Self {
        let len = cells.iter().rposition(|(c, _)| *c != ' ').map_or(0, |last| last + 1);
        let mut line = Self::default();
        let mut current = Style::new();
        for &(c, style) in &cells[..len] {
            if style != current {
                line.styles.push((line.text.len(), style));
                current = style;
            }
            line.text.push(made_safe(c));
        }
        line
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The text in stretches that each have one style.
    pub fn spans(&self) -> impl Iterator<Item = (Style, &str)> {
        let starts = [(0, Style::new())].into_iter().chain(self.styles.iter().copied());
        let ends = self.styles.iter().map(|(start, _)| *start).chain([self.text.len()]);
        let spans = starts.zip(ends).map(|((start, style), end)| (style, &self.text[start..end]));
        spans.filter(|(_, text)| !text.is_empty())
    }

    /// The line for a terminal, cut to `width` characters. It leaves no style switched on.
    pub fn styled(&self, width: usize) -> String {
        let mut shown = String::new();
        let mut room = width;
        for (style, text) in self.spans() {
            if let Some((end, _)) = text.char_indices().nth(room) {
                return shown + &format!("{style}{}{style:#}…", &text[..end]);
            }
            room -= text.chars().count();
            shown += &format!("{style}{text}{style:#}");
        }
        shown
    }
}
