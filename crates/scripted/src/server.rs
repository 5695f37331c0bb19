//! The scripted provider's HTTP and TLS: it accepts tunnels to any host, and serves them itself.

use std::convert::Infallible;
use std::io::Write;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use http::{Method, Request, Response, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use runpen_ca::Authority;
use runpen_dialect::encoding::{Decoded, decode};
use runpen_dialect::{Dialect, bedrock_path, event_stream};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::responder::{ReceivedRequest, Reply, Responder};

const MAX_BODY_LEN: usize = 256 << 20;

pub struct Server {
    pub authority: Authority,
    pub responder: Mutex<Responder>,
}

impl Server {
    /// Serves one connection. The future is boxed because a tunnel is served by this function
    /// again.
    pub fn serve(
        self: Arc<Self>,
        connection: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        let service = hyper::service::service_fn(move |request| {
            let server = self.clone();
            async move { Ok::<_, Infallible>(server.respond(request).await.map(Full::new)) }
        });
        let serving = hyper::server::conn::http1::Builder::new()
            .serve_connection(TokioIo::new(connection), service);
        Box::pin(async move { drop(serving.with_upgrades().await) })
    }

    async fn respond(self: Arc<Self>, request: Request<Incoming>) -> Response<Bytes> {
        if request.method() == Method::CONNECT {
            tokio::spawn(self.serve_tunnel(request));
            return Response::default();
        }
        let (seen, dialect) = read_request(request).await;
        let accepts_gzip = seen
            .headers
            .get(header::ACCEPT_ENCODING)
            .is_some_and(|encodings| encodings.as_bytes().starts_with(b"gzip"));
        let wants_frames = bedrock_path::is_streamed(&seen.path);
        let Reply { status, mut content_type, body } = self.responder.lock().reply(seen, dialect);
        let mut body = body.into_bytes();
        if let Some(dialect) = dialect
            && wants_frames
            && status.is_success()
        {
            content_type = event_stream::CONTENT_TYPE;
            body = dialect.to_frames(&body);
        }

        let mut response =
            Response::builder().status(status).header(header::CONTENT_TYPE, content_type);
        // Real providers compress too, and this makes every client's run a test of decoding.
        // Bedrock does not compress its frames.
        if accepts_gzip && !wants_frames {
            body = gzip(&body);
            response = response.header(header::CONTENT_ENCODING, "gzip");
        }
        response.body(body.into()).unwrap_or_default()
    }

    /// Plays the host that a CONNECT request asks for. Gives `None` if the tunnel cannot be set up.
    async fn serve_tunnel(self: Arc<Self>, request: Request<Incoming>) -> Option<()> {
        let tls_config = self.authority.server(request.uri().host()?).ok()?;
        let tunnel = TokioIo::new(hyper::upgrade::on(request).await.ok()?);
        let connection = tokio_rustls::TlsAcceptor::from(tls_config).accept(tunnel).await.ok()?;
        self.serve(connection).await;
        Some(())
    }
}

/// Reads a whole request, and gives its dialect too if it is a model call.
async fn read_request(request: Request<Incoming>) -> (ReceivedRequest, Option<Dialect>) {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let header_text =
        |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let body = match decode(header_text(header::CONTENT_ENCODING), &body, MAX_BODY_LEN) {
        Decoded::Whole(plain) => plain.into(),
        _ => body,
    };
    let path = head.uri.path();
    let json = serde_json::from_slice::<Value>(&body).ok();
    let dialect =
        if head.method == Method::POST { Dialect::recognise(path, json.as_ref()) } else { None };
    let seen = ReceivedRequest {
        host: header_text(header::HOST).to_owned(),
        path: path.to_owned(),
        query: head.uri.query().unwrap_or_default().to_owned(),
        conversation: dialect
            .map(|dialect| dialect.read_request_at(path, &json.unwrap_or_default())),
        headers: head.headers,
        body,
    };
    (seen, dialect)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap_or_default()
}
