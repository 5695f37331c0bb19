//! Codex.

mod arguments;
mod clouds;
mod config;
mod credentials;
mod home;
pub(super) mod managed;
mod profile;
mod servers;

use std::ffi::OsString;
use std::path::PathBuf;

use runpen_dialect::{Conversation, ToolCall, ToolResult};
use runpen_files::OsText;
use runpen_shell::{Family, InjectionPoint};
use serde_json::Value;

use crate::arguments::{has_flag, script_in};
use crate::{
    AUXILIARY_THREAD, Agent, AgentSetup, Edit, HeaderLookup, Install, Instructions, MAIN_THREAD,
    ModelTraffic, Profile, SUBAGENT_THREAD, SetupContext, ShellTool, Startup, settings,
};

pub(super) struct Codex;

/// Where Codex's config sets, for its commands, each variable that the shells' hooks use.
const HOOK_SETTINGS: [&[&str; 3]; 3] = [
    &["shell_environment_policy", "set", "BASH_ENV"],
    &["shell_environment_policy", "set", "ZDOTDIR"],
    &["shell_environment_policy", "set", "SHLVL"],
];
/// The start of a wrapper's last line, which is `exec 'SHELL' -c 'COMMAND'`.
const EXEC_LINE: &str = "\nexec '";

impl Agent for Codex {
    fn profile(&self) -> &Profile {
        &profile::PROFILE
    }
}

impl Startup for Codex {
    fn set_up(&self, context: &SetupContext<'_>, args: &[OsString]) -> AgentSetup {
        let (mut setup, mut config_overrides) = home::gather(context, args);
        choose_shell(context, &mut setup);
        setup.shims_on_path = true;
        setup.shim_in_passwd = true;
        setup.may_work_elsewhere = has_flag(args, &["-C", "--cd", "--worktree"]);
        if !context.placement.is_boxed {
            setup.hook_shells(context);
            // The user's config may give commands other hooks, such as those of `runpen setup`.
            for [policy, set, name] in HOOK_SETTINGS {
                if let Some(value) = setup.overrides.get(*name).and_then(|value| value.to_str()) {
                    let value = toml::Value::from(value);
                    config_overrides.push(format!("{policy}.{set}.{name}={value}"));
                }
            }
        }

        setup.args = args.to_vec();
        if arguments::is_utility(args) {
            return setup;
        }
        arguments::add_config_overrides(&mut setup.args, config_overrides);
        let mut leading = Vec::new();
        // Codex's screen would hand the work to a running daemon, or leave one behind.
        if !has_flag(args, &["--no-daemon"]) {
            leading.push("--no-daemon");
        }
        if context.placement.skips_prompts && managed::allows_bypass(context, &mut setup) {
            leading.extend(arguments::to_skip_prompts(args));
        }
        setup.args.splice(0..0, leading.into_iter().map(OsString::from));
        setup
    }

    fn headless_args(&self, prompt: &str) -> Vec<String> {
        ["exec", "--skip-git-repo-check", prompt].map(str::to_owned).into()
    }

    fn is_interactive(&self, args: &[OsString]) -> bool {
        arguments::is_interactive(args)
    }

    fn escaping_argument(&self, args: &[OsString]) -> Option<&'static str> {
        has_flag(args, &["--remote"]).then_some("--remote")
    }
}

impl ShellTool for Codex {
    /// The command is bare, or ends a wrapper that restores Codex's own shell snapshot.
    fn command_in(&self, shell_args: &[OsText]) -> Option<OsText> {
        let script = script_in(shell_args)?;
        let text = script.lossy();
        if is_wrapper(script.bytes())
            && let Some((_, exec_args)) = text.split_once(EXEC_LINE)
        {
            return shlex::split(&format!("'{exec_args}"))?.get(2).map(OsText::from);
        }
        let is_housekeeping = text.contains("__codex_snapshot_")
            || text.starts_with("set -e; . ") && text.contains("/shell_snapshots/");
        (!is_housekeeping).then(|| script.clone())
    }

    /// Aliases and functions do not survive the wrapper's `exec`, so they go into the next shell.
    fn injection_point(&self, script: &[u8]) -> InjectionPoint {
        next_shell_in(script).unwrap_or(InjectionPoint::Start(0))
    }
}

impl Instructions for Codex {
    fn instruction_files(&self, context: &SetupContext<'_>) -> Vec<PathBuf> {
        let folder = home::codex_home(context);
        let overriding = folder.join("AGENTS.override.md");
        let has_text = std::fs::read(&overriding).is_ok_and(|text| !text.trim_ascii().is_empty());
        vec![if has_text { overriding } else { folder.join("AGENTS.md") }]
    }

    fn instruct(&self, _: &SetupContext<'_>, setup: &mut AgentSetup, text: &str) {
        if arguments::is_utility(&setup.args) {
            return;
        }
        let instructions = match &setup.own_instructions {
            Some(users_text) => format!("{users_text}\n\n{text}"),
            None => text.to_owned(),
        };
        let setting = format!("developer_instructions={}", toml::Value::from(instructions));
        arguments::add_config_overrides(&mut setup.args, vec![setting]);
    }

    fn install(&self, context: &SetupContext<'_>) -> Install {
        let mut install = Install::default();
        choose_shell(context, &mut install.setup);
        let file = home::codex_home(context).join("config.toml");
        let config = settings::read(context, &file).unwrap_or_default();

        // The hooks must know of the user's own values, whose place they take.
        let mut env = context.env.clone();
        for [policy, set, name] in HOOK_SETTINGS {
            if let Some(value) = config[policy][set][name].as_str() {
                env.insert((*name).to_owned(), value.into());
            }
        }
        env.remove("SHLVL");
        install.setup.hook_shells(&SetupContext { env: &env, ..*context });

        for setting @ [.., name] in HOOK_SETTINGS {
            let value = install.setup.overrides.get(*name).map(|value| value.to_string_lossy());
            install.edit(&file, Edit::Set(setting, value.into()));
        }
        install
    }
}

impl ModelTraffic for Codex {
    fn thread_of(&self, header: HeaderLookup<'_>, conversation: &Conversation) -> String {
        let metadata: Value = header("x-codex-turn-metadata")
            .and_then(|text| serde_json::from_str(&text).ok())
            .unwrap_or_default();
        let is_auxiliary = conversation.tools.is_empty()
            || metadata["request_kind"].as_str().is_some_and(|kind| kind != "turn")
            || metadata["thread_source"] == "thread_title";
        match header("x-openai-subagent").as_deref() {
            // `codex review` has no other thread.
            Some("review") => MAIN_THREAD.into(),
            Some(_) => SUBAGENT_THREAD.into(),
            None if is_auxiliary => AUXILIARY_THREAD.into(),
            None => MAIN_THREAD.into(),
        }
    }

    /// Codex applies a patch by itself, even one that comes as a command.
    fn shell_command<'a>(&self, call: &'a ToolCall) -> Option<&'a str> {
        let command = call.input["cmd"].as_str().or(call.input["command"].as_str())?;
        let is_shell_tool = matches!(call.name.as_str(), "exec_command" | "shell_command");
        (is_shell_tool && !command.contains("*** Begin Patch")).then_some(command)
    }

    fn code_with_commands<'a>(&self, call: &'a ToolCall) -> Option<&'a str> {
        call.input.as_str().filter(|code| call.name == "exec" && code.contains("exec_command"))
    }

    fn was_refused(&self, result: &ToolResult) -> bool {
        const RAN_PREFIXES: [&str; 3] = ["Chunk ID", "Script completed", "Exit code"];
        !RAN_PREFIXES.iter().any(|prefix| result.text.starts_with(prefix))
    }
}

/// Codex goes by the user's account record, and ignores `SHELL`.
fn choose_shell(context: &SetupContext<'_>, setup: &mut AgentSetup) {
    let login_shell = context.login_shell.map(|shell| shell.to_string_lossy().into_owned());
    let accepts = |name: &str| matches!(name, "bash" | "zsh" | "sh");
    setup.choose_shell(context, [login_shell], accepts, &["bash", "zsh", "sh"]);
}

fn is_wrapper(script: &[u8]) -> bool {
    script.starts_with(b"__CODEX_SNAPSHOT_") || script.starts_with(b"if . '")
}

/// The injection point in the shell that a wrapper ends by starting.
fn next_shell_in(script: &[u8]) -> Option<InjectionPoint> {
    if !is_wrapper(script) {
        return None;
    }
    let text = str::from_utf8(script).ok()?;
    let line_start = text.find(EXEC_LINE)? + "\n".len();
    let (exec_and_shell, _) = text[line_start..].split_once("' ")?;
    let options_start = line_start + exec_and_shell.len() + "' ".len();
    Some(InjectionPoint::NextShell(Family::of(exec_and_shell)?, [line_start, options_start]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_models_command_is_told_from_housekeeping_with_or_without_a_snapshot() {
        let command = |script: &str| {
            Codex
                .command_in(&["-c".into(), script.into()])
                .map(|command| command.lossy().into_owned())
        };
        let wrapped = "__CODEX_SNAPSHOT_OVERRIDE_SET_0=1\n\nexec '/bin/zsh' -c 'echo '\"'\"'a'\"'\"'\nexec '\"'\"'b'\"'\"";
        assert_eq!(command(wrapped).as_deref(), Some("echo 'a'\nexec 'b'"));
        assert_eq!(command("ls\nexec 'a' b c").as_deref(), Some("ls\nexec 'a' b c"));
        assert_eq!(command("set -e; . \"/h/.codex/shell_snapshots/1.sh\""), None);
    }
}
