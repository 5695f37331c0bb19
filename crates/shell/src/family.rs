//! The two kinds of shell whose rc files runpen can read.

use std::path::Path;

use serde::{Deserialize, Serialize};

/// The language of a shell. Runs store this type: add to it, never rename.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Family {
    #[default]
    Bash,
    Zsh,
}

impl Family {
    /// Tells the family from a shell's file name, which may have a suffix, as `zsh-5.9` has.
    pub fn of(shell: impl AsRef<Path>) -> Option<Self> {
        let name = shell.as_ref().file_name()?.to_str()?;
        [Self::Bash, Self::Zsh].into_iter().find(|family| name.starts_with(family.name()))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Bash => "bash",
            Self::Zsh => "zsh",
        }
    }
}
