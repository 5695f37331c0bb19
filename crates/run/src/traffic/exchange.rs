//! Records one model call, from its request to the last chunk of its answer.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, Response};
use runpen_cost::Reply;
use runpen_dialect::{Dialect, event_stream};
use runpen_files::OsText;
use runpen_proxy::{Body, BodyEnd, Failure, Observer, Origin, Refusal, observe};
use runpen_secrets::{Masker, Secret, is_secret_name, secrets_in_url, token_of};
use runpen_store::{Ending, Event, Gap, GapKind, Headers, UnreachableCause};
use tokio::task::JoinHandle;

use crate::record::recorder::{Recorder, StepOf};
use crate::traffic::body::{MAX_BODY_LEN, answer_limit, decoded_answer};
use crate::traffic::meter::Ticket;
use crate::traffic::model_call::ModelCall;

/// An event has only the start of a tool's error. The request's body has it whole.
const MAX_ERROR_CHARS: usize = 300;

/// Masks each credential in a request from now on. A client may hold a key that runpen was never
/// told of.
pub fn learn_credentials(masker: &Masker, head: &Parts) {
    for (name, value) in &head.headers {
        if is_secret_name(name.as_str()) && name != "idempotency-key" {
            let token = token_of(value.to_str().unwrap_or_default());
            masker.add_named(name.as_str(), &Secret::new(token));
        }
    }
    for (name, secret) in &secrets_in_url(&head.uri.to_string()) {
        masker.add_named(name, secret);
    }
}

/// The headers as a record keeps them: none with a secret's name, and the others masked.
fn stored_headers(headers: &HeaderMap, masker: &Masker) -> Headers {
    let kept = headers.iter().filter(|(name, _)| !is_secret_name(name.as_str()));
    kept.map(|(name, value)| (name.to_string(), OsText::from_bytes(masker.mask(value.as_bytes()))))
        .collect()
}

/// A model call that is being recorded. The answer is written when this is dropped, so an answer
/// that the client abandons is kept too.
pub struct Exchange {
    recorder: Arc<Recorder>,
    number: u32,
    /// The checkpoint of the step that the call begins, until it has been waited for.
    checkpoint: Option<JoinHandle<()>>,
    /// The answer's status, once there is an answer.
    status: Option<u16>,
    headers: HeaderMap,
    wire_body: Vec<u8>,
    /// For each chunk of the answer, the microseconds since the chunk before, and its length.
    chunks: Vec<(u64, u64)>,
    last_chunk_at: Instant,
    ending: Ending,
    unreachable_cause: Option<UnreachableCause>,
    dialect: Dialect,
    /// `None` unless the call goes to a provider.
    pub ticket: Option<Ticket>,
}

impl Exchange {
    /// Records the request, and starts the checkpoint if it begins a step. In a replay,
    /// `answered_by` is the number of the recorded exchange that has the answer.
    pub fn begin(
        recorder: &Arc<Recorder>,
        origin: &Origin,
        head: &Parts,
        call: ModelCall,
        step: StepOf,
        answered_by: Option<u32>,
    ) -> Self {
        let masker = &recorder.masker;
        let masked_start =
            |text: &str, chars| masker.mask_text(text).chars().take(chars).collect::<String>();
        let failed_results = call
            .conversation
            .new_messages()
            .iter()
            .flat_map(|message| &message.results)
            .filter(|result| result.is_error);
        let request = runpen_store::Request {
            failed_calls: failed_results
                .map(|result| {
                    (masker.mask_text(&result.call_id), masked_start(&result.text, MAX_ERROR_CHARS))
                })
                .collect(),
            exchange: 0,
            step: None,
            thread: masker.mask_text(&call.thread),
            dialect: call.dialect,
            sent_as: call.sent_as,
            url: masker.mask_text(&format!("{origin}{}", head.uri)),
            headers: stored_headers(&head.headers, masker),
            body: Default::default(),
            model: call.conversation.model.map(|model| masker.mask_text(&model)),
            prompt: call
                .prompt
                .map(|prompt| masked_start(&prompt, runpen_store::Request::MAX_PROMPT_CHARS)),
            answered_by,
        };
        let (number, begun_step) = recorder.request(request, step, &call.body);
        Self {
            recorder: recorder.clone(),
            number,
            checkpoint: begun_step.map(|step| recorder.begin_step(step)),
            status: None,
            headers: HeaderMap::new(),
            wire_body: Vec::new(),
            chunks: Vec::new(),
            last_chunk_at: Instant::now(),
            ending: Ending::ClientLeft,
            unreachable_cause: None,
            dialect: call.dialect,
            ticket: None,
        }
    }

    pub async fn wait_for_checkpoint(&mut self) {
        if let Some(checkpoint) = self.checkpoint.take() {
            let _ = checkpoint.await;
        }
    }

    /// Holds the answer back until the checkpoint is taken, then lets it stream.
    pub async fn answer(mut self, response: Response<Body>) -> Response<Body> {
        self.wait_for_checkpoint().await;
        self.status = Some(response.status().as_u16());
        self.headers = response.headers().clone();
        response.map(|body| observe(body, self))
    }

    /// Notes that the record has only the first `kept` bytes of the answer.
    fn note_cut(&self, kept: usize) {
        let message =
            format!("only the first {} MiB of answer {} are kept", kept >> 20, self.number);
        self.recorder.gap(Gap::new(GapKind::Answer, message));
    }

    /// Notes that the provider was not reached, so that the answer will be runpen's own.
    pub fn unreachable(mut self, failure: &Failure) -> Self {
        let masker = &self.recorder.masker;
        self.ending = Ending::Unreachable(masker.mask_text(&failure.to_string()));
        self.unreachable_cause = Some(match failure {
            Failure::Refused(Refusal { hint: None, .. }) => UnreachableCause::LinkLocal,
            Failure::Refused(Refusal { address, .. }) => {
                UnreachableCause::Refused { address: masker.mask_text(address) }
            }
            Failure::NoGateway(_) => UnreachableCause::NoGateway,
            Failure::NoCredential(_) => UnreachableCause::NoCredential,
            Failure::UntrustedCertificate { .. } => UnreachableCause::UntrustedCertificate,
            Failure::Unreachable { .. } | Failure::Offline => UnreachableCause::Network,
        });
        self
    }
}

impl Observer for Exchange {
    fn data(&mut self, bytes: &Bytes) {
        let room = MAX_BODY_LEN - self.wire_body.len();
        if bytes.len() > room {
            self.note_cut(MAX_BODY_LEN);
        }
        if room == 0 {
            return;
        }
        let bytes = &bytes[..bytes.len().min(room)];
        let delay = std::mem::replace(&mut self.last_chunk_at, Instant::now()).elapsed();
        self.chunks.push((delay.as_micros() as u64, bytes.len() as u64));
        self.wire_body.extend_from_slice(bytes);
    }

    fn end(mut self, end: BodyEnd) {
        if self.ending == Ending::ClientLeft {
            self.ending = match end {
                BodyEnd::Complete => Ending::Complete,
                BodyEnd::Broken(reason) => Ending::Broken(reason),
            };
        }
        // The end of a provider's good answer is sent first. The runtime has one thread, so this task
        // still comes before whatever the agent does next.
        let is_good = self.ending == Ending::Complete && self.status == Some(200);
        if is_good && self.ticket.is_some() {
            tokio::spawn(async move { drop(self) });
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let recorder = &self.recorder;
        let wire_body = Bytes::from(std::mem::take(&mut self.wire_body));
        let decoded = decoded_answer(&self.headers, &wire_body);
        let body = decoded.as_ref().unwrap_or(&wire_body);
        if body.len() == answer_limit(wire_body.len()) && body.len() != wire_body.len() {
            self.note_cut(body.len());
        }
        if let Some(ticket) = self.ticket.take() {
            let reading = self.dialect.read_reply(body);
            ticket.settle(recorder, &Reply::of(self.status, &self.ending, &reading));
        }
        if !matches!(self.status, Some(200..300)) || matches!(self.ending, Ending::Broken(_)) {
            recorder.exchange_failed(self.number);
        }
        // In Bedrock's frames a secret may be in base64, and a placeholder would break the checksums.
        let masked = event_stream::is_framed(body)
            .then(|| event_stream::change_text(body, |text| recorder.masker.mask(text).into()));
        recorder.event(Event::Response(runpen_store::Response {
            exchange: self.number,
            status: self.status,
            headers: stored_headers(&self.headers, &recorder.masker),
            body: recorder.body(masked.as_deref().unwrap_or(body)),
            decoded: decoded.is_some(),
            chunks: recorder.body(&postcard::to_stdvec(&self.chunks).unwrap_or_default()),
            ending: self.ending.clone(),
            unreachable_cause: self.unreachable_cause.take(),
        }));
    }
}
