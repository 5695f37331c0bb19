//! `runpen shell`: the user at their own shell. It calls no model, so it gets no key.

use std::ffi::OsString;

use runpen_dialect::{Conversation, ToolCall, ToolResult};
use runpen_files::OsText;

use crate::{Agent, EXEC, Host, Normaliser, Setup};

pub struct UserShell;

impl Agent for UserShell {
    fn name(&self) -> &'static str {
        "shell"
    }

    fn install_command(&self) -> Option<&'static str> {
        None
    }

    fn set_up(&self, host: &Host<'_>, args: &[OsString]) -> Setup {
        Setup { args: args.to_vec(), shell: Some(host.program.into()), ..Setup::default() }
    }

    fn headless_args(&self, prompt: &str) -> Vec<String> {
        vec!["-c".into(), prompt.into()]
    }

    fn is_interactive(&self, args: &[OsString]) -> bool {
        args.is_empty()
    }

    fn command_in(&self, shell_args: &[OsText]) -> Option<OsText> {
        EXEC.command_in(shell_args)
    }

    fn thread_of(
        &self,
        header: &dyn Fn(&str) -> Option<String>,
        conversation: &Conversation,
    ) -> String {
        EXEC.thread_of(header, conversation)
    }

    fn shell_command<'a>(&self, _: &'a ToolCall) -> Option<&'a str> {
        None
    }

    fn was_refused(&self, _: &ToolResult) -> bool {
        false
    }

    fn is_catalogue(&self, _: &str, _: &str) -> bool {
        false
    }

    fn normalisers(&self) -> Vec<Normaliser> {
        EXEC.normalisers()
    }
}
