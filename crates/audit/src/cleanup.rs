//! The list of what must happen after a run, and the one function that works through it.

use std::io;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, OsText};
use runpen_host::{Level, Machine, Notices, Reporter, Scratch};
use runpen_secrets::Masker;
use runpen_timeline::{Timeline, runs};
use serde::{Deserialize, Serialize};

use crate::agent_settings::SettingsBaseline;
use crate::autorun_files::AutorunBaseline;
use crate::conversations::SharedFolder;
use crate::ending::RunEnding;
use crate::git_baseline::GitBaseline;
use crate::git_changes;
use crate::stray_files::{HOME_FOLDER, StrayFiles};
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
    /// Put back git's records of the user's other worktrees.
    RestoreWorktrees(WorktreeRecords),
    /// Give the agent's new conversations and memory to the agent run without runpen.
    SyncConversations(Vec<SharedFolder>),
    /// Write back or hold back what the box changed in the agent's settings.
    WriteBackSettings(SettingsBaseline),
    /// Keep the files that the agent left outside the project.
    KeepStrayFiles(StrayFiles),
    /// Hold back the git settings and hooks that git on the host would run.
    HoldBackGitChanges(Vec<GitBaseline>),
    /// Warn of changed files that a program on the host runs without being asked to.
    WarnOfAutorunFiles(AutorunBaseline),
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
    /// The paths that the last checkpoint left out. With `None`, the timeline is read for them.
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
        let tasks = vec![
            Cleanup::KeepStrayFiles(old.leftovers),
            Cleanup::HoldBackGitChanges(old.repositories),
            Cleanup::WarnOfAutorunFiles(old.planted),
        ];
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
    let held = machine.state.join("held").join(&list.run);
    let kept = machine.state.join("kept").join(&list.run);
    let timeline = evidence.timeline;
    tracing::info!("auditing the run");
    for task in list.tasks {
        match task {
            Cleanup::RestoreWorktrees(records) => {
                records.restore(scratch.path(), timeline, evidence.ending, reporter);
            }
            Cleanup::SyncConversations(folders) => {
                for folder in folders {
                    folder.sync(evidence.provider_keys, Level::Finding, reporter);
                }
            }
            Cleanup::WriteBackSettings(baseline) => {
                baseline.write_back(
                    &scratch.path().join(HOME_FOLDER),
                    &held,
                    evidence.ending,
                    reporter,
                );
            }
            Cleanup::KeepStrayFiles(files) => files.keep(scratch.path(), &kept, reporter),
            Cleanup::HoldBackGitChanges(mut baselines) => {
                if let Some(timeline) = timeline {
                    baselines.extend(GitBaseline::of_nested_repositories(timeline));
                }
                git_changes::hold_back(machine, &baselines, scratch.path(), &held, reporter);
            }
            Cleanup::WarnOfAutorunFiles(baseline) => {
                baseline.warn(machine, timeline, evidence.left_out.as_deref(), reporter);
            }
        }
    }
    // Removing a large scratch folder takes a while, and a kill meanwhile must not repeat the audit.
    for file in [LIST_FILE, FIRST_RELEASE_FILE] {
        let _ = std::fs::remove_file(scratch.path().join(file));
    }
}

/// Finishes what killed runs left undone, and removes their scratch folders.
pub fn finish_killed_runs(machine: &Machine, reporter: &dyn Reporter) {
    for scratch in Scratch::abandoned(&machine.state) {
        let Some(list) = CleanupList::read(scratch.path()) else { continue };
        let timeline = runs::open(machine, &list.run).ok();
        let findings = Notices::default();
        let evidence = Evidence {
            ending: RunEnding::Killed,
            timeline: timeline.as_ref(),
            ..Evidence::default()
        };
        finish(machine, &scratch, &evidence, &findings);
        for finding in findings.take() {
            reporter.warn(&format!("run {} was killed; {finding}", list.run));
        }
    }
}
