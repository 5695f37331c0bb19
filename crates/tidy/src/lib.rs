//! Tests of the repository itself: the layers of its crates, its imports and its names.
//!
//! It builds none of the product, so `cargo test --package runpen-tidy` takes a moment.

#![cfg(test)]

mod allow_hints;
mod import_cycles;
mod layers;
mod modules;
mod names;
mod security_page;
mod settings_reference;
mod workspace;
