//! Plans to move branches and tags back. A ref counts by its value, whether it is loose or packed.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::layout::{PACKED_REFS, Role};
use super::ref_update::{RefUpdate, RefValue};
use super::repository::{Repository, Source, is_folder_change};
use crate::plan::{Conflict, Plan, empty_folder};
use crate::states::StateLog;

/// The loose and the packed refs of a repository at one time.
pub(super) struct Refs<Read> {
    /// Reads a file whose path is relative to the git folder.
    read: Read,
    pub packed: BTreeMap<PathBuf, Vec<u8>>,
}

impl<Read: Fn(&Path) -> io::Result<Option<Vec<u8>>>> Refs<Read> {
    pub fn open(read: Read) -> io::Result<Self> {
        let text = read(Path::new(PACKED_REFS))?.unwrap_or_default();
        Ok(Self { packed: packed_lines(&text).filter_map(parse_packed_line).collect(), read })
    }

    pub fn value_of(&self, name: &Path) -> io::Result<RefValue> {
        Ok(match (self.read)(name)? {
            Some(loose) => Some(loose.trim_ascii().to_vec()),
            None => self.packed.get(name).cloned(),
        })
    }
}

fn packed_lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

/// A name and its value. The box writes `packed-refs`, so a name that leads out of `refs` is ignored.
fn parse_packed_line(line: &[u8]) -> Option<(PathBuf, Vec<u8>)> {
    let (id, name) = line.split_at(line.iter().position(|byte| *byte == b' ')?);
    let name = Path::new(OsStr::from_bytes(name.trim_ascii()));
    let is_safe =
        name.starts_with("refs") && name.components().all(|part| part != Component::ParentDir);
    is_safe.then(|| (name.to_owned(), id.to_vec()))
}

/// A remote-tracking ref says where the remote is, and undo does not move the remote.
pub(super) fn follows_remote(name: &[u8], new_value: &RefValue) -> bool {
    name.starts_with(b"refs/remotes/") && new_value.is_some()
}

/// Plans to write `updates`.
pub(super) fn restore(
    plan: &mut Plan,
    repository: &Repository<'_>,
    updates: &[RefUpdate],
) -> io::Result<()> {
    for update in updates {
        write_loose_ref(plan, repository, update)?;
    }
    let deleted: Vec<_> = updates
        .iter()
        .filter(|update| update.target.is_none())
        .map(|update| &*update.name)
        .collect();
    remove_packed_refs(plan, repository, &deleted)
}

fn reader<'a>(
    repository: &'a Repository<'_>,
    source: Source,
) -> impl Fn(&Path) -> io::Result<Option<Vec<u8>>> + 'a {
    move |name| repository.read(source, &repository.folder.join(name))
}

/// What the ref with this name points at now.
pub(super) fn current_value(repository: &Repository<'_>, name: &Path) -> io::Result<RefValue> {
    Refs::open(reader(repository, Source::WorkingCopy))?.value_of(name)
}

/// The values that the run took each ref through.
fn ref_logs(repository: &Repository<'_>) -> io::Result<BTreeMap<PathBuf, StateLog<RefValue>>> {
    let mut touched: BTreeMap<usize, BTreeSet<&Path>> = BTreeMap::new();
    for edit in &repository.edits {
        if repository.role_of(&edit.change) == Role::Ref && !is_folder_change(&edit.change) {
            touched.entry(edit.checkpoint).or_default().insert(repository.path_of(&edit.change));
        }
    }
    let mut logs: BTreeMap<_, StateLog<_>> = BTreeMap::new();
    for (checkpoint, names) in touched {
        let refs_before = Refs::open(reader(repository, Source::Checkpoint(checkpoint)))?;
        let refs_after = Refs::open(reader(repository, Source::Checkpoint(checkpoint + 1)))?;
        let mut names: BTreeSet<&Path> = names;
        if names.remove(Path::new(PACKED_REFS)) {
            names.extend(
                refs_before.packed.keys().chain(refs_after.packed.keys()).map(PathBuf::as_path),
            );
        }
        // The run may have packed, or rewritten the list of, a ref that somebody else had just moved.
        names.retain(|name| !repository.is_changed_outside(checkpoint, name));
        for name in names {
            let before = refs_before.value_of(name)?;
            let after = refs_after.value_of(name)?;
            if before != after && !follows_remote(name.as_os_str().as_bytes(), &after) {
                logs.entry(name.to_owned()).or_default().push(before, after);
            }
        }
    }
    Ok(logs)
}

/// The updates that take back each ref which the run made, moved or deleted.
pub(super) fn needed_updates(repository: &Repository<'_>) -> io::Result<Vec<RefUpdate>> {
    let logs = ref_logs(repository)?;
    let current_refs = Refs::open(reader(repository, Source::WorkingCopy))?;
    let mut updates = Vec::new();
    for (name, log) in logs {
        let current = current_refs.value_of(&name)?;
        let conflict = log.conflict(&current);
        if let Some(target) = log.original
            && target != current
        {
            updates.push(RefUpdate { name, current, target, conflict });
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
    match &update.target {
        Some(value) => repository.plan_file(plan, &path, &[value, &b"\n"[..]].concat())?,
        None => plan.add(root, &path, repository.current(&path)?, None, Conflict::No),
    }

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
    names: &[&Path],
) -> io::Result<()> {
    let path = repository.folder.join(PACKED_REFS);
    let text = repository.read(Source::WorkingCopy, &path)?.unwrap_or_default();
    let mut kept = Vec::new();
    let mut is_removed = false;
    for line in packed_lines(&text) {
        // A line that starts with `^` belongs to the tag above it.
        if !line.starts_with(b"^") {
            is_removed = parse_packed_line(line).is_some_and(|(name, _)| names.contains(&&*name));
        }
        if !is_removed {
            kept.extend_from_slice(line);
        }
    }
    if kept != text {
        repository.plan_file(plan, &path, &kept)?;
    }
    Ok(())
}
