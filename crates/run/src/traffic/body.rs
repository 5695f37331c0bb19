//! Helpers for the bodies and headers of what passes through the proxy.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, StatusCode, header};
use runpen_dialect::encoding::{Decoded, decode};
use runpen_proxy::{Body, read_whole};

/// The limit on a body that is held in memory. Providers take 32 MB or so.
pub const MAX_BODY_LEN: usize = 256 << 20;

/// A compressed answer may always unpack to this size.
const ALWAYS_UNPACKED_LEN: usize = 32 << 20;
/// Beyond that size, it may unpack to this many times its own.
const MAX_EXPANSION: usize = 32;

/// How much is kept of an answer that has `wire_len` bytes when compressed.
pub fn answer_limit(wire_len: usize) -> usize {
    wire_len.saturating_mul(MAX_EXPANSION).clamp(ALWAYS_UNPACKED_LEN, MAX_BODY_LEN)
}

/// A header's value, or an empty text if it is missing or not ASCII.
pub fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// The body with its content-encoding removed, or `None` if that cannot be done.
pub fn decoded_body(headers: &HeaderMap, body: &Bytes) -> Option<Bytes> {
    decoded_up_to(headers, body, MAX_BODY_LEN)
}

/// Like [`decoded_body`] for a server's answer, which is cut at its [`answer_limit`].
pub fn decoded_answer(headers: &HeaderMap, body: &Bytes) -> Option<Bytes> {
    decoded_up_to(headers, body, answer_limit(body.len()))
}

fn decoded_up_to(headers: &HeaderMap, body: &Bytes, limit: usize) -> Option<Bytes> {
    match header_text(headers, "content-encoding") {
        "" => Some(body.clone()),
        encoding => match decode(encoding, body, limit) {
            Decoded::Whole(plain) | Decoded::Partial(plain) => Some(plain.into()),
            Decoded::Unreadable => None,
        },
    }
}

/// Reads a whole answer, and removes its content-encoding if that can be done.
pub async fn read_decoded(headers: &HeaderMap, body: Body) -> Bytes {
    let bytes = read_whole(body, MAX_BODY_LEN).await.unwrap_or_default();
    decoded_answer(headers, &bytes).unwrap_or(bytes)
}

/// A response whose only header is its content type.
pub fn response_with(status: StatusCode, content_type: &'static str, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
