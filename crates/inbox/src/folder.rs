//! A run's folder: the links by which runpen's binary takes its roles, and the way to the host.

use std::io;
use std::path::{Path, PathBuf};

use runpen_files::platform;

use crate::{DISPLACED, ENTER};

/// Where it is in a box. A run with no box has it in its scratch folder.
pub const BOX_FOLDER: &str = "/run/runpen";
pub(crate) const HELPER: &str = "runpen-helper";
pub(crate) const SHIMS: &str = "bin";
pub(crate) const STAND_INS: &str = "mcp";
/// The stand-in that an agent's settings can name.
pub(crate) const STAND_IN: &str = "runpen-mcp";

pub(crate) const WORKDIR_HOOK: &str = "runpen-workdir";
pub(crate) const CONNECTOR: &str = "runpen-connect";
pub(crate) const BROWSER: &str = "runpen-open";

#[derive(Clone, Debug)]
pub struct RunFolder(pub PathBuf);

impl RunFolder {
    pub fn in_box() -> Self {
        Self(BOX_FOLDER.into())
    }

    /// The run's folder, of any run, whose shims or stand-ins `links` holds.
    pub fn holding(links: &Path) -> Option<Self> {
        let above = links.parent().filter(|_| links.ends_with(SHIMS) || links.ends_with(STAND_INS));
        Some(Self(above?.to_owned())).filter(|folder| folder.helper().exists())
    }

    /// runpen's binary, under the name that makes it the helper. Every other link leads here.
    pub fn helper(&self) -> PathBuf {
        self.0.join(HELPER)
    }

    pub fn shims(&self) -> PathBuf {
        self.0.join(SHIMS)
    }

    /// A link to the shell that the shim of this name stands for.
    pub fn real_shell(&self, name: &str) -> PathBuf {
        self.0.join("real").join(name)
    }

    /// Holds the stand-ins for MCP servers' programs.
    pub fn stand_ins(&self) -> PathBuf {
        self.0.join(STAND_INS)
    }

    /// Takes a server's name and its command line, or the command line alone as one word.
    pub fn stand_in(&self) -> PathBuf {
        self.stand_ins().join(STAND_IN)
    }

    /// For an agent's pre-tool hook.
    pub fn workdir_hook(&self) -> PathBuf {
        self.stand_ins().join(WORKDIR_HOOK)
    }

    /// ssh's way to a door.
    pub fn connector(&self) -> PathBuf {
        self.stand_ins().join(CONNECTOR)
    }

    /// Has the host show a login page.
    pub fn browser(&self) -> PathBuf {
        self.stand_ins().join(BROWSER)
    }

    pub fn ssh_agent(&self) -> PathBuf {
        self.0.join("ssh-agent.socket")
    }

    /// The variable, and its value, by which `bash` or `zsh` evaluates [`ENTER`] as it starts.
    pub fn entry_hook(&self, shell: &str) -> (&'static str, PathBuf) {
        match shell {
            "zsh" => ("ZDOTDIR", self.0.join("enter")),
            _ => ("BASH_ENV", self.0.join("enter/bash")),
        }
    }

    /// The files of those hooks. Each first puts back the user's own variable and reads its file,
    /// so that no script or nested shell meets the hook.
    pub fn entry_files(&self) -> [(PathBuf, String); 2] {
        let hook = |variable: &str, own: &str| {
            format!(
                "if [[ -n ${{{DISPLACED}-}} ]]; then {variable}=${{{DISPLACED}#=}}; else unset {variable}; fi
unset {DISPLACED}
[[ ! -r {own} ]] || . \"{own}\"
\\builtin eval \"${{{ENTER}-}}\"\n"
            )
        };
        [
            (self.0.join("enter/bash"), hook("BASH_ENV", "${BASH_ENV-}")),
            (self.0.join("enter/.zshenv"), hook("ZDOTDIR", "${ZDOTDIR:-$HOME}/.zshenv")),
        ]
    }

    pub(crate) fn at_socket<T>(&self, act: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
        platform::at_socket(&self.0, "shim.socket", act)
    }

    /// Holds the run's CA.
    pub fn certificates(&self) -> PathBuf {
        self.0.join("ca.pem")
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn pipes(&self) -> PathBuf {
        self.0.join("pipes")
    }

    /// A link to the run's own terminal.
    pub(crate) fn console(&self) -> PathBuf {
        self.0.join("console")
    }
}

/// Whether `program` is a shim or a stand-in of any run, or a link to one.
pub fn is_stand_in(program: &Path) -> bool {
    let links = std::iter::successors(Some(program.to_owned()), |link| {
        Some(link.parent()?.join(link.read_link().ok()?))
    });
    let identity = |path: &Path| rustix::fs::stat(path).ok().map(|it| (it.st_dev, it.st_ino));
    // As many links as the kernel would follow.
    links.take(40).any(|link| link.ends_with(HELPER))
        || identity(program).is_some_and(|it| Some(it) == identity(&platform::own_binary()))
}

/// The real shell, if `shim` is the shim of any run.
pub fn shell_behind(shim: &Path) -> Option<PathBuf> {
    RunFolder::holding(shim.parent()?)?.real_shell(shim.file_name()?.to_str()?).read_link().ok()
}

/// A search path less every run's shims and stand-ins.
pub fn without_stand_ins(path: &std::ffi::OsStr) -> std::ffi::OsString {
    let kept = std::env::split_paths(path).filter(|folder| RunFolder::holding(folder).is_none());
    std::env::join_paths(kept).unwrap_or_else(|_| path.to_owned())
}

/// The first program of this name on PATH that is no run's stand-in.
pub(crate) fn find_real(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/usr/bin".into(), "/bin".into()]);
    let is_real = |path: &PathBuf| runpen_files::is_program(path) && !is_stand_in(path);
    folders.map(|folder| folder.join(name)).find(is_real).unwrap_or_else(|| "/nonexistent".into())
}
