//! A run's summary and status, and the list of all runs.
//!
//! A live run holds a lock on `events`. With an exit in its summary a run is finished; without
//! one it is running if the lock is held, and interrupted if not.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use rayon::prelude::*;
use runpen_files::{Dir, OsText};
use serde::{Deserialize, Serialize};

use crate::content_lock;
use crate::event::{Event, Exit, Record};
use crate::layout::{EVENTS, RUNS, SUMMARY, names_in};
use crate::log::LogReader;
use crate::spending::Spending;
use crate::store::Store;

/// Fewer summaries than this are read on one thread.
const MIN_PARALLEL_RUNS: usize = 500;

/// What `list` needs, so that it opens no log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub id: String,
    pub agent: String,
    pub project: OsText,
    /// Microseconds since the Unix epoch.
    pub started_us: u64,
    /// The first prompt, or the command line.
    pub title: String,
    pub steps: u32,
    pub duration_us: u64,
    pub exit: Option<Exit>,
    /// The run that this one went on from.
    pub parent: Option<String>,
    /// The model that answered the newest step.
    pub model: Option<String>,
    /// Whether the run, or one that it went on from, came from elsewhere. `project` is then the
    /// folder where it was imported.
    #[serde(default)]
    pub is_imported: bool,
    /// Whether the run was made here, though [`Self::is_imported`] holds for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_fork_of_import: bool,
    /// The name of the branch on which the run worked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// If the project is a linked worktree, the git folder that it shares with the others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<OsText>,
    /// What the run has cost. `None` for an import, or a run of an older runpen, until it is worked out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spending: Option<Spending>,
    /// Whether the stored summary is damaged, so that this one was made from the events.
    #[serde(skip)]
    pub is_recovered: bool,
}

impl Summary {
    /// A title of this length may have been cut.
    pub const MAX_TITLE_CHARS: usize = 200;

    /// Whether the run worked on the user's own files.
    pub fn is_in_place(&self) -> bool {
        self.parent.is_none() && self.branch.is_none() && !self.is_imported
    }

    /// Makes this the summary of a run that goes on from `parent`.
    pub fn inherit_from(&mut self, parent: &Self) {
        self.agent = parent.agent.clone();
        self.project = parent.project.clone();
        self.repository = parent.repository.clone();
        self.is_imported = parent.is_imported;
        self.is_fork_of_import = parent.is_imported;
        self.title = parent.title.clone();
        self.parent = Some(parent.id.clone());
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Running,
    Finished,
    /// The run has no end, and nothing is writing it.
    Interrupted,
}

impl Store {
    /// Every run, newest first.
    pub fn runs(&self) -> io::Result<Vec<(Summary, Status)>> {
        let ids = names_in(&self.root.join(RUNS))?;
        // A folder with no summary belongs to a run whose agent has not started.
        let read = |id: &String| read_summary(&self.run_folder(id)).ok();
        let mut runs: Vec<_> = if ids.len() < MIN_PARALLEL_RUNS {
            ids.iter().filter_map(read).collect()
        } else {
            ids.par_iter().filter_map(read).collect()
        };
        // The import of a run of one's own has that run's time, and is the newer of the two.
        runs.sort_by(|(a, _), (b, _)| {
            (b.started_us, b.is_imported, &b.id).cmp(&(a.started_us, a.is_imported, &a.id))
        });
        Ok(runs)
    }

    /// Adds `spending` to the summary of a run that has ended. A live run writes its own, and a
    /// damaged summary stays for `verify` to find.
    pub fn keep_spending(&self, id: &str, spending: &Spending) -> io::Result<()> {
        let _lock = content_lock::shared(&self.root);
        let folder = self.run_folder(id);
        // The folder is opened first, so that a run which `scrub` replaces now does not get its old title back.
        let dir = Dir::open(&folder)?;
        let (mut summary, status) = read_summary(&folder)?;
        if status == Status::Running || summary.is_recovered {
            return Ok(());
        }
        summary.spending = Some(spending.clone());
        dir.write(SUMMARY, &serde_json::to_vec(&summary)?, 0o600)
    }
}

pub fn read_summary(folder: &Path) -> io::Result<(Summary, Status)> {
    let read = || -> io::Result<Summary> {
        Ok(serde_json::from_slice(&fs_err::read(folder.join(SUMMARY))?)
            .unwrap_or_else(|_| recover_summary(folder)))
    };
    let summary = read()?;
    if summary.exit.is_some() {
        return Ok((summary, Status::Finished));
    }
    if File::open(folder.join(EVENTS))?.try_lock_shared().is_err() {
        return Ok((summary, Status::Running));
    }
    // The run may have finished between the reading and the look at the lock.
    let summary = read()?;
    let status = if summary.exit.is_some() { Status::Finished } else { Status::Interrupted };
    Ok((summary, status))
}

/// Makes a summary from the events, as far as they can be read.
fn recover_summary(folder: &Path) -> Summary {
    let mut summary = Summary {
        id: folder.file_name().unwrap_or_default().to_string_lossy().into(),
        title: "(its summary is damaged)".into(),
        is_recovered: true,
        ..Summary::default()
    };
    let events = folder.join(EVENTS);
    let parsed = File::open(&events)
        .and_then(LogReader::open)
        .and_then(|log| log.parse_lines(|line| Record::from_line(line).map(Some)));
    for Record { at_us, event } in parsed.map(|parsed| parsed.lines).unwrap_or_default() {
        summary.duration_us = at_us;
        match event {
            Event::Start(launch) => {
                summary.project =
                    launch.roots.first().map(|root| root.path.clone()).unwrap_or_default();
                summary.agent = launch.agent;
                let branch = launch.branch.filter(|_| launch.parent.is_none());
                summary.branch = branch.map(|branch| branch.name);
                summary.parent = launch.parent;
                summary.is_imported = launch.imported.is_some();
            }
            Event::Request(request) => summary.steps = request.step.unwrap_or(summary.steps),
            Event::End { exit } => summary.exit = Some(exit),
            _ => {}
        }
    }
    summary.started_us = modified_us(&events).unwrap_or(0).saturating_sub(summary.duration_us);
    summary
}

/// When a file was last written, in microseconds since the Unix epoch.
fn modified_us(file: &Path) -> Option<u64> {
    let modified = file.metadata().ok()?.modified().ok()?;
    Some(modified.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_micros() as u64)
}
