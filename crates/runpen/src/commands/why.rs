//! `runpen why`: prints how each recorded change to a file came about, or the one that wrote a line.

use std::collections::HashSet;
use std::hash::Hash;
use std::path::Path;

use runpen_host::{Error, Machine, counted, quoted};
use runpen_store::{Exit, Summary};
use runpen_timeline::{Attribution, Author, ChangeKind, LineOrigin, attribute_line};
use serde_json::{Value, json};

use crate::args::WhyArgs;
use crate::output::{BOLD, CYAN, DIM, YELLOW, local_time, one_line, timestamp};
use crate::report::{kind_word, rename_text};
use crate::{output, pager};

const MAX_WIDTH: usize = 200;

pub fn why(machine: &Machine, project: &Path, cwd: &Path, args: &WhyArgs) -> Result<Exit, Error> {
    let (typed, line) = split_line_number(cwd, &args.path);
    let mut path = runpen_files::absolute_path(cwd, typed);
    if line.is_some() {
        // A link has no lines of its own.
        path = runpen_files::canonical(&path).unwrap_or(path);
    }
    let related = RelatedRuns::of(machine, project)?;
    let mut attributions = runpen_timeline::attribute(machine, project, &path, &related.all)?;
    let mut wrote_line = false;
    let mut doubt = None;
    if let Some(number) = line {
        let place = format!("line {number} of {}", quoted(typed));
        let text = read_lines(&path, typed, number)?;
        let origin = line_origin(machine, project, &path, &related, &text, number - 1)?;
        if let LineOrigin::Written(author) = &origin {
            doubt = doubt_about(machine, project, &author.run, &related)?;
        }
        match origin {
            LineOrigin::Written(author) if args.json => {
                attributions.retain(|other| *other != *author);
                attributions.insert(0, *author);
                wrote_line = true;
            }
            LineOrigin::Written(author) => {
                let line =
                    String::from_utf8_lossy(&text).lines().nth(number - 1).map(str::to_owned);
                let line = one_line(
                    line.unwrap_or_default().trim_start_matches('\u{feff}').trim(),
                    MAX_WIDTH,
                );
                output::print(&format!(
                    "{DIM}{}:{DIM:#} {line}\n{}",
                    output::safe(&place),
                    to_text(&author)
                ))?;
                if let Some(doubt) = doubt {
                    output::note(&format!(
                        "{doubt}, so somebody else may have written the same line"
                    ));
                }
                return Ok(Exit::SUCCESS);
            }
            LineOrigin::NoRun => {
                let others = match attributions.len() {
                    0 => String::new(),
                    count => format!(
                        "; `runpen why {}` has {} to the file",
                        quoted(typed),
                        counted(count, "other change")
                    ),
                };
                output::note(&format!("no recorded run wrote {place}{others}"));
                attributions.clear();
            }
            LineOrigin::NotCovered => {
                output::note(&format!(
                    "no checkpoint has {place}, so these are the changes to the whole file"
                ));
            }
        }
    } else if attributions.is_empty() && !args.json {
        output::note(&format!("no recorded run of this project changed {}", quoted(typed)));
    }
    if args.json {
        let mut report: Value = attributions.iter().map(to_json).collect();
        if wrote_line {
            report[0]["line"] = json!(line);
            report[0]["certain"] = json!(attributions[0].is_certain() && doubt.is_none());
        }
        output::print_json(&report)?;
    } else {
        pager::print(machine, project, &all_to_text(&attributions))?;
    }
    Ok(Exit::SUCCESS)
}

/// The runs whose changes may have come into the project from elsewhere: those of its branches and of other
/// worktrees, and the forks that were applied.
struct RelatedRuns {
    all: Vec<String>,
    /// Those that `apply` has brought in. The others may have come by git, or not at all.
    applied: Vec<String>,
}

impl RelatedRuns {
    fn of(machine: &Machine, project: &Path) -> Result<Self, Error> {
        let applied = runpen_undo::applied_forks(machine, project)?;
        let is_related = |run: &Summary| match run.parent {
            Some(_) => applied.contains(&run.id),
            None => !run.is_imported && (run.branch.is_some() || run.project.path() != project),
        };
        let listed = runpen_report::list_runs(machine, Some(project))?.runs;
        let related: Vec<_> =
            listed.iter().map(|(run, _)| run).filter(|run| is_related(run)).collect();
        // The apply of a branch is noted under one of its runs.
        let is_applied = |run: &&&Summary| {
            let mut applies = related.iter().filter(|other| applied.contains(&other.id));
            applies.any(|other| {
                other.id == run.id || run.branch.is_some() && other.branch == run.branch
            })
        };
        Ok(Self {
            all: related.iter().map(|run| run.id.clone()).collect(),
            applied: related.iter().filter(is_applied).map(|run| run.id.clone()).collect(),
        })
    }
}

/// Why the line that the run `id` wrote may not be the one that the project has now.
fn doubt_about(
    machine: &Machine,
    project: &Path,
    id: &str,
    related: &RelatedRuns,
) -> Result<Option<&'static str>, Error> {
    let has_run = |runs: &[String]| runs.iter().any(|run| run == id);
    if has_run(&related.all) && !has_run(&related.applied) {
        return Ok(Some("that run worked elsewhere and was not applied"));
    }
    let runs = runpen_report::list_runs(machine, Some(project))?.runs;
    let fate = runpen_undo::fates(machine, runs.iter().map(|(run, _)| run))?.remove(id);
    Ok(matches!(fate, Some(runpen_undo::Fate::Undone)).then_some("that run was undone"))
}

/// A branch that was never applied may have the very same line, so it counts only if no other run wrote it.
fn line_origin(
    machine: &Machine,
    project: &Path,
    path: &Path,
    related: &RelatedRuns,
    text: &[u8],
    index: usize,
) -> Result<LineOrigin, Error> {
    let among =
        |runs: &[String]| attribute_line(machine, project, path, runs, text.to_vec(), index);
    match among(&related.applied)? {
        LineOrigin::NoRun if related.all != related.applied => among(&related.all),
        origin => Ok(origin),
    }
}

/// Splits a place as editors and compilers write one, `src/main.rs:12:5`, unless a file has that very name.
/// Of a range such as `12-20` it takes the first line.
fn split_line_number<'a>(cwd: &Path, argument: &'a Path) -> (&'a Path, Option<usize>) {
    let text = argument
        .to_str()
        .filter(|_| cwd.join(argument).symlink_metadata().is_err())
        .unwrap_or_default();
    let numbers_start =
        text.trim_end_matches(|c: char| c.is_ascii_digit() || c == ':' || c == '-').len();
    // The file's own name may end with digits.
    let Some(colon) = text[numbers_start..].find(':') else { return (argument, None) };
    let (file, numbers) = text.split_at(numbers_start + colon);
    let line = numbers[1..].split([':', '-']).next().filter(|digits| !digits.is_empty());
    (Path::new(file), line.map(|digits| digits.parse().unwrap_or(usize::MAX)))
}

/// Reads a file that must have the line `number`. `typed` is its path as the user gave it.
fn read_lines(path: &Path, typed: &Path, number: usize) -> Result<Vec<u8>, Error> {
    let error = |problem: &str| {
        Error::not_found(format!("`{}` {problem}", typed.display()))
            .hint(format!("for all changes to it: `runpen why {}`", quoted(typed)))
    };
    if !path.is_file() {
        return Err(error("is no file now, so it has no lines"));
    }
    let text = std::fs::read(path).map_err(|cause| error("cannot be read").cause(cause))?;
    let count = text.split_inclusive(|byte| *byte == b'\n').count();
    if !(1..=count).contains(&number) {
        return Err(error(&format!("has {}, counted from 1", counted(count, "line"))));
    }
    Ok(text)
}

fn to_json(attribution: &Attribution) -> Value {
    json!({
        "run": attribution.run,
        "branch": attribution.branch,
        "time": timestamp(attribution.at_us).to_string(),
        "step": attribution.step,
        "path": attribution.path,
        "kind": attribution.kind,
        "rename": attribution.rename.as_ref().map(|rename| {
            json!({"from": rename.from.to_string_lossy(), "to": rename.to.to_string_lossy()})
        }),
        "by": attribution.author,
        "certain": attribution.is_certain(),
        "observed": attribution.is_observed,
        "commands": attribution.commands,
        "tools": attribution.tools,
        "prompt": attribution.prompt,
        "said": attribution.explanation,
    })
}

/// A rename within the folder that was asked about is told once, unless its halves have different causes.
fn all_to_text(attributions: &[Attribution]) -> String {
    fn rename_and_cause(change: &Attribution) -> Option<impl Eq + Hash> {
        let rename = change.rename.as_ref()?;
        Some((&rename.to, &change.run, change.step, &change.commands, &change.tools))
    }
    let additions = attributions.iter().filter(|change| change.kind == ChangeKind::Added);
    let added: HashSet<_> = additions.filter_map(rename_and_cause).collect();
    let told = attributions.iter().filter(|change| {
        change.kind != ChangeKind::Deleted
            || rename_and_cause(change).is_none_or(|key| !added.contains(&key))
    });
    Vec::from_iter(told.map(to_text)).join("\n")
}

fn to_text(attribution: &Attribution) -> String {
    let short = |text: &str| one_line(text, MAX_WIDTH);
    let path = short(&attribution.path);
    let branch =
        attribution.branch.as_ref().map(|name| format!(" on {}", short(name))).unwrap_or_default();
    let change = match &attribution.rename {
        Some(rename) => rename_text(rename, MAX_WIDTH),
        None => format!("{} {path}", kind_word(attribution.kind)),
    };
    let mut lines = vec![format!(
        "{change}  {DIM}run {}{branch}, step {}, {}{DIM:#}",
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

#[test]
fn a_place_is_a_file_and_a_line() {
    for (argument, file, line) in [
        ("src/a.rs", "src/a.rs", None),
        ("src/a.rs:12", "src/a.rs", Some(12)),
        ("page2:12:5:", "page2", Some(12)),
        ("a.rs:", "a.rs", None),
        ("a:b", "a:b", None),
    ] {
        assert_eq!(
            split_line_number("/nowhere".as_ref(), argument.as_ref()),
            (file.as_ref(), line)
        );
    }
}
