//! [`Workspace`]: which files the agent works on.

use std::path::PathBuf;
use std::sync::Arc;

use runpen_checkpoint::{Reason, Scanner};
use runpen_host::Error;
use runpen_sandbox::{Backend, Mount, MountSource};
use runpen_store::{Objects, Root};

use crate::auth::credentials::Credentials;
use crate::context::RunContext;
use crate::launch::definition::Launch;
use crate::workspace::copy::CopySource;
use crate::workspace::prepared::PreparedWorkspace;

/// The files that the agent finds at the roots' paths.
pub enum Workspace {
    /// The user's own folders.
    InPlace,
    /// A private copy of a recorded checkpoint.
    Copy(CopySource),
    /// No files are looked at, as when a recording is served to an attached agent.
    None,
}

impl Workspace {
    /// Makes the files ready for the agent. `backend` is `None` if no overlay may be used, and `objects` is
    /// `None` if the run has no record.
    pub fn prepare(
        self,
        context: RunContext<'_>,
        launch: &Launch,
        credentials: &Credentials,
        backend: Option<&dyn Backend>,
        objects: Option<&Arc<Objects>>,
    ) -> Result<PreparedWorkspace, Error> {
        let takes_checkpoints = objects.is_some() && !launch.switches.no_fs;
        let mut workspace = match self {
            Self::None => return Ok(PreparedWorkspace::default()),
            Self::InPlace if takes_checkpoints => PreparedWorkspace {
                scanners: scanners_in_place(launch, credentials),
                ..in_place(launch)
            },
            Self::InPlace => in_place(launch),
            Self::Copy(source) => {
                let objects = objects.unwrap_or(&source.recorded.record.objects);
                source.make(context, launch, credentials, backend, objects)?
            }
        };
        if !takes_checkpoints {
            workspace.scanners.clear();
        }
        Ok(workspace)
    }
}

fn scanners_in_place(launch: &Launch, credentials: &Credentials) -> Vec<Scanner> {
    let folders = &launch.folders;
    let outputs = runpen_terminal::output_files();
    let scanner = |root: &Root| {
        // The files that the run's own output goes to are none of the agent's changes.
        let outputs = outputs.iter().filter_map(|file| file.strip_prefix(root.path.path()).ok());
        let left_out = outputs.map(|file| (file.to_owned(), Reason::RunOutput)).collect();
        let rules = folders.checkpoint_rules(root, folders.git_root()).leaving_out(left_out);
        Scanner::new(root.path.path(), rules, credentials.key_filter()).watching()
    };
    folders.writable_roots().map(scanner).collect()
}

fn in_place(launch: &Launch) -> PreparedWorkspace {
    let root_files: Vec<PathBuf> =
        launch.folders.writable_paths().into_iter().map(Into::into).collect();
    PreparedWorkspace {
        mounts: root_files
            .iter()
            .map(|root| Mount::new(root, MountSource::Writable(root.clone())))
            .collect(),
        root_files,
        ..PreparedWorkspace::default()
    }
}
