//! Git's state by its meaning: HEAD, each ref's tree, and the index's entries.
//!
//! Commit ids and the index's bytes hold times, so they differ between two faithful runs.

mod formats;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use runpen_store::{Hash, Objects};

pub(crate) use self::formats::MAX_INDEX_LEN;
pub use self::formats::{IndexEntry, index_entries, index_meaning, packed_refs};
use crate::{Node, Plumbing, Tree};

/// One way in which two states of a repository differ.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    /// Such as `refs/heads/main` or `index: src/a.rs`.
    pub place: String,
    pub values: [Option<String>; 2],
}

/// The `.git` folders that differ between two checkpoints, with their trees.
pub fn changed_folders(
    objects: &Objects,
    roots: [Hash; 2],
) -> io::Result<Vec<(PathBuf, [Option<Hash>; 2])>> {
    let mut found = Vec::new();
    let mut pending = vec![(PathBuf::new(), roots.map(Some))];
    while let Some((path, trees)) = pending.pop() {
        if trees[0] == trees[1] {
            continue;
        }
        if path.ends_with(".git") {
            found.push((path, trees));
            continue;
        }
        let mut folders: BTreeMap<_, [Option<Hash>; 2]> = BTreeMap::new();
        for (side, tree) in trees.into_iter().enumerate() {
            let Some(tree) = tree else { continue };
            for entry in Tree::read(objects, tree)?.0 {
                if let Node::Dir { tree, .. } = entry.node {
                    folders.entry(entry.name).or_default()[side] = Some(tree);
                }
            }
        }
        pending.extend(folders.into_iter().map(|(name, trees)| (path.join(name.0), trees)));
    }
    Ok(found)
}

/// The first difference in meaning between two stored git folders. `scratch` is for unpacking.
pub fn compare(
    objects: &Objects,
    folders: [Option<Hash>; 2],
    scratch: &Path,
) -> io::Result<Option<Difference>> {
    let [Some(a), Some(b)] = folders else {
        let values = folders.map(|folder| folder.map(|_| "a repository".to_owned()));
        return Ok(Some(Difference { place: "repository".into(), values }));
    };
    let sides = [a, b].map(|root| Folder { objects, root, scratch });
    let facts = [sides[0].facts()?, sides[1].facts()?];
    for place in facts.iter().flat_map(BTreeMap::keys).collect::<BTreeSet<_>>() {
        let mut values = [0, 1].map(|side| facts[side].get(place).cloned());
        if values[0] != values[1] {
            values = [0, 1].map(|side| values[side].take().map(|value| sides[side].meaning(value)));
        }
        if values[0] != values[1] {
            return Ok(Some(Difference { place: place.clone(), values }));
        }
    }
    // Submodules keep their repositories, objects and all, inside this one.
    for side in &sides {
        for module in side.modules()? {
            let trees = [sides[0].subtree(&module)?, sides[1].subtree(&module)?];
            if trees[0] != trees[1]
                && let Some(found) = compare(objects, trees, scratch)?
            {
                return Ok(Some(Difference {
                    place: format!("{}: {}", module.display(), found.place),
                    ..found
                }));
            }
        }
    }
    Ok(None)
}

struct Folder<'a> {
    objects: &'a Objects,
    root: Hash,
    scratch: &'a Path,
}

impl Folder<'_> {
    fn facts(&self) -> io::Result<BTreeMap<String, String>> {
        let mut facts = packed_refs(&self.read(Path::new("packed-refs"))?.unwrap_or_default());
        let mut pending = self.children(Path::new("refs"))?;
        let mut work_trees = self.children(Path::new("worktrees"))?;
        work_trees.push(PathBuf::new());
        for work_tree in work_trees {
            pending.push(work_tree.join("HEAD"));
            let index = work_tree.join("index");
            for entry in
                self.read(&index)?.and_then(|bytes| index_entries(&bytes)).unwrap_or_default()
            {
                let stage = if entry.stage == 0 {
                    String::new()
                } else {
                    format!(" (stage {})", entry.stage)
                };
                let place =
                    format!("{}: {}{stage}", index.display(), String::from_utf8_lossy(&entry.path));
                facts.insert(place, format!("{:o} {}", entry.mode, entry.id));
            }
        }
        while let Some(path) = pending.pop() {
            match self.read(&path)? {
                Some(bytes) => {
                    facts.insert(
                        path.display().to_string(),
                        String::from_utf8_lossy(&bytes).trim().to_owned(),
                    );
                }
                None => pending.extend(self.children(&path)?),
            }
        }
        Ok(facts)
    }

    fn modules(&self) -> io::Result<Vec<PathBuf>> {
        let (mut found, mut pending) = (Vec::new(), self.children(Path::new("modules"))?);
        while let Some(path) = pending.pop() {
            match self.read(&path.join("HEAD"))? {
                Some(_) => found.push(path),
                None => pending.extend(self.children(&path)?),
            }
        }
        Ok(found)
    }

    /// An object's id as the tree that it leads to; anything else as it is.
    fn meaning(&self, value: String) -> String {
        let is_id =
            |text: &str| text.len() >= 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let mut id = value.clone();
        // A tag leads to a commit, and that to a tree.
        for _ in 0..4 {
            let Some(text) =
                is_id(&id).then(|| self.loose(&id).or_else(|| self.packed(&id))).flatten()
            else {
                break;
            };
            match text.lines().next().and_then(|line| line.split_once(' ')) {
                Some(("tree", tree)) => return format!("tree {tree}"),
                Some(("object", next)) => id = next.to_owned(),
                _ => break,
            }
        }
        value
    }

    fn loose(&self, id: &str) -> Option<String> {
        let packed = self.read(&Path::new("objects").join(&id[..2]).join(&id[2..])).ok()??;
        let mut start = Vec::new();
        flate2::read::ZlibDecoder::new(&packed[..]).take(256).read_to_end(&mut start).ok()?;
        Some(String::from_utf8_lossy(&start).split_once('\0')?.1.to_owned())
    }

    fn packed(&self, id: &str) -> Option<String> {
        let packs = self.subtree(Path::new("objects/pack")).ok()??;
        let folder = self.scratch.join(format!("git-{}", packs.short()));
        let (is_new, git) = (!folder.exists(), Plumbing::at(&folder, id.len()).ok()?);
        if is_new {
            git.add(self.objects, "pack".as_ref(), packs).ok()?;
        }
        git.lines(&["cat-file", "-p", id], "").ok().map(|it| it.join("\n"))
    }

    fn read(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        Tree::file(self.objects, self.root, path)
    }

    fn subtree(&self, path: &Path) -> io::Result<Option<Hash>> {
        Tree::folder(self.objects, self.root, path)
    }

    fn children(&self, path: &Path) -> io::Result<Vec<PathBuf>> {
        let Some(tree) = self.subtree(path)? else { return Ok(Vec::new()) };
        Ok(Tree::read(self.objects, tree)?
            .0
            .into_iter()
            .map(|entry| path.join(entry.name.0))
            .collect())
    }
}
