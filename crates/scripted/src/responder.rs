//! Decides what the scripted provider replies to each request.

use std::collections::HashMap;

use bytes::Bytes;
use http::{HeaderMap, StatusCode, header};
use runpen_dialect::{Answer, Conversation, Dialect, Usage, error_body};
use serde_json::Value;

use crate::account_endpoints::account_reply;
use crate::bound_thinking::{Binding, bound_signature, check_binding, report_dropped_thinking};
use crate::logins::Logins;
use crate::own_rules;
use crate::script::Script;
use crate::threads::Threads;
use crate::validation::refusal;

const DEFAULT_MODEL: &str = "scripted";
/// The answer to a request for a title, and to any other side request.
const TITLE: &str = r#"{"title": "A scripted task"}"#;

/// One request that reached the provider.
#[derive(Clone, Debug)]
pub struct ReceivedRequest {
    pub host: String,
    pub path: String,
    pub query: String,
    pub headers: HeaderMap,
    /// The body, decompressed.
    pub body: Bytes,
    /// `None` unless the request was a model call.
    pub conversation: Option<Conversation>,
}

impl ReceivedRequest {
    /// The API key or token that the request carried.
    pub fn credential(&self) -> &str {
        let credential = ["x-api-key", "x-goog-api-key", "api-key", "authorization"]
            .iter()
            .find_map(|name| self.headers.get(*name)?.to_str().ok());
        credential.unwrap_or_default().trim_start_matches("Bearer ")
    }
}

pub struct Reply {
    pub status: StatusCode,
    pub content_type: &'static str,
    pub body: String,
}

impl Reply {
    fn json(status: StatusCode, body: String) -> Self {
        Self { status, content_type: "application/json", body }
    }

    fn error(status: StatusCode, message: &str) -> Self {
        Self::json(status, error_body(message))
    }

    fn stream(body: String) -> Self {
        Self { status: StatusCode::OK, content_type: "text/event-stream", body }
    }
}

/// Sees each request first, and may answer it with a status and a JSON body.
pub type Gate = Box<dyn FnMut(&ReceivedRequest) -> Option<(u16, Value)> + Send>;

/// A way in which a model call fails on purpose.
#[derive(Clone, Copy)]
pub enum Fault {
    /// The call gets 503, and the one after it is cut off.
    Overloaded,
    /// The stream ends after its first event.
    CutOff,
}

/// The script, the settings that tests change, and the requests so far.
#[derive(Default)]
pub struct Responder {
    pub script: Script,
    pub required_key: Option<String>,
    pub gate: Option<Gate>,
    pub logins: Logins,
    pub seen: Vec<ReceivedRequest>,
    pub before_answer: Option<Box<dyn Fn(usize) + Send>>,
    pub next_fault: Option<Fault>,
    /// The answer to a request that offers no tool, or allows none.
    pub summary: Option<String>,
    pub threads: Threads,
    /// A status and a body to send once in place of a turn, by the number of answers before it.
    pub given_replies: HashMap<usize, (StatusCode, String)>,
    /// Why each refused model call was refused, oldest first.
    pub refusals: Vec<String>,
}

impl Responder {
    pub fn new(script: Script) -> Self {
        Self { script, ..Self::default() }
    }

    /// `dialect` is `None` unless the request is a model call.
    pub fn reply(&mut self, mut request: ReceivedRequest, dialect: Option<Dialect>) -> Reply {
        if let Some((status, body)) = self.gate.as_mut().and_then(|gate| gate(&request)) {
            self.seen.push(request);
            return Reply::json(StatusCode::from_u16(status).unwrap_or_default(), body.to_string());
        }
        if let Some((dialect, conversation)) = dialect.zip(request.conversation.as_mut())
            && let Some(body) = self.whole_body(&request.body)
            && (body["thread"].is_object() || body["previous_response_id"].is_string())
        {
            *conversation = dialect.read_request(&body);
        }
        let reply = match (dialect, &request.conversation) {
            (Some(dialect), Some(conversation)) => {
                self.reply_to_model_call(&request, dialect, conversation)
            }
            _ => self.reply_to_other(&request),
        };
        self.seen.push(request);
        reply
    }

    /// A request's JSON, with all that its thread holds. `None` if that thread is not kept.
    fn whole_body(&self, body: &[u8]) -> Option<Value> {
        self.threads.whole_request(serde_json::from_slice(body).unwrap_or_default())
    }

    fn refuse(&mut self, status: StatusCode, reason: &str) -> Reply {
        self.refusals.push(reason.into());
        Reply::error(status, reason)
    }

    fn reply_to_other(&mut self, request: &ReceivedRequest) -> Reply {
        if request.headers.contains_key(header::UPGRADE) {
            Reply::error(StatusCode::UPGRADE_REQUIRED, "it speaks only HTTP")
        } else if request.path.ends_with("/token") {
            match self.logins.grant(&request.host, &request.body) {
                Some(grant) => Reply::json(StatusCode::OK, grant.to_string()),
                None => Reply::json(StatusCode::BAD_REQUEST, r#"{"error":"invalid_grant"}"#.into()),
            }
        } else if let Some(reply) =
            account_reply(&request.path).or(self.threads.flags_reply(&request.path))
        {
            Reply::json(StatusCode::OK, reply.to_string())
        } else {
            Reply::error(StatusCode::NOT_FOUND, "the scripted provider has no such page")
        }
    }

    fn reply_to_model_call(
        &mut self,
        request: &ReceivedRequest,
        dialect: Dialect,
        conversation: &Conversation,
    ) -> Reply {
        let credential = request.credential();
        if !self.accepts(credential) {
            let message = format!("invalid credential {credential}");
            return Reply::error(StatusCode::UNAUTHORIZED, &message);
        }
        if !own_rules::serves(&request.host, &request.path) {
            return self.refuse(StatusCode::NOT_FOUND, "Resource not found");
        }
        let Some(body) = self.whole_body(&request.body) else {
            return self.refuse(StatusCode::NOT_FOUND, "thread_not_found");
        };
        if let Some(reason) = refusal(dialect, &body)
            .or_else(|| own_rules::own_refusal(&request.host, dialect, &body))
        {
            return self.refuse(StatusCode::BAD_REQUEST, &reason);
        }
        let betas = request.headers.get("anthropic-beta").and_then(|value| value.to_str().ok());
        let binding = check_binding(&body, betas.unwrap_or_default());
        if let Binding::Refused(reason) = binding {
            return self.refuse(StatusCode::BAD_REQUEST, reason);
        }

        let usage = usage_for(request.body.len());
        // Codex offers its tools even when it asks for a title.
        let wants_title = body["text"]["format"].is_object();
        let mut answer = if wants_title || conversation.tools.is_empty() {
            Answer { text: TITLE.into(), usage, ..Answer::default() }
        } else {
            if let Some(callback) = &self.before_answer {
                callback(conversation.answers().count());
            }
            if let Some(fault) = self.next_fault.take() {
                return self.fail(fault, dialect, conversation);
            }
            if let Some((status, body)) = self.given_replies.remove(&conversation.answers().count())
            {
                return if status.is_success() {
                    Reply::stream(body)
                } else {
                    Reply::json(status, body)
                };
            }
            self.script.answer(dialect, conversation, usage)
        };
        let allows_no_tool = conversation.tools.is_empty()
            || body["toolConfig"]["functionCallingConfig"]["mode"] == "NONE";
        if allows_no_tool && let Some(summary) = &self.summary {
            answer.text = summary.clone();
            answer.calls.clear();
        }
        if dialect == Dialect::Messages && answer.signature.is_some() {
            answer.signature = bound_signature(&body).or(answer.signature);
        }
        let wants_details = own_rules::wants_reasoning_details(&request.host, &body);
        if wants_details {
            own_rules::sign_calls(&mut answer);
        }
        let mut reply = self.write_answer(&answer, &request.path, dialect, conversation);
        if wants_details {
            reply.body = own_rules::with_reasoning_details(&reply.body);
        } else if binding == Binding::Dropped {
            reply.body = report_dropped_thinking(&reply.body);
        }
        let id = self.next_answer_id(conversation);
        self.threads.keep(body, &dialect.write_json(&answer, &id, DEFAULT_MODEL));
        reply
    }

    /// A login decides if there is one, and otherwise the required key, if there is one.
    fn accepts(&self, credential: &str) -> bool {
        let is_right_key = self.required_key.as_ref().is_none_or(|key| key == credential);
        self.logins.accepts(credential).unwrap_or(is_right_key)
    }

    fn fail(&mut self, fault: Fault, dialect: Dialect, conversation: &Conversation) -> Reply {
        match fault {
            Fault::Overloaded => {
                self.next_fault = Some(Fault::CutOff);
                Reply::error(StatusCode::SERVICE_UNAVAILABLE, "Overloaded")
            }
            Fault::CutOff => {
                let answer = self.script.answer(dialect, conversation, usage_for(0));
                match &dialect.write_stream(&answer, "cut", DEFAULT_MODEL)[..] {
                    [first, _, ..] => Reply::stream(first.clone()),
                    // Gemini's whole answer is one event, so an empty one is sent in its place.
                    _ => Reply::stream("data: {\"candidates\":[]}\n\n".into()),
                }
            }
        }
    }

    fn write_answer(
        &self,
        answer: &Answer,
        path: &str,
        dialect: Dialect,
        conversation: &Conversation,
    ) -> Reply {
        let id = self.next_answer_id(conversation);
        let model = conversation.model.as_deref().unwrap_or(DEFAULT_MODEL);
        // With a Google login, each reply is in an envelope.
        if path.starts_with("/v1internal:") {
            let reply = format!(r#"{{"response":{}}}"#, dialect.write_whole(answer, &id, model));
            if conversation.streamed {
                Reply::stream(format!("data: {reply}\n\n"))
            } else {
                Reply::json(StatusCode::OK, reply)
            }
        } else if conversation.streamed {
            Reply::stream(dialect.write_stream(answer, &id, model).concat())
        } else {
            Reply::json(StatusCode::OK, dialect.write_whole(answer, &id, model))
        }
    }

    /// Agents send an answer's id back, so it must not depend on when their side requests came.
    /// Requests with tools get the even numbers, and requests without get the odd ones.
    fn next_answer_id(&self, conversation: &Conversation) -> String {
        let has_no_tools = conversation.tools.is_empty();
        let earlier = self.seen.iter().filter_map(|request| request.conversation.as_ref());
        let alike = earlier.filter(|earlier| earlier.tools.is_empty() == has_no_tools).count();
        (2 * alike + usize::from(has_no_tools)).to_string()
    }
}

/// Made-up token counts for a request of so many bytes.
fn usage_for(request_len: usize) -> Usage {
    Usage { input: request_len as u64 / 4, output: 20, ..Usage::default() }
}
