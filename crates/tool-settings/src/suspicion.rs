//! Judges whether a setting that the table does not know may be a secret.

use std::path::Path;

use runpen_secrets::{looks_generated, secrets_in_code};

use crate::references::is_reference;
use crate::secret_names::sounds_secret;
use crate::urls::urls_in;

const SWITCHES: [&str; 9] = ["", "true", "false", "yes", "no", "on", "off", "always", "never"];
/// A name may have digits and scraps of words, so only a longer run in it is taken for a token.
const MIN_TOKEN_LEN_IN_KEY: usize = 20;

/// Whether a setting under a name that sounds secret can hold one.
pub fn can_hold_secret(value: &str) -> bool {
    let is_small_number = value.len() <= 3 && value.bytes().all(|byte| byte.is_ascii_digit());
    !is_small_number
        && !is_reference(value)
        && !SWITCHES.iter().any(|word| value.eq_ignore_ascii_case(word))
}

/// Whether `value` has something in it that may be a secret, whatever it is called.
pub fn looks_secret(value: &str) -> bool {
    let mut outside_urls = value.to_owned();
    for url in urls_in(value).iter().rev() {
        if url.may_hold_secret() {
            return true;
        }
        outside_urls.replace_range(url.span.clone(), " ");
    }
    let is_token =
        |word: &str| looks_generated(word) && !(word.starts_with('/') && Path::new(word).exists());
    let is_assigned_secret = |word: &str| {
        word.split_once('=')
            .is_some_and(|(name, value)| sounds_secret(name) && can_hold_secret(value))
    };
    let mut words = outside_urls.split(|c: char| c.is_whitespace() || ",;=:\"'".contains(c));
    words.any(is_token)
        || outside_urls.split([' ', '\n', ';', ',']).any(is_assigned_secret)
        || !secrets_in_code(&outside_urls).is_empty()
}

/// Whether a key may itself be a secret, as a token is that was pasted on a line of its own.
pub fn is_secret_key(key: &str) -> bool {
    if key.contains("//") {
        let url = format!("https://{}", key.split_once("//").map_or("", |(_, rest)| rest));
        // What follows the last slash is the setting's own name.
        let url = url.rsplit_once("/:").or(url.rsplit_once("/.")).map_or(&*url, |(url, _)| url);
        return urls_in(url).iter().any(|url| url.has_account() || url.has_token_in_path());
    }
    let mut runs = key.split(|c: char| !c.is_ascii_alphanumeric());
    runs.any(|run| {
        run.len() >= MIN_TOKEN_LEN_IN_KEY
            && looks_generated(run)
            && run.contains(|c: char| c.is_ascii_digit())
    })
}
