//! Runs, plans and undos in words, for a terminal. `runpen_report` has a run's JSON.

pub mod bisect;
pub mod cost;
pub mod dry_run;
pub mod evaluation;
pub mod excerpts;
pub mod obstacles;
pub mod outcome;
mod phrases;
mod step;
pub mod story;
pub mod story_cache;
pub mod summary;
pub mod table;
pub mod undo;
pub mod verdict;

pub use phrases::{gap_lines, kind_word, rename_text, run_title, saved_line};
