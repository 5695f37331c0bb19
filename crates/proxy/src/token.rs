//! Lets in only the run's own clients, at a door that any process of the machine can reach.

use base64::Engine;
use http::{HeaderMap, HeaderName, header};
use runpen_secrets::Secret;
use subtle::ConstantTimeEq;

fn is_token(token: &Secret, given: &str) -> bool {
    token.expose().as_bytes().ct_eq(given.as_bytes()).into()
}

/// Takes the header out if it has the token, as a password or a bearer's token.
fn take_from(token: &Secret, headers: &mut HeaderMap, name: HeaderName) -> bool {
    let given = headers.get(&name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let given = runpen_secrets::token_of(given);
    let account = base64::engine::general_purpose::STANDARD.decode(given).unwrap_or_default();
    let account = String::from_utf8_lossy(&account);
    let has_it = account.split(':').chain([given]).any(|part| is_token(token, part));
    has_it && headers.remove(name).is_some()
}

/// Whether either header had the token. It is taken out, so that no origin gets it.
pub fn take_from_headers(token: &Secret, headers: &mut HeaderMap) -> bool {
    take_from(token, headers, header::PROXY_AUTHORIZATION)
        | take_from(token, headers, header::AUTHORIZATION)
}

/// What follows the token, in a path and query that starts with it.
pub fn after_in_path<'a>(token: &Secret, target: &'a str) -> Option<&'a str> {
    let (first, rest) = target.strip_prefix('/')?.split_at_checked(token.expose().len())?;
    (is_token(token, first) && rest.starts_with('/')).then_some(rest)
}
