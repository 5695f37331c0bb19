//! The HTTP server: it serves the page on loopback, to whoever has the token.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::net::TcpListener;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode, header};
use hyper::body::{Frame, SizeHint};
use hyper_util::rt::{TokioIo, TokioTimer};
use percent_encoding::percent_decode_str;
use runpen_host::{Error, ErrorKind};
use subtle::ConstantTimeEq;
use tokio::sync::mpsc::Receiver;

use crate::address::{Address, digest, random_secret};
use crate::page;
use crate::watcher::Watcher;

const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Gives the JSON for the segments of a path after the token, and the fields of its query.
pub type Handler =
    Box<dyn Fn(&[&str], &HashMap<String, String>) -> Result<Vec<u8>, Error> + Send + Sync>;

enum Body {
    /// `None` once it is sent.
    Whole(Option<Bytes>),
    Events(Receiver<Bytes>),
}

impl Body {
    fn of(bytes: impl Into<Bytes>) -> Self {
        Self::Whole(Some(bytes.into()))
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let next = match self.get_mut() {
            Self::Whole(bytes) => Poll::Ready(bytes.take()),
            Self::Events(events) => events.poll_recv(context),
        };
        next.map(|bytes| bytes.map(|bytes| Ok(Frame::data(bytes))))
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.as_ref().map_or(0, Bytes::len) as u64),
            Self::Events(_) => SizeHint::new(),
        }
    }
}

pub struct Server {
    listener: TcpListener,
    site: Site,
}

struct Site {
    port: u16,
    /// The secret that is the first segment of every path.
    token: String,
    /// A secret that redirects to the token once. A browser is started with the ticket, because
    /// other users can read its command line.
    ticket: String,
    is_ticket_used: AtomicBool,
    handler: Handler,
    watcher: Arc<Watcher>,
}

impl Server {
    pub fn new(address: Address, handler: Handler, watcher: Arc<Watcher>) -> io::Result<Self> {
        let Address { listener, token } = address;
        let site = Site {
            port: listener.local_addr()?.port(),
            token,
            ticket: random_secret()?,
            is_ticket_used: false.into(),
            handler,
            watcher,
        };
        Ok(Self { listener, site })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.site.port, self.site.token)
    }

    /// An address that leads to [`Self::url`] once.
    pub fn single_use_url(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.site.port, self.site.ticket)
    }

    /// Returns only if the server fails.
    pub fn serve(self) -> io::Result<Infallible> {
        self.listener.set_nonblocking(true)?;
        let site = Arc::new(self.site);
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let listener = tokio::net::TcpListener::from_std(self.listener)?;
            loop {
                match listener.accept().await {
                    Ok((connection, _)) => spawn_connection(connection, site.clone()),
                    Err(_) => tokio::time::sleep(ACCEPT_RETRY_DELAY).await,
                }
            }
        })
    }
}

fn spawn_connection(connection: tokio::net::TcpStream, site: Arc<Site>) {
    let service = hyper::service::service_fn(move |request| {
        let site = site.clone();
        let (head, _) = request.into_parts();
        tokio::task::spawn_blocking(move || site.respond(&head))
    });
    tokio::spawn(
        hyper::server::conn::http1::Builder::new()
            .timer(TokioTimer::new())
            .serve_connection(TokioIo::new(connection), service),
    );
}

impl Site {
    fn respond(&self, head: &Parts) -> Response<Body> {
        let forbidden =
            || self.plain_text(StatusCode::FORBIDDEN, "Open the address that `runpen ui` printed.");
        let segments: Vec<_> = head.uri.path().split('/').skip(1).collect();
        let Some((secret, path)) = segments.split_first() else { return forbidden() };
        if !is_local_and_same_origin(head) {
            return forbidden();
        }
        // A page that has lost its server asks this first, so that it gives its token to no other
        // program that has taken the port.
        if let ["proof", challenge] = segments[..] {
            return self.plain_text(StatusCode::OK, &digest(format!("{}:{challenge}", self.token)));
        }
        let has_ticket = is_same_secret(secret, &self.ticket)
            && !self.is_ticket_used.swap(true, Ordering::Relaxed);
        if !has_ticket && !is_same_secret(secret, &self.token) {
            return forbidden();
        }
        if head.method != Method::GET {
            return self.plain_text(StatusCode::METHOD_NOT_ALLOWED, "");
        }
        if has_ticket || path.is_empty() {
            return self.plain_text(StatusCode::SEE_OTHER, "");
        }
        if path == [""] {
            return self.response(StatusCode::OK, "text/html", Body::of(page::served()));
        }
        if path == ["events"] {
            return self.response(
                StatusCode::OK,
                "text/event-stream",
                Body::Events(self.watcher.subscribe()),
            );
        }
        let decoded: Vec<_> =
            path.iter().map(|segment| percent_decode_str(segment).decode_utf8_lossy()).collect();
        let path: Vec<_> = decoded.iter().map(|segment| &**segment).collect();
        let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        match (self.handler)(&path, &query.into_owned().collect()) {
            Ok(json) => self.response(StatusCode::OK, "application/json", Body::of(json)),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.plain_text(StatusCode::NOT_FOUND, &error.to_string())
            }
            Err(error) => self.plain_text(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string()),
        }
    }

    fn plain_text(&self, status: StatusCode, text: &str) -> Response<Body> {
        self.response(status, "text/plain", Body::of(text.to_owned()))
    }

    /// A response with the headers that keep the token and the run private. A redirect always
    /// leads to the page.
    fn response(&self, status: StatusCode, media_type: &str, body: Body) -> Response<Body> {
        let mut response = Response::new(body);
        *response.status_mut() = status;
        let mut set_header = |name, text: &str| {
            if let Ok(value) = HeaderValue::from_str(text) {
                response.headers_mut().insert(name, value);
            }
        };
        set_header(header::CACHE_CONTROL, "no-store");
        set_header(header::REFERRER_POLICY, "no-referrer");
        set_header(header::X_FRAME_OPTIONS, "DENY");
        set_header(header::X_CONTENT_TYPE_OPTIONS, "nosniff");
        if status == StatusCode::SEE_OTHER {
            set_header(header::LOCATION, &format!("/{}/", self.token));
        }
        set_header(header::CONTENT_TYPE, &format!("{media_type}; charset=utf-8"));
        response
    }
}

/// Whether a request names this machine as its host, and comes from no other site's page.
fn is_local_and_same_origin(head: &Parts) -> bool {
    let header_text = |name| head.headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let Some(host) = header_text(header::HOST) else { return false };
    // Any port will do, since ssh may forward the viewer to another.
    let host_name = host.rsplit_once(':').map_or(host, |(name, _)| name);
    matches!(host_name, "127.0.0.1" | "localhost")
        && header_text(header::ORIGIN)
            .is_none_or(|origin| origin.strip_prefix("http://") == Some(host))
}

/// Compares in constant time.
fn is_same_secret(given: &str, expected: &str) -> bool {
    given.as_bytes().ct_eq(expected.as_bytes()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site() -> Site {
        Site {
            port: 1,
            token: "token".into(),
            ticket: "ticket".into(),
            is_ticket_used: false.into(),
            handler: Box::new(|path, _| {
                (path == ["runs"]).then(Vec::new).ok_or_else(|| Error::not_found(""))
            }),
            watcher: Arc::new(Watcher::new("/nonexistent".into(), "/nonexistent".into())),
        }
    }

    fn status(site: &Site, path: &str, headers: &[(&str, &str)]) -> u16 {
        let mut request = http::Request::get(path);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        site.respond(&request.body(()).unwrap().into_parts().0).status().as_u16()
    }

    const LOCAL: (&str, &str) = ("host", "localhost:8");

    #[test]
    fn a_request_needs_the_token_a_local_host_and_no_other_origin() {
        let check = |path, headers: &[_], expected| {
            assert_eq!(status(&site(), path, headers), expected, "{path} {headers:?}");
        };
        check("/token/", &[LOCAL], 200);
        check("/token", &[LOCAL], 303);
        check("/token/runs", &[LOCAL, ("origin", "http://localhost:8")], 200);
        check("/token/other", &[LOCAL], 404);
        check("/wrong/runs", &[LOCAL], 403);
        check("/wrong/events", &[LOCAL], 403);
        check("/proof/1", &[LOCAL], 200);
        check("/proof/1", &[("host", "a.example")], 403);
        check("/token/runs", &[], 403);
        check("/token/runs", &[("host", "a.example")], 403);
        check("/token/runs", &[LOCAL, ("origin", "http://a.example")], 403);
    }

    #[test]
    fn the_ticket_works_once() {
        let site = site();
        assert_eq!(status(&site, "/ticket/", &[("host", "a.example")]), 403);
        assert_eq!(status(&site, "/ticket/", &[LOCAL]), 303);
        assert_eq!(status(&site, "/ticket/", &[LOCAL]), 403);
    }
}
