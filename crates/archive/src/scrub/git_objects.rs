//! Finds the secret in git's objects, which are compressed. An object is named by its hash, so it
//! cannot be redacted, and is dropped.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::Path;

use flate2::read::ZlibDecoder;
use runpen_checkpoint::{Node, Plumbing, Tree};
use runpen_secrets::Redactor;
use runpen_store::{Hash, Objects};

use crate::copier::Choice;

const MAX_OBJECT_LEN: u64 = 1 << 30;
const PACK_FOLDER: &str = "objects/pack";

/// Keeps git's objects that have the secret out of a copy.
pub struct GitObjectFilter<'a> {
    pub from: &'a Objects,
    pub to: &'a Objects,
    /// A folder in which git can work.
    pub scratch: &'a Path,
    /// The ids of the objects dropped so far.
    pub dropped: &'a mut BTreeSet<String>,
}

impl GitObjectFilter<'_> {
    pub fn choose(
        &mut self,
        redactor: &mut Redactor,
        path: &Path,
        node: &Node,
    ) -> io::Result<Choice> {
        match *node {
            Node::Dir { tree, mode, mtime_ns } if path.ends_with(PACK_FOLDER) => {
                Ok(match self.repack(redactor, tree)? {
                    Some(tree) => Choice::Replace(Node::Dir { tree, mode, mtime_ns }),
                    None => Choice::Copy,
                })
            }
            Node::File { content, .. } if let Some(id) = loose_object_id(path) => {
                self.choose_loose_object(redactor, id, content)
            }
            _ => Ok(Choice::Copy),
        }
    }

    fn choose_loose_object(
        &mut self,
        redactor: &mut Redactor,
        id: String,
        content: Hash,
    ) -> io::Result<Choice> {
        let compressed = self.from.get(content)?;
        let mut object = Vec::new();
        // A broken object is searched as far as it can be read.
        let _ = ZlibDecoder::new(&compressed[..]).take(MAX_OBJECT_LEN).read_to_end(&mut object);
        if object.len() as u64 == MAX_OBJECT_LEN {
            return Err(io::Error::other(format!("git's object {id} is too large to search")));
        }
        if redactor.redact(&mut object).is_none() {
            return Ok(Choice::Copy);
        }
        self.dropped.insert(id);
        Ok(Choice::Drop)
    }

    /// Returns a folder to replace the folder `packs`, without the objects that have the secret.
    /// `None` if no object has it.
    fn repack(&mut self, redactor: &mut Redactor, packs: Hash) -> io::Result<Option<Hash>> {
        let repository = self.scratch.join(packs.short());
        // Many checkpoints and runs have the same packs, so each result is kept in a file.
        let result_file = repository.with_extension("outcome");
        if let Ok(result) = std::fs::read(&result_file) {
            return Ok(serde_json::from_slice(&result)?);
        }
        let Some(id_len) = object_id_len(&Tree::read(self.from, packs)?) else { return Ok(None) };
        let git = Plumbing::at(&repository, id_len)?;
        git.add(self.from, "pack".as_ref(), packs)?;
        let mut clean_ids = String::new();
        let mut has_secret = false;
        git.each_object(None, &mut |id, bytes| {
            if redactor.redact(bytes).is_some() {
                has_secret = true;
                self.dropped.insert(id.into());
            } else {
                clean_ids.extend([id, "\n"]);
            }
        })?;
        let repacked = if has_secret { Some(git.pack(&clean_ids, self.to)?) } else { None };
        runpen_files::remove_tree(&repository)?;
        fs_err::write(result_file, serde_json::to_vec(&repacked)?)?;
        Ok(repacked)
    }
}

/// Whether `path` is a loose object, or a file in a folder of packs.
pub fn holds_git_objects(path: &Path) -> bool {
    loose_object_id(path).is_some()
        || path.parent().is_some_and(|folder| folder.ends_with(PACK_FOLDER))
}

/// The id of the object at `path`, if that is a path such as `objects/ab/cdef…`.
fn loose_object_id(path: &Path) -> Option<String> {
    let folder = path.parent()?;
    let id = format!("{}{}", folder.file_name()?.to_str()?, path.file_name()?.to_str()?);
    (folder.parent()?.ends_with("objects") && matches!(id.len(), 40 | 64)).then_some(id)
}

/// How many digits the repository's ids have, going by a name such as `pack-ID.pack`. `None` if
/// the folder has no pack.
fn object_id_len(packs: &Tree) -> Option<usize> {
    packs.0.iter().find_map(|entry| {
        let stem = entry.name.0.to_str()?.strip_suffix(".pack")?;
        Some(stem.rsplit('-').next()?.len())
    })
}
