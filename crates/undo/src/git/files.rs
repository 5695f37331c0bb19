//! Plans for all of a git folder but its refs: objects, logs, the index, HEAD and settings.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use runpen_checkpoint::Node;
use runpen_store::Hash;

use super::layout::Role;
use super::repository::{Repository, is_folder_change};
use crate::plan::{Conflict, Plan};
use crate::states::{NodeState, StateLog};

/// An object, a log or a folder that the run removed or overwrote.
struct Lost<'a> {
    original: &'a Node,
    /// An object never changes, so one that the run overwrote is damaged.
    is_damaged: bool,
}

/// Brings back the objects, logs and folders that the run removed, and the objects that it damaged.
pub(super) fn restore_lost(plan: &mut Plan, repository: &Repository<'_>) -> io::Result<()> {
    let mut lost_by_path: BTreeMap<&Path, Lost<'_>> = BTreeMap::new();
    for change in repository.edits.iter().map(|edit| &edit.change) {
        let Some(original) = &change.before else { continue };
        let is_removed = change.after.is_none();
        match repository.role_of(change) {
            // Git needs some folders even when they are empty.
            Role::Object | Role::Log | Role::Ref if is_folder_change(change) => {
                lost_by_path.insert(&change.path, Lost { original, is_damaged: false });
            }
            role if role == Role::Object || role == Role::Log && is_removed => {
                let lost = Lost { original, is_damaged: !is_removed };
                lost_by_path.entry(&change.path).or_insert(lost);
            }
            _ => {}
        }
    }
    for (path, lost) in lost_by_path {
        let current = repository.current(path)?;
        if current.is_none() || lost.is_damaged {
            plan.add(repository.root, path, current, Some(lost.original.clone()), Conflict::No);
        }
    }
    Ok(())
}

/// What the run did to one index.
struct IndexLog<'a> {
    /// The file before the run first changed what is staged.
    original: &'a Option<Node>,
    meanings: StateLog<Option<Hash>>,
}

/// Takes back what the run staged. Git rewrites an index whenever it looks at the files, so indexes
/// are compared by their meaning.
pub(super) fn restore_indexes(plan: &mut Plan, repository: &Repository<'_>) -> io::Result<()> {
    let working_copy = repository.working_copy;
    let mut logs: BTreeMap<&Path, IndexLog<'_>> = BTreeMap::new();
    let changes = repository.edits.iter().map(|edit| &edit.change);
    for change in changes.filter(|change| repository.role_of(change) == Role::Index) {
        let before = working_copy.index_meaning(&change.before)?;
        let after = working_copy.index_meaning(&change.after)?;
        if before != after {
            let new_log = IndexLog { original: &change.before, meanings: StateLog::default() };
            logs.entry(&change.path).or_insert(new_log).meanings.push(before, after);
        }
    }
    for (path, log) in logs {
        let current = repository.current(path)?;
        let meaning = working_copy.index_meaning(&current)?;
        if log.meanings.original != Some(meaning) {
            let conflict = log.meanings.conflict(&meaning);
            plan.add(repository.root, path, current, log.original.clone(), conflict);
        }
    }
    Ok(())
}

/// Takes back HEAD and the like, and each setting that nobody has changed since.
pub(super) fn restore_state_and_settings(
    plan: &mut Plan,
    repository: &Repository<'_>,
) -> io::Result<()> {
    let mut logs: BTreeMap<&Path, (Role, StateLog<NodeState>)> = BTreeMap::new();
    for change in repository.edits.iter().map(|edit| &edit.change) {
        if let role @ (Role::State | Role::Setting) = repository.role_of(change) {
            let (_, log) = logs.entry(&change.path).or_insert((role, StateLog::default()));
            log.push_change(change);
        }
    }
    for (path, (role, log)) in logs {
        let current = NodeState(repository.current(path)?);
        let conflict = log.conflict(&current);
        if let Some(original) = log.original
            && (role == Role::State || conflict == Conflict::No)
        {
            plan.add(repository.root, path, current.0, original.0, conflict);
        }
    }
    Ok(())
}
