//! Gemini CLI.

mod credentials;
mod home;
pub(super) mod managed;
mod profile;
mod servers;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use runpen_dialect::{Conversation, ToolCall, ToolResult};
use runpen_files::OsText;
use runpen_shell::InjectionPoint;
use serde_json::{Value, json};

use crate::arguments::{end_of_options, has_flag, script_in, subcommand_at};
use crate::quoting::quoted;
use crate::settings::{self, entries, parse_settings};
use crate::{
    AUXILIARY_THREAD, Agent, AgentSetup, Edit, HeaderLookup, Install, Instructions, MAIN_THREAD,
    ModelTraffic, Profile, SUBAGENT_THREAD, SetupContext, ShellTool, Startup,
};

pub(super) struct Gemini;

const SUBCOMMANDS: [&str; 9] =
    ["mcp", "extensions", "extension", "skills", "skill", "hooks", "hook", "gemma", "models"];

// The wrapper runs a command in a subshell, after a trap that lists its jobs. Hooks have no wrapper.
const BEFORE_COMMAND: &str = "\"$_bgpids_file\"' EXIT\n";
const AFTER_COMMAND: &str = "\n)\n__code=";

/// Where the settings list the hooks that run before a tool.
const BEFORE_TOOL_HOOKS: &[&str; 2] = &["hooks", "BeforeTool"];

impl Agent for Gemini {
    fn profile(&self) -> &Profile {
        &profile::PROFILE
    }
}

impl Startup for Gemini {
    fn set_up(&self, context: &SetupContext<'_>, args: &[OsString]) -> AgentSetup {
        let (mut setup, user_settings) = home::gather(context, args);
        choose_shell(context, &mut setup);
        setup.shims_on_path = true;
        setup.may_work_elsewhere = has_flag(args, &["-w", "--worktree"]);
        if context.placement.skips_prompts && !is_subcommand(args) {
            let has_approval_mode = has_flag(args, &["-y", "--yolo", "--approval-mode"])
                || user_settings["security"]["disableYoloMode"] == true
                || user_settings["admin"]["secureModeEnabled"] == true;
            if !has_approval_mode {
                setup.args.push("--yolo".into());
            }
            if !has_flag(args, &["--skip-trust"]) {
                setup.args.push("--skip-trust".into());
            }
        }
        if !is_subcommand(args) {
            managed::add_policies(context, &mut setup);
        }
        if context.placement.is_boxed {
            // Gemini CLI's own sandbox needs a container engine.
            setup.overrides.insert("GEMINI_SANDBOX".into(), "false".into());
        }
        setup.args.extend_from_slice(args);
        setup
    }

    fn headless_args(&self, prompt: &str) -> Vec<String> {
        ["--model", "gemini-3.8-flash", "--prompt", prompt].map(str::to_owned).into()
    }

    fn is_interactive(&self, args: &[OsString]) -> bool {
        let headless = ["-p", "--prompt", "-v", "--version", "-h", "--help", "--list-sessions"];
        !is_subcommand(args) && !has_flag(args, &headless)
    }
}

impl ShellTool for Gemini {
    fn command_in(&self, shell_args: &[OsText]) -> Option<OsText> {
        let script = script_in(shell_args)?.lossy();
        let (_, rest) = script.split_once(BEFORE_COMMAND)?;
        Some(rest.rsplit_once(AFTER_COMMAND).map_or(rest, |(command, _)| command).into())
    }

    fn with_command(&self, script: &[u8], command: &str) -> Vec<u8> {
        let text = String::from_utf8_lossy(script);
        if let Some((start, _)) = text.split_once(BEFORE_COMMAND)
            && let Some((_, end)) = text.rsplit_once(AFTER_COMMAND)
        {
            format!("{start}{BEFORE_COMMAND}{command}{AFTER_COMMAND}{end}").into()
        } else {
            command.into()
        }
    }

    fn injection_point(&self, script: &[u8]) -> InjectionPoint {
        let is_in_subshell =
            script.windows(AFTER_COMMAND.len()).any(|window| window == AFTER_COMMAND.as_bytes());
        InjectionPoint::Start(is_in_subshell.into())
    }

    /// Gemini CLI takes no settings for one run, so the hook goes into the box's copy of the user's.
    fn check_directories(&self, context: &SetupContext<'_>, setup: &mut AgentSetup) {
        let Some(file) = setup.files.iter_mut().find(|file| file.path == *home::SETTINGS_FILE)
        else {
            return;
        };
        let mut box_settings = parse_settings(&file.bytes).unwrap_or_default();
        let [section, event] = BEFORE_TOOL_HOOKS;
        let mut hooks = box_settings[section][event].as_array().cloned().unwrap_or_default();
        hooks.push(directory_hook(context));
        settings::set(&mut box_settings, BEFORE_TOOL_HOOKS, hooks.into());
        file.bytes = format!("{box_settings:#}\n").into();
    }
}

impl Instructions for Gemini {
    fn instruction_files(&self, context: &SetupContext<'_>) -> Vec<PathBuf> {
        vec![home::gemini_home(context).join(".gemini").join(home::instructions_name(context))]
    }

    fn instruct(&self, context: &SetupContext<'_>, setup: &mut AgentSetup, text: &str) {
        if is_subcommand(&setup.args) {
            return;
        }
        if self.is_interactive(&setup.args) && !trust_instructions_folder(context, setup) {
            return;
        }
        let file = setup.add_instructions(context, &home::instructions_name(context), text);
        // Without `=`, the option would take every word that follows it.
        let mut option = OsString::from("--include-directories=");
        if let Some(folder) = file.parent() {
            option.push(folder);
        }
        setup.args.insert(end_of_options(&setup.args), option);
    }

    fn install(&self, context: &SetupContext<'_>) -> Install {
        let mut install = Install::default();
        choose_shell(context, &mut install.setup);
        install.setup.hook_shells(context);
        let home = home::gemini_home(context);
        let add_hook = Edit::Push(BEFORE_TOOL_HOOKS, directory_hook(context));
        install.edit(&home.join(home::SETTINGS_FILE), add_hook);

        // Gemini CLI reads only one `.env`, so a new one of its own would hide the home's.
        let [dedicated, shared] = home::DOTENV_FILES.map(|name| home.join(name));
        let dotenv = if !dedicated.exists() && shared.exists() { shared } else { dedicated };
        let bash_hook = install.setup.overrides.get("BASH_ENV").cloned().unwrap_or_default();
        install
            .edit(&dotenv, Edit::Append(format!("BASH_ENV=`{}`\n", bash_hook.to_string_lossy())));

        install.notes.push(
            "Gemini CLI reads only the nearest `.env`, and none in a folder that it does not trust; where a project has its own, use `runpen gemini`, or `runpen --box none --no-record gemini`".into(),
        );
        if context.has_variable("BASH_ENV") {
            install.notes.push(
                "your own `BASH_ENV` beats the one in `.env`; unset it for Gemini CLI".into(),
            );
        }
        install
    }
}

impl ModelTraffic for Gemini {
    fn thread_of(&self, _: HeaderLookup<'_>, conversation: &Conversation) -> String {
        if conversation.tools.is_empty() {
            AUXILIARY_THREAD.into()
        } else if conversation.tools.iter().any(|tool| tool == "complete_task") {
            SUBAGENT_THREAD.into()
        } else {
            MAIN_THREAD.into()
        }
    }

    fn shell_command<'a>(&self, call: &'a ToolCall) -> Option<&'a str> {
        match call.name.as_str() {
            "run_shell_command" => call.input["command"].as_str(),
            _ => None,
        }
    }

    fn was_refused(&self, result: &ToolResult) -> bool {
        result.is_error || !result.text.contains("Output:")
    }
}

fn is_subcommand(args: &[OsString]) -> bool {
    subcommand_at(args, &SUBCOMMANDS, &[]) == Some(0)
}

/// Gemini CLI always uses bash.
fn choose_shell(context: &SetupContext<'_>, setup: &mut AgentSetup) {
    setup.choose_shell(context, [], |_| false, &["bash"]);
}

/// The settings' entry that has runpen's hook check each command's directory.
fn directory_hook(context: &SetupContext<'_>) -> Value {
    let command = quoted(context.placement.folder.workdir_hook());
    let hook = json!({"name": "runpen", "type": "command", "command": command});
    json!({"matcher": "run_shell_command", "hooks": [hook]})
}

/// Gemini CLI's screen takes no keystrokes until the user has judged each added folder. So it gets
/// a copy of the user's list of trusted folders, with the run's instructions added. Gives false, and
/// does nothing, if the user has yet to judge the project: that answer would be lost with the copy.
fn trust_instructions_folder(context: &SetupContext<'_>, setup: &mut AgentSetup) -> bool {
    const VARIABLE: &str = "GEMINI_CLI_TRUSTED_FOLDERS_PATH";
    const COPY: &str = "trusted.json";
    let default_file = home::gemini_home(context).join(".gemini/trustedFolders.json");
    let file = context.variable(VARIABLE).map_or(default_file, PathBuf::from);
    let Ok(mut trust_levels) = settings::read(context, &file) else { return false };
    let covers_cwd = |(path, level): (&String, &Value)| {
        let path = Path::new(path);
        let judged = if level == "TRUST_PARENT" { path.parent() } else { Some(path) };
        judged.is_some_and(|folder| context.cwd.starts_with(folder))
    };
    if !has_flag(&setup.args, &["--skip-trust"]) && !entries(&trust_levels).any(covers_cwd) {
        return false;
    }
    trust_levels[&*context.run_file("instructions").to_string_lossy()] = json!("TRUST_FOLDER");
    setup.run_files.push((COPY.into(), trust_levels.to_string()));
    setup.overrides.insert(VARIABLE.into(), context.run_file(COPY).into());
    true
}
