//! Takes the checkpoints of one folder through one run.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use runpen_files::{Attributes, Dir, Meta, Owner};
use runpen_store::{Hash, Objects};

use crate::coverage::{Coverage, look_up};
use crate::key_filter::KeyFilter;
use crate::rules::Rules;
use crate::stat_cache::{CACHE_VERSION, CachedEntry, CachedFolder, now_ns};
use crate::tree::{Node, Tree};
use crate::unread::Unread;
use crate::walk::{Folder, Walk};
use crate::watch::{Touched, Watcher};

/// Takes checkpoints of one root. Each reads only the files that changed since the one before.
pub struct Scanner {
    root: PathBuf,
    rules: Rules,
    cache: CachedFolder,
    /// Whether checkpoint 0 is still to be taken.
    is_first: bool,
    bytes_read: Arc<AtomicU64>,
    filter: KeyFilter,
    /// Whether a watcher is allowed, and none has been tried yet.
    may_watch: bool,
    watcher: Option<Watcher>,
    /// The root's inode, once the watcher watches all of its folders.
    watched_inode: Option<u64>,
}

/// How much of the root a checkpoint looks at.
#[derive(Clone, Copy, PartialEq)]
enum Scan {
    Full,
    /// Only the paths that the watcher has reported, if it can be relied on.
    Quick,
}

impl Scanner {
    /// Every file that is read passes `filter`.
    pub fn new(root: &Path, rules: Rules, filter: KeyFilter) -> Self {
        Self {
            root: root.to_owned(),
            rules,
            cache: CachedFolder::default(),
            is_first: true,
            bytes_read: Arc::default(),
            filter,
            may_watch: false,
            watcher: None,
            watched_inode: None,
        }
    }

    pub(crate) fn with_cache(self, cache: CachedFolder) -> Self {
        Self { cache, ..self }
    }

    /// Counts the bytes read into `counter`, for showing progress.
    pub fn counting(self, counter: Arc<AtomicU64>) -> Self {
        Self { bytes_read: counter, ..self }
    }

    /// Lets [`Scanner::quick_checkpoint`] rely on a watcher. Do not use this for a folder that is
    /// written through an overlay.
    pub fn watching(self) -> Self {
        Self { may_watch: true, ..self }
    }

    /// Starts from the [cache](Scanner::cache) of an earlier run, if that run's content is still in
    /// `objects`.
    pub fn load_cache(&mut self, bytes: &[u8], objects: &Objects) {
        let bytes = bytes.strip_prefix(&[CACHE_VERSION]).unwrap_or_default();
        self.cache = match postcard::from_bytes::<CachedFolder>(bytes) {
            Ok(cache) if cache.tree.is_some_and(|tree| objects.contains(tree)) => cache,
            _ => CachedFolder::default(),
        };
    }

    /// The stat cache as bytes. Another run can use it only once this run's content is published.
    pub fn cache(&self) -> Vec<u8> {
        postcard::to_stdvec(&(CACHE_VERSION, &self.cache)).unwrap_or_default()
    }

    /// The full paths that the newest checkpoint does not cover.
    pub fn left_out(&self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        self.visit_entries(|folder, entry| {
            if matches!(entry.node, Some(Node::LeftOut(_))) {
                paths.push(self.root.join(folder).join(&entry.name.0));
            }
        });
        paths
    }

    /// The content in which the checkpoints so far have masked a key.
    pub fn masked(&self) -> Vec<Hash> {
        self.filter.masked()
    }

    /// The full paths in checkpoint 0 whose attributes are not the usual ones. Call it before the next
    /// checkpoint.
    pub fn unusual_attributes(&self) -> Vec<(PathBuf, Attributes)> {
        let mut found = Vec::new();
        self.visit_entries(|folder, entry| {
            if let Some(attributes) = &entry.attributes
                && matches!(entry.node, Some(Node::File { .. } | Node::Dir { .. }))
            {
                found.push((self.root.join(folder).join(&entry.name.0), (**attributes).clone()));
            }
        });
        found
    }

    /// Calls `visit` with each entry of the newest checkpoint and its folder, but not below `.git`.
    fn visit_entries(&self, mut visit: impl FnMut(&Path, &CachedEntry)) {
        let mut pending = vec![(PathBuf::new(), &self.cache)];
        while let Some((folder, cache)) = pending.pop() {
            for entry in &cache.entries {
                visit(&folder, entry);
                if let (Some(Node::Dir { .. }), Some(subfolder)) = (&entry.node, &entry.folder)
                    && entry.name.0 != ".git"
                {
                    pending.push((folder.join(&entry.name.0), subfolder));
                }
            }
        }
    }

    /// Makes the watcher, which the next walk then sets up. This is not done sooner because closing
    /// a watcher is slow, and many runs need none.
    pub fn start_watching(&mut self) {
        if std::mem::take(&mut self.may_watch) {
            self.watcher = Watcher::new();
        }
    }

    /// Walks the whole root, and returns its tree. It fails only if the store does, or if the root
    /// itself cannot be opened. A root that has gone since checkpoint 0 counts as empty.
    pub fn checkpoint(&mut self, objects: &Objects) -> io::Result<Hash> {
        self.scan(objects, Scan::Full, None)
    }

    /// Begins checkpoint 0: it lists every folder, but leaves most new files unread, and counts them in
    /// `unread`. Call [`Scanner::finish_survey`] before anything else.
    pub fn survey(&mut self, objects: &Objects, unread: &Unread) -> io::Result<()> {
        self.scan(objects, Scan::Full, Some(unread)).map(drop)
    }

    /// Reads what [`Scanner::survey`] has left, and returns the tree of checkpoint 0.
    pub fn finish_survey(&mut self, objects: &Objects) -> io::Result<Hash> {
        self.without_listing(objects, |walk, root, cache| walk.read_rest(root, cache))
    }

    /// Like [`Scanner::checkpoint`], but looks only at the paths that the watcher has reported, if
    /// the watcher has missed nothing. It cannot see a write through a hard link in a folder that is
    /// not covered, or through a memory mapping that is still open.
    pub fn quick_checkpoint(&mut self, objects: &Objects) -> io::Result<Hash> {
        self.start_watching();
        self.scan(objects, Scan::Quick, None)
    }

    /// Like [`Scanner::checkpoint`], but looks only at `paths`, and takes all else for unchanged.
    pub fn checkpoint_paths(&mut self, objects: &Objects, paths: &[PathBuf]) -> io::Result<Hash> {
        let mut touched = Touched::default();
        for path in paths {
            let names = path.iter();
            let entry = names
                .fold(&mut touched, |above, name| above.children.entry(name.into()).or_default());
            entry.is_written = true;
        }
        self.without_listing(objects, |walk, root, cache| walk.visit_touched(root, &touched, cache))
    }

    /// Has `visit` look at chosen entries below the root.
    fn without_listing(
        &mut self,
        objects: &Objects,
        visit: impl FnOnce(&Walk<'_>, &Folder<'_>, &mut CachedFolder) -> io::Result<Hash>,
    ) -> io::Result<Hash> {
        let root = Dir::open(&self.root)?;
        let walk = Walk {
            objects,
            rules: &self.rules,
            is_first: false,
            now_ns: now_ns(),
            usual_owner: Owner::usual_in(&root),
            bytes_read: &self.bytes_read,
            filter: &self.filter,
            watcher: self.watcher.as_ref(),
            is_watched: true,
            has_read_hard_link: &AtomicBool::new(false),
            unread: None,
        };
        let decision = self.rules.root_decision;
        let folder = Folder { dir: &root, path: Path::new(""), decision, depth: 0 };
        visit(&walk, &folder, &mut self.cache)
    }

    /// What the newest checkpoint has of `path`, which is relative to the root.
    pub fn coverage(&self, path: &Path) -> Coverage {
        look_up(&self.cache, path).0
    }

    /// Whether `path` may be looked at while the box is still at work. A new folder that git ignores
    /// may not: it is covered for good if it is small when it is first seen.
    pub fn can_decide_early(&self, path: &Path) -> bool {
        look_up(&self.cache, path).1.is_none_or(|new| !self.rules.is_ignored_folder(&new))
    }

    /// The outermost of the file `path` and its folders that git ignored at checkpoint 0.
    pub fn ignored_part<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        self.rules.ignored_part(path)
    }

    fn scan(&mut self, objects: &Objects, scan: Scan, unread: Option<&Unread>) -> io::Result<Hash> {
        let watched_inode = self.watched_inode.take();
        let mut touched = self.watcher.as_mut().and_then(Watcher::take_touched);
        let root = match Dir::open(&self.root) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !self.is_first => {
                return Tree::default().write(objects);
            }
            opened => opened?,
        };
        let inode = Meta::of(&root)?.inode;
        if watched_inode != Some(inode) {
            touched = None;
        }
        let has_read_hard_link = AtomicBool::new(false);
        let walk = Walk {
            objects,
            rules: &self.rules,
            is_first: std::mem::take(&mut self.is_first),
            now_ns: now_ns(),
            usual_owner: Owner::usual_in(&root),
            bytes_read: &self.bytes_read,
            filter: &self.filter,
            watcher: self.watcher.as_ref(),
            is_watched: touched.is_some(),
            has_read_hard_link: &has_read_hard_link,
            unread,
        };
        let decision = self.rules.root_decision;
        let folder = Folder { dir: &root, path: Path::new(""), decision, depth: 0 };
        // A full scan visits the touched paths too, so that a file that was written is read again
        // whatever its times say.
        let quick_tree = match touched {
            Some(touched) => Some(walk.visit_touched(&folder, &touched, &mut self.cache)?),
            None => None,
        };
        let tree = match quick_tree {
            Some(tree) if scan == Scan::Quick && !has_read_hard_link.load(Ordering::Relaxed) => {
                tree
            }
            _ => walk.visit_folder(&folder, &mut self.cache)?.ok_or_else(|| {
                io::Error::other(format!("cannot list `{}`", self.root.display()))
            })?,
        };
        self.watcher.take_if(|watcher| watcher.is_exhausted());
        self.watched_inode = self.watcher.is_some().then_some(inode);
        Ok(tree)
    }
}
