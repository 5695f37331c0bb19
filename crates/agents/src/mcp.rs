//! The MCP servers in an agent's settings, in one shape for all agents.

use serde_json::Value;

use crate::SetupContext;
use crate::settings::{entries, strings};

/// An MCP server that is switched on.
#[derive(Clone, Debug, PartialEq)]
pub struct McpServer {
    pub name: String,
    /// The program and its arguments; empty for a server that is reached over HTTP.
    pub command: Vec<String>,
    pub url: Option<String>,
}

impl McpServer {
    /// Reads an entry in any agent's shape. `None` if the server is switched off.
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

    /// Reads a table of entries by their servers' names.
    pub(crate) fn read_table(table: &Value) -> impl Iterator<Item = Self> {
        entries(table).filter_map(|(name, entry)| Self::read(name, entry))
    }

    /// The command line that starts the MCP shim in the server's place.
    pub(crate) fn shim_command(&self, context: &SetupContext<'_>) -> Vec<String> {
        let shim = context.placement.folder.mcp_shim().to_string_lossy().into_owned();
        [shim, self.name.clone()].into_iter().chain(self.command.iter().cloned()).collect()
    }
}
