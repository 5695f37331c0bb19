//! Takes a run's changes back ([`undo`]), brings a fork's or a branch's changes into the project
//! ([`apply`]), and takes an undo back ([`redo`]).
//!
//! Each works out a plan, writes the plan into a journal, carries it out, and returns a [`Report`].
//!
//! Invariants: what a path holds is in the store before it is replaced or removed. No link is
//! followed. Git's objects are only ever added. Nothing that a box made is written where git would obey
//! it, unless it is harmless. It knows no agent, box or network.

mod apply;
pub mod branch;
mod choice;
mod context;
mod cut_off;
mod fate;
mod first_checkpoint;
mod git;
mod guard;
mod imaginary_run;
mod install_commands;
mod journal;
mod keys;
mod merge;
mod moved;
mod operation;
mod plan;
mod project_runs;
mod redo;
mod report;
mod revert;
mod saved_files;
mod side_effects;
mod states;
mod target;
mod uncovered;
mod undo;
mod unmasking;
mod unreadable;
mod working_copy;
mod write;

pub use apply::{applied_forks, apply};
pub use context::Context;
pub use fate::{Fate, fates, fates_modified, last_applied_us};
pub use git::RefMove;
pub use journal::{Entry, Journal, revise_journals};
pub use moved::follow_moved_project;
pub use plan::PathProblem;
pub use redo::redo;
pub use report::{Action, Disposition, Report};
pub use side_effects::SideEffect;
pub use target::BackTo;
pub use undo::{UndoOptions, undo, undo_session};

#[cfg(test)]
mod tests;
