//! Reports what the user would not expect to find gone: the repository, or a worktree in `/tmp`.

use std::path::{Path, PathBuf};

use runpen_files::Dir;
use runpen_git_trust::MAX_DOT_GIT_LEN;
use runpen_host::Reporter;
use runpen_sandbox::TEMPORARY_FOLDERS;

use crate::git_baseline::GitBaseline;
use crate::walk::entries_of;

pub fn report_losses(before: &GitBaseline, home: &Path, started_ns: i64, reporter: &dyn Reporter) {
    let root = before.root.path();
    let git_folder = before.folder.path();
    let Ok(dir) = Dir::open(root) else { return };
    let is_gone = dir
        .meta(git_folder.join("HEAD"))
        .is_err_and(|error| error.kind() != std::io::ErrorKind::PermissionDenied);
    if !before.configs.is_empty() && is_gone {
        reporter.finding(&format!(
            "the run deleted the repository `{}`; `runpen undo` brings back one that was recorded",
            root.join(git_folder).display()
        ));
        return;
    }
    for record in entries_of(&dir, &git_folder.join("worktrees")) {
        if let Some(worktree) = worktree_of(&dir, &record)
            && TEMPORARY_FOLDERS.iter().any(|folder| worktree.starts_with(folder))
            // What the box leaves in the home is kept, wherever the home is.
            && !worktree.starts_with(home)
            && dir.meta(record.join("gitdir")).is_ok_and(|meta| meta.ctime_ns >= started_ns)
            && !worktree.exists()
        {
            reporter.finding(&format!(
                "the worktree `{}` is gone, as all in the box's /tmp is; its commits are kept, and `git worktree prune` frees its branch",
                worktree.display()
            ));
        }
    }
}

/// The worktree that one of git's records names.
fn worktree_of(dir: &Dir, record: &Path) -> Option<PathBuf> {
    let gitdir = dir.read(record.join("gitdir"), MAX_DOT_GIT_LEN).ok()?;
    let dot_git = Path::new(str::from_utf8(&gitdir).ok()?.trim());
    dot_git.parent().map(Path::to_owned)
}
