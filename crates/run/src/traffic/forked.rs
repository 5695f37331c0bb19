//! What happens to a fork's model calls before they are recorded: the warm-up, the history, the model.
//!
//! Invariant: the record has each request with its history put in, and it and its answer in the
//! agent's own dialect. So a fork is shown, replayed and forked like any run.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use http::request::Parts;
use http::{HeaderValue, Response, header};
use runpen_agents::{Agent, MAIN_THREAD, ProviderKey};
use runpen_dialect::{Answer, ToolCall};
use runpen_proxy::{Body, Origin, full};
use runpen_replay::Splicer;
use runpen_store::{Fork, Launch, Objects};
use serde_json::Value;

use super::Catalogues;
use super::elsewhere::Elsewhere;
use super::exchange::ModelCall;
use crate::recorder::Recorder;
use crate::{Limits, lock};

const WARM_UP: &str = "runpen_warm_up";

pub struct Forked {
    fork: Fork,
    splicer: Mutex<Splicer>,
    /// Calls that the agent makes first, unknown to the model and the record.
    warm_up: Vec<ToolCall>,
    is_warm: AtomicBool,
    /// The one that the agent means for the conversation itself.
    main_model: OnceLock<Option<String>>,
    pub(super) elsewhere: Option<Elsewhere>,
    /// The parent's, where its provider is not asked.
    pub(super) catalogues: Option<Catalogues>,
    limits: Limits,
}

pub(super) enum Next {
    Send(Origin),
    Reply(Response<Body>),
    Fail(&'static str),
}

impl Forked {
    /// `None` unless the launch is a fork's.
    pub fn of(launch: &Launch, objects: &Objects) -> io::Result<Option<Self>> {
        let Some(fork) = launch.fork.clone() else { return Ok(None) };
        let history: Value = serde_json::from_slice(&objects.get(fork.history)?)?;
        let calls = runpen_agents::by_name(&launch.agent).map(|it| {
            it.warm_up(
                &fork.dialect.read_request(&history),
                fork.directory.as_ref().map(|it| it.path()),
            )
        });
        let numbered =
            |(number, (name, input))| ToolCall { id: format!("{WARM_UP}_{number}"), name, input };
        Ok(Some(Self {
            splicer: Splicer::new(fork.dialect, history, fork.marker.clone()).into(),
            warm_up: calls.into_iter().flatten().enumerate().map(numbered).collect(),
            is_warm: false.into(),
            main_model: OnceLock::new(),
            elsewhere: fork.destination.clone().map(Elsewhere::new).transpose()?,
            catalogues: None,
            limits: Limits::default(),
            fork,
        }))
    }

    pub fn live(
        mut self,
        key: Option<ProviderKey>,
        limits: Limits,
        catalogues: Catalogues,
    ) -> Self {
        if let Some(elsewhere) = &mut self.elsewhere {
            (elsewhere.key, self.catalogues) =
                (key.map(|it| (it.placeholder, it.header)), Some(catalogues));
        }
        Self { limits, ..self }
    }

    /// Makes `call` and `head` what is to be sent.
    pub(super) fn prepare(
        &self,
        agent: &dyn Agent,
        origin: &Origin,
        head: &mut Parts,
        call: &mut ModelCall,
    ) -> Next {
        let Ok(mut body @ Value::Object(_)) = serde_json::from_slice::<Value>(&call.body) else {
            return Next::Fail("a fork cannot read this request");
        };
        let mut splicer = lock(&self.splicer);
        if call.thread == MAIN_THREAD && !splicer.has_opening() {
            if !self.warm_up.is_empty() && !self.is_warm.swap(true, Ordering::Relaxed) {
                return Next::Reply(self.warming_answer(call));
            }
            let hidden = if self.warm_up.is_empty() { 0 } else { 2 };
            if let Err(why) = splicer.learn_opening(call.dialect, &mut body, hidden) {
                return Next::Fail(why);
            }
            self.main_model.get_or_init(|| call.conversation.model.clone());
        }
        splicer.splice(&call.thread, &mut body);
        if let Some(id) = body.pointer_mut("/diagnostics/previous_message_id") {
            id.as_str().is_some_and(|it| it.ends_with(WARM_UP)).then(|| id.take());
        }
        let is_main_model = self.main_model.get() == Some(&call.conversation.model);
        if let Some((old, new)) =
            call.conversation.model.as_ref().zip(self.fork.model.as_ref()).filter(|_| is_main_model)
        {
            body.get_mut("model").into_iter().for_each(|it| *it = new.as_str().into());
            head.uri = head
                .uri
                .to_string()
                .replace(&format!("s/{old}"), &format!("s/{new}"))
                .parse()
                .unwrap_or(head.uri.clone());
        }
        [header::CONTENT_ENCODING, header::CONTENT_LENGTH]
            .iter()
            .for_each(|name| drop(head.headers.remove(name)));
        let Some(spliced) = ModelCall::recognise(agent, head, &body.to_string().into()) else {
            return Next::Fail("a fork cannot read this request");
        };
        *call = ModelCall { thread: std::mem::take(&mut call.thread), ..spliced };
        Next::Send(
            self.elsewhere.as_ref().map_or_else(|| origin.clone(), |it| it.address(head, call)),
        )
    }

    fn warming_answer(&self, call: &ModelCall) -> Response<Body> {
        let answer = Answer { calls: self.warm_up.clone(), ..Answer::default() };
        let model = call.conversation.model.as_deref().unwrap_or_default();
        let mut response =
            Response::new(full(call.dialect.write_stream(&answer, WARM_UP, model).concat()));
        response
            .headers_mut()
            .insert(header::CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
        response
    }

    /// The limit that this call would pass.
    pub(super) fn limit_reached(&self, call: &ModelCall, recorder: &Recorder) -> Option<String> {
        let steps = self
            .limits
            .steps
            .filter(|it| recorder.step_for(&call.next_step()).is_some_and(|step| step > *it));
        let tokens = self.limits.tokens.filter(|it| recorder.tokens() >= *it);
        steps
            .map(|it| format!("--max-steps {it}"))
            .or(tokens.map(|it| format!("--max-tokens {it}")))
    }

    pub(super) fn counts_tokens(&self) -> bool {
        self.limits.tokens.is_some()
    }
}
