//! Reads a branch's files as they are now, beside those that it began with.

use std::io;
use std::path::{Path, PathBuf};

use runpen_branch::Branch;
use runpen_checkpoint::{Change, Coverage, Node, Reason, Scanner, diff, left_out};
use runpen_files::{Dir, Kind};
use runpen_host::{Error, Scratch};
use runpen_store::{Hash, Objects};
use runpen_timeline::Timeline;

use crate::context::Context;
use crate::cut_off::scan;
use crate::keys::Keys;
use crate::working_copy::WorkingCopy;

/// The project's folder in a branch. A git folder that lies outside has nothing to apply.
pub(super) struct Work<'a> {
    pub branch: &'a Branch,
    pub first_run: &'a Timeline,
    pub objects: &'a Objects,
    pub start: Hash,
    pub now: Hash,
    scanner: Scanner,
}

impl<'a> Work<'a> {
    pub fn read(
        context: &Context<'_>,
        branch: &'a Branch,
        first_run: &'a Timeline,
        working_copy: &'a WorkingCopy,
    ) -> Result<Self, Error> {
        let work =
            Self::read_into(context, branch, first_run, &working_copy.objects, &working_copy.keys)?;
        working_copy.add_masked(work.scanner.masked());
        Ok(work)
    }

    fn read_into(
        context: &Context<'_>,
        branch: &'a Branch,
        first_run: &'a Timeline,
        objects: &'a Objects,
        keys: &Keys,
    ) -> Result<Self, Error> {
        branch.mount()?;
        let scans = scan(first_run, &branch.copies(), &context.open_store()?, objects, keys)?;
        let start = first_run.trees_of_root(0).first().copied();
        let Some((start, (now, scanner))) = start.zip(scans.into_iter().next()) else {
            return Err(Error::not_found(format!(
                "run {} has no checkpoint of its files",
                first_run.id()
            )));
        };
        Ok(Self { branch, first_run, objects, start, now, scanner })
    }

    /// The outermost of `path` and its folders that git ignores.
    pub fn ignored_part<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        self.scanner.ignored_part(path)
    }

    /// The files that are too large for a checkpoint, that have been written since the branch was made,
    /// and that the project does not have as they are.
    pub fn large_files(&self) -> io::Result<Vec<PathBuf>> {
        let started_ns =
            i64::try_from(self.first_run.record.summary.started_us * 1000).unwrap_or_default();
        let project = Dir::open(self.branch.project())?;
        let copy = Dir::open(&self.copy())?;
        let is_new_work = |path: &PathBuf| {
            let Ok(own) = copy.meta(path) else { return false };
            let users = project.meta(path).ok();
            own.kind == Kind::File
                && own.ctime_ns >= started_ns
                && users
                    .is_none_or(|users| (users.size, users.mtime_ns) != (own.size, own.mtime_ns))
                && self.ignored_part(path).is_none_or(|part| part == path)
        };
        let too_large = left_out(self.objects, self.now)?
            .into_iter()
            .filter(|(_, why)| *why == Reason::TooLarge);
        Ok(too_large.map(|(path, _)| path).filter(is_new_work).collect())
    }

    /// Where the host has the branch's copy of the project.
    pub fn copy(&self) -> PathBuf {
        self.branch.copies().into_iter().next().unwrap_or_default()
    }

    /// Whether `path` is, or is below, an entry that the scan has left out.
    pub fn is_left_out(&self, path: &Path) -> bool {
        matches!(self.scanner.coverage(path), Coverage::LeftOut { .. })
    }

    /// What the branch has at `path` now.
    pub fn node_at(&self, path: &Path) -> io::Result<Option<Node>> {
        runpen_checkpoint::Tree::find(self.objects, self.now, path)
    }
}

/// What a branch has changed since it was made.
pub struct BranchChanges {
    pub changes: Vec<Change>,
    /// Has the content of the changes.
    pub objects: Objects,
    _scratch: Option<Scratch>,
}

impl BranchChanges {
    pub(super) fn read(
        context: &Context<'_>,
        branch: &Branch,
        first_run: &Timeline,
    ) -> Result<Self, Error> {
        let (objects, _scratch) = context.new_pack(first_run)?;
        let work =
            Work::read_into(context, branch, first_run, &objects, &context.keys_of(first_run)?)?;
        let changes = diff(&objects, work.start, work.now)?;
        Ok(Self { changes, objects, _scratch })
    }
}
