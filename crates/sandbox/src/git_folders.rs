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

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GitFolders {
    /// Holds this work tree's HEAD and index.
    pub own: PathBuf,
    /// Holds the objects and refs, and `own`.
    pub common: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OutsideGit {
    /// There is no git folder, or it is in the project.
    None,
    Confirmed(GitFolders),
    /// `.git` names a folder that does not name the project. An agent could have written that, to
    /// get someone else's folder into its next box.
    Unconfirmed(PathBuf),
}

impl OutsideGit {
    /// `project` must be canonical.
    pub fn of(project: &Path) -> Self {
        let link = project.join(".git");
        let named = if link.is_symlink() {
            link.canonicalize().ok()
        } else {
            pointer(project, ".git", "gitdir:")
        };
        let Some(own) = named.filter(|own| !own.starts_with(project)) else { return Self::None };
        let common = pointer(&own, "commondir", "");
        let is_worktree =
            common.as_ref().is_some_and(|common| own.parent() == Some(&common.join("worktrees")))
                && pointer(&own, "gitdir", "") == Some(link);
        let is_submodule =
            common.is_none() && pointer(&own, "config", "worktree =").as_deref() == Some(project);
        let common = common.unwrap_or_else(|| own.clone());
        if (is_worktree || is_submodule)
            && common.join("objects").is_dir()
            && !project.starts_with(&common)
        {
            Self::Confirmed(GitFolders { own, common })
        } else {
            Self::Unconfirmed(own)
        }
    }
}

/// The path that follows `label` on a line of a small file, resolved from the file's folder.
fn pointer(folder: &Path, file: &str, label: &str) -> Option<PathBuf> {
    let text = Dir::open(folder).ok()?.read(file, 1 << 20).ok()?;
    let path = text
        .split(|byte| *byte == b'\n')
        .find_map(|line| line.trim_ascii().strip_prefix(label.as_bytes()))?;
    let path = path.trim_ascii();
    let unquoted = path.strip_prefix(b"\"").and_then(|path| path.strip_suffix(b"\""));
    folder.join(OsStr::from_bytes(unquoted.unwrap_or(path))).canonicalize().ok()
}
