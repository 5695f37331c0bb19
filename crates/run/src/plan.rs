//! What a run is given.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use runpen_agents::Agent;
use runpen_proxy::{Gateway, HostRule};
use runpen_sandbox::{GitFolders, find_programs};
use runpen_snapshot::Patterns;
use runpen_store::{Root, Switches};

/// The host, as runpen found it.
#[derive(Clone)]
pub struct Machine {
    pub env: BTreeMap<String, OsString>,
    pub home: PathBuf,
    /// The home whose agent settings are used: the user's, except in the demo.
    pub settings_home: PathBuf,
    /// runpen's own binary.
    pub binary: PathBuf,
    /// runpen's three folders, none of which a box may see.
    pub store: PathBuf,
    pub config: PathBuf,
    pub state: PathBuf,
}

impl Machine {
    pub fn search_path(&self) -> &OsStr {
        self.env.get("PATH").map_or(OsStr::new("/usr/local/bin:/usr/bin:/bin"), OsString::as_os_str)
    }

    /// Finds a program by its absolute path, or by its name. For a shim it finds the real shell.
    pub fn find_real(&self, program: &str) -> Option<PathBuf> {
        let path = Path::new(program);
        if let Some(real) = runpen_inbox::shell_behind(path).filter(|it| it.exists()) {
            return Some(real);
        }
        let (name, folders) = match path.parent().filter(|_| program.contains('/')) {
            Some(folder) => (path.file_name()?, [folder.as_os_str(), "".as_ref()]),
            None => (program.as_ref(), [self.search_path(), "/usr/bin:/bin".as_ref()]),
        };
        let mut found = folders.into_iter().flat_map(|folders| find_programs(name, folders));
        found.find(|program| !runpen_inbox::is_stand_in(program))
    }

    pub fn own_folders(&self) -> [&PathBuf; 3] {
        [&self.store, &self.config, &self.state]
    }
}

/// One live run, resolved and checked. Every path is canonical.
pub struct Plan {
    pub agent: &'static dyn Agent,
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub cwd: PathBuf,
    pub project: PathBuf,
    /// Only if they are outside the project.
    pub git: Option<GitFolders>,
    pub added: Vec<Root>,
    pub variables: Vec<(String, OsString)>,
    pub allowed_hosts: Vec<HostRule>,
    pub patterns: Patterns,
    pub gateway: Option<Gateway>,
    /// `None` if the agent gets nothing of the user's shell.
    pub shell: Option<runpen_shell::Settings>,
    pub switches: Switches,
    pub is_recorded: bool,
    pub output: Output,
}

#[derive(PartialEq)]
pub enum Output {
    /// The agent gets runpen's standard input and output.
    Ours,
    /// Nobody is watching: it gets no input, writes to this file, and is stopped if it stalls.
    File(PathBuf),
}
