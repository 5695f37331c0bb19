//! Gives a command what the host has chosen of the user's shell.
//!
//! Code reaches the shell in a file in memory, so no folder is shared and none need be writable.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use runpen_files::OsText;
use runpen_files::platform::{SharedFile, fd_path, nameless_file};

use crate::oom_score;
use crate::protocol::{CommandEnd, Exit, ShellInjection, WorkingDir};
use crate::variables::{DISPLACED, ENTER};

/// What the shim must keep of an injection until the shell has started, or ended.
#[derive(Default)]
pub struct Injected {
    prelude: Option<File>,
    /// The shell writes its directory to this file.
    cwd_file: Option<SharedFile>,
    /// See [`ShellInjection::probes`].
    probes: Option<Vec<OsText>>,
}

/// Applies all of `injection` to `command`, but for the arguments.
pub fn inject(command: &mut Command, injection: ShellInjection) -> Injected {
    for (name, value, replaces) in injection.variables {
        if replaces || variable_of(command, &name).is_none() {
            command.env(name, value.0);
        }
    }
    append_to_path(command, &injection.path);
    #[cfg(target_os = "linux")]
    if let Some(number) = injection.mark {
        crate::command_mark::set(number);
    }
    if injection.has_memory_limit {
        let raise_score = || {
            oom_score::raise_to(oom_score::COMMAND);
            Ok(())
        };
        #[allow(unsafe_code)]
        // SAFETY: the closure makes plain system calls, and neither allocates nor locks.
        unsafe {
            command.pre_exec(raise_score);
        }
    }
    let mut injected = Injected { probes: injection.probes, ..Injected::default() };
    if let Some(prelude) = injection.prelude {
        // If the prelude cannot be written, the command still runs, as it would without runpen.
        command.env(ENTER, injected.write_prelude(&prelude).unwrap_or_default());
    }
    if let Some((name, hook)) = injection.hook {
        let displaced: OsString = match variable_of(command, &name) {
            Some(user_value) => [OsStr::new("="), &user_value].into_iter().collect(),
            None => OsString::new(),
        };
        command.env(DISPLACED, displaced).env(name, hook.0);
    }
    injected
}

/// The value of a variable that `command` would be started with.
fn variable_of(command: &Command, name: &str) -> Option<OsString> {
    match command.get_envs().find(|(changed, _)| *changed == name) {
        Some((_, value)) => value.map(OsStr::to_owned),
        None => std::env::var_os(name),
    }
}

fn append_to_path(command: &mut Command, folders: &[OsText]) {
    if folders.is_empty() {
        return;
    }
    let Some(mut path) = variable_of(command, "PATH") else { return };
    for folder in folders {
        if std::env::split_paths(&path).all(|listed| listed != folder.path()) {
            path.extend([":".as_ref(), &*folder.0]);
        }
    }
    command.env("PATH", path);
}

/// Describes a directory, with the git work tree that it is in.
pub fn folder_at(path: PathBuf) -> WorkingDir {
    let repository = path.ancestors().find(|above| above.join(".git").exists()).map(OsText::from);
    WorkingDir { path: path.into(), repository }
}

impl Injected {
    /// Writes `prelude` to a file that the shell inherits. Returns the code that reads the file.
    fn write_prelude(&mut self, prelude: &OsText) -> io::Result<String> {
        let mut file = nameless_file()?;
        let cwd_file = self.cwd_file.insert(SharedFile::new()?).path();
        rustix::io::fcntl_setfd(&file, rustix::io::FdFlags::empty())?;
        let fd = file.as_raw_fd();
        let cwd_file = cwd_file.to_string_lossy();
        let cwd_file = shlex::try_quote(&cwd_file).map_err(io::Error::other)?;
        // When this line runs the shell has opened the file anew, and the command must not inherit it.
        let head =
            format!("__runpen_fd={fd} __runpen_folder={cwd_file}; exec {{__runpen_fd}}<&-\n");
        file.write_all(&[head.as_bytes(), prelude.bytes()].concat())?;
        file.rewind()?;
        self.prelude = Some(file);
        Ok(format!("unset {ENTER}; . {} >/dev/null 2>&1 </dev/null || :", fd_path(fd)))
    }

    /// Whether the host wants to hear of the command's end, and may answer with a note.
    pub fn has_probes(&self) -> bool {
        self.probes.is_some()
    }

    pub fn command_end(&self, exit: Exit) -> CommandEnd {
        CommandEnd {
            exit,
            cwd: self.last_cwd().map(folder_at),
            probes_found: self.probes.iter().flatten().map(|probe| probe.path().exists()).collect(),
        }
    }

    /// The directory that the shell last changed to, if it did.
    fn last_cwd(&self) -> Option<PathBuf> {
        let mut written = Vec::new();
        let _ = self.cwd_file.as_ref()?.as_file().read_to_end(&mut written);
        let path = Path::new(OsStr::from_bytes(&written));
        path.is_absolute().then(|| path.canonicalize().unwrap_or_else(|_| path.into()))
    }
}
