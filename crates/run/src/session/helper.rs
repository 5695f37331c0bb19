//! Where the helper, and so the agent, is started: in a box, or on the host itself.

use std::io;
use std::path::Path;
use std::sync::Arc;

use runpen_guest::RunFolder;
use runpen_host::{Error, ErrorKind};
use runpen_sandbox::{Backend, BoxPlan, ResourceLimits, SpawnedHelper, spawn_unboxed};
use runpen_terminal::GuestStdio;
use rustix::fs::Mode;

use crate::launch::definition::Launch;

/// An isolation that has been prepared, so that the helper can be started in it.
#[derive(Clone)]
pub enum HelperSpec {
    Boxed {
        backend: Arc<dyn Backend>,
        plan: Box<BoxPlan>,
    },
    /// The shims are in this folder on the host.
    Unboxed(RunFolder),
}

impl HelperSpec {
    pub fn is_boxed(&self) -> bool {
        matches!(self, Self::Boxed { .. })
    }

    pub fn limits(&self) -> ResourceLimits {
        match self {
            Self::Boxed { plan, .. } => plan.limits,
            Self::Unboxed(_) => ResourceLimits::default(),
        }
    }

    /// The run's folder, as the agent sees it.
    pub fn run_folder(&self) -> RunFolder {
        match self {
            Self::Boxed { .. } => RunFolder::in_box(),
            Self::Unboxed(folder) => folder.clone(),
        }
    }

    /// Starts the helper under the launch's umask, on which the modes of the agent's new files depend.
    pub fn spawn(&self, launch: &Launch, stdio: GuestStdio) -> io::Result<SpawnedHelper> {
        let previous_umask = rustix::process::umask(Mode::from_raw_mode(launch.program.umask as _));
        let spawned = match self {
            Self::Boxed { backend, plan } => backend.spawn(plan, stdio, launch.terminal.stdin),
            Self::Unboxed(folder) => spawn_unboxed(folder, stdio),
        };
        rustix::process::umask(previous_umask);
        spawned
    }

    /// Explains a helper that ended before it started the agent, from what it printed.
    pub fn explain_early_exit(&self, stderr: &str) -> Error {
        match self {
            Self::Boxed { backend, plan } if !plan.limits.is_empty() => {
                let options = plan.limits.options();
                let fix = backend.how_to_get_limits();
                backend.explain_failed_box(stderr).hint(format!("if it starts without `{options}`, that is too little, or cannot be enforced: {fix}"))
            }
            Self::Boxed { backend, .. } => backend.explain_failed_box(stderr),
            Self::Unboxed(_) => {
                Error::new(ErrorKind::Sandbox, "the agent was not started").cause(stderr.trim())
            }
        }
    }

    /// Explains a program that the helper could not start.
    pub fn explain_failed_program(&self, program: &Path, cause: &str) -> Error {
        match self {
            Self::Boxed { backend, .. } => backend.explain_failed_program(program, cause),
            Self::Unboxed(_) => {
                Error::new(ErrorKind::Sandbox, format!("cannot start `{}`", program.display()))
                    .cause(cause)
                    .hint("if it is a script, check the interpreter in its first line")
            }
        }
    }
}
