//! `runpen eval`: forks each recorded task of a suite with each variant, and keeps the results.
//!
//! Each trial is a runpen process of its own, so that one cannot stop another. This crate prints nothing.

mod evaluate;
mod files;
mod plan;
mod runner;
mod shard;
mod state;
mod suite;
mod trial;

pub use evaluate::{EvalOptions, Evaluated, Place, evaluate, join_shards};
pub use shard::Shard;
pub use trial::{own_trial, run_trial};
