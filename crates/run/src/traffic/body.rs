//! Reading the bodies and headers of what passes through the proxy.

use bytes::Bytes;
use runpen_dialect::encoding::{Decoded, decode};

/// For a body that is held in memory. Providers take 32 MB or so.
pub const MAX_BODY_LEN: usize = 256 << 20;

pub fn header_text<'a>(headers: &'a http::HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// The body less its content-encoding, if that can be removed.
pub fn decoded_body(headers: &http::HeaderMap, body: &Bytes) -> Option<Bytes> {
    match header_text(headers, "content-encoding") {
        "" => Some(body.clone()),
        encoding => match decode(encoding, body, MAX_BODY_LEN) {
            Decoded::Whole(plain) | Decoded::Partial(plain) => Some(plain.into()),
            Decoded::Unreadable => None,
        },
    }
}
