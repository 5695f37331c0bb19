//! Google's `generateContent`.

mod request;
mod stream;

use serde_json::{Value, json};

pub use self::request::UNSIGNED;
use crate::adapter::{Adapter, Target};
use crate::error::{ErrorClass, ProviderError};
use crate::request::Request;
use crate::stream::{StreamReader, StreamWriter};

pub struct Gemini;

impl Adapter for Gemini {
    fn read_request(&self, body: &Value) -> Request {
        request::read(body)
    }

    fn path(&self, model: &str) -> String {
        format!("/models/{model}:streamGenerateContent?alt=sse")
    }

    fn write_request(&self, request: &mut Request, _target: &Target) -> Value {
        request::write(request)
    }

    fn stream_reader(&self) -> Box<dyn StreamReader> {
        Box::new(stream::Reader)
    }

    fn stream_writer(&self, agents_request: &Value) -> Box<dyn StreamWriter> {
        Box::new(stream::Writer { is_enveloped: agents_request["request"].is_object() })
    }

    fn write_error(&self, error: &ProviderError) -> Value {
        let status = match error.class {
            ErrorClass::TooLong | ErrorClass::InvalidRequest => "INVALID_ARGUMENT",
            ErrorClass::Unauthenticated => "UNAUTHENTICATED",
            ErrorClass::Forbidden => "PERMISSION_DENIED",
            ErrorClass::NotFound => "NOT_FOUND",
            ErrorClass::RateLimited | ErrorClass::QuotaExhausted => "RESOURCE_EXHAUSTED",
            ErrorClass::Overloaded => "UNAVAILABLE",
            ErrorClass::ServerFault => "INTERNAL",
        };
        json!({"error": {"code": error.status, "status": status, "message": error.message}})
    }
}
