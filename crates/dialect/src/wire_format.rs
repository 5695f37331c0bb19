//! The trait that each file in `dialects/` implements.

use serde_json::Value;

use crate::conversation::{Answer, Message, Usage};
use crate::reading::Stop;
use crate::sse;

/// Reads one dialect's requests and replies, and writes its replies.
pub trait WireFormat {
    /// The names of the tools that a request offers.
    fn read_tools(&self, request: &Value) -> Vec<String>;

    /// The messages of a request.
    fn read_history(&self, request: &Value) -> Vec<Message>;

    /// Reads a reply that is one JSON body. The caller fills in the error and the reasoning.
    fn read_whole(&self, reply: &Value) -> Answer;

    /// Splits a streamed reply into the events that [`WireFormat::read_stream`] takes.
    fn split_stream(&self, stream: &[u8]) -> Vec<Value> {
        sse::payloads(stream)
    }

    /// Reads a streamed reply, which may be cut short. The caller fills in the error and the
    /// reasoning.
    fn read_stream(&self, events: &[Value]) -> Answer;

    /// Whether a whole reply, or an event of a stream, is in this dialect.
    fn is_own(&self, event: &Value) -> bool;

    /// Why the model stopped, if a whole reply or an event of a stream says so.
    fn read_stop(&self, event: &Value) -> Option<Stop>;

    /// How many tokens were written to the cache for an hour, if a reply or an event says so.
    fn read_hour_cache_write(&self, _event: &Value) -> Option<u64> {
        None
    }

    /// Copies into `usage` the token counts, if any, of one event of a stream.
    fn update_usage(&self, usage: &mut Usage, event: &Value);

    /// Writes a reply as one JSON body.
    fn write_whole(&self, answer: &Answer, id: &str, model: &str) -> Value;

    /// Writes a reply as server-sent events.
    fn write_stream(&self, answer: &Answer, id: &str, model: &str) -> Vec<String>;
}
