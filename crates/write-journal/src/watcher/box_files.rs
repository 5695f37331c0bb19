//! The box's own view of its files: where a path leads there, and which files its processes have open.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

use parking_lot::Mutex;
use runpen_files::{Dir, normalise};
use runpen_guest::command_mark::command_of;
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2, readlinkat};
use rustix::io::Errno;

use super::caller::{Caller, is_at_work};
use crate::write::{Location, Writer};

/// The kernel follows no more links in one path.
const MAX_LINKS: usize = 40;

/// Whether a call acts on a link that ends its path, or on what that leads to.
#[derive(Clone, Copy, PartialEq)]
pub enum LastName {
    Kept,
    Followed,
}

pub struct BoxFiles {
    /// The box's `/`.
    top: Dir,
    /// The writable roots, by their paths in the box.
    roots: Vec<PathBuf>,
    /// The calls that have been received, and not yet let go: each one's thread, and its id.
    pub(super) stopped_threads: Mutex<HashSet<(u32, u64)>>,
}

impl BoxFiles {
    pub fn new(top: OwnedFd, roots: Vec<PathBuf>) -> Self {
        Self { top: top.into(), roots, stopped_threads: Mutex::default() }
    }

    /// Whether a thread may not have finished its last call. One that waits for the host seems to sleep.
    pub fn may_be_in_call(&self, thread: u32) -> bool {
        let is_stopped = self.stopped_threads.lock().iter().any(|(stopped, _)| *stopped == thread);
        is_stopped || is_at_work(thread)
    }

    /// Where an absolute path of the box leads, if that is in a writable root.
    pub(super) fn locate(
        &self,
        path: &Path,
        last_name: LastName,
        caller: Caller,
    ) -> Option<Location> {
        let mut flags = OFlags::PATH | OFlags::CLOEXEC;
        flags.set(OFlags::NOFOLLOW, last_name == LastName::Kept);
        let no_links = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
        let real = match openat2(&self.top, path, flags, Mode::empty(), no_links) {
            Ok(_) | Err(Errno::NOENT) => normalise(path),
            Err(_) => self.follow_links(path, last_name, caller)?,
        };
        Location::find(&self.roots, &real)
    }

    fn follow_links(&self, path: &Path, last_name: LastName, caller: Caller) -> Option<PathBuf> {
        let mut real = PathBuf::from("/");
        let mut rest = path.to_owned();
        let mut links = 0;
        loop {
            let mut names = rest.components();
            let Some(name) = names.next() else { return Some(real) };
            let mut after = names.as_path().to_owned();
            match name {
                Component::ParentDir => drop(real.pop()),
                name => real.push(name),
            }
            let is_kept = after.as_os_str().is_empty() && last_name == LastName::Kept;
            if !is_kept && let Some(target) = self.link_target(&real, caller) {
                links += 1;
                real.pop();
                after = target.join(after);
            }
            if links > MAX_LINKS {
                return None;
            }
            rest = after;
        }
    }

    /// No name before the last in `path` may be a link.
    fn link_target(&self, path: &Path, caller: Caller) -> Option<PathBuf> {
        // The box's `/proc` has no `self` for the host.
        if let Ok(own) = path.strip_prefix("/proc/self").or(path.strip_prefix("/proc/thread-self"))
        {
            let descriptor = match own.to_str()? {
                "cwd" => nix::libc::AT_FDCWD,
                other => other.strip_prefix("fd/")?.parse().ok()?,
            };
            return caller.path_of(descriptor).ok();
        }
        let target = readlinkat(&self.top, path.strip_prefix("/").ok()?, Vec::new()).ok()?;
        Some(OsString::from_vec(target.into_bytes()).into())
    }

    /// The files in the roots that a process of the box has open for writing.
    pub fn open_for_writing(&self) -> Vec<(Location, Writer)> {
        let mut found = Vec::new();
        let Ok(all) = self.top.dir("proc") else { return found };
        for name in all.names().unwrap_or_default() {
            if is_other_than_helper(&name)
                && let Ok(descriptors) = all.dir(Path::new(&name).join("fd"))
            {
                for number in descriptors.names().unwrap_or_default() {
                    if let Some(location) = self.written_through(&descriptors, &number) {
                        found.push((location, writer_of(&all, &name)));
                    }
                }
            }
        }
        found
    }

    fn written_through(&self, descriptors: &Dir, number: &OsStr) -> Option<Location> {
        let location = Location::find(&self.roots, descriptors.link_target(number).ok()?.as_ref())?;
        // The mode of a descriptor's link tells how the file was opened.
        (descriptors.meta(number).ok()?.mode & 0o200 != 0).then_some(location)
    }
}

/// Whether this entry of `/proc` is a process, and not the box's first.
fn is_other_than_helper(name: &OsStr) -> bool {
    name.to_str().and_then(|name| name.parse::<u32>().ok()).is_some_and(|number| number > 1)
}

fn writer_of(all: &Dir, process: &OsStr) -> Writer {
    let limits = all.read(Path::new(process).join("limits"), 1 << 16).ok()?;
    let (_, values) = str::from_utf8(&limits).ok()?.split_once("Max file locks")?;
    command_of(values.split_whitespace().next()?.parse().ok()?)
}
