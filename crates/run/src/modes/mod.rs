//! The kinds of run. Each only builds a [`RunSpec`](crate::pipeline::spec::RunSpec) for the pipeline.

pub mod attach;
pub mod check;
pub mod continuation;
pub mod dry_run;
pub mod fork;
pub mod live;
pub mod replay;
