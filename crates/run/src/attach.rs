//! A proxy held open for an agent that runpen cannot start: it records, or serves a recording.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::Signal;
use runpen_agents::ATTACHED;
use runpen_ca::Authority;
use runpen_inbox::RunFolder;
use runpen_proxy::{HostNetwork, Proxy};
use runpen_store::{Exit, Launch, Status};
use runpen_timeline::Timeline;

use crate::credentials::Credentials;
use crate::effects::Effects;
use crate::guide::Guide;
use crate::launch::{self, Resolved};
use crate::open_door::{OpenDoor, with_hosts_certificates};
use crate::recording::{Finished, Recording};
use crate::rerun::Replay;
use crate::scratch::Scratch;
use crate::traffic::{Answers, Traffic};
use crate::{Error, Machine, Notify, Plan, Recorded, Replayed, environment, signals};

/// Being stopped is how it is meant to end.
const STOPPED: Exit = Exit::Code(0);

/// Takes the variables for the agent, once the proxy is listening.
type Announce<'a> = &'a dyn Fn(&[(&'static str, String)]) -> Result<(), Error>;

pub struct Attach<'a> {
    pub address: SocketAddr,
    /// `None` to go on until a signal.
    pub duration: Option<Duration>,
    pub announce: Announce<'a>,
}

pub fn attach(
    machine: &Machine,
    plan: &Plan,
    how: &Attach<'_>,
    notify: Notify<'_>,
) -> Result<Recorded, Error> {
    let door = OpenDoor::bind(how.address)?;
    let Resolved { mut launch, setup, network, .. } =
        launch::resolve(machine, plan, &environment::in_box(false))?;
    let credentials = Credentials::gather(machine, plan, &setup, &mut launch, notify, Some(&door))?;
    let scratch = Scratch::new(&machine.state)?;
    let recording = Recording::begin(machine, plan, &launch, &credentials, None)?;
    recording.first_checkpoint(notify)?;
    // A client on another machine must not get this one's private network with the token.
    let live = credentials.live(network.clone(), plan, &setup, how.address.ip().is_loopback());
    let traffic = Traffic::new(
        recording.recorder.clone(),
        ATTACHED,
        Answers::Live(Box::new(live)),
        None,
        None,
    );
    serve(door, how, &launch, &network, &scratch, traffic)?;
    let Finished { id, notices, .. } = recording.finish(STOPPED);
    Ok(Recorded { id, exit: STOPPED, notices, timeline: None })
}

/// The verdict is on the requests alone.
pub fn attach_replay(
    machine: &Machine,
    recorded: Arc<Timeline>,
    how: &Attach<'_>,
) -> Result<Replayed, Error> {
    if recorded.run.status == Status::Running {
        return Err(Error::new(format!("run {} is still going", recorded.run.summary.id))
            .hint("stop it first"));
    }
    let (door, scratch) = (OpenDoor::bind(how.address)?, Scratch::new(&machine.state)?);
    let replay = Replay::new(&recorded, &scratch, None)?;
    let launch = Launch { agent: ATTACHED.name().into(), ..recorded.launch.clone() };
    let (recorder, traffic) = replay.begin(
        &launch,
        Vec::new(),
        Guide::new(&recorded, Effects::new(&recorded, false)?, None),
        Arc::default(),
        None,
    )?;
    serve(door, how, &launch, &HostNetwork::default(), &scratch, traffic)?;
    let (_, judgement) = replay.judge(&recorder, STOPPED)?;
    Ok(Replayed {
        judgement,
        live: None,
        notices: vec!["only requests were compared, since runpen did not start the agent".into()],
    })
}

fn serve(
    door: OpenDoor,
    how: &Attach<'_>,
    launch: &Launch,
    network: &HostNetwork,
    scratch: &Scratch,
    traffic: Arc<Traffic>,
) -> Result<(), Error> {
    let (authority, folder) =
        (Authority::new("runpen run").map_err(Error::new)?, RunFolder(scratch.folder("run")?));
    fs_err::write(
        folder.certificates(),
        with_hosts_certificates(&authority.certificate_pem(), network),
    )?;
    let variables = environment::on_host(&door, folder).network;
    let reception = door.reception(launch.gateway.as_ref().and_then(|url| url.parse().ok()));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        let mut signals = signals::listen(&[Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP])?;
        door.serve(Proxy::new(authority.into(), reception, traffic))?;
        (how.announce)(&variables)?;
        let _ = tokio::time::timeout(how.duration.unwrap_or(Duration::MAX), signals.recv()).await;
        Ok::<_, Error>(())
    });
    // Drops what is still under way, which records it.
    runtime.shutdown_background();
    served
}
