//! Finds the instructions for agents, such as `CLAUDE.md`, that are not today as a recording has them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use runpen_agents::{HIDDEN_IN_EACH_FOLDER, IN_EACH_FOLDER, imports_in};
use runpen_checkpoint::{Node, Tree};
use runpen_files::{Dir, Kind, normalise};
use runpen_host::Machine;
use runpen_store::{Hash, Moment, Objects};
use runpen_timeline::Timeline;

const MAX_FILE_LEN: u64 = 4 << 20;
/// No more paths are looked at, since files may import each other without end.
const MAX_PATHS: usize = 2000;
/// The folders of the home that have an agent's instructions for all projects.
const GLOBAL_FOLDERS: [&str; 5] = [".claude", ".codex", ".gemini", ".config/opencode", ".qwen"];

/// The instructions that differ from those at the start of `step`: the project's by their relative
/// paths, and the user's own after `~/`.
pub fn changed_instructions(machine: &Machine, recorded: &Timeline, step: u32) -> Vec<PathBuf> {
    let objects = &recorded.record.objects;
    let checkpoint =
        recorded.checkpoints.iter().find(|checkpoint| checkpoint.moment == Moment::Step(step));
    let mut changed = Vec::new();
    if let Some(&tree) = checkpoint.and_then(|checkpoint| checkpoint.trees.first())
        && let Some(root) = recorded.launch.roots.first()
        && let Ok(today) = Dir::open(recorded.project())
    {
        let start =
            recorded.launch.cwd.path().strip_prefix(root.path.path()).unwrap_or("".as_ref());
        changed = changed_in_project(objects, tree, &today, start);
    }
    if let Some(home) = recorded.launch.home_tree.filter(|_| recorded.launch.imported.is_none()) {
        changed.extend(changed_in_home(machine, recorded, home));
    }
    changed
}

/// Looks in `start` and each folder above it, and follows links and imports within the project.
fn changed_in_project(objects: &Objects, tree: Hash, today: &Dir, start: &Path) -> Vec<PathBuf> {
    let names = || IN_EACH_FOLDER.iter().chain(&HIDDEN_IN_EACH_FOLDER);
    let mut pending: Vec<_> =
        start.ancestors().flat_map(|folder| names().map(|name| folder.join(name))).collect();
    let mut seen = BTreeSet::new();
    let mut changed = BTreeSet::new();
    while seen.len() < MAX_PATHS
        && let Some(path) = pending.pop()
    {
        if !seen.insert(path.clone()) {
            continue;
        }
        let mut follow = |named: &Path| {
            // Only a path that is still below this made-up top has stayed in the project.
            let top = Path::new("/project");
            let target = normalise(&top.join(&path).with_file_name(named));
            pending.extend(target.strip_prefix(top).map(Path::to_owned));
        };
        let kind = today.meta(&path).map(|meta| meta.kind).ok();
        let node = Tree::find(objects, tree, &path).ok().flatten();
        let is_same = match (&node, kind) {
            (Some(Node::LeftOut(_)), _) | (None, None) => true,
            (Some(Node::File { content, .. }), Some(Kind::File)) => {
                let text = today.read(&path, MAX_FILE_LEN).unwrap_or_default();
                for import in imports_in(&text) {
                    follow(import.as_ref());
                }
                Hash::of(&text) == *content
            }
            (Some(Node::Symlink { target, .. }), Some(Kind::Symlink)) => {
                follow(target.path());
                today.link_target(&path).is_ok_and(|now| now == target.0)
            }
            (Some(Node::Dir { tree, .. }), Some(Kind::Dir)) => {
                let then = Tree::read(objects, *tree).unwrap_or_default().0.into_iter();
                let now = today.dir(&path).and_then(|folder| folder.names()).unwrap_or_default();
                pending
                    .extend(then.map(|entry| entry.name.0).chain(now).map(|name| path.join(name)));
                true
            }
            _ => false,
        };
        if !is_same {
            changed.insert(path);
        }
    }
    changed.into_iter().collect()
}

/// The box's copy of a file may have lines of runpen's, so a file counts only if it was saved since.
fn changed_in_home(machine: &Machine, recorded: &Timeline, home: Hash) -> Vec<PathBuf> {
    let paths = GLOBAL_FOLDERS
        .iter()
        .flat_map(|folder| IN_EACH_FOLDER.map(|name| Path::new(folder).join(name)));
    let has_changed = |path: &PathBuf| {
        let Ok(Some(Node::File { content, mtime_ns, .. })) =
            Tree::find(&recorded.record.objects, home, path)
        else {
            return false;
        };
        let file = machine.settings_home.join(path);
        let meta =
            file.is_file().then(|| std::fs::File::open(&file).and_then(runpen_files::Meta::of));
        meta.and_then(Result::ok).is_some_and(|meta| meta.mtime_ns > mtime_ns)
            && std::fs::read(&file).is_ok_and(|text| Hash::of(&text) != content)
    };
    paths.filter(has_changed).map(|path| Path::new("~").join(path)).collect()
}

#[test]
fn an_edited_new_linked_or_imported_file_is_found_and_no_other() {
    let [project, store] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let dir = Dir::open(project.path()).unwrap();
    let write = |path: &str, text: &str| dir.write(path, text.as_bytes(), 0o644).unwrap();
    write("rules.md", "See @docs/style.md");
    dir.symlink("CLAUDE.md", "rules.md".as_ref()).unwrap();
    for path in
        ["docs/style.md", "docs/other.md", "app/AGENTS.md", "lib/AGENTS.md", ".claude/rules/a.md"]
    {
        write(path, "old");
    }
    let writer = runpen_store::Store::open(store.path()).unwrap().create_run().unwrap();
    let rules = runpen_checkpoint::Rules::everything();
    let tree = runpen_checkpoint::Scanner::new(
        project.path(),
        rules,
        runpen_checkpoint::KeyFilter::new(Default::default()),
    )
    .checkpoint(writer.objects())
    .unwrap();
    let changed = || changed_in_project(writer.objects(), tree, &dir, "app".as_ref());
    assert!(changed().is_empty());

    for path in [
        "docs/style.md",
        "docs/other.md",
        "app/AGENTS.md",
        "lib/AGENTS.md",
        ".claude/rules/b.md",
        "GEMINI.md",
    ] {
        write(path, "new");
    }
    assert_eq!(
        changed(),
        [".claude/rules/b.md", "GEMINI.md", "app/AGENTS.md", "docs/style.md"].map(PathBuf::from)
    );
}
