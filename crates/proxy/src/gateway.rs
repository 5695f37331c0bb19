//! The user's gateway, which gets the requests that name no destination, and its credentials.

use http::{HeaderName, HeaderValue, header};
use runpen_secrets::{Masker, Secret, is_secret_name, token_of};

use crate::binding::{Bound, Outgoing};
use crate::keys::CREDENTIAL_HEADERS;
use crate::routes::BaseUrl;

#[derive(Clone)]
pub struct Gateway {
    pub url: BaseUrl,
    credentials: Bound<GatewayCredentials>,
    /// The secrets among the credentials, each with a name.
    secrets: Vec<(String, Secret)>,
}

#[derive(Clone)]
struct GatewayCredentials {
    headers: Vec<(HeaderName, Secret)>,
    key: Option<Secret>,
}

/// A request is not addressed to the gateway, and so has got nothing of the gateway's.
pub(crate) struct NotForGateway;

impl Gateway {
    /// `headers` and `key` are added to each request, and are bound to the origin of `url`.
    pub fn new(url: BaseUrl, headers: Vec<(HeaderName, Secret)>, key: Option<Secret>) -> Self {
        let in_headers = headers.iter().filter(|(name, _)| is_secret_name(name.as_str()));
        let tokens = in_headers
            .map(|(name, value)| (name.to_string(), Secret::new(token_of(value.expose()))));
        let secrets = tokens.chain(key.clone().map(|key| ("gateway-key".into(), key))).collect();
        let credentials = Bound::new(GatewayCredentials { headers, key }, vec![url.origin.clone()]);
        Self { url, credentials, secrets }
    }

    /// Whether `value` is the gateway's key, or the token in one of its headers.
    pub fn has_secret(&self, value: &Secret) -> bool {
        self.secrets.iter().any(|(_, secret)| secret == value)
    }

    /// Has `masker` mask the gateway's secrets from now on.
    pub fn add_secrets_to(&self, masker: &Masker) {
        for (name, secret) in &self.secrets {
            masker.add_named(name, secret);
        }
    }

    /// Adds the gateway's headers, and puts its key in the header where the client had its own. The
    /// client's credentials are no business of a gateway that has some, and are then removed.
    pub(crate) fn sign(&self, request: &mut Outgoing) -> Result<(), NotForGateway> {
        let credentials = self.credentials.for_request(request).ok_or(NotForGateway)?;
        request.pin_host();
        let headers = request.headers_mut();
        let client_header = CREDENTIAL_HEADERS.into_iter().find(|name| headers.contains_key(*name));
        if !self.secrets.is_empty() {
            for name in CREDENTIAL_HEADERS {
                headers.remove(name);
            }
        }
        let key_header = credentials.key.as_ref().map(|key| match client_header {
            None | Some("authorization") => {
                (header::AUTHORIZATION, Secret::new(format!("Bearer {}", key.expose())))
            }
            Some(name) => (HeaderName::from_static(name), key.clone()),
        });
        for (name, value) in key_header.iter().chain(&credentials.headers) {
            if let Ok(value) = HeaderValue::from_str(value.expose()) {
                headers.insert(name, value);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binding::tests::{ELSEWHERE, HOME, request_to};

    #[test]
    fn a_gateways_key_and_headers_go_only_to_its_own_origin() {
        let team = (HeaderName::from_static("x-team"), Secret::new("blue"));
        let gateway = Gateway::new(HOME.parse().unwrap(), vec![team], Some(Secret::new("real")));

        let mut request = request_to(HOME, &[("x-api-key", "own"), ("host", "other.example")]);
        assert!(gateway.sign(&mut request).is_ok());
        let headers = request.headers_mut();
        assert_eq!(
            ["x-api-key", "x-team", "host"].map(|name| headers[name].to_str().unwrap()),
            ["real", "blue", "api.example.com"]
        );
        for elsewhere in ELSEWHERE {
            let mut request = request_to(elsewhere, &[]);
            assert!(gateway.sign(&mut request).is_err(), "{elsewhere}");
            assert!(request.headers_mut().is_empty(), "{elsewhere}");
        }
    }
}
