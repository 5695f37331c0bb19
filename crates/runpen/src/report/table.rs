//! A table whose columns are as wide as their content.

use std::fmt::Write;

use crate::output::{BOLD, one_line};

/// The last column is cut to the screen, but not to less than this.
const MIN_LAST_WIDTH: usize = 30;

#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    Left,
    Right,
}

pub struct Column<'a> {
    pub heading: &'a str,
    pub align: Align,
    /// One for each row. They must be safe, and have no styles.
    pub cells: Vec<String>,
}

/// Leaves out each column whose cells are all empty. The last is cut to fit `screen_width`, if any.
pub fn render(mut columns: Vec<Column>, screen_width: Option<usize>) -> String {
    columns.retain(|column| column.cells.iter().any(|cell| !cell.is_empty()));
    let Some(last) = columns.pop() else { return String::new() };
    let width_of = |column: &Column| {
        column
            .cells
            .iter()
            .map(|cell| cell.chars().count())
            .fold(column.heading.chars().count(), usize::max)
    };
    let widths: Vec<_> = columns.iter().map(width_of).collect();
    let used: usize = widths.iter().map(|width| width + 2).sum();
    // One more column is for the mark of a cut.
    let last_width = screen_width.map(|width| width.saturating_sub(used + 1).max(MIN_LAST_WIDTH));

    let mut text = format!("{BOLD}");
    for (column, width) in columns.iter().zip(&widths) {
        push_cell(&mut text, column.heading, column.align, *width);
    }
    text += &format!("{}{BOLD:#}\n", last.heading);
    for (row, last_cell) in last.cells.iter().enumerate() {
        for (column, width) in columns.iter().zip(&widths) {
            push_cell(&mut text, &column.cells[row], column.align, *width);
        }
        match last_width {
            Some(width) => text += &one_line(last_cell, width),
            None => text += last_cell,
        }
        text.push('\n');
    }
    text
}

fn push_cell(text: &mut String, cell: &str, align: Align, width: usize) {
    let _ = match align {
        Align::Left => write!(text, "{cell:width$}  "),
        Align::Right => write!(text, "{cell:>width$}  "),
    };
}
