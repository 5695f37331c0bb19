//! Works out each of the answers in [`crate::api`], for the server and for an export alike.

pub mod card;
pub mod changes;
mod coverage;
mod evaluations;
mod file_change;
pub mod forks;
pub mod home;
pub mod rows;
pub mod run;
pub mod step;
