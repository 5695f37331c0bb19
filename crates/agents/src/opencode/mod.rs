//! OpenCode, versions 1 and 2.

mod home;
mod logins;
mod overlay;
mod plugin;
mod version;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use runpen_dialect::{Conversation, ToolCall, ToolResult};
use runpen_files::OsText;

use crate::arguments::{self, end_of_options};
use crate::normalise::common_and;
use crate::{
    AUXILIARY_THREAD, Agent, Edit, Forking, Host, Install, MAIN_THREAD, Normaliser, Rule,
    SUBAGENT_THREAD, Setup, files, has_flag, script_in,
};

pub struct OpenCode;

/// Where OpenCode keeps its list of providers, models and prices.
pub fn catalogue_file(env: &BTreeMap<String, OsString>, home: &Path) -> PathBuf {
    crate::host::folder_in(env, home, "XDG_CACHE_HOME", ".cache").join("opencode/models.json")
}

const SUBCOMMANDS: [&str; 28] = [
    "run",
    "api",
    "mini",
    "pair",
    "reload",
    "service",
    "update",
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
const OPTIONS_WITH_VALUES: [&str; 9] = [
    "-m",
    "--model",
    "-s",
    "--session",
    "--prompt",
    "--agent",
    "--log-level",
    "--port",
    "--hostname",
];
/// Version 2's subcommands that talk to a server, and can be given one of their own.
const WITH_SERVER: [&str; 9] =
    ["run", "mini", "models", "api", "stats", "reload", "session", "auth", "list"];

fn subcommand_at(args: &[OsString]) -> Option<usize> {
    arguments::subcommand_at(args, &SUBCOMMANDS, &OPTIONS_WITH_VALUES)
}

impl Agent for OpenCode {
    fn name(&self) -> &'static str {
        "opencode"
    }

    fn project_settings(&self) -> &'static str {
        "opencode.json opencode.jsonc .opencode/opencode.json .opencode/opencode.jsonc .opencode/plugin \
         .opencode/plugins .opencode/tool .opencode/tools"
    }

    fn login_hosts(&self) -> &'static [&'static str] {
        &["opencode.ai"]
    }

    fn signs(&self) -> &'static [&'static str] {
        &["OPENCODE", "AGENT"]
    }

    fn install_command(&self) -> Option<&'static str> {
        Some("npm install -g opencode-ai")
    }

    fn other_programs(&self) -> &'static [&'static str] {
        &["opencode2"]
    }

    fn escaping_argument(&self, args: &[OsString]) -> Option<&'static str> {
        let attaches = subcommand_at(args).is_some_and(|at| args[at] == "attach");
        let option = ["--server", "--attach"].into_iter().find(|option| has_flag(args, &[option]));
        option.or(attaches.then_some("attach"))
    }

    fn set_up(&self, host: &Host<'_>, args: &[OsString]) -> Setup {
        let is_second = version::is_second(host);
        let mut setup =
            home::gather(host, is_second, has_flag(args, &["-c", "--continue", "-s", "--session"]));
        setup.args = args.to_vec();
        let at = subcommand_at(args);
        let names_project = at.is_none() && args.iter().any(|arg| host.cwd.join(arg).is_dir());
        setup.may_work_elsewhere = names_project || has_flag(args, &["--dir"]);
        // Otherwise a background server does the work, with its own files and network.
        let words = at.map(|at| &args[at..args.len().min(at + 2)]);
        let has_server = words.is_none_or(|words| {
            words.iter().any(|word| WITH_SERVER.iter().any(|name| word == name))
                || words == ["debug", "config"]
        });
        if is_second && has_server && !has_flag(args, &["--standalone"]) {
            setup.args.insert(end_of_options(args), "--standalone".into());
        }
        if is_second && !host.place.is_boxed {
            overlay::keep_loopback_proxied(host, &mut setup);
        }
        match at {
            _ if !host.place.skips_prompts || has_flag(args, &["--auto"]) => {}
            Some(at) if args[at] == "run" => setup.args.insert(at + 1, "--auto".into()),
            Some(_) => {}
            None => setup.args.insert(0, "--auto".into()),
        }
        if host.place.is_boxed {
            // Its installation is read-only there.
            setup.overrides.insert("OPENCODE_DISABLE_AUTOUPDATE".into(), "1".into());
        }
        setup
    }

    fn headless_args(&self, prompt: &str) -> Vec<String> {
        ["run", "--model", "anthropic/claude-sonnet-4-5", prompt].map(str::to_owned).into()
    }

    fn forking(&self) -> Option<Forking> {
        Some(Forking {
            openers: &["-c", "--continue", "-s", "--session", "--fork", "--prompt"],
            typed: &["--prompt"],
            headless: [&["run"], &[]],
            takes_model: false,
        })
    }

    fn is_interactive(&self, args: &[OsString]) -> bool {
        subcommand_at(args).is_none_or(|at| args[at] == "mini")
            && !has_flag(args, &["-v", "--version", "-h", "--help"])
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

    fn directory_parameter(&self) -> Option<&'static str> {
        Some("workdir")
    }

    fn instruction_files(&self, host: &Host<'_>) -> Vec<PathBuf> {
        let own = host.folder("XDG_CONFIG_HOME", ".config").join("opencode/AGENTS.md");
        let of_claude = Some(host.home.join(".claude/CLAUDE.md"))
            .filter(|it| it.exists() && !version::is_second(host));
        [own].into_iter().chain(of_claude).collect()
    }

    fn instruct(&self, host: &Host<'_>, setup: &mut Setup, text: &str) {
        let file = setup.add_instructions(host, "shell.md", text);
        if !overlay::push(host, setup, "instructions", &file.to_string_lossy()) {
            setup.warnings.push("the model is not told of your shell while both `OPENCODE_CONFIG` and the overlay are taken; unset one".into());
        }
    }

    fn check_directories(&self, host: &Host<'_>, setup: &mut Setup) {
        plugin::add_for_run(host, setup, version::is_second(host));
    }

    fn install(&self, host: &Host<'_>) -> Install {
        let (mut install, folder) =
            (Install::default(), host.folder("XDG_CONFIG_HOME", ".config").join("opencode"));
        let all = home::CONFIG_FILES.map(|name| folder.join(name));
        let file = all.iter().rfind(|file| file.exists()).unwrap_or(&all[1]);
        let configs = all.each_ref().map(|file| files::read(host, file).unwrap_or_default());
        let configured = configs.iter().rev().find_map(|config| config["shell"].as_str());
        if let Some(shim) =
            overlay::choose_shell(host, configured.map(str::to_owned), &mut install.setup)
        {
            install.edit(file, Edit::Set(&["shell"], shim.to_string_lossy().into()));
        }
        let (key, item) = plugin::add(host, &mut install.setup, version::is_second(host));
        install.edit(file, Edit::Push(key, item.into()));
        // A file of its own would hide the one that it falls back on.
        if let [own, _] = &self.instruction_files(host)[..]
            && std::fs::read(own).ok().is_none_or(|text| {
                runpen_shell::index::without_block(&text).is_ok_and(|it| it.is_empty())
                    && !text.is_empty()
            })
        {
            install.edit(file, Edit::Push(&["instructions"], "~/.claude/CLAUDE.md".into()));
        }
        let in_folders = ["plugin", "plugins"]
            .iter()
            .flat_map(|it| std::fs::read_dir(folder.join(it)))
            .flatten()
            .flatten();
        let mut plugins = in_folders
            .map(|it| it.file_name().to_string_lossy().into_owned())
            .chain(configs.iter().map(|it| format!("{}{}", it["plugin"], it["plugins"])));
        if plugins.any(|it| it.contains("shell-rc")) {
            install.notes.push(format!(
                "opencode-shell-rc is still installed, and would load every alias again and rewrite the index; remove it from the plugins in `{}`",
                folder.display()
            ));
        }
        install
    }

    fn thread_of(
        &self,
        header: &dyn Fn(&str) -> Option<String>,
        conversation: &Conversation,
    ) -> String {
        match header("x-parent-session-id") {
            Some(_) => SUBAGENT_THREAD,
            None if conversation.tools.is_empty() => AUXILIARY_THREAD,
            None => MAIN_THREAD,
        }
        .into()
    }

    fn shell_command<'a>(&self, call: &'a ToolCall) -> Option<&'a str> {
        call.input["command"].as_str().filter(|_| matches!(&*call.name, "bash" | "shell"))
    }

    /// A command that ran is never an error to it, whatever its status.
    fn was_refused(&self, result: &ToolResult) -> bool {
        const SIGNS: [&str; 5] = [
            r#"{"error""#,
            "The user has specified a rule",
            "The user rejected",
            "The bash tool was called with invalid",
            "Tool execution aborted",
        ];
        result.is_error || SIGNS.iter().any(|sign| result.text.starts_with(sign))
    }

    fn needed_urls(&self) -> &'static [&'static str] {
        &["https://opencode.ai", "https://models.opencode.ai", "https://models.dev"]
    }

    fn is_catalogue(&self, host: &str, path: &str) -> bool {
        matches!(host, "models.opencode.ai" | "models.dev") && path.ends_with("api.json")
    }

    fn normalisers(&self) -> Vec<Normaliser> {
        common_and([
            Normaliser::new("session-id", Rule::DropField("/promptCacheKey")),
            Normaliser::new("subagent-id", Rule::Handle(r"()\b(ses_[0-9A-Za-z]{20,})")),
            Normaliser::new("date", Rule::Mask(r"(Today's date: )\w{3} \w{3} \d\d \d{4}")),
            // Where it cuts depends on how the pipe was read. The whole output is compared with its command.
            Normaliser::new("spill-tail", Rule::Mask(r"(?s)(Full output saved to: \S+\n\n).*")),
            Normaliser::new("spill-file", Rule::Handle(r"()\b((?:tool|sh)_\w{20,})")),
            Normaliser::new(
                "search-order",
                Rule::SortLines(r"\AFound \d+ matches|\A(?:/.*\n)+/.*\z"),
            ),
        ])
    }
}
