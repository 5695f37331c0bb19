//! The scripted provider: an HTTP proxy on loopback that is every host asked of it, and never
//! dials out. It also answers requests sent straight to it.

use std::convert::Infallible;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use runpen_ca::Authority;
use runpen_dialect::encoding::{Decoded, decode};
use runpen_dialect::{Conversation, Dialect, error_body};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::Script;
use crate::logins::Logins;
use crate::pages::page;

const MAX_BODY_LEN: usize = 256 << 20;

/// One request that reached the provider.
#[derive(Clone, Debug)]
pub struct Seen {
    pub host: String,
    pub path: String,
    pub query: String,
    pub headers: HeaderMap,
    /// Less its content-encoding.
    pub body: Bytes,
    /// `None` unless it was a model call.
    pub conversation: Option<Conversation>,
}

impl Seen {
    /// The key or token that it carried.
    pub fn credential(&self) -> &str {
        let value = ["x-api-key", "x-goog-api-key", "api-key", "authorization"]
            .iter()
            .find_map(|name| self.headers.get(*name)?.to_str().ok());
        value.unwrap_or_default().trim_start_matches("Bearer ")
    }
}

#[derive(Default)]
struct State {
    script: Script,
    key: Option<String>,
    logins: Logins,
    seen: Vec<Seen>,
    before_answer: Option<Box<dyn Fn(usize) + Send>>,
    stumbles: u8,
    summary: Option<String>,
}

struct Shared {
    authority: Authority,
    state: Mutex<State>,
}

/// Serves until it is dropped.
pub struct Provider {
    address: SocketAddr,
    shared: Arc<Shared>,
    stop: Option<(tokio::sync::oneshot::Sender<()>, std::thread::JoinHandle<()>)>,
}

impl Provider {
    pub fn start(script: impl Into<Script>) -> io::Result<Self> {
        let authority = Authority::new("runpen scripted provider").map_err(io::Error::other)?;
        let shared = Arc::new(Shared {
            authority,
            state: Mutex::new(State { script: script.into(), ..State::default() }),
        });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
        let (address, serving) = (listener.local_addr()?, shared.clone());
        runtime.spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                let _ = connection.set_nodelay(true);
                tokio::spawn(serve(serving.clone(), connection));
            }
        });
        let (stop, stopped) = tokio::sync::oneshot::channel();
        let thread = std::thread::Builder::new().spawn(move || drop(runtime.block_on(stopped)))?;
        Ok(Self { address, shared, stop: Some((stop, thread)) })
    }

    /// For `HTTPS_PROXY`, or as a base URL.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The CA that a client of the proxy must trust.
    pub fn certificate_pem(&self) -> String {
        self.shared.authority.certificate_pem()
    }

    pub fn set_script(&self, script: impl Into<Script>) {
        self.shared.state().script = script.into();
    }

    /// Calls `act` before each answer of a conversation, with the number of answers before it.
    pub fn before_answer(&self, act: impl Fn(usize) + Send + 'static) {
        self.shared.state().before_answer = Some(Box::new(act));
    }

    /// From now on this is the answer to a request that offers no tool, or allows none.
    pub fn summarise_with(&self, text: &str) {
        self.shared.state().summary = Some(text.into());
    }

    /// The next call of a conversation gets 503, and the stream of the one after it is cut off.
    pub fn stumble(&self) {
        self.shared.state().stumbles = 2;
    }

    /// From now on a model call with any other key gets 401, which quotes the key.
    pub fn require_key(&self, key: &str) {
        self.shared.state().key = Some(key.to_owned());
    }

    /// From now on a model call needs the newest access token. Gives it, and the refresh token.
    pub fn log_in(&self) -> [String; 2] {
        self.shared.state().logins.issue()
    }

    pub fn current_tokens(&self) -> Option<[String; 2]> {
        self.shared.state().logins.current()
    }

    pub fn revoke_access_token(&self) {
        self.shared.state().logins.revoke_access();
    }

    /// How often a spent or unknown refresh token was tried.
    pub fn refused_refreshes(&self) -> u32 {
        self.shared.state().logins.refused_refreshes
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.shared.state().seen.clone()
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.stop.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn serve(
    shared: Arc<Shared>,
    connection: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Pin<Box<dyn Future<Output = ()> + Send>> {
    let service = hyper::service::service_fn(move |request| {
        let shared = shared.clone();
        async move { Ok::<_, Infallible>(shared.route(request).await.map(Full::new)) }
    });
    let serving = hyper::server::conn::http1::Builder::new()
        .serve_connection(TokioIo::new(connection), service);
    Box::pin(async move { drop(serving.with_upgrades().await) })
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn route(self: Arc<Self>, request: Request<Incoming>) -> Response<Bytes> {
        if request.method() == Method::CONNECT {
            tokio::spawn(async move {
                let server = self.authority.server(request.uri().host()?).ok()?;
                let tunnel = TokioIo::new(hyper::upgrade::on(request).await.ok()?);
                serve(self, tokio_rustls::TlsAcceptor::from(server).accept(tunnel).await.ok()?)
                    .await;
                Some(())
            });
            return Response::default();
        }
        let (head, body) = request.into_parts();
        let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
        let text =
            |name| head.headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
        let host = text(header::HOST).to_owned();
        let body = match decode(text(header::CONTENT_ENCODING), &body, MAX_BODY_LEN) {
            Decoded::Whole(plain) => plain.into(),
            _ => body,
        };
        let json = serde_json::from_slice::<Value>(&body).ok();
        let dialect = Dialect::recognise(head.uri.path(), json.as_ref())
            .filter(|_| head.method == Method::POST);
        let conversation = dialect
            .map(|dialect| dialect.read_request_at(head.uri.path(), &json.unwrap_or_default()));
        let seen = Seen {
            host,
            path: head.uri.path().to_owned(),
            query: head.uri.query().unwrap_or_default().to_owned(),
            headers: head.headers,
            body,
            conversation,
        };

        let mut state = self.state();
        let (status, content_type, body) = state.reply(&seen, dialect);
        let mut response =
            Response::builder().status(status).header(header::CONTENT_TYPE, content_type);
        let mut body = body.into_bytes();
        // As real providers do, which makes every client's run a test of decoding.
        if seen
            .headers
            .get(header::ACCEPT_ENCODING)
            .is_some_and(|value| value.as_bytes().starts_with(b"gzip"))
        {
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            body = gzip.write_all(&body).and_then(|()| gzip.finish()).unwrap_or_default();
            response = response.header(header::CONTENT_ENCODING, "gzip");
        }
        state.seen.push(seen);
        response.body(body.into()).unwrap_or_default()
    }
}

impl State {
    fn reply(
        &mut self,
        seen: &Seen,
        dialect: Option<Dialect>,
    ) -> (StatusCode, &'static str, String) {
        const JSON: &str = "application/json";
        let Some((dialect, conversation)) = dialect.zip(seen.conversation.as_ref()) else {
            return match seen.path.as_str() {
                _ if seen.headers.contains_key(header::UPGRADE) => {
                    (StatusCode::UPGRADE_REQUIRED, JSON, error_body("it speaks only HTTP"))
                }
                path if path.ends_with("/token") => match self.logins.grant(&seen.host, &seen.body)
                {
                    Some(grant) => (StatusCode::OK, JSON, grant.to_string()),
                    None => (StatusCode::BAD_REQUEST, JSON, r#"{"error":"invalid_grant"}"#.into()),
                },
                path if let Some(page) = page(path) => (StatusCode::OK, JSON, page.to_string()),
                _ => (
                    StatusCode::NOT_FOUND,
                    JSON,
                    error_body("the scripted provider has no such page"),
                ),
            };
        };
        let credential = seen.credential();
        let by_key = self.key.as_ref().map(|key| key == credential);
        if self.logins.accepts(credential).or(by_key) == Some(false) {
            return (
                StatusCode::UNAUTHORIZED,
                JSON,
                error_body(&format!("invalid credential {credential}")),
            );
        }
        let body = serde_json::from_slice::<Value>(&seen.body).unwrap_or_default();
        if let Some(why) = crate::refusal(dialect, &body) {
            return (StatusCode::BAD_REQUEST, JSON, error_body(&why));
        }
        // Codex offers its tools even when it asks for a title.
        let wants_title = body["text"]["format"].is_object();
        if let Some(act) =
            self.before_answer.as_ref().filter(|_| !wants_title && !conversation.tools.is_empty())
        {
            act(conversation.answers().count());
        }
        if self.stumbles > 0 && !wants_title && !conversation.tools.is_empty() {
            self.stumbles -= 1;
            let whole = dialect.write_stream(
                &self.script.answer(dialect, conversation, false, 0),
                "cut",
                "scripted",
            );
            let start = if whole.len() > 1 { &whole[0] } else { "data: {\"candidates\":[]}\n\n" };
            return match self.stumbles {
                0 => (StatusCode::OK, "text/event-stream", start.into()),
                _ => (StatusCode::SERVICE_UNAVAILABLE, JSON, error_body("Overloaded")),
            };
        }
        let mut answer = self.script.answer(dialect, conversation, wants_title, seen.body.len());
        let has_no_tools = conversation.tools.is_empty()
            || body["toolConfig"]["functionCallingConfig"]["mode"] == "NONE";
        if let Some(summary) = self.summary.clone().filter(|_| has_no_tools) {
            (answer.text, answer.calls) = (summary, Vec::new());
        }
        // Agents send an id back, so it must not depend on when their side requests came.
        let is_alike = |it: &&runpen_dialect::Conversation| {
            it.tools.is_empty() == conversation.tools.is_empty()
        };
        let earlier =
            self.seen.iter().filter_map(|it| it.conversation.as_ref()).filter(is_alike).count();
        let id = (2 * earlier + usize::from(conversation.tools.is_empty())).to_string();
        let model = conversation.model.as_deref().unwrap_or("scripted");
        // A Google login's service puts each reply in an envelope.
        if seen.path.starts_with("/v1internal:") {
            let reply = format!(r#"{{"response":{}}}"#, dialect.write_whole(&answer, &id, model));
            return match conversation.streamed {
                true => (StatusCode::OK, "text/event-stream", format!("data: {reply}\n\n")),
                false => (StatusCode::OK, JSON, reply),
            };
        }
        if conversation.streamed {
            (
                StatusCode::OK,
                "text/event-stream",
                dialect.write_stream(&answer, &id, model).concat(),
            )
        } else {
            (StatusCode::OK, JSON, dialect.write_whole(&answer, &id, model))
        }
    }
}
