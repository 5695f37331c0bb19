//! This process's own standard input, output and error, and blocking copies between files.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};

use rustix::fs::Stat;
use rustix::stdio::{stderr, stdout};

/// Copies of standard input and output that have no buffer.
pub fn unbuffered_stdio() -> io::Result<(File, File)> {
    let duplicate = |fd: BorrowedFd<'_>| fd.try_clone_to_owned().map(File::from);
    Ok((duplicate(io::stdin().as_fd())?, duplicate(io::stdout().as_fd())?))
}

/// Points standard input, output and error at `/dev/null`.
pub fn release_stdio() {
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        let _ = rustix::stdio::dup2_stdin(&null);
        let _ = rustix::stdio::dup2_stdout(&null);
        let _ = rustix::stdio::dup2_stderr(&null);
    }
}

pub fn is_same_inode(a: &Stat, b: &Stat) -> bool {
    (a.st_dev, a.st_ino) == (b.st_dev, b.st_ino)
}

pub fn is_same_file(a: BorrowedFd<'_>, b: BorrowedFd<'_>) -> bool {
    matches!([a, b].map(rustix::fs::fstat), [Ok(a), Ok(b)] if is_same_inode(&a, &b))
}

/// Whether standard output and error are one file.
pub fn are_outputs_merged() -> bool {
    is_same_file(stdout(), stderr())
}

/// Copies until either side ends or fails.
pub fn pump(from: impl Read, to: impl Write) {
    pump_observed(from, to, |_| {});
}

/// Like [`pump`]. `observe` sees each piece before it is passed on, so that a record has a request
/// before its answer.
pub fn pump_observed(mut from: impl Read, mut to: impl Write, mut observe: impl FnMut(&[u8])) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(len @ 1..) = from.read(&mut buffer) {
        observe(&buffer[..len]);
        if to.write_all(&buffer[..len]).is_err() {
            return;
        }
    }
}
