//! Plans to take back what the box did to dependencies and large files, from what the write journal saved.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use runpen_checkpoint::{MAX_DEPTH, Node, Tree, is_cache_among_dependencies, is_same};
use runpen_files::{Dir, Kind};
use runpen_timeline::{Edit, Timeline};
use runpen_write_journal::{Location, Original, SavedChange, SavedList, Stamp};

use crate::journal::Entry;
use crate::plan::{Conflict, Plan, empty_folder};
use crate::revert::Scope;
use crate::working_copy::WorkingCopy;

pub(crate) const CHANGED_AFTER_CUT_OFF: &str =
    "it changed after the record was cut off; `--force` takes back all that did, in git too";

pub(crate) struct SavedFiles<'a> {
    pub run: &'a Timeline,
    pub history: &'a [Edit],
    pub list: &'a SavedList,
    pub scope: &'a Scope<'a>,
    pub working_copy: &'a WorkingCopy,
    /// A path goes back even if nothing says how the box left it.
    pub is_forced: bool,
}

/// The run's first edit to each path that checkpoints covered at the time, by its root's index.
type FirstEdits<'a> = HashMap<(usize, &'a Path), &'a Edit>;

impl SavedFiles<'_> {
    /// Adds to `plan`, which has what checkpoints say. Of a path that they covered only for a time, the
    /// saved list has the last word.
    pub fn plan(&self, plan: &mut Plan) -> io::Result<()> {
        let roots: Vec<_> = self.run.launch.covered_roots().map(|root| root.path.path()).collect();
        let mut changes = self.list.changes_since(self.scope.checkpoint)?;
        changes.retain(|Location { root, path }, _| {
            roots.get(*root).is_some_and(|root| self.scope.includes(root, path))
        });
        plan.forget(&changes.keys().map(|at| roots[at.root].join(&at.path)).collect());

        let mut first_edits = FirstEdits::new();
        for edit in self.history.iter().filter(|edit| edit.checkpoint >= self.scope.checkpoint) {
            let key = (edit.root, &*edit.change.path);
            if !edit.cause.is_outside() {
                first_edits.entry(key).or_insert(edit);
            } else if let Some(change) =
                changes.get_mut(&Location { root: key.0, path: key.1.into() })
            {
                change.has_interleaved_change |=
                    edit.checkpoint > change.checkpoint || first_edits.contains_key(&key);
            }
        }
        let first_saved = plan.entries.len();
        let mut folder_modes = Vec::new();
        for (location, change) in &changes {
            let root = roots[location.root];
            if let Original::Folder { mode } = change.original {
                folder_modes.push((root, &*location.path, mode));
            }
            match self.original(location, change, &first_edits)? {
                Ok(original) => self.plan_path(plan, root, &location.path, change, original)?,
                Err(reason) => plan.fail(root.join(&location.path), &reason),
            }
        }
        self.add_missing_folders(plan, first_saved)?;
        for (index, root) in roots.iter().enumerate() {
            self.remove_emptied_folders(plan, index, root, first_saved)?;
        }
        let planned: HashSet<_> = plan.entries.iter().map(Entry::full_path).collect();
        for (root, path, mode) in folder_modes {
            if let current @ Some(Node::Dir { tree, mtime_ns, .. }) =
                self.working_copy.node_at(root, path)?
                && !planned.contains(&root.join(path))
            {
                plan.add(
                    root,
                    path,
                    current,
                    Some(Node::Dir { tree, mode, mtime_ns }),
                    Conflict::No,
                );
            }
        }
        for entry in &mut plan.entries[first_saved..] {
            entry.is_uncovered = true;
        }
        Ok(())
    }

    /// What the path goes back to, or why that is lost.
    fn original(
        &self,
        location: &Location,
        change: &SavedChange,
        first_edits: &FirstEdits<'_>,
    ) -> io::Result<Result<Option<Node>, String>> {
        let first_edit = first_edits.get(&(location.root, &*location.path));
        if let Some(edit) = first_edit.filter(|edit| edit.checkpoint < change.checkpoint) {
            return Ok(Ok(edit.change.before.clone()));
        }
        let mtime_ns = change.original_stamp.map_or(0, Stamp::mtime_ns);
        let node = match &change.original {
            Original::Nothing | Original::Folder { .. } => return Ok(Ok(None)),
            Original::Unsaved(reason) => return Ok(Err(format!("it was not saved: {reason}"))),
            Original::Symlink(target) => Some(Node::Symlink { target: target.clone(), mtime_ns }),
            Original::InCheckpoint => self.node_in(change.checkpoint, location)?,
            Original::File { number, mode } => {
                let name = number.to_string();
                let copy = Dir::open(&self.list.folder).and_then(|folder| folder.meta(&name));
                if let (Ok(copy), Some(stamp)) = (copy, change.original_stamp)
                    && !stamp.is_of_unchanged_copy(copy)
                {
                    return Ok(Err(
                        "its saved copy has been changed, by `scrub` or through a hard link".into(),
                    ));
                }
                match self.working_copy.node_at(&self.list.folder, name.as_ref())? {
                    Some(Node::File { content, size, .. }) => {
                        Some(Node::File { content, size, mode: *mode, mtime_ns })
                    }
                    _ => None,
                }
            }
        };
        Ok(node.map(Some).ok_or_else(|| "its saved copy is gone".into()))
    }

    fn node_in(&self, checkpoint: usize, location: &Location) -> io::Result<Option<Node>> {
        let checkpoint = self.run.checkpoints.get(checkpoint);
        let Some(tree) = checkpoint.and_then(|checkpoint| checkpoint.trees.get(location.root))
        else {
            return Ok(None);
        };
        Tree::find(&self.working_copy.objects, *tree, &location.path)
    }

    fn plan_path(
        &self,
        plan: &mut Plan,
        root: &Path,
        path: &Path,
        change: &SavedChange,
        original: Option<Node>,
    ) -> io::Result<()> {
        let meta = Dir::open(root).and_then(|root| {
            let _unlocked = root.unlock(path.parent().unwrap_or(path));
            root.meta(path)
        });
        let meta = meta.ok();
        let file = meta.filter(|meta| meta.kind != Kind::Dir);
        let current = self.working_copy.node_at(root, path)?;
        // The list knows no folders, so one that stands here now is not what the box made.
        if original.is_none() && file.is_none() || is_same(&current, &original) {
            return Ok(());
        }
        let is_as_left = match (change.left_as, file) {
            (None, _) if !self.is_forced => {
                plan.fail(root.join(path), CHANGED_AFTER_CUT_OFF);
                return Ok(());
            }
            (Some(Some(stamp)), Some(meta)) => stamp.matches(meta),
            (Some(None), None) | (None, _) => true,
            _ => false,
        };
        let is_safe = is_as_left && !change.has_interleaved_change;
        plan.add(root, path, current, original, if is_safe { Conflict::No } else { Conflict::Yes });
        Ok(())
    }

    /// Plans the folders that the entries from `first_saved` on need, so that a redo removes them again.
    fn add_missing_folders(&self, plan: &mut Plan, first_saved: usize) -> io::Result<()> {
        let mut needed = BTreeSet::new();
        for entry in plan.entries[first_saved..].iter().filter(|entry| entry.to.is_some()) {
            let above = entry.path.path().ancestors().skip(1).filter(|path| *path != Path::new(""));
            needed.extend(above.map(|folder| (entry.root.path().to_owned(), folder.to_owned())));
        }
        for entry in &mut plan.entries {
            if needed.remove(&(entry.root.path().into(), entry.path.path().into())) {
                entry.to.get_or_insert_with(empty_folder);
            }
        }
        for (root, folder) in needed {
            if self.working_copy.node_at(&root, &folder)?.is_none() {
                plan.add(&root, &folder, None, Some(empty_folder()), Conflict::No);
            }
        }
        Ok(())
    }

    /// Plans to remove each left-out folder that the entries from `first_saved` on leave with nothing of
    /// use. Python and Node would still take such a folder for a package.
    fn remove_emptied_folders(
        &self,
        plan: &mut Plan,
        root_index: usize,
        root: &Path,
        first_saved: usize,
    ) -> io::Result<()> {
        let Ok(dir) = Dir::open(root) else { return Ok(()) };
        let is_here = |entry: &&Entry| entry.root.path() == root;
        let mut pruner = Pruner { dir, planned: HashMap::new(), needed: HashSet::new() };
        for entry in plan.entries.iter().filter(is_here) {
            let path = entry.path.path();
            pruner.planned.insert(path.to_owned(), entry.to.is_none());
            if entry.to.is_some() {
                pruner.needed.extend(path.ancestors().skip(1).map(Path::to_owned));
            }
        }
        let mut candidates = BTreeSet::new();
        for entry in plan.entries[first_saved..].iter().filter(is_here) {
            let path = entry.path.path();
            let above = path.ancestors().skip(1).filter(|folder| *folder != Path::new(""));
            let replaced = matches!(entry.from, Some(Node::Dir { .. })).then_some(path);
            candidates.extend(above.chain(replaced).map(Path::to_owned));
        }
        let mut removed = HashSet::new();
        for folder in candidates {
            let location = Location { root: root_index, path: folder };
            if removed.contains(&location.path) || pruner.needed.contains(&location.path) {
                continue;
            }
            let Some(leftovers) = pruner.leftovers(&location.path) else { continue };
            // A folder that the checkpoint has, even with nothing of it covered, stays.
            let stays = self.node_in(self.scope.checkpoint, &location)?.is_some()
                && !pruner.planned.contains_key(&location.path);
            if stays {
                continue;
            }
            for path in leftovers {
                if removed.insert(path.clone()) && !pruner.planned.contains_key(&path) {
                    let current = self.working_copy.node_at(root, &path)?;
                    plan.add(root, &path, current, None, Conflict::No);
                }
            }
        }
        Ok(())
    }
}

/// Looks at one root as it will be after a plan. Its paths are relative to the root.
struct Pruner {
    dir: Dir,
    /// For each path that the plan writes, whether it is removed.
    planned: HashMap<PathBuf, bool>,
    /// The folders into which the plan writes something.
    needed: HashSet<PathBuf>,
}

impl Pruner {
    /// `folder` and all that the plan leaves below it. `None` if that is more than folders and caches.
    fn leftovers(&self, folder: &Path) -> Option<Vec<PathBuf>> {
        if folder.iter().count() > MAX_DEPTH {
            return None;
        }
        let mut found = vec![folder.to_owned()];
        for (name, kind) in self.dir.dir(folder).and_then(|folder| folder.entries()).ok()? {
            let path = folder.join(name);
            if kind == Kind::Dir {
                found.extend(self.leftovers(&path)?);
            } else if is_cache_among_dependencies(&path) {
                found.push(path);
            } else if self.planned.get(&path) != Some(&true) {
                return None;
            }
        }
        Some(found)
    }
}
