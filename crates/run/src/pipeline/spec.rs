//! [`RunSpec`]: the description of a run. Every mode builds one, and the pipeline executes it.

use std::sync::Arc;

use runpen_checkpoint::TodaysFiles;
use runpen_guest::RunFolder;
use runpen_pod::Pod;
use runpen_sandbox::{Backend, Mount, Privilege, ResourceLimits};
use runpen_store::Gap;

use crate::auth::credentials::Credentials;
use crate::home::agent_home::HomeSource;
use crate::launch::definition::Launch;
use crate::mounts::host_files::EarlySurvey;
use crate::network::host_listener::HostListener;
use crate::record::recording::RecordTarget;
use crate::replay::pacer::ReplayPacer;
use crate::session::attached::AttachedProxy;
use crate::session::grants::Grants;
use crate::session::shell_source::ShellSource;
use crate::session::stdio::AgentIo;
use crate::traffic::model_source::ModelSource;
use crate::trusted::protection::AfterRun;
use crate::workspace::source::Workspace;

/// All that differs between a live run, a replay, a fork and `attach`, as data.
pub struct RunSpec<'a> {
    pub launch: Launch,
    pub workspace: Workspace,
    pub home: HomeSource,
    pub isolation: Isolation<'a>,
    pub models: Box<dyn ModelSource>,
    /// The secrets to keep out of the box and the record.
    pub credentials: Credentials,
    pub shell: ShellSource,
    /// Keeps the run in step with a recording. `None` unless the run is a replay.
    pub pacer: Option<Arc<ReplayPacer>>,
    /// `None` if the user wants no record.
    pub record: Option<RecordTarget>,
    /// What the record is known to lack before the agent has started.
    pub known_gaps: Vec<Gap>,
    pub own_commands: OwnCommands,
}

/// The user's own command lines, which run in the agent's place and are no part of its work.
#[derive(Default)]
pub struct OwnCommands {
    /// Runs before the first checkpoint, as to install dependencies.
    pub setup: Option<String>,
    /// Runs after the last checkpoint, as with `fork --verify`.
    pub check: Option<String>,
    /// Put into the project just before the check.
    pub check_files: TodaysFiles,
}

/// What stands between the agent and the host.
pub enum Isolation<'a> {
    /// The agent is started in a box.
    Boxed { sandbox: Box<BoxSpec>, io: AgentIo },
    /// The agent is started on the host. The record still has [`RunSpec::launch`], which is how a
    /// box would have started it, since the run is replayed in one.
    Unboxed {
        /// The agent with its own home and keys, and its permission prompts on.
        launch: Box<Launch>,
        /// The empty folder in which that launch looks for the shims.
        folder: RunFolder,
        listener: HostListener,
        io: AgentIo,
    },
    /// Somebody else starts the agent, and points it at the proxy.
    Attached(AttachedProxy<'a>),
}

/// The kind of box, and what it is given beyond what every box has.
pub struct BoxSpec {
    pub backend: Arc<dyn Backend>,
    /// The back end again, if it is a pod, whose files are on another machine.
    pub pod: Option<Arc<Pod>>,
    pub privilege: Privilege,
    /// If the box has the host's network, the proxy's port there.
    pub host_listener: Option<HostListener>,
    /// Mounts besides the home, the tools, the workspace and the caches.
    pub extra_mounts: Vec<Mount>,
    pub grants: Grants,
    pub resources: ResourceLimits,
    /// Empty unless the box works on the user's own folders.
    pub after_run: AfterRun,
    pub etc: EarlySurvey,
}

impl BoxSpec {
    /// A box with a loopback of its own, these limits, and nothing more than every box has.
    pub fn closed(backend: Arc<dyn Backend>, resources: ResourceLimits) -> Self {
        Self {
            etc: EarlySurvey::default(),
            backend,
            pod: None,
            privilege: Privilege::User,
            host_listener: None,
            extra_mounts: Vec::new(),
            grants: Grants::default(),
            resources,
            after_run: AfterRun::default(),
        }
    }
}

impl Isolation<'_> {
    /// `None` if there is no box.
    pub fn backend(&self) -> Option<&dyn Backend> {
        match self {
            Self::Boxed { sandbox, .. } => Some(&*sandbox.backend),
            Self::Unboxed { .. } | Self::Attached(_) => None,
        }
    }
}
