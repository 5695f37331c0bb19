//! Puts a stream that runpen has written into the frames that a client of Bedrock expects.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Response, header};
use runpen_dialect::{Dialect, event_stream};
use runpen_proxy::{Body, Rewriter, rewrite};

use crate::traffic::body::header_text;

/// `response` with its server-sent events in frames. Any other response stays as it is.
pub fn in_frames(dialect: Dialect, mut response: Response<Body>) -> Response<Body> {
    if header_text(response.headers(), "content-type") != "text/event-stream" {
        return response;
    }
    let content_type = HeaderValue::from_static(event_stream::CONTENT_TYPE);
    response.headers_mut().insert(header::CONTENT_TYPE, content_type);
    response.map(|body| rewrite(Bytes::new(), body, Framer { dialect, unsent: Vec::new() }))
}

struct Framer {
    dialect: Dialect,
    /// The start of an event that has not ended yet.
    unsent: Vec<u8>,
}

/// The stream that is put into frames has its own keep-alives, so none is added.
impl Rewriter for Framer {
    const KEEP_ALIVE_INTERVAL: Duration = Duration::from_hours(1);
    const MAX_SILENCE: Duration = Duration::ZERO;

    fn keep_alive(&mut self) -> Bytes {
        Bytes::new()
    }

    fn data(&mut self, bytes: &Bytes) -> Bytes {
        self.unsent.extend_from_slice(bytes);
        let last_end = self.unsent.windows(2).rposition(|pair| pair == b"\n\n");
        let events: Vec<_> = self.unsent.drain(..last_end.map_or(0, |end| end + 2)).collect();
        self.dialect.to_frames(&events).into()
    }

    fn end(self) -> Bytes {
        self.dialect.to_frames(&self.unsent).into()
    }
}
