//! Finds a TOML profile: among the user's own, among the shipped ones, or in a run's record.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};

use super::agent::ProfiledAgent;
use super::schema::ProfileFile;
use crate::generic::{ATTACHED, EXEC, SHELL};
use crate::known::by_program;
use crate::{Agent, settings};

pub(super) const SHIPPED: [(&str, &str); 5] = [
    ("aider", include_str!("shipped/aider.toml")),
    ("cline", include_str!("shipped/cline.toml")),
    ("copilot", include_str!("shipped/copilot.toml")),
    ("pi", include_str!("shipped/pi.toml")),
    ("qwen", include_str!("shipped/qwen.toml")),
];
const MAX_NAME_LEN: usize = 64;

/// Who wrote the profile in a record.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Provenance {
    /// The user, or runpen's authors.
    Own,
    /// Whoever made the imported run.
    Imported,
}

/// Why one of the user's profiles cannot be used.
#[derive(Debug)]
pub struct ProfileError {
    pub file: PathBuf,
    pub problem: String,
}

/// The agents whose profiles come with runpen.
pub fn shipped() -> &'static [&'static dyn Agent] {
    static AGENTS: LazyLock<Vec<&'static dyn Agent>> = LazyLock::new(|| {
        let agent = |(name, text)| from_record(name, text, Provenance::Own);
        SHIPPED.into_iter().filter_map(agent).collect()
    });
    &AGENTS
}

/// The agent that a profile's `text` describes. `None` if the name or the text is no profile's.
pub fn from_record(name: &str, text: &str, provenance: Provenance) -> Option<&'static dyn Agent> {
    type Made = BTreeMap<(String, String, Provenance), &'static ProfiledAgent>;
    // An agent is never freed, so each is made once, however many runs have its profile.
    static MADE: Mutex<Made> = Mutex::new(BTreeMap::new());
    if !is_profile_name(name) || is_reserved(name) {
        return None;
    }
    let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (name.to_owned(), text.to_owned(), provenance);
    if let Some(agent) = made.get(&key) {
        return Some(*agent);
    }
    let file = ProfileFile::parse(text).ok()?;
    let file = if provenance == Provenance::Imported { file.confined() } else { file };
    let agent = ProfiledAgent::leak(name, text, file);
    made.insert(key, agent);
    Some(agent)
}

/// A name becomes a part of paths and of messages.
fn is_profile_name(name: &str) -> bool {
    name.len() <= MAX_NAME_LEN
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn is_reserved(name: &str) -> bool {
    by_program(name).is_some() || [EXEC, SHELL, ATTACHED].iter().any(|agent| agent.name() == name)
}

/// The user's own profiles, and behind them the shipped ones.
pub struct Profiles {
    folder: PathBuf,
}

impl Profiles {
    /// `config` is the folder of runpen's settings.
    pub fn in_config(config: &Path) -> Self {
        Self { folder: config.join("agents") }
    }

    /// Where the user's own profile of this name is, or would be.
    pub fn file_of(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.toml"))
    }

    /// The agent whose profile has this name, after every check of a user's file.
    pub fn find(&self, name: &str) -> Result<Option<&'static dyn Agent>, ProfileError> {
        let failure = |problem| ProfileError { file: self.file_of(name), problem };
        let Some(text) = self.read(name).map_err(failure)? else {
            let shipped = SHIPPED.into_iter().find(|(shipped, _)| *shipped == name);
            return Ok(shipped.and_then(|(_, text)| from_record(name, text, Provenance::Own)));
        };
        ProfileFile::parse(&text).and_then(|file| file.check_patterns()).map_err(failure)?;
        Ok(from_record(name, &text, Provenance::Own))
    }

    /// Every agent that has a profile, the user's first. Profiles that do not parse are left out.
    pub fn all(&self) -> Vec<&'static dyn Agent> {
        let own = |entry: std::fs::DirEntry| {
            let file_name = entry.file_name();
            let name = file_name.to_str()?.strip_suffix(".toml")?;
            from_record(name, &self.read(name).ok()??, Provenance::Own)
        };
        let mut agents: Vec<_> = settings::list_folder(&self.folder).filter_map(own).collect();
        agents.sort_by_key(|agent| agent.name());
        agents.extend(shipped());
        agents
    }

    fn read(&self, name: &str) -> Result<Option<String>, String> {
        let file = self.file_of(name);
        if !is_profile_name(name) || file.symlink_metadata().is_err() {
            return Ok(None);
        }
        if is_reserved(name) {
            return Err(format!("`{name}` is built in, so a profile needs another name"));
        }
        if !file.is_file() {
            return Err("it is no file".into());
        }
        let bytes = std::fs::read(file).map_err(|error: io::Error| error.to_string())?;
        Ok(Some(runpen_files::decode_text(&bytes).ok_or("it is not UTF-8")?))
    }
}
