//! Each event as a line of the `--verbose` log: its outline, with no prompt, command, output or file.

use runpen_store::Event;
use tracing::info;

pub fn log_event(event: &Event) {
    match event {
        Event::Start(launch) => info!(
            "start {}, {} arguments, input {:?}, typed {}, {:?}",
            launch.agent,
            launch.args.len(),
            launch.stdin,
            launch.interactive,
            launch.switches
        ),
        Event::Checkpoint(checkpoint) => info!("checkpoint {:?}", checkpoint.moment),
        Event::Request(request) => info!(
            "request {}, step {:?}, {}, {:?}, {:?}, {}",
            request.exchange,
            request.step,
            request.thread,
            request.dialect,
            request.model,
            request.url.split('?').next().unwrap_or_default()
        ),
        Event::Response(response) => {
            info!(
                "answer {}, status {:?}, {:?}",
                response.exchange, response.status, response.ending
            )
        }
        Event::NetworkRequest(request) => info!(
            "{} {}:{}, status {}, {} bytes, {:?}",
            request.method,
            request.host,
            request.port,
            request.status,
            request.bytes,
            request.problem
        ),
        Event::Command(command) => info!("command {} in {}", command.command, command.shell),
        Event::CommandEnd { command, exit, .. } => info!("command {command}: {exit}"),
        Event::Gap(gap) => info!("gap {:?}: {}", gap.kind, gap.message),
        Event::End { exit } => info!("end: {exit}"),
        // Other events hold the user's or the agent's own text. A new kind of event may too, so by
        // default an event is not logged.
        _ => {}
    }
}
