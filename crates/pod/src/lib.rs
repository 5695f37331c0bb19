//! A Kubernetes pod as a box, driven through the user's `kubectl`.
//!
//! The proxy, the keys and the record stay on the user's machine. Each pod has two containers. In the
//! first, the worker takes a bundle of files, and returns their changes at each checkpoint. The second is
//! the box, whose helper speaks the usual channel over `kubectl exec`.
//!
//! It knows no agent. Invariant: all that a pod sends is untrusted.

mod backend;
mod bundle;
mod cluster;
mod connection;
mod job;
mod kubectl;
mod manifest;
mod protocol;
mod survey;
mod volumes;
mod worker;

pub use backend::Pod;
pub use cluster::{Cluster, ENGINE, PodSettings};
pub use protocol::{PodRoots, WORKER_ROLE};
pub use survey::survey;
pub use worker::run_worker;
