//! One run's folder: `events`, `bodies` and `summary.json`.
//!
//! A live run holds a lock on `events`. With an exit in its summary a run is finished; without
//! one it is running if the lock is held, and interrupted if not.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use runpen_files::{Dir, OsText};
use serde::{Deserialize, Serialize};

use crate::bodies::{self, BodyWriter};
use crate::log::{LogReader, LogWriter};
use crate::{Body, Event, Exit, Objects, Record, Store, damaged, lock};

const SUMMARY: &str = "summary.json";
const EVENTS_WINDOW_LOG: u32 = 18;

/// What `list` needs, so that it opens no log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub id: String,
    pub agent: String,
    pub project: OsText,
    /// Since the Unix epoch.
    pub started_us: u64,
    /// The first prompt, or the command line.
    pub title: String,
    pub steps: u32,
    pub duration_us: u64,
    pub exit: Option<Exit>,
    /// The run that it went on from.
    pub parent: Option<String>,
}

impl Summary {
    pub fn take_after(&mut self, parent: &Self) {
        (self.agent, self.project) = (parent.agent.clone(), parent.project.clone());
        (self.title, self.parent) = (parent.title.clone(), Some(parent.id.clone()));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Running,
    Finished,
    Interrupted,
}

pub(crate) fn format_id(number: u64) -> String {
    format!("{number:010x}")
}

pub(crate) fn read_summary(folder: &Path) -> io::Result<(Summary, Status)> {
    let read = || -> io::Result<Summary> {
        serde_json::from_slice(&fs_err::read(folder.join(SUMMARY))?).map_err(damaged)
    };
    let summary = read()?;
    if summary.exit.is_some() {
        return Ok((summary, Status::Finished));
    }
    if File::open(folder.join("events"))?.try_lock_shared().is_err() {
        return Ok((summary, Status::Running));
    }
    // It may have finished between the reading and the look at the lock.
    let summary = read()?;
    let status = if summary.exit.is_some() { Status::Finished } else { Status::Interrupted };
    Ok((summary, status))
}

pub struct RunWriter {
    id: String,
    folder: PathBuf,
    started: Instant,
    summary: Mutex<Summary>,
    events: Mutex<LogWriter>,
    bodies: Mutex<BodyWriter>,
    objects: Arc<Objects>,
}

impl RunWriter {
    pub(crate) fn create(store: &Store) -> io::Result<Self> {
        let (number, id, folder) = loop {
            let number = fastrand::u64(..1 << 40);
            let id = format_id(number);
            let folder = store.run_folder(&id);
            match fs_err::create_dir(&folder) {
                Ok(()) => break (number, id, folder),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error),
            }
        };
        let dir = Dir::open(&folder)?;
        let events = dir.create("events", 0o600)?;
        events.lock()?;
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let started_us = since_epoch.as_micros() as u64;
        Ok(Self {
            summary: Mutex::new(Summary { id: id.clone(), started_us, ..Summary::default() }),
            id,
            folder,
            started: Instant::now(),
            events: Mutex::new(LogWriter::new(events, EVENTS_WINDOW_LOG)),
            bodies: Mutex::new(BodyWriter::new(dir.create("bodies", 0o600)?)),
            objects: Arc::new(Objects::new(&store.root, number, store.base.clone())),
        })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn objects(&self) -> &Arc<Objects> {
        &self.objects
    }

    pub fn event(&self, event: Event) -> io::Result<()> {
        let mut events = lock(&self.events);
        let mut line = serde_json::to_vec(&Record { at_us: self.elapsed_us(), event })?;
        line.push(b'\n');
        events.append(&line)
    }

    pub fn body(&self, bytes: &[u8]) -> io::Result<Body> {
        lock(&self.bodies).append(bytes)
    }

    /// Stores a body that probably repeats much of an earlier one.
    pub fn request_body(&self, bytes: &[u8]) -> io::Result<Body> {
        lock(&self.bodies).append_repetitive(bytes)
    }

    /// Changes the summary. The run is listed from the first call on.
    pub fn summarise(&self, change: impl FnOnce(&mut Summary)) -> io::Result<()> {
        let mut summary = lock(&self.summary);
        change(&mut summary);
        summary.duration_us = self.elapsed_us();
        Dir::open(&self.folder)?.write(SUMMARY, &serde_json::to_vec(&*summary)?, 0o600)
    }

    pub fn finish(&self, exit: Exit) -> io::Result<()> {
        self.objects.publish()?;
        self.event(Event::End { exit })?;
        self.summarise(|summary| summary.exit = Some(exit))
    }

    /// Removes a run whose agent never started. Its content stays, since others may use it.
    pub fn discard(&self) -> io::Result<()> {
        fs_err::remove_dir_all(&self.folder)
    }

    fn elapsed_us(&self) -> u64 {
        self.started.elapsed().as_micros() as u64
    }
}

pub struct RunReader {
    pub summary: Summary,
    pub status: Status,
    /// Up to the first record that is cut or damaged.
    pub records: Vec<Record>,
    pub objects: Arc<Objects>,
    bodies: LogReader,
}

impl RunReader {
    pub(crate) fn open(store: &Store, id: &str) -> io::Result<Self> {
        let pack =
            u64::from_str_radix(id, 16).map_err(|_| damaged(format!("`{id}` is no run id")))?;
        let folder = store.run_folder(id);
        let (summary, mut status) = read_summary(&folder)?;
        let log = |name| LogReader::open(fs_err::File::open(folder.join(name))?.into());
        // Events first: all that one refers to was written before it.
        let lines = log("events")?.read_intact()?;
        let records: Vec<Record> = serde_json::Deserializer::from_slice(&lines)
            .into_iter()
            .map_while(Result::ok)
            .collect();
        let ended = records.iter().rev().any(|record| matches!(record.event, Event::End { .. }));
        if status == Status::Finished && !ended {
            status = Status::Interrupted;
        }
        let objects = Arc::new(Objects::new(&store.root, pack, store.base.clone()));
        if status != Status::Finished {
            objects.scan_own_pack();
        }
        Ok(Self { summary, status, records, objects, bodies: log("bodies")? })
    }

    pub fn body(&self, body: Body) -> io::Result<Vec<u8>> {
        bodies::read(&self.bodies, body)
    }
}
