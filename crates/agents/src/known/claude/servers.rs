//! Claude Code's MCP servers. They come from many places, plugins among them, so no entry is
//! rewritten: the MCP shim is the prefix that Claude Code puts before every program that it starts.

use std::ffi::OsString;

use runpen_guest::protocol::McpShimCall;
use serde_json::Value;

use crate::arguments::values_of;
use crate::settings::{self, parse_settings};
use crate::{AgentSetup, McpServer, SetupContext};

const PREFIX_VARIABLE: &str = "CLAUDE_CODE_SHELL_PREFIX";
/// A variable that Claude Code gives to hooks and commands, and not to servers.
const NOT_FOR_SERVERS: &str = "CLAUDE_PID";

/// Finds the servers in `state`, in `--mcp-config` and in the project, and sets the prefix.
pub(super) fn gather(
    context: &SetupContext<'_>,
    args: &[OsString],
    state: &Value,
    has_plugins: bool,
    setup: &mut AgentSetup,
) {
    let project_states =
        context.project_identities().map(|folder| &state["projects"][&*folder.to_string_lossy()]);
    let mut user_tables: Vec<Value> = project_states
        .into_iter()
        .chain([state])
        .map(|scope| scope["mcpServers"].clone())
        .collect();
    let mut project_files: Vec<_> =
        context.project_folders().iter().map(|folder| folder.join(".mcp.json")).collect();
    let given = values_of(args, &["--mcp-config"]);
    for (_, json_or_path) in &given {
        let file = context.cwd.join(json_or_path);
        let config = match parse_settings(json_or_path.as_bytes()) {
            Ok(inline) => inline,
            Err(_) if context.is_writable(&file) => {
                project_files.push(file);
                continue;
            }
            Err(_) => {
                setup.packages.push(file.clone());
                settings::read(context, &file).unwrap_or_default()
            }
        };
        setup.note_secrets(&config);
        user_tables.push(config["mcpServers"].clone());
    }

    for table in &user_tables {
        setup.provide_for_servers(context, table);
        setup.servers.extend(McpServer::read_table(table));
    }
    for config in project_files.iter().filter_map(|file| settings::read(context, file).ok()) {
        for server in McpServer::read_table(&config["mcpServers"]) {
            setup.project_urls.extend(server.url.clone());
            setup.servers.push(server);
        }
    }

    let on_stdio = setup.servers.iter().filter(|server| server.url.is_none());
    let mut names: Vec<_> = on_stdio.map(|server| server.name.clone()).collect();
    if context.has_variable(PREFIX_VARIABLE) {
        names.dedup();
        setup.unrecorded_servers = names;
    } else if has_plugins || !names.is_empty() || !given.is_empty() {
        setup.overrides.insert(PREFIX_VARIABLE.into(), context.placement.folder.mcp_shim().into());
        setup.overrides.insert(NOT_FOR_SERVERS.into(), "".into());
    }
}

pub(super) fn is_server(call: &McpShimCall) -> bool {
    call.is_script && !call.variables.iter().any(|name| name == NOT_FOR_SERVERS)
}
