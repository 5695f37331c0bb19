//! What each file in a git folder is to git, going by its path.
//!
//! `tests/layout_files.txt` has a verdict for each file of git's manual.

use std::path::Path;

use crate::contents::ContentRule;

/// The files at the top of a git folder that git, or a well-known tool, only stores or shows.
#[rustfmt::skip]
const TOP_LEVEL_DATA: &[&str] = &[
    "AUTO_MERGE", "BISECT_ANCESTORS_OK", "BISECT_EXPECTED_REV", "BISECT_FIRST_PARENT", "BISECT_HEAD",
    "BISECT_LOG", "BISECT_RUN", "CHERRY_PICK_HEAD", "CLAUDE_BASE", "COMMIT_EDITMSG",
    "EDIT_DESCRIPTION", "FETCH_HEAD", "HEAD", "MERGE_AUTOSTASH", "MERGE_HEAD", "MERGE_MODE",
    "MERGE_MSG", "NOTES_EDITMSG", "NOTES_MERGE_PARTIAL", "NOTES_MERGE_REF", "ORIG_HEAD",
    "REBASE_HEAD", "REVERT_HEAD", "SQUASH_MSG", "TAG_EDITMSG", "description", "gc.log", "gc.pid",
    "gitdir", "gitk.cache", "lint-staged_unstaged.patch", "locked", "opencode", "packed-refs",
    "packed-refs.new", "shallow",
];
/// The folders at the top of a git folder that hold only such files.
#[rustfmt::skip]
const DATA_FOLDERS: &[&str] = &[
    "NOTES_MERGE_WORKTREE", "fsmonitor--daemon", "logs", "lost-found", "refs", "reftable", "rr-cache",
    "subtree-cache",
];
/// The files in `info` that are data. Attributes only choose among the drivers that a config defines.
const INFO_DATA: &[&str] =
    &["attributes", "exclude", "grafts", "lefthook.checksum", "refs", "sparse-checkout"];
/// The files in which a rebase, an `am` or a cherry-pick under way keeps its commits and switches.
#[rustfmt::skip]
const OPERATION_DATA: &[&str] = &[
    "abort-safety", "allow_rerere_autoupdate", "amend", "applying", "author-script", "autostash",
    "cdate_is_adate", "current-fixups", "dirtyindex", "done", "drop_redundant_commits", "dropped",
    "end", "final-commit", "git-rebase-todo.backup", "head", "head-name", "ignore_date", "info",
    "interactive", "keep", "keep_redundant_commits", "last", "message", "message-fixup",
    "message-squash", "messageid", "msg", "msgnum", "next", "no-reschedule-failed-exec", "onto",
    "orig-head", "original-commit", "patch", "patch-merge-index", "quiet", "quoted-cr", "rebasing",
    "refs-to-delete", "rerere-autoupdate", "reschedule-failed-exec", "rewritten", "rewritten-list",
    "rewritten-pending", "scissors", "sign", "signoff", "squash-onto", "stopped-sha", "threeway",
    "update-refs", "utf8", "verbose",
];

/// The verdict on a regular file. A link is never harmless, since git would write through it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileKind {
    /// Harmless, whatever it holds.
    Data,
    /// Harmless if this rule accepts its content.
    Checked(ContentRule),
    /// A config, each of whose settings has a verdict of its own.
    Config,
    /// Git runs it, or follows it to another repository.
    Obeyed,
    /// Not known to be data. A later git, or another tool, may obey it.
    Unknown,
}

impl FileKind {
    /// `path` is relative to the innermost git folder that holds it.
    pub fn of(path: &Path) -> Self {
        let text = path.to_string_lossy();
        let names: Vec<_> = text.split('/').collect();
        match names[..] {
            ["config" | "config.worktree"] => Self::Config,
            ["hooks", name] if name.ends_with(".sample") => Self::Data,
            ["hooks" | "branches" | "remotes", ..] => Self::Obeyed,
            ["objects", "info", name] if name.to_lowercase().ends_with("alternates") => {
                Self::Obeyed
            }
            // On a disk that ignores letter case, `objects/INFO` is `objects/info`.
            ["objects", folder, ..] if folder != "info" && folder.eq_ignore_ascii_case("info") => {
                Self::Unknown
            }
            ["objects", ..] => Self::Data,
            ["lfs"] | ["lfs", "bad" | "cache" | "incomplete" | "logs" | "objects" | "tmp", ..] => {
                Self::Data
            }
            [folder, ..] if DATA_FOLDERS.contains(&folder) => Self::Data,
            [.., name] if name.ends_with(".lock") || name == ".DS_Store" => Self::Data,
            // GitLens keeps its notes on branches here.
            ["gk", "config"] => Self::Data,
            ["info", name] if INFO_DATA.contains(&name) => Self::Data,
            ["rebase-apply" | "rebase-merge" | "sequencer", name] => Self::of_operation_file(name),
            [name] => Self::of_top_level_file(name),
            _ => Self::Unknown,
        }
    }

    /// Whether the folder at `path` holds only objects, which can be so many that a walk skips it
    /// unless it has changed.
    pub fn is_object_folder(path: &Path) -> bool {
        let is_fan_out =
            |name: &str| name.len() == 2 && name.bytes().all(|b| b.is_ascii_hexdigit());
        let text = path.to_string_lossy();
        text.strip_prefix("lfs/").unwrap_or(&text).strip_prefix("objects/").is_some_and(is_fan_out)
    }

    fn of_top_level_file(name: &str) -> Self {
        match name {
            "MERGE_RR" => Self::Checked(ContentRule::Empty),
            "commondir" => Self::Checked(ContentRule::CommonDir),
            "BISECT_NAMES" | "BISECT_START" | "BISECT_TERMS" => {
                Self::Checked(ContentRule::PlainWords)
            }
            _ if name == "index" || name.starts_with("sharedindex.") => {
                Self::Checked(ContentRule::Index)
            }
            _ if TOP_LEVEL_DATA.contains(&name) => Self::Data,
            _ => Self::Unknown,
        }
    }

    fn of_operation_file(name: &str) -> Self {
        let is_numbered_patch = name.bytes().all(|byte| byte.is_ascii_digit());
        match name {
            "git-rebase-todo" | "todo" => Self::Checked(ContentRule::TodoList),
            "strategy" => Self::Checked(ContentRule::Strategy),
            "opts" => Self::Checked(ContentRule::SequencerOptions),
            "apply-opt" => Self::Checked(ContentRule::ApplyOptions),
            "gpg_sign_opt" | "strategy_opts" => Self::Checked(ContentRule::PlainWords),
            _ if is_numbered_patch || OPERATION_DATA.contains(&name) => Self::Data,
            _ => Self::Unknown,
        }
    }
}
