//! The box's first process: it starts the agent, and carries its connections to the host.
//!
//! As process 1 it cannot be killed from inside, and when it exits the kernel ends all the rest.

use std::io::{self, IsTerminal};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::{SigSet, Signal as MaskedSignal};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{self, Pid, Signal, WaitOptions};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};

use crate::channel::{Channel, Side};
use crate::protocol::{Exit, FromHelper, Program, Purpose, ToHelper, receive, send};
use crate::{CHANNEL_FD, SHIM_SOCKET, STDIO_FDS, exit_of};

pub fn run() -> Exit {
    // Shows that a box can start, and does nothing in it.
    if std::env::args_os().nth(1).is_some_and(|arg| arg == "--probe") {
        return Exit::Code(0);
    }
    let runtime = close_stray_descriptors()
        .and_then(|()| tokio::runtime::Builder::new_current_thread().enable_all().build());
    match runtime.and_then(|runtime| runtime.block_on(serve())) {
        Ok(()) => Exit::Code(0),
        #[allow(clippy::print_stderr, reason = "the host reads this, and has no other way to hear")]
        Err(error) => {
            eprintln!("runpen's helper failed: {error}");
            Exit::Code(1)
        }
    }
}

/// Whatever runpen's own parent left open would be a way out of the box.
fn close_stray_descriptors() -> io::Result<()> {
    if !process::getpid().is_init() {
        return Err(io::Error::other("it runs only as the first process of a box"));
    }
    let paths: Vec<_> = std::fs::read_dir("/proc/self/fd")?
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<_>>()?;
    // The listing's own descriptor is among them, and closed by now.
    for path in paths.iter().filter(|path| path.is_symlink()) {
        let number = path.file_name().and_then(|name| name.to_str()?.parse().ok());
        if let Some(stray) = number.filter(|number| *number > STDIO_FDS[2]) {
            drop(inherited(stray)?);
        }
    }
    Ok(())
}

fn inherited(number: i32) -> io::Result<OwnedFd> {
    #[allow(unsafe_code)]
    // SAFETY: process 1 of the box was started with these open, and takes each of them once.
    let fd = unsafe { OwnedFd::from_raw_fd(number) };
    fcntl_setfd(&fd, FdFlags::CLOEXEC)?;
    Ok(fd)
}

async fn serve() -> io::Result<()> {
    // Keeps the channel out of the agent's sight in `/proc/1/fd`.
    process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable)?;
    let [stdin, stdout, stderr] = STDIO_FDS.map(inherited);
    let stdio = [stdin?, stdout?, stderr?];
    let socket = std::os::unix::net::UnixStream::from(inherited(CHANNEL_FD)?);
    socket.set_nonblocking(true)?;
    let (reader, writer) = UnixStream::from_std(socket)?.into_split();
    let (channel, _) = Channel::start(Side::Box, reader, writer);

    let (mut orders, mut reports) = tokio::io::split(channel.open());
    send(&mut reports, &Purpose::Control).await?;
    let ToHelper::Start(program) = receive(&mut orders).await? else {
        return Err(io::Error::other("the host sent no program"));
    };
    let children = signal(SignalKind::child())?;
    let started = listen(&channel, &program).await.and_then(|()| spawn(program, stdio));
    let agent = match started {
        Ok(agent) => agent,
        Err(error) => {
            send(&mut reports, &FromHelper::Failed(error.to_string())).await?;
            let _ = receive::<ToHelper>(&mut orders).await;
            return Ok(());
        }
    };
    send(&mut reports, &FromHelper::Started).await?;
    tokio::spawn(reap(agent, children, reports));

    // The host ends the box by closing this stream, or by dying.
    while let Ok(order) = receive(&mut orders).await {
        let _ = match order {
            ToHelper::Signal(number) => {
                Signal::from_named_raw(number).map(|it| process::kill_process(agent, it))
            }
            ToHelper::SignalGroup(number) => Signal::from_named_raw(number).map(|signal| {
                // An agent that does job control may have put another group in the foreground.
                let group = rustix::termios::tcgetpgrp(io::stdout())
                    .ok()
                    .filter(|_| signal != Signal::CONT);
                process::kill_process_group(group.unwrap_or(agent), signal)
            }),
            ToHelper::Start(_) => None,
        };
    }
    Ok(())
}

async fn listen(channel: &Channel, program: &Program) -> io::Result<()> {
    for (index, address) in program.listeners.iter().enumerate() {
        let listener = TcpListener::bind(address).await.map_err(|error| {
            io::Error::new(error.kind(), format!("cannot listen on {address} in the box: {error}"))
        })?;
        let channel = channel.clone();
        tokio::spawn(async move {
            loop {
                let Some((connection, _)) = or_pause(listener.accept().await).await else {
                    continue;
                };
                let _ = connection.set_nodelay(true);
                tokio::spawn(carry(channel.clone(), Purpose::Connection(index), connection));
            }
        });
    }
    let (shims, channel) = (UnixListener::bind(SHIM_SOCKET)?, channel.clone());
    tokio::spawn(async move {
        loop {
            let Some((connection, _)) = or_pause(shims.accept().await).await else { continue };
            tokio::spawn(carry(channel.clone(), Purpose::Shell, connection));
        }
    });
    Ok(())
}

/// Accepting fails when descriptors run out, which passes as connections end.
async fn or_pause<T>(accepted: io::Result<T>) -> Option<T> {
    if accepted.is_err() {
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    accepted.ok()
}

async fn carry(
    channel: Channel,
    purpose: Purpose,
    mut local: impl AsyncRead + AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut stream = channel.open();
    send(&mut stream, &purpose).await?;
    tokio::io::copy_bidirectional_with_sizes(&mut local, &mut stream, 32 << 10, 32 << 10)
        .await
        .map(drop)
}

/// Starts the agent as a shell would: in a process group of its own, in the foreground. Our own
/// standard output is the run's terminal, if it has one.
fn spawn(program: Program, [stdin, stdout, stderr]: [OwnedFd; 3]) -> io::Result<Pid> {
    // A new session also puts the user's own terminal out of reach.
    process::setsid()?;
    let mut command = Command::new(&program.path.0);
    command
        .args(program.args.iter().map(|arg| &arg.0))
        .env_clear()
        .envs(program.env.iter().map(|(name, value)| (name, &value.0)))
        .current_dir(program.cwd.path())
        .process_group(0)
        .stdin(stdin)
        .stdout(stdout)
        .stderr(stderr);
    let terminal = io::stdout()
        .is_terminal()
        .then(|| rustix::io::fcntl_dupfd_cloexec(io::stdout(), 3))
        .transpose()?;
    terminal.iter().try_for_each(process::ioctl_tiocsctty)?;
    let take_foreground = move || {
        let Some(terminal) = &terminal else { return Ok(()) };
        let background_write = SigSet::from(MaskedSignal::SIGTTOU);
        background_write.thread_block()?;
        rustix::termios::tcsetpgrp(terminal, process::getpid())?;
        Ok(background_write.thread_unblock()?)
    };
    // Also with no terminal: without a hook this would be `posix_spawn`, which in glibc leaves two
    // signals ignored in the agent and all that it starts.
    #[allow(unsafe_code)]
    // SAFETY: the closure makes plain system calls, and neither allocates nor locks.
    unsafe {
        command.pre_exec(take_foreground);
    }
    Ok(Pid::from_child(&command.spawn()?))
}

async fn reap(
    agent: Pid,
    mut children: tokio::signal::unix::Signal,
    mut reports: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    loop {
        while let Ok(Some((pid, status))) =
            process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED)
        {
            if pid == agent {
                send(
                    &mut reports,
                    &exit_of(status).map_or(FromHelper::Stopped, FromHelper::Exited),
                )
                .await?;
            }
        }
        children.recv().await;
    }
}
