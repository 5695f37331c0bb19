//! Serves the connections that come out of the box.

use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::sync::Arc;

use http::{Method, Request, Response, StatusCode, Uri};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use runpen_ca::Authority;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::body::boxed;
use crate::{Body, Door, Handler, Io, Origin, error_response, full};

const TLS_HANDSHAKE: u8 = 0x16;

/// What a listener in the box leads to.
#[derive(Clone, Debug)]
pub enum Entrance {
    /// An HTTP proxy.
    Proxy(Door),
    /// One host and port, for clients that dial it themselves.
    Direct(Door, Origin),
}

pub struct Proxy<H> {
    authority: Authority,
    handler: Arc<H>,
}

impl<H: Handler> Proxy<H> {
    pub fn new(authority: Authority, handler: Arc<H>) -> Arc<Self> {
        Arc::new(Self { authority, handler })
    }

    pub async fn serve(self: Arc<Self>, entrance: Entrance, connection: impl Io) {
        match entrance {
            Entrance::Proxy(door) => self.serve_http(door, None, Box::new(connection)).await,
            Entrance::Direct(Door::Agent, origin) => drop(self.open(origin, connection).await),
            Entrance::Direct(Door::Commands, origin) => {
                if let Ok(far) = self.handler.tunnel(&origin).await {
                    self.carry(&origin, connection, far).await;
                }
            }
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
        if request.method() == Method::CONNECT {
            return match (origin, request.uri().host(), request.uri().port_u16()) {
                (None, Some(host), Some(port)) => {
                    self.connect(door, Origin::new(true, host, port), request).await
                }
                _ => error_response(StatusCode::BAD_REQUEST, "CONNECT needs a host and a port"),
            };
        }
        let Some(origin) = origin.or_else(|| Origin::of_uri(request.uri())) else {
            return error_response(
                StatusCode::BAD_REQUEST,
                "this is a proxy, and needs a whole URL",
            );
        };
        let path = request.uri().path_and_query().filter(|path| path.as_str().starts_with('/'));
        *request.uri_mut() = path.cloned().map_or_else(Uri::default, Uri::from);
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
            Door::Commands => match self.handler.tunnel(&to).await {
                Ok(far) => Some(far),
                Err(failure) => return error_response(failure.status(), &failure.to_string()),
            },
        };
        tokio::spawn(async move {
            let Ok(near) = hyper::upgrade::on(request).await.map(TokioIo::new) else { return };
            match far {
                Some(far) => self.carry(&to, near, far).await,
                None => drop(self.open(to, near).await),
            }
        });
        Response::new(full(""))
    }

    /// Serves what a client sends to `to`, ending its TLS if it begins any.
    async fn open(self: Arc<Self>, mut to: Origin, connection: impl Io) -> io::Result<()> {
        let mut connection = BufReader::new(connection);
        let Some(&first) = connection.fill_buf().await?.first() else { return Ok(()) };
        to.tls = first == TLS_HANDSHAKE;
        let plain: Box<dyn Io> = if to.tls {
            let server = self.authority.server(&to.host).map_err(io::Error::other)?;
            let accepted = tokio_rustls::TlsAcceptor::from(server).accept(connection).await;
            Box::new(accepted.inspect_err(|error| {
                // Anything else is a client that went away, as one does when it exits.
                if error.kind() == io::ErrorKind::InvalidData {
                    self.handler.handshake_failed(&to, error.to_string());
                }
            })?)
        } else {
            Box::new(connection)
        };
        self.serve_http(Door::Agent, Some(to), plain).await;
        Ok(())
    }

    async fn carry(&self, to: &Origin, near: impl Io, far: Box<dyn Io>) {
        let ((near_reader, near_writer), (far_reader, far_writer)) =
            (tokio::io::split(near), tokio::io::split(far));
        let mut tally = Tally { handler: &*self.handler, to, bytes: [0; 2] };
        let [sent, received] = &mut tally.bytes;
        let _ = tokio::try_join!(
            pump(near_reader, far_writer, sent),
            pump(far_reader, near_writer, received)
        );
    }
}

/// Reports a tunnel however it ends, also when the run ends first.
struct Tally<'a, H: Handler> {
    handler: &'a H,
    to: &'a Origin,
    bytes: [u64; 2],
}

impl<H: Handler> Drop for Tally<'_, H> {
    fn drop(&mut self) {
        self.handler.tunnel_ended(self.to, self.bytes.iter().sum());
    }
}

async fn pump(
    mut from: impl AsyncReadExt + Unpin,
    mut to: impl AsyncWriteExt + Unpin,
    count: &mut u64,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let len = from.read(&mut buffer).await?;
        if len == 0 {
            return to.shutdown().await;
        }
        to.write_all(&buffer[..len]).await?;
        to.flush().await?;
        *count += len as u64;
    }
}
