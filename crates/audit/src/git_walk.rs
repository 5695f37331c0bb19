//! Lists what in a git folder is not plain data, also in the folders of its submodules and worktrees.

use std::path::{Path, PathBuf};

use runpen_checkpoint::MAX_DEPTH;
use runpen_files::{Dir, Kind};
use runpen_git_trust::{FileKind, holds_git_folders, is_dot_git, is_git_folder};

/// The socket of git's own file-system monitor.
const MONITOR_SOCKET: &str = "fsmonitor--daemon.ipc";

/// An entry of a git folder that needs a closer look. Its paths are relative to the root.
#[derive(Clone)]
pub struct GitEntry {
    pub path: PathBuf,
    /// The innermost git folder that holds the entry.
    pub git_folder: PathBuf,
    /// [`Kind::Dir`] stands for a folder that cannot be listed.
    pub on_disk: Kind,
    /// What git takes a file at this path for.
    pub kind: FileKind,
}

/// `root` is the open root, and `git_folder` is relative to it. Of the folders of objects, only those
/// that have changed since `since_ns` are entered.
pub fn walk_git_folder(root: &Dir, git_folder: &Path, since_ns: i64) -> Vec<GitEntry> {
    let mut walk = Walk { since_ns, found: Vec::new() };
    let is_there = git_folder == Path::new("")
        || root.meta(git_folder).is_ok_and(|meta| meta.kind == Kind::Dir);
    if is_there {
        walk.visit(root.dir(git_folder).ok(), git_folder, git_folder, Spot::Usual);
    }
    walk.found
}

struct Walk {
    since_ns: i64,
    found: Vec<GitEntry>,
}

#[derive(Clone, Copy, PartialEq)]
enum Spot {
    Usual,
    /// In a repository that lies among another's data, as in `.git/logs`. Nothing there is data.
    HiddenRepository,
}

impl Walk {
    /// `dir` is the open folder at `path`, or `None` if it cannot be opened.
    fn visit(&mut self, dir: Option<Dir>, path: &Path, outer: &Path, spot: Spot) {
        let listed = dir.filter(|_| path.iter().count() <= 2 * MAX_DEPTH);
        let Some((entries, dir)) = listed.and_then(|dir| Some((dir.entries().ok()?, dir))) else {
            self.found.push(GitEntry {
                path: path.to_owned(),
                git_folder: outer.to_owned(),
                on_disk: Kind::Dir,
                kind: FileKind::Unknown,
            });
            return;
        };
        let has = |wanted: &str| entries.iter().any(|(name, _)| name.eq_ignore_ascii_case(wanted));
        let is_inner = path != outer && is_git_folder(path, has);
        let is_expected = path.file_name().is_some_and(is_dot_git)
            || path.strip_prefix(outer).is_ok_and(holds_git_folders);
        let git_folder = if is_inner && is_expected { path } else { outer };
        let spot = if is_inner && !is_expected { Spot::HiddenRepository } else { spot };
        for (name, on_disk) in entries {
            let path = path.join(&name);
            let inside = path.strip_prefix(git_folder).unwrap_or(&path);
            let kind = match FileKind::of(inside) {
                FileKind::Data if spot == Spot::HiddenRepository => FileKind::Unknown,
                kind => kind,
            };
            let is_unchanged = || dir.meta(&name).is_ok_and(|meta| meta.ctime_ns < self.since_ns);
            match on_disk {
                Kind::Dir if FileKind::is_object_folder(inside) && is_unchanged() => {}
                Kind::Dir => self.visit(dir.dir(&name).ok(), &path, git_folder, spot),
                Kind::File if kind == FileKind::Data => {}
                Kind::Special if name == MONITOR_SOCKET => {}
                _ => {
                    let git_folder = git_folder.to_owned();
                    self.found.push(GitEntry { path, git_folder, on_disk, kind });
                }
            }
        }
    }
}
