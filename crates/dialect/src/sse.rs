//! Reading and writing server-sent events.

use std::fmt::Display;

use serde_json::Value;

/// Reads a stream of server-sent events as its bytes arrive.
#[derive(Default)]
pub struct SseDecoder {
    /// The line that has not ended yet.
    line: Vec<u8>,
    /// The data of the event that has not ended yet.
    data: Vec<u8>,
    /// Whether the last byte was `\r`, so that a `\n` next belongs to the same line ending.
    is_after_return: bool,
}

impl SseDecoder {
    /// The JSON payloads that `bytes` complete. Other data, such as `[DONE]`, is skipped.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<Value> {
        let mut payloads = Vec::new();
        self.push_each(bytes, &mut |data| payloads.extend(serde_json::from_str(data).ok()));
        payloads
    }

    fn push_each(&mut self, mut bytes: &[u8], on_data: &mut impl FnMut(&str)) {
        while let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) {
            let is_after_return = std::mem::replace(&mut self.is_after_return, bytes[end] == b'\r');
            if !(is_after_return && bytes[0] == b'\n') {
                self.line.extend_from_slice(&bytes[..end]);
                self.end_line(on_data);
            }
            bytes = &bytes[end + 1..];
        }
        self.is_after_return &= bytes.is_empty();
        self.line.extend_from_slice(bytes);
    }

    fn end_line(&mut self, on_data: &mut impl FnMut(&str)) {
        let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line);
        if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(data);
            self.data.push(b'\n');
        } else if self.line.is_empty() && !self.data.is_empty() {
            match str::from_utf8(&self.data) {
                Ok(data) => on_data(data),
                Err(_) => on_data(&String::from_utf8_lossy(&self.data)),
            }
            self.data.clear();
        }
        self.line.clear();
    }
}

/// Calls `on_data` with the data of each event in a whole stream.
pub fn for_each_data(stream: &[u8], mut on_data: impl FnMut(&str)) {
    let mut decoder = SseDecoder::default();
    decoder.push_each(stream, &mut on_data);
    // The last event may lack its blank line.
    decoder.push_each(b"\n\n", &mut on_data);
}

/// The JSON payloads of a whole stream. A last payload that is cut short is skipped.
pub fn payloads(stream: &[u8]) -> Vec<Value> {
    let mut payloads = Vec::new();
    for_each_data(stream, |data| payloads.extend(serde_json::from_str(data).ok()));
    payloads
}

/// Writes an event that is named after its payload's `type`.
pub fn named(payload: &Value) -> String {
    format!("event: {}\ndata: {payload}\n\n", payload["type"].as_str().unwrap_or_default())
}

/// Writes an event that has only data.
pub fn unnamed(payload: impl Display) -> String {
    format!("data: {payload}\n\n")
}
