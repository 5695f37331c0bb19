//! File access below an open folder, which follows no symlink and never leaves that folder.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat, Timespec, Timestamps};

const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// An open folder. Nothing reached through it follows a symlink or leaves it.
#[derive(Debug)]
pub struct Dir(OwnedFd);

/// The type of a folder's entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Dir,
    Symlink,
    /// A socket, FIFO or device.
    Special,
}

/// The metadata of an entry. For a symlink it describes the link, and not the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Meta {
    pub kind: Kind,
    /// Permission bits only.
    pub mode: u32,
    pub size: u64,
    pub inode: u64,
    /// Whether the inode has more than one name.
    pub has_hard_links: bool,
    pub mtime_ns: i64,
    pub ctime_ns: i64,
}

/// What to do about a folder on a path that does not exist.
#[derive(Clone, Copy, PartialEq)]
enum IfMissing {
    Fail,
    Create,
}

impl Kind {
    fn of(file_type: FileType) -> Self {
        match file_type {
            FileType::RegularFile => Self::File,
            FileType::Directory => Self::Dir,
            FileType::Symlink => Self::Symlink,
            _ => Self::Special,
        }
    }
}

impl Meta {
    /// The metadata of an open file or folder.
    pub fn of(file: impl AsFd) -> io::Result<Self> {
        Ok(Self::from_stat(&fs::fstat(file)?))
    }

    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between platforms")]
    fn from_stat(stat: &Stat) -> Self {
        let nanos =
            |seconds: i64, rest: i64| seconds.saturating_mul(NANOS_PER_SECOND).saturating_add(rest);
        Self {
            kind: Kind::of(FileType::from_raw_mode(stat.st_mode)),
            mode: stat.st_mode as u32 & 0o7777,
            size: stat.st_size as u64,
            inode: stat.st_ino as u64,
            has_hard_links: stat.st_nlink > 1,
            mtime_ns: nanos(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            ctime_ns: nanos(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
        }
    }
}

impl Dir {
    /// Opens a folder that the host chose, so links on the way to it are followed.
    pub fn open(path: &Path) -> io::Result<Self> {
        fs::open(path, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
            .map(Self)
            .map_err(|errno| {
                io::Error::new(errno.kind(), format!("cannot open `{}`: {errno}", path.display()))
            })
    }

    /// Opens the folder at a relative path. The empty path means this folder.
    pub fn dir(&self, path: impl AsRef<Path>) -> io::Result<Self> {
        self.descend(path.as_ref(), IfMissing::Fail)
    }

    /// Like [`Dir::dir`], making the folders that are missing.
    pub fn make_dir(&self, path: impl AsRef<Path>) -> io::Result<Self> {
        self.descend(path.as_ref(), IfMissing::Create)
    }

    /// The names in the folder, sorted by their bytes.
    pub fn names(&self) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in fs::Dir::read_from(&self.0)? {
            let entry = entry?;
            let name = entry.file_name().to_bytes();
            if name != b"." && name != b".." {
                names.push(OsStr::from_bytes(name).to_owned());
            }
        }
        names.sort_unstable();
        Ok(names)
    }

    /// The names in the folder, each with its kind, in no order. Most disks tell the kinds for free.
    pub fn entries(&self) -> io::Result<Vec<(OsString, Kind)>> {
        let mut entries = Vec::new();
        for entry in fs::Dir::read_from(&self.0)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let kind = match entry.file_type() {
                _ if name == "." || name == ".." => continue,
                FileType::Unknown => self.meta(name)?.kind,
                known => Kind::of(known),
            };
            entries.push((name.to_owned(), kind));
        }
        Ok(entries)
    }

    pub fn meta(&self, path: impl AsRef<Path>) -> io::Result<Meta> {
        self.in_parent(path.as_ref(), IfMissing::Fail, |dir, name| {
            Ok(Meta::from_stat(&fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)?))
        })
    }

    /// Opens a regular file. A FIFO put in its place cannot block the caller.
    pub fn file(&self, path: impl AsRef<Path>) -> io::Result<(File, Meta)> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
        let file = self.in_parent(path.as_ref(), IfMissing::Fail, |dir, name| {
            Ok(File::from(fs::openat(dir, name, flags | OFlags::CLOEXEC, Mode::empty())?))
        })?;
        let meta = Meta::of(&file)?;
        if meta.kind != Kind::File {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
        }
        Ok((file, meta))
    }

    /// Reads a regular file of at most `limit` bytes.
    pub fn read(&self, path: impl AsRef<Path>, limit: u64) -> io::Result<Vec<u8>> {
        let (file, meta) = self.file(path)?;
        if meta.size > limit {
            return Err(io::Error::new(
                io::ErrorKind::FileTooLarge,
                format!("larger than {limit} bytes"),
            ));
        }
        let mut bytes = Vec::with_capacity(meta.size as usize);
        file.take(limit).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn link_target(&self, path: impl AsRef<Path>) -> io::Result<OsString> {
        self.in_parent(path.as_ref(), IfMissing::Fail, |dir, name| {
            Ok(OsString::from_vec(fs::readlinkat(dir, name, Vec::new())?.into_bytes()))
        })
    }

    /// Makes a new file, and the folders above it.
    pub fn create(&self, path: impl AsRef<Path>, mode: u32) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        self.in_parent(path.as_ref(), IfMissing::Create, |dir, name| {
            let file = fs::openat(dir, name, flags, Mode::RUSR | Mode::WUSR)?;
            fs::fchmod(&file, Mode::from_raw_mode(mode as _))?;
            Ok(File::from(file))
        })
    }

    /// Writes a whole file atomically, replacing any file or link of that name.
    pub fn write(&self, path: impl AsRef<Path>, bytes: &[u8], mode: u32) -> io::Result<()> {
        self.in_parent(path.as_ref(), IfMissing::Create, |dir, name| {
            let draft = temporary_name();
            let written = dir
                .create(&draft, mode)
                .and_then(|mut file| file.write_all(bytes))
                .and_then(|()| Ok(fs::renameat(dir, &draft, dir, name)?));
            if written.is_err() {
                let _ = dir.remove_file(&draft);
            }
            written
        })
    }

    /// Makes a symlink, and the folders above it.
    pub fn symlink(&self, path: impl AsRef<Path>, target: &OsStr) -> io::Result<()> {
        self.in_parent(path.as_ref(), IfMissing::Create, |dir, name| {
            Ok(fs::symlinkat(target, dir, name)?)
        })
    }

    pub fn remove_file(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.in_parent(path.as_ref(), IfMissing::Fail, |dir, name| {
            Ok(fs::unlinkat(dir, name, AtFlags::empty())?)
        })
    }

    /// Removes a folder, which must be empty.
    pub fn remove_dir(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.in_parent(path.as_ref(), IfMissing::Fail, |dir, name| {
            Ok(fs::unlinkat(dir, name, AtFlags::REMOVEDIR)?)
        })
    }

    /// Renames an entry. `from` and `to` are both plain names in this folder.
    pub fn rename(&self, from: &OsStr, to: &OsStr) -> io::Result<()> {
        Ok(fs::renameat(self, from, self, to)?)
    }

    /// Makes `path` a further name of the file `original`, in place of the file that is there.
    pub fn hard_link(&self, original: &Path, path: &Path) -> io::Result<()> {
        self.in_parent(original, IfMissing::Fail, |original_dir, original_name| {
            self.in_parent(path, IfMissing::Fail, |dir, name| {
                let draft = temporary_name();
                fs::linkat(original_dir, original_name, dir, &draft, AtFlags::empty())?;
                let renamed = dir.rename(draft.as_ref(), name);
                // A rename onto another name of the same file leaves both.
                let _ = dir.remove_file(&draft);
                renamed
            })
        })
    }

    /// Moves an entry into the folder `other`, under the same name.
    pub fn move_into(&self, name: &OsStr, other: &Dir) -> io::Result<()> {
        Ok(fs::renameat(self, name, other, name)?)
    }

    /// Sets an entry's modification time, and its access time to the same.
    pub fn set_mtime(&self, path: impl AsRef<Path>, mtime_ns: i64) -> io::Result<()> {
        self.in_parent(path.as_ref(), IfMissing::Fail, |dir, name| {
            Ok(fs::utimensat(dir, name, &timestamps(mtime_ns), AtFlags::SYMLINK_NOFOLLOW)?)
        })
    }

    /// Like [`Dir::set_mtime`], for this folder itself.
    pub fn set_own_mtime(&self, mtime_ns: i64) -> io::Result<()> {
        Ok(fs::futimens(self, &timestamps(mtime_ns))?)
    }

    /// When this folder was made. It fails on a disk that does not keep that.
    pub fn created(&self) -> io::Result<std::time::SystemTime> {
        File::from(self.0.try_clone()?).metadata()?.created()
    }

    /// Sets the mode of this folder itself.
    pub fn set_mode(&self, mode: u32) -> io::Result<()> {
        Ok(fs::fchmod(self, Mode::from_raw_mode(mode as _))?)
    }

    /// Opens the folder that holds `path`, and calls `act` with that folder and the last name.
    fn in_parent<T>(
        &self,
        path: &Path,
        if_missing: IfMissing,
        act: impl FnOnce(&Dir, &OsStr) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut parts = path.components();
        let Some(Component::Normal(name)) = parts.next_back() else {
            return Err(outside_error(path));
        };
        match parts.as_path() {
            parent if parent.as_os_str().is_empty() => act(self, name),
            parent => act(&self.descend(parent, if_missing)?, name),
        }
    }

    /// Opens a folder so that the system follows no symlink on the way: in one call where it can, and
    /// otherwise one name at a time.
    fn descend(&self, path: &Path, if_missing: IfMissing) -> io::Result<Self> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        #[cfg(target_os = "linux")]
        if path.components().all(|part| matches!(part, Component::Normal(_)))
            && let Ok(folder) =
                fs::openat2(self, path, flags, Mode::empty(), fs::ResolveFlags::NO_SYMLINKS)
        {
            return Ok(Self(folder));
        }
        let mut reached: Option<Self> = None;
        for part in path.components() {
            let Component::Normal(name) = part else { return Err(outside_error(path)) };
            let parent = reached.as_ref().unwrap_or(self);
            if if_missing == IfMissing::Create {
                match fs::mkdirat(parent, name, Mode::from_raw_mode(0o755)) {
                    Ok(()) | Err(rustix::io::Errno::EXIST) => {}
                    Err(errno) => return Err(errno.into()),
                }
            }
            reached = Some(Self(fs::openat(parent, name, flags, Mode::empty())?));
        }
        match reached {
            Some(dir) => Ok(dir),
            None => self.0.try_clone().map(Self),
        }
    }
}

impl From<OwnedFd> for Dir {
    fn from(folder: OwnedFd) -> Self {
        Self(folder)
    }
}

impl AsFd for Dir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn timestamps(nanos: i64) -> Timestamps {
    let time = Timespec {
        tv_sec: nanos.div_euclid(NANOS_PER_SECOND),
        tv_nsec: nanos.rem_euclid(NANOS_PER_SECOND),
    };
    Timestamps { last_access: time, last_modification: time }
}

/// A random name for a file that is written first, and then renamed into place.
pub(crate) fn temporary_name() -> String {
    format!(".runpen-{:016x}.tmp", fastrand::u64(..))
}

fn outside_error(path: &Path) -> io::Error {
    let message = format!("`{}` is not a path inside the folder", path.display());
    io::Error::new(io::ErrorKind::InvalidInput, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_follows_a_link_or_leaves_the_folder() {
        let top = tempfile::tempdir().unwrap();
        let top = Dir::open(top.path()).unwrap();
        top.write("outside/secret", b"secret", 0o600).unwrap();
        let inside = top.make_dir("inside").unwrap();
        inside.symlink("folder", OsStr::new("../outside")).unwrap();
        inside.symlink("file", OsStr::new("../outside/secret")).unwrap();

        for path in ["folder/secret", "file", "../outside/secret", "/etc/passwd", ""] {
            assert!(inside.read(path, 1 << 20).is_err(), "{path}");
        }
        assert!(inside.write("folder/secret", b"changed", 0o600).is_err());
        inside.write("file", b"changed", 0o600).unwrap();
        assert_eq!(top.read("outside/secret", 100).unwrap(), b"secret");
    }

    #[test]
    fn a_fifo_does_not_block_a_reader() {
        let top = tempfile::tempdir().unwrap();
        let dir = Dir::open(top.path()).unwrap();
        fs::mknodat(&dir, "fifo", FileType::Fifo, Mode::RWXU, 0).unwrap();
        assert_eq!(dir.read("fifo", 100).unwrap_err().kind(), io::ErrorKind::InvalidInput);
    }
}
