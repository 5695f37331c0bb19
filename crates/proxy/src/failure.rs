//! Why a request or a tunnel did not reach its origin.

use std::net::IpAddr;
use std::{fmt, io};

use crate::allow_hint::AllowHint;
use crate::origin::Origin;

/// A failure to reach an origin. The client in the box is shown its text.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Refused(Refusal),
    /// A request that names no destination was routed to a recorded gateway that is no longer the user's.
    #[error("the run's gateway, {0}, is not in your settings")]
    NoGateway(Origin),
    #[error("cannot reach {origin}: {cause}")]
    Unreachable { origin: String, cause: String },
    /// The host does not trust the certificate of the origin, or of the user's proxy.
    #[error("cannot reach {origin}: {cause}")]
    UntrustedCertificate { origin: String, cause: String },
    /// The host could not get the credential for a cloud. The text says why, and what to do.
    #[error("{0}")]
    NoCredential(String),
    #[error("a replay has no network")]
    Offline,
}

/// A host and port that the policy forbids.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// `HOST:PORT`.
    pub address: String,
    /// `None` if the user must not be advised to allow the host.
    pub hint: Option<AllowHint>,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is not allowed", self.address)?;
        match &self.hint {
            Some(hint) => write!(
                f,
                "; on the host, `{}` lets this run reach it, and `--allow-host` a new one",
                hint.command()
            ),
            None => f.write_str(
                ", since it may be link-local, where a cloud serves this machine's credentials",
            ),
        }
    }
}

impl Failure {
    /// `resolved` are the addresses of the origin's name, if it was looked up.
    pub(crate) fn refused(origin: &Origin, resolved: &[IpAddr]) -> Self {
        let hint = AllowHint::new(&origin.host, origin.port, resolved);
        Self::Refused(Refusal { address: origin.host_and_port(), hint })
    }

    pub(crate) fn unreachable(origin: &Origin, cause: String) -> Self {
        Self::Unreachable { origin: origin.authority(), cause }
    }

    /// The failure of a TLS handshake with `origin`.
    pub(crate) fn of_handshake(origin: &Origin, error: &io::Error) -> Self {
        let cause = error.to_string();
        match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(_)) => {
                Self::UntrustedCertificate { origin: origin.authority(), cause }
            }
            _ => Self::unreachable(origin, cause),
        }
    }

    /// Turns a failure to reach the user's proxy into a failure to reach `target`.
    pub(crate) fn on_the_way_to(self, target: &Origin) -> Self {
        let cause = format!("your proxy: {self}");
        match self {
            Self::UntrustedCertificate { .. } => {
                Self::UntrustedCertificate { origin: target.authority(), cause }
            }
            _ => Self::unreachable(target, cause),
        }
    }

    /// The status with which the proxy answers the client.
    pub fn status(&self) -> http::StatusCode {
        match self {
            Self::Refused(_) | Self::NoGateway(_) | Self::NoCredential(_) => {
                http::StatusCode::FORBIDDEN
            }
            Self::Unreachable { .. } | Self::UntrustedCertificate { .. } => {
                http::StatusCode::BAD_GATEWAY
            }
            Self::Offline => http::StatusCode::NOT_FOUND,
        }
    }
}

/// The message of the innermost error.
pub(crate) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_box_is_told_how_to_allow_a_host_unless_that_is_link_local() {
        let message = |host, address: &str| {
            let origin = Origin::new(false, host, 80);
            Failure::refused(&origin, &[address.parse().unwrap()]).to_string()
        };
        assert!(message("db.example", "10.0.0.1").contains("`runpen allow db.example:80`"));
        for host in ["db.example", "169.254.169.254"] {
            assert_eq!(
                message(host, "169.254.169.254"),
                format!(
                    "{host}:80 is not allowed, since it may be link-local, where a cloud serves this machine's credentials"
                )
            );
        }
    }
}
