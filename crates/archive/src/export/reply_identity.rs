//! Reads the id that a provider gave its reply, and the model that it says has answered.

use runpen_dialect::{SseDecoder, event_stream};
use runpen_timeline::{Exchange, Timeline};
use serde_json::Value;

#[derive(Debug, Default, PartialEq)]
pub struct ReplyIdentity {
    pub id: Option<String>,
    pub model: Option<String>,
}

impl ReplyIdentity {
    pub fn of(run: &Timeline, exchange: &Exchange) -> Self {
        let response = exchange.response.as_ref().filter(|_| exchange.succeeded());
        let body = response.and_then(|response| run.record.body(response.body).ok());
        Self::in_body(&event_stream::to_text(&body.unwrap_or_default())).unwrap_or_default()
    }

    fn in_body(body: &[u8]) -> Option<Self> {
        match serde_json::from_slice(body) {
            Ok(Value::Array(events)) => events.iter().find_map(Self::in_event),
            Ok(whole) => Self::in_event(&whole),
            Err(_) => {
                // A stream names itself at its start, so the rest is not parsed.
                let mut decoder = SseDecoder::default();
                let mut events = body.chunks(4096).flat_map(|chunk| decoder.push(chunk));
                events.find_map(|event| Self::in_event(&event))
            }
        }
    }

    fn in_event(event: &Value) -> Option<Self> {
        [&event["message"], &event["response"], event].into_iter().find_map(|reply| {
            let text = |keys: [&str; 2]| {
                let mut texts = keys.into_iter().filter_map(|key| reply[key].as_str());
                texts.find(|text| !text.is_empty()).map(str::to_owned)
            };
            let id = text(["id", "responseId"])?;
            Some(Self { id: Some(id), model: text(["model", "modelVersion"]) })
        })
    }
}

#[test]
fn a_reply_is_identified_whole_or_streamed() {
    use runpen_dialect::{Answer, Dialect};

    let answer = Answer { text: "Done.".into(), ..Answer::default() };
    for dialect in [Dialect::Messages, Dialect::Chat, Dialect::Responses, Dialect::Gemini] {
        let whole = dialect.write_whole(&answer, "seven", "large");
        for body in [whole, dialect.write_stream(&answer, "seven", "large").concat()] {
            let identity = ReplyIdentity::in_body(body.as_bytes()).unwrap();
            assert!(identity.id.unwrap().ends_with("seven"), "{body}");
            assert_eq!(identity.model.as_deref(), Some("large"), "{body}");
        }
    }
    assert_eq!(ReplyIdentity::in_body(b"<html>"), None);
}
