//! Reads where a stored repository's branches are, and the commits that are not packed yet.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use runpen_store::{Hash, Objects};

use super::refs::packed_refs;
use super::reftable::Reftable;
use crate::tree::{Node, Tree};

/// How much of a commit is read. Its subject comes after its signature, if it has one.
const MAX_COMMIT_LEN: u64 = 16 << 10;
/// A longer file is not opened to see whether it is a commit.
const MAX_FILE_LEN: u64 = 256 << 10;
const BRANCHES: &str = "refs/heads/";

#[derive(Clone, Debug, PartialEq)]
pub struct Commit {
    pub id: String,
    pub parents: Vec<String>,
    pub subject: String,
}

impl Commit {
    /// Where in its git folder the object `id` is, as long as it is not packed.
    pub fn loose_path(id: &str) -> PathBuf {
        let (folder, name) = id.split_at_checked(2).unwrap_or_default();
        ["objects", folder, name].iter().collect()
    }

    /// Reads the loose object `id` from the file `node`. `None` if it is no commit.
    pub fn loose(objects: &Objects, id: String, node: &Node) -> Option<Self> {
        let Node::File { content, size: ..MAX_FILE_LEN, .. } = node else { return None };
        let deflated = objects.get(*content).ok()?;
        let mut decoder = flate2::read::ZlibDecoder::new(&deflated[..]).take(MAX_COMMIT_LEN);
        let mut kind = [0; 7];
        decoder.read_exact(&mut kind).ok().filter(|()| kind == *b"commit ")?;
        let mut text = Vec::new();
        decoder.read_to_end(&mut text).ok()?;
        let text = String::from_utf8_lossy(&text);
        let (headers, message) = text.split_once("\n\n").unwrap_or((&text, ""));
        let parents = headers.lines().filter_map(|line| line.strip_prefix("parent "));
        Some(Self {
            id,
            parents: parents.filter(|id| is_id(id)).map(Into::into).collect(),
            subject: message.lines().next().unwrap_or_default().into(),
        })
    }
}

/// The commit of each branch in the stored git folder `tree`, by the branch's short name. If the HEAD in
/// the subfolder `worktree` is detached, that is among them as `HEAD`.
pub fn branch_tips(
    objects: &Objects,
    tree: Hash,
    worktree: &Path,
) -> io::Result<BTreeMap<String, String>> {
    let read = |path: &Path| Tree::file(objects, tree, path);
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    let mut refs = packed_refs(&read("packed-refs".as_ref())?.unwrap_or_default());
    let mut pending = vec![PathBuf::from(BRANCHES)];
    while let Some(path) = pending.pop() {
        if let Some(folder) = Tree::folder(objects, tree, &path)? {
            let entries = Tree::read(objects, folder)?.0;
            pending.extend(entries.into_iter().map(|entry| path.join(entry.name.0)));
        } else if let Some(value) = read(&path)? {
            refs.insert(path.display().to_string(), text(&value));
        }
    }
    refs.extend(read(&worktree.join("HEAD"))?.map(|value| ("HEAD".into(), text(&value))));
    for folder in [Path::new(""), worktree] {
        let table = Reftable::read(|name| read(&folder.join("reftable").join(name)).ok()?);
        let entries = table.into_iter().flat_map(|table| table.refs);
        refs.extend(entries.map(|(name, value)| (text(&name), text(&value))));
    }
    let tips = refs.into_iter().filter(|(_, value)| is_id(value)).filter_map(|(name, id)| {
        let short_name = if name == "HEAD" { &name } else { name.strip_prefix(BRANCHES)? };
        Some((short_name.to_owned(), id))
    });
    Ok(tips.collect())
}

fn is_id(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
