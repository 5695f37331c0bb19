//! Relays a pipe, socket or file on standard input, taking only what the agent takes.
//!
//! A plain relay would read ahead, and `while read line; do runpen …; done < list` would stop
//! after one round. So each piece is first peeked at and offered, and consumed once it is read.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{FileType, SeekFrom};
use rustix::io::{Errno, read};
use rustix::net::RecvFlags;
use rustix::pipe::SpliceFlags;
use rustix::stdio::stdin;

use crate::input::{Input, OnInput};
use crate::worker::Worker;

/// With room for one page only, a pipe is writable exactly when it is empty.
const PIECE_LEN: usize = 4096;

/// Relays standard input to the agent, until it is dropped.
pub struct Feeder {
    _worker: Worker,
}

impl Feeder {
    /// Also returns the agent's standard input.
    pub(crate) fn start(on_input: OnInput) -> io::Result<(Self, OwnedFd)> {
        let (agent_stdin, to_agent) = io::pipe()?;
        rustix::pipe::fcntl_setpipe_size(&to_agent, PIECE_LEN)?;
        let source = Source {
            kind: FileType::from_raw_mode(rustix::fs::fstat(stdin())?.st_mode),
            scratch: io::pipe()?,
        };
        let worker =
            Worker::spawn(move |stopped| drop(feed(&source, to_agent, &stopped, &on_input)))?;
        Ok((Self { _worker: worker }, agent_stdin.into()))
    }
}

/// This process's standard input.
struct Source {
    kind: FileType,
    /// A pipe is peeked at by copying its start into this one.
    scratch: (PipeReader, PipeWriter),
}

impl Source {
    /// Reads without consuming.
    fn peek(&self, buffer: &mut [u8]) -> rustix::io::Result<usize> {
        match self.kind {
            FileType::Socket => {
                rustix::net::recv(stdin(), buffer, RecvFlags::PEEK | RecvFlags::DONTWAIT)
                    .map(|(len, _)| len)
            }
            FileType::Fifo => match rustix::pipe::tee(
                stdin(),
                &self.scratch.1,
                buffer.len(),
                SpliceFlags::NONBLOCK,
            )? {
                0 => Ok(0),
                len => read(&self.scratch.0, &mut buffer[..len]),
            },
            _ => {
                rustix::io::pread(stdin(), buffer, rustix::fs::seek(stdin(), SeekFrom::Current(0))?)
            }
        }
    }
}

fn feed(
    source: &Source,
    mut to_agent: PipeWriter,
    stopped: &PipeReader,
    on_input: &OnInput,
) -> io::Result<()> {
    // Returns false when told to stop, or when the agent has closed its end.
    let wait = |fd: BorrowedFd<'_>, flags| {
        let mut fds = [PollFd::new(&fd, flags), PollFd::new(stopped, PollFlags::IN)];
        while poll(&mut fds, None) == Err(Errno::INTR) {}
        fds[1].revents().is_empty() && !fds[0].revents().contains(PollFlags::ERR)
    };
    let mut buffer = [0; PIECE_LEN];
    while wait(stdin(), PollFlags::IN) {
        let len = match source.peek(&mut buffer) {
            Ok(0) => break,
            Ok(len) => len,
            Err(Errno::AGAIN | Errno::INTR) => continue,
            Err(errno) => return Err(errno.into()),
        };
        to_agent.write_all(&buffer[..len])?;
        let goes_on = wait(to_agent.as_fd(), PollFlags::OUT);
        let taken = len.saturating_sub(rustix::io::ioctl_fionread(&to_agent)? as usize);
        if taken > 0 {
            on_input(Input::Stream(&buffer[..taken]));
            read(stdin(), &mut buffer[..taken])?;
        }
        if !goes_on {
            break;
        }
    }
    Ok(())
}
