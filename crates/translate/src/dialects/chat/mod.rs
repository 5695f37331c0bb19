//! OpenAI Chat Completions.

mod request;
mod stream;

use serde_json::Value;

use super::openai;
use crate::adapter::{Adapter, Target};
use crate::error::ProviderError;
use crate::request::Request;
use crate::stream::{StreamReader, StreamWriter};

pub struct Chat;

impl Adapter for Chat {
    fn read_request(&self, body: &Value) -> Request {
        request::read(body)
    }

    fn path(&self, _model: &str) -> String {
        "/chat/completions".into()
    }

    fn write_request(&self, request: &mut Request, target: &Target) -> Value {
        request::write(request, target)
    }

    fn stream_reader(&self) -> Box<dyn StreamReader> {
        Box::new(stream::Reader::default())
    }

    fn stream_writer(&self, _agents_request: &Value) -> Box<dyn StreamWriter> {
        Box::new(stream::Writer)
    }

    fn write_error(&self, error: &ProviderError) -> Value {
        openai::write_error(error)
    }
}
