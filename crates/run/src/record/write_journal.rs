//! Connects a box's write journal to the run's record and its checkpoints.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;

use runpen_store::{Event, WriteJournal};
use runpen_write_journal::watcher::{BoxFiles, Observer, watch};
use runpen_write_journal::{Journal, Write};
use rustix::io::Errno;

use crate::record::recorder::Recorder;

/// When the box has written nothing for this long, what it has written is sealed in a checkpoint.
const QUIET_TIME: Duration = Duration::from_millis(50);

/// What the host needs to keep a box's journal.
#[derive(Clone)]
pub struct JournalPlan {
    /// The writable roots, in the launch's order.
    pub roots: Vec<PathBuf>,
    /// The folder for the files that no checkpoint holds.
    pub saved: PathBuf,
}

/// Passes the box's writes to the recorder. Its threads may outlive the run, and must not keep the
/// record open.
struct RecordingObserver {
    recorder: Weak<Recorder>,
    /// Set by each write.
    has_written: Arc<AtomicBool>,
    wake_sealer: mpsc::SyncSender<()>,
}

impl JournalPlan {
    /// `filter` is the listener of the box's filter and the box's `/`, or why the helper has no filter.
    /// After an error the listener is closed, and so each write of the box fails.
    pub fn start(
        &self,
        recorder: &Arc<Recorder>,
        filter: Result<[OwnedFd; 2], Errno>,
    ) -> io::Result<()> {
        let [listener, top] = match filter {
            Ok(descriptors) => descriptors,
            Err(errno) => {
                recorder.note_no_journal(&reason_for(errno));
                return Ok(());
            }
        };
        let files = Arc::new(BoxFiles::new(top, self.roots.clone()));
        recorder.start_journal(Journal::new(&self.roots, self.saved.clone())?, files.clone());

        let recorder = Arc::downgrade(recorder);
        let has_written = Arc::<AtomicBool>::default();
        let (wake_sealer, wakes) = mpsc::sync_channel(1);
        let observer = RecordingObserver {
            recorder: recorder.clone(),
            has_written: has_written.clone(),
            wake_sealer,
        };
        std::thread::Builder::new()
            .spawn(move || seal_when_quiet(&recorder, &has_written, wakes))?;
        watch(listener, files, Arc::new(observer))
    }
}

fn reason_for(errno: Errno) -> String {
    match errno {
        Errno::BUSY => "it is inside another run, or a sandbox that watches its calls".into(),
        Errno::INVAL | Errno::NOSYS => "that needs Linux 5.19, on x86-64 or arm64".into(),
        other => format!("its filter was refused: {other}"),
    }
}

impl Observer for RecordingObserver {
    fn before_write(&self, write: &Write) -> io::Result<()> {
        let Some(recorder) = self.recorder.upgrade() else { return Ok(()) };
        let outcome = recorder.before_write(write);
        self.has_written.store(true, Ordering::Relaxed);
        let _ = self.wake_sealer.try_send(());
        outcome
    }

    fn missed_writes(&self, reason: &str) {
        if let Some(recorder) = self.recorder.upgrade() {
            recorder.event_once(Event::WriteJournal(WriteJournal::MissedWrites(reason.into())));
        }
    }
}

fn seal_when_quiet(recorder: &Weak<Recorder>, has_written: &AtomicBool, wakes: mpsc::Receiver<()>) {
    for () in wakes {
        while has_written.swap(false, Ordering::Relaxed) {
            std::thread::sleep(QUIET_TIME);
            let Some(recorder) = recorder.upgrade() else { return };
            if !has_written.load(Ordering::Relaxed) && recorder.seal_writes() {
                has_written.store(true, Ordering::Relaxed);
            }
        }
    }
}
