//! All that the user's interactive shell has defined, as that shell printed it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use runpen_files::OsText;
use runpen_secrets::{Secret, secrets_in_code};
use serde::{Deserialize, Serialize};

use crate::definition::{Definition, Export, Kind, Origin};
use crate::family::Family;
use crate::settings::Shadow;
use crate::text::is_name_char;
use crate::variables::{default_for_functions, is_locale};

/// The definitions, exports and options of the user's shell. Runs store this type: add to it, never
/// rename.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub family: Family,
    /// The shell's program.
    pub shell: OsText,
    /// Sorted by name. One name may have several definitions.
    pub(crate) definitions: Vec<Definition>,
    pub(crate) exports: Vec<Export>,
    /// The folders that the rc put on PATH.
    pub path: Vec<OsText>,
    /// The options that change what code means, and are not at their defaults. An option of zsh may
    /// start with `no_`.
    pub(crate) options: Vec<String>,
}

/// An alias or function of the user's that the agent does not get.
pub struct LeftOut {
    pub name: String,
    /// The reason, as a message shows it.
    pub reason: String,
}

impl State {
    /// The definitions of this name.
    pub(crate) fn named(&self, name: &str) -> impl Iterator<Item = &Definition> {
        self.indexed_named(name).map(|(_, definition)| definition)
    }

    /// The definitions of this name, each with its index in `definitions`.
    pub(crate) fn indexed_named(&self, name: &str) -> impl Iterator<Item = (usize, &Definition)> {
        let first = self.definitions.partition_point(|definition| *definition.name < *name);
        let from_first = (first..).zip(&self.definitions[first..]);
        from_first.take_while(move |(_, definition)| definition.name == name)
    }

    /// The aliases and functions that did not come from a framework.
    fn personal_commands(&self) -> impl Iterator<Item = &Definition> {
        let commands = self.definitions.iter().filter(|definition| definition.is_command());
        commands.filter(|command| command.origin != Origin::Framework)
    }

    /// The number of aliases, and then the number of functions.
    pub fn counts(&self) -> [usize; 2] {
        let count = |kinds: [Kind; 2]| {
            self.definitions.iter().filter(|definition| kinds.contains(&definition.kind)).count()
        };
        [count([Kind::Alias, Kind::GlobalAlias]), count([Kind::Function, Kind::Autoload])]
    }

    /// The names that the agent does not get, each once.
    pub fn left_out(&self, shadow: &Shadow) -> Vec<LeftOut> {
        let mut left_out: Vec<_> = (self.definitions.iter())
            .filter(|definition| definition.is_left_out(shadow))
            .map(|definition| LeftOut {
                name: definition.name.clone(),
                reason: why_left_out(definition),
            })
            .collect();
        left_out.dedup_by(|a, b| a.name == b.name);
        left_out
    }

    /// The names of the user's functions that stop to ask a question. That happens when `rm` was an
    /// alias for `rm -i` as the function was defined.
    pub fn prompting_functions(&self) -> impl Iterator<Item = &str> {
        let prompts = |function: &Definition| {
            let code = function.text.lossy();
            ["rm -i", "cp -i", "mv -i"].iter().any(|command| code.contains(command))
        };
        self.personal_commands()
            .filter(move |command| command.kind == Kind::Function && prompts(command))
            .map(|function| &*function.name)
    }

    /// The tokens that are written into the user's own aliases and functions.
    pub fn secrets(&self) -> Vec<(String, Secret)> {
        self.personal_commands().flat_map(|command| tokens_in(&command.text.lossy())).collect()
    }

    /// Adapts the state to a container's image, which has none of the host's tools. `shell` is the
    /// image's own shell of this family, and `names_tool` picks the variables that point to a tool.
    pub fn adapt_to_image(&mut self, shell: Option<&Path>, names_tool: impl Fn(&str) -> bool) {
        self.path.clear();
        self.exports.retain(|export| !names_tool(&export.name) && !is_locale(&export.name));
        self.shell = shell.map_or(self.family.name().into(), OsText::from);
    }

    /// The value that the rc exported for this variable.
    pub fn exported(&self, name: &str) -> Option<&OsText> {
        self.exports.iter().find(|export| export.name == name).map(|export| &export.value)
    }

    /// Takes in each variable of `inherited` that the user's aliases and functions refer to. A box
    /// inherits no variables, and `rm -r "$BUILD"/*` must not find `BUILD` empty.
    pub fn adopt_variables(&mut self, inherited: &BTreeMap<String, OsString>) {
        let mut referenced = BTreeMap::new();
        for command in self.personal_commands() {
            let code = command.text.lossy();
            referenced.extend(variables_in(&code).filter_map(|name| inherited.get_key_value(name)));
        }
        for (name, value) in referenced {
            if self.exported(name).is_none()
                && let Some(definition) = default_for_functions(name, value.as_encoded_bytes())
            {
                self.definitions.push(definition);
            }
        }
        self.definitions.sort_by(|a, b| a.name.cmp(&b.name));
    }
}

fn why_left_out(definition: &Definition) -> String {
    if definition.kind == Kind::GlobalAlias {
        return "a global alias would change any argument that reads like it".into();
    }
    let kind = if definition.is_alias() { "alias" } else { "function" };
    format!("your {kind} would hide {}", definition.shadows.as_deref().unwrap_or_default())
}

/// The names after each `$` or `${` in shell code.
fn variables_in(code: &str) -> impl Iterator<Item = &str> {
    let references = code.split('$').skip(1);
    references.filter_map(|rest| rest.trim_start_matches('{').split(|c| !is_name_char(c)).next())
}

/// The secrets in shell code that are too odd to be ordinary words. Only those are safe to mask,
/// because a secret is masked wherever it occurs.
pub(crate) fn tokens_in(code: &str) -> Vec<(String, Secret)> {
    let is_odd = |text: &str| {
        text.len() >= 20
            || text.contains(|c: char| c.is_ascii_digit()) && text.contains(char::is_alphabetic)
    };
    secrets_in_code(code).into_iter().filter(|(_, secret)| is_odd(secret.expose())).collect()
}
