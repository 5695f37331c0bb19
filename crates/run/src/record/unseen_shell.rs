//! Notices a shell that changes files, though no shim has seen it start.
//!
//! It is the only evidence of a command that a program runs with no tool call of the model's.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;

use parking_lot::Mutex;
use runpen_agents::script_in;
use runpen_checkpoint::is_in_git_dir;
use runpen_files::OsText;
use runpen_store::{Gap, GapKind};
use runpen_write_journal::{Write, command_lines_above};

use crate::record::recorder::Recorder;

const SHELLS: [&str; 8] = ["sh", "bash", "zsh", "dash", "ash", "ksh", "mksh", "fish"];
const MAX_SHOWN_CHARS: usize = 60;

/// Looks at each thread that writes and belongs to no command, until it has found one such shell.
pub struct UnseenShellWatch {
    /// The threads that were looked at. `None` once the gap is recorded.
    checked: Mutex<Option<HashSet<u32>>>,
}

impl UnseenShellWatch {
    pub fn new() -> Self {
        Self { checked: Mutex::new(Some(HashSet::new())) }
    }

    pub fn check(&self, write: &Write, recorder: &Recorder) {
        // Even `git status` writes in git's folder.
        if write.writer.is_some() || is_in_git_dir(&write.location.path) {
            return;
        }
        let mut checked = self.checked.lock();
        if !checked.as_mut().is_some_and(|threads| threads.insert(write.thread)) {
            return;
        }
        let lines = command_lines_above(write.thread);
        let Some((shell, script)) = lines.iter().rev().find_map(|line| shell_and_script(line))
        else {
            return;
        };
        *checked = None;
        let script = recorder.masker.mask_text(&script);
        let first_line = script.trim_start().lines().next().unwrap_or_default();
        let shown: String = first_line.chars().take(MAX_SHOWN_CHARS).collect();
        let message = format!(
            "a command ran unseen and changed files, at step {} (`{shown}`)",
            recorder.step()
        );
        recorder.gap(Gap::new(GapKind::UnseenCommands, message).hint(format!(
            "the program's shell `{shell}` is not one that runpen records; if it has a setting for its shell, set that to `bash`"
        )));
    }
}

/// The program and the script of a command line such as `/bin/dash -c SCRIPT`.
fn shell_and_script(line: &[OsString]) -> Option<(String, String)> {
    let (program, args) = line.split_first()?;
    let name = Path::new(program).file_name()?.to_str()?;
    let args: Vec<_> = args.iter().map(OsText::from).collect();
    let script = script_in(&args).filter(|_| SHELLS.contains(&name))?;
    Some((program.to_string_lossy().into(), script.lossy().into()))
}
