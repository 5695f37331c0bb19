//! Turns a body into another as it passes, and keeps its reader waiting while there is nothing to pass.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Frame;
use tokio::time::{Instant, Sleep};

use crate::body::{Body, Error};

/// Turns a body's bytes into other bytes, chunk by chunk.
pub trait Rewriter: Send + Unpin + 'static {
    /// How long the reader goes without bytes before it gets a keep-alive.
    const KEEP_ALIVE_INTERVAL: Duration;
    /// After so long without any byte from the body, keep-alives stop, and the reader's own limit holds.
    const MAX_SILENCE: Duration;

    fn data(&mut self, bytes: &Bytes) -> Bytes;
    fn keep_alive(&mut self) -> Bytes;
    /// Returns the last bytes. This is called also if the body broke off.
    fn end(self) -> Bytes;
}

/// Passes on `start`, and then what `rewriter` makes of `body`.
pub fn rewrite<R: Rewriter>(start: Bytes, body: Body, rewriter: R) -> Body {
    let timer = Box::pin(tokio::time::sleep(R::KEEP_ALIVE_INTERVAL));
    Rewritten { start, body, rewriter: Some(rewriter), timer, heard_at: Instant::now() }
        .boxed_unsync()
}

struct Rewritten<R> {
    start: Bytes,
    body: Body,
    /// `None` once the body has ended.
    rewriter: Option<R>,
    /// Ends when the next keep-alive is due.
    timer: Pin<Box<Sleep>>,
    /// When `body` last had bytes.
    heard_at: Instant,
}

impl<R: Rewriter> hyper::body::Body for Rewritten<R> {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let this = self.get_mut();
        let mut bytes = std::mem::take(&mut this.start);
        while bytes.is_empty() {
            let Some(rewriter) = &mut this.rewriter else { return Poll::Ready(None) };
            bytes = match Pin::new(&mut this.body).poll_frame(context) {
                Poll::Ready(Some(Ok(frame))) => {
                    this.heard_at = Instant::now();
                    rewriter.data(&frame.into_data().unwrap_or_default())
                }
                Poll::Ready(_) => this.rewriter.take().map(R::end).unwrap_or_default(),
                Poll::Pending if this.heard_at.elapsed() > R::MAX_SILENCE => return Poll::Pending,
                Poll::Pending => {
                    ready!(this.timer.as_mut().poll(context));
                    this.timer.as_mut().reset(Instant::now() + R::KEEP_ALIVE_INTERVAL);
                    rewriter.keep_alive()
                }
            };
        }
        this.timer.as_mut().reset(Instant::now() + R::KEEP_ALIVE_INTERVAL);
        Poll::Ready(Some(Ok(Frame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        self.rewriter.is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::body::{held_open, read_whole};

    struct Dots;

    impl Rewriter for Dots {
        const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(2);
        const MAX_SILENCE: Duration = Duration::from_secs(9);

        fn data(&mut self, _: &Bytes) -> Bytes {
            Bytes::new()
        }

        fn keep_alive(&mut self) -> Bytes {
            ".".into()
        }

        fn end(self) -> Bytes {
            "end".into()
        }
    }

    /// The clock is tokio's own, which jumps whenever all are waiting.
    #[tokio::test(start_paused = true)]
    async fn keep_alives_come_by_the_clock_until_the_body_has_been_silent_too_long() {
        for (seconds, expected) in [(1, "start end"), (7, "start ...end"), (99, "start ....end")] {
            let silence = tokio::time::sleep(Duration::from_secs(seconds));
            let body = held_open("unseen".into(), async {
                silence.await;
                Ok(())
            });
            let passed = read_whole(rewrite("start ".into(), body, Dots), 99).await.unwrap();
            assert_eq!(passed, expected);
        }
    }
}
