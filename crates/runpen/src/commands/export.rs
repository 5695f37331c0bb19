//! `runpen export`: writes a redacted copy of a run, and says what was taken out, what was
//! searched for, and what cannot be found.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use runpen_archive::{
    ExportContext, ExportFormat, ExportReport, ExportTarget, GitHistory, TaskOptions,
};
use runpen_config::{CurrentPrices, variables};
use runpen_host::{Error, Machine, Silent, counted};
use runpen_store::Exit;
use runpen_timeline::Timeline;
use runpen_undo::Fate;
use serde_json::{Value, json};

use crate::args::{ExportArgs, Format};
use crate::output;
use crate::output::{listed, one_line};

/// What every export is searched for, besides the values in files such as `.env`.
const SEARCHED_FOR: [&str; 4] = [
    "your keys and secret variables",
    "credentials in git's config",
    "values with a label such as `password:`",
    "well-known kinds of token",
];
const CANNOT_FIND: [&str; 4] = [
    "any other secret with no label",
    "one that was encoded or split up",
    "a short or plain word away from its label",
    "a labelled value that looks like a name in code",
];
const MAX_UNREAD_SHOWN: usize = 8;

pub fn export(machine: &Machine, mut run: Timeline, args: &ExportArgs) -> Result<Exit, Error> {
    CurrentPrices::new(machine, &output::Stderr).update(&mut run.record.summary);
    let run = &run;
    let task = TaskOptions { check: args.verify.as_deref(), image: args.image.as_deref() };
    if args.format() != Format::Harbor && task != TaskOptions::default() {
        return Err(Error::usage("`--verify` and `--image` are only for a Harbor task")
            .hint("add `--format harbor`"));
    }
    let format = match args.format() {
        Format::Html => ExportFormat::Html,
        Format::Bundle if args.no_git => ExportFormat::Bundle(GitHistory::LeftOut),
        Format::Bundle => ExportFormat::Bundle(GitHistory::Included),
        Format::Otlp => ExportFormat::Otlp,
        Format::Md => ExportFormat::Markdown,
        Format::Atif => ExportFormat::Atif,
        Format::Harbor => ExportFormat::Harbor(task),
    };
    let context = ExportContext {
        machine,
        redactor: &|| variables::redactor(machine, &output::Stderr),
        provider_keys: &|| runpen_config::keys_of_run(machine, run),
        host_network: &|| runpen_run::host_network(&machine.env),
        update_cost: &|summary| CurrentPrices::new(machine, &Silent).update(summary),
        pricing: &|| CurrentPrices::new(machine, &Silent).of(run.project()).clone(),
        reporter: &output::Stderr,
    };
    let report = runpen_archive::export(&context, run, format, args.output.as_deref())?;
    let fate = runpen_undo::fates(machine, [&run.record.summary])
        .ok()
        .and_then(|mut fates| fates.remove(run.id()));
    if matches!(fate, Some(Fate::Undone | Fate::PartlyUndone)) {
        output::note("you have undone this run, or a part of it; the export has all that it did");
    }
    if args.json {
        output::print_json(&as_json(run.id(), &report))?;
    } else {
        output::print(&output::safe(&as_text(run.id(), &report)))?;
    }
    Ok(Exit::SUCCESS)
}

fn as_json(id: &str, report: &ExportReport) -> Value {
    let target = match &report.target {
        ExportTarget::File(path) => path.to_string_lossy(),
        ExportTarget::Collector(url) => url.into(),
    };
    let removed = report
        .removed
        .iter()
        .map(|secret| json!({"what": secret.description, "places": secret.occurrences}));
    let unread = report.unread.iter().map(|(path, reason)| json!({"path": path, "why": reason}));
    json!({
        "run": id,
        "output": target,
        "removed": removed.collect::<Value>(),
        "withheld": as_texts(&report.withheld),
        "lacks": report.missing_paths,
        "searched_for": searched_for(report),
        "cannot_find": CANNOT_FIND,
        "learned_from": report.secret_files,
        "unread": unread.collect::<Value>(),
        "included_redacted": as_texts(&report.shown_env_files),
        "labelled_in_git": as_texts(&report.labelled_in_git),
        "notes": report.notes,
    })
}

fn as_text(id: &str, report: &ExportReport) -> String {
    let mut text = match &report.target {
        ExportTarget::File(path) => format!("exported run {id} to `{}`\n", path.display()),
        ExportTarget::Collector(_) => format!("exported run {id} to the collector\n"),
    };
    for note in &report.notes {
        text += &format!("{}\n", one_line(note, 400));
    }
    text += &removed_lines(report);
    if report.removed.is_empty() {
        text += "found no secret to remove\n";
    }
    if let Some(paths) = listed(&as_texts(&report.withheld)) {
        text += &format!("withheld, as ignored files: {paths}\n");
    }
    if let Some(paths) = listed(&as_texts(&report.shown_env_files)) {
        text += &format!("included and redacted, since the run printed every line: {paths}\n");
    }
    if let Some(paths) = listed(&report.missing_paths) {
        text += &format!("it lacks, as the checkpoints do: {paths}\n");
    }
    if let Some(paths) = listed(&as_texts(&report.labelled_in_git)) {
        text += &format!(
            "values that may be secret stay, since they are committed, unless you add `--no-git`: {paths}\n"
        );
    }
    for (path, reason) in report.unread.iter().take(MAX_UNREAD_SHOWN) {
        text += &format!("may have missed secrets of `{}`: {reason}\n", one_line(path, 200));
    }
    if report.unread.len() > MAX_UNREAD_SHOWN {
        let more = report.unread.len() - MAX_UNREAD_SHOWN;
        text += &format!("may have missed secrets of {more} more, which `--json` lists\n");
    }
    text += &format!("searched for: {}\n", searched_for(report).join("; "));
    text + &format!("cannot find: {}; so read it before you share it\n", CANNOT_FIND.join("; "))
}

/// A line for each kind of secret. A log may have thousands of values under one label.
fn removed_lines(report: &ExportReport) -> String {
    let mut descriptions = Vec::new();
    let mut totals = HashMap::new();
    for secret in &report.removed {
        let (values, places) = totals.entry(&secret.description).or_insert_with(|| {
            descriptions.push(&secret.description);
            (0, 0)
        });
        *values += 1;
        *places += secret.occurrences;
    }
    let line = |description: &String| {
        let (values, places) = totals[description];
        let several =
            if values > 1 { format!(" ({values} different ones)") } else { String::new() };
        format!("removed {description}{several} from {}\n", counted(places, "place"))
    };
    descriptions.into_iter().map(line).collect()
}

fn searched_for(report: &ExportReport) -> Vec<String> {
    let files = listed(&Vec::from_iter(&report.secret_files));
    let file_values = files.map(|paths| format!("the values in {paths}"));
    file_values.into_iter().chain(SEARCHED_FOR.map(String::from)).collect()
}

fn as_texts(paths: &BTreeSet<PathBuf>) -> Vec<String> {
    paths.iter().map(|path| path.to_string_lossy().into()).collect()
}
