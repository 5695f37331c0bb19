//! The streams of a run: input and output, which are recorded in pieces, one to an event.

use std::collections::HashMap;

use runpen_store::{Body, Event, Record, Stream};

#[derive(PartialEq, Eq, Hash)]
pub enum StreamId {
    Stdout { command: u32 },
    Stderr { command: u32 },
    Stdin,
    Keystrokes,
}

/// Which of a response's parts holds the times and lengths of its chunks.
pub const CHUNKS_PART: usize = 1;

/// The stream that an event has a piece of, and that piece.
pub fn stream_piece(event: &Event) -> Option<(StreamId, Body)> {
    Some(match *event {
        Event::Output { command, stream: Stream::Stdout, body } => {
            (StreamId::Stdout { command }, body)
        }
        Event::Output { command, stream: Stream::Stderr, body } => {
            (StreamId::Stderr { command }, body)
        }
        Event::Stdin { body } => (StreamId::Stdin, body),
        Event::Keystrokes { body } => (StreamId::Keystrokes, body),
        _ => return None,
    })
}

/// The pieces of each stream, each with the index of its record.
pub fn pieces_by_stream(records: &[Record]) -> HashMap<StreamId, Vec<(usize, Body)>> {
    let mut streams = HashMap::<_, Vec<_>>::new();
    for (index, record) in records.iter().enumerate() {
        if let Some((stream, body)) = stream_piece(&record.event) {
            streams.entry(stream).or_default().push((index, body));
        }
    }
    streams
}
