//! The run's end of the control socket: carries out each `runpen allow`.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use runpen_guest::channel::Channel;
use runpen_guest::protocol::{ToBox, receive, send};
use runpen_host::{Error, ErrorKind};
use runpen_proxy::HostRule;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use crate::launch::loopback::forwarded_port;
use crate::session::control_socket::AllowRequest;
use crate::session::listeners::BoxListener;
use crate::session::published_port::PublishedPort;
use crate::session::services::Services;

/// A client that is suspended before it has asked holds up the others for this long at most.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

pub struct AllowServer {
    pub services: Arc<Services>,
    pub channel: Channel,
}

impl AllowServer {
    /// Serves one client at a time, in the background, for as long as the runtime lasts.
    pub fn serve(self, control_socket: std::os::unix::net::UnixListener) -> io::Result<()> {
        control_socket.set_nonblocking(true)?;
        let control_socket = UnixListener::from_std(control_socket)?;
        tokio::spawn(async move {
            while let Ok((client, _)) = control_socket.accept().await {
                self.answer(client).await;
            }
        });
        Ok(())
    }

    async fn answer(&self, client: UnixStream) {
        let mut client = BufReader::new(client);
        let mut line = String::new();
        let _ = tokio::time::timeout(REQUEST_TIMEOUT, client.read_line(&mut line)).await;
        let failure = match serde_json::from_str(&line) {
            Ok(request) => self.allow(request).await.err(),
            Err(_) => {
                Some(Error::usage("the run got no request that it could read").hint("try again"))
            }
        };
        let _ = client.write_all(format!("{}\n", serde_json::json!(failure)).as_bytes()).await;
    }

    async fn allow(&self, request: AllowRequest) -> Result<(), Error> {
        let ports = PublishedPort::bind_all(&request.ports)?;
        for rule in request.hosts.iter().filter_map(|host| host.parse::<HostRule>().ok()) {
            self.services.traffic.allow(rule.clone());
            if let Some(loopback) = forwarded_port(rule, false) {
                self.listen_in_box(BoxListener::forwarding(&loopback)).await?;
            }
        }
        for port in ports {
            port.serve(self.channel.clone(), &self.services.traffic.probe)?;
        }
        Ok(())
    }

    /// Has the helper open `listener`, unless it listens on that address already.
    async fn listen_in_box(&self, listener: BoxListener) -> Result<(), Error> {
        let address = listener.address;
        let Some(index) = self.services.listeners.add(listener) else { return Ok(()) };
        let mut stream = self.channel.open();
        send(&mut stream, &ToBox::Listen(index, address)).await?;
        if let Some(failure) = receive::<Option<String>>(&mut stream).await? {
            self.services.listeners.release(address);
            return Err(Error::new(ErrorKind::Network, failure)
                .hint("stop the server on that port in the box"));
        }
        self.services.traffic.probe.note_own_port(address.port());
        Ok(())
    }
}
