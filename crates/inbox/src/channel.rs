//! Many flow-controlled streams over one byte stream. Either side may open one.
//!
//! A frame is a kind byte, a stream id and a length (little-endian `u32`s), and for data that
//! many bytes. A sender may be at most [`WINDOW`] bytes ahead of the reader of a stream, so a
//! stream that nobody reads holds up no other, and a peer cannot make us buffer without bound.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use tokio::io::{
    AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter, ReadBuf,
};
use tokio::sync::mpsc;

const WINDOW: usize = 1 << 20;
pub const MAX_DATA_LEN: usize = 256 << 10;
/// Frames are gathered up to this much. Larger ones pass the buffers by.
const SMALL_LEN: usize = 16 << 10;
const MAX_STREAMS: usize = 2048;

const OPEN: u8 = 0;
const DATA: u8 = 1;
/// The reader has taken `length` more bytes.
const CREDIT: u8 = 2;
/// The sender will write no more.
const FINISH: u8 = 3;
/// The sender will neither write nor read any more.
const CLOSE: u8 = 4;

/// The two ends number their streams apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Host = 0,
    Box = 1,
}

struct Frame {
    kind: u8,
    id: u32,
    len: usize,
    data: Vec<u8>,
}

#[derive(Default)]
struct State {
    received: VecDeque<u8>,
    /// Taken by our reader, and not yet credited to the peer.
    uncredited: usize,
    /// Sent by us, and not yet credited by the peer.
    in_flight: usize,
    peer_finished: bool,
    peer_closed: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

impl State {
    fn wake(&mut self) {
        [self.reader.take(), self.writer.take()].into_iter().flatten().for_each(Waker::wake);
    }
}

struct Streams {
    open: HashMap<u32, State>,
    next_id: u32,
    ended: bool,
}

#[derive(Clone)]
pub struct Channel {
    streams: Arc<Mutex<Streams>>,
    outgoing: mpsc::UnboundedSender<Frame>,
}

impl Channel {
    /// Runs a channel on the current runtime. The receiver yields the streams that the peer opens,
    /// and ends when the peer goes away or breaks the protocol.
    pub fn start(
        side: Side,
        reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + Unpin + 'static,
    ) -> (Self, mpsc::UnboundedReceiver<Stream>) {
        let (outgoing, frames) = mpsc::unbounded_channel();
        let (accept, accepted) = mpsc::unbounded_channel();
        let streams = Streams { open: HashMap::new(), next_id: side as u32, ended: false };
        let channel = Self { streams: Arc::new(Mutex::new(streams)), outgoing };
        tokio::spawn(write_frames(frames, writer));
        let reading = channel.clone();
        tokio::spawn(async move {
            let _ = reading.read_frames(side, reader, &accept).await;
            let mut streams = reading.streams();
            streams.ended = true;
            for state in streams.open.values_mut() {
                state.peer_closed = true;
                state.wake();
            }
        });
        (channel, accepted)
    }

    pub fn open(&self) -> Stream {
        let mut streams = self.streams();
        let id = streams.next_id;
        streams.next_id = id.wrapping_add(2);
        let state = State { peer_closed: streams.ended, ..State::default() };
        streams.open.insert(id, state);
        self.send(OPEN, id, 0, &[]);
        Stream { channel: self.clone(), id }
    }

    fn streams(&self) -> MutexGuard<'_, Streams> {
        self.streams.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn send(&self, kind: u8, id: u32, len: usize, data: &[u8]) {
        let _ = self.outgoing.send(Frame { kind, id, len, data: data.to_vec() });
    }

    async fn read_frames(
        &self,
        side: Side,
        reader: impl AsyncRead + Unpin,
        accept: &mpsc::UnboundedSender<Stream>,
    ) -> io::Result<()> {
        let broken = || io::Error::from(io::ErrorKind::InvalidData);
        let mut reader = BufReader::with_capacity(SMALL_LEN, reader);
        let mut buffer = vec![0; MAX_DATA_LEN];
        loop {
            let kind = reader.read_u8().await?;
            let (id, len) = (reader.read_u32_le().await?, reader.read_u32_le().await? as usize);
            let data = buffer.get_mut(..if kind == DATA { len } else { 0 }).ok_or_else(broken)?;
            reader.read_exact(data).await?;

            let mut streams = self.streams();
            if kind == OPEN {
                if id % 2 == side as u32 || streams.open.contains_key(&id) {
                    return Err(broken());
                }
                let is_full = streams.open.len() >= MAX_STREAMS;
                streams.open.insert(id, State::default());
                drop(streams);
                // A stream that nobody takes is closed by being dropped.
                let stream = Stream { channel: self.clone(), id };
                if !is_full {
                    let _ = accept.send(stream);
                }
                continue;
            }
            // Frames may still be on their way to a stream that we have closed.
            let Some(state) = streams.open.get_mut(&id) else { continue };
            match kind {
                DATA if state.received.len() + state.uncredited + len <= WINDOW => {
                    state.received.extend(&*data);
                }
                CREDIT => state.in_flight = state.in_flight.checked_sub(len).ok_or_else(broken)?,
                FINISH => state.peer_finished = true,
                CLOSE => state.peer_closed = true,
                _ => return Err(broken()),
            }
            state.wake();
        }
    }
}

async fn write_frames(
    mut frames: mpsc::UnboundedReceiver<Frame>,
    writer: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut writer = BufWriter::with_capacity(SMALL_LEN, writer);
    while let Some(frame) = frames.recv().await {
        writer.write_u8(frame.kind).await?;
        writer.write_u32_le(frame.id).await?;
        writer.write_u32_le(frame.len as u32).await?;
        writer.write_all(&frame.data).await?;
        if frames.is_empty() {
            writer.flush().await?;
        }
    }
    Ok(())
}

/// One stream. What was written to it before it is dropped still arrives.
pub struct Stream {
    channel: Channel,
    id: u32,
}

impl Stream {
    fn with_state<T>(&self, act: impl FnOnce(&mut State) -> T) -> T {
        act(self.channel.streams().open.entry(self.id).or_default())
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.with_state(|state| {
            if state.received.is_empty() && !state.peer_finished && !state.peer_closed {
                state.reader = Some(context.waker().clone());
                return Poll::Pending;
            }
            let ready = state.received.as_slices().0;
            let len = ready.len().min(buffer.remaining());
            buffer.put_slice(&ready[..len]);
            state.received.drain(..len);
            state.uncredited += len;
            if state.uncredited >= WINDOW / 4 {
                self.channel.send(CREDIT, self.id, std::mem::take(&mut state.uncredited), &[]);
            }
            Poll::Ready(Ok(()))
        })
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.with_state(|state| {
            if state.peer_closed {
                return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
            }
            if state.in_flight == WINDOW {
                state.writer = Some(context.waker().clone());
                return Poll::Pending;
            }
            let len = bytes.len().min(WINDOW - state.in_flight).min(MAX_DATA_LEN);
            state.in_flight += len;
            self.channel.send(DATA, self.id, len, &bytes[..len]);
            Poll::Ready(Ok(len))
        })
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.channel.send(FINISH, self.id, 0, &[]);
        Poll::Ready(Ok(()))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.channel.streams().open.remove(&self.id);
        self.channel.send(CLOSE, self.id, 0, &[]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type End = (Channel, mpsc::UnboundedReceiver<Stream>);

    fn end(side: Side, wire: tokio::io::DuplexStream) -> End {
        let (reader, writer) = tokio::io::split(wire);
        Channel::start(side, reader, writer)
    }

    fn pair() -> (End, End) {
        let (host, inside) = tokio::io::duplex(777);
        (end(Side::Host, host), end(Side::Box, inside))
    }

    #[tokio::test]
    async fn a_stream_that_nobody_reads_holds_up_no_other() {
        let ((host, _), (_inside, mut accepted)) = pair();
        let mut stalled = host.open();
        let stalling = tokio::spawn(async move { stalled.write_all(&vec![0; 2 * WINDOW]).await });
        let _unread = accepted.recv().await.unwrap();

        let mut sent = vec![0; 5 * WINDOW + 1];
        fastrand::Rng::with_seed(1).fill(&mut sent);
        let (mut writer, copy) = (host.open(), sent.clone());
        tokio::spawn(async move { writer.write_all(&copy).await });
        let mut received = Vec::new();
        accepted.recv().await.unwrap().read_to_end(&mut received).await.unwrap();
        assert!(received == sent);
        assert!(!stalling.is_finished());
    }

    #[tokio::test]
    async fn a_finished_stream_still_carries_the_reply() {
        let ((_host, mut accepted), (inside, _)) = pair();
        let mut asking = inside.open();
        asking.write_all(b"question").await.unwrap();
        asking.shutdown().await.unwrap();
        let (mut answering, mut text) = (accepted.recv().await.unwrap(), String::new());
        answering.read_to_string(&mut text).await.unwrap();
        answering.write_all(b", answer").await.unwrap();
        drop(answering);
        asking.read_to_string(&mut text).await.unwrap();
        assert_eq!(text, "question, answer");
        assert_eq!(asking.write(b"more").await.unwrap_err().kind(), io::ErrorKind::BrokenPipe);
    }

    #[tokio::test]
    async fn a_peer_that_breaks_the_rules_ends_the_channel() {
        let frame = |kind: u8, id: u32, len: usize| {
            let data = vec![0; if kind == DATA { len } else { 0 }];
            [&[kind][..], &id.to_le_bytes(), &(len as u32).to_le_bytes(), &data].concat()
        };
        for rubbish in [
            frame(DATA, 1, MAX_DATA_LEN).repeat(5),
            frame(DATA, 1, MAX_DATA_LEN + 1),
            frame(CREDIT, 1, 1),
            frame(OPEN, 1, 0),
            frame(OPEN, 2, 0),
            frame(99, 1, 0),
        ] {
            let (host, mut inside) = tokio::io::duplex(2 * WINDOW);
            let (_host, mut accepted) = end(Side::Host, host);
            inside.write_all(&[frame(OPEN, 1, 0), rubbish].concat()).await.unwrap();
            let _stream = accepted.recv().await.unwrap();
            assert!(accepted.recv().await.is_none());
        }
    }
}
