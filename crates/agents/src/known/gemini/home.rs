//! What Gemini CLI keeps in the user's home, and how each part reaches the box.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::credentials::{self, URL_VARIABLES};
use super::{managed, servers};
use crate::arguments::has_flag;
use crate::install::is_installed;
use crate::{
    AgentSetup, PersistentDir, ReplayNeeds, SetupContext, SharedEntries, WriteBack, settings,
};

pub(super) const SETTINGS_FILE: &str = ".gemini/settings.json";
/// The files of variables that Gemini CLI looks for in a folder, in its order.
pub(super) const DOTENV_FILES: [&str; 2] = [".gemini/.env", ".env"];

/// Variables that name host paths, or an editor or session that runpen itself was started from.
const WITHHELD_VARIABLES: [&str; 8] = [
    "GEMINI_CLI",
    "GEMINI_CLI_HOME",
    "GEMINI_CLI_SYSTEM_SETTINGS_PATH",
    "GEMINI_CLI_SYSTEM_DEFAULTS_PATH",
    "GEMINI_CLI_TRUSTED_FOLDERS_PATH",
    "GEMINI_CLI_IDE_SERVER_PORT",
    "GEMINI_CLI_IDE_PID",
    "GEMINI_CLI_IDE_WORKSPACE_PATH",
];
const COPIED_ENTRIES: [&str; 7] =
    ["commands", "skills", "agents", "policies", "hooks", "keybindings.json", "system.md"];
const SCRATCH_ENTRIES: [&str; 7] = [
    "state.json",
    "installation_id",
    "google_accounts.json",
    "trustedFolders.json",
    "trusted_hooks.json",
    "mcp-server-enablement.json",
    "acknowledgments",
];

/// The folder that holds the user's `.gemini`.
pub(super) fn gemini_home(context: &SetupContext<'_>) -> PathBuf {
    context.folder("GEMINI_CLI_HOME", "")
}

/// The name of Gemini CLI's instruction files, which the user's settings may change.
pub(super) fn instructions_name(context: &SetupContext<'_>) -> String {
    let user_settings =
        settings::read(context, &gemini_home(context).join(SETTINGS_FILE)).unwrap_or_default();
    let name_or_list = &user_settings["context"]["fileName"];
    let name = name_or_list
        .as_str()
        .or(name_or_list[0].as_str())
        .filter(|name| !name.contains('/') && name.ends_with(".md"));
    name.unwrap_or("GEMINI.md").to_owned()
}

/// Gathers what the box needs of the user's. Also gives the user's settings.
pub(super) fn gather(context: &SetupContext<'_>, args: &[OsString]) -> (AgentSetup, Value) {
    let mut setup = AgentSetup::default();
    let home = gemini_home(context);
    let folder = home.join(".gemini");

    // As in Gemini CLI, the environment beats `.env`.
    let dotenv = read_dotenv(context, &home, &mut setup);
    let mut env = context.env.clone();
    for (name, value) in &dotenv {
        env.entry(name.clone()).or_insert(value.into());
    }
    let context = &SetupContext { env: &env, ..*context };
    setup.pass_variables(context, &["GEMINI_", "GOOGLE_", "CODE_ASSIST_"], &WITHHELD_VARIABLES);
    // Of the home's own `.env`, which serves every program, only what Gemini CLI reads goes in.
    if folder.join(".env").exists() {
        for (name, _) in &dotenv {
            setup.pass_variable(context, name);
        }
    }
    credentials::add_keys_in_variables(context, &mut setup);

    copy_files(context, &home, &mut setup);
    let user_settings = add_settings(context, &folder, &mut setup);
    persist_conversations(context, &folder, args, &mut setup);
    (setup, user_settings)
}

/// The variables of the nearest `.env`, which is the only one that Gemini CLI reads. One in the
/// project gives none here, since Gemini CLI finds it in the box by itself.
fn read_dotenv(
    context: &SetupContext<'_>,
    home: &Path,
    setup: &mut AgentSetup,
) -> Vec<(String, String)> {
    let folders = context.cwd.ancestors().chain([home]);
    let mut candidates = folders.flat_map(|folder| DOTENV_FILES.map(|name| folder.join(name)));
    let Some(file) = candidates.find(|file| file.is_file()) else { return Vec::new() };
    let mut variables = settings::read_dotenv(&file);
    if context.is_writable(&file) {
        note_project_dotenv(context, &file, variables, setup);
        return Vec::new();
    }
    variables.retain(|(name, value)| {
        !is_installed(value)
            && (context.env.contains_key(name) || !setup.take_network_variable(name, value))
    });
    variables
}

/// A project's plain `.env` is the application's, so it must not choose Gemini CLI's account.
fn note_project_dotenv(
    context: &SetupContext<'_>,
    file: &Path,
    variables: Vec<(String, String)>,
    setup: &mut AgentSetup,
) {
    let hides_account = context.placement.skips_prompts && !file.ends_with(".gemini/.env");
    for (name, value) in variables {
        if hides_account && credentials::chooses_account(&name) {
            if !context.has_variable(&name) {
                setup.add_notice(format!(
                    "`{name}` in the project's `.env` goes to commands only; if it is for Gemini CLI, export it"
                ));
                // A variable that is set, even to nothing, beats the file.
                setup.env.insert(name, "".into());
            }
        } else if URL_VARIABLES.contains(&name.as_str()) {
            setup.project_urls.push(value);
        }
    }
}

fn copy_files(context: &SetupContext<'_>, home: &Path, setup: &mut AgentSetup) {
    let folder = home.join(".gemini");
    setup.copy_entries(context, &folder, ".gemini", &COPIED_ENTRIES, &WriteBack::Never);
    setup.copy_entries(context, &home.join(".agents"), ".agents", &["skills"], &WriteBack::Never);
    for name in BTreeSet::from(["GEMINI.md", &instructions_name(context)]) {
        setup.copy_entries(context, &folder, ".gemini", &[name], &WriteBack::Whole);
    }
    setup.mount_read_only(context, &folder.join("extensions"), ".gemini/extensions");
    setup.copy_entries(context, &folder, ".gemini", &SCRATCH_ENTRIES, &WriteBack::DISCARD);
}

/// Gives the box its copy of the user's settings and all that they name, and returns that copy.
fn add_settings(context: &SetupContext<'_>, folder: &Path, setup: &mut AgentSetup) -> Value {
    let file = folder.join("settings.json");
    let mut user_settings = setup.read_settings(context, &file).unwrap_or_else(|| json!({}));
    if let Some(hooks) =
        user_settings.pointer_mut("/hooks/BeforeTool").and_then(Value::as_array_mut)
    {
        hooks.retain(|hook| !is_installed(&hook.to_string()));
    }
    managed::fold_into(context, &mut user_settings, setup);
    setup.note_secrets(&user_settings);
    setup.pass_referenced_variables(context, &user_settings);
    setup.provide_for_commands(context, "a hook of yours", &user_settings["hooks"]);
    servers::gather(context, folder, &mut user_settings, setup);
    credentials::add_login(context, folder, setup);
    credentials::settle_auth_method(context, folder, &mut user_settings, setup);
    // The agent's installation is read-only in the box.
    for setting in ["enableAutoUpdate", "enableAutoUpdateNotification"] {
        settings::set(&mut user_settings, &["general", setting], json!(false));
    }
    let write_back = WriteBack::Fields(&["model"], &["ui", "ide"]);
    setup.add_json(SETTINGS_FILE, &user_settings, &file, write_back);
    user_settings
}

/// Gemini CLI files conversations under a short name that it gives each folder at its first start
/// there.
fn persist_conversations(
    context: &SetupContext<'_>,
    folder: &Path,
    args: &[OsString],
    setup: &mut AgentSetup,
) {
    let registry_file = folder.join("projects.json");
    let registry = settings::read(context, &registry_file).unwrap_or_default();
    let cwd = context.cwd.to_string_lossy();
    let is_plain = |name: &&str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    let short_name = registry["projects"][&*cwd].as_str().filter(is_plain);
    if let Some(name) = short_name {
        let for_box = json!({"projects": {cwd: name}});
        setup.add_json(".gemini/projects.json", &for_box, &registry_file, WriteBack::DISCARD);
    }
    let resumes = has_flag(args, &["-r", "--resume", "--list-sessions"]);
    setup.persistent_dirs.push(PersistentDir {
        path: ".gemini/tmp".into(),
        shared: short_name.map(|name| SharedEntries {
            folder: folder.join("tmp"),
            entries: vec![name.to_owned()],
        }),
        replay_needs: if resumes { ReplayNeeds::All } else { ReplayNeeds::Subfolder("memory") },
    });
}
