//! One look at a folder, which reads only the files whose metadata changed.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use rayon::prelude::*;
use runpen_files::{Dir, Kind, Meta, OsText};
use runpen_store::{Hash, Objects};

use crate::rules::Decision;
use crate::seen::{Fingerprint, Seen, SeenEntry};
use crate::watch::{Touched, Watcher};
use crate::{Filter, Node, Reason, Rules};

/// Bounds the stack and the open descriptors.
pub const MAX_DEPTH: usize = 128;
pub const MAX_FILTERED_LEN: u64 = 4 << 20;

#[derive(Clone, Copy)]
pub struct Walk<'a> {
    pub objects: &'a Objects,
    pub rules: &'a Rules,
    pub is_first: bool,
    pub now_ns: i64,
    pub bytes_read: &'a AtomicU64,
    pub filter: Option<&'a Filter>,
    pub watcher: Option<&'a Watcher>,
    /// The watcher has every folder that is where it was.
    pub is_watched: bool,
    /// Set if it reads a file that has other names, which have changed with it.
    pub has_met_link: &'a AtomicBool,
}

pub struct Folder<'a> {
    pub dir: &'a Dir,
    pub path: &'a Path,
    pub decision: Decision,
    pub depth: usize,
}

impl Walk<'_> {
    /// `None` if it cannot be listed.
    pub fn folder(&self, folder: &Folder<'_>, seen: &mut Seen) -> io::Result<Option<Hash>> {
        // Before it is listed, so that nothing falls between the two.
        self.watcher
            .iter()
            .filter(|_| !self.is_watched)
            .for_each(|it| it.add(folder.dir, folder.path));
        let listed =
            Meta::of(folder.dir).ok().and_then(|it| Fingerprint::of(&it).if_settled(self.now_ns));
        if listed.is_none() || listed != seen.listed {
            let Ok(names) = folder.dir.names() else { return Ok(None) };
            seen.add_names(names.into_iter().map(OsText).collect());
            seen.listed = listed;
        }
        if self.is_first && folder.decision != Decision::CoverAll {
            self.rules.learn(folder.path, folder.dir, |name| seen.has(name));
        }
        // If this fails, the entries no longer go with the tree.
        let tree = seen.tree.take();
        let look = |it: &mut SeenEntry| self.look(folder, it, None);
        let has_changed = match seen.entries.len() < 64
            && seen.entries.iter().all(|it| it.file.is_some())
        {
            true => seen.entries.iter_mut().try_fold(false, |has, it| look(it).map(|it| has || it)),
            false => seen.entries.par_iter_mut().map(look).try_reduce(|| false, |a, b| Ok(a || b)),
        };
        let tree = if has_changed? { None } else { tree };
        self.store(seen, tree).map(Some)
    }

    /// Like [`Walk::folder`], where nothing but what was touched can have changed.
    pub fn touched_in(
        &self,
        folder: &Folder<'_>,
        touched: &Touched,
        seen: &mut Seen,
    ) -> io::Result<Hash> {
        let mut tree = seen.tree.take();
        for (name, below) in &touched.below {
            let entry = seen.entry(name);
            let has_changed = match entry.node {
                Some(Node::Dir { .. }) if !below.is_itself => {
                    self.look(folder, entry, Some(below))?
                }
                _ => {
                    entry.file.take_if(|_| below.is_written);
                    Walk { is_watched: false, ..*self }.look(folder, entry, None)?
                }
            };
            tree.take_if(|_| has_changed);
        }
        self.store(seen, tree)
    }

    /// `known` is the folder's tree, if none of its entries has changed.
    fn store(&self, seen: &mut Seen, known: Option<Hash>) -> io::Result<Hash> {
        let tree = known.map_or_else(
            || {
                // A path that was covered is covered again if it comes back.
                seen.entries.retain(|it| {
                    it.node.is_some() || matches!(it.decision, Some((Decision::Cover, _)))
                });
                let entries: Vec<_> = seen
                    .entries
                    .iter()
                    .filter_map(|it| Some((&it.name, it.node.as_ref()?)))
                    .collect();
                self.objects.put(&postcard::to_stdvec(&entries).map_err(io::Error::other)?)
            },
            Ok,
        )?;
        Ok(*seen.tree.insert(tree))
    }

    /// Gives whether it has changed.
    fn look(
        &self,
        parent: &Folder<'_>,
        seen: &mut SeenEntry,
        touched: Option<&Touched>,
    ) -> io::Result<bool> {
        let known = seen.file.take();
        let node = match parent.dir.meta(&seen.name.0) {
            Ok(meta) if meta.kind == Kind::Special => None,
            Ok(meta) => match self.decide(parent, seen, &meta) {
                Decision::Leave(reason) => Some(Node::LeftOut(reason)),
                _ if meta.kind == Kind::File && known == Some(Fingerprint::of(&meta)) => {
                    seen.file = known;
                    return Ok(false);
                }
                _ if meta.kind == Kind::File => self.file(parent, seen)?,
                decision if meta.kind == Kind::Dir => {
                    self.below(parent, seen, decision, meta, touched)?
                }
                _ => parent.dir.link_target(&seen.name.0).map_or_else(
                    |it| unreadable(&it),
                    |it| Some(Node::Symlink { target: OsText(it), mtime_ns: meta.mtime_ns }),
                ),
            },
            Err(error) => unreadable(&error),
        };
        Ok(std::mem::replace(&mut seen.node, node) != seen.node)
    }

    fn decide(&self, parent: &Folder<'_>, seen: &mut SeenEntry, meta: &Meta) -> Decision {
        let (is_dir, name): (_, &OsStr) = (meta.kind == Kind::Dir, &seen.name.0);
        let decision = match seen.decision {
            Some((decision, was_dir))
                if was_dir == is_dir && (is_dir || decision == Decision::Cover) =>
            {
                decision
            }
            _ => self.rules.obvious(parent.decision, name, meta).unwrap_or_else(|| {
                let listing =
                    seen.folder.as_ref().filter(|it| it.listed == Some(Fingerprint::of(meta)));
                let may_hold = |name: &str| listing.is_none_or(|it| it.has(name));
                self.rules.decide(
                    parent.dir,
                    parent.decision,
                    &parent.path.join(name),
                    meta,
                    &may_hold,
                )
            }),
        };
        seen.decision.insert((decision, is_dir)).0
    }

    fn below(
        &self,
        parent: &Folder<'_>,
        seen: &mut SeenEntry,
        decision: Decision,
        meta: Meta,
        touched: Option<&Touched>,
    ) -> io::Result<Option<Node>> {
        let dir = match parent.dir.dir(&seen.name.0) {
            _ if parent.depth == MAX_DEPTH => return Ok(Some(Node::LeftOut(Reason::TooDeep))),
            Ok(dir) => dir,
            Err(error) => return Ok(unreadable(&error)),
        };
        let (path, below) = (parent.path.join(&seen.name.0), seen.folder.get_or_insert_default());
        let folder = Folder { dir: &dir, path: &path, decision, depth: parent.depth + 1 };
        let tree = match touched {
            Some(touched) => Some(self.touched_in(&folder, touched, below)?),
            None => self.folder(&folder, below)?,
        };
        Ok(Some(tree.map_or(Node::LeftOut(Reason::Unreadable), |tree| Node::Dir {
            tree,
            mode: meta.mode,
            mtime_ns: meta.mtime_ns,
        })))
    }

    fn file(&self, parent: &Folder<'_>, seen: &mut SeenEntry) -> io::Result<Option<Node>> {
        let (mut file, meta) = match parent.dir.file(&seen.name.0) {
            Ok(opened) => opened,
            Err(error) => return Ok(unreadable(&error)),
        };
        let node = |content, size| {
            Some(Node::File { content, size, mode: meta.mode, mtime_ns: meta.mtime_ns })
        };
        self.bytes_read.fetch_add(meta.size.max(1), Ordering::Relaxed);
        self.has_met_link.fetch_or(meta.has_other_names, Ordering::Relaxed);
        let content = match self.filter.filter(|_| meta.size <= MAX_FILTERED_LEN) {
            None => self.objects.put_file(&mut file, meta.size)?,
            Some(filter) => {
                let mut bytes = Vec::with_capacity(meta.size as usize);
                if let Err(error) = file.take(meta.size).read_to_end(&mut bytes) {
                    return Ok(unreadable(&error));
                }
                // Not remembered, since the next run's filter may differ.
                if let Some(filtered) = filter(&parent.path.join(&seen.name.0), &bytes) {
                    return Ok(node(self.objects.put(&filtered)?, filtered.len() as u64));
                }
                self.objects.put(&bytes)?
            }
        };
        seen.file = Fingerprint::of(&meta).if_settled(self.now_ns);
        Ok(node(content, meta.size))
    }
}

fn unreadable(error: &io::Error) -> Option<Node> {
    (error.kind() != io::ErrorKind::NotFound).then_some(Node::LeftOut(Reason::Unreadable))
}
