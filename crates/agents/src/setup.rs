//! What an agent needs in the box, as data, and the means to gather it from the user's home.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use runpen_secrets::{Secret, holds_secret, is_secret_name, placeholder, secrets_in_url, token_of};
use serde_json::Value;

/// A settings folder that holds more is mounted read-only, not copied.
const MAX_COPIED_BYTES: u64 = 16 << 20;
const MAX_COPIED_FILES: usize = 2000;

/// The user's side of things.
#[derive(Clone, Copy)]
pub struct Host<'a> {
    pub env: &'a BTreeMap<String, OsString>,
    /// Where the user's settings are read from.
    pub home: &'a Path,
    pub box_home: &'a Path,
    pub cwd: &'a Path,
    pub project: &'a Path,
    /// The main work tree, which differs from the project in a linked worktree.
    pub repository: &'a Path,
    /// Folders that a box can write.
    pub writable: &'a [&'a Path],
    /// The URL of the proxy that the agent must use.
    pub door: &'a str,
    /// The shim for each shell that exists.
    pub shims: &'a BTreeMap<String, PathBuf>,
}

impl Host<'_> {
    pub(crate) fn text(&self, name: &str) -> Option<String> {
        self.env
            .get(name)
            .and_then(|value| value.to_str())
            .filter(|value| !value.is_empty())
            .map(str::to_owned)
    }

    /// The folder that a variable names, else `default` in the home.
    pub(crate) fn folder(&self, variable: &str, default: &str) -> PathBuf {
        let named = self.env.get(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        named.unwrap_or_else(|| self.home.join(default))
    }

    /// The shim for the first of `wishes` (paths or names) that is among `accepted`, else for the
    /// first of those that exists.
    pub(crate) fn shim(&self, wishes: &[Option<String>], accepted: &[&str]) -> Option<&Path> {
        let wished = wishes.iter().flatten().filter_map(|wish| wish.rsplit('/').next());
        let mut names =
            wished.filter(|name| accepted.contains(name)).chain(accepted.iter().copied());
        names.find_map(|name| self.shims.get(name)).map(PathBuf::as_path)
    }

    /// Whether `path` is a link that a box could have planted.
    fn is_planted(&self, path: &Path) -> bool {
        let folder =
            || path.parent().and_then(|folder| folder.canonicalize().ok()).unwrap_or_default();
        path.is_symlink() && self.writable.iter().any(|writable| folder().starts_with(writable))
    }
}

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
    pub notices: Vec<String>,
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
    /// These top-level JSON keys go to the user's copy. A change to any other is held back.
    Keys(&'static [&'static str]),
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

/// A subscription login, which stays in the user's own file.
#[derive(Clone, Debug)]
pub struct LoginSpec {
    pub file: PathBuf,
    /// The top-level key of the login in that file, and the keys of its parts.
    pub entry: String,
    pub access: &'static str,
    pub refresh: &'static str,
    /// In milliseconds since the Unix epoch.
    pub expires: &'static str,
    /// The box's stand-ins for the access and the refresh token.
    pub placeholders: [String; 2],
    /// Where the access token may go.
    pub urls: Vec<String>,
    pub token_urls: &'static [&'static str],
    /// Folders that the plain agent makes as locks, in order, to refresh and to write.
    pub refresh_locks: Vec<PathBuf>,
    pub write_locks: Vec<PathBuf>,
    /// Makes the rest of the entry for a login begun in the box, from the token endpoint's reply.
    pub new_entry: fn(&Value) -> Value,
}

/// Reads JSON as people save it: with a byte-order mark, comments or trailing commas.
pub fn parse_settings(bytes: &[u8]) -> Result<Value, String> {
    let text = runpen_files::decode_text(bytes).ok_or("it is not UTF-8")?;
    let options = jsonc_parser::ParseOptions::default();
    match jsonc_parser::parse_to_serde_value(&text, &options).map_err(|error| error.to_string())? {
        Value::Null => Ok(Value::Object(Default::default())),
        object @ Value::Object(_) => Ok(object),
        _ => Err("it is not a JSON object".into()),
    }
}

impl Setup {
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
        match value {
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

    /// One of the user's JSON files; an empty object if it is missing. One that does not parse
    /// gives `None`, and must stay out of the box, since its keys cannot be found.
    pub(crate) fn read_settings(&mut self, file: &Path) -> Option<Value> {
        let parsed = match std::fs::read(file) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => parse_settings(b""),
            Err(error) => Err(error.to_string()),
            Ok(bytes) => parse_settings(&bytes),
        };
        let notice =
            |why| format!("`{}` stays out of the box until it is mended: {why}", file.display());
        parsed.map_err(|why| self.notices.push(notice(why))).ok()
    }

    pub(crate) fn add_json(&mut self, path: &str, value: &Value, origin: &Path, returns: Returns) {
        let bytes = format!("{value:#}\n").into_bytes();
        self.files.push(HomeFile {
            path: path.into(),
            bytes,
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

    /// Mounts a path of the user's read-only, if it exists.
    pub(crate) fn lend(&mut self, host: &Host<'_>, origin: &Path, path: impl AsRef<Path>) {
        if origin.exists() {
            self.read_only.push((origin.to_owned(), host.box_home.join(path)));
        }
    }
}

impl LoginSpec {
    pub(crate) fn placeholders_for(name: &str, prefixes: [&str; 2]) -> [String; 2] {
        [("access", prefixes[0]), ("refresh", prefixes[1])].map(|(part, prefix)| {
            placeholder(&format!("{name}-login-{part}"), &Secret::new(prefix))
        })
    }

    /// The access and refresh token in a login file, unless the login is missing or blank.
    pub fn tokens_in(&self, file: &Value) -> Option<[Secret; 2]> {
        let token = |key: &str| Secret::new(file[&self.entry][key].as_str().unwrap_or_default());
        Some([token(self.access), token(self.refresh)])
            .filter(|tokens| tokens.iter().any(|it| !it.expose().is_empty()))
    }

    /// The login in `file` as the box gets it, if there is one.
    pub(crate) fn for_box(&self, file: &Value) -> Option<Value> {
        self.tokens_in(file)?;
        let mut entry = file[&self.entry].clone();
        entry[self.access] = self.placeholders[0].as_str().into();
        entry[self.refresh] = self.placeholders[1].as_str().into();
        Some(entry)
    }
}
