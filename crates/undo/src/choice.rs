//! Chooses the run that an undo means when none is named.

use std::io;
use std::path::{Path, PathBuf};

use runpen_checkpoint::Change;
use runpen_host::Error;
use runpen_store::Uncovered;
use runpen_timeline::{Edit, runs};

use crate::context::Context;
use crate::git;
use crate::project_runs::ProjectRuns;
use crate::target::Target;
use crate::uncovered::{JournalReach, content_of, left_out_changes};

/// A run to take back, and the ids of the newer ones that changed nothing.
pub(crate) struct Choice {
    pub target: Target,
    pub passed_over: Vec<String>,
}

impl ProjectRuns {
    /// The newest run that changed one of `paths`, or with none given, anything. Only runs that began
    /// after `since_us` count. A run that cannot be read is an error, since it may be the one.
    pub fn newest_that_changed(
        &self,
        context: &Context<'_>,
        paths: &[PathBuf],
        since_us: u64,
    ) -> Result<Option<Choice>, Error> {
        let is_meant = |target: &Target| match paths {
            [] => has_changed_anything(target),
            _ => Ok(target.is_end_unknown || paths.iter().any(|path| target.has_changed(path))),
        };
        let mut passed_over = Vec::new();
        for summary in self.0.iter().take_while(|summary| summary.started_us > since_us) {
            let run = runs::open(context.machine, &summary.id).map_err(|error| {
                error.hint("to take back an earlier run, name it; see `runpen list`")
            })?;
            if run.launch.parent.is_some() {
                continue;
            }
            let target = Target::new(context, run, self)?;
            // Only a run that seems to be meant is worth comparing with the runs beside it.
            if is_meant(&target)? {
                let target = target.settle(context)?;
                if is_meant(&target)? {
                    return Ok(Some(Choice { target, passed_over }));
                }
            }
            if paths.is_empty() {
                passed_over.push(summary.id.clone());
            }
        }
        Ok(None)
    }
}

/// Whether a run changed anything, or may have, whether or not that can be taken back.
fn has_changed_anything(target: &Target) -> io::Result<bool> {
    let run = &target.run;
    // What a busy agent is writing is in no checkpoint yet.
    if run.is_busy() || target.is_end_unknown || run.launch.switches.no_fs {
        return Ok(true);
    }
    let is_change = |edit: &Edit| !edit.cause.is_outside() && !git::only_refreshes_index(run, edit);
    if target.history.iter().any(is_change) || target.has_changed_uncovered(None) {
        return Ok(true);
    }
    let is_unobserved_change = |(root, change): &(&Path, Change)| match content_of(root, change) {
        Some(content) => {
            content != Uncovered::Cache && target.journal_reach() != JournalReach::Whole
        }
        None => change.after.is_none(),
    };
    Ok(left_out_changes(run, 0)?.iter().any(is_unobserved_change))
}
