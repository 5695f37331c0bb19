//! The answer to `runpen why PATH:LINE`: follows a line back through the edits of its file.

use std::path::{Path, PathBuf};

use runpen_checkpoint::{Node, follow_line};
use runpen_host::{Error, Machine};
use runpen_store::Hash;

use crate::attribution::{Attribution, attribute};
use crate::edit::ChangeKind;
use crate::runs::{self, store_error};
use crate::timeline::Timeline;

/// More renames than any file has. It ends a walk that goes in a circle.
const MAX_RENAMES: usize = 100;

pub enum LineOrigin {
    /// The change that wrote the line. The file may have had another name then.
    Written(Box<Attribution>),
    /// No recorded change wrote the line.
    NoRun,
    /// A run changed the file, but no checkpoint has its lines.
    NotCovered,
}

/// Finds what wrote the line at `index` of `text`, which is what the file at `path` holds today.
/// The other arguments are as for [`attribute`].
pub fn attribute_line(
    machine: &Machine,
    project: &Path,
    path: &Path,
    related: &[String],
    mut text: Vec<u8>,
    mut index: usize,
) -> Result<LineOrigin, Error> {
    // The oldest is first, so that the next to look at can be popped.
    let changes_of = |path: &Path| {
        let mut changes = attribute(machine, project, path, related)?;
        changes.reverse();
        Ok::<_, Error>(changes)
    };
    let mut changes = changes_of(path)?;
    let is_covered = changes.iter().all(|change| change.change.is_some());
    let mut reader = Reader { machine, run: None };
    let mut renames = 0;
    while let Some(change) = changes.pop() {
        let [mut before, after] = contents_of(&change);
        // A change whose result lacks the line was undone, is on another branch, or came before it.
        let Some(after) = after else { continue };
        let new_text = reader.read(&change.run, after)?;
        let Some(new_index) = follow_line(&new_text, &text, index) else { continue };

        // A command such as `git stash pop` only puts back a version that the file has had.
        let replaced_it = |older: &Attribution| contents_of(older)[0] == Some(after);
        if let Some(position) = changes.iter().rposition(replaced_it) {
            changes.truncate(position);
            (text, index) = (new_text, new_index);
            continue;
        }
        if before.is_none() {
            let old_path = match &change.rename {
                Some(rename) => Some(rename.from.clone()),
                None => reader.refilled_source_of(&change, after)?,
            };
            if let Some(old_path) = old_path.filter(|_| renames < MAX_RENAMES) {
                renames += 1;
                changes = changes_of(&project.join(old_path))?;
            }
            let gave_it_up = |older: &Attribution| {
                (&older.run, older.step) == (&change.run, change.step)
                    && (older.kind == ChangeKind::Deleted || contents_of(older)[0] == Some(after))
            };
            if let Some(position) = changes.iter().rposition(gave_it_up) {
                before = contents_of(&changes[position])[0];
                changes.truncate(position);
            }
        }
        text =
            before.map(|before| reader.read(&change.run, before)).transpose()?.unwrap_or_default();
        match follow_line(&text, &new_text, new_index) {
            Some(old_index) => index = old_index,
            None => return Ok(LineOrigin::Written(change.into())),
        }
    }
    Ok(if is_covered { LineOrigin::NoRun } else { LineOrigin::NotCovered })
}

/// The file's content before the change, and after it.
fn contents_of(attribution: &Attribution) -> [Option<Hash>; 2] {
    let Some(change) = &attribution.change else { return [None; 2] };
    [&change.before, &change.after].map(|node| match node {
        Some(Node::File { content, .. }) => Some(*content),
        _ => None,
    })
}

/// Has one run open at a time. A run that was killed has content that only it knows of.
struct Reader<'a> {
    machine: &'a Machine,
    run: Option<Timeline>,
}

impl Reader<'_> {
    fn open(&mut self, id: &str) -> Result<&Timeline, Error> {
        let open = self.run.take().filter(|run| run.id() == id);
        Ok(self.run.insert(open.map_or_else(|| runs::open(self.machine, id), Ok)?))
    }

    fn read(&mut self, id: &str, content: Hash) -> Result<Vec<u8>, Error> {
        self.open(id)?.record.objects.get(content).map_err(store_error)
    }

    /// The file that had just this `content` before the step of `addition`, and got another from the
    /// same cause, as when a move leaves a stub or a link behind.
    fn refilled_source_of(
        &mut self,
        addition: &Attribution,
        content: Hash,
    ) -> Result<Option<PathBuf>, Error> {
        let run = self.open(&addition.run)?;
        let history = run.history().map_err(store_error)?;
        let edits = history.iter().filter(|edit| edit.step == addition.step);
        let added = edits.clone().find(|edit| run.path_of(edit) == Path::new(&addition.path));
        let edits = edits.filter(|edit| added.is_some_and(|added| added.cause == edit.cause));
        let source = run.net_changes(edits).into_iter().find(|change| {
            change.after.is_some()
                && matches!(change.before, Some(Node::File { content: old, .. }) if old == content)
        });
        Ok(source.map(|change| change.path))
    }
}
