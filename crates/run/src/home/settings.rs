//! After a run: what the box changed in the agent's settings goes home if it is harmless, and is
//! otherwise held back and named.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use runpen_agents::{HomeFile, Returns, Setup, parse_file, parse_settings};
use runpen_files::{Dir, Kind, create_private_dir, replace_file};
use runpen_secrets::Masker;
use serde_json::Value;

use crate::quoted;

const MAX_FILE_LEN: u64 = 16 << 20;
const MAX_NEW_FILES: usize = 1000;
const MAX_NAMED: usize = 5;

pub fn settle(setup: &Setup, keys: &Masker, home: &Dir, held: &Path) -> io::Result<Vec<String>> {
    let keep = |path: &Path, bytes: &[u8]| {
        create_private_dir(held)?;
        Dir::open(held)?.write(path, bytes, 0o600)
    };
    let (mut notices, mut held_back) = (Vec::new(), Vec::new());
    for file in &setup.files {
        // A file that the box deleted is still the user's.
        let Ok(now) = home.read(&file.path, MAX_FILE_LEN) else { continue };
        let given = keys.mask(&file.bytes);
        if now == *given {
            continue;
        }
        let is_unchanged_at_home = || {
            *given == file.bytes
                && std::fs::read(&file.origin).is_ok_and(|bytes| bytes == file.bytes)
        };
        if file.returns == Returns::Whole && is_unchanged_at_home() {
            let before = Path::new("before").join(&file.path);
            keep(&before, &file.bytes)?;
            if replace_file(&file.origin, &now).is_ok() {
                let (origin, before) = (quoted(&file.origin), quoted(held.join(before)));
                notices.push(format!(
                    "the agent changed your instructions; see how with `diff {before} {origin}`"
                ));
                continue;
            }
        }
        if must_hold_back(file, &given, &now) {
            keep(&file.path, &now)?;
            held_back.push(file.path.clone());
        }
    }
    for path in new_files(setup, home) {
        // OpenCode writes a config that says nothing if there is none.
        let is_empty = |bytes: &[u8]| {
            parse_settings(bytes).is_ok_and(|it| changed_keys(&Value::Null, &it).is_empty())
        };
        if let Some(bytes) = home.read(&path, MAX_FILE_LEN).ok().filter(|bytes| !is_empty(bytes)) {
            keep(&path, &bytes)?;
            held_back.push(path);
        }
    }
    if !held_back.is_empty() {
        let mut names: Vec<_> =
            held_back.iter().take(MAX_NAMED).map(|path| format!("~/{}", path.display())).collect();
        names.extend(
            (held_back.len() > MAX_NAMED).then(|| format!("{} more", held_back.len() - MAX_NAMED)),
        );
        notices.push(format!(
            "held back, since they could run code on your machine: the agent's changes to {}; its versions are in {}",
            names.join(", "),
            quoted(held),
        ));
    }
    Ok(notices)
}

/// Returns what may go home of a changed file, and tells whether anything is left over.
fn must_hold_back(file: &HomeFile, given: &[u8], bytes_now: &[u8]) -> bool {
    let (Ok(given), Ok(now)) = (parse_file(&file.path, given), parse_file(&file.path, bytes_now))
    else {
        return !matches!(file.returns, Returns::Scratch(_));
    };
    let changed = changed_keys(&given, &now);
    match &file.returns {
        Returns::Whole | Returns::Never => !changed.is_empty(),
        Returns::Scratch(pointers) => pointers.iter().any(|pointer| {
            let says_something =
                |value: &&Value| value.as_object().is_none_or(|fields| !fields.is_empty());
            given.pointer(pointer).filter(says_something)
                != now.pointer(pointer).filter(says_something)
        }),
        Returns::Keys(harmless, scratch) => {
            let (returned, held): (Vec<_>, Vec<_>) = changed
                .into_iter()
                .filter(|key| !scratch.contains(key))
                .partition(|key| harmless.contains(key));
            let was_returned = returned.is_empty()
                || match file.path.extension().is_some_and(|ending| ending == "toml") {
                    true => return_toml_keys(&file.origin, &returned, bytes_now).is_some(),
                    false => return_keys(&file.origin, &returned, &now).is_some(),
                };
            !held.is_empty() || !was_returned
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

fn new_files(setup: &Setup, home: &Dir) -> Vec<PathBuf> {
    let given: BTreeSet<_> = setup.files.iter().map(|file| &file.path).collect();
    let (mut found, mut pending) = (Vec::new(), setup.settings_paths.clone());
    while let Some(path) = pending.pop().filter(|_| found.len() < MAX_NEW_FILES) {
        match home.meta(&path).map(|meta| meta.kind) {
            Ok(Kind::File) if !given.contains(&path) => found.push(path),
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
