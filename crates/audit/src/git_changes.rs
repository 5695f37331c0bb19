//! Holds back what a box wrote into git's hooks and config that git on the host would run.
//!
//! The box has its own copy of the hooks. The config cannot be mounted, since git replaces the file
//! at each change and `git push -u` needs to make one, so the config is put right afterwards.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, OsText, create_private_dir};
use runpen_host::{Machine, Reporter, quoted};
use runpen_sandbox::HostGit;

use crate::fingerprints::fingerprints;
use crate::git_baseline::{GitBaseline, is_sample_hook};
use crate::git_config::{GitSetting, revert_risky_settings};
use crate::git_hooks::hooks_copy_name;
use crate::path_list::list_paths;
use crate::walk::entries_of;

const MAX_GITDIR_LEN: u64 = 4096;

/// Compares each git folder with its baseline. New settings that could run something are reverted,
/// new hooks are moved into `held`, and whatever cannot be held back is named in a warning.
///
/// The writable roots' baselines come first, in the order by which their hooks' copies are numbered.
pub fn hold_back(
    machine: &Machine,
    baselines: &[GitBaseline],
    scratch: &Path,
    held: &Path,
    reporter: &dyn Reporter,
) {
    let roots: Vec<_> = baselines.iter().map(|baseline| baseline.root.path()).collect();
    let audit = GitAudit { git: HostGit::find(machine, &roots), scratch, held, reporter };
    let mut left_in_place = BTreeSet::new();
    for (number, before) in baselines.iter().enumerate() {
        let root = before.root.path();
        let now = GitBaseline::take(root, before.folder.path());
        for (path, content) in now.configs.iter().filter(|config| !before.configs.contains(config))
        {
            if !audit.hold_back_settings(before, path, content.bytes()) {
                left_in_place.insert(root.join(path.path()));
            }
        }
        audit.report_losses(before);
        for (path, _) in now.fingerprints.iter().filter(|file| !before.fingerprints.contains(file))
        {
            left_in_place.insert(root.join(path.path()));
        }
        audit.hold_back_hooks(before, &hooks_copy_name(number));
    }
    if !left_in_place.is_empty() {
        reporter.finding(&format!(
            "the run changed what git runs on this machine: {}; read them before you use git there",
            list_paths(left_in_place)
        ));
    }
}

struct GitAudit<'a> {
    /// `None` if the host has no git that can be trusted.
    git: Option<HostGit>,
    scratch: &'a Path,
    held: &'a Path,
    reporter: &'a dyn Reporter,
}

impl GitAudit<'_> {
    /// Reverts the risky changes to the config at `path`, which has `content` now. Returns whether
    /// the config is known to be free of such changes afterwards.
    fn hold_back_settings(&self, before: &GitBaseline, path: &OsText, content: &[u8]) -> bool {
        let Some(git) = &self.git else { return false };
        let Some(config) = revert_risky_settings(git, before.config(path), content, self.scratch)
        else {
            return false;
        };
        if config.reverted.is_empty() {
            return true;
        }
        let root = before.root.path();
        let path = path.path();
        let written =
            Dir::open(root).and_then(|dir| dir.write(path, &config.content, dir.meta(path)?.mode));
        if written.is_err() {
            return false;
        }
        for GitSetting { key, value } in &config.reverted {
            self.reporter.finding(&format!(
                "held back, since git could run it on your machine: `{key}`; to accept it: `git config --file {} {} {}`",
                quoted(root.join(path)),
                quoted(key),
                quoted(value),
            ));
        }
        true
    }

    /// Keeps the box's copy of the hooks, if a hook in that copy is new or changed.
    fn hold_back_hooks(&self, before: &GitBaseline, copy_name: &str) {
        let copy = self.scratch.join(copy_name);
        let git_folder = before.folder.path();
        let changed: Vec<_> = fingerprints(&copy, ["hooks".into()])
            .into_iter()
            .filter(|(hook, _)| !is_sample_hook(hook))
            .filter(|(hook, hash)| {
                !before.fingerprints.contains(&(git_folder.join(hook).into(), *hash))
            })
            .map(|(hook, _)| hook)
            .collect();
        let Some(example) = changed.first() else { return };
        let kept = self.held.join(copy_name);
        if create_private_dir(self.held).and_then(|()| std::fs::rename(&copy, &kept)).is_ok() {
            self.reporter.finding(&format!(
                "held back, since git would run them on your machine: {}; to accept one: `cp -P {} {}`",
                list_paths(changed.iter().map(|hook| git_folder.join(hook))),
                quoted(kept.join(example)),
                quoted(before.root.path().join(git_folder).join(example)),
            ));
        }
    }

    /// Reports what the user would not expect to find gone: the repository, or a worktree in `/tmp`.
    fn report_losses(&self, before: &GitBaseline) {
        let root = before.root.path();
        let git_folder = before.folder.path();
        let Ok(dir) = Dir::open(root) else { return };
        if !before.configs.is_empty() && dir.meta(git_folder.join("HEAD")).is_err() {
            self.reporter.finding(&format!(
                "the run deleted the repository `{}`; `runpen undo` brings back one that was recorded",
                root.join(git_folder).display()
            ));
            return;
        }
        for record in entries_of(&dir, &git_folder.join("worktrees")) {
            if let Some(worktree) = worktree_of(&dir, &record)
                && worktree.parent() == Some(Path::new("/tmp"))
                && !worktree.exists()
            {
                self.reporter.finding(&format!(
                    "the worktree `{}` is gone, as all in the box's /tmp is; its commits are kept, and `git worktree prune` frees its branch",
                    worktree.display()
                ));
            }
        }
    }
}

/// The worktree that one of git's records names.
fn worktree_of(dir: &Dir, record: &Path) -> Option<PathBuf> {
    let gitdir = dir.read(record.join("gitdir"), MAX_GITDIR_LEN).ok()?;
    let dot_git = Path::new(str::from_utf8(&gitdir).ok()?.trim());
    dot_git.parent().map(Path::to_owned)
}
