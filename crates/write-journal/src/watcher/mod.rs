//! Receives the calls that the box's filter has stopped, and lets each go on once it has been seen.
//!
//! Until a call is received, a signal can make it fail with `EINTR`. So one thread always waits in the
//! kernel for the next call, however long the others take over theirs.

mod box_files;
mod caller;
mod decode;

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::errno::Errno;
use nix::libc::{self, seccomp_notif, seccomp_notif_resp};
pub use runpen_guest::write_filter::is_available;
use runpen_guest::write_filter::watched_call;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub use self::box_files::BoxFiles;
use self::caller::Caller;
use crate::write::Write;

const MAX_THREADS: usize = 256;
/// Has the caller hand its own processor straight to the thread that answers. Linux 6.6 has it.
const SYNC_WAKE_UP: libc::c_ulong = 1;

/// Whoever is told of the box's writes. The call waits meanwhile.
pub trait Observer: Send + Sync {
    /// An error makes the call fail with that error.
    fn before_write(&self, write: &Write) -> io::Result<()>;

    /// The box may have written something that could not be seen, or be about to. An error makes the call fail.
    fn missed_writes(&self, reason: &str) -> io::Result<()>;
}

struct Watcher {
    listener: OwnedFd,
    files: Arc<BoxFiles>,
    observer: Arc<dyn Observer>,
    threads: AtomicUsize,
    /// How many of the threads are free for the next call.
    waiting: AtomicUsize,
}

/// Answers the calls that arrive on `listener`, on other threads, until the box has ended.
pub fn watch(
    listener: OwnedFd,
    files: Arc<BoxFiles>,
    observer: Arc<dyn Observer>,
) -> io::Result<()> {
    #[allow(unsafe_code)]
    // SAFETY: this request takes a plain number. An older kernel refuses it, which is harmless.
    unsafe {
        libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP);
    }
    let (threads, waiting) = Default::default();
    Arc::new(Watcher { listener, files, observer, threads, waiting }).add_thread()
}

impl Watcher {
    fn add_thread(self: &Arc<Self>) -> io::Result<()> {
        self.threads.fetch_add(1, Ordering::Relaxed);
        self.waiting.fetch_add(1, Ordering::Relaxed);
        let watcher = self.clone();
        std::thread::Builder::new().spawn(move || watcher.serve()).map(drop)
    }

    fn serve(self: Arc<Self>) {
        while let Some(call) = self.receive() {
            let was_last = self.waiting.fetch_sub(1, Ordering::Relaxed) == 1;
            if was_last && self.threads.load(Ordering::Relaxed) < MAX_THREADS {
                let _ = self.add_thread();
            }
            self.files.stopped_threads.lock().insert((call.pid, call.id));
            // A bug in the journal must not leave the call waiting for ever.
            let outcome = catch_unwind(AssertUnwindSafe(|| self.observe(&call)));
            let outcome = outcome
                .unwrap_or_else(|_| self.observer.missed_writes("runpen failed to follow a call"));
            self.waiting.fetch_add(1, Ordering::Relaxed);
            self.answer(call.id, outcome);
            self.files.stopped_threads.lock().remove(&(call.pid, call.id));
        }
    }

    fn observe(&self, call: &seccomp_notif) -> io::Result<()> {
        let Some(watched) = watched_call(&call.data) else {
            return self.observer.missed_writes("a 32-bit program ran");
        };
        let caller = Caller { thread: call.pid };
        match decode::write_of(watched, call.data.args, caller, &self.files) {
            Ok(Some(write)) => self.observer.before_write(&write),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                self.observer.missed_writes("this system does not let runpen read the box's calls")
            }
            // The call is outside the roots, or will fail in the same way, or its caller has gone.
            Ok(None) | Err(_) => Ok(()),
        }
    }

    /// The next call, or `None` once no process has the filter.
    fn receive(&self) -> Option<seccomp_notif> {
        loop {
            #[allow(unsafe_code)]
            // SAFETY: the structure has only numbers, and the kernel fills in no more than it.
            let (result, call) = unsafe {
                let mut call: seccomp_notif = std::mem::zeroed();
                (
                    libc::ioctl(
                        self.listener.as_raw_fd(),
                        libc::SECCOMP_IOCTL_NOTIF_RECV,
                        &mut call,
                    ),
                    call,
                )
            };
            match Errno::result(result) {
                Ok(_) => return Some(call),
                // A signal has interrupted this thread, or the caller.
                Err(Errno::EINTR | Errno::ENOENT) if !self.has_box_ended() => {}
                Err(_) => return None,
            }
        }
    }

    fn has_box_ended(&self) -> bool {
        let mut listener = [PollFd::new(&self.listener, PollFlags::empty())];
        let _ = poll(&mut listener, Some(&Timespec::default()));
        listener[0].revents().contains(PollFlags::HUP)
    }

    fn answer(&self, id: u64, outcome: io::Result<()>) {
        let (error, flags) = match outcome {
            Ok(()) => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Err(error) => (-error.raw_os_error().unwrap_or(libc::EIO), 0),
        };
        let mut answer = seccomp_notif_resp { id, val: 0, error, flags };
        loop {
            #[allow(unsafe_code)]
            // SAFETY: the kernel only reads the structure. It fails if the caller has been killed.
            let result = unsafe {
                libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer)
            };
            if Errno::result(result) != Err(Errno::EINTR) {
                return;
            }
        }
    }
}
