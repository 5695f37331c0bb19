//! What the proxy asks of its user: an answer to each request, and the far end of each tunnel.

use http::{Request, Response};

use crate::body::Body;
use crate::failure::Failure;
use crate::io::Io;
use crate::origin::Origin;
use crate::tied_secrets::TiedSecrets;

/// Which of the proxy's two ports a client has connected to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProxyPort {
    /// The agent's port. TLS is opened, so that model calls can be seen.
    Agent,
    /// The commands' port. TLS is tunnelled untouched, except to a host that a secret is tied to.
    Commands,
}

/// Decides what becomes of all that comes out of the box.
pub trait Handler: Send + Sync + 'static {
    /// Answers a request. Its URI is only a path and a query.
    fn request(
        &self,
        port: ProxyPort,
        origin: Origin,
        request: Request<Body>,
    ) -> impl Future<Output = Response<Body>> + Send;

    /// Opens the far end of a tunnel.
    fn tunnel(
        &self,
        port: ProxyPort,
        to: &Origin,
    ) -> impl Future<Output = Result<Box<dyn Io>, Failure>> + Send;

    /// The secrets for whose hosts the commands' TLS is opened. `None` while nothing may go out.
    fn tied_secrets(&self) -> Option<&TiedSecrets>;

    /// A tunnel has ended, having carried this many bytes.
    fn tunnel_ended(&self, port: ProxyPort, to: &Origin, bytes: u64);

    /// A client on the agent's port has refused the run's CA. Returns whether it may be tunnelled.
    fn certificate_refused(&self, to: &Origin) -> bool;
}
