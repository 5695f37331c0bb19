//! The list of a project's runs, from their summaries alone.

use std::path::Path;

use runpen_branch::Branch;
use runpen_host::Error;
use runpen_store::Summary;
use runpen_timeline::Timeline;

use crate::context::Context;

/// The runs that worked on one set of files, newest first: a project's own, or a branch's.
pub(crate) struct ProjectRuns(pub Vec<Summary>);

impl ProjectRuns {
    pub fn list(context: &Context<'_>, project: &Path) -> Result<Self, Error> {
        let summaries = context.open_store()?.runs()?.into_iter().map(|(summary, _)| summary);
        let is_in_place =
            |summary: &Summary| summary.project.path() == project && summary.is_in_place();
        Ok(Self(summaries.filter(is_in_place).collect()))
    }

    pub fn on_branch(context: &Context<'_>, branch: &Branch) -> Result<Self, Error> {
        let summaries = context.open_store()?.runs()?.into_iter().map(|(summary, _)| summary);
        Ok(Self(summaries.filter(|summary| branch.has_run(summary)).collect()))
    }

    /// The runs that worked on the same files as `run`.
    pub fn beside(context: &Context<'_>, run: &Timeline) -> Result<Self, Error> {
        match Branch::of_run(&context.machine.state, &run.record.summary) {
            Some(branch) => Self::on_branch(context, &branch),
            None => Self::list(context, run.project()),
        }
    }

    /// The ids of the runs that began after the last event in the record of `run`, oldest first.
    pub fn after(&self, run: &Timeline) -> impl Iterator<Item = &str> + use<'_> {
        let last_us = run.record.records.last().map_or(0, |record| record.at_us);
        let end_us = run.record.summary.started_us.saturating_add(last_us);
        let later = self.0.partition_point(|summary| summary.started_us > end_us);
        self.0[..later].iter().rev().map(|summary| &*summary.id)
    }
}
