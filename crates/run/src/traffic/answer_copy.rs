//! A copy of an answer, which grows as the answer passes.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Response};
use parking_lot::Mutex;
use runpen_proxy::{Body, BodyEnd, Observer, observe};

use crate::traffic::body::{MAX_BODY_LEN, decoded_answer};

/// Clones share their content.
#[derive(Clone)]
pub struct AnswerCopy {
    headers: HeaderMap,
    wire_body: Arc<Mutex<Vec<u8>>>,
}

impl AnswerCopy {
    /// An empty copy, to which the response's bytes can be added.
    pub fn new(response: &Response<Body>) -> Self {
        Self { headers: response.headers().clone(), wire_body: Arc::default() }
    }

    /// Copies `response` as it passes.
    pub fn attach(response: Response<Body>) -> (Response<Body>, Self) {
        let copy = Self::new(&response);
        (response.map(|body| observe(body, copy.clone())), copy)
    }

    /// What has passed so far, with its content-encoding removed.
    pub fn body(&self) -> Vec<u8> {
        let wire_body = Bytes::copy_from_slice(&self.wire_body.lock());
        decoded_answer(&self.headers, &wire_body).unwrap_or_default().into()
    }
}

impl Observer for AnswerCopy {
    fn data(&mut self, bytes: &Bytes) {
        let mut wire_body = self.wire_body.lock();
        if wire_body.len() + bytes.len() <= MAX_BODY_LEN {
            wire_body.extend_from_slice(bytes);
        }
    }

    fn end(self, _: BodyEnd) {}
}
