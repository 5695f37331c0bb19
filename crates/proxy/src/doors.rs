//! Serves the connections that come out of the box.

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
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::body::boxed;
use crate::trust::{Client, Conduct, Trust};
use crate::{
    BaseUrl, Body, Door, Handler, HostRule, Io, Origin, error_response, full, routes, token,
};

const TLS_HANDSHAKE: u8 = 0x16;
/// In some protocols the server speaks first, and waits this long for nothing.
const CLIENT_SPEAKS_WITHIN: Duration = Duration::from_millis(100);
const NO_DESTINATION: &str = "this request names no destination; start its path with \
    `/forward/<percent-encoded base URL>`, or set a `[gateway]` in runpen's config.toml";

/// What a listener in the box leads to.
#[derive(Clone, Debug)]
pub enum Entrance {
    /// An HTTP proxy.
    Proxy(Door),
    /// One host and port, for clients that dial it themselves.
    Direct(Door, Origin),
}

/// What the doors need to know of themselves.
#[derive(Default)]
pub struct Reception {
    /// Those that they listen on.
    pub ports: Vec<u16>,
    /// What a client must show, where others than the run's can connect.
    pub token: Option<Secret>,
    pub gateway: Option<BaseUrl>,
}

pub struct Proxy<H> {
    authority: Arc<Authority>,
    reception: Reception,
    trust: Trust,
    handler: Arc<H>,
}

impl<H: Handler> Proxy<H> {
    pub fn new(authority: Arc<Authority>, reception: Reception, handler: Arc<H>) -> Arc<Self> {
        Arc::new(Self { authority, reception, trust: Trust::default(), handler })
    }

    pub async fn serve(self: Arc<Self>, entrance: Entrance, connection: impl Io) {
        match entrance {
            Entrance::Proxy(door) => self.serve_http(door, None, Box::new(connection)).await,
            Entrance::Direct(Door::Agent, origin) => drop(self.open(origin, connection).await),
            Entrance::Direct(Door::Commands, origin) => self.pass(origin, connection).await,
        }
    }

    /// Carries a connection to a port that the user allowed, unless it turns out to be for a model.
    async fn pass(self: Arc<Self>, to: Origin, connection: impl Io) {
        let mut connection = BufReader::new(connection);
        let first = tokio::time::timeout(CLIENT_SPEAKS_WITHIN, connection.fill_buf()).await;
        let line = first.ok().and_then(Result::ok).unwrap_or_default();
        let mut words = line.split(|byte| b" ?".contains(byte)).map(String::from_utf8_lossy);
        if words.next().is_some_and(|method| method == "POST")
            && words.next().is_some_and(|path| Dialect::of_path(&path).is_some())
        {
            self.serve_http(Door::Agent, Some(to), Box::new(connection)).await;
        } else if let Ok(far) = self.handler.tunnel(Door::Commands, &to).await {
            self.carry(Door::Commands, &to, connection, far).await;
        }
    }

    /// `origin` is where the connection already leads; without one, requests must name theirs.
    fn serve_http(
        self: Arc<Self>,
        door: Door,
        origin: Option<Origin>,
        connection: Box<dyn Io>,
    ) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        let service = hyper::service::service_fn(move |request| {
            let (proxy, origin) = (self.clone(), origin.clone());
            async move { Ok::<_, Infallible>(proxy.route(door, origin, request).await) }
        });
        let serving = hyper::server::conn::http1::Builder::new()
            .preserve_header_case(true)
            .auto_date_header(false)
            .serve_connection(TokioIo::new(connection), service)
            .with_upgrades();
        Box::pin(async move { drop(serving.await) })
    }

    async fn route(
        self: Arc<Self>,
        door: Door,
        origin: Option<Origin>,
        mut request: Request<Incoming>,
    ) -> Response<Body> {
        let whole = request.uri().path_and_query().map(|path| path.as_str().to_owned());
        let whole = whole.filter(|path| path.starts_with('/')).unwrap_or("/".into());
        let token = self.reception.token.as_ref();
        let after_token = token.and_then(|token| token::after_in_path(token, &whole));
        let in_headers =
            token.is_none_or(|token| token::take_from_headers(token, request.headers_mut()));
        // A connection that leads somewhere has shown the token already.
        if origin.is_none() && after_token.is_none() && !in_headers {
            return no_token(request.uri());
        }
        if request.method() == Method::CONNECT {
            return match (origin, request.uri().host(), request.uri().port_u16()) {
                (None, Some(host), Some(port)) => {
                    self.connect(door, Origin::new(true, host, port), request).await
                }
                _ => error_response(StatusCode::BAD_REQUEST, "CONNECT needs a host and a port"),
            };
        }

        // A client that has a door as both its proxy and its base URL names the door itself.
        let is_a_door = |origin: &Origin| {
            after_token.is_some()
                || self.reception.ports.contains(&origin.port)
                    && HostRule::from(origin).is_loopback()
        };
        let (origin, target) = match origin
            .or_else(|| Origin::of_uri(request.uri()))
            .filter(|it| !is_a_door(it))
        {
            Some(origin) => (origin, whole),
            None => {
                let resolved =
                    routes::resolve(after_token.unwrap_or(&whole), self.reception.gateway.as_ref());
                let Some((route, origin, target)) = resolved else {
                    return error_response(StatusCode::BAD_REQUEST, NO_DESTINATION);
                };
                request.extensions_mut().insert(route);
                origin.set_host(request.headers_mut());
                (origin, target)
            }
        };
        *request.uri_mut() = target.parse().unwrap_or_default();
        self.handler.request(door, origin, request.map(boxed)).await
    }

    async fn connect(
        self: Arc<Self>,
        door: Door,
        to: Origin,
        request: Request<Incoming>,
    ) -> Response<Body> {
        // The agent's door accepts at once: agents retry a refused CONNECT for many seconds, but
        // take a refused request calmly.
        let far = match door {
            Door::Agent => None,
            Door::Commands => match self.handler.tunnel(door, &to).await {
                Ok(far) => Some(far),
                Err(failure) => return error_response(failure.status(), &failure.to_string()),
            },
        };
        tokio::spawn(async move {
            let Ok(near) = hyper::upgrade::on(request).await.map(TokioIo::new) else { return };
            match far {
                Some(far) => self.carry(door, &to, near, far).await,
                None => drop(self.open(to, near).await),
            }
        });
        Response::new(full(""))
    }

    /// Serves what a client sends to `to`, ending its TLS if it begins any.
    async fn open(self: Arc<Self>, mut to: Origin, connection: impl Io) -> io::Result<()> {
        let mut connection = BufReader::new(connection);
        let first = connection.fill_buf().await?;
        to.tls = first.first() == Some(&TLS_HANDSHAKE);
        if !to.tls {
            self.serve_http(Door::Agent, Some(to), Box::new(connection)).await;
            return Ok(());
        }
        let client = Client::new(&to, first);
        if self.trust.is_refused_by(&client) && self.handler.certificate_refused(&to) {
            if let Ok(far) = self.handler.tunnel(Door::Agent, &to).await {
                self.carry(Door::Agent, &to, connection, far).await;
            }
            return Ok(());
        }
        let server = self.authority.server(&to.host).map_err(io::Error::other)?;
        let opened = async {
            let mut plain =
                BufReader::new(tokio_rustls::TlsAcceptor::from(server).accept(connection).await?);
            io::Result::Ok((!plain.fill_buf().await?.is_empty()).then_some(plain))
        };
        match opened.await {
            Ok(Some(plain)) => {
                self.trust.note(client, Conduct::SentRequest);
                self.serve_http(Door::Agent, Some(to), Box::new(plain)).await;
            }
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                self.trust.note(client, Conduct::SaidNo);
                self.handler.certificate_refused(&to);
            }
            Ok(None) | Err(_) => self.trust.note(client, Conduct::LeftSilently),
        }
        Ok(())
    }

    async fn carry(&self, door: Door, to: &Origin, near: impl Io, far: Box<dyn Io>) {
        let ((near_reader, near_writer), (far_reader, far_writer)) =
            (tokio::io::split(near), tokio::io::split(far));
        let mut tally = Tally { handler: &*self.handler, door, to, bytes: [0; 2] };
        let [sent, received] = &mut tally.bytes;
        let _ = tokio::try_join!(
            pump(near_reader, far_writer, sent),
            pump(far_reader, near_writer, received)
        );
    }
}

fn no_token(asked: &Uri) -> Response<Body> {
    let (status, challenge) = match asked.host() {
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

/// Reports a tunnel however it ends, also when the run ends first.
struct Tally<'a, H: Handler> {
    handler: &'a H,
    door: Door,
    to: &'a Origin,
    bytes: [u64; 2],
}

impl<H: Handler> Drop for Tally<'_, H> {
    fn drop(&mut self) {
        self.handler.tunnel_ended(self.door, self.to, self.bytes.iter().sum());
    }
}

async fn pump(
    mut from: impl AsyncReadExt + Unpin,
    mut to: impl AsyncWriteExt + Unpin,
    count: &mut u64,
) -> io::Result<()> {
    // It grows only for a connection that is busy.
    let mut buffer = vec![0; 16 << 10];
    loop {
        let len = from.read(&mut buffer).await?;
        if len == 0 {
            return to.shutdown().await;
        }
        to.write_all(&buffer[..len]).await?;
        to.flush().await?;
        *count += len as u64;
        if len == buffer.len() {
            buffer.resize((len * 2).min(256 << 10), 0);
        }
    }
}
