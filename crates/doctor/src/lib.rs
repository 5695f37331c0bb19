//! `runpen doctor` and `runpen demo`: real runs in a scratch project, against a scripted model.
//!
//! It uses none of the user's keys, and prints nothing.

mod box_report;
mod checks;
mod demo;
mod installed_agent;
mod rehearsal;
mod round_trip;
mod shell_report;

pub use checks::{Check, Diagnosis, Observer, diagnose};
pub use demo::Demo;
