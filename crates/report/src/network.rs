//! The hosts and MCP servers that a run used, besides its model's provider.

use std::collections::{BTreeMap, BTreeSet};

use runpen_proxy::Origin;
use runpen_store::{Event, NetworkRequest};
use runpen_timeline::Timeline;

/// A request is recorded when it ends, which may be this long after its command has.
const MAX_DELAY_US: u64 = 1_000_000;

/// The sum of a run's requests to one host and port.
#[derive(Default)]
pub struct HostTraffic {
    pub requests: usize,
    pub bytes: u64,
    /// Whether the network policy refused any of the requests.
    pub refused: bool,
    /// Whether any of the requests got through.
    pub reached: bool,
    /// Whether a command made any of the requests. The agent's own `git` has the commands' port too, so
    /// only a request at the time of a command counts.
    pub by_command: bool,
}

/// The traffic other than model calls, by host and port.
pub fn traffic_by_host(timeline: &Timeline) -> BTreeMap<(&str, u16), HostTraffic> {
    let mut hosts = BTreeMap::<_, HostTraffic>::new();
    for record in &timeline.record.records {
        let Event::NetworkRequest(request) = &record.event else { continue };
        let traffic = hosts.entry((&*request.host, request.port)).or_default();
        traffic.requests += 1;
        traffic.bytes += request.bytes;
        traffic.refused |= request.refused;
        traffic.reached |= request.problem.is_none();
        if request.by_command && !traffic.by_command {
            traffic.by_command =
                timeline.launch.switches.no_shell || had_command_at(timeline, record.at_us);
        }
    }
    hosts
}

fn had_command_at(timeline: &Timeline, at_us: u64) -> bool {
    let started = timeline.commands.partition_point(|command| command.started_us <= at_us);
    let mut newest_first = timeline.commands[..started].iter().rev();
    newest_first.any(|command| command.ends_after(at_us.saturating_sub(MAX_DELAY_US)))
}

/// The hosts to which the run sent its model calls.
pub fn model_hosts(timeline: &Timeline) -> BTreeSet<String> {
    let urls: BTreeSet<_> =
        timeline.exchanges.iter().map(|exchange| &exchange.request.url).collect();
    urls.into_iter().filter_map(|url| Some(Origin::of_url(url)?.host)).collect()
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
