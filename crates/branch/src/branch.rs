//! [`Branch`]: one branch's folder, and what is written down of it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, OsText, held_overlay, remove_tree};
use runpen_host::state_layout::BRANCHES;
use runpen_host::{Error, ErrorKind, Machine, Scratch};
use runpen_store::{Root, StoredBranch, Summary};
use serde::{Deserialize, Serialize};

use crate::base::{Bases, copy_in};
use crate::repository::Repository;

const FACTS_FILE: &str = "branch.json";
/// Has the copies.
const COPIES_FOLDER: &str = "copy";
/// The copy of the project, and the copy of a git folder that lies outside the project.
const COPIES: [&str; 2] = ["files", "git"];
/// Every run on the branch shares a lock on this file.
pub(crate) const IN_USE_LOCK: &str = "in-use.lock";
/// Whoever changes the facts holds a lock on this file.
const FACTS_LOCK: &str = "facts.lock";

/// The fields are a stored format: add to them, never rename.
#[derive(Clone, Serialize, Deserialize)]
pub struct Branch {
    #[serde(skip)]
    pub folder: PathBuf,
    pub name: String,
    /// The user's folders that were copied. The project comes first.
    pub roots: Vec<Root>,
    /// Where in the git folder the project's own HEAD and index are.
    pub own_git_folder: OsText,
    /// Microseconds since the Unix epoch.
    pub(crate) created_us: u64,
    /// Whether the copy is whole.
    pub(crate) is_ready: bool,
    /// The base on which the copy is an overlay, if it is one.
    pub base: Option<OsText>,
    /// The commit that the user had checked out when the copy was made.
    pub start: Option<String>,
    /// The ids that the user's refs had when the copy was made.
    pub(crate) inherited: BTreeSet<String>,
    /// The run whose first checkpoint is the project as it was copied.
    pub first_run: Option<String>,
    /// What runpen has set the user's git branch to. There are two while it is being moved.
    pub(crate) published: Vec<String>,
}

impl Branch {
    /// The branches of every project, by name. `state` is runpen's state folder.
    pub fn all(state: &Path) -> Vec<Self> {
        let entries = std::fs::read_dir(state.join(BRANCHES)).into_iter().flatten().flatten();
        let mut all: Vec<_> = entries.filter_map(|entry| Self::at(&entry.path()).ok()).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    pub fn find(state: &Path, project: &Path, name: &str) -> Option<Self> {
        Self::all(state)
            .into_iter()
            .find(|branch| branch.name == name && branch.project() == project)
    }

    /// The branch on which `run` worked, unless that has been removed.
    pub fn of_run(state: &Path, run: &Summary) -> Option<Self> {
        Self::find(state, run.project.path(), run.branch.as_ref()?)
            .filter(|branch| branch.has_run(run))
    }

    pub fn at(folder: &Path) -> io::Result<Self> {
        let facts = serde_json::from_slice(&fs_err::read(folder.join(FACTS_FILE))?)?;
        Ok(Self { folder: folder.into(), ..facts })
    }

    pub fn project(&self) -> &Path {
        self.roots.first().map_or(Path::new(""), |root| root.path.path())
    }

    /// Whether `run` worked on this branch, and not on an earlier one of the same name.
    pub fn has_run(&self, run: &Summary) -> bool {
        run.branch.as_ref() == Some(&self.name)
            && run.project.path() == self.project()
            && run.started_us >= self.created_us
    }

    /// Where the copy of each root is, once the branch is [mounted](Branch::mount).
    pub fn copies(&self) -> Vec<PathBuf> {
        self.copies_in(&self.copies_folder())
    }

    /// Where the base has each root. Empty if the branch has no base.
    pub fn copies_in_base(&self) -> Vec<PathBuf> {
        self.base.iter().flat_map(|base| self.copies_in(&copy_in(base.path()))).collect()
    }

    fn copies_in(&self, folder: &Path) -> Vec<PathBuf> {
        COPIES.iter().take(self.roots.len()).map(|name| folder.join(name)).collect()
    }

    pub(crate) fn copies_folder(&self) -> PathBuf {
        self.folder.join(COPIES_FOLDER)
    }

    /// Makes the copies readable for as long as this process lives.
    pub fn mount(&self) -> Result<(), Error> {
        let Some(base) = &self.base else { return Ok(()) };
        let opened = held_overlay::open(&self.copies_folder(), &copy_in(base.path()));
        opened.and_then(|()| self.finish_move()).map_err(|error| {
            Error::new(ErrorKind::Io, format!("cannot open the branch `{}`", self.name))
                .cause(error)
                .hint(format!("the files that it has written are in `{}`", self.folder.display()))
        })
    }

    /// Whether the copy is whole.
    pub fn is_ready(&self) -> bool {
        self.is_ready
    }

    /// Removes all of the branch's files, and takes it off its base.
    pub(crate) fn clear_files(&mut self) -> io::Result<()> {
        for entry in fs_err::read_dir(&self.folder)?.flatten() {
            if entry.path().is_dir() {
                remove_tree(&entry.path())?;
            }
        }
        if self.base.take().is_some() { self.save() } else { Ok(()) }
    }

    pub(crate) fn bases_in_use(state: &Path) -> BTreeSet<PathBuf> {
        Self::all(state).into_iter().filter_map(|branch| Some(branch.base?.0.into())).collect()
    }

    /// Where the branch has the user's absolute `path`, if that is in the project.
    pub fn copy_of(&self, path: &Path) -> Option<PathBuf> {
        Some(self.copies_folder().join(COPIES[0]).join(path.strip_prefix(self.project()).ok()?))
    }

    pub fn to_stored(&self) -> StoredBranch {
        let copies = self.copies().into_iter().map(Into::into).collect();
        StoredBranch { name: self.name.clone(), copies }
    }

    pub fn git_ref(&self) -> String {
        format!("refs/heads/{}", self.name)
    }

    /// `None` if the project is no git repository.
    pub fn users_repository(&self) -> Option<Repository> {
        let roots = self.roots.iter().map(|root| root.path.path().to_owned());
        Repository::of(&Vec::from_iter(roots), self.own_git_folder.path())
    }

    pub fn own_repository(&self) -> Option<Repository> {
        Repository::of(&self.copies(), self.own_git_folder.path())
    }

    /// The newest commit of the branch, in its own copy.
    pub fn tip(&self) -> Option<String> {
        self.own_repository()?.commit_of(&self.git_ref())
    }

    /// Whether a ref of the user's has had this id, so that dropping it is their own choice.
    pub fn has_user_had(&self, id: &String) -> bool {
        self.inherited.contains(id) || self.published.contains(id)
    }

    /// Takes note of a run that has its first checkpoint.
    pub fn note_run(&self, id: &str) -> io::Result<()> {
        let (mut branch, _lock) = self.lock_facts()?;
        if branch.first_run.is_some() {
            return Ok(());
        }
        branch.first_run = Some(id.into());
        branch.save()
    }

    /// The host's git, which must be none that a box has put into the project.
    pub fn find_git(&self, machine: &Machine) -> io::Result<PathBuf> {
        let roots: Vec<_> = self.roots.iter().map(|root| root.path.path()).collect();
        machine
            .find_trusted("git", &roots)
            .ok_or_else(|| io::Error::other("git is not on your PATH"))
    }

    /// Takes note that the project is now at `project`.
    pub fn follow_project(&self, project: &Path) -> io::Result<()> {
        let (mut branch, _lock) = self.lock_facts()?;
        if let Some(root) = branch.roots.first_mut() {
            root.path = project.into();
        }
        branch.save()
    }

    /// Keeps every run off the branch for as long as the returned file is open.
    pub fn lock_alone(&self) -> Result<File, Error> {
        let lock = File::create(self.folder.join(IN_USE_LOCK))?;
        if lock.try_lock().is_err() {
            return Err(Error::new(
                ErrorKind::Busy,
                format!("the branch `{}` is in use", self.name),
            )
            .hint("wait for the end of its run, or interrupt it"));
        }
        Ok(lock)
    }

    /// Removes the copy, and a base that only it has used. The copy is moved away first, so nobody finds it half gone.
    pub fn remove(&self, state: &Path) -> Result<(), Error> {
        let scratch = Scratch::new(state)?;
        let aside = scratch.path().join("removed");
        fs_err::rename(&self.folder, &aside)?;
        remove_tree(&aside)?;
        let Some(base) = &self.base else { return Ok(()) };
        Ok(Bases::around(base.path())?.remove_all_but(&Self::bases_in_use(state))?)
    }

    /// Waits for whoever is changing the facts, and returns them as they are then.
    pub(crate) fn lock_facts(&self) -> io::Result<(Self, File)> {
        let lock = File::create(self.folder.join(FACTS_LOCK))?;
        lock.lock()?;
        Ok((Self::at(&self.folder)?, lock))
    }

    pub(crate) fn save(&self) -> io::Result<()> {
        Dir::open(&self.folder)?.write(FACTS_FILE, &serde_json::to_vec(self)?, 0o600)
    }
}

/// [Mounts](Branch::mount) the branch on which a run worked, unless that has been removed.
pub fn mount(stored: Option<&StoredBranch>) -> Result<(), Error> {
    match stored.and_then(StoredBranch::folder).map(Branch::at) {
        Some(Ok(branch)) => branch.mount(),
        _ => Ok(()),
    }
}
