//! What Codex keeps in the user's home, sorted into the four kinds.

use std::ffi::OsString;
use std::path::Path;

use serde_json::{Value, json};

use crate::arguments::values_of;
use crate::files::{self, entries, parse_toml, strings};
use crate::login::claims_of;
use crate::providers::OPENAI;
use crate::shell::quoted;
use crate::{Host, LoginSpec, Needed, Returns, Server, Setup, has_flag};

/// These name host paths, or a session or server that runpen itself was started from.
const KEPT_OUT: [&str; 8] = [
    "CODEX_HOME",
    "CODEX_SQLITE_HOME",
    "CODEX_CA_CERTIFICATE",
    "CODEX_EXEC_SERVER_URL",
    "CODEX_THREAD_ID",
    "CODEX_TOOL_CALL_ID",
    "CODEX_SANDBOX",
    "CODEX_SANDBOX_NETWORK_DISABLED",
];
/// Preferences that run no code and grant nothing.
const RETURNED_SETTINGS: &[&str] = &[
    "model",
    "model_reasoning_effort",
    "plan_mode_reasoning_effort",
    "personality",
    "service_tier",
    "notice",
];
const API: &str = "https://api.openai.com";
const CHATGPT: &str = "https://chatgpt.com";
const DATABASES: &str = ".codex/databases";

/// Also gives the `-c` overrides that put stand-ins before its MCP servers.
pub fn gather(
    host: &Host<'_>,
    args: &[OsString],
    resumes: bool,
    is_interactive: bool,
) -> (Setup, Vec<String>) {
    let mut setup = Setup::default();
    let folder = host.folder("CODEX_HOME", ".codex");
    // As in Codex, this file beats the environment, apart from Codex's own variables.
    let mut dotenv = files::read_dotenv(&folder.join(".env"));
    dotenv.retain(|(name, value)| {
        !name.starts_with("CODEX_") && !setup.take_network_variable(name, value)
    });
    if !host.place.is_boxed
        && setup.network_env.keys().any(|name| name.to_ascii_uppercase().ends_with("_PROXY"))
    {
        setup.warnings.push(format!(
            "the proxy in `{}` takes Codex past the recorder; move it to your shell's environment",
            folder.join(".env").display()
        ));
    }
    let mut env = host.env.clone();
    env.extend(dotenv.iter().map(|(name, value)| (name.clone(), value.into())));
    let host = &Host { env: &env, ..*host };
    setup.pass_variables(host, &["CODEX_", "OPENAI_"], &KEPT_OUT);
    dotenv.iter().for_each(|(name, _)| setup.pass_variable(host, name));

    let parts =
        ["rules", "prompts", "agents", "themes", "hooks.json", "hooks", "AGENTS.override.md"];
    setup.copy_parts(host, &folder, ".codex", &parts);
    setup.copy(host, &folder.join("AGENTS.md"), ".codex/AGENTS.md", &Returns::Whole);
    setup.copy_parts(host, &host.home.join(".agents"), ".agents", &["skills", "plugins"]);
    skills(host, &folder, &mut setup);
    setup.lend(host, &folder.join("plugins/cache"), ".codex/plugins/cache");
    for name in ["models_cache.json", "version.json", "installation_id"] {
        setup.copy(
            host,
            &folder.join(name),
            Path::new(".codex").join(name),
            &Returns::Scratch(Vec::new()),
        );
    }

    let own = configs(host, &folder, args, is_interactive, &mut setup);
    providers(host, &own, args, &mut setup);
    login(host, &folder, &own, is_interactive, &mut setup);
    programs(host, &folder, &own, &mut setup);
    let overrides = servers(host, &own, &mut setup);
    setup.own_instructions = instructions(host, &own, args);

    // Its sessions are filed by date, with every project's, so the plain agent's cannot be shared.
    let needed = if resumes { Needed::All } else { Needed::Nothing };
    [".codex/sessions", ".codex/archived_sessions", DATABASES]
        .into_iter()
        .for_each(|it| setup.keep(it, needed));
    if host.place.is_boxed {
        setup.overrides.insert("CODEX_SQLITE_HOME".into(), host.box_home.join(DATABASES).into());
        setup.database = Some(DATABASES.into());
    }
    // It starts login shells, and the system's profile would reset PATH.
    for (name, path) in
        [".profile", ".zprofile"].into_iter().flat_map(|it| Some(it).zip(host.text("PATH")))
    {
        let keep_added =
            format!("case :$PATH: in *:{0}:*) ;; *) PATH={0}:$PATH ;; esac\n", quoted(path));
        setup.add_text(name, keep_added, Path::new(""), Returns::Scratch(Vec::new()));
    }
    (setup, overrides)
}

/// Codex writes its own skills beside the user's at each start.
fn skills(host: &Host<'_>, folder: &Path, setup: &mut Setup) {
    for entry in std::fs::read_dir(folder.join("skills")).into_iter().flatten().flatten() {
        if entry.file_name() != ".system" {
            setup.copy(
                host,
                &entry.path(),
                Path::new(".codex/skills").join(entry.file_name()),
                &Returns::Never,
            );
        }
    }
}

/// Gives the box the user's config and the profile in use, and gives all that the user configured.
fn configs(
    host: &Host<'_>,
    folder: &Path,
    args: &[OsString],
    is_interactive: bool,
    setup: &mut Setup,
) -> Value {
    let profile =
        values_of(args, &["-p", "--profile"]).pop().filter(|(_, name)| !name.contains('/'));
    let names = ["config.toml".to_owned()]
        .into_iter()
        .chain(profile.map(|(_, it)| format!("{it}.config.toml")));
    let mut own = json!({});
    for (position, name) in names.enumerate() {
        let origin = folder.join(&name);
        let Some(config) = setup.read_settings(host, &origin) else { continue };
        files::merge(&mut own, &config);
        setup.note_secrets(&config);
        let mut table = parse_toml(&std::fs::read(&origin).unwrap_or_default()).unwrap_or_default();
        if position == 0 {
            adapt(host, &mut table, is_interactive);
        }
        let returns = Returns::Keys(RETURNED_SETTINGS, &["projects", "tui"]);
        setup.add_text(&format!(".codex/{name}"), table.to_string(), &origin, returns);
    }
    for (_, setting) in values_of(args, &["-c", "--config"]) {
        let Some((path, text)) = setting.split_once('=') else { continue };
        let parsed =
            parse_toml(format!("value={text}").as_bytes()).map(|it| json!(it.get("value")));
        let path: Vec<_> = path.trim().split('.').collect();
        files::set(&mut own, &path, parsed.unwrap_or_else(|_| json!(text.trim())));
    }
    setup.note_secrets(&own);
    own
}

/// Takes out what names the host's paths and other projects, and answers the first-run screen.
fn adapt(host: &Host<'_>, config: &mut toml::Table, is_interactive: bool) {
    for key in ["sqlite_home", "log_dir", "cli_auth_credentials_store"] {
        config.remove(key);
    }
    let policy = config.get_mut("shell_environment_policy").and_then(|it| it.get_mut("set"));
    if let Some(variables) = policy.and_then(toml::Value::as_table_mut) {
        variables.retain(|_, value| !value.as_str().is_some_and(crate::install::is_installed));
    }
    // Its installation is read-only in the box.
    config.insert("check_for_update_on_startup".into(), false.into());
    let mut projects: toml::Table =
        config.remove("projects").and_then(|it| it.try_into().ok()).unwrap_or_default();
    projects
        .retain(|folder, _| host.cwd.starts_with(folder) || host.repository.starts_with(folder));
    if is_interactive && host.place.skips_prompts {
        let trusted = toml::Table::from_iter([("trust_level".to_owned(), "trusted".into())]);
        projects.entry(host.repository.to_string_lossy()).or_insert(trusted.into());
    }
    config.insert("projects".into(), projects.into());
}

/// Where its built-in provider sends a key or a login: `default`, unless the user says otherwise.
fn openai_urls(own: &Value, default: &str) -> Vec<String> {
    let custom = entries(&own["model_providers"]).map(|(_, provider)| provider);
    let sharing = custom
        .filter(|it| it["requires_openai_auth"] == true)
        .filter_map(|it| it["base_url"].as_str());
    // It asks ChatGPT's service for the list of models, even with a key.
    let chatgpt = own["chatgpt_base_url"].as_str().unwrap_or(CHATGPT);
    let built_in = match own["openai_base_url"].as_str() {
        Some(url) if default == API => vec![url],
        url => vec![url.unwrap_or(default), chatgpt],
    };
    built_in.into_iter().chain(sharing).map(str::to_owned).collect()
}

fn providers(host: &Host<'_>, own: &Value, args: &[OsString], setup: &mut Setup) {
    let named = ["openai_base_url", "chatgpt_base_url"].map(|key| own[key].as_str());
    setup.base_urls.extend(named.into_iter().flatten().map(str::to_owned));
    OPENAI.pass_on(host, setup);
    setup.add_key_variable(host, "CODEX_API_KEY", openai_urls(own, API));
    setup.add_key_variable(host, "CODEX_ACCESS_TOKEN", openai_urls(own, CHATGPT));
    for (id, provider) in entries(&own["model_providers"]) {
        let urls = vec![provider["base_url"].as_str().unwrap_or(API).to_owned()];
        setup.base_urls.extend(urls.clone());
        let has_key =
            ["env_key", "experimental_bearer_token"].iter().any(|it| provider[it].is_string());
        let dialect = Some(runpen_dialect::Dialect::Responses);
        setup
            .configured
            .insert(id.clone(), crate::Configured { url: urls[0].clone(), dialect, has_key });
        if let Some(name) = provider["env_key"].as_str() {
            setup.add_key_variable(host, name, urls.clone());
        }
        if let Some(token) = provider["experimental_bearer_token"].as_str() {
            setup.add_key(&format!("{id}-key"), token, urls.clone());
        }
        for (header, value) in entries(&provider["http_headers"]) {
            setup.add_header_key(header, value.as_str().unwrap_or_default(), urls.clone());
        }
        for (header, name) in entries(&provider["env_http_headers"]) {
            let name = name.as_str().unwrap_or_default();
            setup.add_header_key(header, &host.text(name).unwrap_or_default(), urls.clone());
            setup.pass_variable(host, name);
        }
    }
    let local = values_of(args, &["--local-provider"]).pop().map(|(_, name)| json!(name));
    let chosen = match has_flag(args, &["--oss"]) {
        true => {
            local.as_ref().or(own.get("oss_provider")).and_then(Value::as_str).or(Some("ollama"))
        }
        false => own["model_provider"].as_str(),
    };
    if let Some((_, port)) =
        [("ollama", "11434"), ("lmstudio", "1234")].iter().find(|it| Some(it.0) == chosen)
    {
        let port = host.text("CODEX_OSS_PORT").unwrap_or((*port).into());
        setup
            .base_urls
            .push(host.text("CODEX_OSS_BASE_URL").unwrap_or(format!("http://localhost:{port}")));
    }
}

fn login(host: &Host<'_>, folder: &Path, own: &Value, is_interactive: bool, setup: &mut Setup) {
    let in_keyring =
        own["cli_auth_credentials_store"].as_str().is_some_and(|store| store != "file");
    let usual = folder.join("auth.json");
    let file =
        if in_keyring && !usual.exists() { host.own_logins.join("codex.json") } else { usual };
    let spec = LoginSpec {
        entry: Some("tokens"),
        access: "access_token",
        refresh: "refresh_token",
        expires: None,
        urls: openai_urls(own, CHATGPT),
        complete: |tokens, grant| {
            let Some(identity) = grant["id_token"].as_str() else { return };
            let claims = claims_of(identity).unwrap_or_default();
            tokens["id_token"] = identity.into();
            if tokens["account_id"].is_null() {
                tokens["account_id"] =
                    claims["https://api.openai.com/auth"]["chatgpt_account_id"].clone();
            }
        },
        ..LoginSpec::chatgpt(file)
    };
    let stored = setup.read_settings(host, &spec.file).unwrap_or_default();
    let mut for_box = json!({});
    if let Some(key) = stored["OPENAI_API_KEY"].as_str() {
        for_box["OPENAI_API_KEY"] =
            setup.add_key("codex-stored-key", key, openai_urls(own, API)).into();
    }
    if let Some(tokens) = spec.for_box(&stored) {
        (for_box["tokens"], for_box["last_refresh"]) = (tokens, stored["last_refresh"].clone());
    }
    let in_variable =
        ["CODEX_API_KEY", "OPENAI_API_KEY"].into_iter().find(|name| host.text(name).is_some());
    if for_box != json!({}) {
        for_box["auth_mode"] = stored["auth_mode"].clone();
    } else if in_keyring {
        setup.notice(
            "Codex's login in your keyring cannot reach the box, so boxes have a lasting login of their own; make it with `runpen codex login`".into(),
        );
    } else if let Some(name) = in_variable.filter(|name| {
        // Its screen would ask for a key again in every run. A key for a gateway stays with it.
        is_interactive && (*name == "CODEX_API_KEY" || host.text("OPENAI_BASE_URL").is_none())
    }) {
        let placeholder = setup.add_key_variable(host, name, openai_urls(own, API));
        for_box = json!({"auth_mode": "apikey", "OPENAI_API_KEY": placeholder});
    }
    if for_box != json!({}) {
        setup.add_json(
            ".codex/auth.json",
            &for_box,
            &spec.file,
            Returns::Scratch(vec!["/OPENAI_API_KEY".into()]),
        );
    }
    setup.logins.push(spec);
}

fn programs(host: &Host<'_>, folder: &Path, own: &Value, setup: &mut Setup) {
    setup.bring_servers(host, &own["mcp_servers"]);
    for (_, server) in entries(&own["mcp_servers"]) {
        let in_headers = entries(&server["env_http_headers"]).filter_map(|(_, name)| name.as_str());
        let names = strings(&server["env_vars"]).chain(server["bearer_token_env_var"].as_str());
        names.chain(in_headers).for_each(|name| setup.pass_variable(host, name));
    }
    setup.bring_words(
        host,
        "your `notify` program",
        None,
        strings(&own["notify"]).map(str::to_owned),
    );
    let in_file = files::read(host, &folder.join("hooks.json")).unwrap_or_default();
    [&own["hooks"], &in_file]
        .into_iter()
        .for_each(|hooks| setup.bring_commands(host, "a hook of yours", hooks));
    if let Some(file) = own["model_instructions_file"].as_str() {
        setup.packages.push(
            file.strip_prefix("~/").map_or_else(|| folder.join(file), |it| host.home.join(it)),
        );
    }
}

fn trusts_project(host: &Host<'_>, own: &Value) -> bool {
    let level = |folder: &Path| own["projects"][&*folder.to_string_lossy()]["trust_level"].as_str();
    [host.cwd, host.project, host.repository].into_iter().find_map(level) == Some("trusted")
}

/// The user's `-c` beats the project's config, which beats their own.
fn instructions(host: &Host<'_>, own: &Value, args: &[OsString]) -> Option<String> {
    const KEY: &str = "developer_instructions";
    let is_given = values_of(args, &["-c", "--config"]).iter().any(|(_, it)| it.starts_with(KEY));
    let folders =
        host.project_folders().into_iter().filter(|_| !is_given && trusts_project(host, own));
    let configs =
        folders.rev().filter_map(|it| files::read(host, &it.join(".codex/config.toml")).ok());
    configs.chain([own.clone()]).find_map(|config| config[KEY].as_str().map(str::to_owned))
}

fn servers(host: &Host<'_>, own: &Value, setup: &mut Setup) -> Vec<String> {
    let mut all = own["mcp_servers"].clone();
    let mut untrusted = Vec::new();
    for folder in host.project_folders() {
        let config = files::read(host, &folder.join(".codex/config.toml")).unwrap_or_default();
        let servers =
            entries(&config["mcp_servers"]).filter_map(|(name, entry)| Server::read(name, entry));
        let servers: Vec<_> = servers.collect();
        setup.project_urls.extend(servers.iter().filter_map(|server| server.url.clone()));
        match config.get("mcp_servers") {
            // An override would switch on a server that Codex does not trust.
            Some(servers) if trusts_project(host, own) => files::merge(&mut all, servers),
            _ => untrusted.extend(servers),
        }
    }
    let mut overrides = Vec::new();
    for server in entries(&all).filter_map(|(name, entry)| Server::read(name, entry)) {
        let (name, command) = (&server.name, server.through_stand_in(host));
        if name.contains(['.', '=']) || untrusted.iter().any(|other| other.name == *name) {
            setup.catch_on_path(&server);
        } else if server.url.is_none() {
            let [program, args] =
                [toml::Value::from(&*command[0]), toml::Value::from(command[1..].to_vec())];
            overrides.extend([
                format!("mcp_servers.{name}.command={program}"),
                format!("mcp_servers.{name}.args={args}"),
            ]);
        }
        setup.servers.push(server);
    }
    // The user may yet trust them on its screen.
    let known = setup.unrecorded_servers.len();
    untrusted.iter().for_each(|server| setup.catch_on_path(server));
    setup.unrecorded_servers.truncate(known);
    setup.servers.extend(untrusted);
    overrides
}
