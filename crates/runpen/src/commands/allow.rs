//! `runpen allow`: opens hosts and ports for a running box, and perhaps for later runs.

use std::path::Path;

use runpen_config::settings;
use runpen_host::{Error, Machine};
use runpen_run::Port;
use runpen_store::Exit;
use serde_json::json;

use crate::args::AllowArgs;
use crate::output;

pub fn allow(machine: &Machine, project: &Path, args: &AllowArgs) -> Result<Exit, Error> {
    let run = runpen_run::allow_in_live_box(
        machine,
        project,
        args.run.as_deref(),
        &args.port,
        &args.hosts,
    )?;
    if run.is_none() && !args.save {
        return Err(Error::not_found("no box is running in this project")
            .hint("to keep it for the project's next runs, add `--save`"));
    }
    let hosts: Vec<_> = args.hosts.iter().map(ToString::to_string).collect();
    let ports: Vec<_> = args.port.iter().map(ToString::to_string).collect();
    if args.save {
        settings::save_allowed(machine, project, &hosts, &ports)?;
    }
    if args.json {
        output::print_json(
            &json!({"run": run, "hosts": hosts, "ports": ports, "saved": args.save}),
        )?;
        return Ok(Exit::SUCCESS);
    }
    if let Some(run) = run {
        for host in &hosts {
            output::note(&format!("run {run} can now reach {host}"));
        }
        for Port { on_host, in_box } in &args.port {
            output::note(&format!("{on_host} now leads to port {in_box} in run {run}"));
        }
    }
    if args.save {
        let file = settings::user_file_path(machine);
        output::note(&format!("saved for this project in {}", file.display()));
    }
    Ok(Exit::SUCCESS)
}
