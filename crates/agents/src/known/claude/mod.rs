//! Claude Code.

mod console;
mod credentials;
mod home;
mod keychain;
pub(super) mod managed;
mod profile;
mod run_settings;
mod servers;
mod state;
mod warm_up;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use runpen_dialect::{Conversation, ToolCall, ToolResult};
use runpen_files::OsText;
use runpen_guest::protocol::McpShimCall;
use runpen_shell::InjectionPoint;
use serde_json::Value;

use self::home::SHELL_VARIABLE;
use self::run_settings::GivenSettings;
use crate::arguments::{has_flag, script_in, values_of};
use crate::quoting::quoted;
use crate::{
    AUXILIARY_THREAD, Agent, AgentSetup, Edit, HeaderLookup, Install, Instructions, MAIN_THREAD,
    ModelTraffic, Profile, SUBAGENT_THREAD, SetupContext, ShellTool, Startup, settings,
};

pub(crate) struct Claude;

/// The variable that says what has started Claude Code. All that Claude Code starts has it too.
pub(crate) const ENTRYPOINT_VARIABLE: &str = "CLAUDE_CODE_ENTRYPOINT";

const SUBCOMMANDS: [&str; 11] = [
    "agents",
    "auth",
    "config",
    "doctor",
    "install",
    "mcp",
    "plugin",
    "plugins",
    "setup-token",
    "update",
    "upgrade",
];

/// Switches message threads, with which a request has only the newest messages. A thread ends after
/// five idle minutes, so the requests of a replay would differ from the recorded ones.
const THREADS_VARIABLE: &str = "CLAUDE_CODE_TETHER_LIVE";

// The wrapper around a command ends in `&& eval 'COMMAND' [< /dev/null] && pwd -P >| FILE`.
const BEFORE_COMMAND: &[u8] = b"&& eval ";
const AFTER_COMMAND: &[u8] = b"&& pwd -P >| ";

impl Agent for Claude {
    fn profile(&self) -> &Profile {
        &profile::PROFILE
    }
}

impl Startup for Claude {
    fn set_up(&self, context: &SetupContext<'_>, args: &[OsString]) -> AgentSetup {
        let mut args = args.to_vec();
        let mut given = GivenSettings::take_from(context, &mut args);
        let mut setup = home::gather(context, &args, &mut given.trusted);
        if let Some(url) = given.box_writable["env"]["ANTHROPIC_BASE_URL"].as_str() {
            setup.project_urls.push(url.to_owned());
        }
        if !is_subcommand(&args) {
            let file = run_settings::add_file(context, given, &mut setup);
            setup.args = vec!["--settings".into(), file.into()];
            if context.placement.skips_prompts {
                setup.args.push(flag_to_skip_prompts(&args).into());
            }
        }
        // An SDK or an editor that drives Claude Code says so, which changes the model's instructions.
        if has_flag(&args, &["--input-format"]) {
            setup.pass_variable(context, ENTRYPOINT_VARIABLE);
        }
        setup.args.extend(args);
        if context.placement.is_boxed {
            // The agent's installation is read-only in the box.
            setup.overrides.insert("DISABLE_AUTOUPDATER".into(), "1".into());
        }
        if context.variable(THREADS_VARIABLE).is_none() {
            setup.overrides.insert(THREADS_VARIABLE.into(), "0".into());
        }
        setup
    }

    fn headless_args(&self, prompt: &str) -> Vec<String> {
        vec!["-p".into(), prompt.into()]
    }

    fn is_interactive(&self, args: &[OsString]) -> bool {
        !is_subcommand(args)
            && !has_flag(args, &["-p", "--print", "-v", "--version", "-h", "--help"])
            && !has_flag(args, &["--input-format"])
    }

    fn is_server(&self, call: &McpShimCall) -> bool {
        servers::is_server(call)
    }
}

impl ShellTool for Claude {
    fn command_in(&self, shell_args: &[OsText]) -> Option<OsText> {
        let script = script_in(shell_args)?.bytes();
        find(script, AFTER_COMMAND)?;
        let start = find(script, BEFORE_COMMAND)? + BEFORE_COMMAND.len();
        shlex::bytes::Shlex::new(&script[start..]).next().map(OsText::from_bytes)
    }

    fn with_command(&self, script: &[u8], command: &str) -> Vec<u8> {
        let start = find(script, BEFORE_COMMAND);
        let end = script.windows(AFTER_COMMAND.len()).rposition(|window| window == AFTER_COMMAND);
        let Some((start, end)) = start.zip(end) else { return command.into() };
        [&script[..start], BEFORE_COMMAND, quoted(command).as_bytes(), b" ", &script[end..]]
            .concat()
    }

    /// The point is after Claude Code's own snapshot, which removes every alias.
    fn injection_point(&self, script: &[u8]) -> InjectionPoint {
        match find(script, BEFORE_COMMAND) {
            Some(at) => InjectionPoint::Within(at + "&& ".len()),
            None => InjectionPoint::Start(0),
        }
    }
}

impl Instructions for Claude {
    fn instruction_files(&self, context: &SetupContext<'_>) -> Vec<PathBuf> {
        vec![home::config_folder(context).join("CLAUDE.md")]
    }

    /// Claude Code takes only one addition to its system prompt, so the user's own goes into the
    /// same file.
    fn instruct(&self, context: &SetupContext<'_>, setup: &mut AgentSetup, text: &str) {
        const FILE_OPTION: &str = "--append-system-prompt-file";
        if is_subcommand(&setup.args) {
            return;
        }
        let mut addition = String::new();
        let mut given = values_of(&setup.args, &["--append-system-prompt", FILE_OPTION]);
        if let Some((indices, value)) = given.pop() {
            if setup.args[indices.start].to_string_lossy().starts_with(FILE_OPTION) {
                let Ok(bytes) = settings::read_bytes(context, &context.cwd.join(value)) else {
                    return;
                };
                addition += &String::from_utf8_lossy(&bytes);
            } else {
                addition += &value;
            }
            addition += "\n\n";
            setup.args.drain(indices);
        }
        addition += text;
        let file = setup.add_instructions(context, "shell.md", &addition);
        setup.args.splice(0..0, [FILE_OPTION.into(), file.into()]);
    }

    fn install(&self, context: &SetupContext<'_>) -> Install {
        let mut install = Install::default();
        let file = home::config_folder(context).join("settings.json");
        let user_settings = settings::read(context, &file).unwrap_or_default();
        let in_settings = user_settings["env"][SHELL_VARIABLE].as_str().map(str::to_owned);
        let configured = in_settings.or(context.variable(SHELL_VARIABLE));
        if let Some(shim) = home::choose_shell(context, configured, &mut install.setup) {
            install.edit(&file, Edit::Set(&["env", SHELL_VARIABLE], shim.to_string_lossy().into()));
        }
        install
    }
}

impl ModelTraffic for Claude {
    fn thread_of(&self, header: HeaderLookup<'_>, conversation: &Conversation) -> String {
        if let Some(class) = header("x-claude-code-request-class") {
            return class;
        }
        match header("x-claude-code-agent-id") {
            Some(_) => SUBAGENT_THREAD.into(),
            None if conversation.tools.is_empty() => AUXILIARY_THREAD.into(),
            None => MAIN_THREAD.into(),
        }
    }

    fn shell_command<'a>(&self, call: &'a ToolCall) -> Option<&'a str> {
        match call.name.as_str() {
            "Bash" => call.input["command"].as_str(),
            _ => None,
        }
    }

    /// The result of a command that ran and failed always gives its status.
    fn was_refused(&self, result: &ToolResult) -> bool {
        result.is_error && !result.text.starts_with("Exit code")
    }

    fn warm_up(&self, history: &Conversation, directory: Option<&Path>) -> Vec<(String, Value)> {
        warm_up::calls(history, directory)
    }
}

fn is_subcommand(args: &[OsString]) -> bool {
    args.first().is_some_and(|first| SUBCOMMANDS.iter().any(|name| first == name))
}

/// A user who asks for a mode, such as planning, starts in that mode.
fn flag_to_skip_prompts(args: &[OsString]) -> &'static str {
    if has_flag(args, &["--permission-mode"]) {
        "--allow-dangerously-skip-permissions"
    } else {
        "--dangerously-skip-permissions"
    }
}

fn find(text: &[u8], part: &[u8]) -> Option<usize> {
    text.windows(part.len()).position(|window| window == part)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_models_command_is_taken_out_of_the_wrapper() {
        let command = |script: &str| {
            Claude
                .command_in(&["-c".into(), script.into()])
                .map(|command| command.lossy().into_owned())
        };
        let wrapped = r#"source /s || true && { \builtin 'eval' x; } && eval 'echo '"'"'a'"'"' && eval b # c' < /dev/null && pwd -P >| /tmp/cwd"#;
        assert_eq!(command(wrapped).as_deref(), Some("echo 'a' && eval b # c"));
        assert_eq!(command("true && eval ls && pwd -P >| /tmp/cwd").as_deref(), Some("ls"));
        assert_eq!(command("source /s && env"), None);
    }
}
