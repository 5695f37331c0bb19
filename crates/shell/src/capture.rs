//! Runs the user's shell once, so that it prints its own state.
//!
//! Invariant: nothing that an rc file prints, asks or starts reaches the user, enters the state, or
//! holds runpen past the deadline.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use command_fds::{CommandFdExt, FdMapping};
use rustix::fs::MemfdFlags;
use rustix::process::{Pid, Signal};
use rustix::pty::OpenptFlags;

use crate::{Family, Source};

/// Set while the rc files are read, so that they can skip what is slow or asks for a password.
pub const CAPTURING: &str = "RUNPEN_CAPTURING";
/// Above those that rc files use.
const DUMP_FD: i32 = 57;
const MAX_DUMP_LEN: u64 = 64 << 20;
const LOOK_EVERY: Duration = Duration::from_millis(2);

pub fn script(family: Family) -> &'static str {
    match family {
        Family::Bash => include_str!("capture.bash"),
        Family::Zsh => include_str!("capture.zsh"),
    }
}

/// What the shell wrote, and whether it had to be stopped.
pub fn run(source: &Source, agent_file: Option<&Path>) -> io::Result<(Vec<u8>, bool)> {
    // In memory, since it holds every exported secret.
    let dump = File::from(rustix::fs::memfd_create("runpen-shell", MemfdFlags::CLOEXEC)?);
    let mut words = source.wrapper.iter().map(|word| &**word).chain([source.shell.as_os_str()]);
    let mut command = Command::new(words.next().unwrap_or_default());
    command
        .args(words)
        .args([
            if source.family == Family::Zsh { "-f" } else { "--norc" },
            "-i",
            "-c",
            script(source.family),
        ])
        .args([source.family.name(), &format!("/proc/self/fd/{DUMP_FD}")])
        .arg(agent_file.unwrap_or("".as_ref()))
        .env_clear()
        .envs(&source.env)
        .envs([(CAPTURING, "1"), (runpen_inbox::IN_COMMAND, "1")])
        .current_dir(if source.home.is_dir() { &source.home } else { Path::new("/") })
        .fd_mappings(vec![FdMapping { parent_fd: dump.try_clone()?.into(), child_fd: DUMP_FD }])
        .map_err(io::Error::other)?;
    let terminal = source.on_terminal.then(terminal).transpose()?;
    let stdio =
        || terminal.as_ref().map_or(Ok(Stdio::null()), |it| it.try_clone().map(Stdio::from));
    command.stdin(stdio()?).stdout(stdio()?).stderr(stdio()?);
    #[allow(unsafe_code)]
    // SAFETY: the closure makes one plain system call.
    unsafe {
        // Away from the user's terminal, which an interactive shell would take over.
        command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?));
    }
    let (mut child, started) = (command.spawn()?, Instant::now());
    let is_late = loop {
        // For the process, and not for its output, which a background job may hold open.
        if child.try_wait()?.is_some() {
            break false;
        } else if started.elapsed() > source.timeout || dump.metadata()?.len() > MAX_DUMP_LEN {
            break true;
        }
        std::thread::sleep(LOOK_EVERY);
    };
    // What is left gets what a closing terminal would send.
    let signal = if is_late { Signal::KILL } else { Signal::HUP };
    let _ = rustix::process::kill_process_group(Pid::from_child(&child), signal);
    child.wait()?;
    let mut bytes = Vec::new();
    dump.take(MAX_DUMP_LEN).read_to_end(&mut bytes)?;
    Ok((bytes, is_late))
}

/// A terminal at which somebody presses Ctrl-D a few times, and reads nothing.
fn terminal() -> io::Result<OwnedFd> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let mut ours = File::from(rustix::pty::openpt(flags)?);
    rustix::pty::unlockpt(&ours)?;
    let theirs = rustix::pty::ioctl_tiocgptpeer(&ours, flags)?;
    ours.write_all(&[4; 16])?;
    std::thread::Builder::new().spawn(move || io::copy(&mut ours, &mut io::sink()))?;
    Ok(theirs)
}
