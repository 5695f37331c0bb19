//! Checkpoint 0 of a large project, whose files are read while the agent starts.
//!
//! Invariant: the box changes no file until the checkpoint is in the record, since the write journal
//! holds each such call back. So a kill meanwhile loses no file, but only the events that were held.

use std::io;
use std::sync::Arc;

use runpen_checkpoint::Scanner;
use runpen_store::{Checkpoint, Event, Hash, Moment, Objects, RunWriter};

use crate::record::event_log::log_event;

/// When the files of checkpoint 0 are read.
pub enum Reading {
    BeforeAgent,
    /// Beside the agent, if there are many. The box must have a write journal.
    MayWait {
        /// Whether another box can write the roots now.
        is_shared: Box<dyn Fn() -> bool + Send + Sync>,
    },
}

/// What is to be done once the checkpoint is in the log. It is given the run's scanners.
pub type AfterReading = Box<dyn Fn(&[Scanner]) -> io::Result<()> + Send + Sync>;

/// How far checkpoint 0 has got.
pub enum FirstCheckpoint {
    /// Nothing is left to read, or nothing has been begun.
    Settled,
    Surveyed {
        /// The steps that have begun since. Their checkpoints are the same as checkpoint 0.
        steps: Vec<Moment>,
        after_reading: Arc<AfterReading>,
    },
    /// Reading has failed with this number of an error.
    Failed(i32),
}

impl FirstCheckpoint {
    /// From now on, the run's events wait for the checkpoint.
    pub fn surveyed(writer: &RunWriter, after_reading: AfterReading) -> io::Result<Self> {
        writer.hold_events();
        record_same_as_first(Moment::Step(0), writer)?;
        Ok(Self::Surveyed { steps: Vec::new(), after_reading: after_reading.into() })
    }

    /// Stands in for the checkpoint at `moment`, if that would only wait for this one and then equal it.
    /// After a command it does not, since a command may make a folder, which the journal lets pass.
    pub fn stands_in_for(&mut self, moment: Moment, writer: &RunWriter) -> bool {
        let Self::Surveyed { steps, .. } = self else { return false };
        match moment {
            Moment::Step(_) => {
                steps.push(moment);
                record_same_as_first(moment, writer).is_ok()
            }
            Moment::BeforeCommand => true,
            Moment::AfterCommand(_) | Moment::BetweenWrites | Moment::End => false,
        }
    }

    /// `None` if no file is left to read.
    pub fn after_reading(&self) -> Option<Arc<AfterReading>> {
        match self {
            Self::Surveyed { after_reading, .. } => Some(after_reading.clone()),
            Self::Settled | Self::Failed(_) => None,
        }
    }

    pub fn failed(error: &io::Error) -> Self {
        Self::Failed(error.raw_os_error().unwrap_or(nix::libc::EIO))
    }

    /// Ends the wait, and returns the moments that this checkpoint has stood in for.
    pub fn settle(&mut self) -> Vec<Moment> {
        match std::mem::replace(self, Self::Settled) {
            Self::Surveyed { steps, .. } => steps,
            Self::Settled | Self::Failed(_) => Vec::new(),
        }
    }

    /// Fails if the box must not write, since nothing could be undone.
    pub fn check(&self) -> io::Result<()> {
        match self {
            Self::Failed(errno) => Err(io::Error::from_raw_os_error(*errno)),
            Self::Settled | Self::Surveyed { .. } => Ok(()),
        }
    }
}

/// Reads what the `scanners` have left, and returns the trees of checkpoint 0.
pub fn finish_surveys(scanners: &mut [Scanner], objects: &Objects) -> io::Result<Vec<Hash>> {
    scanners.iter_mut().map(|scanner| scanner.finish_survey(objects)).collect()
}

/// The checkpoint gets its trees when the held events are released.
fn record_same_as_first(moment: Moment, writer: &RunWriter) -> io::Result<()> {
    let event = Event::Checkpoint(Checkpoint { moment, trees: Vec::new() });
    log_event(&event);
    writer.event(event)
}
