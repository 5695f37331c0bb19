//! The MCP servers in an agent's settings, and how each is given its stand-in.

use serde_json::Value;

use crate::files::strings;
use crate::{Host, Setup};

#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    pub name: String,
    /// The program and its arguments; empty for a server that is reached over HTTP.
    pub command: Vec<String>,
    pub url: Option<String>,
}

impl Server {
    /// From an entry in any agent's shape. `None` if it is switched off.
    pub(crate) fn read(name: &str, entry: &Value) -> Option<Self> {
        let program = entry["command"].as_str().into_iter().chain(strings(&entry["command"]));
        let command: Vec<_> = program.chain(strings(&entry["args"])).map(str::to_owned).collect();
        let url = entry["url"].as_str().or(entry["httpUrl"].as_str()).map(str::to_owned);
        let is_on = entry["enabled"] != false && entry["disabled"] != true;
        (is_on && (url.is_some() || !command.is_empty())).then(|| Self {
            name: name.to_owned(),
            command,
            url,
        })
    }

    /// The command line that starts the stand-in in its place.
    pub(crate) fn through_stand_in(&self, host: &Host<'_>) -> Vec<String> {
        let stand_in = host.place.folder.stand_in().to_string_lossy().into_owned();
        [stand_in, self.name.clone()].into_iter().chain(self.command.iter().cloned()).collect()
    }
}

impl Setup {
    /// For a server whose entry cannot be changed: a stand-in on PATH takes its program's name.
    pub(crate) fn catch_on_path(&mut self, server: &Server) {
        let is_bare = |program: &&String| {
            program.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c))
                && program.starts_with(|c: char| c.is_ascii_alphanumeric())
                // Those names are the shims'.
                && !runpen_inbox::SHELLS.contains(&program.as_str())
        };
        match server.command.first().filter(is_bare) {
            Some(program) => drop(self.caught_on_path.insert(program.clone())),
            None if server.command.is_empty() => {}
            None => self.unrecorded_servers.push(server.name.clone()),
        }
    }
}
