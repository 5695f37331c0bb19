//! Keeps only the end of what a program prints, so that a check which prints without end fills no disk.

use std::collections::VecDeque;
use std::io::{self, PipeReader, Read};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};

/// How much of the output is kept. The end is where a check says why it failed.
const MAX_KEPT_LEN: usize = 1 << 20;

/// A pipe that a thread empties for as long as anybody can write to it.
pub struct OutputEnd {
    pipe: PipeReader,
    /// The pipe is read only under this lock, so that the bytes keep their order.
    kept: Mutex<VecDeque<u8>>,
}

impl OutputEnd {
    /// Returns the descriptor for the program too.
    pub fn open() -> io::Result<(Arc<Self>, OwnedFd)> {
        let (pipe, for_program) = io::pipe()?;
        rustix::io::ioctl_fionbio(&pipe, true)?;
        let output = Arc::new(Self { pipe, kept: Mutex::default() });
        let shared = output.clone();
        std::thread::Builder::new().spawn(move || shared.read_until_closed())?;
        Ok((output, for_program.into()))
    }

    /// The end of all that has been written. Call it once the program's box has ended.
    pub fn take(&self) -> Vec<u8> {
        while self.read_once().is_ok_and(|len| len > 0) {}
        std::mem::take(&mut *self.kept.lock()).into()
    }

    fn read_until_closed(&self) {
        loop {
            match self.read_once() {
                Ok(1..) => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    let _ = poll(&mut [PollFd::new(&self.pipe, PollFlags::IN)], None);
                }
                Ok(0) | Err(_) => return,
            }
        }
    }

    fn read_once(&self) -> io::Result<usize> {
        let mut buffer = [0; 64 << 10];
        let mut kept = self.kept.lock();
        let len = (&self.pipe).read(&mut buffer)?;
        let excess = (kept.len() + len).saturating_sub(MAX_KEPT_LEN);
        kept.drain(..excess);
        kept.extend(&buffer[..len]);
        Ok(len)
    }
}

#[test]
fn the_end_is_whole_even_if_the_pipe_is_still_open() {
    for len in [0, 5, MAX_KEPT_LEN, 3 * MAX_KEPT_LEN + 7] {
        let bytes: Vec<u8> = (0..len).map(|index| (index % 251) as u8).collect();
        let (output, for_program) = OutputEnd::open().unwrap();
        let mut program = std::fs::File::from(for_program);
        io::Write::write_all(&mut program, &bytes).unwrap();
        assert!(output.take() == bytes[len.saturating_sub(MAX_KEPT_LEN)..], "{len}");
    }
}
