//! Answers for an MCP server, from what it said in the recording.

use std::collections::HashSet;
use std::time::Duration;

use runpen_timeline::RpcMessage;
use serde_json::{Value, json};

pub struct RecordedServer {
    messages: Vec<RpcMessage>,
    used: HashSet<usize>,
}

pub struct Reply {
    pub json: Value,
    /// The step by which it came in the recording, and how long after the message that it follows.
    pub step: u32,
    pub took: Duration,
}

/// A message's parameters, less the ids that a client adds for itself.
pub(crate) fn parameters(message: &Value) -> Value {
    let mut parameters = message["params"].clone();
    parameters.as_object_mut().map(|fields| fields.shift_remove("_meta"));
    parameters
}

impl RecordedServer {
    pub fn new(messages: Vec<RpcMessage>) -> Self {
        Self { messages, used: HashSet::new() }
    }

    pub fn never_spoke(&self) -> bool {
        self.messages.iter().all(|message| !message.from_server)
    }

    /// What the server said upon the like of `asked`: its answer, and what it then sent unasked.
    pub fn reply_to(&mut self, asked: &Value) -> Vec<Reply> {
        let Some(at) = self.find(asked) else {
            let Some(id) = asked.get("id").filter(|_| asked["method"].is_string()) else {
                return Vec::new();
            };
            let error = json!({"code": -32603, "message": "runpen: the recording has no answer to this request"});
            let json = match asked["method"] == "ping" {
                true => json!({"jsonrpc": "2.0", "id": id, "result": {}}),
                false => json!({"jsonrpc": "2.0", "id": id, "error": error}),
            };
            return vec![Reply { json, step: 0, took: Duration::ZERO }];
        };
        let is_first_use = self.used.insert(at);
        let (request, later) = (&self.messages[at], &self.messages[at + 1..]);
        let is_request = request.json.get("method").is_some();
        let answer_at = later.iter().position(|message| is_request && message.answers(request));
        let unasked =
            later.iter().take_while(|message| is_first_use && message.from_server).count();
        let sent = later.iter().enumerate().filter(|(at, message)| {
            Some(*at) == answer_at || *at < unasked && message.json.get("method").is_some()
        });
        let reply = |(at, message): (usize, &RpcMessage)| {
            let mut json = message.json.clone();
            if Some(at) == answer_at {
                json["id"] = asked["id"].clone();
            }
            let took = Duration::from_micros(message.at_us.saturating_sub(request.at_us));
            Reply { json, step: message.step, took }
        };
        sent.map(reply).collect()
    }

    /// A tool's call must be equal, and is answered once. Anything else may be asked again.
    fn find(&self, asked: &Value) -> Option<usize> {
        let is_call = asked["method"] == "tools/call";
        let mut alike = (0..self.messages.len()).filter(|at| {
            let message = &self.messages[*at];
            !message.from_server
                && message.json["method"] == asked["method"]
                && match asked["method"].as_str() {
                    None => message.json["id"] == asked["id"],
                    // It has the client's version.
                    Some("initialize") => true,
                    Some(_) => parameters(&message.json) == parameters(asked),
                }
        });
        alike.clone().find(|at| !self.used.contains(at)).or(alike.next_back().filter(|_| !is_call))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_call_gets_its_own_answer_under_todays_id_and_no_other_does() {
        let call = |id: u32, text: &str| json!({"id": id, "method": "tools/call", "params": {"name": text, "_meta": {"token": id}}});
        let recorded = [
            (false, call(1, "a")),
            (false, call(2, "b")),
            (true, json!({"method": "notifications/message"})),
            (true, json!({"id": 2, "result": "for b"})),
            (true, json!({"id": 1, "result": "for a"})),
        ];
        let messages =
            recorded.map(|(from_server, json)| RpcMessage { from_server, json, step: 0, at_us: 0 });
        let mut server = RecordedServer::new(messages.into());
        let mut reply_to =
            |asked| server.reply_to(&asked).into_iter().map(|it| it.json).collect::<Value>();
        assert_eq!(
            reply_to(call(7, "b")),
            json!([{"method": "notifications/message"}, {"id": 7, "result": "for b"}])
        );
        assert_eq!(reply_to(call(2, "a")), json!([{"id": 2, "result": "for a"}]));
        for unknown in [call(8, "a"), call(9, "c")] {
            assert_eq!(reply_to(unknown)[0]["error"]["code"], -32603);
        }
    }
}
