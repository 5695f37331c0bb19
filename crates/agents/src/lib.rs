//! All that is peculiar to each agent: one module apiece, behind [`Agent`].
//!
//! It reads the user's settings, writes nothing but a renewed login, and knows no box, proxy or
//! store. `docs/architecture.md` says how to add an agent.

mod arguments;
mod attached;
mod claude;
mod codex;
mod endpoints;
mod files;
mod forking;
mod gemini;
mod host;
mod install;
mod login;
mod mcp;
mod named;
mod normalise;
mod opencode;
mod program;
mod providers;
mod setup;
mod shell;
mod user_shell;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use runpen_dialect::{Conversation, Role, ToolCall, ToolResult};
use runpen_files::OsText;
use runpen_inbox::protocol::StandInCall;
use runpen_shell::Opening;

use self::arguments::has_flag;
pub use self::arguments::script_in;
pub use self::endpoints::{Configured, Endpoint, endpoint};
pub use self::files::{parse_file, parse_settings};
pub use self::forking::Forking;
pub use self::host::{Host, Place};
pub use self::install::{Edit, Install};
pub use self::login::{LoginSpec, unsign_identity, with_claims_of};
pub use self::mcp::Server;
pub use self::normalise::{Normaliser, Rule};
pub use self::opencode::catalogue_file;
pub use self::providers::{is_provider_variable, provider_urls};
pub use self::setup::{HomeFile, KeyCommand, Lasting, Needed, ProviderKey, Returns, Setup, Shared};

/// The agents that have a command of their own, in the order in which one is looked for.
pub static NAMED: [&dyn Agent; 4] =
    [&claude::Claude, &codex::Codex, &opencode::OpenCode, &gemini::Gemini];
/// Any program, taken for an agent.
pub static EXEC: &dyn Agent = &program::Program;
/// The user, at their own shell.
pub static SHELL: &dyn Agent = &user_shell::UserShell;
/// Whatever connects to a proxy that is held open.
pub static ATTACHED: &dyn Agent = &attached::Attached;

pub fn by_name(name: &str) -> Option<&'static dyn Agent> {
    NAMED.into_iter().chain([EXEC, SHELL, ATTACHED]).find(|agent| agent.name() == name)
}

/// The agent that a program of this name is.
pub fn by_program(name: &str) -> Option<&'static dyn Agent> {
    NAMED.into_iter().find(|agent| agent.name() == name || agent.other_programs().contains(&name))
}

/// The thread that steps are counted on.
pub const MAIN_THREAD: &str = "main";
pub const SUBAGENT_THREAD: &str = "subagent";
/// Titles, summaries and the like, which have no tools.
pub const AUXILIARY_THREAD: &str = "auxiliary";

pub trait Agent: Sync {
    /// Also the name of its program.
    fn name(&self) -> &'static str;

    /// Other names under which it is installed.
    fn other_programs(&self) -> &'static [&'static str] {
        &[]
    }

    /// A command that installs it.
    fn install_command(&self) -> Option<&'static str>;

    /// Whether it is one of [`NAMED`], whose ways are known.
    fn is_named(&self) -> bool {
        NAMED.iter().any(|it| it.name() == self.name())
    }

    /// Its files and folders in a project that can make it run code there, with spaces between.
    fn project_settings(&self) -> &'static str {
        ""
    }

    /// Those of its login pages.
    fn login_hosts(&self) -> &'static [&'static str] {
        &[]
    }

    /// The variables by which a shell can tell that it runs under this agent.
    fn signs(&self) -> &'static [&'static str] {
        &[]
    }

    /// The argument, if any, that would hand its work to a server outside the run.
    fn escaping_argument(&self, _: &[OsString]) -> Option<&'static str> {
        None
    }

    /// How to start it in the host's place, and what of the user's goes with it into a box.
    fn set_up(&self, host: &Host<'_>, args: &[OsString]) -> Setup;

    /// Arguments that make it work on `prompt` with no screen, given only a key.
    fn headless_args(&self, prompt: &str) -> Vec<String>;

    /// Arguments that let it run a command when its prompts are on and nobody is there to answer.
    fn approving_args(&self) -> &'static [&'static str] {
        &[]
    }

    /// `None` if a fork starts it just as the recording did.
    fn forking(&self) -> Option<Forking> {
        None
    }

    /// Tool calls that give a fresh agent what it would remember of `history`, whose last command
    /// ended in `directory`. Each is a name and an input.
    fn warm_up(
        &self,
        _history: &Conversation,
        _directory: Option<&Path>,
    ) -> Vec<(String, serde_json::Value)> {
        Vec::new()
    }

    /// Whether these arguments bring up its own screen, given a terminal.
    fn is_interactive(&self, args: &[OsString]) -> bool;

    /// The model's own command in a shell's arguments; `None` for the agent's housekeeping.
    fn command_in(&self, shell_args: &[OsText]) -> Option<OsText>;

    /// The script around the model's command, with another command in it.
    fn with_command(&self, _script: &[u8], command: &str) -> Vec<u8> {
        command.into()
    }

    /// Where in the script around such a command the user's shell can be let in.
    fn opening(&self, _script: &[u8]) -> Opening {
        Opening::Start(0)
    }

    /// Its shell tool's parameter for the directory, if it forgets a `cd` after each call.
    fn directory_parameter(&self) -> Option<&'static str> {
        None
    }

    /// Where it looks for the user's global instructions. It reads the first that exists.
    fn instruction_files(&self, _: &Host<'_>) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Adds `text` to its instructions for this run, beside the user's.
    fn instruct(&self, _: &Host<'_>, _: &mut Setup, _text: &str) {}

    /// Has it ask the run's hook before it starts a command in a directory that the model gave.
    fn check_directories(&self, _: &Host<'_>, _: &mut Setup) {}

    /// What makes the plain agent use the shims in the host's folder.
    fn install(&self, _: &Host<'_>) -> Install {
        Install::default()
    }

    /// [`MAIN_THREAD`], or the kind of side thread that a request belongs to.
    fn thread_of(
        &self,
        header: &dyn Fn(&str) -> Option<String>,
        conversation: &Conversation,
    ) -> String;

    /// The command that a tool call asks a shell to run.
    fn shell_command<'a>(&self, call: &'a ToolCall) -> Option<&'a str>;

    /// The code in a tool call that may run any number of commands.
    fn code_with_commands<'a>(&self, _: &'a ToolCall) -> Option<&'a str> {
        None
    }

    /// Whether a stand-in that was not told a server's name was started for one, given that its
    /// command line is none of those in the settings.
    fn is_server(&self, _: &StandInCall) -> bool {
        false
    }

    /// Whether a result says that the agent never ran the call.
    fn was_refused(&self, result: &ToolResult) -> bool;

    /// Whether the reply at this URL shapes the agent's requests, so that a replay needs it.
    fn is_catalogue(&self, host: &str, path: &str) -> bool;

    /// What it must reach besides the providers that its keys and logins are for.
    fn needed_urls(&self) -> &'static [&'static str] {
        &[]
    }

    /// What differs between two faithful runs.
    fn normalisers(&self) -> Vec<Normaliser>;

    /// The status of a reply that makes it give up at once and show the message.
    fn stop_status(&self) -> u16 {
        400
    }

    /// What the user has just said, if anything.
    fn prompt_in(&self, conversation: &Conversation) -> Option<String> {
        let said = conversation.news().iter().filter(|message| message.role == Role::User);
        let mut texts = said.flat_map(|message| &message.texts).map(|text| text.trim());
        texts.rfind(|text| !is_agents_note(text)).map(str::to_owned)
    }
}

/// Agents put their own notes in tags.
pub fn is_agents_note(text: &str) -> bool {
    text.starts_with('<') && text.ends_with('>')
}

/// How to start `agent`, and what of the user's goes with it into a box.
pub fn set_up(agent: &dyn Agent, host: &Host<'_>, args: &[OsString]) -> Setup {
    let mut setup = agent.set_up(host, args);
    if agent.is_interactive(args) {
        setup.name_desktop_features(host);
    }
    setup
}
