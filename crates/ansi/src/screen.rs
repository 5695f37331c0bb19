//! The last rows of output, which a program may still write over.

use std::collections::VecDeque;

use anstyle::Style;

use crate::colours::restyled;
use crate::line::Line;
use crate::token::Token;

/// How far back up the cursor can go.
const MAX_ROWS: usize = 100;
/// How far to the right a sequence can move the cursor, past the end of its row.
const MAX_COLUMNS: usize = 200;
const BLANK: (char, Style) = (' ', Style::new());

/// Unlike a terminal, it wraps no line, and keeps what is on it when it is cleared.
#[derive(Default)]
pub struct Screen {
    rows: VecDeque<Vec<(char, Style)>>,
    row: usize,
    column: usize,
    style: Style,
}

impl Screen {
    /// `visit` gets each line that has scrolled out of the cursor's reach.
    pub fn apply(&mut self, token: Token<'_>, visit: &mut impl FnMut(Line)) {
        match token {
            Token::Text(text) => self.write(text),
            Token::LineFeed => self.next_row(),
            Token::CarriageReturn => self.column = 0,
            Token::Backspace => self.column = self.column.saturating_sub(1),
            Token::Sequence(parameters, _) if parameters.starts_with(['<', '=', '>', '?']) => {}
            Token::Sequence(parameters, 'm') => self.style = restyled(self.style, parameters),
            Token::Sequence(parameters, action) => self.move_or_erase(parameters, action),
            Token::Ignored => {}
        }
        while self.rows.len() > MAX_ROWS && self.row > 0 {
            visit(Line::of_cells(&self.rows.pop_front().unwrap_or_default()));
            self.row -= 1;
        }
    }

    pub fn finish(mut self, visit: &mut impl FnMut(Line)) {
        while self.rows.len() > self.row && self.rows.back().is_some_and(Vec::is_empty) {
            self.rows.pop_back();
        }
        for row in &self.rows {
            visit(Line::of_cells(row));
        }
    }

    /// The cursor's row.
    fn cells(&mut self) -> &mut Vec<(char, Style)> {
        if self.rows.len() <= self.row {
            self.rows.resize_with(self.row + 1, Vec::new);
        }
        &mut self.rows[self.row]
    }

    fn next_row(&mut self) {
        self.cells();
        self.row += 1;
        self.column = 0;
    }

    fn write(&mut self, text: &str) {
        let style = self.style;
        let mut column = self.column;
        let cells = self.cells();
        cells.resize(cells.len().max(column), BLANK);
        for c in text.chars() {
            match cells.get_mut(column) {
                Some(cell) => *cell = (c, style),
                None => cells.push((c, style)),
            }
            column += 1;
        }
        self.column = column;
    }

    fn move_or_erase(&mut self, parameters: &str, action: char) {
        let number: usize = parameters.parse().unwrap_or(0);
        let distance = number.max(1);
        let column = self.column;
        let last_column = self.cells().len().max(MAX_COLUMNS);
        match (action, number) {
            ('A' | 'F', _) => self.row = self.row.saturating_sub(distance),
            ('B' | 'E', _) => self.row = self.row.saturating_add(distance).min(self.rows.len()),
            ('C', _) => self.column = column.saturating_add(distance).min(last_column),
            ('D', _) => self.column = column.saturating_sub(distance),
            ('G', _) => self.column = (distance - 1).min(last_column),
            ('K', 0) => self.cells().truncate(column),
            ('K', 1) => {
                let cells = self.cells();
                let end = cells.len().min(column + 1).min(MAX_COLUMNS);
                cells[..end].fill(BLANK);
            }
            ('K', 2) => self.cells().clear(),
            ('J', 0) => {
                self.cells().truncate(column);
                self.rows.truncate(self.row + 1);
            }
            // Where the screen began is not known, so a jump to a place on it starts a new row.
            ('H' | 'f', _) => {
                self.row =
                    self.rows.len() - usize::from(self.rows.back().is_some_and(Vec::is_empty));
                self.column = 0;
            }
            _ => {}
        }
        if matches!(action, 'E' | 'F') {
            self.column = 0;
        }
    }
}
