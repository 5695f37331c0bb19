//! Passes the box's writes to the write journal, and takes the checkpoints that it asks for.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use runpen_store::{Checkpoint, Event, Moment, WriteJournal};
use runpen_write_journal::watcher::BoxFiles;
use runpen_write_journal::{Journal, Seal, SealingDue, StillWriting, Write};

use super::Recorder;

impl Recorder {
    pub(in crate::record) fn start_journal(&self, journal: Journal, files: Arc<BoxFiles>) {
        *self.journal.lock() = Some((journal, files));
        self.event(Event::WriteJournal(WriteJournal::On));
    }

    /// `reason` ends the sentence "this run has no write journal, since".
    pub fn note_no_journal(&self, reason: &str) {
        if self.takes_checkpoints() {
            self.event(Event::WriteJournal(WriteJournal::Off(reason.into())));
        }
    }

    /// After an error, the box's call must not go on. Otherwise `prepare` is called last, and no
    /// checkpoint sees its work half done.
    pub(in crate::record) fn before_write(
        &self,
        write: &Write,
        prepare: impl FnOnce(),
    ) -> io::Result<()> {
        let mut scanners = self.ready_scanners();
        self.first_checkpoint.lock().check()?;
        let Some((journal, files)) = &mut *self.journal.lock() else { return Ok(()) };
        // If this checkpoint fails, the next will too, and says so.
        journal.before_write(write, &mut scanners, |journal, scanners| {
            let _ = self.checkpoint_with(Moment::BetweenWrites, scanners, Some((journal, files)));
        })?;
        prepare();
        Ok(())
    }

    /// Seals the files that the box has finished writing, and returns when to do so again.
    pub(in crate::record) fn seal_writes(&self) -> SealingDue {
        let moment = Moment::BetweenWrites;
        let has_room = self.has_room_for(moment);
        let mut scanners = self.scanners.lock();
        let mut journal = self.journal.lock();
        let (Some((journal, files)), Some(objects)) = (&mut *journal, self.objects()) else {
            return SealingDue::Never;
        };
        let busy = still_writing(journal, files);
        let Seal { paths, events } = journal.seal(&busy, &scanners);
        for event in events {
            self.event(event);
        }
        let has_paths = paths.iter().any(|paths| !paths.is_empty());
        if has_paths && !has_room {
            self.note_full_quota();
        } else if has_paths {
            let by_root = scanners.iter_mut().zip(&paths);
            let trees = by_root.map(|(scanner, paths)| scanner.checkpoint_paths(objects, paths));
            if let Ok(trees) = trees.collect() {
                let writes = journal.after_checkpoint(moment, busy, Some(&paths), &scanners);
                let _ = self.record_checkpoint(writes, Checkpoint { moment, trees }, &scanners);
            }
        }
        journal.sealing_due()
    }
}

pub(super) fn still_writing(journal: &mut Journal, files: &BoxFiles) -> StillWriting {
    let is_in_call = |thread| files.may_be_in_call(thread);
    journal.still_writing(Instant::now(), is_in_call, || files.open_for_writing())
}
