//! The user's gateway, which gets the requests that name no destination, and its credentials.

use http::{HeaderMap, HeaderName, HeaderValue, header};
use runpen_secrets::{Secret, is_secret_name, token_of};

use crate::keys::CREDENTIAL_HEADERS;
use crate::routes::BaseUrl;

#[derive(Clone)]
pub struct Gateway {
    pub url: BaseUrl,
    /// Headers that are added to each request.
    pub headers: Vec<(HeaderName, Secret)>,
    pub key: Option<Secret>,
}

impl Gateway {
    /// The gateway's credentials, each with a name.
    pub fn secrets(&self) -> impl Iterator<Item = (&str, Secret)> {
        let in_headers = self.headers.iter().filter(|(name, _)| is_secret_name(name.as_str()));
        let tokens =
            in_headers.map(|(name, value)| (name.as_str(), Secret::new(token_of(value.expose()))));
        tokens.chain(self.key.clone().map(|key| ("gateway-key", key)))
    }

    /// Adds the gateway's headers, and puts its key in the header where the client had its own. The
    /// client's credentials are no business of a gateway that has some, and are then removed.
    pub(crate) fn sign(&self, headers: &mut HeaderMap) {
        let client_header = CREDENTIAL_HEADERS.into_iter().find(|name| headers.contains_key(*name));
        if self.secrets().next().is_some() {
            for name in CREDENTIAL_HEADERS {
                headers.remove(name);
            }
        }
        let key_header = self.key.as_ref().map(|key| match client_header {
            None | Some("authorization") => {
                (header::AUTHORIZATION, Secret::new(format!("Bearer {}", key.expose())))
            }
            Some(name) => (HeaderName::from_static(name), key.clone()),
        });
        for (name, value) in key_header.iter().chain(&self.headers) {
            if let Ok(value) = HeaderValue::from_str(value.expose()) {
                headers.insert(name, value);
            }
        }
    }
}
