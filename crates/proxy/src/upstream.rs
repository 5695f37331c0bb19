//! Sends a request on to its origin, with the real key, and brings the reply back as it comes.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, header};
use hyper::upgrade::OnUpgrade;
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;
use runpen_dialect::encoding::{Decoded, decode};
use runpen_secrets::Masker;

use crate::binding::{Bound, Outgoing};
use crate::body::{Body, boxed, full, read_whole};
use crate::bursts::in_bursts;
use crate::client_certificate::ClientCertificate;
use crate::cloud_keys::{CloudKey, authorise};
use crate::connector::Connector;
use crate::dial::Dialer;
use crate::failure::{Failure, root_cause};
use crate::gateway::{Gateway, NotForGateway};
use crate::host_network::HostNetwork;
use crate::io::Io;
use crate::keys::{Key, swap_placeholders};
use crate::origin::{HostRule, Origin};
use crate::policy::{Policy, Reach};
use crate::routes::Route;
use crate::tied_secrets::TiedSecrets;

const MAX_ERROR_LEN: usize = 16 << 20;
/// The headers that concern one connection, and so are not passed on.
const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "proxy-authenticate",
    "proxy-authorization",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// The way from the host to the network.
pub struct Upstream {
    client: Client<Connector, Body>,
    dialer: Arc<Dialer>,
    keys: Mutex<Arc<Vec<Key>>>,
    cloud_keys: Vec<CloudKey>,
    gateway: Option<Gateway>,
    pub tied_secrets: Arc<TiedSecrets>,
}

/// All by which the host proves who is calling. Each is bound to its origins.
#[derive(Default)]
pub struct UpstreamCredentials {
    pub keys: Vec<Key>,
    pub cloud_keys: Vec<CloudKey>,
    pub gateway: Option<Gateway>,
    pub client_certificate: Option<Bound<ClientCertificate>>,
    pub tied_secrets: Arc<TiedSecrets>,
}

impl Upstream {
    pub fn new(network: HostNetwork, policy: Policy, credentials: UpstreamCredentials) -> Self {
        let UpstreamCredentials { keys, cloud_keys, gateway, client_certificate, tied_secrets } =
            credentials;
        let dialer = Arc::new(Dialer::new(network, policy, client_certificate));
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(Duration::from_secs(30))
            .http1_preserve_header_case(true)
            .build(Connector(dialer.clone()));
        Self { client, dialer, keys: Mutex::new(keys.into()), cloud_keys, gateway, tied_secrets }
    }

    /// Adds a key, while the run goes on.
    pub fn add_key(&self, key: Key) {
        Arc::make_mut(&mut self.keys.lock()).push(key);
    }

    /// Adds a host to the policy, while the run goes on.
    pub fn allow(&self, rule: HostRule) {
        self.dialer.policy.allow(rule);
    }

    /// Whether the user has named `origin`, so that it may be reached whatever its address.
    pub fn is_named(&self, origin: &Origin) -> bool {
        self.dialer.policy.reach(origin, Reach::Nowhere) != Reach::Nowhere
    }

    /// Opens a plain byte stream to `to`, if the policy allows.
    pub async fn tunnel(&self, to: &Origin) -> Result<Box<dyn Io>, Failure> {
        self.dialer.dial_tcp(to).await
    }

    /// Sends a request whose URI is only a path and a query, if the policy allows. A redirect is not
    /// followed: the client gets it, and has only placeholders to send there.
    pub async fn send(
        &self,
        origin: &Origin,
        mut request: Request<Body>,
    ) -> Result<Response<Body>, Failure> {
        let failed =
            |error: &dyn std::error::Error| Failure::unreachable(origin, root_cause(error));
        let route = request.extensions().get::<Route>().copied();
        if self.dialer.policy.unnamed == Reach::Anywhere && route == Some(Route::Forwarded) {
            self.dialer.check(origin).await?;
        }
        let upgrade = request
            .headers()
            .contains_key(header::UPGRADE)
            .then(|| hyper::upgrade::on(&mut request));
        let mut request = Outgoing::new(origin, request)?;
        drop_hop_by_hop(request.headers_mut(), upgrade.is_some());
        if let Some(credentials) = self.dialer.proxy_credentials(origin) {
            request.headers_mut().insert(header::PROXY_AUTHORIZATION, credentials);
        }
        // The masker knows each secret that goes into the request, and is `None` if none does.
        let mut masker = None::<Masker>;
        if route == Some(Route::Gateway) {
            let no_gateway = || Failure::NoGateway(origin.clone());
            let gateway = self.gateway.as_ref().ok_or_else(no_gateway)?;
            gateway.sign(&mut request).map_err(|NotForGateway| no_gateway())?;
            gateway.add_secrets_to(masker.get_or_insert_default());
        }
        let keys = self.keys.lock().clone();
        let swapped = swap_placeholders(&keys, &mut request).await;
        for key in &swapped {
            masker.get_or_insert_default().add(&key.value, key.placeholder);
        }
        // A call with a provider's key stays as the agent made it.
        let tied = if masker.is_none() { self.tied_secrets.swap(&mut request) } else { Ok(None) };
        let echo_filter = match tied {
            Ok(filter) => filter,
            Err(refusal) => return Ok(refusal.into_response()),
        };
        // A signature covers headers, so it comes after each change to them.
        let cloud_key = authorise(&self.cloud_keys, &mut request).await?;
        if let Some(key) = &cloud_key {
            key.credential.add_secrets_to(masker.get_or_insert_default(), key.placeholder);
        }

        let mut response = self.client.request(request.into_request()).await.map_err(|error| {
            let from_dialer = std::error::Error::source(&error)
                .and_then(|source| source.downcast_ref::<Failure>());
            let failure = from_dialer.cloned().unwrap_or_else(|| failed(&error));
            self.tied_secrets.note_failure(origin, &failure);
            failure
        })?;
        let is_upgraded = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        if is_upgraded && let Some(client_side) = upgrade {
            tokio::spawn(join_upgraded(client_side, hyper::upgrade::on(&mut response)));
        }
        drop_hop_by_hop(response.headers_mut(), is_upgraded);
        if response.status() == StatusCode::UNAUTHORIZED {
            for key in &swapped {
                key.source.rejected(&key.value);
            }
        }
        // AWS answers 403 to keys that have expired.
        if matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
            && let Some(key) = &cloud_key
        {
            key.source.rejected(&key.credential);
        }
        let mut response = response.map(|body| in_bursts(boxed(body)));
        if let Some(filter) = echo_filter {
            response = filter.apply(response).await.map_err(|error| failed(&*error))?;
        }
        mask_response(response, masker).await.map_err(|error| failed(&*error))
    }
}

/// Copies between the two sides of a connection that has left HTTP, as for a WebSocket.
pub(crate) async fn join_upgraded(client: OnUpgrade, origin: OnUpgrade) {
    let Ok((client, origin)) = tokio::try_join!(client, origin) else { return };
    let _ =
        tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(origin)).await;
}

/// Masks the headers, and the body of an error. Providers quote a key that they refuse, and the box
/// must not learn the key that way.
async fn mask_response(
    response: Response<Body>,
    masker: Option<Masker>,
) -> Result<Response<Body>, Box<dyn std::error::Error + Send + Sync>> {
    let Some(masker) = masker else { return Ok(response) };
    let (mut head, body) = response.into_parts();
    for value in head.headers.values_mut() {
        if let Cow::Owned(masked) = masker.mask(value.as_bytes()) {
            *value = HeaderValue::from_bytes(&masked)?;
        }
    }
    if head.status.is_success() || head.status.is_informational() {
        return Ok(Response::from_parts(head, body));
    }
    let mut body = read_whole(body, MAX_ERROR_LEN).await?;
    let encoding = head.headers.get(header::CONTENT_ENCODING).and_then(|value| value.to_str().ok());
    if let Decoded::Whole(plain) | Decoded::Partial(plain) =
        decode(encoding.unwrap_or_default(), &body, MAX_ERROR_LEN)
        && let Cow::Owned(masked) = masker.mask(&plain)
    {
        head.headers.remove(header::CONTENT_ENCODING);
        head.headers.remove(header::CONTENT_LENGTH);
        body = masked.into();
    }
    Ok(Response::from_parts(head, full(body)))
}

pub(crate) fn drop_hop_by_hop(headers: &mut HeaderMap, is_upgrade: bool) {
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed: Vec<_> = listed
        .flat_map(|list| list.split(','))
        .map(|name| name.trim().to_ascii_lowercase())
        .collect();
    for name in listed.iter().map(String::as_str).chain(HOP_BY_HOP) {
        if !(is_upgrade && matches!(name, "connection" | "upgrade")) {
            headers.remove(name);
        }
    }
}
