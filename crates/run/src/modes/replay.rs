//! A replay: the recorded agent, started again on a private copy and answered from the recording.
//!
//! Invariant: unless a replay is to go on live, it is given no key and no way to the network, and
//! writes to nothing but its scratch folder. It is recorded like any run, and the two records are compared.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use runpen_host::{Error, ErrorKind, Level, Machine, Notices, Reporter, Scratch, counted};
use runpen_matching::{IgnorePattern, Judgement};
use runpen_sandbox::{Mount, MountSource, ResourceLimits};
use runpen_secrets::Masker;
use runpen_store::{Event, Status, Store};
use runpen_timeline::Timeline;

use crate::auth::credentials::Credentials;
use crate::auth::current_access::CurrentAccess;
use crate::auth::provider_keys::current_provider_keys;
use crate::context::RunContext;
use crate::home::agent_home::HomeSource;
use crate::launch::definition::{ForkPoint, Launch};
use crate::launch::options::{Access, SpendingRules};
use crate::launch::restart::{ChooseFallback, check_restartable, fit_to_today};
use crate::pipeline;
use crate::pipeline::spec::{BoxSpec, Isolation, RunSpec};
use crate::replay::changed_instructions::changed_instructions;
use crate::replay::explain::{explain, list_paths, read_last_words};
use crate::replay::frozen;
use crate::replay::kept_verdict::kept_verdict;
use crate::replay::pacer::{AtParting, ReplayPacer};
use crate::replay::recorded_edits::Effects;
use crate::replay::verdict::{Replayed, judge, throwaway_record};
use crate::session::shell_source::ShellSource;
use crate::session::stdio::{AgentIo, LIVE_IDLE_TIMEOUT};
use crate::traffic::model_source::ModelSource;
use crate::traffic::sources::fallback::FallbackSource;
use crate::traffic::sources::metered::MeteredSource;
use crate::traffic::sources::provider::ProviderSource;
use crate::traffic::sources::recorded::RecordedSource;
use crate::traffic::sources::spliced::splice_if_forked;
use crate::workspace::copy::{CopyPoint, CopySource};
use crate::workspace::source::Workspace;

/// Added to three times the longest silence in the recording, before a replay counts as stalled.
const IDLE_MARGIN: Duration = Duration::from_secs(60);

/// What the user asks of a replay.
#[derive(Clone, Copy, Default)]
pub struct ReplayOptions<'a> {
    /// Commands are answered from the record, and not run.
    pub is_frozen: bool,
    /// The access and the caps with which the replay goes on live, where the recording has no answer.
    pub loose: Option<(&'a Access, &'a SpendingRules)>,
    /// How long nothing may happen, in place of a time that is worked out from the recording.
    pub idle_timeout: Option<Duration>,
    pub resources: ResourceLimits,
    /// The box to use where bubblewrap does not work.
    pub fallback: Option<ChooseFallback>,
    /// What the user takes out of texts before they are compared.
    pub ignored: &'a [IgnorePattern],
    /// Finds the keys that must stay out of the stored verdict. With `None`, they are the agent's own.
    pub known_keys: Option<fn(&Machine, &Timeline) -> Masker>,
}

/// Replays `recorded`, and judges whether the agent did the same again.
pub fn replay(
    machine: &Machine,
    recorded: Arc<Timeline>,
    options: ReplayOptions<'_>,
    reporter: &dyn Reporter,
) -> Result<Replayed, Error> {
    check_replayable(&recorded, options)?;
    let scratch = Scratch::new(&machine.state)?;
    let notes = ReplayNotes { user: reporter, notes: Notices::default() };
    let context = RunContext { machine, scratch: &scratch, reporter: &notes };
    let output = scratch.folder("output")?.join("agent");
    let (spec, pacer) = describe(context, &recorded, options, &output, reporter)?;
    let ended = pipeline::run(context, spec)?;

    let (replayed, mut judgement) =
        judge(&recorded, ended.record.as_ref(), options.ignored, &scratch)?;
    let mut notes = notes.notes.take();
    if pacer.may_go_live && pacer.has_parted() {
        keep_verdict(machine, &recorded, &judgement, options);
        return Ok(Replayed { judgement, live_run: Some(ended.into()), notes });
    }
    // A loose replay that never went live is no run of its own.
    if pacer.may_go_live
        && let Some(record) = &ended.record
    {
        record.writer.discard()?;
    }
    let mut printed = read_last_words(&output)?;
    printed.extend(pacer.screen.get().into_iter().flatten());
    notes.extend(explain(&recorded, replayed, &mut judgement, &printed, options.is_frozen)?);
    if let Some(paths) = list_paths(changed_instructions(machine, &recorded, 0).iter()) {
        notes.push(format!(
            "today's instructions differ from the recorded ones, which the replay used: {paths}; to try the project's, use `runpen fork {} --from 1 --with PATH`",
            recorded.id()
        ));
    }
    if !options.ignored.is_empty() {
        notes.push(format!(
            "any text that matches {} of yours was not compared",
            counted(options.ignored.len(), "pattern")
        ));
    }
    keep_verdict(machine, &recorded, &judgement, options);
    Ok(Replayed { judgement, live_run: None, notes })
}

/// The verdict is kept only for the viewer, so a store that cannot be written is no failure.
fn keep_verdict(
    machine: &Machine,
    recorded: &Timeline,
    judgement: &Judgement,
    options: ReplayOptions<'_>,
) {
    let known_keys = options.known_keys.unwrap_or(current_provider_keys);
    let mut verdict = kept_verdict(judgement, || known_keys(machine, recorded));
    verdict["frozen"] = options.is_frozen.into();
    if let Ok(store) = Store::open(&machine.store) {
        let _ = store.keep_verdict(recorded.id(), &verdict);
    }
}

/// Keeps the notes of a replay for its report, and passes everything else on to the user.
struct ReplayNotes<'a> {
    user: &'a dyn Reporter,
    notes: Notices,
}

impl Reporter for ReplayNotes<'_> {
    fn report(&self, level: Level, message: &str) {
        match level {
            Level::Note => self.notes.note(message),
            Level::Progress | Level::Warning | Level::Finding => self.user.report(level, message),
        }
    }
}

/// The agent prints to the file `output`. `user` hears at once of a problem with today's keys.
fn describe(
    context: RunContext<'_>,
    recorded: &Arc<Timeline>,
    options: ReplayOptions<'_>,
    output: &Path,
    user: &dyn Reporter,
) -> Result<(RunSpec<'static>, Arc<ReplayPacer>), Error> {
    let RunContext { machine, scratch, reporter } = context;
    let (mut launch, backend) = fit_to_today(
        machine,
        Launch::from_stored(recorded)?,
        recorded.project(),
        options.fallback,
        reporter,
    )?;
    let mut sandbox = BoxSpec::closed(backend, options.resources);

    let effects = Effects::new(recorded, options.is_frozen)?;
    if let Some(paths) = list_paths(effects.outside_paths().iter()) {
        reporter.note(&format!(
            "changed from outside the run, and so put in from the recording: {paths}"
        ));
    }
    let copy = CopySource {
        recorded: recorded.clone(),
        point: CopyPoint::Step(0),
        from_today: Default::default(),
        is_written_by_host: !effects.is_empty(),
    };
    let frozen_outputs = options.is_frozen.then(|| scratch.folder("frozen")).transpose()?;
    if let Some(folder) = &frozen_outputs {
        sandbox
            .extra_mounts
            .push(Mount::new(frozen::IN_BOX, MountSource::ReadOnly(folder.clone())));
    }
    let at_parting = if options.loose.is_some() { AtParting::GoLive } else { AtParting::Stop };
    let pacer = ReplayPacer::new(recorded, effects, frozen_outputs, at_parting);

    let from_recording = RecordedSource::new(pacer.clone())?;
    let mut record = throwaway_record(recorded, scratch)?;
    let (credentials, models, idle_margin): (_, Box<dyn ModelSource>, _) = match options.loose {
        None => (Credentials::default(), Box::new(from_recording), IDLE_MARGIN),
        Some((access, spending)) => {
            let mut today = CurrentAccess::resolve(machine, recorded, access)?;
            let (credentials, network) = today.connect(machine, user)?;
            launch.network.use_gateway_of(&today.launch.network);
            today.secrets.give_placeholders(&mut launch);
            // A run that goes on live is kept.
            record.store = Store::open(&machine.store)?;
            let live = match launch.lineage.fork {
                Some(ForkPoint { destination: None, .. }) => ProviderSource::fitting(network),
                _ => ProviderSource::new(network),
            };
            let live = MeteredSource::new(live, spending, &launch);
            let models = FallbackSource { recorded: from_recording, live };
            (credentials, Box::new(models), LIVE_IDLE_TIMEOUT)
        }
    };
    let io = AgentIo::Unattended {
        input_of: Some(recorded.clone()),
        output: fs_err::File::create(output)?.into(),
        idle_timeout: options.idle_timeout.unwrap_or(idle_margin + longest_silence(recorded) * 3),
    };
    let spec = RunSpec {
        models: splice_if_forked(&launch, models)?,
        launch,
        workspace: Workspace::Copy(copy),
        home: HomeSource::Recorded(recorded.clone()),
        isolation: Isolation::Boxed { sandbox: Box::new(sandbox), io },
        credentials,
        shell: ShellSource::replayed(recorded)?,
        pacer: Some(pacer.clone()),
        record: Some(record),
        known_gaps: Vec::new(),
        own_commands: Default::default(),
    };
    Ok((spec, pacer))
}

/// The longest time between two events, apart from the waits for the user to type.
fn longest_silence(recorded: &Timeline) -> Duration {
    let silences =
        recorded.record.records.array_windows().filter_map(|[before, after]| match after.event {
            Event::Keystrokes { .. } | Event::Screen { .. } => None,
            _ => Some(after.at_us.saturating_sub(before.at_us)),
        });
    Duration::from_micros(silences.max().unwrap_or(0))
}

fn check_replayable(recorded: &Timeline, options: ReplayOptions<'_>) -> Result<(), Error> {
    let id = recorded.id();
    let launch = &recorded.launch;
    let refuse = |kind, reason: &str| {
        Err(Error::new(kind, format!("run {id} {reason}"))
            .hint(format!("to read it: `runpen show {id}`")))
    };
    match recorded.record.status {
        Status::Running => return refuse(ErrorKind::Busy, "is still going"),
        Status::Interrupted => {
            return refuse(
                ErrorKind::Usage,
                "was interrupted, so there is no end to compare a replay with",
            );
        }
        Status::Finished => {}
    }
    if launch.interactive && launch.container.is_some() && !recorded.agent.is_known() {
        return refuse(ErrorKind::Usage, "was a shell in a container, whose keys are not recorded");
    }
    check_restartable(recorded)?;
    if launch.fork.is_some() && options.loose.is_some() {
        return Err(Error::usage("a fork or a resumed run cannot be replayed with `--loose`")
            .hint(format!("go on from one of its steps: `runpen fork {id} --from N`")));
    }
    Ok(())
}
