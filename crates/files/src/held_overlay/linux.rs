//! An overlay that several of runpen's processes use at once, with no privilege.
//!
//! A small process, the holder, mounts it in namespaces of its own, and ends with its last user. Outside
//! them the mount point has a link for each entry, which leads there by `/proc/HOLDER/root`. So a path is
//! the same on both sides, and leads nowhere while there is no holder. A program that resolves links by
//! their text, as git and bubblewrap do, must run on the inside: see [`show_to`].

use std::ffi::CString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};
use rustix::fs::{Mode, OFlags, XattrFlags};

use crate::dir::Dir;
use crate::folders::create_private_dir;
use crate::platform::{fd_path, own_binary, path_of};

/// The holder's `argv[0]`: a name that `pkill runpen` spares.
pub const HOLDER_ROLE: &str = "overlay-holder";

// These are beside the mount point.
const UPPER_LAYER: &str = "changes";
const WORK_FOLDER: &str = "work";
/// Each user shares a lock on this file.
const USERS_LOCK: &str = "users.lock";
/// The holder has a lock on this file.
const HOLDER_LOCK: &str = "holder.lock";
/// What the holder prints once it has mounted the overlay. Any other line is its error.
const MOUNTED: &str = "mounted";

/// The overlays that this process has opened. It uses them until it ends.
static OPENED: Mutex<Vec<Arc<Opened>>> = Mutex::new(Vec::new());

struct Opened {
    /// The mount point as it was named, and its canonical path.
    paths: [PathBuf; 2],
    user_namespace: File,
    mount_namespace: File,
    _users_lock: File,
}

fn opened() -> MutexGuard<'static, Vec<Arc<Opened>>> {
    OPENED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn overlay_with(path: &Path) -> Option<Arc<Opened>> {
    let has_path = |overlay: &&Arc<Opened>| overlay.paths.iter().any(|top| path.starts_with(top));
    opened().iter().find(has_path).cloned()
}

/// Whether `path` is in an overlay that this process has opened.
pub fn has(path: &Path) -> bool {
    overlay_with(path).is_some()
}

/// Makes the entries of `lower`, with the changes that have been made to them, appear in `mount_point`
/// for as long as this process lives. The folder above `mount_point` must be this overlay's alone.
pub fn open(mount_point: &Path, lower: &Path) -> io::Result<()> {
    if has(mount_point) {
        return Ok(());
    }
    let real = fs_err::canonicalize(mount_point)?;
    // Only one process at a time may find out whether there is a holder, and start one.
    let turn = File::open(&real)?;
    turn.lock()?;
    let users_lock = File::create(real.with_file_name(USERS_LOCK))?;
    users_lock.lock_shared()?;
    let holder_lock = File::create(real.with_file_name(HOLDER_LOCK))?;
    if holder_lock.try_lock().is_ok() {
        start_holder(&real, lower, holder_lock)?;
    }
    let holder = find_holder(&real).ok_or_else(|| {
        io::Error::other("it is in use by a runpen that cannot be seen from here")
    })?;
    opened().push(Arc::new(Opened {
        paths: [mount_point.into(), real],
        user_namespace: File::open(holder.join("ns/user"))?,
        mount_namespace: File::open(holder.join("ns/mnt"))?,
        _users_lock: users_lock,
    }));
    Ok(())
}

fn start_holder(mount_point: &Path, lower: &Path, holder_lock: File) -> io::Result<()> {
    let mut command = Command::new(own_binary());
    command.arg0(HOLDER_ROLE).args([mount_point, lower]);
    // A group of its own outlives a kill of the whole job, as another run may still need it.
    command.process_group(0).env_clear().current_dir("/");
    let mut holder =
        command.stdin(holder_lock).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut answer = String::new();
    BufReader::new(holder.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?)
        .read_line(&mut answer)?;
    if answer.trim() == MOUNTED {
        return Ok(());
    }
    holder.wait()?;
    Err(io::Error::other(format!("no overlay can be mounted: {}", answer.trim())))
}

/// The holder's folder in `/proc`.
fn find_holder(mount_point: &Path) -> Option<PathBuf> {
    let link = std::fs::read_dir(mount_point).ok()?.next()?.ok()?.path();
    let target = link.read_link().ok().filter(|_| link.exists())?;
    Some(target.components().take(3).collect())
}

/// If `path` is in an overlay that this process has opened, has `command` run in the holder's namespaces.
/// Call it once the command has its folder.
#[allow(unsafe_code)]
pub fn show_to(command: &mut Command, path: &Path) {
    let Some(overlay) = overlay_with(path) else { return };
    let folder = command.get_current_dir().unwrap_or(Path::new("/"));
    let folder = CString::new(folder.as_os_str().as_bytes()).unwrap_or_default();
    let enter = move || {
        setns(&overlay.user_namespace, CloneFlags::CLONE_NEWUSER)?;
        setns(&overlay.mount_namespace, CloneFlags::CLONE_NEWNS)?;
        Ok(rustix::process::chdir(&*folder)?)
    };
    // SAFETY: `enter` makes three system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(enter) };
}

/// `None` unless `path` is in an overlay that this process has opened.
pub(crate) fn canonical(path: &Path) -> Option<io::Result<PathBuf>> {
    overlay_with(path)?;
    let entry = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
    Some(entry.map_err(Into::into).and_then(|entry| path_of(entry.as_fd())))
}

/// The whole life of the holder. Its standard input has the holder's lock.
pub fn run_holder() {
    let paths: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [mount_point, lower] = &paths[..] else { return };
    let mounted = mount_overlay(mount_point, lower);
    let answer = mounted.as_ref().map_or_else(ToString::to_string, |()| MOUNTED.into());
    let _ = writeln!(io::stdout(), "{answer}");
    if mounted.is_ok()
        && let Ok(users_lock) = File::open(mount_point.with_file_name(USERS_LOCK))
    {
        let _ = users_lock.lock();
        // Unmounting waits for the disk. The overlay is idle now, so the next holder need not wait too.
        let _ = rustix::fs::flock(io::stdin(), rustix::fs::FlockOperation::Unlock);
    }
}

fn mount_overlay(mount_point: &Path, lower: &Path) -> io::Result<()> {
    let [upper, work] = [UPPER_LAYER, WORK_FOLDER].map(|name| mount_point.with_file_name(name));
    create_private_dir(&upper)?;
    create_private_dir(&work)?;
    // On a disk with no such attributes the kernel mounts it all the same, and later calls fail.
    rustix::fs::setxattr(&work, "user.runpen", b"", XattrFlags::empty())?;

    let links = Dir::open(mount_point)?;
    for name in Dir::open(lower)?.names()? {
        let mut target =
            PathBuf::from(format!("/proc/{}/root", std::process::id())).into_os_string();
        target.push(mount_point.join(&name));
        let _ = links.remove_file(&name);
        links.symlink(&name, &target)?;
    }

    let user = rustix::process::geteuid().as_raw();
    let group = rustix::process::getegid().as_raw();
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
    fs_err::write("/proc/self/setgroups", "deny")?;
    fs_err::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs_err::write("/proc/self/gid_map", format!("{group} {group} 1"))?;

    // Descriptors name the layers, since a comma or a colon in a path would be misread.
    let layers = [Dir::open(lower)?, Dir::open(&upper)?, Dir::open(&work)?];
    let [lower, upper, work] = layers.each_ref().map(|layer| fd_path(layer.as_fd().as_raw_fd()));
    let options = format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr,index=off");
    Ok(mount(Some("overlay"), mount_point, Some("overlay"), MsFlags::empty(), Some(&*options))?)
}
