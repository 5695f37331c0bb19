//! The proxy alone, held open for an agent that runpen does not start.

use std::sync::Arc;
use std::time::Duration;

use runpen_ca::Authority;
use runpen_guest::RunFolder;
use runpen_host::{Error, Scratch};
use runpen_proxy::Proxy;

use crate::launch::definition::Launch;
use crate::launch::placement;
use crate::network::host_listener::HostListener;
use crate::session::signals;
use crate::traffic::handler::Traffic;

/// Is called with the variables that the agent needs, once the proxy is listening.
pub type Announce<'a> = &'a dyn Fn(&[(&'static str, String)]) -> Result<(), Error>;

pub struct AttachedProxy<'a> {
    pub listener: HostListener,
    /// How long to serve. With `None`, only a signal ends the run.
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
        let config = listener.proxy_config(launch.gateway_url());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let served = runtime.block_on(async {
            let mut signals = signals::listen(&signals::TERMINATING)?;
            listener.serve(Proxy::new(authority, config, traffic))?;
            announce(&variables)?;
            let _ = tokio::time::timeout(duration.unwrap_or(Duration::MAX), signals.recv()).await;
            Ok(())
        });
        // This drops the requests that are still under way, which records them.
        runtime.shutdown_background();
        served
    }
}
