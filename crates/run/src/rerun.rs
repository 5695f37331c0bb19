//! A replay: the recorded agent, started again on a private copy and answered from the recording.
//!
//! Invariant: unless it is to go on live, it is given no key and no way to the network, and writes
//! to nothing but its scratch folder. It is recorded like any run, and the two records are compared.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use runpen_replay::{Judgement, judge};
use runpen_sandbox::{Mount, Source};
use runpen_secrets::Masker;
use runpen_snapshot::Scanner;
use runpen_store::{Event, Exit, Launch, Moment, RunWriter, Status, Store};
use runpen_terminal::Tap;
use runpen_timeline::Timeline;

use crate::credentials::Credentials;
use crate::effects::Effects;
use crate::enclosure::Enclosure;
use crate::explain::{explain, named};
use crate::guide::Guide;
use crate::recorder::Recorder;
use crate::scratch::Scratch;
use crate::session::Session;
use crate::shell::Kits;
use crate::stage::{Stage, Staging, detached, wall_again};
use crate::traffic::{Answers, Forked, Live, Recorded, Traffic};
use crate::typist::Typist;
use crate::{Error, Machine, Notify, Plan, environment, frozen, launch};

/// Added to three times the longest silence in the recording, before a replay counts as stalled.
const PATIENCE: Duration = Duration::from_secs(60);
/// A live model, or a command that it asks for, may take this long.
pub const LIVE_PATIENCE: Duration = Duration::from_secs(900);
const PROGRESS_EVERY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct ReplayWish<'a> {
    /// Commands are answered from the record, and not run.
    pub is_frozen: bool,
    /// Where the recording has no answer, go on with this plan's keys and network.
    pub loose: Option<&'a Plan>,
    /// In place of the usual time for which nothing may happen.
    pub patience: Option<Duration>,
    pub progress: Notify<'a>,
}

impl Default for ReplayWish<'_> {
    fn default() -> Self {
        Self { is_frozen: false, loose: None, patience: None, progress: &|_| {} }
    }
}

pub struct Replayed {
    pub judgement: Judgement,
    /// If it went on live, the new run.
    pub live: Option<String>,
    /// What may explain a difference.
    pub notices: Vec<String>,
}

pub fn replay(
    machine: &Machine,
    recorded: Arc<Timeline>,
    wish: ReplayWish<'_>,
) -> Result<Replayed, Error> {
    check_replayable(&recorded)?;
    if recorded.launch.fork.is_some() && wish.loose.is_some() {
        let id = &recorded.run.summary.id;
        return Err(Error::new("a fork cannot be replayed with `--loose`")
            .hint(format!("go on from one of its steps: `runpen fork {id} --from N`")));
    }
    let mut launch =
        Launch { parent: Some(recorded.run.summary.id.clone()), ..recorded.launch.clone() };
    let mut notices = Vec::new();
    let wall = wall_again(machine, &recorded, &mut launch, &mut notices)?;
    let scratch = Scratch::new(&machine.state)?;
    let (masker, live) =
        wish.loose.map(|plan| way_out(machine, plan, wish.progress)).transpose()?.unzip();

    let replay = Replay::new(
        &recorded,
        &scratch,
        live.as_ref().map(|_| Store::open(&machine.store)).transpose()?,
    )?;
    let mut effects = Effects::new(&recorded, wish.is_frozen)?;
    notices.extend(
        named(effects.outside_paths().iter()).map(|it| {
            format!("changed from outside the run, and so put in from the recording: {it}")
        }),
    );
    let outputs = wish.is_frozen.then(|| scratch.folder("frozen")).transpose()?;
    let more_mounts =
        outputs.iter().map(|it| Mount::new(frozen::IN_BOX, Source::ReadOnly(it.clone()))).collect();
    let staging = Staging {
        machine,
        recorded: &recorded,
        scratch: &scratch,
        objects: replay.run.objects(),
        step: 0,
        is_written: !effects.is_empty(),
        more_mounts,
    };
    let Stage { plan, authority, scanners, copies, dot_env } =
        staging.build(&wall, &launch, &mut notices)?;
    effects.copies = copies;
    let (guide, least) = (
        Guide::new(&recorded, effects, outputs),
        if live.is_some() { LIVE_PATIENCE } else { PATIENCE },
    );
    let (recorder, traffic) =
        replay.begin(&launch, scanners, guide.clone(), masker.unwrap_or_default(), live)?;
    guide.effects.after(Moment::Step(0));

    let output = scratch.folder("output")?.join("agent");
    let stdio = runpen_terminal::detached(
        detached(&recorded, &launch, &recorder)?,
        fs_err::File::create(&output)?,
    )?;
    let screen = stdio.0.pty.as_ref().map(|pty| pty.tapper()());
    let keyboard = stdio.0.pty.as_ref().filter(|_| launch.interactive).map(|pty| pty.keyboard());
    let session = Session {
        enclosure: Enclosure::Box(wall, plan),
        launch: &launch,
        agent: recorded.agent,
        authority,
        recorder: recorder.clone(),
        traffic,
        door: None,
        grants: Default::default(),
        dot_env,
        kits: Kits::recorded(&recorded)?,
        stdio,
        patience: Some(wish.patience.unwrap_or(least + longest_silence(&recorded) * 3)),
    };
    // The modes of new files depend on it.
    let own_umask = rustix::process::umask(rustix::fs::Mode::from_raw_mode(launch.umask as _));
    let (is_over, progress) = (AtomicBool::new(false), wish.progress);
    let exit = std::thread::scope(|scope| {
        if let Some((keyboard, screen)) = keyboard.zip(screen.as_ref()) {
            let typist =
                Typist { guide: &guide, recorder: &recorder, keyboard, screen, is_over: &is_over };
            scope.spawn(move || typist.type_all());
        }
        let showing =
            scope.spawn(|| show_progress(&recorder, recorded.steps(), &is_over, progress));
        let exit = session.run();
        is_over.store(true, Ordering::Relaxed);
        showing.thread().unpark();
        exit
    });
    rustix::process::umask(own_umask);
    let kept = wish.loose.map(|_| replay.run.clone());
    let (replayed, mut judgement) = replay.judge(&recorder, exit?)?;
    let said = [fs_err::read(&output)?, screen.map(Tap::finish).unwrap_or_default()].concat();
    let live = match kept {
        Some(run) if guide.has_parted() => Some(run.id().to_owned()),
        kept => kept.map(|run| run.discard()).transpose().map(|_| None)?,
    };
    if live.is_none() {
        notices.extend(explain(&recorded, &replayed, &mut judgement, &said, wish.is_frozen)?);
    }
    Ok(Replayed { judgement, live, notices })
}

/// Today's keys and network. Placeholders are the same in every run, so they fit the recorded agent.
fn way_out(
    machine: &Machine,
    plan: &Plan,
    notify: Notify<'_>,
) -> Result<(Arc<Masker>, Live), Error> {
    let mut today = launch::resolve(machine, plan, &environment::in_box(true))?;
    let credentials =
        Credentials::gather(machine, plan, &today.setup, &mut today.launch, notify, None)?;
    Ok((credentials.masker.clone(), credentials.live(today.network, plan, &today.setup, false)))
}

/// Less the time for which the user typed nothing.
fn longest_silence(recorded: &Timeline) -> Duration {
    let pairs = recorded
        .run
        .records
        .windows(2)
        .filter(|pair| !matches!(pair[1].event, Event::Keys { .. } | Event::Screen { .. }));
    Duration::from_micros(
        pairs.map(|pair| pair[1].at_us.saturating_sub(pair[0].at_us)).max().unwrap_or(0),
    )
}

fn show_progress(recorder: &Recorder, steps: u32, is_over: &AtomicBool, progress: Notify<'_>) {
    let mut last = Instant::now();
    while !is_over.load(Ordering::Relaxed) {
        std::thread::park_timeout(PROGRESS_EVERY);
        if last.elapsed() >= PROGRESS_EVERY && !is_over.load(Ordering::Relaxed) {
            progress(&format!("replaying: step {} of {steps}", recorder.step()));
            last = Instant::now();
        }
    }
}

/// A replay's own record, in a store that goes with its scratch folder unless it is given a lasting one.
pub(crate) struct Replay<'a> {
    recorded: &'a Arc<Timeline>,
    scratch: &'a Scratch,
    store: Store,
    run: Arc<RunWriter>,
}

impl<'a> Replay<'a> {
    pub fn new(
        recorded: &'a Arc<Timeline>,
        scratch: &'a Scratch,
        lasting: Option<Store>,
    ) -> io::Result<Self> {
        let store = lasting
            .unwrap_or(Store::on_top_of(recorded.run.objects.clone(), &scratch.folder("store")?));
        Ok(Self { recorded, scratch, run: Arc::new(store.create_run()?), store })
    }

    pub fn begin(
        &self,
        launch: &Launch,
        scanners: Vec<Scanner>,
        guide: Arc<Guide>,
        masker: Arc<Masker>,
        live: Option<Live>,
    ) -> io::Result<(Arc<Recorder>, Arc<Traffic>)> {
        let (recorder, own) =
            (Recorder::new(Some(self.run.clone()), masker, scanners), &self.recorded.run.summary);
        self.run.event(Event::Start(Box::new(launch.clone())))?;
        recorder.checkpoint_now(Moment::Step(0))?;
        let shells =
            self.recorded.run.records.iter().filter(|it| matches!(it.event, Event::Shell { .. }));
        shells.for_each(|it| recorder.event(it.event.clone()));
        self.run.summarise(|it| it.take_after(own))?;
        let forked = Forked::of(launch, &self.recorded.run.objects)?;
        let answers = Answers::Recorded(Box::new(Recorded::new(guide)?));
        Ok((recorder.clone(), Traffic::new(recorder, self.recorded.agent, answers, live, forked)))
    }

    pub fn judge(self, recorder: &Recorder, exit: Exit) -> Result<(Timeline, Judgement), Error> {
        recorder.wind_up();
        self.run.finish(exit)?;
        let replayed = Timeline::new(self.store.open_run(self.run.id())?)?;
        let failed_checkpoint = replayed.gaps().into_iter().find(|gap| gap.kind == "checkpoint");
        // Without a whole record of the replay, no verdict would be true.
        if let Some(why) = recorder.failure().or(failed_checkpoint.map(|gap| gap.message)) {
            return Err(Error::new(format!("the replay cannot be judged: {why}")));
        }
        let judgement = judge(self.recorded, &replayed, &self.scratch.folder("git")?)?;
        Ok((replayed, judgement))
    }
}

fn check_replayable(recorded: &Timeline) -> Result<(), Error> {
    let id = &recorded.run.summary.id;
    let refuse = |why: &str| {
        Err(Error::new(format!("run {id} {why}")).hint(format!("to read it: `runpen show {id}`")))
    };
    match recorded.run.status {
        Status::Running => refuse("is still going"),
        Status::Interrupted => {
            refuse("was interrupted, so there is no end to compare a replay with")
        }
        Status::Finished
            if recorded.launch.interactive
                && recorded.launch.container.is_some()
                && !recorded.agent.is_named() =>
        {
            refuse("was a shell in a container, whose keys are not recorded")
        }
        Status::Finished => check_startable(recorded),
    }
}

pub fn check_startable(recorded: &Timeline) -> Result<(), Error> {
    let id = &recorded.run.summary.id;
    if recorded.launch.imported == Some(runpen_store::Import::OrcaReplay) {
        return Err(Error::new(format!(
            "run {id} is OrcaReplay's, and lacks what runpen needs to start it again"
        ))
        .hint(format!("to read it: `runpen show {id}`")));
    }
    match recorded.agent.name() == runpen_agents::ATTACHED.name() {
        true => Err(Error::new(format!(
            "runpen did not start the agent of run {id}, so it cannot start it again"
        ))
        .hint(format!("serve the recording to it: `runpen attach --replay {id}`"))),
        false => Ok(()),
    }
}
