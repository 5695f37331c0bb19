//! What the directory rules remember from one command to the next.

use runpen_files::OsText;
use runpen_guest::protocol::{CommandEnd, WorkingDir};
use serde::{Deserialize, Serialize};

use super::context::{CwdContext, CwdNote};
use super::paths::{advice_to_pass, display};
use super::pending::{LostCd, PendingCommand};
use crate::syntax::Script;
use crate::text::one_line;

const MAX_RELATIVE_WORKDIRS: usize = 64;

/// What earlier commands did with the directory. Between processes it is stored with postcard, so the
/// order of its fields must not change.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CwdMemory {
    step: Option<u32>,
    /// The `cd` that the model may rely on. Only the previous step counts, because the calls of one
    /// step run side by side, in no order.
    lost_in_previous_step: Option<LostCd>,
    lost_in_this_step: Option<LostCd>,
    /// Whether a command has had its note merely for leaving the project. Only the first gets one.
    has_left_project: bool,
    relative_workdirs: Vec<RelativeWorkdir>,
}

/// A relative path that a tool call gave as its directory.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct RelativeWorkdir {
    /// The folder that the path led to.
    real: OsText,
    given: String,
    /// Whether the model has been told where the path led.
    is_reported: bool,
}

impl CwdMemory {
    /// Notes that a command starts. Without `step`, each command is a step of its own.
    /// `is_user_command` recognises the user's aliases and functions.
    pub(crate) fn begin(
        &mut self,
        step: Option<u32>,
        start: &WorkingDir,
        script: &Script,
        context: &CwdContext,
        is_user_command: impl Fn(&str) -> bool,
    ) -> PendingCommand {
        if step.is_none() || self.step != step {
            self.step = step;
            self.lost_in_previous_step = self.lost_in_this_step.take();
        }
        let relative_workdir = self.take_unreported_workdir(&start.path);
        let last_cd = self.lost_in_previous_step.as_ref();
        PendingCommand::new(start, script, context, last_cd, relative_workdir, is_user_command)
    }

    /// Notes that a command has ended, and returns the first note that applies to it.
    pub(crate) fn end(
        &mut self,
        command: &PendingCommand,
        ending: &CommandEnd,
        parameter: &str,
        context: &CwdContext,
    ) -> CwdNote {
        if let Some(end) = &ending.cwd
            && end.path != command.start.path
        {
            self.remember_lost_cd(command, end);
            if command.ends_with_cd || self.is_first_to_leave_project(command, end, context) {
                return lost_cd_note(command, end, parameter, context);
            }
        }
        if let Some(note) = command.wrong_directory_note(ending, parameter) {
            return note;
        }
        let note = command.relative_workdir.as_ref().map(|given| {
            let here = display(command.start.path.path());
            format!("`{parameter}: \"{}\"` is relative, so this ran in {here}.", one_line(given))
        });
        CwdNote { note, lost: None }
    }

    /// Of several in one step, the `cd` with the greatest path is kept, so that the order in which
    /// the commands end does not matter.
    fn remember_lost_cd(&mut self, command: &PendingCommand, end: &WorkingDir) {
        if self.lost_in_this_step.as_ref().is_none_or(|other| other.to.path < end.path) {
            self.lost_in_this_step = Some(LostCd {
                from: command.start.path.clone(),
                to: end.clone(),
                was_alone: command.ends_with_cd,
            });
        }
    }

    /// Returns true at most once, for a command that starts in the project and ends outside it.
    fn is_first_to_leave_project(
        &mut self,
        command: &PendingCommand,
        end: &WorkingDir,
        context: &CwdContext,
    ) -> bool {
        let is_in_project = |folder: &WorkingDir| folder.path.path().starts_with(&context.project);
        let has_left = is_in_project(&command.start) && !is_in_project(end);
        has_left && !std::mem::replace(&mut self.has_left_project, true)
    }

    /// Remembers that the relative path `given` led to `real`, unless another has led there before.
    pub(super) fn remember_relative_workdir(&mut self, given: &str, real: &OsText) {
        let workdirs = &mut self.relative_workdirs;
        if workdirs.len() < MAX_RELATIVE_WORKDIRS
            && workdirs.iter().all(|other| other.real != *real)
        {
            workdirs.push(RelativeWorkdir {
                real: real.clone(),
                given: given.into(),
                is_reported: false,
            });
        }
    }

    /// The relative path that led to `folder`. It is returned only once.
    fn take_unreported_workdir(&mut self, folder: &OsText) -> Option<String> {
        let mut workdirs = self.relative_workdirs.iter_mut();
        let workdir = workdirs.find(|workdir| workdir.real == *folder && !workdir.is_reported)?;
        workdir.is_reported = true;
        Some(workdir.given.clone())
    }
}

/// The note for a command whose own `cd`, to `end`, is lost.
fn lost_cd_note(
    command: &PendingCommand,
    end: &WorkingDir,
    parameter: &str,
    context: &CwdContext,
) -> CwdNote {
    let next_start = match &context.start {
        Some(start) => format!("in {}", display(start)),
        None => "where it did before".into(),
    };
    let note = format!(
        "`cd` does not last: the next command starts {next_start}. To work in {}, {}.",
        display(end.path.path()),
        advice_to_pass(parameter, end.path.path())
    );
    CwdNote { note: Some(note), lost: command.ends_with_cd.then(|| end.path.clone()) }
}
