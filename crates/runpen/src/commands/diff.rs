//! `runpen diff`

use std::io::IsTerminal;

use runpen_run::{Error, Machine};
use runpen_snapshot::{Change, patch};
use runpen_store::Exit;
use runpen_timeline::{ChangeKind, Edit, Timeline};
use serde_json::json;

use super::SUCCESS;
use crate::args::Diff;
use crate::output::{self, BOLD, CYAN, GREEN, RED, counted, one_line, safe};
use crate::runs;

pub fn diff(
    machine: &Machine,
    run: &Timeline,
    other: Option<&Timeline>,
    args: &Diff,
) -> Result<Exit, Error> {
    args.step.map(|step| runs::check_step(run, step)).transpose()?;
    if run.run.status == runpen_store::Status::Interrupted {
        output::warning(
            "the record was cut off, so what changed last may be missing; `runpen undo --dry-run` looks for it",
        );
    }
    let history = if other.is_some() { Vec::new() } else { runs::history(machine, run)? };
    let edits = history.iter().filter(|it| args.step.is_none_or(|step| it.step == step));
    let (outside, own): (Vec<&Edit>, Vec<_>) = edits.partition(|it| it.cause.is_outside());
    let changes =
        other.map_or_else(|| Ok(run.net_changes(own.into_iter())), |it| between(run, it))?;
    let mut changes: Vec<_> =
        changes.into_iter().filter_map(|it| Some((ChangeKind::of(&it)?, it))).collect();
    // A file must go before a folder can take its name, and the other way round.
    changes.sort_by_key(|(kind, _)| *kind != ChangeKind::Deleted && !args.stat && !args.json);
    let (mut files, mut totals, mut elsewhere) = (Vec::new(), [0, 0], 0);
    for (kind, change) in &changes {
        let (patch, path) = (patch(&run.run.objects, change)?, change.path.to_string_lossy());
        let [added, removed] = patch.counts.unwrap_or_default();
        totals = [totals[0] + added, totals[1] + removed];
        if args.json {
            let text = (!args.stat).then(|| String::from_utf8_lossy(&patch.text));
            files.push(json!({"path": path, "kind": kind, "binary": patch.counts.is_none(), "added": added, "removed": removed, "patch": text}));
        } else if args.stat {
            let counts = patch.counts.map_or(format!("{:>13}", "binary"), |_| {
                format!(
                    "{GREEN}{:>6}{GREEN:#} {RED}{:>6}{RED:#}",
                    format!("+{added}"),
                    format!("-{removed}")
                )
            });
            output::print(&format!("{counts}  {}\n", one_line(&path, usize::MAX)))?;
        } else if std::io::stdout().is_terminal() {
            output::print(&for_reading(&String::from_utf8_lossy(&patch.text)))?;
        } else if change.path.is_absolute() {
            elsewhere += 1;
        } else {
            output::print_bytes(&patch.text)?;
        }
    }
    if args.json {
        return output::print_json(&json!({"run": run.run.summary.id, "files": files}))
            .map(|()| SUCCESS);
    } else if args.stat {
        output::print(&format!(
            "{} changed, {} added and {} removed\n",
            counted(changes.len(), "file"),
            counted(totals[0], "line"),
            totals[1]
        ))?;
    } else if changes.is_empty() {
        output::note(if run.launch.switches.no_fs {
            "the run recorded no files, as `--no-fs` asks"
        } else {
            "no file was changed"
        });
    }
    if elsewhere > 0 {
        output::note(&format!(
            "left out, since `git apply` would refuse them: {} in added folders; `--json` has them",
            counted(elsewhere, "file")
        ));
    }
    let outside = run.net_changes(outside.into_iter()).iter().filter_map(ChangeKind::of).count();
    if outside > 0 {
        output::note(&format!(
            "left out: {} changed from outside the run, which `runpen show` names",
            counted(outside, "file")
        ));
    }
    Ok(SUCCESS)
}

/// What leads from one run's project at its end to the other's.
fn between(first: &Timeline, second: &Timeline) -> Result<Vec<Change>, Error> {
    let [a, b] = [first, second].map(|run| {
        let tree = run.checkpoints.last().and_then(|it| it.trees.first());
        tree.copied()
            .ok_or_else(|| Error::new(format!("run {} recorded no files", run.run.summary.id)))
    });
    Ok(runpen_snapshot::diff(&first.run.objects, a?, b?)?)
}

fn for_reading(patch: &str) -> String {
    let patch = patch
        .split_once("\nGIT binary patch\n")
        .map_or(patch.into(), |(head, _)| format!("{head}\n(a binary file)\n"));
    let line = |line: &str| {
        let style = [("diff ", BOLD), ("+", GREEN), ("-", RED), ("@@", CYAN)]
            .iter()
            .find(|it| line.starts_with(it.0))
            .map(|it| it.1)
            .unwrap_or_default();
        format!("{style}{}{style:#}\n", safe(line))
    };
    patch.lines().map(line).collect()
}
