//! Follows the agent over the control stream: passes signals on, and learns how it exited.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use nix::sys::signal::Signal;
use runpen_guest::channel::{Channel, Side, Stream};
use runpen_guest::protocol::{FromHelper, Program, Purpose, ToHelper, receive, send};
use runpen_host::{Error, ErrorKind};
use runpen_sandbox::{HelperSockets, terminal_size};
use runpen_store::{Exit, Gap, GapKind};
use runpen_terminal::Relays;
use tokio::net::UnixStream;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use crate::record::recorder::Recorder;
use crate::replay::pacer::ReplayPacer;
use crate::session::commands::exit_of;
use crate::session::grants::Grants;
use crate::session::helper::HelperSpec;
use crate::session::services::{Services, publish};
use crate::session::{passed_listeners, signals};

pub struct Supervisor<'a> {
    pub relays: Relays,
    pub recorder: &'a Recorder,
    /// `None` unless the run is a replay.
    pub pacer: Option<&'a ReplayPacer>,
    pub helper: &'a HelperSpec,
    /// `None` if the user is there. Otherwise the agent is stopped when nothing has happened for this long.
    pub idle_timeout: Option<Duration>,
    /// The host's pty, where a container has one of its own that must keep the same size.
    pub relayed_terminal: Option<OwnedFd>,
}

impl Supervisor<'_> {
    /// `None` if the box ended before it started the agent.
    pub async fn run(
        mut self,
        HelperSockets { from_helper, to_helper, passed_listeners }: HelperSockets,
        services: Arc<Services>,
        mut program: Program,
        grants: Grants,
    ) -> Result<Option<Exit>, Error> {
        let [reader, writer] = [from_helper, to_helper]
            .map(|it| it.set_nonblocking(true).and_then(|()| UnixStream::from_std(it)));
        let (channel, mut streams) = Channel::start(Side::Host, reader?, writer?);
        let Some(mut control) = streams.recv().await else { return Ok(None) };
        let _: Purpose = receive(&mut control).await?;
        // Taken before `runpen allow` can add one, since the helper passes only these.
        let first_listeners = services.entrances.lock().clone();
        let traffic = services.traffic.clone();
        grants.ports.into_iter().try_for_each(|it| publish(channel.clone(), it))?;
        grants.control.map(|it| services.clone().take_orders(channel.clone(), it)).transpose()?;
        let serving = tokio::spawn(async move {
            let (mut tasks, (lasting, ended)) = (JoinSet::new(), watch::channel(()));
            if let Some(socket) = passed_listeners {
                tasks.spawn(passed_listeners::serve(
                    socket,
                    first_listeners,
                    services.clone(),
                    channel.clone(),
                    ended,
                ));
            }
            while let Some(stream) = streams.recv().await {
                tasks.spawn(services.clone().serve(channel.clone(), stream));
                while tasks.try_join_next().is_some() {}
            }
            drop(lasting);
            while tasks.join_next().await.is_some() {}
        });

        let signals = match self.idle_timeout {
            None => signals::listen(&signals::FORWARDED)?,
            Some(_) => signals::listen(&[Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP])?,
        };
        self.relays.pty.as_mut().map(runpen_terminal::Pty::start).transpose()?;
        if let Some((how, terminal)) = program.relayed.as_mut().zip(self.relayed_terminal.as_ref())
        {
            how.size = terminal_size(terminal);
        }
        let path = program.path.path().to_owned();
        tracing::info!("the helper is up; starting the agent");
        send(&mut control, &ToHelper::Start(program.into())).await?;
        let exit = match receive(&mut control).await {
            Ok(FromHelper::Started) => self.follow(control, signals).await?,
            Ok(FromHelper::Failed(why)) => {
                return Err(self.helper.explain_failed_program(&path, &why));
            }
            Ok(FromHelper::CannotListen(why)) => return Err(Error::new(ErrorKind::Network, why)),
            _ => return Ok(None),
        };
        self.relays
            .pty
            .iter()
            .filter(|_| exit.signal().is_some())
            .for_each(runpen_terminal::Pty::note_kill);
        // The control stream is closed, so the helper exits. What the box sent before is still read.
        tracing::info!("the agent has ended: {exit}");
        let _ = serving.await;
        traffic.settle().await;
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
                    exit = self.gives_up() => return Ok(exit.unwrap_or(KILLED)),
                }
            };
            match report {
                Ok(FromHelper::Exited(exit)) => return Ok(exit_of(exit)),
                Ok(FromHelper::Stopped) if self.idle_timeout.is_none() => {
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
                    self.recorder.gap(Gap::new(GapKind::Box, "the box was killed from outside"));
                    return Ok(KILLED);
                }
            }
        }
    }

    fn order_for(&self, signal: Signal) -> Result<Option<ToHelper>, Error> {
        Ok(match signal {
            _ if self.idle_timeout.is_some() => {
                return Err(Error::new(ErrorKind::Interrupted, "interrupted"));
            }
            Signal::SIGWINCH => {
                self.relays.pty.iter().for_each(runpen_terminal::Pty::resize);
                self.relayed_terminal.as_ref().map(|it| ToHelper::Resize(terminal_size(it)))
            }
            Signal::SIGTERM | Signal::SIGUSR1 | Signal::SIGUSR2 => {
                Some(ToHelper::Signal(signal as i32))
            }
            _ => Some(ToHelper::SignalGroup(signal as i32)),
        })
    }

    /// Ready when a replay has diverged or run out, or an agent that nobody watches has stalled. Gives
    /// the recorded exit of one that has run out.
    async fn gives_up(&self) -> Option<Exit> {
        let Some(idle_timeout) = self.idle_timeout else { return std::future::pending().await };
        let pacer = self.pacer;
        while !self.pacer.is_some_and(ReplayPacer::has_diverged) {
            if let Some(pacer) = pacer.filter(|it| it.has_run_out.load(Ordering::Relaxed)) {
                return pacer.recorded.exit;
            } else if self.recorder.quiet_for() > idle_timeout {
                let awaited = pacer.filter(|it| !it.has_parted()).map(|it| {
                    it.missing_before(u64::MAX, None).unwrap_or("the agent to exit".into())
                });
                let awaited = awaited
                    .map(|it| format!("; the replay was waiting for {it}"))
                    .unwrap_or_default();
                let message = format!(
                    "the agent was stopped, since nothing had happened for {} s{awaited}",
                    idle_timeout.as_secs()
                );
                self.recorder.gap(Gap::new(GapKind::Stalled, message));
                break;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        None
    }
}
