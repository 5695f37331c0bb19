//! OrcaReplay's snapshots of the files: git's trees, as loose objects in its `fs` folder.

use std::collections::HashMap;
use std::io::{self, Read};

use runpen_files::{Dir, OsText};
use runpen_snapshot::{Entry, MAX_DEPTH, Node, Tree};
use runpen_store::{Hash, Objects};

const MAX_OBJECT_LEN: u64 = 256 << 20;

pub struct Snapshots<'a> {
    dir: &'a Dir,
    objects: &'a Objects,
    known: HashMap<String, Node>,
}

impl<'a> Snapshots<'a> {
    pub fn new(dir: &'a Dir, objects: &'a Objects) -> Self {
        Self { dir, objects, known: HashMap::new() }
    }

    fn object(&self, id: &str) -> io::Result<Vec<u8>> {
        let ((folder, name), mut bytes) =
            (id.split_at_checked(2).ok_or(io::ErrorKind::InvalidData)?, Vec::new());
        flate2::read::ZlibDecoder::new(self.dir.file(format!("fs/objects/{folder}/{name}"))?.0)
            .take(MAX_OBJECT_LEN)
            .read_to_end(&mut bytes)?;
        Ok(bytes
            .split_off(1 + bytes.iter().position(|it| *it == 0).ok_or(io::ErrorKind::InvalidData)?))
    }

    pub fn tree(&mut self, id: &str, depth: usize) -> io::Result<Hash> {
        let (bytes, mut tree) = (self.object(id)?, Tree::default());
        let mut rest = &bytes[..];
        while let Some(end) = rest.iter().position(|it| *it == 0) {
            let (head, raw) = (
                &rest[..end],
                rest.get(end + 1..end + 1 + id.len() / 2)
                    .filter(|_| depth < MAX_DEPTH)
                    .ok_or(io::ErrorKind::InvalidData)?,
            );
            rest = &rest[end + 1 + raw.len()..];
            let (mode, name) = head.split_at(
                head.iter().position(|it| *it == b' ').ok_or(io::ErrorKind::InvalidData)?,
            );
            if mode != b"160000" {
                let node = self.node(
                    mode,
                    &raw.iter().map(|it| format!("{it:02x}")).collect::<String>(),
                    depth,
                )?;
                tree.0.push(Entry { name: OsText::from_bytes(&name[1..]), node });
            }
        }
        tree.0.sort_by(|a, b| a.name.cmp(&b.name));
        tree.write(self.objects)
    }

    fn node(&mut self, mode: &[u8], id: &str, depth: usize) -> io::Result<Node> {
        let key = format!("{}{id}", mode.escape_ascii());
        let node = match (self.known.get(&key), mode) {
            (Some(node), _) => return Ok(node.clone()),
            (None, b"40000" | b"040000") => {
                Node::Dir { tree: self.tree(id, depth + 1)?, mode: 0o755, mtime_ns: 0 }
            }
            (None, b"120000") => {
                Node::Symlink { target: OsText::from_bytes(self.object(id)?), mtime_ns: 0 }
            }
            (None, _) => {
                let bytes = self.object(id)?;
                Node::File {
                    content: self.objects.put(&bytes)?,
                    size: bytes.len() as u64,
                    mode: if mode == b"100755" { 0o755 } else { 0o644 },
                    mtime_ns: 0,
                }
            }
        };
        self.known.insert(key, node.clone());
        Ok(node)
    }
}
