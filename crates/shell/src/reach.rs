//! Works out which of the user's definitions a command can reach. Taking too many costs only time.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::definition::{Definition, Kind};
use crate::settings::Shadow;
use crate::state::State;
use crate::syntax::{Script, SimpleCommand, scan};
use crate::text::is_name_char;

/// The shortest fixed start or end of a computed name that is followed. A shorter one would match most
/// names.
const MIN_AFFIX_LEN: usize = 3;
/// Commands whose arguments are the names of other commands.
#[rustfmt::skip]
const TAKING_NAMES: &[&str] = &[
    "functions", "type", "which", "whence", "where", "command", "trap", "alias", "unalias",
    "export", "repeat",
];

/// A state's names alone, which are enough to tell that a command reaches nothing. Each list has a line
/// end before and after every name. This type is part of the cache file.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct NameSummary {
    /// The aliases and functions that the agent gets by default.
    commands: String,
    /// The names that hide a real command.
    shadowing: String,
    /// The names that count anywhere in a command: global aliases and named folders.
    anywhere: String,
}

impl NameSummary {
    pub fn of(state: &State) -> Self {
        let list = |is_listed: fn(&Definition) -> bool| {
            let mut names = "\n".to_owned();
            for definition in state.definitions.iter().filter(|definition| is_listed(definition)) {
                names += &definition.name;
                names.push('\n');
            }
            names
        };
        Self {
            commands: list(|definition| {
                definition.is_command() && !definition.is_left_out(&Shadow::default())
            }),
            shadowing: list(|definition| definition.shadows.is_some()),
            anywhere: list(|definition| {
                matches!(definition.kind, Kind::GlobalAlias | Kind::NamedFolder)
            }),
        }
    }

    /// Whether the script `text` may need any definition. With `with_shadowing`, the names that hide a
    /// real command count too. So does each program that `is_guarded` picks.
    pub fn may_be_reached(
        &self,
        text: &str,
        with_shadowing: bool,
        is_guarded: impl Fn(&str) -> bool,
    ) -> bool {
        let is_in = |list: &str, name: &str| list.contains(&format!("\n{name}\n"));
        let needs_definitions = |command: &SimpleCommand| {
            let name = command.name();
            is_in(&self.commands, name)
                || with_shadowing && is_in(&self.shadowing, name)
                || is_guarded(&command.without_launchers()[0].text)
                || TAKING_NAMES.contains(&name)
                || may_reach_all(command)
                || command.words[0].has_expansion
        };
        scan(text).commands.iter().any(needs_definitions)
            || possible_names(text).any(|name| is_in(&self.anywhere, name))
    }
}

/// A search through the definitions: from a command to those that it names, and on to those that they
/// name.
pub struct Reach<'a> {
    state: &'a State,
    shadow: &'a Shadow,
    /// Indexes into the state's definitions.
    reached: BTreeSet<usize>,
    /// The reached definitions whose own code has not been searched yet.
    pending: Vec<usize>,
    reaches_all: bool,
}

impl<'a> Reach<'a> {
    pub fn new(state: &'a State, shadow: &'a Shadow) -> Self {
        Self { state, shadow, reached: BTreeSet::new(), pending: Vec::new(), reaches_all: false }
    }

    /// Adds what the model's command names. `script` is the result of scanning `text`.
    pub fn add_command(&mut self, text: &str, script: &Script) {
        for command in &script.commands {
            self.add_named(command.name(), Definition::is_command);
            if TAKING_NAMES.contains(&command.name()) {
                for name in command.args().flat_map(possible_names) {
                    self.add_named(name, Definition::is_command);
                }
            }
            self.reaches_all |= may_reach_all(command);
        }
        // A function may run its argument as a command, and a variable's value may be run as one.
        let is_computed = |command: &SimpleCommand| {
            command.words[0].has_expansion && !command.name().contains('/')
        };
        let may_run_any_word = !self.reached.is_empty() || script.commands.iter().any(is_computed);
        for name in possible_names(text) {
            self.add_named(name, |definition| {
                definition.kind == Kind::GlobalAlias || may_run_any_word && definition.is_command()
            });
        }
        self.add_named_folders(text);
    }

    /// Adds what a piece of the user's own code names.
    pub fn add_code(&mut self, text: &str) {
        for name in possible_names(text) {
            self.add_named(name, |definition| definition.kind != Kind::NamedFolder);
            self.reaches_all |= name == "eval";
        }
        self.add_named_folders(text);
        self.add_computed_names(text);
    }

    /// All definitions that are reached, directly or not, in order of name.
    pub fn finish(mut self) -> Vec<&'a Definition> {
        let definitions = &self.state.definitions;
        while !self.reaches_all
            && let Some(index) = self.pending.pop()
        {
            let definition = &definitions[index];
            if definition.kind == Kind::Autoload {
                self.add_named("fpath", |_| true);
            } else if !matches!(&*definition.name, "fpath" | "autoload") {
                // The code of those two only lists folders, whose names lead to no definition.
                self.add_code(&definition.text.lossy());
            }
        }
        if self.reaches_all {
            self.add_where(|_| true);
        }
        self.reached.iter().map(|index| &definitions[*index]).collect()
    }

    /// Adds zsh's named folders that `text` uses as `~name`.
    fn add_named_folders(&mut self, text: &str) {
        for after_tilde in text.split('~').skip(1) {
            let name =
                after_tilde.split(|c| !is_name_char(c) && c != '-').next().unwrap_or_default();
            self.add_named(name, |definition| definition.kind == Kind::NamedFolder);
        }
    }

    /// Adds all that may match a name such as `_tool_$verb` or `${verb}_hook` in `text`.
    fn add_computed_names(&mut self, text: &str) {
        let ends_name = |c: char| !is_name_char(c) && c != ':' && c != '-';
        for (offset, mark) in text.match_indices(['$', '}']) {
            if mark == "$" {
                let before = text[..offset].trim_end_matches('"');
                let prefix = before.rsplit(ends_name).next().unwrap_or_default();
                if prefix.len() >= MIN_AFFIX_LEN {
                    self.add_where(|definition| definition.name.starts_with(prefix));
                }
            } else {
                let suffix = text[offset + 1..].split(ends_name).next().unwrap_or_default();
                if suffix.len() >= MIN_AFFIX_LEN {
                    self.add_where(|definition| definition.name.ends_with(suffix));
                }
            }
        }
    }

    fn add_named(&mut self, name: &str, is_wanted: impl Fn(&Definition) -> bool) {
        for (index, definition) in self.state.indexed_named(name) {
            if is_wanted(definition) {
                self.add(index);
            }
        }
    }

    fn add_where(&mut self, is_wanted: impl Fn(&Definition) -> bool) {
        for (index, definition) in self.state.definitions.iter().enumerate() {
            if is_wanted(definition) {
                self.add(index);
            }
        }
    }

    fn add(&mut self, index: usize) {
        if !self.state.definitions[index].is_left_out(self.shadow) && self.reached.insert(index) {
            self.pending.push(index);
        }
    }
}

/// Each part of `text` that may be a name: its words, and then its runs of a variable's characters.
fn possible_names(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || ";|&()<>'\"`\\={}$,[]".contains(c));
    words.chain(text.split(|c| !is_name_char(c))).filter(|name| !name.is_empty())
}

/// Whether a command lists the shell's definitions, or runs text that is not known yet.
fn may_reach_all(command: &SimpleCommand) -> bool {
    let first = &command.words[0];
    let is_one_variable = first.text.starts_with('$')
        && first.text[1..].trim_matches(['{', '}']).chars().all(|c| is_name_char(c) || c == '@');
    match command.name() {
        "eval" => command.words.iter().any(|word| word.has_expansion),
        "alias" | "functions" | "compgen" => command.args().all(|arg| arg.starts_with('-')),
        "declare" | "typeset" => command.args().any(|arg| matches!(arg, "-f" | "-F" | "+f")),
        name => first.has_expansion && !is_one_variable && !name.contains('/'),
    }
}
