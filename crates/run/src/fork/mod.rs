//! A fork: the recorded agent, started afresh on a private copy of a later checkpoint, with the
//! recorded history put into its requests.
//!
//! Invariant: it writes to nothing but its scratch folder and the store, and has only the keys and
//! the network that the user would give a run today.

mod aim;
mod check;
mod start;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use runpen_agents::Endpoint;
use runpen_store::{Event, Launch, Moment, RunWriter, Store};
use runpen_timeline::{Exchange, Timeline};

pub use self::aim::catalogue;
use self::aim::{Aim, aim};
use crate::credentials::Credentials;
use crate::enclosure::Enclosure;
use crate::grants::Grants;
use crate::launch::{self, Resolved};
use crate::recorder::Recorder;
use crate::recording::mask_launch;
use crate::rerun::{LIVE_PATIENCE, check_startable};
use crate::scratch::Scratch;
use crate::session::Session;
use crate::shell::Kits;
use crate::stage::{Stage, Staging, detached, wall_again};
use crate::traffic::{Answers, Catalogues, Forked, Traffic};
use crate::{Error, Machine, Notify, Plan, Recorded, environment};

pub struct ForkWish<'a> {
    pub step: u32,
    /// `NAME` or `PROVIDER/NAME`.
    pub model: Option<&'a str>,
    pub prompt: Option<&'a str>,
    /// Those in runpen's settings.
    pub providers: &'a BTreeMap<String, Endpoint>,
    /// Only its keys, variables, network and ports are used.
    pub plan: &'a Plan,
    pub limits: Limits,
    /// A command line to run in the box afterwards.
    pub check: Option<&'a str>,
    /// The user is at a terminal, and so can type into a fork of a typed session.
    pub may_type: bool,
    /// Otherwise what the agent prints goes to standard error.
    pub has_stdout: bool,
    pub notify: Notify<'a>,
}

#[derive(Clone, Copy, Default)]
pub struct Limits {
    pub steps: Option<u32>,
    pub tokens: Option<u64>,
}

/// The errors that [`fork`] would give before it starts anything.
pub fn check_fork(
    machine: &Machine,
    recorded: &Timeline,
    wish: &ForkWish<'_>,
) -> Result<(), Error> {
    resolve(machine, recorded, wish).map(drop)
}

fn resolve<'a>(
    machine: &Machine,
    recorded: &'a Timeline,
    wish: &ForkWish<'_>,
) -> Result<(&'a Exchange, Resolved, Aim), Error> {
    check_startable(recorded)?;
    let (id, step) = (&recorded.run.summary.id, wish.step);
    let asked = recorded.exchanges.iter().rfind(|it| it.request.step == Some(step));
    let has_files = recorded
        .checkpoints
        .iter()
        .any(|it| it.moment == Moment::Step(step) && !it.trees.is_empty());
    let Some(asked) = asked.filter(|_| has_files) else {
        let lack = if asked.is_some() { "no checkpoint of its files at" } else { "no" };
        return Err(Error::new(format!(
            "run {id} has {lack} step {step}; its last is {}",
            recorded.steps()
        ))
        .hint(format!("runpen show {id}")));
    };
    let today = launch::resolve(machine, wish.plan, &environment::in_box(true))?;
    let aim = aim(machine, recorded, asked, wish, &today.setup)?;
    Ok((asked, today, aim))
}

pub fn fork(
    machine: &Machine,
    recorded: Arc<Timeline>,
    wish: &ForkWish<'_>,
) -> Result<Recorded, Error> {
    let (asked, Resolved { launch: mut today, mut setup, network, .. }, aim) =
        resolve(machine, &recorded, wish)?;
    if let Aim::Elsewhere(destination, key) = &aim {
        // The others are still known, and so masked, but may go nowhere.
        setup.keys.iter_mut().for_each(|it| it.urls.clear());
        setup.keys.extend(key.clone());
        (setup.logins, setup.key_commands) = Default::default();
        setup.base_urls.push(destination.url.clone());
    }
    let credentials =
        Credentials::gather(machine, wish.plan, &setup, &mut today, wish.notify, None)?;
    let (mut notices, mut launch) = (Vec::new(), start::launch(&recorded, &today, wish));
    let wall = wall_again(machine, &recorded, &mut launch, &mut notices)?;
    let (scratch, store) = (Scratch::new(&machine.state)?, Store::open(&machine.store)?);
    // A run that is live, or was killed, has content that only it knows of.
    recorded.run.objects.publish()?;
    let grants = Grants::new(machine, wish.plan, &launch, &scratch)?;
    let writer = Arc::new(store.create_run()?);
    let unstarted = Unstarted(Some(writer.clone()));
    let key = start::aim_at(&mut launch, &recorded, asked, wish, aim, |it| {
        writer.objects().put(&credentials.masker.mask(it))
    })?;
    let staging = Staging {
        machine,
        recorded: &recorded,
        scratch: &scratch,
        objects: writer.objects(),
        step: wish.step,
        is_written: false,
        more_mounts: Vec::new(),
    };
    let Stage { plan, authority, scanners, dot_env, .. } =
        staging.build(&wall, &launch, &mut notices)?;
    notices.drain(..).for_each(|notice| (wish.notify)(&notice));

    let recorder = Recorder::new(Some(writer.clone()), credentials.masker.clone(), scanners);
    begin(&writer, &recorder, &launch, &recorded, wish.step)?;
    let forked = Forked::of(&launch, writer.objects())?
        .map(|it| it.live(key, wish.limits, Catalogues::new(recorded.clone())));

    let answers = Answers::Live(credentials.live(network, wish.plan, &setup, false).into());
    let traffic = Traffic::new(recorder.clone(), recorded.agent, answers, None, forked);
    let kits = || Kits::recorded_at(&recorded, wish.step);
    let stdio = match launch.interactive {
        true => runpen_terminal::inherit(&recorder.on_input())?,
        false => {
            runpen_terminal::detached(detached(&recorded, &launch, &recorder)?, output(wish)?)?
        }
    };
    let session = Session {
        enclosure: Enclosure::Box(wall.clone(), plan.clone()),
        launch: &launch,
        agent: recorded.agent,
        authority: authority.clone(),
        recorder: recorder.clone(),
        traffic: traffic.clone(),
        door: None,
        grants,
        dot_env: dot_env.clone(),
        kits: kits()?,
        stdio,
        patience: (!launch.interactive).then_some(LIVE_PATIENCE),
    };
    let exit = session.run();
    if exit.is_ok() || recorder.has_seen_a_model_call() {
        unstarted.keep();
        recorder.wind_up();
    }
    let exit = exit?;
    if let Some(command) = wish.check {
        let again = check::Again {
            wall,
            plan,
            launch: &launch,
            authority,
            traffic,
            dot_env,
            kits: kits()?,
        };
        check::run(again, command, &scratch, &recorder)?;
    }
    recorder.check(writer.finish(exit));
    notices.extend(recorder.failure());
    notices.extend(credentials.logins.iter().flat_map(|login| login.take_notices()));
    Ok(Recorded { id: Some(writer.id().into()), exit, notices, timeline: None })
}

/// A run that leaves the store again, unless it is kept.
struct Unstarted(Option<Arc<RunWriter>>);

impl Unstarted {
    fn keep(mut self) {
        self.0 = None;
    }
}

impl Drop for Unstarted {
    fn drop(&mut self) {
        self.0.iter().for_each(|run| drop(run.discard()));
    }
}

fn output(wish: &ForkWish<'_>) -> io::Result<OwnedFd> {
    if wish.has_stdout {
        io::stdout().as_fd().try_clone_to_owned()
    } else {
        io::stderr().as_fd().try_clone_to_owned()
    }
}

fn begin(
    run: &RunWriter,
    recorder: &Recorder,
    launch: &Launch,
    parent: &Timeline,
    step: u32,
) -> io::Result<()> {
    let mut stored = launch.clone();
    mask_launch(&mut stored, &recorder.masker);
    run.event(Event::Start(stored.into()))?;
    recorder.checkpoint_now(Moment::Step(0))?;
    let shell = parent.run.records.iter().rev().find_map(|it| match it.event {
        Event::Shell { step: since, kit } if since < step => Some(Event::Shell { step: 0, kit }),
        _ => None,
    });
    shell.into_iter().try_for_each(|it| run.event(it))?;
    run.objects().publish()?;
    run.summarise(|it| it.take_after(&parent.run.summary))
}
