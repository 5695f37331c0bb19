//! Gemini CLI.

mod home;

use std::ffi::OsString;
use std::path::PathBuf;

use runpen_dialect::{Conversation, ToolCall, ToolResult};
use runpen_files::OsText;
use runpen_shell::Opening;
use serde_json::{Value, json};

use crate::arguments::subcommand_at;
use crate::normalise::common_and;
use crate::shell::quoted;
use crate::{
    AUXILIARY_THREAD, Agent, Edit, Forking, Host, Install, MAIN_THREAD, Normaliser, Rule,
    SUBAGENT_THREAD, Setup, files, has_flag, script_in,
};

pub struct Gemini;

const AFTER_TRAP: &str = "\"$_bgpids_file\"' EXIT\n";
const AFTER_COMMAND: &str = "\n)\n__code=";
const HOOKS: &[&str] = &["hooks", "BeforeTool"];

fn directory_hook(host: &Host<'_>) -> Value {
    let hook = json!({"name": "runpen", "type": "command", "command": quoted(host.place.folder.workdir_hook())});
    json!({"matcher": "run_shell_command", "hooks": [hook]})
}

/// Its screen takes no keys until the user has judged each added folder, so it gets a copy of their
/// list with the run's own. False where a choice of theirs about the project would be lost with that.
fn trust_instructions(host: &Host<'_>, setup: &mut Setup) -> bool {
    const VARIABLE: &str = "GEMINI_CLI_TRUSTED_FOLDERS_PATH";
    let usual = host.folder("GEMINI_CLI_HOME", "").join(".gemini/trustedFolders.json");
    let own = host.text(VARIABLE).map_or(usual, PathBuf::from);
    let Ok(mut list) = files::read(host, &own) else { return false };
    let covers = |(path, level): (&String, &Value)| {
        let mut folders = std::path::Path::new(path).ancestors();
        folders.nth((level == "TRUST_PARENT").into()).is_some_and(|it| host.cwd.starts_with(it))
    };
    if !has_flag(&setup.args, &["--skip-trust"]) && !files::entries(&list).any(covers) {
        return false;
    }
    let folder = &host.place.folder.0;
    list[&*folder.join("instructions").to_string_lossy()] = json!("TRUST_FOLDER");
    setup.run_files.push(("trusted.json".into(), list.to_string()));
    setup.overrides.insert(VARIABLE.into(), folder.join("trusted.json").into());
    true
}

fn is_subcommand(args: &[OsString]) -> bool {
    let names =
        ["mcp", "extensions", "extension", "skills", "skill", "hooks", "hook", "gemma", "models"];
    subcommand_at(args, &names, &[]) == Some(0)
}

impl Agent for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn project_settings(&self) -> &'static str {
        ".gemini"
    }

    fn login_hosts(&self) -> &'static [&'static str] {
        &["accounts.google.com"]
    }

    fn signs(&self) -> &'static [&'static str] {
        &["GEMINI_CLI"]
    }

    fn install_command(&self) -> Option<&'static str> {
        Some("npm install -g @google/gemini-cli")
    }

    fn set_up(&self, host: &Host<'_>, args: &[OsString]) -> Setup {
        let (mut setup, settings) =
            home::gather(host, has_flag(args, &["-r", "--resume", "--list-sessions"]));
        setup.choose_shell(host, [], |_| false, &["bash"]);
        setup.shims_on_path = true;
        setup.may_work_elsewhere = has_flag(args, &["-w", "--worktree"]);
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

    fn forking(&self) -> Option<Forking> {
        Some(Forking {
            openers: &["-r", "--resume", "-i", "--prompt-interactive"],
            typed: &["--prompt-interactive"],
            headless: [&[], &["--prompt"]],
            takes_model: true,
        })
    }

    fn is_interactive(&self, args: &[OsString]) -> bool {
        let headless = ["-p", "--prompt", "-v", "--version", "-h", "--help", "--list-sessions"];
        !is_subcommand(args) && !has_flag(args, &headless)
    }

    /// The command is in a subshell, after a trap that lists its jobs. Hooks have no such wrapper.
    fn command_in(&self, shell_args: &[OsText]) -> Option<OsText> {
        let script = script_in(shell_args)?.lossy();
        let (_, rest) = script.split_once(AFTER_TRAP)?;
        Some(rest.rsplit_once(AFTER_COMMAND).map_or(rest, |(command, _)| command).into())
    }

    fn with_command(&self, script: &[u8], command: &str) -> Vec<u8> {
        let text = String::from_utf8_lossy(script);
        let parts = text.split_once(AFTER_TRAP).zip(text.rsplit_once(AFTER_COMMAND));
        parts.map_or(command.into(), |((start, _), (_, end))| {
            format!("{start}{AFTER_TRAP}{command}{AFTER_COMMAND}{end}").into()
        })
    }

    fn opening(&self, script: &[u8]) -> Opening {
        Opening::Start(script.windows(10).any(|it| it == AFTER_COMMAND.as_bytes()).into())
    }

    fn directory_parameter(&self) -> Option<&'static str> {
        Some("dir_path")
    }

    fn instruction_files(&self, host: &Host<'_>) -> Vec<PathBuf> {
        vec![host.folder("GEMINI_CLI_HOME", "").join(".gemini").join(home::instructions_name(host))]
    }

    fn instruct(&self, host: &Host<'_>, setup: &mut Setup, text: &str) {
        if !is_subcommand(&setup.args)
            && (!self.is_interactive(&setup.args) || trust_instructions(host, setup))
        {
            let file = setup.add_instructions(host, &home::instructions_name(host), text);
            // With `=`, since the option takes every word that follows it.
            let mut option = OsString::from("--include-directories=");
            option.extend(file.parent().map(|it| it.as_os_str()));
            setup.args.insert(crate::arguments::end_of_options(&setup.args), option);
        }
    }

    /// It takes no settings for one run, so this needs the box's copy of the user's.
    fn check_directories(&self, host: &Host<'_>, setup: &mut Setup) {
        let Some(file) = setup.files.iter_mut().find(|it| it.path == *home::SETTINGS) else {
            return;
        };
        let mut settings = crate::parse_settings(&file.bytes).unwrap_or_default();
        let mut hooks = settings[HOOKS[0]][HOOKS[1]].as_array().cloned().unwrap_or_default();
        hooks.push(directory_hook(host));
        files::set(&mut settings, HOOKS, hooks.into());
        file.bytes = format!("{settings:#}\n").into();
    }

    fn install(&self, host: &Host<'_>) -> Install {
        let (mut install, home) = (Install::default(), host.folder("GEMINI_CLI_HOME", ""));
        install.setup.choose_shell(host, [], |_| false, &["bash"]);
        install.setup.hook_shells(host);
        install.edit(&home.join(".gemini/settings.json"), Edit::Push(HOOKS, directory_hook(host)));
        // It reads only one such file, so a new one would hide the other.
        let [own, shared] = [".gemini/.env", ".env"].map(|name| home.join(name));
        let hook =
            install.setup.overrides.get("BASH_ENV").map(|it| it.to_string_lossy().into_owned());
        let line = format!("BASH_ENV=`{}`\n", hook.unwrap_or_default());
        install.edit(
            if !own.exists() && shared.exists() { &shared } else { &own },
            Edit::Append(line),
        );
        install.notes.push(
            "Gemini CLI reads only the nearest `.env`, and none in a folder that it does not trust; where a project has its own, use `runpen gemini`, or `runpen --box none --no-record gemini`".into(),
        );
        install.notes.extend(host.text("BASH_ENV").map(|_| {
            "your own `BASH_ENV` beats the one in `.env`; unset it for Gemini CLI".into()
        }));
        install
    }

    fn thread_of(&self, _: &dyn Fn(&str) -> Option<String>, conversation: &Conversation) -> String {
        match &conversation.tools {
            tools if tools.is_empty() => AUXILIARY_THREAD,
            tools if tools.iter().any(|tool| tool == "complete_task") => SUBAGENT_THREAD,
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
            mask("process-id", r"(Process Group PGID: )\d+"),
            Normaliser::new(
                "process-id",
                Rule::Handle(r"(Background PIDs: |\(PID: |[Pp]rocess |background-)(\d+)[\d, ]*"),
            ),
            Normaliser::new("skill-order", Rule::SortMatches(r"(?s)<skill>.*?</skill>")),
            Normaliser::new("skill-order", Rule::SortList("enum")),
            mask(
                "skill-order",
                r"(Activates a specialized agent skill by name \(Available: )[^)]*",
            ),
            mask("call-id", r"(\b[a-z][\w.-]*_)\d{13}_\d+"),
            Normaliser::new("spill-file", Rule::Handle(r"(/tool-outputs/)([\w/.-]*\w)")),
        ])
    }
}
