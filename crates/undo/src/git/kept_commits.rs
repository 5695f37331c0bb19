//! Keeps a repository's branches where they are once the user has committed on one of them.
//!
//! Invariant: no undo, redo or apply takes a commit of the user's off its branch, also not by force.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use runpen_checkpoint::Plumbing;
use runpen_host::Scratch;

use super::layout::{GitFolders, PACKED_REFS, Role, role_of};
use super::ref_update::{RefUpdate, RefValue};
use super::repository::Repository;
use crate::plan::{Conflict, Plan};
use crate::working_copy::WorkingCopy;

pub(super) const STASH: &str = "refs/stash";

/// What becomes of the branches, HEAD, the stash and the index, which must fit each other.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Checkout {
    Changes,
    Stays,
}

/// Whether the ref with this name is all that holds some commits.
fn holds_commits(name: &Path, value: &RefValue) -> bool {
    let is_id = value.as_ref().is_some_and(|value| !value.starts_with(b"ref:"));
    is_id && is_part_of_checkout(name)
}

fn is_part_of_checkout(name: &Path) -> bool {
    name.starts_with("refs/heads") || name == Path::new(STASH) || name.ends_with("HEAD")
}

/// [`Checkout::Stays`] if one of `updates` would take a commit of the user's off its branch.
pub(super) fn checkout_after<'a>(mut updates: impl Iterator<Item = &'a RefUpdate>) -> Checkout {
    let drops_commits = |update: &RefUpdate| {
        update.conflict == Conflict::Yes && holds_commits(&update.name, &update.current)
    };
    if updates.any(drops_commits) { Checkout::Stays } else { Checkout::Changes }
}

/// Takes the branches out of `updates`. Commits that one should have got, and lacks, get a new branch.
pub(super) fn keep_branches(
    plan: &mut Plan,
    repository: &Repository<'_>,
    updates: &mut Vec<RefUpdate>,
    current_value: impl Fn(&Path) -> io::Result<RefValue>,
) -> io::Result<()> {
    // The stash and a deleted branch can come back whatever is checked out.
    let can_change = |update: &RefUpdate| {
        update.conflict == Conflict::No
            && (update.current.is_none() || update.name == Path::new(STASH))
    };
    let is_kept = |update: &mut RefUpdate| is_part_of_checkout(&update.name) && !can_change(update);
    let kept: Vec<_> = updates.extract_if(.., is_kept).collect();
    let place = match repository.folder.parent().filter(|parent| *parent != Path::new("")) {
        Some(parent) => format!(" in `{}`", parent.display()),
        None => String::new(),
    };
    for RefUpdate { name, current, target, .. } in kept {
        if let Some(id) = target.as_ref().filter(|_| name == Path::new(STASH)) {
            let id = String::from_utf8_lossy(id);
            let reason = format!(
                "you have stashed since; for the stash from before: `git stash store {id}`"
            );
            plan.skip(repository.root.join(repository.folder).join(STASH), &reason);
        }
        let Ok(branch) = name.strip_prefix("refs/heads") else { continue };
        let branch = branch.display();
        if target.is_none() || is_ancestor(repository, &target, &current) {
            plan.advice.push(format!(
                "`{branch}`{place} keeps all its commits, since you have committed too; the files' changes are not committed"
            ));
            continue;
        }
        let mut side = format!("{branch}-{}", repository.working_copy.run);
        // An earlier undo may have made this branch, and the user may have worked on it.
        let taken = loop {
            let taken = current_value(&Path::new("refs/heads").join(&side))?;
            if taken.is_none() || is_ancestor(repository, &target, &taken) {
                break taken;
            }
            side += "-2";
        };
        plan.advice.push(format!(
            "`{branch}`{place} stays, since you have committed too, and the commits that it lacks are on `{side}`; to merge them, commit the files and run `git merge {side}`"
        ));
        if taken.is_none() {
            let name = Path::new("refs/heads").join(side);
            updates.push(RefUpdate { name, current: None, target, conflict: Conflict::No });
        }
    }
    Ok(())
}

fn is_ancestor(repository: &Repository<'_>, ancestor: &RefValue, commit: &RefValue) -> bool {
    let ask_git = || {
        let [ancestor, commit] = [ancestor, commit].map(|id| str::from_utf8(id.as_ref()?).ok());
        let scratch = Scratch::new(&repository.working_copy.state).ok()?;
        let git = Plumbing::at(&scratch.folder("git").ok()?, commit?.len()).ok()?;
        git.borrow_objects(&repository.root.join(repository.folder).join("objects")).ok()?;
        Some(git.is_ancestor(ancestor?, commit?))
    };
    ask_git().unwrap_or(false)
}

/// For a plan that takes a journal back: leaves git's state alone in each repository whose refs have
/// moved since.
pub(crate) fn keep_moved_repositories(
    plan: &mut Plan,
    git_folders: &mut GitFolders<'_>,
    working_copy: &WorkingCopy,
) -> io::Result<()> {
    let mut moved = HashSet::new();
    for entry in plan.entries.iter().filter(|entry| plan.conflicts.contains(&entry.full_path())) {
        let Some((folder, path)) = git_folders.locate(entry) else { continue };
        let may_hold_commits = path == Path::new(PACKED_REFS)
            || role_of(path) == Role::Reftable
            // A branch that has no file may have been packed.
            || path.starts_with("refs/heads")
            || is_part_of_checkout(path) && holds_commits(path, &working_copy.content_of(&entry.from)?);
        if may_hold_commits {
            moved.insert(entry.root.path().join(folder));
        }
    }
    let mut kept = HashSet::new();
    for entry in &plan.entries {
        if let Some((folder, path)) = git_folders.locate(entry)
            && moved.contains(&entry.root.path().join(folder))
            && matches!(role_of(path), Role::Ref | Role::Reftable | Role::Index | Role::State)
        {
            kept.insert(entry.full_path());
        }
    }
    plan.forget(&kept);
    if !moved.is_empty() {
        plan.advice.push(
            "git's branches and its index stay as they are, since they have changed too; `git reflog` has the commits from before".into(),
        );
    }
    Ok(())
}
