//! Unit tests, each of which works on a run that [`fixture`] has written.

mod apply;
mod choice;
mod driver;
mod files;
#[path = "../../../timeline/src/tests/fixture.rs"]
mod fixture;
mod git;
mod guard;
mod kills;
mod merging;
mod redo;
