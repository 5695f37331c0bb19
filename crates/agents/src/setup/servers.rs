//! Gives MCP servers what they need in the box, and puts the MCP shim in their way.

use serde_json::Value;

use super::variables::expand;
use crate::settings::entries;
use crate::{AgentSetup, McpServer, SetupContext};

impl AgentSetup {
    /// Provides for each server in a table from the user's own settings.
    pub(crate) fn provide_for_servers(&mut self, context: &SetupContext<'_>, table: &Value) {
        for (name, entry) in entries(table) {
            self.provide_for_server(context, name, entry);
        }
    }

    /// Lets into the box the variables, URL and programs that one of the user's own servers names.
    pub(crate) fn provide_for_server(
        &mut self,
        context: &SetupContext<'_>,
        name: &str,
        entry: &Value,
    ) {
        let Some(server) = McpServer::read(name, entry) else { return };
        self.pass_referenced_variables(context, entry);
        if let Some(url) = &server.url {
            self.base_urls.push(expand(context, url));
        }
        let mut words = Vec::new();
        for word in &server.command {
            words.push(word.clone());
            // A word with spaces may be a script for a shell.
            if word.contains(' ') {
                words.extend(shlex::split(word).unwrap_or_default());
            }
        }
        let cwd = entry["cwd"].as_str().map(|folder| expand(context, folder));
        let subject = format!("the MCP server `{name}`");
        self.provide_for_words(context, &subject, cwd.as_deref(), words);
    }

    /// For a server whose entry cannot be changed: an MCP shim on PATH takes its program's name.
    pub(crate) fn shim_server_on_path(&mut self, server: &McpServer) {
        let Some(program) = server.command.first() else { return };
        if can_shim_on_path(program) {
            self.mcp_programs.insert(program.clone());
        } else {
            self.unrecorded_servers.push(server.name.clone());
        }
    }
}

fn can_shim_on_path(program: &str) -> bool {
    program.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c))
        && program.starts_with(|c: char| c.is_ascii_alphanumeric())
        // The shells' names are taken by their own shims.
        && !runpen_guest::SHELLS.contains(&program)
}
