//! What a replay does as one of its commands starts and ends.

use std::io;

use runpen_files::OsText;
use runpen_guest::protocol::ShellInjection;
use runpen_shell::CwdNote;
use runpen_store::{Event, Exit, Moment};
use runpen_timeline::Command;

use crate::record::recorder::Recorder;
use crate::replay::frozen;
use crate::replay::pacer::ReplayPacer;

/// A command of the replay that repeats one of the recording.
pub struct ReplayedCommand<'a> {
    pacer: &'a ReplayPacer,
    /// The recorded command's index in the timeline.
    index: usize,
}

impl<'a> ReplayedCommand<'a> {
    /// `None` if the recording has no such command left, or the replay has parted from it.
    pub fn start(pacer: &'a ReplayPacer, text: &OsText, cwd: &OsText) -> Option<Self> {
        Some(Self { pacer, index: pacer.claim_command(text, cwd)? })
    }

    fn recorded(&self) -> &Command {
        &self.pacer.recorded.commands[self.index]
    }

    /// If commands are frozen, returns what has the shell print the recorded output in place of
    /// running `args`. The command's edits are written now, unless it ran in the background.
    pub fn answer_if_frozen(&self, args: &[OsText]) -> io::Result<Option<ShellInjection>> {
        let Some(folder) = &self.pacer.frozen_outputs else { return Ok(None) };
        let recording = &self.pacer.recorded;
        let args = frozen::shell_args(recording, self.recorded(), args, folder)?;
        if !recording.is_background(self.recorded()) {
            self.pacer.effects.write_through_command(self.index);
        }
        Ok(Some(ShellInjection {
            args: Some(args),
            probes: Some(Vec::new()),
            ..ShellInjection::default()
        }))
    }

    /// If commands are frozen, what the directory rules said of this command in the recording.
    pub fn note_if_frozen(&self) -> Option<CwdNote> {
        self.pacer.frozen_outputs.as_ref()?;
        let recorded = self.recorded();
        Some(CwdNote { note: recorded.note.clone(), lost: recorded.lost_cwd.clone() })
    }

    /// What the model was told of obstacles after the recorded command, if this one has ended alike. A
    /// replay's box has no way to the host, so looking again would find others. A frozen command has its
    /// whole note already.
    pub fn obstacle_note(&self, exit: Exit) -> Option<String> {
        let recorded = self.recorded();
        if self.pacer.frozen_outputs.is_some()
            || recorded.note.is_none()
            || recorded.exit != Some(exit)
        {
            return None;
        }
        self.pacer.recorded.record.records.iter().find_map(|record| match &record.event {
            Event::ObstacleNote { command, text } if *command == recorded.number => {
                Some(text.clone())
            }
            _ => None,
        })
    }

    /// Call it before the checkpoint that follows the command, which must see the command's edits.
    pub fn ended(&self, exit: Exit) {
        self.pacer.effects.write_through_command(self.index);
        self.pacer.command_ended(self.index, exit);
    }

    /// Writes the edits that followed the command in the recording. For a known agent, it then
    /// waits until all that came before the command's end has happened again.
    pub async fn after_checkpoint(&self, recorder: &Recorder) {
        let recorded = self.recorded();
        self.pacer.effects.write_after(Moment::AfterCommand(recorded.number));
        if self.pacer.recorded.agent.is_known() {
            self.pacer.hold(recorded.ended_us().unwrap_or(0), Some(self.index), recorder).await;
        }
    }
}
