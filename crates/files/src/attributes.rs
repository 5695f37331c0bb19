//! What a file has besides its content, mode and times: an owner, extended attributes, ACLs, hard
//! links and holes. These types are stored: add to them, never rename or reorder.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::fd::AsFd;

use rustix::fs::{self, FileType, XattrFlags};
use serde::{Deserialize, Serialize};

use crate::dir::Dir;
use crate::os_text::OsText;

/// The system gives these extended attributes to every new file by itself.
const AUTOMATIC_XATTRS: [&[u8]; 2] = [b"security.selinux", b"com.apple.provenance"];
const BLOCK_LEN: usize = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attributes {
    pub owner: Owner,
    /// Names and values. Linux keeps ACLs among them.
    pub xattrs: Vec<(OsText, Vec<u8>)>,
    /// `None` unless the file has several names.
    pub hard_links: Option<HardLinks>,
    pub has_holes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub user: u32,
    pub group: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HardLinks {
    pub inode: u64,
    pub count: u64,
}

impl Owner {
    /// Who is expected to own the files below `root`: this user or, for the superuser, who often works
    /// in other users' folders, the owner of `root`.
    pub fn usual_in(root: &Dir) -> Self {
        let user = rustix::process::geteuid();
        match fs::fstat(root) {
            Ok(stat) if user.is_root() => Self { user: stat.st_uid, group: stat.st_gid },
            _ => Self { user: user.as_raw(), group: rustix::process::getegid().as_raw() },
        }
    }
}

impl Attributes {
    /// The attributes of a file that has nothing special.
    pub fn plain(owner: Owner) -> Self {
        Self { owner, xattrs: Vec::new(), hard_links: None, has_holes: false }
    }

    /// The attributes of an open file or folder.
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between platforms")]
    pub fn of(file: impl AsFd) -> io::Result<Self> {
        let stat = fs::fstat(&file)?;
        let is_file = FileType::from_raw_mode(stat.st_mode) == FileType::RegularFile;
        let links = HardLinks { inode: stat.st_ino as u64, count: stat.st_nlink as u64 };
        let size = stat.st_size as u64;
        // A compressed file has few blocks too, so only the search for a hole settles it.
        let has_few_blocks = stat.st_blocks as u64 * 512 + BLOCK_LEN as u64 <= size;
        Ok(Self {
            owner: Owner { user: stat.st_uid, group: stat.st_gid },
            xattrs: xattrs_of(&file),
            hard_links: (is_file && links.count > 1).then_some(links),
            has_holes: is_file && has_few_blocks && first_hole(&file)? < size,
        })
    }

    /// Gives an open file or folder the owner and the extended attributes, and then `mode`. Returns a
    /// description of each that it could not be given.
    pub fn apply_to(&self, file: impl AsFd, mode: u32) -> io::Result<Vec<String>> {
        let mut lost = Vec::new();
        let Owner { user, group } = self.owner;
        let stat = fs::fstat(&file)?;
        let has_owner = (stat.st_uid, stat.st_gid) == (user, group);
        if has_owner && self.xattrs.is_empty() {
            return Ok(lost);
        }
        // Setting an attribute needs the right to write.
        fs::fchmod(&file, fs::Mode::RWXU)?;
        for (name, value) in self.xattrs.iter().rev() {
            if let Err(error) = fs::fsetxattr(&file, name.bytes(), value, XattrFlags::empty()) {
                lost.push(format!("its attribute `{}` ({error})", name.lossy()));
            }
        }
        if !has_owner && let Err(error) = std::os::unix::fs::fchown(&file, Some(user), Some(group))
        {
            lost.push(format!("its owner {user}:{group} ({error})"));
        }
        fs::fchmod(&file, fs::Mode::from_raw_mode(mode as _))?;
        Ok(lost)
    }
}

/// Sorted by name, so that an ACL, which may take away the right to write, is before the user's own.
fn xattrs_of(file: impl AsFd) -> Vec<(OsText, Vec<u8>)> {
    let mut names = vec![0; fs::flistxattr_query(&file).unwrap_or(0)];
    if names.is_empty() || fs::flistxattr(&file, &mut names[..]).is_err() {
        return Vec::new();
    }
    let mut names: Vec<_> = names.split(|byte| *byte == 0).collect();
    names.retain(|name| !name.is_empty() && !AUTOMATIC_XATTRS.contains(name));
    names.sort_unstable();
    let with_value = |name: &[u8]| {
        let mut value = vec![0; fs::fgetxattr_query(&file, name).ok()?];
        let len = fs::fgetxattr(&file, name, &mut value[..]).ok()?;
        value.truncate(len);
        Some((OsText::from_bytes(name), value))
    };
    names.into_iter().filter_map(with_value).collect()
}

/// The offset of a file's first hole, or of its end. The file's position stays.
fn first_hole(file: impl AsFd) -> io::Result<u64> {
    let position = fs::tell(&file)?;
    let hole = fs::seek(&file, fs::SeekFrom::Hole(0)).unwrap_or(u64::MAX);
    fs::seek(&file, fs::SeekFrom::Start(position))?;
    Ok(hole)
}

/// Writes a new file, and leaves a hole for each block of zeros. It must be flushed at the end.
pub struct SparseWriter<'a>(pub &'a mut File);

impl Write for SparseWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for block in bytes.chunks(BLOCK_LEN) {
            if *block == [0; BLOCK_LEN][..block.len()] {
                self.0.seek(SeekFrom::Current(block.len() as i64))?;
            } else {
                self.0.write_all(block)?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let len = self.0.stream_position()?;
        self.0.set_len(len)
    }
}
