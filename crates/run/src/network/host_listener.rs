//! The agent's proxy port on the host's own network, for an agent that is on that network too.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use runpen_ca::Authority;
use runpen_host::{Error, ErrorKind};
use runpen_proxy::{BaseUrl, Handler, HostNetwork, Listener, Proxy, ProxyConfig, ProxyPort};
use runpen_secrets::{Masker, Secret};

/// A listening socket of the proxy. Anyone on the host can connect, so a client must show the token.
pub struct HostListener {
    listener: TcpListener,
    /// Where a client on the host connects.
    pub address: SocketAddr,
    pub token: Secret,
    /// The files of the certificates that the host trusts.
    trusted_files: Vec<PathBuf>,
}

impl HostListener {
    /// Any free port of the loopback.
    pub const ON_LOOPBACK: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

    pub fn bind(address: SocketAddr) -> Result<Self, Error> {
        let listener = TcpListener::bind(address).map_err(|error| {
            Error::new(ErrorKind::Network, format!("cannot listen on {address}"))
                .cause(error)
                .hint("give another `--port`, or an address of this machine to `--bind`")
        })?;
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(io::Error::other)?;
        let mut address = listener.local_addr()?;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        Ok(Self {
            listener,
            address,
            trusted_files: Vec::new(),
            token: Secret::new(format!("{:032x}", u128::from_le_bytes(random))),
        })
    }

    /// Has the clients trust what the host does, since on the host's network they can bypass the proxy.
    pub fn trusting(self, network: &HostNetwork) -> Self {
        Self { trusted_files: network.trusted_files().map(Into::into).collect(), ..self }
    }

    /// The run's CA, and then each certificate that the host trusts, in PEM.
    pub fn certificates(&self, authority: &Authority) -> String {
        let trusted =
            self.trusted_files.iter().map(|file| std::fs::read_to_string(file).unwrap_or_default());
        let certificates: Vec<_> =
            [authority.certificate_pem()].into_iter().chain(trusted).collect();
        certificates.join("\n")
    }

    pub fn mask_token(&self, masker: &Masker) {
        masker.add(&self.token, Self::recorded_token().expose());
    }

    /// What a record has in any token's place. Stored records hold this name, so it cannot change.
    pub fn recorded_token() -> Secret {
        Secret::new(runpen_secrets::placeholder("door-token", &Secret::new("")))
    }

    /// The URL for `HTTPS_PROXY`, with the token as its password.
    pub fn proxy_url(&self) -> String {
        format!("http://runpen:{}@{}", self.token.expose(), self.address)
    }

    /// The same for commands, whose TLS is not opened.
    pub fn commands_url(&self) -> String {
        format!("http://{}:{}@{}", runpen_proxy::COMMANDS_USER, self.token.expose(), self.address)
    }

    /// The URL for a client that takes only a base URL, with the token as its path.
    pub fn base_url(&self) -> String {
        format!("http://{}/{}", self.address, self.token.expose())
    }

    /// The settings of a proxy that serves this listener.
    pub fn proxy_config(&self, gateway: Option<BaseUrl>) -> ProxyConfig {
        ProxyConfig { ports: vec![self.address.port()], token: Some(self.token.clone()), gateway }
    }

    /// Serves on the current runtime, for as long as that runtime lasts.
    pub fn serve(self, proxy: Arc<Proxy<impl Handler>>) -> io::Result<()> {
        self.listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(self.listener)?;
        tokio::spawn(async move {
            loop {
                let Ok((connection, _)) = listener.accept().await else {
                    // Descriptors have run out, which passes as connections end.
                    tokio::time::sleep(Duration::from_millis(50)).await;
                    continue;
                };
                let _ = connection.set_nodelay(true);
                tokio::spawn(proxy.clone().serve(Listener::Proxy(ProxyPort::Agent), connection));
            }
        });
        Ok(())
    }
}
