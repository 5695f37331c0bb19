//! One shell command that a shim saw.

use runpen_files::OsText;
use runpen_store::{Body, Exit, ResourceLimit, Stream};

use crate::exchange::CallPosition;

pub struct Command {
    pub number: u32,
    /// What the shell was given, less the agent's wrapper.
    pub shell_text: OsText,
    /// `None` if a side thread asked for the command.
    pub step: Option<u32>,
    /// The model's own text where a tool call matches, else what the shell was given.
    pub text: OsText,
    pub cwd: OsText,
    /// `None` if the command never ended, or changed directory in a way that was not followed.
    pub end_cwd: Option<OsText>,
    /// What runpen told the model about the command.
    pub note: Option<String>,
    /// The directory of an earlier `cd`, if this command shows that the `cd` was lost.
    pub lost_cwd: Option<OsText>,
    pub shell: String,
    /// Standard output and error were one file, so all output counts as standard output.
    pub merged: bool,
    /// `None` if the command never ended, or was killed together with its shim.
    pub exit: Option<Exit>,
    /// The limit that killed or starved a process of the command.
    pub limit: Option<ResourceLimit>,
    pub started_us: u64,
    pub duration_us: Option<u64>,
    /// The step that the main thread was at when the command started.
    pub during_step: u32,
    /// The tool call that asked for the command.
    pub call: Option<CallPosition>,
    pub(crate) output: Vec<(Stream, Body)>,
}

impl Command {
    pub fn has_written_to(&self, stream: Stream) -> bool {
        self.output.iter().any(|(written_to, _)| *written_to == stream)
    }

    /// A command of which only the start is known so far.
    pub(crate) fn started(start: runpen_store::Command, started_us: u64) -> Self {
        Self {
            number: start.command,
            shell_text: start.text.clone(),
            step: Some(start.step),
            text: start.text,
            cwd: start.cwd,
            end_cwd: None,
            note: None,
            lost_cwd: None,
            shell: start.shell,
            merged: start.merged,
            exit: None,
            limit: None,
            started_us,
            duration_us: None,
            during_step: start.step,
            call: None,
            output: Vec::new(),
        }
    }

    pub fn ended_us(&self) -> Option<u64> {
        Some(self.started_us + self.duration_us?)
    }

    pub fn ends_after(&self, time_us: u64) -> bool {
        self.ended_us().is_none_or(|ended| ended > time_us)
    }
}
