//! Passes on together the chunks of an answer that have arrived together.
//!
//! hyper's client hands over one chunk at a time, and its server writes as soon as no next chunk is ready.
//! That would make a write of each event, and wake the agent for each. The chunks themselves stay as they are.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Frame};
use tokio::task::JoinHandle;

use crate::body::{Body, Error};

/// hyper's server writes at most this many chunks at once.
const MAX_CHUNKS: usize = 16;
const MAX_BYTES: usize = 16 << 10;

/// `None` is the end of the body.
type Next = Option<Result<Frame<Bytes>, Error>>;

/// Holds a chunk back only while the runtime's other tasks have their turn, and never for the network.
/// An error follows its chunks at once, so the body must pass [`observe`](crate::observe), which lets hyper
/// send those first.
pub fn in_bursts(body: Body) -> Body {
    if body.size_hint().exact().is_some() {
        return body;
    }
    Bursts { body, held: VecDeque::new(), held_bytes: 0, phase: Phase::Gathering }.boxed_unsync()
}

struct Bursts {
    body: Body,
    held: VecDeque<Next>,
    held_bytes: usize,
    phase: Phase,
}

enum Phase {
    Gathering,
    /// This empty task runs after the one that reads the answer. A mere `Pending` would not give that
    /// one a turn, since hyper polls a body again at once.
    Yielding(JoinHandle<()>),
    Releasing,
}

impl Bursts {
    fn hold(&mut self, next: Next) {
        let data = next.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
        self.held_bytes += data.map_or(0, Bytes::len);
        let has_room = self.held.len() + 1 < MAX_CHUNKS && self.held_bytes < MAX_BYTES;
        self.phase = if data.is_some() && has_room { Phase::Gathering } else { Phase::Releasing };
        self.held.push_back(next);
    }
}

impl hyper::body::Body for Bursts {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Next> {
        loop {
            if let Phase::Releasing = self.phase {
                if let Some(next) = self.held.pop_front() {
                    return Poll::Ready(next);
                }
                self.held_bytes = 0;
                self.phase = Phase::Gathering;
            }
            if let Poll::Ready(next) = Pin::new(&mut self.body).poll_frame(context) {
                self.hold(next);
            } else if self.held.is_empty() {
                return Poll::Pending;
            } else if let Phase::Yielding(turn) = &mut self.phase {
                let _ = ready!(Pin::new(turn).poll(context));
                self.phase = Phase::Releasing;
            } else {
                self.phase = Phase::Yielding(tokio::spawn(async {}));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::time::Duration;

    use tokio::sync::mpsc;

    use super::*;

    /// Like hyper's client, it has room for one chunk.
    struct Channel(mpsc::Receiver<u8>);

    impl hyper::body::Body for Channel {
        type Data = Bytes;
        type Error = Error;

        fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Next> {
            Poll::Ready(ready!(self.0.poll_recv(context)).map(|letter| match letter {
                b'!' => Err("broken".into()),
                letter => Ok(Frame::data(vec![letter].into())),
            }))
        }
    }

    /// In `script`, a letter is a chunk, `!` an error and `.` a second of silence. The result has those
    /// seconds too, and a space where else the body was not ready.
    async fn passed_on(script: &'static str) -> String {
        let (sender, receiver) = mpsc::channel(1);
        tokio::spawn(async move {
            for letter in script.bytes() {
                match letter {
                    b'.' => tokio::time::sleep(Duration::from_secs(1)).await,
                    letter => sender.send(letter).await.unwrap(),
                }
            }
        });
        let mut body = in_bursts(Channel(receiver).boxed_unsync());
        let mut seen = String::new();
        loop {
            let asked = tokio::time::Instant::now();
            let mut gap = String::new();
            let next = poll_fn(|context| {
                let next = Pin::new(&mut body).poll_frame(context);
                if next.is_pending() {
                    gap = " ".into();
                }
                next
            });
            let Some(next) = next.await else { return seen.trim().into() };
            let silence = ".".repeat(asked.elapsed().as_secs() as usize);
            seen += if silence.is_empty() { &gap } else { &silence };
            seen.push(next.map_or('!', |frame| frame.into_data().unwrap()[0].into()));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn chunks_go_on_together_and_none_waits_for_the_network() {
        for (script, expected) in [
            ("abc", "abc"),
            ("a.bc..d", "a.bc..d"),
            ("ab!", "ab!"),
            ("abcdefghijklmnopqrs", "abcdefghijklmnop qrs"),
        ] {
            assert_eq!(passed_on(script).await, expected);
        }
    }
}
