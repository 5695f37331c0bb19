//! Swaps a placeholder for the real key, on the way to an origin that the key is tied to.

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue};
use runpen_secrets::Secret;

use crate::origin::Origin;

/// The headers that a key may go into. The origin might echo or log any other, and so give the key
/// to the box.
pub const CREDENTIAL_HEADERS: [&str; 4] =
    ["authorization", "x-api-key", "api-key", "x-goog-api-key"];

/// Gives a key's real value, which may change during a run.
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

/// An API key or a login's token, which the box knows only by its placeholder.
#[derive(Clone)]
pub struct Key {
    /// What the box has in the key's place. Its final digits do not count, since a login's
    /// placeholder changes them on each refresh.
    pub placeholder: String,
    pub source: Arc<dyn KeySource>,
    /// The only origins that may get the key.
    pub origins: Vec<Origin>,
    /// The header that the user's settings put the key in, if that is not a usual one.
    pub header: Option<HeaderName>,
}

impl Key {
    fn may_go_in(&self, header: &HeaderName) -> bool {
        CREDENTIAL_HEADERS.contains(&header.as_str()) || self.header.as_ref() == Some(header)
    }

    fn has_placeholder(&self, token: &str) -> bool {
        let is_digit = |c: char| c.is_ascii_digit();
        // A login's token may keep its claims, with the placeholder for a signature.
        let signature = token.rsplit('.').next().unwrap_or_default();
        signature.trim_end_matches(is_digit) == self.placeholder.trim_end_matches(is_digit)
    }
}

/// Puts real keys into `headers`. Returns the keys that were put in, each with its value.
pub fn swap_placeholders<'a>(
    keys: &'a [Key],
    origin: &Origin,
    headers: &mut HeaderMap,
) -> Vec<(&'a Key, Secret)> {
    let mut swapped = Vec::new();
    for (name, value) in headers.iter_mut() {
        let Ok(text) = value.to_str() else { continue };
        let token = runpen_secrets::token_of(text);
        let key = keys.iter().find(|key| {
            key.has_placeholder(token) && key.origins.contains(origin) && key.may_go_in(name)
        });
        let Some(key) = key else { continue };
        let Some(real) = key.source.current() else { continue };
        if let Ok(with_key) = HeaderValue::from_str(&text.replacen(token, real.expose(), 1)) {
            *value = with_key;
            value.set_sensitive(true);
            swapped.push((key, real));
        }
    }
    swapped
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
            swap_placeholders(&keys, &Origin::of_url(url).unwrap(), &mut headers);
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
