//! The sources of model answers. A live run has [`metered`], which is the only way to a [`provider`], and
//! a replay has [`recorded`]. `--loose` joins the two with [`fallback`]. A fork or its replay wraps its
//! source in [`spliced`].

pub mod fallback;
pub mod metered;
pub mod offline;
pub mod provider;
pub mod recorded;
pub mod spliced;
