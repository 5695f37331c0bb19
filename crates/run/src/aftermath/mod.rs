//! What must be done and said once a box has ended. It is kept in the run's scratch folder, so that
//! the next command does it if the run was killed.

mod leftovers;
mod planted;
mod repository;
mod unrecorded;

use std::io;
use std::path::{Path, PathBuf};

use runpen_files::OsText;
use runpen_sandbox::Mount;
use runpen_store::{Launch, Store};
use runpen_timeline::Timeline;
use serde::{Deserialize, Serialize};

pub use self::leftovers::beside_project;
pub use self::repository::own_hooks;
use crate::Machine;
use crate::scratch::{self, Scratch};

const FILE: &str = "aftermath.json";

#[derive(Serialize, Deserialize)]
pub struct Aftermath {
    /// The run's id, or another name if it has no record.
    pub name: String,
    pub project: OsText,
    leftovers: leftovers::Places,
    planted: planted::Baseline,
    repositories: Vec<repository::Baseline>,
}

impl Aftermath {
    /// Call it before the box starts.
    pub fn prepare(
        scratch: &Scratch,
        name: &str,
        launch: &Launch,
        mounts: &[Mount],
    ) -> io::Result<()> {
        let aftermath = Self {
            name: name.into(),
            project: launch.roots.first().map(|it| it.path.clone()).unwrap_or_default(),
            leftovers: leftovers::Places::of(launch, mounts),
            planted: planted::Baseline::of(launch),
            repositories: repository::baselines(launch),
        };
        runpen_files::Dir::open(scratch.path())?.write(
            FILE,
            &serde_json::to_vec(&aftermath)?,
            0o600,
        )
    }

    pub fn read(scratch: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(scratch.join(FILE)).ok()?).ok()
    }

    /// Call it once nothing in the box is alive. Gives what the user must be told. `left_out` spares
    /// it reading the checkpoints for that.
    pub fn settle(
        machine: &Machine,
        scratch: &Path,
        timeline: Option<&Timeline>,
        left_out: Option<Vec<PathBuf>>,
    ) -> Vec<String> {
        let Some(this) = Self::read(scratch) else { return Vec::new() };
        let mut notices =
            this.leftovers.keep(scratch, &machine.state.join("kept").join(&this.name));
        let (held, mut repositories) =
            (machine.state.join("held").join(&this.name), this.repositories);
        repositories.extend(timeline.into_iter().flat_map(repository::nested_baselines));
        notices.extend(repository::hold_back(machine, repositories, scratch, &held));
        notices.extend(this.planted.warning(machine, timeline, left_out));
        notices
    }
}

pub fn read_run(machine: &Machine, id: &str) -> Option<Timeline> {
    Timeline::new(Store::open(&machine.store).ok()?.open_run(id).ok()?).ok()
}

/// Call it before a fork's files are brought home. What it gives then gives the warning about them.
pub fn watch_host_run_files<'a>(
    machine: &'a Machine,
    fork: &'a Timeline,
) -> impl FnOnce() -> Option<String> + 'a {
    let baseline = planted::Baseline::of(&fork.launch);
    move || baseline.warning(machine, Some(fork), None)
}

/// Finishes what killed runs left undone. Gives what the user must be told.
pub fn sweep(machine: &Machine) -> Vec<String> {
    let mut notices = Vec::new();
    scratch::reap(&machine.state, |folder| {
        let name = Aftermath::read(folder).map(|it| it.name).unwrap_or_default();
        notices.extend(
            Aftermath::settle(machine, folder, read_run(machine, &name).as_ref(), None)
                .iter()
                .map(|it| format!("run {name} was killed; {it}")),
        );
    });
    notices
}

/// At most a screenful, since the user should look at each.
fn some_of(names: Vec<String>) -> String {
    crate::first_few(names, 60)
}
