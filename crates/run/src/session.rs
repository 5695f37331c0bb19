//! One agent from start to end: starts the helper, serves its channel, and learns how the agent exited.

use std::io::{self, Read};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::Signal;
use runpen_agents::Agent;
use runpen_ca::Authority;
use runpen_inbox::channel::{Channel, Side, Stream};
use runpen_inbox::protocol::{FromHelper, FromShim, Program, Purpose, ToHelper, receive, send};
use runpen_inbox::{CHANNEL_FD, STDIO_FDS};
use runpen_proxy::{Door, Entrance, Origin, Proxy, Reception};
use runpen_shell::Ground;
use runpen_store::{Exit, Gap, Launch};
use runpen_terminal::{Ends, Relays};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::commands::{Commands, exit_of};
use crate::enclosure::{Enclosure, diagnose};
use crate::environment::{self, AGENT_DOOR, COMMANDS_DOOR};
use crate::recorder::Recorder;
use crate::servers::Servers;
use crate::shell::{Kits, Rules};
use crate::traffic::Traffic;
use crate::{Error, signals};

pub struct Session<'a> {
    pub enclosure: Enclosure,
    /// With its secrets, unlike the stored one.
    pub launch: &'a Launch,
    pub agent: &'static dyn Agent,
    pub authority: Authority,
    pub recorder: Arc<Recorder>,
    pub traffic: Arc<Traffic>,
    pub kits: Kits,
    pub stdio: (Relays, Ends),
    /// Where nobody is watching, how long nothing may happen before the agent is stopped.
    pub patience: Option<Duration>,
}

impl Session<'_> {
    /// An error means that the agent never started, or that one which nobody watched was
    /// interrupted. On return nothing in a box is alive, and the terminal is as it was.
    pub fn run(self) -> Result<Exit, Error> {
        let Self {
            enclosure,
            launch,
            agent,
            authority,
            recorder,
            traffic,
            kits,
            stdio: (relays, ends),
            patience,
        } = self;
        let (ours, theirs) = UnixStream::pair()?;
        let fds = STDIO_FDS.into_iter().zip(ends.stdio).chain([(CHANNEL_FD, theirs.into())]);
        let mut child = enclosure.spawn(fds.collect(), ends.terminal)?;

        let (folder, gateway) =
            (enclosure.folder(), launch.gateway.as_ref().and_then(|url| url.parse().ok()));
        let (reception, listeners, bubblewrap, door) = match enclosure {
            Enclosure::Box(bubblewrap, _) => {
                let ports = vec![AGENT_DOOR.port(), COMMANDS_DOOR.port()];
                (
                    Reception { ports, token: None, gateway },
                    listeners(launch),
                    Some(bubblewrap),
                    None,
                )
            }
            Enclosure::None(_, door) => (door.reception(gateway), Vec::new(), None, Some(door)),
        };
        let (addresses, entrances) = listeners.into_iter().unzip();
        let tap = relays.pty.as_ref().map(|pty| Box::new(pty.tapper()) as Box<_>);
        let swaps = environment::swaps(launch, bubblewrap.is_some());
        let services = Services {
            proxy: Proxy::new(authority, reception, traffic.clone()),
            entrances,
            servers: Servers::new(
                recorder.clone(),
                agent,
                launch,
                swaps.clone(),
                traffic.recording(),
            ),
            commands: Commands {
                recorder: recorder.clone(),
                switches: launch.switches,
                swaps,
                tap,
                kits,
                rules: Rules { agent, ground: ground(agent, launch), folder: folder.clone() },
                memory: Default::default(),
            },
        };
        let program = Program {
            path: launch.program.clone(),
            args: launch.full_args.clone(),
            env: launch.env.clone().into_iter().collect(),
            cwd: launch.cwd.clone(),
            listeners: addresses,
            folder: folder.0.into(),
            prelude: launch.prelude.clone().filter(|_| bubblewrap.is_some()),
        };
        let supervisor = Supervisor {
            relays,
            recorder: &recorder,
            traffic: &traffic,
            patience,
            is_boxed: bubblewrap.is_some(),
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(async {
            door.map(|door| door.serve(services.proxy.clone())).transpose()?;
            supervisor.run(ours, Arc::new(services), program).await
        });
        // Drops what is still under way, which records it. A name lookup is not waited for.
        runtime.shutdown_background();

        let mut said = String::new();
        child.stderr.take().map(|mut stderr| stderr.read_to_string(&mut said));
        child.wait()?;
        outcome?.ok_or_else(|| diagnose(bubblewrap.as_ref(), &said))
    }
}

fn ground(agent: &dyn Agent, launch: &Launch) -> Ground {
    Ground {
        parameter: agent.directory_parameter(),
        project: launch.roots.first().map(|root| root.path.path().into()).unwrap_or_default(),
        start: launch.start.as_ref().map(|it| it.path().into()),
        home: launch.home.path().into(),
    }
}

fn listeners(launch: &Launch) -> Vec<(SocketAddr, Entrance)> {
    let mut all = vec![
        (AGENT_DOOR, Entrance::Proxy(Door::Agent)),
        (COMMANDS_DOOR, Entrance::Proxy(Door::Commands)),
    ];
    for named in &launch.loopback {
        let address = SocketAddr::new(
            named.host.parse().unwrap_or(IpAddr::V4(Ipv4Addr::LOCALHOST)),
            named.port,
        );
        let door = if named.provider { Door::Agent } else { Door::Commands };
        if all.iter().all(|(other, _)| *other != address) {
            all.push((
                address,
                Entrance::Direct(door, Origin::new(false, &named.host, named.port)),
            ));
        }
    }
    all
}

struct Services {
    proxy: Arc<Proxy<Traffic>>,
    entrances: Vec<Entrance>,
    commands: Commands,
    servers: Servers,
}

impl Services {
    async fn serve(self: Arc<Self>, mut stream: Stream) -> io::Result<()> {
        match receive(&mut stream).await? {
            Purpose::Shell => match receive(&mut stream).await? {
                FromShim::Call(call) => self.commands.serve(call, stream).await?,
                FromShim::Workdir(call) => self.commands.check_workdir(call, stream).await?,
                FromShim::StandIn(call) => self.servers.serve(call, stream).await?,
                _ => {}
            },
            Purpose::Connection(index) => {
                if let Some(entrance) = self.entrances.get(index) {
                    // Nothing waits for it at the end: the far side may never close.
                    tokio::spawn(self.proxy.clone().serve(entrance.clone(), stream));
                }
            }
            Purpose::Control => {}
        }
        Ok(())
    }
}

struct Supervisor<'a> {
    relays: Relays,
    recorder: &'a Recorder,
    traffic: &'a Traffic,
    is_boxed: bool,
    patience: Option<Duration>,
}

impl Supervisor<'_> {
    /// `None` if the box ended before it started the agent.
    async fn run(
        mut self,
        socket: UnixStream,
        services: Arc<Services>,
        program: Program,
    ) -> Result<Option<Exit>, Error> {
        socket.set_nonblocking(true)?;
        let (reader, writer) = tokio::net::UnixStream::from_std(socket)?.into_split();
        let (_channel, mut streams) = Channel::start(Side::Host, reader, writer);
        let Some(mut control) = streams.recv().await else { return Ok(None) };
        let _: Purpose = receive(&mut control).await?;
        let serving = tokio::spawn(async move {
            let mut tasks = JoinSet::new();
            while let Some(stream) = streams.recv().await {
                tasks.spawn(services.clone().serve(stream));
                while tasks.try_join_next().is_some() {}
            }
            while tasks.join_next().await.is_some() {}
        });

        let signals = match self.patience {
            None => signals::listen(&signals::FORWARDED)?,
            Some(_) => signals::listen(&[Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP])?,
        };
        self.relays.pty.as_mut().map(runpen_terminal::Pty::start).transpose()?;
        let path = program.path.path().to_owned();
        send(&mut control, &ToHelper::Start(program)).await?;
        let exit = match receive(&mut control).await {
            Ok(FromHelper::Started) => self.follow(control, signals).await?,
            Ok(FromHelper::Failed(why)) if why.starts_with("cannot listen") => {
                return Err(Error::new(why));
            }
            Ok(FromHelper::Failed(why)) if !self.is_boxed => {
                return Err(Error::new(format!("cannot start `{}`: {why}", path.display()))
                    .hint("if it is a script, check the interpreter in its first line"));
            }
            Ok(FromHelper::Failed(why)) => {
                let target = path.canonicalize().ok().filter(|_| path.is_symlink());
                let folder = target
                    .as_deref()
                    .and_then(std::path::Path::parent)
                    .map_or("FOLDER".into(), crate::quoted);
                return Err(Error::new(format!(
                    "cannot start `{}` in the box: {why}",
                    path.display()
                ))
                .hint(format!(
                    "if it needs files outside the project, add `--add-dir {folder}:ro`"
                )));
            }
            _ => return Ok(None),
        };
        // The control stream is closed, so the helper exits. What the box sent before is still read.
        let _ = serving.await;
        self.traffic.settle().await;
        Ok(Some(exit))
    }

    async fn follow(
        &self,
        control: Stream,
        mut signals: mpsc::UnboundedReceiver<Signal>,
    ) -> Result<Exit, Error> {
        const KILLED: Exit = Exit::Signal(Signal::SIGKILL as i32);
        let (mut reports, mut orders) = tokio::io::split(control);
        let mut asked_to_stop = false;
        loop {
            let mut report = std::pin::pin!(receive::<FromHelper>(&mut reports));
            let report = loop {
                tokio::select! {
                    report = &mut report => break report,
                    Some(signal) = signals.recv() => {
                        asked_to_stop |= signal == Signal::SIGTSTP;
                        if let Some(order) = self.order_for(signal)? {
                            let _ = send(&mut orders, &order).await;
                        }
                    }
                    () = self.gives_up() => return Ok(KILLED),
                }
            };
            match report {
                Ok(FromHelper::Exited(exit)) => return Ok(exit_of(exit)),
                Ok(FromHelper::Stopped) if self.patience.is_none() => {
                    let was_asked = std::mem::take(&mut asked_to_stop);
                    match &self.relays.pty {
                        Some(pty) => pty.suspended(|| signals::stop(!was_asked)),
                        None if was_asked => signals::stop(false),
                        None => continue,
                    }
                    let _ = send(&mut orders, &ToHelper::SignalGroup(Signal::SIGCONT as i32)).await;
                }
                Ok(_) => {}
                Err(_) => {
                    self.recorder.gap(Gap::new("box", "the box was killed from outside"));
                    return Ok(KILLED);
                }
            }
        }
    }

    fn order_for(&self, signal: Signal) -> Result<Option<ToHelper>, Error> {
        Ok(match signal {
            _ if self.patience.is_some() => return Err(Error::new("interrupted")),
            Signal::SIGWINCH => {
                self.relays.pty.iter().for_each(runpen_terminal::Pty::resize);
                None
            }
            Signal::SIGTERM | Signal::SIGUSR1 | Signal::SIGUSR2 => {
                Some(ToHelper::Signal(signal as i32))
            }
            _ => Some(ToHelper::SignalGroup(signal as i32)),
        })
    }

    /// Ready when a replay has diverged, or an agent that nobody watches has stalled.
    async fn gives_up(&self) {
        let Some(patience) = self.patience else { return std::future::pending().await };
        while !self.traffic.has_missed() {
            if self.recorder.quiet_for() > patience {
                let message = format!(
                    "the agent was stopped, since nothing had happened for {} s",
                    patience.as_secs()
                );
                return self.recorder.gap(Gap::new("stalled", message));
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}
