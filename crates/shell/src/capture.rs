//! Runs the user's shell once, so that it prints its own state.
//!
//! Invariant: nothing that an rc file prints, asks or starts reaches the user, enters the state, or
//! holds runpen past the deadline.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use command_fds::{CommandFdExt, FdMapping};
use runpen_files::platform;
use rustix::process::{Pid, Signal};

use crate::{Family, Source};

/// Set while the rc files are read, so that they can skip what is slow or asks for a password.
pub const CAPTURING: &str = "RUNPEN_CAPTURING";
/// Above those that rc files use.
const DUMP_FD: i32 = 57;
pub const AGENT_FILE_FD: i32 = 58;
const MAX_DUMP_LEN: u64 = 64 << 20;
const LOOK_EVERY: Duration = Duration::from_millis(2);

pub fn script(family: Family) -> &'static str {
    match family {
        Family::Bash => include_str!("capture.bash"),
        Family::Zsh => include_str!("capture.zsh"),
    }
}

pub fn fd_path(fd: i32) -> PathBuf {
    platform::fd_path(fd).into()
}

/// A plain copy of a file that has a byte-order mark or other line ends, which no shell reads.
fn plain_copy(file: &Path) -> Option<File> {
    let bytes = std::fs::read(file).ok()?;
    let text = runpen_files::decode_text(&bytes).filter(|text| text.as_bytes() != bytes)?;
    let mut copy = platform::nameless_file().ok()?;
    copy.write_all(text.as_bytes()).and_then(|()| copy.rewind()).ok().map(|()| copy)
}

/// What the shell wrote, and whether it had to be stopped.
pub fn run(source: &Source, agent_file: Option<&Path>) -> io::Result<(Vec<u8>, bool)> {
    // With no name, since it holds every exported secret.
    let mut dump = platform::nameless_file()?;
    let copy = agent_file.and_then(plain_copy);
    let agent_file =
        if copy.is_some() { Some(fd_path(AGENT_FILE_FD)) } else { agent_file.map(Into::into) };
    let files = [(dump.try_clone()?, DUMP_FD)].into_iter().chain(copy.zip(Some(AGENT_FILE_FD)));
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
        .args([source.family.name().into(), fd_path(DUMP_FD), agent_file.unwrap_or_default()])
        .env_clear()
        .envs(&source.env)
        .envs([(CAPTURING, "1"), (runpen_inbox::IN_COMMAND, "1")])
        .current_dir(if source.home.is_dir() { &source.home } else { Path::new("/") })
        .fd_mappings(
            files.map(|(file, child_fd)| FdMapping { parent_fd: file.into(), child_fd }).collect(),
        )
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
    dump.rewind()?;
    dump.take(MAX_DUMP_LEN).read_to_end(&mut bytes)?;
    Ok((bytes, is_late))
}

/// A terminal at which somebody presses Ctrl-D a few times, and reads nothing.
fn terminal() -> io::Result<OwnedFd> {
    let (ours, theirs) = platform::open_pty()?;
    let mut ours = File::from(ours);
    ours.write_all(&[4; 16])?;
    std::thread::Builder::new().spawn(move || io::copy(&mut ours, &mut io::sink()))?;
    Ok(theirs)
}
