use std::collections::HashMap;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use runpen_files::{Dir, OsText};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use super::Touched;

pub struct Watcher {
    fd: OwnedFd,
    /// Where each folder was when it was last walked. A move is told to the folder above.
    folders: Mutex<HashMap<i32, PathBuf>>,
    has_run_out: AtomicBool,
}

impl Watcher {
    pub fn new() -> Option<Self> {
        let fd = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        Some(Self { fd, folders: Mutex::default(), has_run_out: false.into() })
    }

    pub fn add(&self, dir: &Dir, path: &Path) {
        let changes = WatchFlags::ALL_EVENTS
            - WatchFlags::ACCESS
            - WatchFlags::OPEN
            - WatchFlags::CLOSE_NOWRITE;
        // By descriptor, since a path could be led elsewhere.
        match inotify::add_watch(
            &self.fd,
            format!("/proc/self/fd/{}", dir.as_fd().as_raw_fd()),
            changes,
        ) {
            Ok(number) => drop(
                self.folders
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .insert(number, path.into()),
            ),
            Err(_) => self.has_run_out.store(true, Ordering::Relaxed),
        }
    }

    /// Whether the system refused it a watch.
    pub fn has_run_out(&self) -> bool {
        self.has_run_out.load(Ordering::Relaxed)
    }

    /// Since the last call. `None` if it may have missed something.
    pub fn touched(&mut self) -> Option<Touched> {
        /// Twice what the system queues, so that a busy writer cannot hold us.
        const MAX_EVENTS: usize = 32_768;
        let (folders, mut buffer) =
            (self.folders.get_mut().ok()?, [MaybeUninit::uninit(); 16 << 10]);
        let (mut events, mut touched, mut is_whole) =
            (inotify::Reader::new(&self.fd, &mut buffer), Touched::default(), true);
        for _ in 0..MAX_EVENTS {
            let event = match events.next() {
                Ok(event) => event,
                Err(errno) => {
                    return (is_whole && errno == rustix::io::Errno::AGAIN).then_some(touched);
                }
            };
            let (kind, folder) = (event.events(), folders.get(&event.wd()));
            let is_root_gone = kind.intersects(ReadFlags::DELETE_SELF | ReadFlags::MOVE_SELF)
                && folder.is_some_and(|it| it == Path::new(""));
            is_whole &=
                !is_root_gone && !kind.intersects(ReadFlags::QUEUE_OVERFLOW | ReadFlags::UNMOUNT);
            if let Some((folder, name)) = folder.zip(event.file_name()) {
                let names =
                    folder.iter().map(OsText::from).chain([OsText::from_bytes(name.to_bytes())]);
                let it =
                    names.fold(&mut touched, |above, name| above.below.entry(name).or_default());
                (it.is_itself, it.is_written) = (
                    true,
                    it.is_written || kind.intersects(ReadFlags::MODIFY | ReadFlags::CLOSE_WRITE),
                );
            } else if kind.contains(ReadFlags::IGNORED) {
                folders.remove(&event.wd());
            }
        }
        None
    }
}
