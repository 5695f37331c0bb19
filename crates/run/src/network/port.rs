//! A port of the box that the host offers, as `-p` names it.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::str::FromStr;

use runpen_host::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

/// A port of the box's loopback, as the host offers it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Port {
    pub on_host: SocketAddr,
    pub in_box: u16,
}

impl FromStr for Port {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text).ok_or("expected PORT, HOST_PORT:BOX_PORT or ADDRESS:HOST_PORT:BOX_PORT, such as `3000` or `8080:80`")
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.on_host, self.in_box)
    }
}

impl Port {
    /// Reads `[[ADDRESS:]HOST_PORT:]BOX_PORT`.
    fn parse(text: &str) -> Option<Self> {
        let port_number = |digits: &str| digits.parse().ok().filter(|port| *port != 0);
        let mut parts = text.trim().rsplitn(3, ':');
        let in_box = port_number(parts.next()?)?;
        let on_host = parts.next().map_or(Some(in_box), port_number)?;
        let address = match parts.next() {
            None | Some("localhost") => IpAddr::V4(Ipv4Addr::LOCALHOST),
            Some(address) => address.trim_matches(['[', ']']).parse().ok()?,
        };
        Some(Self { on_host: SocketAddr::new(address, on_host), in_box })
    }

    /// Opens the port on the host. Returns the listener, and the box's port that it leads to.
    pub(crate) fn listen(self) -> Result<(TcpListener, u16), Error> {
        let listener = TcpListener::bind(self.on_host).map_err(|error| {
            Error::new(ErrorKind::Network, format!("cannot listen on {}", self.on_host))
                .cause(error)
                .hint(format!("give the host another port: `-p OTHER:{}`", self.in_box))
        })?;
        listener.set_nonblocking(true)?;
        Ok((listener, self.in_box))
    }
}
