//! Which of the host's `/etc` a box gets: all that every user may read, less secrets.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, Kind, Meta};
use runpen_store::Hash;

use crate::secret_search::{Searched, has_secret_name, search_for_secrets};

/// Each would mislead the box, which has its own or needs none.
const OF_THE_HOST: [&str; 7] =
    ["passwd", "group", "hosts", "resolv.conf", "ld.so.preload", "gitconfig", "machine-id"];
/// The starts of the names that only the machine's own start, logins and daemons read. They are
/// many, and the commands in them often have a password.
const FOR_DAEMONS: [&str; 12] = [
    "systemd",
    "init.d",
    "rc.",
    "cron",
    "pam.",
    "apparmor",
    "selinux",
    "NetworkManager",
    "netplan",
    "cloud",
    "fstab",
    ".git",
];
/// A folder of this name holds public keys and settings, unlike the one in a home.
const SSH: &str = "ssh";
const MACHINE_ID: &str = "machine-id";
const MAX_FILE_LEN: u64 = 16 << 20;
const MAX_TOTAL_LEN: u64 = 128 << 20;
const MAX_DEPTH: usize = 16;

/// Why a box does not get a file as it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Withheld {
    NotForAllUsers,
    TooLarge,
    /// Its name or its content shows that it is a secret.
    Secret,
    /// The box has the file, with a secret in it overwritten.
    Redacted,
}

/// The entries of an `/etc` that a box may have, going by their names and permissions.
pub struct EtcSurvey {
    top: Dir,
    /// Relative paths, with each folder before what is in it.
    entries: Vec<(PathBuf, Kind)>,
    withheld: Vec<(PathBuf, Withheld)>,
    /// Text that changes whenever one of the `entries` does.
    stamps: Vec<u8>,
    total_len: u64,
}

impl EtcSurvey {
    /// `replaced` are absolute paths that the box gets in another way, or must not have.
    pub fn of(etc: &Path, replaced: &[&Path]) -> io::Result<Self> {
        let mut survey = Self {
            top: Dir::open(etc)?,
            entries: Vec::new(),
            withheld: Vec::new(),
            stamps: format!("{} {replaced:?} {}", env!("CARGO_PKG_VERSION"), etc.metadata()?.ino())
                .into(),
            total_len: 0,
        };
        let replaced: Vec<_> =
            replaced.iter().filter_map(|path| path.strip_prefix(etc).ok()).collect();
        survey.add_entries_of(Path::new(""), &replaced);
        Ok(survey)
    }

    fn add_entries_of(&mut self, folder: &Path, replaced: &[&Path]) {
        let Ok(dir) = self.top.dir(folder) else { return };
        let changed_ns = Meta::of(&dir).map_or(0, |meta| meta.ctime_ns);
        let mut has_links = false;
        let mut entries = dir.entries().unwrap_or_default();
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        for (name, kind) in entries {
            let path = folder.join(&name);
            if kind == Kind::Special || is_of_no_use(&path) || replaced.contains(&&*path) {
                continue;
            }
            self.stamps.extend(name.as_encoded_bytes());
            if kind == Kind::Symlink {
                // A link leads only to what the box has anyway.
                has_links = true;
                self.entries.push((path, kind));
                continue;
            }
            let Ok(meta) = dir.meta(&name) else { continue };
            let needed_mode = if kind == Kind::Dir { 0o005 } else { 0o004 };
            if meta.mode & needed_mode != needed_mode {
                self.withheld.push((path, Withheld::NotForAllUsers));
            } else if has_secret_name(&name) && name != SSH {
                self.withheld.push((path, Withheld::Secret));
            } else if kind == Kind::Dir {
                self.entries.push((path.clone(), kind));
                if path.iter().count() < MAX_DEPTH {
                    self.stamps.push(b'(');
                    self.add_entries_of(&path, replaced);
                    self.stamps.push(b')');
                }
            } else if meta.size > MAX_FILE_LEN || self.total_len + meta.size > MAX_TOTAL_LEN {
                self.withheld.push((path, Withheld::TooLarge));
            } else {
                self.total_len += meta.size;
                self.stamps.extend(meta.ctime_ns.to_le_bytes());
                self.stamps.extend(meta.size.to_le_bytes());
                self.entries.push((path, kind));
            }
        }
        // A link is changed by replacing it, which changes its folder. So its target need not be read.
        if has_links {
            self.stamps.extend(changed_ns.to_le_bytes());
        }
    }

    /// A name for this state of the folder.
    pub(super) fn fingerprint(&self) -> String {
        Hash::of(&self.stamps).short()
    }

    /// All that the box does not get as it is, by its path below `/etc`. This reads every file.
    pub fn withheld(&self) -> Vec<(PathBuf, Withheld)> {
        let mut withheld = self.withheld.clone();
        for (path, _) in self.entries.iter().filter(|(_, kind)| *kind == Kind::File) {
            match search_for_secrets(&self.top.read(path, MAX_FILE_LEN).unwrap_or_default()) {
                Searched::Clean => {}
                Searched::Redacted(_) => withheld.push((path.clone(), Withheld::Redacted)),
                Searched::Secret => withheld.push((path.clone(), Withheld::Secret)),
            }
        }
        withheld
    }

    /// Writes the box's version of each entry into the empty folder `copy`.
    pub(super) fn copy_to(&self, copy: &Dir) -> io::Result<()> {
        for (path, kind) in &self.entries {
            // An entry that has gone meanwhile is left out.
            match kind {
                Kind::Dir => drop(copy.make_dir(path)?),
                Kind::Symlink => {
                    if let Ok(target) = self.top.link_target(path) {
                        copy.symlink(path, &target)?;
                    }
                }
                Kind::File | Kind::Special => self.copy_file(path, copy)?,
            }
        }
        // The host's id is confidential, but programs expect one that stays the same.
        if let Ok(id) = self.top.read(MACHINE_ID, 64) {
            let derived = Hash::of(&[b"runpen", &id[..]].concat()).to_string();
            copy.write(MACHINE_ID, format!("{derived:.32}\n").as_bytes(), 0o444)?;
        }
        Ok(())
    }

    fn copy_file(&self, path: &Path, copy: &Dir) -> io::Result<()> {
        let Ok(meta) = self.top.meta(path) else { return Ok(()) };
        let Ok(bytes) = self.top.read(path, MAX_FILE_LEN) else { return Ok(()) };
        let bytes = match search_for_secrets(&bytes) {
            Searched::Clean => bytes,
            Searched::Redacted(redacted) => redacted,
            Searched::Secret => return Ok(()),
        };
        io::Write::write_all(&mut copy.create(path, meta.mode & 0o755 | 0o400)?, &bytes)?;
        // Caches, such as that of fonts, go by their settings' times.
        copy.set_mtime(path, meta.mtime_ns)
    }
}

fn is_of_no_use(path: &Path) -> bool {
    let path = path.as_os_str().as_encoded_bytes();
    // A name that ends in a dash is the last version of the file without it.
    let current = path.strip_suffix(b"-").unwrap_or(path);
    OF_THE_HOST.iter().any(|name| current == name.as_bytes())
        || FOR_DAEMONS.iter().any(|start| path.starts_with(start.as_bytes()))
}
