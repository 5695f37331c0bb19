//! Compares the calls that the agent made to the tools of MCP servers.

use runpen_timeline::Timeline;

use crate::difference::{Difference, DifferenceKind, excerpt};
use crate::mcp::parameters;

struct Call {
    step: u32,
    /// The server's name and the call's parameters.
    text: String,
}

/// Finds a call that only one side made. The order of calls does not count.
pub fn compare(recorded: &Timeline, replayed: &Timeline) -> Option<Difference> {
    let mut only_replayed = tool_calls(replayed);
    let mut only_recorded = Vec::new();
    for call in tool_calls(recorded) {
        if let Some(position) = only_replayed.iter().position(|made| made.text == call.text) {
            only_replayed.remove(position);
        } else {
            only_recorded.push(call);
        }
    }
    let firsts = [only_recorded.first(), only_replayed.first()];
    let step = firsts.iter().flatten().next()?.step;
    let sides = firsts.map(|first| first.map(|call| excerpt(&call.text)));
    Some(Difference::new(step, DifferenceKind::Mcp, "a call to an MCP server", sides))
}

fn tool_calls(side: &Timeline) -> Vec<Call> {
    let calls = side.rpc_calls().into_iter().filter(|call| call.tool().is_some());
    calls
        .map(|call| Call {
            step: call.request.step,
            text: format!("{}: {}", call.server, parameters(&call.request.json)),
        })
        .collect()
}
