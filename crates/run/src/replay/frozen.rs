//! Answers a command from the record, with a script that prints the recorded output and ends as
//! the recorded command ended.

use std::io;
use std::path::Path;

use runpen_agents::script_in;
use runpen_files::{Dir, OsText};
use runpen_host::quoted;
use runpen_store::{Exit, Stream};
use runpen_timeline::{Command, Timeline};

/// Where the box has the recorded outputs.
pub const IN_BOX: &str = "/run/runpen-frozen";
/// An agent that stopped a command in the recording gets this much longer to do so again.
const GRACE_SECONDS: f64 = 3.0;
const FOREVER_SECONDS: i32 = i32::MAX;

/// The shell's arguments in place of `args`. `folder` is what the box has at [`IN_BOX`].
pub fn shell_args(
    recorded: &Timeline,
    command: &Command,
    args: &[OsText],
    folder: &Path,
) -> io::Result<Vec<OsText>> {
    let print = write_outputs(recorded, command, folder)?;
    let script = frozen_script(recorded, command, &print);
    let Some(original) = script_in(args) else { return Ok(vec!["-c".into(), script.into()]) };
    // The agent's wrapper around the command stays.
    let wrapped = OsText::from_bytes(recorded.agent.with_command(original.bytes(), &script));
    Ok(args
        .iter()
        .map(|arg| if std::ptr::eq(arg, original) { wrapped.clone() } else { arg.clone() })
        .collect())
}

/// Writes the command's outputs into `folder`, and returns the shell code that prints them.
fn write_outputs(recorded: &Timeline, command: &Command, folder: &Path) -> io::Result<String> {
    let mut print = String::new();
    for (stream, fd) in [(Stream::Stdout, 1), (Stream::Stderr, 2)] {
        let output = recorded.output(command, stream)?;
        if !output.is_empty() {
            let name = format!("{}.{fd}", command.number);
            Dir::open(folder)?.write(&name, &output, 0o644)?;
            print += &format!("\\command cat {IN_BOX}/{name} >&{fd}; ");
        }
    }
    Ok(print)
}

fn frozen_script(recorded: &Timeline, command: &Command, print: &str) -> String {
    let seconds = command.duration_us.unwrap_or(0) as f64 / 1e6;
    let cd = match &command.end_cwd {
        Some(end) if *end != command.cwd => format!("\\cd {} 2>/dev/null; ", quoted(end.path())),
        _ => String::new(),
    };
    match command.exit {
        // A command that the agent did not wait for must still be running when the agent looks.
        Some(Exit::Code(code)) if recorded.is_background(command) => {
            format!("\\command sleep {seconds}; {print}{cd}(exit {code})")
        }
        Some(Exit::Code(code)) => format!("{print}{cd}(exit {code})"),
        Some(Exit::Signal(signal)) => {
            format!("{print}\\command sleep {}; kill -{signal} $$", seconds + GRACE_SECONDS)
        }
        None => format!("{print}\\command sleep {FOREVER_SECONDS}"),
    }
}
