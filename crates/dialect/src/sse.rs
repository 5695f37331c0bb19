//! Server-sent events.

use std::fmt::Display;

use serde_json::Value;

/// Reads a stream as it arrives.
#[derive(Default)]
pub struct Events {
    line: Vec<u8>,
    data: Vec<u8>,
    is_after_return: bool,
}

impl Events {
    /// The JSON payloads that `bytes` complete. Others, such as `[DONE]`, are skipped.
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

/// Hands over the data of each event in a whole stream.
pub(crate) fn each_data(stream: &[u8], mut on_data: impl FnMut(&str)) {
    let mut events = Events::default();
    [stream, b"\n\n"].iter().for_each(|it| events.push_each(it, &mut on_data));
}

/// The payloads of a whole stream. A last one that is cut short is skipped.
pub fn payloads(stream: &[u8]) -> Vec<Value> {
    let mut all = Vec::new();
    each_data(stream, |data| all.extend(serde_json::from_str(data).ok()));
    all
}

/// An event named after its payload's `type`.
pub fn named(payload: &Value) -> String {
    format!("event: {}\ndata: {payload}\n\n", payload["type"].as_str().unwrap_or_default())
}

pub fn unnamed(payload: impl Display) -> String {
    format!("data: {payload}\n\n")
}
