//! Recognising the names of secrets, masking known secret values, and redacting exports.
//!
//! Pure: it reads no file and no environment, and guesses nothing from a value's entropy, which
//! would mangle signatures and ids.

mod code;
mod redact;

use std::borrow::Cow;
use std::fmt;
use std::sync::{PoisonError, RwLock};

pub use code::secrets_in_code;
use memchr::memmem;
pub use redact::{Finding, Redactor};

/// A value that cannot print itself.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(value: impl Into<String>) -> Self {
        Self(value.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Fillers such as `none` or `not-needed` protect nothing, and occur in ordinary text, which
    /// masking would spoil.
    fn is_filler(&self) -> bool {
        let is_words =
            self.0.bytes().all(|byte| byte.is_ascii_lowercase() || b"-_ ".contains(&byte));
        self.0.len() < 8 || self.0.len() < 12 && is_words && !self.0.starts_with("sk-")
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// Whether a variable, header or setting of this name holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    const ENDINGS: &[&str] = &[
        "key",
        "token",
        "secret",
        "password",
        "passwd",
        "passphrase",
        "credential",
        "credentials",
        "authorization",
        "cookie",
    ];
    const LAST_WORDS: &[&str] = &["auth", "pass", "pat", "sig", "signature", "sshpass", "webhook"];
    const WITHIN: &[&str] = &["_pwd", "bw_session", "op_session_"];
    let name = name.to_ascii_lowercase();
    let last_word = name.rsplit(['_', '-', '.']).next().unwrap_or_default();
    ENDINGS.iter().any(|ending| last_word.ends_with(ending))
        || LAST_WORDS.contains(&last_word)
        || WITHIN.iter().any(|part| name.contains(part))
}

/// Whether a variable or setting holds a secret, also under a name such as `API_KEY_WORK`.
pub fn holds_secret(name: &str, value: &str) -> bool {
    let is_path = value.starts_with(['/', '~', '.']);
    let is_named = is_secret_name(name) || !is_path && name.split(['_', '-']).any(is_secret_name);
    (is_named || value.starts_with("sk-")) && !Secret::new(value).is_filler()
}

/// Too long and too mixed for a name.
fn is_random(text: &str) -> bool {
    text.len() >= 20
        && text.matches(|c: char| c.is_ascii_digit()).count() > 1
        && !text.contains(['.', '%'])
}

/// The password or token, and each secret-looking parameter, of a URL: name and value.
pub fn secrets_in_url(url: &str) -> Vec<(&str, Secret)> {
    let authority = url.split_once("://").and_then(|(_, rest)| rest.split(['/', '?']).next());
    let password = authority.and_then(|it| match it.rsplit_once('@')?.0 {
        user if let Some((_, password)) = user.split_once(':') => Some(("password", password)),
        user => is_random(user).then_some(("token", user)),
    });
    let end = url.split('?').next().and_then(|it| it.rsplit('/').next());
    let hook = end.filter(|it| authority.is_some() && url.contains("hook") && is_random(it));
    let password = password.or(hook.map(|it| ("webhook", it)));
    let query = url.split_once('?').map_or("", |(_, query)| query);
    let parameters = query
        .split('&')
        .filter_map(|pair| pair.split_once('='))
        .filter(|(name, _)| is_secret_name(name));
    password.into_iter().chain(parameters).map(|(name, value)| (name, Secret::new(value))).collect()
}

/// The token in a credential header's value: `Bearer abc` gives `abc`.
pub fn token_of(value: &str) -> &str {
    value.trim().rsplit(' ').next().unwrap_or_default()
}

const PLACEHOLDER_MARK: &str = "runpen-placeholder-";

/// What the box holds in place of the key known as `name`. It is the same on every run, so a
/// replay needs no key, and it keeps the prefix by which clients tell one kind from another.
pub fn placeholder(name: &str, real: &Secret) -> String {
    const PREFIXES: &[&str] =
        &["sk-ant-api03-", "sk-ant-oat01-", "sk-ant-ort01-", "sk-ant-", "sk-"];
    let prefix = PREFIXES.iter().find(|prefix| real.0.starts_with(**prefix)).unwrap_or(&"");
    let name: String = name
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' })
        .collect();
    // The ending keeps one placeholder from being the start of another.
    format!("{prefix}{PLACEHOLDER_MARK}{name}_0")
}

pub fn is_placeholder(value: &str) -> bool {
    value.contains(PLACEHOLDER_MARK)
}

/// Replaces known secrets with their stand-ins. Secrets can be added while it is in use.
#[derive(Default)]
pub struct Masker {
    /// Longest first, so that a secret which holds another is masked whole.
    known: RwLock<Vec<(Secret, String)>>,
}

impl Masker {
    pub fn add(&self, secret: &Secret, stand_in: &str) {
        if secret.is_filler() || is_placeholder(&secret.0) {
            return;
        }
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        // Most of what is masked is JSON, where a quote or a line break is spelled otherwise.
        let in_json = secret.0.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        for form in [secret.clone(), Secret(in_json)] {
            if known.iter().all(|(other, _)| *other != form) {
                known.push((form, stand_in.to_owned()));
            }
        }
        known.sort_by_key(|(secret, _)| std::cmp::Reverse(secret.0.len()));
    }

    /// Masks `secret` with the placeholder for `name`.
    pub fn add_named(&self, name: &str, secret: &Secret) {
        self.add(secret, &placeholder(name, secret));
    }

    pub fn secrets(&self) -> Vec<Secret> {
        let known = self.known.read().unwrap_or_else(PoisonError::into_inner);
        known.iter().map(|(secret, _)| secret.clone()).collect()
    }

    pub fn mask<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.mask_with(bytes, |_, stand_in| stand_in.to_owned())
    }

    fn mask_with<'a>(
        &self,
        bytes: &'a [u8],
        cover: impl Fn(&Secret, &str) -> String,
    ) -> Cow<'a, [u8]> {
        let mut masked = Cow::Borrowed(bytes);
        for (secret, stand_in) in self.known.read().unwrap_or_else(PoisonError::into_inner).iter() {
            if let Some(replaced) =
                replace(&masked, secret.0.as_bytes(), cover(secret, stand_in).as_bytes())
            {
                masked = Cow::Owned(replaced);
            }
        }
        masked
    }

    /// Like [`Masker::mask`], but a binary file, such as a database, keeps its offsets.
    pub fn mask_file<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        match self.mask(bytes) {
            Cow::Owned(_) if bytes.contains(&0) => {
                self.mask_with(bytes, |secret, _| "*".repeat(secret.0.len()))
            }
            masked => masked,
        }
    }

    /// Puts each known secret back in its stand-in's place.
    pub fn unmask(&self, bytes: Vec<u8>) -> Vec<u8> {
        let known = self.known.read().unwrap_or_else(PoisonError::into_inner);
        // Shortest first, which is the plain spelling.
        known.iter().rev().fold(bytes, |bytes, (secret, stand_in)| {
            replace(&bytes, stand_in.as_bytes(), secret.0.as_bytes()).unwrap_or(bytes)
        })
    }

    pub fn mask_text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.mask(text.as_bytes())).into_owned()
    }

    /// Takes and masks the part of a growing stream that no later byte can turn into a secret.
    pub fn take_settled(&self, pending: &mut Vec<u8>) -> Vec<u8> {
        let mut masked = self.mask(pending).into_owned();
        let known = self.known.read().unwrap_or_else(PoisonError::into_inner);
        let unsettled = known.iter().filter_map(|(secret, _)| {
            let secret = secret.0.as_bytes();
            (1..secret.len()).rev().find(|len| masked.ends_with(&secret[..*len]))
        });
        let settled = masked.len() - unsettled.max().unwrap_or(0);
        *pending = masked.split_off(settled);
        masked
    }
}

/// `bytes` with every `old` replaced, or `None` if there is none.
fn replace(bytes: &[u8], old: &[u8], new: &[u8]) -> Option<Vec<u8>> {
    let mut replaced: Option<Vec<u8>> = None;
    let mut done = 0;
    for start in memmem::find_iter(bytes, old) {
        let out = replaced.get_or_insert_default();
        out.extend_from_slice(&bytes[done..start]);
        out.extend_from_slice(new);
        done = start + old.len();
    }
    replaced.as_mut()?.extend_from_slice(&bytes[done..]);
    replaced
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names() {
        for name in [
            "ANTHROPIC_API_KEY",
            "x-api-key",
            "apiKey",
            "GH_PAT",
            "Authorization",
            "MYSQL_PWD",
            "SSHPASS",
            "BW_SESSION",
        ] {
            assert!(is_secret_name(name), "{name}");
        }
        for name in [
            "PATH",
            "MAX_OUTPUT_TOKENS",
            "apiKeyHelper",
            "AUTHOR",
            "BYPASS",
            "PWD",
            "OLDPWD",
            "XDG_SESSION",
        ] {
            assert!(!is_secret_name(name), "{name}");
        }
    }

    #[test]
    fn values() {
        assert!(holds_secret("API_KEY_2", "0123456789") && holds_secret("SPARE", "sk-0123456789"));
        assert!(
            !holds_secret("API_KEY_HELPER_TTL_MS", "300000")
                && !holds_secret("KEY_FILE", "/home/me/key.pem")
        );
        let found = secrets_in_url("https://me:pw@host:1/a@b?page=2&apiKey=k");
        assert_eq!(found, [("password", Secret::new("pw")), ("apiKey", Secret::new("k"))]);
    }

    #[test]
    fn a_secret_is_masked_wherever_a_stream_is_split() {
        let masker = Masker::default();
        masker.add(&Secret::new("abab-Secret"), "X");
        let text = b"ab abab-Secret, ababab-Secret abab-Sec";
        for split in 0..=text.len() {
            let mut pending = text[..split].to_vec();
            let mut out = masker.take_settled(&mut pending);
            pending.extend_from_slice(&text[split..]);
            out.extend(masker.take_settled(&mut pending));
            out.extend(pending);
            assert_eq!(out, b"ab X, abX abab-Sec", "split at {split}");
        }
    }

    #[test]
    fn a_secret_is_masked_in_its_json_spelling() {
        let masker = Masker::default();
        masker.add(&Secret::new("pass\"word\nline"), "X");
        assert_eq!(masker.mask_text(r#"{"a":"pass\"word\nline"}"#), r#"{"a":"X"}"#);
    }

    #[test]
    fn a_binary_file_keeps_its_length() {
        let masker = Masker::default();
        masker.add(&Secret::new("Secret-01"), "X");
        assert_eq!(*masker.mask_file(b"a Secret-01 b"), *b"a X b");
        assert_eq!(*masker.mask_file(b"\0Secret-01 b"), *b"\0********* b");
    }

    #[test]
    fn a_placeholder_keeps_only_the_kind_of_key() {
        let real = Secret::new("sk-ant-oat01-abcdef");
        assert_eq!(placeholder("MY_KEY", &real), "sk-ant-oat01-runpen-placeholder-my-key_0");
    }
}
