//! What OpenCode keeps in the user's home, sorted into the four kinds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::overlay::{self, Layer};
use crate::endpoints::dialect_of_package;
use crate::files::{self, entries, strings};
use crate::providers::PROVIDERS;
use crate::{Configured, Host, Needed, Returns, Setup, parse_settings};

const CONFIG: &str = ".config/opencode";
pub(super) const DATA: &str = ".local/share/opencode";
pub(super) const DATABASE: &str = ".local/share/opencode/database";
/// In OpenCode's order: later ones win.
pub(super) const CONFIG_FILES: [&str; 3] = ["config.json", "opencode.json", "opencode.jsonc"];
/// Not `service.json`, which has the password of a server outside the box.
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
/// These name host paths or an editor, or hold keys.
const KEPT_OUT: [&str; 6] = [
    "OPENCODE_EDITOR_SSE_PORT",
    "OPENCODE_CONFIG",
    "OPENCODE_CONFIG_DIR",
    "OPENCODE_DB",
    "OPENCODE_AUTH_CONTENT",
    "OPENCODE_PID",
];

pub fn gather(host: &Host<'_>, is_second: bool, resumes: bool) -> Setup {
    let mut gathering =
        Gathering { host, is_second, setup: Setup::default(), base_urls: BTreeMap::new() };
    gathering.setup.pass_variables(host, &["OPENCODE_"], &KEPT_OUT);
    gathering.settings();
    gathering.state();
    gathering.keys_in_variables();
    if is_second {
        gathering.logins_in_database();
    } else {
        gathering.logins_in_file();
    }
    let mut setup = gathering.setup;

    // One database holds the conversations of all projects, so the plain agent's cannot be shared.
    // Version 2's background server would also take up a boxed one that it found there.
    if host.place.is_boxed {
        setup
            .overrides
            .insert("OPENCODE_DB".into(), host.box_home.join(DATABASE).join("opencode.db").into());
    }
    setup.database = Some(DATABASE.into());
    setup.keep(DATABASE, if resumes { Needed::All } else { Needed::Nothing });
    ["snapshot", "tool-output"]
        .iter()
        .for_each(|it| setup.keep(Path::new(DATA).join(it), Needed::Nothing));
    [".cache/opencode/bin", ".cache/opencode/packages"]
        .iter()
        .for_each(|it| setup.keep(it, Needed::Lent));
    setup
}

pub(super) struct Gathering<'a> {
    pub host: &'a Host<'a>,
    is_second: bool,
    pub setup: Setup,
    /// By provider, from the user's settings.
    pub base_urls: BTreeMap<String, String>,
}

/// A config's providers in either version's shape: each one's id, its entry, and its options.
fn providers_in(config: &Value) -> impl Iterator<Item = (&String, &Value, &Value)> {
    let of = |all: &str, options: &'static str| {
        entries(&config[all]).map(move |(id, it)| (id, it, &it[options]))
    };
    of("provider", "options").chain(of("providers", "settings"))
}

fn base_url_of<'a>(provider: &'a Value, options: &'a Value) -> Option<&'a str> {
    options["baseURL"].as_str().or(provider["api"].as_str())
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
            self.setup.copy_parts(host, folder, path, &CONFIG_PARTS);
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

        // The project's files come after the global ones, and after `OPENCODE_CONFIG`.
        let before_project =
            CONFIG_FILES.len() + usize::from(host.text("OPENCODE_CONFIG").is_some());
        let mut files: Vec<_> =
            files.into_iter().map(|(origin, path)| (origin, Some(path))).collect();
        let of_project = overlay::project_files(host).into_iter().map(|origin| (origin, None));
        files.splice(before_project..before_project, of_project);
        self.configs(files);

        // It falls back on other agents' instructions and skills.
        for path in [".claude/CLAUDE.md", ".claude/skills", ".agents/skills"] {
            self.setup.copy(host, &host.home.join(path), path, &Returns::Never);
        }
    }

    /// What it remembers by itself. The choice of model goes back, or each run would forget it.
    fn state(&mut self) {
        let folder = self.host.folder("XDG_STATE_HOME", ".local/state").join("opencode");
        let (origin, returns) =
            (folder.join("model.json"), Returns::Keys(&["recent", "favorite", "variant"], &[]));
        if let Some(models) = self.setup.read_settings(self.host, &origin) {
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

    /// `files` has each config's place on the host and, for the user's own, in the box's home.
    fn configs(&mut self, files: Vec<(PathBuf, Option<PathBuf>)>) {
        let host = self.host;
        let (mut found, mut is_usable) = (Vec::new(), true);
        for (origin, path) in files {
            self.setup.settings_paths.extend(path.clone());
            match files::read(host, &origin) {
                Ok(config) if origin.exists() => found.push((config, origin, path)),
                Ok(_) => {}
                Err(why) => {
                    is_usable = false;
                    let fate = if path.is_some() && host.place.is_boxed {
                        ", and it stays out of the box"
                    } else {
                        ""
                    };
                    self.setup.warnings.push(format!(
                        "`{}` does not parse ({why}), so runpen's overlay is off until it is mended{fate}",
                        origin.display()
                    ));
                }
            }
        }
        let given =
            host.text(overlay::VARIABLE).map(|text| (parse_settings(text.as_bytes()), text));
        let own = found.iter().filter(|(.., path)| path.is_some()).map(|(config, ..)| config);
        for config in own.chain(given.iter().flat_map(|(config, _)| config)) {
            self.learn_routes(config);
        }

        let mut layers = Vec::new();
        for (config, origin, path) in found {
            let Some(path) = path else {
                let urls = providers_in(&config)
                    .filter_map(|(_, provider, options)| base_url_of(provider, options));
                let of_servers =
                    overlay::servers_in(&config).filter_map(|(_, entry)| entry["url"].as_str());
                self.setup.project_urls.extend(urls.chain(of_servers).map(str::to_owned));
                layers.push(Layer { config, is_own: false });
                continue;
            };
            let text =
                std::fs::read(&origin).ok().and_then(|bytes| runpen_files::decode_text(&bytes));
            let text = self.take_keys(
                &config,
                text.unwrap_or_default(),
                origin.parent().unwrap_or(host.home),
            );
            layers.push(Layer {
                config: parse_settings(text.as_bytes()).unwrap_or(config),
                is_own: true,
            });
            self.setup.add_text(&path.to_string_lossy(), text, &origin, Returns::Never);
        }
        if let Some((config, text)) = given {
            is_usable = false;
            let config = config.unwrap_or_default();
            let text = self.take_keys(&config, text, host.cwd);
            self.setup.env.insert(overlay::VARIABLE.into(), text.into());
            layers.push(Layer { config, is_own: true });
        }
        for layer in layers.iter().filter(|layer| layer.is_own) {
            for (path, entry) in overlay::servers_in(&layer.config) {
                let entry = entry.to_string().replace("{env:", "${");
                let entry: Value = serde_json::from_str(&entry).unwrap_or_default();
                self.setup.bring_servers(host, &json!({path[path.len() - 1]: entry}));
            }
        }
        overlay::apply(host, &layers, self.is_second, is_usable, &mut self.setup);
    }

    fn learn_routes(&mut self, config: &Value) {
        for (id, provider, options) in providers_in(config) {
            let resource = options["resourceName"]
                .as_str()
                .map(|name| format!("https://{name}.openai.azure.com"));
            let url = base_url_of(provider, options).or(resource.as_deref());
            if let Some(url) =
                url.map(|url| self.expand(url, self.host.home)).filter(|url| !url.is_empty())
            {
                self.setup.base_urls.push(url.clone());
                let dialect =
                    ["npm", "package"].into_iter().find_map(|it| dialect_of_package(&provider[it]));
                let has_key = options["apiKey"].is_string() || provider["env"].is_array();
                self.setup
                    .configured
                    .insert(id.clone(), Configured { url: url.clone(), dialect, has_key });
                self.base_urls.insert(id.clone(), url);
            }
        }
    }

    /// Ties each provider's keys to its URL, and gives the text that the box gets.
    fn take_keys(&mut self, config: &Value, mut text: String, folder: &Path) -> String {
        let host = self.host;
        for (id, provider, options) in providers_in(config) {
            let urls = self.urls_of(id);
            for name in strings(&provider["env"]) {
                self.setup.add_key_variable(host, name, urls.clone());
            }
            let key = options["apiKey"].as_str().map(|key| self.expand(key, folder));
            if let Some(key) = key.filter(|key| !key.is_empty()) {
                self.setup.add_key(&format!("{id}-key"), &key, urls.clone());
            }
            for (header, value) in entries(&options["headers"]).chain(entries(&provider["headers"]))
            {
                let value = self.expand(value.as_str().unwrap_or_default(), folder);
                self.setup.add_header_key(header, &value, urls.clone());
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

    fn catalogue_file(&self) -> PathBuf {
        super::catalogue_file(self.host.env, self.host.home)
    }

    pub fn urls_of(&self, id: &str) -> Vec<String> {
        if let Some(url) = self.base_urls.get(id) {
            return vec![url.clone()];
        }
        if let Some(known) = PROVIDERS.iter().find(|provider| provider.id == id) {
            // Version 2 passes over the variables that name a base URL.
            let own = known.urls.iter().map(|url| (*url).to_owned()).filter(|_| self.is_second);
            return known.urls_for(self.host).into_iter().chain(own).collect();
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
            for name in provider.key_variables {
                self.setup.add_key_variable(self.host, name, self.urls_of(provider.id));
            }
        }
    }
}

/// The names in each `{env:NAME}` or `{file:NAME}` of a text.
fn references(text: &str, opening: &str) -> Vec<String> {
    text.split(opening)
        .skip(1)
        .filter_map(|rest| Some(rest.split_once('}')?.0.to_owned()))
        .collect()
}
