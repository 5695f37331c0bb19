//! [`Agent`], and the four traits that it is made of. A method's default is right for any program.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use runpen_dialect::{Conversation, Role, ToolCall, ToolResult};
use runpen_files::OsText;
use runpen_guest::protocol::{McpShimCall, ShellCall};
use runpen_shell::InjectionPoint;
use serde_json::Value;

use crate::arguments::script_in;
use crate::context::SetupContext;
use crate::install::Install;
use crate::profile::{AgentKind, Profile};
use crate::setup::AgentSetup;

/// The thread that steps are counted on.
pub const MAIN_THREAD: &str = "main";
pub const SUBAGENT_THREAD: &str = "subagent";
/// The thread of requests that offer no tools, such as those for titles and summaries.
pub const AUXILIARY_THREAD: &str = "auxiliary";

/// Looks up a header of a model request by its lower-case name.
pub type HeaderLookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// An agent: its [`Profile`], and its behaviour in four concerns.
pub trait Agent: Startup + ShellTool + Instructions + ModelTraffic + Sync {
    fn profile(&self) -> &Profile;

    fn name(&self) -> &'static str {
        self.profile().name
    }

    /// The name or the path of the agent's program.
    fn program(&self) -> &str {
        self.name()
    }

    fn kind(&self) -> AgentKind {
        self.profile().kind
    }

    /// Whether this is a coding agent whose ways are known.
    fn is_known(&self) -> bool {
        self.kind() == AgentKind::Known
    }
}

/// How an agent is started, and how it starts its MCP servers.
pub trait Startup {
    /// How to start the agent with the user's `args`, and what of the user's goes with it into a
    /// box. Callers want [`crate::set_up`], which adds what holds for every agent.
    fn set_up(&self, context: &SetupContext<'_>, args: &[OsString]) -> AgentSetup;

    /// Arguments that make the agent work on `prompt` with no screen, given only an API key.
    fn headless_args(&self, prompt: &str) -> Vec<String> {
        vec![prompt.to_owned()]
    }

    /// Whether these arguments bring up the agent's own screen, given a terminal.
    fn is_interactive(&self, _args: &[OsString]) -> bool {
        false
    }

    /// The argument, if any, that would hand the agent's work to a server outside the run.
    fn escaping_argument(&self, _args: &[OsString]) -> Option<&'static str> {
        None
    }

    /// Whether an MCP shim was started for a server, given that the shim was told no server's name
    /// and that its command line is in none of the settings.
    fn is_server(&self, _call: &McpShimCall) -> bool {
        false
    }
}

/// How an agent hands the model's commands to a shell.
pub trait ShellTool {
    /// The model's own command in a shell's arguments; `None` for the agent's housekeeping.
    fn command_in(&self, shell_args: &[OsText]) -> Option<OsText> {
        Some(script_or_arguments(shell_args))
    }

    /// Whether a shell is the agent's housekeeping, whatever [`Self::command_in`] finds in it.
    fn is_housekeeping(&self, _call: &ShellCall) -> bool {
        false
    }

    /// The agent's wrapper `script`, with `command` in place of the model's.
    fn with_command(&self, _script: &[u8], command: &str) -> Vec<u8> {
        command.into()
    }

    /// Where in the agent's wrapper `script` the user's shell snapshot can be injected.
    fn injection_point(&self, _script: &[u8]) -> InjectionPoint {
        InjectionPoint::Start(0)
    }

    /// Has the agent ask the run's hook before it starts a command in a directory that the model
    /// gave.
    fn check_directories(&self, _context: &SetupContext<'_>, _setup: &mut AgentSetup) {}
}

/// How an agent is told of the user's shell: for one run, or for good by `runpen setup`.
pub trait Instructions {
    /// Where the agent looks for the user's global instructions. It reads the first that exists.
    fn instruction_files(&self, _context: &SetupContext<'_>) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Adds `text` to the agent's instructions for this run, beside the user's.
    fn instruct(&self, _context: &SetupContext<'_>, _setup: &mut AgentSetup, _text: &str) {}

    /// The changes that make the agent use the shims even when it is run without runpen.
    fn install(&self, _context: &SetupContext<'_>) -> Install {
        Install::default()
    }
}

/// How to read an agent's exchanges with its model.
pub trait ModelTraffic {
    /// [`MAIN_THREAD`], or the kind of side thread that a request belongs to.
    fn thread_of(&self, _header: HeaderLookup<'_>, _conversation: &Conversation) -> String {
        MAIN_THREAD.into()
    }

    /// What the user has just said, if anything.
    fn prompt_in(&self, conversation: &Conversation) -> Option<String> {
        let from_user =
            conversation.new_messages().iter().filter(|message| message.role == Role::User);
        let mut texts = from_user.flat_map(|message| &message.texts).map(|text| text.trim());
        texts.rfind(|text| !is_agents_note(text)).map(str::to_owned)
    }

    /// The command that a tool call asks a shell to run.
    fn shell_command<'a>(&self, call: &'a ToolCall) -> Option<&'a str> {
        let tool = call.name.to_ascii_lowercase();
        if !["bash", "shell", "command", "terminal"].iter().any(|word| tool.contains(word)) {
            return None;
        }
        call.input["command"].as_str().or(call.input["cmd"].as_str())
    }

    /// All the commands that a tool call asks for, each in a shell of its own.
    fn shell_commands<'a>(&self, call: &'a ToolCall) -> Vec<&'a str> {
        self.shell_command(call).into_iter().collect()
    }

    /// The code in a tool call that may run any number of commands.
    fn code_with_commands<'a>(&self, _call: &'a ToolCall) -> Option<&'a str> {
        None
    }

    /// Whether a result says that the agent never ran the call.
    fn was_refused(&self, _result: &ToolResult) -> bool {
        false
    }

    /// Tool calls, each a name and an input, that give a fresh agent what it would remember of
    /// `history`, whose last command ended in `directory`.
    fn warm_up(&self, _history: &Conversation, _directory: Option<&Path>) -> Vec<(String, Value)> {
        Vec::new()
    }
}

/// A shell's script or, if it has none, its arguments as they would be typed.
pub(crate) fn script_or_arguments(shell_args: &[OsText]) -> OsText {
    script_in(shell_args).cloned().unwrap_or_else(|| {
        let words = shell_args.iter().map(OsText::bytes);
        OsText::from_bytes(shlex::bytes::try_join(words).unwrap_or_default())
    })
}

/// Whether a text in a user's message is a note of the agent's own. Agents put those in tags.
pub fn is_agents_note(text: &str) -> bool {
    text.starts_with('<') && text.ends_with('>')
}
