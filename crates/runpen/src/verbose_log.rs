//! The log that `--verbose` writes for a bug report. Each line is redacted and written at once, so a
//! run that hangs or is killed leaves a log too.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Mutex;

use runpen_config::variables;
use runpen_files::{Dir, create_private_dir};
use runpen_host::Machine;
use runpen_secrets::Redactor;

use crate::output;

const FILE: &str = "verbose.log";

/// Sends all that is traced from now on to the log, and returns the log's path.
pub fn start(machine: &Machine) -> io::Result<PathBuf> {
    create_private_dir(&machine.state)?;
    let dir = Dir::open(&machine.state)?;
    // A new file, since another run may still be writing to the last one.
    let _ = dir.remove_file(FILE);
    let log = RedactedLog {
        file: dir.create(FILE, 0o600)?,
        home: machine.home.to_string_lossy().into_owned(),
        redactor: variables::redactor(machine, &runpen_host::Silent),
    };
    tracing_subscriber::fmt()
        .with_writer(Mutex::new(log))
        .with_timer(tracing_subscriber::fmt::time::uptime())
        .with_level(false)
        .with_target(false)
        .log_internal_errors(false)
        .try_init()
        .map_err(io::Error::other)?;
    let uname = rustix::system::uname();
    let system =
        [uname.sysname(), uname.release(), uname.machine()].map(|part| part.to_string_lossy());
    tracing::info!("runpen {} on {}", env!("CARGO_PKG_VERSION"), system.join(" "));
    Ok(machine.state.join(FILE))
}

struct RedactedLog {
    file: File,
    home: String,
    redactor: Redactor,
}

impl Write for RedactedLog {
    /// Each call has one whole event, so no secret is split between two.
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = output::safe(&String::from_utf8_lossy(event));
        let mut bytes = text.replace(&self.home, "~").into_bytes();
        self.redactor.redact(&mut bytes);
        self.file.write_all(&bytes)?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
