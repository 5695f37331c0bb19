//! Answers in place of an MCP server, from what the server said in the recording.

use std::collections::HashSet;
use std::time::Duration;

use runpen_timeline::RpcMessage;
use serde_json::{Value, json};

/// JSON-RPC's code for an internal error.
const INTERNAL_ERROR: i32 = -32603;

/// The recorded messages between the agent and one MCP server.
pub struct RecordedServer {
    messages: Vec<RpcMessage>,
    /// The indexes of the agent's messages that the replay has sent again.
    used: HashSet<usize>,
}

/// A message of the server, to be sent to the replayed agent.
pub struct RecordedReply {
    pub json: Value,
    /// The step by which the message came in the recording.
    pub step: u32,
    /// How long after the agent's message it came in the recording.
    pub delay: Duration,
}

/// A message's parameters, less the ids that a client adds for itself.
pub(crate) fn parameters(message: &Value) -> Value {
    let mut parameters = message["params"].clone();
    if let Some(fields) = parameters.as_object_mut() {
        fields.shift_remove("_meta");
    }
    parameters
}

impl RecordedServer {
    pub fn new(messages: Vec<RpcMessage>) -> Self {
        Self { messages, used: HashSet::new() }
    }

    /// Whether the recording has no message from the server.
    pub fn never_spoke(&self) -> bool {
        self.messages.iter().all(|message| !message.from_server)
    }

    /// What the server sent after a recorded message like `asked`: its answer, and, the first time,
    /// what it then sent unasked.
    pub fn reply_to(&mut self, asked: &Value) -> Vec<RecordedReply> {
        let Some(index) = self.find(asked) else {
            return Vec::from_iter(reply_to_unrecorded(asked));
        };
        let is_first_use = self.used.insert(index);
        let request = &self.messages[index];
        let later = &self.messages[index + 1..];
        let answer_position = if has_method(request) {
            later.iter().position(|message| message.answers(request))
        } else {
            None
        };
        // The server's messages up to the agent's next one.
        let following = if is_first_use {
            later.iter().take_while(|message| message.from_server).count()
        } else {
            0
        };

        let mut replies = Vec::new();
        for (position, message) in later.iter().enumerate() {
            let is_answer = Some(position) == answer_position;
            let is_unasked = position < following && has_method(message);
            if is_answer || is_unasked {
                let mut json = message.json.clone();
                if is_answer {
                    json["id"] = asked["id"].clone();
                }
                let took = Duration::from_micros(message.at_us.saturating_sub(request.at_us));
                replies.push(RecordedReply { json, step: message.step, delay: took });
            }
        }
        replies
    }

    /// The index of the agent's recorded message that is like `asked`. A call of a tool is answered
    /// once, and anything else may be asked again.
    fn find(&self, asked: &Value) -> Option<usize> {
        let mut alike = (0..self.messages.len()).filter(|index| {
            let message = &self.messages[*index];
            !message.from_server && is_alike(&message.json, asked)
        });
        match alike.clone().find(|index| !self.used.contains(index)) {
            Some(unused) => Some(unused),
            None if asked["method"] == "tools/call" => None,
            None => alike.next_back(),
        }
    }
}

/// Whether a message is a request or a notification, and so no answer.
fn has_method(message: &RpcMessage) -> bool {
    message.json.get("method").is_some()
}

fn is_alike(recorded: &Value, asked: &Value) -> bool {
    recorded["method"] == asked["method"]
        && match asked["method"].as_str() {
            // The agent is answering a request of the server.
            None => recorded["id"] == asked["id"],
            // These parameters have the client's version, which may have changed.
            Some("initialize") => true,
            Some(_) => parameters(recorded) == parameters(asked),
        }
}

/// `None` unless `asked` is a request, which needs an answer.
fn reply_to_unrecorded(asked: &Value) -> Option<RecordedReply> {
    let id = asked.get("id")?;
    let json = match asked["method"].as_str()? {
        "ping" => json!({"jsonrpc": "2.0", "id": id, "result": {}}),
        _ => {
            let message = "runpen: the recording has no answer to this request";
            let error = json!({"code": INTERNAL_ERROR, "message": message});
            json!({"jsonrpc": "2.0", "id": id, "error": error})
        }
    };
    Some(RecordedReply { json, step: 0, delay: Duration::ZERO })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_call_gets_its_own_answer_under_todays_id_and_no_other_does() {
        let call = |id: u32, tool: &str| {
            let params = json!({"name": tool, "_meta": {"token": id}});
            json!({"id": id, "method": "tools/call", "params": params})
        };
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
            |asked| server.reply_to(&asked).into_iter().map(|reply| reply.json).collect::<Value>();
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
