//! Git's own folders in an undo: refs go back by their meaning, objects are only added, and logs
//! are kept.

mod files;
pub(crate) mod layout;
mod refs;
mod repository;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use runpen_checkpoint::Tree;
use runpen_store::{Hash, Objects, Root, RootKind};
use runpen_timeline::Edit;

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
    for (folder, mut edits) in group_by_git_folder(root, trees, edits, objects) {
        edits.retain(|edit| !edit.cause.is_outside());
        if edits.is_empty() {
            continue;
        }
        let existed = tree_has(objects, trees[checkpoint], folder);
        if !existed && working_copy.is_folder(root_path, folder)? {
            let reason = "the run made this repository, and undo deletes no commit";
            plan.skip(root_path.join(folder), reason);
            continue;
        }
        let repository = Repository { root: root_path, folder, trees, edits, working_copy };
        if existed {
            files::restore_lost(plan, &repository)?;
        }
        files::restore_indexes(plan, &repository)?;
        files::restore_state_and_settings(plan, &repository)?;
        refs::restore(plan, &repository)?;
    }
    Ok(())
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
        let mut is_repository = |folder: &'a Path| {
            *is_repository_cache.entry((edit.checkpoint, folder)).or_insert_with(|| {
                exists_before_or_after(folder.join("HEAD"))
                    && exists_before_or_after(folder.join("objects"))
            })
        };
        let git_folder = edit.change.path.ancestors().find(|folder| {
            folder.ends_with(".git")
                || *folder == Path::new("") && root.kind == RootKind::Git
                || layout::has_component(folder, &["modules"]) && is_repository(folder)
        });
        if let Some(folder) = git_folder {
            by_folder.entry(folder).or_default().push(edit);
        }
    }
    by_folder
}

fn tree_has(objects: &Objects, tree: Hash, path: &Path) -> bool {
    matches!(Tree::find(objects, tree, path), Ok(Some(_)))
}
