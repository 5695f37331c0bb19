//! What a live box is given besides its doors: ports, the user's ssh-agent, a browser for a login,
//! and a socket on the host by which `runpen allow` adds more. A replay gets none of them.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use runpen_host::{Error, Machine, Scratch};

use crate::launch::state::Launch;
use crate::network::port::Port;
use crate::session::control_socket::at_control;

#[derive(Default)]
pub struct Grants {
    pub ports: Vec<(TcpListener, u16)>,
    pub ssh_agent: Option<PathBuf>,
    pub control: Option<UnixListener>,
    /// The program that shows a page, with the host's variables.
    pub browser: Option<(PathBuf, Machine)>,
}

impl Grants {
    pub fn new(
        machine: &Machine,
        ports: &[Port],
        ssh_agent: Option<PathBuf>,
        launch: &Launch,
        scratch: &Scratch,
    ) -> Result<Self, Error> {
        let named =
            machine.env.get("BROWSER").and_then(|it| it.to_str()).filter(|it| !it.is_empty());
        let browser = named
            .into_iter()
            .chain(["xdg-open"])
            .find_map(|it| machine.find_trusted(it, &launch.folders.writable_paths()));
        Ok(Self {
            ports: ports.iter().map(|it| it.listen()).collect::<Result<_, _>>()?,
            ssh_agent,
            control: Some(at_control(scratch.path(), UnixListener::bind)?),
            browser: browser.map(|it| (it, machine.clone())),
        })
    }
}
