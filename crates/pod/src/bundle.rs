//! A bundle of files: the changes from one checkpoint to another, as a stream.
//!
//! Invariant: the receiver believes no hash. It hashes each file's bytes anew, and builds each folder
//! itself. So a bundle can name nothing that the store has already, and one that is cut short is an error.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use runpen_checkpoint::{Entry, MAX_DEPTH, Node, Tree};
use runpen_files::OsText;
use runpen_guest::protocol::{receive_blocking, send_blocking};
use runpen_store::{Hash, Objects};
use serde::{Deserialize, Serialize};

/// A larger file waits on disk until it is whole.
const MAX_IN_MEMORY_LEN: u64 = 4 << 20;
const MAX_NAME_LEN: usize = 255;
const MAX_TARGET_LEN: usize = 4096;
/// What each entry counts against a receiver's room, besides its content.
const ENTRY_COST: u64 = 4096;
/// A file that the user may restore must not run as its owner.
const HARMLESS_MODE_BITS: u32 = 0o1777;

/// A folder's items come in the order of their names.
#[derive(Serialize, Deserialize)]
enum Item {
    /// A file's bytes follow. A folder's own items follow, up to their [`Item::End`].
    Put(Entry),
    Remove(OsText),
    End,
}

fn tree_or_empty(objects: &Objects, hash: Option<Hash>) -> io::Result<Tree> {
    hash.map_or(Ok(Tree::default()), |hash| Tree::read(objects, hash))
}

fn subtree(node: Option<&Node>) -> Option<Hash> {
    match node {
        Some(Node::Dir { tree, .. }) => Some(*tree),
        _ => None,
    }
}

/// Writes what turns the folder `old`, or else an empty one, into `new`.
pub fn send(
    objects: &Objects,
    old: Option<Hash>,
    new: Hash,
    to: &mut impl Write,
) -> io::Result<()> {
    let [old, new] = [tree_or_empty(objects, old)?, Tree::read(objects, new)?];
    let mut names: Vec<_> = old.0.iter().chain(&new.0).map(|entry| &entry.name).collect();
    names.sort_unstable();
    names.dedup();
    for name in names.into_iter().filter(|name| old.get(name) != new.get(name)) {
        let Some(node) = new.get(name) else {
            send_blocking(to, &Item::Remove(name.clone()))?;
            continue;
        };
        send_blocking(to, &Item::Put(Entry { name: name.clone(), node: node.clone() }))?;
        match node {
            Node::File { content, .. } => objects.copy_to(*content, to)?,
            Node::Dir { tree, .. } => send(objects, subtree(old.get(name)), *tree, to)?,
            Node::Symlink { .. } | Node::LeftOut(_) => {}
        }
    }
    send_blocking(to, &Item::End)
}

pub struct Receiver<'a> {
    pub objects: &'a Objects,
    /// A folder on disk for large files.
    pub spool: &'a Path,
    /// How many more bytes may come.
    pub room: &'a mut u64,
}

impl Receiver<'_> {
    /// Reads a bundle, and returns the folder `old` with its changes.
    pub fn receive(&mut self, old: Option<Hash>, from: &mut impl Read) -> io::Result<Hash> {
        self.receive_folder(old, from, 0)
    }

    fn receive_folder(
        &mut self,
        old: Option<Hash>,
        from: &mut impl Read,
        depth: usize,
    ) -> io::Result<Hash> {
        // A bundle of mounts has each checkpoint one level down.
        if depth > MAX_DEPTH + 2 {
            return Err(refusal("its folders are nested too deeply"));
        }
        let old = tree_or_empty(self.objects, old)?.0.into_iter();
        let mut entries: BTreeMap<_, _> = old.map(|entry| (entry.name, entry.node)).collect();
        let mut previous = OsText::default();
        loop {
            let (name, node) = match receive_blocking(from)? {
                Item::End => break,
                Item::Remove(name) => (name, None),
                Item::Put(Entry { name, node }) => (name, Some(node)),
            };
            if name <= previous || !is_plain_name(name.bytes()) {
                return Err(refusal("it has a name that no folder could have there"));
            }
            self.take_room(ENTRY_COST)?;
            let earlier = entries.remove(&name);
            if let Some(node) = node {
                entries
                    .insert(name.clone(), self.receive_node(node, earlier.as_ref(), from, depth)?);
            }
            previous = name;
        }
        Tree(entries.into_iter().map(|(name, node)| Entry { name, node }).collect())
            .write(self.objects)
    }

    fn receive_node(
        &mut self,
        claimed: Node,
        earlier: Option<&Node>,
        from: &mut impl Read,
        depth: usize,
    ) -> io::Result<Node> {
        Ok(match claimed {
            Node::File { content, size, mode, mtime_ns } => {
                self.take_room(size)?;
                if self.receive_content(size, from)? != content {
                    return Err(refusal("a file's bytes do not have its hash"));
                }
                Node::File { content, size, mode: mode & HARMLESS_MODE_BITS, mtime_ns }
            }
            Node::Dir { mode, mtime_ns, .. } => {
                let tree = self.receive_folder(subtree(earlier), from, depth + 1)?;
                Node::Dir { tree, mode: mode & HARMLESS_MODE_BITS, mtime_ns }
            }
            Node::Symlink { target, .. } if target.bytes().len() > MAX_TARGET_LEN => {
                return Err(refusal("a link's target is too long"));
            }
            Node::Symlink { .. } | Node::LeftOut(_) => claimed,
        })
    }

    fn receive_content(&self, size: u64, from: &mut impl Read) -> io::Result<Hash> {
        if size <= MAX_IN_MEMORY_LEN {
            let mut bytes = vec![0; size as usize];
            from.read_exact(&mut bytes)?;
            return self.objects.put(&bytes);
        }
        let mut file = tempfile::tempfile_in(self.spool)?;
        if io::copy(&mut from.take(size), &mut file)? != size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        file.rewind()?;
        self.objects.put_file(&mut file, size)
    }

    fn take_room(&mut self, bytes: u64) -> io::Result<()> {
        *self.room = self.room.checked_sub(bytes).ok_or_else(|| refusal("it is too large"))?;
        Ok(())
    }
}

fn is_plain_name(name: &[u8]) -> bool {
    name.len() <= MAX_NAME_LEN
        && name != b"."
        && name != b".."
        && !name.contains(&b'/')
        && !name.contains(&0)
}

fn refusal(reason: &str) -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        format!("a bundle of files is refused, since {reason}"),
    )
}

#[cfg(test)]
mod tests {
    use runpen_checkpoint::{KeyFilter, Rules, Scanner};
    use runpen_files::Dir;
    use runpen_store::{RunWriter, Store};

    use super::*;

    fn side(folder: &Path, name: &str) -> RunWriter {
        Store::open(&folder.join(name)).unwrap().create_run().unwrap()
    }

    fn receive(
        to: &RunWriter,
        old: Option<Hash>,
        mut bytes: &[u8],
        mut room: u64,
    ) -> io::Result<Hash> {
        Receiver { objects: to.objects(), spool: &std::env::temp_dir(), room: &mut room }
            .receive(old, &mut bytes)
    }

    #[test]
    fn changes_arrive_whole_and_a_cut_or_a_changed_byte_is_an_error() {
        let folder = tempfile::tempdir().unwrap();
        let [pod, host] = ["pod", "host"].map(|name| side(folder.path(), name));
        let files = Dir::open(folder.path()).unwrap().make_dir("files").unwrap();
        let bundle_since = |old| {
            let filter = KeyFilter::new(Default::default());
            let mut scanner =
                Scanner::new(&folder.path().join("files"), Rules::everything(), filter);
            let tree = scanner.checkpoint(pod.objects()).unwrap();
            let mut bytes = Vec::new();
            send(pod.objects(), old, tree, &mut bytes).unwrap();
            (tree, bytes)
        };
        files.write("large", &vec![7; 5 << 20], 0o644).unwrap();
        for path in ["a/gone", "a/kept", "becomes-folder"] {
            files.write(path, b"old", 0o644).unwrap();
        }
        let (first, bytes) = bundle_since(None);
        assert_eq!(receive(&host, None, &bytes, u64::MAX).unwrap(), first);
        assert!(receive(&host, None, &bytes[..1 << 20], u64::MAX).is_err());
        assert!(receive(&host, None, &bytes, 1 << 20).is_err());

        files.remove_file("a/gone").unwrap();
        files.remove_file("becomes-folder").unwrap();
        files.write("becomes-folder/new", b"CONTENT", 0o755).unwrap();
        files.symlink("link", "a".as_ref()).unwrap();
        let (second, mut bytes) = bundle_since(Some(first));
        assert!(bytes.len() < 500);
        assert_eq!(receive(&host, Some(first), &bytes, u64::MAX).unwrap(), second);
        for len in 0..bytes.len() {
            assert!(receive(&host, Some(first), &bytes[..len], u64::MAX).is_err(), "{len}");
        }
        let content = bytes.windows(7).position(|window| window == b"CONTENT").unwrap();
        bytes[content] = b'X';
        assert!(
            receive(&host, Some(first), &bytes, u64::MAX).unwrap_err().to_string().contains("hash")
        );
    }

    #[test]
    fn a_bundle_cannot_leave_its_folder_nest_without_end_or_borrow_stored_content() {
        let folder = tempfile::tempdir().unwrap();
        let host = side(folder.path(), "host");
        let secret = host.objects().put(b"secret").unwrap();
        let put = |name: &str, node| Item::Put(Entry { name: name.into(), node });
        let dir = |name: &str| put(name, Node::Dir { tree: secret, mode: 0o755, mtime_ns: 0 });
        let borrowing = Node::File { content: secret, size: 0, mode: 0o644, mtime_ns: 0 };
        for items in [
            vec![dir("..")],
            vec![dir("a/b")],
            vec![dir("")],
            vec![dir("a"), Item::End, dir("a")],
            vec![put("a", borrowing)],
            Vec::from_iter((0..MAX_DEPTH + 9).map(|_| dir("a"))),
        ] {
            let mut bytes = Vec::new();
            for item in items.iter().chain(std::iter::repeat_n(&Item::End, MAX_DEPTH + 10)) {
                send_blocking(&mut bytes, item).unwrap();
            }
            assert_eq!(
                receive(&host, None, &bytes, u64::MAX).unwrap_err().kind(),
                io::ErrorKind::InvalidData
            );
        }
    }
}
