//! The stored form of one folder. These types are the stored format: only add variants, at the end.

use std::io;
use std::path::Path;

use runpen_files::OsText;
use runpen_store::{Hash, Objects};
use serde::{Deserialize, Serialize};

/// The longest stored tree that is read. It is enough for a folder of some millions of files.
const MAX_LEN: u64 = 256 << 20;

/// A folder's entries, sorted by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tree(pub Vec<Entry>);

/// One name in a folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub name: OsText,
    pub node: Node,
}

/// What a name in a folder stands for. Times are restored, because builds and listings depend on
/// them, but are never compared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Node {
    File { content: Hash, size: u64, mode: u32, mtime_ns: i64 },
    Symlink { target: OsText, mtime_ns: i64 },
    Dir { tree: Hash, mode: u32, mtime_ns: i64 },
    LeftOut(Reason),
}

/// Why a checkpoint does not cover a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    Dependencies,
    TooLarge,
    Excluded,
    Unreadable,
    TooDeep,
    /// The user sent the run's own output to this path.
    RunOutput,
    /// An export withheld the content.
    Withheld,
}

impl Reason {
    /// The reason as a message shows it.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Dependencies => "dependencies or build output",
            Self::TooLarge => "too large",
            Self::Excluded => "excluded in the settings",
            Self::Unreadable => "unreadable",
            Self::TooDeep => "nested too deeply",
            Self::RunOutput => "the run's own output",
            Self::Withheld => "withheld from the export",
        }
    }
}

impl Tree {
    pub fn read(objects: &Objects, hash: Hash) -> io::Result<Self> {
        postcard::from_bytes(&objects.get_at_most(hash, MAX_LEN)?)
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
    }

    pub fn write(&self, objects: &Objects) -> io::Result<Hash> {
        objects.put(&postcard::to_stdvec(self).map_err(io::Error::other)?)
    }

    pub fn get(&self, name: &OsText) -> Option<&Node> {
        let index = self.0.binary_search_by(|entry| entry.name.cmp(name)).ok()?;
        Some(&self.0[index].node)
    }

    /// The bytes of the file at a relative path below the tree `root`.
    pub fn file(
        objects: &Objects,
        root: Hash,
        path: impl AsRef<Path>,
    ) -> io::Result<Option<Vec<u8>>> {
        match Self::find(objects, root, path.as_ref())? {
            Some(Node::File { content, .. }) => objects.get(content).map(Some),
            _ => Ok(None),
        }
    }

    /// The tree of the folder at a relative path below the tree `root`.
    pub fn folder(
        objects: &Objects,
        root: Hash,
        path: impl AsRef<Path>,
    ) -> io::Result<Option<Hash>> {
        Ok(match Self::find(objects, root, path.as_ref())? {
            Some(Node::Dir { tree, .. }) => Some(tree),
            _ => None,
        })
    }

    /// The node at a relative path below the tree `root`.
    pub fn find(objects: &Objects, root: Hash, path: &Path) -> io::Result<Option<Node>> {
        let mut node = Some(Node::Dir { tree: root, mode: 0, mtime_ns: 0 });
        for name in path {
            let Some(Node::Dir { tree, .. }) = node else { return Ok(None) };
            node = Self::read(objects, tree)?.get(&name.into()).cloned();
        }
        Ok(node)
    }
}
