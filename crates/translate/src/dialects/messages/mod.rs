//! Anthropic Messages.

mod client_tools;
mod request;
mod stream;

use serde_json::{Value, json};

use crate::adapter::{Adapter, Target};
use crate::error::{ErrorClass, ProviderError};
use crate::request::Request;
use crate::stream::{StreamReader, StreamWriter};

/// Agents compact their history when an error's message starts with this.
const TOO_LONG: &str = "prompt is too long";

pub struct Messages;

impl Adapter for Messages {
    fn read_request(&self, body: &Value) -> Request {
        request::read(body)
    }

    fn path(&self, _model: &str) -> String {
        "/messages".into()
    }

    fn write_request(&self, request: &mut Request, target: &Target) -> Value {
        request::write(request, target)
    }

    fn stream_reader(&self) -> Box<dyn StreamReader> {
        Box::new(stream::Reader::default())
    }

    fn stream_writer(&self, _agents_request: &Value) -> Box<dyn StreamWriter> {
        Box::new(stream::Writer::default())
    }

    fn write_error(&self, error: &ProviderError) -> Value {
        let class = error.class;
        let message = if class == ErrorClass::TooLong && !error.message.starts_with(TOO_LONG) {
            format!("{TOO_LONG}: {}", error.message)
        } else {
            error.message.clone()
        };
        json!({"type": "error", "error": {"type": class.type_name(), "message": message}})
    }
}
