//! Sends a request on to its origin, with the real key, and brings the reply back as it comes.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, Uri, header};
use hyper::rt::ReadBufCursor;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use runpen_dialect::encoding::{Decoded, decode};
use runpen_secrets::Masker;

use crate::body::boxed;
use crate::dial::{Dialer, root_cause};
use crate::{
    Body, Failure, Gateway, HostNetwork, Io, Key, Origin, Policy, Reach, Route, full, keys,
    read_whole,
};

const MAX_ERROR_LEN: usize = 16 << 20;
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

pub struct Upstream {
    client: Client<Connector, Body>,
    dialer: Arc<Dialer>,
    keys: Vec<Key>,
    gateway: Option<Gateway>,
}

impl Upstream {
    pub fn new(
        network: HostNetwork,
        policy: Policy,
        keys: Vec<Key>,
        gateway: Option<Gateway>,
    ) -> Self {
        let dialer = Arc::new(Dialer::new(network, policy));
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(std::time::Duration::from_secs(30))
            .http1_preserve_header_case(true)
            .build(Connector(dialer.clone()));
        Self { client, dialer, keys, gateway }
    }

    pub fn allow(&self, rule: crate::HostRule) {
        self.dialer.policy.allow(rule);
    }

    pub async fn tunnel(&self, to: &Origin) -> Result<Box<dyn Io>, Failure> {
        self.dialer.for_bytes(to).await
    }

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
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        *request.uri_mut() = format!("{origin}{path}").parse().map_err(|error| failed(&error))?;
        let upgrade = request
            .headers()
            .contains_key(header::UPGRADE)
            .then(|| hyper::upgrade::on(&mut request));
        let headers = request.headers_mut();
        drop_hop_by_hop(headers, upgrade.is_some());
        headers.extend(
            self.dialer.proxy_credentials(origin).map(|value| (header::PROXY_AUTHORIZATION, value)),
        );
        let (mut masker, gateway) =
            (None::<Masker>, self.gateway.as_ref().filter(|_| route == Some(Route::Gateway)));
        if let Some(gateway) = gateway {
            gateway.sign(headers);
            gateway
                .secrets()
                .for_each(|(name, it)| masker.get_or_insert_default().add_named(name, &it));
        }
        let spent = keys::swap(&self.keys, origin, headers);
        spent
            .iter()
            .for_each(|(key, value)| masker.get_or_insert_default().add(value, &key.placeholder));
        if !spent.is_empty() {
            // On a shared front end, another `Host` would hand the key to another tenant.
            origin.set_host(headers);
        }

        let mut response = self.client.request(request).await.map_err(|error| {
            let own = std::error::Error::source(&error)
                .and_then(|source| source.downcast_ref::<Failure>());
            own.cloned().unwrap_or_else(|| failed(&error))
        })?;
        let switches = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        if let Some(near) = upgrade.filter(|_| switches) {
            let far = hyper::upgrade::on(&mut response);
            tokio::spawn(async move {
                let (near, far) = tokio::try_join!(near, far).ok()?;
                tokio::io::copy_bidirectional(&mut TokioIo::new(near), &mut TokioIo::new(far))
                    .await
                    .ok()
            });
        }
        drop_hop_by_hop(response.headers_mut(), switches);
        if response.status() == StatusCode::UNAUTHORIZED {
            spent.iter().for_each(|(key, value)| key.source.rejected(value));
        }
        hide_keys(response.map(boxed), masker).await.map_err(|error| failed(&*error))
    }
}

/// Providers quote a key that they refuse, and the box must not learn it that way.
async fn hide_keys(
    response: Response<Body>,
    masker: Option<Masker>,
) -> Result<Response<Body>, Box<dyn std::error::Error + Send + Sync>> {
    let Some(masker) = masker else { return Ok(response) };
    let (mut head, body) = response.into_parts();
    for value in head.headers.values_mut() {
        if let std::borrow::Cow::Owned(masked) = masker.mask(value.as_bytes()) {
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
        && let std::borrow::Cow::Owned(masked) = masker.mask(&plain)
    {
        head.headers.remove(header::CONTENT_ENCODING);
        head.headers.remove(header::CONTENT_LENGTH);
        body = masked.into();
    }
    Ok(Response::from_parts(head, full(body)))
}

fn drop_hop_by_hop(headers: &mut HeaderMap, is_upgrade: bool) {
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

#[derive(Clone)]
struct Connector(Arc<Dialer>);

impl tower_service::Service<Uri> for Connector {
    type Response = Dialled;
    type Error = Failure;
    type Future = Pin<Box<dyn Future<Output = Result<Dialled, Failure>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let dialer = self.0.clone();
        Box::pin(async move {
            let origin = Origin::of_uri(&uri).ok_or_else(|| Failure::Refused(uri.to_string()))?;
            let (io, is_proxy) = dialer.for_http(&origin).await?;
            Ok(Dialled { io: TokioIo::new(io), is_proxy })
        })
    }
}

struct Dialled {
    io: TokioIo<Box<dyn Io>>,
    is_proxy: bool,
}

impl Connection for Dialled {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.is_proxy)
    }
}

impl hyper::rt::Read for Dialled {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        // Many servers end a reply by closing, with no TLS goodbye. HTTP's own framing tells a cut.
        Pin::new(&mut self.io).poll_read(context, buffer).map(|read| match read {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
            other => other,
        })
    }
}

impl hyper::rt::Write for Dialled {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(context)
    }
}
