//! OpenCode, versions 1 and 2.

mod arguments;
mod clouds;
mod config;
mod config_override;
mod credentials;
mod home;
pub(super) mod managed;
mod paths;
mod plugin;
mod profile;
mod providers;
mod references;
mod servers;
mod version;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use runpen_dialect::{Conversation, ToolCall, ToolResult};
use runpen_files::OsText;
use serde_json::Value;

use self::arguments::{subcommand_at, uses_server};
pub use self::paths::catalogue_file;
use self::version::Version;
use crate::arguments::{end_of_options, has_flag, script_in};
use crate::{
    AUXILIARY_THREAD, Agent, AgentSetup, Edit, HeaderLookup, Install, Instructions, MAIN_THREAD,
    ModelTraffic, Profile, SUBAGENT_THREAD, SetupContext, ShellTool, Startup, settings,
};

pub(super) struct OpenCode;

impl Agent for OpenCode {
    fn profile(&self) -> &Profile {
        &profile::PROFILE
    }
}

impl Startup for OpenCode {
    fn set_up(&self, context: &SetupContext<'_>, args: &[OsString]) -> AgentSetup {
        let version = Version::detect(context);
        let mut setup = home::gather(context, version, args);
        setup.args = args.to_vec();
        let subcommand = subcommand_at(args);
        let names_project =
            subcommand.is_none() && args.iter().any(|arg| context.cwd.join(arg).is_dir());
        setup.may_work_elsewhere = names_project || has_flag(args, &["--dir"]);
        if version == Version::V2 {
            // Otherwise a background server does the work, with its own files and network.
            if uses_server(args) && !has_flag(args, &["--standalone"]) {
                setup.args.insert(end_of_options(args), "--standalone".into());
            }
            if !context.placement.is_boxed {
                plugin::keep_loopback_proxied(context, &mut setup);
            }
        }
        if context.placement.skips_prompts && !has_flag(args, &["--auto"]) {
            match subcommand {
                Some(at) if args[at] == "run" => setup.args.insert(at + 1, "--auto".into()),
                Some(_) => {}
                None => setup.args.insert(0, "--auto".into()),
            }
        }
        if context.placement.is_boxed {
            // The agent's installation is read-only in the box.
            setup.overrides.insert("OPENCODE_DISABLE_AUTOUPDATE".into(), "1".into());
        }
        setup
    }

    fn headless_args(&self, prompt: &str) -> Vec<String> {
        ["run", "--model", "anthropic/claude-sonnet-4-5", prompt].map(str::to_owned).into()
    }

    fn is_interactive(&self, args: &[OsString]) -> bool {
        subcommand_at(args).is_none_or(|at| args[at] == "mini")
            && !has_flag(args, &["-v", "--version", "-h", "--help"])
    }

    fn escaping_argument(&self, args: &[OsString]) -> Option<&'static str> {
        let attaches = subcommand_at(args).is_some_and(|at| args[at] == "attach");
        let option = ["--server", "--attach"].into_iter().find(|option| has_flag(args, &[option]));
        option.or(attaches.then_some("attach"))
    }
}

impl ShellTool for OpenCode {
    /// The model's command comes as exactly `-c COMMAND`. One that the user types into the session
    /// has more arguments, `opencode` among them.
    fn command_in(&self, shell_args: &[OsText]) -> Option<OsText> {
        match shell_args {
            [option, command] if option.0 == "-c" => Some(command.clone()),
            _ if shell_args.iter().any(|arg| arg.0 == "opencode") => script_in(shell_args).cloned(),
            _ => None,
        }
    }

    fn check_directories(&self, context: &SetupContext<'_>, setup: &mut AgentSetup) {
        plugin::check_directories(context, Version::detect(context), setup);
    }
}

impl Instructions for OpenCode {
    fn instruction_files(&self, context: &SetupContext<'_>) -> Vec<PathBuf> {
        let mut files = vec![paths::config_folder(context).join("AGENTS.md")];
        let claudes_file = context.home.join(".claude/CLAUDE.md");
        if claudes_file.exists() && Version::detect(context) == Version::V1 {
            files.push(claudes_file);
        }
        files
    }

    fn instruct(&self, context: &SetupContext<'_>, setup: &mut AgentSetup, text: &str) {
        let file = setup.add_instructions(context, "shell.md", text);
        if !config_override::push(context, setup, "instructions", &file.to_string_lossy()) {
            setup.warnings.push(
                "the model is not told of your shell while both `OPENCODE_CONFIG` and the overlay are taken; unset one".into(),
            );
        }
    }

    fn install(&self, context: &SetupContext<'_>) -> Install {
        let mut install = Install::default();
        let folder = paths::config_folder(context);
        let files = paths::CONFIG_FILES.map(|name| folder.join(name));
        let default_file = folder.join("opencode.json");
        let file = files.iter().rfind(|file| file.exists()).unwrap_or(&default_file);
        let configs =
            files.each_ref().map(|file| settings::read(context, file).unwrap_or_default());

        let configured = configs.iter().rev().find_map(|config| config["shell"].as_str());
        if let Some(shim) = config_override::choose_shell(context, configured, &mut install.setup) {
            install.edit(file, Edit::Set(&["shell"], shim.to_string_lossy().into()));
        }
        let plugin =
            plugin::add_workdir_plugin(context, Version::detect(context), &mut install.setup);
        install.edit(file, Edit::Push(plugin.list, plugin.path.into()));
        // An `AGENTS.md` that only runpen wrote would hide the file that OpenCode falls back on.
        if let [agents_file, _fallback] = &self.instruction_files(context)[..]
            && is_missing_or_runpens(agents_file)
        {
            install.edit(file, Edit::Push(&["instructions"], "~/.claude/CLAUDE.md".into()));
        }
        if has_shell_rc_plugin(&folder, &configs) {
            install.notes.push(format!(
                "opencode-shell-rc is still installed, and would load every alias again and rewrite the index; remove it from the plugins in `{}`",
                folder.display()
            ));
        }
        install
    }
}

impl ModelTraffic for OpenCode {
    fn thread_of(&self, header: HeaderLookup<'_>, conversation: &Conversation) -> String {
        match header("x-parent-session-id") {
            Some(_) => SUBAGENT_THREAD.into(),
            None if conversation.tools.is_empty() => AUXILIARY_THREAD.into(),
            None => MAIN_THREAD.into(),
        }
    }

    fn shell_command<'a>(&self, call: &'a ToolCall) -> Option<&'a str> {
        match call.name.as_str() {
            "bash" | "shell" => call.input["command"].as_str(),
            _ => None,
        }
    }

    /// To OpenCode, a command that ran is never an error, whatever its status.
    fn was_refused(&self, result: &ToolResult) -> bool {
        const REFUSAL_PREFIXES: [&str; 5] = [
            r#"{"error""#,
            "The user has specified a rule",
            "The user rejected",
            "The bash tool was called with invalid",
            "Tool execution aborted",
        ];
        result.is_error || REFUSAL_PREFIXES.iter().any(|prefix| result.text.starts_with(prefix))
    }
}

/// Whether a file of instructions cannot be read, or holds runpen's block and nothing else.
fn is_missing_or_runpens(file: &Path) -> bool {
    let Ok(text) = std::fs::read(file) else { return true };
    !text.is_empty() && runpen_shell::index::without_block(&text).is_ok_and(|rest| rest.is_empty())
}

/// Whether the plugin opencode-shell-rc is in the config `folder`, or listed in one of `configs`.
fn has_shell_rc_plugin(folder: &Path, configs: &[Value]) -> bool {
    const NAME: &str = "shell-rc";
    ["plugin", "plugins"].into_iter().any(|list| {
        let mut in_folder = settings::list_folder(&folder.join(list));
        in_folder.any(|entry| entry.file_name().to_string_lossy().contains(NAME))
            || configs.iter().any(|config| config[list].to_string().contains(NAME))
    })
}
