//! What a run is given.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use runpen_agents::Agent;
use runpen_files::find_programs;
use runpen_proxy::{Gateway, HostRule};
use runpen_sandbox::{GitFolders, HostGit};
use runpen_snapshot::Patterns;
use runpen_store::{Root, Switches};

use crate::{Container, Port};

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

    /// The first program of this name on PATH that no box could have written.
    pub fn find_trusted(&self, name: &str, writable: &[&Path]) -> Option<PathBuf> {
        find_programs(name.as_ref(), self.search_path())
            .find(|it| !runpen_files::passes_through(it, writable))
    }

    pub(crate) fn git(&self, writable: &[&Path]) -> Option<HostGit> {
        let names = [
            "HOME",
            "XDG_CONFIG_HOME",
            "GIT_CONFIG_GLOBAL",
            "GIT_CONFIG_SYSTEM",
            "GIT_CONFIG_NOSYSTEM",
        ];
        let env = names
            .into_iter()
            .filter_map(|name| Some((name, self.env.get(name)?.clone())))
            .collect();
        Some(HostGit { program: self.find_trusted("git", writable)?, env })
    }

    /// The file of variables for every run: runpen's own, or else AgentBox's.
    pub fn global_dot_env(&self) -> Option<PathBuf> {
        [self.config.join(".env"), self.home.join(".agentbox/.env")]
            .into_iter()
            .find(|it| it.exists())
    }

    /// Holds the key that boxes have.
    pub fn ssh_folder(&self) -> PathBuf {
        self.config.join("ssh")
    }

    pub fn own_folders(&self) -> [&PathBuf; 3] {
        [&self.store, &self.config, &self.state]
    }
}

/// One live run, resolved and checked. Every path is canonical.
#[derive(Clone)]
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
    /// `None` for bubblewrap, or for no box.
    pub container: Option<Container>,
    pub is_admin: bool,
    pub net: Net,
    pub ports: Vec<Port>,
    /// The socket of the user's, if the box may use it.
    pub ssh_agent: Option<PathBuf>,
    /// Their token is among the variables.
    pub lends_github: bool,
    /// The variables that the project's `.env` must not set. `None` if it is not read.
    pub dot_env_except: Option<Vec<String>>,
}

impl Plan {
    /// A recorded run in bubblewrap, with no option and nothing of the user's shell.
    pub fn plain(
        agent: &'static dyn Agent,
        program: PathBuf,
        args: Vec<OsString>,
        project: &Path,
    ) -> Self {
        Self {
            agent,
            program,
            args,
            cwd: project.into(),
            project: project.into(),
            git: None,
            added: Vec::new(),
            variables: Vec::new(),
            allowed_hosts: Vec::new(),
            patterns: Patterns::default(),
            gateway: None,
            shell: None,
            switches: Switches::default(),
            is_recorded: true,
            output: Output::Ours,
            container: None,
            is_admin: false,
            net: Net::default(),
            ports: Vec::new(),
            ssh_agent: None,
            lends_github: false,
            dot_env_except: None,
        }
    }
}

/// What a box may reach without it being named.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Net {
    #[default]
    Public,
    /// Only what the agent needs.
    Model,
    /// All that the host can.
    Host,
}

impl std::str::FromStr for Net {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde::Deserialize::deserialize(serde::de::value::StrDeserializer::new(text))
    }
}

#[derive(Clone, PartialEq)]
pub enum Output {
    /// The agent gets runpen's standard input and output.
    Ours,
    /// Nobody is watching: it gets no input, writes to this file, and is stopped if it stalls.
    File(PathBuf),
}
