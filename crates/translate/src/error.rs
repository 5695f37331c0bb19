//! A provider's error, in no dialect's terms.

/// Phrases by which providers say that the history is too long for the model.
const TOO_LONG_PHRASES: &[&str] = &[
    "prompt is too long",
    "context length",
    "context_length",
    "context window",
    "exceeds the maximum number of tokens",
];

pub struct ProviderError<'a> {
    /// The HTTP status.
    pub status: u16,
    pub message: &'a str,
}

/// The cases for which the dialects have error codes of their own.
#[derive(Clone, Copy, PartialEq)]
pub enum ErrorClass {
    /// Agents compact their history when they see their own provider's sign for this.
    TooLong,
    Unauthenticated,
    Forbidden,
    NotFound,
    RateLimited,
    Overloaded,
    ServerFault,
    InvalidRequest,
}

impl ProviderError<'_> {
    pub fn class(&self) -> ErrorClass {
        let message = self.message.to_ascii_lowercase();
        if TOO_LONG_PHRASES.iter().any(|phrase| message.contains(phrase)) {
            return ErrorClass::TooLong;
        }
        match self.status {
            401 => ErrorClass::Unauthenticated,
            403 => ErrorClass::Forbidden,
            404 => ErrorClass::NotFound,
            429 => ErrorClass::RateLimited,
            503 | 529 => ErrorClass::Overloaded,
            500.. => ErrorClass::ServerFault,
            _ => ErrorClass::InvalidRequest,
        }
    }
}

impl ErrorClass {
    /// The error's `type`: Anthropic's word, which also serves in OpenAI's dialects.
    pub fn type_name(self) -> &'static str {
        match self {
            Self::TooLong | Self::InvalidRequest => "invalid_request_error",
            Self::Unauthenticated => "authentication_error",
            Self::Forbidden => "permission_error",
            Self::NotFound => "not_found_error",
            Self::RateLimited => "rate_limit_error",
            Self::Overloaded => "overloaded_error",
            Self::ServerFault => "api_error",
        }
    }
}
