//! After a run: what the box changed in the agent's settings goes home if it is harmless, and is
//! otherwise held back and named.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use runpen_agents::{AgentSetup, HomeFile, WriteBack, parse_file, parse_settings};
use runpen_files::{Dir, Kind, OsText, create_private_dir, replace_file};
use runpen_host::{Reporter, quoted};
use runpen_secrets::Masker;
use runpen_store::Hash;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const MAX_FILE_LEN: u64 = 16 << 20;
const MAX_NEW_FILES: usize = 1000;
const MAX_NAMED: usize = 5;

/// The agent's settings as the box got them. It holds no provider key.
#[derive(Serialize, Deserialize)]
pub struct SettingsBaseline {
    files: Vec<GivenFile>,
    /// Paths in the home where a new file is a setting.
    settings_paths: Vec<OsText>,
}

/// One of the user's files in the box's home.
#[derive(Serialize, Deserialize)]
struct GivenFile {
    path: OsText,
    /// The user's own copy, which need not exist.
    origin: OsText,
    rule: Rule,
    hash: Hash,
    /// The content, if the file is JSON or TOML whose keys the rule looks at.
    content: Option<OsText>,
}

/// [`WriteBack`], in a form that can be read back from disk.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Rule {
    Whole,
    Keys { harmless: Vec<String>, scratch: Vec<String> },
    Scratch { held_pointers: Vec<String> },
    Never,
}

impl SettingsBaseline {
    /// `keys` masks the files, as it does on their way into the box's home.
    pub fn new(setup: &AgentSetup, keys: &Masker) -> Self {
        Self {
            files: setup.files.iter().map(|file| GivenFile::new(file, keys)).collect(),
            settings_paths: setup.settings_paths.iter().map(OsText::from).collect(),
        }
    }

    /// Looks through the box's `home`. Whatever is held back or replaced is kept in `held`.
    pub(crate) fn write_back(&self, home: &Path, held: &Path, reporter: &dyn Reporter) {
        match Dir::open(home).and_then(|home| self.sort_changes(&home, held, reporter)) {
            Ok(held_back) if held_back.is_empty() => {}
            Ok(held_back) => {
                let named = held_back.iter().take(MAX_NAMED);
                let mut names: Vec<_> = named.map(|path| format!("~/{}", path.display())).collect();
                if held_back.len() > MAX_NAMED {
                    names.push(format!("{} more", held_back.len() - MAX_NAMED));
                }
                reporter.finding(&format!(
                    "held back, since they could run code on your machine: the agent's changes to {}; its versions are in {}",
                    names.join(", "),
                    quoted(held),
                ));
            }
            Err(error) => reporter
                .finding(&format!("the agent's changes to its settings were not kept: {error}")),
        }
    }

    /// Writes back what is harmless, and returns the paths of the files that are held back.
    fn sort_changes(
        &self,
        home: &Dir,
        held: &Path,
        reporter: &dyn Reporter,
    ) -> io::Result<Vec<PathBuf>> {
        let keep = |path: &Path, bytes: &[u8]| {
            create_private_dir(held)?;
            Dir::open(held)?.write(path, bytes, 0o600)
        };
        let mut held_back = Vec::new();
        for file in &self.files {
            let path = file.path.path();
            // A file that the box deleted is still the user's.
            let Ok(now) = home.read(path, MAX_FILE_LEN) else { continue };
            if Hash::of(&now) == file.hash {
                continue;
            }
            // The hashes differ too if the user's file has a key, which the box's version lacks.
            if file.rule == Rule::Whole
                && let Ok(original) = std::fs::read(file.origin.path())
                && Hash::of(&original) == file.hash
            {
                let backup = Path::new("before").join(path);
                keep(&backup, &original)?;
                if replace_file(file.origin.path(), &now).is_ok() {
                    reporter.finding(&format!(
                        "the agent changed your instructions; see how with `diff {} {}`",
                        quoted(held.join(backup)),
                        quoted(file.origin.path()),
                    ));
                    continue;
                }
            }
            if !file.write_back_keys(&now) {
                keep(path, &now)?;
                held_back.push(path.to_owned());
            }
        }
        // OpenCode writes a config that says nothing if there is none.
        let says_nothing = |bytes: &[u8]| {
            parse_settings(bytes)
                .is_ok_and(|settings| changed_keys(&Value::Null, &settings).is_empty())
        };
        for path in new_files(self, home) {
            if let Ok(bytes) = home.read(&path, MAX_FILE_LEN)
                && !says_nothing(&bytes)
            {
                keep(&path, &bytes)?;
                held_back.push(path);
            }
        }
        Ok(held_back)
    }
}

impl GivenFile {
    fn new(file: &HomeFile, keys: &Masker) -> Self {
        let owned = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect();
        let rule = match &file.write_back {
            WriteBack::Whole => Rule::Whole,
            WriteBack::Fields(harmless, scratch) => {
                Rule::Keys { harmless: owned(harmless), scratch: owned(scratch) }
            }
            WriteBack::Scratch(pointers) => Rule::Scratch { held_pointers: pointers.clone() },
            WriteBack::Never => Rule::Never,
        };
        let has_keys_to_compare = match &rule {
            Rule::Keys { .. } => true,
            Rule::Scratch { held_pointers } => !held_pointers.is_empty(),
            Rule::Whole | Rule::Never => {
                let extension = file.path.extension().unwrap_or_default();
                ["json", "jsonc", "toml"].iter().any(|known| extension == *known)
            }
        };
        let given = keys.mask(&file.bytes);
        Self {
            path: (&file.path).into(),
            origin: (&file.origin).into(),
            rule,
            hash: Hash::of(&given),
            content: has_keys_to_compare.then(|| OsText::from_bytes(given)),
        }
    }

    /// Gives the user's file the harmless keys that changed. Returns whether that covers every
    /// change that matters, so that nothing need be held back.
    fn write_back_keys(&self, bytes_now: &[u8]) -> bool {
        let path = self.path.path();
        let given =
            self.content.as_ref().and_then(|content| parse_file(path, content.bytes()).ok());
        let Some((given, now)) =
            given.and_then(|given| Some((given, parse_file(path, bytes_now).ok()?)))
        else {
            return matches!(self.rule, Rule::Scratch { .. });
        };
        let changed = changed_keys(&given, &now);
        match &self.rule {
            Rule::Whole | Rule::Never => changed.is_empty(),
            Rule::Scratch { held_pointers } => held_pointers.iter().all(|pointer| {
                let says_something =
                    |value: &&Value| value.as_object().is_none_or(|fields| !fields.is_empty());
                given.pointer(pointer).filter(says_something)
                    == now.pointer(pointer).filter(says_something)
            }),
            Rule::Keys { harmless, scratch } => {
                let is_among = |keys: &[String], key: &str| keys.iter().any(|known| known == key);
                let (to_write, to_hold): (Vec<_>, Vec<_>) = changed
                    .into_iter()
                    .filter(|key| !is_among(scratch, key))
                    .partition(|key| is_among(harmless, key));
                let is_written = if to_write.is_empty() {
                    true
                } else if path.extension().is_some_and(|extension| extension == "toml") {
                    return_toml_keys(self.origin.path(), &to_write, bytes_now).is_some()
                } else {
                    return_keys(self.origin.path(), &to_write, &now).is_some()
                };
                is_written && to_hold.is_empty()
            }
        }
    }
}

fn changed_keys<'a>(before: &'a Value, after: &'a Value) -> BTreeSet<&'a str> {
    let keys =
        [before, after].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
    keys.map(String::as_str)
        .filter(|key| *key != "$schema" && before.get(key) != after.get(key))
        .collect()
}

/// `None` unless the user's file is plain JSON: writing it again would lose its comments.
fn return_keys(origin: &Path, keys: &[&str], from: &Value) -> Option<()> {
    let mut settings: serde_json::Map<String, Value> = match std::fs::read(origin) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Default::default(),
        read => serde_json::from_slice(&read.ok()?).ok()?,
    };
    for key in keys {
        match from.get(key) {
            Some(value) => settings.insert((*key).to_owned(), value.clone()),
            None => settings.shift_remove(*key),
        };
    }
    replace_file(origin, format!("{:#}\n", Value::Object(settings)).as_bytes()).ok()
}

/// The rest of the user's file stays as they wrote it.
fn return_toml_keys(origin: &Path, keys: &[&str], from: &[u8]) -> Option<()> {
    let parse =
        |bytes: &[u8]| runpen_files::decode_text(bytes)?.parse::<toml_edit::DocumentMut>().ok();
    let mut settings = match std::fs::read(origin) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Default::default(),
        read => parse(&read.ok()?)?,
    };
    let from = parse(from)?;
    for key in keys {
        let Some(mut item) = from.get(key).cloned() else {
            settings.remove(key);
            continue;
        };
        if let Some((new, old)) =
            item.as_value_mut().zip(settings.get(key).and_then(|it| it.as_value()))
        {
            *new.decor_mut() = old.decor().clone();
        }
        settings[key] = item;
    }
    replace_file(origin, settings.to_string().as_bytes()).ok()
}

fn new_files(baseline: &SettingsBaseline, home: &Dir) -> Vec<PathBuf> {
    let given: BTreeSet<_> = baseline.files.iter().map(|file| file.path.path()).collect();
    let (mut found, mut pending) = (
        Vec::new(),
        baseline.settings_paths.iter().map(|path| path.path().to_owned()).collect::<Vec<_>>(),
    );
    while let Some(path) = pending.pop().filter(|_| found.len() < MAX_NEW_FILES) {
        match home.meta(&path).map(|meta| meta.kind) {
            Ok(Kind::File) if !given.contains(&*path) => found.push(path),
            Ok(Kind::Dir) if !path.ends_with("node_modules") => {
                pending.extend(
                    home.dir(&path)
                        .and_then(|dir| dir.names())
                        .unwrap_or_default()
                        .iter()
                        .map(|name| path.join(name)),
                );
            }
            _ => {}
        }
    }
    found.sort();
    found
}
