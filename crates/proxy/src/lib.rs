//! The box's only way out: the two doors, TLS, the network policy and key swapping.
//!
//! It knows no agent and no store. Every request goes to one [`Handler`], which may answer it or
//! send it on through [`Upstream`].

mod body;
mod dial;
mod doors;
mod keys;
mod origin;
mod policy;
mod routes;
mod token;
mod trust;
mod upstream;

use std::future::Future;

use http::{Request, Response};
use tokio::io::{AsyncRead, AsyncWrite};

pub use body::{
    Body, BodyEnd, Observer, Rewriter, error_response, full, observe, read_whole, rewrite, then,
};
pub use dial::{Failure, HostNetwork};
pub use doors::{Entrance, Proxy, Reception};
pub use keys::{Key, KeySource};
pub use origin::{HostRule, Origin};
pub use policy::{Policy, Reach};
pub use routes::{BaseUrl, Gateway, Route};
pub use upstream::Upstream;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Door {
    /// TLS is opened, so that model calls can be seen.
    Agent,
    /// TLS is tunnelled untouched.
    Commands,
}

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin + 'static {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Io for T {}

pub trait Handler: Send + Sync + 'static {
    /// Answers a request. Its URI is only a path and a query.
    fn request(
        &self,
        door: Door,
        origin: Origin,
        request: Request<Body>,
    ) -> impl Future<Output = Response<Body>> + Send;

    /// Opens the far end of a tunnel.
    fn tunnel(
        &self,
        door: Door,
        to: &Origin,
    ) -> impl Future<Output = Result<Box<dyn Io>, Failure>> + Send;

    /// A tunnel has ended, having carried this many bytes.
    fn tunnel_ended(&self, door: Door, to: &Origin, bytes: u64);

    /// A client on the agent's door has refused the run's CA. Gives whether it may be tunnelled.
    fn certificate_refused(&self, to: &Origin) -> bool;
}
