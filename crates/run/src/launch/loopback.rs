//! The ports of the host's loopback that a box reaches at the same address.

use runpen_proxy::{HostRule, Origin};
use runpen_store::Loopback;

/// The ports of the host's loopback that the user named.
pub fn named_loopback_ports(base_urls: &[String], allowed: &[HostRule]) -> Vec<Loopback> {
    let providers = base_urls
        .iter()
        .filter_map(|url| Origin::of_url(url))
        .map(|origin| (HostRule::from(&origin), true));
    let named = providers.chain(allowed.iter().map(|rule| (rule.clone(), false)));
    named.filter_map(|(rule, provider)| forwarded_port(rule, provider)).collect()
}

/// The port of the host's loopback that a rule names, if the box can have it at the same address.
pub fn forwarded_port(rule: HostRule, provider: bool) -> Option<Loopback> {
    // The box, having no privilege, cannot listen on a lower port.
    let port = rule.port.filter(|port| rule.is_loopback() && *port >= 1024)?;
    Some(Loopback { host: rule.host, port, provider })
}
