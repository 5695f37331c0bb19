//! Works out what an undo must write, and what stands in its way.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use runpen_snapshot::{Node, is_same};
use runpen_store::{Event, Gap, Hash, Root};
use runpen_timeline::{Edit, Timeline};

use crate::{Entry, Present, git};

pub struct Scope<'a> {
    /// The place, among the run's checkpoints, of the one to go back to.
    pub checkpoint: usize,
    /// Absolute. With none, all.
    pub paths: &'a [PathBuf],
    /// With `paths`, their outside changes go back too.
    pub is_forced: bool,
}

#[derive(Default)]
pub struct Plan {
    /// Those that are conflicts too.
    pub entries: Vec<Entry>,
    /// Changed since the run changed them. These and the rest are absolute.
    pub conflicts: BTreeSet<PathBuf>,
    /// Changed during the run, but not by it.
    pub outside: BTreeSet<PathBuf>,
    /// What cannot be taken back, each with why.
    pub left: Vec<(PathBuf, String)>,
    /// A ref could be moved to an object that the record lacks.
    pub spares_git: bool,
}

pub(crate) fn lacks_git_objects(run: &Timeline) -> bool {
    run.run
        .records
        .iter()
        .any(|it| matches!(&it.event, Event::Gap(gap) if gap.kind == Gap::SCRUBBED_GIT))
}

/// The states that one thing went through.
pub(crate) struct Story<T> {
    /// Before the run first changed it.
    pub target: Option<T>,
    /// Those that the record has, and that are the run's doing or its start.
    known: Vec<T>,
    /// Somebody else's change lies under one of the run's.
    has_buried: bool,
}

impl<T: PartialEq + Clone> Story<T> {
    pub fn new() -> Self {
        Self { target: None, known: Vec::new(), has_buried: false }
    }

    pub fn add(&mut self, before: T, after: T, is_ours: bool) {
        if is_ours {
            self.has_buried |= self.target.is_some() && !self.known.contains(&before);
            self.target.get_or_insert(before.clone());
            self.known.extend([before, after]);
        }
    }

    pub fn is_conflict(&self, now: &T) -> bool {
        self.has_buried || !self.known.contains(now)
    }
}

/// A node, equal to another apart from times.
#[derive(Clone)]
pub(crate) struct State(pub Option<Node>);

impl PartialEq for State {
    fn eq(&self, other: &Self) -> bool {
        is_same(&self.0, &other.0)
    }
}

pub(crate) fn empty_folder() -> Node {
    Node::Dir { tree: Hash::of(b""), mode: 0o755, mtime_ns: 0 }
}

pub fn plan(
    run: &Timeline,
    history: &[Edit],
    scope: &Scope<'_>,
    present: &Present<'_>,
) -> io::Result<Plan> {
    let mut plan = Plan { spares_git: lacks_git_objects(run), ..Plan::default() };
    for (number, root) in run.launch.covered_roots().enumerate() {
        let trees: Vec<Hash> =
            run.checkpoints.iter().filter_map(|it| it.trees.get(number).copied()).collect();
        let edits =
            history.iter().filter(|it| it.root == number && it.checkpoint >= scope.checkpoint);
        plan.go_back(root, &trees, edits, scope, present)?;
    }
    plan.clear_the_way(present)?;
    Ok(plan)
}

impl Plan {
    /// `trees` are the root's at each checkpoint, and `edits` its changes from the scope's on.
    pub(crate) fn go_back<'a>(
        &mut self,
        root: &Root,
        trees: &[Hash],
        edits: impl Iterator<Item = &'a Edit>,
        scope: &Scope<'_>,
        present: &Present<'_>,
    ) -> io::Result<()> {
        let at = root.path.path();
        let is_wanted = |path: &Path| {
            scope.paths.is_empty() || scope.paths.iter().any(|it| at.join(path).starts_with(it))
        };
        let (mut gits, files): (Vec<_>, Vec<_>) =
            edits.filter(|it| is_wanted(&it.change.path)).partition(|it| it.is_gits);
        if self.spares_git && !std::mem::take(&mut gits).is_empty() {
            self.left.push((
                at.join(".git"),
                "`scrub` has removed some of its objects from the record".into(),
            ));
        }
        let mut stories = BTreeMap::new();
        for Edit { change, cause, .. } in files {
            let is_ours = !cause.is_outside() || scope.is_forced && !scope.paths.is_empty();
            stories.entry(&change.path).or_insert_with(Story::new).add(
                State(change.before.clone()),
                State(change.after.clone()),
                is_ours,
            );
        }
        for (path, story) in stories {
            match &story.target {
                None if matches!(present.at(at, path)?, Some(Node::Dir { .. })) => {}
                None => drop(self.outside.insert(at.join(path))),
                Some(target) => {
                    let now = State(present.at(at, path)?);
                    self.add(at, path, story.is_conflict(&now), now.0, target.0.clone());
                }
            }
        }
        // A folder's name takes in its files, and not its repository.
        let is_named = |it: &&Edit| {
            scope.paths.is_empty()
                || scope.paths.iter().any(|path| {
                    runpen_snapshot::is_in_git(path) && at.join(&it.change.path).starts_with(path)
                })
        };
        git::plan(
            self,
            root,
            trees,
            scope.checkpoint,
            gits.into_iter().filter(is_named).collect(),
            present,
        )?;
        if let (Some(first), Some(last)) = (trees.get(scope.checkpoint), trees.last()) {
            let gone = runpen_snapshot::removed_uncovered(present.objects, *first, *last)?
                .into_iter()
                .filter(|it| is_wanted(it) && !at.join(it).exists());
            self.left.extend(
                gone.map(|it| (at.join(it), "it was deleted, and no checkpoint covered it".into())),
            );
        }
        Ok(())
    }

    pub(crate) fn add(
        &mut self,
        root: &Path,
        path: &Path,
        is_conflict: bool,
        from: Option<Node>,
        to: Option<Node>,
    ) {
        if matches!(from, Some(Node::LeftOut(_))) {
            self.left.push((root.join(path), "what is there now cannot be saved".into()));
        } else if !is_same(&from, &to) {
            self.conflicts.extend(is_conflict.then(|| root.join(path)));
            self.entries.push(Entry { root: root.into(), path: path.into(), from, to });
        }
    }

    /// A file or link that stands where a folder must be is a conflict.
    pub(crate) fn clear_the_way(&mut self, present: &Present<'_>) -> io::Result<()> {
        let mut seen: BTreeSet<_> = self.entries.iter().map(Entry::full_path).collect();
        for Entry { root, path, .. } in
            self.entries.clone().into_iter().filter(|it| it.to.is_some())
        {
            for above in path
                .path()
                .ancestors()
                .skip(1)
                .filter(|it| *it != Path::new("") && seen.insert(root.path().join(it)))
            {
                if let Some(other) =
                    present.at(root.path(), above)?.filter(|it| !matches!(it, Node::Dir { .. }))
                {
                    self.add(root.path(), above, true, Some(other), Some(empty_folder()));
                }
            }
        }
        self.entries.sort_by(|a, b| (&a.root, a.path.path()).cmp(&(&b.root, b.path.path())));
        Ok(())
    }
}
