//! Takes back what a run staged, path by path. Git rewrites an index whenever it looks at the files, so
//! indexes are compared by their entries.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use runpen_checkpoint::git::{IndexEntry, index_meaning, staged_entries, write_index};
use runpen_checkpoint::{Node, Tree};
use runpen_store::{Hash, Objects};
use runpen_timeline::{Edit, Timeline};

use super::layout::Role;
use super::repository::Repository;
use crate::journal::Entry;
use crate::plan::{Conflict, Plan};
use crate::states::StateLog;
use crate::working_copy::WorkingCopy;

/// The entries for each path. A path with a merge conflict has several.
type Staged = BTreeMap<Vec<u8>, Vec<IndexEntry>>;

/// One state of an index.
#[derive(Clone)]
struct Version {
    node: Option<Node>,
    meaning: Meaning,
}

#[derive(Clone, PartialEq)]
enum Meaning {
    Staged(Staged),
    /// A sparse index, or one that cannot be parsed, is taken back only whole.
    Whole(Hash),
}

impl Version {
    /// `node_at` finds a path beside the index's, which is `path`.
    fn read(
        objects: &Objects,
        path: &Path,
        node: Option<Node>,
        node_at: impl FnOnce(&Path) -> io::Result<Option<Node>>,
    ) -> io::Result<Self> {
        let Some(Node::File { content, .. }) = node else {
            return Ok(Self { node, meaning: Meaning::Staged(Staged::new()) });
        };
        let bytes = objects.get(content)?;
        let read_shared = |name: &str| match node_at(&path.with_file_name(name)) {
            Ok(Some(Node::File { content, .. })) => objects.get(content).ok(),
            _ => None,
        };
        let meaning = match staged_entries(&bytes, read_shared) {
            Some(entries) if !entries.iter().any(IndexEntry::is_folder) => {
                let mut staged = Staged::new();
                for entry in entries {
                    staged.entry(entry.path.clone()).or_default().push(entry);
                }
                Meaning::Staged(staged)
            }
            _ => Meaning::Whole(index_meaning(&bytes)),
        };
        Ok(Self { node, meaning })
    }

    /// The index before and after an edit. `trees` are the root's at the checkpoints around it.
    fn around(objects: &Objects, edit: &Edit, trees: [Hash; 2]) -> io::Result<[Self; 2]> {
        let read = |node: &Option<Node>, tree| {
            let node_at = |path: &Path| Tree::find(objects, tree, path);
            Self::read(objects, &edit.change.path, node.clone(), node_at)
        };
        Ok([read(&edit.change.before, trees[0])?, read(&edit.change.after, trees[1])?])
    }

    /// An index whose shared part, if it has one, is on disk.
    fn on_disk(
        working_copy: &WorkingCopy,
        root: &Path,
        path: &Path,
        node: Option<Node>,
    ) -> io::Result<Self> {
        Self::read(&working_copy.objects, path, node, |path| working_copy.node_at(root, path))
    }
}

/// What a run did to one index.
#[derive(Default)]
struct IndexLog {
    /// The index before the first change to what is staged.
    original: Option<Version>,
    by_path: BTreeMap<Vec<u8>, StateLog<Vec<IndexEntry>>>,
    /// The index after the last change, if some version can be taken back only whole.
    last_if_whole: Option<Meaning>,
}

impl IndexLog {
    fn push(&mut self, [before, after]: [Version; 2]) {
        if before.meaning == after.meaning {
            return;
        }
        match (&before.meaning, &after.meaning) {
            (Meaning::Staged(old), Meaning::Staged(new)) if self.last_if_whole.is_none() => {
                for path in BTreeSet::from_iter(old.keys().chain(new.keys())) {
                    if old.get(path) != new.get(path) {
                        let [old, new] =
                            [old, new].map(|side| side.get(path).cloned().unwrap_or_default());
                        self.by_path.entry(path.clone()).or_default().push(old, new);
                    }
                }
            }
            _ => self.last_if_whole = Some(after.meaning),
        }
        self.original.get_or_insert(before);
    }

    fn plan(
        self,
        plan: &mut Plan,
        root: &Path,
        path: &Path,
        working_copy: &WorkingCopy,
    ) -> io::Result<()> {
        let Some(original) = self.original else { return Ok(()) };
        let current =
            Version::on_disk(working_copy, root, path, working_copy.node_at(root, path)?)?;
        let (Meaning::Staged(staged), None) = (&current.meaning, &self.last_if_whole) else {
            if current.meaning != original.meaning {
                let is_as_left = Some(current.meaning) == self.last_if_whole;
                let conflict = if is_as_left { Conflict::No } else { Conflict::Yes };
                plan.add(root, path, current.node, original.node, conflict);
            }
            return Ok(());
        };
        let (target, conflicts) = merge(staged, self.by_path);
        if target == *staged {
            return Ok(());
        }
        if !conflicts.is_empty() {
            let paths = Vec::from_iter(conflicts.iter().map(|path| String::from_utf8_lossy(path)));
            plan.add_conflict(
                root.join(path),
                format!("what is staged of `{}`", paths.join("`, `")),
            );
        }
        let node = if matches!(&original.meaning, Meaning::Staged(original) if *original == target)
        {
            original.node
        } else {
            let id_len = target
                .values()
                .chain(staged.values())
                .flatten()
                .next()
                .map_or(0, |entry| entry.id.len());
            let bytes = write_index(&Vec::from_iter(target.values().flatten()), id_len);
            let bytes =
                bytes.ok_or_else(|| io::Error::other("git's index has ids of two lengths"))?;
            let mode = if let Some(Node::File { mode, .. }) = current.node { mode } else { 0o644 };
            Some(working_copy.store_file(&bytes, mode)?)
        };
        plan.add(root, path, current.node, node, Conflict::No);
        Ok(())
    }
}

/// What is `current`, with each path in `logs` as it first was. Also returns the paths at which that
/// takes back somebody else's change.
fn merge(
    current: &Staged,
    logs: BTreeMap<Vec<u8>, StateLog<Vec<IndexEntry>>>,
) -> (Staged, BTreeSet<Vec<u8>>) {
    let mut target = current.clone();
    let mut conflicts = BTreeSet::new();
    let mut restored = Vec::new();
    for (path, log) in logs {
        let entries = target.remove(&path).unwrap_or_default();
        if log.original.as_ref() != Some(&entries) && log.conflict(&entries) == Conflict::Yes {
            conflicts.insert(path.clone());
        }
        restored.extend(
            log.original.filter(|original| !original.is_empty()).map(|original| (path, original)),
        );
    }
    // No path can be staged as a file and as a folder.
    for (path, _) in &restored {
        let above =
            (0..path.len()).filter(|end| path[*end] == b'/').map(|end| path[..end].to_vec());
        let folder = [path, &b"/"[..]].concat();
        let below = target.range(folder.clone()..).map(|(other, _)| other.clone());
        for other in
            Vec::from_iter(above.chain(below.take_while(|other| other.starts_with(&folder))))
        {
            if target.remove(&other).is_some() {
                conflicts.insert(other);
            }
        }
    }
    target.extend(restored);
    (target, conflicts)
}

pub(super) fn restore(plan: &mut Plan, repository: &Repository<'_>) -> io::Result<()> {
    let Repository { root, trees, working_copy, .. } = repository;
    let mut logs: BTreeMap<&Path, IndexLog> = BTreeMap::new();
    for edit in
        repository.edits.iter().filter(|edit| repository.role_of(&edit.change) == Role::Index)
    {
        let trees = [trees[edit.checkpoint], trees[edit.checkpoint + 1]];
        let versions = Version::around(&working_copy.objects, edit, trees)?;
        logs.entry(&edit.change.path).or_default().push(versions);
    }
    logs.into_iter().try_for_each(|(path, log)| log.plan(plan, root, path, working_copy))
}

/// Plans to take back what a journal's entry did to an index.
pub(crate) fn take_back_index(
    plan: &mut Plan,
    entry: &Entry,
    working_copy: &WorkingCopy,
) -> io::Result<()> {
    let root = entry.root.path();
    let path = entry.path.path();
    let read = |node: &Option<Node>| Version::on_disk(working_copy, root, path, node.clone());
    let mut log = IndexLog::default();
    log.push([read(&entry.from)?, read(&entry.to)?]);
    log.plan(plan, root, path, working_copy)
}

/// Whether an edit only rewrites an index with the same entries, as `git status` does.
pub(crate) fn only_refreshes_index(run: &Timeline, edit: &Edit) -> bool {
    if !edit.is_in_git_dir || !edit.change.path.ends_with("index") {
        return false;
    }
    let trees = [0, 1].map(|side| run.checkpoints[edit.checkpoint + side].trees[edit.root]);
    let versions = Version::around(&run.record.objects, edit, trees);
    versions.is_ok_and(|[before, after]| before.meaning == after.meaning)
}
