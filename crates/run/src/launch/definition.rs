//! [`Launch`]: how the agent is started, as a run works with it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use runpen_agent_shell::Shims;
use runpen_agents::Agent;
use runpen_checkpoint::{Patterns, Rules};
use runpen_dialect::Dialect;
use runpen_files::OsText;
use runpen_guest::BOX_FOLDER;
use runpen_proxy::BaseUrl;
use runpen_secrets::Masker;
use runpen_store::{
    Destination, ForkVariant, HostSetup, Import, KnownServer, Loopback, ProtectedPaths, Root,
    RootKind, Stdin, StoredBranch, StoredImage, Switches,
};

/// How the agent is started, and what it finds around it. It may hold secrets, so it cannot be
/// serialised: [`Launch::to_stored`] makes the masked form that a record keeps.
#[derive(Clone)]
pub struct Launch {
    pub agent: &'static dyn Agent,
    pub program: LaunchProgram,
    pub folders: Folders,
    pub env: Environment,
    pub shims: Shims,
    pub named: NamedInSettings,
    pub network: LaunchNetwork,
    pub terminal: TerminalUse,
    /// `None` for `attach`, and for a run of version 0.1.0.
    pub host_setup: Option<HostSetup>,
    /// The container's image, if the box is one.
    pub image: Option<StoredImage>,
    pub switches: Switches,
    pub lineage: Lineage,
}

/// The program that is started, with its arguments.
#[derive(Clone)]
pub struct LaunchProgram {
    pub path: PathBuf,
    /// The arguments as the user gave them.
    pub user_args: Vec<OsText>,
    /// The arguments that the program gets: the user's, and runpen's.
    pub args: Vec<OsText>,
    pub cwd: PathBuf,
    /// Where the agent starts a command that names no directory, if that is known.
    pub command_cwd: Option<OsText>,
    /// A script for `sh` that runs before the program.
    pub prelude: Option<String>,
    pub umask: u32,
}

/// The folders that the agent finds in its box.
#[derive(Clone)]
pub struct Folders {
    pub home: PathBuf,
    /// The project comes first.
    pub roots: Vec<Root>,
    /// Where in the [`RootKind::Git`] root the project's own HEAD and index are.
    pub own_git_folder: OsText,
    /// The permissions of the project's folder.
    pub project_mode: u32,
    /// What checkpoints include and exclude beyond the usual.
    pub patterns: Patterns,
    /// Plugins, tools and certificates: where each is on the host, and in the box.
    pub read_only_mounts: Vec<(OsText, OsText)>,
    /// What the box cannot change in its writable roots.
    pub protected: ProtectedPaths,
    /// Folders that only this project's boxes have: each one's name, and its path in the box.
    pub persistent_dirs: Vec<(String, OsText)>,
}

/// The variables of the agent and of its commands.
#[derive(Clone, Default)]
pub struct Environment {
    /// The agent's variables.
    pub agent: BTreeMap<String, OsText>,
    /// What the shim sets each of these variables back to for a command. `None` unsets it.
    pub commands: BTreeMap<String, Option<OsText>>,
    /// What the user's rc adds to PATH, and its variables that say where tools are.
    pub rc: BTreeMap<String, OsText>,
    /// The variables that the project's `.env` must not set. `None` if that file is not read.
    pub dot_env_except: Option<Vec<String>>,
}

/// What the agent's settings name to be run.
#[derive(Clone, Default)]
pub struct NamedInSettings {
    pub mcp_servers: Vec<KnownServer>,
    pub programs: Vec<OsText>,
    /// The files and folders that the `programs` need.
    pub packages: Vec<OsText>,
}

/// How the agent reaches the network.
#[derive(Clone)]
pub struct LaunchNetwork {
    /// Where a request goes that names no destination.
    pub gateway: Option<String>,
    /// Ports of the host's loopback that the box reaches at the same address.
    pub loopback: Vec<Loopback>,
    /// If the box has the host's network, the port on it of the agent's proxy.
    pub host_proxy_port: Option<u16>,
    /// The run has `--net model`, which its forks keep.
    pub reaches_only_model: bool,
    /// runpen knows of a key or a login for the agent.
    pub has_credentials: bool,
}

/// How the agent's input and output are connected.
#[derive(Clone, Copy)]
pub struct TerminalUse {
    pub stdin: Stdin,
    /// Whether standard output, and standard error, are terminals.
    pub outputs_on_terminal: [bool; 2],
    /// The agent shows its own screen and is typed into.
    pub is_interactive: bool,
}

/// What a run goes on from.
#[derive(Clone, Default)]
pub struct Lineage {
    /// The run that this one replays or forks.
    pub parent: Option<String>,
    pub fork: Option<ForkPoint>,
    /// The branch whose copy the run works on. A replay or a fork takes its dependencies from there.
    pub branch: Option<StoredBranch>,
    /// The run whose conversation a live run goes on with.
    pub continues: Option<String>,
    /// Where the parent, or a run before it, was imported from.
    pub imported: Option<Import>,
}

/// What is done to the requests of an agent that goes on from a step of its parent.
#[derive(Clone)]
pub struct ForkPoint {
    pub step: u32,
    pub dialect: Dialect,
    /// That step's request as JSON, with the user's new prompt. It is masked already.
    pub history: Vec<u8>,
    /// The prompt that the agent is started with, if that is none of the user's.
    pub marker: Option<String>,
    /// Where the parent's last command ended, unless that is where the agent starts.
    pub directory: Option<OsText>,
    /// A model in place of the one that the agent asks its own provider for.
    pub model: Option<String>,
    /// A provider in place of the agent's own.
    pub destination: Option<Destination>,
    /// Whether the agent's first prompt follows the history, and is not replaced by it.
    pub adds_prompt: bool,
    /// The user's `--prompt`, which `history` has too.
    pub prompt: Option<String>,
    /// A name that the forks of one `runpen compare` share.
    pub comparison: Option<String>,
    pub variant: Option<ForkVariant>,
}

impl Launch {
    /// Whether the program comes with the box or its roots, and so is not looked for on the host.
    pub fn brings_own_program(&self) -> bool {
        let program = &self.program.path;
        program.starts_with(BOX_FOLDER)
            || self.folders.writable_paths().iter().any(|root| program.starts_with(root))
    }

    /// The writable roots, each with the path at which the host has today's files of it.
    pub fn roots_on_host(&self) -> Vec<Root> {
        let mut roots: Vec<_> = self.folders.writable_roots().cloned().collect();
        if let Some(branch) = self.lineage.branch.as_ref().filter(|branch| branch.exists()) {
            branch.relocate(&mut roots);
        }
        roots
    }

    /// Whether the box is a pod, on another machine.
    pub fn is_in_pod(&self) -> bool {
        self.image.as_ref().is_some_and(|image| image.engine == runpen_pod::ENGINE)
    }

    /// Whether runpen may add lines about the box to the output of a command.
    pub fn tells_model(&self) -> bool {
        self.host_setup.as_ref().is_some_and(|setup| setup.tells_model)
    }

    /// Where a request goes that names no destination.
    pub fn gateway_url(&self) -> Option<BaseUrl> {
        self.network.gateway.as_ref()?.parse().ok()
    }

    /// Masks each text that the user's settings or arguments can reach. Paths stay, since they must
    /// still lead somewhere.
    pub fn mask(&mut self, masker: &Masker) {
        // These patterns have no `..`, so a new field does not compile until it has been decided on.
        let LaunchProgram { user_args, args, prelude, path: _, cwd: _, command_cwd: _, umask: _ } =
            &mut self.program;
        let Environment { agent, commands, rc, dot_env_except: _ } = &mut self.env;
        let arguments = user_args.iter_mut().chain(args);
        let variables =
            agent.values_mut().chain(commands.values_mut().flatten()).chain(rc.values_mut());
        let files = self.shims.files.iter_mut().map(|(_, text)| text);
        let of_direnv = self.host_setup.iter_mut().flat_map(|setup| &mut setup.direnv_variables);
        let variables = variables.chain(of_direnv.map(|(_, value)| value));
        for text in arguments.chain(variables).chain(files) {
            *text = OsText::from_bytes(masker.mask(text.bytes()));
        }

        let mut texts: Vec<&mut String> =
            prelude.iter_mut().chain(&mut self.network.gateway).collect();
        for KnownServer { name: _, command, url } in &mut self.named.mcp_servers {
            texts.extend(command.iter_mut().chain(url));
        }
        if let Some(fork) = &mut self.lineage.fork {
            let ForkPoint {
                history,
                marker,
                model,
                destination,
                step: _,
                dialect: _,
                directory: _,
                adds_prompt: _,
                prompt,
                comparison: _,
                variant: _,
            } = fork;
            *history = masker.mask(history).into_owned();
            texts.extend(marker.iter_mut().chain(model).chain(prompt));
            if let Some(Destination { url, model, provider: _, dialect: _, max_tokens: _ }) =
                destination
            {
                texts.extend([url, model]);
            }
        }
        for text in texts {
            *text = masker.mask_text(text);
        }
    }
}

impl LaunchNetwork {
    /// Sends the requests that name no destination to the gateway that the user has `today`. If they
    /// have none, the recorded one still gives those requests a URL, and the proxy sends nothing there.
    pub fn use_gateway_of(&mut self, today: &Self) {
        if today.gateway.is_some() {
            self.gateway.clone_from(&today.gateway);
        }
    }
}

impl Folders {
    pub fn project(&self) -> &Path {
        self.roots.first().map_or(Path::new(""), |root| root.path.path())
    }

    /// The roots that the box can write and that checkpoints cover, in the checkpoints' order.
    pub fn writable_roots(&self) -> impl Iterator<Item = &Root> {
        self.roots.iter().filter(|root| root.kind != RootKind::ReadOnly)
    }

    pub fn writable_paths(&self) -> Vec<&Path> {
        self.writable_roots().map(|root| root.path.path()).collect()
    }

    /// The project's git folder, if that is a root of its own, as for a linked worktree.
    pub fn git_root(&self) -> Option<&Path> {
        self.roots.iter().find(|root| root.kind == RootKind::Git).map(|root| root.path.path())
    }

    /// The git folder that the project shares with other worktrees, if it is a linked one.
    pub fn shared_repository(&self) -> Option<&Path> {
        self.git_root().filter(|_| self.own_git_folder.path().starts_with("worktrees"))
    }

    /// What checkpoints cover of `root`. `git_files` is where the host has the git root's files.
    pub fn checkpoint_rules(&self, root: &Root, git_files: Option<&Path>) -> Rules {
        let index_folder = git_files.map(|git| git.join(self.own_git_folder.path()));
        Rules::for_root(root.kind, &self.patterns, index_folder.as_deref())
    }
}
