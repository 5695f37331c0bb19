//! Codex's MCP servers. A `-c` override puts the MCP shim in a server's place where that is safe.

use serde_json::Value;

use super::config::{read_project_config, trusts_project};
use crate::settings::{self, entries, strings};
use crate::{AgentSetup, McpServer, SetupContext};

/// Lets into the box the programs and variables that the user's own servers name.
pub(super) fn provide_for(context: &SetupContext<'_>, user_config: &Value, setup: &mut AgentSetup) {
    setup.provide_for_servers(context, &user_config["mcp_servers"]);
    for (_, server) in entries(&user_config["mcp_servers"]) {
        let for_token = server["bearer_token_env_var"].as_str();
        let for_headers =
            entries(&server["env_http_headers"]).filter_map(|(_, name)| name.as_str());
        for name in strings(&server["env_vars"]).chain(for_token).chain(for_headers) {
            setup.pass_variable(context, name);
        }
    }
}

/// Lists the user's and the project's servers, and gives the `-c` overrides for their MCP shims.
pub(super) fn add_shims(
    context: &SetupContext<'_>,
    user_config: &Value,
    setup: &mut AgentSetup,
) -> Vec<String> {
    let mut trusted_table = user_config["mcp_servers"].clone();
    let mut untrusted = Vec::new();
    for folder in context.project_folders() {
        let config = read_project_config(context, folder);
        let Some(table) = config.get("mcp_servers") else { continue };
        setup.project_urls.extend(McpServer::read_table(table).filter_map(|server| server.url));
        // An override would switch on a server that Codex does not trust.
        if trusts_project(context, user_config) {
            settings::merge(&mut trusted_table, table);
        } else {
            untrusted.extend(McpServer::read_table(table));
        }
    }

    let mut overrides = Vec::new();
    for server in McpServer::read_table(&trusted_table) {
        let name = &server.name;
        if name.contains(['.', '=']) || untrusted.iter().any(|other| other.name == *name) {
            setup.shim_server_on_path(&server);
        } else if server.url.is_none() {
            let command = server.shim_command(context);
            let program = toml::Value::from(command[0].as_str());
            let args = toml::Value::from(command[1..].to_vec());
            overrides.push(format!("mcp_servers.{name}.command={program}"));
            overrides.push(format!("mcp_servers.{name}.args={args}"));
        }
        setup.servers.push(server);
    }

    // The user may yet trust the project on Codex's screen, so its servers get shims on PATH. Those
    // that cannot have one are not reported as unrecorded, since they may never start.
    let reported = setup.unrecorded_servers.len();
    for server in &untrusted {
        setup.shim_server_on_path(server);
    }
    setup.unrecorded_servers.truncate(reported);
    setup.servers.extend(untrusted);
    overrides
}
