//! The files as they are now, in the terms of a checkpoint.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use runpen_checkpoint::{KeyFilter, Node, StoredFile};
use runpen_files::{Attributes, Dir, Kind};
use runpen_store::{Hash, Objects};

use crate::keys::Keys;
use crate::unmasking::{Unmasked, UnmaskingWriter};
use crate::unreadable::UNREADABLE;

/// Moves files between the disk and the store, masking API keys on the way in and putting them back
/// on the way out.
pub(crate) struct WorkingCopy {
    /// Holds the run's content, and receives each file that is looked at.
    pub objects: Objects,
    pub keys: Keys,
    /// The content in which a key was masked, by the run or since. `None` if that is not known.
    pub masked: Option<RefCell<HashSet<Hash>>>,
    /// The unusual attributes that files had when the run began, by their full paths.
    pub attributes: HashMap<PathBuf, Attributes>,
    /// Lines that cannot be merged are written with conflict markers.
    pub writes_markers: bool,
    /// The id of the run that is taken back or applied.
    pub run: String,
    /// runpen's state folder, in which git gets a scratch folder.
    pub state: PathBuf,
}

impl WorkingCopy {
    /// What is at `path` now. A file's content is saved in the store, and what cannot be saved is
    /// a [`Node::LeftOut`].
    pub fn node_at(&self, root: &Path, path: &Path) -> io::Result<Option<Node>> {
        let found = Dir::open(root).and_then(|dir| {
            let folders = dir.unlock(path.parent().unwrap_or(path));
            Ok((dir.meta(path)?, dir, folders))
        });
        let (meta, dir, _unlocked) = match found {
            Err(error) if is_absence(&error) => return Ok(None),
            Err(_) => return Ok(UNREADABLE),
            Ok(found) => found,
        };
        let runpen_files::Meta { mode, mtime_ns, .. } = meta;
        Ok(match meta.kind {
            Kind::Special => UNREADABLE,
            Kind::Dir => Some(Node::Dir { tree: Hash::of(b""), mode, mtime_ns }),
            Kind::Symlink => {
                Some(Node::Symlink { target: dir.link_target(path)?.into(), mtime_ns })
            }
            Kind::File => {
                let opened = dir.file(path).or_else(|_| {
                    let _unlocked = dir.unlock(path);
                    dir.file(path)
                });
                let Ok((mut file, meta)) = opened else { return Ok(UNREADABLE) };
                let filter = KeyFilter::new(self.keys.masker.clone());
                match filter.store(&self.objects, path, &mut file, meta.size)? {
                    Some(StoredFile { content, size, is_masked }) => {
                        if let (Some(masked), true) = (&self.masked, is_masked) {
                            masked.borrow_mut().insert(content);
                        }
                        Some(Node::File { content, size, mode, mtime_ns })
                    }
                    None => UNREADABLE,
                }
            }
        })
    }

    pub fn is_folder(&self, root: &Path, path: &Path) -> io::Result<bool> {
        Ok(matches!(self.node_at(root, path)?, Some(Node::Dir { .. })))
    }

    /// Puts `bytes` into the store, and returns the node of a file that holds them.
    pub fn store_file(&self, bytes: &[u8], mode: u32) -> io::Result<Node> {
        Ok(Node::File {
            content: self.objects.put(bytes)?,
            size: bytes.len() as u64,
            mode,
            mtime_ns: 0,
        })
    }

    /// Notes further content in which a key is masked.
    pub fn add_masked(&self, content: impl IntoIterator<Item = Hash>) {
        if let Some(masked) = &self.masked {
            masked.borrow_mut().extend(content);
        }
    }

    /// Notes that a key is masked in `made`, if one is in any of the `sources` that it was made from.
    pub fn inherit_masking(&self, made: &Node, sources: &[Option<Node>]) {
        let (Some(masked), Node::File { content, .. }) = (&self.masked, made) else { return };
        let is_masked = |node: &Option<Node>| matches!(node, Some(Node::File { content, .. }) if masked.borrow().contains(content));
        if sources.iter().any(is_masked) {
            masked.borrow_mut().insert(*content);
        }
    }

    /// The stored bytes of a node. `None` unless the node is a file.
    pub fn content_of(&self, node: &Option<Node>) -> io::Result<Option<Vec<u8>>> {
        match node {
            Some(Node::File { content, .. }) => self.objects.get(*content).map(Some),
            _ => Ok(None),
        }
    }

    /// Writes a file's content with its API keys put back.
    pub fn write_unmasked(&self, content: Hash, file: &mut dyn Write) -> io::Result<Unmasked> {
        let mut writer = UnmaskingWriter::new(&self.keys.masker, file);
        self.objects.copy_to(content, &mut writer)?;
        writer.finish()
    }
}

/// Whether an error means that nothing is at a path, as when a file or a link stands on the way to it.
fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
        || error.raw_os_error() == Some(rustix::io::Errno::LOOP.raw_os_error())
}
