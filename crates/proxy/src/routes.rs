//! Where a request goes that is addressed to a proxy port itself: to the base URL in its path, or
//! else to the user's gateway.

use std::fmt;
use std::str::FromStr;

use http::Uri;

use crate::origin::Origin;

/// How a request's origin was found. It is among the request's extensions, unless the client named
/// the origin as it would to any proxy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// The path started with `/forward/` and a base URL.
    Forwarded,
    /// The request named no destination, and goes to the user's gateway.
    Gateway,
}

/// An `http` or `https` URL with no credentials, query or fragment.
#[derive(Clone, Debug, PartialEq)]
pub struct BaseUrl {
    pub origin: Origin,
    /// The path, with no final slash.
    path: String,
}

impl FromStr for BaseUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const NO_URL: &str = "it is not an http or https URL";
        let uri: Uri = text.parse().map_err(|_| NO_URL)?;
        let origin = Origin::of_uri(&uri).ok_or(NO_URL)?;
        let authority = uri.authority().ok_or(NO_URL)?;
        if text.contains(['?', '#']) || authority.as_str().contains('@') {
            return Err("it has credentials, a query or a fragment");
        } else if uri.port().is_none() && authority.as_str() != authority.host() {
            return Err("its port is not a port");
        }
        Ok(Self { origin, path: uri.path().trim_end_matches('/').to_owned() })
    }
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin, self.path)
    }
}

/// `target` is a path and a query. Returns the real origin, and the real path and query.
pub(crate) fn resolve(target: &str, gateway: Option<&BaseUrl>) -> Option<(Route, Origin, String)> {
    if let Some((base, rest)) = split_forwarded(target) {
        let slash = if base.path.is_empty() && !rest.starts_with('/') { "/" } else { "" };
        return Some((Route::Forwarded, base.origin, format!("{}{slash}{rest}", base.path)));
    }
    let gateway = gateway?;
    // Some clients take a base URL that ends in `/v1`, and others add that themselves.
    let prefix = match gateway.path.strip_suffix("/v1") {
        Some(without_version) if target.starts_with("/v1/") => without_version,
        _ => &gateway.path,
    };
    Some((Route::Gateway, gateway.origin.clone(), format!("{prefix}{target}")))
}

/// Splits `/forward/<percent-encoded base URL><rest>` into the base URL and the rest.
fn split_forwarded(target: &str) -> Option<(BaseUrl, &str)> {
    let after = target.strip_prefix("/forward/")?;
    let (encoded, rest) = after.split_at(after.find(['/', '?']).unwrap_or(after.len()));
    let base = percent_encoding::percent_decode_str(encoded).decode_utf8().ok()?;
    Some((base.parse().ok()?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn goes_to(target: &str) -> String {
        let (_, origin, path) =
            resolve(target, Some(&"http://gw/api/v1/".parse().unwrap())).unwrap();
        format!("{origin}{path}")
    }

    #[test]
    fn a_forwarded_request_goes_to_its_base_url() {
        for (target, url) in [
            (
                "/forward/https%3A%2F%2Fa.example%2Fv1/messages?x=%2F",
                "https://a.example/v1/messages?x=%2F",
            ),
            ("/forward/http%3a%2f%2f%5B::1%5D:81%2Fa%2520b%2F/c", "http://[::1]:81/a%20b/c"),
            ("/forward/https%3A%2F%2Fa.example?q", "https://a.example/?q"),
        ] {
            assert_eq!(goes_to(target), url);
        }
    }

    #[test]
    fn what_only_looks_forwarded_is_an_ordinary_path() {
        for base in [
            "",
            "a.example",
            "ftp%3A%2F%2Fa",
            "file%3A%2F%2F%2Fetc",
            "https%3A%2F%2F",
            "%ff",
            "https://a.example",
            "https%3A%2F%2Fme%3Apw%40a",
            "https%3A%2F%2Fa%3Fq",
            "https%3A%2F%2Fa%23f",
            "https%3A%2F%2Fa%3A99999",
            "https%3A%2F%2Fa%2F%0D%0AHost",
        ] {
            let target = format!("/forward/{base}/x");
            assert_eq!(goes_to(&target), format!("http://gw/api/v1{target}"));
            assert!(resolve(&target, None).is_none());
        }
        assert_eq!(goes_to("/v1/messages"), "http://gw/api/v1/messages");
    }
}
