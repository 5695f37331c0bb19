//! A run's record, from before the agent can write until it is closed or discarded.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use runpen_checkpoint::{Scanner, Unread, cache_name};
use runpen_host::{Error, ErrorKind, Reporter, with_progress};
use runpen_secrets::Masker;
use runpen_store::{Checkpoint, Event, Exit, Moment, RunWriter, Store, Summary};
use runpen_timeline::Timeline;

use crate::launch::definition::Launch;
use crate::launch::stored::HomeSnapshot;
use crate::record::event_log::log_event;
use crate::record::first_checkpoint::{AfterReading, FirstCheckpoint, Reading, finish_surveys};
use crate::record::recorder::{MakeRoom, Recorder};
use crate::record::stat_caches::StatCaches;
use crate::workspace::prepared::PreparedWorkspace;

/// Where a run is recorded.
pub struct RecordTarget {
    /// The user's store, or a throwaway one for a replay.
    pub store: Store,
    /// The summary of the run that this one goes on from, whose title and project it takes.
    pub parent: Option<Summary>,
    /// `None` if the run may grow without bound.
    pub make_room: Option<MakeRoom>,
    pub read_back: ReadBack,
}

/// How much of the record is read when the run has ended.
pub enum ReadBack {
    Whole,
    /// Enough for the summary and the audit; see [`Store::open_outline`].
    Outline,
}

/// The record of a run that is under way. Dropping it before it is closed leaves no run in the store.
pub struct Recording {
    pub recorder: Arc<Recorder>,
    /// `None` if the user wants no record.
    open: Option<OpenRecord>,
    caches: StatCaches,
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
            caches: StatCaches::default(),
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
            self.caches.names = roots.iter().map(|root| cache_name(root.path.path())).collect();
            self.caches.shared_names =
                workspace.lower_layers().iter().map(|layer| cache_name(layer)).collect();
        }
        let scanners = workspace.scanners.drain(..);
        *self.recorder.scanners.lock() =
            scanners.map(|scanner| scanner.counting(self.caches.bytes_read.clone())).collect();

        let failed = |error| Error::new(ErrorKind::Store, "cannot start the record").cause(error);
        let stored =
            launch.to_stored(home, &self.recorder.masker, writer.objects()).map_err(failed)?;
        self.command_line = stored.command_line();
        let start = Event::Start(Box::new(stored));
        log_event(&start);
        writer.event(start).map_err(failed)
    }

    /// Takes checkpoint 0 or begins it, and lists the run. Call it before the agent can write.
    pub fn first_checkpoint(
        &self,
        launch: &Launch,
        keys: &Arc<Masker>,
        reading: Reading,
        reporter: &dyn Reporter,
    ) -> Result<(), Error> {
        let Some(open) = &self.open else { return Ok(()) };
        let take_checkpoint = || {
            let store = &open.target.store;
            self.caches.load(store, open.writer.objects(), &mut self.recorder.scanners.lock());
            let keep = self.keeper_of_first_checkpoint(open, launch, keys);
            match reading {
                Reading::BeforeAgent => {
                    self.recorder.checkpoint_now(Moment::Step(0))?;
                    keep(&self.recorder.scanners.lock())?;
                }
                Reading::MayWait { is_shared } => self.survey(&open.writer, keep, is_shared)?,
            }
            open.writer.summarise(|summary| self.fill_in(summary, launch, &open.target))
        };
        self.with_progress(reporter, take_checkpoint).map_err(|error| {
            Error::new(ErrorKind::Store, "cannot take the first checkpoint").cause(error)
        })
    }

    /// Begins checkpoint 0, and finishes it unless much is left to read and the journal will work.
    fn survey(
        &self,
        writer: &Arc<RunWriter>,
        keep: AfterReading,
        is_shared: Box<dyn Fn() -> bool + Send + Sync>,
    ) -> io::Result<()> {
        let mut scanners = self.recorder.scanners.lock();
        let unread = Unread::default();
        for scanner in scanners.iter_mut() {
            scanner.survey(writer.objects(), &unread)?;
        }
        if !unread.is_much() || !runpen_write_journal::watcher::is_available() {
            let trees = finish_surveys(&mut scanners, writer.objects())?;
            let checkpoint = Checkpoint { moment: Moment::Step(0), trees };
            self.recorder.record_checkpoint(Vec::new(), checkpoint, &scanners)?;
            return keep(&scanners);
        }
        let own_writer = writer.clone();
        let after_reading = move |scanners: &[Scanner]| {
            if is_shared() {
                own_writer.event(Event::OtherBoxAtStart)?;
            }
            keep(scanners)?;
            own_writer.summarise(|_| {})
        };
        *self.recorder.first_checkpoint.lock() =
            FirstCheckpoint::surveyed(writer, Box::new(after_reading))?;
        Ok(())
    }

    /// Makes the content of checkpoint 0 last, and stores what later runs and an undo need of it.
    fn keeper_of_first_checkpoint(
        &self,
        OpenRecord { target, writer }: &OpenRecord,
        launch: &Launch,
        keys: &Arc<Masker>,
    ) -> AfterReading {
        let store = target.store.clone();
        let writer = writer.clone();
        let caches = self.caches.clone();
        let keys = keys.clone();
        let own_project = target.parent.is_none().then(|| launch.folders.project().to_owned());
        Box::new(move |scanners| {
            // The caches will vouch for what was read, so other runs must find that content.
            writer.objects().publish()?;
            caches.share(&store, scanners);
            if let Some(project) = &own_project {
                let facts = super::local_facts::gather(writer.id(), project, &keys, scanners);
                store.keep_local_facts(writer.id(), project, &facts)?;
            }
            caches.save(&store, scanners);
            Ok(())
        })
    }

    fn fill_in(&self, summary: &mut Summary, launch: &Launch, target: &RecordTarget) {
        summary.spending.get_or_insert_default();
        if let Some(parent) = &target.parent {
            return summary.inherit_from(parent);
        }
        summary.agent = launch.agent.name().into();
        summary.project = launch.folders.project().into();
        summary.branch = launch.lineage.branch.as_ref().map(|branch| branch.name.clone());
        summary.repository = launch.folders.shared_repository().map(Into::into);
        summary.title = self.command_line.chars().take(Summary::MAX_TITLE_CHARS).collect();
    }

    /// Whether checkpoint 0 is still being read.
    pub fn has_unread_files(&self) -> bool {
        self.recorder.first_checkpoint.lock().after_reading().is_some()
    }

    /// Starts to read what is left of checkpoint 0, and returns whether anything is.
    pub fn read_in_background(&self) -> bool {
        let has_unread = self.has_unread_files();
        if has_unread {
            let recorder = self.recorder.clone();
            // Without the thread, whoever needs the checkpoint first will finish it.
            drop(std::thread::Builder::new().spawn(move || recorder.finish_first_checkpoint()));
        }
        has_unread
    }

    /// A failure is reported when the record is closed.
    pub fn wait_for_first_checkpoint(&self, reporter: &dyn Reporter) {
        let _ = self.with_progress(reporter, || self.recorder.finish_first_checkpoint());
    }

    fn with_progress<T>(&self, reporter: &dyn Reporter, work: impl FnOnce() -> T) -> T {
        let progress = || {
            let megabytes = self.caches.bytes_read.load(Ordering::Relaxed) / 1_000_000;
            format!("taking the first checkpoint: {megabytes} MB so far")
        };
        with_progress(reporter, progress, work)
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
                    Ok(()) => self.caches.save(&target.store, &self.recorder.scanners.lock()),
                    Err(error) => self.recorder.note_failure(&error),
                }
            }
            (None, Closing::Normal) => self.recorder.finish(),
            (None, Closing::AfterPanic) => {}
        }
        let scanners = std::mem::take(&mut *self.recorder.ready_scanners());
        let left_out =
            (!scanners.is_empty()).then(|| scanners.iter().flat_map(Scanner::left_out).collect());
        // Freeing the scanners, and closing their watchers, takes longer than all else that is left to do.
        drop(std::thread::Builder::new().spawn(move || drop(scanners)));
        let record = match target.read_back {
            ReadBack::Whole => target.store.open_run(writer.id()),
            ReadBack::Outline => target.store.open_outline(writer.id()),
        };
        let timeline = record.and_then(Timeline::new);
        Some(ClosedRecord { writer, timeline, failure: self.recorder.failure(), left_out })
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if let Some(open) = &self.open {
            let _ = open.writer.discard();
        }
    }
}
