//! Gemini CLI's MCP servers. It takes no settings for one run, so only the entries in the box's copy
//! of the user's settings can be rewritten. Other servers get an MCP shim on PATH.

use std::path::Path;

use serde_json::{Value, json};

use crate::{AgentSetup, McpServer, SetupContext, settings};

/// Finds the servers of the user, the project and extensions, and puts the MCP shim in their way.
pub(super) fn gather(
    context: &SetupContext<'_>,
    folder: &Path,
    user_settings: &mut Value,
    setup: &mut AgentSetup,
) {
    setup.provide_for_servers(context, &user_settings["mcpServers"]);

    let servers_in_file =
        |file: &Path| servers_in(&settings::read(context, file).unwrap_or_default());
    let mut not_rewritten = servers_in_file(&context.cwd.join(".gemini/settings.json"));
    setup.project_urls.extend(not_rewritten.iter().filter_map(|server| server.url.clone()));
    for extension in settings::list_folder(&folder.join("extensions")) {
        not_rewritten.extend(servers_in_file(&extension.path().join("gemini-extension.json")));
    }

    for server in servers_in(user_settings) {
        if !context.placement.is_boxed {
            not_rewritten.push(server);
            continue;
        }
        if server.url.is_none() {
            let command = server.shim_command(context);
            let entry = &mut user_settings["mcpServers"][&server.name];
            entry["command"] = json!(command[0]);
            entry["args"] = json!(command[1..]);
        }
        setup.servers.push(server);
    }
    for server in not_rewritten {
        setup.shim_server_on_path(&server);
        setup.servers.push(server);
    }
}

fn servers_in(file: &Value) -> Vec<McpServer> {
    McpServer::read_table(&file["mcpServers"]).collect()
}
