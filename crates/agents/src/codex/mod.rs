//! Codex.

mod home;

use std::ffi::OsString;
use std::path::PathBuf;

use runpen_dialect::{Conversation, ToolCall, ToolResult};
use runpen_files::OsText;
use runpen_shell::{Family, Opening};
use serde_json::Value;

use crate::arguments::{end_of_options, subcommand_at};
use crate::normalise::common_and;
use crate::{
    AUXILIARY_THREAD, Agent, Edit, Forking, Host, Install, MAIN_THREAD, Normaliser, Rule,
    SUBAGENT_THREAD, Setup, has_flag, script_in,
};

pub struct Codex;

const HEADLESS: [&str; 3] = ["exec", "e", "review"];
const RESUMING: [&str; 2] = ["resume", "fork"];
const OTHER_SUBCOMMANDS: [&str; 23] = [
    "agents",
    "login",
    "logout",
    "mcp",
    "mcp-server",
    "plugin",
    "app-server",
    "remote-control",
    "completion",
    "update",
    "doctor",
    "sandbox",
    "debug",
    "apply",
    "a",
    "queue",
    "archive",
    "unarchive",
    "delete",
    "cloud",
    "exec-server",
    "features",
    "help",
];
const OPTIONS_WITH_VALUES: [&str; 18] = [
    "-c",
    "--config",
    "-m",
    "--model",
    "-p",
    "--profile",
    "-s",
    "--sandbox",
    "-a",
    "--ask-for-approval",
    "-C",
    "--cd",
    "-i",
    "--image",
    "--add-dir",
    "--enable",
    "--disable",
    "--local-provider",
];
const SKIP: &str = "--dangerously-bypass-approvals-and-sandbox";

const HOOKS: [&[&str; 3]; 3] = [
    &["shell_environment_policy", "set", "BASH_ENV"],
    &["shell_environment_policy", "set", "ZDOTDIR"],
    &["shell_environment_policy", "set", "SHLVL"],
];

/// It passes over `SHELL`.
fn choose_shell(host: &Host<'_>, setup: &mut Setup) {
    let login_shell = host.login_shell.map(|shell| shell.to_string_lossy().into_owned());
    let accepts = |name: &str| matches!(name, "bash" | "zsh" | "sh");
    setup.choose_shell(host, [login_shell], accepts, &["bash", "zsh", "sh"]);
}

fn is_wrapper(script: &[u8]) -> bool {
    script.starts_with(b"__CODEX_SNAPSHOT_") || script.starts_with(b"if . '")
}

fn has_subcommand(args: &[OsString], names: &[&str]) -> bool {
    subcommand_at(args, names, &OPTIONS_WITH_VALUES).is_some()
}

impl Agent for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn project_settings(&self) -> &'static str {
        ".codex"
    }

    fn login_hosts(&self) -> &'static [&'static str] {
        &["auth.openai.com"]
    }

    fn signs(&self) -> &'static [&'static str] {
        &["CODEX_THREAD_ID"]
    }

    fn install_command(&self) -> Option<&'static str> {
        Some("npm install -g @openai/codex")
    }

    fn escaping_argument(&self, args: &[OsString]) -> Option<&'static str> {
        has_flag(args, &["--remote"]).then_some("--remote")
    }

    fn set_up(&self, host: &Host<'_>, args: &[OsString]) -> Setup {
        let is_interactive = self.is_interactive(args);
        let (mut setup, mut overrides) =
            home::gather(host, args, has_flag(args, &RESUMING), is_interactive);
        choose_shell(host, &mut setup);
        (setup.shims_on_path, setup.shim_in_passwd) = (true, true);
        setup.may_work_elsewhere = has_flag(args, &["-C", "--cd", "--worktree"]);
        if !host.place.is_boxed {
            setup.hook_shells(host);
            // Its settings may give commands other hooks, such as those of `runpen setup`.
            overrides.extend(HOOKS.iter().filter_map(|[table, set, name]| {
                Some(format!(
                    "{table}.{set}.{name}={}",
                    toml::Value::from(setup.overrides.get(*name)?.to_str()?)
                ))
            }));
        }

        setup.args = args.to_vec();
        if has_subcommand(args, &OTHER_SUBCOMMANDS) {
            return setup;
        }
        // Last, so that they beat the user's own.
        let end = end_of_options(args);
        setup.args.splice(end..end, overrides.into_iter().flat_map(|it| ["-c".into(), it.into()]));
        // Its screen would hand the work to a running daemon, or leave one behind.
        let mut first =
            Vec::from_iter((!has_flag(args, &["--no-daemon"])).then_some("--no-daemon"));
        let asks_for_prompts = has_flag(args, &["-a", "--ask-for-approval", "--approve-for-me"]);
        if host.place.skips_prompts && !asks_for_prompts && !has_flag(args, &[SKIP, "--yolo"]) {
            // A user who asks for a sandbox, such as a read-only one, gets it.
            let asks_for_sandbox = has_flag(args, &["-s", "--sandbox", "--full-auto"]);
            first.extend(if asks_for_sandbox {
                &["-c", "approval_policy=never"][..]
            } else {
                &[SKIP]
            });
        }
        setup.args.splice(0..0, first.into_iter().map(OsString::from));
        setup
    }

    fn headless_args(&self, prompt: &str) -> Vec<String> {
        ["exec", "--skip-git-repo-check", prompt].map(str::to_owned).into()
    }

    fn approving_args(&self) -> &'static [&'static str] {
        &["--sandbox", "danger-full-access"]
    }

    fn forking(&self) -> Option<Forking> {
        Some(Forking {
            openers: &["resume", "fork", "--last", "--all", "-i", "--image"],
            typed: &[],
            headless: [&[], &["exec", "--skip-git-repo-check"]],
            takes_model: true,
        })
    }

    fn is_interactive(&self, args: &[OsString]) -> bool {
        !has_subcommand(args, &HEADLESS)
            && !has_subcommand(args, &OTHER_SUBCOMMANDS)
            && !has_flag(args, &["-V", "--version", "-h", "--help"])
    }

    /// The command is bare, or ends a wrapper that restores a snapshot: `exec 'SHELL' -c 'COMMAND'`.
    fn command_in(&self, shell_args: &[OsText]) -> Option<OsText> {
        let script = script_in(shell_args)?;
        let text = script.lossy();
        if is_wrapper(script.bytes())
            && let Some((_, last)) = text.split_once("\nexec '")
        {
            return shlex::split(&format!("'{last}"))?.get(2).map(OsText::from);
        }
        let is_housekeeping = text.contains("__codex_snapshot_")
            || text.starts_with("set -e; . ") && text.contains("/shell_snapshots/");
        (!is_housekeeping).then(|| script.clone())
    }

    /// Aliases and functions do not survive the wrapper's `exec`.
    fn opening(&self, script: &[u8]) -> Opening {
        let next = || {
            let text = str::from_utf8(script).ok().filter(|_| is_wrapper(script))?;
            let line = text.find("\nexec '")? + 1;
            let (start, _) = text[line..].split_once("' ")?;
            Some(Opening::NextShell(Family::of(start)?, [line, line + start.len() + "' ".len()]))
        };
        next().unwrap_or(Opening::Start(0))
    }

    fn directory_parameter(&self) -> Option<&'static str> {
        Some("workdir")
    }

    fn instruction_files(&self, host: &Host<'_>) -> Vec<PathBuf> {
        let folder = host.folder("CODEX_HOME", ".codex");
        let first = Some(folder.join("AGENTS.override.md"));
        let has_text =
            |file: &PathBuf| std::fs::read(file).is_ok_and(|it| !it.trim_ascii().is_empty());
        vec![first.filter(has_text).unwrap_or(folder.join("AGENTS.md"))]
    }

    fn instruct(&self, _: &Host<'_>, setup: &mut Setup, text: &str) {
        if !has_subcommand(&setup.args, &OTHER_SUBCOMMANDS) {
            let own = setup.own_instructions.as_ref().map(|own| format!("{own}\n\n"));
            let (end, value) =
                (end_of_options(&setup.args), toml::Value::from(own.unwrap_or_default() + text));
            setup
                .args
                .splice(end..end, ["-c".into(), format!("developer_instructions={value}").into()]);
        }
    }

    fn install(&self, host: &Host<'_>) -> Install {
        let (mut install, file) =
            (Install::default(), host.folder("CODEX_HOME", ".codex").join("config.toml"));
        choose_shell(host, &mut install.setup);
        // The hooks must know of the user's own values, whose place they take.
        let (config, mut env) =
            (crate::files::read(host, &file).unwrap_or_default(), host.env.clone());
        env.remove("SHLVL");
        for [table, set, name] in &HOOKS[..2] {
            let own = config[table][set][name].as_str();
            env.extend(own.map(|own| ((*name).to_owned(), own.into())));
        }
        install.setup.hook_shells(&Host { env: &env, ..*host });
        for path in HOOKS {
            let value =
                install.setup.overrides.get(path[2]).map(|it| it.to_string_lossy().into_owned());
            install.edit(&file, Edit::Set(path, value.into()));
        }
        install
    }

    fn thread_of(
        &self,
        header: &dyn Fn(&str) -> Option<String>,
        conversation: &Conversation,
    ) -> String {
        let about =
            header("x-codex-turn-metadata").and_then(|text| serde_json::from_str(&text).ok());
        let about: Value = about.unwrap_or_default();
        let is_other = |key: &str, usual: &str| about[key].as_str().is_some_and(|it| it != usual);
        match header("x-openai-subagent").as_deref() {
            // `codex review` has no other.
            Some("review") => MAIN_THREAD,
            Some(_) => SUBAGENT_THREAD,
            None if conversation.tools.is_empty() => AUXILIARY_THREAD,
            None if is_other("request_kind", "turn")
                || about["thread_source"] == "thread_title" =>
            {
                AUXILIARY_THREAD
            }
            None => MAIN_THREAD,
        }
        .into()
    }

    /// It applies a patch by itself, even one that comes as a command.
    fn shell_command<'a>(&self, call: &'a ToolCall) -> Option<&'a str> {
        let command = call.input["cmd"].as_str().or(call.input["command"].as_str())?;
        (matches!(&*call.name, "exec_command" | "shell_command")
            && !command.contains("*** Begin Patch"))
        .then_some(command)
    }

    fn code_with_commands<'a>(&self, call: &'a ToolCall) -> Option<&'a str> {
        call.input.as_str().filter(|code| call.name == "exec" && code.contains("exec_command"))
    }

    fn was_refused(&self, result: &ToolResult) -> bool {
        !["Chunk ID", "Script completed", "Exit code"]
            .iter()
            .any(|sign| result.text.starts_with(sign))
    }

    fn is_catalogue(&self, _: &str, path: &str) -> bool {
        ["/models", "/accounts/check", "/config/requirements", "/config/bundle"]
            .iter()
            .any(|ending| path.ends_with(ending))
    }

    fn normalisers(&self) -> Vec<Normaliser> {
        let mask = |name, pattern| Normaliser::new(name, Rule::Mask(pattern));
        common_and([
            Normaliser::new("session-id", Rule::DropField("/client_metadata")),
            Normaliser::new("item-id", Rule::DropField("/input/*/id")),
            Normaliser::new(
                "item-id",
                Rule::DropEvery("internal_chat_message_metadata_passthrough"),
            ),
            mask("date", r"(<current_date>)[\d-]+"),
            Normaliser::new("process-id", Rule::Handle(r#"(session ID |"session_id":)(\d+)"#)),
            Normaliser::new(
                "subagent-id",
                Rule::Handle(r#"("(?:agent_id|agent_path|thread_id)":")([0-9a-f-]{36})"#),
            ),
            // It tells of a command in the background at whichever step comes next.
            Normaliser::new("running-commands", Rule::DropMessage("<command_sessions>")),
            mask("chunk-id", r#"(Chunk ID: |"chunk_id":")\w+"#),
            mask("duration", r#"(Wall time:? |"wall_time_seconds":)[\d.e-]+"#),
            Normaliser::new("stream-order", Rule::SortLines(r#"\AChunk ID: |\A\{"chunk_id":"#)),
        ])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_models_command_is_told_from_housekeeping_with_or_without_a_snapshot() {
        let command = |script: &str| {
            Codex.command_in(&["-c".into(), script.into()]).map(|it| it.lossy().into_owned())
        };
        let wrapped = "__CODEX_SNAPSHOT_OVERRIDE_SET_0=1\n\nexec '/bin/zsh' -c 'echo '\"'\"'a'\"'\"'\nexec '\"'\"'b'\"'\"";
        assert_eq!(command(wrapped).as_deref(), Some("echo 'a'\nexec 'b'"));
        assert_eq!(command("ls\nexec 'a' b c").as_deref(), Some("ls\nexec 'a' b c"));
        assert_eq!(command("set -e; . \"/h/.codex/shell_snapshots/1.sh\""), None);
    }
}
