//! `runpen diff`: prints changed files as patches, as counts of lines, or as JSON.

use std::io::IsTerminal;
use std::path::Path;

use runpen_branch::Branch;
use runpen_host::{Error, Machine, counted};
use runpen_store::Exit;
use runpen_timeline::{Diff, Timeline, runs, runs_of_session};
use serde_json::json;

use super::undo::reading_context;
use crate::output::{BOLD, CYAN, GREEN, RED, Stderr, one_line, safe};
use crate::report::saved_line;
use crate::{args, output};

pub fn diff(machine: &Machine, project: &Path, args: &args::DiffArgs) -> Result<Exit, Error> {
    let run = runs::find(machine, project, &args.run)?;
    let is_whole = args.other.is_none() && args.step.is_none();
    if args.session {
        let session = runs_of_session(machine, run)?;
        print(&session[session.len() - 1], Diff::of_runs(machine, &session)?, args)
    } else if let Some(branch) =
        Branch::find(&machine.state, project, &args.run).filter(|_| is_whole)
    {
        let work = runpen_undo::branch::changes(&reading_context(machine), &branch)?;
        print(&run, Diff::of_changes(work.changes.clone(), &work.objects), args)
    } else if let Some(other) = &args.other {
        print(&run, Diff::between(&run, &runs::find(machine, project, other)?, &Stderr)?, args)
    } else {
        print(&run, Diff::of_run(machine, &run, args.step, &Stderr)?, args)
    }
}

/// `run` is the newest of those whose changes `diff` has.
fn print(run: &Timeline, mut diff: Diff<'_>, args: &args::DiffArgs) -> Result<Exit, Error> {
    if args.json {
        print_json(run, &diff, args)?;
        return Ok(Exit::SUCCESS);
    }
    let uncovered = saved_line(run).filter(|_| args.other.is_none() && args.step.is_none());
    if args.stat {
        print_stat(&diff)?;
    } else if !diff.files.is_empty() {
        diff.put_deletions_first();
        print_patches(&diff)?;
    } else if run.launch.switches.no_fs {
        output::note("the run recorded no files, as `--no-fs` asks");
    } else if uncovered.is_none() {
        output::note("no file was changed");
    }
    if let Some(line) = uncovered {
        output::note(&line);
    }
    if diff.outside_files > 0 {
        output::note(&format!(
            "left out: {} changed from outside the run, which `runpen show` names",
            counted(diff.outside_files, "file")
        ));
    }
    Ok(Exit::SUCCESS)
}

fn print_json(run: &Timeline, diff: &Diff<'_>, args: &args::DiffArgs) -> Result<(), Error> {
    let mut files = Vec::new();
    for file in &diff.files {
        let patch = diff.patch(file)?;
        let [added, removed] = patch.counts.unwrap_or_default();
        files.push(json!({
            "path": file.change.path.to_string_lossy(),
            "kind": file.kind,
            "binary": patch.counts.is_none(),
            "added": added,
            "removed": removed,
            "patch": (!args.stat).then(|| String::from_utf8_lossy(&patch.text)),
        }));
    }
    output::print_json(&json!({"run": run.id(), "files": files}))
}

fn print_stat(diff: &Diff<'_>) -> Result<(), Error> {
    let mut total_added = 0;
    let mut total_removed = 0;
    for file in &diff.files {
        let counts = match diff.patch(file)?.counts {
            Some([added, removed]) => {
                total_added += added;
                total_removed += removed;
                let added = format!("+{added}");
                let removed = format!("-{removed}");
                format!("{GREEN}{added:>6}{GREEN:#} {RED}{removed:>6}{RED:#}")
            }
            None => format!("{:>13}", "binary"),
        };
        let path = one_line(&file.change.path.to_string_lossy(), usize::MAX);
        output::print(&format!("{counts}  {path}\n"))?;
    }
    output::print(&format!(
        "{} changed, {} added and {total_removed} removed\n",
        counted(diff.files.len(), "file"),
        counted(total_added, "line"),
    ))
}

/// A terminal gets patches to read, and a pipe gets patches for `git apply`.
fn print_patches(diff: &Diff<'_>) -> Result<(), Error> {
    let is_terminal = std::io::stdout().is_terminal();
    let mut in_added_folders = 0;
    for file in &diff.files {
        let patch = diff.patch(file)?;
        if is_terminal {
            output::print(&highlighted(&String::from_utf8_lossy(&patch.text)))?;
        } else if file.change.path.is_absolute() {
            in_added_folders += 1;
        } else {
            output::print_bytes(&patch.text)?;
        }
    }
    if in_added_folders > 0 {
        output::note(&format!(
            "left out, since `git apply` would refuse them: {} in added folders; `--json` has them",
            counted(in_added_folders, "file")
        ));
    }
    Ok(())
}

/// One file's patch in colour, safe for a terminal, and without binary data.
fn highlighted(patch: &str) -> String {
    let patch = match patch.split_once("\nGIT binary patch\n") {
        Some((header, _)) => format!("{header}\n(a binary file)\n"),
        None => patch.into(),
    };
    let highlight_line = |line: &str| {
        let style = [("diff ", BOLD), ("+", GREEN), ("-", RED), ("@@", CYAN)]
            .into_iter()
            .find_map(|(prefix, style)| line.starts_with(prefix).then_some(style))
            .unwrap_or_default();
        format!("{style}{}{style:#}\n", safe(line))
    };
    patch.lines().map(highlight_line).collect()
}
