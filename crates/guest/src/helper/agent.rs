//! The agent's process: starting it, signalling it, and reporting how it ends.

use std::ffi::OsStr;
use std::io::{self, IsTerminal};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::sys::signal::{SIGTTOU, SigSet};
use rustix::process::{self, Pid, Signal, WaitOptions};
use tokio::io::AsyncWrite;
use tokio::signal::unix::Signal as SignalStream;

use crate::exit::exit_of;
use crate::oom_score;
use crate::protocol::{FromHelper, Program, send};

/// A command for `path` that has the agent's variables and directory.
fn command_like_agent(path: impl AsRef<OsStr>, program: &Program) -> Command {
    let mut command = Command::new(path);
    command
        .env_clear()
        .envs(program.env.iter().map(|(name, value)| (name, &value.0)))
        .current_dir(program.cwd.path());
    command
}

/// Runs [`Program::prelude`] to its end. If it fails, the agent's own message will say what is missing.
pub async fn run_prelude(program: &Program, sigchld: &mut SignalStream) -> io::Result<()> {
    let Some(script) = &program.prelude else { return Ok(()) };
    let prelude = command_like_agent("/bin/sh", program)
        .args(["-c".as_ref(), script.as_ref(), &*program.path.0])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    let Ok(mut prelude) = prelude else { return Ok(()) };
    while prelude.try_wait()?.is_none() {
        sigchld.recv().await;
    }
    Ok(())
}

/// Starts the agent as a shell would: in a process group of its own, in the foreground. The
/// helper's standard output is the run's terminal, if the run has one.
pub fn spawn(program: &Program, [stdin, stdout, stderr]: [OwnedFd; 3]) -> io::Result<Pid> {
    // A new session also puts the user's own terminal out of reach. An engine has made one already.
    if let Err(errno) = process::setsid()
        && program.relayed.is_none()
    {
        return Err(errno.into());
    }
    let mut command = command_like_agent(&program.path.0, program);
    command
        .args(program.args.iter().map(|arg| &arg.0))
        .process_group(0)
        .stdin(stdin)
        .stdout(stdout)
        .stderr(stderr);
    let terminal = take_controlling_terminal()?;
    let has_memory_limit = program.has_memory_limit;
    let prepare_child = move || {
        if has_memory_limit {
            oom_score::raise_to(oom_score::AGENT);
        }
        let Some(terminal) = &terminal else { return Ok(()) };
        let background_write = SigSet::from(SIGTTOU);
        background_write.thread_block()?;
        rustix::termios::tcsetpgrp(terminal, process::getpid())?;
        Ok(background_write.thread_unblock()?)
    };
    // The hook is set even with no terminal. Without one this would be `posix_spawn`, which in glibc
    // leaves two signals ignored in the agent and in all that the agent starts.
    #[allow(unsafe_code)]
    // SAFETY: the closure makes plain system calls, and neither allocates nor locks.
    unsafe {
        command.pre_exec(prepare_child);
    }
    Ok(Pid::from_child(&command.spawn()?))
}

/// Makes standard output the terminal of the helper's session, if it is a terminal.
fn take_controlling_terminal() -> io::Result<Option<OwnedFd>> {
    if !io::stdout().is_terminal() {
        return Ok(None);
    }
    let terminal = rustix::io::fcntl_dupfd_cloexec(io::stdout(), 3)?;
    process::ioctl_tiocsctty(&terminal)?;
    Ok(Some(terminal))
}

pub fn signal_process(agent: Pid, number: i32) {
    if let Some(signal) = Signal::from_named_raw(number) {
        let _ = process::kill_process(agent, signal);
    }
}

/// Signals the foreground group, as a terminal would. An agent that does job control may have put
/// another group than its own there.
pub fn signal_group(agent: Pid, number: i32) {
    let Some(signal) = Signal::from_named_raw(number) else { return };
    let group = match rustix::termios::tcgetpgrp(io::stdout()) {
        Ok(foreground) if signal != Signal::CONT => foreground,
        _ => agent,
    };
    let _ = process::kill_process_group(group, signal);
}

/// Tells an agent that still runs what a closed terminal would tell it.
pub fn hang_up(agent: Pid) {
    if matches!(process::waitpid(Some(agent), WaitOptions::NOHANG), Ok(None)) {
        let _ = process::kill_process_group(agent, Signal::HUP);
        let _ = process::kill_process_group(agent, Signal::CONT);
    }
}

/// Reaps every child, as process 1 must, and reports to the host when the agent stops or ends.
pub async fn reap(
    agent: Pid,
    mut sigchld: SignalStream,
    mut to_host: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    loop {
        while let Ok(Some((pid, status))) =
            process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED)
        {
            if pid == agent {
                let report = exit_of(status).map_or(FromHelper::Stopped, FromHelper::Exited);
                send(&mut to_host, &report).await?;
            }
        }
        sigchld.recv().await;
    }
}
