//! What Gemini CLI keeps in the user's home, sorted into the four kinds.

use std::path::Path;

use serde_json::{Value, json};

use crate::files::{self, entries};
use crate::install::is_installed;
use crate::providers::GOOGLE;
use crate::{Host, Lasting, LoginSpec, Needed, Returns, Server, Setup, Shared};

/// These name host paths, or an editor or session that runpen itself was started from.
const KEPT_OUT: [&str; 8] = [
    "GEMINI_CLI",
    "GEMINI_CLI_HOME",
    "GEMINI_CLI_SYSTEM_SETTINGS_PATH",
    "GEMINI_CLI_SYSTEM_DEFAULTS_PATH",
    "GEMINI_CLI_TRUSTED_FOLDERS_PATH",
    "GEMINI_CLI_IDE_SERVER_PORT",
    "GEMINI_CLI_IDE_PID",
    "GEMINI_CLI_IDE_WORKSPACE_PATH",
];
const URL_VARIABLES: [&str; 3] =
    ["GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "CODE_ASSIST_ENDPOINT"];

pub const SETTINGS: &str = ".gemini/settings.json";

/// The name of its instruction files.
pub fn instructions_name(host: &Host<'_>) -> String {
    let settings =
        files::read(host, &host.folder("GEMINI_CLI_HOME", "").join(SETTINGS)).unwrap_or_default();
    let named = &settings["context"]["fileName"];
    let name = named
        .as_str()
        .or(named[0].as_str())
        .filter(|name| !name.contains('/') && name.ends_with(".md"));
    name.unwrap_or("GEMINI.md").to_owned()
}

/// Also gives the user's settings.
pub fn gather(host: &Host<'_>, resumes: bool) -> (Setup, Value) {
    let mut setup = Setup::default();
    let home = host.folder("GEMINI_CLI_HOME", "");
    let folder = home.join(".gemini");
    let dotenv = dotenv(host, &home, &mut setup);
    let mut env = host.env.clone();
    for (name, value) in &dotenv {
        env.entry(name.clone()).or_insert(value.into());
    }
    let host = &Host { env: &env, ..*host };
    setup.pass_variables(host, &["GEMINI_", "GOOGLE_", "CODE_ASSIST_"], &KEPT_OUT);
    // Of the home's own `.env`, which serves every program, only what Gemini CLI reads goes in.
    if folder.join(".env").exists() {
        dotenv.iter().for_each(|(name, _)| setup.pass_variable(host, name));
    }
    keys(host, &mut setup);

    let parts =
        ["commands", "skills", "agents", "policies", "hooks", "keybindings.json", "system.md"];
    setup.copy_parts(host, &folder, ".gemini", &parts);
    setup.copy_parts(host, &home.join(".agents"), ".agents", &["skills"]);
    for name in std::collections::BTreeSet::from(["GEMINI.md".to_owned(), instructions_name(host)])
    {
        setup.copy(host, &folder.join(&name), format!(".gemini/{name}"), &Returns::Whole);
    }
    setup.lend(host, &folder.join("extensions"), ".gemini/extensions");
    let scratch = [
        "state.json",
        "installation_id",
        "google_accounts.json",
        "trustedFolders.json",
        "trusted_hooks.json",
        "mcp-server-enablement.json",
        "acknowledgments",
    ];
    for name in scratch {
        setup.copy(
            host,
            &folder.join(name),
            Path::new(".gemini").join(name),
            &Returns::Scratch(Vec::new()),
        );
    }

    let file = folder.join("settings.json");
    let mut settings = setup.read_settings(host, &file).unwrap_or_else(|| json!({}));
    if let Some(hooks) = settings.pointer_mut("/hooks/BeforeTool").and_then(Value::as_array_mut) {
        hooks.retain(|hook| !is_installed(&hook.to_string()));
    }
    setup.note_secrets(&settings);
    setup.pass_named_variables(host, &settings);
    setup.bring_commands(host, "a hook of yours", &settings["hooks"]);
    servers(host, &folder, &mut settings, &mut setup);
    login(host, &folder, &mut settings, &mut setup);
    // Its installation is read-only in the box.
    for key in ["enableAutoUpdate", "enableAutoUpdateNotification"] {
        files::set(&mut settings, &["general", key], json!(false));
    }
    setup.add_json(SETTINGS, &settings, &file, Returns::Keys(&["model"], &["ui", "ide"]));
    conversations(host, &folder, resumes, &mut setup);
    (setup, settings)
}

/// It reads only the nearest `.env`. One in the project it finds in the box by itself.
fn dotenv(host: &Host<'_>, home: &Path, setup: &mut Setup) -> Vec<(String, String)> {
    let folders = host.cwd.ancestors().chain([home]);
    let mut files =
        folders.flat_map(|folder| [".gemini/.env", ".env"].map(|name| folder.join(name)));
    let Some(file) = files.find(|file| file.is_file()) else { return Vec::new() };
    let mut variables = files::read_dotenv(&file);
    if host.is_writable(&file) {
        if host.place.skips_prompts && !file.ends_with(".gemini/.env") {
            // That file is the application's. A variable that is set, even to nothing, beats it.
            let is_account = |name: &str| {
                name.starts_with("GOOGLE_")
                    || name.ends_with("_API_KEY") && name.starts_with("GEMINI_")
                    || URL_VARIABLES.contains(&name)
            };
            for (name, _) in variables
                .extract_if(.., |(name, _)| is_account(name))
                .filter(|(name, _)| host.text(name).is_none())
            {
                setup.notice(format!("`{name}` in the project's `.env` goes to commands only; if it is for Gemini CLI, export it"));
                setup.env.insert(name, "".into());
            }
        }
        let urls = variables.into_iter().filter(|(name, _)| URL_VARIABLES.contains(&&**name));
        setup.project_urls.extend(urls.map(|(_, url)| url));
        return Vec::new();
    }
    variables.retain(|(name, value)| {
        !is_installed(value)
            && (host.env.contains_key(name) || !setup.take_network_variable(name, value))
    });
    variables
}

fn keys(host: &Host<'_>, setup: &mut Setup) {
    GOOGLE.pass_on(host, setup);
    setup.base_urls.extend(URL_VARIABLES.iter().filter_map(|name| host.text(name)));
    let regional = host
        .text("GOOGLE_CLOUD_LOCATION")
        .map(|it| format!("https://{it}-aiplatform.googleapis.com"));
    let vertex = Vec::from_iter(host.text("GOOGLE_VERTEX_BASE_URL").or(regional));
    setup.add_key_variable(host, "GOOGLE_API_KEY", vertex.clone());
    for header in host.text("GEMINI_CLI_CUSTOM_HEADERS").unwrap_or_default().split(',') {
        if let Some((name, value)) = header.split_once(':') {
            setup.add_header_key(
                name.trim(),
                value,
                [GOOGLE.urls_for(host), vertex.clone()].concat(),
            );
        }
    }
}

fn login(host: &Host<'_>, folder: &Path, settings: &mut Value, setup: &mut Setup) {
    let service =
        host.text("CODE_ASSIST_ENDPOINT").unwrap_or("https://cloudcode-pa.googleapis.com".into());
    let spec = LoginSpec {
        file: folder.join("oauth_creds.json"),
        row: None,
        entry: None,
        access: "access_token",
        refresh: "refresh_token",
        expires: Some("expiry_date"),
        placeholders: LoginSpec::placeholders_for("google", ["", ""]),
        // Not `www.googleapis.com`, where the same token would open the user's whole cloud.
        urls: vec![service, "https://oauth2.googleapis.com".into()],
        token_urls: &["https://oauth2.googleapis.com/token"],
        refresh_locks: Vec::new(),
        write_locks: Vec::new(),
        complete: |entry, grant| {
            for key in
                ["scope", "token_type", "id_token"].into_iter().filter(|key| grant[key].is_string())
            {
                entry[key] = grant[key].clone();
            }
        },
    };
    let entry = setup.read_settings(host, &spec.file).and_then(|file| spec.for_box(&file));
    if let Some(entry) = &entry {
        setup.add_json(".gemini/oauth_creds.json", entry, &spec.file, Returns::Scratch(Vec::new()));
    }
    setup.logins.push(spec);

    let has = |name| host.text(name).is_some();
    let method = settings["security"]["auth"]["selectedType"].as_str();
    let is_vertex = method.map_or(has("GOOGLE_GENAI_USE_VERTEXAI"), |method| method == "vertex-ai");
    match method {
        _ if is_vertex && !has("GOOGLE_API_KEY") => setup.notice(
            "your Google Cloud credentials stay out of the box; set `GOOGLE_API_KEY`, or run with `--box none`".into(),
        ),
        Some("gemini-api-key") if !has("GEMINI_API_KEY") && folder.join("gemini-credentials.json").exists() => {
            setup.notice("the key that Gemini CLI keeps encrypted cannot reach the box; set `GEMINI_API_KEY`".into());
        }
        // Its screen would ask in every run, and with a base URL it would not start at all.
        None if has("GEMINI_API_KEY") && !is_vertex && !has("GOOGLE_GENAI_USE_GCA") => {
            files::set(settings, &["security", "auth", "selectedType"], json!("gemini-api-key"));
        }
        _ => {}
    }
}

/// It takes no settings for one run. So only the box's copy of the user's can be rewritten.
fn servers(host: &Host<'_>, folder: &Path, settings: &mut Value, setup: &mut Setup) {
    let read = |file: &Value| -> Vec<Server> {
        entries(&file["mcpServers"]).filter_map(|(name, entry)| Server::read(name, entry)).collect()
    };
    setup.bring_servers(host, &settings["mcpServers"]);
    let mut fixed =
        read(&files::read(host, &host.cwd.join(".gemini/settings.json")).unwrap_or_default());
    setup.project_urls.extend(fixed.iter().filter_map(|server| server.url.clone()));
    for extension in std::fs::read_dir(folder.join("extensions")).into_iter().flatten().flatten() {
        fixed.extend(read(
            &files::read(host, &extension.path().join("gemini-extension.json")).unwrap_or_default(),
        ));
    }
    for server in read(settings) {
        if !host.place.is_boxed {
            fixed.push(server);
            continue;
        } else if server.url.is_none() {
            let (entry, command) =
                (&mut settings["mcpServers"][&server.name], server.through_stand_in(host));
            (entry["command"], entry["args"]) = (json!(command[0]), json!(command[1..]));
        }
        setup.servers.push(server);
    }
    fixed.iter().for_each(|server| setup.catch_on_path(server));
    setup.servers.extend(fixed);
}

/// It files them under a short name that it gives each folder at its first start there.
fn conversations(host: &Host<'_>, folder: &Path, resumes: bool, setup: &mut Setup) {
    let (file, cwd) = (folder.join("projects.json"), host.cwd.to_string_lossy());
    let registry = files::read(host, &file).unwrap_or_default();
    let is_plain = |name: &&str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    let name = registry["projects"][&*cwd].as_str().filter(is_plain);
    if let Some(name) = name {
        setup.add_json(
            ".gemini/projects.json",
            &json!({"projects": {cwd: name}}),
            &file,
            Returns::Scratch(Vec::new()),
        );
    }
    setup.lasting.push(Lasting {
        path: ".gemini/tmp".into(),
        shared: name
            .map(|name| Shared { folder: folder.join("tmp"), entries: vec![name.to_owned()] }),
        needed: if resumes { Needed::All } else { Needed::Subfolder("memory") },
    });
}
