//! Sends a fork's model calls in a form that their provider takes, and tries again with less where
//! the provider refuses something that a call can do without.
//!
//! Invariant: all that is left out is recorded as lost. The record has the call as it was before,
//! so that a replay does not depend on today's table of quirks.

use std::sync::Arc;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, Request, Response, StatusCode, header};
use runpen_agents::Agent;
use runpen_proxy::{Body, BodyEnd, Failure, Observer, Origin, Upstream, full, observe};
use runpen_store::Event;
use runpen_translate::{
    Outgoing, ProviderQuirks, REFUSED_REASONING, Refusals, Retries, SettingsBy,
    allow_dropping_thinking, fit_to_new_model,
};

use crate::record::recorder::Recorder;
use crate::traffic::answer_copy::AnswerCopy;
use crate::traffic::body::read_decoded;
use crate::traffic::model_call::ModelCall;
use crate::traffic::translation::{AnswerTranslation, Translation};

const BETA_HEADER: &str = "anthropic-beta";
/// How Anthropic's answer names a thinking block that was dropped from the request.
const DROPPED_THINKING: &[u8] = br#""thinking_dropped""#;

/// One call of a fork, ready for its provider.
pub struct FittedCall {
    head: Parts,
    outgoing: Outgoing,
    settings_by: SettingsBy,
    /// `None` at the agent's own provider.
    answer_translation: Option<AnswerTranslation>,
}

impl FittedCall {
    pub fn for_own_provider(origin: &Origin, head: &Parts, call: &ModelCall) -> Self {
        let model = call.conversation.model.as_deref().unwrap_or_default();
        // The agent's requests suit this host already, so a model's name says nothing of the host.
        let quirks = ProviderQuirks::of("", &origin.host, "");
        let body = serde_json::from_slice(&call.body).unwrap_or_default();
        let mut outgoing = Outgoing::new(call.dialect, body);
        let betas = head.headers.get_all(BETA_HEADER).iter().filter_map(|list| list.to_str().ok());
        outgoing.betas =
            betas.flat_map(|list| list.split(',')).map(|name| name.trim().into()).collect();
        let mut settings_by = SettingsBy::Agent;
        if let Some(old_model) = &call.written_for {
            fit_to_new_model(&mut outgoing, quirks, old_model, model);
            settings_by = SettingsBy::Runpen;
        }
        allow_dropping_thinking(&mut outgoing, quirks, model);
        Self { head: head.clone(), outgoing, settings_by, answer_translation: None }
    }

    pub fn translated(translation: &Translation, call: &ModelCall, agent: &dyn Agent) -> Self {
        let (mut outgoing, answer_translation) = translation.request(call, agent);
        let model = call.conversation.model.as_deref().unwrap_or_default();
        allow_dropping_thinking(&mut outgoing, translation.quirks(), model);
        Self {
            head: translation.request_head(),
            outgoing,
            settings_by: SettingsBy::Runpen,
            answer_translation: Some(answer_translation),
        }
    }

    /// Gives the answer in the agent's dialect. `refusals` is what the run has learnt of the provider.
    pub async fn send(
        mut self,
        upstream: &Upstream,
        origin: &Origin,
        refusals: &Refusals,
        recorder: &Arc<Recorder>,
    ) -> Result<Response<Body>, Failure> {
        refusals.apply(&mut self.outgoing, self.settings_by);
        let mut retries = Retries::default();
        let outcome = self.send_until_accepted(upstream, origin, &mut retries).await;
        for what in &self.outgoing.lost {
            recorder.event_once(Event::Lost { what: recorder.masker.mask_text(what) });
        }
        let mut response = outcome?;
        if response.status().is_success() {
            refusals.learn(retries);
        }
        if self.outgoing.body["thinking"]["block_binding"].is_object() {
            let watch =
                DropWatch { answer: AnswerCopy::new(&response), recorder: recorder.clone() };
            response = response.map(|body| observe(body, watch));
        }
        Ok(match self.answer_translation {
            Some(translation) => translation.apply(response).await,
            None => response,
        })
    }

    /// Each retry has one more adjustment, and there are only so many.
    async fn send_until_accepted(
        &mut self,
        upstream: &Upstream,
        origin: &Origin,
        retries: &mut Retries,
    ) -> Result<Response<Body>, Failure> {
        loop {
            let response = upstream.send(origin, self.request()).await?;
            let status = response.status();
            if !matches!(status, StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY) {
                return Ok(response);
            }
            let (mut head, body) = response.into_parts();
            let error = read_decoded(&head.headers, body).await;
            if !retries.adjust(&mut self.outgoing, self.settings_by, status.as_u16(), &error) {
                head.headers.remove(header::CONTENT_ENCODING);
                head.headers.remove(header::CONTENT_LENGTH);
                return Ok(Response::from_parts(head, full(error)));
            }
            tracing::info!("the provider refused a setting, so the call is sent again without it");
        }
    }

    fn request(&self) -> Request<Body> {
        let mut head = self.head.clone();
        if !self.outgoing.betas.is_empty()
            && let Ok(betas) = HeaderValue::try_from(self.outgoing.betas.join(","))
        {
            head.headers.insert(BETA_HEADER, betas);
        }
        Request::from_parts(head, full(self.outgoing.body.to_string()))
    }
}

/// Records the loss if an answer says that thinking was dropped, however that answer ends.
struct DropWatch {
    answer: AnswerCopy,
    recorder: Arc<Recorder>,
}

impl Observer for DropWatch {
    fn data(&mut self, bytes: &Bytes) {
        self.answer.data(bytes);
    }

    fn end(self, _: BodyEnd) {}
}

impl Drop for DropWatch {
    fn drop(&mut self) {
        if memchr::memmem::find(&self.answer.body(), DROPPED_THINKING).is_some() {
            self.recorder.event_once(Event::Lost { what: REFUSED_REASONING.into() });
        }
    }
}
