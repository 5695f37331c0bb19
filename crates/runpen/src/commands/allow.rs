//! `runpen allow`

use std::path::Path;

use runpen_config::settings;
use runpen_host::{Error, Machine};
use runpen_store::Exit;
use serde_json::json;

use crate::args::Allow;
use crate::output;

pub fn allow(machine: &Machine, project: &Path, args: &Allow) -> Result<Exit, Error> {
    let run = runpen_run::widen(machine, project, args.run.as_deref(), &args.port, &args.hosts)?;
    if run.is_none() && !args.save {
        return Err(Error::not_found("no box is running in this project")
            .hint("to keep it for the project's next runs, add `--save`"));
    }
    let hosts: Vec<_> = args.hosts.iter().map(ToString::to_string).collect();
    let ports: Vec<_> = args.port.iter().map(ToString::to_string).collect();
    if args.save {
        settings::save_for_project(machine, project, [("allow_hosts", &hosts), ("ports", &ports)])?;
    }
    if args.json {
        return output::print_json(
            &json!({"run": run, "hosts": hosts, "ports": ports, "saved": args.save}),
        )
        .map(|()| Exit::SUCCESS);
    }
    if let Some(run) = run {
        hosts.iter().for_each(|host| output::note(&format!("run {run} can now reach {host}")));
        args.port.iter().for_each(|it| {
            output::note(&format!("{} now leads to port {} in run {run}", it.on_host, it.in_box))
        });
    }
    if args.save {
        output::note(&format!(
            "saved for this project in {}",
            machine.config.join("config.toml").display()
        ));
    }
    Ok(Exit::SUCCESS)
}
