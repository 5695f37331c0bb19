//! Warns of changes to the project's files that a program on the host runs, or obeys, without being
//! asked to.
//!
//! These files belong to the project, and a checkout may change them, so they stay writable and
//! nothing is reverted.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use runpen_files::OsText;
use runpen_files::platform::file_time_now_ns;
use runpen_host::{Machine, Reporter};
use runpen_sandbox::HostGit;
use runpen_store::{Hash, Root, RootKind};
use runpen_timeline::{ChangeKind, Timeline};
use serde::{Deserialize, Serialize};

use crate::autorun_paths::{autorun_paths, is_nested_autorun_path};
use crate::fingerprints::fingerprints;
use crate::path_list::list_paths;
use crate::uncovered_folders;

/// The autorun files at the top of each root, as they were before the run.
#[derive(Serialize, Deserialize)]
pub struct AutorunBaseline {
    /// The project comes first.
    roots: Vec<OsText>,
    /// Each file's absolute path and fingerprint.
    files: Vec<(OsText, Hash)>,
    /// When the baseline was taken, by the clock that stamps files.
    started_ns: i64,
}

impl AutorunBaseline {
    /// Looks at the project and at the folders that the user made writable.
    pub fn take(roots: &[Root]) -> Self {
        let roots: Vec<_> = roots
            .iter()
            .filter(|root| matches!(root.kind, RootKind::Project | RootKind::Added))
            .map(|root| root.path.clone())
            .collect();
        let started_ns = file_time_now_ns();
        Self { files: top_level_files(&roots), roots, started_ns }
    }

    /// Names the autorun files that are new or changed since the baseline. `left_out` has the paths
    /// that no checkpoint covers, if the caller knows them.
    pub fn warn(
        &self,
        machine: &Machine,
        timeline: Option<&Timeline>,
        left_out: Option<&[PathBuf]>,
        reporter: &dyn Reporter,
    ) {
        let Some(project) = self.roots.first().map(OsText::path) else { return };
        let mut changed = self.changed_at_top_level();
        if let Some(timeline) = timeline {
            changed.extend(changed_in_subfolders(project, timeline));
        }
        let left_out = left_out.map(<[_]>::to_vec).or_else(|| recorded_left_out(timeline?));
        changed.extend(self.changed_in_uncovered_folders(machine, project, left_out.as_deref()));
        if !changed.is_empty() {
            let names = changed.iter().map(|path| path.strip_prefix(project).unwrap_or(path));
            reporter.finding(&format!(
                "the run changed files that your shell, editor, git or agent may run on this machine: {}; read them before you go on",
                list_paths(names)
            ));
        }
    }

    fn changed_at_top_level(&self) -> BTreeSet<PathBuf> {
        top_level_files(&self.roots)
            .into_iter()
            .filter(|file| !self.files.contains(file))
            .map(|(path, _)| path.path().to_owned())
            .collect()
    }

    /// `left_out` is `None` if the run has no checkpoints, and then each whole root is searched.
    fn changed_in_uncovered_folders(
        &self,
        machine: &Machine,
        project: &Path,
        left_out: Option<&[PathBuf]>,
    ) -> Vec<PathBuf> {
        let roots: Vec<_> = self.roots.iter().map(OsText::path).collect();
        let git = HostGit::find(machine, &roots);
        let mut changed = Vec::new();
        for root in roots {
            let relative_to_root =
                |path: &PathBuf| Some(project.join(path).strip_prefix(root).ok()?.to_owned());
            let folders = match left_out {
                Some(paths) => paths.iter().filter_map(relative_to_root).collect(),
                None => vec![PathBuf::new()],
            };
            let paths =
                uncovered_folders::changed_since(root, folders, self.started_ns, git.as_ref());
            changed.extend(paths.iter().map(|path| root.join(path)));
        }
        changed
    }
}

/// The absolute path and the fingerprint of each autorun file at the top of a root.
fn top_level_files(roots: &[OsText]) -> Vec<(OsText, Hash)> {
    let mut files = Vec::new();
    for root in roots.iter().map(OsText::path) {
        let mut paths: Vec<_> = autorun_paths().map(PathBuf::from).collect();
        // A `.git` that is a file or a link can lead git to any config.
        if !root.join(".git").symlink_metadata().is_ok_and(|meta| meta.is_dir()) {
            paths.push(".git".into());
        }
        for (path, hash) in fingerprints(root, paths) {
            files.push((root.join(path).into(), hash));
        }
    }
    files
}

/// The autorun files in subfolders that the record shows as written, and that still exist.
fn changed_in_subfolders(project: &Path, timeline: &Timeline) -> Vec<PathBuf> {
    let changes = timeline.changes().unwrap_or_default();
    changes
        .into_iter()
        .filter(|change| change.kind != ChangeKind::Deleted && is_nested_autorun_path(&change.path))
        .map(|change| project.join(change.path))
        .filter(|path| path.symlink_metadata().is_ok())
        .collect()
}

/// The paths that the run's checkpoints leave out. `None` if the checkpoints cannot tell.
fn recorded_left_out(timeline: &Timeline) -> Option<Vec<PathBuf>> {
    if timeline.launch.switches.no_fs {
        return None;
    }
    Some(timeline.left_out().ok()?.into_iter().map(|(path, _)| path).collect())
}
