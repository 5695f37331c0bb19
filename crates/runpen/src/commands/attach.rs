//! `runpen attach`

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use runpen_agents::ATTACHED;
use runpen_config::{AgentChoice, RunFlags};
use runpen_host::{Error, Machine, quoted};
use runpen_run::AttachOptions;
use runpen_store::Exit;
use runpen_timeline::runs;
use serde_json::{Value, json};

use super::replay;
use crate::args::Attach;
use crate::output;
use crate::output::{RunReporter, Stderr};
use crate::report::summary;

pub fn attach(
    machine: &Machine,
    cwd: &Path,
    project: PathBuf,
    flags: &RunFlags,
    args: &Attach,
) -> Result<Exit, Error> {
    let announce = |variables: &[(&'static str, String)]| announce(variables, args);
    let address = SocketAddr::new(args.bind, args.port.unwrap_or(0));
    let options = AttachOptions { address, duration: args.duration, announce: &announce };
    let reporter = RunReporter::default();
    if let Some(wanted) = &args.replay {
        let timeline = Arc::new(runs::find(machine, &project, wanted)?);
        let replayed = runpen_run::attach_replay(machine, timeline.clone(), &options, &reporter)?;
        output::tell(&replay::verdict(&timeline, &replayed.judgement));
        for note in &replayed.notes {
            output::note(note);
        }
        return Ok(replay::status(&replayed.judgement, false));
    }
    let choice = AgentChoice { named: Some((ATTACHED, ATTACHED.name().into())), args: Vec::new() };
    let config = runpen_config::resolve_live(machine, cwd, project, flags, choice, &Stderr)?;
    let finished = runpen_run::attach(machine, &config.options, &options, &reporter)?;
    summary::print(machine, &finished, reporter);
    Ok(finished.exit)
}

fn announce(variables: &[(&'static str, String)], args: &Attach) -> Result<(), Error> {
    let doing = if args.replay.is_some() { "serving the recording" } else { "recording" };
    output::note(&format!("{doing} until Ctrl-C; give the agent these variables"));
    if args.json {
        let variables: Value =
            variables.iter().map(|(name, value)| (*name, json!(value))).collect();
        output::print_json(&json!({"variables": variables}))?;
    } else {
        let lines =
            variables.iter().map(|(name, value)| format!("export {name}={}\n", quoted(value)));
        output::print_bytes(lines.collect::<String>().as_bytes())?;
    }
    output::note(
        "a client that takes only a base URL can use `$RUNPEN_URL/forward/https%3A%2F%2Fapi.openai.com%2Fv1` and the like",
    );
    if !args.bind.is_loopback() {
        output::warning(
            "other machines can connect, and the token and what is sent to `$RUNPEN_URL` cross the network \
             unencrypted; there, use this machine's address and a copy of the certificate file",
        );
    }
    Ok(())
}
