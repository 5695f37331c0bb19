//! What Codex keeps in the user's home, and how each part reaches the box.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{arguments, config, credentials, servers};
use crate::quoting::quoted;
use crate::settings::{self, strings};
use crate::{AgentSetup, ReplayNeeds, SetupContext, WriteBack};

/// Variables that name host paths, or a session or server that runpen itself was started from.
const WITHHELD_VARIABLES: [&str; 8] = [
    "CODEX_HOME",
    "CODEX_SQLITE_HOME",
    "CODEX_CA_CERTIFICATE",
    "CODEX_EXEC_SERVER_URL",
    "CODEX_THREAD_ID",
    "CODEX_TOOL_CALL_ID",
    "CODEX_SANDBOX",
    "CODEX_SANDBOX_NETWORK_DISABLED",
];
const COPIED_ENTRIES: [&str; 7] =
    ["rules", "prompts", "agents", "themes", "hooks.json", "hooks", "AGENTS.override.md"];
const SCRATCH_ENTRIES: [&str; 3] = ["models_cache.json", "version.json", "installation_id"];
const DATABASES: &str = ".codex/databases";

pub(super) fn codex_home(context: &SetupContext<'_>) -> PathBuf {
    context.folder("CODEX_HOME", ".codex")
}

/// Gathers what the box needs of the user's. Also gives the `-c` overrides that put the MCP shim
/// before Codex's servers.
pub(super) fn gather(context: &SetupContext<'_>, args: &[OsString]) -> (AgentSetup, Vec<String>) {
    let mut setup = AgentSetup::default();
    let folder = codex_home(context);

    // As in Codex, its `.env` beats the environment.
    let dotenv = read_dotenv(context, &folder.join(".env"), &mut setup);
    let mut env = context.env.clone();
    env.extend(dotenv.iter().map(|(name, value)| (name.clone(), value.into())));
    let context = &SetupContext { env: &env, ..*context };
    setup.pass_variables(context, &["CODEX_", "OPENAI_"], &WITHHELD_VARIABLES);
    for (name, _) in &dotenv {
        setup.pass_variable(context, name);
    }

    copy_files(context, &folder, &mut setup);
    let user_config = config::gather(context, &folder, args, &mut setup);
    credentials::add_providers(context, &user_config, args, &mut setup);
    credentials::add_login(context, &folder, &user_config, args, &mut setup);
    servers::provide_for(context, &user_config, &mut setup);
    provide_for_programs(context, &folder, &user_config, &mut setup);
    let config_overrides = servers::add_shims(context, &user_config, &mut setup);
    setup.own_instructions = config::developer_instructions(context, &user_config, args);
    persist_sessions(context, args, &mut setup);
    keep_path_in_login_shells(context, &mut setup);
    (setup, config_overrides)
}

/// The variables of Codex's `.env`, less those about the network, which the host takes, and less
/// Codex's own, which Codex ignores there.
fn read_dotenv(
    context: &SetupContext<'_>,
    file: &Path,
    setup: &mut AgentSetup,
) -> Vec<(String, String)> {
    let mut variables = settings::read_dotenv(file);
    variables.retain(|(name, value)| {
        !name.starts_with("CODEX_") && !setup.take_network_variable(name, value)
    });
    let names_proxy =
        setup.network_env.keys().any(|name| name.to_ascii_uppercase().ends_with("_PROXY"));
    if names_proxy && !context.placement.is_boxed {
        setup.warnings.push(format!(
            "the proxy in `{}` takes Codex past the recorder; move it to your shell's environment",
            file.display()
        ));
    }
    variables
}

fn copy_files(context: &SetupContext<'_>, folder: &Path, setup: &mut AgentSetup) {
    setup.copy_entries(context, folder, ".codex", &COPIED_ENTRIES, &WriteBack::Never);
    setup.copy_entries(context, folder, ".codex", &["AGENTS.md"], &WriteBack::Whole);
    let shared = context.home.join(".agents");
    setup.copy_entries(context, &shared, ".agents", &["skills", "plugins"], &WriteBack::Never);
    // Codex writes its own skills to `.system`, beside the user's, at each start.
    for skill in settings::list_folder(&folder.join("skills")) {
        if skill.file_name() != ".system" {
            let path = Path::new(".codex/skills").join(skill.file_name());
            setup.copy(context, &skill.path(), path, &WriteBack::Never);
        }
    }
    setup.mount_read_only(context, &folder.join("plugins/cache"), ".codex/plugins/cache");
    setup.copy_entries(context, folder, ".codex", &SCRATCH_ENTRIES, &WriteBack::DISCARD);
}

/// Brings in the `notify` program, the hooks and the instructions file that the user's config names.
fn provide_for_programs(
    context: &SetupContext<'_>,
    folder: &Path,
    user_config: &Value,
    setup: &mut AgentSetup,
) {
    let notify = strings(&user_config["notify"]).map(str::to_owned).collect();
    setup.provide_for_words(context, "your `notify` program", None, notify);
    let hooks_in_file = settings::read(context, &folder.join("hooks.json")).unwrap_or_default();
    for hooks in [&user_config["hooks"], &hooks_in_file] {
        setup.provide_for_commands(context, "a hook of yours", hooks);
    }
    if let Some(file) = user_config["model_instructions_file"].as_str() {
        setup.packages.push(context.resolve(file, folder));
    }
}

/// Codex files all projects' sessions together, by date, so none can be shared with the agent run
/// without runpen.
fn persist_sessions(context: &SetupContext<'_>, args: &[OsString], setup: &mut AgentSetup) {
    let needed = if arguments::resumes(args) { ReplayNeeds::All } else { ReplayNeeds::Nothing };
    for path in [".codex/sessions", ".codex/archived_sessions", DATABASES] {
        setup.persist(path, needed);
    }
    if context.placement.is_boxed {
        setup.overrides.insert("CODEX_SQLITE_HOME".into(), context.box_home.join(DATABASES).into());
        setup.database = Some(DATABASES.into());
    }
}

/// Codex starts login shells, in which the system's profile would reset PATH.
fn keep_path_in_login_shells(context: &SetupContext<'_>, setup: &mut AgentSetup) {
    let Some(path) = context.variable("PATH") else { return };
    let script = format!("case :$PATH: in *:{0}:*) ;; *) PATH={0}:$PATH ;; esac\n", quoted(path));
    for name in [".profile", ".zprofile"] {
        setup.add_text(name, script.clone(), Path::new(""), WriteBack::DISCARD);
    }
}
