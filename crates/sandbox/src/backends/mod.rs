//! The back ends, one module each, and the choice among them.

pub mod bubblewrap;
pub mod choice;
pub mod container;
