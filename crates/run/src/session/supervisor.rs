//! Follows the agent over the control stream: passes signals on, and learns how it exited.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::Signal;
use runpen_guest::channel::{Channel, Side, Stream};
use runpen_guest::protocol::{FromHelper, Program, Purpose, ToHelper, receive, send};
use runpen_host::{Error, ErrorKind};
use runpen_sandbox::{Handover, HelperSockets, terminal_size};
use runpen_store::{Event, Exit, Gap, GapKind};
use runpen_terminal::Relays;
use tokio::net::UnixStream;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use crate::record::recorder::Recorder;
use crate::replay::pacer::ReplayPacer;
use crate::session::allow_server::AllowServer;
use crate::session::exit::{KILLED, stored_exit};
use crate::session::grants::Grants;
use crate::session::helper::HelperSpec;
use crate::session::limit_watch::LimitWatch;
use crate::session::overdue::{GRACE, until_overdue};
use crate::session::passed_listeners;
use crate::session::services::Services;
use crate::session::signals::{self, SuspendScope};
use crate::traffic::meter::Meter;

/// How often an unattended run is checked for a reason to give up on it.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// What a session runs.
#[derive(Clone, Copy, PartialEq)]
pub enum ProgramKind {
    Agent,
    /// The user's set-up or check, whose time counts toward no cap.
    OwnCommand,
}

pub struct Supervisor<'a> {
    pub kind: ProgramKind,
    pub relays: Relays,
    pub recorder: &'a Recorder,
    /// `None` unless the run is a replay.
    pub pacer: Option<&'a ReplayPacer>,
    pub helper: &'a HelperSpec,
    /// The process that was started for the helper.
    pub spawned_pid: u32,
    pub limits: &'a LimitWatch,
    /// `None` if the user is there. Otherwise the agent is stopped when nothing has happened for
    /// this long.
    pub idle_timeout: Option<Duration>,
    /// The host's pty, where a container has one of its own that must keep the same size.
    pub relayed_terminal: Option<OwnedFd>,
}

impl Supervisor<'_> {
    /// Has the helper start `program`, and serves the box until it has ended. Returns `None` if the
    /// box ended before it started the agent.
    pub async fn run(
        mut self,
        HelperSockets { from_helper, to_helper, passed_listeners }: HelperSockets,
        services: Arc<Services>,
        program: Program,
        grants: Grants,
    ) -> Result<Option<Exit>, Error> {
        let (channel, mut streams) =
            Channel::start(Side::Host, into_async(from_helper)?, into_async(to_helper)?);
        let Some(mut control) = streams.recv().await else { return Ok(None) };
        let _: Purpose = receive(&mut control).await?;
        if let HelperSpec::Boxed { backend, plan } = self.helper {
            self.limits.confirm(&**backend, plan, self.spawned_pid)?;
        }
        let traffic = services.traffic.clone();
        traffic.probe.attach(channel.clone());
        for listener in services.listeners.initial() {
            traffic.probe.note_own_port(listener.address.port());
        }
        if let Some(obstacles) = &services.commands.obstacles {
            tokio::spawn(obstacles.clone().poll(traffic.clone()));
        }
        for port in grants.ports {
            port.serve(channel.clone(), &traffic.probe)?;
        }
        if let Some(socket) = grants.control_socket {
            AllowServer { services: services.clone(), channel: channel.clone() }.serve(socket)?;
        }
        let serving = tokio::spawn(serve_box(services.clone(), channel, streams, passed_listeners));

        let Some(exit) = self.run_agent(control, program, &services).await? else {
            return Ok(None);
        };
        if exit.signal().is_some()
            && let Some(pty) = &self.relays.pty
        {
            pty.note_kill();
        }
        tracing::info!("the agent has ended: {exit}");
        // The control stream is closed, so the helper exits. What the box sent before is still read.
        let _ = serving.await;
        if self.kind == ProgramKind::Agent {
            traffic.agent_ended(exit);
        }
        traffic.wait_for_logins().await;
        Ok(Some(exit))
    }

    fn is_unattended(&self) -> bool {
        self.idle_timeout.is_some()
    }

    /// Starts the agent, and follows it to its exit. Returns `None` if the helper has gone first.
    async fn run_agent(
        &mut self,
        mut control: Stream,
        mut program: Program,
        services: &Services,
    ) -> Result<Option<Exit>, Error> {
        let caught: &[Signal] =
            if self.is_unattended() { &signals::TERMINATING } else { &signals::FORWARDED };
        let signals = signals::listen(caught)?;
        if let Some(pty) = &mut self.relays.pty {
            pty.start()?;
        }
        if let Some(relayed) = &mut program.relayed
            && let Some(terminal) = &self.relayed_terminal
        {
            relayed.size = terminal_size(terminal);
        }
        let path = program.path.path().to_owned();
        tracing::info!("the helper is up; starting the agent");
        send(&mut control, &ToHelper::Start(program.into())).await?;
        match receive(&mut control).await {
            Ok(FromHelper::Started) => {
                let meter = services.traffic.meter().filter(|_| self.kind == ProgramKind::Agent);
                // The time of a loose replay runs from its first live call.
                if let Some(meter) = meter.filter(|_| self.pacer.is_none()) {
                    meter.start_clock();
                }
                let exit = self.follow(&mut control, signals, meter).await?;
                // The box lasts until the control stream is closed, and its counts go with it.
                self.limits.record_reached();
                if let Some(obstacles) = &services.commands.obstacles {
                    obstacles.agent_ended(&services.traffic.probe, exit != Exit::SUCCESS).await;
                }
                Ok(Some(exit))
            }
            Ok(FromHelper::Failed(cause)) => Err(self.helper.explain_failed_program(&path, &cause)),
            Ok(FromHelper::CannotListen(message)) => Err(Error::new(ErrorKind::Network, message)),
            _ => Ok(None),
        }
    }

    /// Passes signals on until the agent has exited, or the run is given up.
    async fn follow(
        &self,
        control: &mut Stream,
        mut signals: mpsc::UnboundedReceiver<Signal>,
        meter: Option<&Meter>,
    ) -> Result<Exit, Error> {
        let (mut from_helper, mut to_helper) = tokio::io::split(control);
        let mut has_forwarded_stop = false;
        let mut overdue = std::pin::pin!(until_overdue(meter, self.pacer, self.recorder));
        let mut grace = std::pin::pin!(tokio::time::sleep(GRACE));
        let mut is_terminating = false;
        loop {
            // A signal must not cancel this future, which may have read half a message.
            let mut next_report = std::pin::pin!(receive::<FromHelper>(&mut from_helper));
            let report = loop {
                tokio::select! {
                    report = &mut next_report => break report,
                    Some(signal) = signals.recv() => {
                        if self.is_unattended() {
                            return Err(Error::new(ErrorKind::Interrupted, "interrupted"));
                        }
                        has_forwarded_stop |= signal == Signal::SIGTSTP;
                        if let Some(order) = self.handle_signal(signal) {
                            let _ = send(&mut to_helper, &order).await;
                        }
                    }
                    () = &mut overdue, if !is_terminating => {
                        is_terminating = true;
                        grace.set(tokio::time::sleep(GRACE));
                        self.recorder.event(Event::Terminated);
                        let order = ToHelper::SignalGroup(Signal::SIGTERM as i32);
                        let _ = send(&mut to_helper, &order).await;
                    }
                    () = &mut grace, if is_terminating => return Ok(KILLED),
                    exit = self.give_up() => return Ok(exit),
                }
            };
            match report {
                Ok(FromHelper::Exited(exit)) => return Ok(stored_exit(exit)),
                Ok(FromHelper::Stopped) if !self.is_unattended() => {
                    let was_forwarded = std::mem::take(&mut has_forwarded_stop);
                    let scope =
                        if was_forwarded { SuspendScope::Process } else { SuspendScope::Job };
                    match &self.relays.pty {
                        Some(pty) => pty.suspended(|| signals::suspend(scope)),
                        None if was_forwarded => signals::suspend(scope),
                        None => continue,
                    }
                    let resume = ToHelper::SignalGroup(Signal::SIGCONT as i32);
                    let _ = send(&mut to_helper, &resume).await;
                }
                Ok(_) => {}
                Err(_) => {
                    let cause =
                        if self.limits.limits_memory() { ", or by its memory limit" } else { "" };
                    self.recorder.gap(Gap::new(
                        GapKind::Box,
                        format!("the box was killed from outside{cause}"),
                    ));
                    return Ok(KILLED);
                }
            }
        }
    }

    /// Does the host's part for a signal from the user, and returns the helper's part, if it has one.
    fn handle_signal(&self, signal: Signal) -> Option<ToHelper> {
        match signal {
            Signal::SIGWINCH => {
                if let Some(pty) = &self.relays.pty {
                    pty.resize();
                }
                Some(ToHelper::Resize(terminal_size(self.relayed_terminal.as_ref()?)))
            }
            Signal::SIGTERM | Signal::SIGUSR1 | Signal::SIGUSR2 => {
                Some(ToHelper::Signal(signal as i32))
            }
            _ => Some(ToHelper::SignalGroup(signal as i32)),
        }
    }

    /// Waits until a replay has diverged or run out, or an unattended agent has stalled, and
    /// returns the exit to record. It never returns while the user is there.
    async fn give_up(&self) -> Exit {
        let Some(idle_timeout) = self.idle_timeout else { return std::future::pending().await };
        loop {
            if let Some(pacer) = self.pacer {
                if pacer.has_diverged() {
                    return KILLED;
                }
                if pacer.has_run_out() {
                    return pacer.recorded.exit.unwrap_or(KILLED);
                }
            }
            if self.recorder.quiet_for() > idle_timeout {
                self.record_stall(idle_timeout);
                return KILLED;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    fn record_stall(&self, idle_timeout: Duration) {
        let seconds = idle_timeout.as_secs();
        let mut message =
            format!("the agent was stopped, since nothing had happened for {seconds} s");
        if let Some(pacer) = self.pacer
            && !pacer.has_parted()
        {
            message += &format!("; the replay was waiting for {}", pacer.describe_awaited());
        }
        self.recorder.gap(Gap::new(GapKind::Stalled, message));
    }
}

fn into_async(socket: std::os::unix::net::UnixStream) -> io::Result<UnixStream> {
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}

/// Serves the box until its channel has closed, and all that it sent has been dealt with.
async fn serve_box(
    services: Arc<Services>,
    channel: Channel,
    mut streams: mpsc::UnboundedReceiver<Stream>,
    passed_listeners: Option<Handover>,
) {
    let mut tasks = JoinSet::new();
    let (box_alive, box_ended) = watch::channel(());
    match passed_listeners {
        Some(Handover::Inherited(socket)) => {
            let services = services.clone();
            tasks.spawn(passed_listeners::serve(socket, services, channel.clone(), box_ended));
        }
        // The end of the run does not wait for this task: the helper may never connect.
        Some(Handover::Mounted(socket)) => {
            tokio::spawn(passed_listeners::serve_ports_of_container(socket, services.clone()));
        }
        None => {}
    }
    while let Some(stream) = streams.recv().await {
        tasks.spawn(services.clone().serve(channel.clone(), stream));
        while tasks.try_join_next().is_some() {}
    }
    drop(box_alive);
    while tasks.join_next().await.is_some() {}
}
