//! The first stage: opens the record, and makes the workspace, the home and the plan of the box.

use std::io;
use std::sync::Arc;

use runpen_agent_shell::keep_binary_for;
use runpen_audit::NewCaches;
use runpen_ca::Authority;
use runpen_host::{Error, Silent};
use runpen_pod::Pod;
use runpen_sandbox::{BoxNetwork, BoxPlan, Mount, MountSource};
use runpen_secrets::Masker;

use crate::auth::credentials::Credentials;
use crate::context::RunContext;
use crate::home::agent_home::Home;
use crate::home::tool_settings;
use crate::host_setup::inventory::note_once;
use crate::launch::definition::Launch;
use crate::mounts::box_plan::{BoxContents, box_plan, write_files};
use crate::mounts::caches;
use crate::mounts::overlay::Writes;
use crate::mounts::tools::Tools;
use crate::network::host_listener::HostListener;
use crate::pipeline::spec::{BoxSpec, Isolation, OwnCommands, RunSpec};
use crate::record::recording::Recording;
use crate::session::agent_session::SessionResources;
use crate::session::attached::AttachedProxy;
use crate::session::dot_env::ProjectEnv;
use crate::session::grants::Grants;
use crate::session::helper::HelperSpec;
use crate::session::obstacles::watch::ObstacleWatch;
use crate::session::stdio::AgentIo;
use crate::traffic::handler::Traffic;
use crate::traffic::own_addresses::OwnAddresses;
use crate::trusted::protection::AfterRun;
use crate::workspace::prepared::PreparedWorkspace;

/// The parts of a run that last until it is finished.
pub struct PreparedRun {
    pub launch: Launch,
    pub recording: Recording,
    pub credentials: Credentials,
    pub workspace: PreparedWorkspace,
    pub home: Home,
    /// What of the home is to join the project's caches after the run.
    pub new_caches: NewCaches,
    pub resources: SessionResources,
    pub own_commands: OwnCommands,
    /// `None` unless the box is a pod.
    pub pod: Option<Arc<Pod>>,
}

/// The parts of a run that executing it uses up.
pub enum Start<'a> {
    Agent(Box<AgentStart>),
    Attached(AttachedProxy<'a>),
}

/// What it takes to start an agent, in a box or on the host.
pub struct AgentStart {
    pub helper: HelperSpec,
    /// How the agent is really started, if that differs from what is recorded.
    pub unboxed_launch: Option<Box<Launch>>,
    /// The proxy's port on the host's network, if the agent is on that network.
    pub host_listener: Option<HostListener>,
    pub grants: Grants,
    pub after_run: AfterRun,
    pub io: AgentIo,
}

/// Makes all that the run needs, and starts no agent. After an error the store has no trace of the run.
pub fn prepare<'a>(
    context: RunContext<'_>,
    spec: RunSpec<'a>,
) -> Result<(PreparedRun, Start<'a>), Error> {
    let RunSpec {
        launch,
        workspace,
        home,
        isolation,
        models,
        credentials,
        shell,
        pacer,
        record,
        known_gaps,
        own_commands,
    } = spec;
    let mut recording = Recording::create(record, credentials.masker.clone())?;
    let recorder = recording.recorder.clone();
    let objects = recorder.objects();

    tracing::info!("preparing the workspace");
    // The host has no path for a part of an overlay, and so could not mount that part read-only.
    let overlay_backend = isolation.backend().filter(|_| launch.folders.protected.is_empty());
    let mut workspace =
        workspace.prepare(context, &launch, &credentials, overlay_backend, objects)?;
    let dot_env = read_dot_env(context, &launch, &workspace);
    tracing::info!("preparing the home");
    let tools = match isolation {
        Isolation::Attached(_) => Tools::default(),
        Isolation::Boxed { .. } | Isolation::Unboxed { .. } => Tools::of(context.machine, &launch),
    };
    let (home, home_snapshot) =
        home.prepare(context, &launch, &credentials, tools.home_files, objects.map(Arc::as_ref))?;

    let authority = Authority::new("runpen run").map_err(io::Error::other)?;
    let mut new_caches = NewCaches::default();
    let mut box_network = None;
    let mut pod = None;
    let start = match isolation {
        Isolation::Boxed { sandbox, io } => {
            let mut own_files = credentials.commands_trust.files(&launch, &authority);
            own_files.extend(tool_settings::at_own_paths(&launch));
            let own_files = write_files(context.scratch, "settings", own_files)?;
            let mounts = [home.mounts.clone(), tools.mounts, own_files].concat();
            let host_files = HostFiles { mounts, authority: &authority, keys: &credentials.keys };
            let mut plan;
            (plan, new_caches) =
                plan_box(context, &launch, &sandbox, &workspace, &home, host_files)?;
            box_network = Some(plan.network);
            pod.clone_from(&sandbox.pod);
            let BoxSpec { backend, host_listener, grants, resources, after_run, .. } = *sandbox;
            if !resources.is_empty() {
                let writable = launch.folders.writable_paths();
                plan.cgroup = backend.arrange_limits(
                    context.machine,
                    context.scratch,
                    resources,
                    &writable,
                )?;
                plan.limits = resources;
            }
            let helper = HelperSpec::Boxed { backend, plan: Box::new(plan) };
            Start::Agent(Box::new(AgentStart {
                helper,
                unboxed_launch: None,
                host_listener,
                grants,
                after_run,
                io,
            }))
        }
        Isolation::Unboxed { launch, folder, listener, io } => {
            let certificates = listener.certificates(&authority);
            launch.shims.write_to(context.machine, &folder, &launch.program.path, &certificates)?;
            keep_binary_for(context.machine, &folder);
            Start::Agent(Box::new(AgentStart {
                helper: HelperSpec::Unboxed(folder),
                unboxed_launch: Some(launch),
                host_listener: Some(listener),
                grants: Grants::default(),
                after_run: AfterRun::default(),
                io,
            }))
        }
        Isolation::Attached(proxy) => Start::Attached(proxy),
    };

    recording.start(&launch, home_snapshot, &mut workspace)?;
    for gap in known_gaps {
        recorder.gap(gap);
    }
    // Requests that are matched against a recording must be read as the recorded agent's were.
    let agent = pacer.as_ref().map_or(launch.agent, |pacer| pacer.recorded.agent);
    let recorded = pacer.as_ref().map(|pacer| &*pacer.recorded);
    let obstacles = box_network
        .filter(|_| recorded.is_none() && pod.is_none())
        .and_then(|network| ObstacleWatch::new(context.machine, &launch, network, &recorder));
    let traffic = Traffic::new(recorder, agent, models);
    if let Some(recorded) = recorded {
        traffic.refusals.repeat(recorded);
    }
    if box_network == Some(BoxNetwork::Private) {
        traffic.own_addresses.get_or_init(|| OwnAddresses::of(&launch, recorded));
    }
    let resources =
        SessionResources { authority: authority.into(), traffic, pacer, shell, dot_env, obstacles };
    Ok((
        PreparedRun {
            launch,
            recording,
            credentials,
            workspace,
            home,
            new_caches,
            resources,
            own_commands,
            pod,
        },
        start,
    ))
}

fn read_dot_env(
    context: RunContext<'_>,
    launch: &Launch,
    workspace: &PreparedWorkspace,
) -> ProjectEnv {
    let Some(project) = workspace.root_files.first() else { return ProjectEnv::default() };
    // The user heard of the mistakes in a copy's `.env` when the run was recorded.
    let reporter = if workspace.is_copy { &Silent } else { context.reporter };
    let dot_env = ProjectEnv::read(launch, project, reporter);
    if let Some(notice) = dot_env.notice().filter(|_| !workspace.is_copy) {
        note_once(context.machine, launch.folders.project(), &notice, reporter);
    }
    dot_env
}

/// What the box gets of the host besides its workspace.
struct HostFiles<'a> {
    /// The home and the tools.
    mounts: Vec<Mount>,
    authority: &'a Authority,
    /// Masks the provider keys in what is copied for the box.
    keys: &'a Masker,
}

fn plan_box(
    context: RunContext<'_>,
    launch: &Launch,
    sandbox: &BoxSpec,
    workspace: &PreparedWorkspace,
    home: &Home,
    HostFiles { mounts, authority, keys }: HostFiles<'_>,
) -> io::Result<(BoxPlan, NewCaches)> {
    let backend = &*sandbox.backend;
    let mut mounts = [&mounts[..], &workspace.mounts, &sandbox.extra_mounts].concat();
    let mut new_caches = NewCaches::default();
    if launch.lineage.imported.is_some() || launch.is_in_pod() {
        // Neither a stranger's commands nor another machine get the project's caches.
        mounts.push(Mount::new(caches::IN_BOX, MountSource::Scratch));
    } else {
        let writes = if home.is_persistent() { Writes::Last } else { Writes::AreDropped };
        let cache_mounts;
        (cache_mounts, new_caches) = caches::mounts(launch, context, backend, writes, &mounts)?;
        mounts.extend(cache_mounts);
    }
    let (network, certificates) = match &sandbox.host_listener {
        Some(listener) => (BoxNetwork::Host, listener.certificates(authority)),
        None => (BoxNetwork::Private, authority.certificate_pem()),
    };
    let contents = BoxContents {
        mounts,
        root_files: &workspace.root_files,
        certificates: &certificates,
        keys,
        network,
        privilege: sandbox.privilege,
        etc: &sandbox.etc,
    };
    Ok((box_plan(context, launch, backend, contents)?, new_caches))
}
