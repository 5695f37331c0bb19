//! Writes a journal's entries to the disk, and checks that each has become what it should.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use runpen_checkpoint::{Node, is_in_git_dir, is_same, place};
use runpen_files::{Attributes, Dir, HardLinks, Owner, SparseWriter};
use runpen_store::Hash;

use crate::journal::{Entry, Journal};
use crate::plan::PathProblem;
use crate::unmasking::Unmasked;
use crate::working_copy::WorkingCopy;

const JUST_CHANGED: &str = "it has just been changed";

/// What became of a journal's entries.
#[derive(Default)]
pub(crate) struct Outcome {
    pub written: Vec<Entry>,
    /// The paths that were not written, or not as they once were.
    pub problems: Vec<PathProblem>,
    /// The files that got an API key which may not be the one that they had.
    pub with_unverified_key: Vec<PathBuf>,
}

impl Outcome {
    fn fail(&mut self, entry: &Entry, reason: impl Into<String>) {
        self.problems.push(PathProblem {
            path: entry.full_path(),
            reason: reason.into(),
            is_failure: true,
        });
    }

    fn note(&mut self, entry: &Entry, reason: &str) {
        self.problems.push(PathProblem {
            path: entry.full_path(),
            reason: reason.into(),
            is_failure: false,
        });
    }
}

/// The entries must be sorted by root and path. Some of them may have been written already.
pub(crate) fn write_entries(journal: &Journal, working_copy: &WorkingCopy) -> io::Result<Outcome> {
    let mut outcome = Outcome::default();
    let write = |entries: &[Entry], outcome: &mut Outcome| {
        for entries in entries.chunk_by(|a, b| a.root == b.root) {
            let root = entries[0].root.path();
            std::fs::create_dir_all(root)?;
            let dir = Dir::open(root)?;
            let masked = journal.masked.as_deref();
            RootWriter { root, dir, working_copy, masked, outcome }.write(entries)?;
        }
        io::Result::Ok(())
    };
    let is_moved = |entry: &Entry| journal.fast_forward.iter().any(|step| step.writes(entry));
    let (moved, files): (Vec<_>, Vec<_>) = journal.entries.iter().cloned().partition(is_moved);
    write(&files, &mut outcome)?;
    if let (Some(step), Some(last)) = (&journal.fast_forward, moved.last()) {
        let is_whole = outcome.problems.iter().all(|problem| !problem.is_failure);
        match step.lock_if_unchanged(&moved, working_copy)?.filter(|_| is_whole) {
            Some(_locks) => write(&moved, &mut outcome)?,
            None if is_whole => outcome.note(
                last,
                "it stays, since git has been used meanwhile; to get the commits, apply again",
            ),
            None => outcome.note(last, "it stays until all files are written; then apply again"),
        }
    }
    outcome.written.sort_by(|a, b| (&a.root, a.path.path()).cmp(&(&b.root, b.path.path())));
    Ok(outcome)
}

/// Writes entries that all have the same root.
struct RootWriter<'a> {
    root: &'a Path,
    dir: Dir,
    working_copy: &'a WorkingCopy,
    /// The journal's list of the content in which a key was masked.
    masked: Option<&'a [Hash]>,
    outcome: &'a mut Outcome,
}

/// An entry that is yet to be written.
struct Pending<'a> {
    entry: &'a Entry,
    attributes: Option<Attributes>,
}

impl RootWriter<'_> {
    fn write(&mut self, entries: &[Entry]) -> io::Result<()> {
        let mut pending = Vec::new();
        for entry in entries {
            match self.working_copy.node_at(self.root, entry.path.path())? {
                current if is_same(&current, &entry.to) => self.outcome.written.push(entry.clone()),
                // A kill may have come between the two halves of a change of kind, and left nothing.
                current
                    if is_same(&current, &entry.from)
                        || current.is_none() && !stays_a_file(entry) =>
                {
                    pending.push(Pending { entry, attributes: self.attributes_for(entry) });
                }
                _ => self.outcome.fail(entry, JUST_CHANGED),
            }
        }
        // Removals make room, deepest first. But a reftable's old tables go only after the new ones are there.
        let (removals, writes): (Vec<_>, Vec<_>) =
            pending.iter().partition(|Pending { entry, .. }| entry.to.is_none());
        let (old_tables, removals): (Vec<_>, Vec<_>) =
            removals.into_iter().partition(|removal| is_replaced_table(removal.entry, &writes));
        let mut placed = Vec::new();
        for pending in removals.into_iter().rev().chain(writes).chain(old_tables) {
            match self.place(pending) {
                Ok(()) => placed.push(pending),
                Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {
                    let reason =
                        "it holds files that are not the run's, or that no checkpoint covered";
                    match pending.entry.to {
                        None => self.outcome.note(pending.entry, reason),
                        Some(_) => self.outcome.fail(pending.entry, reason),
                    }
                }
                Err(error) => self.outcome.fail(pending.entry, error.to_string()),
            }
        }
        self.restore_hard_links(&placed)?;
        for Pending { entry, .. } in placed {
            self.outcome.written.push((*entry).clone());
            if !is_same(&self.working_copy.node_at(self.root, entry.path.path())?, &entry.to) {
                self.outcome.fail(entry, "it was written, but is not what it should be");
            }
        }
        Ok(())
    }

    /// What a file or a new folder had when the run began, or else what the file that it replaces has.
    fn attributes_for(&self, entry: &Entry) -> Option<Attributes> {
        let replaced = match (&entry.from, &entry.to) {
            (Some(Node::Dir { .. }), Some(Node::Dir { .. })) => return None,
            (_, Some(Node::Dir { .. })) => None,
            (_, Some(Node::File { .. })) => self.dir.file(entry.path.path()).ok(),
            _ => return None,
        };
        let recorded = self.working_copy.attributes.get(&entry.full_path()).cloned();
        recorded.or_else(|| Attributes::of(replaced?.0).ok()).or_else(|| {
            let usual = Owner::usual_in(&self.dir);
            (usual.user != rustix::process::geteuid().as_raw()).then(|| Attributes::plain(usual))
        })
    }

    fn place(&mut self, Pending { entry, attributes }: &Pending<'_>) -> io::Result<()> {
        let path = entry.path.path();
        let is_beside = |problem: &PathProblem| problem.path.parent() == entry.full_path().parent();
        if is_in_reftable(entry) && self.outcome.problems.iter().any(is_beside) {
            return Err(io::Error::other("another file of this reftable could not be written"));
        }
        // Checking all entries takes long enough for the user to commit.
        if is_in_git_dir(&entry.full_path())
            && stays_a_file(entry)
            && !is_same(&self.working_copy.node_at(self.root, path)?, &entry.from)
        {
            return Err(io::Error::other(JUST_CHANGED));
        }
        let lost = RefCell::new(Vec::new());
        let unmasked = RefCell::new(None);
        place(&self.dir, path, entry.to.as_ref(), &|content: Hash, file: &mut File| {
            unmasked.replace(
                if attributes.as_ref().is_some_and(|attributes| attributes.has_holes) {
                    self.write_content(content, &mut SparseWriter(file))?
                } else {
                    self.write_content(content, file)?
                },
            );
            if let (Some(attributes), Some(Node::File { mode, .. })) = (attributes, &entry.to) {
                lost.replace(attributes.apply_to(file, *mode)?);
            }
            Ok(())
        })?;
        if let (Some(attributes), Some(Node::Dir { mode, .. })) = (attributes, &entry.to) {
            let applied = self.dir.dir(path).and_then(|folder| attributes.apply_to(folder, *mode));
            lost.replace(applied.unwrap_or_else(|error| vec![format!("its attributes ({error})")]));
        }

        if let (true, Some(Node::File { mtime_ns, .. } | Node::Symlink { mtime_ns, .. })) =
            (entry.is_uncovered, &entry.to)
        {
            self.dir.set_mtime(path, *mtime_ns)?;
        }

        // Git reads a file again only if its entry is no older than the index. A newer index would hide an
        // edit that came in the same second as that entry.
        if let (Some(Node::File { mtime_ns, .. }), true) = (&entry.from, is_index(entry)) {
            self.dir.set_mtime(path, mtime_ns.saturating_sub(1))?;
        }

        for what in lost.take() {
            self.outcome.fail(entry, format!("it is back, but without {what}"));
        }
        if let Some(unmasked) = unmasked.take() {
            self.check_keys(entry, unmasked);
        }
        Ok(())
    }

    /// `None` if no key was masked in the content.
    fn write_content(&self, content: Hash, file: &mut dyn Write) -> io::Result<Option<Unmasked>> {
        if self.masked.is_none_or(|masked| masked.contains(&content)) {
            return self.working_copy.write_unmasked(content, file).map(Some);
        }
        self.working_copy.objects.copy_to(content, file)?;
        file.flush().map(|()| None)
    }

    fn check_keys(&mut self, entry: &Entry, Unmasked { has_key, has_placeholder }: Unmasked) {
        if has_placeholder {
            let reason = "it is back, but with a placeholder for an API key that is not set here";
            self.outcome.fail(entry, reason);
        } else if !has_key && self.masked.is_some() {
            let reason = "it is back, but with stars for its API key, since it is a binary file";
            self.outcome.fail(entry, reason);
        }
        if has_key && !self.working_copy.keys.are_verified {
            self.outcome.with_unverified_key.push(entry.full_path());
        }
    }

    /// Makes each placed file that had several names one file again with those that hold the same.
    fn restore_hard_links(&mut self, placed: &[&Pending<'_>]) -> io::Result<()> {
        // A dependency's links lead into a package manager's cache, which it can do without.
        let links_of = |pending: &Pending<'_>| {
            pending.attributes.as_ref()?.hard_links.filter(|_| !pending.entry.is_uncovered)
        };
        let mut names: HashMap<HardLinks, Vec<&Path>> = HashMap::new();
        for (path, attributes) in &self.working_copy.attributes {
            if let (Some(links), Ok(path)) = (attributes.hard_links, path.strip_prefix(self.root)) {
                names.entry(links).or_default().push(path);
            }
        }
        let linked: Vec<_> =
            placed.iter().filter_map(|pending| Some((pending.entry, links_of(pending)?))).collect();
        let written: HashSet<_> = linked.iter().map(|(entry, _)| entry.path.path()).collect();
        for paths in names.values_mut() {
            paths.retain(|path| !written.contains(path));
        }
        for (entry, links) in &linked {
            let others = names.entry(*links).or_default();
            for other in &*others {
                if is_same(&self.working_copy.node_at(self.root, other)?, &entry.to)
                    && self.dir.hard_link(other, entry.path.path()).is_ok()
                {
                    break;
                }
            }
            others.push(entry.path.path());
        }
        for (entry, links) in linked {
            let now = self.dir.file(entry.path.path()).and_then(|(file, _)| Attributes::of(file));
            let count = now.ok().and_then(|now| now.hard_links).map_or(1, |now| now.count);
            if count < links.count {
                self.outcome
                    .note(entry, "it is back, but no longer a hard link to all its other names");
            }
        }
        Ok(())
    }
}

fn stays_a_file(entry: &Entry) -> bool {
    matches!((&entry.from, &entry.to), (Some(Node::File { .. }), Some(Node::File { .. })))
}

fn is_index(entry: &Entry) -> bool {
    let path = entry.full_path();
    stays_a_file(entry) && is_in_git_dir(&path) && path.ends_with("index")
}

fn is_in_reftable(entry: &Entry) -> bool {
    let path = entry.full_path();
    is_in_git_dir(&path) && path.parent().is_some_and(|folder| folder.ends_with("reftable"))
}

/// Whether a removal is of a table in a reftable that also gets a new one.
fn is_replaced_table(removal: &Entry, writes: &[&Pending<'_>]) -> bool {
    is_in_reftable(removal)
        && writes
            .iter()
            .any(|write| write.entry.path.path().parent() == removal.path.path().parent())
}
