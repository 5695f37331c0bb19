//! `runpen diff`: prints changed files as patches, as counts of lines, or as JSON.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use runpen_branch::Branch;
use runpen_host::{Error, Machine, counted};
use runpen_store::{Exit, Store, is_run_id};
use runpen_timeline::{Diff, Timeline, runs, runs_of_session};
use serde_json::json;

use super::undo::reading_context;
use crate::args::DiffArgs;
use crate::output::{GREEN, RED, Stderr, one_line};
use crate::report::excerpts::highlighted;
use crate::report::saved_line;
use crate::{output, pager};

/// What the user has asked for, with the words sorted into runs and paths.
struct Request<'a> {
    project: &'a Path,
    cwd: &'a Path,
    run: &'a str,
    other_run: Option<&'a str>,
    /// The words that name no run, and so must name files.
    guessed_paths: &'a [PathBuf],
    args: &'a DiffArgs,
}

/// What is left to print once the runs are closed.
#[derive(Default)]
struct Printout {
    text: String,
    notes: Vec<String>,
}

pub fn diff(machine: &Machine, project: &Path, cwd: &Path, args: &DiffArgs) -> Result<Exit, Error> {
    let Printout { text, notes } = Request::new(machine, project, cwd, args)?.answer(machine)?;
    pager::print(machine, project, &text)?;
    for note in notes {
        output::note(&note);
    }
    Ok(Exit::SUCCESS)
}

impl<'a> Request<'a> {
    /// Each of the first two words names a run if it is `last`, a branch's name or a whole id, or is the
    /// start of an id and no file's name.
    fn new(
        machine: &Machine,
        project: &'a Path,
        cwd: &'a Path,
        args: &'a DiffArgs,
    ) -> Result<Self, Error> {
        let stored =
            if args.words.is_empty() { Vec::new() } else { Store::open(&machine.store)?.runs()? };
        let names_run = |word: &&str| {
            let mut runs = stored.iter().map(|(run, _)| run);
            let is_path = cwd.join(word).symlink_metadata().is_ok();
            *word == "last"
                || is_run_id(word) && !is_path
                || runs.any(|run| {
                    run.id == *word
                        || run.id.starts_with(word) && !is_path
                        || run.branch.as_deref() == Some(word) && run.project.path() == project
                })
        };
        let named: Vec<_> =
            args.words.iter().take(2).map_while(|word| word.to_str().filter(names_run)).collect();
        let other_run = named.get(1).copied();
        if other_run.is_some() && (args.step.is_some() || args.session) {
            return Err(Error::usage("`--step` and `--session` are for one run")
                .hint("leave out the second"));
        }
        let run = named.first().copied().unwrap_or("last");
        Ok(Self { project, cwd, run, other_run, guessed_paths: &args.words[named.len()..], args })
    }

    fn answer(&self, machine: &Machine) -> Result<Printout, Error> {
        let run = runs::find(machine, self.project, self.run)?;
        let branch = Branch::find(&machine.state, self.project, self.run);
        if self.args.session {
            let session = runs_of_session(machine, run)?;
            self.show(&session[session.len() - 1], Diff::of_runs(machine, &session)?)
        } else if let Some(other) = self.other_run {
            let other = runs::find(machine, self.project, other)?;
            self.show(&run, Diff::between(&run, &other, &Stderr)?)
        } else if let Some(branch) = branch.filter(|_| self.args.step.is_none()) {
            let work = runpen_undo::branch::changes(&reading_context(machine), &branch)?;
            self.show(&run, Diff::of_changes(work.changes.clone(), &work.objects))
        } else {
            self.show(&run, Diff::of_run(machine, &run, self.args.step, &Stderr)?)
        }
    }

    /// `run` is the newest of those whose changes `diff` has.
    fn show(&self, run: &Timeline, mut diff: Diff<'_>) -> Result<Printout, Error> {
        let args = self.args;
        let mut printout = Printout::default();
        let renames = if args.json && !args.no_renames { diff.renames()? } else { Vec::new() };
        if !args.json && !args.no_renames {
            diff.join_renames()?;
        }
        let has_paths = self.keep_named_paths(run, &mut diff)?;
        if args.json {
            print_json(run, &diff, &renames, args)?;
            return Ok(printout);
        }
        let is_whole = self.other_run.is_none() && args.step.is_none() && !has_paths;
        let uncovered = saved_line(run).filter(|_| is_whole);
        if args.stat {
            printout.text = stat(&diff)?;
        } else if !diff.files.is_empty() {
            diff.put_deletions_first();
            print_patches(&diff, &mut printout)?;
        } else if run.launch.switches.no_fs {
            printout.notes.push("the run recorded no files, as `--no-fs` asks".into());
        } else if has_paths {
            printout.notes.push("no file that checkpoints cover was changed there".into());
        } else if uncovered.is_none() {
            printout.notes.push("no file was changed".into());
        }
        printout.notes.extend(uncovered);
        if !diff.outside_files.is_empty() {
            printout.notes.push(format!(
                "left out: {} changed from outside the run, which `runpen show` names",
                counted(diff.outside_files.len(), "file")
            ));
        }
        Ok(printout)
    }

    /// Returns whether the user has named any path.
    fn keep_named_paths(&self, run: &Timeline, diff: &mut Diff<'_>) -> Result<bool, Error> {
        let absolute = |typed: &PathBuf| runpen_files::absolute_path(self.cwd, typed);
        // A run of another worktree has its files in the same places.
        let is_below = |file: &Path, named: &Path| {
            [self.project, run.project()]
                .iter()
                .any(|project| project.join(file).starts_with(named))
        };
        for typed in self.guessed_paths {
            let named = absolute(typed);
            let mut files =
                diff.files.iter().chain(&diff.outside_files).flat_map(|file| file.paths());
            if named.symlink_metadata().is_err() && !files.any(|file| is_below(file, &named)) {
                return Err(Error::not_found(format!(
                    "there is no run `{}`, and no such file",
                    typed.display()
                ))
                .hint("runpen list --all"));
            }
        }
        let named: Vec<_> =
            self.guessed_paths.iter().chain(&self.args.paths).map(absolute).collect();
        if !named.is_empty() {
            diff.keep_paths(|file| named.iter().any(|named| is_below(file, named)));
        }
        Ok(!named.is_empty())
    }
}

/// A renamed file is a deleted one and an added one here, each of which names the other.
fn print_json(
    run: &Timeline,
    diff: &Diff<'_>,
    renames: &[runpen_checkpoint::Rename],
    args: &DiffArgs,
) -> Result<(), Error> {
    let old_paths: HashMap<_, _> =
        renames.iter().map(|rename| (&rename.to, &rename.from)).collect();
    let new_paths: HashMap<_, _> =
        renames.iter().map(|rename| (&rename.from, &rename.to)).collect();
    let mut files = Vec::new();
    for file in &diff.files {
        let path = &file.change.path;
        let patch = diff.patch(file)?;
        let [added, removed] = patch.counts.unwrap_or_default();
        files.push(json!({
            "path": path.to_string_lossy(),
            "kind": file.kind,
            "renamed_from": old_paths.get(path).map(|old| old.to_string_lossy()),
            "renamed_to": new_paths.get(path).map(|new| new.to_string_lossy()),
            "binary": patch.counts.is_none(),
            "added": added,
            "removed": removed,
            "patch": (!args.stat).then(|| String::from_utf8_lossy(&patch.text)),
        }));
    }
    output::print_json(&json!({"run": run.id(), "files": files}))
}

fn stat(diff: &Diff<'_>) -> Result<String, Error> {
    let mut text = String::new();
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
        let mut paths: Vec<_> =
            file.paths().map(|path| one_line(&path.to_string_lossy(), usize::MAX)).collect();
        paths.reverse();
        text += &format!("{counts}  {}\n", paths.join(" -> "));
    }
    let files = counted(diff.files.len(), "file");
    Ok(text
        + &format!(
            "{files} changed, {} added and {total_removed} removed\n",
            counted(total_added, "line")
        ))
}

/// A pipe gets patches for `git apply` at once. A terminal gets patches to read, in `printout`.
fn print_patches(diff: &Diff<'_>, printout: &mut Printout) -> Result<(), Error> {
    let is_terminal = std::io::stdout().is_terminal();
    let mut in_added_folders = 0;
    for file in &diff.files {
        let patch = diff.patch(file)?;
        if is_terminal {
            printout.text += &highlighted(&patch);
        } else if file.change.path.is_absolute() {
            in_added_folders += 1;
        } else {
            output::print_bytes(&patch.text)?;
        }
    }
    if in_added_folders > 0 {
        printout.notes.push(format!(
            "left out, since `git apply` would refuse them: {} in added folders; `--json` has them",
            counted(in_added_folders, "file")
        ));
    }
    Ok(())
}
