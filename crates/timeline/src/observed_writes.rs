//! What the write journal saw: who wrote which path between two checkpoints.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use runpen_files::OsText;
use runpen_store::{Checkpoint, Event, Moment, Uncovered, WriteJournal};

use crate::timeline::Timeline;

/// The number of each command that wrote a path. `None` stands for the agent's own processes.
pub(crate) type Writers = Vec<Option<u32>>;

/// The paths that the box wrote between two checkpoints, by their root's index.
pub(crate) type WrittenPaths<'a> = HashMap<(usize, &'a Path), Writers>;

/// A change at or below a path that no checkpoint covers. A step has at most one for each path and command.
pub struct UncoveredEdit {
    /// The index of the last checkpoint before the change.
    pub checkpoint: usize,
    /// When the change was noted, in microseconds since the run began.
    pub at_us: u64,
    pub step: u32,
    /// Relative to the project, or absolute in an added folder.
    pub path: PathBuf,
    pub content: Uncovered,
    /// The command's index in the timeline. `None` for the agent's own processes.
    pub command: Option<usize>,
}

impl Timeline {
    fn journal_notes(&self) -> impl Iterator<Item = &WriteJournal> {
        self.record.records.iter().filter_map(|record| match &record.event {
            Event::WriteJournal(note) => Some(note),
            _ => None,
        })
    }

    pub fn has_write_journal(&self) -> bool {
        self.journal_notes().any(|note| *note == WriteJournal::On)
    }

    /// Whether the journal has seen every write, so that any other change is somebody else's.
    pub fn has_seen_all_writes(&self) -> bool {
        self.has_write_journal() && self.journal_shortfall().is_none()
    }

    /// A sentence on why the run has no write journal, or one that missed something.
    pub fn journal_shortfall(&self) -> Option<String> {
        self.journal_notes().find_map(|note| match note {
            WriteJournal::Off(reason) => {
                Some(format!("this run has no write journal, since {reason}"))
            }
            WriteJournal::MissedWrites(reason) => {
                Some(format!("the write journal may have missed changes, since {reason}"))
            }
            WriteJournal::On | WriteJournal::SavedListCut => None,
        })
    }

    /// Whether the list of the files that the journal saved may lack some.
    pub fn has_cut_saved_list(&self) -> bool {
        self.journal_notes().any(|note| *note == WriteJournal::SavedListCut)
    }

    /// What the box wrote after each checkpoint. A checkpoint that was added in memory ends no such list.
    pub fn observed_writes(&self) -> Vec<WrittenPaths<'_>> {
        let mut intervals = Vec::new();
        let mut written = WrittenPaths::new();
        let mut is_first = true;
        for record in &self.record.records {
            match &record.event {
                Event::Writes { root, command, paths } => {
                    for path in paths {
                        written.entry((*root, path.path())).or_default().push(*command);
                    }
                }
                Event::Checkpoint(_) if std::mem::take(&mut is_first) => {}
                Event::Checkpoint(_) => intervals.push(std::mem::take(&mut written)),
                _ => {}
            }
        }
        intervals
    }

    /// Whether the journal saw all that the box wrote, and nothing at or below the absolute `path`.
    pub fn has_left_alone(&self, path: &Path) -> bool {
        let roots: Vec<_> = self.launch.covered_roots().collect();
        let covers = |root: usize, written: &OsText| {
            let below_root =
                roots.get(root).and_then(|root| path.strip_prefix(root.path.path()).ok());
            let written = written.path();
            below_root.is_some_and(|path| runpen_files::paths_overlap(path, written))
        };
        self.has_seen_all_writes()
            && !self.record.records.iter().any(|record| match &record.event {
                Event::Writes { root, paths, .. } => paths.iter().any(|path| covers(*root, path)),
                Event::UncoveredWrite { root, path, .. } => covers(*root, path),
                _ => false,
            })
    }

    /// The left-out files and folders that the box changed after the checkpoint at this index, by
    /// their [shown paths](Self::shown_path).
    pub fn uncovered_writes(&self, checkpoint: usize) -> BTreeSet<(Uncovered, PathBuf)> {
        let later = self.uncovered_edits().into_iter().filter(|edit| edit.checkpoint >= checkpoint);
        later.map(|edit| (edit.content, edit.path)).collect()
    }

    /// The box's changes to left-out files and folders, in order.
    pub fn uncovered_edits(&self) -> Vec<UncoveredEdit> {
        let mut edits = Vec::new();
        let mut checkpoints: usize = 0;
        let mut step = 0;
        for record in &self.record.records {
            match record.event {
                Event::Checkpoint(Checkpoint { moment, .. }) => {
                    checkpoints += 1;
                    if let Moment::Step(number) = moment {
                        step = number;
                    }
                }
                Event::UncoveredWrite { root, ref path, content, command } => {
                    let Some(root) = self.launch.covered_roots().nth(root) else { continue };
                    edits.push(UncoveredEdit {
                        checkpoint: checkpoints.saturating_sub(1),
                        at_us: record.at_us,
                        step,
                        path: Self::shown_path(root, path.path()),
                        content,
                        command: command.and_then(|number| self.command_index(number)),
                    });
                }
                _ => {}
            }
        }
        edits
    }

    pub(crate) fn command_index(&self, number: u32) -> Option<usize> {
        self.commands.binary_search_by_key(&number, |command| command.number).ok()
    }
}
