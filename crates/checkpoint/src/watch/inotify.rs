//! The watcher on Linux: one inotify watch for each folder, with events read only on demand.

use std::collections::HashMap;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use runpen_files::platform::fd_path;
use runpen_files::{Dir, OsText};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use super::touched::Touched;

/// The most events to read at once, so that a busy writer cannot hold up a checkpoint. It is twice
/// what the system queues.
const MAX_EVENTS: usize = 32_768;

pub struct Watcher {
    fd: OwnedFd,
    /// By watch descriptor, where each folder was when it was last walked. When a folder moves, its
    /// parent gets the event.
    folders: Mutex<HashMap<i32, PathBuf>>,
    is_exhausted: AtomicBool,
}

impl Watcher {
    pub fn new() -> Option<Self> {
        let fd = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        Some(Self { fd, folders: Mutex::default(), is_exhausted: AtomicBool::new(false) })
    }

    /// Watches the folder `dir`, whose events are reported below `path`.
    pub fn add(&self, dir: &Dir, path: &Path) {
        let changes = WatchFlags::ALL_EVENTS
            - WatchFlags::ACCESS
            - WatchFlags::OPEN
            - WatchFlags::CLOSE_NOWRITE;
        // The folder is named by its descriptor, because a symlink could lead its path elsewhere.
        match inotify::add_watch(&self.fd, fd_path(dir.as_fd().as_raw_fd()), changes) {
            Ok(watch) => {
                self.folders.lock().insert(watch, path.into());
            }
            Err(_) => self.is_exhausted.store(true, Ordering::Relaxed),
        }
    }

    /// Whether the system has refused a watch.
    pub fn is_exhausted(&self) -> bool {
        self.is_exhausted.load(Ordering::Relaxed)
    }

    /// The paths touched since the last call. `None` if the watcher may have missed something.
    pub fn take_touched(&mut self) -> Option<Touched> {
        let folders = self.folders.get_mut();
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut events = inotify::Reader::new(&self.fd, &mut buffer);
        let mut touched = Touched::default();
        let mut is_complete = true;
        for _ in 0..MAX_EVENTS {
            let event = match events.next() {
                Ok(event) => event,
                Err(errno) => return (is_complete && errno == Errno::AGAIN).then_some(touched),
            };
            let flags = event.events();
            let folder = folders.get(&event.wd());
            let is_root_gone = flags.intersects(ReadFlags::DELETE_SELF | ReadFlags::MOVE_SELF)
                && folder.is_some_and(|path| path == Path::new(""));
            if is_root_gone || flags.intersects(ReadFlags::QUEUE_OVERFLOW | ReadFlags::UNMOUNT) {
                is_complete = false;
            }
            if let Some(folder) = folder
                && let Some(name) = event.file_name()
            {
                let entry = entry_for(&mut touched, folder, name.to_bytes());
                entry.has_event = true;
                entry.is_written |= flags.intersects(ReadFlags::MODIFY | ReadFlags::CLOSE_WRITE);
            } else if flags.contains(ReadFlags::IGNORED) {
                folders.remove(&event.wd());
            }
        }
        None
    }
}

/// Finds `name` in `folder` below `root`, and adds what is missing on the way.
fn entry_for<'a>(root: &'a mut Touched, folder: &Path, name: &[u8]) -> &'a mut Touched {
    let names = folder.iter().map(OsText::from).chain([OsText::from_bytes(name)]);
    names.fold(root, |parent, name| parent.children.entry(name).or_default())
}
