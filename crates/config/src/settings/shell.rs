//! The `[shell]` table, and opencode-shell-rc's file where that says nothing.

use std::time::Duration;

use runpen_host::Machine;
use runpen_shell::{CdMode, Settings, Shadow, read_guards};
use serde::Deserialize;
use serde_json::Value;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, as in `shell.rc = false`")]
pub struct Table {
    rc: Option<bool>,
    shadow: Option<Value>,
    /// Read later, since a mistake in it must not stop a run.
    blocked: Option<Value>,
    cd: Option<CdMode>,
    /// In seconds.
    timeout: Option<u32>,
    terminal: Option<bool>,
}

impl Table {
    /// This table, with `earlier` where it says nothing.
    pub fn over(self, earlier: Self) -> Self {
        Self {
            rc: self.rc.or(earlier.rc),
            shadow: self.shadow.or(earlier.shadow),
            blocked: self.blocked.or(earlier.blocked),
            cd: self.cd.or(earlier.cd),
            timeout: self.timeout.or(earlier.timeout),
            terminal: self.terminal.or(earlier.terminal),
        }
    }

    pub fn resolve(
        self,
        machine: &Machine,
        warnings: &mut Vec<String>,
    ) -> Result<Settings, String> {
        let default = Settings::default();
        let shadow = match self.shadow {
            None => default.shadow,
            Some(all) if all == "all" => Shadow::All,
            Some(names) => Shadow::Only(
                Vec::deserialize(names)
                    .map_err(|_| "`shell.shadow` is neither a list of names nor \"all\"")?,
            ),
        };
        let of_plugin = machine.config.with_file_name("opencode").join("shell-rc.json");
        let (blocked, place) = match self.blocked {
            Some(blocked) => (
                Ok(blocked),
                format!("`shell.blocked` in `{}`", machine.config.join("config.toml").display()),
            ),
            None => {
                let file = std::fs::read(&of_plugin)
                    .map_or(Ok(Value::Null), |it| runpen_agents::parse_settings(&it));
                (file.map(|it| it["blocked"].clone()), format!("`{}`", of_plugin.display()))
            }
        };
        let guards = blocked.and_then(|blocked| read_guards(&blocked)).unwrap_or_else(|why| {
            warnings.push(format!("no command is blocked until {place} is mended: {why}"));
            Vec::new()
        });
        Ok(Settings {
            rc: self.rc.unwrap_or(default.rc),
            shadow,
            guards,
            cd: self.cd.unwrap_or(default.cd),
            timeout: self.timeout.map_or(default.timeout, |it| Duration::from_secs(it.into())),
            terminal: self.terminal.unwrap_or(default.terminal),
        })
    }
}
