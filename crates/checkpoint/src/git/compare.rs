//! Compares two states of a repository by their meaning: HEAD, each ref's tree, and the index's
//! entries.
//!
//! Commit ids and the index's bytes hold times, so they differ between two faithful runs.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use runpen_store::{Hash, Objects};

use super::index::{IndexEntry, staged_entries};
use super::plumbing::Plumbing;
use super::refs::packed_refs;
use super::reftable::Reftable;
use crate::tree::{Node, Tree};

/// How many objects are read on the way from a ref to its tree. A tag leads to a commit, and a
/// commit to a tree.
const MAX_PEELED_OBJECTS: usize = 4;

/// One way in which two states of a repository differ.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    /// What differs, such as `refs/heads/main` or `index: src/a.rs`.
    pub place: String,
    /// What each state has there, if anything.
    pub values: [Option<String>; 2],
}

/// The `.git` folders that differ between two checkpoints, each with its tree in both.
pub fn changed_folders(
    objects: &Objects,
    roots: [Hash; 2],
) -> io::Result<Vec<(PathBuf, [Option<Hash>; 2])>> {
    let mut changed = Vec::new();
    let mut pending = vec![(PathBuf::new(), roots.map(Some))];
    while let Some((path, trees)) = pending.pop() {
        if trees[0] == trees[1] {
            continue;
        }
        if path.ends_with(".git") {
            changed.push((path, trees));
            continue;
        }
        let mut subfolders: BTreeMap<_, [Option<Hash>; 2]> = BTreeMap::new();
        for (side, tree) in trees.into_iter().enumerate() {
            let Some(tree) = tree else { continue };
            for entry in Tree::read(objects, tree)?.0 {
                if let Node::Dir { tree, .. } = entry.node {
                    subfolders.entry(entry.name).or_default()[side] = Some(tree);
                }
            }
        }
        pending.extend(subfolders.into_iter().map(|(name, trees)| (path.join(name.0), trees)));
    }
    Ok(changed)
}

/// The first difference in meaning between two stored git folders. Packs are written out below
/// `scratch` if git must read them.
pub fn compare(
    objects: &Objects,
    folders: [Option<Hash>; 2],
    scratch: &Path,
) -> io::Result<Option<Difference>> {
    let [Some(first), Some(second)] = folders else {
        let values = folders.map(|folder| folder.map(|_| "a repository".to_owned()));
        return Ok(Some(Difference { place: "repository".into(), values }));
    };
    let sides = [first, second].map(|root| GitFolder { objects, root, scratch });
    match compare_refs_and_indexes(&sides)? {
        Some(difference) => Ok(Some(difference)),
        None => compare_submodules(&sides),
    }
}

fn compare_refs_and_indexes(sides: &[GitFolder<'_>; 2]) -> io::Result<Option<Difference>> {
    let states = [sides[0].refs_and_indexes()?, sides[1].refs_and_indexes()?];
    let places: BTreeSet<_> = states.iter().flat_map(BTreeMap::keys).collect();
    for place in places {
        if states[0].get(place) == states[1].get(place) {
            continue;
        }
        let values = [0, 1].map(|side| Some(sides[side].peel(states[side].get(place)?)));
        if values[0] != values[1] {
            return Ok(Some(Difference { place: place.clone(), values }));
        }
    }
    Ok(None)
}

/// Submodules keep their repositories, objects and all, inside the git folder of their parent.
fn compare_submodules(sides: &[GitFolder<'_>; 2]) -> io::Result<Option<Difference>> {
    for side in sides {
        for submodule in side.submodules()? {
            let trees = [sides[0].subtree(&submodule)?, sides[1].subtree(&submodule)?];
            if trees[0] != trees[1]
                && let Some(difference) = compare(side.objects, trees, side.scratch)?
            {
                let place = format!("{}: {}", submodule.display(), difference.place);
                return Ok(Some(Difference { place, ..difference }));
            }
        }
    }
    Ok(None)
}

/// A `.git` folder in a checkpoint.
struct GitFolder<'a> {
    objects: &'a Objects,
    root: Hash,
    scratch: &'a Path,
}

impl GitFolder<'_> {
    /// The value of each ref, HEAD and index entry of all worktrees, by its [`Difference::place`].
    fn refs_and_indexes(&self) -> io::Result<BTreeMap<String, String>> {
        let mut state = packed_refs(&self.read(Path::new("packed-refs"))?.unwrap_or_default());
        let mut ref_paths = self.children(Path::new("refs"))?;
        let mut worktrees = self.children(Path::new("worktrees"))?;
        worktrees.push(PathBuf::new());
        for worktree in worktrees {
            ref_paths.push(worktree.join("HEAD"));
            let index = worktree.join("index");
            let read = |name: &str| self.read(&worktree.join(name)).ok()?;
            let entries = self.read(&index)?.and_then(|bytes| staged_entries(&bytes, read));
            if let Some(table) = Reftable::read(|name| read(&format!("reftable/{name}"))) {
                // The file `HEAD` is only a stub there.
                ref_paths.pop();
                for (name, value) in &table.refs {
                    if name == b"HEAD" || name.starts_with(b"refs/") {
                        let place = worktree.join(&*String::from_utf8_lossy(name));
                        let value = String::from_utf8_lossy(value).into();
                        state.insert(place.display().to_string(), value);
                    }
                }
            }
            for entry in entries.unwrap_or_default() {
                state.insert(
                    place_in_index(&index, &entry),
                    format!("{:o} {}", entry.mode, entry.id),
                );
            }
        }
        while let Some(path) = ref_paths.pop() {
            if let Some(bytes) = self.read(&path)? {
                let target = String::from_utf8_lossy(&bytes).trim().to_owned();
                state.insert(path.display().to_string(), target);
            } else {
                ref_paths.extend(self.children(&path)?);
            }
        }
        Ok(state)
    }

    /// The paths of the submodules' git folders within this one.
    fn submodules(&self) -> io::Result<Vec<PathBuf>> {
        let mut submodules = Vec::new();
        let mut pending = self.children(Path::new("modules"))?;
        while let Some(path) = pending.pop() {
            match self.read(&path.join("HEAD"))? {
                Some(_) => submodules.push(path),
                None => pending.extend(self.children(&path)?),
            }
        }
        Ok(submodules)
    }

    /// Turns the id of a tag or a commit into the tree that it leads to. Any other value is
    /// returned as it is.
    fn peel(&self, value: &str) -> String {
        let mut id = value.to_owned();
        for _ in 0..MAX_PEELED_OBJECTS {
            if !is_object_id(&id) {
                break;
            }
            let Some(text) = self.loose_object(&id).or_else(|| self.packed_object(&id)) else {
                break;
            };
            match text.lines().next().and_then(|line| line.split_once(' ')) {
                Some(("tree", tree)) => return format!("tree {tree}"),
                Some(("object", target)) => id = target.to_owned(),
                _ => break,
            }
        }
        value.to_owned()
    }

    /// The start of a loose object's text, which is enough for its first line.
    fn loose_object(&self, id: &str) -> Option<String> {
        let deflated = self.read(&Path::new("objects").join(&id[..2]).join(&id[2..])).ok()??;
        let mut start = Vec::new();
        flate2::read::ZlibDecoder::new(&deflated[..]).take(256).read_to_end(&mut start).ok()?;
        let start = String::from_utf8_lossy(&start);
        let (_header, text) = start.split_once('\0')?;
        Some(text.to_owned())
    }

    /// The text of an object in one of the packs, as git prints it.
    fn packed_object(&self, id: &str) -> Option<String> {
        let packs = self.subtree(Path::new("objects/pack")).ok()??;
        let folder = self.scratch.join(format!("git-{}", packs.short()));
        let is_new = !folder.exists();
        let git = Plumbing::at(&folder, id.len()).ok()?;
        if is_new {
            git.add(self.objects, "pack".as_ref(), packs).ok()?;
        }
        Some(git.lines(&["cat-file", "-p", id], "").ok()?.join("\n"))
    }

    fn read(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        Tree::file(self.objects, self.root, path)
    }

    fn subtree(&self, path: &Path) -> io::Result<Option<Hash>> {
        Tree::folder(self.objects, self.root, path)
    }

    fn children(&self, path: &Path) -> io::Result<Vec<PathBuf>> {
        let Some(tree) = self.subtree(path)? else { return Ok(Vec::new()) };
        let entries = Tree::read(self.objects, tree)?.0;
        Ok(entries.into_iter().map(|entry| path.join(entry.name.0)).collect())
    }
}

fn is_object_id(text: &str) -> bool {
    text.len() >= 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn place_in_index(index: &Path, entry: &IndexEntry) -> String {
    let place = format!("{}: {}", index.display(), String::from_utf8_lossy(&entry.path));
    match entry.stage {
        0 => place,
        stage => format!("{place} (stage {stage})"),
    }
}
