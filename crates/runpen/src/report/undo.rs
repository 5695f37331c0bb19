//! Prints what an undo, a redo or an apply did, and what it left.

use runpen_host::{Error, counted};
use runpen_store::Exit;
use runpen_undo::{Action, Disposition, Report, SideEffect};
use serde_json::{Value, json};

use super::kind_word;
use crate::args::WriteFlags;
use crate::output;
use crate::output::{DIM, RED, YELLOW, hint_line, one_line};

const MAX_LISTED: usize = 40;
const MAX_WIDTH: usize = 300;

/// Prints a report. The status is 1 if conflicts stopped the command.
pub fn print_report(report: &Report, flags: &WriteFlags) -> Result<Exit, Error> {
    let is_stopped = report.disposition == Disposition::StoppedByConflicts;
    if flags.json {
        output::print_json(&to_json(report))?;
    } else if is_stopped {
        output::print_stderr(&conflicts_text(report));
    } else {
        output::print(&to_text(report))?;
        if report.can_be_taken_back() {
            output::note(&format!(
                "to take this back: `runpen {}`",
                inverse_command(report.action)
            ));
        }
    }
    Ok(Exit::Code(is_stopped.into()))
}

fn to_json(report: &Report) -> Value {
    let changes: Vec<_> =
        report.files.iter().map(|(kind, path)| json!({"path": path, "kind": kind})).collect();
    json!({
        "run": report.run,
        "written": report.has_written(),
        "changes": changes,
        "git": report.git_files,
        "conflicts": report.conflicts,
        "outside": report.outside,
        "not_undone": not_undone(report),
    })
}

fn conflicts_text(report: &Report) -> String {
    let title = format!(
        "{RED}error:{RED:#} nothing was written, since these were changed by somebody else too:"
    );
    let mut text = section(&title, shortened(&report.conflicts));
    text += &hint_line(&format!(
        "add `--force`; they are saved first, and `runpen {}` brings them back",
        inverse_command(report.action)
    ));
    if report.has_branch_conflict() {
        text += &hint_line("that also takes the commits made since off their branch");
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
    ]
    .concat()
}

fn changes_text(report: &Report) -> String {
    let id = &report.run;
    let command = command_name(report.action);
    if report.path_count == 0 && !report.skipped.is_empty() {
        return format!("Nothing was written for run {id}.\n");
    } else if report.path_count == 0 {
        return format!("There is nothing to {command} in run {id}.\n");
    }
    let title = match report.action {
        _ if report.disposition == Disposition::DryRun => {
            format!("`{command}` would do this, for run {id}:")
        }
        Action::Undo => format!("Took back run {id}:"),
        Action::Redo => format!("Took back the undo of run {id}:"),
        Action::Apply => format!("Brought in the result of run {id}:"),
    };
    let mut lines = Vec::new();
    for (kind, path) in &report.files {
        lines.push(format!("{} {}", kind_word(*kind), one_line(path, MAX_WIDTH)));
    }
    for path in &report.git_files {
        lines.push(format!("{DIM}git:{DIM:#} {}", one_line(path, MAX_WIDTH)));
    }
    if lines.is_empty() {
        lines.push(format!("{}, none of them a file of yours", counted(report.path_count, "path")));
    }
    section(&title, lines)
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

/// The command that takes `action` back.
fn inverse_command(action: Action) -> &'static str {
    match action {
        Action::Undo | Action::Redo => "redo",
        Action::Apply => "undo",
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
