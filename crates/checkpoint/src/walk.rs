//! One pass over a folder and all below it, which reads only the files whose metadata changed.

use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use rayon::prelude::*;
use runpen_files::{Attributes, Dir, Kind, Meta, OsText, Owner};
use runpen_store::{Hash, Objects};

use crate::key_filter::{KeyFilter, StoredFile};
use crate::rules::{Decision, Rules};
use crate::stat_cache::{CachedEntry, CachedFolder, Decided, Fingerprint};
use crate::tree::{Node, Reason};
use crate::unread::{Unread, may_wait};
use crate::watch::{Touched, Watcher};

/// How deeply folders may be nested. It bounds the stack and the number of open descriptors.
pub const MAX_DEPTH: usize = 128;
/// A folder with fewer entries, all of them cached files, is not worth sharing between threads.
const MIN_PARALLEL_ENTRIES: usize = 64;

#[derive(Clone, Copy)]
pub struct Walk<'a> {
    pub objects: &'a Objects,
    pub rules: &'a Rules,
    /// Whether this walk takes checkpoint 0, from which the rules learn.
    pub is_first: bool,
    pub now_ns: i64,
    pub usual_owner: Owner,
    pub bytes_read: &'a AtomicU64,
    pub filter: &'a KeyFilter,
    pub watcher: Option<&'a Watcher>,
    /// Whether the watcher already watches every folder that has not moved.
    pub is_watched: bool,
    /// Set when the walk reads a file with several hard links. The file's other paths have then
    /// changed too, and the watcher has not reported them.
    pub has_read_hard_link: &'a AtomicBool,
    /// With this, the walk is a survey: it counts most files here, and leaves them to [`Walk::read_rest`].
    pub unread: Option<&'a Unread>,
}

/// The folder that the walk is in.
pub struct Folder<'a> {
    pub dir: &'a Dir,
    /// Relative to the root.
    pub path: &'a Path,
    pub decision: Decision,
    pub depth: usize,
}

impl Walk<'_> {
    /// Visits every entry of a folder, and returns its tree. `None` if it cannot be listed.
    pub fn visit_folder(
        &self,
        folder: &Folder<'_>,
        cache: &mut CachedFolder,
    ) -> io::Result<Option<Hash>> {
        // The watch starts before the listing, so that no change falls between the two.
        if let Some(watcher) = self.watcher
            && !self.is_watched
        {
            watcher.add(folder.dir, folder.path);
        }
        let fingerprint =
            Meta::of(folder.dir).ok().and_then(|meta| Fingerprint::if_settled(&meta, self.now_ns));
        if fingerprint.is_none() || fingerprint != cache.fingerprint {
            let Ok(names) = folder.dir.names() else { return Ok(None) };
            cache.add_names(names.into_iter().map(OsText).collect());
            cache.fingerprint = fingerprint;
        }
        if self.is_first && folder.decision != Decision::CoverAll {
            self.rules.learn(folder.path, folder.dir, |name| cache.contains(name));
        }
        // The tree leaves the cache first: after a failure, the entries would no longer match it.
        let old_tree = cache.tree.take();
        let has_changed = self.visit_entries(folder, &mut cache.entries)?;
        if self.unread.is_some() && cache.entries.iter().any(|entry| entry.is_unread) {
            // Any hash will do until `read_rest` has put the tree in its place.
            return Ok(Some(Hash::of(b"")));
        }
        self.store_tree(cache, if has_changed { None } else { old_tree }).map(Some)
    }

    /// Reads the files that a survey of this folder has left, and returns the folder's tree. Folders
    /// stay as the survey saw them.
    pub fn read_rest(&self, folder: &Folder<'_>, cache: &mut CachedFolder) -> io::Result<Hash> {
        let unread = cache.entries.par_iter_mut().filter(|entry| entry.is_unread);
        unread.try_for_each(|entry| {
            entry.node = self.read_rest_of_entry(folder, entry)?;
            entry.is_unread = false;
            io::Result::Ok(())
        })?;
        self.store_tree(cache, cache.tree)
    }

    fn read_rest_of_entry(
        &self,
        parent: &Folder<'_>,
        entry: &mut CachedEntry,
    ) -> io::Result<Option<Node>> {
        let Some(Node::Dir { mode, mtime_ns, .. }) = entry.node else {
            return self.store_file(parent, entry);
        };
        let dir = match parent.dir.dir(&entry.name.0) {
            Ok(dir) => dir,
            Err(error) => {
                entry.folder = None;
                return Ok(node_for_error(&error));
            }
        };
        let path = parent.path.join(&entry.name.0);
        let folder = Folder { dir: &dir, path: &path, ..*parent };
        let tree = self.read_rest(&folder, entry.folder.get_or_insert_default())?;
        Ok(Some(Node::Dir { tree, mode, mtime_ns }))
    }

    /// Like [`Walk::visit_folder`], when nothing but the `touched` paths can have changed.
    pub fn visit_touched(
        &self,
        folder: &Folder<'_>,
        touched: &Touched,
        cache: &mut CachedFolder,
    ) -> io::Result<Hash> {
        let mut unchanged_tree = cache.tree.take();
        for (name, child) in &touched.children {
            let entry = cache.entry(name);
            let has_changed = if matches!(entry.node, Some(Node::Dir { .. })) && !child.has_event {
                self.visit_entry(folder, entry, Some(child))?
            } else {
                if child.is_written {
                    entry.file = None;
                }
                Walk { is_watched: false, ..*self }.visit_entry(folder, entry, None)?
            };
            if has_changed {
                unchanged_tree = None;
            }
        }
        self.store_tree(cache, unchanged_tree)
    }

    /// Returns whether any of the entries has changed.
    fn visit_entries(&self, folder: &Folder<'_>, entries: &mut [CachedEntry]) -> io::Result<bool> {
        let visit = |entry: &mut CachedEntry| self.visit_entry(folder, entry, None);
        if entries.len() < MIN_PARALLEL_ENTRIES && entries.iter().all(|entry| entry.file.is_some())
        {
            let mut has_changed = false;
            for entry in entries {
                has_changed |= visit(entry)?;
            }
            return Ok(has_changed);
        }
        entries.par_iter_mut().map(visit).try_reduce(|| false, |a, b| Ok(a || b))
    }

    /// Stores the folder's tree, unless `unchanged_tree` is that tree already.
    fn store_tree(
        &self,
        cache: &mut CachedFolder,
        unchanged_tree: Option<Hash>,
    ) -> io::Result<Hash> {
        let tree = match unchanged_tree {
            Some(tree) => tree,
            None => {
                // A path that was covered keeps its entry, to be covered again if it comes back.
                cache.entries.retain(|entry| {
                    entry.node.is_some()
                        || entry.decided.is_some_and(|decided| decided.decision == Decision::Cover)
                });
                // These pairs are encoded exactly as a `Tree` is, and need no copy of the names.
                let entries: Vec<_> = cache
                    .entries
                    .iter()
                    .filter_map(|entry| Some((&entry.name, entry.node.as_ref()?)))
                    .collect();
                self.objects.put(&postcard::to_stdvec(&entries).map_err(io::Error::other)?)?
            }
        };
        cache.tree = Some(tree);
        Ok(tree)
    }

    /// Brings `entry` up to date, and returns whether its node has changed. With `touched`, only
    /// those paths below the entry are visited.
    fn visit_entry(
        &self,
        parent: &Folder<'_>,
        entry: &mut CachedEntry,
        touched: Option<&Touched>,
    ) -> io::Result<bool> {
        let cached = entry.file.take();
        let node = match parent.dir.meta(&entry.name.0) {
            Ok(meta) if meta.kind == Kind::Special => None,
            Ok(meta) => match (self.decide(parent, entry, &meta), meta.kind) {
                (Decision::LeaveOut(reason), _) => Some(Node::LeftOut(reason)),
                (_, Kind::File) if cached == Some(Fingerprint::of(&meta)) => {
                    entry.file = cached;
                    return Ok(false);
                }
                (_, Kind::File)
                    if let Some(unread) = self.unread
                        && may_wait(parent.path, parent.decision, &entry.name.0) =>
                {
                    unread.add_file(meta.size);
                    entry.is_unread = true;
                    None
                }
                (_, Kind::File) => self.store_file(parent, entry)?,
                (decision, Kind::Dir) => self.descend(parent, entry, decision, meta, touched)?,
                _ => match parent.dir.link_target(&entry.name.0) {
                    Ok(target) => {
                        Some(Node::Symlink { target: OsText(target), mtime_ns: meta.mtime_ns })
                    }
                    Err(error) => node_for_error(&error),
                },
            },
            Err(error) => node_for_error(&error),
        };
        // An earlier run's cache vouches for content that a sweep may free, unless this run refers to it.
        if self.is_first && !matches!(node, Some(Node::Dir { .. })) {
            entry.folder = None;
        }
        let has_changed = entry.node != node;
        entry.node = node;
        Ok(has_changed)
    }

    /// A decision about a folder, or to cover a file, stands for the whole run. Any other is made
    /// again at each walk.
    fn decide(&self, parent: &Folder<'_>, entry: &mut CachedEntry, meta: &Meta) -> Decision {
        let is_dir = meta.kind == Kind::Dir;
        if let Some(earlier) = entry.decided
            && earlier.is_dir == is_dir
            && (is_dir || earlier.decision == Decision::Cover)
        {
            return earlier.decision;
        }
        let name = entry.name.0.as_os_str();
        let decision =
            self.rules.decide_quickly(parent.decision, name, meta).unwrap_or_else(|| {
                let is_current =
                    |folder: &&CachedFolder| folder.fingerprint == Some(Fingerprint::of(meta));
                let listing = entry.folder.as_deref().filter(is_current);
                let may_contain = |name: &str| listing.is_none_or(|folder| folder.contains(name));
                let path = parent.path.join(name);
                self.rules.decide(parent.dir, parent.decision, &path, meta, &may_contain)
            });
        entry.decided = Some(Decided { decision, is_dir });
        decision
    }

    /// Walks the subfolder `entry`, and returns its node.
    fn descend(
        &self,
        parent: &Folder<'_>,
        entry: &mut CachedEntry,
        decision: Decision,
        meta: Meta,
        touched: Option<&Touched>,
    ) -> io::Result<Option<Node>> {
        if parent.depth == MAX_DEPTH {
            return Ok(Some(Node::LeftOut(Reason::TooDeep)));
        }
        let dir = match parent.dir.dir(&entry.name.0) {
            Ok(dir) => dir,
            Err(error) => return Ok(node_for_error(&error)),
        };
        let path = parent.path.join(&entry.name.0);
        let folder = Folder { dir: &dir, path: &path, decision, depth: parent.depth + 1 };
        if self.is_first {
            entry.attributes = self.unusual_attributes(&dir);
        }
        let cache = entry.folder.get_or_insert_default();
        let tree = match touched {
            Some(touched) => Some(self.visit_touched(&folder, touched, cache)?),
            None => self.visit_folder(&folder, cache)?,
        };
        entry.is_unread = tree.is_some() && cache.tree.is_none();
        Ok(Some(match tree {
            Some(tree) => Node::Dir { tree, mode: meta.mode, mtime_ns: meta.mtime_ns },
            None => Node::LeftOut(Reason::Unreadable),
        }))
    }

    /// Stores the content of the file `entry`, and returns its node.
    fn store_file(&self, parent: &Folder<'_>, entry: &mut CachedEntry) -> io::Result<Option<Node>> {
        let (mut file, meta) = match parent.dir.file(&entry.name.0) {
            Ok(opened) => opened,
            Err(error) => return Ok(node_for_error(&error)),
        };
        self.bytes_read.fetch_add(meta.size.max(1), Ordering::Relaxed);
        self.has_read_hard_link.fetch_or(meta.has_hard_links, Ordering::Relaxed);
        let path = parent.path.join(&entry.name.0);
        let Some(StoredFile { content, size, is_masked }) =
            self.filter.store(self.objects, &path, &mut file, meta.size)?
        else {
            return Ok(Some(Node::LeftOut(Reason::Unreadable)));
        };
        entry.attributes = self.unusual_attributes(&file);
        // A file that holds a key is not cached: the next run's keys may differ.
        if !is_masked {
            entry.file = Fingerprint::if_settled(&meta, self.now_ns);
        }
        Ok(Some(Node::File { content, size, mode: meta.mode, mtime_ns: meta.mtime_ns }))
    }

    fn unusual_attributes(&self, file: impl AsFd) -> Option<Box<Attributes>> {
        let attributes = Attributes::of(file).ok()?;
        (attributes != Attributes::plain(self.usual_owner)).then(|| attributes.into())
    }
}

/// An entry that has vanished gets no node. After any other error it is left out as unreadable.
fn node_for_error(error: &io::Error) -> Option<Node> {
    (error.kind() != io::ErrorKind::NotFound).then_some(Node::LeftOut(Reason::Unreadable))
}
