//! One changed file: its lines, the step behind each, and in words what lines cannot show.

use std::io;

use runpen_checkpoint::Node;
use runpen_host::counted;
use runpen_store::Objects;
use runpen_timeline::{ChangeKind, Edit, FileDiff};

use crate::api::{DiffLine, FileChange, FileKind, LineKind};
use crate::text::authors::{Author, sides};
use crate::text::diff::{diff_lines, lines_of, usual_ending};

/// The lines of a file are not followed through more bytes than this, in all of its versions.
const MAX_FOLLOWED_LEN: u64 = 32 << 20;

/// Whose changes a diff shows.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Run,
    Outside,
}

impl Side {
    fn has_made(self, edit: &Edit) -> bool {
        edit.cause.is_outside() == (self == Self::Outside)
    }
}

/// `edits` are those of both sides to the file's paths, in order. The change has every line of the file.
pub fn file_change(objects: &Objects, file: &FileDiff, edits: &[&Edit], side: Side) -> FileChange {
    let mut steps: Vec<_> =
        edits.iter().filter(|edit| side.has_made(edit)).map(|edit| edit.step).collect();
    steps.dedup();
    let mut notes = notes_on(file.change.before.as_ref(), file.change.after.as_ref());
    let lines = read_lines(objects, file, edits, side, &mut notes).unwrap_or_else(|error| {
        notes.push(format!("cannot be read: {error}"));
        Vec::new()
    });
    let count = |kind| lines.iter().filter(|line| line.kind == kind).count();
    FileChange {
        text: file.change.path.to_string_lossy().into(),
        old_path: file.rename.as_ref().map(|rename| rename.from.to_string_lossy().into()),
        kind: match file.kind {
            _ if file.rename.is_some() => FileKind::Renamed,
            ChangeKind::Added => FileKind::Added,
            ChangeKind::Modified => FileKind::Modified,
            ChangeKind::Deleted => FileKind::Deleted,
        },
        notes,
        added: count(LineKind::Added),
        removed: count(LineKind::Removed),
        steps,
        old_len: lines.len() - count(LineKind::Added),
        lines: Some(lines),
        whole: None,
        undo_line: None,
    }
}

/// Names links and modes.
fn notes_on(before: Option<&Node>, after: Option<&Node>) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(Node::Symlink { target, .. }) = before {
        notes.push(format!("was a symlink to {}", target.lossy()));
    }
    match (before, after) {
        (_, Some(Node::Symlink { target, .. })) => {
            notes.push(format!("symlink to {}", target.lossy()))
        }
        (Some(Node::File { mode: old, .. }), Some(Node::File { mode: new, .. })) if old != new => {
            let meaning = match (old & 0o100, new & 0o100) {
                (0, 1..) => "made executable, ",
                (1.., 0) => "no longer executable, ",
                _ => "",
            };
            notes.push(format!("{meaning}mode {:o} → {:o}", old & 0o7777, new & 0o7777));
        }
        (None, Some(Node::File { mode, .. })) if mode & 0o100 != 0 => {
            notes.push("executable".into())
        }
        (None, Some(Node::File { size: 0, .. })) | (Some(Node::File { size: 0, .. }), None) => {
            notes.push("empty".into())
        }
        _ => {}
    }
    notes
}

fn content(objects: &Objects, node: &Option<Node>) -> io::Result<Vec<u8>> {
    match node {
        Some(Node::File { content, .. }) => objects.get(*content),
        _ => Ok(Vec::new()),
    }
}

fn read_lines(
    objects: &Objects,
    file: &FileDiff,
    edits: &[&Edit],
    side: Side,
    notes: &mut Vec<String>,
) -> io::Result<Vec<DiffLine>> {
    let old = content(objects, &file.change.before)?;
    let new = content(objects, &file.change.after)?;
    if old.contains(&0) || new.contains(&0) {
        notes.push(format!("binary, {} → {}", old.len(), counted(new.len(), "byte")));
        return Ok(Vec::new());
    }
    if str::from_utf8(&old).is_err() || str::from_utf8(&new).is_err() {
        notes.push("not UTF-8, so some bytes cannot be shown".into());
    }
    let [old, new] = [&old, &new].map(|bytes| String::from_utf8_lossy(bytes));

    let first = edits.iter().position(|edit| side.has_made(edit)).unwrap_or(0);
    let end = edits.iter().rposition(|edit| side.has_made(edit)).map_or(0, |last| last + 1);
    let edits = &edits[first..end];
    let is_mixed = edits.iter().any(|edit| !side.has_made(edit));
    let only_step = edits
        .first()
        .map(|edit| edit.step)
        .filter(|step| edits.iter().all(|edit| edit.step == *step));
    let is_followed = (is_mixed || only_step.is_none())
        && file.size().saturating_mul(edits.len() as u64) <= MAX_FOLLOWED_LEN;
    if is_mixed {
        let others = if side == Side::Run { "edits from outside" } else { "the run's edits" };
        notes.push(format!(
            "{} {others} in between",
            if is_followed { "shown without" } else { "includes" }
        ));
    }

    let versions =
        if is_followed { read_versions(objects, file, edits, side)? } else { Vec::new() };
    let [old, new] = if is_followed {
        sides(&old, &versions)
    } else {
        [&old, &new].map(|text| lines_of(text, only_step))
    };
    if let (Some(old), Some(new)) = (usual_ending(&old), usual_ending(&new))
        && old != new
    {
        notes.push(format!("line endings {old} → {new}"));
    }
    Ok(diff_lines(&old, &new))
}

fn read_versions(
    objects: &Objects,
    file: &FileDiff,
    edits: &[&Edit],
    side: Side,
) -> io::Result<Vec<(Author, String)>> {
    // The removal of a renamed file's old path makes no version of it.
    let versions = edits.iter().filter(|edit| file.rename.is_none() || edit.change.files().1);
    let read = |edit: &&Edit| {
        let author = if side.has_made(edit) { Author::Step(edit.step) } else { Author::Other };
        Ok((author, String::from_utf8_lossy(&content(objects, &edit.change.after)?).into()))
    };
    let mut versions: Vec<(Author, String)> = versions.map(read).collect::<io::Result<_>>()?;
    // After a copy, the newest edit may be to the old path.
    if let Some((_, last)) = versions.last_mut().filter(|_| file.rename.is_some()) {
        *last = String::from_utf8_lossy(&content(objects, &file.change.after)?).into();
    }
    Ok(versions)
}
