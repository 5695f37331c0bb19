//! What each path in a git folder is for, going by its place in git's layout.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use runpen_checkpoint::is_in_git_dir;
use runpen_git_trust::{innermost_git_folder, is_git_folder};
use runpen_store::StoredLaunch;

use crate::journal::Entry;

pub(super) const PACKED_REFS: &str = "packed-refs";

/// The kinds of path in a git folder, which an undo treats differently.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Object,
    Ref,
    /// A file of the reftable, in which some repositories keep their refs and reflogs.
    Reftable,
    Index,
    /// HEAD, the stash's list, or the state of an operation that is under way.
    State,
    /// A log gets back what it has lost, and keeps the rest. So the run's own commits stay in the reflog.
    Log,
    /// A setting goes back unless somebody has changed it since.
    Setting,
    /// A lock goes if the run has left it.
    Lock,
    /// A draft, or a file that git derives from its objects.
    Transient,
}

/// `path` is relative to the git folder.
pub(crate) fn role_of(path: &Path) -> Role {
    let names: Vec<_> = path.iter().map(OsStr::as_encoded_bytes).collect();
    match names[..] {
        // Git allows this ending in no ref's name.
        [.., name] if name.ends_with(b".lock") => Role::Lock,
        [b"refs", ..] | [b"packed-refs"] => Role::Ref,
        [b"objects", b"info", b"alternates"] => Role::Object,
        [b"objects", b"info", _, ..]
        | [b"lfs", b"tmp", _, ..]
        | [b"info", b"refs"]
        | [b"gc.pid"] => Role::Transient,
        [b"objects", ref rest @ ..] if rest.iter().any(|name| is_draft_or_derived(name)) => {
            Role::Transient
        }
        [b"objects" | b"lfs", ..] => Role::Object,
        [b"logs", b"refs", b"stash"] => Role::State,
        [b"worktrees", _, ref own @ ..] => role_in_worktree(own),
        _ => role_in_worktree(&names),
    }
}

fn is_draft_or_derived(name_in_objects: &[u8]) -> bool {
    [&b"tmp_"[..], b".tmp-", b"multi-pack-index"]
        .iter()
        .any(|start| name_in_objects.starts_with(start))
}

/// The role of a path of which each worktree has its own.
fn role_in_worktree(names: &[&[u8]]) -> Role {
    match names {
        [b"index"] => Role::Index,
        [name] if name.starts_with(b"sharedindex.") => Role::Object,
        [b"reftable", ..] => Role::Reftable,
        [b"logs", ..] | [b"FETCH_HEAD" | b"ORIG_HEAD" | b"COMMIT_EDITMSG" | b"AUTO_MERGE"] => {
            Role::Log
        }
        [b"refs" | b"rebase-merge" | b"rebase-apply" | b"sequencer", ..] => Role::State,
        [name] if name.ends_with(b"HEAD") => Role::State,
        _ => Role::Setting,
    }
}

/// Finds the git folders that a journal's entries lie in, before or after they are written.
pub(crate) struct GitFolders<'a> {
    launch: &'a StoredLaunch,
    entry_paths: HashSet<PathBuf>,
    verdicts: HashMap<PathBuf, bool>,
}

impl<'a> GitFolders<'a> {
    pub fn around(entries: &[Entry], launch: &'a StoredLaunch) -> Self {
        let entry_paths = entries.iter().map(Entry::full_path).collect();
        Self { launch, entry_paths, verdicts: HashMap::new() }
    }

    /// Splits the entry's path into its innermost git folder and the rest.
    pub fn locate<'e>(&mut self, entry: &'e Entry) -> Option<(&'e Path, &'e Path)> {
        let is_in_git_root = entry.is_in_git_root(self.launch);
        let folder = innermost_git_folder(entry.path.path(), |folder| {
            let full_path = entry.root.path().join(folder);
            let has = |name: &str| {
                let path = full_path.join(name);
                self.entry_paths.contains(&path) || path.symlink_metadata().is_ok()
            };
            // A repository under another name, such as a test's fixture, is the user's files.
            is_in_git_root && folder == Path::new("")
                || (is_in_git_root || is_in_git_dir(folder))
                    && *self
                        .verdicts
                        .entry(full_path.clone())
                        .or_insert_with(|| is_git_folder(folder, has))
        })?;
        Some((folder, entry.path.path().strip_prefix(folder).ok()?))
    }

    /// Whether an entry is a ref, a HEAD or an index, of which the user would want to hear.
    pub fn is_notable(&mut self, entry: &Entry) -> bool {
        self.locate(entry).is_some_and(|(_, path)| match role_of(path) {
            Role::Ref => path != Path::new(PACKED_REFS),
            Role::Index => true,
            Role::State => path.starts_with("refs") || path.ends_with("HEAD"),
            _ => false,
        })
    }
}

#[test]
fn a_refs_name_makes_no_difference_to_its_role() {
    for name in
        ["tmp_fix", "gc.pid", "index", "logs/x", "sharedindex.1", "multi-pack-index", "objects/aa"]
    {
        assert!(role_of(&Path::new("refs/heads").join(name)) == Role::Ref, "{name}");
        assert!(role_of(&Path::new("logs/refs/heads").join(name)) == Role::Log, "{name}");
    }
}
