//! `runpen attach`: records or replays through a proxy, for an agent that the user starts.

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

use super::replay::{Strictness, exit_status};
use crate::args::AttachArgs;
use crate::findings::RunReporter;
use crate::output;
use crate::output::Stderr;
use crate::report::cost::exit_of;
use crate::report::{summary, verdict};

pub fn attach(
    machine: &Machine,
    cwd: &Path,
    project: PathBuf,
    flags: &RunFlags,
    args: &AttachArgs,
) -> Result<Exit, Error> {
    let announce = |variables: &[(&'static str, String)]| announce(variables, args);
    let address = SocketAddr::new(args.bind, args.port.unwrap_or(0));
    let options = AttachOptions { address, duration: args.duration, announce: &announce };
    let reporter = RunReporter::new(machine, &project);
    if let Some(run) = &args.replay {
        runpen_config::refuse_limits_when_attached(machine, &project, flags)?;
        let timeline = Arc::new(runs::find(machine, &project, run)?);
        let ignored = runpen_config::replay_ignored(machine, &timeline)?;
        let replayed =
            runpen_run::attach_replay(machine, timeline.clone(), &ignored, &options, &reporter)?;
        output::print_stderr(&verdict::render(&timeline, &replayed.judgement));
        for note in &replayed.notes {
            output::note(note);
        }
        return Ok(exit_status(replayed.judgement.verdict, Strictness::Lenient));
    }
    let choice = AgentChoice { named: Some((ATTACHED, ATTACHED.name().into())), args: Vec::new() };
    let config = runpen_config::resolve_live(machine, cwd, project, flags, choice, &Stderr)?;
    let finished = runpen_run::attach(machine, &config.options, &options, &reporter)?;
    summary::print(machine, &finished, reporter);
    Ok(exit_of(&finished))
}

/// Prints the variables that lead an agent to the proxy.
fn announce(variables: &[(&'static str, String)], args: &AttachArgs) -> Result<(), Error> {
    let activity = if args.replay.is_some() { "serving the recording" } else { "recording" };
    output::note(&format!("{activity} until Ctrl-C; give the agent these variables"));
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
