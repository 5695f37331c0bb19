//! A secret and the hosts that may get it, as `--secret` names them.

use std::fmt;
use std::str::FromStr;

use runpen_proxy::{HostRule, Origin};
use runpen_tool_settings::tool_names;

use crate::network::variables::is_reserved_variable;

#[derive(Clone, Debug, PartialEq)]
pub struct SecretRule {
    /// A variable's name, or `TOOL:ID` for a token in a tool's settings.
    pub name: String,
    pub origins: Vec<Origin>,
}

impl SecretRule {
    /// `hosts` has commas between them. An error quotes none of them, since a mistaken user may
    /// have put the secret itself there.
    pub fn new(name: &str, hosts: &str) -> Result<Self, String> {
        let is_valid = match name.split_once(':') {
            Some((tool, id)) => tool_names().any(|known| known == tool) && !id.is_empty(),
            None => !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'),
        };
        if !is_valid {
            return Err("expected a variable's name, or TOOL:ID as `runpen doctor` gives it".into());
        }
        if is_reserved_variable(name) || name == "PATH" {
            return Err(format!("runpen sets `{name}` in the box itself"));
        }
        let mut origins = Vec::new();
        for host in hosts.split(',') {
            origins.extend(origins_of(host.trim())?);
        }
        Ok(Self { name: name.into(), origins })
    }

    pub fn names_variable(&self) -> bool {
        !self.name.contains(':')
    }
}

impl FromStr for SecretRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, hosts) = text
            .split_once('=')
            .ok_or("expected NAME=HOST, such as `SENTRY_TOKEN=sentry.example.com`")?;
        Self::new(name, hosts)
    }
}

impl fmt::Display for SecretRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}={}",
            self.name,
            Vec::from_iter(self.origins.iter().map(Origin::to_string)).join(",")
        )
    }
}

/// A host means HTTPS. Plain HTTP must be spelled out, except on loopback.
fn origins_of(text: &str) -> Result<Vec<Origin>, String> {
    let (scheme, authority) = text.split_once("://").unwrap_or(("", text));
    let authority = authority.strip_suffix('/').unwrap_or(authority);
    if authority.contains('*') {
        return Err(
            "a secret goes only to hosts that are named whole; put commas between them".into()
        );
    }
    let expected =
        "expected HOST, HOST:PORT or http://HOST after the name; the value comes from the variable";
    let rule: HostRule = authority.parse().map_err(|_| expected)?;
    let origin =
        |tls| Origin::new(tls, &rule.host, rule.port.unwrap_or(if tls { 443 } else { 80 }));
    match scheme {
        "" if rule.is_loopback() => Ok(vec![origin(true), origin(false)]),
        "" | "https" => Ok(vec![origin(true)]),
        "http" => Ok(vec![origin(false)]),
        _ => Err(expected.into()),
    }
}

#[test]
fn a_host_means_https_unless_it_is_on_loopback_or_says_otherwise() {
    let origins = |text: &str| {
        let rule: SecretRule = text.parse().ok()?;
        assert_eq!(rule.to_string().parse().as_ref(), Ok(&rule));
        Some(Vec::from_iter(rule.origins.iter().map(Origin::to_string)).join(" "))
    };
    for (text, expected) in [
        ("A=API.example.com", "https://api.example.com"),
        ("A=a.test:8443, http://b.test/", "https://a.test:8443 http://b.test"),
        ("maven:corp=localhost:8081", "https://localhost:8081 http://localhost:8081"),
    ] {
        assert_eq!(origins(text).as_deref(), Some(expected));
    }
    for text in [
        "A",
        "A=",
        "=a",
        "A B=a",
        "HOME=a",
        "A=*.a.test",
        "A=a.test/path",
        "A=ftp://a",
        "A=a,",
        "make:x=a",
    ] {
        assert_eq!(origins(text), None, "{text}");
    }
}
