//! Gemini CLI.

mod home;

use std::ffi::OsString;

use runpen_dialect::{Conversation, ToolCall, ToolResult};
use runpen_files::OsText;

use crate::arguments::subcommand_at;
use crate::normalise::common_and;
use crate::{Agent, Host, MAIN_THREAD, Normaliser, Rule, Setup, has_flag, script_in};

pub struct Gemini;

fn is_subcommand(args: &[OsString]) -> bool {
    let names =
        ["mcp", "extensions", "extension", "skills", "skill", "hooks", "hook", "gemma", "models"];
    subcommand_at(args, &names, &[]) == Some(0)
}

impl Agent for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn install_command(&self) -> Option<&'static str> {
        Some("npm install -g @google/gemini-cli")
    }

    fn set_up(&self, host: &Host<'_>, args: &[OsString]) -> Setup {
        let (mut setup, settings) =
            home::gather(host, has_flag(args, &["-r", "--resume", "--list-sessions"]));
        setup.choose_shell(host, [], |_| false, &["bash"]);
        setup.shims_on_path = true;
        if host.place.skips_prompts && !is_subcommand(args) {
            let has_mode = has_flag(args, &["-y", "--yolo", "--approval-mode"])
                || settings["security"]["disableYoloMode"] == true;
            setup.args.extend((!has_mode).then(|| "--yolo".into()));
            setup.args.extend((!has_flag(args, &["--skip-trust"])).then(|| "--skip-trust".into()));
        }
        if host.place.is_boxed {
            // Its own needs a container engine.
            setup.overrides.insert("GEMINI_SANDBOX".into(), "false".into());
        }
        setup.args.extend_from_slice(args);
        setup
    }

    fn headless_args(&self, prompt: &str) -> Vec<String> {
        ["--model", "gemini-3.8-flash", "--prompt", prompt].map(str::to_owned).into()
    }

    fn approving_args(&self) -> &'static [&'static str] {
        &["--yolo", "--skip-trust"]
    }

    fn is_interactive(&self, args: &[OsString]) -> bool {
        let headless = ["-p", "--prompt", "-v", "--version", "-h", "--help", "--list-sessions"];
        !is_subcommand(args) && !has_flag(args, &headless)
    }

    /// The command is in a subshell, after a trap that lists its jobs. Hooks have no such wrapper.
    fn command_in(&self, shell_args: &[OsText]) -> Option<OsText> {
        let script = script_in(shell_args)?.lossy();
        let (_, rest) = script.split_once("\"$_bgpids_file\"' EXIT\n")?;
        Some(rest.rsplit_once("\n)\n__code=").map_or(rest, |(command, _)| command).into())
    }

    fn thread_of(&self, _: &dyn Fn(&str) -> Option<String>, conversation: &Conversation) -> String {
        match &conversation.tools {
            tools if tools.is_empty() => "auxiliary",
            tools if tools.iter().any(|tool| tool == "complete_task") => "subagent",
            _ => MAIN_THREAD,
        }
        .into()
    }

    fn shell_command<'a>(&self, call: &'a ToolCall) -> Option<&'a str> {
        call.input["command"].as_str().filter(|_| call.name == "run_shell_command")
    }

    fn was_refused(&self, result: &ToolResult) -> bool {
        result.is_error || !result.text.contains("Output:")
    }

    fn is_catalogue(&self, _: &str, path: &str) -> bool {
        const ENDINGS: [&str; 9] = [
            "/tokeninfo",
            "/models",
            ":countTokens",
            ":loadCodeAssist",
            ":onboardUser",
            ":listExperiments",
            ":retrieveUserQuota",
            ":fetchAdminControls",
            ":getCodeAssistGlobalUserSetting",
        ];
        ENDINGS.iter().any(|ending| path.ends_with(ending))
    }

    fn normalisers(&self) -> Vec<Normaliser> {
        let mask = |name, pattern| Normaliser::new(name, Rule::Mask(pattern));
        common_and([
            Normaliser::new("session-id", Rule::DropField("/user_prompt_id")),
            Normaliser::new("session-id", Rule::DropField("/request/session_id")),
            mask("date", r"(Today's date is ).*?\(formatted"),
            mask("process-id", r"(Process Group PGID: |Background PIDs: |\(PID: )[\d, ]+"),
            mask("call-id", r"(\b[a-z][\w.-]*_)\d{13}_\d+"),
            mask("spill-file", r"(/tool-outputs/)[\w/.-]+"),
        ])
    }
}
