//! Puts a parent's history into a fork's model calls, and then lets another source answer them.
//!
//! Invariant: the record has each request with its history put in, and both the request and its
//! answer in the agent's own dialect. So a fork is shown, replayed and forked like any run.

use std::collections::VecDeque;
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use bytes::Bytes;
use http::request::Parts;
use http::{Response, StatusCode, header};
use parking_lot::Mutex;
use runpen_agents::{Agent, MAIN_THREAD};
use runpen_dialect::{Answer, ToolCall, bedrock_path};
use runpen_files::OsText;
use runpen_matching::{
    Belonging, Outlines, Splicer, continued_answer, is_kept_by_provider, restore_kept_history,
};
use runpen_proxy::{Body, full};
use runpen_store::{Event, Gap, GapKind};
use serde_json::Value;

use crate::launch::definition::Launch;
use crate::record::recorder::Recorder;
use crate::traffic::answer_copy::AnswerCopy;
use crate::traffic::bedrock_frames::in_frames;
use crate::traffic::body::response_with;
use crate::traffic::meter::Meter;
use crate::traffic::model_call::ModelCall;
use crate::traffic::model_source::{CallContext, ModelRequest, ModelSource, OtherTraffic};
use crate::traffic::translation::Translation;

const CANNOT_GO_ON: &str = "the agent did not begin as it did in this conversation; to change its provider, use `runpen resume --model PROVIDER/NAME`, or leave the conversation with `--new-session`";
/// The id of the warm-up's answer, and the start of its calls' ids.
const WARM_UP: &str = "runpen_warm_up";
const UNREADABLE: &str = "a fork cannot read this request";
const NOT_FOUND: &str =
    "the program did not start the recorded conversation again, so the model never got its history";
const UNKNOWN_THREAD: &str = "the agent went on with a message thread that the fork has not seen";
const KEPT_ELSEWHERE: &str =
    "the agent's own provider keeps a part of this request's history, so no other can answer it";
const EARLIER_WORK: &str =
    "the history of an earlier task, which the program has done again on this step's files";
/// How many of the newest exchanges a request can name as the one that it follows.
const MAX_KEPT_EXCHANGES: usize = 64;

pub struct SplicedSource {
    inner: Box<dyn ModelSource>,
    splicer: Mutex<Splicer>,
    /// Tool calls that the agent makes first, unknown to the model and the record.
    warm_up: Vec<ToolCall>,
    /// Whether the agent has been told to make the warm-up calls.
    is_warm: AtomicBool,
    /// The exchanges that the agent takes its provider to keep, newest first. Each request has the
    /// agent's own whole history. `None` in the replay of a fork that was stored without outlines,
    /// which passed such requests on as they came.
    kept: Option<Mutex<VecDeque<(Bytes, AnswerCopy)>>>,
    /// Whether the fork goes on from a request that offers no tools, such as one for a title.
    starts_beside_work: bool,
    /// Whether the agent's first prompt follows the history, as in a resumed conversation.
    adds_prompt: bool,
    /// Whether the agent's own notes replace those in the history.
    renews_notes: bool,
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
    let conversation = fork.dialect.read_request(&history);
    let calls = launch.agent.warm_up(&conversation, directory);
    let has_outlines = Outlines::stored_in(&history).is_some();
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
        kept: has_outlines.then(Mutex::default),
        starts_beside_work: has_outlines && conversation.tools.is_empty(),
        adds_prompt: fork.adds_prompt,
        renews_notes: fork.variant.is_some(),
        main_model: OnceLock::new(),
        new_model: fork.model.clone(),
        translation: translation.transpose()?,
    }))
}

#[async_trait]
impl ModelSource for SplicedSource {
    async fn answer(&self, context: CallContext<'_>, mut request: ModelRequest) -> Response<Body> {
        let dialect = request.call.dialect;
        if self.translation.is_some() && !dialect.is_translatable() {
            return fail(context, "a fork cannot translate a call to Bedrock's Converse API");
        }
        let wants_frames = bedrock_path::is_streamed(request.head.uri.path());
        let Ok(mut body @ Value::Object(_)) = serde_json::from_slice(&request.call.body) else {
            return fail(context, UNREADABLE);
        };
        let is_kept = is_kept_by_provider(dialect, &body);
        if let Err(reason) = self.restore_history(context.agent, &mut request, &mut body) {
            return fail(context, reason);
        }
        let lacks_history = continued_answer(&body).is_some()
            || !body["conversation"].is_null() && self.splicer.lock().has_opening();
        if lacks_history && self.translation.is_some() && self.kept.is_some() {
            return fail(context, KEPT_ELSEWHERE);
        }
        let agents_request = request.call.body.clone();
        let response = match self.splice(&context, &mut request, body) {
            Splice::Send => self.inner.answer(context, request).await,
            Splice::WarmUp => self.warm_up_answer(&request.call),
            Splice::Fail(reason) => return fail(context, reason),
        };
        let response = if wants_frames { in_frames(dialect, response) } else { response };
        let Some(kept) = self.kept.as_ref().filter(|_| is_kept) else { return response };
        let (response, answer) = AnswerCopy::attach(response);
        let mut kept = kept.lock();
        kept.push_front((agents_request, answer));
        kept.truncate(MAX_KEPT_EXCHANGES);
        response
    }

    fn agent_ended(&self, recorder: &Recorder) {
        // The user of a resumed conversation may leave before they have typed anything.
        if !self.adds_prompt && !self.splicer.lock().has_opening() {
            recorder.gap(fork_gap(NOT_FOUND));
        }
    }

    fn meter(&self) -> Option<&Meter> {
        self.inner.meter()
    }

    fn other_traffic(&self) -> OtherTraffic<'_> {
        self.inner.other_traffic()
    }
}

fn fork_gap(reason: &str) -> Gap {
    let gap = Gap::new(GapKind::Fork, reason);
    if reason != NOT_FOUND {
        return gap;
    }
    gap.hint("a fork starts the program afresh on that step's files, and its prompt must then be much the same; try an earlier step")
}

fn fail(context: CallContext<'_>, reason: &str) -> Response<Body> {
    context.recorder.gap(fork_gap(reason));
    context.final_error(reason)
}

/// Makes `body` the body of `request`, and reads the call anew.
fn replace_body(agent: &dyn Agent, request: &mut ModelRequest, body: &Value) -> Option<()> {
    request.head.headers.remove(header::CONTENT_ENCODING);
    request.head.headers.remove(header::CONTENT_LENGTH);
    request.call = ModelCall::recognise(agent, &request.head, &body.to_string().into())?;
    request.wire_body = request.call.body.clone();
    Some(())
}

impl SplicedSource {
    /// Gives a request that has only what is new the agent's whole history. No provider has that
    /// history: the agent's own has the spliced one, and another has none.
    fn restore_history(
        &self,
        agent: &dyn Agent,
        request: &mut ModelRequest,
        body: &mut Value,
    ) -> Result<(), &'static str> {
        let Some(kept) = &self.kept else { return Ok(()) };
        if continued_answer(body).is_none() && body["thread"].is_null() {
            return Ok(());
        }
        let kept = kept.lock();
        let earlier = kept.iter().map(|(request, answer)| {
            (answer.body(), || serde_json::from_slice(request).unwrap_or_default())
        });
        restore_kept_history(body, earlier);
        if body["thread"].is_object() {
            return Err(UNKNOWN_THREAD);
        }
        replace_body(agent, request, body).ok_or(UNREADABLE)
    }

    /// Puts the history and the fork's model into `request`, whose JSON is `body`.
    fn splice(
        &self,
        context: &CallContext<'_>,
        request: &mut ModelRequest,
        mut body: Value,
    ) -> Splice {
        let call = &request.call;
        let mut splicer = self.splicer.lock();
        // The user may have had the agent resume another conversation, from its own files.
        let brings_history = self.adds_prompt
            && !self.is_warm.load(Ordering::Relaxed)
            && call.conversation.answers().next().is_some();
        let is_searching = call.thread == MAIN_THREAD && !splicer.has_opening() && !brings_history;
        match is_searching.then(|| splicer.belonging(call.dialect, &body)) {
            Some(Belonging::Forked) => {
                if !self.warm_up.is_empty() && !self.is_warm.swap(true, Ordering::Relaxed) {
                    return Splice::WarmUp;
                }
                // The warm-up is one message with the calls, and one with their results.
                let hidden = if self.warm_up.is_empty() { 0 } else { 2 };
                if let Err(reason) = splicer.learn_opening(call.dialect, &mut body, hidden) {
                    return Splice::Fail(if self.adds_prompt { CANNOT_GO_ON } else { reason });
                }
                if self.renews_notes {
                    splicer.renew_notes(&mut body);
                }
                if self.adds_prompt {
                    splicer.add_openings_prompt(&mut body);
                }
                self.main_model.get_or_init(|| call.conversation.model.clone());
            }
            // With tools and no history, the model would do earlier work again on the later files.
            Some(Belonging::Unknown) if !call.conversation.tools.is_empty() => {
                return Splice::Fail(NOT_FOUND);
            }
            Some(Belonging::Other) if !call.conversation.tools.is_empty() => {
                context.recorder.event_once(Event::Lost { what: EARLIER_WORK.into() });
            }
            Some(Belonging::Unknown | Belonging::Other) | None => {}
        }
        splicer.splice(&call.thread, &mut body);
        // The provider has never heard of the warm-up's answer.
        if let Some(id) = body.pointer_mut("/diagnostics/previous_message_id")
            && id.as_str().is_some_and(|id| id.ends_with(WARM_UP))
        {
            *id = Value::Null;
        }
        let written_for = self.replace_model(call, &mut request.head, &mut body);
        let thread = call.thread.clone();
        if replace_body(context.agent, request, &body).is_none() {
            return Splice::Fail(UNREADABLE);
        }
        request.call.thread = thread;
        request.call.written_for = written_for;
        if let Some(translation) = &self.translation {
            request.origin = translation.readdress(&mut request.head, &mut request.call);
        }
        Splice::Send
    }

    /// Asks for the fork's model wherever the agent asks for its main one: in the body, or in the
    /// path. Gives the agent's model if that is another.
    fn replace_model(
        &self,
        call: &ModelCall,
        head: &mut Parts,
        body: &mut Value,
    ) -> Option<String> {
        let old = call.conversation.model.as_ref()?;
        let new = self.new_model.as_ref().filter(|new| *new != old)?;
        let is_work = call.thread == MAIN_THREAD && !call.conversation.tools.is_empty();
        let is_main_model = self.main_model.get() == Some(&call.conversation.model);
        if !(is_main_model || self.starts_beside_work && is_work) {
            return None;
        }
        if let Some(model) = body.get_mut("model") {
            *model = new.as_str().into();
        }
        let uri = head.uri.to_string();
        let uri = match bedrock_path::with_model(head.uri.path(), new) {
            Some(path) => uri.replacen(head.uri.path(), &path, 1),
            None => uri.replace(&format!("s/{old}"), &format!("s/{new}")),
        };
        if let Ok(uri) = uri.parse() {
            head.uri = uri;
        }
        Some(old.clone())
    }

    fn warm_up_answer(&self, call: &ModelCall) -> Response<Body> {
        let answer = Answer { calls: self.warm_up.clone(), ..Answer::default() };
        let model = call.conversation.model.as_deref().unwrap_or_default();
        let stream = call.dialect.write_stream(&answer, WARM_UP, model).concat();
        response_with(StatusCode::OK, "text/event-stream", full(stream))
    }
}
