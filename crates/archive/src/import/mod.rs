//! Takes in a run from elsewhere: a bundle, or a run that OrcaReplay recorded.
//!
//! Invariant: all that an imported run refers to has been read from the bundle itself and hashed
//! anew. So the run is whole, and can neither spoil nor reach what the store already has.

mod orca;
mod size_check;
mod untrusted_launch;

use std::io;
use std::path::Path;

use runpen_checkpoint::Node;
use runpen_host::{Error, ErrorKind, Machine, Scratch};
use runpen_secrets::{Masker, Redactor};
use runpen_store::{Event, Import, RunReader, Status, Store, Summary, is_run_id};
use runpen_timeline::runs;

use self::untrusted_launch::UntrustedLaunch;
use crate::copier::{Area, Choice, Copier};
use crate::errors::damage_detail;
use crate::limits::Limits;
use crate::missing_paths::missing_paths;

const SETUID_AND_SETGID: u32 = 0o6000;

pub struct ImportReport {
    /// The run's id in the user's store.
    pub id: String,
    /// The paths that the run lacks because no checkpoint covers them.
    pub missing_paths: Vec<String>,
    /// A run that OrcaReplay recorded can only be looked at.
    pub is_replayable: bool,
}

/// Imports the run at `path` into the user's store, and lists it under `project`. The user's own
/// `keys` are overwritten, since another recorder or a colleague's runpen did not know them.
pub fn import_into_project(
    machine: &Machine,
    path: &Path,
    project: &Path,
    keys: &Masker,
) -> Result<ImportReport, Error> {
    let scratch = Scratch::new(&machine.state)?;
    let store = Store::open(&machine.store)?;
    let scratch_store = Store::open(&scratch.folder("store")?)?;
    let id = import(path, &store, project, &scratch_store, keys)
        .map_err(|error| import_error(path, error))?;
    let run = runs::open(machine, &id)?;
    Ok(ImportReport {
        id,
        missing_paths: missing_paths(&run)?,
        is_replayable: run.launch.imported == Some(Import::Bundle),
    })
}

/// Lets the imported run `id`, and its forks, borrow the dependency folders of the user's project.
pub fn trust_import(machine: &Machine, id: &str) -> Result<(), Error> {
    Ok(Store::open(&machine.store)?.mark_trusted(id)?)
}

fn import_error(path: &Path, cause: io::Error) -> Error {
    let error = Error::new(ErrorKind::Store, format!("cannot import `{}`", path.display())).hint(
        "name a file from `runpen export --format bundle`, or a folder such as `.orca/runs/run_9f2c14`",
    );
    match damage_detail(&cause) {
        // The damaged store is the unpacked bundle, and not the user's.
        Some(detail) => error.cause(format!("it is not whole: {detail}")),
        None => error.cause(cause),
    }
}

/// Copies the bundle, or OrcaReplay's folder, at `path` into `store`, and returns the run's id
/// there. The run is first unpacked into the empty store `scratch`.
pub fn import(
    path: &Path,
    store: &Store,
    project: &Path,
    scratch: &Store,
    keys: &Masker,
) -> io::Result<String> {
    let (mut run, source) = unpack(path, scratch)?;
    let agent = confine_launch(&mut run, source)?;
    size_check::check(&mut run, Limits::IMPORT)?;

    let mut redactor = Redactor::default();
    for key in keys.secrets() {
        redactor.add("an API key", key.expose());
    }
    let mut copier = Copier::new(redactor, Limits::IMPORT);
    let title = copier.redact_texts(&run.summary.title)?;
    let draft = store.create_draft()?;
    let copied = copier.copy_run(&run, &draft, &mut |_, area, path, node| choose(area, path, node));
    if let Err(error) = copied {
        draft.discard_with_pack()?;
        return Err(error);
    }

    let claimed = run.summary;
    let _turn = store.lock_ids()?;
    let is_id_free = is_run_id(&claimed.id) && !store.has_run(&claimed.id);
    let summary = Summary {
        id: if is_id_free { claimed.id } else { draft.id().into() },
        agent,
        project: project.into(),
        parent: claimed.parent.filter(|parent| is_run_id(parent)),
        exit: if run.status == Status::Finished { claimed.exit } else { None },
        is_imported: true,
        is_fork_of_import: false,
        // It is worked out anew from the log, and not taken on trust.
        spending: None,
        title,
        ..claimed
    };
    draft.put_in_place(store, &summary)?;
    Ok(summary.id)
}

fn unpack(path: &Path, into: &Store) -> io::Result<(RunReader, Import)> {
    if path.is_dir() {
        return Ok((orca::read(path, into)?, Import::OrcaReplay));
    }
    let mut bundle = io::BufReader::new(fs_err::File::open(path)?);
    Ok((into.read_bundle(&mut bundle)?, Import::Bundle))
}

/// Replaces the run's launch by the confined one, and returns the name of its agent.
fn confine_launch(run: &mut RunReader, source: Import) -> io::Result<String> {
    let unreadable = || io::Error::other("its log is damaged, or a newer runpen wrote it");
    let (first, rest) = run.records.split_first_mut().ok_or_else(unreadable)?;
    // A second launch would get into the store unconfined.
    if run.is_damaged || rest.iter().any(|record| matches!(record.event, Event::Start(_))) {
        return Err(unreadable());
    }
    let Event::Start(launch) = &mut first.event else {
        return Err(io::Error::other("its log has no start"));
    };
    **launch = UntrustedLaunch::new(std::mem::take(&mut **launch)).confine(source)?;
    Ok(launch.agent.clone())
}

/// Decides what becomes of each of a stranger's files.
fn choose(area: Area, path: &Path, node: &Node) -> io::Result<Choice> {
    match node {
        // Mount points are made in the home, and a link must not lead one out of it.
        Node::Symlink { .. } if area == Area::Home => Ok(Choice::Drop),
        Node::File { mode, .. } if mode & SETUID_AND_SETGID != 0 => {
            Err(io::Error::other(format!("`{}` would run as its owner", path.display())))
        }
        _ => Ok(Choice::Copy),
    }
}

#[test]
fn damage_is_blamed_on_the_bundle_and_not_on_the_store() {
    let folder = tempfile::tempdir().unwrap();
    let damage = Store::open(folder.path()).unwrap().open_run("x").err().unwrap();
    assert_eq!(
        import_error(Path::new("a.runpen"), damage).to_string(),
        "cannot import `a.runpen`: it is not whole: `x` is no run id"
    );
}
