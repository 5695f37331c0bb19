//! The audit of the writable roots: their repositories, wherever those lie, and their autorun files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use runpen_files::Dir;
use runpen_git_trust::{
    ConfigReviewer, MAX_DOT_GIT_LEN, ObeyedPaths, harmless_dot_git_target, is_dot_git,
};
use runpen_host::{Machine, Reporter};
use runpen_sandbox::HostGit;
use runpen_store::Root;
use runpen_timeline::Timeline;
use serde::{Deserialize, Serialize};

use crate::autorun_files::{AutorunBaseline, absolute_paths};
use crate::ending::RunEnding;
use crate::git_baseline::GitBaseline;
use crate::git_changes::{GitAudit, LeftInPlace, Remedy};
use crate::git_hooks::hold_back_hooks;
use crate::git_losses::report_losses;
use crate::uncovered_folders::Search;
use crate::written::{RootTrees, Written};

const MAX_COMPARED_LEN: u64 = 16 << 20;

/// The writable roots before the run, as far as the host would run something of them.
#[derive(Serialize, Deserialize)]
pub struct RootsBaseline {
    /// In the order by which the copies of the roots' hooks are numbered.
    pub(crate) repositories: Vec<GitBaseline>,
    pub(crate) autorun: AutorunBaseline,
    /// The scratch folders' names of the other boxes that could write these roots as this one started.
    pub(crate) other_boxes: BTreeSet<String>,
}

/// All that the audit of the roots works with, besides their baseline.
pub(crate) struct RootsAudit<'a> {
    pub machine: &'a Machine,
    pub timeline: Option<&'a Timeline>,
    /// The absolute paths that the last checkpoint left out. `None` unless that checkpoint shows how
    /// the run ended.
    pub left_out: Option<&'a [PathBuf]>,
    pub is_other_audit_due: bool,
    pub ending: RunEnding,
    pub scratch: &'a Path,
    pub held: &'a Path,
    pub reporter: &'a dyn Reporter,
}

/// Those of the changed `files` that the box has neither written, nor made one of the others lead to.
fn unseen_among(files: &BTreeSet<PathBuf>, record: &Timeline) -> BTreeSet<PathBuf> {
    let (mut unseen, seen): (BTreeSet<_>, BTreeSet<_>) =
        files.iter().cloned().partition(|file| record.has_left_alone(file));
    for target in seen.iter().filter(|file| file.is_symlink()).flat_map(|link| link.canonicalize())
    {
        unseen.retain(|file| !file.starts_with(&target));
    }
    unseen
}

impl RootsBaseline {
    /// `patterns` name further files to warn of, in `.gitignore` syntax.
    pub fn take(machine: &Machine, roots: &[Root], patterns: &[String]) -> Self {
        Self {
            autorun: AutorunBaseline::take(machine, roots, patterns),
            repositories: GitBaseline::of_roots(roots),
            other_boxes: BTreeSet::new(),
        }
    }

    /// Whether another box could write these roots as this one started. If so, what was in them then
    /// need not be the user's.
    pub fn is_shared(&self) -> bool {
        !self.other_boxes.is_empty()
    }

    /// Takes note of another box, if its roots and these have a file in common.
    pub(crate) fn learn_of_other_box(&mut self, name: &str, other: &Self) {
        for own in &mut self.repositories {
            for others in &other.repositories {
                if runpen_files::paths_overlap(own.root.path(), others.root.path()) {
                    own.learn_from_earlier_run(others);
                    self.other_boxes.insert(name.to_owned());
                }
            }
        }
    }

    /// Reverts the settings and holds back the hooks that git would run, and warns of all else.
    pub(crate) fn audit(&self, context: &RootsAudit<'_>) {
        let RootsAudit { machine, scratch, held, reporter, .. } = *context;
        let work_trees = self.autorun.roots();
        let git = HostGit::find(machine, &self.writable_roots());
        let mut git_audit = GitAudit {
            reviewer: git.as_ref().map(|git| ConfigReviewer::new(git, scratch)),
            work_trees: &work_trees,
            started_ns: self.autorun.started_ns,
            is_other_audit_due: context.is_other_audit_due,
            ending: context.ending,
            whole_record: context.timeline.filter(|_| context.left_out.is_some()),
            reporter,
            left_in_place: LeftInPlace::default(),
        };
        for (number, before) in self.repositories.iter().enumerate() {
            let now = GitBaseline::take(
                before.root.path(),
                before.folder.path(),
                self.autorun.started_ns,
            );
            git_audit.compare(before, &now, Remedy::Revert);
            report_losses(before, &machine.home, self.autorun.started_ns, reporter);
            hold_back_hooks(before, number, scratch, held, reporter);
        }

        let autorun_paths = self.autorun.paths();
        let mut autorun_files = self.autorun.changed_at_top_level();
        for &root in &work_trees {
            let trees = context.timeline.and_then(|timeline| RootTrees::of(timeline, root));
            let in_root = |path: &PathBuf| Some(path.strip_prefix(root).ok()?.to_owned());
            let left_out = context.left_out.map(|paths| paths.iter().filter_map(in_root).collect());
            let search =
                Search { root, since_ns: self.autorun.started_ns, autorun_paths: &autorun_paths };
            let written = Written::find(&search, trees, left_out);
            self.audit_nested_repositories(&mut git_audit, root, trees, &written);

            let obeyed = obeyed_in_nested_repositories(machine, git.as_ref(), root, &written);
            for path in &written.files {
                let file = root.join(path);
                let Ok(meta) = file.symlink_metadata() else { continue };
                let may_run = autorun_paths.covers(path, meta.is_symlink())
                    || file.ancestors().any(|above| obeyed.contains(above));
                // A file that the baseline has was compared with it above.
                if may_run
                    && !self.autorun.has_file(&file)
                    && !is_checked_out_again(&search, &written, path)
                {
                    autorun_files.insert(file);
                }
            }
        }
        let whole_record = git_audit.whole_record;
        git_audit.report();
        let unseen = whole_record.map(|record| unseen_among(&autorun_files, record));
        let unseen = unseen.unwrap_or_default();
        let seen = autorun_files.difference(&unseen).cloned().collect();
        self.autorun.warn(&seen, &unseen, reporter);
    }

    pub(crate) fn writable_roots(&self) -> Vec<&Path> {
        self.repositories.iter().map(|baseline| baseline.root.path()).collect()
    }

    fn audit_nested_repositories(
        &self,
        git_audit: &mut GitAudit<'_>,
        root: &Path,
        trees: Option<RootTrees<'_>>,
        written: &Written,
    ) {
        let left = &mut git_audit.left_in_place;
        left.unsearchable.extend(written.unsearchable.iter().map(|path| root.join(path)));
        let dot_git_files =
            written.files.iter().filter(|path| path.file_name().is_some_and(is_dot_git));
        let risky = dot_git_files.filter(|path| self.is_risky_dot_git(root, path));
        left.obeyed.extend(risky.map(|path| root.join(path)));

        for folder in &written.git_folders {
            let now = GitBaseline::take(root, folder, self.autorun.started_ns);
            // A repository under another name may be among the project's tracked files, as a test's is.
            // And where another box was at work, the first checkpoint may hold that box's settings.
            let may_revert = folder.file_name().is_some_and(is_dot_git) && !self.is_shared();
            let remedy = if may_revert { Remedy::Revert } else { Remedy::Report };
            match trees
                .and_then(|trees| now.rewound(trees.objects, trees.first, &written.removed_configs))
            {
                Some(before) => git_audit.compare(&before, &now, remedy),
                None => git_audit.check_without_baseline(&now),
            }
        }
    }

    /// Whether the `.git` file or link at `path` leads to a git folder that this audit does not judge.
    fn is_risky_dot_git(&self, root: &Path, path: &Path) -> bool {
        let dot_git = root.join(path);
        let content = Dir::open(root).and_then(|dir| dir.read(path, MAX_DOT_GIT_LEN));
        let roots = self.writable_roots();
        dot_git.symlink_metadata().is_ok()
            && !content
                .is_ok_and(|content| harmless_dot_git_target(&dot_git, &content, &roots).is_some())
    }
}

/// Whether the file at `path` is in a nested work tree, and is the same as an autorun file of the
/// root's at that place, as all are after `git worktree add`.
fn is_checked_out_again(search: &Search<'_>, written: &Written, path: &Path) -> bool {
    let Ok(dir) = Dir::open(search.root) else { return false };
    let read = |path: &Path| dir.read(path, MAX_COMPARED_LEN).ok();
    let mut places = written.work_trees.iter().filter_map(|tree| path.strip_prefix(tree).ok());
    places.any(|place| {
        search.autorun_paths.covers(&Path::new("any-folder").join(place), false)
            && read(path).is_some_and(|content| Some(content) == read(place))
    })
}

/// The hooks folders, includes and programs of the nested repositories in which the run wrote files.
fn obeyed_in_nested_repositories(
    machine: &Machine,
    git: Option<&HostGit>,
    root: &Path,
    written: &Written,
) -> BTreeSet<PathBuf> {
    let Some(git) = git else { return BTreeSet::new() };
    let obeyed = written
        .work_trees
        .iter()
        .map(|path| ObeyedPaths::find(git, &machine.home, &root.join(path)));
    obeyed.flat_map(|obeyed| absolute_paths(&obeyed)).collect()
}
