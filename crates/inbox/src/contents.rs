//! What an image holds, as the helper finds it from inside.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

use crate::folder::find_real;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Contents {
    pub env: BTreeMap<String, String>,
    /// Of those that were asked for, the ones on its PATH.
    pub programs: BTreeMap<String, PathBuf>,
    /// What each of those whose name ended in `?` says to `--version`.
    pub versions: BTreeMap<String, String>,
    pub passwd: String,
    pub group: String,
    pub has_musl: bool,
}

pub fn has_musl() -> bool {
    Path::new(&format!("/lib/ld-musl-{}.so.1", std::env::consts::ARCH)).exists()
        && !Path::new("/etc/ld.so.cache").exists()
}

impl Contents {
    pub(crate) fn here(names: impl Iterator<Item = String>) -> Self {
        let read = |file| std::fs::read_to_string(file).unwrap_or_default();
        let env = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let is_images = |name: &str| {
            !matches!(name, "HOME" | "HOSTNAME" | "TERM" | "container")
                && !name.to_ascii_lowercase().ends_with("_proxy")
        };
        let env = env.filter(|(name, _)| is_images(name)).collect();
        let mut contents = Self {
            env,
            passwd: read("/etc/passwd"),
            group: read("/etc/group"),
            has_musl: has_musl(),
            ..Self::default()
        };
        for asked in names {
            let name = asked.trim_end_matches('?');
            let Some(program) = Some(find_real(name)).filter(|it| it.exists()) else { continue };
            let ask = || {
                Command::new(&program)
                    .arg("--version")
                    .env("HOME", "/tmp")
                    .stdin(Stdio::null())
                    .output()
                    .ok()
            };
            let said = asked.ends_with('?').then(ask).flatten();
            contents.versions.extend(
                said.map(|it| (name.into(), String::from_utf8_lossy(&it.stdout).trim().into())),
            );
            contents.programs.insert(name.into(), program);
        }
        contents
    }
}
