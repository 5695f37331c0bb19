//! The ports of the host's loopback that a box reaches at the same address.

use runpen_proxy::{HostRule, Origin};
use runpen_store::Loopback;

/// The ports of the host's loopback that the user named.
pub fn named_loopback_ports(base_urls: &[String], allowed: &[HostRule]) -> Vec<Loopback> {
    let provider_origins = base_urls.iter().filter_map(|url| Origin::of_url(url));
    let of_providers =
        provider_origins.filter_map(|origin| forwarded_port(HostRule::from(&origin), true));
    let of_rules = allowed.iter().filter_map(|rule| forwarded_port(rule.clone(), false));
    of_providers.chain(of_rules).collect()
}

/// The port of the host's loopback that a rule names, if the box can have it at the same address.
/// `provider` says whether a model provider listens there, whose traffic is opened and recorded.
pub fn forwarded_port(rule: HostRule, provider: bool) -> Option<Loopback> {
    // The box, having no privilege, cannot listen on a lower port.
    let port = rule.port.filter(|port| rule.is_loopback() && *port >= 1024)?;
    Some(Loopback { host: rule.host, port, provider })
}
