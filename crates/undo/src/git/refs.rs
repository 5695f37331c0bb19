//! Plans to move branches and tags back. A ref counts by its value, whether it is loose or packed.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use runpen_checkpoint::git::packed_refs;
use runpen_checkpoint::{Node, Tree};

use super::layout::{PACKED_REFS, Role};
use super::repository::{Repository, is_folder_change};
use crate::plan::{Conflict, Plan, empty_folder};
use crate::states::StateLog;

/// What a ref points at. `None` if the ref does not exist.
type RefValue = Option<String>;

/// A ref that must go back.
struct RefUpdate {
    name: String,
    target: RefValue,
    conflict: Conflict,
}

/// Which state of a repository to read.
#[derive(Clone, Copy)]
enum Source {
    Checkpoint(usize),
    WorkingCopy,
}

/// The refs of a repository at one time.
struct Refs<'a> {
    repository: &'a Repository<'a>,
    source: Source,
    packed: BTreeMap<String, String>,
}

impl<'a> Refs<'a> {
    fn open(repository: &'a Repository<'a>, source: Source) -> io::Result<Self> {
        let mut refs = Self { repository, source, packed: BTreeMap::new() };
        refs.packed = packed_refs(&refs.read_file(PACKED_REFS)?.unwrap_or_default());
        Ok(refs)
    }

    fn value_of(&self, name: &str) -> io::Result<RefValue> {
        Ok(match self.read_file(name)? {
            Some(loose) => Some(String::from_utf8_lossy(&loose).trim().to_owned()),
            None => self.packed.get(name).cloned(),
        })
    }

    fn read_file(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        let Repository { folder, trees, working_copy, .. } = self.repository;
        let path = folder.join(name);
        let node = match self.source {
            Source::Checkpoint(index) => Tree::find(&working_copy.objects, trees[index], &path)?,
            Source::WorkingCopy => self.repository.current(&path)?,
        };
        working_copy.content_of(&node)
    }
}

/// Takes back each ref that the run made, moved or deleted.
pub(super) fn restore(plan: &mut Plan, repository: &Repository<'_>) -> io::Result<()> {
    let updates = needed_updates(repository)?;
    for update in &updates {
        write_loose_ref(plan, repository, update)?;
    }
    let deleted: Vec<_> = updates
        .iter()
        .filter(|update| update.target.is_none())
        .map(|update| &*update.name)
        .collect();
    remove_packed_refs(plan, repository, &deleted)
}

/// For each checkpoint's index, the refs that the run may have moved after that checkpoint.
fn touched_refs(repository: &Repository<'_>) -> io::Result<BTreeMap<usize, BTreeSet<String>>> {
    let mut touched: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for edit in &repository.edits {
        let change = &edit.change;
        if repository.role_of(change) != Role::Ref || is_folder_change(change) {
            continue;
        }
        let names = touched.entry(edit.checkpoint).or_default();
        let path = repository.path_of(change);
        if path == Path::new(PACKED_REFS) {
            for node in [&change.before, &change.after] {
                let text = repository.working_copy.content_of(node)?.unwrap_or_default();
                names.extend(packed_refs(&text).into_keys());
            }
        } else {
            names.insert(path.to_string_lossy().into());
        }
    }
    Ok(touched)
}

/// The values that the run took each ref through.
fn ref_logs(repository: &Repository<'_>) -> io::Result<BTreeMap<String, StateLog<RefValue>>> {
    // The box writes `packed-refs`, so a name there may lead anywhere.
    let is_safe = |name: &String| name.starts_with("refs/") && !name.contains("..");
    let mut logs: BTreeMap<_, StateLog<_>> = BTreeMap::new();
    for (checkpoint, names) in touched_refs(repository)? {
        let refs_before = Refs::open(repository, Source::Checkpoint(checkpoint))?;
        let refs_after = Refs::open(repository, Source::Checkpoint(checkpoint + 1))?;
        for name in names.into_iter().filter(is_safe) {
            let before = refs_before.value_of(&name)?;
            let after = refs_after.value_of(&name)?;
            // A remote-tracking ref says where the remote is, and undo does not move the remote.
            let tracks_remote = name.starts_with("refs/remotes/") && after.is_some();
            if before != after && !tracks_remote {
                logs.entry(name).or_default().push(before, after);
            }
        }
    }
    Ok(logs)
}

fn needed_updates(repository: &Repository<'_>) -> io::Result<Vec<RefUpdate>> {
    let logs = ref_logs(repository)?;
    let current_refs = Refs::open(repository, Source::WorkingCopy)?;
    let mut updates = Vec::new();
    for (name, log) in logs {
        let current = current_refs.value_of(&name)?;
        let conflict = log.conflict(&current);
        if let Some(target) = log.original
            && target != current
        {
            updates.push(RefUpdate { name, target, conflict });
        }
    }
    Ok(updates)
}

fn write_loose_ref(
    plan: &mut Plan,
    repository: &Repository<'_>,
    update: &RefUpdate,
) -> io::Result<()> {
    let root = repository.root;
    let path = repository.folder.join(&update.name);
    // A ref that is only packed has no loose file to change, and is a conflict all the same.
    if update.conflict == Conflict::Yes {
        plan.conflicts.insert(root.join(&path));
    }
    let loose_file = match &update.target {
        Some(value) => Some(store_git_file(repository, format!("{value}\n").as_bytes())?),
        None => None,
    };
    plan.add(root, &path, repository.current(&path)?, loose_file, Conflict::No);

    // The log of a branch `a` may stand where the log of `a/b` must come back.
    let log = repository.folder.join("logs").join(&update.name);
    let mut planned_folders = plan.entries.iter().filter_map(|entry| entry.path.path().parent());
    if update.target.is_none() && planned_folders.any(|folder| folder.starts_with(&log)) {
        plan.add(root, &log, repository.current(&log)?, Some(empty_folder()), Conflict::No);
    }
    Ok(())
}

fn remove_packed_refs(
    plan: &mut Plan,
    repository: &Repository<'_>,
    names: &[&str],
) -> io::Result<()> {
    let path = repository.folder.join(PACKED_REFS);
    let current = repository.current(&path)?;
    let text = repository.working_copy.content_of(&current)?.unwrap_or_default();
    let mut kept = Vec::new();
    let mut is_removed = false;
    for line in text.split_inclusive(|byte| *byte == b'\n') {
        // A line that starts with `^` belongs to the tag above it.
        if !line.starts_with(b"^") {
            is_removed = names.iter().any(|name| line.ends_with(format!(" {name}\n").as_bytes()));
        }
        if !is_removed {
            kept.extend_from_slice(line);
        }
    }
    if kept != text {
        let target = store_git_file(repository, &kept)?;
        plan.add(repository.root, &path, current, Some(target), Conflict::No);
    }
    Ok(())
}

fn store_git_file(repository: &Repository<'_>, bytes: &[u8]) -> io::Result<Node> {
    repository.working_copy.store_file(bytes, 0o644)
}
