//! Decides which paths a checkpoint covers.
//!
//! Invariant: all that the rules read from the project is read for checkpoint 0. So an agent that
//! edits `.gitignore` or the index cannot move a file out of the record.

pub(crate) mod generated;
mod git_files;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use runpen_files::{Dir, Kind, Meta};
use runpen_store::RootKind;

use self::generated::{ALWAYS_GENERATED, MARKERS, OFTEN_GENERATED};
use self::git_files::GitFiles;
pub use self::git_files::compile_patterns;
use crate::size_limit::SizeLimit;
use crate::tree::Reason;

const MAX_FILE_SIZE: u64 = 64 << 20;
/// A folder that git ignores is left out if it is larger than this when it is first seen.
const MAX_IGNORED_FOLDER: SizeLimit = SizeLimit { entries: 20_000, bytes: 256 << 20 };

/// The user's adjustments to the rules, in `.gitignore` syntax. `include` wins over `exclude`.
#[derive(Clone, Debug, Default)]
pub struct Patterns {
    pub include: Vec<String>,
    pub exclude: Vec<String>,
}

/// Checks one of the [`Patterns`]. The error says what is wrong with it.
pub fn check_pattern(pattern: &str) -> Result<(), String> {
    GitignoreBuilder::new(".").add_line(None, pattern).map(drop).map_err(|error| error.to_string())
}

/// What the rules decide for one entry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Decision {
    /// Cover the entry. For a folder, each entry in it gets a decision of its own.
    Cover,
    /// Cover the entry and all below it, whatever their names and sizes.
    CoverAll,
    /// Leave the folder out, except for the paths below it that git tracks or the user includes.
    CoverSome(Reason),
    LeaveOut(Reason),
}

/// Which paths of one root its checkpoints cover.
pub struct Rules {
    include: Gitignore,
    /// The part of each `include` pattern before its first wildcard. With these, included paths are
    /// found inside folders that are left out.
    include_prefixes: Vec<PathBuf>,
    exclude: Gitignore,
    /// Paths that were left out beforehand, as by the recording that this run replays.
    left_out: HashMap<PathBuf, Reason>,
    git_files: GitFiles,
    pub(crate) root_decision: Decision,
}

impl Rules {
    /// The rules for a root of this kind. `index_folder` holds the project's git index, if that is
    /// outside the project, as in a linked worktree.
    pub fn for_root(kind: RootKind, patterns: &Patterns, index_folder: Option<&Path>) -> Self {
        match (kind, index_folder) {
            (RootKind::Git, _) => Self::everything(),
            (RootKind::Project, Some(folder)) => Self::new(patterns).with_index(folder),
            _ => Self::new(patterns),
        }
    }

    pub fn new(patterns: &Patterns) -> Self {
        Self {
            include: compile_patterns(patterns.include.iter().map(String::as_str)),
            include_prefixes: patterns
                .include
                .iter()
                .map(|pattern| literal_prefix(pattern))
                .collect(),
            exclude: compile_patterns(patterns.exclude.iter().map(String::as_str)),
            left_out: HashMap::new(),
            git_files: GitFiles::default(),
            root_decision: Decision::Cover,
        }
    }

    /// Rules that leave nothing out, as for a git folder.
    pub fn everything() -> Self {
        Self { root_decision: Decision::CoverAll, ..Self::new(&Patterns::default()) }
    }

    /// Leaves these paths out, whatever they hold.
    pub fn leaving_out(self, left_out: Vec<(PathBuf, Reason)>) -> Self {
        Self { left_out: left_out.into_iter().collect(), ..self }
    }

    /// Reads the index of a repository whose git folder is outside the root.
    pub fn with_index(self, git_folder: &Path) -> Self {
        if let Ok(dir) = Dir::open(git_folder) {
            self.git_files.read_index(Path::new(""), &dir, "index");
        }
        self
    }

    /// Reads what git's files in one folder add to the rules. The walk calls this for checkpoint 0
    /// only, before it visits the folder's entries.
    pub(crate) fn learn(&self, path: &Path, dir: &Dir, contains: impl Fn(&str) -> bool) {
        self.git_files.read_folder(path, dir, contains);
    }

    /// Decides for the many entries whose path does not matter. `None` if [`Rules::decide`] is needed.
    pub(crate) fn decide_quickly(
        &self,
        parent_decision: Decision,
        name: &OsStr,
        meta: &Meta,
    ) -> Option<Decision> {
        let is_plain_file = meta.kind != Kind::Dir && meta.size <= MAX_FILE_SIZE && name != ".git";
        let has_no_path_rule =
            self.include.is_empty() && self.exclude.is_empty() && self.left_out.is_empty();
        match parent_decision {
            Decision::CoverAll => Some(Decision::CoverAll),
            Decision::Cover if is_plain_file && has_no_path_rule => Some(Decision::Cover),
            _ => None,
        }
    }

    /// Decides for an entry of `parent` that no checkpoint of this run has covered. If the entry is
    /// a folder, `may_contain` rules out names in it, which saves looking for them on disk.
    pub(crate) fn decide(
        &self,
        parent: &Dir,
        parent_decision: Decision,
        path: &Path,
        meta: &Meta,
        may_contain: &dyn Fn(&str) -> bool,
    ) -> Decision {
        let name = path.file_name().unwrap_or_default();
        let is_dir = meta.kind == Kind::Dir;
        if parent_decision == Decision::CoverAll || self.include.matched(path, is_dir).is_ignore() {
            return Decision::CoverAll;
        }
        if let Some(reason) = self.left_out.get(path) {
            return Decision::LeaveOut(*reason);
        }
        let reason = match parent_decision {
            Decision::CoverSome(reason) => Some(reason),
            _ if name == ".git" => return Decision::CoverAll,
            _ if self.exclude.matched(path, is_dir).is_ignore() => Some(Reason::Excluded),
            _ if is_dir => self.reason_to_leave_folder_out(parent, path, name, may_contain),
            _ => (meta.size > MAX_FILE_SIZE).then_some(Reason::TooLarge),
        };
        let Some(reason) = reason else { return Decision::Cover };
        let is_wanted = self.git_files.is_tracked(path)
            || self.include_prefixes.iter().any(|prefix| prefix.starts_with(path));
        if !is_wanted {
            Decision::LeaveOut(reason)
        } else if is_dir {
            Decision::CoverSome(reason)
        } else {
            Decision::Cover
        }
    }

    /// Whether git ignores a folder at this path, so that its size decides whether it is covered.
    pub(crate) fn is_ignored_folder(&self, path: &Path) -> bool {
        self.git_files.is_ignored_folder(path)
    }

    /// The outermost of `path` and its folders that git ignores. `None` for a path that git tracks.
    pub(crate) fn ignored_part<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let folders = path.ancestors().skip(1).filter(|folder| *folder != Path::new(""));
        let folder = folders.filter(|folder| self.is_ignored_folder(folder)).last();
        let file = || Some(path).filter(|path| self.git_files.is_ignored(path, Kind::File));
        folder.or_else(file).filter(|_| !self.git_files.is_tracked(path))
    }

    fn reason_to_leave_folder_out(
        &self,
        parent: &Dir,
        path: &Path,
        name: &OsStr,
        may_contain: &dyn Fn(&str) -> bool,
    ) -> Option<Reason> {
        let is_among = |names: &[&str]| names.iter().any(|known| name == *known);
        let has_marker = |marker: &&str| {
            may_contain(marker) && parent.meta(Path::new(name).join(marker)).is_ok()
        };
        if is_among(ALWAYS_GENERATED) || MARKERS.iter().any(has_marker) {
            return Some(Reason::Dependencies);
        }
        if !self.git_files.is_ignored_folder(path) {
            return None;
        }
        if is_among(OFTEN_GENERATED) {
            return Some(Reason::Dependencies);
        }
        MAX_IGNORED_FOLDER.is_exceeded_by(parent, Path::new(name)).then_some(Reason::TooLarge)
    }
}

/// The leading parts of a pattern that have no wildcard: `a/b` for `/a/b/*.c`.
fn literal_prefix(pattern: &str) -> PathBuf {
    let parts = pattern.split('/').filter(|part| !part.is_empty());
    parts.take_while(|part| !part.contains(['*', '?', '['])).collect()
}
