//! Taking checkpoints: a walk that reads only the files whose metadata changed.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use rayon::prelude::*;
use runpen_files::{Dir, Kind, Meta, OsText};
use runpen_store::{Hash, Objects};
use serde::{Deserialize, Serialize};

use crate::rules::Decision;
use crate::{Entry, Node, Reason, Rules, Tree};

/// Bounds the stack and the open descriptors.
pub const MAX_DEPTH: usize = 128;
pub const MAX_FILTERED_LEN: u64 = 4 << 20;

/// What the last walk saw of a folder.
#[derive(Default, Serialize, Deserialize)]
struct Seen {
    /// The tree that was stored for it.
    tree: Option<Hash>,
    entries: BTreeMap<OsText, SeenEntry>,
}

#[derive(Default, Serialize, Deserialize)]
struct SeenEntry {
    file: Option<(Fingerprint, Hash)>,
    folder: Option<Box<Seen>>,
    /// This run's decision, and whether it was for a folder. It stands for as long as the run.
    #[serde(skip)]
    decision: Option<(Decision, bool)>,
}

/// The change time catches a write that keeps size and mtime.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Fingerprint {
    inode: u64,
    size: u64,
    mtime_ns: i64,
    ctime_ns: i64,
}

impl Fingerprint {
    fn of(meta: &Meta) -> Self {
        Self {
            inode: meta.inode,
            size: meta.size,
            mtime_ns: meta.mtime_ns,
            ctime_ns: meta.ctime_ns,
        }
    }

    /// A file changed within the clock's last tick can change again and keep its fingerprint.
    fn is_settled(&self, now_ns: i64) -> bool {
        let whole_seconds = self.ctime_ns % 1_000_000_000 == 0;
        let tick_ns = if whole_seconds { 2_000_000_000 } else { 20_000_000 };
        self.ctime_ns.saturating_add(tick_ns) < now_ns
    }
}

/// Given a file's path and bytes, what to store in their place, if not they themselves.
pub type Filter = Box<dyn Fn(&Path, &[u8]) -> Option<Vec<u8>> + Send + Sync>;

/// Takes the checkpoints of one folder through one run.
pub struct Scanner {
    root: PathBuf,
    rules: Rules,
    seen: Seen,
    is_first: bool,
    bytes_read: Arc<AtomicU64>,
    filter: Option<Filter>,
}

impl Scanner {
    pub fn new(root: &Path, rules: Rules) -> Self {
        let (root, seen) = (root.to_owned(), Seen::default());
        Self { root, rules, seen, is_first: true, bytes_read: Arc::default(), filter: None }
    }

    /// Passes each file that is not large through `filter`.
    pub fn filtering(self, filter: Filter) -> Self {
        Self { filter: Some(filter), ..self }
    }

    /// Counts the bytes read into `counter`, for showing progress.
    pub fn counting(self, counter: Arc<AtomicU64>) -> Self {
        Self { bytes_read: counter, ..self }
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

    /// Fails only if the store does, or the folder itself cannot be opened. One that has gone is empty.
    pub fn checkpoint(&mut self, objects: &Objects) -> io::Result<Hash> {
        let root = match Dir::open(&self.root) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !self.is_first => {
                return Tree::default().write(objects);
            }
            opened => opened?,
        };
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let walk = Walk {
            objects,
            rules: &self.rules,
            is_first: std::mem::take(&mut self.is_first),
            now_ns: now.as_nanos() as i64,
            bytes_read: &self.bytes_read,
            filter: self.filter.as_ref(),
        };
        let folder = Folder { dir: &root, path: Path::new(""), decision: self.rules.top, depth: 0 };
        walk.folder(&folder, root.names()?, &mut self.seen)
    }
}

struct Walk<'a> {
    objects: &'a Objects,
    rules: &'a Rules,
    is_first: bool,
    now_ns: i64,
    bytes_read: &'a AtomicU64,
    filter: Option<&'a Filter>,
}

struct Folder<'a> {
    dir: &'a Dir,
    path: &'a Path,
    decision: Decision,
    depth: usize,
}

impl Walk<'_> {
    fn folder(
        &self,
        folder: &Folder<'_>,
        names: Vec<OsString>,
        seen: &mut Seen,
    ) -> io::Result<Hash> {
        if self.is_first && folder.decision != Decision::CoverAll {
            self.rules
                .learn(folder.path, folder.dir, |name| names.iter().any(|other| other == name));
        }
        let mut before = std::mem::take(&mut seen.entries);
        let mut entries: Vec<_> = names
            .into_iter()
            .map(OsText)
            .map(|name| (before.remove(&name).unwrap_or_default(), name))
            .collect();
        let nodes: io::Result<Vec<_>> =
            entries.par_iter_mut().map(|(seen, name)| self.entry(folder, &name.0, seen)).collect();
        let present = entries.iter().zip(nodes?);
        let tree =
            present.filter_map(|((_, name), node)| Some(Entry { name: name.clone(), node: node? }));
        let bytes = postcard::to_stdvec(&Tree(tree.collect())).map_err(io::Error::other)?;

        // A path that was covered is covered again if it comes back.
        before.retain(|_, gone| matches!(gone.decision, Some((Decision::Cover, _))));
        seen.entries = before;
        seen.entries.extend(entries.into_iter().map(|(seen, name)| (name, seen)));
        let hash = Hash::of(&bytes);
        if seen.tree != Some(hash) {
            seen.tree = Some(self.objects.put(&bytes)?);
        }
        Ok(hash)
    }

    /// `None` for what has vanished, and for sockets, FIFOs and devices.
    fn entry(
        &self,
        parent: &Folder<'_>,
        name: &OsStr,
        seen: &mut SeenEntry,
    ) -> io::Result<Option<Node>> {
        let meta = match parent.dir.meta(name) {
            Ok(meta) if meta.kind == Kind::Special => return Ok(None),
            Ok(meta) => meta,
            Err(error) => return Ok(unreadable(&error)),
        };
        let is_dir = meta.kind == Kind::Dir;
        let decision = match seen.decision {
            Some((decision, was_dir))
                if was_dir == is_dir && (is_dir || decision == Decision::Cover) =>
            {
                decision
            }
            _ => self.rules.decide(parent.dir, parent.decision, &parent.path.join(name), &meta),
        };
        seen.decision = Some((decision, is_dir));
        if let Decision::Leave(reason) = decision {
            return Ok(Some(Node::LeftOut(reason)));
        }
        match meta.kind {
            Kind::Dir if parent.depth == MAX_DEPTH => Ok(Some(Node::LeftOut(Reason::TooDeep))),
            Kind::Dir => {
                let (names, dir) =
                    match parent.dir.dir(name).and_then(|dir| Ok((dir.names()?, dir))) {
                        Ok(opened) => opened,
                        Err(error) => return Ok(unreadable(&error)),
                    };
                let path = parent.path.join(name);
                let folder = Folder { dir: &dir, path: &path, decision, depth: parent.depth + 1 };
                let tree = self.folder(&folder, names, seen.folder.get_or_insert_default())?;
                Ok(Some(Node::Dir { tree, mode: meta.mode, mtime_ns: meta.mtime_ns }))
            }
            Kind::Symlink => Ok(match parent.dir.link_target(name) {
                Ok(target) => {
                    Some(Node::Symlink { target: OsText(target), mtime_ns: meta.mtime_ns })
                }
                Err(error) => unreadable(&error),
            }),
            _ => self.file(parent, name, meta, seen),
        }
    }

    fn file(
        &self,
        parent: &Folder<'_>,
        name: &OsStr,
        meta: Meta,
        seen: &mut SeenEntry,
    ) -> io::Result<Option<Node>> {
        let node = |content, meta: Meta| {
            Some(Node::File { content, size: meta.size, mode: meta.mode, mtime_ns: meta.mtime_ns })
        };
        if let Some((_, content)) =
            seen.file.filter(|(before, _)| *before == Fingerprint::of(&meta))
        {
            return Ok(node(content, meta));
        }
        seen.file = None;
        let (mut file, meta) = match parent.dir.file(name) {
            Ok(opened) => opened,
            Err(error) => return Ok(unreadable(&error)),
        };
        self.bytes_read.fetch_add(meta.size, Ordering::Relaxed);
        let content = match self.filter.filter(|_| meta.size <= MAX_FILTERED_LEN) {
            None => self.objects.put_file(&mut file, meta.size)?,
            Some(filter) => {
                let mut bytes = Vec::with_capacity(meta.size as usize);
                file.take(meta.size).read_to_end(&mut bytes)?;
                // Not remembered, since the next run's filter may differ.
                if let Some(filtered) = filter(&parent.path.join(name), &bytes) {
                    return Ok(node(
                        self.objects.put(&filtered)?,
                        Meta { size: filtered.len() as u64, ..meta },
                    ));
                }
                self.objects.put(&bytes)?
            }
        };
        let fingerprint = Fingerprint::of(&meta);
        seen.file = fingerprint.is_settled(self.now_ns).then_some((fingerprint, content));
        Ok(node(content, meta))
    }
}

fn unreadable(error: &io::Error) -> Option<Node> {
    (error.kind() != io::ErrorKind::NotFound).then_some(Node::LeftOut(Reason::Unreadable))
}
