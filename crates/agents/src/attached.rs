//! An agent that runpen did not start. It may be any of them, so each request is read as its sender's.

use std::ffi::OsString;

use runpen_dialect::{Conversation, ToolCall, ToolResult};
use runpen_files::OsText;

use crate::{Agent, EXEC, Host, NAMED, Normaliser, Setup};

pub struct Attached;

impl Agent for Attached {
    fn name(&self) -> &'static str {
        "attach"
    }

    fn install_command(&self) -> Option<&'static str> {
        None
    }

    /// Only so that the user's keys and providers are known.
    fn set_up(&self, host: &Host<'_>, args: &[OsString]) -> Setup {
        EXEC.set_up(host, args)
    }

    fn headless_args(&self, _: &str) -> Vec<String> {
        Vec::new()
    }

    fn is_interactive(&self, _: &[OsString]) -> bool {
        false
    }

    fn command_in(&self, _: &[OsText]) -> Option<OsText> {
        None
    }

    fn thread_of(
        &self,
        header: &dyn Fn(&str) -> Option<String>,
        conversation: &Conversation,
    ) -> String {
        let sender = header("user-agent").unwrap_or_default().to_ascii_lowercase();
        let agent = NAMED.into_iter().find(|agent| sender.starts_with(agent.name()));
        agent.unwrap_or(EXEC).thread_of(header, conversation)
    }

    fn shell_command<'a>(&self, call: &'a ToolCall) -> Option<&'a str> {
        EXEC.shell_command(call)
    }

    fn code_with_commands<'a>(&self, call: &'a ToolCall) -> Option<&'a str> {
        NAMED.into_iter().find_map(|agent| agent.code_with_commands(call))
    }

    fn was_refused(&self, _: &ToolResult) -> bool {
        false
    }

    fn is_catalogue(&self, host: &str, path: &str) -> bool {
        NAMED.into_iter().chain([EXEC]).any(|agent| agent.is_catalogue(host, path))
    }

    fn normalisers(&self) -> Vec<Normaliser> {
        NAMED.into_iter().flat_map(Agent::normalisers).collect()
    }
}
