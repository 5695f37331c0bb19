//! Connects a box's write journal to the run's record and its checkpoints.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;

use runpen_branch::Branch;
use runpen_store::{Event, WriteJournal};
use runpen_write_journal::watcher::{BoxFiles, Observer, watch};
use runpen_write_journal::{Effect, Journal, SealingDue, Write};
use rustix::io::Errno;

use crate::record::recorder::Recorder;
use crate::record::unseen_shell::UnseenShellWatch;

/// A path that the box has not written for this long is sealed.
const QUIET_TIME: Duration = Duration::from_millis(50);
/// The longest wait between two looks at whether the box has closed a file.
const MAX_WAIT_FOR_CLOSE: Duration = Duration::from_secs(1);

/// What the host needs to keep a box's journal.
#[derive(Clone)]
pub struct JournalPlan {
    /// The writable roots, in the launch's order.
    pub roots: Vec<PathBuf>,
    /// Where the box has the same folders.
    pub roots_in_box: Vec<PathBuf>,
    /// The branch whose copies the first roots are.
    pub branch: Option<Branch>,
    /// The folder for the files that no checkpoint holds.
    pub saved: PathBuf,
    /// Whether each shell in the box should be a recorded command. A known agent has its own too.
    pub records_every_shell: bool,
}

/// Passes the box's writes to the recorder. Its threads may outlive the run, and must not keep the
/// record open.
struct RecordingObserver {
    recorder: Weak<Recorder>,
    branch: Option<Branch>,
    wake_sealer: mpsc::SyncSender<()>,
    unseen_shells: Option<UnseenShellWatch>,
}

impl JournalPlan {
    /// Takes the listener of the box's filter, and the box's `/`. After an error the listener is closed,
    /// and so each write of the box fails.
    pub fn start(&self, recorder: &Arc<Recorder>, [listener, top]: [OwnedFd; 2]) -> io::Result<()> {
        let files = Arc::new(BoxFiles::new(top, self.roots_in_box.clone()));
        let journal = Journal::new(&self.roots, self.saved.clone())?;
        recorder.start_journal(journal, files.clone());

        let recorder = Arc::downgrade(recorder);
        let (wake_sealer, wakes) = mpsc::sync_channel(1);
        let observer = RecordingObserver {
            recorder: recorder.clone(),
            branch: self.branch.clone(),
            wake_sealer,
            unseen_shells: self.records_every_shell.then(UnseenShellWatch::new),
        };
        std::thread::Builder::new().spawn(move || seal_when_quiet(&recorder, &wakes))?;
        watch(listener, files, Arc::new(observer))
    }
}

/// Readies the record for a box whose filter was refused with `errno`. After an error the agent must not start.
pub fn go_without_journal(recorder: &Recorder, errno: Errno) -> io::Result<()> {
    recorder.finish_first_checkpoint()?;
    recorder.note_no_journal(&reason_for(errno));
    Ok(())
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
        if let Some(watch) = &self.unseen_shells {
            watch.check(write, &recorder);
        }
        let outcome = recorder.before_write(write, || {
            if let (Some(branch), Effect::MoveFrom(from)) = (&self.branch, &write.effect) {
                // If this fails, the box's call gets the error that any overlay gives.
                let _ = branch.make_movable(from.root, &from.path);
            }
        });
        let _ = self.wake_sealer.try_send(());
        outcome
    }

    fn missed_writes(&self, reason: &str) -> io::Result<()> {
        let Some(recorder) = self.recorder.upgrade() else { return Ok(()) };
        recorder.event_once(Event::WriteJournal(WriteJournal::MissedWrites(reason.into())));
        recorder.finish_first_checkpoint()
    }
}

/// Goes on until the run ends. `wakes` gets a message after each write.
fn seal_when_quiet(recorder: &Weak<Recorder>, wakes: &mpsc::Receiver<()>) {
    let mut wait_for_close = Duration::ZERO;
    let mut due = SealingDue::Never;
    loop {
        match due {
            SealingDue::Never if wakes.recv().is_err() => return,
            SealingDue::Never | SealingDue::Soon => wait_for_close = Duration::ZERO,
            SealingDue::OnceClosed => {
                let _ = wakes.recv_timeout(wait_for_close);
                wait_for_close = (wait_for_close + QUIET_TIME / 2).min(MAX_WAIT_FOR_CLOSE);
            }
        }
        std::thread::sleep(QUIET_TIME);
        let Some(recorder) = recorder.upgrade() else { return };
        due = recorder.seal_writes();
    }
}
