//! The sources of model answers. A live run has [`provider`], and a replay [`recorded`]. `--loose` joins
//! the two with [`fallback`]. A fork or its replay wraps its source in [`spliced`], and a fork's limits
//! are in [`limited`].

pub mod fallback;
pub mod limited;
pub mod provider;
pub mod recorded;
pub mod spliced;
