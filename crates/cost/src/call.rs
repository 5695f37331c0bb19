//! What pricing needs to know of a model call and of its reply, be they live or stored.

use jiff::Timestamp;
use runpen_dialect::{Answer, BodyForm, Dialect, Reading};
use runpen_store::Ending;

use crate::providers::is_subscription_url;

/// About how many bytes of English, code or JSON make a token.
const BYTES_PER_TOKEN: u64 = 4;
/// A text this long with no space is an image, a document or a signature, which has about a thousand tokens.
const MAX_UNSPACED_LEN: usize = 4096;
/// A longer name of a model is cut, since it goes into the run's summary.
const MAX_MODEL_CHARS: usize = 200;

#[derive(Clone, Debug)]
pub struct Call {
    pub url: String,
    pub model: Option<String>,
    /// The agent's thread that makes the call, such as the main one or a sub-agent's.
    pub thread: String,
    /// The dialect in which the provider gets the call.
    pub dialect: Dialect,
    pub is_subscription: bool,
    /// In microseconds since the Unix epoch.
    pub at_us: u64,
}

impl Call {
    /// A call that is made now, on no thread of note.
    pub fn new(url: &str, model: Option<&str>, dialect: Dialect) -> Self {
        Self {
            url: url.into(),
            model: model.map(|model| model.chars().take(MAX_MODEL_CHARS).collect()),
            thread: String::new(),
            dialect,
            is_subscription: is_subscription_url(url),
            at_us: Timestamp::now().as_microsecond().max(0) as u64,
        }
    }

    /// Takes note of one of the request's headers. Claude's subscriptions use the API's own URL, and
    /// differ only by a header.
    pub fn note_header(&mut self, name: &str, value: &[u8]) {
        let is_for_login = |beta: &[u8]| beta.trim_ascii().starts_with(b"oauth-");
        self.is_subscription |=
            name == "anthropic-beta" && value.split(|byte| *byte == b',').any(is_for_login);
    }

    pub(crate) fn timestamp(&self) -> Timestamp {
        timestamp(self.at_us)
    }
}

pub fn timestamp(micros: u64) -> Timestamp {
    Timestamp::from_microsecond(micros as i64).unwrap_or_default()
}

/// What came back for a call.
pub struct Reply<'a> {
    /// `None` if the client left before any reply.
    pub status: Option<u16>,
    pub ending: &'a Ending,
    pub answer: &'a Answer,
    pub form: BodyForm,
    /// Whether the reply says why the model stopped.
    pub has_stop: bool,
    /// The part of the tokens written to the cache that stays there for an hour.
    pub hour_cache_write: u64,
    pub service_tier: Option<&'a str>,
}

impl<'a> Reply<'a> {
    pub fn of(status: Option<u16>, ending: &'a Ending, reading: &'a Reading) -> Self {
        Self {
            status,
            ending,
            answer: &reading.answer,
            form: reading.form,
            has_stop: reading.stop.is_some(),
            hour_cache_write: reading.hour_cache_write,
            service_tier: reading.service_tier.as_deref(),
        }
    }

    /// Whether the model has been at work, and so the provider charges for the call. It does so even
    /// if the client has not waited for the answer.
    pub fn is_billed(&self) -> bool {
        let is_only_error = self.answer.error.is_some()
            && self.answer.usage.total_input() == 0
            && self.estimate_output_tokens() == 0;
        matches!(self.status, None | Some(200..300))
            && !matches!(self.ending, Ending::Unreachable(_))
            && !is_only_error
    }

    /// Whether the reply ended before the provider's last count of its tokens.
    pub(crate) fn is_cut_short(&self) -> bool {
        !self.has_stop && (*self.ending != Ending::Complete || self.form == BodyForm::Stream)
    }

    pub(crate) fn estimate_output_tokens(&self) -> u64 {
        let Answer { text, reasoning, calls, .. } = self.answer;
        let calls_len: usize = calls.iter().map(|call| call.input.to_string().len()).sum();
        ((text.len() + reasoning.len() + calls_len) as u64).div_ceil(BYTES_PER_TOKEN)
    }
}

/// About how many tokens a request has, going by the length of its JSON.
pub fn estimate_input_tokens(body: &[u8]) -> u64 {
    let counted_len = |text: &[u8]| {
        let is_encoded = text.len() > MAX_UNSPACED_LEN && text.is_ascii() && !text.contains(&b' ');
        if is_encoded { MAX_UNSPACED_LEN } else { text.len() }
    };
    let mut start = 0;
    let mut len = 0;
    for end in memchr::memchr_iter(b'"', body).chain([body.len()]) {
        len += counted_len(&body[start..end]);
        start = end + 1;
    }
    (len as u64).div_ceil(BYTES_PER_TOKEN)
}
