//! The proxy alone, held open for an agent that runpen does not start.

use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::Signal;
use runpen_ca::Authority;
use runpen_guest::RunFolder;
use runpen_host::{Error, Scratch};
use runpen_proxy::Proxy;

use crate::launch::placement;
use crate::launch::state::Launch;
use crate::network::host_listener::HostListener;
use crate::session::signals;
use crate::traffic::handler::Traffic;

/// Gets the variables for the agent, once the proxy is listening.
pub type Announce<'a> = &'a dyn Fn(&[(&'static str, String)]) -> Result<(), Error>;

pub struct AttachedProxy<'a> {
    pub listener: HostListener,
    /// `None` to go on until a signal comes.
    pub duration: Option<Duration>,
    pub announce: Announce<'a>,
}

impl AttachedProxy<'_> {
    /// Serves until a signal comes, or the time is up.
    pub fn serve(
        self,
        scratch: &Scratch,
        launch: &Launch,
        authority: Arc<Authority>,
        traffic: Arc<Traffic>,
    ) -> Result<(), Error> {
        let Self { listener, duration, announce } = self;
        let folder = RunFolder(scratch.folder("run")?);
        fs_err::write(folder.certificates(), listener.certificates(&authority))?;
        let variables = placement::on_host(&listener, folder).network;
        let config = listener.reception(launch.gateway_url());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let served = runtime.block_on(async {
            let mut signals = signals::listen(&[Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP])?;
            listener.serve(Proxy::new(authority, config, traffic))?;
            announce(&variables)?;
            let _ = tokio::time::timeout(duration.unwrap_or(Duration::MAX), signals.recv()).await;
            Ok(())
        });
        // This drops what is still under way, which records it.
        runtime.shutdown_background();
        served
    }
}
