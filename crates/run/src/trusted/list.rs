//! The paths that runpen, an agent, the shell, git or ssh obeys on the host.

use std::fmt;
use std::path::PathBuf;

use runpen_agents::{KNOWN, Profiles};
use runpen_host::Machine;
use runpen_shell::SourceFinder;
use runpen_tool_settings::TOOLS;

/// Each is in the home, and zsh's may be in `$ZDOTDIR`.
const BASH_FILES: [&str; 6] =
    [".profile", ".bash_profile", ".bash_login", ".bashrc", ".bash_aliases", ".bash_logout"];
pub const ZSH_FILES: [&str; 5] = [".zshenv", ".zprofile", ".zshrc", ".zlogin", ".zlogout"];

/// All other paths outside the agents' folders, written as a shell would take them.
const OTHER_PATHS: &[(&str, Owner, Content)] = &[
    ("~/.agentbox/.env", Owner::Runpen, Content::Data),
    ("${XDG_CONFIG_HOME:-~/.config}/opencode/shell-rc.json", Owner::Shell, Content::Data),
    ("${XDG_CONFIG_HOME:-~/.config}/opencode/shell.zsh", Owner::Shell, Content::Script),
    ("${XDG_CONFIG_HOME:-~/.config}/fish/config.fish", Owner::Shell, Content::Script),
    ("${XDG_CONFIG_HOME:-~/.config}/fish/{conf.d,functions}", Owner::Shell, Content::Tree),
    ("$BASH_ENV", Owner::Shell, Content::Script),
    ("$ENV", Owner::Shell, Content::Script),
    ("${GIT_CONFIG_GLOBAL:-~/.gitconfig}", Owner::Git, Content::GitConfig),
    ("${GIT_CONFIG_SYSTEM:-/etc/gitconfig}", Owner::Git, Content::GitConfig),
    ("${XDG_CONFIG_HOME:-~/.config}/git/config", Owner::Git, Content::GitConfig),
    ("${AWS_CONFIG_FILE:-~/.aws/config}", Owner::Cloud, Content::Data),
    ("${AWS_SHARED_CREDENTIALS_FILE:-~/.aws/credentials}", Owner::Cloud, Content::Data),
    ("~/.aws/cli/alias", Owner::Cloud, Content::Data),
    ("${AZURE_CONFIG_DIR:-~/.azure}/config", Owner::Cloud, Content::Data),
    ("$GOOGLE_APPLICATION_CREDENTIALS", Owner::Cloud, Content::Data),
    (
        "${CLOUDSDK_CONFIG:-~/.config/gcloud}/application_default_credentials.json",
        Owner::Cloud,
        Content::Data,
    ),
    ("${XDG_CONFIG_HOME:-~/.config}/anthropic/active_config", Owner::Cloud, Content::Data),
    ("${XDG_CONFIG_HOME:-~/.config}/anthropic/configs", Owner::Cloud, Content::Tree),
    ("~/.ssh", Owner::Ssh, Content::Folder),
    ("~/.ssh/config", Owner::Ssh, Content::SshConfig),
    ("~/.ssh/rc", Owner::Ssh, Content::Script),
    ("~/.ssh/authorized_keys", Owner::Ssh, Content::Data),
];

/// A path that the host obeys. It need not exist.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Trusted {
    pub path: PathBuf,
    pub owner: Owner,
    pub content: Content,
}

/// Who obeys a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    Runpen,
    /// runpen runs the file for a key, or takes the key helper from the agent's file of this name.
    KeyHelper(Option<&'static str>),
    Agent(&'static str),
    /// An agent starts the file as an MCP server.
    McpServer,
    Shell,
    Git,
    Ssh,
    /// A cloud's tools, by which runpen gets credentials.
    Cloud,
    /// A package manager, whose settings say which hosts get the user's tokens.
    Tool(&'static str),
}

/// What is at a trusted path, which tells how it names other paths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Content {
    /// A file that names no other.
    Data,
    Script,
    /// JSON or TOML.
    Settings,
    /// JSON that is an agent's own state, apart from its MCP servers.
    State,
    /// Markdown, which may import other files with `@PATH`.
    Instructions,
    GitConfig,
    SshConfig,
    /// A folder of which every file, at any depth, is obeyed.
    Tree,
    /// A folder that has other things besides settings. Its entries are listed one by one, and any
    /// link directly in it counts too.
    Folder,
    /// A folder whose entries need no search.
    Location,
}

impl Owner {
    /// Whether runpen itself acts on the path, and so may do that while a box is still running.
    pub fn is_runpen(self) -> bool {
        matches!(self, Self::Runpen | Self::KeyHelper(_))
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Runpen => f.write_str("runpen's settings"),
            Self::KeyHelper(None) => f.write_str("your key helper"),
            Self::KeyHelper(Some(agent)) | Self::Agent(agent) | Self::Tool(agent) => {
                write!(f, "{agent}'s settings")
            }
            Self::McpServer => f.write_str("your MCP servers"),
            Self::Shell => f.write_str("your shell's rc"),
            Self::Git => f.write_str("your git config"),
            Self::Cloud => f.write_str("your cloud's settings"),
            Self::Ssh => f.write_str("your ssh config"),
        }
    }
}

impl Content {
    /// The content of an entry among settings, going by its name.
    pub fn by_name(name: &str) -> Self {
        match name.rsplit_once('.').map(|(_, extension)| extension) {
            Some("json" | "jsonc" | "toml") => Self::Settings,
            Some("md") => Self::Instructions,
            Some("sh" | "bash" | "zsh" | "fish") => Self::Script,
            Some("env" | "yml" | "yaml") => Self::Data,
            _ => Self::Tree,
        }
    }
}

/// The paths that are trusted whatever any file says. A folder that a variable moves is listed at
/// both places, since the user may not always set that variable.
pub fn well_known(machine: &Machine) -> Vec<Trusted> {
    let variable = |name: &str| Some(machine.env.get(name)?.to_str()?.to_owned());
    let home = &machine.settings_home;
    let expanders = [SourceFinder::new(home, &variable), SourceFinder::new(home, &|_| None)];
    let mut paths = Vec::new();
    let mut add = |word: &str, owner, content| {
        let expanded = expanders.iter().flat_map(|expander| expander.expand(word));
        let absolute = expanded.map(PathBuf::from).filter(|path| path.is_absolute());
        paths.extend(absolute.map(|path| Trusted { path, owner, content }));
    };

    for name in BASH_FILES {
        add(&format!("~/{name}"), Owner::Shell, Content::Script);
    }
    for name in ZSH_FILES {
        add(&format!("${{ZDOTDIR:-~/}}/{name}"), Owner::Shell, Content::Script);
    }
    for (word, owner, content) in OTHER_PATHS {
        add(word, *owner, *content);
    }
    for tool in TOOLS {
        for word in tool.usual_paths().filter(|word| !word.starts_with("~/.ssh")) {
            match word.strip_suffix("/*") {
                Some(folder) => add(folder, Owner::Tool(tool.name), Content::Tree),
                None => add(&word, Owner::Tool(tool.name), Content::Data),
            }
        }
    }
    let agents = KNOWN.into_iter().chain(Profiles::in_config(&machine.config).all());
    for profile in agents.map(|agent| agent.profile()) {
        let owner = Owner::Agent(profile.name);
        let settings = profile.user_settings;
        for word in settings.key_helper_files {
            add(word, Owner::KeyHelper(Some(profile.name)), Content::Settings);
        }
        for folder in settings.folders {
            add(folder, owner, Content::Folder);
            for name in settings.entries {
                add(&format!("{folder}/{name}"), owner, Content::by_name(name));
            }
        }
        for word in settings.other_paths.iter().chain(profile.system_settings) {
            let is_file_in_variable = !word.contains('/');
            let name = word.rsplit('/').next().unwrap_or_default();
            add(
                word,
                owner,
                if is_file_in_variable { Content::Settings } else { Content::by_name(name) },
            );
        }
        for word in settings.state_files {
            add(word, owner, Content::State);
        }
    }

    let of_runpen = |path: PathBuf, content| Trusted { path, owner: Owner::Runpen, content };
    let mut own = vec![
        of_runpen(machine.config.clone(), Content::Tree),
        of_runpen(machine.store.clone(), Content::Location),
        of_runpen(machine.state.clone(), Content::Location),
    ];
    for name in ["config.toml", "shell.bash", "shell.zsh"] {
        own.push(of_runpen(machine.config.join(name), Content::by_name(name)));
    }
    own.extend(paths);
    own
}
