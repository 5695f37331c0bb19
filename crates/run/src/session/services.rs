//! The host's end of each stream that the box opens, and the streams that the host opens into it.

use std::fs::File;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use runpen_guest::channel::{Channel, Stream};
use runpen_guest::protocol::{FromShim, Purpose, TERMINAL, ToBox, receive, send};
use runpen_guest::relay::{file_to_stream, stream_to_file};
use runpen_host::{Error, ErrorKind, Machine};
use runpen_proxy::{HostRule, Io, Listener, Origin, Proxy, ProxyPort};
use runpen_store::Loopback;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, UnixListener, UnixStream};

use crate::launch::loopback::forwarded_port;
use crate::network::port::Port;
use crate::session::commands::Commands;
use crate::session::control_socket::Widening;
use crate::session::login_page::{login_callback, show_page};
use crate::session::mcp_servers::Servers;
use crate::traffic::handler::Traffic;

/// More than anybody tries to log in during one run.
const MAX_LOGINS: usize = 5;

pub struct Services {
    pub proxy: Arc<Proxy<Traffic>>,
    pub traffic: Arc<Traffic>,
    /// Where each of the box's listeners is, and leads.
    pub entrances: Mutex<Vec<(SocketAddr, Listener)>>,
    pub commands: Commands,
    pub servers: Servers,
    /// What a container's standard input, output, error and terminal are joined to.
    pub stdio: Mutex<[Option<File>; 4]>,
    /// The terminal is its standard input too.
    pub has_keys: bool,
    pub ssh_agent: Option<PathBuf>,
    pub browser: Option<(PathBuf, Machine)>,
    pub logins_left: AtomicUsize,
}

pub fn entrance_for(named: &Loopback) -> (SocketAddr, Listener) {
    let address =
        SocketAddr::new(named.host.parse().unwrap_or(IpAddr::V4(Ipv4Addr::LOCALHOST)), named.port);
    let door = if named.provider { ProxyPort::Agent } else { ProxyPort::Commands };
    (address, Listener::Direct(door, Origin::new(false, &named.host, named.port)))
}

impl Services {
    pub fn logins_for(is_live: bool) -> AtomicUsize {
        if is_live { MAX_LOGINS } else { 0 }.into()
    }

    pub async fn serve(self: Arc<Self>, channel: Channel, mut stream: Stream) -> io::Result<()> {
        match receive(&mut stream).await? {
            Purpose::Shell => self.serve_shim(&channel, stream).await?,
            Purpose::Connection(index) => {
                if let Some((_, entrance)) = self.entrances.lock().get(index) {
                    // Nothing waits for it at the end: the far side may never close.
                    tokio::spawn(self.proxy.clone().serve(entrance.clone(), stream));
                }
            }
            Purpose::SshAgent => {
                if let Some(socket) = self.ssh_agent.clone() {
                    tokio::spawn(async move {
                        copy_bidirectional(&mut UnixStream::connect(socket).await?, &mut stream)
                            .await
                    });
                }
            }
            Purpose::Stdio(number) => {
                let Some(file) = self.stdio.lock().get_mut(number).and_then(Option::take) else {
                    return Ok(());
                };
                match number {
                    0 => file_to_stream(file, stream),
                    TERMINAL => {
                        let (screen, mut keys) = tokio::io::split(stream);
                        // The stream must close when the screen has ended, and nothing can interrupt
                        // the thread that waits for keys, so that must not hold it.
                        let (mut typed, for_thread) = tokio::io::duplex(4096);
                        if self.has_keys {
                            file_to_stream(file.try_clone()?, for_thread);
                        }
                        let typing = async {
                            let _ = tokio::io::copy(&mut typed, &mut keys).await;
                            std::future::pending().await
                        };
                        tokio::select! {
                            _ = stream_to_file(screen, file) => {}
                            () = typing => {}
                        }
                    }
                    _ => drop(stream_to_file(stream, file).await),
                }
            }
            Purpose::Control => {}
        }
        Ok(())
    }

    pub async fn serve_shim(&self, channel: &Channel, mut stream: impl Io) -> io::Result<()> {
        match receive(&mut stream).await? {
            FromShim::Call(call) => self.commands.serve(call, stream).await,
            FromShim::Workdir(call) => self.commands.check_workdir(call, stream).await,
            FromShim::McpShim(call) => self.servers.serve(call, stream).await,
            FromShim::Browse(url) => send(&mut stream, &self.begin_login(channel, &url)).await,
            _ => Ok(()),
        }
    }

    /// Gives whether the page is being shown.
    fn begin_login(&self, channel: &Channel, url: &str) -> bool {
        let take_one = || {
            self.logins_left
                .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1))
                .is_ok()
        };
        let Some(callback) = login_callback(url).filter(|_| take_one()) else { return false };
        let port =
            callback.map(|port| Port { on_host: (Ipv4Addr::LOCALHOST, port).into(), in_box: port });
        let _ = port.map(|port| Ok::<_, Error>(publish(channel.clone(), port.listen()?)?));
        self.browser.as_ref().is_some_and(|browser| show_page(browser, url))
    }

    /// Serves `runpen allow` for as long as the runtime lasts.
    pub fn take_orders(
        self: Arc<Self>,
        channel: Channel,
        listener: std::os::unix::net::UnixListener,
    ) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        let listener = UnixListener::from_std(listener)?;
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (mut socket, mut line) = (BufReader::new(socket), String::new());
                let _ = socket.read_line(&mut line).await;
                let Ok(widening) = serde_json::from_str(&line) else { continue };
                let failure = self.widen(&channel, widening).await.err();
                let _ =
                    socket.write_all(format!("{}\n", serde_json::json!(failure)).as_bytes()).await;
            }
        });
        Ok(())
    }

    async fn widen(&self, channel: &Channel, widening: Widening) -> Result<(), Error> {
        let listeners: Vec<_> =
            widening.ports.iter().map(|it| it.listen()).collect::<Result<_, _>>()?;
        for rule in widening.hosts.iter().filter_map(|it| it.parse::<HostRule>().ok()) {
            self.traffic.allow(rule.clone());
            let Some((address, entrance)) = forwarded_port(rule, false).as_ref().map(entrance_for)
            else {
                continue;
            };
            let index = {
                let mut entrances = self.entrances.lock();
                if entrances.iter().any(|(other, _)| *other == address) {
                    continue;
                }
                entrances.push((address, entrance));
                entrances.len() - 1
            };
            let mut stream = channel.open();
            send(&mut stream, &ToBox::Listen(index, address)).await?;
            if let Some(why) = receive::<Option<String>>(&mut stream).await? {
                self.entrances.lock()[index].0.set_port(0);
                return Err(Error::new(ErrorKind::Sandbox, why)
                    .hint("stop the server on that port in the box"));
            }
        }
        Ok(listeners.into_iter().try_for_each(|it| publish(channel.clone(), it))?)
    }
}

/// Carries each connection to that port on the box's loopback, for as long as the runtime lasts.
pub fn publish(channel: Channel, (listener, port): (std::net::TcpListener, u16)) -> io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    tokio::spawn(async move {
        loop {
            let Some((mut connection, _)) =
                runpen_guest::pause_on_error(listener.accept().await).await
            else {
                continue;
            };
            let mut stream = channel.open();
            tokio::spawn(async move {
                connection.set_nodelay(true)?;
                send(&mut stream, &ToBox::Connect(port)).await?;
                copy_bidirectional(&mut connection, &mut stream).await
            });
        }
    });
    Ok(())
}
