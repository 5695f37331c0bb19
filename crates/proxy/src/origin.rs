//! Where a request goes, and the rules by which the user names such places.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use http::{HeaderMap, Uri, header};

/// Where a request goes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub tls: bool,
    /// Lower case, with no brackets and no final dot.
    pub host: String,
    pub port: u16,
}

impl Origin {
    pub fn new(tls: bool, host: &str, port: u16) -> Self {
        Self { tls, host: normalise_host(host), port }
    }

    /// The origin of an absolute `http` or `https` URL.
    pub fn of_uri(uri: &Uri) -> Option<Self> {
        let tls = match uri.scheme_str()? {
            "https" => true,
            "http" => false,
            _ => return None,
        };
        let host = uri.host().filter(|host| !host.is_empty())?;
        Some(Self::new(tls, host, uri.port_u16().unwrap_or(default_port(tls))))
    }

    pub fn of_url(url: &str) -> Option<Self> {
        Self::of_uri(&url.trim().parse().ok()?)
    }

    /// The host, always with the port, as `CONNECT` needs.
    pub fn host_and_port(&self) -> String {
        format!("{}:{}", self.bracketed_host(), self.port)
    }

    /// The host and any unusual port, as in a URL or a `Host` header.
    pub fn authority(&self) -> String {
        if self.port == default_port(self.tls) {
            self.bracketed_host()
        } else {
            self.host_and_port()
        }
    }

    /// Makes this origin the `Host` header, whatever the client said.
    pub fn set_host(&self, headers: &mut HeaderMap) {
        match self.authority().parse() {
            Ok(host) => headers.insert(header::HOST, host),
            Err(_) => headers.remove(header::HOST),
        };
    }

    fn bracketed_host(&self) -> String {
        if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.tls { "https" } else { "http" }, self.authority())
    }
}

fn default_port(tls: bool) -> u16 {
    if tls { 443 } else { 80 }
}

fn normalise_host(host: &str) -> String {
    host.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase()
}

/// A host that the user named: `HOST` or `HOST:PORT`, where the host may start with `*.`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostRule {
    pub host: String,
    /// `None` stands for any port.
    pub port: Option<u16>,
}

impl HostRule {
    pub fn matches(&self, origin: &Origin) -> bool {
        let host_matches = match self.host.strip_prefix('*') {
            Some(suffix) => origin.host.ends_with(suffix),
            None => origin.host == self.host,
        };
        host_matches && self.port.is_none_or(|port| port == origin.port)
    }

    /// Whether the name means the machine that it is used on.
    pub fn is_loopback(&self) -> bool {
        self.host == "localhost"
            || self.host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            Some(port) => f.write_str(&Origin::new(false, &self.host, port).host_and_port()),
            None => f.write_str(&self.host),
        }
    }
}

impl From<&Origin> for HostRule {
    fn from(origin: &Origin) -> Self {
        Self { host: origin.host.clone(), port: Some(origin.port) }
    }
}

impl FromStr for HostRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || "expected HOST or HOST:PORT, such as `db.internal:5432`".to_owned();
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
                (host, Some(port.parse().ok().filter(|port| *port != 0).ok_or_else(invalid)?))
            }
            _ => (text, None),
        };
        let host = normalise_host(host);
        let name = host.strip_prefix("*.").unwrap_or(&host);
        let is_name = !name.is_empty()
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        if is_name || host.parse::<IpAddr>().is_ok() {
            Ok(Self { host, port })
        } else {
            Err(invalid())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_matches_only_what_it_names() {
        let matches = |rule: &str, url| {
            rule.parse::<HostRule>().unwrap().matches(&Origin::of_url(url).unwrap())
        };
        assert!(matches("DB.example", "http://db.example.:81"));
        assert!(matches("[::1]:8080", "http://[::1]:8080"));
        assert!(matches("*.example.com:443", "https://a.b.example.com"));
        assert!(!matches("*.example.com", "https://badexample.com"));
        assert!(!matches("db.example:80", "https://db.example"));
        for rubbish in ["", "*", "http://a", "a:b", "a:0", "a b", "a:99999"] {
            assert!(rubbish.parse::<HostRule>().is_err(), "{rubbish}");
        }
    }
}
