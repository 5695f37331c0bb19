//! What Claude Code keeps in the user's home, and how each part reaches the box.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{console, credentials, managed, servers, state};
use crate::arguments::has_flag;
use crate::clouds::claude_variables;
use crate::settings::{self, entries};
use crate::{AgentSetup, PersistentDir, ReplayNeeds, SetupContext, SharedEntries, WriteBack};

pub(super) const SHELL_VARIABLE: &str = "CLAUDE_CODE_SHELL";

/// The user's variables with these prefixes reach the agent.
const PASSED_PREFIXES: [&str; 8] = [
    "ANTHROPIC_",
    "CLAUDE_",
    "DISABLE_",
    "ENABLE_TOOL_SEARCH",
    "BASH_DEFAULT_",
    "BASH_MAX_",
    "MAX_",
    "MCP_",
];
/// Variables that name host paths, or a session that runpen itself was started from.
const WITHHELD_VARIABLES: [&str; 11] = [
    "ANTHROPIC_CONFIG_DIR",
    "CLAUDE_CODE_CLIENT_CERT",
    "CLAUDE_PID",
    "CLAUDE_CONFIG_DIR",
    "CLAUDE_SECURESTORAGE_CONFIG_DIR",
    "CLAUDE_CODE_TMPDIR",
    SHELL_VARIABLE,
    "CLAUDE_CODE_SSE_PORT",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_MESSAGING_SOCKET",
];
/// Preferences that run no code and grant nothing.
const WRITTEN_BACK_SETTINGS: &[&str] = &[
    "model",
    "effortLevel",
    "alwaysThinkingEnabled",
    "theme",
    "editorMode",
    "language",
    "outputStyle",
    "verbose",
];
const COPIED_ENTRIES: [&str; 7] =
    ["rules", "agents", "commands", "skills", "output-styles", "hooks", "keybindings.json"];
/// Claude Code cuts a longer folder name to this length, and adds a hash.
const MAX_SLUG_LEN: usize = 200;

pub(super) fn config_folder(context: &SetupContext<'_>) -> PathBuf {
    context.folder("CLAUDE_CONFIG_DIR", ".claude")
}

/// Gathers what the box needs of the user's. `given` is what the user's own `--settings` says, and
/// is left as the box should get it.
pub(super) fn gather(
    context: &SetupContext<'_>,
    args: &[OsString],
    given: &mut Value,
) -> AgentSetup {
    let mut setup = AgentSetup::default();
    let folder = config_folder(context);
    let settings_file = folder.join("settings.json");
    let mut user_settings =
        setup.read_settings(context, &settings_file).unwrap_or_else(|| json!({}));
    let state_file = context.folder("CLAUDE_CONFIG_DIR", "").join(".claude.json");
    let mut state = setup.read_settings(context, &state_file).unwrap_or_else(|| json!({}));
    let mut managed = managed::SETTINGS.read(context, &mut setup);

    // As in Claude Code, the settings' variables beat the environment's.
    let mut env = context.env.clone();
    for file in [&state, &user_settings, &*given, &managed] {
        for (name, value) in entries(&file["env"]) {
            let text = match value {
                Value::String(text) => text.clone(),
                Value::Number(_) | Value::Bool(_) => value.to_string(),
                _ => continue,
            };
            env.insert(name.clone(), text.into());
        }
    }
    let context = &SetupContext { env: &env, ..*context };
    setup.pass_variables(context, &PASSED_PREFIXES, &WITHHELD_VARIABLES);
    credentials::add_keys_in_variables(context, &mut setup);
    if let Some(shim) = choose_shell(context, context.variable(SHELL_VARIABLE), &mut setup) {
        setup.overrides.insert(SHELL_VARIABLE.into(), shim.into());
    }

    managed::add_notices(context, &managed, &mut setup);
    for file in [&mut state, &mut user_settings, &mut *given, &mut managed] {
        take_variables(context, file, &mut setup);
    }
    let mut commands = json!({});
    if context.placement.is_boxed {
        for file in [&mut user_settings, &mut *given, &mut managed] {
            settings::merge(&mut commands, &credentials::take_commands(file));
        }
    }
    credentials::add_host_credentials(context, &commands, &mut setup);
    setup.note_secrets(&user_settings);
    setup.note_secrets(given);
    let write_back = WriteBack::Fields(WRITTEN_BACK_SETTINGS, &[]);
    setup.add_json(".claude/settings.json", &user_settings, &settings_file, write_back);

    setup.copy_entries(context, &folder, ".claude", &["CLAUDE.md"], &WriteBack::Whole);
    setup.copy_entries(context, &folder, ".claude", &COPIED_ENTRIES, &WriteBack::Never);
    copy_imports(context, &folder, &mut setup);
    setup.mount_read_only(context, &folder.join("plugins"), ".claude/plugins");

    let trusted_settings = [&user_settings, &*given, &managed];
    for file in trusted_settings {
        setup.provide_for_commands(context, "a hook of yours", &file["hooks"]);
        setup.provide_for_commands(context, "your status line", &file["statusLine"]);
        setup.provide_for_commands(context, "your file suggester", &file["fileSuggestion"]);
    }
    let project_settings = read_project_settings(context, &mut setup);
    let has_plugins = has_flag(args, &["--plugin-dir"])
        || project_settings.iter().chain(trusted_settings).any(enables_plugins);
    servers::gather(context, args, &state, has_plugins, &mut setup);

    let has_login = credentials::add_login(context, &folder, &mut setup);
    let has_console_login = console::add_login(context, &mut setup);
    state::add_file(context, state, &state_file, has_login || has_console_login, &mut setup);
    persist_conversations(context, &folder, args, &mut setup);
    setup
}

/// Chooses the shell as Claude Code would, given the one that its own setting names.
pub(super) fn choose_shell(
    context: &SetupContext<'_>,
    configured: Option<String>,
    setup: &mut AgentSetup,
) -> Option<PathBuf> {
    let accepts = |name: &str| name.contains("bash") || name.contains("zsh");
    // A fish user gets bash, as under every other agent.
    let users_shell = context
        .variable("SHELL")
        .map(|shell| if shell.ends_with("fish") { "bash".into() } else { shell });
    setup.choose_shell(context, [configured, users_shell], accepts, &["zsh", "bash"])
}

/// Takes out of a file's `env` what the host must have, and what the box gets in another way.
fn take_variables(context: &SetupContext<'_>, file: &mut Value, setup: &mut AgentSetup) {
    let Some(variables) = file.get_mut("env").and_then(Value::as_object_mut) else { return };
    variables.retain(|name, value| {
        let text = value.as_str().unwrap_or_default();
        if setup.take_network_variable(name, text) {
            return false;
        }
        let stays_on_host =
            credentials::stays_on_host(name, text) || WITHHELD_VARIABLES.contains(&name.as_str());
        !(context.placement.is_boxed && stays_on_host)
    });
    setup.note_secrets(&file["env"]);
}

/// Copies the instructions beside `CLAUDE.md` that it imports with `@NAME.md`.
fn copy_imports(context: &SetupContext<'_>, folder: &Path, setup: &mut AgentSetup) {
    let text = std::fs::read_to_string(folder.join("CLAUDE.md")).unwrap_or_default();
    for name in text.split_whitespace().filter_map(|word| word.strip_prefix('@')) {
        let name = name.trim_start_matches("~/.claude/").trim_start_matches("./");
        // The box can edit `CLAUDE.md`, so an import must not reach logins or other projects' memory.
        if name.ends_with(".md")
            && !name.starts_with(['/', '~'])
            && !name.contains("..")
            && !name.starts_with("projects")
        {
            setup.copy_entries(context, folder, ".claude", &[name], &WriteBack::Whole);
        }
    }
}

/// Reads the project's two settings files, and notes the base URLs that they name.
fn read_project_settings(context: &SetupContext<'_>, setup: &mut AgentSetup) -> [Value; 2] {
    let folder = context.cwd.join(".claude");
    let files = ["settings.json", "settings.local.json"]
        .map(|name| settings::read(context, &folder.join(name)).unwrap_or_default());
    let urls = files.iter().filter_map(|file| file["env"]["ANTHROPIC_BASE_URL"].as_str());
    setup.project_urls.extend(urls.map(str::to_owned));
    for file in &files {
        claude_variables::note_project_variables(context, &file["env"], setup);
    }
    files
}

fn enables_plugins(file: &Value) -> bool {
    entries(&file["enabledPlugins"]).any(|(_, is_on)| is_on != false)
}

fn persist_conversations(
    context: &SetupContext<'_>,
    folder: &Path,
    args: &[OsString],
    setup: &mut AgentSetup,
) {
    let resumes = has_flag(args, &["-c", "--continue", "-r", "--resume"]);
    // Conversations are filed by the working directory, and memory by the repository.
    let mut entries = context.project_identities().map(slug).to_vec();
    entries.dedup();
    setup.persistent_dirs.push(PersistentDir {
        path: ".claude/projects".into(),
        shared: Some(SharedEntries { folder: folder.join("projects"), entries }),
        replay_needs: if resumes { ReplayNeeds::All } else { ReplayNeeds::Subfolder("memory") },
    });
    for name in ["file-history", "plans", "tasks"] {
        setup.persist(Path::new(".claude").join(name), ReplayNeeds::Nothing);
    }
}

/// Claude Code's name for a folder: a dash for each UTF-16 unit that is no ASCII letter or digit.
fn slug(folder: &Path) -> String {
    let as_ascii = |unit: u16| {
        u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from)
    };
    let slug: String = folder.to_string_lossy().encode_utf16().map(as_ascii).collect();
    if slug.len() > MAX_SLUG_LEN { format!("{}*", &slug[..MAX_SLUG_LEN]) } else { slug }
}
