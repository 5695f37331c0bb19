//! A live run: box the agent, let it reach its provider, and record it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use runpen_agents::{SHELL, Setup};
use runpen_ca::Authority;
use runpen_inbox::{BOX_FOLDER, RunFolder};
use runpen_sandbox::{Mount, Source};
use runpen_store::{Exit, Gap};
use runpen_terminal::{Input, OnInput};
use runpen_timeline::Timeline;

use crate::aftermath::{Aftermath, read_run};
use crate::credentials::Credentials;
use crate::dot_env::ProjectEnv;
use crate::enclosure::Enclosure;
use crate::grants::Grants;
use crate::home::Home;
use crate::launch::{self, Resolved};
use crate::layout::How;
use crate::open_door::{OpenDoor, with_hosts_certificates};
use crate::recorder::Recorder;
use crate::recording::{Finished, Recording};
use crate::scratch::Scratch;
use crate::session::Session;
use crate::shell::Kits;
use crate::traffic::{Answers, Traffic};
use crate::wall::Wall;
use crate::{Error, Machine, Net, Output, Plan, Voice, caches, environment, layout, lock, outfit};

/// For an agent that nobody watches.
const PATIENCE: Duration = Duration::from_secs(90);

pub struct Recorded {
    /// `None` if the user wanted no record.
    pub id: Option<String>,
    pub exit: Exit,
    /// What the user should be told besides the summary.
    pub notices: Vec<String>,
    /// If the run has been read back already.
    pub timeline: Option<Timeline>,
}

/// An error means that the agent never started, and then no run is left in the store.
pub fn record(machine: &Machine, plan: &Plan, voice: &Voice<'_>) -> Result<Recorded, Error> {
    let is_boxed = !plan.switches.no_box;
    let door = (plan.net == Net::Host || !is_boxed)
        .then(|| OpenDoor::bind(OpenDoor::ON_LOOPBACK))
        .transpose()?;
    let open_door = door.as_ref().filter(|_| is_boxed);
    // A run with no box is stored as a box would have had it, since it is replayed in one.
    let place = open_door.map_or_else(|| environment::in_box(is_boxed), environment::in_open_box);
    let Resolved { mut launch, setup, network, mut shell } =
        launch::resolve(machine, plan, &place)?;
    launch.open_door = open_door.map(|it| it.address.port());
    let wall = is_boxed
        .then(|| Wall::new(machine, plan.container.clone(), &layout::writable_roots(&launch)))
        .transpose()?;
    let credentials =
        Credentials::gather(machine, plan, &setup, &mut launch, voice.note, door.as_ref())?;
    let scratch = Scratch::new(&machine.state)
        .map_err(|error| Error::new(error).hint("set `XDG_STATE_HOME` to a folder of yours"))?;
    let grants =
        if is_boxed { Grants::new(machine, plan, &launch, &scratch)? } else { Grants::default() };

    let (mut notices, (tools, mut home_files)) = (setup.notices.clone(), layout::tools(&launch));
    home_files.extend(outfit::git(machine, plan, &mut launch, &mut notices));
    home_files.extend(caches::plan(&mut launch, plan.container.as_ref()));
    if plan.agent.name() == SHELL.name() {
        home_files.extend(outfit::rc_files(shell.as_ref().map(|it| &*it.kit), &credentials.masker));
    }
    let home = Home::prepare(
        &setup,
        &credentials.keys,
        &launch,
        scratch.folder("home")?,
        &machine.state,
        home_files,
    )?;
    home.share().iter().for_each(|notice| (voice.note)(notice));
    let authority = Authority::new("runpen run").map_err(Error::new)?;
    let mut certificates = authority.certificate_pem();
    if door.is_some() {
        certificates = with_hosts_certificates(&certificates, &network);
    }

    let (enclosure, on_host) = match (wall, &door) {
        (None, Some(door)) => {
            let (enclosure, resolved) = without_box(machine, plan, &scratch, &certificates, door)?;
            (enclosure, Some(resolved))
        }
        (None, None) => return Err(Error::new("there is neither a box nor a door")),
        (Some(wall), _) => {
            notices.iter().for_each(|notice| (voice.note)(notice));
            let roots = layout::writable_roots(&launch)
                .into_iter()
                .map(|root| Mount::new(root, Source::Writable(root.into())));
            let mut mounts: Vec<_> =
                home.mounts(launch.home.path()).into_iter().chain(tools).chain(roots).collect();
            mounts.extend(outfit::ssh(machine, plan, &scratch, &credentials.masker)?);
            mounts.extend(caches::mounts(&launch, &machine.state, &mounts, |_, it| {
                Ok(Source::Writable(it))
            })?);
            let how = How {
                container: wall.container(),
                shares_network: door.is_some(),
                is_admin: plan.is_admin,
            };
            let box_plan = layout::full(machine, &launch, &scratch, &certificates, mounts, how)?;
            (Enclosure::Box(wall, box_plan), None)
        }
    };
    let dot_env = ProjectEnv::read(&launch, &plan.project);
    dot_env.warnings.iter().for_each(|warning| (voice.warn)(warning));
    let (started, its_setup) =
        on_host.as_ref().map_or((&launch, &setup), |it| (&it.launch, &it.setup));
    its_setup.warnings.iter().for_each(|warning| (voice.warn)(warning));
    if let Some(shell) = &mut shell {
        shell.take_problems().iter().for_each(|problem| (voice.warn)(problem));
        shell.news(machine).iter().for_each(|news| (voice.note)(news));
    }
    let shell = shell.map(|shell| Arc::new(Mutex::new(shell)));

    let recording = Recording::begin(machine, plan, &launch, &credentials, Some(&home))?;
    let recorder = recording.recorder.clone();
    unrecorded_servers(its_setup).for_each(|gap| recorder.gap(gap));
    let name = recording.id().unwrap_or(scratch.name()).to_owned();
    let get_ready = |enclosure: &Enclosure| {
        recording.first_checkpoint(voice.note)?;
        shell.iter().for_each(|it| drop(lock(it).current(&recording.recorder, &credentials.keys)));
        let Enclosure::Box(_, box_plan) = enclosure else { return Ok(()) };
        Aftermath::prepare(&scratch, &name, &launch, &box_plan.mounts)?;
        credentials.warn_of_exposed_keys(voice.note);
        let watched = Arc::downgrade(&recording.recorder);
        Ok(home.take_turn(voice.note, move || {
            watched.upgrade().is_none_or(|it| it.has_seen_a_model_call())
        })?)
    };
    let (stdio, patience) = match &plan.output {
        Output::Ours => (runpen_terminal::inherit(&on_input(plan, &recorder))?, None),
        Output::File(file) => (
            runpen_terminal::detached(Default::default(), fs_err::File::create(file)?)?,
            Some(PATIENCE),
        ),
    };
    let answers = Answers::Live(Box::new(credentials.live(network, plan, &setup, door.is_some())));
    let traffic = Traffic::new(recorder.clone(), plan.agent, answers, None, None);
    let exit = Session {
        enclosure,
        launch: started,
        agent: plan.agent,
        authority: authority.into(),
        recorder,
        traffic,
        door,
        grants,
        dot_env,
        kits: shell.clone().map_or(Kits::Off, |shell| Kits::Live(shell, credentials.keys.clone())),
        stdio,
        patience,
    }
    .run_when_ready(get_ready)?;

    let Finished { id, mut notices, left_out } = recording.finish(exit);
    notices.extend(shell.iter().flat_map(|shell| lock(shell).take_problems()));
    let timeline = id.as_ref().and_then(|id| read_run(machine, id));
    if is_boxed {
        notices.extend(home.share());
        notices.extend(home.settle(&machine.state.join("held").join(&name)));
        notices.extend(Aftermath::settle(machine, scratch.path(), timeline.as_ref(), left_out));
        notices.extend(credentials.logins.iter().flat_map(|login| login.take_notices()));
    }
    Ok(Recorded { id, exit, notices, timeline })
}

/// The host cannot see when a container's terminal hides what is typed, so keys are kept only for
/// an agent, which asks for no password.
fn on_input(plan: &Plan, recorder: &Arc<Recorder>) -> OnInput {
    let (record, keeps_keys) =
        (recorder.on_input(), plan.container.is_none() || plan.agent.is_named());
    Arc::new(move |input| {
        if keeps_keys || !matches!(input, Input::Keys(_)) {
            record(input)
        }
    })
}

/// The agent as it is started on the host: with its own home and keys, and its prompts on.
fn without_box(
    machine: &Machine,
    plan: &Plan,
    scratch: &Scratch,
    certificates: &str,
    door: &OpenDoor,
) -> Result<(Enclosure, Resolved), Error> {
    let folder = RunFolder(scratch.folder("run")?);
    let mut resolved = launch::resolve(machine, plan, &environment::on_host(door, folder.clone()))?;
    if let Ok(built_in) = plan.program.strip_prefix(BOX_FOLDER) {
        resolved.launch.program = folder.0.join(built_in).into();
    }

    Ok((Enclosure::none(machine, &resolved.launch, folder, certificates)?, resolved))
}

fn unrecorded_servers(setup: &Setup) -> impl Iterator<Item = Gap> {
    setup.unrecorded_servers.iter().map(|name| {
        Gap::new("mcp", format!("the MCP server `{name}` is not recorded, so a replay would start it"))
            .hint("have its entry start a program by a bare name other than a shell's, such as `node`, with no prefix")
    })
}
