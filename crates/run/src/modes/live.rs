//! A live run: the agent works on the project itself or on a branch of it, and a real provider answers it.

use std::sync::Arc;
use std::time::Duration;

use runpen_agents::{AgentKind, AgentSetup, Placement};
use runpen_branch::{OpenBranch, Sharing};
use runpen_guest::{BOX_FOLDER, RunFolder};
use runpen_host::{Error, Level, Machine, Notices, Reporter, Scratch};
use runpen_proxy::Reach;
use runpen_sandbox::Backend;
use runpen_store::{Gap, GapKind, RootKind, Store};

use crate::auth::added_folders::warn_of_keys;
use crate::auth::credentials::{Credentials, KeyHolder};
use crate::auth::secret_plan::SecretPlan;
use crate::context::RunContext;
use crate::home::agent_home::HomeSource;
use crate::home::{dotfiles, tool_settings};
use crate::host_setup::add_host_setup;
use crate::launch::definition::{Folders, Launch};
use crate::launch::instructions::UserFiles;
use crate::launch::options::{Access, LiveOptions, Net, Output};
use crate::launch::placement;
use crate::launch::placement::PermissionPrompts;
use crate::launch::resolve::{Resolved, folders, resolve};
use crate::launch::vouching::Vouching;
use crate::modes::continuation;
use crate::modes::fork::provider::{provider_source, use_only_targets_key};
use crate::mounts::caches;
use crate::mounts::host_files::EarlySurvey;
use crate::network::host_listener::HostListener;
use crate::pipeline;
use crate::pipeline::run::Finished;
use crate::pipeline::spec::{BoxSpec, Isolation, RunSpec};
use crate::record::recorder::MakeRoom;
use crate::record::recording::{ReadBack, RecordTarget};
use crate::session::grants::Grants;
use crate::session::shell_source::ShellSource;
use crate::session::stdio::AgentIo;
use crate::traffic::sources::metered::MeteredSource;
use crate::traffic::sources::provider::ProviderSource;
use crate::traffic::sources::spliced::splice_if_forked;
use crate::trusted::protection::Protection;
use crate::workspace::source::Workspace;

/// How long an agent that nobody watches may do nothing.
const UNATTENDED_IDLE_TIMEOUT: Duration = Duration::from_secs(90);

/// Runs the agent on the project, and returns once it has ended and the run has been audited.
pub fn run_live(
    machine: &Machine,
    options: &LiveOptions,
    make_room: Option<MakeRoom>,
    reporter: &dyn Reporter,
) -> Result<Finished, Error> {
    let scratch = Scratch::new(&machine.state)?;
    let context = RunContext { machine, scratch: &scratch, reporter };
    Ok(pipeline::run(context, describe(context, options, make_room)?)?.into())
}

/// The back end and the proxy's port on the host, which must be known before the launch is.
enum Surroundings {
    Boxed { backend: Arc<dyn Backend>, host_listener: Option<HostListener> },
    Unboxed(HostListener),
}

fn describe(
    context: RunContext<'_>,
    options: &LiveOptions,
    make_room: Option<MakeRoom>,
) -> Result<RunSpec<'static>, Error> {
    let RunContext { machine, scratch, reporter } = context;
    let gets_hosts_etc = options.backend.is_some() && options.image().is_none();
    let etc = if gets_hosts_etc { EarlySurvey::begin() } else { EarlySurvey::default() };
    let branch = open_branch(machine, options, reporter)?;
    let mut options = options.clone();
    // The user may have made this folder after the branch.
    let cwd_in_branch = branch.as_ref().and_then(|open| open.branch.copy_of(&options.cwd));
    if cwd_in_branch.is_some_and(|folder| !folder.is_dir()) {
        options.cwd.clone_from(&options.project);
    }
    let options = &options;
    let surroundings = Surroundings::of(options)?;
    tracing::info!("reading the agent's settings and the user's shell");
    let Resolved { mut launch, mut setup, mut host_network, mut shell } =
        resolve(machine, options, &surroundings.recorded_placement(), UserFiles::MayUpdate)?;
    launch.lineage.branch = branch.as_ref().map(|open| open.branch.to_stored());
    let mut continued = None;
    if let Some(continuation) = &options.continuation {
        let target = continuation::target(machine, continuation, &options.access, &setup)?;
        use_only_targets_key(&mut setup, &target);
        continued = Some((continuation, target));
    }
    if let Surroundings::Boxed { host_listener: Some(listener), .. } = &surroundings {
        launch.network.host_proxy_port = Some(listener.address.port());
    }
    let protection = match surroundings {
        Surroundings::Boxed { .. } => {
            let roots = launch.folders.writable_paths();
            Protection::of_run(machine, &roots, &setup, shell.as_ref()).enforceable()?
        }
        Surroundings::Unboxed(_) => Protection::default(),
    };
    protection.add_to(&mut launch.folders.protected);
    let key_holder = surroundings.key_holder();
    let reach = surroundings.reach(&options.access);
    tracing::info!("gathering keys and logins");
    let secrets = SecretPlan::apply(machine, options, &mut launch, &mut host_network, &setup.keys);
    let mut credentials = Credentials::gather(
        machine,
        &options.access,
        &setup,
        &mut launch,
        key_holder,
        surroundings.host_listener(),
        reporter,
    )?;
    credentials.add_tied(&secrets, &mut launch);
    if let Surroundings::Boxed { host_listener: Some(listener), .. } = &surroundings {
        secrets.lead_commands_to(listener, &mut launch);
    }
    tool_settings::lead_yarn_to_proxy(&mut launch, &secrets.tool_settings);

    // With no box, the home and its dotfiles are only made for the record, and concern nobody now.
    let box_notices = Notices::default();
    for notice in &setup.notices {
        box_notices.note(notice);
    }
    let (mut dotfiles, hooks) = dotfiles::git_config(machine, options, &mut launch, &box_notices);
    let (approvals, inventory) =
        add_host_setup(machine, &secrets.guarding_caches(options), &hooks, &mut launch);
    for (_, value) in launch.host_setup.iter_mut().flat_map(|setup| &mut setup.direnv_variables) {
        *value = credentials.masker.mask_text(&value.lossy()).to_string().into();
    }
    dotfiles.extend(approvals);
    note_writable(machine, options, &launch)?;
    dotfiles.extend(caches::add_persistent_dirs(&mut launch, options.image()));
    tool_settings::merge_into(&mut dotfiles, secrets.home_copies.files);
    if options.agent.kind() == AgentKind::UserShell {
        dotfiles.extend(dotfiles::rc_files(
            shell.as_ref().map(|shell| &*shell.snapshot),
            &credentials.masker,
        ));
    }

    let io = agent_io(&options.output)?;
    let (isolation, known_gaps) = match surroundings {
        Surroundings::Boxed { backend, host_listener } => {
            let grants = Grants::new(context, &options.access, options.ssh_agent.clone(), &launch)?;
            let ssh_settings = secrets.home_copies.for_ssh;
            let ssh_mount =
                dotfiles::ssh_mount(machine, options, ssh_settings, scratch, &credentials.masker)?;
            tool_settings::report_left_out(
                &secrets.tool_settings.left_out,
                machine,
                &options.project,
                reporter,
            );
            for warning in &secrets.warnings {
                reporter.warn(warning);
            }
            let writable = launch.folders.writable_paths();
            let mut after_run = protection.after_run(machine, &writable, &options.watch);
            if let Some(open) = &branch {
                // What changes in the user's own project during a branch run is the user's doing.
                let added = writable.get(open.branch.roots.len()..).unwrap_or_default();
                let of_added = Protection::of_run(machine, added, &setup, shell.as_ref());
                after_run.baseline = of_added.after_run(machine, added, &[]).baseline;
            }
            let sandbox = Box::new(BoxSpec {
                backend,
                pod: None,
                privilege: options.privilege,
                host_listener: host_listener.map(|listener| listener.trusting(&host_network)),
                grants,
                extra_mounts: ssh_mount.into_iter().collect(),
                resources: options.resources,
                after_run,
                etc,
            });
            protection.report(&options.project, reporter);
            warn_of_keys(machine, &options.project, &options.added, reporter);
            box_notices.pass_to(reporter);
            inventory.report(machine, &options.project, reporter);
            (Isolation::Boxed { sandbox, io }, report_shortfalls(&setup, reporter))
        }
        Surroundings::Unboxed(listener) => {
            let folder = RunFolder(scratch.folder("run")?);
            let on_host = resolve_on_host(machine, options, &listener, &folder)?;
            let listener = listener.trusting(&host_network);
            let isolation =
                Isolation::Unboxed { launch: Box::new(on_host.launch), folder, listener, io };
            (isolation, report_shortfalls(&on_host.setup, reporter))
        }
    };
    if let Some(shell) = &mut shell {
        shell.report_problems(Level::Warning, reporter);
        shell.report_left_out(machine, reporter);
    }

    let network = credentials.network(host_network, options.agent, &options.access, &setup, reach);
    let store = options.is_recorded.then(|| Store::open(&machine.store)).transpose()?;
    let provider = match continued {
        Some((continuation, target)) => {
            let provider = provider_source(&target, network, &continuation.run)?;
            continuation::add_history(&mut launch, continuation, target, &credentials.masker)?;
            provider
        }
        None => ProviderSource::new(network),
    };
    let metered = MeteredSource::new(provider, &options.spending, &launch);
    Ok(RunSpec {
        models: splice_if_forked(&launch, Box::new(metered))?,
        launch,
        workspace: branch.map_or(Workspace::InPlace, |open| Workspace::Branch(open.into())),
        home: HomeSource::User { setup: Box::new(setup), dotfiles },
        isolation,
        shell: shell
            .map_or(ShellSource::Off, |shell| ShellSource::live(shell, credentials.keys.clone())),
        credentials,
        pacer: None,
        record: store.map(|store| RecordTarget {
            read_back: ReadBack::Outline,
            store,
            parent: None,
            make_room,
        }),
        known_gaps,
        own_commands: Default::default(),
    })
}

/// From now on, nothing new in what the box can write vouches for a file of the host.
fn note_writable(machine: &Machine, options: &LiveOptions, launch: &Launch) -> Result<(), Error> {
    let mut writable = launch.folders.writable_paths();
    writable.extend(options.host.writable_files.iter().map(|file| &**file));
    writable.retain(|_| options.backend.is_some());
    Ok(Vouching::new(machine, options).note_run(&writable)?)
}

fn open_branch(
    machine: &Machine,
    options: &LiveOptions,
    reporter: &dyn Reporter,
) -> Result<Option<OpenBranch>, Error> {
    let Some(name) = &options.branch else { return Ok(None) };
    let Folders { mut roots, own_git_folder, .. } = folders(machine, options);
    roots.retain(|root| matches!(root.kind, RootKind::Project | RootKind::Git));
    let access = match options.agent.kind() {
        AgentKind::UserShell => runpen_branch::Access::Shell,
        _ => runpen_branch::Access::Agent,
    };
    let is_container = options.image().is_some();
    let sharing =
        if is_container || !options.has_write_journal { Sharing::Never } else { Sharing::Allowed };
    let source = runpen_branch::Source { roots, own_git_folder, sharing };
    let open = runpen_branch::open(machine, name, source, access, reporter)?;
    if is_container && open.branch.base.is_some() {
        return Err(Error::usage(format!(
            "the branch `{name}` is an overlay, which no container can have"
        ))
        .hint("go on with `--box bwrap`, or start another branch"));
    }
    Ok(Some(open))
}

impl Surroundings {
    fn of(options: &LiveOptions) -> Result<Self, Error> {
        let listen = || HostListener::bind(HostListener::ON_LOOPBACK);
        let Some(backend) = options.backend.clone() else { return Ok(Self::Unboxed(listen()?)) };
        let host_listener = (options.access.net == Net::Host).then(listen).transpose()?;
        Ok(Self::Boxed { backend, host_listener })
    }

    fn key_holder(&self) -> KeyHolder {
        match self {
            Self::Boxed { .. } => KeyHolder::Proxy,
            Self::Unboxed(_) => KeyHolder::Agent,
        }
    }

    /// What the proxy lets the agent reach without it being named.
    fn reach(&self, access: &Access) -> Reach {
        match self {
            Self::Boxed { host_listener: None, .. } => access.reach(),
            Self::Boxed { host_listener: Some(_), .. } | Self::Unboxed(_) => Reach::Anywhere,
        }
    }

    fn host_listener(&self) -> Option<&HostListener> {
        match self {
            Self::Boxed { host_listener, .. } => host_listener.as_ref(),
            Self::Unboxed(listener) => Some(listener),
        }
    }

    /// A run with no box is recorded as a box would have had it, since it is replayed in one.
    fn recorded_placement(&self) -> Placement {
        match self {
            Self::Boxed { host_listener: None, .. } => {
                placement::in_box(PermissionPrompts::Skipped)
            }
            Self::Boxed { host_listener: Some(listener), .. } => {
                placement::in_box_on_host_network(listener)
            }
            Self::Unboxed(_) => placement::in_box(PermissionPrompts::Kept),
        }
    }
}

/// The agent as it is started with no box: with its own home and keys, and its shims in `folder`.
fn resolve_on_host(
    machine: &Machine,
    options: &LiveOptions,
    listener: &HostListener,
    folder: &RunFolder,
) -> Result<Resolved, Error> {
    let placement = placement::on_host(listener, folder.clone());
    let mut resolved = resolve(machine, options, &placement, UserFiles::MayUpdate)?;
    if let Ok(built_in) = options.program.strip_prefix(BOX_FOLDER) {
        resolved.launch.program.path = folder.0.join(built_in);
    }
    Ok(resolved)
}

fn agent_io(output: &Output) -> Result<AgentIo, Error> {
    Ok(match output {
        Output::Inherited => AgentIo::Inherited,
        Output::File(file) => AgentIo::Unattended {
            input_of: None,
            output: fs_err::File::create(file)?.into(),
            idle_timeout: UNATTENDED_IDLE_TIMEOUT,
        },
    })
}

/// Reports the warnings of the set-up that the agent is started with, and returns the gaps that it
/// leaves in the record.
fn report_shortfalls(setup: &AgentSetup, reporter: &dyn Reporter) -> Vec<Gap> {
    for warning in &setup.warnings {
        reporter.warn(warning);
    }
    let gap = |name: &String| {
        let message =
            format!("the MCP server `{name}` is not recorded, so a replay would start it");
        Gap::new(GapKind::Mcp, message).hint(
            "have its entry start a program by a bare name other than a shell's, such as `node`, with no prefix",
        )
    };
    setup.unrecorded_servers.iter().map(gap).collect()
}
