//! Finds a project's git folders by reading files. Git itself would obey a config that the box
//! can write.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use runpen_files::Dir;

/// The git work tree that holds `folder`.
pub fn work_tree_of(folder: &Path) -> Option<&Path> {
    folder
        .ancestors()
        .find(|above| above.join(".git").is_file() || above.join(".git/HEAD").exists())
}

/// The git folders of a linked worktree or a submodule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GitFolders {
    /// Holds this work tree's HEAD and index.
    pub git_dir: PathBuf,
    /// Holds the objects and refs, and the work tree's own git folder. For a submodule the two are one.
    pub common_dir: PathBuf,
}

/// Whether a project's git folder lies outside it, and can be trusted to be the project's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OutsideGit {
    /// There is no git folder, or it is in the project.
    None,
    /// `.git` names a folder that names the project in turn.
    Confirmed(GitFolders),
    /// `.git` names a folder that does not name the project. An agent could have written that, to
    /// get someone else's folder into its next box.
    Unconfirmed(PathBuf),
}

impl OutsideGit {
    /// `project` must be canonical.
    pub fn of(project: &Path) -> Self {
        let dot_git = project.join(".git");
        let target = if dot_git.is_symlink() {
            dot_git.canonicalize().ok()
        } else {
            path_in_file(project, ".git", "gitdir:")
        };
        let Some(folder) = target.filter(|folder| !folder.starts_with(project)) else {
            return Self::None;
        };
        let shared = path_in_file(&folder, "commondir", "");
        let leads_back = match &shared {
            // A linked worktree.
            Some(shared) => {
                folder.parent() == Some(&shared.join("worktrees"))
                    && path_in_file(&folder, "gitdir", "") == Some(dot_git)
            }
            // A submodule.
            None => path_in_file(&folder, "config", "worktree =").as_deref() == Some(project),
        };
        let shared = shared.unwrap_or_else(|| folder.clone());
        if leads_back && shared.join("objects").is_dir() && !project.starts_with(&shared) {
            Self::Confirmed(GitFolders { git_dir: folder, common_dir: shared })
        } else {
            Self::Unconfirmed(folder)
        }
    }
}

/// The path that follows `label` on a line of a small file, resolved from the file's folder.
fn path_in_file(folder: &Path, file: &str, label: &str) -> Option<PathBuf> {
    let text = Dir::open(folder).ok()?.read(file, 1 << 20).ok()?;
    let path = text
        .split(|byte| *byte == b'\n')
        .find_map(|line| line.trim_ascii().strip_prefix(label.as_bytes()))?;
    let path = path.trim_ascii();
    let unquoted = path.strip_prefix(b"\"").and_then(|path| path.strip_suffix(b"\""));
    folder.join(OsStr::from_bytes(unquoted.unwrap_or(path))).canonicalize().ok()
}
