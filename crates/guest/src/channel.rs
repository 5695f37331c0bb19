//! Many flow-controlled streams over one byte stream. Either side may open one.
//!
//! A frame is a kind byte, a stream id and a length (little-endian `u32`s), and for data that
//! many bytes. A sender may be at most [`WINDOW`] bytes ahead of the reader of a stream, so a
//! stream that nobody reads holds up no other, and a peer cannot make us buffer without bound.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use tokio::io::{
    AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter, ReadBuf,
};
use tokio::sync::mpsc;

/// How far a sender may be ahead of a stream's reader.
const WINDOW: usize = 1 << 20;
/// The most data that one frame carries.
pub const MAX_DATA_LEN: usize = 256 << 10;
/// Small frames are gathered in buffers of this size. Larger ones pass the buffers by.
const BUFFER_LEN: usize = 16 << 10;
/// While this many streams are open, each further one that the peer opens is closed at once.
const MAX_STREAMS: usize = 2048;

/// The sender has opened a stream.
const OPEN: u8 = 0;
/// `length` bytes of the stream follow.
const DATA: u8 = 1;
/// The reader has taken `length` more bytes.
const CREDIT: u8 = 2;
/// The sender will write no more.
const FINISH: u8 = 3;
/// The sender will neither write nor read any more.
const CLOSE: u8 = 4;

/// An end of the channel. The host's streams have even ids, and the box's have odd ones.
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
struct StreamState {
    received: VecDeque<u8>,
    /// Bytes taken by our reader, and not yet credited to the peer.
    uncredited: usize,
    /// Bytes sent by us, and not yet credited by the peer.
    in_flight: usize,
    peer_finished: bool,
    peer_closed: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

impl StreamState {
    /// Takes in any frame but [`OPEN`].
    fn apply_frame(&mut self, kind: u8, len: usize, data: &[u8]) -> io::Result<()> {
        match kind {
            DATA if self.received.len() + self.uncredited + len <= WINDOW => {
                self.received.extend(data);
            }
            CREDIT => {
                self.in_flight = self.in_flight.checked_sub(len).ok_or_else(protocol_error)?
            }
            FINISH => self.peer_finished = true,
            CLOSE => self.peer_closed = true,
            _ => return Err(protocol_error()),
        }
        self.wake();
        Ok(())
    }

    fn wake(&mut self) {
        for waker in [self.reader.take(), self.writer.take()].into_iter().flatten() {
            waker.wake();
        }
    }
}

struct Streams {
    open: HashMap<u32, StreamState>,
    next_id: u32,
    /// The peer has gone away, or has broken the protocol.
    ended: bool,
}

/// A handle to one end of a channel.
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
        let (accepted, incoming) = mpsc::unbounded_channel();
        let streams = Streams { open: HashMap::new(), next_id: side as u32, ended: false };
        let channel = Self { streams: Arc::new(Mutex::new(streams)), outgoing };
        tokio::spawn(write_frames(frames, writer));
        let reading = channel.clone();
        tokio::spawn(async move {
            let _ = reading.read_frames(side, reader, &accepted).await;
            reading.end();
        });
        (channel, incoming)
    }

    /// Opens a stream to the peer. It can be written to at once.
    pub fn open(&self) -> Stream {
        let mut streams = self.streams.lock();
        let id = streams.next_id;
        streams.next_id = id.wrapping_add(2);
        let state = StreamState { peer_closed: streams.ended, ..StreamState::default() };
        streams.open.insert(id, state);
        self.send_control(OPEN, id);
        Stream { channel: self.clone(), id }
    }

    /// Queues a frame that has no data and no length.
    fn send_control(&self, kind: u8, id: u32) {
        self.send(Frame { kind, id, len: 0, data: Vec::new() });
    }

    fn send(&self, frame: Frame) {
        let _ = self.outgoing.send(frame);
    }

    /// Reads until the peer goes away or breaks the protocol.
    async fn read_frames(
        &self,
        side: Side,
        reader: impl AsyncRead + Unpin,
        incoming: &mpsc::UnboundedSender<Stream>,
    ) -> io::Result<()> {
        let mut reader = BufReader::with_capacity(BUFFER_LEN, reader);
        let mut buffer = vec![0; MAX_DATA_LEN];
        loop {
            let kind = reader.read_u8().await?;
            let id = reader.read_u32_le().await?;
            let len = reader.read_u32_le().await? as usize;
            let data_len = if kind == DATA { len } else { 0 };
            let data = buffer.get_mut(..data_len).ok_or_else(protocol_error)?;
            reader.read_exact(data).await?;
            if kind == OPEN {
                self.accept(side, id, incoming)?;
                continue;
            }
            // Frames may still be on their way to a stream that we have closed.
            if let Some(state) = self.streams.lock().open.get_mut(&id) {
                state.apply_frame(kind, len, data)?;
            }
        }
    }

    /// Takes in a stream that the peer has opened.
    fn accept(
        &self,
        side: Side,
        id: u32,
        incoming: &mpsc::UnboundedSender<Stream>,
    ) -> io::Result<()> {
        let mut streams = self.streams.lock();
        let is_our_id = id % 2 == side as u32;
        if is_our_id || streams.open.contains_key(&id) {
            return Err(protocol_error());
        }
        let is_full = streams.open.len() >= MAX_STREAMS;
        streams.open.insert(id, StreamState::default());
        drop(streams);
        // A stream that nobody takes is closed by being dropped.
        let stream = Stream { channel: self.clone(), id };
        if !is_full {
            let _ = incoming.send(stream);
        }
        Ok(())
    }

    /// Closes every stream, and each one that is opened later.
    fn end(&self) {
        let mut streams = self.streams.lock();
        streams.ended = true;
        for state in streams.open.values_mut() {
            state.peer_closed = true;
            state.wake();
        }
    }
}

fn protocol_error() -> io::Error {
    io::ErrorKind::InvalidData.into()
}

async fn write_frames(
    mut frames: mpsc::UnboundedReceiver<Frame>,
    writer: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut writer = BufWriter::with_capacity(BUFFER_LEN, writer);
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
    fn with_state<T>(&self, change: impl FnOnce(&mut StreamState) -> T) -> T {
        change(self.channel.streams.lock().open.entry(self.id).or_default())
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
                let len = std::mem::take(&mut state.uncredited);
                self.channel.send(Frame { kind: CREDIT, id: self.id, len, data: Vec::new() });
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
            self.channel.send(Frame { kind: DATA, id: self.id, len, data: bytes[..len].to_vec() });
            Poll::Ready(Ok(len))
        })
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.channel.send_control(FINISH, self.id);
        Poll::Ready(Ok(()))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.channel.streams.lock().open.remove(&self.id);
        self.channel.send_control(CLOSE, self.id);
    }
}

#[cfg(test)]
mod tests;
