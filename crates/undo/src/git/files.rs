//! Plans for the plain files of a git folder: logs, locks, HEAD and settings.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::Path;

use runpen_checkpoint::Node;

use super::kept_commits::Checkout;
use super::layout::Role;
use super::ref_update::{RefUpdate, RefValue};
use super::repository::{Repository, Source, is_folder_change};
use crate::journal::Entry;
use crate::plan::{Conflict, Plan};
use crate::states::{NodeState, StateLog};
use crate::unreadable::{UNREADABLE, is_locked};

/// Brings back the folders and logs that the run removed, and the lines that it took out of a reflog.
pub(super) fn restore_folders_and_logs(
    plan: &mut Plan,
    repository: &Repository<'_>,
) -> io::Result<()> {
    let content_of = |node| repository.working_copy.content_of(node).map(Option::unwrap_or_default);
    let mut lost: BTreeMap<&Path, &Option<Node>> = BTreeMap::new();
    for change in repository.edits.iter().map(|edit| &edit.change) {
        let is_lost = match repository.role_of(change) {
            _ if change.before.is_none() => false,
            // Git needs some folders even when they are empty.
            Role::Object | Role::Log | Role::Ref if is_folder_change(change) => true,
            Role::Log if change.after.is_none() => true,
            Role::Log if repository.path_of(change).iter().any(|name| name == "logs") => {
                !content_of(&change.after)?.starts_with(&content_of(&change.before)?)
            }
            _ => false,
        };
        if is_lost {
            lost.entry(&change.path).or_insert(&change.before);
        }
    }
    for (path, original) in lost {
        let current = repository.current(path)?;
        let is_reflog = path
            .strip_prefix(repository.folder)
            .is_ok_and(|path| path.iter().any(|name| name == "logs"));
        match (&current, original) {
            (Some(Node::File { content, .. }), Some(Node::File { .. })) if is_reflog => {
                let text = repository.working_copy.objects.get(*content)?;
                repository.plan_file(plan, path, &merge_logs(&content_of(original)?, &text))?;
            }
            (None, _) => plan.add(repository.root, path, None, original.clone(), Conflict::No),
            _ => {}
        }
    }
    Ok(())
}

/// All of the `original` log, and then the lines that only the `current` one has.
fn merge_logs(original: &[u8], current: &[u8]) -> Vec<u8> {
    let is_line_end = |byte: &u8| *byte == b'\n';
    let known: HashSet<_> = original.split_inclusive(is_line_end).collect();
    let newer = current.split_inclusive(is_line_end).filter(|line| !known.contains(line));
    std::iter::once(original).chain(newer).flatten().copied().collect()
}

/// Gives its mode back to all that the run made unreadable, and that `plan` does not write already.
pub(super) fn restore_access(plan: &mut Plan, repository: &Repository<'_>) -> io::Result<()> {
    if repository.edits.iter().all(|edit| edit.change.after != UNREADABLE) {
        return Ok(());
    }
    let mut seen: HashSet<_> = plan.entries.iter().map(Entry::full_path).collect();
    for change in repository.edits.iter().map(|edit| &edit.change) {
        if let Some(Node::File { mode: original, .. } | Node::Dir { mode: original, .. }) =
            change.before
            && seen.insert(repository.root.join(&change.path))
        {
            let current = repository.current(&change.path)?;
            let mut target = current.clone();
            if let Some(Node::File { mode, .. } | Node::Dir { mode, .. }) = &mut target
                && is_locked(&current)
            {
                *mode = original;
                plan.add(repository.root, &change.path, current, target, Conflict::No);
            }
        }
    }
    Ok(())
}

/// Removes each lock that the run made and left, as when its git was killed.
pub(super) fn remove_locks(plan: &mut Plan, repository: &Repository<'_>) -> io::Result<()> {
    for change in repository.edits.iter().map(|edit| &edit.change) {
        if repository.role_of(change) == Role::Lock && change.files() == (false, true) {
            let current = repository.current(&change.path)?;
            // With another time, it is the lock of another git.
            if current == change.after {
                plan.add(repository.root, &change.path, current, None, Conflict::No);
            }
        }
    }
    Ok(())
}

/// How each HEAD that the run moved would go back.
pub(super) fn head_updates(repository: &Repository<'_>) -> io::Result<Vec<RefUpdate>> {
    let mut logs: BTreeMap<&Path, StateLog<RefValue>> = BTreeMap::new();
    let content_of = |node| repository.working_copy.content_of(node);
    for change in repository.edits.iter().map(|edit| &edit.change) {
        if repository.role_of(change) == Role::State && change.path.ends_with("HEAD") {
            let log = logs.entry(&change.path).or_default();
            log.push(content_of(&change.before)?, content_of(&change.after)?);
        }
    }
    let mut updates = Vec::new();
    for (path, log) in logs {
        let current = repository.read(Source::WorkingCopy, path)?;
        let conflict = log.conflict(&current);
        updates.push(RefUpdate {
            name: path.into(),
            current,
            target: log.original.flatten(),
            conflict,
        });
    }
    Ok(updates)
}

/// Takes back each setting that nobody has changed since, and as `checkout` says, HEAD and the like.
pub(super) fn restore_state_and_settings(
    plan: &mut Plan,
    repository: &Repository<'_>,
    checkout: Checkout,
) -> io::Result<()> {
    let mut logs: BTreeMap<&Path, (Role, StateLog<NodeState>)> = BTreeMap::new();
    for change in repository.edits.iter().map(|edit| &edit.change) {
        let role = repository.role_of(change);
        let may_change = checkout == Checkout::Changes || change.path.ends_with("logs/refs/stash");
        if role == Role::Setting || role == Role::State && may_change {
            let (_, log) = logs.entry(&change.path).or_insert((role, StateLog::default()));
            log.push_change(change);
        }
    }
    for (path, (role, log)) in logs {
        let current = NodeState(repository.current(path)?);
        let conflict = log.conflict(&current);
        let Some(original) = log.original else { continue };
        if conflict == Conflict::No || role == Role::State && checkout == Checkout::Changes {
            plan.add(repository.root, path, current.0, original.0, conflict);
        } else if role == Role::Setting && current != original && current.0.is_some() {
            let reason = "it has changed since the run, so it keeps any setting that the run made";
            plan.skip(repository.root.join(path), reason);
        }
    }
    Ok(())
}
