//! Puts a parent's history into a fork's model calls, and then lets another source answer them.
//!
//! Invariant: the record has each request with its history put in, and both the request and its
//! answer in the agent's own dialect. So a fork is shown, replayed and forked like any run.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use http::request::Parts;
use http::{Response, StatusCode, header};
use parking_lot::Mutex;
use runpen_agents::{Agent, MAIN_THREAD};
use runpen_dialect::{Answer, ToolCall};
use runpen_files::OsText;
use runpen_matching::Splicer;
use runpen_proxy::{Body, full};
use serde_json::Value;

use crate::launch::definition::Launch;
use crate::traffic::body::response_with;
use crate::traffic::model_call::ModelCall;
use crate::traffic::model_source::{CallContext, ModelRequest, ModelSource, OtherTraffic};
use crate::traffic::translation::Translation;

/// The id of the warm-up's answer, and the start of its calls' ids.
const WARM_UP: &str = "runpen_warm_up";
const UNREADABLE: &str = "a fork cannot read this request";

pub struct SplicedSource {
    inner: Box<dyn ModelSource>,
    splicer: Mutex<Splicer>,
    /// Tool calls that the agent makes first, unknown to the model and the record.
    warm_up: Vec<ToolCall>,
    /// Whether the agent has been told to make the warm-up calls.
    is_warm: AtomicBool,
    /// The model that the agent asks for in the conversation itself.
    main_model: OnceLock<Option<String>>,
    /// A model of the same provider to ask in place of the main model.
    new_model: Option<String>,
    /// Another provider, which the record must name as the destination.
    translation: Option<Translation>,
}

/// What becomes of a call.
enum Splice {
    /// The call is ready for the inner source.
    Send,
    /// The call is answered with the warm-up's tool calls.
    WarmUp,
    /// The call cannot be spliced, for this reason.
    Fail(&'static str),
}

/// Wraps `inner` if `launch` is a fork's, or the replay of one.
pub fn splice_if_forked(
    launch: &Launch,
    inner: Box<dyn ModelSource>,
) -> io::Result<Box<dyn ModelSource>> {
    let Some(fork) = &launch.lineage.fork else { return Ok(inner) };
    let history: Value = serde_json::from_slice(&fork.history)?;
    let directory = fork.directory.as_ref().map(OsText::path);
    let calls = launch.agent.warm_up(&fork.dialect.read_request(&history), directory);
    let numbered =
        |(number, (name, input))| ToolCall { id: format!("{WARM_UP}_{number}"), name, input };
    // This translation only readdresses calls, and so needs no key.
    let translation =
        fork.destination.clone().map(|destination| Translation::new(destination, None));
    Ok(Box::new(SplicedSource {
        inner,
        splicer: Splicer::new(fork.dialect, history, fork.marker.clone()).into(),
        warm_up: calls.into_iter().enumerate().map(numbered).collect(),
        is_warm: false.into(),
        main_model: OnceLock::new(),
        new_model: fork.model.clone(),
        translation: translation.transpose()?,
    }))
}

#[async_trait]
impl ModelSource for SplicedSource {
    async fn answer(&self, context: CallContext<'_>, mut request: ModelRequest) -> Response<Body> {
        match self.splice(context.agent, &mut request) {
            Splice::Send => self.inner.answer(context, request).await,
            Splice::WarmUp => self.warm_up_answer(&request.call),
            Splice::Fail(reason) => context.final_error(reason),
        }
    }

    fn other_traffic(&self) -> OtherTraffic<'_> {
        self.inner.other_traffic()
    }
}

impl SplicedSource {
    /// Puts the history and the fork's model into `request`.
    fn splice(&self, agent: &dyn Agent, request: &mut ModelRequest) -> Splice {
        let ModelRequest { origin, head, wire_body, call, .. } = request;
        let Ok(mut body @ Value::Object(_)) = serde_json::from_slice::<Value>(&call.body) else {
            return Splice::Fail(UNREADABLE);
        };
        let mut splicer = self.splicer.lock();
        if call.thread == MAIN_THREAD && !splicer.has_opening() {
            if !self.warm_up.is_empty() && !self.is_warm.swap(true, Ordering::Relaxed) {
                return Splice::WarmUp;
            }
            // The warm-up is one message with the calls, and one with their results.
            let hidden_messages = if self.warm_up.is_empty() { 0 } else { 2 };
            if let Err(reason) = splicer.learn_opening(call.dialect, &mut body, hidden_messages) {
                return Splice::Fail(reason);
            }
            self.main_model.get_or_init(|| call.conversation.model.clone());
        }
        splicer.splice(&call.thread, &mut body);
        // The provider has never heard of the warm-up's answer.
        if let Some(id) = body.pointer_mut("/diagnostics/previous_message_id")
            && id.as_str().is_some_and(|id| id.ends_with(WARM_UP))
        {
            *id = Value::Null;
        }
        self.replace_model(call, head, &mut body);
        head.headers.remove(header::CONTENT_ENCODING);
        head.headers.remove(header::CONTENT_LENGTH);
        let Some(spliced) = ModelCall::recognise(agent, head, &body.to_string().into()) else {
            return Splice::Fail(UNREADABLE);
        };
        *call = ModelCall { thread: std::mem::take(&mut call.thread), ..spliced };
        *wire_body = call.body.clone();
        if let Some(translation) = &self.translation {
            *origin = translation.readdress(head, call);
        }
        Splice::Send
    }

    /// Asks for the fork's model wherever the agent asks for its main one: in the body, or in the path.
    fn replace_model(&self, call: &ModelCall, head: &mut Parts, body: &mut Value) {
        if self.main_model.get() == Some(&call.conversation.model)
            && let Some(old) = &call.conversation.model
            && let Some(new) = &self.new_model
        {
            if let Some(model) = body.get_mut("model") {
                *model = new.as_str().into();
            }
            if let Ok(uri) =
                head.uri.to_string().replace(&format!("s/{old}"), &format!("s/{new}")).parse()
            {
                head.uri = uri;
            }
        }
    }

    fn warm_up_answer(&self, call: &ModelCall) -> Response<Body> {
        let answer = Answer { calls: self.warm_up.clone(), ..Answer::default() };
        let model = call.conversation.model.as_deref().unwrap_or_default();
        let stream = call.dialect.write_stream(&answer, WARM_UP, model).concat();
        response_with(StatusCode::OK, "text/event-stream", full(stream))
    }
}
