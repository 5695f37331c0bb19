//! Any program: every model call is a step, and every shell that it starts is a command.

use std::ffi::OsString;

use runpen_dialect::{Conversation, ToolCall, ToolResult};
use runpen_files::OsText;

use crate::normalise::common_and;
use crate::providers::PROVIDERS;
use crate::{Agent, Host, MAIN_THREAD, Normaliser, Setup, script_in};

pub struct Program;

impl Agent for Program {
    fn name(&self) -> &'static str {
        "exec"
    }

    fn install_command(&self) -> Option<&'static str> {
        None
    }

    fn set_up(&self, host: &Host<'_>, args: &[OsString]) -> Setup {
        let mut setup = Setup { args: args.to_vec(), shims_on_path: true, ..Setup::default() };
        PROVIDERS.iter().for_each(|provider| provider.pass_on(host, &mut setup));
        let shim = setup.choose_shell(host, [host.text("SHELL")], |_| true, &["bash", "sh"]);
        setup.overrides.extend(shim.map(|shim| ("SHELL".into(), shim.into())));
        setup
    }

    fn headless_args(&self, prompt: &str) -> Vec<String> {
        vec![prompt.to_owned()]
    }

    fn is_interactive(&self, _: &[OsString]) -> bool {
        false
    }

    fn command_in(&self, shell_args: &[OsText]) -> Option<OsText> {
        let as_typed = || {
            let words: Vec<_> = shell_args.iter().map(OsText::bytes).collect();
            OsText::from_bytes(shlex::bytes::try_join(words).unwrap_or_default())
        };
        Some(script_in(shell_args).cloned().unwrap_or_else(as_typed))
    }

    fn thread_of(&self, _: &dyn Fn(&str) -> Option<String>, _: &Conversation) -> String {
        MAIN_THREAD.into()
    }

    fn shell_command<'a>(&self, call: &'a ToolCall) -> Option<&'a str> {
        let name = call.name.to_ascii_lowercase();
        let is_shell =
            ["bash", "shell", "command", "terminal"].iter().any(|word| name.contains(word));
        call.input["command"].as_str().or(call.input["cmd"].as_str()).filter(|_| is_shell)
    }

    fn was_refused(&self, _: &ToolResult) -> bool {
        false
    }

    fn is_catalogue(&self, _: &str, path: &str) -> bool {
        path.contains("/v1/models")
            || path.contains("/v1beta/models")
            || path.ends_with("/count_tokens")
    }

    fn normalisers(&self) -> Vec<Normaliser> {
        common_and([])
    }
}
