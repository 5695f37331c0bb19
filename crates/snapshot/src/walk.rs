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
const MAX_DEPTH: usize = 128;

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

/// Takes the checkpoints of one folder through one run.
pub struct Scanner {
    root: PathBuf,
    rules: Rules,
    seen: Seen,
    is_first: bool,
    bytes_read: Arc<AtomicU64>,
}

impl Scanner {
    pub fn new(root: &Path, rules: Rules) -> Self {
        let (root, seen) = (root.to_owned(), Seen::default());
        Self { root, rules, seen, is_first: true, bytes_read: Arc::default() }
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

    /// Fails only if the store does, or the folder itself cannot be opened.
    pub fn checkpoint(&mut self, objects: &Objects) -> io::Result<Hash> {
        let root = Dir::open(&self.root)?;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let walk = Walk {
            objects,
            rules: &self.rules,
            is_first: std::mem::take(&mut self.is_first),
            now_ns: now.as_nanos() as i64,
            bytes_read: &self.bytes_read,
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
            _ => self.file(parent.dir, name, meta, seen),
        }
    }

    fn file(
        &self,
        dir: &Dir,
        name: &OsStr,
        meta: Meta,
        seen: &mut SeenEntry,
    ) -> io::Result<Option<Node>> {
        let (content, meta) = match seen.file {
            Some((fingerprint, content)) if fingerprint == Fingerprint::of(&meta) => {
                (content, meta)
            }
            _ => {
                let (mut file, meta) = match dir.file(name) {
                    Ok(opened) => opened,
                    Err(error) => return Ok(unreadable(&error)),
                };
                let content = self.objects.put_file(&mut file, meta.size)?;
                self.bytes_read.fetch_add(meta.size, Ordering::Relaxed);
                let fingerprint = Fingerprint::of(&meta);
                seen.file = fingerprint.is_settled(self.now_ns).then_some((fingerprint, content));
                (content, meta)
            }
        };
        Ok(Some(Node::File { content, size: meta.size, mode: meta.mode, mtime_ns: meta.mtime_ns }))
    }
}

fn unreadable(error: &io::Error) -> Option<Node> {
    (error.kind() != io::ErrorKind::NotFound).then_some(Node::LeftOut(Reason::Unreadable))
}

/// Stores the files below `dir` that `wanted` picks by relative path, each passed through
/// `filter`. For small folders that may hold secrets; links are not kept.
pub fn store_whole(
    objects: &Objects,
    dir: &Dir,
    wanted: &dyn Fn(&Path) -> bool,
    filter: &dyn Fn(&Path, Vec<u8>) -> Vec<u8>,
) -> io::Result<Hash> {
    struct Whole<'a> {
        objects: &'a Objects,
        wanted: &'a dyn Fn(&Path) -> bool,
        filter: &'a dyn Fn(&Path, Vec<u8>) -> Vec<u8>,
    }
    fn store(whole: &Whole<'_>, dir: &Dir, path: &Path) -> io::Result<Hash> {
        let mut tree = Tree::default();
        for name in dir.names()? {
            let path = path.join(&name);
            let Ok(Meta { kind, mode, mtime_ns, .. }) = dir.meta(&name) else { continue };
            let node = match kind {
                _ if !(whole.wanted)(&path) || path.iter().count() > MAX_DEPTH => continue,
                Kind::Dir => {
                    Node::Dir { tree: store(whole, &dir.dir(&name)?, &path)?, mode, mtime_ns }
                }
                Kind::File => {
                    let mut bytes = Vec::new();
                    dir.file(&name)?.0.read_to_end(&mut bytes)?;
                    let bytes = (whole.filter)(&path, bytes);
                    Node::File {
                        content: whole.objects.put(&bytes)?,
                        size: bytes.len() as u64,
                        mode,
                        mtime_ns,
                    }
                }
                Kind::Symlink | Kind::Special => continue,
            };
            tree.0.push(Entry { name: OsText(name), node });
        }
        tree.write(whole.objects)
    }
    store(&Whole { objects, wanted, filter }, dir, Path::new(""))
}
