//! What the user's interactive shell has, as that shell printed it. Runs store these types: add to
//! them, never rename.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use runpen_files::OsText;
use runpen_secrets::{Secret, secrets_in_code};
use serde::{Deserialize, Serialize};

use crate::Shadow;
use crate::dump::default_for_functions;
use crate::text::is_name_char;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Family {
    #[default]
    Bash,
    Zsh,
}

impl Family {
    /// Also by names such as `zsh-5.9`.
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub family: Family,
    pub shell: OsText,
    /// Sorted by name.
    pub(crate) definitions: Vec<Definition>,
    pub(crate) exports: Vec<Export>,
    /// The folders that the rc put on PATH.
    pub path: Vec<OsText>,
    /// Those that change the language and are not the default. zsh's may start with `no_`.
    pub(crate) options: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Definition {
    pub name: String,
    pub kind: Kind,
    /// An alias's value, or else the code that defines it.
    pub text: OsText,
    pub origin: Origin,
    /// The real command that it hides.
    pub shadows: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Alias,
    GlobalAlias,
    Function,
    /// A function that zsh reads from `fpath` at its first call.
    Autoload,
    /// What only functions need: a variable, a part of a module, styles.
    Support,
    /// zsh's `~name`.
    NamedFolder,
}

/// The kind of file that defined something, from the farthest from the user to the closest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Origin {
    /// The system's, a framework's or a plugin's.
    Framework,
    Other,
    /// An rc file that the user writes.
    Own,
    AgentFile,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Export {
    pub name: String,
    pub value: OsText,
    /// The agent-only file set it, so it beats an inherited value.
    pub wins: bool,
}

impl Definition {
    pub fn is_alias(&self) -> bool {
        matches!(self.kind, Kind::Alias | Kind::GlobalAlias)
    }

    pub fn is_command(&self) -> bool {
        !matches!(self.kind, Kind::Support | Kind::NamedFolder)
    }

    pub fn is_left_out(&self, shadow: &Shadow) -> bool {
        (self.shadows.is_some() || self.kind == Kind::GlobalAlias)
            && self.origin != Origin::AgentFile
            && !shadow.allows(&self.name)
    }
}

/// A name of the user's that the agent does not get.
pub struct LeftOut {
    pub name: String,
    pub why: String,
}

impl State {
    pub(crate) fn named(&self, name: &str) -> impl Iterator<Item = (usize, &Definition)> {
        let first = self.definitions.partition_point(|it| *it.name < *name);
        (first..).zip(&self.definitions[first..]).take_while(move |(_, it)| it.name == name)
    }

    /// How many aliases, and how many functions.
    pub fn counts(&self) -> [usize; 2] {
        let count = |kinds: [Kind; 2]| {
            self.definitions.iter().filter(|it| kinds.contains(&it.kind)).count()
        };
        [[Kind::Alias, Kind::GlobalAlias], [Kind::Function, Kind::Autoload]].map(count)
    }

    pub fn left_out(&self, shadow: &Shadow) -> Vec<LeftOut> {
        let told = |it: &Definition| {
            let kind = if it.is_alias() { "alias" } else { "function" };
            let why = match &it.shadows {
                _ if it.kind == Kind::GlobalAlias => {
                    "a global alias would change any argument that reads like it".into()
                }
                real => format!("your {kind} would hide {}", real.as_deref().unwrap_or_default()),
            };
            LeftOut { name: it.name.clone(), why }
        };
        let mut all: Vec<_> =
            self.definitions.iter().filter(|it| it.is_left_out(shadow)).map(told).collect();
        all.dedup_by(|a, b| a.name == b.name);
        all
    }

    /// The user's functions that stop to ask, as when `rm` was an alias for `rm -i` at their definition.
    pub fn prompting(&self) -> impl Iterator<Item = &str> {
        let asks = |it: &&Definition| {
            let text = it.text.lossy();
            it.kind == Kind::Function
                && it.origin != Origin::Framework
                && ["rm -i", "cp -i", "mv -i"].iter().any(|asking| text.contains(asking))
        };
        self.definitions.iter().filter(asks).map(|it| &*it.name)
    }

    /// The tokens written into the user's own aliases and functions.
    pub fn secrets(&self) -> Vec<(String, Secret)> {
        let own =
            self.definitions.iter().filter(|it| it.origin != Origin::Framework && it.is_command());
        own.flat_map(|it| tokens_in(&it.text.lossy())).collect()
    }

    /// For an image, which has none of the host's tools. `shell` is its own of this family.
    pub fn leave_host(&mut self, shell: Option<&Path>, names_tool: impl Fn(&str) -> bool) {
        self.path.clear();
        self.exports.retain(|it| !names_tool(&it.name) && !is_locale(&it.name));
        self.shell = shell.map_or(self.family.name().into(), OsText::from);
    }

    pub fn exported(&self, name: &str) -> Option<&OsText> {
        self.exports.iter().find(|it| it.name == name).map(|it| &it.value)
    }

    /// For a box, which inherits no variables: takes in those that the user's aliases and functions
    /// name. `rm -r "$BUILD"/*` must not find `BUILD` empty.
    pub fn adopt(&mut self, inherited: &BTreeMap<String, OsString>) {
        let own =
            self.definitions.iter().filter(|it| it.origin != Origin::Framework && it.is_command());
        let mut adopted = BTreeMap::new();
        for text in own.map(|it| it.text.lossy()) {
            let names = text
                .split('$')
                .skip(1)
                .filter_map(|rest| rest.trim_start_matches('{').split(|c| !is_name_char(c)).next());
            adopted.extend(names.filter_map(|name| inherited.get_key_value(name)));
        }
        for (name, value) in adopted {
            if self.exported(name).is_none() {
                self.definitions.extend(default_for_functions(name, value.as_encoded_bytes()));
            }
        }
        self.definitions.sort_by(|a, b| a.name.cmp(&b.name));
    }
}

/// An image seldom has the host's.
pub fn is_locale(variable: &str) -> bool {
    variable.starts_with("LC_") || matches!(variable, "LANG" | "LANGUAGE")
}

/// Only what is too odd to be a word, since it will be masked wherever it occurs.
pub(crate) fn tokens_in(code: &str) -> Vec<(String, Secret)> {
    let is_odd = |(_, secret): &(String, Secret)| {
        let text = secret.expose();
        text.len() >= 20
            || text.contains(|c: char| c.is_ascii_digit()) && text.contains(char::is_alphabetic)
    };
    secrets_in_code(code).into_iter().filter(is_odd).collect()
}
