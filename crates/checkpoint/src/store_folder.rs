//! Stores a small folder once, with no rules and no cache.

use std::io::{self, Read};
use std::path::Path;

use runpen_files::{Dir, Kind, Meta, OsText};
use runpen_store::{Hash, Objects};

use crate::tree::{Entry, Node, Tree};
use crate::walk::MAX_DEPTH;

/// Stores the files and subfolders of a folder as a [`Tree`]. Symlinks are not kept.
pub struct FolderStorer<'a> {
    pub objects: &'a Objects,
    /// Picks the files and folders to store, by their relative paths.
    pub wanted: &'a dyn Fn(&Path) -> bool,
    /// Turns a file's bytes into the bytes to store.
    pub filter: &'a dyn Fn(&[u8]) -> Vec<u8>,
}

impl FolderStorer<'_> {
    /// Stores `folder`, and returns the hash of its tree.
    pub fn store(&self, folder: &Path) -> io::Result<Hash> {
        self.store_dir(&Dir::open(folder)?, Path::new(""))
    }

    /// Entries that cannot be opened are skipped. A box made these files, and may have made them
    /// unreadable, or be deleting them now.
    fn store_dir(&self, dir: &Dir, dir_path: &Path) -> io::Result<Hash> {
        let mut tree = Tree::default();
        for name in dir.names()? {
            let path = dir_path.join(&name);
            let Ok(Meta { kind, mode, mtime_ns, .. }) = dir.meta(&name) else { continue };
            if !(self.wanted)(&path) || path.iter().count() > MAX_DEPTH {
                continue;
            }
            let node = match kind {
                Kind::Dir => {
                    let Ok(subfolder) = dir.dir(&name) else { continue };
                    Node::Dir { tree: self.store_dir(&subfolder, &path)?, mode, mtime_ns }
                }
                Kind::File => {
                    let Ok((mut file, _)) = dir.file(&name) else { continue };
                    let mut bytes = Vec::new();
                    file.read_to_end(&mut bytes)?;
                    let bytes = (self.filter)(&bytes);
                    let content = self.objects.put(&bytes)?;
                    Node::File { content, size: bytes.len() as u64, mode, mtime_ns }
                }
                Kind::Symlink | Kind::Special => continue,
            };
            tree.0.push(Entry { name: OsText(name), node });
        }
        tree.write(self.objects)
    }
}
