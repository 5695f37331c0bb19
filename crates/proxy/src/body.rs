//! Bodies: making them, reading them whole, and watching them pass.

use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body as _, Frame, SizeHint};

use crate::failure::root_cause;

pub(crate) type Error = Box<dyn std::error::Error + Send + Sync>;
/// The body of any request or response.
pub type Body = http_body_util::combinators::UnsyncBoxBody<Bytes, Error>;

/// A body whose bytes are all known.
pub fn full(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

pub(crate) fn boxed(body: hyper::body::Incoming) -> Body {
    body.map_err(Error::from).boxed_unsync()
}

/// Reads a body to its end, and fails if it is longer than `limit`.
pub async fn read_whole(mut body: Body, limit: usize) -> Result<Bytes, Error> {
    let mut whole = Vec::new();
    while let Some(frame) = body.frame().await {
        whole.extend_from_slice(&frame?.into_data().unwrap_or_default());
        if whole.len() > limit {
            return Err(format!("the body is over {limit} bytes").into());
        }
    }
    Ok(whole.into())
}

/// The next bytes of a body. `None` once it has ended or broken off.
pub async fn next_chunk(body: &mut Body) -> Option<Bytes> {
    Some(body.frame().await?.ok()?.into_data().unwrap_or_default())
}

/// runpen's own reply, in a shape that model clients show to their user.
pub fn error_response(status: StatusCode, message: &str) -> Response<Body> {
    let mut response =
        Response::new(full(runpen_dialect::error_body(&format!("runpen: {message}"))));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// A body of `bytes` that stays open until `ending` is ready, then ends or, with an error, breaks.
pub fn held_open(
    bytes: Bytes,
    ending: impl Future<Output = Result<(), String>> + Send + 'static,
) -> Body {
    HeldOpen { bytes: Some(bytes), ending: Box::pin(ending) }.boxed_unsync()
}

struct HeldOpen {
    bytes: Option<Bytes>,
    ending: Pin<Box<dyn Future<Output = Result<(), String>> + Send>>,
}

impl hyper::body::Body for HeldOpen {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        match self.bytes.take() {
            Some(bytes) => Poll::Ready(Some(Ok(Frame::data(bytes)))),
            None => self
                .ending
                .as_mut()
                .poll(context)
                .map(|ending| ending.err().map(|reason| Err(reason.into()))),
        }
    }
}

/// How a body ended.
#[derive(Debug)]
pub enum BodyEnd {
    Complete,
    Broken(String),
}

/// Watches a body. An observer is dropped with no call to `end` if the reader goes away first.
pub trait Observer: Send + Unpin + 'static {
    fn data(&mut self, bytes: &Bytes);
    fn end(self, end: BodyEnd);
}

/// Passes `body` on chunk by chunk, as it arrives.
pub fn observe(body: Body, observer: impl Observer) -> Body {
    let mut observed = Observed { body, observer: Some(observer), error: None };
    observed.end_if_over();
    observed.boxed_unsync()
}

struct Observed<O> {
    body: Body,
    observer: Option<O>,
    /// An error that is held back for one poll.
    error: Option<Error>,
}

impl<O: Observer> Observed<O> {
    fn end(&mut self, end: BodyEnd) {
        if let Some(observer) = self.observer.take() {
            observer.end(end);
        }
    }

    /// A body of known length is not polled again after its last byte.
    fn end_if_over(&mut self) {
        if self.body.is_end_stream() {
            self.end(BodyEnd::Complete);
        }
    }
}

impl<O: Observer> hyper::body::Body for Observed<O> {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        if let Some(error) = self.error.take() {
            return Poll::Ready(Some(Err(error)));
        }
        match ready!(Pin::new(&mut self.body).poll_frame(context)) {
            Some(Ok(frame)) => {
                if let (Some(observer), Some(bytes)) = (&mut self.observer, frame.data_ref()) {
                    observer.data(bytes);
                }
                self.end_if_over();
                Poll::Ready(Some(Ok(frame)))
            }
            Some(Err(error)) => {
                self.end(BodyEnd::Broken(root_cause(&*error)));
                // hyper drops what it has not flushed when a body fails, so let it flush first.
                self.error = Some(error);
                context.waker().wake_by_ref();
                Poll::Pending
            }
            None => {
                self.end(BodyEnd::Complete);
                Poll::Ready(None)
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.error.is_none() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
