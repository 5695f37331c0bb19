//! One run's folder: `events`, `bodies`, `output` and `summary.json`.
//!
//! A live run holds a lock on `events`. With an exit in its summary a run is finished; without
//! one it is running if the lock is held, and interrupted if not.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use runpen_files::{Dir, OsText};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use serde::{Deserialize, Serialize};

use crate::bodies::{self, BodyWriter};
use crate::log::{LogReader, LogWriter};
use crate::{Body, Event, Exit, Hash, Objects, Record, Store, damaged, lock};

pub(crate) const SUMMARY: &str = "summary.json";
const MIN_LONG_OUTPUT: usize = 32 << 10;
const MAX_EVENTS_LEN: u64 = 512 << 20;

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
    /// The one that answered its newest step.
    pub model: Option<String>,
    /// It, or a run that it went on from, came from elsewhere. `project` is where it was imported.
    #[serde(default)]
    pub is_imported: bool,
    /// The stored one is damaged.
    #[serde(skip)]
    pub is_recovered: bool,
}

impl Summary {
    pub fn take_after(&mut self, parent: &Self) {
        (self.agent, self.project) = (parent.agent.clone(), parent.project.clone());
        self.is_imported = parent.is_imported;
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

pub fn is_run_id(text: &str) -> bool {
    u64::from_str_radix(text, 16).is_ok_and(|number| text.len() == 10 && format_id(number) == text)
}

pub(crate) fn read_summary(folder: &Path) -> io::Result<(Summary, Status)> {
    let read = || -> io::Result<Summary> {
        Ok(serde_json::from_slice(&fs_err::read(folder.join(SUMMARY))?)
            .unwrap_or_else(|_| recover_summary(folder)))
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

/// From the events, as far as they can be read.
fn recover_summary(folder: &Path) -> Summary {
    let (id, events) =
        (folder.file_name().unwrap_or_default().to_string_lossy().into(), folder.join("events"));
    let mut summary = Summary {
        id,
        title: "(its summary is damaged)".into(),
        is_recovered: true,
        ..Summary::default()
    };
    let records = File::open(&events).and_then(LogReader::open).and_then(|it| records_in(&it));
    for Record { at_us, event } in records.unwrap_or_default().0 {
        summary.duration_us = at_us;
        match event {
            Event::Start(it) => {
                summary.project =
                    it.roots.first().map(|root| root.path.clone()).unwrap_or_default();
                (summary.agent, summary.parent, summary.is_imported) =
                    (it.agent, it.parent, it.imported.is_some());
            }
            Event::Request(it) => summary.steps = it.step.unwrap_or(summary.steps),
            Event::End { exit } => summary.exit = Some(exit),
            _ => {}
        }
    }
    let ended = events
        .metadata()
        .and_then(|it| it.modified())
        .ok()
        .and_then(|it| it.duration_since(SystemTime::UNIX_EPOCH).ok());
    Summary {
        started_us: (ended.unwrap_or_default().as_micros() as u64)
            .saturating_sub(summary.duration_us),
        ..summary
    }
}

/// Also gives whether no frame is damaged.
fn records_in(events: &LogReader) -> io::Result<(Vec<Record>, bool)> {
    events.parse_lines(|line| serde_json::from_str(str::from_utf8(line).ok()?).ok())
}

pub struct RunWriter {
    id: String,
    folder: PathBuf,
    started: Instant,
    summary: Mutex<Summary>,
    events: Mutex<LogWriter>,
    bodies: Mutex<BodyWriter>,
    /// Made when it is first needed.
    output: Mutex<Option<BodyWriter>>,
    objects: Arc<Objects>,
}

impl RunWriter {
    pub(crate) fn create(store: &Store, among: &str) -> io::Result<Self> {
        // Or a sweep would take the new folder for one that was abandoned.
        let _hold = crate::hold::shared(&store.root);
        let (number, id, folder) = loop {
            let number = fastrand::u64(..1 << 40);
            let id = format_id(number);
            let folder = store.root.join(among).join(&id);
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
            events: Mutex::new(LogWriter::new(events)),
            bodies: Mutex::new(BodyWriter::new(dir.create("bodies", 0o600)?)),
            output: Mutex::default(),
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
        events.append(&line_of(&Record { at_us: self.elapsed_us(), event })?)
    }

    /// For an event that has its time already.
    pub fn record(&self, record: &Record) -> io::Result<()> {
        lock(&self.events).append(&line_of(record)?)
    }

    /// Makes a draft the run that `summary` names, in one step and in place of any that is there.
    pub fn put_in_place(self, store: &Store, summary: &Summary) -> io::Result<()> {
        self.objects.publish()?;
        let (dir, place) = (Dir::open(&self.folder)?, store.run_folder(&summary.id));
        dir.write(SUMMARY, &serde_json::to_vec(summary)?, 0o600)?;
        dir.names()?.iter().try_for_each(|name| dir.file(name)?.0.sync_data())?;
        drop(self.events);
        if !place.exists() {
            return fs_err::rename(&self.folder, place);
        }
        renameat_with(CWD, &self.folder, CWD, place, RenameFlags::EXCHANGE)?;
        fs_err::remove_dir_all(&self.folder)
    }

    pub fn body(&self, bytes: &[u8]) -> io::Result<Body> {
        lock(&self.bodies).append(bytes)
    }

    /// Long output is kept apart, so that reading the answers does not mean unpacking it. Short output
    /// stays where the request that repeats it is compressed against it.
    pub fn output(&self, bytes: &[u8]) -> io::Result<Body> {
        if bytes.len() < MIN_LONG_OUTPUT {
            return self.body(bytes);
        }
        let mut output = lock(&self.output);
        let log = match &mut *output {
            Some(log) => log,
            none => none.insert(BodyWriter::new(Dir::open(&self.folder)?.create("output", 0o600)?)),
        };
        let mut body = log.append(bytes)?;
        body.output = true;
        Ok(body)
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

    /// For a draft, whose content nobody else knows of.
    pub fn discard_whole(self) -> io::Result<()> {
        self.objects.remove_own_pack();
        self.discard()
    }

    fn elapsed_us(&self) -> u64 {
        self.started.elapsed().as_micros() as u64
    }
}

fn line_of(record: &Record) -> io::Result<Vec<u8>> {
    Ok([serde_json::to_vec(record)?, b"\n".into()].concat())
}

pub struct RunReader {
    pub summary: Summary,
    pub status: Status,
    /// Up to the first record that is cut or damaged.
    pub records: Vec<Record>,
    /// There was such a record, other than a last one that a kill cut short.
    pub is_damaged: bool,
    pub objects: Arc<Objects>,
    bodies: LogReader,
    output: Option<LogReader>,
}

impl RunReader {
    pub(crate) fn open(store: &Store, id: &str) -> io::Result<Self> {
        let pack =
            u64::from_str_radix(id, 16).map_err(|_| damaged(format!("`{id}` is no run id")))?;
        let (folder, objects) =
            (store.run_folder(id), Arc::new(Objects::new(&store.root, pack, store.base.clone())));
        let (summary, mut status) = read_summary(&folder)?;
        let log = |name| LogReader::open(fs_err::File::open(folder.join(name))?.into());
        // Events first: all that one refers to was written before it.
        let events = log("events")?;
        if events.len() > MAX_EVENTS_LEN {
            return Err(damaged(format!("its events pass {} MiB", MAX_EVENTS_LEN >> 20)));
        }
        let (records, is_intact) = records_in(&events)?;
        let ended = records.iter().rev().any(|record| matches!(record.event, Event::End { .. }));
        let is_damaged = !ended && (status == Status::Finished || !is_intact);
        if status == Status::Finished && !ended {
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
            bodies: log("bodies")?,
            output: log("output").ok(),
        })
    }

    /// Each checkpoint's trees, oldest first.
    pub fn trees(&self) -> impl Iterator<Item = &Vec<Hash>> {
        self.records.iter().filter_map(|it| {
            if let Event::Checkpoint(it) = &it.event { Some(&it.trees) } else { None }
        })
    }

    pub fn body(&self, body: Body) -> io::Result<Vec<u8>> {
        let log = if body.output { self.output.as_ref() } else { Some(&self.bodies) };
        bodies::read(log.ok_or_else(|| damaged("its long output is missing"))?, body)
    }
}
