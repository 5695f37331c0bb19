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
        for part in bytes.split_inclusive(|it| matches!(it, b'\n' | b'\r')) {
            let is_after_return =
                std::mem::replace(&mut self.is_after_return, part.ends_with(b"\r"));
            match part {
                b"\n" if is_after_return => {}
                [start @ .., b'\n' | b'\r'] => {
                    self.line.extend_from_slice(start);
                    payloads.extend(self.end_line());
                }
                start => self.line.extend_from_slice(start),
            }
        }
        payloads
    }

    fn end_line(&mut self) -> Option<Value> {
        let line = std::mem::take(&mut self.line);
        if let Some(data) =
            line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).strip_prefix(b"data:")
        {
            self.data.extend_from_slice(data);
            self.data.push(b'\n');
        }
        let data = line.is_empty().then(|| std::mem::take(&mut self.data))?;
        serde_json::from_str(&String::from_utf8_lossy(&data)).ok()
    }
}

/// The payloads of a whole stream. A last one that is cut short is skipped.
pub fn payloads(stream: &[u8]) -> Vec<Value> {
    let mut events = Events::default();
    let mut all = events.push(stream);
    all.extend(events.push(b"\n\n"));
    all
}

/// An event named after its payload's `type`.
pub fn named(payload: &Value) -> String {
    format!("event: {}\ndata: {payload}\n\n", payload["type"].as_str().unwrap_or_default())
}

pub fn unnamed(payload: impl Display) -> String {
    format!("data: {payload}\n\n")
}
