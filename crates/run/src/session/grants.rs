//! What a live box is given besides its proxy ports. A replay gets none of it.

use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use runpen_host::Error;

use crate::context::RunContext;
use crate::launch::definition::Launch;
use crate::launch::options::Access;
use crate::session::control_socket;
use crate::session::login_page::LoginPages;
use crate::session::published_port::PublishedPort;

/// The default grants nothing.
#[derive(Default)]
pub struct Grants {
    pub(super) ports: Vec<PublishedPort>,
    /// The socket of the user's ssh-agent.
    pub(super) ssh_agent: Option<PathBuf>,
    /// The socket on the host by which `runpen allow` adds hosts and ports.
    pub(super) control_socket: Option<UnixListener>,
    pub(super) login_pages: LoginPages,
}

impl Grants {
    /// Binds the ports of `access`, and the control socket, on the host.
    pub fn new(
        RunContext { machine, scratch, reporter }: RunContext<'_>,
        access: &Access,
        ssh_agent: Option<PathBuf>,
        launch: &Launch,
    ) -> Result<Self, Error> {
        Ok(Self {
            login_pages: LoginPages::new(machine, &launch.folders.writable_paths()),
            ports: PublishedPort::bind_for_run(access, reporter)?,
            ssh_agent,
            control_socket: Some(control_socket::bind(scratch)?),
        })
    }
}
