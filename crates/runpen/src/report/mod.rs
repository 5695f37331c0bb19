//! Runs, plans and undos in words, for a terminal. `runpen_report` has a run's JSON.

pub mod cost;
pub mod dry_run;
pub mod obstacles;
pub mod outcome;
mod phrases;
pub mod story;
pub mod summary;
pub mod undo;
pub mod verdict;

pub use phrases::{gap_lines, kind_word, saved_line};
