//! What a box has mounted besides its workspace and its home.

pub mod box_plan;
pub mod caches;
pub mod host_caches;
pub mod host_files;
pub mod lasting_caches;
pub mod lending;
pub mod managed_settings;
pub mod overlay;
pub mod temporary;
pub mod tools;
