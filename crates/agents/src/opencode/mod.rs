//! OpenCode 1.

mod home;

use std::ffi::OsString;

use runpen_dialect::{Conversation, ToolCall, ToolResult};
use runpen_files::OsText;

use crate::normalise::common_and;
use crate::{Agent, Host, MAIN_THREAD, Normaliser, Rule, Setup, has_flag, script_in};

pub struct OpenCode;

const SUBCOMMANDS: [&str; 22] = [
    "run",
    "acp",
    "agent",
    "attach",
    "auth",
    "completion",
    "db",
    "debug",
    "export",
    "github",
    "import",
    "mcp",
    "models",
    "plugin",
    "pr",
    "providers",
    "serve",
    "session",
    "stats",
    "uninstall",
    "upgrade",
    "web",
];
const OPTIONS_WITH_VALUES: [&str; 7] =
    ["-m", "--model", "-s", "--session", "--prompt", "--agent", "--log-level"];

fn subcommand_at(args: &[OsString]) -> Option<usize> {
    let is_one_of = |arg: &OsString, names: &[&str]| names.iter().any(|name| arg == name);
    (0..args.len()).find(|at| {
        is_one_of(&args[*at], &SUBCOMMANDS)
            && (*at == 0 || !is_one_of(&args[at - 1], &OPTIONS_WITH_VALUES))
    })
}

impl Agent for OpenCode {
    fn name(&self) -> &'static str {
        "opencode"
    }

    fn install_command(&self) -> Option<&'static str> {
        Some("npm install -g opencode-ai")
    }

    fn set_up(&self, host: &Host<'_>, args: &[OsString]) -> Setup {
        let mut setup =
            home::gather(host, has_flag(args, &["-c", "--continue", "-s", "--session"]));
        setup.args = args.to_vec();
        match subcommand_at(args) {
            _ if has_flag(args, &["--auto"]) => {}
            Some(at) if args[at] == "run" => setup.args.insert(at + 1, "--auto".into()),
            Some(_) => {}
            None => setup.args.insert(0, "--auto".into()),
        }
        // Its installation is read-only in the box.
        setup.overrides.insert("OPENCODE_DISABLE_AUTOUPDATE".into(), "1".into());
        setup
    }

    fn headless_args(&self, prompt: &str) -> Vec<String> {
        ["run", "--model", "anthropic/claude-sonnet-4-5", prompt].map(str::to_owned).into()
    }

    fn is_interactive(&self, args: &[OsString]) -> bool {
        subcommand_at(args).is_none() && !has_flag(args, &["-v", "--version", "-h", "--help"])
    }

    /// Exactly `-c COMMAND`. A command that the user types into the session has more.
    fn command_in(&self, shell_args: &[OsText]) -> Option<OsText> {
        match shell_args {
            [option, command] if option.0 == "-c" => Some(command.clone()),
            _ => script_in(shell_args)
                .filter(|_| shell_args.iter().any(|arg| arg.0 == "opencode"))
                .cloned(),
        }
    }

    fn thread_of(
        &self,
        header: &dyn Fn(&str) -> Option<String>,
        conversation: &Conversation,
    ) -> String {
        match header("x-parent-session-id") {
            Some(_) => "subagent",
            None if conversation.tools.is_empty() => "auxiliary",
            None => MAIN_THREAD,
        }
        .into()
    }

    fn shell_command<'a>(&self, call: &'a ToolCall) -> Option<&'a str> {
        call.input["command"].as_str().filter(|_| call.name == "bash")
    }

    /// A command that ran is never an error to it, whatever its status.
    fn was_refused(&self, result: &ToolResult) -> bool {
        const SIGNS: [&str; 4] = [
            "The user has specified a rule",
            "The user rejected",
            "The bash tool was called with invalid",
            "Tool execution aborted",
        ];
        result.is_error || SIGNS.iter().any(|sign| result.text.starts_with(sign))
    }

    fn is_catalogue(&self, host: &str, path: &str) -> bool {
        matches!(host, "models.opencode.ai" | "models.dev") && path.ends_with("api.json")
    }

    fn normalisers(&self) -> Vec<Normaliser> {
        common_and([
            Normaliser::new("session-id", Rule::DropField("/promptCacheKey")),
            Normaliser::new("subagent-id", Rule::Mask(r"\b(ses_)[0-9A-Za-z]{20,}")),
            Normaliser::new("date", Rule::Mask(r"(Today's date: )\w{3} \w{3} \d\d \d{4}")),
            Normaliser::new("spill-file", Rule::Mask(r"(tool-output/tool_)\w+")),
            Normaliser::new(
                "search-order",
                Rule::SortLines(r"\AFound \d+ matches|\A(?:/.*\n)+/.*\z"),
            ),
        ])
    }
}
