//! A replay: the recorded agent, started again on a private copy and answered from the recording.
//!
//! Invariant: it is given no key and no way to the network, and writes to nothing but its scratch
//! folder. It is recorded there like any run, and the two records are compared.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use runpen_ca::Authority;
use runpen_files::Dir;
use runpen_inbox::BOX_FOLDER;
use runpen_replay::{Judgement, judge};
use runpen_sandbox::{Mount, Source, find_program};
use runpen_snapshot::{Overlay, PrivateCopy, Reason, Scanner, restore};
use runpen_store::{
    Event, Exit, Hash, Launch, Moment, Objects, RootKind, RunWriter, Status, Stdin, Store,
};
use runpen_terminal::{Detached, StdinKind, Tap};
use runpen_timeline::Timeline;

use crate::dot_env::ProjectEnv;
use crate::enclosure::Enclosure;
use crate::explain::explain;
use crate::layout::How;
use crate::lending::lend;
use crate::recorder::Recorder;
use crate::scratch::Scratch;
use crate::session::Session;
use crate::shell::Kits;
use crate::traffic::{Answers, Recorded, Traffic};
use crate::wall::Wall;
use crate::{Container, Error, Machine, caches, layout};

/// Added to three times the longest silence in the recording, before a replay counts as stalled.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Replayed {
    pub judgement: Judgement,
    /// What may explain a difference.
    pub notices: Vec<String>,
}

pub fn replay(machine: &Machine, recorded: Arc<Timeline>) -> Result<Replayed, Error> {
    check_replayable(&recorded)?;
    let mut launch = recorded.launch.clone();
    let mut notices = Vec::new();
    let writable = layout::writable_roots(&recorded.launch);
    let container = launch
        .container
        .as_ref()
        .map(|it| Container::again(machine, it, &writable, &mut notices))
        .transpose()?;
    if container.is_none() {
        find_agent(machine, &recorded, &mut launch, &mut notices)?;
    }
    let wall = Wall::new(machine, container, &writable)?;
    let scratch = Scratch::new(&machine.state)?;

    let replay = Replay::new(&recorded, &scratch)?;
    let (mut mounts, scanners) =
        private_copies(machine, &recorded, replay.run.objects(), &wall, &scratch, &mut notices)?;
    mounts.push(Mount::new(
        launch.home.path(),
        Source::Writable(throwaway_home(&recorded, &scratch)?),
    ));
    mounts.extend(layout::tools(&launch).0);
    mounts.extend(caches::mounts(&launch, &machine.state, &mounts, |name, it| {
        lend(machine, &wall, &scratch, name, it)
    })?);
    let dot_env = match &mounts[0].source {
        Source::Writable(files) | Source::Overlay { upper: files, .. } => {
            ProjectEnv::read(&launch, files)
        }
        _ => ProjectEnv::default(),
    };
    let how = How { container: wall.container(), shares_network: false, is_admin: false };
    let authority = Authority::new("runpen run").map_err(Error::new)?;
    let plan = layout::full(machine, &launch, &scratch, &authority.certificate_pem(), mounts, how)?;
    let (recorder, traffic) = replay.begin(&launch, scanners)?;

    let output = scratch.folder("output")?.join("agent");
    let stdin = match launch.stdin {
        Stdin::Null => StdinKind::Null,
        Stdin::Stream => StdinKind::Stream,
        Stdin::Terminal => StdinKind::Terminal,
    };
    let size = recorded.run.records.iter().find_map(|record| match record.event {
        Event::Resize { rows, columns } => Some((rows, columns)),
        _ => None,
    });
    let detached = Detached {
        stdin,
        input: recorded.input()?,
        on_terminal: launch.on_terminal,
        size: size.unwrap_or_default(),
    };
    let stdio = runpen_terminal::detached(detached, fs_err::File::create(&output)?)?;
    let screen = stdio.0.pty.as_ref().map(|pty| pty.tapper()());
    let times = recorded.run.records.iter().map(|record| record.at_us);
    let silence = times
        .clone()
        .zip(times.skip(1))
        .map(|(earlier, later)| later.saturating_sub(earlier))
        .max();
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
        patience: Some(PATIENCE + Duration::from_micros(silence.unwrap_or(0)) * 3),
    };
    // The modes of new files depend on it.
    let own_umask = rustix::process::umask(rustix::fs::Mode::from_raw_mode(launch.umask));
    let exit = session.run();
    rustix::process::umask(own_umask);
    let (replayed, mut judgement) = replay.judge(&recorder, exit?)?;
    let said = [fs_err::read(&output)?, screen.map(Tap::finish).unwrap_or_default()].concat();
    notices.extend(explain(&recorded, &replayed, &mut judgement, &said)?);
    Ok(Replayed { judgement, notices })
}

/// A replay's own record, in a store that goes with its scratch folder.
pub(crate) struct Replay<'a> {
    recorded: &'a Arc<Timeline>,
    scratch: &'a Scratch,
    store: Store,
    run: Arc<RunWriter>,
}

impl<'a> Replay<'a> {
    pub fn new(recorded: &'a Arc<Timeline>, scratch: &'a Scratch) -> io::Result<Self> {
        let store = Store::on_top_of(recorded.run.objects.clone(), &scratch.folder("store")?);
        Ok(Self { recorded, scratch, run: Arc::new(store.create_run()?), store })
    }

    pub fn begin(
        &self,
        launch: &Launch,
        scanners: Vec<Scanner>,
    ) -> io::Result<(Arc<Recorder>, Arc<Traffic>)> {
        let recorder = Recorder::new(Some(self.run.clone()), Arc::default(), scanners);
        self.run.event(Event::Start(Box::new(launch.clone())))?;
        recorder.checkpoint_now(Moment::Step(0))?;
        self.run.summarise(|_| {})?;
        let answers = Answers::Recorded(Box::new(Recorded::new(self.recorded.clone())?));
        Ok((recorder.clone(), Traffic::new(recorder, self.recorded.agent, answers)))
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
        Status::Finished if recorded.agent.name() == runpen_agents::ATTACHED.name() => {
            Err(Error::new(format!(
                "runpen did not start the agent of run {id}, so it cannot start it again"
            ))
            .hint(format!("serve the recording to it: `runpen attach --replay {id}`")))
        }
        Status::Finished if recorded.launch.interactive => {
            refuse("was typed into, and only headless runs can be replayed")
        }
        Status::Finished => Ok(()),
    }
}

/// The recorded program if it is still there, else the one of that name on PATH.
fn find_agent(
    machine: &Machine,
    recorded: &Timeline,
    launch: &mut Launch,
    notices: &mut Vec<String>,
) -> Result<(), Error> {
    let program = recorded.launch.program.path();
    if program.exists()
        || program.starts_with(BOX_FOLDER)
        || layout::writable_roots(launch).iter().any(|root| program.starts_with(root))
    {
        return Ok(());
    }
    let Some(found) = find_program(program.file_name().unwrap_or_default(), machine.search_path())
    else {
        let hint = recorded.agent.install_command().unwrap_or("put it back, or on your PATH");
        return Err(
            Error::new(format!("the recorded program `{}` is gone", program.display())).hint(hint)
        );
    };
    notices.push(format!("`{}` is gone, so `{}` was used", program.display(), found.display()));
    launch.program = found.into();
    Ok(())
}

fn overlay_mount(at: &Path, files: &Path, overlay: &Overlay) -> Mount {
    Mount::new(
        at,
        Source::Overlay {
            lower: overlay.lower.to_vec(),
            upper: files.to_owned(),
            work: overlay.work.clone(),
        },
    )
}

/// Each root's files at the start. Where those were not recorded, today's must do.
fn first_trees(
    recorded: &Timeline,
    objects: &Arc<Objects>,
    notices: &mut Vec<String>,
) -> Result<Vec<Hash>, Error> {
    let launch = &recorded.launch;
    if !launch.switches.no_fs {
        let first = recorded.checkpoints.first().map(|first| first.trees.clone());
        return first.ok_or_else(|| Error::new("the run has no checkpoint to start from"));
    }
    notices.push(
        "the run recorded no files, so the replay began on a copy of today's, and compared none"
            .into(),
    );
    let git =
        launch.roots.iter().find(|root| root.kind == RootKind::Git).map(|root| root.path.path());
    let trees = launch.covered_roots().map(|root| {
        Scanner::new(root.path.path(), layout::rules(launch, root, git)).checkpoint(objects)
    });
    Ok(trees.collect::<io::Result<_>>()?)
}

/// A copy of each root as checkpoint 0 has it, to mount at the root's own path.
fn private_copies(
    machine: &Machine,
    recorded: &Timeline,
    objects: &Arc<Objects>,
    wall: &Wall,
    scratch: &Scratch,
    notices: &mut Vec<String>,
) -> Result<(Vec<Mount>, Vec<Scanner>), Error> {
    let trees = first_trees(recorded, objects, notices)?;
    let (mut mounts, mut copies) = (Vec::new(), Vec::new());
    for (number, (root, tree)) in recorded.launch.covered_roots().zip(&trees).enumerate() {
        let at = root.path.path();
        let mut copy =
            PrivateCopy::new(objects, *tree, at, &scratch.folder(&format!("root-{number}"))?)?;
        if root.kind == RootKind::Project {
            Dir::open(&copy.files)?.set_mode(recorded.launch.project_mode)?;
        }
        let overlay = copy
            .lend(|files, overlay| wall.can_overlay(machine, &overlay_mount(at, files, overlay)))?;
        mounts.push(match overlay {
            Some(overlay) => overlay_mount(at, &copy.files, &overlay),
            None => Mount::new(at, Source::Writable(copy.files.clone())),
        });
        let missing = copy
            .left_out
            .iter()
            .filter(|(path, reason)| copy.missing.contains(path) && *reason != Reason::Unreadable);
        notices.extend(missing.map(|(path, _)| {
            format!("`{}` is not in the recording, and is gone from the project", path.display())
        }));
        copies.push((root, copy));
    }

    // A worktree's index is in the git folder, so the rules read it from that folder's copy.
    let git = copies
        .iter()
        .find(|(root, _)| root.kind == RootKind::Git)
        .map(|(_, copy)| copy.files.clone());
    let scanners =
        copies.into_iter().filter(|_| !recorded.launch.switches.no_fs).map(|(root, copy)| {
            let rules = layout::rules(&recorded.launch, root, git.as_deref());
            Scanner::new(&copy.files, rules.leaving_out(copy.left_out))
        });
    Ok((mounts, scanners.collect()))
}

fn throwaway_home(recorded: &Timeline, scratch: &Scratch) -> io::Result<PathBuf> {
    let folder = scratch.folder("home")?;
    let (home, launch) = (Dir::open(&folder)?, &recorded.launch);
    let whole = launch.home_tree.iter().map(|tree| (Path::new(""), tree));
    for (path, tree) in
        whole.chain(launch.state_trees.iter().map(|(path, tree)| (path.path(), tree)))
    {
        restore(&recorded.run.objects, *tree, &home.make_dir(path)?)?;
    }
    Ok(folder)
}
