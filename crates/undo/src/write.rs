//! Writes a journal's entries to the disk.

use std::cell::RefCell;
use std::io::{self, Write};

use runpen_checkpoint::{Node, is_same, place_all};
use runpen_files::Dir;
use runpen_store::Hash;

use crate::journal::Entry;
use crate::plan::PathProblem;
use crate::working_copy::WorkingCopy;

/// What became of a journal's entries.
#[derive(Default)]
pub(crate) struct Outcome {
    pub written: Vec<Entry>,
    /// The paths that were not written, or not as they once were.
    pub failed: Vec<PathProblem>,
}

impl Outcome {
    fn fail(&mut self, entry: &Entry, reason: impl Into<String>) {
        self.failed.push(PathProblem { path: entry.full_path(), reason: reason.into() });
    }
}

/// `entries` must be sorted by root and path. Some of them may have been written already.
pub(crate) fn write_entries(entries: &[Entry], working_copy: &WorkingCopy) -> io::Result<Outcome> {
    let mut outcome = Outcome::default();
    for entries in entries.chunk_by(|a, b| a.root == b.root) {
        write_root(entries, working_copy, &mut outcome)?;
    }
    Ok(outcome)
}

/// Writes entries that all have the same root.
fn write_root(
    entries: &[Entry],
    working_copy: &WorkingCopy,
    outcome: &mut Outcome,
) -> io::Result<()> {
    let root = entries[0].root.path();
    let mut pending = Vec::new();
    for entry in entries {
        match working_copy.node_at(root, entry.path.path())? {
            current if is_same(&current, &entry.to) => outcome.written.push(entry.clone()),
            // A kill may have come between the two halves of a change of kind, and left nothing.
            current if current.is_none() || is_same(&current, &entry.from) => pending.push(entry),
            _ => outcome.fail(entry, "it has just been changed"),
        }
    }
    std::fs::create_dir_all(root)?;

    let with_placeholder = RefCell::new(Vec::new());
    let write_content = |content: Hash, file: &mut dyn Write| {
        if working_copy.write_unmasked(content, file)? {
            with_placeholder.borrow_mut().push(content);
        }
        Ok(())
    };
    let targets: Vec<_> =
        pending.iter().map(|entry| (entry.path.path(), entry.to.as_ref())).collect();
    let failures = place_all(&Dir::open(root)?, &targets, &write_content);

    for (index, entry) in pending.into_iter().enumerate() {
        if let Some((_, error)) = failures.iter().find(|(failed, _)| *failed == index) {
            outcome.fail(entry, describe_failure(error));
            continue;
        }
        outcome.written.push(entry.clone());
        if let Some(Node::File { content, .. }) = &entry.to
            && with_placeholder.borrow().contains(content)
        {
            outcome.fail(
                entry,
                "it is back, but with a placeholder for an API key that is not set here",
            );
        }
    }
    Ok(())
}

fn describe_failure(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::DirectoryNotEmpty => {
            "it holds files that are not the run's, or that no checkpoint covered".into()
        }
        _ => error.to_string(),
    }
}
