//! What an agent needs in the box, as data, and the means to gather it from the user's home.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use runpen_secrets::{Secret, holds_secret, is_secret_name, placeholder, secrets_in_url, token_of};
use serde_json::Value;

use crate::{Host, LoginSpec, Server, files};

const NETWORK_VARIABLES: [&str; 7] = [
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "CODEX_CA_CERTIFICATE",
];

/// A settings folder that holds more is mounted read-only, not copied.
const MAX_COPIED_BYTES: u64 = 16 << 20;
const MAX_COPIED_FILES: usize = 2000;

#[derive(Default)]
pub struct Setup {
    pub args: Vec<OsString>,
    /// The user's variables for the agent, keys replaced.
    pub env: BTreeMap<String, OsString>,
    /// runpen's variables for the agent, which commands do not get.
    pub overrides: BTreeMap<String, OsString>,
    /// Proxy and certificate variables from the agent's settings, which the host must honour.
    pub network_env: BTreeMap<String, OsString>,
    pub files: Vec<HomeFile>,
    /// Paths in the home where a new file is a setting, and not scratch.
    pub settings_paths: Vec<PathBuf>,
    /// Each is a path on the host, and one in the box.
    pub read_only: Vec<(PathBuf, PathBuf)>,
    pub lasting: Vec<Lasting>,
    /// The lasting folder in which the agent makes a database at its first start.
    pub database: Option<PathBuf>,
    pub keys: Vec<ProviderKey>,
    pub key_commands: Vec<KeyCommand>,
    pub logins: Vec<LoginSpec>,
    /// Other secrets in the user's settings: the agent needs them, but they are never stored.
    pub secrets: Vec<(String, Secret)>,
    /// Providers that the user named, which may be on a private address.
    pub base_urls: Vec<String>,
    /// Those that have a name in the agent's settings.
    pub configured: BTreeMap<String, crate::Configured>,
    /// Those that the project's settings name. A box can write these, so they are granted nothing.
    pub project_urls: Vec<String>,
    /// The shell that the agent would have chosen.
    pub shell: Option<PathBuf>,
    /// The user's own text for the setting that [`crate::Agent::instruct`] takes over.
    pub own_instructions: Option<String>,
    /// Its arguments may have it work in another folder than the current one.
    pub may_work_elsewhere: bool,
    /// Whether the agent looks for its shell on PATH, and in the user's account record.
    pub shims_on_path: bool,
    pub shim_in_passwd: bool,
    /// Files for the run's folder: each one's path in it, and its text.
    pub run_files: Vec<(String, String)>,
    /// A script for `sh` to run in the box before the agent, which is its `$0`.
    pub prelude: Option<String>,
    pub servers: Vec<Server>,
    /// Servers' programs that get a stand-in on PATH.
    pub caught_on_path: BTreeSet<String>,
    /// The names of the servers that get no stand-in.
    pub unrecorded_servers: Vec<String>,
    /// What the user's settings name to be run.
    pub programs: Vec<PathBuf>,
    pub packages: Vec<PathBuf>,
    /// Other paths that they name, each with what to say unless it is in the box.
    pub missing_paths: Vec<(PathBuf, String)>,
    /// What the user should know of the box, and what they should know with or without one.
    pub notices: Vec<String>,
    pub warnings: Vec<String>,
}

/// A file for the box's home. Any of [`Setup::keys`] in it is replaced on the way.
pub struct HomeFile {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub mode: u32,
    /// The user's own copy, which need not exist.
    pub origin: PathBuf,
    pub returns: Returns,
}

/// What becomes of a change that the box makes to a [`HomeFile`].
#[derive(Clone, Debug, PartialEq)]
pub enum Returns {
    /// It runs no code, so the user's copy gets it.
    Whole,
    /// These top-level keys go to the user's copy, and a change to one of the second list is
    /// scratch. A change to any other is held back.
    Keys(&'static [&'static str], &'static [&'static str]),
    /// It is scratch, but a change at one of these JSON pointers is held back.
    Scratch(Vec<String>),
    /// It is held back.
    Never,
}

/// A folder of the box's home that lasts from run to run of one project.
pub struct Lasting {
    pub path: PathBuf,
    pub shared: Option<Shared>,
    pub needed: Needed,
}

/// The part of a lasting folder that is kept in step with the plain agent's.
#[derive(Clone, Debug)]
pub struct Shared {
    pub folder: PathBuf,
    /// Names in that folder. One that ends in `*` is a prefix.
    pub entries: Vec<String>,
}

/// What a replay needs of a lasting folder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Needed {
    Nothing,
    All,
    /// Each entry's subfolder of this name.
    Subfolder(&'static str),
    /// Downloaded tools: today's will do.
    Lent,
}

#[derive(Clone)]
pub struct ProviderKey {
    pub placeholder: String,
    pub real: Secret,
    pub urls: Vec<String>,
    /// The header that the user's settings send it in.
    pub header: Option<String>,
}

/// A shell command from the user's own settings that prints a key.
#[derive(Clone)]
pub struct KeyCommand {
    pub placeholder: String,
    pub command: String,
    pub urls: Vec<String>,
}

impl Setup {
    pub(crate) fn notice(&mut self, notice: String) {
        if !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
    }

    /// Passes on a variable that the user's settings name, unless the box has its own.
    pub(crate) fn pass_variable(&mut self, host: &Host<'_>, name: &str) {
        let is_the_boxs = ["HOME", "PATH", "PWD", "USER", "TMPDIR", "SHELL"].contains(&name)
            || name.starts_with("XDG_")
            || name.ends_with("_HOME")
            || name.ends_with("_CONFIG_DIR")
            || NETWORK_VARIABLES.contains(&name.to_ascii_uppercase().as_str());
        if let Some(value) = host.env.get(name).filter(|_| !is_the_boxs) {
            self.env.entry(name.to_owned()).or_insert_with(|| value.clone());
        }
    }

    /// Keeps a variable from the agent's settings for the host, if it is about the network.
    pub(crate) fn take_network_variable(&mut self, name: &str, value: &str) -> bool {
        let is_one = NETWORK_VARIABLES.contains(&name.to_ascii_uppercase().as_str());
        self.network_env.extend(is_one.then(|| (name.to_owned(), value.into())));
        is_one
    }

    /// Passes on the variables with one of these prefixes, apart from secrets and `except`.
    pub(crate) fn pass_variables(&mut self, host: &Host<'_>, prefixes: &[&str], except: &[&str]) {
        let passed = host.env.iter().filter(|(name, value)| {
            prefixes.iter().any(|prefix| name.starts_with(prefix))
                && !is_secret_name(name)
                && !holds_secret(name, &value.to_string_lossy())
                && !except.contains(&name.as_str())
        });
        self.env.extend(passed.map(|(name, value)| (name.clone(), value.clone())));
    }

    /// Ties a key to `urls`, and gives its placeholder.
    pub(crate) fn add_key(&mut self, name: &str, real: &str, urls: Vec<String>) -> String {
        let real = Secret::new(real.trim());
        if let Some(known) = self.keys.iter_mut().find(|key| key.real == real) {
            known.urls.extend(urls);
            return known.placeholder.clone();
        }
        let mut placeholder = placeholder(name, &real);
        if self.keys.iter().any(|key| key.placeholder == placeholder) {
            placeholder =
                runpen_secrets::placeholder(&format!("{name}-{}", self.keys.len()), &real);
        }
        self.keys.push(ProviderKey { placeholder: placeholder.clone(), real, urls, header: None });
        placeholder
    }

    pub(crate) fn add_key_variable(
        &mut self,
        host: &Host<'_>,
        name: &str,
        urls: Vec<String>,
    ) -> Option<String> {
        let placeholder = self.add_key(name, &host.text(name)?, urls);
        self.env.insert(name.to_owned(), (&placeholder).into());
        Some(placeholder)
    }

    /// Ties the token in a header that the user's settings add to requests, if it is a secret.
    pub(crate) fn add_header_key(&mut self, header: &str, value: &str, urls: Vec<String>) {
        if is_secret_name(header) && !token_of(value).is_empty() {
            let placeholder = self.add_key(header, token_of(value), urls);
            let key = self.keys.iter_mut().find(|key| key.placeholder == placeholder);
            key.into_iter().for_each(|key| key.header = Some(header.to_ascii_lowercase()));
        }
    }

    /// Notes each secret-looking value in `settings`, so that it is never stored.
    pub(crate) fn note_secrets(&mut self, settings: &Value) {
        self.note_secrets_under("", settings);
    }

    fn note_secrets_under(&mut self, name: &str, value: &Value) {
        let names_variable = name.split('_').any(|word| word == "env") && name != "env";
        match value {
            // Such as `env_key`, `bearer_token_env_var` or `env_http_headers`.
            Value::String(text)
                if names_variable
                    && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') => {}
            Value::Object(fields) if names_variable && name.ends_with("headers") => {
                fields.values().for_each(|it| self.note_secrets_under(name, it))
            }
            Value::Object(fields) => {
                fields.iter().for_each(|(name, value)| self.note_secrets_under(name, value))
            }
            Value::Array(items) => {
                // In a list of arguments, an option names the value that follows it.
                let before = [None].into_iter().chain(items.iter().map(Value::as_str));
                for (before, item) in before.zip(items) {
                    match item
                        .as_str()
                        .and_then(|text| text.split_once('='))
                        .filter(|(name, _)| !name.contains('/'))
                    {
                        Some((name, value)) => self.note_secrets_under(name, &value.into()),
                        None => self.note_secrets_under(
                            before.filter(|it| it.starts_with('-')).unwrap_or_default(),
                            item,
                        ),
                    }
                }
            }
            // `{env:NAME}` and `${NAME}` only say where a secret is.
            Value::String(text) if !text.contains('{') => {
                let token =
                    if name.eq_ignore_ascii_case("authorization") { token_of(text) } else { text };
                self.secrets.extend(
                    holds_secret(name, token).then(|| (name.to_owned(), Secret::new(token))),
                );
                self.secrets.extend(
                    secrets_in_url(text)
                        .into_iter()
                        .map(|(name, secret)| (name.to_owned(), secret)),
                );
            }
            _ => {}
        }
    }

    /// One of the user's JSON or TOML files; an empty object if it is missing. One that does not parse
    /// gives `None`, and must stay out of the box, since its keys cannot be found.
    pub(crate) fn read_settings(&mut self, host: &Host<'_>, file: &Path) -> Option<Value> {
        let parsed = files::read(host, file);
        let notice =
            |why| format!("`{}` stays out of the box until it is mended: {why}", file.display());
        parsed.map_err(|why| self.notices.push(notice(why))).ok()
    }

    pub(crate) fn add_json(&mut self, path: &str, value: &Value, origin: &Path, returns: Returns) {
        self.add_text(path, format!("{value:#}\n"), origin, returns);
    }

    pub(crate) fn add_text(&mut self, path: &str, text: String, origin: &Path, returns: Returns) {
        self.files.push(HomeFile {
            path: path.into(),
            bytes: text.into_bytes(),
            mode: 0o600,
            origin: origin.to_owned(),
            returns,
        });
    }

    /// Copies a file or folder of the user's to `path` in the box's home, following their links.
    pub(crate) fn copy(
        &mut self,
        host: &Host<'_>,
        origin: &Path,
        path: impl AsRef<Path>,
        returns: &Returns,
    ) {
        let path = path.as_ref();
        if !matches!(returns, Returns::Scratch(_)) {
            self.settings_paths.push(path.to_owned());
        }
        let (mut files, mut lent, mut bytes) = (Vec::new(), Vec::new(), 0);
        let mut pending = vec![(origin.to_owned(), path.to_owned())];
        while let Some((from, to)) = pending.pop() {
            let Some(meta) =
                from.metadata().ok().filter(|_| !host.is_planted(&from) && !from.ends_with(".git"))
            else {
                continue;
            };
            bytes += meta.len();
            if bytes > MAX_COPIED_BYTES || files.len() > MAX_COPIED_FILES {
                return self.lend(host, origin, path);
            } else if from.ends_with("node_modules") {
                lent.push((from, to));
            } else if meta.is_dir() {
                let names = std::fs::read_dir(&from)
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|entry| entry.file_name());
                pending.extend(names.map(|name| (from.join(&name), to.join(&name))));
            } else if let Some(Ok(bytes)) = meta.is_file().then(|| std::fs::read(&from)) {
                // The copy is the agent's to change, even if the user's is read-only, as under Nix.
                let mode = meta.permissions().mode() & 0o777 | 0o600;
                files.push(HomeFile {
                    path: to,
                    bytes,
                    mode,
                    origin: from,
                    returns: returns.clone(),
                });
            }
        }
        self.files.extend(files);
        lent.iter().for_each(|(from, to)| self.lend(host, from, to));
    }

    /// Copies each of `names` in `folder` to the folder `to` of the box's home. Changes are held back.
    pub(crate) fn copy_parts(
        &mut self,
        host: &Host<'_>,
        folder: &Path,
        to: impl AsRef<Path>,
        names: &[&str],
    ) {
        for name in names {
            self.copy(host, &folder.join(name), to.as_ref().join(name), &Returns::Never);
        }
    }

    /// Keeps a folder of the box's home from run to run, apart from the plain agent's.
    pub(crate) fn keep(&mut self, path: impl Into<PathBuf>, needed: Needed) {
        self.lasting.push(Lasting { path: path.into(), shared: None, needed });
    }

    /// Mounts a path of the user's read-only, if it exists.
    pub(crate) fn lend(&mut self, host: &Host<'_>, origin: &Path, path: impl AsRef<Path>) {
        if origin.exists() {
            self.read_only.push((origin.to_owned(), host.box_home.join(path)));
        }
    }
}
