//! What the newest checkpoint has of one path, and what a left-out entry holds.

use std::path::{Path, PathBuf};

use runpen_files::Dir;
use runpen_store::Uncovered;

use crate::rules::generated::{ALWAYS_GENERATED, CACHES, DEPENDENCIES, OFTEN_GENERATED};
use crate::rules::{Decision, Patterns, Rules};
use crate::stat_cache::CachedFolder;
use crate::tree::{Node, Reason};

#[derive(Clone, Debug, PartialEq)]
pub enum Coverage {
    /// The checkpoint has this node at the path, or nothing.
    Covered(Option<Node>),
    /// The path is the left-out entry `top`, or lies in it.
    LeftOut { top: PathBuf, reason: Reason },
}

/// Also returns the first path on the way to `path`, or `path` itself, that the checkpoint lacks.
pub(crate) fn look_up(root: &CachedFolder, path: &Path) -> (Coverage, Option<PathBuf>) {
    let mut folder = Some(root);
    let mut node = None;
    let mut reached = PathBuf::new();
    for name in path {
        reached.push(name);
        let entry = folder.and_then(|folder| folder.find(name));
        node = entry.and_then(|entry| entry.node.as_ref());
        folder = match node {
            None => return (Coverage::Covered(None), Some(reached)),
            Some(&Node::LeftOut(reason)) => {
                return (Coverage::LeftOut { top: reached, reason }, None);
            }
            Some(Node::Dir { .. }) => entry.and_then(|entry| entry.folder.as_deref()),
            Some(_) => None,
        };
    }
    (Coverage::Covered(node.cloned()), None)
}

/// What the entry at `top` below `root` holds, which was left out for `reason`. `None` if it is
/// nothing that the box could be said to have changed.
pub fn content_of_left_out(root: &Dir, top: &Path, reason: Reason) -> Option<Uncovered> {
    let by_name = |folder: &Path| {
        let is_among = |names: &[&str]| names.iter().any(|name| folder.ends_with(name));
        let has = |marker: &str| root.meta(folder.join(marker)).is_ok();
        if is_among(DEPENDENCIES) || has("pyvenv.cfg") {
            Some(Uncovered::Saved)
        } else if is_among(CACHES) {
            Some(Uncovered::Cache)
        } else {
            let is_output = is_among(ALWAYS_GENERATED) || is_among(OFTEN_GENERATED);
            (is_output || has("CACHEDIR.TAG")).then_some(Uncovered::Output)
        }
    };
    match reason {
        Reason::TooLarge => Some(Uncovered::Saved),
        // In a folder of which git tracks a part, each other entry is left out by itself.
        Reason::Dependencies => top.ancestors().find_map(by_name).or(Some(Uncovered::Saved)),
        Reason::Excluded | Reason::TooDeep | Reason::Withheld => Some(Uncovered::Output),
        Reason::Unreadable | Reason::RunOutput => None,
    }
}

/// Whether the entry at `path` is a folder that a package manager fills, and that a checkpoint of `root`
/// would leave out as such. A `vendor` that git tracks is none.
pub(crate) fn is_dependency_folder(root: &Dir, path: &Path) -> bool {
    let is_named_so = DEPENDENCIES.iter().any(|name| path.ends_with(name));
    if !root.dir(path).is_ok_and(|folder| is_named_so || folder.meta("pyvenv.cfg").is_ok()) {
        return false;
    }
    let rules = Rules::new(&Patterns::default());
    let mut reached = PathBuf::new();
    path.iter().all(|name| {
        let Ok(parent) = root.dir(&reached) else { return false };
        rules.learn(&reached, &parent, |name| parent.meta(name).is_ok());
        reached.push(name);
        let wanted = if reached == path {
            Decision::LeaveOut(Reason::Dependencies)
        } else {
            Decision::Cover
        };
        parent.meta(name).is_ok_and(|meta| {
            rules.decide(&parent, Decision::Cover, &reached, &meta, &|_| true) == wanted
        })
    })
}

pub(crate) fn is_build_output(root: &Dir, path: &Path) -> bool {
    content_of_left_out(root, path, Reason::Dependencies) == Some(Uncovered::Output)
}

/// Whether `path` is in one of the caches that tools keep inside a folder of dependencies.
pub fn is_cache_among_dependencies(path: &Path) -> bool {
    let mut parent = None;
    path.iter().any(|name| {
        let is_in_node_modules =
            parent.replace(name).is_some_and(|parent| parent == "node_modules");
        name == "__pycache__"
            || is_in_node_modules
                && matches!(name.to_str(), Some(".cache" | ".vite" | ".vite-temp"))
    })
}

#[test]
fn a_folder_holds_dependencies_only_if_the_project_itself_says_so() {
    let project = tempfile::tempdir().unwrap();
    let root = Dir::open(project.path()).unwrap();
    root.write(".gitignore", b"/vendor\n/target\n/private\n", 0o644).unwrap();
    root.write(".git/HEAD", b"ref: refs/heads/main\n", 0o644).unwrap();
    root.write("env/pyvenv.cfg", b"", 0o644).unwrap();
    for (path, expected) in [
        ("web/node_modules", true),
        ("vendor", true),
        ("env", true),
        ("app/deps", false),
        ("target/debug/deps", false),
        (".git/node_modules", false),
        ("private", false),
    ] {
        root.make_dir(path).unwrap();
        assert_eq!(is_dependency_folder(&root, path.as_ref()), expected, "{path}");
    }
}
