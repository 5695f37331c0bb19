//! The runs of a project, from their summaries alone.

use std::path::Path;

use runpen_host::{Error, Machine};
use runpen_sandbox::OutsideGit;
use runpen_store::{Status, Store, Summary};

pub struct RunList {
    /// Newest first.
    pub runs: Vec<(Summary, Status)>,
    /// How many runs were left out, because they belong to other projects.
    pub in_other_projects: usize,
}

/// Lists the runs of `project` and of its repository's other worktrees, or with `None` the runs of every project. It opens no log, so it
/// stays fast in a large store.
pub fn list_runs(machine: &Machine, project: Option<&Path>) -> Result<RunList, Error> {
    let mut runs = Store::open(&machine.store)?.runs()?;
    let total = runs.len();
    if let Some(project) = project {
        let git_folder = match OutsideGit::of(project) {
            OutsideGit::Confirmed(git) => git.common_dir,
            OutsideGit::None | OutsideGit::Unconfirmed(_) => project.join(".git"),
        };
        let is_in_repository = |run: &Summary| match &run.repository {
            Some(repository) => repository.path() == git_folder,
            None => git_folder.ends_with(".git") && git_folder.parent() == Some(run.project.path()),
        };
        runs.retain(|(run, _)| run.project.path() == project || is_in_repository(run));
    }
    Ok(RunList { in_other_projects: total - runs.len(), runs })
}
