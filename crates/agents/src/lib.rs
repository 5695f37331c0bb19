//! All that is peculiar to each agent: one module apiece, behind [`Agent`].
//!
//! It reads the user's settings but writes nothing, and knows no box, proxy or store. Adding an
//! agent means one new module, and its entry in [`NAMED`].

mod claude;
mod normalise;
mod opencode;
mod program;
mod providers;
mod setup;

use std::ffi::OsString;

use runpen_dialect::{Conversation, Role, ToolCall, ToolResult};
use runpen_files::OsText;

pub use normalise::{Normaliser, Rule};
pub use setup::{
    HomeFile, Host, KeyCommand, Lasting, LoginSpec, Needed, ProviderKey, Returns, Setup, Shared,
    parse_settings,
};

/// The agents that have a command of their own.
pub static NAMED: [&dyn Agent; 2] = [&claude::Claude, &opencode::OpenCode];
/// Any program, taken for an agent.
pub static EXEC: &dyn Agent = &program::Program;

pub fn by_name(name: &str) -> Option<&'static dyn Agent> {
    NAMED.into_iter().chain([EXEC]).find(|agent| agent.name() == name)
}

/// The thread that steps are counted on.
pub const MAIN_THREAD: &str = "main";

pub trait Agent: Sync {
    /// Also the name of its program.
    fn name(&self) -> &'static str;

    /// A command that installs it.
    fn install_command(&self) -> Option<&'static str>;

    /// How to start it in a box with its prompts off, and what of the user's goes with it.
    fn set_up(&self, host: &Host<'_>, args: &[OsString]) -> Setup;

    /// Arguments that make it work on `prompt` with no screen, on an Anthropic model.
    fn headless_args(&self, prompt: &str) -> Vec<String>;

    /// Whether these arguments bring up its own screen, given a terminal.
    fn is_interactive(&self, args: &[OsString]) -> bool;

    /// The model's own command in a shell's arguments; `None` for the agent's housekeeping.
    fn command_in(&self, shell_args: &[OsText]) -> Option<OsText>;

    /// [`MAIN_THREAD`], or the kind of side thread that a request belongs to.
    fn thread_of(
        &self,
        header: &dyn Fn(&str) -> Option<String>,
        conversation: &Conversation,
    ) -> String;

    /// The command that a tool call asks a shell to run.
    fn shell_command<'a>(&self, call: &'a ToolCall) -> Option<&'a str>;

    /// Whether a result says that the agent never ran the call.
    fn was_refused(&self, result: &ToolResult) -> bool;

    /// Whether the reply at this URL shapes the agent's requests, so that a replay needs it.
    fn is_catalogue(&self, host: &str, path: &str) -> bool;

    /// What differs between two faithful runs.
    fn normalisers(&self) -> Vec<Normaliser>;

    /// The status of a reply that makes it give up at once and show the message.
    fn stop_status(&self) -> u16 {
        400
    }

    /// What the user has just said, if anything.
    fn prompt_in(&self, conversation: &Conversation) -> Option<String> {
        let said = conversation.news().iter().filter(|message| message.role == Role::User);
        // Agents put their own notes in tags.
        let mut texts = said.flat_map(|message| &message.texts).map(|text| text.trim());
        texts.rfind(|text| !(text.starts_with('<') && text.ends_with('>'))).map(str::to_owned)
    }
}

/// The script in `sh [options] -c SCRIPT`, where options may also follow `-c`.
fn script_in(shell_args: &[OsText]) -> Option<&OsText> {
    let mut has_script = false;
    let mut args = shell_args.iter();
    while let Some(arg) = args.next() {
        match arg.bytes() {
            b"--" | b"-" => return args.next().filter(|_| has_script),
            b"--rcfile" | b"--init-file" => drop(args.next()),
            [b'-', b'-', ..] => {}
            [b'-' | b'+', letters @ ..] => {
                has_script |= letters.contains(&b'c');
                if letters.ends_with(b"o") || letters.ends_with(b"O") {
                    args.next();
                }
            }
            _ => return has_script.then_some(arg),
        }
    }
    None
}

fn has_flag(args: &[OsString], flags: &[&str]) -> bool {
    let mut options = args.iter().take_while(|arg| *arg != "--").map(|arg| arg.to_string_lossy());
    options.any(|arg| flags.contains(&arg.split('=').next().unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_script_is_found_among_a_shells_options() {
        let script = |args: &[&str]| {
            let args: Vec<_> = args.iter().map(OsText::from).collect();
            script_in(&args).map(|script| script.lossy().into_owned())
        };
        for args in [
            &["-c", "ls"][..],
            &["-lc", "ls", "x"],
            &["-c", "-l", "ls"],
            &["--norc", "-eo", "pipefail", "-c", "--", "ls"],
        ] {
            assert_eq!(script(args).as_deref(), Some("ls"), "{args:?}");
        }
        assert_eq!(script(&["file.sh", "-c", "ls"]), None);
        assert_eq!(script(&["-c"]), None);
    }
}
