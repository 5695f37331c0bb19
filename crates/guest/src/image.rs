//! What a container image holds, as the helper finds it from inside.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

use crate::run_folder::find_real_program;

/// What `runpen-helper --describe` prints.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ImageContents {
    /// The variables that the image sets.
    pub env: BTreeMap<String, String>,
    /// The programs that were asked for and are on the image's PATH.
    pub programs: BTreeMap<String, PathBuf>,
    /// The output of `--version`, for each program that was asked for with a final `?`.
    pub versions: BTreeMap<String, String>,
    /// The text of `/etc/passwd`.
    pub passwd: String,
    /// The text of `/etc/group`.
    pub group: String,
    pub has_musl: bool,
}

/// Whether this system's C library is musl, and not glibc.
pub fn has_musl() -> bool {
    Path::new(&format!("/lib/ld-musl-{}.so.1", std::env::consts::ARCH)).exists()
        && !Path::new("/etc/ld.so.cache").exists()
}

impl ImageContents {
    /// Describes the system that this process runs on, and looks there for `programs`.
    pub(crate) fn detect(programs: impl Iterator<Item = String>) -> Self {
        let read = |file| std::fs::read_to_string(file).unwrap_or_default();
        let env = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .filter(|(name, _)| !is_set_by_engine(name));
        let mut contents = Self {
            env: env.collect(),
            passwd: read("/etc/passwd"),
            group: read("/etc/group"),
            has_musl: has_musl(),
            ..Self::default()
        };
        for query in programs {
            let name = query.trim_end_matches('?');
            let program = find_real_program(name);
            if !program.exists() {
                continue;
            }
            if query.ends_with('?')
                && let Some(version) = version_of(&program)
            {
                contents.versions.insert(name.into(), version);
            }
            contents.programs.insert(name.into(), program);
        }
        contents
    }
}

fn is_set_by_engine(variable: &str) -> bool {
    matches!(variable, "HOME" | "HOSTNAME" | "TERM" | "container")
        || variable.starts_with("KUBERNETES_")
        || variable.to_ascii_lowercase().ends_with("_proxy")
}

fn version_of(program: &Path) -> Option<String> {
    let mut command = Command::new(program);
    let output = command.arg("--version").env("HOME", "/tmp").stdin(Stdio::null()).output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).trim().into())
}
