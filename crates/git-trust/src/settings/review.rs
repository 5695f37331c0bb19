//! Takes out of a config whatever a box has changed there that is not harmless.
//!
//! Git itself reads and edits the config, so that no second parser can see it differently.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use runpen_sandbox::HostGit;

use super::keys::{self, GUARD_KEYS};
use super::listing::{Settings, values_of};
use super::remotes::Remotes;
use super::verdict::is_harmless;
use crate::place::Place;

/// A larger config is not reviewed.
pub const MAX_CONFIG_LEN: u64 = 4 << 20;
/// Each edit is a process. A config that needs more is not reviewed.
const MAX_HELD_SETTINGS: usize = 200;

/// A change to a config that was taken out.
pub struct HeldSetting {
    pub key: String,
    /// The values that the box gave the key. Empty if the box removed the key.
    pub values: Vec<String>,
}

/// A config with nothing but harmless changes.
pub struct ReviewedConfig {
    pub content: Vec<u8>,
    pub held_back: Vec<HeldSetting>,
}

/// Has git work on a copy of a config, and never on the repository's own.
pub struct ConfigReviewer<'a> {
    git: &'a HostGit,
    copy: PathBuf,
}

impl<'a> ConfigReviewer<'a> {
    /// `scratch` is a folder that no box can write.
    pub fn new(git: &'a HostGit, scratch: &Path) -> Self {
        Self { git, copy: scratch.join("git-config") }
    }

    /// Reviews the config `content`. `trusted` has versions of it whose settings may stay. A key that
    /// is held back gets its values from the first of them. `None` if git cannot read or edit a config.
    pub fn review(
        &self,
        trusted: &[&[u8]],
        content: &[u8],
        place: Place<'_>,
    ) -> Option<ReviewedConfig> {
        let trusted: Vec<_> =
            trusted.iter().map(|config| self.load(config)).collect::<Option<_>>()?;
        // This comes last, so that the edits below start from `content`.
        let held_back = risky_changes(&trusted, &self.load(content)?, place);
        if held_back.is_empty() {
            return Some(ReviewedConfig { content: content.to_vec(), held_back });
        }
        if held_back.len() > MAX_HELD_SETTINGS {
            return None;
        }
        for HeldSetting { key, values } in &held_back {
            if !values.is_empty() {
                self.edit(&["--unset-all", "--", key])?;
            }
            for value in trusted.first().map_or(&[][..], |first| values_of(first, key)) {
                self.edit(&["--add", "--", key, value])?;
            }
        }
        let content = std::fs::read(&self.copy).ok()?;
        let is_clean = risky_changes(&trusted, &self.load(&content)?, place).is_empty();
        is_clean.then_some(ReviewedConfig { content, held_back })
    }

    /// Replaces the copy's content, and returns the settings in that content.
    fn load(&self, content: &[u8]) -> Option<Settings> {
        std::fs::write(&self.copy, content).ok()?;
        let mut settings = Settings::new();
        if !content.is_empty() {
            for [_, key, value] in self.git.list(Some(&self.copy), false)? {
                settings.entry(key).or_default().push(value);
            }
        }
        Some(settings)
    }

    /// Runs `git config` on the copy. Returns `None` if that fails.
    fn edit(&self, args: &[&str]) -> Option<()> {
        let output = self.git.config().arg("--file").arg(&self.copy).args(args).output().ok()?;
        output.status.success().then_some(())
    }
}

fn risky_changes(trusted: &[Settings], now: &Settings, place: Place<'_>) -> Vec<HeldSetting> {
    let all_keys: BTreeSet<_> = trusted.iter().chain([now]).flat_map(Settings::keys).collect();
    let remotes = Remotes { trusted, now };
    let mut risky = Vec::new();
    for key in all_keys {
        let values = values_of(now, key);
        let trusted_values = || trusted.iter().map(|settings| values_of(settings, key));
        let is_fine = if GUARD_KEYS.iter().any(|guard| keys::matches(guard, key)) {
            trusted_values().any(|known| known == values)
        } else {
            values.iter().all(|value| {
                trusted_values().any(|known| known.contains(value))
                    || remotes.verdict(key, value).unwrap_or_else(|| is_harmless(key, value, place))
            })
        };
        if !is_fine {
            risky.push(HeldSetting { key: key.clone(), values: values.to_vec() });
        }
    }
    risky
}
