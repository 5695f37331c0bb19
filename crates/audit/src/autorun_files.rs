//! The project's files that a program on the host runs, or obeys, without being asked to.
//!
//! They are the project's own, and a checkout may change them, so they stay writable and a change is
//! told.

use std::collections::BTreeSet;
use std::path::PathBuf;

use runpen_files::OsText;
use runpen_host::{Machine, Reporter};
use runpen_sandbox::HostGit;
use runpen_store::{Hash, Root, RootKind};
use runpen_timeline::{ChangeKind, Timeline};
use serde::{Deserialize, Serialize};

use crate::autorun_paths::{autorun_paths, is_nested_autorun_path};
use crate::fingerprints::fingerprints;
use crate::listing::list_paths;
use crate::uncovered_folders;

#[derive(Serialize, Deserialize)]
pub struct AutorunBaseline {
    roots: Vec<OsText>,
    files: Vec<(OsText, Hash)>,
    started_ns: i64,
}

impl AutorunBaseline {
    pub fn take(roots: &[Root]) -> Self {
        let roots = roots
            .iter()
            .filter(|root| matches!(root.kind, RootKind::Project | RootKind::Added))
            .map(|it| it.path.clone())
            .collect();
        let mut baseline = Self {
            roots,
            files: Vec::new(),
            started_ns: runpen_files::platform::file_time_now_ns(),
        };
        baseline.files = baseline.now();
        baseline
    }

    fn now(&self) -> Vec<(OsText, Hash)> {
        let of_root = |root: &OsText| {
            // A file or link of this name leads git to any config.
            let pointer = Some(".git")
                .filter(|it| !root.path().join(it).symlink_metadata().is_ok_and(|it| it.is_dir()));
            let found =
                fingerprints(root.path(), autorun_paths().chain(pointer).map(PathBuf::from));
            Vec::from_iter(
                found.into_iter().map(|(path, hash)| (root.path().join(path).into(), hash)),
            )
        };
        self.roots.iter().flat_map(of_root).collect()
    }

    pub fn warn(
        &self,
        machine: &Machine,
        timeline: Option<&Timeline>,
        left_out: Option<&[PathBuf]>,
        reporter: &dyn Reporter,
    ) {
        let Some(project) = self.roots.first().map(OsText::path) else { return };
        let mut changed: BTreeSet<_> = self
            .now()
            .into_iter()
            .filter(|it| !self.files.contains(it))
            .map(|(path, _)| path.path().to_owned())
            .collect();
        let recorded = timeline
            .and_then(|it| it.changes().ok())
            .unwrap_or_default()
            .into_iter()
            .filter(|it| it.kind != ChangeKind::Deleted);
        changed.extend(
            recorded
                .map(|it| it.path)
                .filter(|it| is_nested_autorun_path(it))
                .map(|it| project.join(it))
                .filter(|it| it.symlink_metadata().is_ok()),
        );
        let roots: Vec<_> = self.roots.iter().map(OsText::path).collect();
        let stored = || timeline.filter(|it| !it.launch.switches.no_fs)?.left_out().ok();
        let left_out = left_out
            .map(<[_]>::to_vec)
            .or_else(|| Some(stored()?.into_iter().map(|(path, _)| path).collect()));
        for root in &roots {
            let within =
                |path: &PathBuf| Some(project.join(path).strip_prefix(root).ok()?.to_owned());
            let folders = left_out
                .as_ref()
                .map_or(vec![PathBuf::new()], |all| all.iter().filter_map(within).collect());
            changed.extend(
                uncovered_folders::changed_since(
                    root,
                    folders,
                    self.started_ns,
                    HostGit::find(machine, &roots).as_ref(),
                )
                .iter()
                .map(|it| root.join(it)),
            );
        }
        if !changed.is_empty() {
            let names = changed.iter().map(|path| path.strip_prefix(project).unwrap_or(path));
            reporter.finding(&format!(
                "the run changed files that your shell, editor, git or agent may run on this machine: {}; read them before you go on",
                list_paths(names)
            ));
        }
    }
}
