//! A run's folder: the links by which runpen's binary takes its roles, and the way to the host.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use runpen_files::platform;

use crate::variables::{DISPLACED, ENTER};

/// Where the run's folder is in a box. A run with no box has it in its scratch folder.
pub const BOX_FOLDER: &str = "/run/runpen";
/// The folder in a box that has the real shells, under the names of the files that are covered.
pub const REAL_SHELLS: &str = "/run/runpen/shells";
/// The shells that every run has a shim for, if they exist.
pub const SHELLS: [&str; 3] = ["bash", "zsh", "sh"];

/// The subfolder of the shells' shims.
pub(crate) const SHIMS: &str = "bin";
/// The subfolder of the MCP shims, and of the links for the small roles.
const MCP_SHIMS: &str = "mcp";

pub(crate) const HELPER: &str = "runpen-helper";
/// The MCP shim that an agent's settings can name. The others are named after a server's program.
pub(crate) const MCP_SHIM: &str = "runpen-mcp";
/// The `argv[0]` that makes runpen's binary a witness.
pub(crate) const WITNESS: &str = "runpen-witness";
pub(crate) const WORKDIR_HOOK: &str = "runpen-workdir";
pub(crate) const CONNECTOR: &str = "runpen-connect";
pub(crate) const BROWSER: &str = "runpen-open";

/// As many links in a row as the kernel would follow.
const MAX_LINKS: usize = 40;

/// Knows the path of everything in a run's folder.
#[derive(Clone, Debug)]
pub struct RunFolder(pub PathBuf);

impl RunFolder {
    pub fn in_box() -> Self {
        Self(BOX_FOLDER.into())
    }

    /// The folder, of any run, that has `links` as its subfolder of shims or of MCP shims.
    pub fn holding(links: &Path) -> Option<Self> {
        if !links.ends_with(SHIMS) && !links.ends_with(MCP_SHIMS) {
            return None;
        }
        let folder = Self(links.parent()?.to_owned());
        folder.helper().exists().then_some(folder)
    }

    /// runpen's binary, under the name that makes it the helper. Every other link leads here.
    pub fn helper(&self) -> PathBuf {
        self.0.join(HELPER)
    }

    /// In a container, the folder in which the host may offer the socket of the [handover](crate::handover).
    pub fn handover(&self) -> PathBuf {
        self.0.join("handover")
    }

    /// The folder of the shells' shims.
    pub fn shims(&self) -> PathBuf {
        self.0.join(SHIMS)
    }

    /// A link to the shell that the shim of this name stands for.
    pub fn real_shell(&self, name: &str) -> PathBuf {
        self.0.join("real").join(name)
    }

    /// The folder of the shims for MCP servers' programs.
    pub fn mcp_shims(&self) -> PathBuf {
        self.0.join(MCP_SHIMS)
    }

    /// The MCP shim for any server. Its arguments are the server's name and command line, or the
    /// command line alone as one word.
    pub fn mcp_shim(&self) -> PathBuf {
        self.mcp_shims().join(MCP_SHIM)
    }

    /// The program for an agent's pre-tool hook.
    pub fn workdir_hook(&self) -> PathBuf {
        self.mcp_shims().join(WORKDIR_HOOK)
    }

    /// The program by which ssh reaches a proxy port.
    pub fn connector(&self) -> PathBuf {
        self.mcp_shims().join(CONNECTOR)
    }

    /// The program that has the host show a login page.
    pub fn browser(&self) -> PathBuf {
        self.mcp_shims().join(BROWSER)
    }

    /// The socket that leads to the user's ssh-agent.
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

    /// The path and text of each file that [`Self::entry_hook`] leads to. Each first puts back the
    /// user's own variable and reads the user's file, so that no script or nested shell meets the hook.
    pub fn entry_files(&self) -> [(PathBuf, String); 2] {
        let hook = |variable: &str, user_file: &str| {
            format!(
                "if [[ -n ${{{DISPLACED}-}} ]]; then {variable}=${{{DISPLACED}#=}}; else unset {variable}; fi
unset {DISPLACED}
[[ ! -r {user_file} ]] || . \"{user_file}\"
\\builtin eval \"${{{ENTER}-}}\"\n"
            )
        };
        [
            (self.0.join("enter/bash"), hook("BASH_ENV", "${BASH_ENV-}")),
            (self.0.join("enter/.zshenv"), hook("ZDOTDIR", "${ZDOTDIR:-$HOME}/.zshenv")),
        ]
    }

    /// Calls `open` with a path to the shims' socket that is short enough for a socket's address.
    pub(crate) fn at_shim_socket<T>(
        &self,
        open: impl FnOnce(PathBuf) -> io::Result<T>,
    ) -> io::Result<T> {
        platform::at_socket(&self.0, "shim.socket", open)
    }

    /// The file of certificates that holds the run's CA.
    pub fn certificates(&self) -> PathBuf {
        self.0.join("ca.pem")
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn named_pipes(&self) -> PathBuf {
        self.0.join("pipes")
    }

    /// A link to the run's own terminal.
    pub(crate) fn console(&self) -> PathBuf {
        self.0.join("console")
    }
}

/// Whether `program` leads to one of the system's shells, with runpen's binary mounted over it.
fn is_covered_shell(program: &Path) -> bool {
    let name = program.canonicalize().ok().and_then(|file| Some(file.file_name()?.to_owned()));
    name.is_some_and(|name| Path::new(REAL_SHELLS).join(name).exists())
}

/// Whether `program` is a shim or an MCP shim of any run, or a link to one. A covered shell is none.
pub fn is_shim(program: &Path) -> bool {
    let links = std::iter::successors(Some(program.to_owned()), |link| {
        Some(link.parent()?.join(link.read_link().ok()?))
    });
    let inode_of = |path: &Path| rustix::fs::stat(path).ok().map(|stat| (stat.st_dev, stat.st_ino));
    links.take(MAX_LINKS).any(|link| link.ends_with(HELPER))
        || inode_of(program).is_some_and(|inode| Some(inode) == inode_of(&platform::own_binary()))
            && !is_covered_shell(program)
}

/// The real shell, if `shim` is the shim of any run.
pub fn shell_behind(shim: &Path) -> Option<PathBuf> {
    RunFolder::holding(shim.parent()?)?.real_shell(shim.file_name()?.to_str()?).read_link().ok()
}

/// A search path, less every run's folders of shims and MCP shims.
pub fn without_shims(path: &OsStr) -> OsString {
    let kept = std::env::split_paths(path).filter(|folder| RunFolder::holding(folder).is_none());
    std::env::join_paths(kept).unwrap_or_else(|_| path.to_owned())
}

/// The first program of this name on PATH that is no run's shim, or else a path that does not exist.
pub(crate) fn find_real_program(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/usr/bin".into(), "/bin".into()]);
    let is_real = |path: &PathBuf| runpen_files::is_program(path) && !is_shim(path);
    folders.map(|folder| folder.join(name)).find(is_real).unwrap_or_else(|| "/nonexistent".into())
}
