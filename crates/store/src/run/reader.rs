//! Reading a stored run.

use std::io;
use std::sync::Arc;

use super::summary::{Status, Summary, read_summary};
use crate::bodies::{self, Body};
use crate::error::damaged;
use crate::event::{Event, Record};
use crate::hash::Hash;
use crate::layout::{BODIES, EVENTS, OUTPUT};
use crate::log::{LogReader, ParseLine, ParsedLog};
use crate::objects::Objects;
use crate::store::Store;

const MAX_EVENTS_LEN: u64 = 512 << 20;

impl Store {
    /// Reads a run's summary and events. The run may still be going.
    pub fn open_run(&self, id: &str) -> io::Result<RunReader> {
        RunReader::open(self, id, |line| Record::from_line(line).map(Some))
    }

    /// Like [`Store::open_run`], for a run's totals and changes. To spare memory, the commands have no
    /// output, and the exchanges no header but `user-agent`.
    pub fn open_outline(&self, id: &str) -> io::Result<RunReader> {
        RunReader::open(self, id, outline_of_line)
    }
}

fn outline_of_line(line: &[u8]) -> Option<Option<Record>> {
    let mut record = Record::from_line(line)?;
    match &mut record.event {
        Event::Output { .. } => return Some(None),
        Event::Request(request) => {
            let request = Arc::make_mut(request);
            request.headers.retain(|(name, _)| name == "user-agent");
            request.headers.shrink_to_fit();
        }
        Event::Response(response) => response.headers = Vec::new(),
        _ => {}
    }
    Some(Some(record))
}

/// A stored run, with its events in memory. Bodies and content are read on demand.
pub struct RunReader {
    pub summary: Summary,
    pub status: Status,
    /// The records before the first one that is cut or damaged.
    pub records: Vec<Record>,
    /// Whether a record is cut or damaged, other than a last one that a kill cut short.
    pub is_damaged: bool,
    pub objects: Arc<Objects>,
    bodies: LogReader,
    output: Option<LogReader>,
}

impl RunReader {
    fn open(store: &Store, id: &str, parse: ParseLine<Record>) -> io::Result<Self> {
        let number =
            u64::from_str_radix(id, 16).map_err(|_| damaged(format!("`{id}` is no run id")))?;
        let folder = store.run_folder(id);
        let objects = Arc::new(store.objects_of_run(number));
        let (summary, mut status) = read_summary(&folder)?;
        let open_log = |name| LogReader::open(fs_err::File::open(folder.join(name))?.into());
        // The events are opened first, since all that an event refers to was written before it.
        let events = open_log(EVENTS)?;
        if events.len() > MAX_EVENTS_LEN {
            return Err(damaged(format!("its events pass {} MiB", MAX_EVENTS_LEN >> 20)));
        }
        let ParsedLog { lines: records, is_intact } = events.parse_lines(parse)?;
        let has_end = records.iter().rev().any(|record| matches!(record.event, Event::End { .. }));
        let is_damaged = !has_end && (status == Status::Finished || !is_intact);
        if status == Status::Finished && !has_end {
            status = Status::Interrupted;
        }
        if status != Status::Finished {
            objects.scan_own_pack();
        }
        Ok(Self {
            summary,
            status,
            records,
            is_damaged,
            objects,
            bodies: open_log(BODIES)?,
            output: open_log(OUTPUT).ok(),
        })
    }

    /// Each checkpoint's trees, oldest first.
    pub fn trees(&self) -> impl Iterator<Item = &Vec<Hash>> {
        self.records.iter().filter_map(|record| match &record.event {
            Event::Checkpoint(checkpoint) => Some(&checkpoint.trees),
            _ => None,
        })
    }

    /// The bytes that an event refers to.
    pub fn body(&self, body: Body) -> io::Result<Vec<u8>> {
        bodies::read(self.log_of(body)?, body)
    }

    /// How many bytes [`Self::body`] would read, which is quick to find out.
    pub fn body_read_len(&self, body: Body) -> io::Result<u64> {
        bodies::read_len(self.log_of(body)?, body)
    }

    fn log_of(&self, body: Body) -> io::Result<&LogReader> {
        let log = if body.output { self.output.as_ref() } else { Some(&self.bodies) };
        log.ok_or_else(|| damaged("its long output is missing"))
    }
}
