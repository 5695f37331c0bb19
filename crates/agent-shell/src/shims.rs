//! What a run's folder holds: the links by which runpen's binary becomes a shim, and their files.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use runpen_agents::AgentSetup;
use runpen_files::{Dir, OsText};
use runpen_guest::RunFolder;
use runpen_host::Machine;

/// The shims of one run or set-up, and the other files that the agent needs beside them.
#[derive(Clone, Default)]
pub struct Shims {
    /// The real shell behind each shim, by the shim's name.
    pub shells: BTreeMap<String, OsText>,
    /// The name of the shell that the agent uses.
    pub agent_shell: Option<String>,
    /// Whether the box's account record names the shim of the agent's shell.
    pub is_in_passwd: bool,
    /// Whether the box has the shim mounted over the system's shells.
    pub covers_shells: bool,
    /// MCP servers' programs that have an MCP shim on PATH.
    pub mcp_programs: Vec<String>,
    /// Other files for the folder: each one's path there, and its text.
    pub files: Vec<(String, OsText)>,
}

impl Shims {
    /// The shims for `shells`, and whatever else the agent's set-up asks for.
    pub fn new(mut shells: BTreeMap<String, OsText>, setup: &AgentSetup) -> Self {
        let mut agent_shell = None;
        if let Some(shell) = &setup.shell
            && let Some(name) = shell.file_name().and_then(|name| name.to_str())
        {
            shells.insert(name.into(), shell.into());
            agent_shell = Some(name.into());
        }
        Self {
            shells,
            agent_shell,
            is_in_passwd: setup.shim_in_passwd,
            covers_shells: setup.covers_shells,
            mcp_programs: setup.mcp_programs.iter().cloned().collect(),
            files: setup.run_files.iter().map(|(path, text)| (path.clone(), text.into())).collect(),
        }
    }

    /// The links in `folder`, each with its target. A `program` in the folder gets a link too, since
    /// such a program is one of the roles of runpen's binary.
    pub fn links(&self, folder: &RunFolder, program: &Path) -> Vec<(PathBuf, PathBuf)> {
        let mut roles = BTreeSet::from([
            folder.mcp_shim(),
            folder.workdir_hook(),
            folder.connector(),
            folder.browser(),
        ]);
        roles.extend(self.shells.keys().map(|name| folder.shims().join(name)));
        roles.extend(self.mcp_programs.iter().map(|name| folder.mcp_shims().join(name)));
        if program.starts_with(&folder.0) {
            roles.insert(program.to_owned());
        }
        let real_shells = self
            .shells
            .iter()
            .map(|(name, shell)| (folder.real_shell(name), shell.path().to_owned()));
        roles.into_iter().map(|link| (link, folder.helper())).chain(real_shells).collect()
    }

    /// The files in `folder`, each with its content.
    pub fn file_contents(&self, folder: &RunFolder, certificates: &str) -> Vec<(PathBuf, Vec<u8>)> {
        let agent_files =
            self.files.iter().map(|(path, text)| (folder.0.join(path), text.bytes().to_vec()));
        let entry_files = folder.entry_files().map(|(path, text)| (path, text.into()));
        agent_files
            .chain(entry_files)
            .chain([(folder.certificates(), certificates.into())])
            .collect()
    }

    /// Writes the links and the files into a folder on the host, in place of any that are there.
    pub fn write_to(
        &self,
        machine: &Machine,
        folder: &RunFolder,
        program: &Path,
        certificates: &str,
    ) -> io::Result<()> {
        let dir = Dir::open(&folder.0)?;
        let relative = |path: PathBuf| {
            path.strip_prefix(&folder.0).map(ToOwned::to_owned).map_err(io::Error::other)
        };
        let mut links = self.links(folder, program);
        links.push((folder.helper(), machine.binary.clone()));
        for (link, target) in links {
            let link = relative(link)?;
            if let Some(parent) = link.parent() {
                dir.make_dir(parent)?;
            }
            let _ = dir.remove_file(&link);
            dir.symlink(link, target.as_os_str())?;
        }
        for (path, content) in self.file_contents(folder, certificates) {
            dir.write(relative(path)?, &content, 0o600)?;
        }
        Ok(())
    }
}
