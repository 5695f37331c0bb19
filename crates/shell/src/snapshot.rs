//! All that a run has of the user's shell at one time: its state, the settings and the agent-only
//! files.

use std::ffi::OsStr;

use runpen_files::OsText;
use runpen_secrets::Secret;
use serde::{Deserialize, Serialize};

use crate::capture::RcSource;
use crate::definition::Origin;
use crate::family::Family;
use crate::guards::Guard;
use crate::settings::{CdMode, Settings, Shadow};
use crate::state::{State, tokens_in};
use crate::syntax::scan;

/// Everything from which commands are planned. Runs store this type: add to it, never rename.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ShellSnapshot {
    pub state: State,
    pub shadow: Shadow,
    /// The guards that are in force, which may be fewer than the settings list.
    pub guards: Vec<Guard>,
    pub cd: CdMode,
    /// The text of the agent-only file for bash.
    for_bash: Option<OsText>,
    /// The text of the agent-only file for zsh.
    for_zsh: Option<OsText>,
}

impl ShellSnapshot {
    /// `search_path` is where the replacements of guards are looked for.
    pub fn new(state: State, source: &RcSource, settings: &Settings, search_path: &OsStr) -> Self {
        let mut snapshot = Self {
            state,
            shadow: settings.shadow.clone(),
            guards: Vec::new(),
            cd: settings.cd,
            for_bash: read_agent_file(source, Family::Bash),
            for_zsh: read_agent_file(source, Family::Zsh),
        };
        let applies = |guard: &&Guard| snapshot.why_guard_is_off(guard, search_path).is_none();
        snapshot.guards = settings.guards.iter().filter(applies).cloned().collect();
        snapshot
    }

    /// Why a guard from the settings is not in force, or `None` if it is.
    pub fn why_guard_is_off(&self, guard: &Guard, search_path: &OsStr) -> Option<String> {
        let program = guard.program();
        if guard.name == "cat" {
            Some("agents write files with it".into())
        } else if self.is_defined_in_agent_file(&guard.name) {
            Some("your agent-only file defines it".into())
        } else if !self.can_run(program, search_path) {
            Some(format!("`{program}` is not installed"))
        } else {
            None
        }
    }

    /// The secrets that the agent-only files export.
    pub fn exported_secrets(&self) -> Vec<(String, Secret)> {
        let mut secrets = Vec::new();
        for file in self.agent_files() {
            let text = file.lossy();
            let exports = text.lines().filter(|line| line.trim_start().starts_with("export "));
            secrets.extend(exports.flat_map(tokens_in));
        }
        secrets
    }

    /// The text of the agent-only file for a shell of this family.
    pub(crate) fn agent_file(&self, family: Family) -> Option<&OsText> {
        match family {
            Family::Bash => self.for_bash.as_ref(),
            Family::Zsh => self.for_zsh.as_ref(),
        }
    }

    fn agent_files(&self) -> impl Iterator<Item = &OsText> {
        self.for_bash.iter().chain(&self.for_zsh)
    }

    /// Whether the agent gets an alias or function of this name from the user.
    pub(crate) fn provides_command(&self, name: &str) -> bool {
        (self.state.named(name))
            .any(|definition| definition.is_command() && !definition.is_left_out(&self.shadow))
    }

    fn is_defined_in_agent_file(&self, name: &str) -> bool {
        self.state.named(name).any(|definition| definition.origin == Origin::AgentFile)
            || self.agent_files().any(|text| scan(&text.lossy()).defines_function(name))
    }

    fn can_run(&self, program: &str, search_path: &OsStr) -> bool {
        let is_in = |folders: &OsStr| runpen_files::find_program(program, folders).is_some();
        self.provides_command(program)
            || is_in(search_path)
            || self.state.path.iter().any(|folder| is_in(&folder.0))
    }
}

fn read_agent_file(source: &RcSource, family: Family) -> Option<OsText> {
    let bytes = std::fs::read(source.agent_file(family)?).ok()?;
    Some(OsText::from_bytes(runpen_files::decode_text(&bytes).map_or(bytes, String::into_bytes)))
}
