//! Takes the checkpoints of one folder through one run.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use runpen_files::{Dir, Meta};
use runpen_store::{Hash, Objects};

use crate::seen::{Seen, now_ns};
use crate::walk::{Folder, Walk};
use crate::watch::Watcher;
use crate::{Node, Rules, Tree};

/// Given a file's path and bytes, what to store in their place, if not they themselves.
pub type Filter = Box<dyn Fn(&Path, &[u8]) -> Option<Vec<u8>> + Send + Sync>;

pub struct Scanner {
    root: PathBuf,
    rules: Rules,
    seen: Seen,
    is_first: bool,
    bytes_read: Arc<AtomicU64>,
    filter: Option<Filter>,
    may_watch: bool,
    watcher: Option<Watcher>,
    /// The inode of the root that the watcher has all of.
    watched: Option<u64>,
}

impl Scanner {
    pub fn new(root: &Path, rules: Rules) -> Self {
        let (root, seen) = (root.to_owned(), Seen::default());
        Self {
            root,
            rules,
            seen,
            is_first: true,
            bytes_read: Arc::default(),
            filter: None,
            may_watch: false,
            watcher: None,
            watched: None,
        }
    }

    pub(crate) fn knowing(self, seen: Seen) -> Self {
        Self { seen, ..self }
    }

    /// Passes each file that is not large through `filter`.
    pub fn filtering(self, filter: Filter) -> Self {
        Self { filter: Some(filter), ..self }
    }

    /// Counts the bytes read into `counter`, for showing progress.
    pub fn counting(self, counter: Arc<AtomicU64>) -> Self {
        Self { bytes_read: counter, ..self }
    }

    /// Lets [`Scanner::quick_checkpoint`] go by a watcher. Not for a folder that is written through an overlay.
    pub fn watching(self) -> Self {
        Self { may_watch: true, ..self }
    }

    /// Starts from what an earlier run saw, if that run's content is still in `objects`.
    pub fn load_cache(&mut self, cache: &[u8], objects: &Objects) {
        let seen = postcard::from_bytes::<Seen>(cache).ok();
        self.seen = seen
            .filter(|seen| seen.tree.is_some_and(|tree| objects.contains(tree)))
            .unwrap_or_default();
    }

    /// Only of use once the content is published.
    pub fn cache(&self) -> Vec<u8> {
        postcard::to_stdvec(&self.seen).unwrap_or_default()
    }

    /// The full paths that the newest checkpoint does not cover.
    pub fn left_out(&self) -> Vec<PathBuf> {
        let (mut found, mut pending) = (Vec::new(), vec![(PathBuf::new(), &self.seen)]);
        while let Some((folder, seen)) = pending.pop() {
            for entry in &seen.entries {
                match (&entry.node, &entry.folder) {
                    (Some(Node::LeftOut(_)), _) => {
                        found.push(self.root.join(&folder).join(&entry.name.0))
                    }
                    (Some(Node::Dir { .. }), Some(below)) if entry.name.0 != ".git" => {
                        pending.push((folder.join(&entry.name.0), below))
                    }
                    _ => {}
                }
            }
        }
        found
    }

    /// Has the next walk set up a watcher. Closing one is slow, so a run that needs none has none.
    pub fn start_watching(&mut self) {
        if std::mem::take(&mut self.may_watch) {
            self.watcher = Watcher::new();
        }
    }

    /// Fails only if the store does, or the folder itself cannot be opened. One that has gone is empty.
    pub fn checkpoint(&mut self, objects: &Objects) -> io::Result<Hash> {
        self.take(objects, false)
    }

    /// Looks only at what the watcher has named, if it has missed nothing. It cannot see a write
    /// through a hard link in a folder that is not covered, or through a mapping that is still open.
    pub fn quick_checkpoint(&mut self, objects: &Objects) -> io::Result<Hash> {
        self.start_watching();
        self.take(objects, true)
    }

    fn take(&mut self, objects: &Objects, is_quick: bool) -> io::Result<Hash> {
        let (watched, touched) =
            (self.watched.take(), self.watcher.as_mut().and_then(Watcher::touched));
        let root = match Dir::open(&self.root) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !self.is_first => {
                return Tree::default().write(objects);
            }
            opened => opened?,
        };
        let meta = Meta::of(&root)?;
        let touched = touched.filter(|_| watched == Some(meta.inode));
        let walk = Walk {
            objects,
            rules: &self.rules,
            is_first: std::mem::take(&mut self.is_first),
            now_ns: now_ns(),
            bytes_read: &self.bytes_read,
            filter: self.filter.as_ref(),
            watcher: self.watcher.as_ref(),
            is_watched: touched.is_some(),
            has_met_link: &false.into(),
        };
        let folder = Folder { dir: &root, path: Path::new(""), decision: self.rules.top, depth: 0 };
        // Also before a full walk, so that what was written is read again whatever its times say.
        let quick = touched.map(|it| walk.touched_in(&folder, &it, &mut self.seen)).transpose()?;
        let tree = match quick.filter(|_| is_quick && !walk.has_met_link.load(Ordering::Relaxed)) {
            Some(tree) => tree,
            None => walk.folder(&folder, &mut self.seen)?.ok_or_else(|| {
                io::Error::other(format!("cannot list `{}`", self.root.display()))
            })?,
        };
        self.watcher.take_if(|it| it.has_run_out());
        self.watched = self.watcher.as_ref().map(|_| meta.inode);
        Ok(tree)
    }
}
