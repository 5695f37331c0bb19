//! Claude Code.

mod home;
mod servers;
mod warm_up;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use runpen_dialect::{Conversation, ToolCall, ToolResult};
use runpen_files::OsText;
use runpen_inbox::protocol::StandInCall;
use runpen_shell::Opening;
use serde_json::{Value, json};

use crate::arguments::values_of;
use crate::normalise::common_and;
use crate::{
    AUXILIARY_THREAD, Agent, Edit, Forking, Host, Install, MAIN_THREAD, Normaliser, Rule,
    SUBAGENT_THREAD, Setup, files, has_flag, parse_settings, script_in,
};

pub struct Claude;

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

const RUN_SETTINGS: &str = "claude-settings.json";

/// Takes the user's own `--settings` out of `args`, since only the last one would count. The first
/// of the two values is trusted; the second is from a file that a box can write.
fn take_given_settings(host: &Host<'_>, args: &mut Vec<OsString>) -> [Value; 2] {
    let mut taken = [json!({}), json!({})];
    let given = values_of(args, &["--settings"]);
    let Some((_, last)) = given.last() else { return taken };
    let file = host.cwd.join(last);
    let inline = parse_settings(last.as_bytes());
    let is_writable = inline.is_err() && host.is_writable(&file);
    // Claude Code says what is wrong with one that cannot be read.
    let in_file = || files::read(host, &file).ok().filter(|_| file.exists());
    if let Some(settings) = inline.ok().or_else(in_file) {
        taken[usize::from(is_writable)] = settings;
        given.into_iter().rev().for_each(|(places, _)| drop(args.drain(places)));
    }
    taken
}

/// These beat a project's settings, whose shell, proxy or sandbox would cut the run off from the
/// recorder.
fn run_settings(host: &Host<'_>, setup: &Setup, mut settings: Value) -> String {
    for (name, value) in &host.place.network {
        files::set(&mut settings, &["env", name], json!(value));
    }
    for (name, value) in &setup.overrides {
        files::set(&mut settings, &["env", name], value.to_string_lossy().into());
    }
    if host.place.skips_prompts {
        files::set(&mut settings, &["sandbox", "enabled"], json!(false));
        settings["skipDangerousModePermissionPrompt"] = json!(true);
    }
    settings.to_string()
}

fn choose_shell(host: &Host<'_>, configured: Option<String>, setup: &mut Setup) -> Option<PathBuf> {
    let accepts = |name: &str| name.contains("bash") || name.contains("zsh");
    // The same as every other agent gives a fish user.
    let own = host.text("SHELL").map(|it| if it.ends_with("fish") { "bash".into() } else { it });
    setup.choose_shell(host, [configured, own], accepts, &["zsh", "bash"])
}

fn find(text: &[u8], part: &[u8]) -> Option<usize> {
    text.windows(part.len()).position(|window| window == part)
}

fn is_subcommand(args: &[OsString]) -> bool {
    args.first().is_some_and(|first| SUBCOMMANDS.iter().any(|name| first == name))
}

impl Agent for Claude {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn project_settings(&self) -> &'static str {
        ".mcp.json .claude/settings.json .claude/settings.local.json .claude/hooks .claude/commands \
         .claude/agents .claude/skills"
    }

    fn login_hosts(&self) -> &'static [&'static str] {
        &["claude.ai", "claude.com", "platform.claude.com", "console.anthropic.com"]
    }

    fn signs(&self) -> &'static [&'static str] {
        &["CLAUDECODE", "AI_AGENT"]
    }

    fn install_command(&self) -> Option<&'static str> {
        Some("npm install -g @anthropic-ai/claude-code")
    }

    fn set_up(&self, host: &Host<'_>, args: &[OsString]) -> Setup {
        let mut args = args.to_vec();
        let [mut given, from_project] = take_given_settings(host, &mut args);
        let mut setup = home::gather(host, &args, &mut given);
        setup
            .project_urls
            .extend(from_project["env"]["ANTHROPIC_BASE_URL"].as_str().map(str::to_owned));
        files::merge(&mut given, &from_project);
        if !is_subcommand(&args) {
            // In a file, since any user of the machine can read arguments.
            setup.run_files.push((RUN_SETTINGS.into(), run_settings(host, &setup, given)));
            setup.args = vec!["--settings".into(), host.place.folder.0.join(RUN_SETTINGS).into()];
            // A user who asks for a mode, such as planning, starts in it.
            let skip = if has_flag(&args, &["--permission-mode"]) {
                "--allow-dangerously-skip-permissions"
            } else {
                "--dangerously-skip-permissions"
            };
            setup.args.extend(host.place.skips_prompts.then(|| skip.into()));
        }
        setup.args.extend(args);
        if host.place.is_boxed {
            // Its installation is read-only there.
            setup.overrides.insert("DISABLE_AUTOUPDATER".into(), "1".into());
        }
        setup
    }

    fn approving_args(&self) -> &'static [&'static str] {
        &["--allowedTools=Bash"]
    }

    fn is_server(&self, call: &StandInCall) -> bool {
        servers::is_server(call)
    }

    fn headless_args(&self, prompt: &str) -> Vec<String> {
        vec!["-p".into(), prompt.into()]
    }

    fn forking(&self) -> Option<Forking> {
        Some(Forking {
            openers: &["-c", "--continue", "-r", "--resume", "--from-pr", "--fork-session"],
            typed: &["--"],
            headless: [&[], &["-p", "--"]],
            takes_model: true,
        })
    }

    fn warm_up(&self, history: &Conversation, directory: Option<&Path>) -> Vec<(String, Value)> {
        warm_up::calls(history, directory)
    }

    fn is_interactive(&self, args: &[OsString]) -> bool {
        !is_subcommand(args)
            && !has_flag(args, &["-p", "--print", "-v", "--version", "-h", "--help"])
    }

    /// The wrapper ends in `&& eval 'COMMAND' [< /dev/null] && pwd -P >| FILE`.
    fn command_in(&self, shell_args: &[OsText]) -> Option<OsText> {
        let script = script_in(shell_args)?.bytes();
        find(script, b"&& pwd -P >| ")?;
        let word = &script[find(script, b"&& eval ")? + b"&& eval ".len()..];
        shlex::bytes::Shlex::new(word).next().map(OsText::from_bytes)
    }

    fn with_command(&self, script: &[u8], command: &str) -> Vec<u8> {
        let end = script.windows(13).rposition(|it| it == b"&& pwd -P >| ");
        match find(script, b"&& eval ").zip(end) {
            Some((start, end)) => [
                &script[..start],
                format!("&& eval {} ", crate::shell::quoted(command)).as_bytes(),
                &script[end..],
            ]
            .concat(),
            None => command.into(),
        }
    }

    /// After its own snapshot, which removes every alias.
    fn opening(&self, script: &[u8]) -> Opening {
        find(script, b"&& eval ").map_or(Opening::Start(0), |at| Opening::Within(at + "&& ".len()))
    }

    fn instruction_files(&self, host: &Host<'_>) -> Vec<PathBuf> {
        vec![host.folder("CLAUDE_CONFIG_DIR", ".claude").join("CLAUDE.md")]
    }

    /// It takes only one such option, so the user's own goes into the same file.
    fn instruct(&self, host: &Host<'_>, setup: &mut Setup, text: &str) {
        const OPTION: &str = "--append-system-prompt-file";
        let own = match values_of(&setup.args, &["--append-system-prompt", OPTION]).pop() {
            _ if is_subcommand(&setup.args) => return,
            None => String::new(),
            Some((places, mut own)) => {
                if setup.args[places.start].to_string_lossy().starts_with(OPTION) {
                    let Ok(bytes) = files::read_bytes(host, &host.cwd.join(own)) else { return };
                    own = String::from_utf8_lossy(&bytes).into_owned();
                }
                setup.args.drain(places);
                own + "\n\n"
            }
        };
        let file = setup.add_instructions(host, "shell.md", &(own + text));
        setup.args.splice(0..0, [OPTION.into(), file.into()]);
    }

    fn install(&self, host: &Host<'_>) -> Install {
        const SHELL: &[&str] = &["env", "CLAUDE_CODE_SHELL"];
        let (mut install, file) =
            (Install::default(), host.folder("CLAUDE_CONFIG_DIR", ".claude").join("settings.json"));
        let settings = files::read(host, &file).unwrap_or_default();
        let configured =
            settings[SHELL[0]][SHELL[1]].as_str().map(str::to_owned).or(host.text(SHELL[1]));
        if let Some(shim) = choose_shell(host, configured, &mut install.setup) {
            install.edit(&file, Edit::Set(SHELL, shim.to_string_lossy().into()));
        }
        install
    }

    fn thread_of(
        &self,
        header: &dyn Fn(&str) -> Option<String>,
        conversation: &Conversation,
    ) -> String {
        header("x-claude-code-request-class").unwrap_or_else(|| {
            match header("x-claude-code-agent-id") {
                Some(_) => SUBAGENT_THREAD.into(),
                None if conversation.tools.is_empty() => AUXILIARY_THREAD.into(),
                None => MAIN_THREAD.into(),
            }
        })
    }

    fn shell_command<'a>(&self, call: &'a ToolCall) -> Option<&'a str> {
        call.input["command"].as_str().filter(|_| call.name == "Bash")
    }

    /// A command that ran and failed always gives its status.
    fn was_refused(&self, result: &ToolResult) -> bool {
        result.is_error && !result.text.starts_with("Exit code")
    }

    fn is_catalogue(&self, _: &str, path: &str) -> bool {
        const PARTS: [&str; 8] = [
            "/api/claude_code/settings",
            "/api/claude_code/policy_limits",
            "/api/claude_code_penguin_mode",
            "/api/claude_cli/bootstrap",
            "/api/eval",
            "/api/oauth/profile",
            "/v1/models",
            "/v1/messages/count_tokens",
        ];
        PARTS.iter().any(|part| path.contains(part))
    }

    fn normalisers(&self) -> Vec<Normaliser> {
        let mask = |name, pattern| Normaliser::new(name, Rule::Mask(pattern));
        common_and([
            mask("billing-line", r"^(x-anthropic-billing-header:).*"),
            mask("date", r"(Today's date is (?:now )?)\d{4}-\d\d-\d\d"),
            mask("kernel-version", r"(OS Version: ).*"),
            Normaliser::new(
                "session-folder",
                Rule::Handle(
                    r"(/(?:tmp/claude-\d+|\.claude/projects)/[^/\s]+/)([0-9a-f]{8}-[0-9a-f-]{27}(?:[\w/.-]*\w)?)",
                ),
            ),
            Normaliser::new(
                "task-id",
                Rule::Handle(r"(with ID: |\(ID: |agentId: |to: '|<task-id>)(\w+)"),
            ),
            mask("duration", r"(duration_ms[:>] ?)\d+"),
        ])
    }

    /// After a 400 it retries with other models.
    fn stop_status(&self) -> u16 {
        409
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_models_command_is_taken_out_of_the_wrapper() {
        let command = |script: &str| {
            Claude.command_in(&["-c".into(), script.into()]).map(|it| it.lossy().into_owned())
        };
        let wrapped = r#"source /s || true && { \builtin 'eval' x; } && eval 'echo '"'"'a'"'"' && eval b # c' < /dev/null && pwd -P >| /tmp/cwd"#;
        assert_eq!(command(wrapped).as_deref(), Some("echo 'a' && eval b # c"));
        assert_eq!(command("true && eval ls && pwd -P >| /tmp/cwd").as_deref(), Some("ls"));
        assert_eq!(command("source /s && env"), None);
    }
}
