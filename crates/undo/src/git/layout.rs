//! What each path in a git folder is for, going by its name.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

pub(super) const PACKED_REFS: &str = "packed-refs";

/// The kinds of path in a git folder, which an undo treats differently.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Object,
    Ref,
    Index,
    /// HEAD, the stash's list, or the state of an operation that is under way.
    State,
    /// A log comes back if it is gone, and else stays. So the run's own commits stay in the reflog.
    Log,
    /// A setting goes back unless somebody has changed it since.
    Setting,
    /// A lock, or a file that git derives from its objects.
    Transient,
}

/// `path` is relative to the git folder.
pub(crate) fn role_of(path: &Path) -> Role {
    const OPERATION_FOLDERS: [&str; 4] = ["rebase-merge", "rebase-apply", "sequencer", "reftable"];
    const LOG_FILES: [&str; 4] = ["FETCH_HEAD", "ORIG_HEAD", "COMMIT_EDITMSG", "AUTO_MERGE"];
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_derived = path.starts_with("objects/info") && name != "alternates"
        || name.starts_with("multi-pack-index")
        || path == Path::new("info/refs");
    if is_derived || name.ends_with(".lock") || name.starts_with("tmp_") || name == "gc.pid" {
        Role::Transient
    } else if path.starts_with("objects")
        || path.starts_with("lfs")
        || name.starts_with("sharedindex.")
    {
        Role::Object
    } else if path.starts_with("refs") || path == Path::new(PACKED_REFS) {
        Role::Ref
    } else if path == Path::new("logs/refs/stash") {
        Role::State
    } else if has_component(path, &["logs"]) || LOG_FILES.contains(&&*name) {
        Role::Log
    } else if name == "index" {
        Role::Index
    } else if name.ends_with("HEAD") || has_component(path, &OPERATION_FOLDERS) {
        Role::State
    } else {
        Role::Setting
    }
}

pub(crate) fn has_component(path: &Path, names: &[&str]) -> bool {
    path.iter().any(|component| names.iter().any(|name| component == *name))
}

/// The part of a path below its `.git`. Empty if it has no such folder.
pub(crate) fn below_dot_git(path: &Path) -> PathBuf {
    path.iter().skip_while(|component| *component != ".git").skip(1).collect()
}

/// Whether a path is in the object folder of a repository, of Git LFS, or of a submodule. `path` is
/// relative to the outermost git folder.
pub(crate) fn is_in_object_folder(path: &Path) -> bool {
    let components: Vec<_> = path.iter().map(OsStr::as_encoded_bytes).collect();
    match components[..] {
        [b"objects", ..] | [b"lfs", b"objects", ..] => true,
        [b"modules", _, ref rest @ ..] | [b"worktrees", _, b"modules", _, ref rest @ ..] => {
            is_in_submodules_objects(rest)
        }
        _ => false,
    }
}

/// A submodule's name may have any number of components, so nothing marks where its git folder
/// starts. This tells its `objects` from a submodule or a branch of that name by what is around it.
fn is_in_submodules_objects(mut components: &[&[u8]]) -> bool {
    loop {
        match components {
            [] | [b"refs", b"heads" | b"tags" | b"remotes", ..] => return false,
            [b"objects"] | [b"objects", b"pack" | b"info", ..] => return true,
            [b"objects", [a, b], ..] if a.is_ascii_hexdigit() && b.is_ascii_hexdigit() => {
                return true;
            }
            [_, rest @ ..] => components = rest,
        }
    }
}
