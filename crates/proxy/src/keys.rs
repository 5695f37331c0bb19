//! Swaps a placeholder for the real key, on the way to an origin that the key is tied to.

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue};
use runpen_secrets::Secret;

use crate::Origin;

/// Any other header might be echoed or logged by the origin, and so give the key to the box.
pub const CREDENTIAL_HEADERS: [&str; 4] =
    ["authorization", "x-api-key", "api-key", "x-goog-api-key"];

pub trait KeySource: Send + Sync {
    fn current(&self) -> Option<Secret>;

    /// The origin answered 401 to this value.
    fn rejected(&self, _: &Secret) {}
}

impl KeySource for Secret {
    fn current(&self) -> Option<Secret> {
        Some(self.clone())
    }
}

#[derive(Clone)]
pub struct Key {
    /// Its final digits do not count: a login's placeholder changes them on each refresh.
    pub placeholder: String,
    pub source: Arc<dyn KeySource>,
    pub origins: Vec<Origin>,
    /// The header that the user's settings put it in, if that is not a usual one.
    pub header: Option<HeaderName>,
}

impl Key {
    fn stands_for(&self, token: &str) -> bool {
        let is_digit = |c: char| c.is_ascii_digit();
        // A login's token may keep its claims, with the placeholder for a signature.
        let last = token.rsplit('.').next().unwrap_or_default();
        last.trim_end_matches(is_digit) == self.placeholder.trim_end_matches(is_digit)
    }
}

/// Returns the keys that were put in, each with its value.
pub fn swap<'a>(
    keys: &'a [Key],
    origin: &Origin,
    headers: &mut HeaderMap,
) -> Vec<(&'a Key, Secret)> {
    let mut spent = Vec::new();
    for (name, value) in headers.iter_mut() {
        let Ok(text) = value.to_str() else { continue };
        let token = runpen_secrets::token_of(text);
        let key = keys.iter().find(|key| {
            key.stands_for(token)
                && key.origins.contains(origin)
                && (CREDENTIAL_HEADERS.contains(&name.as_str())
                    || key.header.as_ref() == Some(name))
        });
        let Some((key, real)) = key.and_then(|key| Some((key, key.source.current()?))) else {
            continue;
        };
        if let Ok(swapped) = HeaderValue::from_str(&text.replacen(token, real.expose(), 1)) {
            *value = swapped;
            value.set_sensitive(true);
            spent.push((key, real));
        }
    }
    spent
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_goes_only_into_credential_headers_for_its_own_origin() {
        let keys = [Key {
            placeholder: "fake_0".into(),
            source: Arc::new(Secret::new("real")),
            origins: vec![Origin::of_url("https://api.example.com").unwrap()],
            header: None,
        }];
        let sent = |url, name: &'static str, value: &'static str| {
            let mut headers = HeaderMap::new();
            headers.insert(name, HeaderValue::from_static(value));
            swap(&keys, &Origin::of_url(url).unwrap(), &mut headers);
            headers[name].to_str().unwrap().to_owned()
        };
        assert_eq!(sent("https://api.example.com", "x-api-key", "fake_0"), "real");
        assert_eq!(
            sent("https://API.example.com:443", "authorization", "Bearer fake_12"),
            "Bearer real"
        );
        assert_eq!(sent("https://api.example.com", "idempotency-key", "fake_0"), "fake_0");
        for elsewhere in [
            "http://api.example.com",
            "https://api.example.com:8443",
            "https://api.example.com.evil.example",
        ] {
            assert_eq!(sent(elsewhere, "x-api-key", "fake_0"), "fake_0");
        }
    }
}
