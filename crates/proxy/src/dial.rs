//! Opens connections from the host, directly or through the user's own proxy, as policy allows.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use http::{HeaderValue, Request, Uri, header};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::{TcpStream, lookup_host};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::policy::is_public_name;
use crate::{HostRule, Io, Origin, Policy, Reach, full};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// Behind a company proxy, lookups often get no answer at all.
const PROXIED_LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
/// How long one address gets before the next is tried beside it.
const NEXT_ADDRESS_DELAY: Duration = Duration::from_millis(250);
const MAX_RESOLVED_NAMES: usize = 4096;
const SYSTEM_BUNDLES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error(
        "{0} is not allowed; on the host, `runpen allow {0}` lets this run reach it, and `--allow-host` a new one"
    )]
    Refused(String),
    #[error("cannot reach {origin}: {cause}")]
    Unreachable { origin: String, cause: String },
    #[error("a replay has no network")]
    Offline,
}

impl Failure {
    pub(crate) fn unreachable(origin: &Origin, cause: String) -> Self {
        Self::Unreachable { origin: origin.authority(), cause }
    }

    pub fn status(&self) -> http::StatusCode {
        match self {
            Self::Refused(_) => http::StatusCode::FORBIDDEN,
            Self::Unreachable { .. } => http::StatusCode::BAD_GATEWAY,
            Self::Offline => http::StatusCode::NOT_FOUND,
        }
    }
}

pub(crate) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

/// How the host itself reaches the network.
#[derive(Clone, Debug, Default)]
pub struct HostNetwork {
    pub https_proxy: Option<String>,
    pub http_proxy: Option<String>,
    pub no_proxy: String,
    /// Trusted besides the system's own certificates.
    pub certificate_files: Vec<PathBuf>,
    pub certificate_folders: Vec<PathBuf>,
}

impl HostNetwork {
    pub fn trusted_files(&self) -> impl Iterator<Item = &Path> {
        let system = SYSTEM_BUNDLES.iter().map(Path::new).find(|bundle| bundle.exists());
        system.into_iter().chain(self.certificate_files.iter().map(PathBuf::as_path))
    }

    /// Whether a proxy variable's value is of a kind that can be dialled.
    pub fn is_usable_proxy(url: &str) -> bool {
        let proxy = Matcher::builder()
            .all(url.to_owned())
            .build()
            .intercept(&Uri::from_static("https://a/"));
        proxy.is_some_and(|proxy| Origin::of_uri(proxy.uri()).is_some())
    }
}

pub(crate) struct Dialer {
    network: HostNetwork,
    proxies: Matcher,
    pub policy: Policy,
    /// `None` for a name that only the user's proxy can resolve.
    resolved: Mutex<HashMap<String, Option<Vec<IpAddr>>>>,
    /// Reading the certificates takes longer than starting a box, so it waits until needed.
    tls: OnceLock<Result<Arc<ClientConfig>, rustls::Error>>,
}

impl Dialer {
    pub fn new(network: HostNetwork, policy: Policy) -> Self {
        let proxies = Matcher::builder()
            .https(network.https_proxy.clone().unwrap_or_default())
            .http(network.http_proxy.clone().unwrap_or_default())
            .no(network.no_proxy.clone())
            .build();
        Self { network, proxies, policy, resolved: Mutex::default(), tls: OnceLock::new() }
    }

    fn proxy_for(&self, origin: &Origin) -> Option<Intercept> {
        // A proxy's loopback is not the one that the user means, and `NO_PROXY` may name a port.
        let bypassed = HostRule::from(origin).is_loopback()
            || self
                .network
                .no_proxy
                .split(',')
                .any(|entry| entry.trim() == "*" || entry.trim() == origin.host_and_port());
        self.proxies.intercept(&origin.to_string().parse().ok()?).filter(|_| !bypassed)
    }

    /// What a plain HTTP request must carry for the user's proxy. Others have it on their tunnel.
    pub fn proxy_credentials(&self, origin: &Origin) -> Option<HeaderValue> {
        self.proxy_for(origin).filter(|_| !origin.tls)?.basic_auth().cloned()
    }

    /// A connection ready for HTTP, and whether its peer is a proxy, which needs whole URLs.
    pub async fn for_http(&self, origin: &Origin) -> Result<(Box<dyn Io>, bool), Failure> {
        within_time(origin, async {
            match self.proxy_for(origin) {
                Some(proxy) if !origin.tls => Ok((self.to_proxy(&proxy, origin).await?, true)),
                _ => Ok((self.secure(origin, self.for_bytes(origin).await?).await?, false)),
            }
        })
        .await
    }

    /// A plain byte stream to the origin's host and port.
    pub async fn for_bytes(&self, origin: &Origin) -> Result<Box<dyn Io>, Failure> {
        within_time(origin, async {
            let Some(proxy) = self.proxy_for(origin) else {
                return connect(origin, self.policy.reach(origin, self.policy.unnamed)).await;
            };
            let connection = self.to_proxy(&proxy, origin).await?;
            tunnel(connection, &proxy, origin)
                .await
                .map_err(|cause| Failure::unreachable(origin, cause))
        })
        .await
    }

    /// Applies the policy by name, for where the address that is dialled is not judged.
    pub async fn check(&self, origin: &Origin) -> Result<(), Failure> {
        let is_allowed = match self.policy.reach(origin, self.policy.unnamed.min(Reach::Public)) {
            Reach::Nowhere => false,
            Reach::Anywhere => true,
            reach => match self.addresses_of(origin).await {
                Some(addresses) => addresses.into_iter().all(|it| reach.has(it)),
                None => reach == Reach::Remote || is_public_name(&origin.host),
            },
        };
        match is_allowed {
            true => Ok(()),
            false => Err(Failure::Refused(origin.host_and_port())),
        }
    }

    async fn to_proxy(&self, proxy: &Intercept, target: &Origin) -> Result<Box<dyn Io>, Failure> {
        if self.policy.unnamed != Reach::Anywhere {
            self.check(target).await?;
        }
        let proxy = Origin::of_uri(proxy.uri()).ok_or_else(|| {
            Failure::unreachable(target, "your proxy is not an HTTP proxy".into())
        })?;
        let connected =
            async { self.secure(&proxy, connect(&proxy, Reach::Anywhere).await?).await };
        connected
            .await
            .map_err(|failure| Failure::unreachable(target, format!("your proxy: {failure}")))
    }

    async fn addresses_of(&self, origin: &Origin) -> Option<Vec<IpAddr>> {
        let resolved = || self.resolved.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(addresses) = resolved().get(&origin.host) {
            return addresses.clone();
        }
        let found =
            timeout(PROXIED_LOOKUP_TIMEOUT, lookup_host((&*origin.host, origin.port))).await;
        let found = found.ok().and_then(Result::ok).map(|all| all.map(|it| it.ip()).collect());
        let mut resolved = resolved();
        if resolved.len() < MAX_RESOLVED_NAMES {
            resolved.insert(origin.host.clone(), found.clone());
        }
        found
    }

    async fn secure(
        &self,
        origin: &Origin,
        connection: Box<dyn Io>,
    ) -> Result<Box<dyn Io>, Failure> {
        if !origin.tls {
            return Ok(connection);
        }
        let failed =
            |error: &dyn std::error::Error| Failure::unreachable(origin, error.to_string());
        let config = self
            .tls
            .get_or_init(|| tls_config(&self.network))
            .clone()
            .map_err(|error| failed(&error))?;
        let name = ServerName::try_from(origin.host.clone()).map_err(|error| failed(&error))?;
        let secured = tokio_rustls::TlsConnector::from(config).connect(name, connection).await;
        Ok(Box::new(secured.map_err(|error| failed(&error))?))
    }
}

async fn within_time<T>(
    origin: &Origin,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    timeout(CONNECT_TIMEOUT, work)
        .await
        .unwrap_or_else(|_| Err(Failure::unreachable(origin, "timed out".into())))
}

/// The check is on the addresses that are dialled, so a name cannot change in between.
async fn connect(origin: &Origin, reach: Reach) -> Result<Box<dyn Io>, Failure> {
    if reach == Reach::Nowhere {
        return Err(Failure::Refused(origin.host_and_port()));
    }
    let found = lookup_host((&*origin.host, origin.port)).await;
    let found =
        found.map_err(|_| Failure::unreachable(origin, "its name does not resolve".into()))?;
    let allowed = found.filter(|address| reach.has(address.ip()));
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
                let _ = connection.set_nodelay(true);
                return Ok(Box::new(connection));
            }
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    Err(match first_error {
        Some(error) => Failure::unreachable(origin, error.kind().to_string()),
        None => Failure::Refused(origin.host_and_port()),
    })
}

async fn tunnel(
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

fn tls_config(network: &HostNetwork) -> Result<Arc<ClientConfig>, rustls::Error> {
    let mut roots = RootCertStore::empty();
    let files = network.trusted_files().map(|file| (Some(file), None));
    let folders = network.certificate_folders.iter().map(|folder| (None, Some(&**folder)));
    for (file, folder) in files.chain(folders) {
        roots.add_parsable_certificates(
            rustls_native_certs::load_certs_from_paths(file, folder).certs,
        );
    }
    let config = ClientConfig::builder_with_provider(runpen_ca::crypto())
        .with_safe_default_protocol_versions()?;
    let mut config = config.with_root_certificates(roots).with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}
