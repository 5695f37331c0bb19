//! Brings back the git objects that a run destroyed, but no pack whose objects the repository still has.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use runpen_checkpoint::Node;
use runpen_checkpoint::git::{MAX_INDEX_LEN, PackIndex};
use runpen_files::Dir;

use super::layout::Role;
use super::repository::{Repository, is_folder_change};
use crate::plan::{Conflict, Plan};

/// A file that the run removed or overwrote.
struct Lost<'a> {
    original: &'a Option<Node>,
    /// The index of the checkpoint after which it was lost.
    checkpoint: usize,
    /// An object never changes, so one that the run overwrote is damaged.
    is_damaged: bool,
}

pub(super) fn restore(plan: &mut Plan, repository: &Repository<'_>) -> io::Result<()> {
    let lost = lost_files(repository);
    let needless = needless_files(repository, &lost)?;
    for (path, lost) in lost {
        let current = repository.current(path)?;
        let is_needless = needless.contains(path) || needless.contains(&path.with_extension(""));
        if lost.is_damaged && current.is_some() || current.is_none() && !is_needless {
            plan.add(repository.root, path, current, lost.original.clone(), Conflict::No);
        }
    }
    Ok(())
}

/// Leaves out what the run itself made and then repacked, since git kept all of it that was in use.
fn lost_files<'a>(repository: &Repository<'a>) -> BTreeMap<&'a Path, Lost<'a>> {
    let mut edits = repository.edits.clone();
    edits.retain(|edit| {
        repository.role_of(&edit.change) == Role::Object && !is_folder_change(&edit.change)
    });
    let is_pack = |path: &Path| path.extension().is_some_and(|extension| extension == "pack");
    let added = edits.iter().filter(|edit| edit.change.before.is_none());
    let repacks: HashSet<_> =
        added.filter(|edit| is_pack(&edit.change.path)).map(|edit| edit.checkpoint).collect();
    let mut made = HashSet::new();
    let mut lost = BTreeMap::new();
    for edit in edits {
        let path = edit.change.path.as_path();
        let is_damaged = edit.change.after.is_some();
        if edit.change.before.is_none() {
            made.insert(path);
        } else if is_damaged || !made.contains(path) || !repacks.contains(&edit.checkpoint) {
            let original = &edit.change.before;
            lost.entry(path).or_insert(Lost { original, checkpoint: edit.checkpoint, is_damaged });
        }
    }
    lost
}

/// The lost loose objects that are in a pack by now, and the lost packs, without their extension, that
/// hold nothing new. A pack whose index cannot be read is needed.
fn needless_files(
    repository: &Repository<'_>,
    lost: &BTreeMap<&Path, Lost<'_>>,
) -> io::Result<HashSet<PathBuf>> {
    let mut needless = HashSet::new();
    let folder = repository.folder.join("objects");
    let objects = Dir::open(repository.root).and_then(|root| root.dir(&folder));
    let (false, Ok(objects)) = (lost.is_empty(), objects) else { return Ok(needless) };
    let mut packed = packed_ids(&objects);
    let is_loose = |id: &String| objects.meta(Path::new(&id[..2]).join(&id[2..])).is_ok();

    // A newer pack often has all that the older ones have.
    let mut newest_first = Vec::from_iter(lost);
    newest_first.sort_by_key(|(_, lost)| Reverse(lost.checkpoint));
    for (path, Lost { original, .. }) in newest_first {
        let Some(id_len) = id_len_of_index(path) else { continue };
        let bytes = repository.working_copy.content_of(original)?.unwrap_or_default();
        let Some(index) = PackIndex::parse(&bytes, id_len) else { continue };
        let is_there =
            objects.meta(path.strip_prefix(&folder).unwrap_or(path).with_extension("pack")).is_ok();
        if !is_there && index.ids().all(|id| packed.contains(&id) || is_loose(&id)) {
            needless.insert(path.with_extension(""));
        } else {
            packed.extend(index.ids());
        }
    }
    for path in lost.keys() {
        if let Ok(name) = path.strip_prefix(&folder)
            && packed.contains(&name.to_string_lossy().replace('/', ""))
        {
            needless.insert(path.to_path_buf());
        }
    }
    Ok(needless)
}

/// The ids in the packs that are on disk, and that end as their indexes say.
fn packed_ids(objects: &Dir) -> HashSet<String> {
    let ids_in = |path: PathBuf| {
        let id_len = id_len_of_index(&path)?;
        let bytes = objects.read(&path, MAX_INDEX_LEN).ok()?;
        let index = PackIndex::parse(&bytes, id_len)?;
        let (pack, meta) = objects.file(path.with_extension("pack")).ok()?;
        let mut end = vec![0; id_len];
        pack.read_exact_at(&mut end, meta.size.checked_sub(id_len as u64)?).ok()?;
        (end == index.pack_checksum).then(|| index.ids().collect::<Vec<_>>())
    };
    let names = objects.dir("pack").and_then(|packs| packs.names()).unwrap_or_default();
    names.iter().filter_map(|name| ids_in(Path::new("pack").join(name))).flatten().collect()
}

/// The number of bytes in an id, if `path` is a pack's index. Its name ends in the pack's checksum.
fn id_len_of_index(path: &Path) -> Option<usize> {
    let (_, checksum) = path.file_name()?.to_str()?.strip_suffix(".idx")?.rsplit_once('-')?;
    [20, 32].into_iter().find(|len| 2 * len == checksum.len())
}
