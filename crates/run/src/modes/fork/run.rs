//! Checks a fork's options, and describes the run.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use runpen_cost::{Call, Cap, Stop, StopCause};
use runpen_host::{Error, Machine, Reporter, Scratch};
use runpen_store::{Moment, Store};
use runpen_timeline::{Exchange, Timeline};

use crate::auth::current_access::CurrentAccess;
use crate::context::RunContext;
use crate::home::agent_home::HomeSource;
use crate::launch::definition::Launch;
use crate::launch::options::SpendingRules;
use crate::launch::restart::{check_restartable, restart};
use crate::modes::fork::options::{ForkOptions, ForkOutput, ModelOptions};
use crate::modes::fork::provider::{provider_source, use_only_targets_key};
use crate::modes::fork::start;
use crate::modes::fork::target::{Target, choose_target, offers_tools};
use crate::pipeline;
use crate::pipeline::run::Finished;
use crate::pipeline::spec::{BoxSpec, Isolation, RunSpec};
use crate::record::recording::RecordTarget;
use crate::session::grants::Grants;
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
    Ok(pipeline::run(context, describe(context, &parent, options)?)?.into())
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

    let (mut launch, backend) = restart(machine, parent, reporter)?;
    start::add_current_access(&mut launch, &today.launch, options);
    today.secrets.give_placeholders(&mut launch);
    start::set_fork_point(&mut launch, parent, exchange, options, target, &credentials.masker)?;
    if launch.lineage.imported.is_none() {
        let protection = Protection::of(machine, &launch.folders.writable_paths());
        protection.report(launch.folders.project(), reporter);
        protection.add_to(&mut launch.folders.protected);
    }
    let sandbox = BoxSpec {
        grants: Grants::new(context, options.access, None, &launch)?,
        ..BoxSpec::closed(backend, options.resources)
    };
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
            is_written_by_host: false,
        }),
        home: HomeSource::Recorded(parent.clone()),
        isolation: Isolation::Boxed { sandbox: Box::new(sandbox), io },
        credentials,
        shell: ShellSource::forked(parent, options.step)?,
        pacer: None,
        record: Some(RecordTarget {
            store,
            parent: Some(parent.record.summary.clone()),
            make_room: None,
        }),
        known_gaps: Vec::new(),
        check: options.check.map(str::to_owned),
    })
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
