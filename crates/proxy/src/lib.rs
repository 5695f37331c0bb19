//! The box's only way out: the two proxy ports, TLS, the network policy and key swapping.
//!
//! This crate knows no agent and no store. [`Proxy`] gives every request to one [`Handler`], which
//! may answer the request or send it on through [`Upstream`].

mod allow_hint;
mod binding;
mod body;
mod bursts;
mod ca_trust;
mod client_certificate;
mod cloud_keys;
mod connector;
mod dial;
mod direct;
mod echo;
mod failure;
mod gateway;
mod handler;
mod host_network;
mod io;
mod keys;
mod metadata;
mod origin;
mod policy;
mod rewrite;
mod routes;
mod server;
mod sigv4;
mod tied_secrets;
mod token;
mod tunnel;
mod upstream;

pub use allow_hint::AllowHint;
pub use binding::Bound;
pub use body::{
    Body, BodyEnd, Observer, error_response, full, held_open, next_chunk, observe, read_whole,
};
pub use client_certificate::ClientCertificate;
pub use cloud_keys::{CloudCredential, CloudKey, CloudSource};
pub use direct::send_over;
pub use failure::{Failure, Refusal};
pub use gateway::Gateway;
pub use handler::{Handler, ProxyPort};
pub use host_network::{HostNetwork, LocalAuthorities};
pub use io::Io;
pub use keys::{Key, KeySource, is_same_placeholder};
pub use origin::{HostRule, Origin};
pub use policy::{Policy, Reach};
pub use rewrite::{Rewriter, rewrite};
pub use routes::{BaseUrl, Route};
pub use server::{Listener, Proxy, ProxyConfig};
pub use sigv4::AwsKeys;
pub use tied_secrets::{Scope, TiedSecret, TiedSecrets};
pub use token::COMMANDS_USER;
pub use upstream::{Upstream, UpstreamCredentials};
