//! Runs the user's shell once, so that it prints its own state.
//!
//! Invariant: nothing that an rc file prints, asks or starts reaches the user, enters the state, or
//! holds runpen past the deadline.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use command_fds::{CommandFdExt, FdMapping};
use runpen_files::platform;
use rustix::process::{Pid, Signal};

use super::source::RcSource;
use crate::family::Family;

/// A variable that is set while the rc files are read, so that they can skip what is slow or asks
/// for a password.
pub const CAPTURING: &str = "RUNPEN_CAPTURING";
/// The descriptor to which the shell writes its state. It is above those that rc files use.
const DUMP_FD: i32 = 57;
/// The descriptor from which the shell reads the agent-only file, if that had to be decoded.
pub const AGENT_FILE_FD: i32 = 58;
const MAX_DUMP_LEN: u64 = 64 << 20;
const POLL_INTERVAL: Duration = Duration::from_millis(2);
const CTRL_D: u8 = 4;

pub struct ShellOutput {
    /// The records that the shell printed.
    pub dump: Vec<u8>,
    /// Whether the shell ran out of time, or printed too much.
    pub was_killed: bool,
}

/// The script that reads the rc files and prints the state. Its text is hashed into the cache file's
/// name, so any edit makes every user's rc be read again.
pub fn capture_script(family: Family) -> &'static str {
    match family {
        Family::Bash => include_str!("../capture.bash"),
        Family::Zsh => include_str!("../capture.zsh"),
    }
}

pub fn fd_path(fd: i32) -> PathBuf {
    platform::fd_path(fd).into()
}

/// Runs the shell on its rc files, and then on `agent_file`.
pub fn run(source: &RcSource, agent_file: Option<&Path>) -> io::Result<ShellOutput> {
    // The file has no name, because it will hold every exported secret.
    let mut dump_file = platform::nameless_file()?;
    let mut command = shell_command(source, agent_file, &dump_file)?;
    let terminal = if source.on_terminal { Some(open_terminal()?) } else { None };
    let stdio = || match &terminal {
        Some(terminal) => terminal.try_clone().map(Stdio::from),
        None => Ok(Stdio::null()),
    };
    let mut child = command.stdin(stdio()?).stdout(stdio()?).stderr(stdio()?).spawn()?;
    let has_exited = wait_within_limits(&mut child, source.timeout, &dump_file)?;
    // After an exit, the jobs that are left get what a closing terminal would send.
    let signal = if has_exited { Signal::HUP } else { Signal::KILL };
    let _ = rustix::process::kill_process_group(Pid::from_child(&child), signal);
    child.wait()?;
    let mut dump = Vec::new();
    dump_file.rewind()?;
    dump_file.take(MAX_DUMP_LEN).read_to_end(&mut dump)?;
    Ok(ShellOutput { dump, was_killed: !has_exited })
}

fn shell_command(
    source: &RcSource,
    agent_file: Option<&Path>,
    dump_file: &File,
) -> io::Result<Command> {
    let mut mappings =
        vec![FdMapping { parent_fd: dump_file.try_clone()?.into(), child_fd: DUMP_FD }];
    let mut agent_path = agent_file.map(PathBuf::from).unwrap_or_default();
    if let Some(copy) = agent_file.and_then(decoded_copy) {
        mappings.push(FdMapping { parent_fd: copy.into(), child_fd: AGENT_FILE_FD });
        agent_path = fd_path(AGENT_FILE_FD);
    }
    let skip_rc = match source.family {
        Family::Bash => "--norc",
        Family::Zsh => "-f",
    };
    let mut words = source.wrapper.iter().map(|word| &**word).chain([source.shell.as_os_str()]);
    let mut command = Command::new(words.next().unwrap_or_default());
    command
        .args(words)
        .args([skip_rc, "-i", "-c", capture_script(source.family)])
        .args([source.family.name().into(), fd_path(DUMP_FD), agent_path])
        .env_clear()
        .envs(&source.env)
        .envs([(CAPTURING, "1"), (runpen_guest::IN_COMMAND, "1")])
        .current_dir(if source.home.is_dir() { &source.home } else { Path::new("/") })
        .fd_mappings(mappings)
        .map_err(io::Error::other)?;
    #[allow(unsafe_code)]
    // SAFETY: the closure makes one plain system call.
    unsafe {
        // A new session keeps the interactive shell from taking over the user's terminal.
        command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?));
    }
    Ok(command)
}

/// Returns whether the shell exited before its time was up or its dump grew too long. This waits for
/// the process and not for the end of its output, which a background job may hold open.
fn wait_within_limits(child: &mut Child, timeout: Duration, dump_file: &File) -> io::Result<bool> {
    let started = Instant::now();
    while child.try_wait()?.is_none() {
        if started.elapsed() > timeout || dump_file.metadata()?.len() > MAX_DUMP_LEN {
            return Ok(false);
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(true)
}

/// A plain UTF-8 copy of a file that has a byte-order mark or foreign line ends, which no shell
/// reads. `None` if the file needs no such copy.
fn decoded_copy(file: &Path) -> Option<File> {
    let bytes = std::fs::read(file).ok()?;
    let text = runpen_files::decode_text(&bytes)?;
    if text.as_bytes() == bytes {
        return None;
    }
    let mut copy = platform::nameless_file().ok()?;
    copy.write_all(text.as_bytes()).ok()?;
    copy.rewind().ok()?;
    Some(copy)
}

/// Opens a terminal at which Ctrl-D is pressed a few times, and whose output is dropped.
fn open_terminal() -> io::Result<OwnedFd> {
    let (master, slave) = platform::open_pty()?;
    let mut master = File::from(master);
    master.write_all(&[CTRL_D; 16])?;
    std::thread::Builder::new().spawn(move || io::copy(&mut master, &mut io::sink()))?;
    Ok(slave)
}
