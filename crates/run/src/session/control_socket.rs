//! The socket on the host by which `runpen allow` gives a live box more hosts and ports: where it
//! is, what is sent on it, and its client.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use runpen_audit::{Cleanup, CleanupList};
use runpen_branch::Branch;
use runpen_files::platform::at_socket;
use runpen_host::{Error, Machine, Scratch};
use runpen_proxy::HostRule;
use serde::{Deserialize, Serialize};

use crate::network::port::Port;

/// The socket's name in a run's scratch folder.
const SOCKET_NAME: &str = "control.socket";

/// One line of JSON on the control socket. The answer is a line with the error, or null.
#[derive(Serialize, Deserialize)]
pub struct AllowRequest {
    pub ports: Vec<Port>,
    pub hosts: Vec<String>,
}

pub fn bind(scratch: &Scratch) -> io::Result<UnixListener> {
    at_socket(scratch.path(), SOCKET_NAME, UnixListener::bind)
}

/// Gives more ports and hosts to the live box whose id starts with `run` or whose branch that is, or else to the project's
/// newest. Returns the name of that box's run, or `None` if there is no such box.
pub fn allow_in_live_box(
    machine: &Machine,
    project: &Path,
    run: Option<&str>,
    ports: &[Port],
    hosts: &[HostRule],
) -> Result<Option<String>, Error> {
    let Some((name, mut socket)) = connect(machine, project, run) else { return Ok(None) };
    let request = AllowRequest {
        ports: ports.into(),
        hosts: hosts.iter().map(HostRule::to_string).collect(),
    };
    writeln!(socket, "{}", serde_json::to_string(&request).map_err(io::Error::other)?)?;
    let mut answer = String::new();
    BufReader::new(socket).read_line(&mut answer)?;
    match serde_json::from_str::<Option<Error>>(&answer) {
        Ok(None) => Ok(Some(name)),
        Ok(Some(failure)) => Err(failure),
        Err(_) => Err(Error::not_found(format!("run {name} has just ended"))),
    }
}

/// Finds the live box that is meant, and returns its run's name and a connection to it.
fn connect(machine: &Machine, project: &Path, run: Option<&str>) -> Option<(String, UnixStream)> {
    let is_meant = |list: &CleanupList| match run {
        Some(name) if let Some(branch) = Branch::find(&machine.state, project, name) => {
            let is_its = |task: &Cleanup| matches!(task, Cleanup::PublishBranch(folder) if folder.path() == branch.folder);
            list.tasks.iter().any(is_its)
        }
        Some(prefix) => list.run.starts_with(prefix),
        None => list.project.path() == project,
    };
    Scratch::all_paths(&machine.state).iter().find_map(|folder| {
        let list = CleanupList::read(folder).filter(is_meant)?;
        let socket = at_socket(folder, SOCKET_NAME, UnixStream::connect).ok()?;
        Some((list.run, socket))
    })
}
