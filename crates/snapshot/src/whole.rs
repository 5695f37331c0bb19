//! Stores a small folder once, with no rules and no cache.

use std::io::{self, Read};
use std::path::Path;

use runpen_files::{Dir, Kind, Meta, OsText};
use runpen_store::{Hash, Objects};

use crate::walk::MAX_DEPTH;
use crate::{Entry, Node, Tree};

/// Links are not kept.
pub struct Whole<'a> {
    pub objects: &'a Objects,
    /// Picks files and folders by their relative paths.
    pub wanted: &'a dyn Fn(&Path) -> bool,
    /// Gives what to store for a file's bytes.
    pub filter: &'a dyn Fn(&[u8]) -> Vec<u8>,
}

impl Whole<'_> {
    pub fn store(&self, folder: &Path) -> io::Result<Hash> {
        self.store_below(&Dir::open(folder)?, Path::new(""))
    }

    fn store_below(&self, dir: &Dir, path: &Path) -> io::Result<Hash> {
        let mut tree = Tree::default();
        for name in dir.names()? {
            let path = path.join(&name);
            let Ok(Meta { kind, mode, mtime_ns, .. }) = dir.meta(&name) else { continue };
            // A box made these files, and may have made them unreadable, or be deleting them now.
            let node = match kind {
                _ if !(self.wanted)(&path) || path.iter().count() > MAX_DEPTH => continue,
                Kind::Dir => {
                    let Ok(below) = dir.dir(&name) else { continue };
                    Node::Dir { tree: self.store_below(&below, &path)?, mode, mtime_ns }
                }
                Kind::File => {
                    let (Ok((mut file, _)), mut bytes) = (dir.file(&name), Vec::new()) else {
                        continue;
                    };
                    file.read_to_end(&mut bytes)?;
                    let bytes = (self.filter)(&bytes);
                    Node::File {
                        content: self.objects.put(&bytes)?,
                        size: bytes.len() as u64,
                        mode,
                        mtime_ns,
                    }
                }
                Kind::Symlink | Kind::Special => continue,
            };
            tree.0.push(Entry { name: OsText(name), node });
        }
        tree.write(self.objects)
    }
}
