//! The `[shell]` table. If it lacks `blocked`, that comes from the opencode-shell-rc plugin's file.

use std::path::Path;
use std::time::Duration;

use runpen_host::{Machine, Reporter};
use runpen_shell::{CdMode, Guard, Settings, Shadow, read_guards};
use serde::Deserialize;
use serde_json::Value;

use crate::settings::location::user_file_path;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, as in `shell.rc = false`")]
pub struct ShellTable {
    /// `false` gives the agent none of your aliases and functions.
    rc: Option<bool>,
    /// A list of your aliases and functions that may hide a real command, or `"all"`.
    shadow: Option<Value>,
    /// A table of the commands to refuse, each with its replacement. A mistake in it stops no run.
    blocked: Option<Value>,
    /// What a lost `cd` leads to: `warn`, the default, `strict` or `off`.
    cd: Option<CdMode>,
    /// The seconds that your rc files may take; 10 by default.
    timeout: Option<u32>,
    /// `true` reads your rc files on a terminal.
    terminal: Option<bool>,
}

impl ShellTable {
    /// This table, with the values of `earlier` for the keys that it lacks.
    pub fn or(self, earlier: Self) -> Self {
        Self {
            rc: self.rc.or(earlier.rc),
            shadow: self.shadow.or(earlier.shadow),
            blocked: self.blocked.or(earlier.blocked),
            cd: self.cd.or(earlier.cd),
            timeout: self.timeout.or(earlier.timeout),
            terminal: self.terminal.or(earlier.terminal),
        }
    }

    pub fn resolve(self, machine: &Machine, reporter: &dyn Reporter) -> Result<Settings, String> {
        let default = Settings::default();
        let shadow = match self.shadow {
            None => default.shadow,
            Some(word) if word == "all" => Shadow::All,
            Some(names) => Shadow::Only(
                Vec::deserialize(names)
                    .map_err(|_| "`shell.shadow` is neither a list of names nor \"all\"")?,
            ),
        };
        let timeout = self.timeout.map(|seconds| Duration::from_secs(seconds.into()));
        Ok(Settings {
            rc: self.rc.unwrap_or(default.rc),
            shadow,
            guards: guards(self.blocked, machine, reporter),
            cd: self.cd.unwrap_or(default.cd),
            timeout: timeout.unwrap_or(default.timeout),
            terminal: self.terminal.unwrap_or(default.terminal),
        })
    }
}

/// The guards in `shell.blocked`, or else in the plugin's file. After a mistake there are none.
fn guards(blocked: Option<Value>, machine: &Machine, reporter: &dyn Reporter) -> Vec<Guard> {
    let plugin_file = machine.config.with_file_name("opencode").join("shell-rc.json");
    let source = match blocked {
        Some(_) => format!("`shell.blocked` in `{}`", user_file_path(machine).display()),
        None => format!("`{}`", plugin_file.display()),
    };
    let blocked = blocked.map_or_else(|| blocked_by_plugin(&plugin_file), Ok);
    blocked.and_then(|blocked| read_guards(&blocked)).unwrap_or_else(|problem| {
        reporter.warn(&format!("no command is blocked until {source} is mended: {problem}"));
        Vec::new()
    })
}

fn blocked_by_plugin(file: &Path) -> Result<Value, String> {
    let Ok(bytes) = std::fs::read(file) else { return Ok(Value::Null) };
    Ok(runpen_agents::parse_settings(&bytes)?["blocked"].clone())
}
