//! Writes the box's harmless changes to the agent's settings back to the user's files, and holds back
//! the other changes.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use runpen_agents::{AgentSetup, HomeFile, WriteBack, imports_in, parse_file, parse_settings};
use runpen_files::{Dir, Kind, OsText, create_private_dir, replace_file};
use runpen_host::{Reporter, quoted};
use runpen_secrets::Masker;
use runpen_store::Hash;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ending::RunEnding;
use crate::settings_fields::{changed_fields, copy_json_fields, copy_toml_fields};
use crate::walk::entries_of;

const MAX_FILE_LEN: u64 = 16 << 20;
const MAX_NEW_FILES: usize = 1000;
const MAX_NAMED: usize = 5;

/// The agent's settings as the box got them. The baseline holds no provider key.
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
    /// The hash of the content as the box got it, with the provider keys masked.
    hash: Hash,
    /// The masked content, if the file is JSON or TOML whose fields the rule looks at.
    content: Option<OsText>,
}

/// [`WriteBack`], in a form that can be read back from disk.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Rule {
    Whole,
    Fields { harmless: Vec<String>, scratch: Vec<String> },
    Scratch { held_pointers: Vec<String> },
    Never,
}

impl SettingsBaseline {
    /// `keys` must be the masker that the files passed on their way into the box's home.
    pub fn new(setup: &AgentSetup, keys: &Masker) -> Self {
        Self {
            files: setup.files.iter().map(|file| GivenFile::new(file, keys)).collect(),
            settings_paths: setup.settings_paths.iter().map(OsText::from).collect(),
        }
    }

    /// Looks through the box's `home`. Whatever is held back or replaced is kept in `held`.
    pub(crate) fn write_back(
        &self,
        home: &Path,
        held: &Path,
        ending: RunEnding,
        reporter: &dyn Reporter,
    ) {
        match Dir::open(home).and_then(|home| self.write_back_or_hold(&home, held, ending, reporter)) {
            Ok(held_back) if held_back.is_empty() => {}
            Ok(held_back) => reporter.finding(&format!(
                "held back, since they could run code on your machine: the agent's changes to {}; its versions are in {}",
                list_home_paths(&held_back),
                quoted(held),
            )),
            Err(error) => reporter
                .finding(&format!("the agent's changes to its settings were not kept: {error}")),
        }
    }

    /// Writes back what is harmless, and returns the paths of the files that are held back.
    fn write_back_or_hold(
        &self,
        home: &Dir,
        held: &Path,
        ending: RunEnding,
        reporter: &dyn Reporter,
    ) -> io::Result<Vec<PathBuf>> {
        let mut held_back = Vec::new();
        for file in &self.files {
            let path = file.path.path();
            // If the box deleted its copy, the user's file stays.
            let Ok(now) = home.read(path, MAX_FILE_LEN) else { continue };
            let is_settled = Hash::of(&now) == file.hash
                || file.write_back_whole(&now, held, reporter)?
                || file.write_back_fields(&now, ending);
            if !is_settled {
                keep_in(held, path, &now)?;
                held_back.push(path.to_owned());
            }
        }
        for path in self.new_files(home) {
            // OpenCode writes a config that sets nothing, if there is no config.
            if let Ok(bytes) = home.read(&path, MAX_FILE_LEN)
                && !sets_nothing(&bytes)
            {
                keep_in(held, &path, &bytes)?;
                held_back.push(path);
            }
        }
        Ok(held_back)
    }

    /// The files that the box made at or below the settings paths.
    fn new_files(&self, home: &Dir) -> Vec<PathBuf> {
        let given: BTreeSet<_> = self.files.iter().map(|file| file.path.path()).collect();
        let mut pending: Vec<_> =
            self.settings_paths.iter().map(|path| path.path().to_owned()).collect();
        let mut new_files = Vec::new();
        while new_files.len() < MAX_NEW_FILES
            && let Some(path) = pending.pop()
        {
            match home.meta(&path).map(|meta| meta.kind) {
                Ok(Kind::File) if !given.contains(&*path) => new_files.push(path),
                Ok(Kind::Dir) if !path.ends_with("node_modules") => {
                    pending.extend(entries_of(home, &path));
                }
                _ => {}
            }
        }
        new_files.sort();
        new_files
    }
}

impl GivenFile {
    fn new(file: &HomeFile, keys: &Masker) -> Self {
        let owned = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect();
        let rule = match &file.write_back {
            WriteBack::Whole => Rule::Whole,
            WriteBack::Fields(harmless, scratch) => {
                Rule::Fields { harmless: owned(harmless), scratch: owned(scratch) }
            }
            WriteBack::Scratch(pointers) => Rule::Scratch { held_pointers: pointers.clone() },
            WriteBack::Never => Rule::Never,
        };
        let has_fields_to_compare = match &rule {
            Rule::Fields { .. } => true,
            Rule::Scratch { held_pointers } => !held_pointers.is_empty(),
            Rule::Whole | Rule::Never => {
                let extension = file.path.extension().unwrap_or_default();
                ["json", "jsonc", "toml"].iter().any(|known| extension == *known)
                    || file.bytes.trim_ascii_start().starts_with(b"{")
            }
        };
        let given = keys.mask(&file.bytes);
        Self {
            path: (&file.path).into(),
            origin: (&file.origin).into(),
            rule,
            hash: Hash::of(&given),
            content: has_fields_to_compare.then(|| OsText::from_bytes(given)),
        }
    }

    /// Replaces the user's file with the box's version, if the rule allows that and the user's file
    /// is just what the box got. Returns whether the file was replaced.
    fn write_back_whole(
        &self,
        now: &[u8],
        held: &Path,
        reporter: &dyn Reporter,
    ) -> io::Result<bool> {
        if self.rule != Rule::Whole {
            return Ok(false);
        }
        let origin = self.origin.path();
        let Ok(original) = std::fs::read(origin) else { return Ok(false) };
        // The hashes differ too if the user's file has a key, which the box's version lacks.
        if Hash::of(&original) != self.hash {
            return Ok(false);
        }
        // The next box would get whatever a new import names, so only the user may add one.
        let [imported, now_imported] = [&original[..], now].map(imports_in);
        if now_imported.iter().any(|path| !imported.contains(path) && may_name_file(path, origin)) {
            return Ok(false);
        }
        let backup = Path::new("before").join(self.path.path());
        keep_in(held, &backup, &original)?;
        if replace_file(origin, now).is_err() {
            return Ok(false);
        }
        reporter.finding(&format!(
            "the agent changed your instructions; see how with `diff {} {}`",
            quoted(held.join(backup)),
            quoted(origin),
        ));
        Ok(true)
    }

    /// Gives the user's file the harmless fields that changed. Returns whether that covers every
    /// change that matters, so that nothing need be held back.
    fn write_back_fields(&self, bytes_now: &[u8], ending: RunEnding) -> bool {
        let Some((given, now)) = self.parse_given_and_now(bytes_now) else {
            return matches!(self.rule, Rule::Scratch { .. });
        };
        match &self.rule {
            Rule::Whole | Rule::Never => changed_fields(&given, &now).is_empty(),
            Rule::Scratch { held_pointers } => held_pointers
                .iter()
                .all(|pointer| setting_at(&given, pointer) == setting_at(&now, pointer)),
            Rule::Fields { harmless, scratch } => {
                let is_among =
                    |names: &[String], field: &str| names.iter().any(|name| name == field);
                let (to_write, to_hold): (Vec<_>, Vec<_>) = changed_fields(&given, &now)
                    .into_iter()
                    .filter(|field| !is_among(scratch, field))
                    .partition(|field| {
                        is_among(harmless, field)
                            && (ending != RunEnding::Killed || self.user_still_has(field, &given))
                    });
                let is_written = if to_write.is_empty() {
                    true
                } else if self.path.path().extension().is_some_and(|extension| extension == "toml")
                {
                    copy_toml_fields(bytes_now, &to_write, self.origin.path()).is_some()
                } else {
                    copy_json_fields(&now, &to_write, self.origin.path()).is_some()
                };
                is_written && to_hold.is_empty()
            }
        }
    }

    /// Whether the user's file has the same `field` as the box was `given`, and so no newer choice.
    fn user_still_has(&self, field: &str, given: &Value) -> bool {
        match std::fs::read(self.origin.path()) {
            Ok(bytes) => parse_file(self.path.path(), &bytes)
                .is_ok_and(|settings| settings.get(field) == given.get(field)),
            Err(_) => given.get(field).is_none(),
        }
    }

    /// `None` unless the baseline has the file's content, and both versions can be parsed.
    fn parse_given_and_now(&self, bytes_now: &[u8]) -> Option<(Value, Value)> {
        let parse = |bytes| parse_file(self.path.path(), bytes).ok();
        Some((parse(self.content.as_ref()?.bytes())?, parse(bytes_now)?))
    }
}

/// The value at a JSON pointer. An empty object counts as no value, and so does `null`, which Codex
/// writes for the API key of a login each time that it refreshes.
fn setting_at<'a>(settings: &'a Value, pointer: &str) -> Option<&'a Value> {
    let value = settings.pointer(pointer)?;
    let is_empty = value.is_null() || value.as_object().is_some_and(|fields| fields.is_empty());
    (!is_empty).then_some(value)
}

/// Whether an import in the file `origin` is more than a word that starts with `@`.
fn may_name_file(import: &str, origin: &Path) -> bool {
    let places = [origin.to_owned(), runpen_files::real_path(origin)];
    import.starts_with(['/', '~']) || places.iter().any(|file| file.with_file_name(import).exists())
}

fn sets_nothing(bytes: &[u8]) -> bool {
    parse_settings(bytes).is_ok_and(|settings| changed_fields(&Value::Null, &settings).is_empty())
}

/// Writes a file into the folder `held`, which is made only when there is something to keep.
fn keep_in(held: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    create_private_dir(held)?;
    Dir::open(held)?.write(path, bytes, 0o600)
}

fn list_home_paths(paths: &[PathBuf]) -> String {
    let mut names: Vec<_> =
        paths.iter().take(MAX_NAMED).map(|path| format!("~/{}", path.display())).collect();
    if paths.len() > MAX_NAMED {
        names.push(format!("{} more", paths.len() - MAX_NAMED));
    }
    names.join(", ")
}
