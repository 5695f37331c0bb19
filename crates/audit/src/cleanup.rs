//! The list of what must happen after a run, and the one function that works through it.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use runpen_files::{Dir, OsText};
use runpen_host::state_layout::{HELD, KEPT};
use runpen_host::{Level, Machine, Reporter, Scratch};
use runpen_secrets::Masker;
use runpen_timeline::{Timeline, runs};
use serde::{Deserialize, Serialize};

use crate::added_files::AddedFiles;
use crate::agent_settings::SettingsBaseline;
use crate::autorun_files::AutorunBaseline;
use crate::conversations::SharedFolder;
use crate::ending::RunEnding;
use crate::git_baseline::GitBaseline;
use crate::new_caches::NewCaches;
use crate::roots::{RootsAudit, RootsBaseline};
use crate::stray_files::{HOME_FOLDER, StrayFiles};
use crate::trusted_paths::TrustedBaseline;
use crate::worktrees::WorktreeRecords;

const LIST_FILE: &str = "cleanup.json";
/// The file in which version 0.1.0 kept its list. A run killed under that version is still audited.
const FIRST_RELEASE_FILE: &str = "aftermath.json";

/// One thing to do once a box has ended, with what was there before the box started.
///
/// A later version may read it after a kill: add variants and fields, and rename none.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cleanup {
    /// Hold back a replaced link, or a new file, on the way to settings that the host obeys.
    HoldBackTrustedPaths(TrustedBaseline),
    /// Put back git's records of the user's other worktrees.
    RestoreWorktrees(WorktreeRecords),
    /// Give the agent's new conversations and memory to the agent run without runpen.
    SyncConversations(Vec<SharedFolder>),
    /// Write back or hold back what the box changed in the agent's settings.
    WriteBackSettings(SettingsBaseline),
    /// Keep the files that the agent left outside the project.
    KeepStrayFiles(StrayFiles),
    /// Keep what the box has begun in `~/.cache` and the like.
    KeepNewCaches(NewCaches),
    /// Keep the earlier version of each single added file that has changed.
    KeepAddedFiles(AddedFiles),
    /// Revert or report what a program on the host would run of the writable roots.
    AuditRoots(Box<RootsBaseline>),
    /// Bring the commits of the branch in this folder into the user's repository.
    PublishBranch(OsText),
}

/// What must happen after one run. It is kept in the run's scratch folder.
#[derive(Serialize, Deserialize)]
pub struct CleanupList {
    /// The run's id, or its scratch folder's name if it has no record.
    pub run: String,
    pub project: OsText,
    /// In the order in which they are done.
    pub tasks: Vec<Cleanup>,
}

/// The content of [`FIRST_RELEASE_FILE`].
#[derive(Deserialize)]
struct FirstReleaseList {
    name: String,
    project: OsText,
    leftovers: StrayFiles,
    planted: AutorunBaseline,
    repositories: Vec<GitBaseline>,
}

/// What is known of a run that has ended. After a kill, only the timeline can be had.
#[derive(Default)]
pub struct Evidence<'a> {
    pub ending: RunEnding,
    /// `None` if the run has no record that can be read.
    pub timeline: Option<&'a Timeline>,
    /// The absolute paths that the last checkpoint left out. `None` unless that checkpoint shows how
    /// the run ended, and then the whole roots are searched.
    pub left_out: Option<Vec<PathBuf>>,
    /// Masks the provider keys, which must stay out of every folder that a box sees.
    pub provider_keys: Option<&'a Masker>,
}

impl CleanupList {
    /// Stores the list in `scratch`. This must happen before the agent starts.
    pub fn write(&self, scratch: &Scratch) -> io::Result<()> {
        Dir::open(scratch.path())?.write(LIST_FILE, &serde_json::to_vec(self)?, 0o600)
    }

    /// The list in the scratch folder at this path, if the folder has one.
    pub fn read(scratch: &Path) -> Option<Self> {
        if let Ok(bytes) = std::fs::read(scratch.join(LIST_FILE)) {
            return serde_json::from_slice(&bytes).ok();
        }
        let bytes = std::fs::read(scratch.join(FIRST_RELEASE_FILE)).ok()?;
        let old: FirstReleaseList = serde_json::from_slice(&bytes).ok()?;
        let roots = RootsBaseline {
            repositories: old.repositories,
            autorun: old.planted,
            other_boxes: Default::default(),
        };
        let tasks = vec![Cleanup::KeepStrayFiles(old.leftovers), Cleanup::AuditRoots(roots.into())];
        Some(Self { run: old.name, project: old.project, tasks })
    }
}

/// Works through the list in `scratch`, if there is one. Nothing in the box may still be alive.
pub fn finish(
    machine: &Machine,
    scratch: &Scratch,
    evidence: &Evidence<'_>,
    reporter: &dyn Reporter,
) {
    let Some(list) = CleanupList::read(scratch.path()) else { return };
    tracing::info!("auditing the run");
    // The tasks of a branch run have the paths of the branch's copy.
    for task in &list.tasks {
        if let Cleanup::PublishBranch(folder) = task
            && let Ok(branch) = runpen_branch::Branch::at(folder.path())
            && let Err(error) = branch.mount()
        {
            reporter.finding(&error.to_string());
        }
    }
    let on_branch = evidence.timeline.filter(|run| run.record.summary.branch.is_some());
    let on_branch =
        on_branch.and_then(|run| runs::open(machine, run.id()).ok()).map(Timeline::in_its_branch);
    let evidence = &Evidence {
        timeline: on_branch.as_ref().or(evidence.timeline),
        left_out: evidence.left_out.clone(),
        ..*evidence
    };
    for task in list.tasks {
        let work = || carry_out(task, &list.run, machine, scratch.path(), evidence, reporter);
        // A bug in one task must not cost the user the others.
        if catch_unwind(AssertUnwindSafe(work)).is_err() {
            reporter.finding(
                "a part of the audit failed, so the run may have left something for this machine to run; look at its changes, and at git's config, before you go on",
            );
        }
    }
    // Removing a large scratch folder takes a while, and a kill meanwhile must not repeat the audit.
    for file in [LIST_FILE, FIRST_RELEASE_FILE] {
        let _ = std::fs::remove_file(scratch.path().join(file));
    }
}

fn carry_out(
    task: Cleanup,
    run: &str,
    machine: &Machine,
    scratch: &Path,
    evidence: &Evidence<'_>,
    reporter: &dyn Reporter,
) {
    let held = machine.state.join(HELD).join(run);
    match task {
        Cleanup::HoldBackTrustedPaths(baseline) => baseline.hold_back(&held, reporter),
        Cleanup::RestoreWorktrees(records) => {
            records.restore(scratch, evidence.timeline, evidence.ending, reporter);
        }
        Cleanup::SyncConversations(folders) => {
            for folder in folders {
                folder.sync(evidence.provider_keys, Level::Finding, reporter);
            }
        }
        Cleanup::WriteBackSettings(baseline) => {
            baseline.write_back(&scratch.join(HOME_FOLDER), &held, evidence.ending, reporter);
        }
        Cleanup::KeepStrayFiles(files) => {
            files.keep(scratch, &machine.state.join(KEPT).join(run), reporter);
        }
        Cleanup::KeepNewCaches(caches) => caches.keep(scratch),
        Cleanup::KeepAddedFiles(files) => {
            files.keep_changed(scratch, &machine.state.join(KEPT).join(run), reporter);
        }
        Cleanup::PublishBranch(folder) => runpen_branch::publish(machine, folder.path(), reporter),
        Cleanup::AuditRoots(baseline) => {
            let has_list = |name: &String| scratch.with_file_name(name).join(LIST_FILE).exists();
            baseline.audit(&RootsAudit {
                machine,
                timeline: evidence.timeline,
                left_out: evidence.left_out.as_deref(),
                is_other_audit_due: baseline.other_boxes.iter().any(has_list),
                ending: evidence.ending,
                scratch,
                held: &held,
                reporter,
            });
        }
    }
}

/// Finishes what killed runs left undone, and removes their scratch folders.
pub fn finish_killed_runs(machine: &Machine, reporter: &dyn Reporter) {
    for scratch in Scratch::abandoned(&machine.state) {
        let Some(list) = CleanupList::read(scratch.path()) else { continue };
        let timeline = runs::open(machine, &list.run).ok();
        let evidence = Evidence {
            ending: RunEnding::Killed,
            timeline: timeline.as_ref(),
            ..Evidence::default()
        };
        finish(machine, &scratch, &evidence, &KilledRunReporter { run: &list.run, reporter });
    }
}

/// Says which killed run each notice is about.
struct KilledRunReporter<'a> {
    run: &'a str,
    reporter: &'a dyn Reporter,
}

impl Reporter for KilledRunReporter<'_> {
    fn report(&self, _: Level, message: &str) {
        self.reporter.finding(&format!("run {} was killed; {message}", self.run));
    }
}
