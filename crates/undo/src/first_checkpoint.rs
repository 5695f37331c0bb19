//! The files as they were before a run's box could write. Nothing else in a record is known to be the user's.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use runpen_checkpoint::{Node, Tree};
use runpen_store::{Event, Hash, Objects};
use runpen_timeline::Timeline;

pub(crate) struct FirstCheckpoint<'a> {
    objects: &'a Objects,
    /// Each root's tree. There are none if the checkpoint may hold what some box wrote.
    trees: HashMap<&'a Path, Hash>,
    /// The folders that have been read, by their absolute paths.
    folders: HashMap<PathBuf, Tree>,
    was_shared: bool,
}

impl<'a> FirstCheckpoint<'a> {
    pub fn of(run: &'a Timeline, objects: &'a Objects) -> Self {
        let mut events = run.record.records.iter().map(|record| &record.event);
        let was_shared = events.any(|event| *event == Event::OtherBoxAtStart);
        let is_users_own = run.launch.parent.is_none() && !was_shared;
        let first = run.checkpoints.first().filter(|_| is_users_own);
        let trees = first.into_iter().flat_map(|checkpoint| checkpoint.trees.iter().copied());
        let roots = run.launch.covered_roots().map(|root| root.path.path());
        Self { objects, trees: roots.zip(trees).collect(), folders: HashMap::new(), was_shared }
    }

    /// Whether the checkpoint is known to hold only the user's own files.
    pub fn is_users_own(&self) -> bool {
        !self.trees.is_empty()
    }

    /// Whether another box could write the roots while the checkpoint was taken.
    pub fn was_shared(&self) -> bool {
        self.was_shared
    }

    /// What the user had at `path`, which is relative to `root`.
    pub fn node_at(&mut self, root: &Path, path: &Path) -> io::Result<Option<Node>> {
        let (Some(tree), Some(folder), Some(name)) =
            (self.trees.get(root), path.parent(), path.file_name())
        else {
            return Ok(None);
        };
        let key = root.join(folder);
        if !self.folders.contains_key(&key) {
            let entries = match Tree::folder(self.objects, *tree, folder)? {
                Some(tree) => Tree::read(self.objects, tree)?,
                None => Tree::default(),
            };
            self.folders.insert(key.clone(), entries);
        }
        Ok(self.folders[&key].get(&name.into()).cloned())
    }
}
