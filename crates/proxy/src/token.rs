//! Lets in only the run's own clients, at a proxy port that any process of the machine can reach.

use base64::Engine;
use http::{HeaderMap, HeaderName, header};
use runpen_secrets::Secret;
use subtle::ConstantTimeEq;

/// The user's name in the proxy URL of commands, where they share the agent's port on the host.
pub const COMMANDS_USER: &str = "commands";

/// Whether a client says that it is a command, whose TLS is to be left alone.
pub fn is_from_command(headers: &HeaderMap) -> bool {
    let given = headers.get(header::PROXY_AUTHORIZATION).and_then(|value| value.to_str().ok());
    account_in(runpen_secrets::token_of(given.unwrap_or_default())).split(':').next()
        == Some(COMMANDS_USER)
}

/// The `USER:PASSWORD` of Basic authentication.
fn account_in(encoded: &str) -> String {
    let account = base64::engine::general_purpose::STANDARD.decode(encoded).unwrap_or_default();
    String::from_utf8_lossy(&account).into_owned()
}

fn is_token(token: &Secret, given: &str) -> bool {
    token.expose().as_bytes().ct_eq(given.as_bytes()).into()
}

/// Removes the header if it has the token, as a password or a bearer's token. Returns whether it had.
fn take_from_header(token: &Secret, headers: &mut HeaderMap, name: HeaderName) -> bool {
    let given = headers.get(&name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let given = runpen_secrets::token_of(given);
    let account = account_in(given);
    let has_token = account.split(':').chain([given]).any(|part| is_token(token, part));
    has_token && headers.remove(name).is_some()
}

/// Whether either header had the token. Such a header is removed, so that no origin gets the token.
pub fn take_from_headers(token: &Secret, headers: &mut HeaderMap) -> bool {
    take_from_header(token, headers, header::PROXY_AUTHORIZATION)
        | take_from_header(token, headers, header::AUTHORIZATION)
}

/// What follows the token, in a path and query that starts with the token.
pub fn strip_from_path<'a>(token: &Secret, target: &'a str) -> Option<&'a str> {
    let (first, rest) = target.strip_prefix('/')?.split_at_checked(token.expose().len())?;
    (is_token(token, first) && rest.starts_with('/')).then_some(rest)
}
