//! What `--verbose` writes: the plan and each event, with no prompt, command, output or file.

use std::path::PathBuf;

use runpen_run::{Error, Machine, Recorded};
use runpen_store::Event;

use crate::{runs, variables};

fn told(event: &Event) -> Option<String> {
    Some(match event {
        Event::Start(it) => format!(
            "start {}, {} arguments, input {:?}, typed {}, {:?}",
            it.agent,
            it.args.len(),
            it.stdin,
            it.interactive,
            it.switches
        ),
        Event::Checkpoint(it) => format!("checkpoint {:?}", it.moment),
        Event::Request(it) => {
            let url = it.url.split('?').next().unwrap_or_default();
            format!(
                "request {}, step {:?}, {}, {:?}, {:?}, {url}",
                it.exchange, it.step, it.thread, it.dialect, it.model
            )
        }
        Event::Response(it) => {
            format!("answer {}, status {:?}, {:?}", it.exchange, it.status, it.ending)
        }
        Event::Visit(it) => format!(
            "{} {}:{}, status {}, {} bytes, {:?}",
            it.method, it.host, it.port, it.status, it.bytes, it.problem
        ),
        Event::Command(it) => format!("command {} in {}", it.command, it.shell),
        Event::CommandEnd { command, exit, .. } => format!("command {command}: {exit}"),
        Event::Gap(it) => format!("gap {}: {}", it.kind, it.message),
        Event::End { exit } => format!("end: {exit}"),
        _ => return None,
    })
}

/// `plan` is as `--dry-run` tells it. Gives the file.
pub fn write(
    machine: &Machine,
    plan: &str,
    outcome: &Result<Recorded, Error>,
) -> Result<PathBuf, Error> {
    let system = rustix::system::uname();
    let system = [system.sysname(), system.release(), system.machine()]
        .map(|it| it.to_string_lossy())
        .join(" ");
    let mut lines = vec![format!(
        "runpen {} on {system}\n{}",
        env!("CARGO_PKG_VERSION"),
        anstream::adapter::strip_str(plan)
    )];
    match outcome {
        Ok(Recorded { id, notices, .. }) => {
            for run in id.iter().flat_map(|id| runs::open(machine, id)) {
                lines.extend(run.run.records.iter().filter_map(|it| {
                    Some(format!("{:>9.3} {}", it.at_us as f64 / 1e6, told(&it.event)?))
                }));
            }
            lines.extend(notices.iter().map(|it| format!("warning: {it}")));
        }
        Err(error) => lines.push(format!("error: {}", error.message)),
    }
    let text = crate::output::safe(&(lines.join("\n") + "\n"));
    let mut bytes = text.replace(&*machine.home.to_string_lossy(), "~").into_bytes();
    variables::redactor(machine).redact(&mut bytes);
    let file = machine.state.join("verbose.log");
    runpen_files::replace_file(&file, &bytes)?;
    Ok(file)
}
