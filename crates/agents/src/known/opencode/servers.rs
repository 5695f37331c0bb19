//! The MCP servers in OpenCode's configs.

use serde_json::Value;

use super::version::Version;
use crate::settings::{self, entries};
use crate::{AgentSetup, McpServer, SetupContext};

/// A server in a config of either version.
pub(super) struct ServerEntry<'a> {
    pub name: &'a str,
    /// The fields that lead to the table which holds the entry.
    table: &'static [&'static str],
    pub fields: Value,
}

impl<'a> ServerEntry<'a> {
    /// Version 1 has its servers in `mcp`, and version 2 in `mcp.servers`.
    pub fn all_in(config: &'a Value) -> Vec<Self> {
        let mcp = &config["mcp"];
        let entry = |table, (name, fields): (&'a String, &Value)| Self {
            name,
            table,
            fields: fields.clone(),
        };
        let mut servers: Vec<_> = entries(mcp).map(|server| entry(&["mcp"], server)).collect();
        // In version 1, `servers` may be the name of a server.
        if McpServer::read("", &mcp["servers"]).is_none() {
            servers.retain(|server| server.name != "servers");
            servers
                .extend(entries(&mcp["servers"]).map(|server| entry(&["mcp", "servers"], server)));
        }
        servers
    }

    /// The fields that lead to this entry in a config.
    pub fn path(&self) -> Vec<&'a str> {
        [self.table, &[self.name]].concat()
    }
}

/// The entries in force, given `configs` in OpenCode's order.
pub(super) fn merged<'a>(
    configs: impl Iterator<Item = &'a Value>,
    version: Version,
) -> Vec<ServerEntry<'a>> {
    let mut servers: Vec<ServerEntry<'a>> = Vec::new();
    for later in configs.flat_map(ServerEntry::all_in) {
        let Some(earlier) = servers.iter_mut().find(|server| server.name == later.name) else {
            servers.push(later);
            continue;
        };
        match version {
            Version::V1 => settings::merge(&mut earlier.fields, &later.fields),
            // Version 2 takes an entry whole, and ignores a partial one.
            Version::V2 if later.fields.get("type").is_some() => *earlier = later,
            Version::V2 => {}
        }
    }
    servers
}

/// Lets into the box what the servers in one of the user's own configs name.
pub(super) fn provide_for(context: &SetupContext<'_>, config: &Value, setup: &mut AgentSetup) {
    for server in ServerEntry::all_in(config) {
        // The code that all agents share reads a reference to a variable as `${NAME}`.
        let text = server.fields.to_string().replace("{env:", "${");
        let fields: Value = serde_json::from_str(&text).unwrap_or_default();
        setup.provide_for_server(context, server.name, &fields);
    }
}
