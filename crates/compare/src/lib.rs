//! Runs several forks side by side, for `runpen compare`.
//!
//! Each fork is a `runpen fork` process of its own, so that one cannot stop another.

mod comparison;
mod interrupts;

pub use comparison::{Comparison, Results, own_comparison, pass_error_to_parent};
pub use interrupts::Interrupts;
