//! Why a request or a tunnel did not reach its origin.

use std::io;

use crate::origin::Origin;

/// A failure to reach an origin. The client in the box is shown its text.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// The policy forbids this host and port.
    #[error(
        "{0} is not allowed; on the host, `runpen allow {0}` lets this run reach it, and `--allow-host` a new one"
    )]
    Refused(String),
    #[error("cannot reach {origin}: {cause}")]
    Unreachable { origin: String, cause: String },
    /// The host does not trust the certificate of the origin, or of the user's proxy.
    #[error("cannot reach {origin}: {cause}")]
    UntrustedCertificate { origin: String, cause: String },
    #[error("a replay has no network")]
    Offline,
}

impl Failure {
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
            Self::Refused(_) => http::StatusCode::FORBIDDEN,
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
