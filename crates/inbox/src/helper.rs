//! The box's first process: it starts the agent, and carries its connections to the host.
//!
//! As process 1 it cannot be killed from inside, and when it exits the kernel ends all the rest.
//! In a run with no box it is an ordinary child of runpen.

use std::io::{self, IsTerminal};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::sys::signal::{SigSet, Signal as MaskedSignal};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{self, Pid, Signal, WaitOptions};
use tokio::io::AsyncWrite;
use tokio::net::UnixStream;
use tokio::signal::unix::{SignalKind, signal};

use crate::channel::{Channel, Side};
use crate::protocol::{Exit, FromHelper, Program, Purpose, ToHelper, receive, send};
use crate::{CHANNEL_FD, Contents, HANDOVER_FD, STDIO_FDS, exit_of, listening, relay};

pub fn run() -> Exit {
    let mut args = std::env::args_os().skip(1).map(|it| it.to_string_lossy().into_owned());
    let is_relayed = match args.next().as_deref() {
        // Shows that a box can start, and does nothing in it.
        Some("--probe") => return Exit::Code(0),
        Some("--describe") => {
            return Exit::Code(
                serde_json::to_writer(io::stdout(), &Contents::here(args)).is_err().into(),
            );
        }
        first => first == Some("--relayed") && process::getpid().is_init(),
    };
    let has_handover = !is_relayed && process::getpid().is_init();
    let runtime = close_stray_descriptors(if has_handover { HANDOVER_FD } else { STDIO_FDS[2] })
        .and_then(|()| tokio::runtime::Builder::new_current_thread().enable_all().build());
    match runtime.and_then(|runtime| runtime.block_on(serve(is_relayed, has_handover))) {
        Ok(()) => Exit::Code(0),
        #[allow(clippy::print_stderr, reason = "the host reads this, and has no other way to hear")]
        Err(error) => {
            eprintln!("runpen's helper failed: {error}");
            Exit::Code(1)
        }
    }
}

/// Whatever runpen's own parent left open would be a way out of the box.
fn close_stray_descriptors(last_own: i32) -> io::Result<()> {
    if !process::getpid().is_init() {
        let is_open = |number: &i32| {
            std::fs::symlink_metadata(runpen_files::platform::fd_path(*number)).is_ok()
        };
        return match STDIO_FDS.iter().chain(&[CHANNEL_FD]).all(is_open) {
            true => Ok(()),
            false => Err(io::Error::other("only runpen can start it")),
        };
    }
    let paths: Vec<_> = std::fs::read_dir("/proc/self/fd")?
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<_>>()?;
    // The listing's own descriptor is among them, and closed by now.
    for path in paths.iter().filter(|path| path.is_symlink()) {
        let number = path.file_name().and_then(|name| name.to_str()?.parse().ok());
        if let Some(stray) = number.filter(|number| *number > last_own) {
            drop(inherited(stray)?);
        }
    }
    Ok(())
}

fn inherited(number: i32) -> io::Result<OwnedFd> {
    #[allow(unsafe_code)]
    // SAFETY: the helper was started with these open, and takes each of them once.
    let fd = unsafe { OwnedFd::from_raw_fd(number) };
    fcntl_setfd(&fd, FdFlags::CLOEXEC)?;
    Ok(fd)
}

async fn serve(is_relayed: bool, has_handover: bool) -> io::Result<()> {
    // Keeps the channel out of the agent's sight in `/proc/1/fd`.
    #[cfg(target_os = "linux")]
    process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable)?;
    let (socket, given) = match is_relayed {
        true => (relay::channel_on_stdio()?, None),
        false => {
            let [stdin, stdout, stderr] = STDIO_FDS.map(inherited);
            (inherited(CHANNEL_FD)?.into(), Some([stdin?, stdout?, stderr?]))
        }
    };
    let handover = has_handover.then(|| inherited(HANDOVER_FD)).transpose()?;
    socket.set_nonblocking(true)?;
    let (reader, writer) = UnixStream::from_std(socket)?.into_split();
    let (channel, mut opened) = Channel::start(Side::Box, reader, writer);
    let for_host = channel.clone();
    tokio::spawn(async move {
        while let Some(stream) = opened.recv().await {
            tokio::spawn(listening::serve(for_host.clone(), stream));
        }
    });

    let (mut orders, mut reports) = tokio::io::split(channel.open());
    send(&mut reports, &Purpose::Control).await?;
    let ToHelper::Start(program) = receive(&mut orders).await? else {
        return Err(io::Error::other("the host sent no program"));
    };
    let (mut children, mut ending) = (signal(SignalKind::child())?, None);
    let started = async {
        let stdio = match &program.relayed {
            Some(how) => relay::open(&channel, how).await.map(|(stdio, it)| {
                ending = Some(it);
                stdio
            })?,
            None => given.ok_or_else(|| io::Error::other("it has no input or output"))?,
        };
        listening::listen(&channel, &program, handover).await?;
        run_prelude(&program, &mut children).await?;
        spawn(&program, stdio)
    };
    let agent = match started.await {
        Ok(agent) => agent,
        Err(error) => {
            send(&mut reports, &FromHelper::Failed(error.to_string())).await?;
            let _ = receive::<ToHelper>(&mut orders).await;
            return Ok(());
        }
    };
    send(&mut reports, &FromHelper::Started).await?;
    let reaping = tokio::spawn(reap(agent, children, reports));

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
            ToHelper::Resize(size) => {
                relay::resize(size);
                None
            }
            ToHelper::Start(_) => None,
        };
    }
    reaping.abort();
    if let Some(ending) = ending {
        return ending.finish().await;
    }
    // With no box to end, an agent that has lost its recorder is told as a closed terminal would.
    if matches!(process::waitpid(Some(agent), WaitOptions::NOHANG), Ok(None)) {
        let _ = process::kill_process_group(agent, Signal::HUP);
        let _ = process::kill_process_group(agent, Signal::CONT);
    }
    Ok(())
}

fn in_agents_place(path: impl AsRef<std::ffi::OsStr>, program: &Program) -> Command {
    let mut command = Command::new(path);
    command
        .env_clear()
        .envs(program.env.iter().map(|(name, value)| (name, &value.0)))
        .current_dir(program.cwd.path());
    command
}

/// If it fails, the agent's own message will say what it lacks.
async fn run_prelude(
    program: &Program,
    children: &mut tokio::signal::unix::Signal,
) -> io::Result<()> {
    let Some(script) = &program.prelude else { return Ok(()) };
    let prelude = in_agents_place("/bin/sh", program)
        .args(["-c".as_ref(), script.as_ref(), &*program.path.0])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    let Ok(mut prelude) = prelude else { return Ok(()) };
    while prelude.try_wait()?.is_none() {
        children.recv().await;
    }
    Ok(())
}

/// Starts the agent as a shell would: in a process group of its own, in the foreground. Our own
/// standard output is the run's terminal, if it has one.
fn spawn(program: &Program, [stdin, stdout, stderr]: [OwnedFd; 3]) -> io::Result<Pid> {
    // A new session also puts the user's own terminal out of reach. An engine has made one already.
    process::setsid()
        .map(drop)
        .or_else(|error| if program.relayed.is_some() { Ok(()) } else { Err(error) })?;
    let mut command = in_agents_place(&program.path.0, program);
    command
        .args(program.args.iter().map(|arg| &arg.0))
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
