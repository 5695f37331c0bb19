//! Gives a command what the host has chosen of the user's shell.
//!
//! Code reaches the shell in a file in memory, so no folder is shared and none need be writable.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use runpen_files::OsText;
use runpen_files::platform::{SharedFile, fd_path, nameless_file};

use crate::protocol::{Dressing, Ending, Exit, Folder};
use crate::{DISPLACED, ENTER};

/// What must stay open until the shell has started, or ended.
#[derive(Default)]
pub struct Dressed {
    prelude: Option<File>,
    /// The shell writes its directory here.
    trail: Option<SharedFile>,
    probes: Option<Vec<OsText>>,
}

pub fn folder_at(path: PathBuf) -> Folder {
    let repository = path.ancestors().find(|above| above.join(".git").exists()).map(OsText::from);
    Folder { path: path.into(), repository }
}

fn value_in(command: &Command, name: &str) -> Option<OsString> {
    let changed = command.get_envs().find(|(other, _)| *other == name);
    changed.map_or_else(|| std::env::var_os(name), |(_, value)| value.map(OsStr::to_owned))
}

pub fn dress(command: &mut Command, dressing: Dressing) -> Dressed {
    for (name, value, replaces) in dressing.variables {
        if replaces || value_in(command, &name).is_none() {
            command.env(name, value.0);
        }
    }
    if let Some(mut path) = value_in(command, "PATH").filter(|_| !dressing.path.is_empty()) {
        for folder in &dressing.path {
            if std::env::split_paths(&path).all(|it| it != folder.path()) {
                path.extend([":".as_ref(), &*folder.0]);
            }
        }
        command.env("PATH", path);
    }
    let mut dressed = Dressed { probes: dressing.probes, ..Dressed::default() };
    if let Some(prelude) = dressing.prelude {
        // Without it the command still runs, as it would without runpen.
        command.env(ENTER, dressed.offer(&prelude).unwrap_or_default());
    }
    if let Some((name, hook)) = dressing.hook {
        let displaced: Option<OsString> =
            value_in(command, &name).map(|own| [OsStr::new("="), &own].into_iter().collect());
        command.env(DISPLACED, displaced.unwrap_or_default()).env(name, hook.0);
    }
    dressed
}

impl Dressed {
    /// Gives the code by which a shell reads `prelude`.
    fn offer(&mut self, prelude: &OsText) -> io::Result<String> {
        let (mut file, trail) = (nameless_file()?, self.trail.insert(SharedFile::new()?).path());
        rustix::io::fcntl_setfd(&file, rustix::io::FdFlags::empty())?;
        let (fd, trail) = (file.as_raw_fd(), trail.to_string_lossy());
        let trail = shlex::try_quote(&trail).map_err(io::Error::other)?;
        // The shell has opened it anew by then, and the command must not inherit it.
        let head = format!("__runpen_fd={fd} __runpen_folder={trail}; exec {{__runpen_fd}}<&-\n");
        file.write_all(&[head.as_bytes(), prelude.bytes()].concat())?;
        file.rewind()?;
        self.prelude = Some(file);
        Ok(format!("unset {ENTER}; . {} >/dev/null 2>&1 </dev/null || :", fd_path(fd)))
    }

    pub fn may_get_note(&self) -> bool {
        self.probes.is_some()
    }

    pub fn ending(&self, exit: Exit) -> Ending {
        let mut trail = Vec::new();
        self.trail.iter().for_each(|it| drop(it.as_file().read_to_end(&mut trail)));
        let path = Some(Path::new(OsStr::from_bytes(&trail))).filter(|path| path.is_absolute());
        Ending {
            exit,
            folder: path.map(|path| folder_at(path.canonicalize().unwrap_or_else(|_| path.into()))),
            found: self.probes.iter().flatten().map(|path| path.path().exists()).collect(),
        }
    }
}
