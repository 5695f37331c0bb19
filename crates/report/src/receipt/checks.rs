//! A run's last checks, and whether each ran on the files that the run ended with.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use runpen_checkpoint::{Node, Tree};
use runpen_store::{Exit, Moment, RootKind, Stream, Uncovered};
use runpen_timeline::{Command, Timeline};

use super::check_names::checks_in;

pub struct Check {
    pub command: String,
    /// `None` for the user's own check of a fork, which follows the last step.
    pub step: Option<u32>,
    /// `None` if it never ended.
    pub exit: Option<Exit>,
    /// Whether `exit` would show that a check has failed.
    pub decides_status: bool,
    /// The last line that it printed to each stream.
    pub last_lines: Vec<String>,
    pub files: FilesChecked,
}

/// How the files that a check ran on stand to those at the end of the run.
#[derive(Debug, PartialEq)]
pub enum FilesChecked {
    Final,
    /// These files or dependencies changed afterwards.
    ChangedLater(BTreeSet<PathBuf>),
    /// These changed while its command ran, be it before or after the check itself.
    ChangedMeanwhile(BTreeSet<PathBuf>),
    /// Its command was outside the project, where another version of the code may be.
    Elsewhere,
    /// The record lacks a checkpoint that it would take to tell.
    Unknown,
}

/// The last run of each different check, oldest first.
pub fn last_checks(run: &Timeline) -> io::Result<Vec<Check>> {
    let mut checks = Vec::new();
    if let Some((command, exit, output)) = run.fork_check() {
        checks.push(Check {
            command: command.into(),
            step: None,
            exit: Some(exit),
            decides_status: checks_in(command).is_none_or(|line| line.decides_status),
            last_lines: Vec::from_iter(last_line(&run.record.body(output)?)),
            files: FilesChecked::Final,
        });
    }
    let mut seen = HashSet::new();
    for command in run.commands.iter().rev() {
        let text = command.text.lossy();
        let Some(line) = checks_in(&text) else { continue };
        // One check in two folders is two checks, and a `cd` in the line chooses the folder too.
        let folder = command.end_cwd.as_ref().unwrap_or(&command.cwd);
        if !seen.insert((line.words, folder.path())) {
            continue;
        }
        let outputs = [run.output(command, Stream::Stdout)?, run.output(command, Stream::Stderr)?];
        checks.push(Check {
            command: text.into(),
            step: Some(run.step_of(command)),
            exit: command.exit,
            decides_status: line.decides_status,
            last_lines: outputs.iter().filter_map(|output| last_line(output)).collect(),
            files: files_checked(run, command)?,
        });
    }
    checks.reverse();
    Ok(checks)
}

/// A line that a terminal has put together from pieces is not quoted, since the redactor has never seen it.
fn last_line(output: &[u8]) -> Option<String> {
    let line = runpen_ansi::tail(output, 1).lines.pop()?.text().trim().to_owned();
    let has_line = |text: &[u8]| String::from_utf8_lossy(text).contains(&line);
    (has_line(output) || has_line(&runpen_secrets::plain_text(output))).then_some(line)
}

fn files_checked(run: &Timeline, command: &Command) -> io::Result<FilesChecked> {
    let script = runpen_shell::scan(&command.text.lossy());
    let changes = script.commands.iter().filter(|simple| simple.changes_directory());
    let named = changes
        .flat_map(|change| change.args())
        .filter(|folder| folder.starts_with(['/', '~', '$']));
    let mut folders = [&command.cwd]
        .into_iter()
        .chain(&command.end_cwd)
        .map(|folder| folder.path())
        .chain(named.map(Path::new));
    let project = run.launch.roots.first().map_or(run.project(), |root| root.path.path());
    if folders.any(|folder| !folder.starts_with(project)) {
        return Ok(FilesChecked::Elsewhere);
    }
    let index_of = |moment| {
        let mut checkpoints = run.checkpoints.iter();
        checkpoints
            .rposition(|checkpoint| checkpoint.moment == moment && !checkpoint.trees.is_empty())
    };
    let start = run.checkpoint_times.iter().rposition(|time| *time <= command.started_us);
    let (Some(start), Some(end), Some(last)) =
        (start, index_of(Moment::AfterCommand(command.number)), index_of(Moment::End))
    else {
        return Ok(FilesChecked::Unknown);
    };
    let mut later = differing_paths(run, end, last)?;
    let mut meanwhile = differing_paths(run, start, end)?;
    meanwhile.extend(rewritten_paths(run, start, end, last)?);
    for edit in run.uncovered_edits() {
        if edit.content == Uncovered::Saved && edit.checkpoint >= end {
            later.insert(edit.path);
        }
    }
    Ok(if !later.is_empty() {
        FilesChecked::ChangedLater(later)
    } else if !meanwhile.is_empty() {
        FilesChecked::ChangedMeanwhile(meanwhile)
    } else {
        FilesChecked::Final
    })
}

/// The files that differ between the checkpoints at two indexes, less git's own.
fn differing_paths(run: &Timeline, from: usize, to: usize) -> io::Result<BTreeSet<PathBuf>> {
    let trees = run.checkpoints[from].trees.iter().zip(&run.checkpoints[to].trees);
    let mut paths = BTreeSet::new();
    for (root, (before, after)) in run.launch.covered_roots().zip(trees) {
        if root.kind != RootKind::Git {
            let changes = runpen_checkpoint::diff(&run.record.objects, *before, *after)?;
            let files = changes.iter().filter(|change| change.files() != (false, false));
            paths.extend(files.map(|change| Timeline::shown_path(root, &change.path)));
        }
    }
    Ok(paths)
}

/// The files of the checkpoint `last` that the box wrote between the checkpoints `from` and `to`. In
/// `git stash; pytest; git stash pop` they end as they began.
fn rewritten_paths(
    run: &Timeline,
    from: usize,
    to: usize,
    last: usize,
) -> io::Result<Vec<PathBuf>> {
    let roots: Vec<_> = run.launch.covered_roots().zip(&run.checkpoints[last].trees).collect();
    let writes = run.observed_writes();
    let mut paths = Vec::new();
    for (index, path) in writes.iter().take(to).skip(from).flat_map(|written| written.keys()) {
        let Some((root, tree)) = roots.get(*index) else { continue };
        let is_gits = root.kind == RootKind::Git || runpen_checkpoint::is_in_git_dir(path);
        if !is_gits
            && matches!(Tree::find(&run.record.objects, **tree, path)?, Some(Node::File { .. }))
        {
            paths.push(Timeline::shown_path(root, path));
        }
    }
    Ok(paths)
}
