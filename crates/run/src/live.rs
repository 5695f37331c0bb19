//! A live run: box the agent, let it reach its provider, and record it.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use runpen_agents::Setup;
use runpen_ca::Authority;
use runpen_inbox::{BOX_FOLDER, RunFolder};
use runpen_sandbox::{Bubblewrap, Mount, Source, find_programs, git_identity};
use runpen_store::{Exit, Gap, Launch};

use crate::credentials::Credentials;
use crate::enclosure::Enclosure;
use crate::home::Home;
use crate::launch::{self, Resolved};
use crate::open_door::{OpenDoor, with_hosts_certificates};
use crate::recording::Recording;
use crate::scratch::Scratch;
use crate::session::Session;
use crate::shell::Kits;
use crate::traffic::{Answers, Traffic};
use crate::{Error, Machine, Output, Plan, Voice, environment, layout, lock};

/// For an agent that nobody watches.
const PATIENCE: Duration = Duration::from_secs(90);

pub struct Recorded {
    /// `None` if the user wanted no record.
    pub id: Option<String>,
    pub exit: Exit,
    /// What the user should be told besides the summary.
    pub notices: Vec<String>,
}

/// An error means that the agent never started, and then no run is left in the store.
pub fn record(machine: &Machine, plan: &Plan, voice: &Voice<'_>) -> Result<Recorded, Error> {
    let is_boxed = !plan.switches.no_box;
    // A run with no box is stored as a box would have had it, since it is replayed in one.
    let Resolved { mut launch, setup, network, mut shell } =
        launch::resolve(machine, plan, &environment::in_box(is_boxed))?;
    let bubblewrap = is_boxed
        .then(|| Bubblewrap::find(machine.search_path(), &layout::writable_roots(&launch)))
        .transpose()?;
    let credentials = Credentials::gather(machine, plan, &setup, &mut launch, voice.note)?;
    let scratch = Scratch::new(&machine.state)
        .map_err(|error| Error::new(error).hint("set `XDG_STATE_HOME` to a folder of yours"))?;
    let (tools, mut home_files) = layout::tools(&launch);
    home_files.extend(identity(machine, &launch));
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

    let (enclosure, on_host) = match bubblewrap {
        Some(bubblewrap) => {
            setup.notices.iter().for_each(|notice| (voice.note)(notice));
            let roots = layout::writable_roots(&launch)
                .into_iter()
                .map(|root| Mount::new(root, Source::Writable(root.into())));
            let mounts =
                home.mounts(launch.home.path()).into_iter().chain(tools).chain(roots).collect();
            let box_plan =
                layout::full(machine, &launch, &scratch, &authority.certificate_pem(), mounts)?;
            (Enclosure::Box(bubblewrap, box_plan), None)
        }
        None => {
            let (enclosure, resolved) =
                without_box(machine, plan, &scratch, &authority, &credentials)?;
            (enclosure, Some(resolved))
        }
    };
    let (started, its_setup) =
        on_host.as_ref().map_or((&launch, &setup), |it| (&it.launch, &it.setup));
    its_setup.warnings.iter().for_each(|warning| (voice.warn)(warning));
    if let Some(shell) = &mut shell {
        shell.take_problems().iter().for_each(|problem| (voice.warn)(problem));
        shell.news(machine).iter().for_each(|news| (voice.note)(news));
    }
    let shell = shell.map(|shell| Arc::new(Mutex::new(shell)));

    let recording =
        Recording::begin(machine, plan, &launch, &credentials, Some(&home), voice.note)?;
    let recorder = recording.recorder.clone();
    unrecorded_servers(its_setup).for_each(|gap| recorder.gap(gap));
    shell.iter().for_each(|shell| drop(lock(shell).current(&recorder, &credentials.keys)));
    if is_boxed {
        credentials.warn_of_exposed_keys(voice.note);
        let watched = Arc::downgrade(&recorder);
        home.take_turn(voice.note, move || {
            watched.upgrade().is_none_or(|it| it.has_seen_a_model_call())
        })?;
    }
    let (stdio, patience) = match &plan.output {
        Output::Ours => (runpen_terminal::inherit(&recorder.on_input())?, None),
        Output::File(file) => (
            runpen_terminal::detached(Default::default(), fs_err::File::create(file)?)?,
            Some(PATIENCE),
        ),
    };
    let answers = Answers::Live(Box::new(credentials.live(network, plan, &setup, !is_boxed)));
    let traffic = Traffic::new(recorder.clone(), plan.agent, answers);
    let exit = Session {
        enclosure,
        launch: started,
        agent: plan.agent,
        authority,
        recorder,
        traffic,
        kits: shell.clone().map_or(Kits::Off, |shell| Kits::Live(shell, credentials.keys.clone())),
        stdio,
        patience,
    }
    .run()?;

    let (id, mut notices) = recording.finish(exit);
    notices.extend(shell.iter().flat_map(|shell| lock(shell).take_problems()));
    if is_boxed {
        notices.extend(home.share());
        notices.extend(
            home.settle(&machine.state.join("held").join(id.as_deref().unwrap_or(scratch.name()))),
        );
        notices.extend(credentials.logins.iter().flat_map(|login| login.take_notices()));
    }
    Ok(Recorded { id, exit, notices })
}

/// The agent as it is started on the host: with its own home and keys, and its prompts on.
fn without_box(
    machine: &Machine,
    plan: &Plan,
    scratch: &Scratch,
    authority: &Authority,
    credentials: &Credentials,
) -> Result<(Enclosure, Resolved), Error> {
    let (folder, door) =
        (RunFolder(scratch.folder("run")?), OpenDoor::bind(OpenDoor::ON_LOOPBACK)?);
    credentials.masker.add_named("door-token", &door.token);
    let mut resolved =
        launch::resolve(machine, plan, &environment::on_host(&door, folder.clone()))?;
    if let Ok(built_in) = plan.program.strip_prefix(BOX_FOLDER) {
        resolved.launch.program = folder.0.join(built_in).into();
    }
    let certificates = with_hosts_certificates(&authority.certificate_pem(), &resolved.network);
    Ok((Enclosure::none(machine, &resolved.launch, folder, door, &certificates)?, resolved))
}

fn unrecorded_servers(setup: &Setup) -> impl Iterator<Item = Gap> {
    setup.unrecorded_servers.iter().map(|name| {
        Gap::new("mcp", format!("the MCP server `{name}` is not recorded, so a replay would start it"))
            .hint("have its entry start a program by a bare name other than a shell's, such as `node`, with no prefix")
    })
}

fn identity(machine: &Machine, launch: &Launch) -> Vec<(PathBuf, Vec<u8>)> {
    let writable = layout::writable_roots(launch);
    let mut gits = find_programs("git".as_ref(), machine.search_path())
        .filter_map(|git| git.canonicalize().ok());
    let Some(git) = gits.find(|git| !writable.iter().any(|root| git.starts_with(root))) else {
        return Vec::new();
    };
    let names = [
        "HOME",
        "XDG_CONFIG_HOME",
        "GIT_CONFIG_GLOBAL",
        "GIT_CONFIG_SYSTEM",
        "GIT_CONFIG_NOSYSTEM",
    ];
    let env: Vec<_> =
        names.into_iter().filter_map(|name| Some((name, machine.env.get(name)?.clone()))).collect();
    git_identity(&git, &machine.home, &env)
}
