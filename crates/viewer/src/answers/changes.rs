//! The files that a run or one of its steps changed, and the commits that it made.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;

use rayon::prelude::*;
use runpen_checkpoint::Reason;
use runpen_host::quoted;
use runpen_store::Uncovered;
use runpen_timeline::{Diff, Edit, FileDiff};

use super::file_change::{Side, file_change};
use crate::api::{BranchCommits, Changes, FileChange};
use crate::run_view::{Audience, RunView};
use crate::text::diff::near_changes;

/// A server's answer has about this many lines of diffs. The page asks for the other files one by one.
const MAX_LINES: usize = 5000;

#[derive(Clone, Copy)]
pub enum Scope {
    Run,
    Row(u32),
}

pub fn changes(view: &RunView) -> io::Result<Changes> {
    let run = &view.run;
    let [files, outside_files] = changed_files(view, Scope::Run);
    let moves = run.branch_moves(&view.history)?.into_iter().map(|moved| BranchCommits {
        branch: moved.branch,
        commits: moved
            .commits
            .into_iter()
            .map(|commit| (commit.id.chars().take(8).collect(), commit.subject))
            .collect(),
    });
    let verb = if view.can_undo() { "undo" } else { "apply" };
    Ok(Changes {
        files,
        outside_files,
        without_diff: without_diff(view)?,
        commits: moves.collect(),
        next_line: view.can_write_project().then(|| format!("runpen {verb} {}", run.id())),
    })
}

fn without_diff(view: &RunView) -> io::Result<Vec<(String, String)>> {
    let mut paths = Vec::new();
    // An exported page's checkpoints have only the paths that changed.
    if view.audience == Audience::Reader {
        let withheld =
            view.run.left_out()?.into_iter().filter(|(_, reason)| *reason == Reason::Withheld);
        paths.extend(withheld.map(|(path, reason)| (path, reason.describe())));
    }
    let uncovered = view
        .run
        .uncovered_writes(0)
        .into_iter()
        .filter(|(content, _)| *content != Uncovered::Cache);
    paths.extend(uncovered.map(|(_, path)| (path, "left out of the checkpoints")));
    Ok(paths
        .into_iter()
        .map(|(path, reason)| (path.to_string_lossy().into(), reason.into()))
        .collect())
}

/// The run's own changes, and those from outside.
pub fn changed_files(view: &RunView, scope: Scope) -> [Vec<FileChange>; 2] {
    let room = if view.audience == Audience::Owner { MAX_LINES } else { usize::MAX };
    changed_files_within(view, scope, room)
}

/// Like [`changed_files`]. A file whose diff does not fit into `room` lines gets none.
pub fn changed_files_within(view: &RunView, scope: Scope, mut room: usize) -> [Vec<FileChange>; 2] {
    let edits = ScopedEdits::new(view, scope);
    [Side::Run, Side::Outside].map(|side| {
        let with_context = |file| {
            let mut change = edits.change_of(file, side);
            change.lines = change.lines.map(near_changes);
            change
        };
        let mut changes: Vec<_> =
            edits.files(side).par_iter().with_min_len(4).map(with_context).collect();
        for change in &mut changes {
            match room.checked_sub(change.lines.as_ref().map_or(0, Vec::len)) {
                Some(left) => room = left,
                None => change.lines = None,
            }
        }
        changes
    })
}

/// The change that [`FileChange::whole`] points to, with every line of the file.
pub fn whole_file(view: &RunView, query: &HashMap<String, String>) -> Option<FileChange> {
    let scope = match query.get("row") {
        Some(row) => Scope::Row(row.parse().ok()?),
        None => Scope::Run,
    };
    let side = if query.contains_key("outside") { Side::Outside } else { Side::Run };
    let path = query.get("path")?;
    let edits = ScopedEdits::new(view, scope);
    let file = edits.files(side).iter().find(|file| file.change.path.to_string_lossy() == *path)?;
    Some(edits.change_of(file, side))
}

struct ScopedEdits<'a> {
    view: &'a RunView,
    scope: Scope,
    diff: Diff<'a>,
    by_path: HashMap<PathBuf, Vec<&'a Edit>>,
}

impl<'a> ScopedEdits<'a> {
    fn new(view: &'a RunView, scope: Scope) -> Self {
        let edits = match scope {
            Scope::Run => &view.history[..],
            Scope::Row(row) => view.edits_of(row),
        };
        let mut by_path = HashMap::<_, Vec<_>>::new();
        for edit in edits.iter().filter(|edit| !edit.is_in_git_dir) {
            by_path.entry(view.run.path_of(edit)).or_default().push(edit);
        }
        Self { view, scope, diff: Diff::with_renames(&view.run, edits), by_path }
    }

    fn files(&self, side: Side) -> &[FileDiff] {
        match side {
            Side::Run => &self.diff.files,
            Side::Outside => &self.diff.outside_files,
        }
    }

    fn change_of(&self, file: &FileDiff, side: Side) -> FileChange {
        let view = self.view;
        let mut edits: Vec<_> =
            file.paths().filter_map(|path| self.by_path.get(path)).flatten().copied().collect();
        edits.sort_by_key(|edit| edit.checkpoint);
        let mut change = file_change(&view.run.record.objects, file, &edits, side);
        if view.audience == Audience::Owner {
            change.whole = Some(self.address_of_whole(&change.text, side));
        }
        if view.can_undo() && side == Side::Run && matches!(self.scope, Scope::Run) {
            let paths: Vec<_> = file.paths().map(quoted).collect();
            let has_dash =
                file.paths().any(|path| path.as_os_str().as_encoded_bytes().starts_with(b"-"));
            let separator = if has_dash { "-- " } else { "" };
            change.undo_line =
                Some(format!("runpen undo {} {separator}{}", view.run.id(), paths.join(" ")));
        }
        change
    }

    fn address_of_whole(&self, path: &str, side: Side) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.append_pair("path", path);
        if let Scope::Row(row) = self.scope {
            query.append_pair("row", &row.to_string());
        }
        if side == Side::Outside {
            query.append_key_only("outside");
        }
        format!("runs/{}/file?{}", self.view.run.id(), query.finish())
    }
}
