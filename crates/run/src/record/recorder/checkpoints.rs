//! Takes a run's checkpoints, as far as the quota has room for them.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use runpen_checkpoint::Scanner;
use runpen_pod::Pod;
use runpen_store::{Checkpoint, Event, Gap, GapKind, Hash, Moment, RunWriter};
use runpen_write_journal::watcher::BoxFiles;
use runpen_write_journal::{Journal, StillWriting};

use super::Recorder;
use super::journal::still_writing;
use crate::record::event_log::log_event;
use crate::record::event_masking::mask_event;
use crate::record::first_checkpoint::{FirstCheckpoint, finish_surveys};

/// A command needs no checkpoint before it while the newest is at most this old.
const FRESH_CHECKPOINT_AGE: Duration = Duration::from_millis(20);

impl Recorder {
    pub fn takes_checkpoints(&self) -> bool {
        !self.scanners.lock().is_empty()
    }

    /// From now on, a checkpoint is the newest one with the changes that `pod` returns.
    pub fn take_checkpoints_in(&self, pod: Arc<Pod>) -> io::Result<()> {
        let Some(objects) = self.objects() else { return Ok(()) };
        let mut scanners = self.scanners.lock();
        let trees = scanners.iter_mut().map(|scanner| scanner.checkpoint(objects));
        self.state.lock().trees = trees.collect::<io::Result<_>>()?;
        self.pod.get_or_init(|| pod);
        Ok(())
    }

    /// The trees of the newest checkpoint, one for each root.
    pub fn newest_trees(&self) -> Vec<Hash> {
        self.state.lock().trees.clone()
    }

    /// Starts a checkpoint at once, on another thread. It is finished even if nobody waits for it.
    pub fn checkpoint(self: &Arc<Self>, moment: Moment) -> tokio::task::JoinHandle<()> {
        let recorder = self.clone();
        tokio::task::spawn_blocking(move || recorder.checkpoint_or_gap(moment))
    }

    /// Sets what others have written since the last checkpoint apart from what a command will write.
    pub async fn checkpoint_before_command(self: &Arc<Self>) {
        if self.state.lock().last_checkpoint.elapsed() > FRESH_CHECKPOINT_AGE {
            let _ = self.checkpoint(Moment::BeforeCommand).await;
        }
    }

    /// Waits until checkpoint 0 is whole. After an error, the box must not write.
    pub fn finish_first_checkpoint(&self) -> io::Result<()> {
        drop(self.ready_scanners());
        self.first_checkpoint.lock().check()
    }

    /// Locks the scanners, and has them read what is left of checkpoint 0.
    pub(in crate::record) fn ready_scanners(&self) -> MutexGuard<'_, Vec<Scanner>> {
        let mut scanners = self.scanners.lock();
        let after_reading = self.first_checkpoint.lock().after_reading();
        let (Some(after_reading), Some(writer)) = (after_reading, &self.writer) else {
            return scanners;
        };
        let outcome = self
            .read_first_checkpoint(writer, &mut scanners)
            .and_then(|()| after_reading(&scanners));
        if let Err(error) = outcome {
            scanners.clear();
            *self.first_checkpoint.lock() = FirstCheckpoint::failed(&error);
            let message = format!(
                "the first checkpoint failed, so the agent was not allowed to change any file: {error}"
            );
            self.state.lock().failure = Some(message.clone());
            self.gap(Gap::new(GapKind::Checkpoint, message));
        }
        scanners
    }

    fn read_first_checkpoint(
        &self,
        writer: &RunWriter,
        scanners: &mut [Scanner],
    ) -> io::Result<()> {
        let trees = finish_surveys(scanners, writer.objects());
        let mut first = self.first_checkpoint.lock();
        let steps = first.settle();
        let marked = self.record_masked_content(writer, scanners);
        writer.release_events(trees.as_deref().unwrap_or_default())?;
        drop(first);
        marked?;
        self.state.lock().trees = trees?;
        if let Some((journal, _)) = &mut *self.journal.lock() {
            for step in steps {
                journal.after_checkpoint(step, StillWriting::default(), None, scanners);
            }
        }
        Ok(())
    }

    /// Takes a checkpoint on this thread.
    pub(in crate::record) fn checkpoint_now(&self, moment: Moment) -> io::Result<()> {
        let mut scanners = self.ready_scanners();
        let mut journal = self.journal.lock();
        let journal = journal.as_mut().map(|(journal, files)| (journal, &**files));
        self.checkpoint_with(moment, &mut scanners, journal)
    }

    pub(super) fn checkpoint_with(
        &self,
        moment: Moment,
        scanners: &mut [Scanner],
        journal: Option<(&mut Journal, &BoxFiles)>,
    ) -> io::Result<()> {
        let Some(writer) = &self.writer else { return Ok(()) };
        if let Some(pod) = self.pod.get() {
            let trees = pod.checkpoint(writer.objects(), &self.newest_trees())?;
            self.state.lock().last_checkpoint = Instant::now();
            return self.record_checkpoint(Vec::new(), Checkpoint { moment, trees }, scanners);
        }
        let journal = journal.map(|(journal, files)| (still_writing(journal, files), journal));
        let trees: Vec<_> = scanners
            .iter_mut()
            .map(|scanner| match moment {
                Moment::BeforeCommand | Moment::AfterCommand(_) | Moment::BetweenWrites => {
                    scanner.quick_checkpoint(writer.objects())
                }
                Moment::Step(0) | Moment::End => scanner.checkpoint(writer.objects()),
                Moment::Step(_) => {
                    scanner.start_watching();
                    scanner.checkpoint(writer.objects())
                }
            })
            .collect::<io::Result<_>>()?;
        let writes =
            journal.map(|(busy, journal)| journal.after_checkpoint(moment, busy, None, scanners));
        self.state.lock().last_checkpoint = Instant::now();
        self.record_checkpoint(writes.unwrap_or_default(), Checkpoint { moment, trees }, scanners)
    }

    /// `writes` are the journal's events on what the checkpoint shows.
    pub(in crate::record) fn record_checkpoint(
        &self,
        writes: Vec<Event>,
        checkpoint: Checkpoint,
        scanners: &[Scanner],
    ) -> io::Result<()> {
        let Some(writer) = &self.writer else { return Ok(()) };
        self.record_masked_content(writer, scanners)?;
        self.state.lock().trees = checkpoint.trees.clone();
        for event in writes {
            writer.event(mask_event(event, &self.masker)?)?;
        }
        let event = Event::Checkpoint(checkpoint);
        log_event(&event);
        writer.event(event)
    }

    fn record_masked_content(&self, writer: &RunWriter, scanners: &[Scanner]) -> io::Result<()> {
        let mut state = self.state.lock();
        for content in scanners.iter().flat_map(Scanner::masked) {
            if !state.masked.contains(&content) {
                writer.event(Event::KeyMasked { content })?;
                state.masked.insert(content);
            }
        }
        Ok(())
    }

    /// The last checkpoint is taken whatever the quota says, so that the whole run can be undone.
    pub(super) fn has_room_for(&self, moment: Moment) -> bool {
        let (Some(writer), Some(make_room)) = (&self.writer, self.make_room.get()) else {
            return true;
        };
        moment == Moment::End || make_room(writer.id()) || !self.takes_checkpoints()
    }

    pub(super) fn note_full_quota(&self) {
        let message = "the run filled `store.quota`, so checkpoints between its first and its last were skipped";
        self.gap(Gap::new(GapKind::Quota, message).hint(
            "raise `store.quota`, or name the large files that keep changing in `checkpoint.exclude`",
        ));
    }

    fn checkpoint_or_gap(&self, moment: Moment) {
        if let Some(writer) = &self.writer
            && self.first_checkpoint.lock().stands_in_for(moment, writer)
        {
            return;
        }
        // The quota allows for growth from checkpoint 0 on.
        if self.finish_first_checkpoint().is_err() {
            return;
        }
        if !self.has_room_for(moment) {
            return self.note_full_quota();
        }
        if let Err(error) = self.checkpoint_now(moment) {
            self.gap(Gap::new(
                GapKind::Checkpoint,
                format!("a checkpoint failed, so undo may not cover all that changed: {error}"),
            ));
        }
    }

    /// Records the input that was held back, and takes the last checkpoint. Call it once nothing in
    /// the box is alive.
    pub(in crate::record) fn finish(&self) {
        self.finish_input();
        self.checkpoint_or_gap(Moment::End);
    }
}
