//! Prints what an undo, a redo or an apply did, and what it left.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use runpen_host::{Error, counted};
use runpen_store::Exit;
use runpen_undo::{Action, Disposition, RefMove, Report, SideEffect};
use serde_json::{Value, json};

use super::kind_word;
use crate::args::WriteFlags;
use crate::output;
use crate::output::{DIM, RED, YELLOW, hint_line, one_line};

const MAX_LISTED: usize = 40;
/// How many commits or runs one line names.
const MAX_NAMED: usize = 5;
const MAX_WIDTH: usize = 300;

/// Prints a report. The status is 1 if conflicts stopped the command, or if a failure or a gap in the
/// record keeps something from being written, or if conflict markers are left to resolve.
pub fn print_report(report: &Report, flags: &WriteFlags) -> Result<Exit, Error> {
    let is_stopped = report.disposition == Disposition::StoppedByConflicts;
    if !report.passed_over.is_empty() && !flags.json {
        let count = counted(report.passed_over.len(), "newer run");
        output::note(&format!(
            "passed over {count} that changed nothing: {}",
            first_few(&report.passed_over)
        ));
    }
    if flags.json {
        output::print_json(&to_json(report))?;
    } else if is_stopped {
        output::print_stderr(&conflicts_text(report));
    } else {
        output::print(&to_text(report))?;
        if report.can_be_taken_back() {
            output::note(&format!("to take this back: `runpen {}`", inverse_command(report)));
        }
    }
    Ok(Exit::Code(is_unfinished(report).into()))
}

/// Like [`print_report`], for the runs of a session. The JSON is an array.
pub fn print_reports(reports: &[Report], flags: &WriteFlags) -> Result<Exit, Error> {
    if flags.json {
        output::print_json(&Value::from_iter(reports.iter().map(to_json)))?;
    } else {
        for report in reports {
            print_report(report, flags)?;
        }
    }
    Ok(Exit::Code(reports.iter().any(is_unfinished).into()))
}

fn is_unfinished(report: &Report) -> bool {
    report.disposition == Disposition::StoppedByConflicts
        || report.has_failed()
        || !report.marked.is_empty()
}

fn to_json(report: &Report) -> Value {
    let changes: Vec<_> =
        report.files.iter().map(|(kind, path)| json!({"path": path, "kind": kind})).collect();
    json!({
        "run": report.run,
        "written": report.has_written(),
        "changes": changes,
        "branch": report.branch,
        "inferred": report.inferred,
        "merged": report.merged,
        "marked": report.marked,
        "advice": report.advice,
        "caches": report.caches,
        "git": report.git_files,
        "refs": report.refs,
        "conflicts": report.conflicts,
        "conflict_details": report.conflict_details,
        "passed_over": report.passed_over,
        "failed": report.has_failed(),
        "outside": report.outside,
        "not_undone": not_undone(report),
    })
}

fn conflicts_text(report: &Report) -> String {
    let title = format!(
        "{RED}error:{RED:#} nothing was written, since these have other changes too, such as your own:"
    );
    let with_detail = |path: &String| match report.conflict_details.get(path) {
        Some(detail) => format!("{path}: {detail}"),
        None => path.clone(),
    };
    let mut text =
        section(&title, shortened(&Vec::from_iter(report.conflicts.iter().map(with_detail))));
    text += &section(
        "With `--force`, these would move:",
        report.refs.iter().map(describe_move).collect(),
    );
    if report.has_overlapping_lines {
        text += &hint_line("to write both versions of the lines that overlap, add `--markers`");
    }
    text += &hint_line(&format!(
        "to overwrite them, add `--force`; they are saved first, and `runpen {}` brings them back",
        inverse_command(report)
    ));
    if let Some(alternative) = &report.alternative {
        text += &hint_line(alternative);
    }
    if report.action == Action::Undo {
        text +=
            &hint_line("or take back only some files, and leave git alone: `runpen undo PATH…`");
    }
    text
}

fn to_text(report: &Report) -> String {
    let not_done = if report.action == Action::Apply { "Not applied" } else { "Not taken back" };
    [
        changes_text(report),
        section("Changed from outside the run, and left alone:", shortened(&report.outside)),
        section(&format!("{YELLOW}{not_done}:{YELLOW:#}"), shortened(&not_undone(report))),
        remarks(report),
    ]
    .concat()
}

fn remarks(report: &Report) -> String {
    let mut text = String::new();
    for sentence in &report.advice {
        text += &hint_line(&one_line(sentence, 3 * MAX_WIDTH));
    }
    if !report.caches.is_empty() {
        let caches = one_line(&first_few(&report.caches), MAX_WIDTH);
        text += &format!("{DIM}Caches stay as the run left them: {caches}{DIM:#}\n");
    }
    if !report.inferred.is_empty() {
        text += &format!(
            "{DIM}Inferred: it changed while the run was at work, but no write journal saw by whom.{DIM:#}\n"
        );
    }
    text
}

/// A line for each file, but only one for all in a folder of dependencies.
fn file_lines(report: &Report) -> Vec<String> {
    let mut lines = Vec::new();
    let mut in_folders: BTreeMap<_, BTreeMap<_, usize>> = BTreeMap::new();
    for (kind, path) in &report.files {
        let mut folders = report.dependency_folders.iter();
        if let Some(folder) = folders.find(|folder| Path::new(path).starts_with(folder)) {
            *in_folders.entry(folder).or_default().entry(kind.word()).or_default() += 1;
        } else {
            let marks = [
                (&report.inferred, " (inferred)"),
                (&report.merged, " (merged)"),
                (&report.marked, " (with conflict markers)"),
            ];
            let mark: String = marks
                .iter()
                .filter(|(paths, _)| paths.contains(path))
                .map(|(_, mark)| *mark)
                .collect();
            lines.push(format!("{} {}{mark}", kind_word(*kind), one_line(path, MAX_WIDTH)));
        }
    }
    let folder_lines = in_folders.into_iter().map(|(folder, kinds)| {
        let counts =
            kinds.iter().map(|(kind, count)| format!("{} {kind}", counted(*count, "file")));
        format!("in {}: {}", one_line(folder, MAX_WIDTH), Vec::from_iter(counts).join(", "))
    });
    folder_lines.chain(lines).collect()
}

fn changes_text(report: &Report) -> String {
    let subject = match &report.branch {
        Some(name) if report.is_in_branch => format!("run {}, on the branch {name}", report.run),
        Some(name) if report.action == Action::Apply => format!("the branch {name}"),
        Some(name) => format!("the apply of the branch {name}"),
        None => format!("run {}", report.run),
    };
    let command = command_name(report.action);
    if report.path_count == 0 && !(report.skipped.is_empty() && report.failed.is_empty()) {
        return format!("Nothing was written for {subject}.\n");
    } else if report.path_count == 0 {
        return format!("There is nothing to {command} in {subject}.\n");
    }
    let title = match report.action {
        _ if report.disposition == Disposition::DryRun => {
            format!("`{command}` would do this, for {subject}:")
        }
        _ if report.has_failed() => format!("`{command}` did only this much, for {subject}:"),
        Action::Undo => format!("Took back {subject}:"),
        Action::Redo => format!("Took back the undo of {subject}:"),
        Action::Apply => format!("Brought in the result of {subject}:"),
    };
    let mut lines = file_lines(report);
    let path_of = |change: &RefMove| format!("{}/{}", change.repository, change.name);
    let moved: HashSet<_> = report.refs.iter().map(path_of).collect();
    let is_moved =
        |path: &&String| moved.contains(*path) || moved.contains(&format!(".git/{path}"));
    let others = report.git_files.iter().filter(|path| !is_moved(path));
    // Git comes first, or a long list of files would hide a commit that leaves its branch.
    let git_lines =
        report.refs.iter().map(describe_move).chain(others.map(|path| one_line(path, MAX_WIDTH)));
    lines.splice(..0, git_lines.map(|line| format!("{DIM}git:{DIM:#} {line}")));
    if lines.is_empty() {
        lines.push(format!("{}, none of them a file of yours", counted(report.path_count, "path")));
    }
    section(&title, lines)
}

/// Such as `main: 5f85616a -> 2c8cd3ac, drops "Fix the parser"`.
fn describe_move(change: &RefMove) -> String {
    let short_name = |name: &str| match name.strip_prefix("refs/tags/") {
        Some(tag) => format!("tag {tag}"),
        None => name.strip_prefix("refs/heads/").unwrap_or(name).to_owned(),
    };
    let short_value = |value: &String| match value.strip_prefix("ref: ") {
        Some(name) => short_name(name),
        None => value.chars().take(8).collect(),
    };
    let subjects = |verb: &str, subjects: &[String]| match subjects {
        [] => String::new(),
        _ => {
            let quoted = subjects.iter().map(|subject| format!("\"{}\"", one_line(subject, 72)));
            format!("{verb} {}", first_few(&Vec::from_iter(quoted)))
        }
    };
    let RefMove { repository, name, from, to, drops, adds } = change;
    let what = match [from, to].map(|value| value.as_ref().map(short_value)) {
        [Some(from), Some(to)] => {
            format!("{from} -> {to}{}{}", subjects(", drops", drops), subjects(", adds", adds))
        }
        [Some(from), None] => format!("deleted, was {from}{}", subjects("", drops)),
        [None, to] => format!("made, at {}{}", to.unwrap_or_default(), subjects("", adds)),
    };
    let place = if repository == ".git" { String::new() } else { format!(" in {repository}") };
    one_line(&format!("{}{place}: {what}", short_name(name)), 3 * MAX_WIDTH)
}

fn first_few(names: &[String]) -> String {
    match names.split_at_checked(MAX_NAMED) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// A line for each path and each side effect that stays as it is.
fn not_undone(report: &Report) -> Vec<String> {
    let paths = report.skipped.iter().chain(&report.failed);
    paths
        .map(|problem| format!("{}: {}", problem.path.display(), problem.reason))
        .chain(report.side_effects.iter().map(describe_side_effect))
        .collect()
}

fn describe_side_effect(effect: &SideEffect) -> String {
    match effect {
        SideEffect::PublishingCommand { text, step } => {
            format!("`{}`, at step {step}", one_line(text, 100))
        }
        SideEffect::NetworkRequests { address } => format!("whatever was sent to {address}"),
        SideEffect::McpCalls { server } => format!("whatever the MCP server `{server}` did"),
        SideEffect::UnconfinedCommands => {
            "whatever commands did on the network or, with no box, outside the project".into()
        }
    }
}

fn command_name(action: Action) -> &'static str {
    match action {
        Action::Undo => "undo",
        Action::Redo => "redo",
        Action::Apply => "apply",
    }
}

/// The command that takes back what was done.
fn inverse_command(report: &Report) -> String {
    match (report.action, &report.branch) {
        (Action::Apply, _) if report.is_in_branch => format!("undo {}", report.run),
        (Action::Apply, _) => "undo".into(),
        (Action::Undo | Action::Redo, Some(name)) if report.is_in_branch => format!("redo {name}"),
        (Action::Undo | Action::Redo, _) => "redo".into(),
    }
}

fn shortened(lines: &[String]) -> Vec<String> {
    lines.iter().map(|line| one_line(line, MAX_WIDTH)).collect()
}

/// A title above the first few of `lines`. Empty if there are no lines.
fn section(title: &str, lines: Vec<String>) -> String {
    if lines.is_empty() {
        return String::new();
    }
    let mut text = format!("{title}\n");
    for line in lines.iter().take(MAX_LISTED) {
        text += &format!("  {line}\n");
    }
    if lines.len() > MAX_LISTED {
        text += &format!("  … and {} more; `--json` has all\n", lines.len() - MAX_LISTED);
    }
    text
}
