//! Plans to take back a run's changes to a reftable, ref by ref.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use runpen_checkpoint::git::{Reftable, TABLES_LIST};
use runpen_store::Hash;
use runpen_timeline::Edit;

use super::kept_commits::{Checkout, STASH, checkout_after, keep_branches};
use super::layout::{Role, role_of};
use super::ref_update::{RefUpdate, RefValue};
use super::refs::follows_remote;
use super::repository::{Repository, Source};
use crate::plan::{Conflict, Plan};
use crate::states::{NodeState, StateLog};

/// The start of the keys of the stash's list among the reflogs.
const STASH_LOG: &[u8] = b"refs/stash\0";

type Records = BTreeMap<Vec<u8>, Vec<u8>>;
/// The values that a run took each record through.
type Logs = BTreeMap<Vec<u8>, StateLog<RefValue>>;

/// The repository has one reftable, and each linked worktree has another.
pub(super) fn restore(plan: &mut Plan, repository: &Repository<'_>) -> io::Result<Checkout> {
    let mut checkout = Checkout::Changes;
    let mut by_folder: BTreeMap<&Path, Vec<&Edit>> = BTreeMap::new();
    for edit in &repository.edits {
        if repository.role_of(&edit.change) == Role::Reftable
            && let Some(folder) =
                edit.change.path.ancestors().find(|path| path.ends_with("reftable"))
        {
            by_folder.entry(folder).or_default().push(edit);
        }
    }
    for (folder, mut edits) in by_folder {
        // A table counts only once the list names it, so a change to the refs is the list's writer's.
        let list = folder.strip_prefix(repository.folder).unwrap_or(folder).join(TABLES_LIST);
        edits.retain(|edit| !repository.is_changed_outside(edit.checkpoint, &list));
        let read =
            |source| Reftable::read(|name| repository.read(source, &folder.join(name)).ok()?);
        match (histories(&edits, &read), read(Source::WorkingCopy)) {
            (Some((refs, mut reflogs)), Some(current)) => {
                let mut updates = needed_updates(&current, refs);
                if checkout == Checkout::Stays || checkout_after(updates.iter()) == Checkout::Stays
                {
                    checkout = Checkout::Stays;
                    let value_of = |name: &Path| {
                        Ok(current.refs.get(name.as_os_str().as_encoded_bytes()).cloned())
                    };
                    keep_branches(plan, repository, &mut updates, value_of)?;
                    if updates.iter().all(|update| update.name != Path::new(STASH)) {
                        reflogs.retain(|key, _| !key.starts_with(STASH_LOG));
                    }
                }
                let target = take_back(plan, repository, folder, current.clone(), updates, reflogs);
                if target != current {
                    replace_tables(plan, repository, folder, target)?;
                }
            }
            // The run made, removed or damaged the whole reftable.
            _ => restore_files(plan, repository, &edits)?,
        }
    }
    Ok(checkout)
}

fn needed_updates(table: &Reftable, refs: Logs) -> Vec<RefUpdate> {
    let update = |(name, log): (Vec<u8>, StateLog<RefValue>)| {
        let current = table.refs.get(&name).cloned();
        let conflict = log.conflict(&current);
        let target = log.original.filter(|original| *original != current)?;
        let name = Path::new(OsStr::from_bytes(&name)).to_owned();
        let is_ref = matches!(role_of(&name), Role::Ref | Role::State);
        is_ref.then_some(RefUpdate { name, current, target, conflict })
    };
    refs.into_iter().filter_map(update).collect()
}

/// What the run did to the refs, and to the reflogs' entries.
fn histories(edits: &[&Edit], read: &dyn Fn(Source) -> Option<Reftable>) -> Option<(Logs, Logs)> {
    let add = |logs: &mut Logs, before: &Records, after: &Records| {
        for key in BTreeSet::from_iter(before.keys().chain(after.keys())) {
            let [old, new] = [before, after].map(|records| records.get(key).cloned());
            if old != new && !follows_remote(key, &new) {
                logs.entry(key.clone()).or_default().push(old, new);
            }
        }
    };
    let mut refs = Logs::new();
    let mut reflogs = Logs::new();
    for checkpoint in BTreeSet::from_iter(edits.iter().map(|edit| edit.checkpoint)) {
        let before = read(Source::Checkpoint(checkpoint))?;
        let after = read(Source::Checkpoint(checkpoint + 1))?;
        add(&mut refs, &before.refs, &after.refs);
        add(&mut reflogs, &before.logs, &after.logs);
    }
    Some((refs, reflogs))
}

/// Returns `table` as it should be, and notes the conflicts in `plan`.
fn take_back(
    plan: &mut Plan,
    repository: &Repository<'_>,
    folder: &Path,
    mut table: Reftable,
    updates: Vec<RefUpdate>,
    reflogs: Logs,
) -> Reftable {
    let set = |records: &mut Records, key: Vec<u8>, value: RefValue| match value {
        Some(value) => records.insert(key, value),
        None => records.remove(&key),
    };
    for RefUpdate { name, target, conflict, .. } in updates {
        if conflict == Conflict::Yes {
            plan.conflicts.insert(repository.root.join(folder).with_file_name(&name));
        }
        set(&mut table.refs, name.as_os_str().as_bytes().into(), target);
    }
    // A reflog gets back what it has lost. Only the stash's list also loses what it has gained.
    for (key, log) in reflogs {
        if let Some(original) =
            log.original.filter(|original| original.is_some() || key.starts_with(STASH_LOG))
        {
            set(&mut table.logs, key, original);
        }
    }
    table
}

/// Puts one new table in the place of all. So the journal holds a whole reftable for either way.
fn replace_tables(
    plan: &mut Plan,
    repository: &Repository<'_>,
    folder: &Path,
    mut table: Reftable,
) -> io::Result<()> {
    let list = folder.join(TABLES_LIST);
    table.update_index = table.update_index.saturating_add(1);
    let Some(bytes) = table.to_table() else {
        plan.fail(repository.root.join(folder), "it has a ref or a reflog entry that is too long");
        return Ok(());
    };
    let name = format!(
        "0x{:012x}-0x{:012x}-{}.ref",
        1,
        table.update_index,
        &Hash::of(&bytes).short()[..8]
    );
    let old_names = repository.read(Source::WorkingCopy, &list)?.unwrap_or_default();
    for old in String::from_utf8_lossy(&old_names).lines().map(|name| folder.join(name)) {
        plan.add(repository.root, &old, repository.current(&old)?, None, Conflict::No);
    }
    repository.plan_file(plan, &folder.join(&name), &bytes)?;
    repository.plan_file(plan, &list, format!("{name}\n").as_bytes())
}

fn restore_files(plan: &mut Plan, repository: &Repository<'_>, edits: &[&Edit]) -> io::Result<()> {
    let mut logs: BTreeMap<&Path, StateLog<NodeState>> = BTreeMap::new();
    for edit in edits {
        logs.entry(&edit.change.path).or_default().push_change(&edit.change);
    }
    for (path, log) in logs {
        let current = NodeState(repository.current(path)?);
        let conflict = log.conflict(&current);
        if let Some(original) = log.original {
            plan.add(repository.root, path, current.0, original.0, conflict);
        }
    }
    Ok(())
}
