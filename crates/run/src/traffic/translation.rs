//! Sends a fork's model calls to another provider, translated both ways.
//!
//! Invariant: none of the agent's own headers goes to that provider.

use std::io;

use bytes::Bytes;
use http::request::{Builder, Parts};
use http::{HeaderMap, Request, Response, StatusCode, Uri, header};
use runpen_dialect::Dialect;
use runpen_proxy::{Body, Origin, Rewriter, full, read_whole, rewrite};
use runpen_store::{Destination, Event};
use runpen_translate::{ReplyTranslator, Translated, Translator, translate_error};

use crate::record::recorder::Recorder;
use crate::traffic::body::{MAX_BODY_LEN, decoded_body, header_text, response_with};
use crate::traffic::model_call::ModelCall;

/// The way to another provider than the agent's own.
pub struct Translation {
    destination: Destination,
    origin: Origin,
    /// The path and query at which the provider takes model calls.
    path: Uri,
    translator: Translator,
    key: Option<KeyPlaceholder>,
}

/// What a request carries in place of the provider's API key, until the proxy swaps it.
pub struct KeyPlaceholder {
    pub placeholder: String,
    /// The header that the key goes in, if that is not the dialect's own.
    pub header: Option<String>,
}

/// Translates the answer to one call back into the agent's dialect.
pub struct AnswerTranslation {
    dialect: Dialect,
    translator: ReplyTranslator,
}

impl Translation {
    pub fn new(destination: Destination, key: Option<KeyPlaceholder>) -> io::Result<Self> {
        let unusable = || io::Error::other(format!("`{}` is not a URL", destination.url));
        let origin = Origin::of_url(&destination.url).ok_or_else(unusable)?;
        let translator = Translator::new(
            destination.dialect,
            &destination.model,
            destination.max_tokens,
            origin.host == "api.openai.com",
        );
        let url: Uri =
            format!("{}{}", destination.url, translator.path()).parse().map_err(|_| unusable())?;
        let path = url.path_and_query().cloned().ok_or_else(unusable)?.into();
        Ok(Self { destination, origin, path, translator, key })
    }

    /// Makes `head` and `call` name the real destination, for the record. Returns its origin.
    pub fn readdress(&self, head: &mut Parts, call: &mut ModelCall) -> Origin {
        head.uri = self.path.clone();
        call.sent_as = Some(self.destination.dialect);
        call.conversation.model = Some(self.destination.model.clone());
        self.origin.clone()
    }

    /// Translates `call`, and records what the provider's dialect cannot express.
    pub fn request(
        &self,
        call: &ModelCall,
        recorder: &Recorder,
    ) -> (Request<Body>, AnswerTranslation) {
        let body = serde_json::from_slice(&call.body).unwrap_or_default();
        let id = format!("{:08x}", fastrand::u32(..));
        let Translated { body, lost, reply } =
            self.translator.request(call.dialect, call.conversation.streamed, &body, &id);
        for feature in lost {
            recorder.event_once(Event::Lost { what: recorder.masker.mask_text(&feature) });
        }
        let request = self.request_head().body(full(body.to_string()));
        let request = request.unwrap_or_else(|_| Request::new(full("")));
        (request, AnswerTranslation { dialect: call.dialect, translator: reply })
    }

    fn request_head(&self) -> Builder {
        let dialect = self.destination.dialect;
        let mut head = Request::post(self.path.clone())
            .header(header::CONTENT_TYPE, "application/json")
            .header(header::ACCEPT, "text/event-stream")
            .header(header::ACCEPT_ENCODING, "identity")
            .header(header::USER_AGENT, concat!("runpen/", env!("CARGO_PKG_VERSION")));
        if dialect == Dialect::Messages {
            head = head.header("anthropic-version", "2023-06-01");
        }
        if let Some(key) = &self.key {
            let name = key.header.as_deref().unwrap_or(usual_key_header(dialect));
            let scheme = if name == "authorization" { "Bearer " } else { "" };
            head = head.header(name, format!("{scheme}{}", key.placeholder));
        }
        head
    }
}

fn usual_key_header(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Messages => "x-api-key",
        Dialect::Gemini => "x-goog-api-key",
        Dialect::Chat | Dialect::Responses => "authorization",
    }
}

impl AnswerTranslation {
    /// Translates the provider's response, as a stream if it succeeded and the agent asked for one.
    pub async fn apply(self, response: Response<Body>) -> Response<Body> {
        let (head, mut body) = response.into_parts();
        if !head.status.is_success() || !self.translator.is_streamed() {
            let bytes = read_decoded(&head.headers, body).await;
            let mut response = self.translate_whole(head.status, &bytes);
            for (name, value) in &head.headers {
                if name.as_str().starts_with("retry-after") {
                    response.headers_mut().append(name, value.clone());
                }
            }
            return response;
        }
        if !matches!(header_text(&head.headers, "content-encoding"), "" | "identity") {
            body = full(read_decoded(&head.headers, body).await);
        }
        response_with(StatusCode::OK, "text/event-stream", rewrite(body, self))
    }

    fn translate_whole(mut self, status: StatusCode, bytes: &[u8]) -> Response<Body> {
        if !status.is_success() {
            let text = translate_error(self.dialect, status.as_u16(), bytes);
            return response_with(status, "application/json", full(text));
        }
        self.translator.push(bytes);
        let (text, is_error) = self.translator.finish();
        let status = if is_error { StatusCode::BAD_GATEWAY } else { StatusCode::OK };
        response_with(status, "application/json", full(text))
    }
}

/// Reads a whole body, and removes its content-encoding if that can be done.
async fn read_decoded(headers: &HeaderMap, body: Body) -> Bytes {
    let bytes = read_whole(body, MAX_BODY_LEN).await.unwrap_or_default();
    decoded_body(headers, &bytes).unwrap_or(bytes)
}

impl Rewriter for AnswerTranslation {
    fn data(&mut self, bytes: &Bytes) -> Bytes {
        self.translator.push(bytes).into()
    }

    fn end(self) -> Bytes {
        self.translator.finish().0.into()
    }
}
