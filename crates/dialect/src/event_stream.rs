//! AWS's event stream: the binary frames in which Amazon Bedrock streams an answer.
//!
//! A frame has checksums, and may hold its event in base64, so it can be neither searched nor edited
//! as it is. All that reads or changes an answer works on the frames' text form, which is one
//! server-sent event for each frame. The first field names the frame's type:
//!
//! ```text
//! event: chunk
//! data: {"type":"message_stop"}
//!
//! exception: throttlingException
//! data: {"message":"Too many tokens."}
//! ```

use std::borrow::Cow;

use aws_smithy_eventstream::frame::{read_message_from, write_message_to};
use aws_smithy_types::event_stream::{Header, HeaderValue, Message};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

pub const CONTENT_TYPE: &str = "application/vnd.amazon.eventstream";

/// The event whose payload is a model's own event, in base64.
const CHUNK: &str = "chunk";
const MESSAGE_TYPE: &str = ":message-type";
const ERROR_MESSAGE: &str = ":error-message";
/// Each type of frame, with the header that has the name of such a frame.
const NAME_HEADERS: [(&str, &str); 3] =
    [("event", ":event-type"), ("exception", ":exception-type"), ("error", ":error-code")];
/// A frame starts with its own length, the length of its headers, and a checksum of the two.
const PRELUDE_LEN: usize = 12;
/// No frame is this long. Any text is, if its first four bytes are taken for a length.
const MAX_FRAME_LEN: usize = 32 << 20;

pub fn is_framed(body: &[u8]) -> bool {
    frame_len(body).is_some()
}

/// The text form of `body` if that is an event stream, and otherwise `body` itself.
pub fn to_text(body: &[u8]) -> Cow<'_, [u8]> {
    match split(body) {
        Some((frames, _)) => Cow::Owned(text_of(&frames)),
        None => Cow::Borrowed(body),
    }
}

/// Applies `change` to the text form of an event stream, or else to `body` itself. A stream whose
/// text does not change keeps its bytes.
///
/// A last frame that is cut or damaged cannot be searched for secrets. It keeps only its prelude,
/// by which a client still sees that the stream is cut.
pub fn change_text(body: &[u8], change: impl FnOnce(&[u8]) -> Vec<u8>) -> Vec<u8> {
    let Some((frames, rest)) = split(body) else { return change(body) };
    let text = text_of(&frames);
    let changed = change(&text);
    let mut stream =
        if changed == text { body[..body.len() - rest.len()].into() } else { from_text(&changed) };
    stream.extend(rest.iter().take(PRELUDE_LEN));
    stream
}

/// The frames that have this text form.
pub(crate) fn from_text(text: &[u8]) -> Vec<u8> {
    let mut stream = Vec::new();
    let text = String::from_utf8_lossy(text);
    let mut message_type = "event";
    let mut name = CHUNK;
    for (field, value) in text.lines().filter_map(|line| line.split_once(": ")) {
        if field == "data" {
            stream.extend(frame(message_type, name, value));
        } else if name_header(field).is_some() {
            message_type = field;
            name = value;
        }
    }
    stream
}

/// The frame that carries one event of a model's own dialect, or an error in its place.
pub(crate) fn wrap(event: &Value) -> Vec<u8> {
    let Some(message) = crate::error_message(event) else {
        return frame("event", CHUNK, &event.to_string());
    };
    let exception = match event["error"]["type"].as_str() {
        Some("rate_limit_error") => "throttlingException",
        Some("overloaded_error") => "serviceUnavailableException",
        Some("api_error" | "server_error") => "internalServerException",
        _ => "validationException",
    };
    frame("exception", exception, &json!({"message": message}).to_string())
}

/// The whole frames at the start of `body`, and the bytes after them. `None` for another format.
fn split(body: &[u8]) -> Option<(Vec<Message>, &[u8])> {
    frame_len(body)?;
    let mut frames = Vec::new();
    let mut rest = body;
    while let Some((bytes, after)) = frame_len(rest).and_then(|len| rest.split_at_checked(len))
        && let Ok(frame) = read_message_from(bytes)
    {
        frames.push(frame);
        rest = after;
    }
    Some((frames, rest))
}

/// The length of the frame that `bytes` start with, if they start with a valid prelude.
fn frame_len(bytes: &[u8]) -> Option<usize> {
    let (lengths, checksum) = bytes.get(..PRELUDE_LEN)?.split_at(8);
    let len = u32::from_be_bytes(*lengths.first_chunk()?) as usize;
    (len <= MAX_FRAME_LEN && checksum == crc32fast::hash(lengths).to_be_bytes()).then_some(len)
}

fn name_header(message_type: &str) -> Option<&'static str> {
    NAME_HEADERS.iter().find(|(known, _)| *known == message_type).map(|(_, header)| *header)
}

fn header<'a>(frame: &'a Message, name: &str) -> Option<&'a str> {
    let header = frame.headers().iter().find(|header| header.name().as_str() == name)?;
    Some(header.value().as_string().ok()?.as_str())
}

fn text_of(frames: &[Message]) -> Vec<u8> {
    let mut text = Vec::new();
    for frame in frames {
        let message_type = header(frame, MESSAGE_TYPE).unwrap_or("event");
        let name = name_header(message_type).and_then(|name| header(frame, name));
        add_line(&mut text, message_type, name.unwrap_or_default().as_bytes());
        // Headers that the format does not define become comments, so that a search finds them.
        for header in
            frame.headers().iter().filter(|header| !header.name().as_str().starts_with(':'))
        {
            if let Ok(value) = header.value().as_string() {
                add_line(&mut text, "", value.as_bytes());
            }
        }
        let data = match header(frame, ERROR_MESSAGE) {
            Some(message) => Some(json!({"message": message}).to_string().into()),
            None if name == Some(CHUNK) => event_in_chunk(frame.payload()),
            None => None,
        };
        add_line(&mut text, "data", data.as_deref().unwrap_or(frame.payload()));
        text.push(b'\n');
    }
    text
}

/// A line break in `value` is only JSON's white space, and becomes a space.
fn add_line(text: &mut Vec<u8>, field: &str, value: &[u8]) {
    text.extend(field.bytes().chain(*b": "));
    text.extend(value.iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }));
    text.push(b'\n');
}

fn event_in_chunk(payload: &[u8]) -> Option<Vec<u8>> {
    let chunk: Value = serde_json::from_slice(payload).ok()?;
    BASE64_STANDARD.decode(chunk["bytes"].as_str()?).ok()
}

/// One frame, from the fields of its text form. It is empty if a header is too long for a frame.
fn frame(message_type: &str, name: &str, data: &str) -> Vec<u8> {
    let mut headers = vec![(MESSAGE_TYPE, message_type.to_owned())];
    headers.extend(name_header(message_type).map(|header| (header, name.to_owned())));
    let payload = if message_type == "error" {
        let error: Value = serde_json::from_str(data).unwrap_or_default();
        headers.push((ERROR_MESSAGE, crate::json::string(&error["message"])));
        String::new()
    } else {
        headers.push((":content-type", "application/json".into()));
        match name {
            CHUNK => json!({"bytes": BASE64_STANDARD.encode(data)}).to_string(),
            _ => data.to_owned(),
        }
    };
    let headers = headers
        .into_iter()
        .map(|(name, value)| Header::new(name, HeaderValue::String(value.into())));
    let mut bytes = Vec::new();
    match write_message_to(&Message::new_from_parts(headers.collect(), payload), &mut bytes) {
        Ok(()) => bytes,
        Err(_) => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = r#"event: chunk
data: {"text":"a secret"}

event: contentBlockDelta
data: {"delta":{"text":"the secret"}}

exception: throttlingException
data: {"message":"no secret"}

error: InternalError
data: {"message":"one secret"}

"#;

    fn mask(text: &[u8]) -> Vec<u8> {
        String::from_utf8_lossy(text).replace("secret", "longer placeholder").into()
    }

    #[test]
    fn a_change_reaches_every_type_of_frame_and_leaves_valid_frames() {
        let stream = from_text(TEXT.as_bytes());
        assert_eq!(*to_text(&stream), *TEXT.as_bytes());
        let masked = change_text(&stream, mask);
        let (frames, rest) = split(&masked).unwrap();
        assert_eq!((frames.len(), rest.len()), (4, 0));
        assert_eq!(*to_text(&masked), mask(TEXT.as_bytes()));
    }

    #[test]
    fn a_stream_with_nothing_to_change_keeps_its_bytes() {
        let padded = Message::new(r#"{"bytes":"e30=","p":"abcdef"}"#)
            .add_header(Header::new(":event-type", HeaderValue::String(CHUNK.into())));
        let mut stream = Vec::new();
        write_message_to(&padded, &mut stream).unwrap();
        assert_eq!(*to_text(&stream), *b"event: chunk\ndata: {}\n\n");
        assert_eq!(change_text(&stream, mask), stream);
    }

    #[test]
    fn a_frame_that_is_cut_or_damaged_keeps_only_its_prelude() {
        let first = wrap(&json!({}));
        let stream = [first.clone(), wrap(&json!({"text": "a secret"}))].concat();
        let expected = &stream[..first.len() + PRELUDE_LEN];
        for end in expected.len()..stream.len() {
            assert_eq!(change_text(&stream[..end], mask), expected);
            let mut damaged = stream.clone();
            damaged[end] ^= 0x55;
            assert_eq!(change_text(&damaged, mask), expected);
        }
    }

    #[test]
    fn another_format_is_changed_as_it_is() {
        for body in ["", "secret", TEXT, "\0\0\0\x20 is a secret, and no frame"] {
            assert_eq!(change_text(body.as_bytes(), mask), mask(body.as_bytes()));
        }
    }
}
