//! The mounts for a launch's host set-up, apart from its caches: `/etc`, `/sys`, devices and single files.

use std::io;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use parking_lot::Mutex;
use runpen_agents::{KNOWN, OUTSIDE_HOME};
use runpen_audit::{AddedFiles, HOME_FOLDER};
use runpen_files::{Dir, Kind, OsText};
use runpen_host::state_layout::KEPT;
use runpen_sandbox::{
    BoxPlan, EtcSurvey, Mount, MountSource, Searched, hardware_mounts, search_for_secrets,
    with_copy_of_etc,
};
use runpen_store::HostSetup;

use crate::context::RunContext;
use crate::launch::definition::Launch;
use crate::mounts::lending::read_for_search;

const ETC: &str = "/etc";
/// The folder in runpen's state with the copies of `/etc`.
const ETC_COPIES: &str = "etc";
const MAX_OUTSIDE_HOME: usize = 500;
const MAX_FILE_LEN: u64 = 16 << 20;

/// Takes the short list of files from `/etc` out of a plan that is to get a copy of that folder.
pub fn take_listed_etc(launch: &Launch, plan: &mut BoxPlan) -> Vec<Mount> {
    let gets_copy = launch.host_setup.is_some() && launch.image.is_none();
    plan.mounts.extract_if(.., |mount| gets_copy && mount.at.starts_with(ETC)).collect()
}

/// What a box gets of `/etc`. An agent's managed settings come in another way.
pub fn survey_etc() -> io::Result<EtcSurvey> {
    let managed = KNOWN.iter().flat_map(|agent| agent.profile().system_settings);
    EtcSurvey::of(ETC.as_ref(), &Vec::from_iter(managed.map(Path::new)))
}

/// A survey of `/etc` that may have been begun while the rest of the run is prepared.
#[derive(Default)]
pub struct EarlySurvey(Mutex<Option<JoinHandle<io::Result<EtcSurvey>>>>);

impl EarlySurvey {
    pub fn begin() -> Self {
        Self(Mutex::new(std::thread::Builder::new().spawn(survey_etc).ok()))
    }

    fn finish(&self) -> io::Result<EtcSurvey> {
        self.0.lock().take().and_then(|thread| thread.join().ok()).unwrap_or_else(survey_etc)
    }
}

/// Completes the plan with `/sys` and the copy of `/etc`, or if that cannot be made, with `listed`.
pub fn add_system_folders(
    context: RunContext<'_>,
    listed: Vec<Mount>,
    survey: &EarlySurvey,
    plan: &mut BoxPlan,
) {
    if listed.is_empty() {
        return;
    }
    plan.mounts.extend(hardware_mounts());
    let copies = context.machine.state.join(ETC_COPIES);
    let copied = survey
        .finish()
        .and_then(|survey| with_copy_of_etc(&mut plan.mounts, &survey, &copies, context.scratch));
    if let Err(error) = copied {
        context.reporter.warn(&format!("the box has only a few files of /etc: {error}"));
        plan.mounts.splice(0..0, listed);
    }
}

/// The devices and single files of the launch. `others` are the box's other mounts.
pub fn mounts(
    context: RunContext<'_>,
    launch: &Launch,
    others: &[Mount],
) -> io::Result<Vec<Mount>> {
    let Some(setup) = &launch.host_setup else { return Ok(Vec::new()) };
    let mut mounts = Vec::new();
    for device in setup.devices.iter().map(OsText::path) {
        match device.canonicalize() {
            Ok(real) => mounts.push(Mount::new(device, MountSource::Device(real))),
            Err(_) => context.reporter.note(&format!("the run's `{}` is gone", device.display())),
        }
    }
    mounts.extend(writable_files(context, launch, setup)?);
    let copies = context.scratch.folder("carried")?;
    let files = [hooks_less_secrets(setup), outside_home(context, others)].concat();
    for (number, (at, bytes)) in files.into_iter().enumerate() {
        let is_program = runpen_files::is_program(&at);
        Dir::open(&copies)?.write(
            number.to_string(),
            &bytes,
            if is_program { 0o755 } else { 0o644 },
        )?;
        mounts.push(Mount::new(at, MountSource::ReadOnly(copies.join(number.to_string()))));
    }
    Ok(mounts)
}

/// A replay or a fork gets a copy of each, as it was before the run if that is still known.
fn writable_files(
    RunContext { machine, scratch, .. }: RunContext<'_>,
    launch: &Launch,
    setup: &HostSetup,
) -> io::Result<Vec<Mount>> {
    let mut mounts = Vec::new();
    for (number, file) in setup.writable_files.iter().map(OsText::path).enumerate() {
        let mut source = file.to_owned();
        if let Some(parent) = &launch.lineage.parent {
            let earlier =
                AddedFiles::earlier_version(&machine.state.join(KEPT).join(parent), number, file);
            let Some(original) = [&earlier, file].into_iter().find(|path| path.is_file()) else {
                continue;
            };
            source = scratch.folder("single-files")?.join(number.to_string());
            fs_err::copy(original, &source)?;
        }
        mounts.push(Mount::new(file, MountSource::Writable(source)));
    }
    Ok(mounts)
}

/// The box's version of each file of the user's hooks that holds a secret.
fn hooks_less_secrets(setup: &HostSetup) -> Vec<(PathBuf, Vec<u8>)> {
    let cover = |file: &Path| match search_for_secrets(&read_for_search(file)) {
        Searched::Clean => None,
        Searched::Redacted(redacted) => Some((file.to_owned(), redacted)),
        Searched::Secret => Some((file.to_owned(), Vec::new())),
    };
    setup.hook_files.iter().map(OsText::path).filter_map(cover).collect()
}

/// The copies in the box's home that belong outside it, each with its path. A stranger's home may name
/// any path, so a copy goes only where the box has nothing of the host's or of runpen's.
fn outside_home(context: RunContext<'_>, others: &[Mount]) -> Vec<(PathBuf, Vec<u8>)> {
    let home = Dir::open(&context.scratch.path().join(HOME_FOLDER));
    let Ok(top) = home.and_then(|home| home.dir(OUTSIDE_HOME)) else { return Vec::new() };
    let is_free = |at: &Path| {
        let is_in_the_way = |other: &Mount| {
            other.at.starts_with(at)
                || at.starts_with(&other.at) && other.source != MountSource::Scratch
        };
        !others.iter().any(is_in_the_way)
            && !["/proc", "/sys", "/dev", "/run", ETC].iter().any(|own| at.starts_with(own))
    };
    let mut files = Vec::new();
    let mut pending = vec![PathBuf::new()];
    while files.len() < MAX_OUTSIDE_HOME
        && let Some(folder) = pending.pop()
    {
        for (name, kind) in top.dir(&folder).and_then(|dir| dir.entries()).unwrap_or_default() {
            let path = folder.join(name);
            let at = Path::new("/").join(&path);
            if kind == Kind::Dir {
                pending.push(path);
            } else if is_free(&at) {
                files.extend(top.read(&path, MAX_FILE_LEN).map(|bytes| (at, bytes)));
            }
        }
    }
    files
}
