//! What the host can learn of a thread whose call is stopped.

use std::ffi::OsString;
use std::io::{self, IoSliceMut};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use nix::libc;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use runpen_guest::command_mark::command_of;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::write::Writer;

/// Most paths are shorter, and a read must not reach into a page that may not be there.
const PIECE_LEN: usize = 512;

#[derive(Clone, Copy)]
pub struct Caller {
    /// The host's number for the thread.
    pub thread: u32,
}

impl Caller {
    pub fn read(self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        let remote = RemoteIoVec { base: address as usize, len: buffer.len() };
        let thread = nix::unistd::Pid::from_raw(self.thread as i32);
        process_vm_readv(thread, &mut [IoSliceMut::new(buffer)], &[remote])?;
        Ok(())
    }

    pub fn read_path(self, mut address: u64) -> io::Result<PathBuf> {
        let mut path = Vec::new();
        while path.len() < libc::PATH_MAX as usize {
            let mut buffer = [0; PIECE_LEN];
            let piece = &mut buffer[address as usize % PIECE_LEN..];
            self.read(address, piece)?;
            if let Some(len) = piece.iter().position(|byte| *byte == 0) {
                path.extend_from_slice(&piece[..len]);
                return Ok(OsString::from_vec(path).into());
            }
            path.extend_from_slice(piece);
            address = address.wrapping_add(piece.len() as u64);
        }
        Err(io::ErrorKind::InvalidFilename.into())
    }

    /// The box's path for one of the caller's descriptors, or with `AT_FDCWD` for its directory.
    pub fn path_of(self, descriptor: i32) -> io::Result<PathBuf> {
        let thread = self.thread;
        if descriptor == libc::AT_FDCWD {
            return std::fs::read_link(format!("/proc/{thread}/cwd"));
        }
        match std::fs::read_link(format!("/proc/{thread}/fd/{descriptor}")) {
            // A process that has made itself non-dumpable hides that folder.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                let process = pidfd_open(self.process()?, PidfdFlags::empty())?;
                let file = pidfd_getfd(process, descriptor, PidfdGetfdFlags::empty())?;
                runpen_files::platform::path_of(file.as_fd())
            }
            result => result,
        }
    }

    fn process(self) -> io::Result<Pid> {
        let status = std::fs::read(format!("/proc/{}/status", self.thread))?;
        let status = String::from_utf8_lossy(&status);
        let number =
            status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
        number.and_then(Pid::from_raw).ok_or_else(|| io::ErrorKind::InvalidData.into())
    }

    pub fn writer(self) -> Writer {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        #[allow(unsafe_code)]
        // SAFETY: with no new limit, the call only fills in `limit`.
        unsafe {
            libc::prlimit(self.thread as i32, libc::RLIMIT_LOCKS, std::ptr::null(), &mut limit);
        }
        #[allow(clippy::useless_conversion, reason = "the type differs between platforms")]
        command_of(limit.rlim_cur.into())
    }
}

/// Whether a thread whose call was let go may not have finished it. One that sleeps or has gone, has.
pub fn is_at_work(thread: u32) -> bool {
    let stat = std::fs::read(format!("/proc/{thread}/stat")).unwrap_or_default();
    // The state follows the program's name, which is in brackets and may hold anything.
    let after_name = stat.rsplit(|byte| *byte == b')').next().unwrap_or_default();
    matches!(after_name.trim_ascii_start().first(), Some(b'R' | b'D'))
}
