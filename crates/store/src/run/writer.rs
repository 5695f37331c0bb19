//! Writing a run, live or as a draft.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Once};
use std::time::{Instant, SystemTime};

use parking_lot::Mutex;
use runpen_files::Dir;
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::summary::Summary;
use crate::bodies::{Body, BodyWriter};
use crate::content_lock;
use crate::event::{Event, Exit, Record};
use crate::hash::Hash;
use crate::layout::{
    BODIES, DRAFTS, EVENTS, OUTPUT, RUNS, SUMMARY, format_id, random_number, upgrade_format,
};
use crate::local_facts::LOCAL_FACTS;
use crate::log::LogWriter;
use crate::objects::Objects;
use crate::store::Store;

/// A piece of output from this length on goes to the log of long output.
const MIN_LONG_OUTPUT: usize = 32 << 10;

impl Store {
    /// Begins a run. It is listed once it has a summary.
    pub fn create_run(&self) -> io::Result<RunWriter> {
        RunWriter::create(self, RUNS)
    }

    /// Begins a run that nobody sees until it is put in place, whole.
    pub fn create_draft(&self) -> io::Result<RunWriter> {
        RunWriter::create(self, DRAFTS)
    }
}

/// A run that is being written. Any thread may add to it.
pub struct RunWriter {
    id: String,
    folder: PathBuf,
    started: Instant,
    summary: Mutex<Summary>,
    events: Mutex<LogWriter>,
    /// The events that wait for checkpoint 0, which comes before them in the log. Lock `events` first.
    held_events: Mutex<Option<Vec<Record>>>,
    bodies: Mutex<BodyWriter>,
    /// The log of long output, which is made when it is first needed.
    output: Mutex<Option<BodyWriter>>,
    objects: Arc<Objects>,
    /// Done once the run has a summary and checkpoint 0.
    listed: Once,
}

impl RunWriter {
    /// `parent` is the store's folder of runs, or of drafts.
    fn create(store: &Store, parent: &str) -> io::Result<Self> {
        store.create_layout()?;
        upgrade_format(&store.root)?;
        // Without the lock, a sweep would take the new folder for one that was abandoned.
        let _lock = content_lock::shared(&store.root);
        let (number, id, folder) = loop {
            let number = random_number();
            let id = format_id(number);
            let folder = store.root.join(parent).join(&id);
            match fs_err::create_dir(&folder) {
                Ok(()) => break (number, id, folder),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error),
            }
        };
        let dir = Dir::open(&folder)?;
        let events = dir.create(EVENTS, 0o600)?;
        events.lock()?;
        let objects = store.objects_of_run(number);
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let started_us = since_epoch.as_micros() as u64;
        Ok(Self {
            summary: Mutex::new(Summary { id: id.clone(), started_us, ..Summary::default() }),
            id,
            folder,
            started: Instant::now(),
            events: Mutex::new(LogWriter::new(events)),
            held_events: Mutex::default(),
            bodies: Mutex::new(BodyWriter::new(dir.create(BODIES, 0o600)?)),
            output: Mutex::default(),
            objects: Arc::new(if parent == RUNS { objects.pinning() } else { objects }),
            listed: Once::new(),
        })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn objects(&self) -> &Arc<Objects> {
        &self.objects
    }

    /// Appends an event that happens now.
    pub fn event(&self, event: Event) -> io::Result<()> {
        let mut events = self.events.lock();
        let record = Record { at_us: self.elapsed_us(), event };
        if let Some(held) = &mut *self.held_events.lock() {
            held.push(record);
            return Ok(());
        }
        events.append(&record.to_line()?)
    }

    /// Keeps the events from now on in memory, while the files of checkpoint 0 are read.
    pub fn hold_events(&self) {
        self.held_events.lock().get_or_insert_default();
    }

    /// Appends the events that were held. Each checkpoint among them gets these `trees`.
    pub fn release_events(&self, trees: &[Hash]) -> io::Result<()> {
        let mut events = self.events.lock();
        let held = self.held_events.lock().take();
        for mut record in held.into_iter().flatten() {
            if let Event::Checkpoint(checkpoint) = &mut record.event {
                checkpoint.trees = trees.to_vec();
            }
            events.append(&record.to_line()?)?;
        }
        Ok(())
    }

    /// Appends an event that has its time already.
    pub fn record(&self, record: &Record) -> io::Result<()> {
        self.events.lock().append(&record.to_line()?)
    }

    /// Makes a draft the run that `summary` names, in one step and in place of any that is there.
    pub fn put_in_place(self, store: &Store, summary: &Summary) -> io::Result<()> {
        self.objects.publish()?;
        let dir = Dir::open(&self.folder)?;
        let place = store.run_folder(&summary.id);
        dir.write(SUMMARY, &serde_json::to_vec(summary)?, 0o600)?;
        for name in [LOCAL_FACTS, crate::layout::TRUSTED] {
            if let Ok(local) = std::fs::read(place.join(name)) {
                dir.write(name, &local, 0o600)?;
            }
        }
        for name in &dir.names()? {
            dir.file(name)?.0.sync_data()?;
        }
        drop(self.events);
        if !place.exists() {
            return fs_err::rename(&self.folder, place);
        }
        renameat_with(CWD, &self.folder, CWD, place, RenameFlags::EXCHANGE)?;
        fs_err::remove_dir_all(&self.folder)
    }

    /// Stores bytes, for an event to refer to.
    pub fn body(&self, bytes: &[u8]) -> io::Result<Body> {
        self.bodies.lock().append(bytes)
    }

    /// Stores a piece of a command's output. Long output is kept apart, so that reading the answers
    /// does not mean unpacking it. Short output stays among the bodies, where the request that repeats
    /// it is compressed against it.
    pub fn output(&self, bytes: &[u8]) -> io::Result<Body> {
        if bytes.len() < MIN_LONG_OUTPUT {
            return self.body(bytes);
        }
        let mut output = self.output.lock();
        let log = match &mut *output {
            Some(log) => log,
            none => none.insert(BodyWriter::new(Dir::open(&self.folder)?.create(OUTPUT, 0o600)?)),
        };
        let mut body = log.append(bytes)?;
        body.output = true;
        Ok(body)
    }

    /// Stores a body that probably repeats much of an earlier one.
    pub fn request_body(&self, bytes: &[u8]) -> io::Result<Body> {
        self.bodies.lock().append_repetitive(bytes)
    }

    /// Changes the summary. The run is listed from the first call on.
    pub fn summarise(&self, change: impl FnOnce(&mut Summary)) -> io::Result<()> {
        let mut summary = self.summary.lock();
        change(&mut summary);
        summary.duration_us = self.elapsed_us();
        Dir::open(&self.folder)?.write(SUMMARY, &serde_json::to_vec(&*summary)?, 0o600)?;
        // Until checkpoint 0 is in the log, a sweep cannot know which content the run relies on.
        let _events = self.events.lock();
        if self.held_events.lock().is_none() {
            self.listed.call_once(|| self.objects.admit_sweeps());
        }
        Ok(())
    }

    /// Changes the summary in memory alone. The next [`RunWriter::summarise`] stores the change.
    pub fn summarise_later(&self, change: impl FnOnce(&mut Summary)) {
        change(&mut self.summary.lock());
    }

    /// Publishes the run's content, and marks the run as finished.
    pub fn finish(&self, exit: Exit) -> io::Result<()> {
        self.objects.publish()?;
        self.event(Event::End { exit })?;
        self.summarise(|summary| summary.exit = Some(exit))?;
        self.objects.release_pins();
        // The record is about to be read back, which takes memory of its own.
        self.events.lock().free_memory();
        self.bodies.lock().free_memory();
        if let Some(output) = &mut *self.output.lock() {
            output.free_memory();
        }
        Ok(())
    }

    /// Removes a run whose agent never started. Its content stays, since others may use it.
    pub fn discard(&self) -> io::Result<()> {
        fs_err::remove_dir_all(&self.folder)
    }

    /// Removes a draft and its pack, whose content nobody else knows of.
    pub fn discard_with_pack(self) -> io::Result<()> {
        self.objects.remove_own_pack();
        self.discard()
    }

    fn elapsed_us(&self) -> u64 {
        self.started.elapsed().as_micros() as u64
    }
}
