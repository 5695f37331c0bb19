//! The files as they are now, in the terms of a checkpoint.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use runpen_checkpoint::git::index_meaning;
use runpen_checkpoint::{KeyFilter, Node, Reason, StoredFile};
use runpen_files::{Dir, Kind};
use runpen_secrets::Masker;
use runpen_store::{Hash, Objects};

use crate::unmasking::UnmaskingWriter;

/// Moves files between the disk and the store, masking API keys on the way in and putting them back
/// on the way out.
pub(crate) struct WorkingCopy {
    /// Holds the run's content, and receives each file that is looked at.
    pub objects: Objects,
    pub keys: Arc<Masker>,
}

impl WorkingCopy {
    /// What is at `path` now. A file's content is saved in the store, and what cannot be saved is
    /// a [`Node::LeftOut`].
    pub fn node_at(&self, root: &Path, path: &Path) -> io::Result<Option<Node>> {
        const UNSAVED: Option<Node> = Some(Node::LeftOut(Reason::Unreadable));
        let (meta, dir) = match Dir::open(root).and_then(|dir| Ok((dir.meta(path)?, dir))) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Ok(UNSAVED),
            Err(_) => return Ok(None),
            Ok(found) => found,
        };
        let runpen_files::Meta { mode, mtime_ns, .. } = meta;
        Ok(match meta.kind {
            Kind::Special => UNSAVED,
            Kind::Dir => Some(Node::Dir { tree: Hash::of(b""), mode, mtime_ns }),
            Kind::Symlink => {
                Some(Node::Symlink { target: dir.link_target(path)?.into(), mtime_ns })
            }
            Kind::File => {
                let Ok((mut file, meta)) = dir.file(path) else { return Ok(UNSAVED) };
                let filter = KeyFilter::new(self.keys.clone());
                match filter.store(&self.objects, path, &mut file, meta.size)? {
                    Some(StoredFile { content, size, .. }) => {
                        Some(Node::File { content, size, mode, mtime_ns })
                    }
                    None => UNSAVED,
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

    /// The stored bytes of a node. `None` unless the node is a file.
    pub fn content_of(&self, node: &Option<Node>) -> io::Result<Option<Vec<u8>>> {
        match node {
            Some(Node::File { content, .. }) => self.objects.get(*content).map(Some),
            _ => Ok(None),
        }
    }

    /// A hash of what a git index stages, which stays the same when git only refreshes the index.
    pub fn index_meaning(&self, index: &Option<Node>) -> io::Result<Option<Hash>> {
        Ok(self.content_of(index)?.map(|bytes| index_meaning(&bytes)))
    }

    /// Writes a file's content with its API keys put back. Returns whether a placeholder is
    /// left in it.
    pub fn write_unmasked(&self, content: Hash, file: &mut dyn Write) -> io::Result<bool> {
        let mut writer = UnmaskingWriter::new(&self.keys, file);
        self.objects.copy_to(content, &mut writer)?;
        writer.finish()
    }
}
