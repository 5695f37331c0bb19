//! Finds the paths that a trusted file names, and that the host therefore obeys as well.

use std::io::Read;
use std::path::{Path, PathBuf};

use runpen_files::{find_program, is_program};
use runpen_host::Machine;
use runpen_shell::{SourceFinder, Sourced};
use serde::Deserialize;
use serde_json::Value;

use crate::trusted::list::{Content, Owner, Trusted, ZSH_FILES};
use crate::trusted::patterns::has_wildcard;

/// A longer script is a tool's and not the user's, and reading it would slow every start.
const MAX_SCRIPT_LEN: u64 = 128 << 10;
const MAX_SETTINGS_LEN: u64 = 64 << 20;
const SCRIPT_EXTENSIONS: [&str; 13] =
    ["sh", "bash", "zsh", "fish", "js", "mjs", "cjs", "ts", "mts", "py", "rb", "pl", "php"];
/// The word after one of these is a script, whatever its name.
const INTERPRETERS: [&str; 13] = [
    "sh", "bash", "zsh", "dash", "fish", "source", ".", "python", "python3", "node", "bun", "ruby",
    "perl",
];
/// The tables of an agent's settings that have paths, but run none of them.
const HARMLESS_TABLES: [&str; 5] = ["permissions", "permission", "sandbox", "projects", "watch"];
const MCP_TABLES: [&str; 3] = ["mcpServers", "mcp_servers", "mcp"];

pub struct NameFinder<'a> {
    machine: &'a Machine,
    shell: SourceFinder<'a>,
    found: Vec<Trusted>,
}

/// The file that is being read.
#[derive(Clone, Copy)]
struct Origin<'a> {
    /// The path by which the host reads the file.
    path: &'a Path,
    owner: Owner,
}

/// The part of an agent's state that names programs.
#[derive(Deserialize)]
struct ServersInState {
    #[serde(default, rename = "mcpServers")]
    servers: Value,
    #[serde(default)]
    projects: std::collections::BTreeMap<String, ServersInState>,
}

impl<'a> NameFinder<'a> {
    pub fn new(machine: &'a Machine, variable: &'a dyn Fn(&str) -> Option<String>) -> Self {
        let shell = SourceFinder::new(&machine.settings_home, variable);
        Self { machine, shell, found: Vec::new() }
    }

    /// The paths that `file` names. Some may be patterns. `real` is the regular file behind it.
    pub fn named_in(&mut self, file: &Trusted, real: &Path, len: u64) -> Vec<Trusted> {
        let max_len = match file.content {
            Content::Data | Content::Tree | Content::Folder | Content::Location => 0,
            Content::Script => MAX_SCRIPT_LEN,
            _ => MAX_SETTINGS_LEN,
        };
        if len == 0 || len > max_len {
            return Vec::new();
        }
        let bytes = std::fs::read(real).unwrap_or_default();
        let text = || String::from_utf8_lossy(&bytes);
        let origin = Origin { path: &file.path, owner: file.owner };
        match file.content {
            Content::Script => self.script(origin, real, &text()),
            Content::Instructions => self.instructions(origin, real, &text()),
            Content::GitConfig => self.git_config(origin, &text()),
            Content::SshConfig => self.ssh_config(origin, &text()),
            Content::State => self.state(origin, &bytes),
            _ => {
                let settings = runpen_agents::parse_file(&file.path, &bytes).unwrap_or_default();
                let owner = match file.owner {
                    Owner::KeyHelper(Some(agent)) => Owner::Agent(agent),
                    owner => owner,
                };
                self.settings(Origin { owner, ..origin }, "", &settings);
            }
        }
        std::mem::take(&mut self.found)
    }

    /// The files that a key helper's command line runs or reads.
    pub fn named_by_key_helper(&mut self, command: &str) -> Vec<Trusted> {
        self.command_line(Owner::KeyHelper(None), command);
        std::mem::take(&mut self.found)
    }

    fn add(&mut self, path: PathBuf, owner: Owner, content: Content) {
        self.found.push(Trusted { path, owner, content });
    }

    /// The paths that `word` stands for. A relative one starts at `base`.
    fn paths(&self, word: &str, base: &Path) -> Vec<PathBuf> {
        self.shell.expand(word).iter().map(|word| base.join(word)).collect()
    }

    fn script(&mut self, origin: Origin<'_>, real: &Path, text: &str) {
        for sourced in self.shell.sourced_by(text) {
            match sourced {
                Sourced::Path(path) => self.add(path, origin.owner, Content::Script),
                // The unknown start is most often the script's own folder.
                Sourced::Suffix(suffix) => {
                    for path in [origin.path, real].map(|script| script.with_file_name(&suffix)) {
                        if path.is_file() || has_wildcard(&suffix) {
                            self.add(path, origin.owner, Content::Script);
                        }
                    }
                }
            }
        }
        if origin.path.ends_with(".zshenv") {
            for folder in self.shell.values_of("ZDOTDIR") {
                for name in ZSH_FILES {
                    self.add(Path::new(&folder).join(name), origin.owner, Content::Script);
                }
            }
        }
        // An rc names programs in its aliases too, which only the user starts.
        if origin.owner != Owner::Shell {
            for line in text.lines().filter(|line| line.contains('/') && !line.starts_with('#')) {
                self.scripts_among(origin.owner, &words_of(line));
            }
        }
    }

    fn instructions(&mut self, origin: Origin<'_>, real: &Path, text: &str) {
        for name in text.split_whitespace().filter_map(|word| word.strip_prefix('@')) {
            for folder in [origin.path, real].into_iter().filter_map(Path::parent) {
                for path in self.paths(name, folder).into_iter().filter(|path| path.is_file()) {
                    self.add(path, origin.owner, Content::Instructions);
                }
            }
        }
    }

    /// Reads the lines itself, since asking git would cost every run another process.
    fn git_config(&mut self, origin: Origin<'_>, text: &str) {
        let folder = origin.path.parent().unwrap_or(origin.path);
        let mut section = String::new();
        for mut line in text.replace("\\\n", "").lines().map(str::trim) {
            if let Some(header) = line.strip_prefix('[') {
                section = header.to_lowercase();
                let end = header.find("\"]").map(|quote| quote + 1).or(header.find(']'));
                line = end.map_or("", |end| &header[end + 1..]);
            }
            let Some((key, value)) = line.split_once('=') else { continue };
            let value = git_value(value);
            match &*key.trim().to_lowercase() {
                comment if comment.starts_with(['#', ';']) => {}
                "path" if section.starts_with("include") => {
                    let path = match value.strip_prefix("~/") {
                        Some(in_home) => self.machine.settings_home.join(in_home),
                        None => folder.join(value),
                    };
                    self.add(path, origin.owner, Content::GitConfig);
                }
                // A relative folder is each repository's own.
                "hookspath" | "templatedir" => {
                    for path in self.paths(&value, "".as_ref()) {
                        self.add(path, origin.owner, Content::Tree);
                    }
                }
                _ => self.scripts_among(origin.owner, &words_of(value.trim_start_matches('!'))),
            }
        }
    }

    fn ssh_config(&mut self, origin: Origin<'_>, text: &str) {
        let folder = self.machine.settings_home.join(".ssh");
        for line in text.lines().map(str::trim) {
            let Some((keyword, rest)) = line.split_once([' ', '\t', '=']) else { continue };
            let rest = rest.trim_start_matches([' ', '\t', '=']).replace("%d", "~");
            match &*keyword.to_lowercase() {
                "include" => {
                    for word in words_of(&rest) {
                        for path in self.paths(&word, &folder) {
                            self.add(path, origin.owner, Content::SshConfig);
                        }
                    }
                }
                "proxycommand" | "localcommand" | "knownhostscommand" => {
                    self.command_line(origin.owner, &rest);
                }
                "match" => self.scripts_among(origin.owner, &words_of(&rest.replace('"', " "))),
                _ => {}
            }
        }
    }

    fn state(&mut self, origin: Origin<'_>, bytes: &[u8]) {
        // The file can have megabytes, and most have no server.
        if memchr::memmem::find(bytes, b"\"command\"").is_none() {
            return;
        }
        let Ok(state) = serde_json::from_slice::<ServersInState>(bytes) else { return };
        for scope in state.projects.values().chain([&state]) {
            self.settings(Origin { owner: Owner::McpServer, ..origin }, "", &scope.servers);
        }
    }

    /// Looks at every text at any depth of `value`, which is the setting called `key`.
    fn settings(&mut self, origin: Origin<'_>, key: &str, value: &Value) {
        match value {
            Value::Object(table) => {
                for (key, value) in table {
                    let is_servers = MCP_TABLES.contains(&key.as_str());
                    let owner = if is_servers { Owner::McpServer } else { origin.owner };
                    if !HARMLESS_TABLES.contains(&key.as_str()) {
                        self.settings(Origin { owner, ..origin }, key, value);
                    }
                }
            }
            Value::Array(items) if matches!(key, "command" | "notify" | "args") => {
                let words: Vec<_> =
                    items.iter().filter_map(Value::as_str).map(Into::into).collect();
                if key == "args" {
                    self.scripts_among(origin.owner, &words);
                } else {
                    self.command(origin.owner, &words);
                }
                // One word may be a whole command line, as after `sh -c`.
                for word in words.iter().filter(|word| word.contains(' ')) {
                    self.scripts_among(origin.owner, &words_of(word));
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.settings(origin, key, item);
                }
            }
            Value::String(text) => self.setting(origin, key, text),
            _ => {}
        }
    }

    fn setting(&mut self, origin: Origin<'_>, key: &str, text: &str) {
        let folder = origin.path.parent().unwrap_or(origin.path);
        let references = text.split("{file:").skip(1).filter_map(|rest| rest.split('}').next());
        let names_file = matches!(key, "ca" | "instructions" | "plugin") || key.ends_with("_file");
        for word in references.chain(names_file.then(|| text.trim_start_matches("file://"))) {
            for path in self.paths(word, folder) {
                if path.is_file() || key == "ca" {
                    self.add(path, origin.owner, Content::Data);
                }
            }
        }
        match key {
            "apiKeyHelper" => self.command_line(Owner::KeyHelper(None), text),
            "command" => self.command_line(origin.owner, text),
            _ if text.contains('/') => self.scripts_among(origin.owner, &words_of(text)),
            _ => {}
        }
    }

    fn command_line(&mut self, owner: Owner, line: &str) {
        for command in line.split([';', '|', '&', '\n']) {
            self.command(owner, &words_of(command));
        }
    }

    /// Adds a command's program, and the scripts among its arguments.
    fn command(&mut self, owner: Owner, words: &[String]) {
        // A key helper runs in the home. All else runs in some project, whose files are its own.
        let is_key_helper = owner == Owner::KeyHelper(None);
        let base = if is_key_helper { &self.machine.home } else { Path::new("") };
        let Some(program) = words.iter().find(|word| !word.contains('=')) else { return };
        let programs = if program.contains(['/', '$']) {
            self.paths(program, base)
        } else {
            find_program(program, self.machine.search_path()).into_iter().collect()
        };
        for path in programs {
            self.add_program(path, owner);
        }
        self.scripts_among(owner, words);
        if is_key_helper {
            for word in words {
                for path in self.paths(word, base).into_iter().filter(|path| path.is_file()) {
                    self.add_program(path, owner);
                }
            }
        }
    }

    /// Adds each absolute path that is a program or a script. Any other may be a log or a database.
    fn scripts_among(&mut self, owner: Owner, words: &[String]) {
        let mut follows_interpreter = false;
        for word in words {
            let operand = word.rsplit_once('=').map_or(word.as_str(), |(_, value)| value);
            for path in self.paths(operand, "".as_ref()) {
                if path.is_absolute()
                    && (follows_interpreter || has_script_name(&path) || is_program(&path))
                {
                    self.add_program(path, owner);
                }
            }
            let name = word.rsplit('/').next().unwrap_or_default();
            follows_interpreter =
                INTERPRETERS.contains(&name) || follows_interpreter && word.starts_with('-');
        }
    }

    fn add_program(&mut self, path: PathBuf, owner: Owner) {
        let content = if is_shell_script(&path) { Content::Script } else { Content::Data };
        self.add(path, owner, content);
    }
}

fn words_of(command: &str) -> Vec<String> {
    shlex::Shlex::new(&command.replace([';', '|', '&', '(', ')', '`'], " ")).collect()
}

fn has_script_name(path: &Path) -> bool {
    path.extension().is_some_and(|found| SCRIPT_EXTENSIONS.iter().any(|known| found == *known))
}

/// Whether the file may be shell code: it is no binary, and asks for no other interpreter.
fn is_shell_script(path: &Path) -> bool {
    let mut start = Vec::new();
    let read = |file: std::fs::File| file.take(80).read_to_end(&mut start);
    if !path.is_file() || std::fs::File::open(path).and_then(read).is_err() || start.contains(&0) {
        return false;
    }
    let text = String::from_utf8_lossy(&start);
    match text.lines().next().and_then(|line| line.strip_prefix("#!")) {
        Some(interpreter) => interpreter.split(' ').any(|word| word.ends_with("sh")),
        None => !has_script_name(path) || path.to_string_lossy().ends_with("sh"),
    }
}

/// A value in git's config, less its quotes and any comment after it.
fn git_value(text: &str) -> String {
    let mut value = String::new();
    let mut is_quoted = false;
    let mut characters = text.trim().chars();
    while let Some(character) = characters.next() {
        match character {
            '"' => is_quoted = !is_quoted,
            '\\' => value.extend(characters.next()),
            '#' | ';' if !is_quoted => break,
            other => value.push(other),
        }
    }
    value.trim_end().to_owned()
}
