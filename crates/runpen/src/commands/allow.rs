//! `runpen allow`: opens hosts and ports for a running box, and saves any option for later runs.

use std::path::Path;

use runpen_config::{RunFlags, settings};
use runpen_host::{Error, Machine};
use runpen_run::Port;
use runpen_store::Exit;
use serde_json::json;

use crate::args::AllowArgs;
use crate::output;

pub fn allow(machine: &Machine, project: &Path, args: &AllowArgs) -> Result<Exit, Error> {
    let mut flags = (*args.flags).clone();
    flags.allow_host.extend_from_slice(&args.hosts);
    let RunFlags { allow_host, port, .. } = flags.clone();
    let for_live_box = RunFlags { allow_host, port, ..RunFlags::default() };
    if flags == RunFlags::default() {
        return Err(Error::usage(
            "`allow` needs a host, a port, or with `--save` any option of a run",
        )
        .hint("see `runpen allow --help`"));
    }
    if flags != for_live_box && !args.save {
        return Err(Error::usage("a running box can get only hosts and ports")
            .hint("to keep the rest for the project's next runs, add `--save`"));
    }
    let RunFlags { allow_host, port, .. } = &for_live_box;
    let run = match for_live_box == RunFlags::default() {
        true => None,
        false => {
            runpen_run::allow_in_live_box(machine, project, args.run.as_deref(), port, allow_host)?
        }
    };
    if run.is_none() && !args.save {
        return Err(Error::not_found("no box is running in this project")
            .hint("to keep it for the project's next runs, add `--save`"));
    }
    let hosts: Vec<_> = allow_host.iter().map(ToString::to_string).collect();
    let ports: Vec<_> = port.iter().map(ToString::to_string).collect();
    let holds_only_later = flags != for_live_box;
    let keys =
        if args.save { runpen_config::save_flags(machine, project, flags)? } else { Vec::new() };
    if args.json {
        output::print_json(
            &json!({"run": run, "hosts": hosts, "ports": ports, "saved": args.save, "settings": keys}),
        )?;
        return Ok(Exit::SUCCESS);
    }
    if let Some(run) = run {
        for host in &hosts {
            output::note(&format!("run {run} can now reach {host}"));
        }
        for Port { on_host, in_box } in port {
            output::note(&format!("{on_host} now leads to port {in_box} in run {run}"));
        }
    }
    if args.save {
        let file = settings::user_file_path(machine);
        let when = if holds_only_later {
            "; it holds from the next run on, as in `runpen resume`"
        } else {
            ""
        };
        output::note(&format!("saved for this project in {}{when}", file.display()));
    }
    Ok(Exit::SUCCESS)
}
