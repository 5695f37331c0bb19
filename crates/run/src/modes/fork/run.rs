//! Checks a fork's options, and describes the run.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use runpen_checkpoint::TodaysFiles;
use runpen_cost::{Call, Cap, Stop, StopCause};
use runpen_guest::RunFolder;
use runpen_host::{Error, Machine, Reporter, Scratch};
use runpen_pod::Pod;
use runpen_secrets::Masker;
use runpen_store::{Moment, Store};
use runpen_timeline::{Exchange, Timeline};

use crate::auth::current_access::CurrentAccess;
use crate::context::RunContext;
use crate::home::agent_home::HomeSource;
use crate::launch::definition::Launch;
use crate::launch::in_image::{fit_to_pod, keep_only_agents_mounts};
use crate::launch::options::SpendingRules;
use crate::launch::restart::{check_restartable, fit_to_today};
use crate::modes::check::CheckResult;
use crate::modes::fork::options::{ForkOptions, ForkOutput, ModelOptions};
use crate::modes::fork::provider::{provider_source, use_only_targets_key};
use crate::modes::fork::target::{Target, choose_target, offers_tools};
use crate::modes::fork::{start, variant};
use crate::pipeline;
use crate::pipeline::check::launch_for_check;
use crate::pipeline::run::Finished;
use crate::pipeline::spec::{BoxSpec, Isolation, OwnCommands, RunSpec};
use crate::record::recording::{ReadBack, RecordTarget};
use crate::session::grants::Grants;
use crate::session::output_end::OutputEnd;
use crate::session::shell_source::ShellSource;
use crate::session::stdio::{AgentIo, LIVE_IDLE_TIMEOUT};
use crate::traffic::sources::metered::MeteredSource;
use crate::traffic::sources::spliced::splice_if_forked;
use crate::trusted::protection::Protection;
use crate::workspace::copy::{CopyPoint, CopySource};
use crate::workspace::source::Workspace;

/// Goes on from a step of `parent`, and returns once the agent and any check have ended.
pub fn fork(
    machine: &Machine,
    parent: Arc<Timeline>,
    options: &ForkOptions<'_>,
    reporter: &dyn Reporter,
) -> Result<Finished, Error> {
    let scratch = Scratch::new(&machine.state)?;
    let context = RunContext { machine, scratch: &scratch, reporter };
    let finished = Finished::from(pipeline::run(context, describe(context, &parent, options)?)?);
    let store = Store::open(&machine.store)?;
    if let Some(id) = finished.id.as_ref().filter(|_| store.is_trusted(parent.id())) {
        store.mark_trusted(id)?;
    }
    Ok(finished)
}

/// Runs the set-up and the check of such a fork with no agent between them, and leaves no record.
pub fn check_at_start(
    machine: &Machine,
    parent: Arc<Timeline>,
    options: &ForkOptions<'_>,
    reporter: &dyn Reporter,
) -> Result<CheckResult, Error> {
    let scratch = Scratch::new(&machine.state)?;
    let context = RunContext { machine, scratch: &scratch, reporter };
    let options = &ForkOptions { with: options.check_files, comparison: None, ..*options };
    let mut spec = describe(context, &parent, options)?;
    let command = spec.own_commands.check.take().unwrap_or_default();
    spec.launch = launch_for_check(&spec.launch, &RunFolder::in_box(), &command);
    spec.record = None;
    let (output_end, output) = OutputEnd::open()?;
    if let Isolation::Boxed { io, .. } = &mut spec.isolation {
        *io = AgentIo::Unattended { input_of: None, output, idle_timeout: LIVE_IDLE_TIMEOUT };
    }
    let exit = pipeline::run(context, spec)?.exit;
    Ok(CheckResult { exit, output: output_end.take() })
}

/// Returns the errors that [`fork`] would, before it starts anything.
pub fn check_fork(
    machine: &Machine,
    parent: &Timeline,
    options: &ForkOptions<'_>,
) -> Result<(), Error> {
    CheckedFork::new(machine, parent, options).map(drop)
}

/// What is known of a fork once its options have been checked.
struct CheckedFork<'a> {
    /// The parent's exchange from which the fork goes on.
    exchange: &'a Exchange,
    today: CurrentAccess<'a>,
    target: Target,
}

impl<'a> CheckedFork<'a> {
    fn new(
        machine: &Machine,
        parent: &'a Timeline,
        options: &ForkOptions<'a>,
    ) -> Result<Self, Error> {
        check_restartable(parent)?;
        let exchange = exchange_at(parent, options.step)?;
        variant::check_paths(parent, options)?;
        match (options.cluster, options.agent) {
            (Some(cluster), _) => {
                fit_to_pod(&mut Launch::from_stored(parent)?, &cluster.image(), options.agent)?
            }
            // With no bubblewrap the fork goes to a container, whose image has the program.
            (None, Some(program))
                if parent.launch.container.is_none()
                    && runpen_sandbox::usable_bubblewrap(machine, &[parent.project()]).is_ok() =>
            {
                drop(variant::find_agent(machine, program)?)
            }
            (None, _) => {}
        }
        let today = CurrentAccess::resolve(machine, parent, options.access)?;
        start::whole_request(parent, exchange)?;
        let ForkOptions { model, providers, access, .. } = *options;
        let model_options = ModelOptions { model, providers, access };
        let target = choose_target(machine, parent, exchange, &model_options, &today.setup)?;
        check_price(parent, &target, options.spending)?;
        Ok(Self { exchange, today, target })
    }
}

/// Fails for a cap on the cost of another provider's model that has no price. At its own provider an
/// agent may know a model by a nickname, so there only its first call can tell.
fn check_price(parent: &Timeline, target: &Target, spending: &SpendingRules) -> Result<(), Error> {
    let Target::OtherProvider { destination, .. } = target else { return Ok(()) };
    let Some(dollars) = spending.caps.dollars else { return Ok(()) };
    let pricing = spending.pricing.for_agent(&parent.launch.agent, Some(destination));
    let call = Call::new(&destination.url, Some(&destination.model), destination.dialect);
    if pricing.price_of(&call, 0).is_some() {
        return Ok(());
    }
    let cause = StopCause::NoPrice(format!("{}/{}", destination.provider, destination.model));
    Stop { cap: Cap::Dollars(dollars), cause }.error().map_or(Ok(()), Err)
}

/// The exchange of `step`, if the parent has both that and the files to go with it.
fn exchange_at(parent: &Timeline, step: u32) -> Result<&Exchange, Error> {
    let exchange = parent.exchanges.iter().rfind(|exchange| exchange.request.step == Some(step));
    let mut checkpoints = parent.checkpoints.iter();
    let has_files = checkpoints
        .any(|checkpoint| checkpoint.moment == Moment::Step(step) && !checkpoint.trees.is_empty());
    let lack = match exchange {
        Some(exchange) if has_files => return Ok(exchange),
        Some(_) => "no checkpoint of its files at",
        None => "no",
    };
    let id = parent.id();
    let message = format!("run {id} has {lack} step {step}; its last is {}", parent.steps());
    Err(Error::not_found(message).hint(format!("runpen show {id}")))
}

fn describe(
    context: RunContext<'_>,
    parent: &Arc<Timeline>,
    options: &ForkOptions<'_>,
) -> Result<RunSpec<'static>, Error> {
    let RunContext { machine, reporter, .. } = context;
    let CheckedFork { exchange, mut today, target } = CheckedFork::new(machine, parent, options)?;
    if options.prompt.is_some() {
        warn_of_side_request(parent, exchange, reporter);
    }
    use_only_targets_key(&mut today.setup, &target);
    let (credentials, network) = today.connect(machine, reporter)?;
    let provider = provider_source(&target, network, parent)?;

    variant::note_old_instructions(machine, parent, options, reporter);
    let (mut launch, sandbox) = launch_and_box(context, parent, options, &credentials.keys)?;
    if launch.is_in_pod() {
        keep_only_agents_mounts(&mut launch, &today.setup);
    }
    start::add_current_access(&mut launch, &today.launch, options);
    today.secrets.give_placeholders(&mut launch);
    start::set_fork_point(&mut launch, parent, exchange, options, target, &credentials.masker)?;
    if launch.lineage.imported.is_none() && !launch.is_in_pod() {
        let protection = Protection::of(machine, &launch.folders.writable_paths());
        protection.report(launch.folders.project(), reporter);
        protection.add_to(&mut launch.folders.protected);
    }
    let sandbox =
        BoxSpec { grants: Grants::new(context, options.access, None, &launch)?, ..sandbox };
    let io = agent_io(&launch, parent, options.output)?;
    let store = Store::open(&machine.store)?;
    // A parent that is live, or was killed, has content that only it knows of.
    parent.record.objects.publish()?;
    let metered = MeteredSource::new(provider, options.spending, &launch);
    Ok(RunSpec {
        models: splice_if_forked(&launch, Box::new(metered))?,
        launch,
        workspace: Workspace::Copy(CopySource {
            recorded: parent.clone(),
            point: CopyPoint::Step(options.step),
            from_today: TodaysFiles::clone(options.with),
            is_written_by_host: false,
        }),
        home: HomeSource::Recorded(parent.clone()),
        isolation: Isolation::Boxed { sandbox: Box::new(sandbox), io },
        credentials,
        shell: ShellSource::forked(parent, options.step)?,
        pacer: None,
        record: Some(RecordTarget {
            read_back: ReadBack::Whole,
            store,
            parent: Some(parent.record.summary.clone()),
            make_room: None,
        }),
        known_gaps: Vec::from_iter(options.cluster.and_then(|cluster| cluster.network_gap())),
        own_commands: OwnCommands {
            setup: options.setup.map(str::to_owned),
            check: options.check.map(str::to_owned),
            check_files: options.check_files.clone(),
        },
    })
}

/// The parent's launch, fitted to this machine or to a pod. `keys` masks the provider keys.
fn launch_and_box(
    RunContext { machine, reporter, .. }: RunContext<'_>,
    parent: &Timeline,
    options: &ForkOptions<'_>,
    keys: &Arc<Masker>,
) -> Result<(Launch, BoxSpec), Error> {
    let mut launch = Launch::from_stored(parent)?;
    if let Some(cluster) = options.cluster {
        fit_to_pod(&mut launch, &cluster.image(), options.agent)?;
        let pod = Arc::new(Pod::new(cluster.clone(), keys.clone()));
        // A pod has the limits that the suite gives it.
        return Ok((
            launch,
            BoxSpec { pod: Some(pod.clone()), ..BoxSpec::closed(pod, Default::default()) },
        ));
    }
    let (mut launch, backend) =
        fit_to_today(machine, launch, parent.project(), Some(options.fallback), reporter)?;
    if let Some(program) = options.agent {
        launch.program.path = match backend.image() {
            Some(image) if program.is_relative() => image.find(program).unwrap_or(program.into()),
            Some(_) => program.into(),
            None => variant::find_agent(machine, program)?,
        };
    }
    Ok((launch, BoxSpec::closed(backend, options.resources)))
}

/// Warns if a prompt for `exchange` would go into a request such as one for a title.
fn warn_of_side_request(parent: &Timeline, exchange: &Exchange, reporter: &dyn Reporter) {
    let mut later =
        parent.exchanges.iter().filter(|other| other.request.step > exchange.request.step);
    if !offers_tools(parent, exchange)
        && let Some(work) = later.find(|other| offers_tools(parent, other))
    {
        reporter.warn(&format!(
            "this step's request offers no tools, and only it gets your prompt; for the work, fork `--from {}`",
            work.request.step.unwrap_or_default()
        ));
    }
}

fn agent_io(launch: &Launch, parent: &Arc<Timeline>, output: ForkOutput) -> io::Result<AgentIo> {
    if launch.terminal.is_interactive {
        return Ok(AgentIo::Inherited);
    }
    let output = match output {
        ForkOutput::Terminal | ForkOutput::Stdout => io::stdout().as_fd().try_clone_to_owned()?,
        ForkOutput::Stderr => io::stderr().as_fd().try_clone_to_owned()?,
    };
    Ok(AgentIo::Unattended {
        input_of: Some(parent.clone()),
        output,
        idle_timeout: LIVE_IDLE_TIMEOUT,
    })
}
