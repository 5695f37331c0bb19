//! The proxy's server, for the connections that come out of the box.

use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Method, Request, Response, StatusCode, Uri, header};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use runpen_ca::Authority;
use runpen_dialect::Dialect;
use runpen_secrets::Secret;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::body::{Body, boxed, error_response, full};
use crate::ca_trust::{CaTrust, ClientFingerprint, HandshakeOutcome};
use crate::handler::{Handler, ProxyPort};
use crate::io::Io;
use crate::origin::{HostRule, Origin};
use crate::routes::{self, BaseUrl};
use crate::{token, tunnel};

/// The first byte that a TLS client sends.
const TLS_HANDSHAKE: u8 = 0x16;
/// How long to wait for a client's first bytes. In some protocols the server speaks first, and
/// this time is lost.
const FIRST_BYTES_TIMEOUT: Duration = Duration::from_millis(100);
const NO_DESTINATION: &str = "this request names no destination; start its path with \
    `/forward/<percent-encoded base URL>`, or set a `[gateway]` in runpen's config.toml";

/// What a listener in the box leads to.
#[derive(Clone, Debug)]
pub enum Listener {
    /// An HTTP proxy.
    Proxy(ProxyPort),
    /// One host and port, for clients that dial it themselves.
    Direct(ProxyPort, Origin),
}

/// What the proxy needs to know of itself.
#[derive(Default)]
pub struct ProxyConfig {
    /// The numbers of the ports that the proxy listens on.
    pub ports: Vec<u16>,
    /// What a client must show, where processes outside the run can connect.
    pub token: Option<Secret>,
    /// Where a request goes that names no destination.
    pub gateway: Option<BaseUrl>,
}

/// Reads requests and tunnels off connections, and gives them to a [`Handler`].
pub struct Proxy<H> {
    authority: Arc<Authority>,
    config: ProxyConfig,
    trust: CaTrust,
    handler: Arc<H>,
}

impl<H: Handler> Proxy<H> {
    pub fn new(authority: Arc<Authority>, config: ProxyConfig, handler: Arc<H>) -> Arc<Self> {
        Arc::new(Self { authority, config, trust: CaTrust::default(), handler })
    }

    /// Serves one connection that `listener` has accepted, to its end.
    pub async fn serve(self: Arc<Self>, listener: Listener, connection: impl Io) {
        match listener {
            Listener::Proxy(port) => self.serve_http(port, None, Box::new(connection)).await,
            Listener::Direct(ProxyPort::Agent, origin) => {
                drop(self.intercept(origin, connection).await)
            }
            Listener::Direct(ProxyPort::Commands, origin) => {
                self.serve_direct(origin, connection).await
            }
        }
    }

    /// Carries a connection to a port that the user allowed, unless it turns out to be for a model.
    async fn serve_direct(self: Arc<Self>, to: Origin, connection: impl Io) {
        if self.has_secret_for(&to) {
            return drop(self.open_for_secret(to, connection).await);
        }
        let mut connection = BufReader::new(connection);
        let first = tokio::time::timeout(FIRST_BYTES_TIMEOUT, connection.fill_buf()).await;
        if is_model_call(first.ok().and_then(Result::ok).unwrap_or_default()) {
            self.serve_http(ProxyPort::Agent, Some(to), Box::new(connection)).await;
        } else if let Ok(server) = self.handler.tunnel(ProxyPort::Commands, &to).await {
            tunnel::carry(&*self.handler, ProxyPort::Commands, &to, connection, server).await;
        }
    }

    /// `origin` is where the connection already leads; without one, each request must name its own.
    fn serve_http(
        self: Arc<Self>,
        port: ProxyPort,
        origin: Option<Origin>,
        connection: Box<dyn Io>,
    ) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        let service = hyper::service::service_fn(move |request| {
            let proxy = self.clone();
            let origin = origin.clone();
            async move { Ok::<_, Infallible>(proxy.route(port, origin, request).await) }
        });
        let serving = hyper::server::conn::http1::Builder::new()
            .preserve_header_case(true)
            .auto_date_header(false)
            .serve_connection(TokioIo::new(connection), service)
            .with_upgrades();
        Box::pin(async move { drop(serving.await) })
    }

    /// Checks the token, finds where a request goes, and has the handler answer it.
    async fn route(
        self: Arc<Self>,
        port: ProxyPort,
        origin: Option<Origin>,
        mut request: Request<Incoming>,
    ) -> Response<Body> {
        let target = request.uri().path_and_query().map(|target| target.as_str().to_owned());
        let target = target.filter(|target| target.starts_with('/')).unwrap_or("/".into());
        let token = self.config.token.as_ref();
        let is_command = token.is_some() && token::is_from_command(request.headers());
        let port = if is_command { ProxyPort::Commands } else { port };
        let after_token = token.and_then(|token| token::strip_from_path(token, &target));
        let passes_by_headers =
            token.is_none_or(|token| token::take_from_headers(token, request.headers_mut()));
        // A connection that leads somewhere has shown the token already.
        if origin.is_none() && after_token.is_none() && !passes_by_headers {
            return token_required(request.uri());
        }
        if request.method() == Method::CONNECT {
            return match (origin, request.uri().host(), request.uri().port_u16()) {
                (None, Some(host), Some(port_number)) => {
                    self.connect(port, Origin::new(true, host, port_number), request).await
                }
                _ => error_response(StatusCode::BAD_REQUEST, "CONNECT needs a host and a port"),
            };
        }

        // A client that has a proxy port as both its proxy and its base URL names the port itself.
        let (origin, target) = match origin.or_else(|| Origin::of_uri(request.uri())) {
            Some(origin) if after_token.is_none() && !self.is_own_port(&origin) => (origin, target),
            _ => {
                let resolved =
                    routes::resolve(after_token.unwrap_or(&target), self.config.gateway.as_ref());
                let Some((route, origin, target)) = resolved else {
                    return error_response(StatusCode::BAD_REQUEST, NO_DESTINATION);
                };
                request.extensions_mut().insert(route);
                origin.set_host(request.headers_mut());
                (origin, target)
            }
        };
        *request.uri_mut() = target.parse().unwrap_or_default();
        self.handler.request(port, origin, request.map(boxed)).await
    }

    fn is_own_port(&self, origin: &Origin) -> bool {
        self.config.ports.contains(&origin.port) && HostRule::from(origin).is_loopback()
    }

    /// Answers a `CONNECT`, and serves the connection from then on.
    async fn connect(
        self: Arc<Self>,
        port: ProxyPort,
        to: Origin,
        request: Request<Incoming>,
    ) -> Response<Body> {
        // The agent's port accepts at once: agents retry a refused CONNECT for many seconds, but
        // take a refused request calmly.
        let server = match port {
            ProxyPort::Agent => None,
            ProxyPort::Commands if self.has_secret_for(&to) => None,
            ProxyPort::Commands => match self.handler.tunnel(port, &to).await {
                Ok(server) => Some(server),
                Err(failure) => return error_response(failure.status(), &failure.to_string()),
            },
        };
        tokio::spawn(async move {
            let Ok(client) = hyper::upgrade::on(request).await.map(TokioIo::new) else { return };
            match server {
                Some(server) => tunnel::carry(&*self.handler, port, &to, client, server).await,
                None if port == ProxyPort::Commands => drop(self.open_for_secret(to, client).await),
                None => drop(self.intercept(to, client).await),
            }
        });
        Response::new(full(""))
    }

    fn has_secret_for(&self, to: &Origin) -> bool {
        self.handler.tied_secrets().is_some_and(|secrets| secrets.has_host(to))
    }

    /// Serves a command's requests to a host that a secret is tied to. Any other protocol is tunnelled.
    async fn open_for_secret(
        self: Arc<Self>,
        mut to: Origin,
        connection: impl Io,
    ) -> io::Result<()> {
        let port = ProxyPort::Commands;
        let mut connection = BufReader::new(connection);
        let first = connection.fill_buf().await?;
        to.tls = first.first() == Some(&TLS_HANDSHAKE);
        if to.tls {
            let tls_config = self.authority.server(&to.host).map_err(io::Error::other)?;
            let accepted = tokio_rustls::TlsAcceptor::from(tls_config).accept(connection).await;
            if let Some(secrets) = self.handler.tied_secrets()
                && accepted.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::InvalidData)
            {
                secrets.note_refused_certificate(&to);
            }
            self.serve_http(port, Some(to), Box::new(accepted?)).await;
        } else if may_be_http(first) {
            self.serve_http(port, Some(to), Box::new(connection)).await;
        } else if let Ok(server) = self.handler.tunnel(port, &to).await {
            tunnel::carry(&*self.handler, port, &to, connection, server).await;
        }
        Ok(())
    }

    /// Serves what a client sends to `to`. If that is TLS, the proxy poses as `to` with the run's CA.
    async fn intercept(self: Arc<Self>, mut to: Origin, connection: impl Io) -> io::Result<()> {
        let mut connection = BufReader::new(connection);
        let first = connection.fill_buf().await?;
        to.tls = first.first() == Some(&TLS_HANDSHAKE);
        if !to.tls {
            self.serve_http(ProxyPort::Agent, Some(to), Box::new(connection)).await;
            return Ok(());
        }
        let client = ClientFingerprint::new(&to, first);
        if self.trust.is_refused_by(&client) && self.handler.certificate_refused(&to) {
            if let Ok(server) = self.handler.tunnel(ProxyPort::Agent, &to).await {
                tunnel::carry(&*self.handler, ProxyPort::Agent, &to, connection, server).await;
            }
            return Ok(());
        }
        let tls_config = self.authority.server(&to.host).map_err(io::Error::other)?;
        let handshake = async {
            let mut plain = BufReader::new(
                tokio_rustls::TlsAcceptor::from(tls_config).accept(connection).await?,
            );
            io::Result::Ok((!plain.fill_buf().await?.is_empty()).then_some(plain))
        };
        match handshake.await {
            Ok(Some(plain)) => {
                self.trust.record(client, HandshakeOutcome::SentRequest);
                self.serve_http(ProxyPort::Agent, Some(to), Box::new(plain)).await;
            }
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                self.trust.record(client, HandshakeOutcome::Refused);
                self.handler.certificate_refused(&to);
            }
            Ok(None) | Err(_) => self.trust.record(client, HandshakeOutcome::LeftSilently),
        }
        Ok(())
    }
}

/// Whether the first bytes of a connection start as a request of HTTP/1 does.
fn may_be_http(first_bytes: &[u8]) -> bool {
    let method_len = first_bytes.iter().take_while(|byte| byte.is_ascii_uppercase()).count();
    let rest = &first_bytes[method_len..];
    rest.starts_with(b" /") || b" /".starts_with(rest)
}

/// Whether the first bytes of a connection are a plain HTTP request to a model.
fn is_model_call(first_bytes: &[u8]) -> bool {
    let mut words = first_bytes.split(|byte| b" ?".contains(byte)).map(String::from_utf8_lossy);
    words.next().is_some_and(|method| method == "POST")
        && words.next().is_some_and(|path| Dialect::of_path(&path).is_some())
}

/// The response to a client that has not shown the token.
fn token_required(uri: &Uri) -> Response<Body> {
    let (status, challenge) = match uri.host() {
        Some(_) => (StatusCode::PROXY_AUTHENTICATION_REQUIRED, header::PROXY_AUTHENTICATE),
        None => (StatusCode::UNAUTHORIZED, header::WWW_AUTHENTICATE),
    };
    let mut response = error_response(
        status,
        "this proxy serves one run, and needs the whole URL that it gave out",
    );
    response.headers_mut().insert(challenge, HeaderValue::from_static("Basic realm=\"runpen\""));
    response
}
