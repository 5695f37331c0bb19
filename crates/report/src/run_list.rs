//! The runs of a project, from their summaries alone.

use std::path::Path;

use runpen_host::{Error, Machine};
use runpen_store::{Status, Store, Summary};

pub struct RunList {
    /// Newest first.
    pub runs: Vec<(Summary, Status)>,
    /// How many runs were left out, because they belong to other projects.
    pub in_other_projects: usize,
}

/// Lists the runs of `project`, or with `None` the runs of every project. It opens no log, so it
/// stays fast in a large store.
pub fn list_runs(machine: &Machine, project: Option<&Path>) -> Result<RunList, Error> {
    let mut runs = Store::open(&machine.store)?.runs()?;
    let total = runs.len();
    if let Some(project) = project {
        runs.retain(|(summary, _)| summary.project.path() == project);
    }
    Ok(RunList { in_other_projects: total - runs.len(), runs })
}
