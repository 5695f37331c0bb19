//! The evaluations that are kept in runpen's state folder.

use std::path::{Path, PathBuf};

use runpen_host::state_layout::EVALUATIONS;

use super::Evaluation;

/// In each suite's folder.
pub const RESULTS_FILE: &str = "results.json";

/// Where each suite has its results, in no order. A file may not exist yet.
pub fn saved_files(state: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let folders = state.join(EVALUATIONS).read_dir().into_iter().flatten().flatten();
    folders.map(|folder| folder.path().join(RESULTS_FILE))
}

/// The newest evaluation of each suite of `project`, or else of all projects, newest first.
pub fn saved_evaluations(state: &Path, project: Option<&Path>) -> Vec<Evaluation> {
    let read =
        |file: PathBuf| serde_json::from_slice::<Evaluation>(&std::fs::read(file).ok()?).ok();
    let mut all: Vec<_> = saved_files(state).filter_map(read).collect();
    all.retain(|evaluation| {
        project.is_none_or(|project| project.to_string_lossy() == evaluation.project)
    });
    all.sort_by_key(|evaluation| std::cmp::Reverse(evaluation.started_ms));
    all
}
