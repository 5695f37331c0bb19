//! Reverts or reports whatever a box wrote into a git folder that is not harmless.
//!
//! The config cannot be mounted, since git replaces the file at each change and `git push -u` needs to
//! make one, so the config is put right afterwards.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, Kind, OsText};
use runpen_git_trust::{ConfigReviewer, ContentRule, FileKind, HeldSetting, Place, ReviewedConfig};
use runpen_host::{Reporter, quoted};
use runpen_timeline::Timeline;

use crate::ending::RunEnding;
use crate::git_baseline::{GitBaseline, is_accepted};
use crate::path_list::list_paths;

/// The entries that make a folder a git folder. If one has changed, the repository may be new.
const DEFINING_ENTRIES: [&str; 5] = ["HEAD", "commondir", "objects", "refs", "worktrees"];

/// What to do about a setting that is not harmless.
#[derive(Clone, Copy, PartialEq)]
pub enum Remedy {
    Revert,
    Report,
}

/// Goes through git folders, and then [reports](Self::report) all that it has left in place.
pub struct GitAudit<'a> {
    /// `None` if the host has no git that can be trusted.
    pub reviewer: Option<ConfigReviewer<'a>>,
    pub work_trees: &'a [&'a Path],
    /// When the run began, by the clock that stamps files.
    pub started_ns: i64,
    /// Whether a box that was at work when this one started has yet to be audited.
    pub is_other_audit_due: bool,
    pub ending: RunEnding,
    /// The run's record, if that shows how the run ended.
    pub whole_record: Option<&'a Timeline>,
    pub reporter: &'a dyn Reporter,
    pub left_in_place: LeftInPlace,
}

/// The absolute paths that the user must hear of.
#[derive(Default)]
pub struct LeftInPlace {
    /// Changed files that git obeys.
    pub obeyed: BTreeSet<PathBuf>,
    /// Files that git obeys, and that may have been there before.
    pub maybe_new: BTreeSet<PathBuf>,
    pub unknown: BTreeSet<PathBuf>,
    pub unsearchable: BTreeSet<PathBuf>,
}

impl GitAudit<'_> {
    /// Compares the git folder as it is `now` with the same folder `before` the run.
    pub fn compare(&mut self, before: &GitBaseline, now: &GitBaseline, remedy: Remedy) {
        let root = now.root.path();
        self.check_by_time(now);
        for (path, content) in &now.configs {
            let trusted = before.trusted_versions(path, self.is_other_audit_due);
            if trusted.contains(&content.bytes()) {
                continue;
            }
            let is_settled =
                self.review(now, path, &trusted, content.bytes()).is_some_and(|config| {
                    config.held_back.is_empty()
                        || remedy == Remedy::Revert && self.revert(root, path.path(), &config)
                });
            if !is_settled {
                self.left_in_place.obeyed.insert(root.join(path.path()));
            }
        }
        for (path, content) in &before.configs {
            let config = root.join(path.path());
            let is_there = |path: &Path| path.symlink_metadata().is_ok();
            if !content.bytes().is_empty()
                && !is_there(&config)
                && is_there(&config.with_file_name("HEAD"))
            {
                self.reporter.finding(&format!(
                    "the run deleted `{}`, so git on this machine no longer obeys your settings there; `runpen undo` brings back one that was recorded",
                    config.display()
                ));
            }
        }
        let known: BTreeSet<_> = before.fingerprints.iter().collect();
        let changed = now.fingerprints.iter().filter(|file| !known.contains(file));
        self.left_in_place.obeyed.extend(changed.map(|(path, _)| root.join(path.path())));
    }

    /// Checks a git folder of which no earlier state is known, so nothing in it can be reverted.
    pub fn check_without_baseline(&mut self, now: &GitBaseline) {
        let root = now.root.path();
        let Ok(dir) = Dir::open(root) else { return };
        self.check_by_time(now);
        let has_changed =
            |path: &Path| dir.meta(path).is_ok_and(|meta| meta.ctime_ns >= self.started_ns);
        let may_be_new =
            DEFINING_ENTRIES.iter().any(|name| has_changed(&now.folder.path().join(name)));
        let counts = |path: &OsText| may_be_new || has_changed(path.path());
        let is_harmless = |path, content: &OsText| {
            self.review(now, path, &[], content.bytes())
                .is_some_and(|config| config.held_back.is_empty())
        };
        let configs = now
            .configs
            .iter()
            .filter(|(path, content)| counts(path) && !is_harmless(path, content));
        let others = now.fingerprints.iter().map(|(path, _)| path).filter(|path| counts(path));
        let paths: Vec<_> = configs.map(|(path, _)| path).chain(others).collect();
        self.left_in_place.maybe_new.extend(paths.iter().map(|path| root.join(path.path())));
    }

    /// Checks the entries of which a baseline keeps nothing.
    fn check_by_time(&mut self, now: &GitBaseline) {
        let root = now.root.path();
        let Ok(dir) = Dir::open(root) else { return };
        let left = &mut self.left_in_place;
        for entry in &now.entries {
            let Ok(meta) = dir.meta(&entry.path) else { continue };
            let list = match (entry.on_disk, entry.kind) {
                _ if meta.ctime_ns < self.started_ns => continue,
                (Kind::Symlink, _) => continue,
                (Kind::Dir, _) => &mut left.unsearchable,
                (Kind::Special, _) | (_, FileKind::Unknown) => &mut left.unknown,
                // Git would rewrite the file through its other name, as with a commit's message.
                _ if meta.has_hard_links => &mut left.obeyed,
                (_, FileKind::Checked(ContentRule::Index))
                    if !is_accepted(&dir, entry, ContentRule::Index) =>
                {
                    &mut left.obeyed
                }
                _ => continue,
            };
            list.insert(root.join(&entry.path));
        }
    }

    /// Reviews the config at `path`, which is one of those in `now`.
    fn review(
        &self,
        now: &GitBaseline,
        path: &OsText,
        trusted: &[&[u8]],
        content: &[u8],
    ) -> Option<ReviewedConfig> {
        let config = now.root.path().join(path.path());
        let place = Place { git_folder: config.parent()?, work_trees: self.work_trees };
        self.reviewer.as_ref()?.review(trusted, content, place)
    }

    /// Puts the reviewed config in place, and says how to accept what it lacks. Returns whether it did.
    fn revert(&self, root: &Path, path: &Path, config: &ReviewedConfig) -> bool {
        let written =
            Dir::open(root).and_then(|dir| dir.write(path, &config.content, dir.meta(path)?.mode));
        if written.is_ok() {
            for setting in &config.held_back {
                let mut warning = held_setting_warning(&root.join(path), setting);
                if self.ending == RunEnding::Killed {
                    warning += "; it may be a change of your own, made after the kill";
                } else if self.seems_to_be_users(&root.join(path)) {
                    warning +=
                        "; it may be your own, since the run was not seen to write that file";
                }
                self.reporter.finding(&warning);
            }
        }
        written.is_ok()
    }

    /// A program can mislead the write journal, so this only chooses the words of a warning.
    fn seems_to_be_users(&self, path: &Path) -> bool {
        self.whole_record.is_some_and(|record| record.has_left_alone(path))
    }

    pub fn report(mut self) {
        let LeftInPlace { obeyed, maybe_new, unknown, unsearchable } =
            std::mem::take(&mut self.left_in_place);
        let (maybe_users, obeyed) =
            obeyed.into_iter().partition(|path| self.seems_to_be_users(path));
        for (paths, what, advice) in [
            (
                maybe_users,
                "what git runs on this machine changed during the run",
                "unless you made the change, read them before you use git there",
            ),
            (
                obeyed,
                "the run changed what git runs on this machine",
                "read them before you use git there",
            ),
            (
                maybe_new,
                "the run changed repositories that no checkpoint covers, where git obeys these on this machine",
                "read them before you use git there",
            ),
            (
                unknown,
                "the run wrote files into a git folder that are not known to be data, and that a tool on this machine may obey",
                "read or remove them",
            ),
            (
                unsearchable,
                "the run changed folders that cannot be searched for what this machine would run",
                "look into them, after `chmod u+rx`, before you use git or an editor there",
            ),
        ] {
            if !paths.is_empty() {
                self.reporter.finding(&format!("{what}: {}; {advice}", list_paths(paths)));
            }
        }
    }
}

fn held_setting_warning(config: &Path, HeldSetting { key, values }: &HeldSetting) -> String {
    let git_config = format!("git config --file {}", quoted(config));
    let quoted_key = quoted(key);
    let Some((first, others)) = values.split_first() else {
        return format!(
            "held back, since it changes what git runs on your machine: the removal of `{key}`; to accept it: `{git_config} --unset-all {quoted_key}`"
        );
    };
    let replace = if others.is_empty() { "" } else { " --replace-all" };
    let mut command = format!("{git_config}{replace} {quoted_key} {}", quoted(first));
    for value in others {
        command += &format!(" && {git_config} --add {quoted_key} {}", quoted(value));
    }
    format!(
        "held back, since git would obey it on your machine: `{key}`; to accept it: `{command}`"
    )
}
