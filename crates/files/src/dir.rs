use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat, Timespec, Timestamps};

const NANOS: i64 = 1_000_000_000;

/// An open folder. Nothing reached through it follows a symlink or leaves it.
#[derive(Debug)]
pub struct Dir(OwnedFd);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Dir,
    Symlink,
    /// A socket, FIFO or device.
    Special,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Meta {
    pub kind: Kind,
    /// Permission bits only.
    pub mode: u32,
    pub size: u64,
    pub inode: u64,
    pub has_other_names: bool,
    pub mtime_ns: i64,
    pub ctime_ns: i64,
}

impl Meta {
    pub fn of(file: impl AsFd) -> io::Result<Self> {
        Ok(Self::from_stat(&fs::fstat(file)?))
    }

    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between platforms")]
    fn from_stat(stat: &Stat) -> Self {
        let nanos = |seconds: i64, rest: i64| seconds.saturating_mul(NANOS).saturating_add(rest);
        Self {
            kind: match FileType::from_raw_mode(stat.st_mode) {
                FileType::RegularFile => Kind::File,
                FileType::Directory => Kind::Dir,
                FileType::Symlink => Kind::Symlink,
                _ => Kind::Special,
            },
            mode: stat.st_mode as u32 & 0o7777,
            size: stat.st_size as u64,
            inode: stat.st_ino as u64,
            has_other_names: stat.st_nlink > 1,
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

    /// Opens the folder at a relative path; an empty one is this folder.
    pub fn dir(&self, path: impl AsRef<Path>) -> io::Result<Self> {
        self.descend(path.as_ref(), false)
    }

    /// Like [`Dir::dir`], making the folders that are missing.
    pub fn make_dir(&self, path: impl AsRef<Path>) -> io::Result<Self> {
        self.descend(path.as_ref(), true)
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

    pub fn meta(&self, path: impl AsRef<Path>) -> io::Result<Meta> {
        self.at(path.as_ref(), false, |dir, name| {
            Ok(Meta::from_stat(&fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)?))
        })
    }

    /// Opens a regular file. A FIFO put in its place cannot block the caller.
    pub fn file(&self, path: impl AsRef<Path>) -> io::Result<(File, Meta)> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
        let file = self.at(path.as_ref(), false, |dir, name| {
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
        self.at(path.as_ref(), false, |dir, name| {
            Ok(OsString::from_vec(fs::readlinkat(dir, name, Vec::new())?.into_bytes()))
        })
    }

    /// Makes a new file, and the folders above it.
    pub fn create(&self, path: impl AsRef<Path>, mode: u32) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        self.at(path.as_ref(), true, |dir, name| {
            let file = fs::openat(dir, name, flags, Mode::RUSR | Mode::WUSR)?;
            fs::fchmod(&file, Mode::from_raw_mode(mode as _))?;
            Ok(File::from(file))
        })
    }

    /// Puts a whole file in place at once, replacing any file or link of that name.
    pub fn write(&self, path: impl AsRef<Path>, bytes: &[u8], mode: u32) -> io::Result<()> {
        self.at(path.as_ref(), true, |dir, name| {
            let draft = format!(".runpen-{:016x}.tmp", fastrand::u64(..));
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

    pub fn symlink(&self, path: impl AsRef<Path>, target: &OsStr) -> io::Result<()> {
        self.at(path.as_ref(), true, |dir, name| Ok(fs::symlinkat(target, dir, name)?))
    }

    pub fn remove_file(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.at(path.as_ref(), false, |dir, name| Ok(fs::unlinkat(dir, name, AtFlags::empty())?))
    }

    /// Only an empty one.
    pub fn remove_dir(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.at(path.as_ref(), false, |dir, name| Ok(fs::unlinkat(dir, name, AtFlags::REMOVEDIR)?))
    }

    /// Both are names in this folder.
    pub fn rename(&self, from: &OsStr, to: &OsStr) -> io::Result<()> {
        Ok(fs::renameat(self, from, self, to)?)
    }

    /// The entry keeps its name.
    pub fn move_into(&self, name: &OsStr, other: &Dir) -> io::Result<()> {
        Ok(fs::renameat(self, name, other, name)?)
    }

    pub fn set_mtime(&self, path: impl AsRef<Path>, mtime_ns: i64) -> io::Result<()> {
        let time =
            Timespec { tv_sec: mtime_ns.div_euclid(NANOS), tv_nsec: mtime_ns.rem_euclid(NANOS) };
        let times = Timestamps { last_access: time, last_modification: time };
        self.at(path.as_ref(), false, |dir, name| {
            Ok(fs::utimensat(dir, name, &times, AtFlags::SYMLINK_NOFOLLOW)?)
        })
    }

    /// Sets the mode of this folder itself.
    pub fn set_mode(&self, mode: u32) -> io::Result<()> {
        Ok(fs::fchmod(self, Mode::from_raw_mode(mode as _))?)
    }

    fn at<T>(
        &self,
        path: &Path,
        make_parents: bool,
        act: impl FnOnce(&Dir, &OsStr) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut parts = path.components();
        let Some(Component::Normal(name)) = parts.next_back() else {
            return Err(escapes(path));
        };
        match parts.as_path() {
            parent if parent.as_os_str().is_empty() => act(self, name),
            parent => act(&self.descend(parent, make_parents)?, name),
        }
    }

    fn descend(&self, path: &Path, make: bool) -> io::Result<Self> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mut reached: Option<Self> = None;
        for part in path.components() {
            let Component::Normal(name) = part else { return Err(escapes(path)) };
            let parent = reached.as_ref().unwrap_or(self);
            if make {
                match fs::mkdirat(parent, name, Mode::from_raw_mode(0o755)) {
                    Ok(()) | Err(rustix::io::Errno::EXIST) => {}
                    Err(errno) => return Err(errno.into()),
                }
            }
            reached = Some(Self(fs::openat(parent, name, flags, Mode::empty())?));
        }
        reached.map_or_else(|| self.0.try_clone().map(Self), Ok)
    }
}

impl AsFd for Dir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn escapes(path: &Path) -> io::Error {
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
