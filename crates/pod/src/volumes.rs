//! Turns the mounts of a box's plan into a pod's volume mounts, and into the files that fill them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use runpen_checkpoint::{Entry, KeyFilter, Node, Rules, Scanner, Tree};
use runpen_files::{Meta, OsText};
use runpen_sandbox::{Mount, MountSource};
use runpen_secrets::Masker;
use runpen_store::{Hash, Objects};
use serde_json::{Value, json};

use crate::manifest::{BINARY, FILES};
use crate::protocol::MOUNTS;

#[derive(Default)]
pub struct Volumes {
    /// For the box's container.
    pub volume_mounts: Vec<Value>,
    /// Each mount whose content is sent: its path in the box, and on the host. Its position is its number.
    sent: Vec<(PathBuf, PathBuf)>,
    all_paths: Vec<PathBuf>,
}

impl Volumes {
    /// `binary_files` are in the pod already.
    pub fn of(mounts: &[Mount], binary_files: &[(PathBuf, PathBuf)]) -> io::Result<Self> {
        // A pod may have only one mount at a path, so the last is kept.
        let by_path: BTreeMap<_, _> =
            mounts.iter().map(|mount| (&mount.at, &mount.source)).collect();
        let mut volumes = Self::default();
        for (at, source) in by_path {
            let unfit = || io::Error::other(format!("a pod cannot have `{}`", at.display()));
            let (on_host, is_read_only) = match source {
                MountSource::ReadOnly(on_host) => (on_host, true),
                MountSource::Writable(on_host) => (on_host, false),
                // The helper makes links.
                MountSource::Symlink(_) => continue,
                MountSource::Scratch
                | MountSource::Hidden
                | MountSource::Device(_)
                | MountSource::Overlay { .. } => {
                    return Err(unfit());
                }
            };
            let (volume, sub_path) = match binary_files.iter().find(|(file, _)| file == on_host) {
                Some((_, name)) => (BINARY, name.display().to_string()),
                None => {
                    volumes.sent.push((at.clone(), on_host.clone()));
                    (FILES, format!("{MOUNTS}/{}", volumes.sent.len() - 1))
                }
            };
            let path = at.to_str().ok_or_else(unfit)?;
            volumes.volume_mounts.push(json!({"name": volume, "subPath": sub_path, "mountPath": path, "readOnly": is_read_only}));
            volumes.all_paths.push(at.clone());
        }
        Ok(volumes)
    }

    pub fn number_of(&self, at: &Path) -> Option<usize> {
        self.sent.iter().position(|(path, _)| path == at)
    }

    /// The names in the folder `at` that lead to other mounts.
    pub fn mount_points_in(&self, at: &Path) -> Vec<OsText> {
        let below =
            self.all_paths.iter().filter_map(|path| path.strip_prefix(at).ok()?.iter().next());
        below.map(OsText::from).collect()
    }

    /// Stores a folder with the content of each mount under its number. `keys` are masked in all of it.
    pub fn store(&self, objects: &Objects, keys: &Arc<Masker>) -> io::Result<Hash> {
        let mut entries = Vec::new();
        for (number, (_, on_host)) in self.sent.iter().enumerate() {
            let mut file = File::from(fs_err::File::open(on_host)?);
            let Meta { mode, mtime_ns, size, .. } = Meta::of(&file)?;
            let node = if on_host.is_dir() {
                Node::Dir {
                    tree: store_folder(objects, keys, &on_host.canonicalize()?)?,
                    mode,
                    mtime_ns,
                }
            } else {
                let stored =
                    KeyFilter::new(keys.clone()).store(objects, on_host, &mut file, size)?;
                let stored = stored.ok_or_else(|| {
                    io::Error::other(format!("cannot read `{}`", on_host.display()))
                })?;
                Node::File { content: stored.content, size: stored.size, mode, mtime_ns }
            };
            entries.push(Entry { name: number.to_string().into(), node });
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Tree(entries).write(objects)
    }
}

/// Stores all that is in `folder`, with `keys` masked.
pub fn store_folder(objects: &Objects, keys: &Arc<Masker>, folder: &Path) -> io::Result<Hash> {
    Scanner::new(folder, Rules::everything(), KeyFilter::new(keys.clone())).checkpoint(objects)
}
