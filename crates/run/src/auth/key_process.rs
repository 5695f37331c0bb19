//! Runs a key command once, within a time limit, and leaves none of it running after that limit.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use runpen_host::Machine;
use runpen_secrets::Secret;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, getpgid, getpgrp, kill_process, kill_process_group, waitid,
};
use rustix::termios::{OptionalActions, tcgetattr, tcgetpgrp, tcsetattr};

const POLL_INTERVAL: Duration = Duration::from_millis(2);
const MAX_PRINTED_LEN: u64 = 64 << 10;
/// Kills its process group once its input ends, which is when runpen has ended, however that was.
const WATCHDOG: &str = "trap '' HUP TTIN TTOU; read -r _; kill -s KILL 0";

/// Why a key command gave no key.
#[derive(Debug, PartialEq)]
pub enum NoKey {
    TimedOut,
    /// It tried to use the terminal while that was the agent's.
    NeedsTerminal,
    Failed(ExitStatus),
    /// It printed nothing, or something that cannot go into a header.
    BadOutput,
    CannotRun(String),
}

impl NoKey {
    /// What the command did, in words that follow its name.
    pub fn describe(self, time_limit: Duration) -> String {
        match self {
            Self::TimedOut => format!("was stopped after {} s", time_limit.as_secs()),
            Self::NeedsTerminal => "needs the terminal, which the agent has".into(),
            Self::Failed(status) => format!("failed ({status})"),
            Self::BadOutput => "printed none, or more than a key".into(),
            Self::CannotRun(cause) => format!("cannot be run ({cause})"),
        }
    }
}

impl From<io::Error> for NoKey {
    fn from(error: io::Error) -> Self {
        Self::CannotRun(error.to_string())
    }
}

/// One run of a key command.
pub struct KeyProcess<'a> {
    pub command: &'a str,
    pub machine: &'a Machine,
    /// The terminal, if the command may prompt there.
    pub terminal: Option<File>,
    pub time_limit: Duration,
    pub slow_after: Duration,
}

impl KeyProcess<'_> {
    /// Waits for the key. `on_slow` is called if the command is still running after `slow_after`.
    pub fn run(self, on_slow: impl FnOnce()) -> Result<Secret, NoKey> {
        let text = self.output(on_slow)?;
        let key = text.trim();
        let is_key = !key.is_empty() && !key.contains(char::is_control);
        if is_key { Ok(Secret::new(key)) } else { Err(NoKey::BadOutput) }
    }

    /// Like [`Self::run`], for a command that may print anything.
    pub fn output(self, on_slow: impl FnOnce()) -> Result<String, NoKey> {
        // A pipe would stay open for as long as a daemon that the command starts.
        let mut printed = runpen_files::platform::nameless_file()?;
        let mut command = Command::new("/bin/sh");
        // The command does not run in the project, where a relative path would find the box's files.
        command
            .args(["-c", self.command])
            .env_clear()
            .envs(&self.machine.env)
            .current_dir(&self.machine.home)
            .stdin(Stdio::null())
            .stdout(printed.try_clone()?)
            .stderr(Stdio::null());
        let status = match &self.terminal {
            Some(terminal) => self.run_on_terminal(command, terminal, &printed, on_slow)?,
            None => self.run_in_own_group(command, &printed, on_slow)?,
        };
        if !status.success() {
            return Err(NoKey::Failed(status));
        }
        let mut text = String::new();
        printed.rewind()?;
        printed.take(MAX_PRINTED_LEN).read_to_string(&mut text).map_err(|_| NoKey::BadOutput)?;
        Ok(text)
    }

    fn run_in_own_group(
        &self,
        mut command: Command,
        printed: &File,
        on_slow: impl FnOnce(),
    ) -> Result<ExitStatus, NoKey> {
        let mut watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let group = Pid::from_child(&watchdog);
        let spawned = command.process_group(group.as_raw_nonzero().get()).spawn();
        let outcome = spawned.map_err(NoKey::from).and_then(|mut child| {
            self.wait(&mut child, printed, on_slow).inspect_err(|_| {
                let _ = kill_process_group(group, Signal::KILL);
                kill_and_reap(&mut child);
            })
        });
        // After an exit, what the command has left running stays, such as a vault's daemon.
        kill_and_reap(&mut watchdog);
        outcome
    }

    /// Only the foreground process group can read a terminal, so the command stays in runpen's.
    /// Ctrl-C and Ctrl-Z then reach them both.
    fn run_on_terminal(
        &self,
        mut command: Command,
        terminal: &File,
        printed: &File,
        on_slow: impl FnOnce(),
    ) -> Result<ExitStatus, NoKey> {
        let modes = tcgetattr(terminal);
        let mut child = command.spawn()?;
        self.wait(&mut child, printed, on_slow).inspect_err(|_| {
            kill_with_descendants(Pid::from_child(&child));
            kill_and_reap(&mut child);
            // A prompt for a password has switched the echo off.
            if let Ok(modes) = &modes
                && tcgetpgrp(terminal) == Ok(getpgrp())
            {
                let _ = tcsetattr(terminal, OptionalActions::Flush, modes);
            }
        })
    }

    /// After an error the command is still running.
    fn wait(
        &self,
        child: &mut Child,
        printed: &File,
        on_slow: impl FnOnce(),
    ) -> Result<ExitStatus, NoKey> {
        let started = Instant::now();
        let mut on_slow = Some(on_slow);
        loop {
            let status = child.try_wait()?;
            if printed.metadata()?.len() > MAX_PRINTED_LEN {
                return Err(NoKey::BadOutput);
            } else if let Some(status) = status {
                return Ok(status);
            } else if started.elapsed() > self.time_limit {
                return Err(NoKey::TimedOut);
            } else if self.terminal.is_none() && is_stopped(child) {
                return Err(NoKey::NeedsTerminal);
            }
            if let Some(on_slow) = on_slow.take_if(|_| started.elapsed() > self.slow_after) {
                on_slow();
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

/// The kernel stops a whole background group when one of its processes uses the terminal.
fn is_stopped(child: &Child) -> bool {
    let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG;
    matches!(waitid(WaitId::Pid(Pid::from_child(child)), options), Ok(Some(_)))
}

fn kill_and_reap(child: &mut Child) {
    let _ = child.kill();
    let _ = child.wait();
}

/// Kills `process` and its descendants, apart from those that have left runpen's process group.
fn kill_with_descendants(process: Pid) {
    if getpgid(Some(process)) != Ok(getpgrp()) {
        return;
    }
    // A stopped process starts no further child.
    let _ = kill_process(process, Signal::STOP);
    for child in children_of(process) {
        kill_with_descendants(child);
    }
    let _ = kill_process(process, Signal::KILL);
}

#[cfg(target_os = "linux")]
fn children_of(parent: Pid) -> Vec<Pid> {
    let if_child = |entry: std::fs::DirEntry| {
        let process = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let status = std::fs::read(entry.path().join("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let its_parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
        (Pid::from_raw(its_parent.trim().parse().ok()?) == Some(parent)).then_some(process)
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(if_child).collect()
}

#[cfg(not(target_os = "linux"))]
fn children_of(parent: Pid) -> Vec<Pid> {
    let parent = parent.as_raw_nonzero().to_string();
    let found = Command::new("/usr/bin/pgrep").args(["-P", &parent]).output();
    let listed = found.map(|output| output.stdout).unwrap_or_default();
    let listed = String::from_utf8_lossy(&listed);
    listed.lines().filter_map(|line| Pid::from_raw(line.parse().ok()?)).collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::path::Path;

    use rustix::fs::{FlockOperation, flock};

    use super::*;

    const NEVER: Duration = Duration::from_secs(600);

    fn machine(home: &Path) -> Machine {
        let env = [("PATH".into(), "/usr/bin:/bin".into())].into();
        Machine { env, home: home.into(), ..Machine::default() }
    }

    #[test]
    fn only_one_line_from_a_command_that_succeeds_is_a_key() {
        let machine = machine(Path::new("/"));
        for (command, expected) in [
            ("echo ' a-key '; echo noise >&2", Ok(Secret::new("a-key"))),
            ("echo a-key; exit 3", Err(NoKey::Failed(ExitStatus::from_raw(3 << 8)))),
            ("true", Err(NoKey::BadOutput)),
            ("echo Unlocked.; echo a-key", Err(NoKey::BadOutput)),
            (r"printf '\377'", Err(NoKey::BadOutput)),
            ("yes", Err(NoKey::BadOutput)),
            ("kill -s STOP $$", Err(NoKey::NeedsTerminal)),
        ] {
            let process = KeyProcess {
                command,
                machine: &machine,
                terminal: None,
                time_limit: NEVER,
                slow_after: NEVER,
            };
            assert_eq!(process.run(|| panic!("it is not slow")), expected, "{command}");
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_command_that_hangs_is_named_slow_and_then_killed_with_all_that_it_started() {
        for terminal in [None, Some(File::open("/dev/null").unwrap())] {
            let home = tempfile::tempdir().unwrap();
            let process = KeyProcess {
                // The lock is held for as long as any of these processes lives.
                command: "flock lock sh -c 'sleep 600 & touch started; sleep 600'; echo late",
                machine: &machine(home.path()),
                terminal,
                time_limit: Duration::from_millis(300),
                slow_after: Duration::ZERO,
            };
            let started = home.path().join("started");
            let outcome = process.run(|| {
                while !started.exists() {
                    std::thread::sleep(POLL_INTERVAL);
                }
            });
            assert_eq!(outcome, Err(NoKey::TimedOut));
            let lock = File::open(home.path().join("lock")).unwrap();
            let is_freed = (0..10_000).any(|_| {
                std::thread::sleep(POLL_INTERVAL);
                flock(&lock, FlockOperation::NonBlockingLockExclusive).is_ok()
            });
            assert!(is_freed);
        }
    }
}
