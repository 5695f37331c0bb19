//! The helper, the box's first process: it starts the agent, and carries connections to the host.
//!
//! As process 1 the helper cannot be killed from inside, and when it exits the kernel ends all the
//! rest. In a run with no box it is an ordinary child of runpen.

mod agent;
mod container;
mod descriptors;
mod listeners;
mod start_error;

use std::io;
use std::os::fd::OwnedFd;

use rustix::process::{self, Pid};
use tokio::net::UnixStream;
use tokio::signal::unix::{Signal as SignalStream, SignalKind, signal};

use self::container::Teardown;
use self::descriptors::take_inherited;
pub use self::descriptors::{CHANNEL_FD, HANDOVER_FD, STDIO_FDS};
pub use self::listeners::pause_on_error;
use self::start_error::StartError;
use crate::channel::{Channel, Side};
use crate::covered_shells::shell_contents;
use crate::image::ImageContents;
use crate::protocol::{Exit, FromHelper, Program, Purpose, ToHelper, receive, send};

/// Where the helper finds itself, which decides what it has inherited.
#[derive(Clone, Copy, PartialEq)]
enum HelperLocation {
    Bubblewrap,
    Container,
    NoBox,
}

pub fn run() -> Exit {
    let mut args = std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned());
    let placement = match args.next().as_deref() {
        // Shows that a box can start, and does nothing in it.
        Some("--probe") => return Exit::Code(0),
        Some("--describe") => {
            let printed = serde_json::to_writer(io::stdout(), &ImageContents::detect(args));
            return Exit::Code(printed.is_err().into());
        }
        Some("--shells") => {
            let printed = serde_json::to_writer(io::stdout(), &shell_contents());
            return Exit::Code(printed.is_err().into());
        }
        // In a pod the helper is not process 1, but its parent too is outside the box.
        Some("--relayed") if process::getppid().is_none() => HelperLocation::Container,
        _ if !process::getpid().is_init() => HelperLocation::NoBox,
        _ => HelperLocation::Bubblewrap,
    };
    match run_in(placement) {
        Ok(()) => Exit::Code(0),
        #[allow(clippy::print_stderr, reason = "the host reads this, and has no other way to hear")]
        Err(error) => {
            eprintln!("runpen's helper failed: {error}");
            Exit::Code(1)
        }
    }
}

fn run_in(placement: HelperLocation) -> io::Result<()> {
    match placement {
        HelperLocation::Bubblewrap => descriptors::close_above(HANDOVER_FD)?,
        HelperLocation::Container => descriptors::close_above(STDIO_FDS[2])?,
        HelperLocation::NoBox => descriptors::check_inherited()?,
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(serve(placement))
}

/// Starts the program that the host names, and obeys the host until it ends the run.
async fn serve(placement: HelperLocation) -> io::Result<()> {
    // Keeps the channel out of the agent's sight in `/proc/1/fd`.
    #[cfg(target_os = "linux")]
    process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable)?;
    // A pod's process 1 reaps nothing.
    #[cfg(target_os = "linux")]
    if placement == HelperLocation::Container {
        process::set_child_subreaper(Some(process::getpid()))?;
    }
    let (socket, inherited) = Inherited::take(placement)?;
    let channel = start_channel(socket)?;

    let (mut from_host, mut to_host) = tokio::io::split(channel.open());
    send(&mut to_host, &Purpose::Control).await?;
    let ToHelper::Start(program) = receive(&mut from_host).await? else {
        return Err(io::Error::other("the host sent no program"));
    };
    let mut sigchld = signal(SignalKind::child())?;
    let (agent, teardown) = match start_agent(&channel, &program, inherited, &mut sigchld).await {
        Ok(started) => started,
        Err(error) => {
            send(&mut to_host, &FromHelper::from(error)).await?;
            // Waits for the host to close the stream, so that the report is not lost.
            let _ = receive::<ToHelper>(&mut from_host).await;
            return Ok(());
        }
    };
    send(&mut to_host, &FromHelper::Started).await?;
    let reaper = tokio::spawn(agent::reap(agent, sigchld, to_host));

    // The host ends the box by closing this stream, or by dying.
    while let Ok(order) = receive(&mut from_host).await {
        match order {
            ToHelper::Signal(number) => agent::signal_process(agent, number),
            ToHelper::SignalGroup(number) => agent::signal_group(agent, number),
            ToHelper::Resize(size) => container::resize_terminal(size),
            ToHelper::Start(_) => {}
        }
    }
    reaper.abort();
    if let Some(teardown) = teardown {
        return teardown.run().await;
    }
    // With no box to end, the agent would otherwise go on without its recorder.
    agent::hang_up(agent);
    Ok(())
}

/// The descriptors that the helper was started with, besides the channel's.
struct Inherited {
    agent_stdio: Option<[OwnedFd; 3]>,
    handover: Option<OwnedFd>,
}

impl Inherited {
    /// Also returns the channel's socket.
    fn take(placement: HelperLocation) -> io::Result<(std::os::unix::net::UnixStream, Self)> {
        if placement == HelperLocation::Container {
            return Ok((
                container::channel_on_stdio()?,
                Self { agent_stdio: None, handover: None },
            ));
        }
        let [stdin, stdout, stderr] = STDIO_FDS.map(take_inherited);
        let socket = take_inherited(CHANNEL_FD)?.into();
        let agent_stdio = Some([stdin?, stdout?, stderr?]);
        let handover = match placement {
            HelperLocation::Bubblewrap => Some(take_inherited(HANDOVER_FD)?),
            _ => None,
        };
        Ok((socket, Self { agent_stdio, handover }))
    }
}

/// Starts the channel, and serves in the background each stream that the host opens.
fn start_channel(socket: std::os::unix::net::UnixStream) -> io::Result<Channel> {
    socket.set_nonblocking(true)?;
    let (reader, writer) = UnixStream::from_std(socket)?.into_split();
    let (channel, mut incoming) = Channel::start(Side::Box, reader, writer);
    let serving = channel.clone();
    tokio::spawn(async move {
        while let Some(stream) = incoming.recv().await {
            tokio::spawn(listeners::serve_host_stream(serving.clone(), stream));
        }
    });
    Ok(channel)
}

/// Returns the agent's process id and, in a container, what must be done at the end.
async fn start_agent(
    channel: &Channel,
    program: &Program,
    inherited: Inherited,
    sigchld: &mut SignalStream,
) -> Result<(Pid, Option<Teardown>), StartError> {
    let (stdio, teardown) = match (&program.relayed, inherited.agent_stdio) {
        (Some(relayed), _) => {
            let (stdio, teardown) = container::set_up(channel, relayed).await?;
            (stdio, Some(teardown))
        }
        (None, Some(stdio)) => (stdio, None),
        (None, None) => return Err(io::Error::other("it has no input or output").into()),
    };
    listeners::open_all(channel, program, inherited.handover).await?;
    agent::run_prelude(program, sigchld).await?;
    Ok((agent::spawn(program, stdio)?, teardown))
}
