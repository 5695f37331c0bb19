//! How a run was started, as its first event stores it. These types are the stored format: add to
//! them, never rename. A `serde(rename)` is the name on disk, kept so that old records open.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;

use runpen_dialect::Dialect;
use runpen_files::OsText;
use serde::{Deserialize, Serialize};

use crate::hash::Hash;
use crate::host_setup::HostSetup;

/// All that is needed to start the agent again as it was started, but always in a box.
///
/// This is only the stored format, and no working state: it is masked, so that it holds no secret,
/// written once at the start of the run, and never changed afterwards.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredLaunch {
    pub agent: String,
    /// The text of the agent's TOML profile, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    pub program: OsText,
    /// The arguments, as the user gave them.
    pub args: Vec<OsText>,
    /// What the program was given: the user's arguments, and runpen's.
    pub full_args: Vec<OsText>,
    pub cwd: OsText,
    /// Where the agent starts a command that names no directory, if that is known.
    #[serde(rename = "start")]
    pub command_cwd: Option<OsText>,
    pub home: OsText,
    /// The folders that the box mounts. The project comes first.
    pub roots: Vec<Root>,
    /// Where in the [`RootKind::Git`] root the project's own HEAD and index are.
    pub own_git_folder: OsText,
    /// The agent's variables.
    pub env: BTreeMap<String, OsText>,
    /// The value that the shim sets each of these variables back to for a command; `None` unsets it.
    pub command_env: BTreeMap<String, Option<OsText>>,
    /// The real shell behind each shim.
    pub shells: BTreeMap<String, OsText>,
    /// Which of the `shells` the agent uses.
    pub agent_shell: Option<String>,
    /// Whether the account record in the box names the shim of `agent_shell`.
    pub shim_in_passwd: bool,
    /// Whether the shim is mounted over the system's shells.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub covers_shells: bool,
    /// What the user's rc adds to PATH, and the rc's variables that say where tools are.
    pub rc_env: BTreeMap<String, OsText>,
    /// Files in the run's folder: each one's path there, and its text.
    pub run_files: Vec<(String, OsText)>,
    /// A script for `sh` that runs before the program.
    pub prelude: Option<String>,
    /// The MCP servers in the agent's settings.
    pub servers: Vec<KnownServer>,
    /// The MCP servers' programs that have an MCP shim on PATH.
    #[serde(rename = "caught_on_path")]
    pub mcp_programs: Vec<String>,
    /// Programs that the user's settings name.
    pub programs: Vec<OsText>,
    /// The files and folders that the `programs` need.
    pub packages: Vec<OsText>,
    /// Where a request goes that names no destination.
    pub gateway: Option<String>,
    pub switches: Switches,
    pub umask: u32,
    /// The permission bits of the project's folder.
    pub project_mode: u32,
    /// Whether runpen knew of a key or a login for the agent.
    pub has_credentials: bool,
    pub stdin: Stdin,
    /// Whether standard output and error were terminals.
    pub on_terminal: [bool; 2],
    /// Whether the agent showed its own screen and was typed into.
    pub interactive: bool,
    /// Origins on the host's loopback that the box reaches at the same address.
    pub loopback: Vec<Loopback>,
    /// Patterns of the files that checkpoints take besides the usual ones.
    pub include: Vec<String>,
    /// Patterns of the files that checkpoints leave out.
    pub exclude: Vec<String>,
    /// The agent's home at the start.
    pub home_tree: Option<Hash>,
    /// Folders of the home that persistent state was mounted over, and what the run needed of each.
    pub state_trees: Vec<(OsText, Hash)>,
    /// Plugins, tools and certificates that are not stored: where each is on the host, and in the box.
    #[serde(rename = "lent")]
    pub read_only_mounts: Vec<(OsText, OsText)>,
    #[serde(default, skip_serializing_if = "ProtectedPaths::is_empty")]
    pub protected: ProtectedPaths,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_setup: Option<HostSetup>,
    /// The image, if the box was a container.
    pub container: Option<StoredImage>,
    /// Persistent folders of the project's boxes: each one's name, and its path in the box.
    #[serde(rename = "own_folders")]
    pub persistent_dirs: Vec<(String, OsText)>,
    /// The variables that the project's `.env` must not set. `None` if the file is not read.
    pub dot_env_except: Option<Vec<String>>,
    /// Where the box had the host's network, the number of the agent's proxy port.
    #[serde(rename = "open_door")]
    pub host_proxy_port: Option<u16>,
    /// The run that this one went on from, on a private copy.
    pub parent: Option<String>,
    pub fork: Option<Fork>,
    /// The branch on which the run worked. A fork keeps its parent's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<StoredBranch>,
    /// The run whose conversation runpen had this one go on with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continues: Option<String>,
    /// Whether the run had `--net model`, which its forks keep.
    pub reaches_only_model: bool,
    /// Where the run, or a run that it went on from, came from. All else here is then untrusted.
    pub imported: Option<Import>,
}

impl StoredLaunch {
    /// The program's file name and the user's arguments, each quoted for a shell.
    pub fn command_line(&self) -> String {
        let program = self.program.path().file_name().unwrap_or_default();
        let args = self.args.iter().map(|arg| &*arg.0);
        let words: Vec<_> = std::iter::once(program).chain(args).map(quoted).collect();
        words.join(" ")
    }

    /// The folder that has the project's own HEAD and index, if that is outside the project.
    pub fn index_folder(&self) -> Option<PathBuf> {
        let git = self.roots.iter().find(|root| root.kind == RootKind::Git)?;
        Some(git.path.path().join(self.own_git_folder.path()))
    }

    /// The roots that the box can write and checkpoints cover, in the checkpoints' order.
    pub fn covered_roots(&self) -> impl Iterator<Item = &Root> {
        self.roots.iter().filter(|root| root.kind != RootKind::ReadOnly)
    }
}

/// Quotes one word for a shell. A word that has a NUL cannot be quoted, and stays as it is.
fn quoted(word: &OsStr) -> String {
    let text = word.to_string_lossy();
    shlex::try_quote(&text).map_or_else(|_| text.to_string(), |word| word.into_owned())
}

/// A lasting private copy of the project, which the box has at the project's own path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredBranch {
    pub name: String,
    /// Where the host has the copy of each of the first roots. Added folders are not copied.
    pub copies: Vec<OsText>,
}

impl StoredBranch {
    /// Gives each of `roots` that has a copy the path of that copy.
    pub fn relocate(&self, roots: &mut [Root]) {
        for (root, copy) in roots.iter_mut().zip(&self.copies) {
            root.path = copy.clone();
        }
    }

    /// Whether the branch has not been removed.
    pub fn exists(&self) -> bool {
        self.folder().is_some_and(std::path::Path::exists)
    }

    /// The branch's own folder, two above its copies.
    pub fn folder(&self) -> Option<&std::path::Path> {
        self.copies.first()?.path().ancestors().nth(2)
    }
}

/// The paths in the writable roots that the box cannot change, since the host obeys them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProtectedPaths {
    pub read_only: Vec<OsText>,
    /// Folders that stay writable but cannot be renamed, besides those above a read-only path.
    pub pinned: Vec<OsText>,
}

impl ProtectedPaths {
    pub fn is_empty(&self) -> bool {
        self.read_only.is_empty() && self.pinned.is_empty()
    }
}

/// What an imported run was read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Import {
    Bundle,
    OrcaReplay,
}

/// What is done to the requests of an agent that goes on from a step of its parent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fork {
    pub step: u32,
    pub dialect: Dialect,
    /// That step's request, with the user's new prompt and the outlines by which its conversation
    /// is found again.
    pub history: Hash,
    /// The prompt that the agent was started with, if that is none of the user's.
    pub marker: Option<String>,
    /// Where the parent's last command ended, unless that is where the agent starts.
    pub directory: Option<OsText>,
    /// The model to use in place of the one that the agent asks its own provider for.
    pub model: Option<String>,
    pub destination: Option<Destination>,
    /// Whether the agent's first prompt follows the history, as in a resumed conversation. In a fork
    /// the history takes its place.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adds_prompt: bool,
    /// The user's `--prompt`, which `history` has too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    /// A name that the forks of one `runpen compare` share.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comparison: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<ForkVariant>,
}

/// What a fork has in place of its parent's. Its agent's own notes to the model, which hold the
/// project's instructions, then replace those in the history.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ForkVariant {
    /// The paths of `--with`, relative to the project.
    pub files: Vec<OsText>,
    /// Whether `--agent` named another program.
    pub has_other_agent: bool,
}

/// Another provider than the agent's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Destination {
    pub provider: String,
    /// The provider's URL, up to its version segment.
    pub url: String,
    pub dialect: Dialect,
    pub model: String,
    pub max_tokens: Option<u64>,
}

/// The image of a container, and the engine that ran it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredImage {
    pub engine: String,
    pub name: String,
    pub id: String,
}

/// The parts of a run that the user switched off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Switches {
    pub no_box: bool,
    pub no_shell: bool,
    pub no_fs: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_journal: bool,
}

/// An MCP server in the agent's settings.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KnownServer {
    pub name: String,
    /// The command line, which is empty for a server that is reached over HTTP.
    pub command: Vec<String>,
    pub url: Option<String>,
}

/// A folder of the user's that the box mounts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Root {
    pub path: OsText,
    pub kind: RootKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RootKind {
    Project,
    /// The git folder of a linked worktree or a submodule.
    Git,
    /// A further folder that the user made writable.
    Added,
    /// Mounted, but neither writable nor checkpointed.
    ReadOnly,
}

/// What the agent's standard input was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stdin {
    #[default]
    Null,
    Stream,
    Terminal,
}

/// An origin on the host's loopback.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loopback {
    pub host: String,
    pub port: u16,
    /// Whether the origin is a provider, whose traffic is opened and recorded.
    pub provider: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_line_has_the_programs_name_and_the_users_arguments_quoted() {
        let cases: [(&[&[u8]], &str); 5] = [
            (&[], "claude"),
            (&[b"-p", b"fix the bug"], "claude -p 'fix the bug'"),
            (&[b"", b"$HOME", b"it's"], r#"claude '' '$HOME' "it's""#),
            (&[b"not \xff UTF-8"], "claude 'not \u{fffd} UTF-8'"),
            (&[b"nul \0"], "claude nul \0"),
        ];
        for (args, expected) in cases {
            let launch = StoredLaunch {
                program: "/usr/bin/claude".into(),
                args: args.iter().map(|arg| OsText::from_bytes(*arg)).collect(),
                full_args: vec!["--added-by-runpen".into()],
                ..StoredLaunch::default()
            };
            assert_eq!(launch.command_line(), expected);
        }
    }
}
