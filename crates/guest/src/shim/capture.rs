//! The two ways to capture one output of a command: a [`Tee`] copies it through, and a [`Tail`]
//! reads a regular file behind the command.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::FileType;
use rustix::io::Errno;
use rustix::net::SendFlags;

use super::host::Host;
use crate::protocol::{FromShim, MAX_OUTPUT_LEN};

const BUFFER_LEN: usize = 64 << 10;
/// A pipe that polls as writable takes this much without blocking.
const PIPE_ATOMIC_LEN: usize = 4096;

/// Sends one output to the host, up to the limit.
pub struct OutputReport {
    is_stderr: bool,
    sent: u64,
    /// Whether a terminal has put a carriage return before each line's end.
    pub has_carriage_returns: bool,
}

impl OutputReport {
    pub fn new(is_stderr: bool) -> Self {
        Self { is_stderr, sent: 0, has_carriage_returns: false }
    }

    /// One byte past the limit tells the host that there was more.
    fn is_full(&self) -> bool {
        self.sent > MAX_OUTPUT_LEN
    }

    fn send(&mut self, bytes: &[u8], host: &mut Host) {
        if self.is_full() {
            return;
        }
        self.sent += bytes.len() as u64;
        let bytes = if self.has_carriage_returns {
            let kept = (0..bytes.len()).filter(|at| !bytes[*at..].starts_with(b"\r\n"));
            kept.map(|at| bytes[at]).collect()
        } else {
            bytes.to_vec()
        };
        host.send(&FromShim::Output { is_stderr: self.is_stderr, bytes });
    }
}

/// Copies from one descriptor to another without blocking, and reports what passes.
pub struct Tee {
    pub source: OwnedFd,
    pub destination: OwnedFd,
    kind: FileType,
    unwritten: Vec<u8>,
    /// Bytes taken from the source so far.
    pub taken: u64,
    /// `None` for keystrokes, which the terminal echoes into the output.
    report: Option<OutputReport>,
}

impl Tee {
    /// `kind` is the destination's type.
    pub fn for_output(
        source: OwnedFd,
        destination: OwnedFd,
        kind: FileType,
        report: OutputReport,
    ) -> Self {
        Self { source, destination, kind, unwritten: Vec::new(), taken: 0, report: Some(report) }
    }

    /// Copies from the real terminal to the command's.
    pub fn for_keystrokes(source: OwnedFd, destination: OwnedFd) -> Self {
        let kind = FileType::CharacterDevice;
        Self { source, destination, kind, unwritten: Vec::new(), taken: 0, report: None }
    }

    pub fn is_output(&self) -> bool {
        self.report.is_some()
    }

    pub fn is_terminal(&self) -> bool {
        self.kind == FileType::CharacterDevice
    }

    /// Bytes passed to the destination so far.
    pub fn written(&self) -> u64 {
        self.taken - self.unwritten.len() as u64
    }

    /// Whether anything is waiting to be copied now.
    pub fn has_more(&self) -> bool {
        let mut source = [PollFd::new(&self.source, PollFlags::IN)];
        !self.unwritten.is_empty()
            || poll(&mut source, Some(&Timespec::default())).is_ok()
                && source[0].revents().contains(PollFlags::IN)
    }

    /// What to poll for the two arguments of [`Self::advance`].
    pub fn poll_fds(&self) -> [PollFd<'_>; 2] {
        if self.unwritten.is_empty() {
            [
                PollFd::new(&self.source, PollFlags::IN),
                PollFd::new(&self.destination, PollFlags::empty()),
            ]
        } else {
            // The source is not polled, since its hang-up would wake us again and again.
            [PollFlags::empty(), PollFlags::OUT].map(|flags| PollFd::new(&self.destination, flags))
        }
    }

    /// Moves what it can without blocking, given each end's events. False once either end has closed.
    pub fn advance(&mut self, source: PollFlags, destination: PollFlags, host: &mut Host) -> bool {
        if destination.intersects(PollFlags::ERR | PollFlags::HUP) {
            false
        } else if self.unwritten.is_empty() && !source.is_empty() {
            self.read_some(host)
        } else if !self.unwritten.is_empty() && destination.contains(PollFlags::OUT) {
            self.write_some()
        } else {
            true
        }
    }

    /// False once the source has closed.
    fn read_some(&mut self, host: &mut Host) -> bool {
        self.unwritten.reserve(BUFFER_LEN);
        match rustix::io::read(&self.source, rustix::buffer::spare_capacity(&mut self.unwritten)) {
            Ok(0) => return false,
            Ok(len) => self.taken += len as u64,
            Err(errno) => return is_temporary(errno),
        }
        if let Some(report) = &mut self.report {
            report.send(&self.unwritten, host);
        }
        true
    }

    /// False once the destination has closed.
    fn write_some(&mut self) -> bool {
        let written = if self.kind == FileType::Socket {
            rustix::net::send(&self.destination, &self.unwritten, SendFlags::DONTWAIT)
        } else {
            let len = self.unwritten.len().min(PIPE_ATOMIC_LEN);
            rustix::io::write(&self.destination, &self.unwritten[..len])
        };
        match written {
            Ok(len) => {
                self.unwritten.drain(..len);
                true
            }
            Err(errno) => is_temporary(errno),
        }
    }
}

fn is_temporary(errno: Errno) -> bool {
    errno == Errno::INTR || errno == Errno::AGAIN
}

/// Follows a regular file that the command writes to by itself.
pub struct Tail {
    pub file: File,
    /// How far the file has been reported.
    pub offset: u64,
    pub report: OutputReport,
}

impl Tail {
    pub fn catch_up(&mut self, host: &mut Host) {
        let len = self.file.metadata().map_or(0, |meta| meta.len());
        if len < self.offset {
            // `> /dev/stdout` has emptied the file.
            self.offset = 0;
        }
        while self.offset < len && !self.report.is_full() {
            let mut buffer = vec![0; BUFFER_LEN.min((len - self.offset) as usize)];
            let Ok(read @ 1..) = self.file.read_at(&mut buffer, self.offset) else { return };
            self.offset += read as u64;
            self.report.send(&buffer[..read], host);
        }
    }
}
