//! Makes the copy of a run that is safe to share: with its secrets redacted, and without the files
//! that git ignores.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use runpen_checkpoint::{Node, Reason};
use runpen_secrets::Redactor;
use runpen_store::{RunReader, Store};

use super::copy_error::CopyError;
use super::git_folder::TrimmedGitFolder;
use super::record_search::RecordSearch;
use super::secret_files::SecretFiles;
use super::shown_files::ShownFiles;
use super::survey::{RootedPath, Survey};
use crate::copier::{Area, Choice, Copier};
use crate::limits::Limits;

/// Which of the checkpoints' files a copy has.
#[derive(Clone, Copy, PartialEq)]
pub enum FileSelection {
    /// Only the files that changed during the run, which are enough for the diffs.
    Changed,
    AllButGit,
    All,
}

/// What was taken out of a copy.
pub struct Redactions {
    /// It knows each secret that the run gave away, and has counted where it overwrote them.
    pub redactor: Redactor,
    /// The files that git ignores.
    pub withheld: BTreeSet<PathBuf>,
    /// The ignored `.env` files that are in the copy, because the run printed them whole.
    pub shown_env_files: BTreeSet<PathBuf>,
    /// The files of git's history in which a labelled value stays.
    pub labelled_in_git: BTreeSet<PathBuf>,
}

/// Copies `run` into the empty store `into`, under the same id. `redactor` has the secrets that
/// are known beforehand, `secret_files` gains the checkpoints' files, and `scratch` is an empty
/// folder in which git can work.
pub fn make_redacted_copy(
    run: &RunReader,
    mut redactor: Redactor,
    secret_files: &mut SecretFiles,
    selection: FileSelection,
    into: &Store,
    scratch: &Path,
) -> Result<Redactions, CopyError> {
    let survey = Survey::of(run, secret_files)?;
    secret_files.teach(&mut redactor);
    let draft = into.create_draft()?;
    let mut filter = FileFilter::new(selection, &survey);
    let mut shown = ShownFiles::default();
    if selection == FileSelection::Changed {
        filter.changed = changed_paths(run, &survey)?;
    } else {
        shown = ShownFiles::new(&survey, &run.objects)?;
    }
    let has_git = selection == FileSelection::All;
    let search = RecordSearch {
        run,
        redactor: &mut redactor,
        is_exported: &|area, path| filter.is_plainly_copied(area, path),
        git_blobs: if has_git { &survey.git_blobs } else { &HashSet::new() },
        shown: &mut shown,
    };
    let mut labelled_in_git = search.learn()?;
    filter.shown = shown.shown_whole();

    if has_git {
        for (number, (location, states)) in survey.git_folders.iter().enumerate() {
            let scratch = scratch.join(number.to_string());
            let trimmed =
                TrimmedGitFolder::new(run, states, &mut redactor, draft.objects(), &scratch)?;
            labelled_in_git.extend(trimmed.with_suspects.iter().cloned());
            filter.git_folders.insert(location, trimmed);
        }
    }
    let mut copier = Copier::new(redactor, Limits::NONE);
    copier.copy_run(run, &draft, &mut |redactor, area, path, node| {
        filter.choose(redactor, area, path, node)
    })?;
    let FileFilter { withheld, shown_env_files, .. } = filter;
    let summary = copier.redact_summary(&run.summary)?;
    draft.put_in_place(into, &summary)?;
    Ok(Redactions { redactor: copier.redactor, withheld, shown_env_files, labelled_in_git })
}

/// Teaches `redactor` the secrets that a page's copy of `run` would give away.
pub fn learn_from(
    run: &RunReader,
    redactor: &mut Redactor,
    secret_files: &mut SecretFiles,
) -> Result<(), CopyError> {
    let survey = Survey::of(run, secret_files)?;
    secret_files.teach(redactor);
    let changed = changed_paths(run, &survey)?;
    let filter = FileFilter { changed, ..FileFilter::new(FileSelection::Changed, &survey) };
    let search = RecordSearch {
        run,
        redactor,
        is_exported: &|area, path| filter.is_plainly_copied(area, path),
        git_blobs: &HashSet::new(),
        shown: &mut ShownFiles::default(),
    };
    search.learn()?;
    Ok(())
}

/// Decides which files go into the copy.
struct FileFilter<'a> {
    selection: FileSelection,
    survey: &'a Survey,
    /// The paths that [`FileSelection::Changed`] selects.
    changed: HashSet<RootedPath>,
    /// The git folders whose history is copied.
    git_folders: HashMap<&'a RootedPath, TrimmedGitFolder<'a>>,
    /// The ignored files that are copied all the same.
    shown: HashSet<RootedPath>,
    /// The ignored files that were left out so far.
    withheld: BTreeSet<PathBuf>,
    /// The ignored files that were copied so far.
    shown_env_files: BTreeSet<PathBuf>,
}

impl<'a> FileFilter<'a> {
    fn new(selection: FileSelection, survey: &'a Survey) -> Self {
        Self {
            selection,
            survey,
            changed: HashSet::new(),
            git_folders: HashMap::new(),
            shown: HashSet::new(),
            withheld: BTreeSet::new(),
            shown_env_files: BTreeSet::new(),
        }
    }

    /// Whether the entry at `path` is copied, and is neither ignored nor a part of a git folder.
    fn is_plainly_copied(&self, area: Area, path: &Path) -> bool {
        let only_changed = self.selection == FileSelection::Changed;
        let Area::Root(root) = area else { return !only_changed };
        let location = RootedPath::new(root, path);
        (!only_changed || self.changed.contains(&location))
            && !self.survey.ignored.contains(&location)
            && self.survey.git_folder_above(&location).is_none()
    }

    fn choose(
        &mut self,
        redactor: &mut Redactor,
        area: Area,
        path: &Path,
        node: &Node,
    ) -> io::Result<Choice> {
        let only_changed = self.selection == FileSelection::Changed;
        let Area::Root(root) = area else {
            return Ok(if only_changed { Choice::Drop } else { Choice::Copy });
        };
        let location = RootedPath::new(root, path);
        if only_changed && !self.changed.contains(&location) {
            return Ok(Choice::Drop);
        }
        if let Some(git_folder) = self.survey.git_folder_above(&location) {
            let Some(trimmed) = self.git_folders.get(&git_folder) else { return Ok(Choice::Drop) };
            let within = path.strip_prefix(&git_folder.path).unwrap_or(path);
            return trimmed.choose(redactor, within, node);
        }
        let withhold = Choice::Replace(Node::LeftOut(Reason::Withheld));
        if self.shown.contains(&location) && matches!(node, Node::File { .. }) {
            self.shown_env_files.insert(location.path);
            return Ok(Choice::Copy);
        }
        if self.survey.ignored.contains(&location) {
            self.withheld.insert(location.path);
            return Ok(withhold);
        }
        if self.selection != FileSelection::All && path.ends_with(".git") {
            return Ok(withhold);
        }
        Ok(Choice::Copy)
    }
}

/// The paths that differ between any two checkpoints in a row, and the folders above those paths.
fn changed_paths(run: &RunReader, survey: &Survey) -> io::Result<HashSet<RootedPath>> {
    let mut changed = HashSet::new();
    for pair in survey.checkpoints.windows(2) {
        for (root, (before, after)) in pair[0].iter().zip(&pair[1]).enumerate() {
            for change in runpen_checkpoint::diff(&run.objects, *before, *after)? {
                changed.extend(change.path.ancestors().map(|path| RootedPath::new(root, path)));
            }
        }
    }
    Ok(changed)
}
