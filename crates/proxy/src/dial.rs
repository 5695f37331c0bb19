//! Opens connections from the host, directly or through the user's own proxy, as policy allows.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::{HeaderValue, Request, header};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpStream, lookup_host};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::binding::Bound;
use crate::body::full;
use crate::client_certificate::ClientCertificate;
use crate::failure::{Failure, root_cause};
use crate::host_network::HostNetwork;
use crate::io::Io;
use crate::metadata::is_metadata_name;
use crate::origin::{HostRule, Origin};
use crate::policy::{Policy, Reach, is_public_name};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// Behind a company proxy, lookups often get no answer at all.
const PROXIED_LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
/// How long one address gets before the next is tried beside it.
const NEXT_ADDRESS_DELAY: Duration = Duration::from_millis(250);
/// How often a silent connection is probed. A NAT forgets one that is silent for some minutes, as a
/// call is while its model thinks.
const KEEP_ALIVE_PERIOD: Duration = Duration::from_secs(60);
const MAX_RESOLVED_NAMES: usize = 4096;

/// Who reads the HTTP requests on a connection.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Peer {
    Origin,
    /// The user's proxy, which needs whole URLs.
    Proxy,
}

/// Makes every outgoing connection, and so is where the policy is enforced.
pub(crate) struct Dialer {
    network: HostNetwork,
    proxies: Matcher,
    pub policy: Policy,
    client_certificate: Option<Bound<ClientCertificate>>,
    /// The addresses of each name, or `None` for a name that only the user's proxy can resolve.
    resolved: Mutex<HashMap<String, Option<Vec<IpAddr>>>>,
    /// Reading the certificates takes longer than starting a box, so it waits until needed.
    tls: OnceLock<Result<Arc<ClientConfig>, rustls::Error>>,
    /// The same, for the origins that the network's local authorities vouch for.
    local_tls: OnceLock<Result<Arc<ClientConfig>, rustls::Error>>,
}

impl Dialer {
    pub fn new(
        network: HostNetwork,
        policy: Policy,
        client_certificate: Option<Bound<ClientCertificate>>,
    ) -> Self {
        let proxies = Matcher::builder()
            .https(network.https_proxy.clone().unwrap_or_default())
            .http(network.http_proxy.clone().unwrap_or_default())
            .no(network.no_proxy.clone())
            .build();
        Self {
            network,
            proxies,
            policy,
            client_certificate,
            resolved: Mutex::default(),
            tls: OnceLock::new(),
            local_tls: OnceLock::new(),
        }
    }

    /// The user's proxy, if the way to `origin` leads through it.
    fn proxy_for(&self, origin: &Origin) -> Option<Intercept> {
        // A proxy's loopback is not the one that the user means, and `NO_PROXY` may name a port.
        let is_bypassed = HostRule::from(origin).is_loopback()
            || (self.network.no_proxy.split(',').map(str::trim))
                .any(|entry| entry == "*" || entry == origin.host_and_port());
        if is_bypassed {
            return None;
        }
        self.proxies.intercept(&origin.to_string().parse().ok()?)
    }

    /// What a plain HTTP request must carry for the user's proxy. A TLS request needs
    /// nothing, since its tunnel has the credentials.
    pub fn proxy_credentials(&self, origin: &Origin) -> Option<HeaderValue> {
        if origin.tls {
            return None;
        }
        self.proxy_for(origin)?.basic_auth().cloned()
    }

    /// A connection that is ready for HTTP requests.
    pub async fn dial_http(&self, origin: &Origin) -> Result<(Box<dyn Io>, Peer), Failure> {
        with_connect_timeout(origin, async {
            match self.proxy_for(origin) {
                Some(proxy) if !origin.tls => {
                    Ok((self.dial_proxy(&proxy, origin).await?, Peer::Proxy))
                }
                _ => {
                    Ok((self.start_tls(origin, self.dial_tcp(origin).await?).await?, Peer::Origin))
                }
            }
        })
        .await
    }

    /// A plain byte stream to the origin's host and port.
    pub async fn dial_tcp(&self, origin: &Origin) -> Result<Box<dyn Io>, Failure> {
        with_connect_timeout(origin, async {
            let Some(proxy) = self.proxy_for(origin) else {
                return connect(origin, self.policy.reach(origin, self.policy.unnamed)).await;
            };
            let connection = self.dial_proxy(&proxy, origin).await?;
            tunnel_through_proxy(connection, &proxy, origin)
                .await
                .map_err(|cause| Failure::unreachable(origin, cause))
        })
        .await
    }

    /// Applies the policy by name, for the cases in which the address that is dialled is not judged.
    pub async fn check(&self, origin: &Origin) -> Result<(), Failure> {
        let reach = self.policy.reach(origin, self.policy.unnamed.min(Reach::Public));
        let addresses = match reach {
            Reach::Nowhere => return Err(Failure::refused(origin, &[])),
            // A lookup behind a company proxy can take seconds, which a named host is spared.
            Reach::AllButMetadata | Reach::Anywhere => return Ok(()),
            Reach::Public | Reach::Remote => self.addresses_of(origin).await,
        };
        let is_allowed = match &addresses {
            Some(addresses) => addresses.iter().all(|address| reach.allows(*address)),
            None if is_metadata_name(&origin.host) => false,
            None => reach == Reach::Remote || is_public_name(&origin.host),
        };
        if is_allowed {
            Ok(())
        } else {
            Err(Failure::refused(origin, &addresses.unwrap_or_default()))
        }
    }

    async fn dial_proxy(&self, proxy: &Intercept, target: &Origin) -> Result<Box<dyn Io>, Failure> {
        if self.policy.unnamed != Reach::Anywhere {
            self.check(target).await?;
        }
        let proxy = Origin::of_uri(proxy.uri()).ok_or_else(|| {
            Failure::unreachable(target, "your proxy is not an HTTP proxy".into())
        })?;
        let connected =
            async { self.start_tls(&proxy, connect(&proxy, Reach::Anywhere).await?).await };
        connected.await.map_err(|failure| failure.on_the_way_to(target))
    }

    async fn addresses_of(&self, origin: &Origin) -> Option<Vec<IpAddr>> {
        if let Some(addresses) = self.resolved.lock().get(&origin.host) {
            return addresses.clone();
        }
        let lookup = lookup_host((&*origin.host, origin.port));
        let found = match timeout(PROXIED_LOOKUP_TIMEOUT, lookup).await {
            Ok(Ok(addresses)) => Some(addresses.map(|address| address.ip()).collect()),
            _ => None,
        };
        let mut resolved = self.resolved.lock();
        if resolved.len() < MAX_RESOLVED_NAMES {
            resolved.insert(origin.host.clone(), found.clone());
        }
        found
    }

    /// Returns `connection` as it is if the origin has no TLS.
    async fn start_tls(
        &self,
        origin: &Origin,
        connection: Box<dyn Io>,
    ) -> Result<Box<dyn Io>, Failure> {
        if !origin.tls {
            return Ok(connection);
        }
        let failed =
            |error: &dyn std::error::Error| Failure::unreachable(origin, error.to_string());
        let local = &self.network.local_authorities;
        let config = if local.origins.contains(origin) {
            self.local_tls.get_or_init(|| self.network.tls_config(&local.certificates))
        } else {
            self.tls.get_or_init(|| self.network.tls_config(&[]))
        };
        let mut config = config.clone().map_err(|error| failed(&error))?;
        let bound = self.client_certificate.as_ref();
        if let Some(certificate) = bound.and_then(|bound| bound.for_connection(origin)) {
            config = certificate.offered_by(&config);
        }
        let name = ServerName::try_from(origin.host.clone()).map_err(|error| failed(&error))?;
        let secured = tokio_rustls::TlsConnector::from(config).connect(name, connection).await;
        Ok(Box::new(secured.map_err(|error| Failure::of_handshake(origin, &error))?))
    }
}

async fn with_connect_timeout<T>(
    origin: &Origin,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    timeout(CONNECT_TIMEOUT, work)
        .await
        .unwrap_or_else(|_| Err(Failure::unreachable(origin, "timed out".into())))
}

/// Tries the origin's addresses that are within `reach`, and keeps the first connection. The check
/// is on the very addresses that are dialled, so a name cannot change between check and use.
async fn connect(origin: &Origin, reach: Reach) -> Result<Box<dyn Io>, Failure> {
    if reach == Reach::Nowhere {
        return Err(Failure::refused(origin, &[]));
    }
    let found = lookup_host((&*origin.host, origin.port)).await;
    let found: Vec<_> = found
        .map_err(|_| Failure::unreachable(origin, "its name does not resolve".into()))?
        .collect();
    let allowed = found.iter().copied().filter(|address| reach.allows(address.ip()));
    let (v6, v4): (Vec<SocketAddr>, Vec<SocketAddr>) =
        allowed.partition(|address| matches!(address.ip(), IpAddr::V6(_)));
    let alternating =
        (0..v4.len().max(v6.len())).flat_map(|index| [v4.get(index), v6.get(index)]).flatten();
    let mut attempts = JoinSet::new();
    for (turn, &address) in (0..).zip(alternating) {
        attempts.spawn(async move {
            if turn > 0 {
                sleep(NEXT_ADDRESS_DELAY * turn).await;
            }
            TcpStream::connect(address).await
        });
    }
    let mut first_error = None;
    while let Some(Ok(attempt)) = attempts.join_next().await {
        match attempt {
            Ok(connection) => {
                tune(&connection);
                return Ok(Box::new(connection));
            }
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    Err(match first_error {
        Some(error) => Failure::unreachable(origin, error.kind().to_string()),
        None => Failure::refused(origin, &Vec::from_iter(found.iter().map(SocketAddr::ip))),
    })
}

/// Sets the options that the agent would have set on a socket of its own. None is essential.
fn tune(connection: &TcpStream) {
    let _ = connection.set_nodelay(true);
    let probes = TcpKeepalive::new().with_time(KEEP_ALIVE_PERIOD).with_interval(KEEP_ALIVE_PERIOD);
    let _ = SockRef::from(connection).set_tcp_keepalive(&probes);
}

async fn tunnel_through_proxy(
    connection: Box<dyn Io>,
    proxy: &Intercept,
    to: &Origin,
) -> Result<Box<dyn Io>, String> {
    let failed = |error: hyper::Error| format!("your proxy: {}", root_cause(&error));
    let (mut sender, driver) =
        hyper::client::conn::http1::handshake(TokioIo::new(connection)).await.map_err(failed)?;
    tokio::spawn(driver.with_upgrades());
    let mut request = Request::connect(to.host_and_port()).header(header::HOST, to.host_and_port());
    if let Some(credentials) = proxy.basic_auth() {
        request = request.header(header::PROXY_AUTHORIZATION, credentials);
    }
    let request = request.body(full("")).map_err(|error| error.to_string())?;
    let response = sender.send_request(request).await.map_err(failed)?;
    if !response.status().is_success() {
        return Err(format!("your proxy answered {}", response.status()));
    }
    Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await.map_err(failed)?)))
}

#[cfg(test)]
mod tests {
    use runpen_ca::Authority;

    use super::*;

    #[tokio::test]
    async fn a_silent_connection_is_probed() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let connection = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        tune(&connection);
        let socket = SockRef::from(&connection);
        assert!(socket.keepalive().unwrap());
        assert_eq!(socket.tcp_keepalive_time().unwrap(), KEEP_ALIVE_PERIOD);
    }

    #[tokio::test]
    async fn a_tools_own_authority_vouches_only_for_its_registries() {
        let authority = Authority::new("company").unwrap();
        let mut network = HostNetwork::default();
        let local = &mut network.local_authorities;
        local.certificates = runpen_ca::certificates_in(authority.certificate_pem().as_bytes());
        local.origins = vec![Origin::new(true, "registry.test", 443)];
        let dialer = Dialer::new(network, Policy::new(Vec::new(), Reach::Nowhere), None);
        for (host, is_trusted) in [("registry.test", true), ("provider.test", false)] {
            let (client, server) = tokio::io::duplex(1 << 16);
            let accepting =
                tokio_rustls::TlsAcceptor::from(authority.server(host).unwrap()).accept(server);
            let origin = Origin::new(true, host, 443);
            let (dialled, _) = tokio::join!(dialer.start_tls(&origin, Box::new(client)), accepting);
            assert_eq!(dialled.is_ok(), is_trusted, "{host}");
        }
    }

    #[tokio::test]
    async fn only_a_certificate_error_counts_as_an_untrusted_certificate() {
        let dialer =
            Dialer::new(HostNetwork::default(), Policy::new(Vec::new(), Reach::Nowhere), None);
        let origin = Origin::new(true, "provider.test", 443);

        let (client, server) = tokio::io::duplex(1 << 16);
        let config = Authority::new("unknown").unwrap().server(&origin.host).unwrap();
        let accepting = tokio_rustls::TlsAcceptor::from(config).accept(server);
        let (dialled, _) = tokio::join!(dialer.start_tls(&origin, Box::new(client)), accepting);
        let failure = dialled.err().unwrap();
        assert!(matches!(failure, Failure::UntrustedCertificate { .. }), "{failure}");
        assert!(matches!(failure.on_the_way_to(&origin), Failure::UntrustedCertificate { .. }));

        let (client, server) = tokio::io::duplex(1 << 16);
        drop(server);
        let failure = dialer.start_tls(&origin, Box::new(client)).await.err().unwrap();
        assert!(matches!(failure, Failure::Unreachable { .. }), "{failure}");
    }
}
