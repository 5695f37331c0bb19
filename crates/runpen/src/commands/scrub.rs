//! `runpen scrub`: removes a secret from all that runpen keeps, and says where it may remain.

use std::io;

use runpen_archive::{ScrubReport, SkippedRun};
use runpen_host::{Error, Machine, counted};
use runpen_store::Exit;
use serde_json::json;

use crate::args::ScrubArgs;
use crate::output;
use crate::output::listed;

pub fn scrub(machine: &Machine, args: &ScrubArgs) -> Result<Exit, Error> {
    let secret =
        if args.text == "-" { io::read_to_string(io::stdin())? } else { args.text.clone() };
    let report =
        runpen_archive::scrub(machine, &secret, runpen_run::clear_copy_cache, &output::Stderr)?;
    if args.json {
        output::print_json(&json!({
            "complete": report.is_complete,
            "runs": report.runs,
            "files": report.state_files,
            "git_objects": report.git_objects,
        }))?;
    } else {
        output::print(&format!(
            "removed it from {} and {} of conversations and settings\n",
            counted(report.runs.len(), "run"),
            counted(report.state_files, "file")
        ))?;
    }
    print_caveats(&report);
    Ok(if report.is_complete { Exit::SUCCESS } else { Exit::Code(1) })
}

fn print_caveats(report: &ScrubReport) {
    if let Some(objects) = listed(&Vec::from_iter(&report.git_objects)) {
        output::note(&format!(
            "these objects of git's had it, so undo and replay no longer have them: {objects}"
        ));
    }
    for SkippedRun { id, reason } in &report.skipped {
        output::warning(&format!("run {id} may still have it: {reason}"));
    }
    if !report.is_swept {
        output::warning("the store is in use, so the files that runs share may still have it");
        output::print_stderr(&output::hint_line("scrub again when no run or viewer is open"));
    }
}
