//! Answers a command from the record: a script that prints what it printed, and ends as it ended.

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
const GRACE_S: f64 = 3.0;

/// The shell's arguments in place of `args`. `folder` is what the box has at [`IN_BOX`].
pub fn answer(
    recorded: &Timeline,
    command: &Command,
    args: &[OsText],
    folder: &Path,
) -> io::Result<Vec<OsText>> {
    let mut print = String::new();
    for (stream, fd) in [(Stream::Stdout, 1), (Stream::Stderr, 2)] {
        let (name, bytes) = (format!("{}.{fd}", command.number), recorded.output(command, stream)?);
        if !bytes.is_empty() {
            Dir::open(folder)?.write(&name, &bytes, 0o644)?;
            print += &format!("\\command cat {IN_BOX}/{name} >&{fd}; ");
        }
    }
    let took = command.duration_us.unwrap_or(0) as f64 / 1e6;
    let moved = command.end_cwd.as_ref().filter(|it| **it != command.cwd);
    let change =
        moved.map(|it| format!("\\cd {} 2>/dev/null; ", quoted(it.path()))).unwrap_or_default();
    // What the agent did not wait for must still be running when it looks.
    let script = match command.exit {
        Some(Exit::Code(code)) if recorded.is_background(command) => {
            format!("\\command sleep {took}; {print}{change}(exit {code})")
        }
        Some(Exit::Code(code)) => format!("{print}{change}(exit {code})"),
        Some(Exit::Signal(signal)) => {
            format!("{print}\\command sleep {}; kill -{signal} $$", took + GRACE_S)
        }
        None => format!("{print}\\command sleep {}", u32::MAX >> 1),
    };
    let Some(old) = script_in(args) else { return Ok(vec!["-c".into(), script.into()]) };
    let new = OsText::from_bytes(recorded.agent.with_command(old.bytes(), &script));
    Ok(args
        .iter()
        .map(|arg| if std::ptr::eq(arg, old) { new.clone() } else { arg.clone() })
        .collect())
}
