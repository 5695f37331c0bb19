//! Takes in a run from elsewhere.
//!
//! Invariant: all that it refers to has been read from the bundle itself and named anew, so it is
//! whole, and can neither spoil nor reach what the store has.

mod expansion;
mod launch;
mod orca;
mod orca_files;

use std::io;
use std::path::Path;

use runpen_secrets::Redactor;
use runpen_snapshot::Node;
use runpen_store::{Event, Import, RunReader, Status, Store, Summary, is_run_id};

use crate::transcribe::{Choice, Limits, Transcriber};

const LIMITS: Limits =
    Limits { piece: 1 << 30, files: 16 << 30, entries: 5_000_000, bodies: 64 << 30 };

/// `path` is a bundle, or a run's folder of OrcaReplay's. The run is listed under `project`. Gives its id.
pub fn import(path: &Path, store: &Store, project: &Path, scratch: &Store) -> io::Result<String> {
    let (mut run, from) = match path.is_dir() {
        true => (orca::read(path, scratch)?, Import::OrcaReplay),
        false => (
            scratch.read_bundle(&mut io::BufReader::new(fs_err::File::open(path)?))?,
            Import::Bundle,
        ),
    };
    let agent = confine(&mut run, from)?;
    expansion::check(&mut run, LIMITS)?;
    let draft = store.create_draft()?;
    let copied = Transcriber::new(Redactor::default(), Some(LIMITS)).copy(
        &run,
        &draft,
        &mut |_, root, path, node| match node {
            // Mount points are made in the home, and must not be led out of it.
            Node::Symlink { .. } if root.is_none() => Ok(Choice::Drop),
            Node::File { mode, .. } if mode & 0o6000 != 0 => {
                Err(io::Error::other(format!("`{}` would run as its owner", path.display())))
            }
            _ => Ok(Choice::Copy),
        },
    );
    if let Err(error) = copied {
        return draft.discard_whole().and(Err(error));
    }
    let own = run.summary;
    let id = if is_run_id(&own.id) && !store.has_run(&own.id) {
        own.id.clone()
    } else {
        draft.id().into()
    };
    let parent = own.parent.clone().filter(|it| is_run_id(it));
    let exit = own.exit.filter(|_| run.status == Status::Finished);
    draft.put_in_place(
        store,
        &Summary {
            id: id.clone(),
            agent,
            project: project.into(),
            parent,
            exit,
            is_imported: true,
            ..own
        },
    )?;
    Ok(id)
}

/// Gives the agent's name.
fn confine(run: &mut RunReader, from: Import) -> io::Result<String> {
    match run.records.split_first_mut() {
        Some((first, rest))
            if !run.is_damaged && rest.iter().all(|it| !matches!(it.event, Event::Start(_))) =>
        {
            let Event::Start(launch) = &mut first.event else {
                return Err(io::Error::other("its log has no start"));
            };
            launch::confine(launch, from)?;
            Ok(launch.agent.clone())
        }
        _ => Err(io::Error::other("its log is damaged, or a newer runpen wrote it")),
    }
}
