//! Swaps a placeholder for the real key, on the way to an origin that the key is bound to.

use std::sync::Arc;

use async_trait::async_trait;
use http::{HeaderName, HeaderValue};
use runpen_secrets::{Secret, token_of};

use crate::binding::{Bound, Outgoing};

/// The headers that a key may go into. The origin might echo or log any other, and so give the key
/// to the box.
pub const CREDENTIAL_HEADERS: [&str; 4] =
    ["authorization", "x-api-key", "api-key", "x-goog-api-key"];

/// Gives a key's real value, which may change during a run.
#[async_trait]
pub trait KeySource: Send + Sync {
    /// This must not block, since one thread serves all of a run's traffic and signals.
    async fn current(self: Arc<Self>) -> Option<Secret>;

    /// The origin answered 401 to this value.
    fn rejected(&self, _: &Secret) {}
}

#[async_trait]
impl KeySource for Secret {
    async fn current(self: Arc<Self>) -> Option<Secret> {
        Some(Arc::unwrap_or_clone(self))
    }
}

/// An API key or a login's token, which the box knows only by its placeholder.
#[derive(Clone)]
pub struct Key {
    /// What the box has in the key's place. Its final digits do not count, since a login's
    /// placeholder changes them on each refresh.
    pub placeholder: String,
    pub source: Bound<Arc<dyn KeySource>>,
    /// The header that the user's settings put the key in, if that is not a usual one.
    pub header: Option<HeaderName>,
}

impl Key {
    fn may_go_in(&self, header: &HeaderName) -> bool {
        CREDENTIAL_HEADERS.contains(&header.as_str()) || self.header.as_ref() == Some(header)
    }

    fn has_placeholder(&self, token: &str) -> bool {
        // A login's token may keep its claims, with the placeholder for a signature.
        is_same_placeholder(token.rsplit('.').next().unwrap_or_default(), &self.placeholder)
    }
}

/// Whether `shown` is `placeholder`, apart from the final digits of each.
pub fn is_same_placeholder(shown: &str, placeholder: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    shown.trim_end_matches(is_digit) == placeholder.trim_end_matches(is_digit)
}

/// A key that has been put into a request.
pub(crate) struct SwappedKey<'a> {
    pub placeholder: &'a str,
    pub source: &'a Arc<dyn KeySource>,
    pub value: Secret,
}

/// Puts real keys into the headers of `request`, and returns the keys that were put in.
pub(crate) async fn swap_placeholders<'a>(
    keys: &'a [Key],
    request: &mut Outgoing,
) -> Vec<SwappedKey<'a>> {
    let usable: Vec<_> =
        keys.iter().filter_map(|key| Some((key, key.source.for_request(request)?))).collect();
    let mut swapped: Vec<SwappedKey<'a>> = Vec::new();
    let headers: Vec<_> = request.headers_mut().iter_mut().collect();
    for (name, value) in headers {
        let Ok(text) = value.to_str() else { continue };
        let token = token_of(text);
        let found =
            usable.iter().find(|(key, _)| key.has_placeholder(token) && key.may_go_in(name));
        let Some(&(key, source)) = found else { continue };
        // A client may send one key in two headers, and a slow source must be waited for only once.
        let real = match swapped.iter().find(|earlier| Arc::ptr_eq(earlier.source, source)) {
            Some(earlier) => Some(earlier.value.clone()),
            None => source.clone().current().await,
        };
        let Some(real) = real else { continue };
        if let Ok(with_key) = HeaderValue::from_str(&text.replacen(token, real.expose(), 1)) {
            *value = with_key;
            value.set_sensitive(true);
            swapped.push(SwappedKey { placeholder: &key.placeholder, source, value: real });
        }
    }
    if !swapped.is_empty() {
        request.pin_host();
    }
    swapped
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binding::tests::{ELSEWHERE, HOME, request_to};
    use crate::origin::Origin;

    /// The header `name`, as it is sent to `url`.
    async fn sent(url: &str, name: &str, value: &str) -> String {
        let keys = [Key {
            placeholder: "fake_0".into(),
            source: Bound::new(Arc::new(Secret::new("real")), vec![Origin::of_url(HOME).unwrap()]),
            header: None,
        }];
        let mut request = request_to(url, &[(name, value)]);
        swap_placeholders(&keys, &mut request).await;
        request.headers_mut()[name].to_str().unwrap().to_owned()
    }

    #[tokio::test]
    async fn a_key_goes_only_into_credential_headers_for_its_own_origin() {
        assert_eq!(sent(HOME, "x-api-key", "fake_0").await, "real");
        assert_eq!(
            sent("https://API.example.com:443", "authorization", "Bearer fake_12").await,
            "Bearer real"
        );
        assert_eq!(sent(HOME, "idempotency-key", "fake_0").await, "fake_0");
        for elsewhere in ELSEWHERE {
            assert_eq!(sent(elsewhere, "x-api-key", "fake_0").await, "fake_0");
        }
    }
}
