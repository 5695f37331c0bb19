//! The addresses on which the helper listens in the box, and where each leads on the host.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use parking_lot::Mutex;
use runpen_proxy::{Listener, Origin, ProxyPort};
use runpen_store::Loopback;

#[derive(Clone)]
pub struct BoxListener {
    pub address: SocketAddr,
    /// How the proxy treats a connection to `address`.
    pub route: Listener,
}

impl BoxListener {
    pub fn proxy(address: SocketAddr, port: ProxyPort) -> Self {
        Self { address, route: Listener::Proxy(port) }
    }

    /// Leads to the same address on the host's loopback.
    pub fn forwarding(loopback: &Loopback) -> Self {
        let ip = loopback.host.parse().unwrap_or(IpAddr::V4(Ipv4Addr::LOCALHOST));
        let port = if loopback.provider { ProxyPort::Agent } else { ProxyPort::Commands };
        let origin = Origin::new(false, &loopback.host, loopback.port);
        Self { address: SocketAddr::new(ip, loopback.port), route: Listener::Direct(port, origin) }
    }
}

/// A box's listeners, which the host and the helper both know by their index.
pub struct Listeners {
    initial: Vec<BoxListener>,
    /// The listeners from `runpen allow`. Their indices follow those of `initial`.
    added: Mutex<Vec<BoxListener>>,
}

impl Listeners {
    /// Of several listeners with one address, only the first is kept.
    pub fn new(wanted: impl IntoIterator<Item = BoxListener>) -> Self {
        let mut initial: Vec<BoxListener> = Vec::new();
        for listener in wanted {
            if initial.iter().all(|earlier| earlier.address != listener.address) {
                initial.push(listener);
            }
        }
        Self { initial, added: Mutex::default() }
    }

    /// The listeners that the helper opens before it starts the agent. It passes only these to the
    /// host, so the list never changes.
    pub fn initial(&self) -> &[BoxListener] {
        &self.initial
    }

    pub fn route(&self, index: usize) -> Option<Listener> {
        let added = self.added.lock();
        let listener = self.initial.iter().chain(&*added).nth(index)?;
        Some(listener.route.clone())
    }

    /// Returns the new listener's index, or `None` if its address has a listener already.
    pub fn add(&self, listener: BoxListener) -> Option<usize> {
        let mut added = self.added.lock();
        if self.initial.iter().chain(&*added).any(|other| other.address == listener.address) {
            return None;
        }
        let index = self.initial.len() + added.len();
        added.push(listener);
        Some(index)
    }

    /// Frees the address of an added listener that the helper could not open, for another try.
    /// Its index stays taken.
    pub fn release(&self, address: SocketAddr) {
        let mut added = self.added.lock();
        if let Some(listener) = added.iter_mut().find(|listener| listener.address == address) {
            listener.address.set_port(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_port(port: u16) -> BoxListener {
        BoxListener::proxy((Ipv4Addr::LOCALHOST, port).into(), ProxyPort::Commands)
    }

    #[test]
    fn an_added_listener_is_routed_but_is_not_among_the_initial_ones() {
        let listeners = Listeners::new([3000, 3001, 3000].map(on_port));
        assert_eq!(listeners.add(on_port(3001)), None);
        assert_eq!(listeners.add(on_port(3002)), Some(2));
        assert_eq!(listeners.initial().len(), 2);
        assert!(listeners.route(2).is_some());
        assert!(listeners.route(3).is_none());
    }

    #[test]
    fn a_released_address_is_added_again_under_a_new_index() {
        let listeners = Listeners::new([]);
        assert_eq!(listeners.add(on_port(3000)), Some(0));
        assert_eq!(listeners.add(on_port(3000)), None);
        listeners.release(on_port(3000).address);
        assert_eq!(listeners.add(on_port(3000)), Some(1));
    }
}
