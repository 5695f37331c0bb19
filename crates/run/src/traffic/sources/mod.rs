//! The sources of model answers. A live run has [`provider`], and a replay [`recorded`]. `--loose` joins
//! those two with [`fallback`], and a fork wraps either in [`spliced`].

pub mod fallback;
pub mod limited;
pub mod provider;
pub mod recorded;
pub mod spliced;
