//! The seccomp filter that stops each call which would change a file, until the host has seen it.
//!
//! `mkdir` and `rmdir` are not stopped. They destroy nothing, and every stopped call can fail with
//! `EINTR` if a signal arrives before the host has received it.

use std::io;
use std::mem::offset_of;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use nix::libc::{self, c_long, seccomp_data, sock_filter};

use self::Operand::{At, Descriptor, Path};

/// The flags with which `open` may change a file.
pub const WRITING_FLAGS: u32 = (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) as u32;

/// The kernel's name for this architecture, and the numbers in its 32-bit programs of `exit_group`,
/// `openat`, `unlinkat`, `renameat`, `renameat2`, `fchmodat`, `linkat` and `symlinkat`.
const ARCHITECTURE: Option<(u32, [u32; 8])> = if cfg!(target_arch = "x86_64") {
    Some((0xc000_003e, [252, 295, 301, 302, 353, 306, 303, 304]))
} else if cfg!(all(target_arch = "aarch64", target_endian = "little")) {
    Some((0xc000_00b7, [248, 322, 328, 329, 382, 333, 330, 331]))
} else {
    None
};
/// The numbers that both kinds of 32-bit program have for `open`, `creat`, `link`, `unlink`, `chmod`,
/// `rename`, `symlink`, `truncate`, `fchmod`, `truncate64`, `setxattr`, `openat2` and `fchmodat2`.
const COMMON_32_BIT_CALLS: [u32; 13] = [5, 8, 9, 10, 15, 38, 83, 92, 94, 193, 226, 437, 452];

/// How a call names a file. Each number is the index of an argument.
#[derive(Clone, Copy)]
pub enum Operand {
    Path(usize),
    /// A folder's descriptor, and a path from there.
    At(usize, usize),
    Descriptor(usize),
}

/// What a stopped call does, and with which of its arguments.
#[derive(Clone, Copy)]
pub enum WatchedCall {
    Open {
        file: Operand,
        flags: usize,
    },
    /// The flags are the first field of the structure at `how`.
    OpenHow {
        file: Operand,
        how: usize,
    },
    Truncate(Operand),
    Chmod(Operand),
    /// `flags` may turn the call into `rmdir`.
    Unlink {
        file: Operand,
        flags: Option<usize>,
    },
    Rename {
        from: Operand,
        to: Operand,
    },
    Link {
        from: Operand,
        to: Operand,
    },
    Symlink(Operand),
}

#[rustfmt::skip]
const WATCHED_CALLS: &[(c_long, WatchedCall)] = &[
    (libc::SYS_openat, WatchedCall::Open { file: At(0, 1), flags: 2 }),
    (libc::SYS_openat2, WatchedCall::OpenHow { file: At(0, 1), how: 2 }),
    (libc::SYS_truncate, WatchedCall::Truncate(Path(0))),
    (libc::SYS_fchmod, WatchedCall::Chmod(Descriptor(0))),
    (libc::SYS_fchmodat, WatchedCall::Chmod(At(0, 1))),
    (libc::SYS_fchmodat2, WatchedCall::Chmod(At(0, 1))),
    // An ACL is an extended attribute, and sets the mode too.
    (libc::SYS_setxattr, WatchedCall::Chmod(Path(0))),
    (libc::SYS_unlinkat, WatchedCall::Unlink { file: At(0, 1), flags: Some(2) }),
    (libc::SYS_renameat2, WatchedCall::Rename { from: At(0, 1), to: At(2, 3) }),
    (libc::SYS_linkat, WatchedCall::Link { from: At(0, 1), to: At(2, 3) }),
    (libc::SYS_symlinkat, WatchedCall::Symlink(At(1, 2))),
    // This is `renameat`, for which `libc` has no name there.
    #[cfg(target_arch = "aarch64")]
    (38, WatchedCall::Rename { from: At(0, 1), to: At(2, 3) }),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_renameat, WatchedCall::Rename { from: At(0, 1), to: At(2, 3) }),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, WatchedCall::Open { file: Path(0), flags: 1 }),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, WatchedCall::Truncate(Path(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, WatchedCall::Chmod(Path(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, WatchedCall::Unlink { file: Path(0), flags: None }),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, WatchedCall::Rename { from: Path(0), to: Path(1) }),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_link, WatchedCall::Link { from: Path(0), to: Path(1) }),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_symlink, WatchedCall::Symlink(Path(1))),
];

/// What a stopped call does. `None` for a 32-bit program's. Those are not decoded: they are stopped
/// to wait for checkpoint 0, and so that the host knows of the program.
pub fn watched_call(data: &seccomp_data) -> Option<WatchedCall> {
    ARCHITECTURE.filter(|(native, _)| *native == data.arch)?;
    let (_, call) = WATCHED_CALLS.iter().find(|(number, _)| *number == c_long::from(data.nr))?;
    Some(*call)
}

/// Filters this thread and all that it starts, and returns the descriptor on which the calls arrive.
/// It fails with `EINVAL` before Linux 5.19, and with `EBUSY` under another such filter.
pub fn install() -> io::Result<OwnedFd> {
    let (native, foreign_calls) = ARCHITECTURE.ok_or(rustix::io::Errno::INVAL)?;
    let mut instructions = instructions(native, foreign_calls);
    let program =
        libc::sock_fprog { len: instructions.len() as u16, filter: instructions.as_mut_ptr() };
    // Without `SPEC_ALLOW`, some kernels slow a filtered process down to guard it from itself.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
        | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
        | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    nix::sys::prctl::set_no_new_privs()?;
    #[allow(unsafe_code)]
    // SAFETY: the kernel only reads `program`, and the descriptor that it returns is new.
    unsafe {
        match libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) {
            -1 => Err(io::Error::last_os_error()),
            listener => Ok(OwnedFd::from_raw_fd(listener as RawFd)),
        }
    }
}

/// Whether a box that this process starts can have the filter. It is tried on a thread that then ends.
pub fn is_available() -> bool {
    let trial = std::thread::Builder::new().spawn(|| install().is_ok());
    trial.is_ok_and(|thread| thread.join().unwrap_or(false))
}

fn instructions(native: u32, foreign_calls: [u32; 8]) -> Vec<sock_filter> {
    let stop = answer(libc::SECCOMP_RET_USER_NOTIF);
    let allow = answer(libc::SECCOMP_RET_ALLOW);
    let load_number = load(offset_of!(seccomp_data, nr));
    let load_argument = |index: usize| load(offset_of!(seccomp_data, args) + 8 * index);

    let mut native_part = vec![load_number];
    for (number, call) in WATCHED_CALLS {
        let test_flags = |index, mask, if_set, if_clear| {
            [vec![load_argument(index)], when(libc::BPF_JSET, mask, &[if_set]), vec![if_clear]]
        };
        let body = match *call {
            WatchedCall::Open { flags, .. } => {
                test_flags(flags, WRITING_FLAGS, stop, allow).concat()
            }
            WatchedCall::Unlink { flags: Some(flags), .. } => {
                test_flags(flags, libc::AT_REMOVEDIR as u32, allow, stop).concat()
            }
            _ => vec![stop],
        };
        native_part.extend(when(libc::BPF_JEQ, *number as u32, &body));
    }
    // What a ring does passes no filter. Programs fall back to plain calls.
    let unsupported = answer(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32);
    native_part.extend(when(libc::BPF_JEQ, libc::SYS_io_uring_setup as u32, &[unsupported]));
    native_part.push(allow);

    let mut program = vec![load(offset_of!(seccomp_data, arch))];
    program.extend(when(libc::BPF_JEQ, native, &native_part));
    program.push(load_number);
    for number in COMMON_32_BIT_CALLS.into_iter().chain(foreign_calls) {
        program.extend(when(libc::BPF_JEQ, number, &[stop]));
    }
    program.push(allow);
    program
}

/// Runs `body`, which has under 256 instructions, only if `test` holds between what is loaded and `value`.
fn when(test: u32, value: u32, body: &[sock_filter]) -> Vec<sock_filter> {
    let code = (libc::BPF_JMP | test | libc::BPF_K) as u16;
    [&[sock_filter { code, jt: 0, jf: body.len() as u8, k: value }], body].concat()
}

fn load(offset: usize) -> sock_filter {
    let code = (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16;
    sock_filter { code, jt: 0, jf: 0, k: offset as u32 }
}

fn answer(action: u32) -> sock_filter {
    sock_filter { code: (libc::BPF_RET | libc::BPF_K) as u16, jt: 0, jf: 0, k: action }
}
