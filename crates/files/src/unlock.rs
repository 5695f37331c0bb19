//! Gives the user access, for a moment, to files and folders of their own whose mode forbids it.

use std::ffi::OsString;
use std::path::Path;

use crate::dir::{Dir, Kind};
use crate::platform::set_mode_at;

/// Dropping this puts the modes back.
pub struct Unlocked(Vec<(Dir, OsString, u32)>);

impl Dir {
    /// Makes `path`, and each folder on the way to it, readable by its owner, as far as that is allowed.
    pub fn unlock(&self, path: &Path) -> Unlocked {
        let mut unlocked = Unlocked(Vec::new());
        let mut next = self.dir("");
        for name in path {
            let Ok(parent) = next else { break };
            let Ok(meta) = parent.meta(name) else { break };
            let needed = if meta.kind == Kind::Dir { 0o500 } else { 0o400 };
            let is_unlocked = meta.mode & needed != needed
                && set_mode_at(&parent, name, meta.mode | needed).is_ok();
            next = parent.dir(name);
            if is_unlocked {
                unlocked.0.push((parent, name.to_owned(), meta.mode));
            }
        }
        unlocked
    }
}

impl Drop for Unlocked {
    fn drop(&mut self) {
        for (parent, name, mode) in self.0.iter().rev() {
            let _ = set_mode_at(parent, name, *mode);
        }
    }
}
