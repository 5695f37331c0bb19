//! Records one model call, from its request to the last chunk of its answer.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, Response};
use runpen_agents::{Agent, MAIN_THREAD};
use runpen_dialect::{Conversation, Dialect};
use runpen_files::OsText;
use runpen_proxy::{Body, BodyEnd, Observer, Origin, observe};
use runpen_secrets::{Masker, Secret, is_secret_name, secrets_in_url, token_of};
use runpen_store::{Ending, Event, Gap, GapKind, Hash, Headers, Moment};
use serde_json::Value;
use tokio::task::JoinHandle;

use crate::record::recorder::{Recorder, StepOf};
use crate::traffic::body::{MAX_BODY_LEN, decoded_body};

/// The whole texts are in the request's body.
const MAX_PROMPT_CHARS: usize = 4000;
const MAX_ERROR_CHARS: usize = 300;

pub struct ModelCall {
    pub dialect: Dialect,
    pub thread: String,
    /// Where it is translated.
    pub sent_as: Option<Dialect>,
    /// Less its content-encoding.
    pub body: Bytes,
    pub conversation: Conversation,
    pub prompt: Option<String>,
}

impl ModelCall {
    pub fn recognise(agent: &dyn Agent, head: &Parts, body: &Bytes) -> Option<Self> {
        let body = decoded_body(&head.headers, body).unwrap_or_else(|| body.clone());
        let json = serde_json::from_slice::<Value>(&body).ok();
        let dialect = Dialect::recognise(head.uri.path(), json.as_ref())?;
        let conversation = dialect.read_request_at(head.uri.path(), &json.unwrap_or_default());
        let header = |name: &str| Some(head.headers.get(name)?.to_str().ok()?.to_owned());
        let (thread, prompt) =
            (agent.thread_of(&header, &conversation), agent.prompt_in(&conversation));
        Some(Self { dialect, sent_as: None, thread, body, conversation, prompt })
    }

    /// Its step, for a call that no recording has placed.
    pub fn next_step(&self) -> StepOf {
        let last_turn = self
            .conversation
            .answers()
            .last()
            .map(|turn| (&turn.texts, turn.calls.first().map(|call| &call.id)));
        let place = (self.conversation.answers().count(), last_turn, &self.prompt);
        if self.thread == MAIN_THREAD {
            StepOf::Next(Hash::of(format!("{place:?}").as_bytes()))
        } else {
            StepOf::Side
        }
    }
}

/// A client may hold a key that runpen was never told of.
pub fn learn_credentials(masker: &Masker, head: &Parts) {
    for (name, value) in head
        .headers
        .iter()
        .filter(|(name, _)| is_secret_name(name.as_str()) && *name != "idempotency-key")
    {
        masker.add_named(name.as_str(), &Secret::new(token_of(value.to_str().unwrap_or_default())));
    }
    secrets_in_url(&head.uri.to_string())
        .iter()
        .for_each(|(name, secret)| masker.add_named(name, secret));
}

fn stored(headers: &HeaderMap, masker: &Masker) -> Headers {
    let kept = headers.iter().filter(|(name, _)| !is_secret_name(name.as_str()));
    kept.map(|(name, value)| (name.to_string(), OsText::from_bytes(masker.mask(value.as_bytes()))))
        .collect()
}

/// The answer is recorded when this is dropped, so one that is abandoned is kept too.
pub struct Exchange {
    recorder: Arc<Recorder>,
    number: u32,
    checkpoint: Option<JoinHandle<()>>,
    head: Option<(u16, HeaderMap)>,
    body: Vec<u8>,
    chunks: Vec<(u64, u64)>,
    last_chunk: Instant,
    ending: Ending,
    /// Where its tokens are to be counted.
    pub counted_as: Option<Dialect>,
}

impl Exchange {
    /// Records the request, and starts the checkpoint if it begins a step.
    pub fn begin(
        recorder: &Arc<Recorder>,
        origin: &Origin,
        head: &Parts,
        call: ModelCall,
        step: StepOf,
        answered_by: Option<u32>,
    ) -> Self {
        let masker = &recorder.masker;
        let start =
            |text: &str, chars| masker.mask_text(text).chars().take(chars).collect::<String>();
        let failed = call
            .conversation
            .new_messages()
            .iter()
            .flat_map(|message| &message.results)
            .filter(|result| result.is_error);
        let request = runpen_store::Request {
            failed_calls: failed
                .map(|result| {
                    (masker.mask_text(&result.call_id), start(&result.text, MAX_ERROR_CHARS))
                })
                .collect(),
            exchange: 0,
            step: None,
            thread: masker.mask_text(&call.thread),
            dialect: call.dialect,
            sent_as: call.sent_as,
            url: masker.mask_text(&format!("{origin}{}", head.uri)),
            headers: stored(&head.headers, masker),
            body: Default::default(),
            model: call.conversation.model.map(|model| masker.mask_text(&model)),
            prompt: call.prompt.map(|prompt| start(&prompt, MAX_PROMPT_CHARS)),
            answered_by,
        };
        let (number, begun) = recorder.request(request, step, &call.body);
        Self {
            recorder: recorder.clone(),
            number,
            checkpoint: begun.map(|step| recorder.checkpoint(Moment::Step(step))),
            head: None,
            body: Vec::new(),
            chunks: Vec::new(),
            last_chunk: Instant::now(),
            ending: Ending::ClientLeft,
            counted_as: None,
        }
    }

    pub async fn checkpointed(&mut self) {
        if let Some(checkpoint) = self.checkpoint.take() {
            let _ = checkpoint.await;
        }
    }

    /// Holds the answer back until the checkpoint is taken, then lets it stream.
    pub async fn answer(mut self, response: Response<Body>) -> Response<Body> {
        self.checkpointed().await;
        self.head = Some((response.status().as_u16(), response.headers().clone()));
        response.map(|body| observe(body, self))
    }

    /// The answer will be runpen's own, since the provider's never came.
    pub fn unreachable(mut self, why: String) -> Self {
        self.ending = Ending::Unreachable(self.recorder.masker.mask_text(&why));
        self
    }
}

impl Observer for Exchange {
    fn data(&mut self, bytes: &Bytes) {
        if self.body.len() + bytes.len() > MAX_BODY_LEN {
            let message = format!(
                "only the first {} MiB of answer {} are kept",
                MAX_BODY_LEN >> 20,
                self.number
            );
            return self.recorder.gap(Gap::new(GapKind::Answer, message));
        }
        let since = std::mem::replace(&mut self.last_chunk, Instant::now()).elapsed();
        self.chunks.push((since.as_micros() as u64, bytes.len() as u64));
        self.body.extend_from_slice(bytes);
    }

    fn end(mut self, how: BodyEnd) {
        if self.ending == Ending::ClientLeft {
            self.ending = match how {
                BodyEnd::Complete => Ending::Complete,
                BodyEnd::Broken(why) => Ending::Broken(why),
            };
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let recorder = &self.recorder;
        let (status, headers) = self.head.take().unzip();
        let (headers, wire) =
            (headers.unwrap_or_default(), Bytes::from(std::mem::take(&mut self.body)));
        let decoded = decoded_body(&headers, &wire);
        if let Some(usage) =
            self.counted_as.map(|it| it.read_answer(decoded.as_ref().unwrap_or(&wire)).usage)
        {
            recorder.spend(usage.total_input().saturating_add(usage.output));
        }
        if !matches!(status, Some(200..300)) || matches!(self.ending, Ending::Broken(_)) {
            recorder.exchange_failed(self.number);
        }
        recorder.event(Event::Response(runpen_store::Response {
            exchange: self.number,
            status,
            headers: stored(&headers, &recorder.masker),
            body: recorder.body(decoded.as_ref().unwrap_or(&wire)),
            decoded: decoded.is_some(),
            chunks: recorder.body(&postcard::to_stdvec(&self.chunks).unwrap_or_default()),
            ending: self.ending.clone(),
        }));
    }
}
