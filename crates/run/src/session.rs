//! One box from start to end: starts it, serves its channel, and learns how the agent exited.

use std::io::{self, Read};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::Signal;
use runpen_agents::Agent;
use runpen_ca::Authority;
use runpen_inbox::channel::{Channel, Side, Stream};
use runpen_inbox::protocol::{FromHelper, Program, Purpose, ToHelper, receive, send};
use runpen_inbox::{CHANNEL_FD, STDIO_FDS};
use runpen_proxy::{Door, Entrance, Origin, Proxy};
use runpen_sandbox::{BoxPlan, Bubblewrap};
use runpen_store::{Exit, Gap, Launch};
use runpen_terminal::{Ends, Relays};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::commands::{Commands, exit_of};
use crate::environment::{AGENT_DOOR, COMMANDS_DOOR};
use crate::recorder::Recorder;
use crate::traffic::Traffic;
use crate::{Error, signals};

pub struct Session<'a> {
    pub bubblewrap: &'a Bubblewrap,
    pub plan: BoxPlan,
    /// With its secrets, unlike the stored one.
    pub launch: &'a Launch,
    pub agent: &'static dyn Agent,
    pub authority: Authority,
    pub recorder: Arc<Recorder>,
    pub traffic: Arc<Traffic>,
    pub stdio: (Relays, Ends),
    /// In a replay, how long nothing may happen before the agent is stopped.
    pub patience: Option<Duration>,
}

impl Session<'_> {
    /// An error means that the agent never started, or that a replay was interrupted. On return
    /// nothing in the box is alive, and the terminal is as it was.
    pub fn run(self) -> Result<Exit, Error> {
        let Self {
            bubblewrap,
            plan,
            launch,
            agent,
            authority,
            recorder,
            traffic,
            stdio: (relays, ends),
            patience,
        } = self;
        let (ours, theirs) = UnixStream::pair()?;
        let fds = STDIO_FDS.into_iter().zip(ends.stdio).chain([(CHANNEL_FD, theirs.into())]);
        let mut child = bubblewrap.spawn(&plan, fds.collect(), ends.terminal)?;

        let tap = relays.pty.as_ref().map(|pty| Box::new(pty.tapper()) as Box<_>);
        let (addresses, entrances) = listeners(launch).into_iter().unzip();
        let services = Services {
            proxy: Proxy::new(authority, traffic.clone()),
            entrances,
            commands: Commands::new(recorder.clone(), agent, launch, tap),
        };
        let program = Program {
            path: launch.program.clone(),
            args: launch.full_args.clone(),
            env: launch.env.clone().into_iter().collect(),
            cwd: launch.cwd.clone(),
            listeners: addresses,
        };
        let supervisor = Supervisor { relays, recorder: &recorder, traffic: &traffic, patience };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(supervisor.run(ours, Arc::new(services), program));
        // Drops what is still under way, which records it. A name lookup is not waited for.
        runtime.shutdown_background();

        let mut said = String::new();
        child.stderr.take().map(|mut stderr| stderr.read_to_string(&mut said));
        child.wait()?;
        outcome?.ok_or_else(|| bubblewrap.diagnose(&said).into())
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
}

impl Services {
    async fn serve(self: Arc<Self>, mut stream: Stream) -> io::Result<()> {
        match receive(&mut stream).await? {
            Purpose::Shell => self.commands.serve(stream).await?,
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
            _ if self.patience.is_some() => return Err(Error::new("the replay was interrupted")),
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

    /// Ready when a replay has diverged or stalled; never in a live run.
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
