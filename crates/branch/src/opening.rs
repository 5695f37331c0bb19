//! Opens a branch for a run, and makes it if it is new.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::UNIX_EPOCH;

use runpen_files::{Dir, Meta, OsText, create_private_dir, remove_tree};
use runpen_host::state_layout::BRANCHES;
use runpen_host::{Error, ErrorKind, Machine, Reporter, Scratch, first_few, with_progress};
use runpen_store::{Root, RootKind};

use crate::branch::{Branch, IN_USE_LOCK};
use crate::copy::Copier;
use crate::name::check_name;

const AGENT_LOCK: &str = "agent.lock";

/// What a branch is a copy of.
pub struct Source {
    /// The project, and then its git folder if that lies outside.
    pub roots: Vec<Root>,
    /// Where in the git folder the project's own HEAD and index are.
    pub own_git_folder: OsText,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// No other agent may work on the branch meanwhile.
    Agent,
    /// The user's shell joins whoever is there.
    Shell,
}

/// A branch that cannot be removed or applied until this is dropped.
pub struct OpenBranch {
    pub branch: Branch,
    _locks: Vec<File>,
}

pub fn open(
    machine: &Machine,
    name: &str,
    source: Source,
    access: Access,
    reporter: &dyn Reporter,
) -> Result<OpenBranch, Error> {
    check_name(name)?;
    let (branch, _locks) = reserve(&machine.state, name, source, access)?;
    let (mut branch, _facts_lock) = branch.lock_facts()?;
    if !branch.is_ready {
        fill(machine, &mut branch, reporter).inspect_err(|_| drop(remove_tree(&branch.folder)))?;
    }
    Ok(OpenBranch { branch, _locks })
}

/// Finds or makes the branch's folder, and takes its locks.
fn reserve(
    state: &Path,
    name: &str,
    source: Source,
    access: Access,
) -> Result<(Branch, Vec<File>), Error> {
    let all = state.join(BRANCHES);
    create_private_dir(&all)?;
    let names_lock = File::open(&all)?;
    names_lock.lock()?;
    let project = source.roots.first().map(|root| root.path.path().to_owned()).unwrap_or_default();
    let branch = match Branch::find(state, &project, name) {
        Some(branch) if branch.roots == source.roots => branch,
        Some(_) => {
            let message = format!("the project's git folder has moved since `{name}` was made");
            return Err(Error::usage(message).hint(format!("`runpen diff {name}` has its work")));
        }
        None => new_branch(&all, name, source)?,
    };
    let in_use = File::create(branch.folder.join(IN_USE_LOCK))?;
    in_use.lock_shared()?;
    let mut locks = vec![in_use];
    if access == Access::Agent {
        let agent = File::create(branch.folder.join(AGENT_LOCK))?;
        if agent.try_lock().is_err() {
            let message = format!("an agent is at work on the branch `{name}`");
            return Err(Error::new(ErrorKind::Busy, message).hint(format!(
                "give this one another name, or join it: `runpen --branch {name} shell`"
            )));
        }
        locks.push(agent);
    }
    Ok((branch, locks))
}

fn new_branch(all: &Path, name: &str, source: Source) -> Result<Branch, Error> {
    let branch = Branch {
        folder: all.join(format!("{}-{:08x}", name.replace('/', "-"), fastrand::u32(..))),
        name: name.into(),
        roots: source.roots,
        own_git_folder: source.own_git_folder,
        created_us: UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64,
        is_ready: false,
        start: None,
        published: Vec::new(),
    };
    fs_err::create_dir(&branch.folder)?;
    branch.save()?;
    Ok(branch)
}

fn fill(machine: &Machine, branch: &mut Branch, reporter: &dyn Reporter) -> Result<(), Error> {
    check_repository(branch)?;
    let copier = Copier::default();
    let progress = || {
        let count = copier.files_copied.load(Ordering::Relaxed);
        format!("copying the project for `{}`: {count} files so far", branch.name)
    };
    with_progress(reporter, progress, || copy_roots(branch, &copier)).map_err(|error| {
        Error::new(ErrorKind::Io, format!("cannot copy the project for `{}`", branch.name))
            .cause(error)
            .hint(format!("`{}` needs room for all of it", machine.state.display()))
    })?;
    let mut unreadable = copier.unreadable.into_inner();
    if !unreadable.is_empty() {
        unreadable.sort();
        let names = first_few(unreadable.iter().map(|path| format!("`{}`", path.display())), 5);
        reporter.warn(&format!("the branch lacks what could not be read: {names}"));
    }
    check_out(machine, branch)?;
    branch.is_ready = true;
    Ok(branch.save()?)
}

/// Fails if the branch's commits could not arrive under its name.
fn check_repository(branch: &Branch) -> Result<(), Error> {
    let Some(repository) = branch.users_repository() else { return Ok(()) };
    let name = &branch.name;
    let git_ref = branch.git_ref();
    if repository.is_in_operation() {
        return Err(Error::usage("the project is in the middle of a merge or a rebase")
            .hint("finish or abort it before you start a branch; see `git status`"));
    }
    if repository.is_checked_out(&git_ref) {
        return Err(Error::usage(format!("you have the git branch `{name}` checked out"))
            .hint("give this branch another name"));
    }
    for (other, commit) in repository.branches() {
        let overlaps =
            Path::new(&other).starts_with(&git_ref) || Path::new(&git_ref).starts_with(&other);
        if overlaps && !(other == git_ref && Some(commit) == repository.current_commit()) {
            let other = other.trim_start_matches("refs/heads/");
            return Err(Error::usage(format!("your repository has a branch `{other}` already"))
                .hint(format!(
                    "give this one another name, or if that is merged: `git branch -d {other}`"
                )));
        }
    }
    Ok(())
}

fn copy_roots(branch: &Branch, copier: &Copier) -> std::io::Result<()> {
    for (root, copy) in branch.roots.iter().zip(branch.copies()) {
        // A kill may have left a part.
        remove_tree(&copy)?;
        fs_err::create_dir(&copy)?;
        let from = Dir::open(root.path.path())?;
        let to = Dir::open(&copy)?;
        let path = PathBuf::from(if root.kind == RootKind::Git { ".git" } else { "" });
        copier.copy_entries(&from, &to, &path)?;
        to.set_mode(Meta::of(&from)?.mode)?;
    }
    Ok(())
}

/// Puts the copy on the git branch, at the commit that it has checked out.
fn check_out(machine: &Machine, branch: &mut Branch) -> Result<(), Error> {
    let Some(repository) = branch.own_repository() else { return Ok(()) };
    let scratch = Scratch::new(&machine.state)?;
    let git = repository.git(&branch.find_git(machine)?, &scratch.folder("git")?)?;
    let git_ref = branch.git_ref();
    branch.start = repository.current_commit();
    branch.published.extend(repository.commit_of(&git_ref));
    if let Some(start) = &branch.start {
        git.lines(&["update-ref", "-m", "branch: Created by runpen", &git_ref, start], "")?;
    }
    Ok(repository.set_head(&git, &git_ref)?)
}
