//! `runpen import`: takes in a run from elsewhere, and says what can be done with it.

use std::path::Path;

use runpen_archive::ImportReport;
use runpen_host::{Error, Machine};
use runpen_store::Exit;
use serde_json::json;

use crate::args::ImportArgs;
use crate::output;
use crate::output::listed;

pub fn import(machine: &Machine, project: &Path, args: &ImportArgs) -> Result<Exit, Error> {
    let keys = runpen_config::keys_in_project(machine, project);
    let ImportReport { id, missing_paths, is_replayable } =
        runpen_archive::import_into_project(machine, &args.path, project, &keys)?;
    if args.trust {
        runpen_archive::trust_import(machine, &id)?;
    }
    if args.json {
        output::print_json(&json!({"id": id, "lacks": missing_paths}))?;
        return Ok(Exit::SUCCESS);
    }
    output::print(&format!("imported run {id}\n"))?;
    if let Some(paths) = listed(&missing_paths) {
        let fix = if args.trust {
            "it borrows the dependency folders among them from your project"
        } else {
            "where a command needs that, import with `--trust`, or replay with `--frozen`"
        };
        output::note(&format!("it lacks {paths}; {fix}"));
    }
    let replay = if is_replayable { format!(", `runpen replay {id}`") } else { String::new() };
    output::note(&format!("next: `runpen show {id}`{replay}, or `runpen ui {id}`"));
    Ok(Exit::SUCCESS)
}
