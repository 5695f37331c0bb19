//! Tests of the channel over a pipe in memory. None waits for a time: frames arrive in order, so a
//! stream that has been accepted proves that all the frames before it have been taken in.

use tokio::io::DuplexStream;
use tokio::task::JoinSet;

use super::*;

/// One end of a channel.
struct End {
    channel: Channel,
    incoming: mpsc::UnboundedReceiver<Stream>,
}

impl End {
    fn start(side: Side, wire: DuplexStream) -> Self {
        let (reader, writer) = tokio::io::split(wire);
        let (channel, incoming) = Channel::start(side, reader, writer);
        Self { channel, incoming }
    }

    async fn accept(&mut self) -> Stream {
        self.incoming.recv().await.unwrap()
    }

    /// Waits for the channel to end, and fails if the peer opens another stream first.
    async fn assert_ends(&mut self, case: &str) {
        assert!(self.incoming.recv().await.is_none(), "{case}");
    }

    /// Waits until this end has taken in every frame that `peer` has sent so far.
    async fn catch_up_with(&mut self, peer: &End) {
        let marker = peer.channel.open();
        assert_eq!(self.accept().await.id, marker.id);
    }

    /// The bytes that wait for a reader, in all streams.
    fn buffered(&self) -> usize {
        self.channel.streams.lock().open.values().map(|state| state.received.len()).sum()
    }
}

/// The host's end and the box's. The pipe's odd size cuts the frames at ever different places.
fn connected() -> (End, End) {
    let (host_wire, guest_wire) = tokio::io::duplex(777);
    (End::start(Side::Host, host_wire), End::start(Side::Box, guest_wire))
}

/// The host's end, and the other end of its pipe, for frames that are written by hand.
fn host_and_wire() -> (End, DuplexStream) {
    let (host_wire, wire) = tokio::io::duplex(2 * WINDOW);
    (End::start(Side::Host, host_wire), wire)
}

fn header(kind: u8, id: u32, len: usize) -> Vec<u8> {
    [&[kind][..], &id.to_le_bytes(), &(len as u32).to_le_bytes()].concat()
}

fn data_frame(id: u32, data: &[u8]) -> Vec<u8> {
    [&header(DATA, id, data.len()), data].concat()
}

/// Data frames that fill a stream's window exactly.
fn whole_window(id: u32) -> Vec<u8> {
    data_frame(id, &vec![0; MAX_DATA_LEN]).repeat(WINDOW / MAX_DATA_LEN)
}

async fn assert_next_on_wire(wire: &mut DuplexStream, expected: &[u8]) {
    let mut bytes = vec![0; expected.len()];
    wire.read_exact(&mut bytes).await.unwrap();
    assert!(bytes == expected, "{:?}", &bytes[..bytes.len().min(64)]);
}

fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

async fn read_all(stream: &mut (impl AsyncRead + Unpin)) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).await.unwrap();
    bytes
}

/// Writes until the stream would block, and returns how many bytes it took.
fn fill_window(stream: &mut Stream) -> usize {
    let mut context = Context::from_waker(Waker::noop());
    let mut total = 0;
    while let Poll::Ready(len) = Pin::new(&mut *stream).poll_write(&mut context, &[0; 100_000]) {
        total += len.unwrap();
        assert!(total <= WINDOW, "the writer is not held back");
    }
    total
}

async fn assert_broken_pipe(stream: &mut Stream) {
    assert_eq!(stream.write(b"more").await.unwrap_err().kind(), io::ErrorKind::BrokenPipe);
}

// Opening, interleaving and order.

#[tokio::test]
async fn both_sides_open_streams_at_once_and_each_finds_its_own() {
    let (mut host, mut guest) = connected();
    let mut opened = Vec::new();
    for number in 0..3 {
        for (end, name) in [(&host, "host"), (&guest, "guest")] {
            let mut stream = end.channel.open();
            let text = format!("{name} {number}");
            stream.write_all(text.as_bytes()).await.unwrap();
            stream.shutdown().await.unwrap();
            opened.push((stream, text));
        }
    }
    for number in 0..3 {
        for (end, opener) in [(&mut guest, "host"), (&mut host, "guest")] {
            let mut stream = end.accept().await;
            let text = read_all(&mut stream).await;
            assert_eq!(text, format!("{opener} {number}").as_bytes());
            stream.write_all(&text.to_ascii_uppercase()).await.unwrap();
        }
    }
    for (mut stream, text) in opened {
        assert_eq!(read_all(&mut stream).await, text.to_uppercase().as_bytes());
    }
}

#[tokio::test]
async fn frames_are_written_as_documented() {
    let (host, mut wire) = host_and_wire();
    let mut first = host.channel.open();
    let _second = host.channel.open();
    first.write_all(b"hi").await.unwrap();
    first.shutdown().await.unwrap();
    drop(first);

    let frames: [&[u8]; 5] = [
        &[0, 0, 0, 0, 0, 0, 0, 0, 0],
        &[0, 2, 0, 0, 0, 0, 0, 0, 0],
        &[1, 0, 0, 0, 0, 2, 0, 0, 0, b'h', b'i'],
        &[3, 0, 0, 0, 0, 0, 0, 0, 0],
        &[4, 0, 0, 0, 0, 0, 0, 0, 0],
    ];
    assert_next_on_wire(&mut wire, &frames.concat()).await;
}

#[tokio::test]
async fn interleaved_writes_keep_their_order_within_each_stream() {
    for seed in 0..5 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (host, mut guest) = connected();
        let mut streams: Vec<_> = (0..8).map(|_| host.channel.open()).collect();
        let mut sent = vec![Vec::new(); streams.len()];
        for _ in 0..200 {
            let index = random.usize(..streams.len());
            let piece = noise(random.u64(..), random.usize(..2000));
            streams[index].write_all(&piece).await.unwrap();
            sent[index].extend(piece);
        }
        drop(streams);
        for expected in sent {
            assert!(read_all(&mut guest.accept().await).await == expected, "seed {seed}");
        }
    }
}

#[tokio::test]
async fn streams_longer_than_the_window_are_echoed_in_both_directions_at_once() {
    let (host, guest) = connected();
    let mut clients = JoinSet::new();
    for (seed, end) in [&host, &guest, &host, &guest].into_iter().enumerate() {
        let (mut reader, mut writer) = tokio::io::split(end.channel.open());
        clients.spawn(async move {
            let sent = noise(seed as u64, WINDOW + MAX_DATA_LEN + seed);
            let sending = async {
                writer.write_all(&sent).await.unwrap();
                writer.shutdown().await.unwrap();
            };
            let ((), echoed) = tokio::join!(sending, read_all(&mut reader));
            assert!(echoed == sent, "seed {seed}");
        });
    }
    for mut end in [host, guest] {
        for _ in 0..2 {
            let (mut reader, mut writer) = tokio::io::split(end.accept().await);
            tokio::spawn(async move { tokio::io::copy(&mut reader, &mut writer).await });
        }
    }
    clients.join_all().await;
}

// Flow control.

#[tokio::test]
async fn a_stream_that_nobody_reads_holds_up_no_other() {
    let (host, mut guest) = connected();
    let mut stalled = host.channel.open();
    let stalling = tokio::spawn(async move { stalled.write_all(&vec![0; 2 * WINDOW]).await });
    let _unread = guest.accept().await;

    let sent = noise(1, 5 * WINDOW + 1);
    let mut writer = host.channel.open();
    let copy = sent.clone();
    tokio::spawn(async move { writer.write_all(&copy).await });
    assert!(read_all(&mut guest.accept().await).await == sent);
    assert!(!stalling.is_finished());
    assert_eq!(guest.buffered(), WINDOW);
}

#[tokio::test]
async fn a_writer_gets_one_window_ahead_and_then_only_as_far_as_the_reader_goes() {
    let (mut host, mut guest) = connected();
    let mut writer = host.channel.open();
    let mut reader = guest.accept().await;

    assert_eq!(fill_window(&mut writer), WINDOW);
    guest.catch_up_with(&host).await;
    host.catch_up_with(&guest).await;
    assert_eq!(guest.buffered(), WINDOW);
    assert_eq!(fill_window(&mut writer), 0, "arriving is not being read");

    reader.read_exact(&mut vec![0; WINDOW / 2]).await.unwrap();
    host.catch_up_with(&guest).await;
    assert_eq!(fill_window(&mut writer), WINDOW / 2);
    guest.catch_up_with(&host).await;
    assert_eq!(guest.buffered(), WINDOW);
}

#[tokio::test]
async fn a_long_write_is_cut_into_frames_that_the_peer_allows() {
    let (host, mut wire) = host_and_wire();
    let bytes = noise(2, MAX_DATA_LEN + 1);
    host.channel.open().write_all(&bytes).await.unwrap();

    let (first, rest) = bytes.split_at(MAX_DATA_LEN);
    let frames = [header(OPEN, 0, 0), data_frame(0, first), data_frame(0, rest)];
    assert_next_on_wire(&mut wire, &frames.concat()).await;
}

#[tokio::test]
async fn a_stream_past_the_limit_is_closed_until_another_makes_room() {
    let (mut host, guest) = connected();
    let _opened: Vec<_> = (0..MAX_STREAMS).map(|_| guest.channel.open()).collect();
    let mut accepted = Vec::new();
    for _ in 0..MAX_STREAMS {
        accepted.push(host.accept().await);
    }

    let mut refused = guest.channel.open();
    assert_eq!(read_all(&mut refused).await, b"");
    assert_broken_pipe(&mut refused).await;

    accepted.pop();
    let admitted = guest.channel.open();
    assert_eq!(host.accept().await.id, admitted.id);
}

// Half-close and drop.

#[tokio::test]
async fn a_finished_stream_still_carries_the_reply() {
    let (mut host, guest) = connected();
    let mut asking = guest.channel.open();
    asking.write_all(b"question").await.unwrap();
    asking.shutdown().await.unwrap();

    let mut answering = host.accept().await;
    assert_eq!(read_all(&mut answering).await, b"question");
    answering.write_all(b"answer").await.unwrap();
    drop(answering);

    assert_eq!(read_all(&mut asking).await, b"answer");
    assert_broken_pipe(&mut asking).await;
}

#[tokio::test]
async fn what_was_written_before_a_drop_arrives_and_then_nothing_is_kept() {
    let (host, mut guest) = connected();
    let sent = noise(3, WINDOW);
    host.channel.open().write_all(&sent).await.unwrap();

    assert!(read_all(&mut guest.accept().await).await == sent);
    for end in [host, guest] {
        assert!(end.channel.streams.lock().open.is_empty());
    }
}

#[tokio::test]
async fn dropping_a_stream_wakes_its_blocked_writer_and_spares_the_others() {
    let (host, mut guest) = connected();
    let mut writer = host.channel.open();
    let reader = guest.accept().await;
    fill_window(&mut writer);

    // `join!` polls the writer first, so the writer is waiting when the reader is dropped.
    tokio::join!(assert_broken_pipe(&mut writer), async { drop(reader) });

    // The window's data, which was still on its way to the dropped stream, is thrown away.
    host.channel.open().write_all(b"next").await.unwrap();
    assert_eq!(read_all(&mut guest.accept().await).await, b"next");
    assert_eq!(guest.buffered(), 0);
}

#[tokio::test]
async fn a_stream_is_closed_if_the_peer_accepts_none() {
    let (host, guest) = connected();
    drop(guest.incoming);
    let mut stream = host.channel.open();
    assert_eq!(read_all(&mut stream).await, b"");
    assert_broken_pipe(&mut stream).await;
}

// A peer that vanishes.

#[tokio::test]
async fn a_peer_that_vanishes_wakes_every_reader_and_writer() {
    let (mut host, wire) = host_and_wire();
    let mut reading = host.channel.open();
    let mut writing = host.channel.open();
    fill_window(&mut writing);

    let (received, (), ()) =
        tokio::join!(read_all(&mut reading), assert_broken_pipe(&mut writing), async {
            drop(wire)
        });

    assert_eq!(received, b"");
    host.assert_ends("the peer is gone").await;
    let mut late = host.channel.open();
    assert_eq!(read_all(&mut late).await, b"");
    assert_broken_pipe(&mut late).await;
}

#[tokio::test]
async fn a_peer_that_vanishes_inside_a_frame_leaves_only_the_whole_frames() {
    let last = data_frame(1, b"cut short");
    for len in 0..last.len() {
        let (mut host, mut wire) = host_and_wire();
        let frames = [header(OPEN, 1, 0), data_frame(1, b"whole"), last[..len].to_vec()];
        wire.write_all(&frames.concat()).await.unwrap();
        drop(wire);

        let mut stream = host.accept().await;
        host.assert_ends("the peer is gone").await;
        assert_eq!(read_all(&mut stream).await, b"whole", "cut after {len} bytes");
    }
}

// Malformed and oversized frames.

#[tokio::test]
async fn a_peer_that_breaks_the_rules_ends_the_channel() {
    let cases = [
        ("a frame past the window", data_frame(1, &vec![0; MAX_DATA_LEN]).repeat(5)),
        ("a byte past the window", [whole_window(1), data_frame(1, b"x")].concat()),
        ("an oversized frame", data_frame(1, &vec![0; MAX_DATA_LEN + 1])),
        ("the largest length", header(DATA, 1, u32::MAX as usize)),
        ("an oversized frame for no stream", header(DATA, 7, MAX_DATA_LEN + 1)),
        ("credit for what was not sent", header(CREDIT, 1, 1)),
        ("an id that is in use", header(OPEN, 1, 0)),
        ("an id of the other side", header(OPEN, 2, 0)),
        ("an unknown kind", header(99, 1, 0)),
    ];
    for (case, rubbish) in cases {
        let (mut host, mut wire) = host_and_wire();
        // A channel that went on would accept stream 3.
        let frames = [header(OPEN, 1, 0), rubbish, header(OPEN, 3, 0)];
        wire.write_all(&frames.concat()).await.unwrap();

        let mut stream = host.accept().await;
        host.assert_ends(case).await;
        assert!(host.buffered() <= WINDOW, "{case}");
        assert_broken_pipe(&mut stream).await;
    }
}

#[tokio::test]
async fn a_peer_at_the_edge_of_the_rules_keeps_the_channel() {
    let cases = [
        ("a full window", whole_window(1)),
        ("an empty frame", data_frame(1, b"")),
        ("no credit", header(CREDIT, 1, 0)),
        ("data for a stream that is gone", data_frame(7, b"late")),
        ("credit for a stream that is gone", header(CREDIT, 7, WINDOW)),
        ("a second close", header(CLOSE, 1, 0).repeat(2)),
    ];
    for (case, frames) in cases {
        let (mut host, mut wire) = host_and_wire();
        wire.write_all(&[header(OPEN, 1, 0), frames, header(OPEN, 3, 0)].concat()).await.unwrap();

        let _first = host.accept().await;
        assert_eq!(host.incoming.recv().await.map(|stream| stream.id), Some(3), "{case}");
    }
}

#[tokio::test]
async fn random_frames_cause_no_panic_and_no_hang() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut host, mut wire) = host_and_wire();
        wire.write_all(&header(OPEN, 1, 0)).await.unwrap();
        for _ in 0..20 {
            let id = random.u32(..6);
            let len = random.usize(..4);
            let frame = match random.u8(..=CLOSE + 1) {
                DATA => data_frame(id, &noise(seed, len)),
                kind => header(kind, id, len),
            };
            wire.write_all(&frame).await.unwrap();
        }
        drop(wire);

        while let Some(mut stream) = host.incoming.recv().await {
            read_all(&mut stream).await;
        }
        // A task that had panicked would have left this unset.
        assert!(host.channel.streams.lock().ended, "seed {seed}");
    }
}
