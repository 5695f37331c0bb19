//! [`Workspace`]: which files the agent works on.

use std::sync::Arc;

use runpen_branch::OpenBranch;
use runpen_checkpoint::{Reason, Scanner};
use runpen_host::Error;
use runpen_sandbox::{Backend, Mount, MountSource};
use runpen_store::{Objects, RootKind};

use crate::auth::credentials::Credentials;
use crate::context::RunContext;
use crate::launch::definition::Launch;
use crate::workspace::copy::CopySource;
use crate::workspace::prepared::PreparedWorkspace;

/// The files that the agent finds at the roots' paths.
pub enum Workspace {
    /// The user's own folders.
    InPlace,
    /// A branch's lasting copy of them, which the launch names.
    Branch(Box<OpenBranch>),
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
            Self::InPlace => in_place(launch, credentials),
            Self::Branch(branch) => {
                PreparedWorkspace { branch: Some(branch), ..in_place(launch, credentials) }
            }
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

/// The folders that outlast the run: the user's own, or a branch's.
fn in_place(launch: &Launch, credentials: &Credentials) -> PreparedWorkspace {
    let folders = &launch.folders;
    let on_host = launch.roots_on_host();
    let git_files =
        on_host.iter().find(|root| root.kind == RootKind::Git).map(|root| root.path.path());
    let outputs = runpen_terminal::output_files();
    let mut workspace = PreparedWorkspace::default();
    for (root, files) in folders.writable_roots().zip(&on_host) {
        let files = files.path.path();
        // The files that the run's own output goes to are none of the agent's changes.
        let outputs = outputs.iter().filter_map(|file| file.strip_prefix(files).ok());
        let left_out = outputs.map(|file| (file.to_owned(), Reason::RunOutput)).collect();
        let rules = folders.checkpoint_rules(root, git_files).leaving_out(left_out);
        workspace.scanners.push(Scanner::new(files, rules, credentials.key_filter()).watching());
        workspace.mounts.push(Mount::new(root.path.path(), MountSource::Writable(files.into())));
        workspace.root_files.push(files.into());
    }
    workspace
}
