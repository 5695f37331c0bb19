//! Claude Code's MCP servers. They come from many places, plugins among them, so none is rewritten:
//! the stand-in is the prefix that Claude Code puts before every program that it starts.

use std::ffi::OsString;

use runpen_inbox::protocol::StandInCall;
use serde_json::Value;

use crate::arguments::values_of;
use crate::files::{self, entries};
use crate::{Host, Server, Setup, parse_settings};

const PREFIX: &str = "CLAUDE_CODE_SHELL_PREFIX";
/// Hooks and commands get it, and servers do not.
const NOT_FOR_SERVERS: &str = "CLAUDE_PID";

pub fn gather(
    host: &Host<'_>,
    args: &[OsString],
    state: &Value,
    has_plugins: bool,
    setup: &mut Setup,
) {
    let local = [host.cwd, host.project, host.repository]
        .map(|it| &state["projects"][&*it.to_string_lossy()]);
    let mut own: Vec<Value> =
        local.into_iter().chain([state]).map(|it| it["mcpServers"].clone()).collect();
    let mut of_project: Vec<_> =
        host.project_folders().iter().map(|it| it.join(".mcp.json")).collect();
    let given = values_of(args, &["--mcp-config"]);
    for (_, config) in &given {
        let file = host.cwd.join(config);
        let config = match parse_settings(config.as_bytes()) {
            Ok(inline) => inline,
            Err(_) if host.is_writable(&file) => {
                of_project.push(file);
                continue;
            }
            Err(_) => {
                setup.packages.push(file.clone());
                files::read(host, &file).unwrap_or_default()
            }
        };
        setup.note_secrets(&config);
        own.push(config["mcpServers"].clone());
    }
    own.iter().for_each(|servers| setup.bring_servers(host, servers));

    let of_project = of_project.iter().filter_map(|file| files::read(host, file).ok());
    let of_project: Vec<_> = of_project.map(|config| config["mcpServers"].clone()).collect();
    let read = |servers| entries(servers).filter_map(|(name, entry)| Server::read(name, entry));
    setup.project_urls.extend(of_project.iter().flat_map(read).filter_map(|server| server.url));
    setup.servers.extend(own.iter().chain(&of_project).flat_map(read));

    let on_stdio = setup.servers.iter().filter(|server| server.url.is_none());
    let mut names: Vec<_> = on_stdio.map(|server| server.name.clone()).collect();
    if host.text(PREFIX).is_some() {
        names.dedup();
        setup.unrecorded_servers = names;
    } else if has_plugins || !names.is_empty() || !given.is_empty() {
        setup.overrides.insert(PREFIX.into(), host.place.folder.stand_in().into());
        setup.overrides.insert(NOT_FOR_SERVERS.into(), "".into());
    }
}

pub fn is_server(call: &StandInCall) -> bool {
    call.is_script && !call.variables.iter().any(|name| name == NOT_FOR_SERVERS)
}
