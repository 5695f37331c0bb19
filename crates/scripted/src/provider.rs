//! The scripted provider: an HTTP proxy on loopback that plays every host it is asked for, and
//! never dials out. It also answers requests that are sent straight to it.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::JoinHandle;

use http::StatusCode;
use parking_lot::Mutex;
use runpen_ca::Authority;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use crate::responder::{Fault, ReceivedRequest, Responder};
use crate::script::Script;
use crate::server::Server;

/// A running scripted provider. It serves on a thread of its own until it is dropped.
pub struct Provider {
    address: SocketAddr,
    server: Arc<Server>,
    /// Dropping the sender ends the thread.
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Provider {
    pub fn start(script: impl Into<Script>) -> io::Result<Self> {
        let authority = Authority::new("runpen scripted provider").map_err(io::Error::other)?;
        let responder = Mutex::new(Responder::new(script.into()));
        let server = Arc::new(Server { authority, responder });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let address = listener.local_addr()?;
        runtime.spawn(accept_connections(listener, server.clone()));
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::Builder::new().spawn(move || drop(runtime.block_on(stopped)))?;
        Ok(Self { address, server, running: Some((stop, thread)) })
    }

    /// The provider's URL, for `HTTPS_PROXY` or as a base URL.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The CA that a client of the proxy must trust.
    pub fn certificate_pem(&self) -> String {
        self.server.authority.certificate_pem()
    }

    pub fn set_script(&self, script: impl Into<Script>) {
        self.server.responder.lock().script = script.into();
    }

    /// Calls `callback` before each answer of a conversation, with the number of answers before it.
    pub fn before_answer(&self, callback: impl Fn(usize) + Send + 'static) {
        self.server.responder.lock().before_answer = Some(Box::new(callback));
    }

    /// From now on `text` is the answer to a request that offers no tool, or allows none.
    pub fn summarise_with(&self, text: &str) {
        self.server.responder.lock().summary = Some(text.into());
    }

    /// The next call of a conversation gets 503, and the stream of the call after that is cut off.
    pub fn fail_next_two_calls(&self) {
        self.server.responder.lock().next_fault = Some(Fault::Overloaded);
    }

    /// The next call of a conversation that has had `answers` answers gets this `body`: as a stream
    /// if `status` is 200, and otherwise as JSON.
    pub fn reply_after_answers(&self, answers: usize, status: u16, body: &str) {
        let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        self.server.responder.lock().given_replies.insert(answers, (status, body.into()));
    }

    /// From now on the account has the flag by which Claude Code uses message threads.
    pub fn switch_threads_on(&self) {
        self.server.responder.lock().threads.is_flag_on = true;
    }

    /// Why each request that broke a provider's rules was refused, oldest first.
    pub fn refusals(&self) -> Vec<String> {
        self.server.responder.lock().refusals.clone()
    }

    /// From now on a model call with any other key gets 401, which quotes the key.
    pub fn require_key(&self, key: &str) {
        self.server.responder.lock().required_key = Some(key.to_owned());
    }

    /// From now on `gate` judges credentials, in place of any required key. It sees each request
    /// first, and may answer it with a status and a JSON body.
    pub fn guard_with(
        &self,
        gate: impl FnMut(&ReceivedRequest) -> Option<(u16, Value)> + Send + 'static,
    ) {
        let mut responder = self.server.responder.lock();
        responder.required_key = None;
        responder.gate = Some(Box::new(gate));
    }

    /// Issues an access token and a refresh token, in that order. From now on a model call needs
    /// the newest access token.
    pub fn log_in(&self) -> [String; 2] {
        self.server.responder.lock().logins.issue()
    }

    /// The newest access token and refresh token, if there is a login.
    pub fn current_tokens(&self) -> Option<[String; 2]> {
        self.server.responder.lock().logins.current()
    }

    pub fn revoke_access_token(&self) {
        self.server.responder.lock().logins.revoke_access();
    }

    /// How often a spent or unknown refresh token was tried.
    pub fn refused_refreshes(&self) -> u32 {
        self.server.responder.lock().logins.refused_refreshes
    }

    /// The requests so far, oldest first.
    pub fn requests(&self) -> Vec<ReceivedRequest> {
        self.server.responder.lock().seen.clone()
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

async fn accept_connections(listener: TcpListener, server: Arc<Server>) {
    while let Ok((connection, _)) = listener.accept().await {
        let _ = connection.set_nodelay(true);
        tokio::spawn(server.clone().serve(connection));
    }
}
