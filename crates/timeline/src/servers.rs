//! What passed between the agent and its MCP servers.

use runpen_store::Body;
use serde_json::Value;

use crate::Timeline;

/// One start of a server on standard input and output.
pub struct Server {
    pub name: String,
    pub(crate) lines: Vec<Line>,
}

pub(crate) struct Line {
    pub from_server: bool,
    pub body: Body,
    pub step: u32,
    pub at_us: u64,
}

pub struct RpcMessage {
    pub from_server: bool,
    pub json: Value,
    /// The step that the main thread was at.
    pub step: u32,
    pub at_us: u64,
}

impl RpcMessage {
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
    pub fn tool(&self) -> Option<&str> {
        let request = &self.request.json;
        request["params"]["name"].as_str().filter(|_| request["method"] == "tools/call")
    }
}

impl Timeline {
    /// Less the lines that are not JSON, which no client takes for messages.
    pub fn messages_of(&self, server: &Server) -> Vec<RpcMessage> {
        let read = |&Line { from_server, body, step, at_us }| {
            let json = serde_json::from_slice(&self.run.body(body).ok()?).ok()?;
            Some(RpcMessage { from_server, json, step, at_us })
        };
        server.lines.iter().filter_map(read).collect()
    }

    /// Of all servers, in order of time.
    pub fn rpc_calls(&self) -> Vec<RpcCall<'_>> {
        let mut calls: Vec<RpcCall<'_>> = Vec::new();
        for server in &self.servers {
            let first = calls.len();
            for message in self.messages_of(server) {
                if message.json.get("method").is_some() {
                    calls.push(RpcCall { server: &server.name, request: message, answer: None });
                } else if let Some(call) =
                    calls[first..].iter_mut().rfind(|it| message.answers(&it.request))
                {
                    call.answer = Some(message.json);
                }
            }
        }
        calls.sort_by_key(|call| call.request.at_us);
        calls
    }
}
