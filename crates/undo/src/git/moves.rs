//! Says what a journal's entries do to each branch, tag and HEAD, with the commits' subjects.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use runpen_checkpoint::git::Reftable;
use runpen_checkpoint::{Node, Plumbing};
use runpen_files::{Dir, OsText};
use runpen_host::{Machine, Scratch};
use runpen_timeline::Timeline;
use serde::Serialize;

use super::layout::{GitFolders, PACKED_REFS, Role, role_of};
use super::ref_update::RefValue;
use super::refs::Refs;
use crate::journal::Entry;
use crate::working_copy::WorkingCopy;

/// Git is started twice for each ref, so only this many of a repository's get their subjects.
const MAX_REFS_WITH_SUBJECTS: usize = 40;
const MAX_SHALLOW_LEN: u64 = 16 << 20;

/// What becomes of one ref. `--json` prints these keys.
#[derive(Debug, Serialize)]
pub struct RefMove {
    /// The git folder, relative to the project, or absolute if it lies elsewhere.
    pub repository: String,
    /// Such as `refs/heads/main` or `HEAD`.
    pub name: String,
    /// An id, or `ref: ` and a name. `None` if the ref does not exist.
    pub from: Option<String>,
    pub to: Option<String>,
    /// The subjects of the commits that leave the ref, newest first. Of a deleted ref, only the newest.
    pub drops: Vec<String>,
    /// The same for the commits that join it.
    pub adds: Vec<String>,
}

/// The entries may have been written or not. What cannot be read goes unsaid, and stops nothing.
pub(crate) fn ref_moves(
    machine: &Machine,
    run: &Timeline,
    entries: &[Entry],
    working_copy: &WorkingCopy,
) -> Vec<RefMove> {
    let mut git_folders = GitFolders::around(entries, &run.launch);
    let mut by_folder: BTreeMap<_, HashMap<&Path, &Entry>> = BTreeMap::new();
    for entry in entries {
        if let Some((folder, path)) = git_folders.locate(entry)
            && (matches!(role_of(path), Role::Ref | Role::Reftable) || path == Path::new("HEAD"))
        {
            by_folder.entry((entry.root.path(), folder)).or_default().insert(path, entry);
        }
    }
    let mut all_moves = Vec::new();
    for ((root, folder), entries) in by_folder {
        let full_path: PathBuf = root.iter().chain(folder).collect();
        let repository = full_path.strip_prefix(run.project()).unwrap_or(&full_path);
        let text = |value: RefValue| Some(String::from_utf8_lossy(&value?).into_owned());
        let mut moves = Vec::new();
        for (name, [from, to]) in
            changed_refs(root, folder, &entries, working_copy).unwrap_or_default()
        {
            moves.push(RefMove {
                repository: repository.display().to_string(),
                name: name.display().to_string(),
                from: text(from),
                to: text(to),
                drops: Vec::new(),
                adds: Vec::new(),
            });
        }
        let _ = add_subjects(machine, &full_path, &mut moves);
        all_moves.extend(moves);
    }
    all_moves
}

/// Each changed ref's value before and after `entries`, whose keys are relative to the git folder.
fn changed_refs(
    root: &Path,
    folder: &Path,
    entries: &HashMap<&Path, &Entry>,
    working_copy: &WorkingCopy,
) -> io::Result<BTreeMap<PathBuf, [RefValue; 2]>> {
    let reader = |side: fn(&Entry) -> &Option<Node>| {
        move |path: &Path| match entries.get(path) {
            Some(entry) => working_copy.content_of(side(entry)),
            None => working_copy.content_of(&working_copy.node_at(root, &folder.join(path))?),
        }
    };
    let readers = [reader(|entry| &entry.from), reader(|entry| &entry.to)];
    let mut values: BTreeMap<PathBuf, [RefValue; 2]> = BTreeMap::new();
    let tables =
        readers.map(|read| Reftable::read(|name| read(&Path::new("reftable").join(name)).ok()?));
    if tables.iter().any(Option::is_some) {
        for (side, table) in tables.into_iter().enumerate() {
            for (name, value) in table.into_iter().flat_map(|table| table.refs) {
                values.entry(OsText::from_bytes(name).0.into()).or_default()[side] = Some(value);
            }
        }
    } else {
        let [before, after] = [Refs::open(readers[0])?, Refs::open(readers[1])?];
        let mut names: BTreeSet<&Path> = entries.keys().copied().collect();
        if names.remove(Path::new(PACKED_REFS)) {
            names.extend(before.packed.keys().chain(after.packed.keys()).map(PathBuf::as_path));
        }
        for name in names {
            values.insert(name.to_owned(), [before.value_of(name)?, after.value_of(name)?]);
        }
    }
    values.retain(|_, [before, after]| before != after);
    Ok(values)
}

fn add_subjects(machine: &Machine, git_folder: &Path, moves: &mut [RefMove]) -> io::Result<()> {
    let id_of = |value: &Option<String>| {
        let is_id = |id: &String| {
            [40, 64].contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        value.clone().filter(is_id)
    };
    let some_id = moves.iter().find_map(|change| id_of(&change.from).or(id_of(&change.to)));
    // A linked worktree's folder lies in the one that has the objects.
    let common = git_folder.ancestors().take(3).find(|folder| folder.join("objects").is_dir());
    let (Some(some_id), Some(common)) = (some_id, common) else { return Ok(()) };
    let scratch = Scratch::new(&machine.state).map_err(io::Error::other)?;
    let git = Plumbing::at(&scratch.folder("git")?, some_id.len())?;
    git.borrow_objects(&common.join("objects"))?;
    if let Ok(shallow) = Dir::open(common)?.read("shallow", MAX_SHALLOW_LEN) {
        git.set_shallow(&shallow)?;
    }
    let subjects = |tip: &Option<String>, base: &Option<String>| {
        let Some(tip) = id_of(tip) else { return Vec::new() };
        let limit = id_of(base).map_or("--max-count=1".into(), |base| format!("^{base}"));
        git.lines(&["log", "--format=%s", &limit, &tip, "--"], "").unwrap_or_default()
    };
    for change in moves.iter_mut().take(MAX_REFS_WITH_SUBJECTS) {
        change.drops = subjects(&change.from, &change.to);
        change.adds = subjects(&change.to, &change.from);
    }
    Ok(())
}
