//! What OpenCode keeps in the user's home, sorted into the four kinds.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use crate::providers::PROVIDERS;
use crate::{HomeFile, Host, Lasting, LoginSpec, Needed, Returns, Setup, parse_settings};

const CONFIG: &str = ".config/opencode";
const DATA: &str = ".local/share/opencode";
/// In OpenCode's order: later ones win.
const CONFIG_FILES: [&str; 3] = ["config.json", "opencode.json", "opencode.jsonc"];
const CONFIG_PARTS: [&str; 17] = [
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
const OVERLAY: &str = "OPENCODE_CONFIG_CONTENT";
/// These name host paths, or hold keys.
const KEPT_OUT: [&str; 5] = [
    "OPENCODE_CONFIG",
    "OPENCODE_CONFIG_DIR",
    "OPENCODE_DB",
    "OPENCODE_AUTH_CONTENT",
    "OPENCODE_PID",
];

pub fn gather(host: &Host<'_>, resumes: bool) -> Setup {
    let mut gathering =
        Gathering { host, setup: Setup::default(), base_urls: BTreeMap::new(), shell: None };
    gathering.setup.pass_variables(host, &["OPENCODE_"], &KEPT_OUT);
    gathering.settings();
    gathering.state();
    gathering.keys_in_variables();
    gathering.logins();
    let Gathering { mut setup, shell, .. } = gathering;

    if let Some(shim) = host.shim(&[shell, host.text("SHELL")], &["bash", "sh", "zsh"]) {
        setup.overrides.insert("SHELL".into(), shim.into());
        // A `shell` in any config file would beat `SHELL`.
        if host.text(OVERLAY).is_none() {
            setup.overrides.insert(
                OVERLAY.into(),
                json!({"shell": shim.to_string_lossy()}).to_string().into(),
            );
        }
    }

    // One database holds the conversations of all projects, so the plain agent's cannot be shared.
    let database = Path::new(DATA).join("database");
    setup
        .overrides
        .insert("OPENCODE_DB".into(), host.box_home.join(&database).join("opencode.db").into());
    setup.database = Some(database.clone());
    let lasting = [
        (database, if resumes { Needed::All } else { Needed::Nothing }),
        (Path::new(DATA).join("snapshot"), Needed::Nothing),
        (Path::new(DATA).join("tool-output"), Needed::Nothing),
        (".cache/opencode/bin".into(), Needed::Lent),
        (".cache/opencode/packages".into(), Needed::Lent),
    ];
    setup.lasting.extend(lasting.map(|(path, needed)| Lasting { path, shared: None, needed }));
    setup
}

struct Gathering<'a> {
    host: &'a Host<'a>,
    setup: Setup,
    /// By provider, from the user's settings.
    base_urls: BTreeMap<String, String>,
    shell: Option<String>,
}

impl Gathering<'_> {
    fn settings(&mut self) {
        let host = self.host;
        let mut folders = vec![
            (host.folder("XDG_CONFIG_HOME", ".config").join("opencode"), CONFIG),
            (host.home.join(".opencode"), ".opencode"),
        ];
        let mut files: Vec<_> = Vec::new();
        if let Some(file) = host.text("OPENCODE_CONFIG") {
            let path = ".config/opencode-named/opencode.jsonc";
            self.setup.env.insert("OPENCODE_CONFIG".into(), host.box_home.join(path).into());
            files.push((host.cwd.join(file), path.into()));
        }
        if let Some(folder) = host.text("OPENCODE_CONFIG_DIR") {
            let path = ".config/opencode-folder";
            self.setup.env.insert("OPENCODE_CONFIG_DIR".into(), host.box_home.join(path).into());
            folders.push((host.cwd.join(folder), path));
        }
        for (position, (folder, path)) in folders.iter().enumerate() {
            let path = Path::new(path);
            let configs = CONFIG_FILES.map(|name| (folder.join(name), path.join(name)));
            // `OPENCODE_CONFIG` comes after the global files and before the rest.
            let at = if position == 0 { 0 } else { files.len() };
            files.splice(at..at, configs);
            self.setup.copy(
                host,
                &folder.join("AGENTS.md"),
                path.join("AGENTS.md"),
                &Returns::Whole,
            );
            for name in CONFIG_PARTS {
                self.setup.copy(host, &folder.join(name), path.join(name), &Returns::Never);
            }
            // Plugins import these, and OpenCode installs them if they are missing.
            for name in ["package.json", "package-lock.json", "bun.lock", "node_modules"] {
                self.setup.copy(
                    host,
                    &folder.join(name),
                    path.join(name),
                    &Returns::Scratch(Vec::new()),
                );
            }
        }

        let mut configs = Vec::new();
        for (origin, path) in files {
            self.setup.settings_paths.push(path.clone());
            let config = self.setup.read_settings(&origin);
            let text =
                std::fs::read(&origin).ok().and_then(|bytes| runpen_files::decode_text(&bytes));
            configs.extend(config.zip(text).map(|(config, text)| (config, text, origin, path)));
        }
        let overlay =
            host.text(OVERLAY).and_then(|text| Some((parse_settings(text.as_bytes()).ok()?, text)));
        for config in configs
            .iter()
            .map(|(config, ..)| config)
            .chain(overlay.iter().map(|(config, _)| config))
        {
            self.learn_routes(config);
        }
        for (config, text, origin, path) in configs {
            let text = self.take_keys(&config, text, origin.parent().unwrap_or(host.home));
            self.setup.files.push(HomeFile {
                path,
                bytes: text.into_bytes(),
                mode: 0o600,
                origin,
                returns: Returns::Never,
            });
        }
        if let Some((config, text)) = overlay {
            let text = self.take_keys(&config, text, host.cwd);
            self.setup.env.insert(OVERLAY.into(), text.into());
        }

        // It falls back on other agents' instructions and skills.
        for path in [".claude/CLAUDE.md", ".claude/skills", ".agents/skills"] {
            self.setup.copy(host, &host.home.join(path), path, &Returns::Never);
        }
    }

    /// What it remembers by itself. The choice of model goes back, or each run would forget it.
    fn state(&mut self) {
        let folder = self.host.folder("XDG_STATE_HOME", ".local/state").join("opencode");
        let (origin, returns) =
            (folder.join("model.json"), Returns::Keys(&["recent", "favorite", "variant"]));
        if let Some(models) = self.setup.read_settings(&origin) {
            self.setup.add_json(".local/state/opencode/model.json", &models, &origin, returns);
        }
        let scratch = Returns::Scratch(Vec::new());
        self.setup.copy(
            self.host,
            &folder.join("kv.json"),
            ".local/state/opencode/kv.json",
            &scratch,
        );
        self.setup.copy(self.host, &self.catalogue_file(), ".cache/opencode/models.json", &scratch);
    }

    fn learn_routes(&mut self, config: &Value) {
        self.shell = config["shell"].as_str().map(str::to_owned).or(self.shell.take());
        for (id, provider) in config["provider"].as_object().into_iter().flatten() {
            let url = provider["options"]["baseURL"].as_str().or(provider["api"].as_str());
            if let Some(url) =
                url.map(|url| self.expand(url, self.host.home)).filter(|url| !url.is_empty())
            {
                self.setup.base_urls.push(url.clone());
                self.base_urls.insert(id.clone(), url);
            }
        }
    }

    /// Ties each provider's keys to its URL, and gives the text that the box gets.
    fn take_keys(&mut self, config: &Value, mut text: String, folder: &Path) -> String {
        let host = self.host;
        for (id, provider) in config["provider"].as_object().into_iter().flatten() {
            let (options, urls) = (&provider["options"], self.urls_of(id));
            for name in provider["env"].as_array().into_iter().flatten().filter_map(Value::as_str) {
                self.setup.add_key_variable(host, name, urls.clone());
            }
            let key = options["apiKey"].as_str().map(|key| self.expand(key, folder));
            if let Some(key) = key.filter(|key| !key.is_empty()) {
                self.setup.add_key(&format!("{id}-key"), &key, urls.clone());
            }
            for (header, value) in options["headers"].as_object().into_iter().flatten() {
                self.setup.add_header_key(
                    header,
                    &self.expand(value.as_str().unwrap_or_default(), folder),
                    urls.clone(),
                );
            }
        }
        self.setup.note_secrets(config);
        // What the user's settings refer to goes with them.
        for name in references(&text, "{env:") {
            self.setup.env.extend(host.env.get(&name).map(|value| (name, value.clone())));
        }
        for name in references(&text, "{file:") {
            let reference = format!("{{file:{name}}}");
            let content = self.expand(&reference, folder);
            if runpen_secrets::is_secret_name(&name) {
                self.setup.secrets.push((name, runpen_secrets::Secret::new(&content)));
            }
            let quoted = Value::from(content).to_string();
            text = text.replace(&reference, &quoted[1..quoted.len() - 1]);
        }
        text
    }

    /// Fills in `{env:NAME}` and `{file:PATH}` as OpenCode does.
    fn expand(&self, text: &str, folder: &Path) -> String {
        let mut text = text.to_owned();
        for name in references(&text, "{env:") {
            text = text
                .replace(&format!("{{env:{name}}}"), &self.host.text(&name).unwrap_or_default());
        }
        for name in references(&text, "{file:") {
            let file = name
                .strip_prefix("~/")
                .map_or_else(|| folder.join(&name), |rest| self.host.home.join(rest));
            text = text.replace(
                &format!("{{file:{name}}}"),
                std::fs::read_to_string(file).unwrap_or_default().trim(),
            );
        }
        text
    }

    fn catalogue_file(&self) -> std::path::PathBuf {
        self.host.folder("XDG_CACHE_HOME", ".cache").join("opencode/models.json")
    }

    fn urls_of(&self, id: &str) -> Vec<String> {
        if let Some(url) = self.base_urls.get(id) {
            return vec![url.clone()];
        }
        if let Some(known) = PROVIDERS.iter().find(|provider| provider.id == id) {
            return known.urls_for(self.host);
        }
        // The plain agent's own copy, which no box can write.
        let catalogue = std::fs::read(self.catalogue_file())
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
        catalogue.unwrap_or_default()[id]["api"].as_str().map(str::to_owned).into_iter().collect()
    }

    fn keys_in_variables(&mut self) {
        for provider in PROVIDERS {
            provider.pass_on(self.host, &mut self.setup);
            for (name, url) in provider
                .key_variables
                .iter()
                .flat_map(|name| Some(name).zip(self.base_urls.get(provider.id)))
            {
                self.setup.add_key_variable(self.host, name, vec![url.clone()]);
            }
        }
    }

    fn logins(&mut self) {
        let file = self.host.folder("XDG_DATA_HOME", ".local/share").join("opencode/auth.json");
        let stored = self.setup.read_settings(&file).unwrap_or_default();
        let mut for_box = json!({});
        for (id, entry) in stored.as_object().into_iter().flatten() {
            let urls = self.urls_of(id);
            let mut entry = entry.clone();
            match (entry["type"].as_str().unwrap_or_default(), id.as_str()) {
                ("oauth", "openai") => continue,
                ("api", _) if !urls.is_empty() => {
                    let key = entry["key"].as_str().unwrap_or_default();
                    entry["key"] =
                        self.setup.add_key(&format!("{id}-stored-key"), key, urls).into();
                }
                // Copilot's tokens are never refreshed, so they are keys.
                ("oauth", "github-copilot") => {
                    for part in ["access", "refresh"] {
                        let token = entry[part].as_str().unwrap_or_default();
                        entry[part] =
                            self.setup.add_key(&format!("{id}-{part}"), token, urls.clone()).into();
                    }
                }
                _ => {
                    self.setup.notices.push(format!(
                        "OpenCode's login for `{id}` stays out of the box, since runpen does not know where it may \
                         be sent; for a key, set `provider.{id}.options.baseURL` in your own opencode.json"
                    ));
                    continue;
                }
            }
            for_box[id] = entry;
        }
        let chatgpt = LoginSpec {
            file: file.clone(),
            entry: "openai".into(),
            access: "access",
            refresh: "refresh",
            expires: "expires",
            placeholders: LoginSpec::placeholders_for("chatgpt", ["", ""]),
            urls: vec!["https://chatgpt.com".into()],
            token_urls: &["https://auth.openai.com/oauth/token"],
            refresh_locks: Vec::new(),
            write_locks: Vec::new(),
            new_entry: |_| json!({"type": "oauth"}),
        };
        if let Some(entry) = chatgpt.for_box(&stored) {
            for_box["openai"] = entry;
        }
        self.setup.logins.push(chatgpt);
        let ids = PROVIDERS
            .iter()
            .map(|provider| provider.id)
            .chain(self.base_urls.keys().map(String::as_str));
        let new_keys = ids.map(|id| format!("/{id}/key")).collect();
        self.setup.add_json(
            &format!("{DATA}/auth.json"),
            &for_box,
            &file,
            Returns::Scratch(new_keys),
        );
    }
}

/// The names in each `{env:NAME}` or `{file:NAME}` of a text.
fn references(text: &str, opening: &str) -> Vec<String> {
    text.split(opening)
        .skip(1)
        .filter_map(|rest| Some(rest.split_once('}')?.0.to_owned()))
        .collect()
}
