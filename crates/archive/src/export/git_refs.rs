//! The refs in a stored git folder, and which of them a run used.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use runpen_checkpoint::git::packed_refs;
use runpen_checkpoint::{Node, Tree};
use runpen_store::{Event, Hash, Objects, RunReader};

/// The files and folders in which git keeps a merge, a rebase or the like that is in progress.
pub const IN_PROGRESS: [&str; 10] = [
    "MERGE_HEAD",
    "MERGE_MODE",
    "MERGE_MSG",
    "SQUASH_MSG",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "REBASE_HEAD",
    "rebase-merge",
    "rebase-apply",
    "sequencer",
];
/// The files that name commits, in those of [`IN_PROGRESS`] that are folders.
const SEQUENCE_FILES: [&str; 5] = ["onto", "orig-head", "head", "git-rebase-todo", "todo"];

/// Each ref's target: the id of an object, or the name of another ref.
pub type Refs = BTreeMap<String, String>;

/// Whether a ref's target is the id of an object.
pub fn is_object_id(target: &str) -> bool {
    target.len() >= 40 && target.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Reads every ref in `git_folder`, `HEAD` included. `worktree` is the work tree's own folder there.
pub fn read_refs(objects: &Objects, git_folder: Hash, worktree: &Path) -> io::Result<Refs> {
    let target_in =
        |file: &[u8]| String::from_utf8_lossy(file).trim().trim_start_matches("ref: ").to_owned();
    let packed = Tree::file(objects, git_folder, "packed-refs")?.unwrap_or_default();
    let mut refs = packed_refs(&packed);
    for (name, content) in files_below(objects, git_folder, "refs")? {
        refs.insert(name.to_string_lossy().into(), target_in(&objects.get(content)?));
    }
    for head in [PathBuf::from("HEAD"), worktree.join("HEAD")] {
        if let Some(file) = Tree::file(objects, git_folder, &head)? {
            refs.insert(head.to_string_lossy().into(), target_in(&file));
        }
    }
    Ok(refs)
}

/// The path and content of each file at any depth in the `folder` of `tree`.
fn files_below(objects: &Objects, tree: Hash, folder: &str) -> io::Result<Vec<(PathBuf, Hash)>> {
    let mut files = Vec::new();
    let Some(top) = Tree::folder(objects, tree, folder)? else { return Ok(files) };
    let mut pending = vec![(PathBuf::from(folder), top)];
    while let Some((path, tree)) = pending.pop() {
        for entry in Tree::read(objects, tree)?.0 {
            match entry.node {
                Node::Dir { tree, .. } => pending.push((path.join(entry.name.0), tree)),
                Node::File { content, .. } => files.push((path.join(entry.name.0), content)),
                _ => {}
            }
        }
    }
    Ok(files)
}

/// The ids of the commits that a merge, a rebase or the like in progress refers to.
pub fn commits_in_progress(
    objects: &Objects,
    git_folder: Hash,
    worktree: &Path,
) -> io::Result<Vec<String>> {
    let mut files = Vec::new();
    for name in IN_PROGRESS {
        let path = worktree.join(name);
        if let Some(file) = Tree::file(objects, git_folder, &path)?
            && name.ends_with("HEAD")
        {
            files.push(file);
        }
        for inner_name in SEQUENCE_FILES {
            files.extend(Tree::file(objects, git_folder, path.join(inner_name))?);
        }
    }
    let words = files.iter().flat_map(|file| file.split(u8::is_ascii_whitespace));
    Ok(words
        .filter(|word| matches!(word.len(), 40 | 64) && word.iter().all(u8::is_ascii_hexdigit))
        .map(|id| String::from_utf8_lossy(id).into())
        .collect())
}

/// The names of the refs that were checked out, that moved, or that a git command names, and of
/// the main branch. `states` has the refs at each checkpoint.
pub fn refs_in_use(run: &RunReader, states: &[Refs]) -> BTreeSet<String> {
    let mut mentioned = words_in_git_commands(run);
    mentioned.extend(["HEAD", "main", "master"].map(str::to_owned));
    let checked_out =
        states.iter().flat_map(Refs::values).filter(|target| target.starts_with("refs/"));
    mentioned.extend(checked_out.map(|name| short_name(name).to_owned()));

    let has_moved =
        |name: &str| states.windows(2).any(|pair| pair[0].get(name) != pair[1].get(name));
    let names: BTreeSet<_> = states.iter().flat_map(Refs::keys).collect();
    let in_use =
        names.into_iter().filter(|name| mentioned.contains(short_name(name)) || has_moved(name));
    in_use.cloned().collect()
}

/// The words that could be the short name of a ref, in each command that mentions git.
fn words_in_git_commands(run: &RunReader) -> HashSet<String> {
    let mut git_commands = String::new();
    for record in &run.records {
        if let Event::Command(command) = &record.event {
            let text = command.text.lossy();
            if text.contains("git") {
                git_commands.extend([&*text, " "]);
            }
        }
    }
    git_commands
        .split(|character: char| !character.is_alphanumeric() && !"._-".contains(character))
        .flat_map(|range| range.split(".."))
        .map(str::to_owned)
        .collect()
}

/// The last part of a ref's name.
fn short_name(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or_default()
}
