//! Judges the files in a git folder that are harmless only as git itself writes them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use runpen_checkpoint::git::{MAX_INDEX_LEN, all_index_paths};

use crate::folders::is_dot_git;
use crate::settings::values::{has_only, is_built_in_strategy};

/// Every command of a rebase's list but `exec`, each also by its letter.
#[rustfmt::skip]
const TODO_COMMANDS: &[&str] = &[
    "break", "b", "drop", "d", "edit", "e", "fixup", "f", "label", "l", "merge", "m", "noop", "pick",
    "p", "reset", "t", "revert", "reword", "r", "squash", "s", "update-ref", "u",
];
/// How the options of `git apply` start that name no path.
const APPLY_OPTIONS: &[&str] = &["-C", "-p", "--ignore-", "--reject", "--whitespace="];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ContentRule {
    /// Git checks out whatever path an index has, even `../x` or `.git/hooks/x`.
    Index,
    /// A rebase runs the `exec` lines of its list.
    TodoList,
    /// A strategy that is not built in is a program.
    Strategy,
    /// The options of a cherry-pick may name a strategy.
    SequencerOptions,
    /// The options that `git am` gives to `git apply` can have it write anywhere.
    ApplyOptions,
    /// Older versions of git pass these words to a shell.
    PlainWords,
    /// It names the folder whose config and hooks git uses.
    CommonDir,
    /// The next commit copies each file that rerere's list names into the git folder, through any link.
    Empty,
}

impl ContentRule {
    /// A longer file is not harmless, and need not be read.
    pub fn max_len(self) -> u64 {
        if self == Self::Index { MAX_INDEX_LEN } else { 16 << 20 }
    }

    /// Whether a file with this `content` is harmless in the git folder at `git_folder`.
    pub fn accepts(self, content: &[u8], git_folder: &Path) -> bool {
        let text = || String::from_utf8_lossy(content);
        match self {
            // Git refuses a file that does not start as an index does.
            Self::Index => {
                !content.starts_with(b"DIRC") || all_index_paths(content, is_work_tree_path)
            }
            Self::TodoList => text().split('\n').all(is_harmless_todo_line),
            Self::Strategy => is_built_in_strategy(text().trim_end()),
            Self::SequencerOptions => text().lines().all(is_harmless_sequencer_option),
            Self::ApplyOptions => text().split_whitespace().all(is_harmless_apply_option),
            Self::PlainWords => {
                text().chars().all(|c| c.is_alphanumeric() || "\n \"#'+,-./:=@_".contains(c))
            }
            Self::Empty => content.is_empty(),
            Self::CommonDir => {
                content == b"../..\n"
                    && git_folder.parent().is_some_and(|all| all.ends_with("worktrees"))
            }
        }
    }
}

/// A split index has entries with no path, and a sparse one has folders, which end in a slash.
fn is_work_tree_path(path: &[u8]) -> bool {
    !path.starts_with(b"/")
        && path
            .split(|byte| *byte == b'/')
            .all(|name| name != b".." && !is_dot_git(OsStr::from_bytes(name)))
}

/// A line that starts with no letter is a comment, whichever character the user has chosen for those.
fn is_harmless_todo_line(line: &str) -> bool {
    let command = line.split_whitespace().next().unwrap_or_default();
    !command.starts_with(|c: char| c.is_ascii_alphabetic()) || TODO_COMMANDS.contains(&command)
}

fn is_harmless_sequencer_option(line: &str) -> bool {
    match line.trim().split_once(" = ") {
        Some((name, value)) if name.eq_ignore_ascii_case("strategy") => is_built_in_strategy(value),
        Some((name, value)) => has_only(name, "-") && has_only(value, "-.=@_"),
        None => line == "[options]",
    }
}

fn is_harmless_apply_option(quoted: &str) -> bool {
    let option = quoted.trim_matches('\'');
    APPLY_OPTIONS.iter().any(|start| option.starts_with(start)) && has_only(option, "-=")
}
