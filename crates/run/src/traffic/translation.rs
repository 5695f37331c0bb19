//! Sends a fork's model calls to another provider, translated both ways.
//!
//! Invariant: none of the agent's own headers goes there.

use std::io;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, Request, Response, StatusCode, Uri, header};
use runpen_dialect::Dialect;
use runpen_proxy::{Body, Origin, Rewriter, full, read_whole, rewrite};
use runpen_store::{Destination, Event};
use runpen_translate::{ReplyTranslator, Translated, Translator, translate_error};

use crate::record::recorder::Recorder;
use crate::traffic::body::{MAX_BODY_LEN, decoded_body, header_text};
use crate::traffic::exchange::ModelCall;

pub struct Translation {
    destination: Destination,
    origin: Origin,
    target: Uri,
    translator: Translator,
    /// Its placeholder, and its header if that is not the dialect's own.
    pub key: Option<(String, Option<String>)>,
}

/// How an answer gets back to the agent.
pub struct Back {
    dialect: Dialect,
    reply: ReplyTranslator,
}

impl Translation {
    pub fn new(destination: Destination) -> io::Result<Self> {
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
        let target = url.path_and_query().cloned().ok_or_else(unusable)?.into();
        Ok(Self { destination, origin, target, translator, key: None })
    }

    /// Has the record name the real destination, whose origin it gives.
    pub fn address(&self, head: &mut Parts, call: &mut ModelCall) -> Origin {
        head.uri = self.target.clone();
        (call.sent_as, call.conversation.model) =
            (Some(self.destination.dialect), Some(self.destination.model.clone()));
        self.origin.clone()
    }

    pub fn request(&self, call: &ModelCall, recorder: &Recorder) -> (Request<Body>, Back) {
        let (body, id) = (
            serde_json::from_slice(&call.body).unwrap_or_default(),
            format!("{:08x}", fastrand::u32(..)),
        );
        let Translated { body, lost, reply } =
            self.translator.request(call.dialect, call.conversation.streamed, &body, &id);
        lost.into_iter()
            .for_each(|it| recorder.once(Event::Lost { what: recorder.masker.mask_text(&it) }));
        let mut request = Request::post(self.target.clone())
            .header(header::CONTENT_TYPE, "application/json")
            .header(header::ACCEPT, "text/event-stream")
            .header(header::ACCEPT_ENCODING, "identity")
            .header(header::USER_AGENT, concat!("runpen/", env!("CARGO_PKG_VERSION")));
        let usual = match self.destination.dialect {
            Dialect::Messages => {
                request = request.header("anthropic-version", "2023-06-01");
                "x-api-key"
            }
            Dialect::Gemini => "x-goog-api-key",
            Dialect::Chat | Dialect::Responses => "authorization",
        };
        if let Some((placeholder, name)) = &self.key {
            let name = name.as_deref().unwrap_or(usual);
            request = request.header(
                name,
                format!("{}{placeholder}", if name == "authorization" { "Bearer " } else { "" }),
            );
        }
        (
            request.body(full(body.to_string())).unwrap_or_else(|_| Request::new(full(""))),
            Back { dialect: call.dialect, reply },
        )
    }
}

impl Back {
    pub async fn response(self, response: Response<Body>) -> Response<Body> {
        let (head, mut body) = response.into_parts();
        let is_passing = head.status.is_success() && self.reply.is_streamed();
        if !is_passing || !matches!(header_text(&head.headers, "content-encoding"), "" | "identity")
        {
            let bytes = read_whole(body, MAX_BODY_LEN).await.unwrap_or_default();
            let bytes = decoded_body(&head.headers, &bytes).unwrap_or(bytes);
            if !is_passing {
                let mut response = self.whole(head.status, &bytes);
                let waits = head
                    .headers
                    .iter()
                    .filter(|(name, _)| name.as_str().starts_with("retry-after"));
                response
                    .headers_mut()
                    .extend(waits.map(|(name, value)| (name.clone(), value.clone())));
                return response;
            }
            body = full(bytes);
        }
        reply(StatusCode::OK, "text/event-stream", rewrite(body, self))
    }

    fn whole(mut self, status: StatusCode, bytes: &[u8]) -> Response<Body> {
        let (status, text) = match status.is_success() {
            true => {
                self.reply.push(bytes);
                let (text, is_error) = self.reply.finish();
                (if is_error { StatusCode::BAD_GATEWAY } else { StatusCode::OK }, text)
            }
            false => (status, translate_error(self.dialect, status.as_u16(), bytes)),
        };
        reply(status, "application/json", full(text))
    }
}

fn reply(status: StatusCode, content_type: &'static str, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

impl Rewriter for Back {
    fn data(&mut self, bytes: &Bytes) -> Bytes {
        self.reply.push(bytes).into()
    }

    fn end(self) -> Bytes {
        self.reply.finish().0.into()
    }
}
