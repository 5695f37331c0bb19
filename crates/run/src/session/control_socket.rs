//! The socket on the host by which `runpen allow` gives a live box more hosts and ports.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use runpen_audit::CleanupList;
use runpen_host::{Error, ErrorKind, Machine, Scratch};
use runpen_proxy::HostRule;
use serde::{Deserialize, Serialize};

use crate::network::port::Port;

/// One line of JSON on the control socket. The answer is a line with the error, or null.
#[derive(Serialize, Deserialize)]
pub struct Widening {
    pub ports: Vec<Port>,
    pub hosts: Vec<String>,
}

pub fn at_control<T>(scratch: &Path, act: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    runpen_files::platform::at_socket(scratch, "control.socket", act)
}

/// Widens the project's newest live box, or the one named. Gives its name, unless there is none.
pub fn widen(
    machine: &Machine,
    project: &Path,
    run: Option<&str>,
    ports: &[Port],
    hosts: &[HostRule],
) -> Result<Option<String>, Error> {
    let live = Scratch::all_paths(&machine.state).iter().find_map(|folder| {
        let list = CleanupList::read(folder)
            .filter(|it| run.map_or(it.project.path() == project, |run| it.run.starts_with(run)))?;
        Some((list.run, at_control(folder, UnixStream::connect).ok()?))
    });
    let Some((name, mut socket)) = live else { return Ok(None) };
    let widening =
        Widening { ports: ports.into(), hosts: hosts.iter().map(HostRule::to_string).collect() };
    writeln!(socket, "{}", serde_json::to_string(&widening).map_err(std::io::Error::other)?)?;
    let mut answer = String::new();
    BufReader::new(socket).read_line(&mut answer)?;
    match serde_json::from_str(&answer)
        .map_err(|_| Error::new(ErrorKind::Busy, format!("run {name} has just ended")))?
    {
        Some(error) => Err(error),
        None => Ok(Some(name)),
    }
}
