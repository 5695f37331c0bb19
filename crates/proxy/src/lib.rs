//! The box's only way out: the two proxy ports, TLS, the network policy and key swapping.
//!
//! This crate knows no agent and no store. [`Proxy`] gives every request to one [`Handler`], which
//! may answer the request or send it on through [`Upstream`].

mod allow_hint;
mod binding;
mod body;
mod ca_trust;
mod connector;
mod dial;
mod failure;
mod gateway;
mod handler;
mod host_network;
mod io;
mod keys;
mod metadata;
mod origin;
mod policy;
mod routes;
mod server;
mod token;
mod tunnel;
mod upstream;

pub use allow_hint::AllowHint;
pub use binding::Bound;
pub use body::{
    Body, BodyEnd, Observer, Rewriter, error_response, full, held_open, observe, read_whole,
    rewrite,
};
pub use failure::{Failure, Refusal};
pub use gateway::Gateway;
pub use handler::{Handler, ProxyPort};
pub use host_network::HostNetwork;
pub use io::Io;
pub use keys::{Key, KeySource};
pub use origin::{HostRule, Origin};
pub use policy::{Policy, Reach};
pub use routes::{BaseUrl, Route};
pub use server::{Listener, Proxy, ProxyConfig};
pub use upstream::Upstream;
