//! A run's record, from before the agent can write until it is closed or discarded.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use runpen_checkpoint::Scanner;
use runpen_host::{Error, ErrorKind, Reporter, with_progress};
use runpen_secrets::Masker;
use runpen_store::{Event, Exit, Hash, Moment, Objects, RunWriter, Store, Summary};
use runpen_timeline::Timeline;

use crate::launch::definition::Launch;
use crate::launch::stored::HomeSnapshot;
use crate::record::event_log::log_event;
use crate::record::recorder::{MakeRoom, Recorder};
use crate::workspace::prepared::PreparedWorkspace;

/// Where a run is recorded.
pub struct RecordTarget {
    /// The user's store, or a throwaway one for a replay.
    pub store: Store,
    /// The summary of the run that this one goes on from, whose title and project it takes.
    pub parent: Option<Summary>,
    /// `None` if the run may grow without bound.
    pub make_room: Option<MakeRoom>,
}

/// The record of a run that is under way. Dropping it before it is closed leaves no run in the store.
pub struct Recording {
    pub recorder: Arc<Recorder>,
    /// `None` if the user wants no record.
    open: Option<OpenRecord>,
    /// The names of the roots' checkpoint caches. A private copy has none.
    cache_names: Vec<String>,
    /// The names of the caches that the branches on one base start from, until they have their own.
    shared_cache_names: Vec<String>,
    /// How many bytes of files the checkpoints have read since the caches were last saved.
    bytes_read: Arc<AtomicU64>,
    /// The run's title until the first prompt is seen.
    command_line: String,
    /// How the agent ended, once it has.
    exit: OnceLock<Exit>,
}

struct OpenRecord {
    target: RecordTarget,
    writer: Arc<RunWriter>,
}

/// A record that stays in its store.
pub struct ClosedRecord {
    pub writer: Arc<RunWriter>,
    /// The record as it reads back.
    pub timeline: io::Result<Timeline>,
    /// Why the record stops short, if writing it failed.
    pub failure: Option<String>,
    /// The paths that the last checkpoint left out, if there was one.
    pub left_out: Option<Vec<PathBuf>>,
}

/// Why a run is being closed.
#[derive(Clone, Copy, PartialEq)]
pub enum Closing {
    /// The agent has exited, or an error has ended the run.
    Normal,
    AfterPanic,
}

impl Recording {
    /// Makes the run's folder. The run is listed once it has its first checkpoint.
    pub fn create(target: Option<RecordTarget>, masker: Arc<Masker>) -> Result<Self, Error> {
        let mut open = None;
        if let Some(target) = target {
            let writer = target.store.create_run().map_err(runpen_store::Error::from)?;
            open = Some(OpenRecord { target, writer: writer.into() });
        }
        let recorder = Recorder::new(open.as_ref().map(|open| open.writer.clone()), masker);
        if let Some(make_room) = open.as_mut().and_then(|open| open.target.make_room.take()) {
            recorder.make_room.get_or_init(|| make_room);
        }
        Ok(Self {
            recorder,
            open,
            cache_names: Vec::new(),
            shared_cache_names: Vec::new(),
            bytes_read: Arc::default(),
            command_line: String::new(),
            exit: OnceLock::new(),
        })
    }

    /// `None` if the user wants no record.
    pub fn id(&self) -> Option<&str> {
        Some(self.open.as_ref()?.writer.id())
    }

    /// Records the launch, and takes the workspace's scanners for the checkpoints to come.
    pub fn start(
        &mut self,
        launch: &Launch,
        home: HomeSnapshot,
        workspace: &mut PreparedWorkspace,
    ) -> Result<(), Error> {
        let Some(OpenRecord { writer, .. }) = &self.open else { return Ok(()) };
        if !workspace.is_copy {
            let roots = launch.roots_on_host();
            self.cache_names = roots.iter().map(|root| cache_name(root.path.path())).collect();
            self.shared_cache_names =
                workspace.lower_layers().iter().map(|layer| cache_name(layer)).collect();
        }
        let scanners = workspace.scanners.drain(..);
        *self.recorder.scanners.lock() =
            scanners.map(|scanner| scanner.counting(self.bytes_read.clone())).collect();

        let failed = |error| Error::new(ErrorKind::Store, "cannot start the record").cause(error);
        let stored =
            launch.to_stored(home, &self.recorder.masker, writer.objects()).map_err(failed)?;
        self.command_line = stored.command_line();
        let start = Event::Start(Box::new(stored));
        log_event(&start);
        writer.event(start).map_err(failed)
    }

    /// Takes checkpoint 0, and lists the run. Call it before the agent can write.
    pub fn first_checkpoint(
        &self,
        launch: &Launch,
        keys: &Masker,
        reporter: &dyn Reporter,
    ) -> Result<(), Error> {
        let Some(OpenRecord { target, writer }) = &self.open else { return Ok(()) };
        let take_checkpoint = || {
            self.load_caches(&target.store, writer.objects());
            self.recorder.checkpoint_now(Moment::Step(0))?;
            // The caches will vouch for what was read, so other runs must find that content.
            writer.objects().publish()?;
            self.share_caches(&target.store);
            if target.parent.is_none() {
                let project = launch.folders.project();
                let scanners = self.recorder.scanners.lock();
                let facts = super::local_facts::gather(writer.id(), project, keys, &scanners);
                target.store.keep_local_facts(writer.id(), project, &facts)?;
            }
            writer.summarise(|summary| {
                summary.spending.get_or_insert_default();
                if let Some(parent) = &target.parent {
                    summary.inherit_from(parent);
                } else {
                    summary.agent = launch.agent.name().into();
                    summary.project = launch.folders.project().into();
                    summary.branch =
                        launch.lineage.branch.as_ref().map(|branch| branch.name.clone());
                    summary.repository = launch.folders.shared_repository().map(Into::into);
                    summary.title =
                        self.command_line.chars().take(Summary::MAX_TITLE_CHARS).collect();
                }
            })
        };
        let progress = || {
            let megabytes = self.bytes_read.load(Ordering::Relaxed) / 1_000_000;
            format!("taking the first checkpoint: {megabytes} MB so far")
        };
        with_progress(reporter, progress, take_checkpoint).map_err(|error| {
            Error::new(ErrorKind::Store, "cannot take the first checkpoint").cause(error)
        })?;
        self.save_caches(&target.store);
        Ok(())
    }

    /// Notes how the agent ended, and takes the last checkpoint. Call it once nothing in the box is alive.
    pub fn agent_ended(&self, exit: Exit) {
        self.exit.get_or_init(|| exit);
        self.recorder.finish();
    }

    /// Ends the record. `None` if there is none, or if it was discarded since the agent got nowhere.
    pub fn close(mut self, closing: Closing) -> Option<ClosedRecord> {
        let is_worth_keeping = self.exit.get().is_some()
            || self.recorder.has_seen_a_model_call()
            || closing == Closing::AfterPanic;
        if !is_worth_keeping {
            return None;
        }
        let OpenRecord { target, writer } = self.open.take()?;
        // Without an exit the run is listed as interrupted, and what it has is still worth reading.
        match (self.exit.get(), closing) {
            (Some(&exit), _) => {
                log_event(&Event::End { exit });
                match writer.finish(exit) {
                    Ok(()) => self.save_caches(&target.store),
                    Err(error) => self.recorder.note_failure(&error),
                }
            }
            (None, Closing::Normal) => self.recorder.finish(),
            (None, Closing::AfterPanic) => {}
        }
        let scanners = std::mem::take(&mut *self.recorder.scanners.lock());
        let left_out =
            (!scanners.is_empty()).then(|| scanners.iter().flat_map(Scanner::left_out).collect());
        // Freeing the scanners, and closing their watchers, takes longer than all else that is left to do.
        drop(std::thread::Builder::new().spawn(move || drop(scanners)));
        let timeline = target.store.open_run(writer.id()).and_then(Timeline::new);
        Some(ClosedRecord { writer, timeline, failure: self.recorder.failure(), left_out })
    }

    fn load_caches(&self, store: &Store, objects: &Objects) {
        let mut scanners = self.recorder.scanners.lock();
        for (index, (name, scanner)) in self.cache_names.iter().zip(scanners.iter_mut()).enumerate()
        {
            let shared = || store.read_cache(self.shared_cache_names.get(index)?);
            if let Some(cache) = store.read_cache(name).or_else(shared) {
                scanner.load_cache(&cache, objects);
            }
        }
    }

    fn share_caches(&self, store: &Store) {
        let scanners = self.recorder.scanners.lock();
        for (name, scanner) in self.shared_cache_names.iter().zip(scanners.iter()) {
            if store.read_cache(name).is_none() {
                let _ = store.write_cache(name, scanner.cache());
            }
        }
    }

    /// Saves the scanners' caches, unless no file has been read since they were last saved.
    fn save_caches(&self, store: &Store) {
        if self.bytes_read.swap(0, Ordering::Relaxed) == 0 {
            return;
        }
        let scanners = self.recorder.scanners.lock();
        for (name, scanner) in self.cache_names.iter().zip(scanners.iter()) {
            let _ = store.write_cache(name, scanner.cache());
        }
    }
}

fn cache_name(root: &Path) -> String {
    Hash::of(root.as_os_str().as_encoded_bytes()).short()
}

impl Drop for Recording {
    fn drop(&mut self) {
        if let Some(open) = &self.open {
            let _ = open.writer.discard();
        }
    }
}
