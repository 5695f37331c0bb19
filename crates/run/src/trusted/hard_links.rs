//! Finds the other names that a trusted file has in a writable folder.

use std::collections::{HashMap, HashSet};
use std::fs::Metadata;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::trusted::list::Trusted;

/// Packages link their files to each other here, and never into a project.
const SYSTEM_FOLDERS: [&str; 5] = ["/usr", "/bin", "/opt", "/nix/store", "/gnu/store"];

/// The trusted files that have more than one name. Usually there is none, and nothing is searched.
#[derive(Default)]
pub struct HardLinks {
    /// By device and inode.
    files: HashMap<(u64, u64), Trusted>,
}

impl HardLinks {
    /// `real` and `meta` are of the file that `trusted` leads to.
    pub fn note(&mut self, trusted: &Trusted, real: &Path, meta: &Metadata) {
        let is_packaged = meta.uid() == 0 && SYSTEM_FOLDERS.iter().any(|top| real.starts_with(top));
        if meta.is_file() && meta.nlink() > 1 && !is_packaged {
            self.files.entry((meta.dev(), meta.ino())).or_insert_with(|| trusted.clone());
        }
    }

    /// Each name in `root` of a noted file. A folder that cannot be searched counts as one, since a
    /// box could open it up.
    pub fn names_in(&self, root: &Path) -> Vec<(PathBuf, &Trusted)> {
        let Some(any_file) = self.files.values().next() else { return Vec::new() };
        let inodes: HashSet<u64> = self.files.keys().map(|(_, inode)| *inode).collect();
        let mut names = Vec::new();
        let mut pending = vec![root.to_owned()];
        while let Some(folder) = pending.pop() {
            // The `.` makes this fail also for a folder that can be listed, but not entered.
            let Ok(entries) = folder.join(".").read_dir() else {
                names.extend((folder != root).then_some((folder, any_file)));
                continue;
            };
            for entry in entries.flatten() {
                let path = folder.join(entry.file_name());
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.push(path);
                } else if inodes.contains(&entry.ino())
                    && let Ok(meta) = entry.metadata()
                    && let Some(trusted) = self.files.get(&(meta.dev(), meta.ino()))
                {
                    names.push((path, trusted));
                }
            }
        }
        names
    }
}
