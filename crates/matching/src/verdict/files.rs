//! Compares the files and the git repositories that a step left behind.

use std::io;
use std::path::{Path, PathBuf};

use runpen_checkpoint::{Node, git};
use runpen_store::{Hash, Objects, RootKind};
use runpen_timeline::Timeline;

use super::comparison::Found;
use crate::difference::{Difference, DifferenceKind, Sides, excerpts};

/// Larger files are told apart by size and hash alone.
const MAX_QUOTED_FILE: u64 = 1 << 20;

/// Finds the differences between both sides' checkpoints after `step`, if both have one.
pub fn compare(recorded: &Timeline, replayed: &Timeline, step: u32, scratch: &Path) -> Found {
    let (Some(expected), Some(found)) = (recorded.state_after(step), replayed.state_after(step))
    else {
        return Ok(Vec::new());
    };
    let mut differences = Vec::new();
    let objects = &replayed.record.objects;
    let tree_pairs = expected.trees.iter().zip(&found.trees);
    for (root, (&expected_tree, &found_tree)) in recorded.launch.covered_roots().zip(tree_pairs) {
        let repositories = if root.kind == RootKind::Git {
            vec![(PathBuf::new(), [Some(expected_tree), Some(found_tree)])]
        } else {
            let mut changes = runpen_checkpoint::diff(objects, expected_tree, found_tree)?;
            // A file says more than the new folder that it is in.
            if changes.iter().any(|change| change.files() != (false, false)) {
                changes.retain(|change| change.files() != (false, false));
            }
            for change in changes {
                let sides =
                    describe_change(objects, change.before.as_ref(), change.after.as_ref())?;
                let path = Timeline::shown_path(root, &change.path);
                differences.push(Difference::new(
                    step,
                    DifferenceKind::File,
                    path.to_string_lossy(),
                    sides,
                ));
            }
            git::changed_folders(objects, [expected_tree, found_tree])?
        };
        for (path, trees) in repositories {
            if trees[0] != trees[1]
                && let Some(in_git) = git::compare(objects, trees, scratch)?
            {
                let repository = Timeline::shown_path(root, &path);
                let place = format!("{}: {}", repository.display(), in_git.place);
                differences.push(Difference::new(step, DifferenceKind::Git, place, in_git.values));
            }
        }
    }
    Ok(differences)
}

/// Excerpts if both sides have a text file and the contents differ, or else what each side has.
fn describe_change(
    objects: &Objects,
    expected: Option<&Node>,
    found: Option<&Node>,
) -> io::Result<Sides> {
    if let Some(&Node::File { content: expected_content, size: expected_size, .. }) = expected
        && let Some(&Node::File { content: found_content, size: found_size, .. }) = found
        && expected_content != found_content
    {
        let expected_text = quotable_text(objects, expected_content, expected_size)?;
        let found_text = quotable_text(objects, found_content, found_size)?;
        if let (Some(expected_text), Some(found_text)) = (expected_text, found_text) {
            return Ok(excerpts(&expected_text, &found_text));
        }
    }
    Ok([expected.map(describe_node), found.map(describe_node)])
}

/// A file's content, unless the file is large or binary.
fn quotable_text(objects: &Objects, content: Hash, size: u64) -> io::Result<Option<String>> {
    if size > MAX_QUOTED_FILE {
        return Ok(None);
    }
    Ok(String::from_utf8(objects.get(content)?).ok().filter(|text| !text.contains('\0')))
}

fn describe_node(node: &Node) -> String {
    match node {
        Node::File { content, size, mode, .. } => {
            format!("{size} bytes, mode {mode:o}, hash {}", content.short())
        }
        Node::Symlink { target, .. } => format!("a link to {}", target.lossy()),
        Node::Dir { mode, .. } => format!("a folder, mode {mode:o}"),
        Node::LeftOut(reason) => reason.describe().to_owned(),
    }
}
