//! OrcaReplay's snapshots of the files. They are git's trees, as loose objects in its `fs` folder.

use std::collections::HashMap;
use std::io::{self, Read};

use flate2::read::ZlibDecoder;
use runpen_checkpoint::{Entry, MAX_DEPTH, Node, Tree};
use runpen_files::{Dir, OsText};
use runpen_store::{Hash, Objects};

const MAX_OBJECT_LEN: u64 = 256 << 20;
const SUBMODULE_MODE: &[u8] = b"160000";
const INVALID: io::ErrorKind = io::ErrorKind::InvalidData;

/// Converts git's trees to runpen's.
pub struct Snapshots<'a> {
    dir: &'a Dir,
    objects: &'a Objects,
    /// The entries converted so far, by git's mode and id. Snapshots share most of them.
    converted: HashMap<String, Node>,
}

impl<'a> Snapshots<'a> {
    /// `dir` is the run's folder, and `objects` takes the converted files and trees.
    pub fn new(dir: &'a Dir, objects: &'a Objects) -> Self {
        Self { dir, objects, converted: HashMap::new() }
    }

    /// Stores the snapshot whose tree has this `id` in git.
    pub fn convert(&mut self, id: &str) -> io::Result<Hash> {
        self.convert_tree(id, 0)
    }

    fn convert_tree(&mut self, id: &str, depth: usize) -> io::Result<Hash> {
        let bytes = self.read_object(id)?;
        let mut entries = Vec::new();
        let mut rest = &bytes[..];
        // Each entry is a mode, a space, a name, a zero byte, and an id in binary.
        while let Some((mode_and_name, from_id)) = split_at_byte(rest, 0) {
            if depth >= MAX_DEPTH {
                return Err(INVALID.into());
            }
            let (mode, name) = split_at_byte(mode_and_name, b' ').ok_or(INVALID)?;
            let (binary_id, after_entry) = from_id.split_at_checked(id.len() / 2).ok_or(INVALID)?;
            rest = after_entry;
            if mode != SUBMODULE_MODE {
                let entry_id: String = binary_id.iter().map(|byte| format!("{byte:02x}")).collect();
                let node = self.convert_entry(mode, &entry_id, depth)?;
                entries.push(Entry { name: OsText::from_bytes(name), node });
            }
        }
        entries.sort_by(|left, right| left.name.cmp(&right.name));
        Tree(entries).write(self.objects)
    }

    fn convert_entry(&mut self, mode: &[u8], id: &str, depth: usize) -> io::Result<Node> {
        let key = format!("{}{id}", mode.escape_ascii());
        if let Some(node) = self.converted.get(&key) {
            return Ok(node.clone());
        }
        let node = match mode {
            b"40000" | b"040000" => {
                Node::Dir { tree: self.convert_tree(id, depth + 1)?, mode: 0o755, mtime_ns: 0 }
            }
            b"120000" => {
                Node::Symlink { target: OsText::from_bytes(self.read_object(id)?), mtime_ns: 0 }
            }
            _ => {
                let bytes = self.read_object(id)?;
                Node::File {
                    content: self.objects.put(&bytes)?,
                    size: bytes.len() as u64,
                    mode: if mode == b"100755" { 0o755 } else { 0o644 },
                    mtime_ns: 0,
                }
            }
        };
        self.converted.insert(key, node.clone());
        Ok(node)
    }

    /// The content of a loose object, without its header.
    fn read_object(&self, id: &str) -> io::Result<Vec<u8>> {
        let (folder, name) = id.split_at_checked(2).ok_or(INVALID)?;
        let (file, _) = self.dir.file(format!("fs/objects/{folder}/{name}"))?;
        let mut object = Vec::new();
        ZlibDecoder::new(file).take(MAX_OBJECT_LEN).read_to_end(&mut object)?;
        let (_header, content) = split_at_byte(&object, 0).ok_or(INVALID)?;
        Ok(content.to_vec())
    }
}

/// What comes before the first `separator`, and what comes after it.
fn split_at_byte(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let index = bytes.iter().position(|byte| *byte == separator)?;
    Some((&bytes[..index], &bytes[index + 1..]))
}
