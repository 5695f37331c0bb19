//! Gives a new branch its files: a copy of its own, or an overlay on a base.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use runpen_files::create_private_dir;
use runpen_host::state_layout::BRANCHES;
use runpen_host::{Error, ErrorKind, Machine, Reporter, Scratch, first_few, with_progress};
use runpen_store::RootKind;

use crate::base::{Bases, copy_in};
use crate::branch::Branch;
use crate::copy::{Copier, Listing};

/// A smaller project is copied for each branch. That is quick, and the user can open the copy.
const MIN_SHARED_SIZE: u64 = 20 << 20;
/// A base takes no more branches once the project differs from it by one part in so many.
const RETIRING_DIVISOR: u64 = 4;

/// Whether a branch may share a base with others. The run's box must then be able to mount an overlay of
/// the host's, and have a write journal, which lets it rename the base's folders.
#[derive(Clone, Copy, PartialEq)]
pub enum Sharing {
    Allowed,
    Never,
}

pub(crate) fn fill(
    machine: &Machine,
    branch: &mut Branch,
    sharing: Sharing,
    reporter: &dyn Reporter,
) -> Result<(), Error> {
    check_repository(machine, branch)?;
    let copier = Copier::default();
    let name = branch.name.clone();
    let progress = || {
        let count = copier.files_copied.load(Ordering::Relaxed);
        format!("copying the project for `{name}`: {count} files so far")
    };
    let copy = || make_files(&machine.state, branch, sharing, &copier);
    with_progress(reporter, progress, copy).map_err(|error| {
        Error::new(ErrorKind::Io, format!("cannot copy the project for `{name}`"))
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
fn check_repository(machine: &Machine, branch: &Branch) -> Result<(), Error> {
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
    let scratch = Scratch::new(&machine.state)?;
    let git = repository.git(&branch.find_git(machine)?, &scratch.folder("git")?)?;
    let is_merged = |commit: &str| {
        repository.current_commit().is_some_and(|head| git.is_ancestor(commit, &head))
    };
    for (other, commit) in repository.branches() {
        let overlaps = runpen_files::paths_overlap(other.as_ref(), git_ref.as_ref());
        if overlaps && !(other == git_ref && is_merged(&commit)) {
            let other = other.trim_start_matches("refs/heads/");
            return Err(Error::usage(format!("your repository has a branch `{other}` already"))
                .hint("give this one another name"));
        }
    }
    Ok(())
}

fn make_files(
    state: &Path,
    branch: &mut Branch,
    sharing: Sharing,
    copier: &Copier,
) -> io::Result<()> {
    // A kill may have left a part.
    branch.clear_files()?;
    if sharing == Sharing::Never {
        return copy_whole(branch, copier).map(drop);
    }
    let bases = Bases::of_project(&state.join(BRANCHES), &branch.roots)?;
    if let Some((base, listings)) = bases.current()
        && put_on_base(branch, &base)?
    {
        copy_roots(branch, copier, &listings)?;
        if copier.size_copied.load(Ordering::Relaxed) > size_of(&listings) / RETIRING_DIVISOR {
            bases.retire(&base)?;
        }
        return Ok(());
    }

    let listings = copy_whole(branch, copier)?;
    if size_of(&listings) >= MIN_SHARED_SIZE {
        let base = bases.add()?;
        fs_err::rename(branch.copies_folder(), copy_in(&base))?;
        if put_on_base(branch, &base)? {
            bases.offer(&base, &listings)?;
        } else {
            fs_err::rename(copy_in(&base), branch.copies_folder())?;
        }
    }
    bases.remove_all_but(&Branch::bases_in_use(state))
}

/// Returns whether that has worked. If not, no overlay can be had here, and the branch has no files.
fn put_on_base(branch: &mut Branch, base: &Path) -> io::Result<bool> {
    create_private_dir(&branch.copies_folder())?;
    branch.base = Some(base.into());
    branch.save()?;
    let is_mounted = branch.mount().is_ok();
    if !is_mounted {
        branch.clear_files()?;
    }
    Ok(is_mounted)
}

fn size_of(listings: &[Listing]) -> u64 {
    listings.iter().map(|listing| listing.size).sum()
}

fn copy_whole(branch: &Branch, copier: &Copier) -> io::Result<Vec<Listing>> {
    for copy in branch.copies() {
        create_private_dir(&copy)?;
    }
    copy_roots(branch, copier, &[])
}

/// `known` says what the copies hold so far.
fn copy_roots(branch: &Branch, copier: &Copier, known: &[Listing]) -> io::Result<Vec<Listing>> {
    let mut listings = Vec::new();
    for (index, (root, copy)) in branch.roots.iter().zip(branch.copies()).enumerate() {
        let path = PathBuf::from(if root.kind == RootKind::Git { ".git" } else { "" });
        listings.push(copier.copy_root(root.path.path(), &copy, &path, known.get(index))?);
    }
    Ok(listings)
}

/// Puts the copy on the git branch, at the commit that it has checked out.
fn check_out(machine: &Machine, branch: &mut Branch) -> Result<(), Error> {
    let Some(repository) = branch.own_repository() else { return Ok(()) };
    let scratch = Scratch::new(&machine.state)?;
    let git = repository.git(&branch.find_git(machine)?, &scratch.folder("git")?)?;
    let git_ref = branch.git_ref();
    branch.start = repository.current_commit();
    branch.inherited = repository.holders_of_commits().into_values().collect();
    branch.published.extend(repository.commit_of(&git_ref));
    if let Some(start) = &branch.start {
        git.lines(&["update-ref", "-m", "branch: Created by runpen", &git_ref, start], "")?;
    }
    Ok(repository.set_head(&git, &git_ref)?)
}
