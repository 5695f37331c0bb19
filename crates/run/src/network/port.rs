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
        let parse = || {
            let mut parts = text.trim().rsplitn(3, ':');
            let number = |it: &str| it.parse().ok().filter(|port| *port != 0);
            let in_box = number(parts.next()?)?;
            let on_host = parts.next().map_or(Some(in_box), number)?;
            let address = parts
                .next()
                .filter(|it| *it != "localhost")
                .map_or(Some(IpAddr::V4(Ipv4Addr::LOCALHOST)), |it| {
                    it.trim_matches(['[', ']']).parse().ok()
                })?;
            Some(Self { on_host: SocketAddr::new(address, on_host), in_box })
        };
        parse().ok_or("expected PORT, HOST_PORT:BOX_PORT or ADDRESS:HOST_PORT:BOX_PORT, such as `3000` or `8080:80`")
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.on_host, self.in_box)
    }
}

impl Port {
    pub(crate) fn listen(self) -> Result<(TcpListener, u16), Error> {
        let listener = TcpListener::bind(self.on_host).map_err(|error| {
            Error::new(ErrorKind::Network, format!("cannot listen on {}: {error}", self.on_host))
                .hint(format!("give the host another port: `-p OTHER:{}`", self.in_box))
        })?;
        listener.set_nonblocking(true)?;
        Ok((listener, self.in_box))
    }
}
