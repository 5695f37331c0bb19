//! Sees a command's output without changing where, or in what order, it arrives.
//!
//! A pipe or socket gets a stand-in of the same kind, copied through. A regular file is left to
//! the command and read behind it. A terminal is left alone.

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
use crate::protocol::{FromShim, MAX_OUTPUT_LEN, Sink};

const BUFFER_LEN: usize = 64 << 10;
/// A pipe that polls as writable takes this much without blocking.
const PIPE_ATOMIC_LEN: usize = 4096;
const TICK: Duration = Duration::from_millis(50);

fn is_same(a: &Stat, b: &Stat) -> bool {
    (a.st_dev, a.st_ino) == (b.st_dev, b.st_ino)
}

fn kind(fd: BorrowedFd<'_>) -> FileType {
    rustix::fs::fstat(fd).map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode))
}

fn are_merged() -> bool {
    matches!([stdout(), stderr()].map(rustix::fs::fstat), [Ok(out), Ok(err)] if is_same(&out, &err))
}

fn reopen(fd: BorrowedFd<'_>) -> io::Result<File> {
    File::open(format!("/proc/self/fd/{}", fd.as_raw_fd()))
}

/// Where standard output and error go, and whether that is one place.
pub fn describe() -> ([Sink; 2], bool) {
    let sink = |fd: BorrowedFd<'_>| match kind(fd) {
        FileType::RegularFile if reopen(fd).is_err() => Sink::Hidden,
        FileType::CharacterDevice if rustix::termios::isatty(fd) => {
            match (rustix::fs::fstat(fd), rustix::fs::stat("/dev/console")) {
                (Ok(ours), Ok(console)) if is_same(&ours, &console) => Sink::RunTerminal,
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
}

impl Report {
    /// One byte past the limit tells the host that there was more.
    fn is_full(&self) -> bool {
        self.sent > MAX_OUTPUT_LEN
    }

    fn send(&mut self, bytes: &[u8], host: &mut Host) {
        if !self.is_full() {
            self.sent += bytes.len() as u64;
            host.tell(&FromShim::Output { is_stderr: self.is_stderr, bytes: bytes.to_vec() });
        }
    }
}

struct Tee {
    source: OwnedFd,
    destination: OwnedFd,
    is_socket: bool,
    unwritten: Vec<u8>,
    /// Bytes taken from the source so far.
    taken: u64,
    report: Report,
}

impl Tee {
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
                Err(errno) => return errno == Errno::INTR,
            }
            self.report.send(&self.unwritten, host);
        } else if !self.unwritten.is_empty() && destination.contains(PollFlags::OUT) {
            let written = if self.is_socket {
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
}

impl Outputs {
    pub fn stand_in(command: &mut Command) -> io::Result<Self> {
        let mut outputs = Self { tees: Vec::new(), tails: Vec::new(), last_tick: Instant::now() };
        // One stand-in for both keeps their order.
        let merged = are_merged();
        for (fd, is_stderr) in
            [(stdout(), false), (stderr(), true)].into_iter().take(if merged { 1 } else { 2 })
        {
            let report = Report { is_stderr, sent: 0 };
            let is_socket = kind(fd) == FileType::Socket;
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
                _ => continue,
            };
            if merged || is_stderr {
                command.stderr(theirs.try_clone()?);
            }
            if !is_stderr {
                command.stdout(theirs);
            }
            let destination = fd.try_clone_to_owned()?;
            outputs.tees.push(Tee {
                source,
                destination,
                is_socket,
                unwritten: Vec::new(),
                taken: 0,
                report,
            });
        }
        Ok(outputs)
    }

    pub fn is_open(&self) -> bool {
        !self.tees.is_empty()
    }

    /// Waits for output, for `also` to be readable, or for a tick. True if a tick has passed.
    pub fn pump(&mut self, also: Option<BorrowedFd<'_>>, host: &mut Host) -> bool {
        let timeout = Timespec { tv_sec: 0, tv_nsec: TICK.as_nanos() as _ };
        self.advance(also, also.map(|_| &timeout), host);
        let has_ticked = self.last_tick.elapsed() >= TICK;
        if has_ticked {
            self.last_tick = Instant::now();
            self.tails.iter_mut().for_each(|tail| tail.catch_up(host));
        }
        has_ticked
    }

    /// Passes on all that was written up to now, and no more: a background job may never stop.
    pub fn drain(&mut self, host: &mut Host) {
        std::mem::take(&mut self.tails).iter_mut().for_each(|tail| tail.catch_up(host));
        let goal = |tee: &Tee| {
            (tee.report.is_stderr, tee.taken + rustix::io::ioctl_fionread(&tee.source).unwrap_or(0))
        };
        let goals: Vec<_> = self.tees.iter().map(goal).collect();
        let is_behind = |tee: &Tee| {
            let written = tee.taken - tee.unwritten.len() as u64;
            goals
                .iter()
                .any(|(is_stderr, goal)| *is_stderr == tee.report.is_stderr && written < *goal)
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
