//! Sees a command's output without changing where, or in what order, it arrives.
//!
//! A pipe, a socket or a terminal gets a stand-in of the same kind, copied through. A regular file
//! is left to the command and read behind it. A terminal that others use too is left alone.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, OFlags, SeekFrom, Stat};
use rustix::io::Errno;
use rustix::net::SendFlags;
use rustix::stdio::{stderr, stdout};

use super::Host;
use super::terminal::{self, Use};
use crate::protocol::{FromShim, MAX_OUTPUT_LEN, Sink};

const BUFFER_LEN: usize = 64 << 10;
/// A pipe that polls as writable takes this much without blocking.
const PIPE_ATOMIC_LEN: usize = 4096;
/// More than a terminal holds.
const TERMINAL_BACKLOG: u64 = 128 << 10;
const TICK: Duration = Duration::from_millis(50);

fn is_same(a: &Stat, b: &Stat) -> bool {
    (a.st_dev, a.st_ino) == (b.st_dev, b.st_ino)
}

fn kind(fd: BorrowedFd<'_>) -> FileType {
    rustix::fs::fstat(fd).map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode))
}

pub fn is_same_file(a: BorrowedFd<'_>, b: BorrowedFd<'_>) -> bool {
    matches!([a, b].map(rustix::fs::fstat), [Ok(a), Ok(b)] if is_same(&a, &b))
}

pub fn are_merged() -> bool {
    is_same_file(stdout(), stderr())
}

fn reopen(fd: BorrowedFd<'_>) -> io::Result<File> {
    let by_name = |_| File::open(runpen_files::platform::path_of(fd)?);
    File::open(runpen_files::platform::fd_path(fd.as_raw_fd())).or_else(by_name)
}

/// Where standard output and error go, and whether that is one place.
pub fn describe(console: &std::path::Path) -> ([Sink; 2], bool) {
    let sink = |fd: BorrowedFd<'_>| match kind(fd) {
        FileType::RegularFile if reopen(fd).is_err() => Sink::Hidden,
        FileType::CharacterDevice if rustix::termios::isatty(fd) => {
            match (rustix::fs::fstat(fd), rustix::fs::stat(console)) {
                (Ok(ours), Ok(console)) if is_same(&ours, &console) => Sink::RunTerminal,
                _ if Use::of(fd).is_some() => Sink::Seen,
                _ => Sink::Hidden,
            }
        }
        _ => Sink::Seen,
    };
    ([stdout(), stderr()].map(sink), are_merged())
}

/// Points our own standard descriptors at nothing.
pub fn release_stdio() {
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        let _ = rustix::stdio::dup2_stdin(&null);
        let _ = rustix::stdio::dup2_stdout(&null);
        let _ = rustix::stdio::dup2_stderr(&null);
    }
}

struct Report {
    is_stderr: bool,
    sent: u64,
    /// A terminal has put a carriage return before each line's end.
    has_returns: bool,
}

impl Report {
    /// One byte past the limit tells the host that there was more.
    fn is_full(&self) -> bool {
        self.sent > MAX_OUTPUT_LEN
    }

    fn send(&mut self, bytes: &[u8], host: &mut Host) {
        if !self.is_full() {
            self.sent += bytes.len() as u64;
            let is_added = |at: usize| self.has_returns && bytes[at..].starts_with(b"\r\n");
            let bytes = match self.has_returns {
                true => (0..bytes.len()).filter(|at| !is_added(*at)).map(|at| bytes[at]).collect(),
                false => bytes.to_vec(),
            };
            host.tell(&FromShim::Output { is_stderr: self.is_stderr, bytes });
        }
    }
}

struct Tee {
    source: OwnedFd,
    destination: OwnedFd,
    kind: FileType,
    unwritten: Vec<u8>,
    /// Bytes taken from the source so far.
    taken: u64,
    /// `None` for what is typed, which the terminal echoes.
    report: Option<Report>,
}

impl Tee {
    fn new(source: OwnedFd, destination: OwnedFd, kind: FileType, report: Option<Report>) -> Self {
        Self { source, destination, kind, unwritten: Vec::new(), taken: 0, report }
    }

    fn has_more(&self) -> bool {
        let mut source = [PollFd::new(&self.source, PollFlags::IN)];
        !self.unwritten.is_empty()
            || poll(&mut source, Some(&Timespec::default())).is_ok()
                && source[0].revents().contains(PollFlags::IN)
    }

    /// Moves what it can without blocking. False once either end has closed.
    fn advance(&mut self, source: PollFlags, destination: PollFlags, host: &mut Host) -> bool {
        if destination.intersects(PollFlags::ERR | PollFlags::HUP) {
            return false;
        }
        if self.unwritten.is_empty() && !source.is_empty() {
            self.unwritten.reserve(BUFFER_LEN);
            match rustix::io::read(
                &self.source,
                rustix::buffer::spare_capacity(&mut self.unwritten),
            ) {
                Ok(0) => return false,
                Ok(len) => self.taken += len as u64,
                Err(errno) => return errno == Errno::INTR || errno == Errno::AGAIN,
            }
            self.report.iter_mut().for_each(|report| report.send(&self.unwritten, host));
        } else if !self.unwritten.is_empty() && destination.contains(PollFlags::OUT) {
            let written = if self.kind == FileType::Socket {
                rustix::net::send(&self.destination, &self.unwritten, SendFlags::DONTWAIT)
            } else {
                rustix::io::write(
                    &self.destination,
                    &self.unwritten[..self.unwritten.len().min(PIPE_ATOMIC_LEN)],
                )
            };
            match written {
                Ok(len) => drop(self.unwritten.drain(..len)),
                Err(errno) => return errno == Errno::INTR || errno == Errno::AGAIN,
            }
        }
        true
    }
}

struct Tail {
    file: File,
    at: u64,
    report: Report,
}

impl Tail {
    fn catch_up(&mut self, host: &mut Host) {
        let len = self.file.metadata().map_or(0, |meta| meta.len());
        if len < self.at {
            // `> /dev/stdout` has emptied the file.
            self.at = 0;
        }
        while self.at < len && !self.report.is_full() {
            let mut buffer = vec![0; BUFFER_LEN.min((len - self.at) as usize)];
            let Ok(read @ 1..) = self.file.read_at(&mut buffer, self.at) else { return };
            self.at += read as u64;
            self.report.send(&buffer[..read], host);
        }
    }
}

pub struct Outputs {
    tees: Vec<Tee>,
    tails: Vec<Tail>,
    last_tick: Instant,
    /// The command's end of a terminal that is its alone, which must not hang up while it runs.
    own_terminal: Option<OwnedFd>,
}

impl Outputs {
    /// With no `sinks`, the output is left alone.
    pub fn stand_in(command: &mut Command, sinks: Option<[Sink; 2]>) -> io::Result<Self> {
        let mut outputs = Self {
            tees: Vec::new(),
            tails: Vec::new(),
            last_tick: Instant::now(),
            own_terminal: None,
        };
        let Some(sinks) = sinks else { return Ok(outputs) };
        // One stand-in for both keeps their order.
        let merged = are_merged();
        for (fd, is_stderr) in
            [(stdout(), false), (stderr(), true)].into_iter().take(if merged { 1 } else { 2 })
        {
            let mut report = Report { is_stderr, sent: 0, has_returns: false };
            let (source, theirs): (OwnedFd, OwnedFd) = match kind(fd) {
                FileType::Socket => {
                    std::os::unix::net::UnixStream::pair().map(|(a, b)| (a.into(), b.into()))?
                }
                FileType::Fifo => {
                    io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))?
                }
                FileType::RegularFile => {
                    let Ok(file) = reopen(fd) else { continue };
                    let appends = rustix::fs::fcntl_getfl(fd)?.contains(OFlags::APPEND);
                    let at = if appends {
                        file.metadata()?.len()
                    } else {
                        rustix::fs::seek(fd, SeekFrom::Current(0))?
                    };
                    outputs.tails.push(Tail { file, at, report });
                    continue;
                }
                FileType::CharacterDevice
                    if rustix::termios::isatty(fd)
                        && sinks[usize::from(is_stderr)] == Sink::Seen =>
                {
                    let Some(how) = Use::of(fd) else { continue };
                    let Ok((ours, theirs)) = terminal::stand_in(fd, how) else { continue };
                    if how == Use::Whole {
                        report.has_returns = true;
                        command.stdin(theirs.try_clone()?);
                        outputs.own_terminal = Some(theirs.try_clone()?);
                        outputs.tees.push(Tee::new(
                            fd.try_clone_to_owned()?,
                            ours.try_clone()?,
                            kind(fd),
                            None,
                        ));
                    }
                    (ours, theirs)
                }
                _ => continue,
            };
            if merged || is_stderr {
                command.stderr(theirs.try_clone()?);
            }
            if !is_stderr {
                command.stdout(theirs);
            }
            outputs.tees.push(Tee::new(source, fd.try_clone_to_owned()?, kind(fd), Some(report)));
        }
        Ok(outputs)
    }

    pub fn has_own_terminal(&self) -> bool {
        self.own_terminal.is_some()
    }

    /// Gives each stand-in for a terminal the real one's size.
    pub fn resize(&self) {
        for tee in self.tees.iter().filter(|tee| tee.report.is_some()) {
            let _ = rustix::termios::tcgetwinsize(&tee.destination)
                .and_then(|size| rustix::termios::tcsetwinsize(&tee.source, size));
        }
    }

    pub fn is_open(&self) -> bool {
        !self.tees.is_empty()
    }

    /// Waits for output, for `also` to be readable, or for a tick.
    pub fn pump(&mut self, also: Option<BorrowedFd<'_>>, host: &mut Host) {
        let timeout = Timespec { tv_sec: 0, tv_nsec: TICK.as_nanos() as _ };
        self.advance(also, also.map(|_| &timeout), host);
        if self.last_tick.elapsed() >= TICK {
            self.last_tick = Instant::now();
            self.tails.iter_mut().for_each(|tail| tail.catch_up(host));
        }
    }

    /// Passes on all that was written up to now, and no more: a background job may never stop.
    pub fn drain(&mut self, host: &mut Host) {
        std::mem::take(&mut self.tails).iter_mut().for_each(|tail| tail.catch_up(host));
        self.tees.retain(|tee| tee.report.is_some());
        self.own_terminal = None;
        // A terminal does not tell how much it holds.
        let is_terminal = |tee: &Tee| tee.kind == FileType::CharacterDevice;
        let goal = |tee: &Tee| {
            let held = if is_terminal(tee) {
                Ok(TERMINAL_BACKLOG)
            } else {
                rustix::io::ioctl_fionread(&tee.source)
            };
            (tee.source.as_raw_fd(), tee.taken + held.unwrap_or(0))
        };
        let goals: Vec<_> = self.tees.iter().map(goal).collect();
        let is_behind = |tee: &Tee| {
            let written = tee.taken - tee.unwritten.len() as u64;
            goals.iter().any(|(source, goal)| *source == tee.source.as_raw_fd() && written < *goal)
                && (!is_terminal(tee) || tee.has_more())
        };
        while self.tees.iter().any(is_behind) {
            self.advance(None, None, host);
        }
        // Finds the end of the stream, where nobody holds it open.
        self.advance(None, Some(&Timespec::default()), host);
    }

    fn advance(
        &mut self,
        also: Option<BorrowedFd<'_>>,
        timeout: Option<&Timespec>,
        host: &mut Host,
    ) {
        let mut fds = Vec::new();
        for tee in &self.tees {
            if tee.unwritten.is_empty() {
                fds.extend([
                    PollFd::new(&tee.source, PollFlags::IN),
                    PollFd::new(&tee.destination, PollFlags::empty()),
                ]);
            } else {
                // Not the source, whose hang-up would wake us again and again.
                fds.extend(
                    [PollFlags::empty(), PollFlags::OUT]
                        .map(|flags| PollFd::new(&tee.destination, flags)),
                );
            }
        }
        fds.extend(also.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
        let _ = poll(&mut fds, timeout);
        let mut events = fds.iter().map(PollFd::revents).collect::<Vec<_>>().into_iter();
        // Dropping a tee closes both its ends, so each side learns what the other did.
        self.tees.retain_mut(|tee| {
            let mut next = || events.next().unwrap_or(PollFlags::empty());
            tee.advance(next(), next(), host)
        });
    }
}
