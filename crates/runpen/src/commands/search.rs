//! `runpen search`: prints each line of the runs that has a text.

use std::fmt::Write;
use std::io::IsTerminal;
use std::path::Path;

use runpen_host::{Error, Machine, counted};
use runpen_report::list_runs;
use runpen_search::{Hit, Kind, Query, RunHits};
use runpen_store::Exit;
use serde::Serialize;

use crate::args::SearchArgs;
use crate::output::{BOLD, DIM, RED, Stderr, local_time};
use crate::report::run_title;
use crate::{output, pager};

/// Scripts rely on these keys.
#[derive(Serialize)]
struct HitJson<'a> {
    run: &'a str,
    step: u32,
    kind: Kind,
    text: &'a str,
}

pub fn search(machine: &Machine, project: &Path, args: &SearchArgs) -> Result<Exit, Error> {
    let query = Query::new(&args.words.join(" "))?;
    let own_project = (!args.all).then_some(project);
    let list = list_runs(machine, own_project)?;
    let found = runpen_search::search(machine, &list.runs, &query, &Stderr);
    if args.json {
        let hits = found.iter().flat_map(|RunHits { run, hits }| {
            hits.iter().map(|hit| HitJson {
                run: &run.id,
                step: hit.step,
                kind: hit.kind,
                text: &hit.text,
            })
        });
        output::print_json(&Vec::from_iter(hits))?;
    } else if found.is_empty() {
        let others = match list.in_other_projects {
            0 => String::new(),
            count => format!("; `--all` also searches {} of other projects", counted(count, "run")),
        };
        output::note(&format!("not found in {}{others}", counted(list.runs.len(), "run")));
    } else if std::io::stdout().is_terminal() {
        let groups: Vec<_> = found.iter().map(|run| under_heading(run, own_project)).collect();
        pager::print(machine, project, &groups.join("\n"))?;
    } else {
        output::print_bytes(plain_lines(&found).as_bytes())?;
    }
    // Freeing the hits would only delay the exit.
    std::mem::forget(found);
    Ok(Exit::SUCCESS)
}

/// A run's hits for a person, below the run's id and title.
fn under_heading(RunHits { run, hits }: &RunHits<'_>, own_project: Option<&Path>) -> String {
    let title = run_title(run, own_project);
    let mut lines =
        format!("{BOLD}{}{BOLD:#}  {DIM}{}{DIM:#}  {title}\n", run.id, local_time(run.started_us));
    let width = hits.last().map_or(0, |hit| hit.step.to_string().len());
    for Hit { step, kind, text, matched } in hits {
        let [before, found, after] =
            [&text[..matched.start], &text[matched.clone()], &text[matched.end..]];
        let kind = kind.word();
        let _ = writeln!(
            lines,
            "  {DIM}step {step:<width$}  {kind:9}{DIM:#} {before}{RED}{found}{RED:#}{after}"
        );
    }
    lines
}

/// The hits for a pipe, where each line must stand alone.
fn plain_lines(found: &[RunHits<'_>]) -> String {
    let mut lines = String::new();
    for RunHits { run, hits } in found {
        for hit in hits {
            lines.extend([&run.id, "  step "]);
            let _ = write!(lines, "{}", hit.step);
            lines.extend(["  ", hit.kind.word(), "  ", &hit.text, "\n"]);
        }
    }
    lines
}
