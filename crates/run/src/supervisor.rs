//! Follows the agent over the control stream: passes signals on, and learns how it exited.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use nix::sys::signal::Signal;
use runpen_inbox::channel::{Channel, Side, Stream};
use runpen_inbox::protocol::{FromHelper, Program, Purpose, ToHelper, receive, send};
use runpen_store::{Exit, Gap};
use runpen_terminal::Relays;
use tokio::net::UnixStream;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use crate::commands::exit_of;
use crate::enclosure::{Enclosure, Lines};
use crate::grants::Grants;
use crate::recorder::Recorder;
use crate::services::{Services, publish};
use crate::traffic::Traffic;
use crate::{Error, handed_over, relayed, signals};

pub struct Supervisor<'a> {
    pub relays: Relays,
    pub recorder: &'a Recorder,
    pub traffic: &'a Traffic,
    pub enclosure: &'a Enclosure,
    pub patience: Option<Duration>,
    /// The host's pty, where a container has one of its own that must keep the same size.
    pub relayed: Option<OwnedFd>,
}

impl Supervisor<'_> {
    /// `None` if the box ended before it started the agent.
    pub async fn run(
        mut self,
        Lines { from_helper, to_helper, handover }: Lines,
        services: Arc<Services>,
        mut program: Program,
        grants: Grants,
    ) -> Result<Option<Exit>, Error> {
        let [reader, writer] = [from_helper, to_helper]
            .map(|it| it.set_nonblocking(true).and_then(|()| UnixStream::from_std(it)));
        let (channel, mut streams) = Channel::start(Side::Host, reader?, writer?);
        let Some(mut control) = streams.recv().await else { return Ok(None) };
        let _: Purpose = receive(&mut control).await?;
        grants.ports.into_iter().try_for_each(|it| publish(channel.clone(), it))?;
        grants.control.map(|it| services.clone().take_orders(channel.clone(), it)).transpose()?;
        let serving = tokio::spawn(async move {
            let (mut tasks, (lasting, ended)) = (JoinSet::new(), watch::channel(()));
            handover.map(|it| {
                tasks.spawn(handed_over::serve(it, services.clone(), channel.clone(), ended))
            });
            while let Some(stream) = streams.recv().await {
                tasks.spawn(services.clone().serve(channel.clone(), stream));
                while tasks.try_join_next().is_some() {}
            }
            drop(lasting);
            while tasks.join_next().await.is_some() {}
        });

        let signals = match self.patience {
            None => signals::listen(&signals::FORWARDED)?,
            Some(_) => signals::listen(&[Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP])?,
        };
        self.relays.pty.as_mut().map(runpen_terminal::Pty::start).transpose()?;
        if let Some((how, terminal)) = program.relayed.as_mut().zip(self.relayed.as_ref()) {
            how.size = relayed::size_of(terminal);
        }
        let path = program.path.path().to_owned();
        send(&mut control, &ToHelper::Start(program.into())).await?;
        let exit = match receive(&mut control).await {
            Ok(FromHelper::Started) => self.follow(control, signals).await?,
            Ok(FromHelper::Failed(why)) => return Err(self.enclosure.cannot_start(&path, &why)),
            _ => return Ok(None),
        };
        self.relays
            .pty
            .iter()
            .filter(|_| exit.signal().is_some())
            .for_each(runpen_terminal::Pty::note_kill);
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
                    exit = self.gives_up() => return Ok(exit.unwrap_or(KILLED)),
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
                self.relayed.as_ref().map(|it| ToHelper::Resize(relayed::size_of(it)))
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
        let Some(patience) = self.patience else { return std::future::pending().await };
        let guide = self.traffic.guide();
        while !self.traffic.has_diverged() {
            if let Some(guide) = guide.filter(|it| it.has_run_out.load(Ordering::Relaxed)) {
                return guide.recorded.exit;
            } else if self.recorder.quiet_for() > patience {
                let awaited = guide.filter(|it| !it.has_parted()).map(|it| {
                    it.missing_before(u64::MAX, None).unwrap_or("the agent to exit".into())
                });
                let awaited = awaited
                    .map(|it| format!("; the replay was waiting for {it}"))
                    .unwrap_or_default();
                let message = format!(
                    "the agent was stopped, since nothing had happened for {} s{awaited}",
                    patience.as_secs()
                );
                self.recorder.gap(Gap::new("stalled", message));
                break;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        None
    }
}
