//! The trait that each folder in `dialects/` implements.

use serde_json::Value;

use crate::error::ProviderError;
use crate::request::Request;
use crate::stream::{StreamReader, StreamWriter};

/// The model that requests are translated for.
pub struct Target {
    pub model: String,
    /// The most tokens that the model may be asked to write.
    pub max_tokens: u64,
}

/// Translates to and from one dialect, whether the agent or the provider speaks it.
pub trait Adapter {
    /// Reads the agent's request.
    fn read_request(&self, body: &Value) -> Request;

    /// The path of the provider's request, after the base URL.
    fn path(&self, model: &str) -> String;

    /// Writes the provider's request, which always asks for a stream. Whatever the dialect cannot
    /// express is added to `request.lost`.
    fn write_request(&self, request: &mut Request, target: &Target) -> Value;

    /// A reader for the provider's stream.
    fn stream_reader(&self) -> Box<dyn StreamReader>;

    /// A writer for the answer to `agents_request`.
    fn stream_writer(&self, agents_request: &Value) -> Box<dyn StreamWriter>;

    /// Writes an error as the agent's own provider would have put it.
    fn write_error(&self, error: &ProviderError) -> Value;
}
