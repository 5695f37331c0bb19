//! Other systems have no overlays. `linux.rs` describes these items.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const HOLDER_ROLE: &str = "overlay-holder";

pub fn has(_: &Path) -> bool {
    false
}

pub fn open(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn show_to(_: &mut Command, _: &Path) {}

pub(crate) fn canonical(_: &Path) -> Option<io::Result<PathBuf>> {
    None
}

pub fn run_holder() {}
