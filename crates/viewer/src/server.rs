//! Serves the page on loopback, to whoever has the token.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode, header};
use http_body_util::Full;
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::Value;
use subtle::ConstantTimeEq;

/// Answers the page's questions, given the parts of the path.
pub type Source = Box<dyn Fn(&[&str]) -> Result<Option<Value>, String> + Send + Sync>;

pub struct Server {
    listener: TcpListener,
    site: Site,
}

struct Site {
    port: u16,
    token: String,
    /// Leads to the token once. Other users can read a browser's command line.
    ticket: String,
    is_ticket_used: AtomicBool,
    source: Source,
}

fn random() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

impl Server {
    /// Port 0 is any that is free.
    pub fn bind(port: u16, source: Source) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let port = listener.local_addr()?.port();
        Ok(Self {
            listener,
            site: Site {
                port,
                token: random()?,
                ticket: random()?,
                is_ticket_used: false.into(),
                source,
            },
        })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.site.port, self.site.token)
    }

    pub fn url_for_one_visit(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.site.port, self.site.ticket)
    }

    /// Returns only if it fails.
    pub fn serve(self) -> io::Result<Infallible> {
        self.listener.set_nonblocking(true)?;
        let site = Arc::new(self.site);
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let listener = tokio::net::TcpListener::from_std(self.listener)?;
            loop {
                let Ok((connection, _)) = listener.accept().await else {
                    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
                    continue;
                };
                let site = site.clone();
                let service = hyper::service::service_fn(move |request| {
                    let (site, (head, _)) = (site.clone(), request.into_parts());
                    tokio::task::spawn_blocking(move || site.respond(&head))
                });
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new()
                        .timer(TokioTimer::new())
                        .serve_connection(TokioIo::new(connection), service),
                );
            }
        })
    }
}

impl Site {
    fn respond(&self, head: &Parts) -> Response<Full<Bytes>> {
        let text = |name| head.headers.get(name).map(|it| it.to_str().unwrap_or_default());
        // Any port will do, since ssh may forward another.
        let is_local = |host: &&str| {
            matches!(
                host.rsplit_once(':').map_or(*host, |(name, _)| name),
                "127.0.0.1" | "localhost"
            )
        };
        let is_own = text(header::HOST).filter(is_local).is_some_and(|host| {
            text(header::ORIGIN).is_none_or(|it| it.strip_prefix("http://") == Some(host))
        });
        let parts: Vec<_> = head.uri.path().split('/').skip(1).collect();
        let starts_with = |secret: &str| {
            is_own && parts.first().is_some_and(|it| it.as_bytes().ct_eq(secret.as_bytes()).into())
        };
        let has_ticket =
            starts_with(&self.ticket) && !self.is_ticket_used.swap(true, Ordering::Relaxed);
        let (status, kind, body) = match parts.get(1..).unwrap_or_default() {
            _ if !has_ticket && !starts_with(&self.token) => (
                StatusCode::FORBIDDEN,
                "text/plain",
                "Open the address that `runpen ui` printed.".into(),
            ),
            _ if head.method != Method::GET => {
                (StatusCode::METHOD_NOT_ALLOWED, "text/plain", String::new())
            }
            path if has_ticket || path.is_empty() => {
                (StatusCode::SEE_OTHER, "text/plain", String::new())
            }
            [""] => (StatusCode::OK, "text/html", crate::page::page(None)),
            path => match (self.source)(path) {
                Ok(Some(value)) => (StatusCode::OK, "application/json", value.to_string()),
                Ok(None) => (
                    StatusCode::NOT_FOUND,
                    "text/plain",
                    "There is nothing at this address.".into(),
                ),
                Err(why) => (StatusCode::INTERNAL_SERVER_ERROR, "text/plain", why),
            },
        };
        let mut response = Response::new(Full::from(body));
        *response.status_mut() = status;
        let fixed = [
            (header::CACHE_CONTROL, "no-store"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::X_FRAME_OPTIONS, "DENY"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        let location = (status == StatusCode::SEE_OTHER)
            .then(|| (header::LOCATION, format!("/{}/", self.token)));
        let all = fixed
            .map(|(name, it)| (name, it.to_owned()))
            .into_iter()
            .chain(location)
            .chain([(header::CONTENT_TYPE, format!("{kind}; charset=utf-8"))]);
        response
            .headers_mut()
            .extend(all.filter_map(|(name, it)| Some((name, HeaderValue::try_from(it).ok()?))));
        response
    }
}
