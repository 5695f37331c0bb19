//! The single things that an rc defines: aliases, functions, what those need, and exports.
//!
//! Runs store these types as JSON, and the cache with postcard: add at the end, and keep the stored
//! names.

use runpen_files::OsText;
use serde::{Deserialize, Serialize};

use crate::settings::Shadow;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    pub kind: Kind,
    /// For an alias, its value. For any other kind, the code that defines the name.
    pub text: OsText,
    pub origin: Origin,
    /// The real command that this name hides, as a message shows it.
    pub shadows: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Alias,
    /// An alias of zsh that is expanded anywhere in a command.
    GlobalAlias,
    Function,
    /// A function that zsh reads from `fpath` at its first call.
    Autoload,
    /// Something that only functions need: a variable, a feature of a module, or styles.
    Support,
    /// zsh's `~name`.
    NamedFolder,
}

/// The kind of file that defined something, from the farthest from the user to the closest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// A file of the system, of a framework or of a plugin.
    Framework,
    /// A file of some tool, or of unknown authorship.
    Other,
    /// An rc file that the user writes.
    #[serde(rename = "own")]
    User,
    /// The agent-only file.
    AgentFile,
}

/// A variable that the rc exported.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Export {
    pub name: String,
    pub value: OsText,
    /// Whether the value replaces an inherited one. That is so if the agent-only file set it.
    #[serde(rename = "wins")]
    pub overrides: bool,
}

impl Definition {
    /// A definition of the kind [`Kind::Support`].
    pub fn support(name: &str, code: impl Into<Vec<u8>>) -> Self {
        Self {
            name: name.into(),
            kind: Kind::Support,
            text: OsText::from_bytes(code),
            origin: Origin::Other,
            shadows: None,
        }
    }

    pub fn is_alias(&self) -> bool {
        matches!(self.kind, Kind::Alias | Kind::GlobalAlias)
    }

    /// Whether this is an alias or a function.
    pub fn is_command(&self) -> bool {
        !matches!(self.kind, Kind::Support | Kind::NamedFolder)
    }

    /// Whether the agent does not get this name, because it would change a real command or an
    /// argument.
    pub fn is_left_out(&self, shadow: &Shadow) -> bool {
        (self.shadows.is_some() || self.kind == Kind::GlobalAlias)
            && self.origin != Origin::AgentFile
            && !shadow.allows(&self.name)
    }
}
