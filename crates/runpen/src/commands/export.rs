//! `runpen export`: writes a redacted copy of a run, and says what was taken out.

use runpen_archive::{ExportContext, ExportFormat, ExportReport, ExportTarget, GitHistory};
use runpen_config::variables;
use runpen_host::{Error, Machine, counted};
use runpen_store::Exit;
use runpen_timeline::Timeline;
use serde_json::{Value, json};

use crate::args::{ExportArgs, Format};
use crate::output;
use crate::output::listed;

pub fn export(machine: &Machine, run: &Timeline, args: &ExportArgs) -> Result<Exit, Error> {
    let format = match args.format() {
        Format::Html => ExportFormat::Html,
        Format::Bundle if args.no_git => ExportFormat::Bundle(GitHistory::LeftOut),
        Format::Bundle => ExportFormat::Bundle(GitHistory::Included),
        Format::Otlp => ExportFormat::Otlp,
    };
    let context = ExportContext {
        machine,
        redactor: &|| variables::redactor(machine, &output::Stderr),
        provider_keys: &|| runpen_run::current_provider_keys(machine, run),
        host_network: &|| runpen_run::host_network(&machine.env),
        reporter: &output::Stderr,
    };
    let report = runpen_archive::export(&context, run, format, args.output.as_deref())?;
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
    json!({
        "run": id,
        "output": target,
        "removed": removed.collect::<Value>(),
        "withheld": withheld_paths(report),
        "lacks": report.missing_paths,
    })
}

fn as_text(id: &str, report: &ExportReport) -> String {
    let mut text = match &report.target {
        ExportTarget::File(path) => format!("exported run {id} to `{}`\n", path.display()),
        ExportTarget::Collector(_) => format!("exported run {id} to the collector\n"),
    };
    for secret in &report.removed {
        text += &format!(
            "removed {} from {}\n",
            secret.description,
            counted(secret.occurrences, "place")
        );
    }
    if report.removed.is_empty() {
        text += "found no secret to remove\n";
    }
    if let Some(paths) = listed(&withheld_paths(report)) {
        text += &format!("withheld, as ignored files: {paths}\n");
    }
    if let Some(paths) = listed(&report.missing_paths) {
        text += &format!("it lacks, as the checkpoints do: {paths}\n");
    }
    text
}

fn withheld_paths(report: &ExportReport) -> Vec<String> {
    report.withheld.iter().map(|path| path.to_string_lossy().into()).collect()
}
