//! Sees a command's output without changing where, or in what order, it arrives.
//!
//! A pipe, a socket or a terminal gets a substitute of the same kind, which is copied through. A
//! regular file is left to the command and read behind it. A terminal that others use too is left
//! alone.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, OFlags, SeekFrom};
use rustix::stdio::{stderr, stdout};
use rustix::termios::{isatty, tcgetwinsize, tcsetwinsize};

use super::capture::{OutputReport, Tail, Tee};
use super::host::Host;
use super::terminal::{self, TerminalUse};
use crate::protocol::Sink;
use crate::stdio::{are_outputs_merged, is_same_inode};

/// More than a terminal holds.
const TERMINAL_BACKLOG: u64 = 128 << 10;
/// How often regular files are looked at.
const TICK: Duration = Duration::from_millis(50);

/// Where standard output and error go. `console` leads to the run's own terminal.
pub fn find_sinks(console: &Path) -> [Sink; 2] {
    [stdout(), stderr()].map(|fd| match file_type(fd) {
        FileType::RegularFile if reopen(fd).is_err() => Sink::Hidden,
        FileType::CharacterDevice if isatty(fd) => {
            match (rustix::fs::fstat(fd), rustix::fs::stat(console)) {
                (Ok(terminal), Ok(console)) if is_same_inode(&terminal, &console) => {
                    Sink::RunTerminal
                }
                _ if TerminalUse::of(fd).is_some() => Sink::Seen,
                _ => Sink::Hidden,
            }
        }
        _ => Sink::Seen,
    })
}

fn file_type(fd: BorrowedFd<'_>) -> FileType {
    rustix::fs::fstat(fd).map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode))
}

/// Opens for reading the file that `fd` writes to.
fn reopen(fd: BorrowedFd<'_>) -> io::Result<File> {
    let by_name = |_| File::open(runpen_files::platform::path_of(fd)?);
    File::open(runpen_files::platform::fd_path(fd.as_raw_fd())).or_else(by_name)
}

/// The outputs of a command that the shim captures.
pub struct Outputs {
    tees: Vec<Tee>,
    tails: Vec<Tail>,
    last_tick: Instant,
    /// The command's end of a terminal that is its alone, which must not hang up while it runs.
    own_terminal: Option<OwnedFd>,
}

impl Outputs {
    /// Captures nothing, until [`Self::intercept`] is called.
    pub fn new() -> Self {
        Self { tees: Vec::new(), tails: Vec::new(), last_tick: Instant::now(), own_terminal: None }
    }

    /// Arranges to see what `command` writes to standard output and error.
    pub fn intercept(&mut self, command: &mut Command, sinks: [Sink; 2]) -> io::Result<()> {
        // One substitute for both outputs keeps their order.
        let merged = are_outputs_merged();
        for (fd, is_stderr) in [(stdout(), false), (stderr(), true)] {
            if merged && is_stderr {
                break;
            }
            let sink = sinks[usize::from(is_stderr)];
            let report = OutputReport::new(is_stderr);
            let Some(substitute) = self.capture(command, fd, sink, report)? else { continue };
            if merged || is_stderr {
                command.stderr(substitute.try_clone()?);
            }
            if !is_stderr {
                command.stdout(substitute);
            }
        }
        Ok(())
    }

    /// Starts to capture `fd`. Returns what the command must write to in its place, if anything.
    fn capture(
        &mut self,
        command: &mut Command,
        fd: BorrowedFd<'_>,
        sink: Sink,
        mut report: OutputReport,
    ) -> io::Result<Option<OwnedFd>> {
        let kind = file_type(fd);
        let (shim_end, command_end): (OwnedFd, OwnedFd) = match kind {
            FileType::Socket => UnixStream::pair().map(|(a, b)| (a.into(), b.into()))?,
            FileType::Fifo => io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))?,
            FileType::RegularFile => {
                self.follow_file(fd, report)?;
                return Ok(None);
            }
            FileType::CharacterDevice if isatty(fd) && sink == Sink::Seen => {
                let Some(usage) = TerminalUse::of(fd) else { return Ok(None) };
                let Ok((master, slave)) = terminal::open_substitute(fd, usage) else {
                    return Ok(None);
                };
                if usage == TerminalUse::Exclusive {
                    report.has_carriage_returns = true;
                    command.stdin(slave.try_clone()?);
                    self.own_terminal = Some(slave.try_clone()?);
                    self.tees
                        .push(Tee::for_keystrokes(fd.try_clone_to_owned()?, master.try_clone()?));
                }
                (master, slave)
            }
            _ => return Ok(None),
        };
        self.tees.push(Tee::for_output(shim_end, fd.try_clone_to_owned()?, kind, report));
        Ok(Some(command_end))
    }

    fn follow_file(&mut self, fd: BorrowedFd<'_>, report: OutputReport) -> io::Result<()> {
        let Ok(file) = reopen(fd) else { return Ok(()) };
        let appends = rustix::fs::fcntl_getfl(fd)?.contains(OFlags::APPEND);
        let offset = if appends {
            file.metadata()?.len()
        } else {
            rustix::fs::seek(fd, SeekFrom::Current(0))?
        };
        self.tails.push(Tail { file, offset, report });
        Ok(())
    }

    /// Whether the command gets a substitute terminal as its input and for its session.
    pub fn has_own_terminal(&self) -> bool {
        self.own_terminal.is_some()
    }

    /// Gives each substitute terminal the size of the real one.
    pub fn resize(&self) {
        for tee in self.tees.iter().filter(|tee| tee.is_output()) {
            if let Ok(size) = tcgetwinsize(&tee.destination) {
                let _ = tcsetwinsize(&tee.source, size);
            }
        }
    }

    /// Whether anything may still write to a substitute.
    pub fn is_open(&self) -> bool {
        !self.tees.is_empty()
    }

    /// Waits for output and passes it on. With `signals`, it waits only until that descriptor is
    /// readable or a tick has passed.
    pub fn pump(&mut self, signals: Option<BorrowedFd<'_>>, host: &mut Host) {
        let timeout = Timespec { tv_sec: 0, tv_nsec: TICK.as_nanos() as _ };
        self.advance(signals, signals.map(|_| &timeout), host);
        if self.last_tick.elapsed() >= TICK {
            self.last_tick = Instant::now();
            for tail in &mut self.tails {
                tail.catch_up(host);
            }
        }
    }

    /// Passes on all that was written up to now, and no more: a background job may never stop.
    pub fn drain(&mut self, host: &mut Host) {
        for tail in &mut std::mem::take(&mut self.tails) {
            tail.catch_up(host);
        }
        self.tees.retain(Tee::is_output);
        self.own_terminal = None;
        let goal_of = |tee: &Tee| {
            // A terminal does not tell how much it holds.
            let backlog = if tee.is_terminal() {
                TERMINAL_BACKLOG
            } else {
                rustix::io::ioctl_fionread(&tee.source).unwrap_or(0)
            };
            (tee.source.as_raw_fd(), tee.taken + backlog)
        };
        let goals: Vec<_> = self.tees.iter().map(goal_of).collect();
        let is_behind = |tee: &Tee| {
            let source = tee.source.as_raw_fd();
            goals.iter().any(|(fd, goal)| *fd == source && tee.written() < *goal)
                && (!tee.is_terminal() || tee.has_more())
        };
        while self.tees.iter().any(is_behind) {
            self.advance(None, None, host);
        }
        // Finds the end of each stream that nobody holds open.
        self.advance(None, Some(&Timespec::default()), host);
    }

    /// Polls once, and lets each tee move what it can.
    fn advance(
        &mut self,
        signals: Option<BorrowedFd<'_>>,
        timeout: Option<&Timespec>,
        host: &mut Host,
    ) {
        let mut fds = Vec::new();
        for tee in &self.tees {
            fds.extend(tee.poll_fds());
        }
        if let Some(signals) = signals {
            fds.push(PollFd::from_borrowed_fd(signals, PollFlags::IN));
        }
        let _ = poll(&mut fds, timeout);
        let mut events = fds.iter().map(PollFd::revents).collect::<Vec<_>>().into_iter();
        // Dropping a tee closes both its ends, so each side learns what the other did.
        self.tees.retain_mut(|tee| {
            let source = events.next().unwrap_or(PollFlags::empty());
            let destination = events.next().unwrap_or(PollFlags::empty());
            tee.advance(source, destination, host)
        });
    }
}
