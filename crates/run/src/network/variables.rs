//! The environment variables by which clients find runpen's proxy and trust its certificate.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};

use runpen_agents::KNOWN;
use runpen_guest::IN_COMMAND;

pub type Variables = BTreeMap<String, OsString>;

/// The agent's proxy port in a box. Both ports are below the range that the kernel hands out, and
/// away from what servers like to use.
pub const AGENT_PROXY: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 28471));
/// The proxy port in a box for the commands that the agent runs.
pub const COMMANDS_PROXY: SocketAddr =
    SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 28472));

pub const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];
/// Each names a file of trusted certificates, to one kind of client.
const CERTIFICATE_VARIABLES: [&str; 9] = [
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "AWS_CA_BUNDLE",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "DENO_CERT",
];
/// The same for npm, pnpm and Yarn. It beats a `cafile` in any of their files, with which they would
/// trust nothing else.
pub const NPM_CERTIFICATES: &str = "npm_config_cafile";
/// Where a client that takes only a base URL finds the proxy.
pub const BASE_URL: &str = "RUNPEN_URL";
pub const NODE_OPTIONS: &str = "NODE_OPTIONS";
pub const NO_PROXY_VARIABLES: [&str; 2] = ["NO_PROXY", "no_proxy"];
/// A value for `NO_PROXY` that exempts no host. Some clients take an empty list for their own
/// default, which exempts loopback.
pub const NO_HOST: &str = "runpen.invalid";

/// The variables that name a file of trusted certificates, including the ones that only one agent reads.
pub fn certificate_variables() -> impl Iterator<Item = &'static str> {
    let (first, rest) = CERTIFICATE_VARIABLES.split_at(1);
    first.iter().copied().chain(agents_certificate_variables()).chain(rest.iter().copied())
}

/// The variables that name a file of trusted certificates to one agent alone.
pub fn agents_certificate_variables() -> impl Iterator<Item = &'static str> {
    KNOWN.iter().flat_map(|agent| agent.profile().certificate_variables).copied()
}

/// Whether runpen must decide this variable in the box.
pub fn is_reserved_variable(name: &str) -> bool {
    ["HOME", IN_COMMAND].contains(&name) || is_network_variable(name)
}

/// Whether this variable leads to one of the proxy's ports, or to its certificate.
pub fn is_network_variable(name: &str) -> bool {
    name == BASE_URL
        || PROXY_VARIABLES.contains(&name)
        || certificate_variables().any(|variable| variable == name)
}
