//! What an undo, a redo or an apply did and what it left, as plain data for the caller to print.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use runpen_checkpoint::{Change, is_in_git_dir};
use runpen_store::{Root, Uncovered};
use runpen_timeline::{ChangeKind, Timeline};

use crate::git::{GitFolders, RefMove};
use crate::journal::Entry;
use crate::plan::{PathProblem, Plan};
use crate::side_effects::SideEffect;
use crate::uncovered::written_since;
use crate::write::Outcome;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Undo,
    Redo,
    Apply,
}

/// Whether a plan was carried out. If not, its report says what would have been written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    CarriedOut,
    DryRun,
    StoppedByConflicts,
}

/// Each path is relative to the project, or absolute if it lies elsewhere.
#[derive(Debug)]
pub struct Report {
    /// The id of the run that was undone, or of the fork that was applied.
    pub run: String,
    /// The name of the branch that was applied, whose apply was undone, or in which the run worked.
    pub branch: Option<String>,
    /// Whether the files that are written are a branch's, and not the project's.
    pub is_in_branch: bool,
    pub action: Action,
    pub disposition: Disposition,
    /// How many paths are written in all, with folders and all of git's files.
    pub path_count: usize,
    /// The user's files and links that are written.
    pub files: Vec<(ChangeKind, String)>,
    /// The folders of dependencies that the run changed. Their files are among `files`.
    pub dependency_folders: Vec<String>,
    /// Those of `files` of which no write journal saw that the run changed them.
    pub inferred: BTreeSet<String>,
    /// Those of `files` that keep somebody else's change too.
    pub merged: BTreeSet<String>,
    /// Those of `files` that get conflict markers.
    pub marked: BTreeSet<String>,
    /// Whether markers could show some of the conflicts.
    pub has_overlapping_lines: bool,
    /// What is left for the user to do, each as a sentence.
    pub advice: Vec<String>,
    /// Another way to go on, if conflicts have stopped the command.
    pub alternative: Option<String>,
    /// The caches that the run wrote, and that stay as they are.
    pub caches: Vec<String>,
    /// The refs, HEADs and indexes that are written, without a leading `.git/`.
    pub git_files: Vec<String>,
    /// What becomes of each branch, tag and HEAD.
    pub refs: Vec<RefMove>,
    /// The paths that somebody else has changed too, or is writing.
    pub conflicts: Vec<String>,
    /// What there is to say of some of the conflicts, by their paths.
    pub conflict_details: BTreeMap<String, String>,
    /// The ids of the newer runs that were passed over, since they changed nothing.
    pub passed_over: Vec<String>,
    /// The paths that changed during the run but not by its doing, and are left alone.
    pub outside: Vec<String>,
    /// The paths that the plan had to leave out.
    pub skipped: Vec<PathProblem>,
    /// The paths that were planned, but not written as they once were.
    pub failed: Vec<PathProblem>,
    pub side_effects: Vec<SideEffect>,
    /// The absolute paths of the written files that are not known to be the user's own.
    pub box_made: Vec<PathBuf>,
    /// The folders that the run could write.
    pub roots: Vec<Root>,
}

impl Report {
    pub(crate) fn new(
        run: &Timeline,
        action: Action,
        disposition: Disposition,
        plan: Plan,
        outcome: Outcome,
    ) -> Self {
        let relative = |path: &Path| path.strip_prefix(run.project()).unwrap_or(path).to_owned();
        let shown = |path: &PathBuf| relative(path).to_string_lossy().into_owned();
        let with_relative_path = |problem: PathProblem| match relative(&problem.path) {
            path if path == Path::new("") => PathProblem { path: ".".into(), ..problem },
            path => PathProblem { path, ..problem },
        };
        let mut git_folders = GitFolders::around(&outcome.written, &run.launch);
        let mut files = Vec::new();
        let mut git_files = Vec::new();
        for entry in &outcome.written {
            let Some(kind) = change_kind(entry) else { continue };
            let path = shown(&entry.full_path());
            if !is_in_git_dir(entry.path.path()) && !entry.is_in_git_root(&run.launch) {
                files.push((kind, path));
            } else if git_folders.is_notable(entry) {
                git_files.push(path.trim_start_matches(".git/").to_owned());
            }
        }
        let written: BTreeSet<_> = files.iter().map(|(_, path)| path).collect();
        let [inferred, merged, marked] = [&plan.inferred, &plan.merged, &plan.marked]
            .map(|paths| paths.iter().map(shown).filter(|path| written.contains(path)).collect());
        let branch = run.launch.branch.as_ref();
        let saved =
            written_since(run, 0).into_iter().filter(|(content, _)| *content == Uncovered::Saved);
        let dependency_folders =
            saved.map(|(_, path)| shown(&path)).filter(|path| !written.contains(path)).collect();
        Self {
            run: run.id().to_owned(),
            dependency_folders,
            branch: branch.map(|branch| branch.name.clone()),
            is_in_branch: branch
                .is_some_and(|branch| branch.copies.first() == Some(&run.record.summary.project)),
            inferred,
            merged,
            marked,
            has_overlapping_lines: !plan.overlapping.is_disjoint(&plan.conflicts),
            alternative: plan.alternative,
            advice: plan.advice,
            caches: plan.caches.iter().map(shown).collect(),
            action,
            disposition,
            path_count: outcome.written.len(),
            files,
            git_files,
            refs: Vec::new(),
            conflicts: plan.conflicts.iter().map(shown).collect(),
            conflict_details: plan
                .conflict_details
                .into_iter()
                .map(|(path, detail)| (shown(&path), detail))
                .collect(),
            passed_over: Vec::new(),
            outside: plan.outside.iter().map(shown).collect(),
            skipped: plan.skipped.into_iter().map(with_relative_path).collect(),
            failed: outcome.problems.into_iter().map(with_relative_path).collect(),
            side_effects: Vec::new(),
            box_made: plan.box_made,
            roots: run.launch.covered_roots().cloned().collect(),
        }
    }

    pub fn has_written(&self) -> bool {
        self.disposition == Disposition::CarriedOut && self.path_count > 0
    }

    /// Whether something is not back because of a failure or a gap in the record.
    pub fn has_failed(&self) -> bool {
        self.skipped.iter().chain(&self.failed).any(|problem| problem.is_failure)
    }

    /// Whether a journal is left by which to take this back. A redo leaves one only if it overwrote
    /// a later edit.
    pub fn can_be_taken_back(&self) -> bool {
        self.has_written() && (self.action != Action::Redo || !self.conflicts.is_empty())
    }
}

/// `None` for a folder.
fn change_kind(entry: &Entry) -> Option<ChangeKind> {
    ChangeKind::of(&Change {
        path: PathBuf::new(),
        before: entry.from.clone(),
        after: entry.to.clone(),
    })
}
