//! Leads a request for "this machine" back into the box, under whatever name a client has sent it to the
//! proxy. A client goes by `NO_PROXY`, which cannot list every such name.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use parking_lot::Mutex;
use runpen_guest::protocol::Freshness;
use runpen_proxy::{Io, Origin};
use runpen_store::Event;
use runpen_timeline::Timeline;

use crate::launch::definition::Launch;
use crate::network::box_probe::BoxProbe;
use crate::record::recorder::Recorder;

const LOCALHOST: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
/// Behind a company proxy, lookups often get no answer at all.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
/// A box cannot listen on a lower port, so most requests need no look into it.
const FIRST_FREE_PORT: u16 = 1024;

/// The names and addresses that mean "this machine" on the host.
#[derive(Default)]
pub struct OwnAddresses {
    /// False for a run of version 0.1.0, whose requests must fare as they did.
    is_on: bool,
    /// Each name, with its address in the box.
    names: Mutex<HashMap<String, IpAddr>>,
    addresses: Vec<IpAddr>,
    /// Whether a name such as `shop.localtest.me` may be looked up, which can carry data out.
    may_look_up: bool,
}

impl OwnAddresses {
    /// `recorded` is the run that the launch replays, which knows what its lookups came to.
    pub fn of(launch: &Launch, recorded: Option<&Timeline>) -> Self {
        let Some(setup) = &launch.host_setup else { return Self::default() };
        let mut names = HashMap::new();
        for (address, listed) in &setup.own_names {
            names.extend(listed.iter().map(|name| (name.to_ascii_lowercase(), *address)));
        }
        for record in recorded.iter().flat_map(|run| &run.record.records) {
            if let Event::OwnName { host } = &record.event {
                names.insert(host.clone(), LOCALHOST);
            }
        }
        Self {
            is_on: true,
            names: names.into(),
            addresses: setup.own_addresses.clone(),
            may_look_up: recorded.is_none() && !launch.network.reaches_only_model,
        }
    }

    /// A connection to the server in the box, if `to` means this machine and the box has one there.
    pub async fn dial(
        &self,
        to: &Origin,
        probe: &BoxProbe,
        recorder: &Recorder,
    ) -> Option<Box<dyn Io>> {
        // One of runpen's own ports would only lead back here.
        if !self.is_on || probe.is_own_port(to.port) {
            return None;
        }
        let address = match self.known_address(&to.host) {
            Some(address) => address,
            None => self.look_up(to, probe, recorder).await?,
        };
        let addresses = [address, LOCALHOST, Ipv6Addr::LOCALHOST.into()];
        let server = probe.dial(addresses.map(|address| SocketAddr::new(address, to.port)).into());
        Some(Box::new(server.await?))
    }

    fn is_own(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        address.is_loopback() || address.is_unspecified() || self.addresses.contains(&address)
    }

    fn known_address(&self, host: &str) -> Option<IpAddr> {
        match host.parse::<IpAddr>() {
            Ok(address) => self.is_own(address).then(|| address.to_canonical()),
            Err(_) if host == "localhost" || host.ends_with(".localhost") => Some(LOCALHOST),
            Err(_) => self.names.lock().get(host).copied(),
        }
    }

    async fn look_up(&self, to: &Origin, probe: &BoxProbe, recorder: &Recorder) -> Option<IpAddr> {
        if !self.may_look_up
            || to.port < FIRST_FREE_PORT
            || !probe.sockets(Freshness::Exact).await?.listening.contains(&to.port)
        {
            return None;
        }
        let lookup = tokio::net::lookup_host((to.host.as_str(), to.port));
        let found: Vec<_> =
            tokio::time::timeout(LOOKUP_TIMEOUT, lookup).await.ok()?.ok()?.collect();
        let address = found.first()?.ip();
        if !found.iter().all(|found| self.is_own(found.ip())) {
            return None;
        }
        self.names.lock().insert(to.host.clone(), address);
        recorder.event(Event::OwnName { host: to.host.clone() });
        Some(address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_means_this_machine() {
        let own = OwnAddresses {
            names: HashMap::from([("shop.test".into(), LOCALHOST)]).into(),
            addresses: vec!["192.168.1.5".parse().unwrap()],
            ..OwnAddresses::default()
        };
        for host in [
            "0.0.0.0",
            "::",
            "127.8.9.1",
            "::ffff:127.0.0.1",
            "a.b.localhost",
            "shop.test",
            "192.168.1.5",
        ] {
            assert!(own.known_address(host).is_some(), "{host}");
        }
        for host in ["192.168.1.6", "notlocalhost", "localhost.example", "a.shop.test"] {
            assert_eq!(own.known_address(host), None, "{host}");
        }
    }
}
