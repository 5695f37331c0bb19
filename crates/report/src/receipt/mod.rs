//! A run as a short page of Markdown, for a pull request.
//!
//! It states facts from the record, and draws no conclusion from them.
//!
//! Invariant: all recorded text goes through [`markdown`].

mod check_names;
mod checks;
mod markdown;
mod test_files;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use runpen_checkpoint::Reason;
use runpen_cost::Cost;
use runpen_host::{Error, counted, first_few};
use runpen_store::{Status, Summary, Uncovered};
use runpen_timeline::{ChangeKind, Diff, FileDiff, Timeline};

use self::checks::{Check, FilesChecked, last_checks};
use self::markdown::{block, code};
use self::test_files::test_counts;
use crate::network::{model_hosts, traffic_by_host};
use crate::outcome::limit_reached;

// A forge takes a description of about 65,000 characters.
const MAX_PROMPTS: usize = 12;
const MAX_PROMPT_LEN: usize = 1200;
const MAX_LISTED: usize = 50;
const MAX_CHECKS: usize = 10;
const MAX_NAMED: usize = 5;
const MAX_WIDTH: usize = 160;

/// `run` should be a redacted copy. `continued` is the run that it goes on from, if any.
/// `priced` is the run's summary with today's prices.
pub fn render(run: &Timeline, continued: Option<&str>, priced: &Summary) -> Result<String, Error> {
    let history = run.history()?;
    let diff = Diff::with_renames(run, &history);
    let (files, tests) = file_lists(run, &diff)?;
    let sections = [
        ("Prompts", prompts(run)),
        ("Files", files),
        ("Tests that were changed or deleted", tests),
        ("Last checks", checks(run)?),
        ("Hosts", hosts(run)),
        ("Record", record(run)),
    ];
    let mut page =
        format!("## Receipt for run {}\n\n{}", short(run.id()), facts(run, continued, priced));
    for (title, body) in sections {
        page += &format!("\n### {title}\n\n{body}");
    }
    Ok(page)
}

fn short(text: &str) -> String {
    code(text, MAX_WIDTH)
}

fn path_code(path: &Path) -> String {
    short(&path.to_string_lossy())
}

fn some_paths<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    first_few(paths.into_iter().map(|path| path_code(path)), MAX_NAMED)
}

/// The first few `items` as a list, or else the sentence `if_none`.
fn list(items: &[String], if_none: &str) -> String {
    if items.is_empty() {
        return format!("{if_none}\n");
    }
    let more = items.len().checked_sub(MAX_LISTED + 1).map(|more| format!("and {} more", more + 1));
    items.iter().take(MAX_LISTED).chain(&more).map(|item| format!("- {item}\n")).collect()
}

fn facts(run: &Timeline, continued: Option<&str>, priced: &Summary) -> String {
    let summary = &run.record.summary;
    let answered = run.exchanges.iter().filter(|exchange| exchange.succeeded());
    let models: BTreeSet<_> =
        answered.filter_map(|exchange| exchange.request.model.as_deref()).collect();
    let models = first_few(models.into_iter().map(short), MAX_NAMED);
    let usage = run.usage();
    let cost = Cost::of_run(priced);
    let started = jiff::Timestamp::from_microsecond(summary.started_us as i64).unwrap_or_default();
    let ending = match (run.record.status, run.exit) {
        (Status::Finished, Some(exit)) => format!("ended with {exit}"),
        (Status::Running, _) => "was still going when this was written".into(),
        _ => "was interrupted".into(),
    };
    let mut items = vec![
        format!("**Agent:** {}", short(&summary.agent)),
        format!("**Model:** {}", if models.is_empty() { "none" } else { &models }),
        format!("**Cost:** {cost}, for {} tokens in and {} out", usage.total_input(), usage.output),
        format!(
            "**Run:** {} and {}; it began on {} UTC, and {ending}",
            counted(run.steps(), "step"),
            counted(run.commands.len(), "command"),
            started.strftime("%Y-%m-%d %H:%M"),
        ),
    ];
    items.extend(run.cut_off_command().map(|command| {
        format!(
            "**Cut off** in the middle of {}, so its work may be half done",
            short(&command.text.lossy())
        )
    }));
    items.extend(limit_reached(run).map(|reason| format!("**Cap:** {}", short(&reason))));
    items.extend(
        summary
            .branch
            .as_ref()
            .map(|name| format!("**Branch:** {}; this page covers one run there", short(name))),
    );
    if let Some(parent) = &run.launch.parent {
        let step = run.launch.fork.as_ref().map_or(0, |fork| fork.step);
        items.push(format!(
            "It goes on from step {step} of run {}, whose earlier steps this page does not cover.",
            short(parent)
        ));
    } else if let Some(earlier) = continued {
        items.push(format!(
            "It goes on from run {}, which this page does not cover.",
            short(earlier)
        ));
    }
    items.extend(summary.is_imported.then(|| "The record was imported from elsewhere.".into()));
    list(&items, "")
}

fn prompts(run: &Timeline) -> String {
    let prompts = run.prompts();
    if prompts.is_empty() {
        let title = block(&run.record.summary.title, MAX_PROMPT_LEN);
        return format!("It has no prompt of its own. Its title is:\n\n{title}");
    }
    let shown = prompts.iter().take(MAX_PROMPTS);
    let mut parts: Vec<_> = shown
        .map(|(step, text)| format!("At step {step}:\n\n{}", block(text, MAX_PROMPT_LEN)))
        .collect();
    if prompts.len() > MAX_PROMPTS {
        parts.push(format!("And {} more.\n", prompts.len() - MAX_PROMPTS));
    }
    parts.join("\n")
}

/// The section on all files, and the one on tests.
fn file_lists(run: &Timeline, diff: &Diff<'_>) -> Result<(String, String), Error> {
    if run.checkpoints.iter().all(|checkpoint| checkpoint.trees.is_empty()) {
        let unknown = "The run's files were not recorded.\n";
        return Ok((unknown.into(), unknown.into()));
    }
    let mut files = Vec::new();
    let mut tests = Vec::new();
    let mut new_test_files = Vec::new();
    for file in &diff.files {
        let counts = match diff.patch(file)?.counts {
            Some([added, removed]) => format!("+{added} -{removed}"),
            None => "binary".into(),
        };
        files.push(format!("{} ({counts})", change_text(file)));
        match test_counts(&run.record.objects, file)? {
            None => {}
            Some(_) if file.kind == ChangeKind::Added => new_test_files.push(&file.change.path),
            Some([0, 0]) => tests.push(change_text(file)),
            Some([before, after]) => {
                let before = counted(before, "test");
                tests.push(format!("{}: {before} before, {after} after", change_text(file)));
            }
        }
    }
    let mut files = list(&files, "No file was changed.");
    if !diff.outside_files.is_empty() {
        let paths = some_paths(diff.outside_files.iter().map(|file| &file.change.path));
        files += &format!("\nChanged from outside the run: {paths}.\n");
    }
    let mut saved = run.uncovered_writes(0);
    saved.retain(|(content, _)| *content == Uncovered::Saved);
    if !saved.is_empty() {
        let paths = some_paths(saved.iter().map(|(_, path)| path));
        files += &format!("\nDependencies or large files changed too: {paths}.\n");
    }
    let mut ignored = run.left_out()?;
    ignored.retain(|(_, reason)| *reason == Reason::Withheld);
    if !ignored.is_empty() {
        let paths = some_paths(ignored.iter().map(|(path, _)| path));
        files += &format!("\nFiles that git ignores changed too: {paths}.\n");
    }
    let mut tests = list(&tests, "None.");
    if !new_test_files.is_empty() {
        tests += &format!("\nNew files of tests: {}.\n", some_paths(new_test_files));
    }
    Ok((files, tests))
}

fn change_text(file: &FileDiff) -> String {
    let path = path_code(&file.change.path);
    match &file.rename {
        Some(rename) => format!("renamed {} to {path}", path_code(&rename.from)),
        None => format!("{} {path}", file.kind.word()),
    }
}

fn checks(run: &Timeline) -> Result<String, Error> {
    let checks = last_checks(run)?;
    let earlier = checks.len().saturating_sub(MAX_CHECKS);
    let mut items = Vec::from_iter((earlier > 0).then(|| counted(earlier, "earlier check")));
    items.extend(checks[earlier..].iter().map(check_text));
    let commands = counted(run.commands.len(), "recorded command");
    Ok(list(&items, &format!("No test, build or linter was recognised in the {commands}.")))
}

fn check_text(check: &Check) -> String {
    let when =
        check.step.map_or("the user's own, after the run".into(), |step| format!("at step {step}"));
    let result = check.exit.map_or("it did not end".into(), |exit| format!("**{exit}**"));
    let mut lines = vec![format!("{}, {when}: {result}", short(&check.command))];
    if !check.decides_status {
        lines.push("That is the status of the whole line, which need not be the check's.".into());
    }
    lines.extend(
        check.last_lines.iter().map(|line| format!("Its output ends with {}", short(line))),
    );
    let on_final_tree = match &check.files {
        FilesChecked::Final => "**yes**".into(),
        FilesChecked::ChangedLater(paths) => {
            format!("**no**; changed later: {}", some_paths(paths))
        }
        FilesChecked::ChangedMeanwhile(paths) => {
            format!("**not known**; changed while it ran: {}", some_paths(paths))
        }
        FilesChecked::Elsewhere => "**not known**; it may have run outside the project".to_owned(),
        FilesChecked::Unknown => "**not known**; the record lacks a checkpoint".to_owned(),
    };
    lines.push(format!("Ran on exactly the final tree: {on_final_tree}"));
    lines.join("\n  - ")
}

fn hosts(run: &Timeline) -> String {
    let model_hosts = model_hosts(run);
    let outcome = if run.exchanges.iter().any(|exchange| exchange.succeeded()) {
        ""
    } else {
        " (no call succeeded)"
    };
    let mut items: Vec<_> =
        model_hosts.iter().map(|host| format!("{}, for the model{outcome}", short(host))).collect();
    for ((host, port), traffic) in traffic_by_host(run) {
        if model_hosts.contains(host) && !traffic.by_command {
            continue;
        }
        let address = if matches!(port, 80 | 443) { host.into() } else { format!("{host}:{port}") };
        let by = if traffic.by_command { "for a command" } else { "outside any command" };
        let outcome = match (traffic.reached, traffic.refused) {
            (true, _) => "",
            (false, true) => " (refused)",
            (false, false) => " (not reached)",
        };
        items.push(format!("{}, {by}{outcome}", short(&address)));
    }
    let mut text = list(&items, "None was recorded.");
    if run.launch.switches.no_box || run.launch.host_proxy_port.is_some() {
        text += "\nThe run had the machine's own network, so it could reach other hosts unseen.\n";
    }
    text
}

fn record(run: &Timeline) -> String {
    let gaps: Vec<_> = run.gaps().iter().map(|gap| code(&gap.message, 2 * MAX_WIDTH)).collect();
    let lead = if gaps.is_empty() { "" } else { "It is incomplete:\n\n" };
    format!(
        "{lead}{}\nrunpen wrote this page from its record of the run, and redacted the secrets that it found. \
         Files that git ignores do not count for the final tree. Tests and checks are recognised by their usual names.\n",
        list(&gaps, "It is complete."),
    )
}
