//! What passed between the agent and its MCP servers.

use runpen_store::{Body, RunReader};
use serde_json::Value;

/// One start of an MCP server on standard input and output.
pub struct McpServer {
    pub name: String,
    pub(crate) lines: Vec<Line>,
}

/// One line to or from a server, whose body has not been read yet.
pub(crate) struct Line {
    pub from_server: bool,
    pub body: Body,
    pub step: u32,
    pub at_us: u64,
}

/// One JSON-RPC message to or from a server.
pub struct RpcMessage {
    pub from_server: bool,
    pub json: Value,
    /// The step that the main thread was at.
    pub step: u32,
    pub at_us: u64,
}

impl RpcMessage {
    /// Whether this message is the response to `request`.
    pub fn answers(&self, request: &Self) -> bool {
        self.from_server != request.from_server
            && self.json.get("method").is_none()
            && self.json.get("id").is_some_and(|id| Some(id) == request.json.get("id"))
    }
}

/// A request or a notification, with its answer if it got one.
pub struct RpcCall<'a> {
    pub server: &'a str,
    pub request: RpcMessage,
    pub answer: Option<Value>,
}

impl RpcCall<'_> {
    /// The name of the tool, if the request calls one.
    pub fn tool(&self) -> Option<&str> {
        let request = &self.request.json;
        request["params"]["name"].as_str().filter(|_| request["method"] == "tools/call")
    }
}

impl McpServer {
    pub(crate) fn messages(&self, record: &RunReader) -> Vec<RpcMessage> {
        let read = |&Line { from_server, body, step, at_us }| {
            let json = serde_json::from_slice(&record.body(body).ok()?).ok()?;
            Some(RpcMessage { from_server, json, step, at_us })
        };
        self.lines.iter().filter_map(read).collect()
    }

    pub(crate) fn calls(&self, record: &RunReader) -> Vec<RpcCall<'_>> {
        let mut calls: Vec<RpcCall<'_>> = Vec::new();
        for message in self.messages(record) {
            if message.json.get("method").is_some() {
                calls.push(RpcCall { server: &self.name, request: message, answer: None });
            } else if let Some(call) = calls.iter_mut().rfind(|call| message.answers(&call.request))
            {
                call.answer = Some(message.json);
            }
        }
        calls
    }
}
