//! The hosts and MCP servers that a run used, besides its model's provider.

use std::collections::{BTreeMap, BTreeSet};

use runpen_proxy::Origin;
use runpen_store::NetworkRequest;
use runpen_timeline::Timeline;

/// The sum of a run's requests to one host and port.
#[derive(Default)]
pub struct HostTraffic {
    pub requests: usize,
    pub bytes: u64,
    /// Whether the network policy refused any of the requests.
    pub refused: bool,
}

/// The traffic other than model calls, by host and port.
pub fn traffic_by_host(timeline: &Timeline) -> BTreeMap<(&str, u16), HostTraffic> {
    let mut hosts = BTreeMap::<_, HostTraffic>::new();
    for request in &timeline.network_requests {
        let traffic = hosts.entry((&*request.host, request.port)).or_default();
        traffic.requests += 1;
        traffic.bytes += request.bytes;
        traffic.refused |= request.refused;
    }
    hosts
}

/// Each MCP server that the agent used: its name, and its transport, `stdio` or `http`.
pub fn mcp_servers(timeline: &Timeline) -> BTreeSet<(String, &'static str)> {
    let over_stdio = timeline.servers.iter().map(|server| (server.name.clone(), "stdio"));
    let over_http = timeline
        .network_requests
        .iter()
        .filter(|request| request.rpc.is_some())
        .map(|request| (server_name(timeline, request), "http"));
    over_stdio.chain(over_http).collect()
}

/// The name that the agent's settings give the server that `request` went to, or else its address.
fn server_name(timeline: &Timeline, request: &NetworkRequest) -> String {
    let configured = timeline.launch.servers.iter().find(|server| {
        let origin = server.url.as_deref().and_then(Origin::of_url);
        origin.is_some_and(|origin| origin.host == request.host && origin.port == request.port)
    });
    match configured {
        Some(server) => server.name.clone(),
        None => format!("{}:{}", request.host, request.port),
    }
}
