//! What OpenCode keeps in the user's home, and how each part reaches the box.

use std::ffi::OsString;
use std::path::Path;

use super::config::{self, ConfigFile};
use super::credentials;
use super::paths::{self, BOX_DATA, BOX_DATABASE, CONFIG_FILES, UserPath};
use super::providers::Providers;
use super::version::Version;
use crate::arguments::{has_flag, values_of};
use crate::{AgentSetup, ReplayNeeds, SetupContext, WriteBack};

/// What is copied from a config folder. `service.json` is not, since it has the password of a
/// server outside the box.
const COPIED_ENTRIES: [&str; 17] = [
    "tui.json",
    "tui.jsonc",
    "agent",
    "agents",
    "command",
    "commands",
    "mode",
    "modes",
    "plugin",
    "plugins",
    "skill",
    "skills",
    "tool",
    "tools",
    "themes",
    "prompts",
    "instructions",
];
/// The packages that plugins import. OpenCode installs them if they are missing.
const PACKAGE_ENTRIES: [&str; 4] =
    ["package.json", "package-lock.json", "bun.lock", "node_modules"];
/// Other agents' instructions and skills, which OpenCode falls back on.
const FALLBACK_ENTRIES: [&str; 3] = [".claude/CLAUDE.md", ".claude/skills", ".agents/skills"];
/// Variables that name host paths or an editor, or that hold API keys.
const WITHHELD_VARIABLES: [&str; 6] = [
    "OPENCODE_EDITOR_SSE_PORT",
    "OPENCODE_CONFIG",
    "OPENCODE_CONFIG_DIR",
    "OPENCODE_DB",
    "OPENCODE_AUTH_CONTENT",
    "OPENCODE_PID",
];

/// Gathers what the box needs of the user's.
pub(super) fn gather(
    context: &SetupContext<'_>,
    version: Version,
    args: &[OsString],
) -> AgentSetup {
    let mut setup = AgentSetup::default();
    let mut providers = Providers::new(context, version);
    setup.pass_variables(context, &["OPENCODE_"], &WITHHELD_VARIABLES);

    let config_files = copy_config_folders(context, &mut setup);
    for (_, model) in values_of(args, &["-m", "--model"]) {
        providers.clouds.learn_choices(&serde_json::json!({"model": model}));
    }
    let project_config = config::gather(context, config_files, version, &mut providers, &mut setup);
    setup.copy_entries(context, context.home, "", &FALLBACK_ENTRIES, &WriteBack::Never);
    copy_state(context, &mut providers, &mut setup);

    providers.add_keys_in_variables(&mut setup);
    match version {
        Version::V1 => credentials::add_from_file(context, &providers, &mut setup),
        Version::V2 => credentials::add_from_database(context, &providers, &mut setup),
    }
    providers.clouds.add_to(&project_config, &mut setup);
    persist_data(context, args, &mut setup);
    setup
}

/// Copies the user's config folders, apart from the config files themselves. Gives every place where
/// OpenCode looks for such a file, in its order.
fn copy_config_folders(context: &SetupContext<'_>, setup: &mut AgentSetup) -> Vec<ConfigFile> {
    let [global_folder, dot_folder] = paths::user_folders(context);
    let named_file =
        locate(context, "OPENCODE_CONFIG", ".config/opencode-named/opencode.jsonc", setup);
    let named_folder = locate(context, "OPENCODE_CONFIG_DIR", ".config/opencode-folder", setup);
    let files_in = |folder: &UserPath| CONFIG_FILES.map(|name| ConfigFile::User(folder.join(name)));

    copy_config_folder(context, &global_folder, setup);
    let mut files = Vec::from(files_in(&global_folder));
    files.extend(named_file);
    files.extend(paths::project_config_files(context).into_iter().map(ConfigFile::Project));
    for folder in [ConfigFile::User(dot_folder)].into_iter().chain(named_folder) {
        match folder {
            ConfigFile::User(folder) => {
                copy_config_folder(context, &folder, setup);
                files.extend(files_in(&folder));
            }
            ConfigFile::Project(folder) => {
                files.extend(CONFIG_FILES.map(|name| ConfigFile::Project(folder.join(name))));
            }
        }
    }
    files
}

/// The file or folder that the user's `variable` names, if it is set. The agent finds the user's own
/// at `in_box`. One that a box can write counts as the project's, and stays where it is.
fn locate(
    context: &SetupContext<'_>,
    variable: &str,
    in_box: &str,
    setup: &mut AgentSetup,
) -> Option<ConfigFile> {
    let on_host = context.cwd.join(context.variable(variable)?);
    if context.is_writable(&on_host) {
        setup.add_notice(format!(
            "the agent can write what `{variable}` names, so a provider's URL there gets no key; keep providers in `~/.config/opencode`"
        ));
        // The box has no link from outside its folders. A link inside them may be the box's own.
        let is_in_box = context.writable.iter().any(|folder| on_host.starts_with(folder));
        let target = runpen_files::real_path(&on_host);
        let leads_into_box = context.writable.iter().any(|folder| target.starts_with(folder));
        let path = if is_in_box {
            on_host
        } else if leads_into_box {
            target
        } else {
            return None;
        };
        setup.env.insert(variable.into(), path.clone().into());
        return Some(ConfigFile::Project(path));
    }
    setup.env.insert(variable.into(), context.box_home.join(in_box).into());
    Some(ConfigFile::User(UserPath { on_host, in_box: in_box.into() }))
}

fn copy_config_folder(context: &SetupContext<'_>, folder: &UserPath, setup: &mut AgentSetup) {
    let UserPath { on_host, in_box } = folder;
    setup.copy_entries(context, on_host, in_box, &["AGENTS.md"], &WriteBack::Whole);
    setup.copy_entries(context, on_host, in_box, &COPIED_ENTRIES, &WriteBack::Never);
    setup.copy_entries(context, on_host, in_box, &PACKAGE_ENTRIES, &WriteBack::DISCARD);
}

/// Copies what OpenCode remembers by itself. The choice of model is written back, or each run would
/// forget it.
fn copy_state(context: &SetupContext<'_>, providers: &mut Providers<'_>, setup: &mut AgentSetup) {
    let folder = context.folder("XDG_STATE_HOME", ".local/state").join("opencode");
    let models_file = folder.join("model.json");
    if let Some(models) = setup.read_settings(context, &models_file) {
        providers.clouds.last_used =
            models["recent"][0]["providerID"].as_str().unwrap_or_default().into();
        let write_back = WriteBack::Fields(&["recent", "favorite", "variant"], &[]);
        setup.add_json(".local/state/opencode/model.json", &models, &models_file, write_back);
    }
    setup.copy_entries(
        context,
        &folder,
        ".local/state/opencode",
        &["kv.json"],
        &WriteBack::DISCARD,
    );
    let catalogue = paths::catalogue_file(context.env, context.home);
    setup.copy(context, &catalogue, ".cache/opencode/models.json", &WriteBack::DISCARD);
}

/// One database holds all projects' conversations, so it cannot be shared with the agent run without
/// runpen. Version 2's background server would also take up a boxed conversation that it found there.
fn persist_data(context: &SetupContext<'_>, args: &[OsString], setup: &mut AgentSetup) {
    if context.placement.is_boxed {
        let database = context.box_home.join(BOX_DATABASE).join("opencode.db");
        setup.overrides.insert("OPENCODE_DB".into(), database.into());
    }
    setup.database = Some(BOX_DATABASE.into());
    let resumes = has_flag(args, &["-c", "--continue", "-s", "--session"]);
    setup.persist(BOX_DATABASE, if resumes { ReplayNeeds::All } else { ReplayNeeds::Nothing });
    for name in ["snapshot", "tool-output"] {
        setup.persist(Path::new(BOX_DATA).join(name), ReplayNeeds::Nothing);
    }
    for path in [".cache/opencode/bin", ".cache/opencode/packages"] {
        setup.persist(path, ReplayNeeds::TodaysCopy);
    }
}
