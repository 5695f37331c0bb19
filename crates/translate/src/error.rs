//! A provider's error, in no dialect's terms.

use runpen_dialect::{Dialect, SseDecoder, error_message};
use serde_json::Value;

use crate::json::text;

/// Phrases by which providers say that the history is too long for the model.
const TOO_LONG_PHRASES: &[&str] = &[
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "context length",
    "context_length",
    "context window",
    "context_window",
    "context size",
    "context_size",
    "context limit",
    "exceeds the maximum number of tokens",
    "maximum prompt length",
    "maximum allowed input length",
    "range of input length",
    "prompt exceeds max length",
    "model token limit",
    "token limit exceeded",
    "too many tokens",
    "more than max tokens allowed",
    "reduce the length of the messages",
    "request_too_large",
];
/// Phrases by which providers say that the account has nothing left to spend.
const NO_QUOTA_PHRASES: &[&str] = &[
    "insufficient_quota",
    "exceeded your current quota",
    "exceeded_current_quota",
    "credit balance",
    "insufficient balance",
    "insufficient credits",
    "billing_error",
    "billing_hard_limit",
    "usage_limit_reached",
    "usage limits",
    "spending cap",
    "spending limit",
    "spend limit",
];
/// Google and Alibaba have the same words for a quota of one minute, and then add one of these.
const PASSING_QUOTA_PHRASES: &[&str] = &["retry in", "retryinfo", "perminute", "#token-limit"];
const DAILY_QUOTA_PHRASES: &[&str] = &["perday", "per day", "limit: 0"];
/// For an error in mid-stream: words in its type or code, and the HTTP status that they stand for.
const STATUS_WORDS: &[(&str, u16)] = &[
    ("rate_limit", 429),
    ("resource_exhausted", 429),
    ("overloaded", 503),
    ("unavailable", 503),
    ("server_error", 500),
    ("api_error", 500),
    ("internal", 500),
    ("timeout", 504),
    ("authenticat", 401),
    ("invalid_api_key", 401),
    ("permission", 403),
    ("not_found", 404),
    ("invalid", 400),
    ("bad_request", 400),
    ("tool_use_failed", 400),
    ("policy", 400),
    ("content_filter", 400),
    ("image", 400),
];
/// The status of an answer that broke for no known reason, so that the agent tries again.
const BROKEN_ANSWER_STATUS: u16 = 502;
/// How much is quoted of an error body in which no message is found.
const MAX_QUOTED_CHARS: usize = 500;

#[derive(Clone, Debug)]
pub struct ProviderError {
    pub class: ErrorClass,
    /// The HTTP status that goes with the error.
    pub status: u16,
    pub message: String,
}

/// The cases for which the dialects have error codes of their own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorClass {
    /// Agents compact their history when they see their own provider's sign for this.
    TooLong,
    /// Trying again will not help until somebody pays, or a day has passed.
    QuotaExhausted,
    Unauthenticated,
    Forbidden,
    NotFound,
    RateLimited,
    Overloaded,
    ServerFault,
    InvalidRequest,
}

impl ProviderError {
    /// Reads a response whose status is no success.
    pub fn of_response(status: u16, body: &[u8]) -> Self {
        let json = serde_json::from_slice(body)
            .unwrap_or_else(|_| SseDecoder::default().push(body).pop().unwrap_or_default());
        // Errors are read alike in all dialects, so the choice of Chat means nothing.
        let message = Dialect::Chat.read_answer(body).error;
        let message =
            message.or(json["message"].as_str().map(str::to_owned)).unwrap_or_else(|| {
                String::from_utf8_lossy(body).chars().take(MAX_QUOTED_CHARS).collect()
            });
        Self::classify(status, message, details_in(&json))
    }

    /// Reads an event, or a whole answer, that came with a status of success. `None` if it is no error.
    pub fn of_event(event: &Value) -> Option<Self> {
        let choice = &event["choices"][0];
        let event = if choice["error"].is_object() { choice } else { event };
        let message = error_message(event)?;
        let details = details_in(event);
        let labels = ["code", "type", "status", "status_code"].map(|key| &details[key]);
        let by_number = labels.iter().find_map(|label| {
            let number = label.as_u64().or(text(label).parse().ok())?;
            u16::try_from(number).ok().filter(|number| (400..600).contains(number))
        });
        let by_word = labels.iter().find_map(|label| {
            let label = text(label).to_ascii_lowercase();
            STATUS_WORDS.iter().find(|(word, _)| label.contains(word)).map(|(_, status)| *status)
        });
        let mut error =
            Self::classify(by_number.or(by_word).unwrap_or(BROKEN_ANSWER_STATUS), message, details);
        if error.class == ErrorClass::QuotaExhausted && by_number.is_none() {
            error.status = 429;
        }
        Some(error)
    }

    /// An answer that did not come to its end.
    pub fn broken_answer(message: impl Into<String>) -> Self {
        Self {
            class: ErrorClass::ServerFault,
            status: BROKEN_ANSWER_STATUS,
            message: message.into(),
        }
    }

    fn classify(status: u16, mut message: String, details: &Value) -> Self {
        // A gateway keeps the words of the provider behind it apart.
        if let Some(cause) = details["metadata"]["raw"].as_str()
            && details["message"] == message
        {
            message = format!("{message}: {cause}");
        }
        let labels = ["code", "type", "details"].map(|key| details[key].to_string()).join(" ");
        let words = format!("{message} {labels}").to_ascii_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        let is_out_of_quota = says(NO_QUOTA_PHRASES) && !says(PASSING_QUOTA_PHRASES)
            || status == 429 && says(DAILY_QUOTA_PHRASES);
        let class = match status {
            402 => ErrorClass::QuotaExhausted,
            _ if is_out_of_quota => ErrorClass::QuotaExhausted,
            429 => ErrorClass::RateLimited,
            _ if says(TOO_LONG_PHRASES) => ErrorClass::TooLong,
            413 => ErrorClass::TooLong,
            401 => ErrorClass::Unauthenticated,
            403 => ErrorClass::Forbidden,
            404 => ErrorClass::NotFound,
            503 | 529 => ErrorClass::Overloaded,
            408 | 500.. => ErrorClass::ServerFault,
            _ => ErrorClass::InvalidRequest,
        };
        // Agents look for the sign of an overflow only under this status.
        let status = if class == ErrorClass::TooLong { 400 } else { status };
        Self { class, status, message }
    }
}

/// The object that holds an error's code, in any dialect.
fn details_in(reply: &Value) -> &Value {
    let places = [&reply["error"], &reply[0]["error"], &reply["response"]["error"]];
    places.into_iter().find(|place| place.is_object()).unwrap_or(reply)
}

impl ErrorClass {
    /// The error's `type`: Anthropic's word, which also serves in OpenAI's dialects.
    pub(crate) fn type_name(self) -> &'static str {
        match self {
            Self::TooLong | Self::InvalidRequest => "invalid_request_error",
            Self::QuotaExhausted => "billing_error",
            Self::Unauthenticated => "authentication_error",
            Self::Forbidden => "permission_error",
            Self::NotFound => "not_found_error",
            Self::RateLimited => "rate_limit_error",
            Self::Overloaded => "overloaded_error",
            Self::ServerFault => "api_error",
        }
    }
}
