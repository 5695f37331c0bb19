//! The project's files that a program on the host runs, or obeys, without being asked to.
//!
//! They are the project's own, and a checkout may change them, so they stay writable and a change is
//! told.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use runpen_files::{Dir, Kind, OsText};
use runpen_store::{Hash, Launch, RootKind};
use runpen_timeline::{ChangeKind, Timeline};
use serde::{Deserialize, Serialize};

use super::{some_of, unrecorded};
use crate::Machine;

/// Besides each agent's own.
const OF_OTHER_TOOLS: &str = ".envrc .runpen.toml mise.toml .mise.toml .cursor/mcp.json .cursor/hooks.json \
    .vscode/tasks.json .vscode/launch.json .vscode/settings.json .vscode/mcp.json .zed/tasks.json .zed/settings.json \
    .idea/runConfigurations .devcontainer .husky .githooks .pre-commit-config.yaml lefthook.yml .lefthook.yml";
const MAX_FILES: usize = 2000;
const MAX_FILE_LEN: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
pub struct Baseline {
    roots: Vec<OsText>,
    files: Vec<(OsText, Hash)>,
    started_ns: i64,
}

fn watched() -> impl Iterator<Item = &'static str> {
    let of_agents = runpen_agents::NAMED.iter().map(|it| it.project_settings());
    of_agents.chain([OF_OTHER_TOOLS]).flat_map(str::split_whitespace)
}

/// Each file or link at or below `paths`, or a link on the way to one, with a hash of what it is.
pub(super) fn fingerprints(
    root: &Path,
    paths: impl Iterator<Item = PathBuf>,
) -> BTreeMap<PathBuf, Hash> {
    let (mut found, mut pending) = (BTreeMap::new(), Vec::from_iter(paths));
    let Ok(dir) = Dir::open(root) else { return found };
    while let Some(path) = pending.pop().filter(|_| found.len() < MAX_FILES) {
        let link = path.ancestors().find_map(|it| Some((it, dir.link_target(it).ok()?)));
        match (link, dir.meta(&path)) {
            (Some((link, target)), _) => {
                // What it leads to counts too, where that is in the project.
                let real = root
                    .join(&path)
                    .canonicalize()
                    .ok()
                    .and_then(|it| Some(it.strip_prefix(root).ok()?.to_owned()));
                if found.insert(link.to_owned(), Hash::of(target.as_encoded_bytes())).is_none()
                    || link != path
                {
                    pending.extend(real.filter(|it| *it != Path::new("")));
                }
            }
            (_, Ok(meta)) if meta.kind == Kind::Dir && !path.ends_with("node_modules") => {
                pending.extend(
                    dir.dir(&path)
                        .and_then(|it| it.names())
                        .unwrap_or_default()
                        .iter()
                        .map(|name| path.join(name)),
                );
            }
            (_, Ok(meta)) if meta.kind == Kind::File => {
                let bytes = dir
                    .read(&path, MAX_FILE_LEN)
                    .unwrap_or_else(|_| format!("{} {}", meta.size, meta.mtime_ns).into());
                found.insert(path, Hash::of(&[&bytes[..], &[(meta.mode & 0o100) as u8]].concat()));
            }
            _ => {}
        }
    }
    found
}

/// Whether it is one of those in a subfolder.
pub(super) fn is_watched(path: &Path) -> bool {
    path.ancestors().any(|above| watched().any(|it| above.ends_with(it) && above != Path::new(it)))
}

impl Baseline {
    pub fn of(launch: &Launch) -> Self {
        let roots = launch
            .covered_roots()
            .filter(|it| it.kind != RootKind::Git)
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
            let found = fingerprints(root.path(), watched().chain(pointer).map(PathBuf::from));
            Vec::from_iter(
                found.into_iter().map(|(path, hash)| (root.path().join(path).into(), hash)),
            )
        };
        self.roots.iter().flat_map(of_root).collect()
    }

    pub fn warning(
        &self,
        machine: &Machine,
        timeline: Option<&Timeline>,
        left_out: Option<Vec<PathBuf>>,
    ) -> Option<String> {
        let project = self.roots.first()?.path();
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
                .filter(|it| is_watched(it))
                .map(|it| project.join(it))
                .filter(|it| it.symlink_metadata().is_ok()),
        );
        let roots: Vec<_> = self.roots.iter().map(OsText::path).collect();
        let stored = || timeline.filter(|it| !it.launch.switches.no_fs)?.left_out().ok();
        let left_out =
            left_out.or_else(|| Some(stored()?.into_iter().map(|(path, _)| path).collect()));
        for root in &roots {
            let within =
                |path: &PathBuf| Some(project.join(path).strip_prefix(root).ok()?.to_owned());
            let folders = left_out
                .as_ref()
                .map_or(vec![PathBuf::new()], |all| all.iter().filter_map(within).collect());
            changed.extend(
                unrecorded::changed_since(
                    root,
                    folders,
                    self.started_ns,
                    machine.git(&roots).as_ref(),
                )
                .iter()
                .map(|it| root.join(it)),
            );
        }
        let names: Vec<_> = changed
            .iter()
            .map(|it| it.strip_prefix(project).unwrap_or(it).display().to_string())
            .collect();
        (!names.is_empty()).then(|| format!(
            "the run changed files that your shell, editor, git or agent may run on this machine: {}; read them before you go on", some_of(names)
        ))
    }
}
