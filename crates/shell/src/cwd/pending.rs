//! What the directory rules know of one command, from before it runs until it has ended.

use std::path::{Path, PathBuf};

use runpen_files::OsText;
use runpen_guest::protocol::{CommandEnd, WorkingDir};
use serde::{Deserialize, Serialize};

use super::context::{CwdContext, CwdNote};
use super::paths::{advice_to_pass, display, expand_home, resolve};
use crate::syntax::{Script, SimpleCommand, Word};
use crate::text::one_line;

/// Commands that, after a `cd`, do no work in the new directory.
const IDLE_COMMANDS: &[&str] = &["pwd", "ls", "echo", "printf", "true", ":"];
const MAX_RELATIVE_PATHS: usize = 64;

/// A change of directory that ended with its command.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct LostCd {
    pub from: OsText,
    pub to: WorkingDir,
    /// Whether the command did no work after its `cd`. Such a `cd` is reported as it ends.
    pub was_alone: bool,
}

impl LostCd {
    /// The value for [`CwdNote::lost`] when a later command suffers from this `cd`.
    fn unless_reported(&self) -> Option<OsText> {
        (!self.was_alone).then(|| self.to.path.clone())
    }
}

pub struct PendingCommand {
    pub(super) start: WorkingDir,
    /// The lost `cd` that the model may take to be still in force.
    assumed_cd: Option<LostCd>,
    /// Whether the last thing that the command does may be a change of directory.
    pub(super) ends_with_cd: bool,
    /// Whether the command runs git on the repository of its own directory.
    runs_git: bool,
    /// The folder outside the project that the command is sure to change to.
    leaves_for: Option<PathBuf>,
    /// The command's words that may be relative paths.
    relative_paths: Vec<String>,
    /// The relative directory that the tool call gave, if the model has yet to be told where it led.
    pub(super) relative_workdir: Option<String>,
}

impl PendingCommand {
    /// `last_cd` is the `cd` that the previous step lost. `is_user_command` recognises the user's
    /// aliases and functions, any of which may change directory.
    pub(super) fn new(
        start: &WorkingDir,
        script: &Script,
        context: &CwdContext,
        last_cd: Option<&LostCd>,
        relative_workdir: Option<String>,
        is_user_command: impl Fn(&str) -> bool,
    ) -> Self {
        let start_path = start.path.path();
        // Whether the call gave no directory. Where the default is not known, `guess` stands for it.
        let starts_at_default =
            |guess: &Path| context.start.as_deref().unwrap_or(guess) == start_path;
        let has_cd = script.commands.iter().any(SimpleCommand::changes_directory);
        let last_work =
            script.commands.iter().rfind(|command| !IDLE_COMMANDS.contains(&command.name()));
        let ends_with_cd = last_work.is_some_and(|command| {
            !command.in_subshell
                && (command.changes_directory() || is_user_command(command.name()) && !has_cd)
        });
        let leaves_for =
            if starts_at_default(start_path) && start_path.starts_with(&context.project) {
                first_cd_out_of_project(script, start_path, context)
            } else {
                None
            };
        Self {
            start: start.clone(),
            assumed_cd: last_cd.filter(|cd| starts_at_default(cd.from.path()) && !has_cd).cloned(),
            ends_with_cd,
            runs_git: script.commands.iter().any(runs_git_in_place),
            leaves_for,
            relative_paths: relative_paths_in(script),
            relative_workdir,
        }
    }

    /// Whether anything may have to be said at the command's end, even if it changes no directory.
    pub fn may_need_note(&self) -> bool {
        self.assumed_cd.is_some() || self.relative_workdir.is_some()
    }

    /// The paths that the shim must look for at the end. They come in pairs: each relative path from
    /// where the command starts, and then from where the lost `cd` led.
    pub fn probes(&self) -> Vec<OsText> {
        let Some(cd) = &self.assumed_cd else { return Vec::new() };
        let pair = |path: &String| {
            [&self.start, &cd.to].map(|folder| folder.path.path().join(path).into())
        };
        self.relative_paths.iter().flat_map(pair).collect()
    }

    /// Why the strict rules refuse this command, if they do.
    pub fn strict_refusal(&self, parameter: &str) -> Option<CwdNote> {
        if let Some(outside) = &self.leaves_for {
            let note = format!(
                "`cd` must not leave the project. To work in {}, {}. Nothing was run.",
                display(outside),
                advice_to_pass(parameter, outside)
            );
            return Some(CwdNote { note: Some(note), lost: None });
        }
        let cd = self.assumed_cd.as_ref()?;
        let is_misplaced_git = self.runs_git && (cd.was_alone || self.led_to_other_repository(cd));
        if !is_misplaced_git {
            return None;
        }
        let note = format!(
            "git would run in {}, since the last `cd` did not last. To run it in {}, {}; to run it here, send it again. Nothing was run.",
            display(self.start.path.path()),
            display(cd.to.path.path()),
            advice_to_pass(parameter, cd.to.path.path())
        );
        Some(CwdNote { note: Some(note), lost: cd.unless_reported() })
    }

    /// The note for a command that seems to have been meant for where the lost `cd` led.
    pub(super) fn wrong_directory_note(
        &self,
        ending: &CommandEnd,
        parameter: &str,
    ) -> Option<CwdNote> {
        let cd = self.assumed_cd.as_ref()?;
        let there = cd.to.path.path();
        let evidence = match self.path_found_only_there(ending) {
            Some(path) if ending.has_failed() => {
                format!("`{}` is in {}", one_line(path), display(there))
            }
            _ if self.runs_git && self.led_to_other_repository(cd) => {
                format!("{} is another repository", display(there))
            }
            _ => return None,
        };
        let note = format!(
            "this ran in {}, since the last `cd` did not last, and {evidence}. To work there, {}.",
            display(self.start.path.path()),
            advice_to_pass(parameter, there)
        );
        Some(CwdNote { note: Some(note), lost: cd.unless_reported() })
    }

    /// The first relative path that, by the [probes](Self::probes), exists only where the lost `cd` led.
    fn path_found_only_there(&self, ending: &CommandEnd) -> Option<&str> {
        let (pairs, _) = ending.probes_found.as_chunks();
        let mut results = self.relative_paths.iter().zip(pairs);
        let (path, _) = results.find(|(_, [is_here, is_there])| !is_here && *is_there)?;
        Some(path)
    }

    fn led_to_other_repository(&self, cd: &LostCd) -> bool {
        cd.to.repository.is_some() && cd.to.repository != self.start.repository
    }
}

/// Whether a command is git, with no option that names the repository.
fn runs_git_in_place(command: &SimpleCommand) -> bool {
    let is_git = command.without_builtin_prefix()[0].text == "git"
        || command.without_launchers()[0].text == "git";
    is_git && !command.args().any(|arg| arg == "-C" || arg.starts_with("--git-dir"))
}

/// The literal words that may be relative paths. Of a word such as `--out=a`, the value counts.
fn relative_paths_in(script: &Script) -> Vec<String> {
    (script.commands.iter())
        .flat_map(|command| &command.words)
        .filter(|word| !word.has_expansion)
        .map(|word| word.text.rsplit('=').next().unwrap_or_default())
        .filter(|text| !text.is_empty() && !text.starts_with(['-', '/', '~']))
        .take(MAX_RELATIVE_PATHS)
        .map(str::to_owned)
        .collect()
}

/// The first folder outside the project that the script is sure to change to.
fn first_cd_out_of_project(script: &Script, start: &Path, context: &CwdContext) -> Option<PathBuf> {
    let is_in_project = |folder: &Path| {
        folder.starts_with(&context.project)
            || folder.canonicalize().is_ok_and(|real| real.starts_with(&context.project))
    };
    // This is `None` after a `cd` whose target is not known.
    let mut current = Some(start.to_owned());
    for command in &script.commands {
        if command.in_subshell || !command.changes_directory() {
            continue;
        }
        current = match (current, cd_target(command.without_builtin_prefix(), &context.home)) {
            (Some(current), Some(target)) => Some(resolve(&current, &target)),
            (None, Some(target)) if target.is_absolute() => Some(resolve(Path::new("/"), &target)),
            _ => None,
        };
        if current.as_deref().is_some_and(|folder| !is_in_project(folder)) {
            return current;
        }
    }
    None
}

/// The target of a `cd`, `pushd` or `popd`, if its words alone tell it.
fn cd_target(words: &[Word], home: &Path) -> Option<PathBuf> {
    let mut args = words[1..].iter().map(|word| &*word.text);
    let operand = args.find(|arg| *arg == "-" || !arg.starts_with('-'));
    let default = if words[0].text == "cd" { "~" } else { "-" };
    let target = expand_home(operand.unwrap_or(default), home);
    let is_known =
        target != Path::new("-") && !target.to_string_lossy().contains(['$', '`', '*', '~']);
    is_known.then_some(target)
}
