//! What a run did that no file holds, and that is therefore beyond an undo's reach.

use std::collections::BTreeSet;

use runpen_store::Event;
use runpen_timeline::Timeline;

/// The program and the subcommand of commands whose effect is on another machine.
const PUBLISHING_COMMANDS: [(&str, &str); 7] = [
    ("git", "push"),
    ("gh", "create"),
    ("gh", "merge"),
    ("npm", "publish"),
    ("cargo", "publish"),
    ("terraform", "apply"),
    ("kubectl", "apply"),
];

/// Something that a run did, or may have done, which an undo cannot take back.
#[derive(Debug, PartialEq)]
pub enum SideEffect {
    /// A command such as `git push`.
    PublishingCommand { text: String, step: u32 },
    /// A command or an MCP client reached this host and port.
    NetworkRequests { address: String },
    /// The agent called a tool of this MCP server.
    McpCalls { server: String },
    /// Commands ran with no box or on the host's network, where the record cannot see all they do.
    UnconfinedCommands,
}

/// The side effects of a run after the checkpoint at this index.
pub(crate) fn since(run: &Timeline, checkpoint: usize) -> Vec<SideEffect> {
    let since_us = run.checkpoint_times[checkpoint];
    let mut effects = Vec::new();
    for command in run.commands.iter().filter(|command| command.started_us > since_us) {
        let text = command.text.lossy();
        if publishes(&text) {
            effects.push(SideEffect::PublishingCommand {
                text: text.into(),
                step: command.during_step,
            });
        }
    }
    for address in addresses_reached(run, since_us) {
        effects.push(SideEffect::NetworkRequests { address });
    }
    let tool_calls = run.rpc_calls().into_iter().filter(|call| call.tool().is_some());
    for server in BTreeSet::from_iter(tool_calls.map(|call| call.server)) {
        effects.push(SideEffect::McpCalls { server: server.into() });
    }
    let is_unconfined = run.launch.switches.no_box || run.launch.host_proxy_port.is_some();
    if is_unconfined && !run.commands.is_empty() {
        effects.push(SideEffect::UnconfinedCommands);
    }
    effects
}

fn publishes(command_line: &str) -> bool {
    command_line.split([';', '&', '|', '\n', '(']).any(|command| {
        PUBLISHING_COMMANDS.into_iter().any(|(program, subcommand)| {
            let mut words = command.split_whitespace().skip_while(|word| *word != program);
            words.any(|word| word == subcommand)
        })
    })
}

fn addresses_reached(run: &Timeline, since_us: u64) -> BTreeSet<String> {
    let mut addresses = BTreeSet::new();
    for record in run.record.records.iter().filter(|record| record.at_us > since_us) {
        if let Event::NetworkRequest(request) = &record.event
            && request.problem.is_none()
            && (request.by_command || request.rpc.is_some())
        {
            addresses.insert(format!("{}:{}", request.host, request.port));
        }
    }
    addresses
}
