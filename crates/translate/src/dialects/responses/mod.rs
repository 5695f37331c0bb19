//! OpenAI Responses.

mod client_tools;
mod request;
mod stream;

use serde_json::Value;

use super::openai;
use crate::adapter::{Adapter, Target};
use crate::error::ProviderError;
use crate::request::Request;
use crate::stream::{StreamReader, StreamWriter};

pub struct Responses;

impl Adapter for Responses {
    fn read_request(&self, body: &Value) -> Request {
        request::read(body)
    }

    fn path(&self, _model: &str) -> String {
        "/responses".into()
    }

    fn write_request(&self, request: &mut Request, target: &Target) -> Value {
        request::write(request, target)
    }

    fn stream_reader(&self) -> Box<dyn StreamReader> {
        Box::new(stream::Reader::default())
    }

    fn stream_writer(&self, agents_request: &Value) -> Box<dyn StreamWriter> {
        Box::new(stream::Writer::new(client_tools::function_names(agents_request)))
    }

    fn write_error(&self, error: &ProviderError) -> Value {
        openai::write_error(error)
    }
}
