//! Git's own folders in an undo: refs go back by their meaning, objects are only added, and logs
//! are kept.

mod fast_forward;
mod files;
mod index;
mod kept_commits;
pub(crate) mod layout;
mod moves;
mod objects;
mod ref_update;
mod refs;
mod reftable;
mod repository;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use runpen_checkpoint::{Tree, is_in_git_dir};
use runpen_git_trust::innermost_git_folder;
use runpen_store::{Hash, Objects, Root, RootKind};
use runpen_timeline::{Edit, Timeline};

pub(crate) use self::index::{only_refreshes_index, take_back_index};
pub(crate) use self::kept_commits::keep_moved_repositories;
use self::kept_commits::{Checkout, checkout_after, keep_branches};
pub(crate) use self::layout::GitFolders;
use self::layout::{Role, role_of};
pub use self::moves::RefMove;
pub(crate) use self::moves::ref_moves;
use self::repository::Repository;
use crate::plan::Plan;
use crate::working_copy::WorkingCopy;

/// Plans to take back `edits`, which lie in the git folders of one root. `trees` has the root's tree
/// at each checkpoint, and `checkpoint` is the index of the one to go back to.
pub(crate) fn plan_repositories(
    plan: &mut Plan,
    root: &Root,
    trees: &[Hash],
    checkpoint: usize,
    edits: &[&Edit],
    working_copy: &WorkingCopy,
) -> io::Result<()> {
    let root_path = root.path.path();
    let objects = &working_copy.objects;
    for (folder, edits) in group_by_git_folder(root, trees, edits, objects) {
        let (outside, edits): (Vec<_>, Vec<_>) =
            edits.into_iter().partition(|edit| edit.cause.is_outside());
        if edits.is_empty() {
            continue;
        }
        let existed = tree_has(objects, trees[checkpoint], folder);
        if !existed && working_copy.is_folder(root_path, folder)? {
            let reason = "the run made this repository, and undo deletes no commit";
            plan.skip(root_path.join(folder), reason);
            continue;
        }
        let outside = outside.iter().map(|edit| (edit.checkpoint, &*edit.change.path)).collect();
        let repository =
            Repository { root: root_path, folder, trees, edits, outside, working_copy };
        if existed {
            objects::restore(plan, &repository)?;
            files::restore_folders_and_logs(plan, &repository)?;
        }
        files::remove_locks(plan, &repository)?;
        restore_refs_and_index(plan, &repository)?;
        files::restore_access(plan, &repository)?;
    }
    Ok(())
}

fn restore_refs_and_index(plan: &mut Plan, repository: &Repository<'_>) -> io::Result<()> {
    let mut updates = refs::needed_updates(repository)?;
    let checkout = match reftable::restore(plan, repository)? {
        Checkout::Stays => Checkout::Stays,
        Checkout::Changes => {
            checkout_after(updates.iter().chain(&files::head_updates(repository)?))
        }
    };
    match checkout {
        Checkout::Changes => index::restore(plan, repository)?,
        Checkout::Stays => keep_branches(plan, repository, &mut updates, |name| {
            refs::current_value(repository, name)
        })?,
    }
    files::restore_state_and_settings(plan, repository, checkout)?;
    refs::restore(plan, repository, &updates)
}

/// Whether an edit in a git folder is to a ref, a HEAD or what is staged.
pub(crate) fn moves_ref_or_index(run: &Timeline, edit: &Edit) -> bool {
    let Some(root) = run.launch.covered_roots().nth(edit.root) else { return false };
    let trees = run.trees_of_root(edit.root);
    let mut folders = group_by_git_folder(root, &trees, &[edit], &run.record.objects).into_keys();
    let path = folders.next().and_then(|folder| edit.change.path.strip_prefix(folder).ok());
    let is_state =
        |path| matches!(role_of(path), Role::Ref | Role::Reftable | Role::State | Role::Index);
    edit.change.files() != (false, false)
        && path.is_some_and(is_state)
        && !only_refreshes_index(run, edit)
}

/// Sorts edits by the innermost git folder that holds them. A submodule's is inside another.
fn group_by_git_folder<'a>(
    root: &Root,
    trees: &[Hash],
    edits: &[&'a Edit],
    objects: &Objects,
) -> BTreeMap<&'a Path, Vec<&'a Edit>> {
    let mut by_folder: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let mut is_repository_cache = BTreeMap::new();
    for &edit in edits {
        let exists_before_or_after = |path: PathBuf| {
            tree_has(objects, trees[edit.checkpoint], &path)
                || tree_has(objects, trees[edit.checkpoint + 1], &path)
        };
        let is_repository = |folder: &Path| {
            let is_git_root = root.kind == RootKind::Git;
            let has_repositorys_files = || {
                exists_before_or_after(folder.join("HEAD"))
                    && exists_before_or_after(folder.join("objects"))
            };
            folder.ends_with(".git")
                || is_git_root && folder == Path::new("")
                || (is_git_root || is_in_git_dir(folder))
                    && *is_repository_cache
                        .entry((edit.checkpoint, folder.to_owned()))
                        .or_insert_with(has_repositorys_files)
        };
        // A git folder counts as being in itself.
        let inside = edit.change.path.join("HEAD");
        let git_folder = innermost_git_folder(&inside, is_repository);
        if let Some(folder) =
            edit.change.path.ancestors().find(|folder| Some(*folder) == git_folder)
        {
            by_folder.entry(folder).or_default().push(edit);
        }
    }
    by_folder
}

fn tree_has(objects: &Objects, tree: Hash, path: &Path) -> bool {
    matches!(Tree::find(objects, tree, path), Ok(Some(_)))
}
