//! The stored list of a project's undos and applies. Each is written down before it touches a file.
//!
//! [`Entry`] and [`Journal`] are a stored format: add to them, never rename.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use runpen_checkpoint::Node;
use runpen_files::{Dir, OsText, create_private_dir};
use runpen_store::{Hash, RootKind, Store, StoredLaunch};
use serde::{Deserialize, Serialize};

/// The store's folder of journals, with a subfolder for each project.
const FOLDER: &str = "undos";
const DRAFT: &str = "draft";

/// One path to write: what it holds, and what it is to hold. `None` stands for nothing there.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub root: OsText,
    /// Relative to `root`.
    pub path: OsText,
    pub from: Option<Node>,
    pub to: Option<Node>,
    /// No checkpoint covers the path. So a file gets the time that its node has, by which a later undo
    /// can tell it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_uncovered: bool,
}

/// One undo, redo or apply.
#[derive(Clone, Serialize, Deserialize)]
pub struct Journal {
    /// The id of the run that was undone, or of the fork that was applied. For a branch that was
    /// applied, it is the id of the branch's first run.
    pub run: String,
    /// What is to be written. Once the journal is finished, what was written.
    pub entries: Vec<Entry>,
    /// For the apply of a branch, each path that the branch had changed, with the branch's version in
    /// `to`. The next apply merges from there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) sources: Vec<Entry>,
    /// For the apply of a branch, the branch's newest commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) branch_tip: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) fast_forward: Option<FastForward>,
    /// The undo of an apply ends that apply's effect, even if it finds nothing to write.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) ends_apply: bool,
    /// An undo that left some of the run's changes in place. Version 0.1.0 did not say.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_partial: bool,
    pub is_finished: bool,
    pub is_redo: bool,
    /// For an apply, its time in microseconds since the Unix epoch.
    pub applied_us: Option<u64>,
    /// The content in which a key was masked. All other content is written as it is stored. `None` if any
    /// placeholder may stand for a key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) masked: Option<Vec<Hash>>,
    /// A redo that overwrote no later edit leaves nothing to take back, so its journal is removed
    /// once it is finished.
    #[serde(rename = "is_last")]
    pub(crate) is_removed_when_finished: bool,
}

/// Two of a journal's entries that are written together or not at all: a git branch, and the index.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FastForward {
    pub git_folder: OsText,
    /// Relative to `git_folder`, as is `index`.
    pub git_branch: OsText,
    pub index: OsText,
    /// The commit at which the git branch must still be.
    pub from: String,
}

impl Entry {
    pub fn full_path(&self) -> PathBuf {
        self.root.path().join(self.path.path())
    }

    /// The hashes of the files in `from` and `to`.
    pub fn contents(&mut self) -> impl Iterator<Item = &mut Hash> {
        [&mut self.from, &mut self.to].into_iter().filter_map(|node| match node {
            Some(Node::File { content, .. }) => Some(content),
            _ => None,
        })
    }

    /// Whether the entry's root is itself a git folder, as that of a linked worktree is.
    pub(crate) fn is_in_git_root(&self, launch: &StoredLaunch) -> bool {
        launch.roots.iter().any(|root| root.kind == RootKind::Git && root.path == self.root)
    }
}

impl Journal {
    /// The hashes of all files that the journal refers to.
    pub fn contents(&mut self) -> impl Iterator<Item = &mut Hash> {
        self.entries.iter_mut().chain(&mut self.sources).flat_map(Entry::contents)
    }

    /// The unfinished journal of an undo.
    pub(crate) fn new(run: &str, entries: Vec<Entry>) -> Self {
        Self {
            run: run.into(),
            entries,
            sources: Vec::new(),
            branch_tip: None,
            fast_forward: None,
            ends_apply: false,
            is_partial: false,
            is_finished: false,
            is_redo: false,
            applied_us: None,
            masked: None,
            is_removed_when_finished: false,
        }
    }
}

/// One project's journals, in files that are numbered from 1, newest last. It holds the project's
/// lock until it is dropped.
pub(crate) struct JournalStack {
    folder: PathBuf,
    _lock: Option<File>,
}

impl JournalStack {
    /// Waits for any other undo in the project.
    pub fn lock(store: &Store, project: &Path) -> io::Result<Self> {
        Self::lock_folder(&Self::for_reading(store, project).folder)
    }

    /// Takes no lock, and makes no folder.
    pub fn for_reading(store: &Store, project: &Path) -> Self {
        let name = Hash::of(project.as_os_str().as_encoded_bytes()).short();
        Self { folder: store.root().join(FOLDER).join(name), _lock: None }
    }

    /// The journals of each project and each branch, with no lock.
    pub fn all_for_reading(store: &Store) -> impl Iterator<Item = Self> {
        let folders = std::fs::read_dir(store.root().join(FOLDER)).into_iter().flatten().flatten();
        folders.map(|folder| Self { folder: folder.path(), _lock: None })
    }

    /// When a journal was last written or removed.
    pub fn modified(&self) -> Option<std::time::SystemTime> {
        self.folder.metadata().ok()?.modified().ok()
    }

    fn lock_folder(folder: &Path) -> io::Result<Self> {
        create_private_dir(folder)?;
        let lock = File::create(folder.join("lock"))?;
        lock.lock()?;
        Ok(Self { folder: folder.to_owned(), _lock: Some(lock) })
    }

    /// Oldest first.
    pub fn numbers(&self) -> io::Result<Vec<usize>> {
        if !self.folder.exists() {
            return Ok(Vec::new());
        }
        let names = Dir::open(&self.folder)?.names()?;
        let mut numbers: Vec<_> =
            names.iter().filter_map(|name| name.to_str()?.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// The number of the newest journal, or 0 if there is none.
    pub fn newest_number(&self) -> io::Result<usize> {
        Ok(self.numbers()?.pop().unwrap_or(0))
    }

    pub fn newest(&self) -> io::Result<Option<Journal>> {
        match self.newest_number()? {
            0 => Ok(None),
            number => self.get(number).map(Some),
        }
    }

    /// Oldest first.
    pub fn all(&self) -> io::Result<Vec<Journal>> {
        self.numbers()?.into_iter().map(|number| self.get(number)).collect()
    }

    pub fn get(&self, number: usize) -> io::Result<Journal> {
        Ok(serde_json::from_slice(&self.read(number)?)?)
    }

    fn read(&self, number: usize) -> io::Result<Vec<u8>> {
        Dir::open(&self.folder)?.read(number.to_string(), u64::MAX)
    }

    /// Stores a journal whole and durably, in place of any that has this number.
    pub fn write(&self, number: usize, journal: &Journal) -> io::Result<()> {
        let dir = Dir::open(&self.folder)?;
        let _ = dir.remove_file(DRAFT);
        let mut file = dir.create(DRAFT, 0o600)?;
        file.write_all(&serde_json::to_vec(journal)?)?;
        file.sync_data()?;
        dir.rename(DRAFT.as_ref(), number.to_string().as_ref())
    }

    pub fn remove(&self, number: usize) -> io::Result<()> {
        Dir::open(&self.folder)?.remove_file(number.to_string())
    }
}

/// Those of `journals` that are applies and have not been taken back, oldest first.
pub(crate) fn applies_in_effect(journals: &[Journal]) -> Vec<&Journal> {
    let mut applies: Vec<&Journal> = Vec::new();
    for journal in journals.iter().filter(|journal| !journal.is_redo) {
        if journal.applied_us.is_some() {
            applies.push(journal);
        } else if let Some(undone) = applies.iter().rposition(|apply| apply.run == journal.run) {
            applies.remove(undone);
        }
    }
    applies
}

/// Calls `revise` with each journal of each project. `revise` may alter the journal, and returns
/// whether to keep it.
pub fn revise_journals(
    store: &Store,
    revise: &mut dyn FnMut(&mut Journal) -> io::Result<bool>,
) -> io::Result<()> {
    let Ok(projects) = std::fs::read_dir(store.root().join(FOLDER)) else { return Ok(()) };
    for project in projects {
        let journals = JournalStack::lock_folder(&project?.path())?;
        for number in journals.numbers()? {
            let bytes = journals.read(number)?;
            let mut journal = serde_json::from_slice(&bytes).map_err(|error| {
                io::Error::other(format!("an undo's journal is damaged: {error}"))
            })?;
            if !revise(&mut journal)? {
                journals.remove(number)?;
            } else if serde_json::to_vec(&journal)? != bytes {
                journals.write(number, &journal)?;
            }
        }
    }
    Ok(())
}
