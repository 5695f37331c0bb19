//! Which of the user's definitions a command can reach. Taking too many costs only time.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::state::{Definition, Kind};
use crate::syntax::{Script, Simple, scan};
use crate::text::is_name_char;
use crate::{Shadow, State};

/// A shorter start of a computed name would match most names.
const MIN_AFFIX_LEN: usize = 3;
/// They take the name of a command.
const NAMING: [&str; 11] = [
    "functions",
    "type",
    "which",
    "whence",
    "where",
    "command",
    "trap",
    "alias",
    "unalias",
    "export",
    "repeat",
];

/// A state's names alone, each between line ends: enough to tell that a command reaches nothing.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Names {
    commands: String,
    shadowing: String,
    /// They count in any place.
    words: String,
}

impl Names {
    pub fn of(state: &State) -> Self {
        let list = |is_wanted: fn(&Definition) -> bool| {
            state
                .definitions
                .iter()
                .filter(|it| is_wanted(it))
                .fold("\n".to_owned(), |all, it| all + &it.name + "\n")
        };
        Self {
            commands: list(|it| it.is_command() && !it.is_left_out(&Shadow::default())),
            shadowing: list(|it| it.shadows.is_some()),
            words: list(|it| matches!(it.kind, Kind::GlobalAlias | Kind::NamedFolder)),
        }
    }

    /// `also` tells other commands that need the definitions.
    pub fn may_be_reached(
        &self,
        text: &str,
        with_shadowing: bool,
        also: impl Fn(&str) -> bool,
    ) -> bool {
        let has = |list: &str, name: &str| list.contains(&format!("\n{name}\n"));
        let needs = |it: &Simple| {
            let name = it.name();
            has(&self.commands, name)
                || with_shadowing && has(&self.shadowing, name)
                || also(&it.started()[0].text)
                || NAMING.contains(&name)
                || may_reach_all(it)
                || it.words[0].has_expansion
        };
        scan(text).commands.iter().any(needs) || names_in(text).any(|name| has(&self.words, name))
    }
}

pub struct Reach<'a> {
    state: &'a State,
    shadow: &'a Shadow,
    found: BTreeSet<usize>,
    pending: Vec<usize>,
    has_all: bool,
}

/// Each part of `text` that may be a name.
fn names_in(text: &str) -> impl Iterator<Item = &str> {
    let whole = text.split(|c: char| c.is_whitespace() || ";|&()<>'\"`\\={}$,[]".contains(c));
    whole.chain(text.split(|c| !is_name_char(c))).filter(|name| !name.is_empty())
}

/// Whether it lists the shell's definitions, or runs text that is not known yet.
fn may_reach_all(command: &Simple) -> bool {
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

impl<'a> Reach<'a> {
    pub fn new(state: &'a State, shadow: &'a Shadow) -> Self {
        Self { state, shadow, found: BTreeSet::new(), pending: Vec::new(), has_all: false }
    }

    fn add(&mut self, at: usize) {
        if !self.state.definitions[at].is_left_out(self.shadow) && self.found.insert(at) {
            self.pending.push(at);
        }
    }

    fn add_named(&mut self, name: &str, is_wanted: impl Fn(&Definition) -> bool) {
        self.state.named(name).filter(|(_, it)| is_wanted(it)).for_each(|(at, _)| self.add(at));
    }

    fn add_where(&mut self, is_wanted: impl Fn(&Definition) -> bool) {
        (0..)
            .zip(&self.state.definitions)
            .filter(|(_, it)| is_wanted(it))
            .for_each(|(at, _)| self.add(at));
    }

    /// Takes in the model's command.
    pub fn command(&mut self, text: &str, script: &Script) {
        for command in &script.commands {
            self.add_named(command.name(), Definition::is_command);
            if NAMING.contains(&command.name()) {
                command
                    .args()
                    .flat_map(names_in)
                    .for_each(|name| self.add_named(name, Definition::is_command));
            }
            self.has_all |= may_reach_all(command);
        }
        // An argument, or a variable's value, may end up as a command.
        let is_open = !self.found.is_empty()
            || script
                .commands
                .iter()
                .any(|it| it.words[0].has_expansion && !it.name().contains('/'));
        for name in names_in(text) {
            self.add_named(name, |it| it.kind == Kind::GlobalAlias || is_open && it.is_command());
        }
        self.named_folders(text);
    }

    fn named_folders(&mut self, text: &str) {
        for name in text
            .split('~')
            .skip(1)
            .filter_map(|rest| rest.split(|c| !is_name_char(c) && c != '-').next())
        {
            self.add_named(name, |it| it.kind == Kind::NamedFolder);
        }
    }

    /// Takes in code of the user's.
    pub fn code(&mut self, text: &str) {
        for name in names_in(text) {
            self.add_named(name, |it| it.kind != Kind::NamedFolder);
            self.has_all |= name == "eval";
        }
        self.named_folders(text);
        // Names such as `_tool_$verb` and `${verb}_hook`.
        let is_part = |c: char| is_name_char(c) || c == ':' || c == '-';
        for (at, mark) in text.match_indices(['$', '}']) {
            let start =
                text[..at].trim_end_matches('"').rsplit(|c| !is_part(c)).next().unwrap_or_default();
            let end = text[at + 1..].split(|c| !is_part(c)).next().unwrap_or_default();
            match mark {
                "$" if start.len() >= MIN_AFFIX_LEN => {
                    self.add_where(|it| it.name.starts_with(start))
                }
                "}" if end.len() >= MIN_AFFIX_LEN => self.add_where(|it| it.name.ends_with(end)),
                _ => {}
            }
        }
    }

    /// All that is reached, directly or not, in order of name.
    pub fn finish(mut self) -> Vec<&'a Definition> {
        let definitions = &self.state.definitions;
        while let Some(at) = self.pending.pop().filter(|_| !self.has_all) {
            match definitions[at].kind {
                Kind::Autoload => self.add_named("fpath", |_| true),
                // Its folders' names lead nowhere.
                _ if matches!(&*definitions[at].name, "fpath" | "autoload") => {}
                _ => self.code(&definitions[at].text.lossy()),
            }
        }
        if self.has_all {
            self.add_where(|_| true);
        }
        self.found.iter().map(|at| &definitions[*at]).collect()
    }
}
