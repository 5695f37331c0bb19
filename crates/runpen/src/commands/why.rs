//! `runpen why`: prints how each recorded change to a file came about.

use std::path::Path;

use runpen_host::{Error, Machine, quoted};
use runpen_store::{Exit, Summary};
use runpen_timeline::{Attribution, Author};
use serde_json::{Value, json};

use crate::args::WhyArgs;
use crate::output;
use crate::output::{BOLD, CYAN, DIM, YELLOW, local_time, one_line, timestamp};
use crate::report::kind_word;

const MAX_WIDTH: usize = 200;

pub fn why(machine: &Machine, project: &Path, cwd: &Path, args: &WhyArgs) -> Result<Exit, Error> {
    let path = without_line_number(cwd, &args.path).unwrap_or(&args.path);
    let path = runpen_files::absolute_path(cwd, path);
    let attributions =
        runpen_timeline::attribute(machine, project, &path, &related_runs(machine, project)?)?;
    if args.json {
        output::print_json(&attributions.iter().map(to_json).collect::<serde_json::Value>())?;
        return Ok(Exit::SUCCESS);
    }
    if attributions.is_empty() {
        output::note(&format!("no recorded run of this project changed {}", quoted(&args.path)));
    }
    output::print(&attributions.iter().map(to_text).collect::<Vec<_>>().join("\n"))?;
    Ok(Exit::SUCCESS)
}

/// The runs whose changes may have come into the project from elsewhere: those of its branches and of other
/// worktrees, and the forks that were applied.
fn related_runs(machine: &Machine, project: &Path) -> Result<Vec<String>, Error> {
    let applied = runpen_undo::applied_forks(machine, project)?;
    let is_related = |run: &Summary| match run.parent {
        Some(_) => applied.contains(&run.id),
        None => !run.is_imported && (run.branch.is_some() || run.project.path() != project),
    };
    let runs =
        runpen_report::list_runs(machine, Some(project))?.runs.into_iter().map(|(run, _)| run);
    Ok(runs.filter(is_related).map(|run| run.id).collect())
}

/// The file, if `argument` is a place as editors and compilers write one: `src/main.rs:12:5`.
fn without_line_number<'a>(cwd: &Path, argument: &'a Path) -> Option<&'a Path> {
    let text = argument.to_str()?;
    let file = text.trim_end_matches(|c: char| c.is_ascii_digit() || c == ':');
    let is_place = text[file.len()..].starts_with(':')
        && !cwd.join(argument).exists()
        && cwd.join(file).is_file();
    is_place.then_some(Path::new(file))
}

fn to_json(attribution: &Attribution) -> Value {
    json!({
        "run": attribution.run,
        "branch": attribution.branch,
        "time": timestamp(attribution.at_us).to_string(),
        "step": attribution.step,
        "path": attribution.path,
        "kind": attribution.kind,
        "by": attribution.author,
        "certain": attribution.is_certain(),
        "observed": attribution.is_observed,
        "commands": attribution.commands,
        "tools": attribution.tools,
        "prompt": attribution.prompt,
        "said": attribution.explanation,
    })
}

fn to_text(attribution: &Attribution) -> String {
    let short = |text: &str| one_line(text, MAX_WIDTH);
    let path = short(&attribution.path);
    let branch =
        attribution.branch.as_ref().map(|name| format!(" on {}", short(name))).unwrap_or_default();
    let mut lines = vec![format!(
        "{} {path}  {DIM}run {}{branch}, step {}, {}{DIM:#}",
        kind_word(attribution.kind),
        attribution.run,
        attribution.step,
        local_time(attribution.at_us),
    )];
    if let Some(prompt) = &attribution.prompt {
        lines.push(format!("{CYAN}>{CYAN:#} {}", short(prompt)));
    }
    if let Some(explanation) = &attribution.explanation {
        lines.push(short(explanation));
    }
    if let Some(caveat) = caveat(attribution) {
        lines.push(format!("{YELLOW}{caveat}{YELLOW:#}"));
    }
    for command in &attribution.commands {
        lines.push(format!("{BOLD}${BOLD:#} {}", short(command)));
    }
    for tool in &attribution.tools {
        lines.push(format!("{CYAN}{}{CYAN:#} {path}", short(tool)));
    }
    lines.join("\n  ") + "\n"
}

/// `None` if one command or tool call surely made the change.
fn caveat(attribution: &Attribution) -> Option<&'static str> {
    Some(match attribution.author {
        Author::Run if attribution.is_certain() => return None,
        Author::Run if attribution.is_observed => "by each of these, which ran side by side:",
        Author::Program if attribution.is_observed => {
            "by the program itself, and by none of its commands"
        }
        Author::Run => "uncertain: by one of these, which ran side by side:",
        Author::Program => "by the program itself, or from outside while it ran",
        Author::Outside if attribution.is_certain() => "from outside the run",
        Author::Outside => "from outside the run, or else by what ran in the background:",
    })
}
