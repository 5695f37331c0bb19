//! Searches a file of the host for secrets, before a box gets it.

use std::ffi::OsStr;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::{memchr, memmem, memrchr};
use regex::bytes::Regex;
use runpen_secrets::{Redactor, holds_secret, is_secret_name, secrets_in_url};

/// Files of these kinds hold keys in a form that cannot be searched.
const KEY_STORE_ENDINGS: [&str; 10] =
    ["key", "keytab", "p12", "pfx", "p8", "pk8", "jks", "keystore", "kdbx", "ppk"];
/// Names that say "secret" to a person, though no variable would have them.
const PRIVATE_NAMES: [&str; 12] = [
    "private", "secrets", "keys", "tokens", "shadow", "gshadow", "netrc", "pgpass", "secring",
    "ssh", "gnupg", "keyrings",
];
/// A file that starts like this has many lines that look like keys, and are public.
const PUBLIC_HEADERS: [&str; 2] = ["-----BEGIN CERTIFICATE", "-----BEGIN PGP PUBLIC"];
/// No shorter word is taken for a key by its look.
const MIN_KEY_LEN: usize = 16;

/// A line is searched only if it has a word that may label a secret, a login in a URL, or a long word.
static WORTH_SEARCHING: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?i-u)pass|pw|psk|secret|token|key|auth|cred|bearer|://[^\s/]*@|[\w-]{20}").ok()
});

/// What the search of a file came to.
#[derive(Debug, PartialEq)]
pub enum Searched {
    Clean,
    /// The file, with its secrets overwritten.
    Redacted(Vec<u8>),
    /// The file is there to hold a secret, so no part of it is of use.
    Secret,
}

/// Whether the name of a file or folder says that it holds secrets.
pub fn has_secret_name(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_ascii_lowercase();
    let name = name.trim_start_matches('.').trim_end_matches(['-', '~']);
    let (stem, _) = name.split_once('.').unwrap_or((name, ""));
    let ending = name.rsplit('.').next().unwrap_or_default();
    if matches!(ending, "pub" | "sh" | "md") {
        return false;
    }
    KEY_STORE_ENDINGS.contains(&ending)
        || stem.starts_with("id_")
        || [stem, ending].iter().any(|part| is_secret_name(part) || PRIVATE_NAMES.contains(part))
}

/// Looks for private keys, for tokens of a well-known shape, and for values that their label marks as
/// secret. A file that is not text can only be searched for the first.
pub fn search_for_secrets(bytes: &[u8]) -> Searched {
    if has_private_key(bytes) || str::from_utf8(bytes).is_ok_and(|text| looks_like_key(text.trim()))
    {
        return Searched::Secret;
    }
    let is_public = PUBLIC_HEADERS.iter().any(|header| bytes.starts_with(header.as_bytes()));
    if is_public || memchr(0, bytes).is_some() {
        return Searched::Clean;
    }
    let lines = lines_worth_searching(bytes);
    if lines.is_empty() {
        return Searched::Clean;
    }
    let mut redactor = Redactor::default();
    let mut redacted = bytes.to_vec();
    for line in &lines {
        redactor.learn(&bytes[line.clone()]);
        overwrite_credentials(&mut redacted[line.clone()]);
        if let Some(key) = labelled_key(&String::from_utf8_lossy(&bytes[line.clone()])) {
            redactor.add("a key", key);
        }
    }
    for line in lines {
        redactor.redact(&mut redacted[line]);
    }
    if redacted == bytes { Searched::Clean } else { Searched::Redacted(redacted) }
}

/// Overwrites the login of each URL, and the value of each `Authorization` header, with as many bytes.
/// That suits a file of any format. Returns whether there was one.
pub fn overwrite_credentials(bytes: &mut [u8]) -> bool {
    let mut spans = Vec::new();
    for scheme_end in memmem::find_iter(bytes, b"://") {
        let is_in_url = |byte: &&u8| byte.is_ascii_graphic() && !b"\"'<>\\`".contains(byte);
        let len = bytes[scheme_end..].iter().take_while(is_in_url).count();
        let url = String::from_utf8_lossy(&bytes[scheme_end..scheme_end + len]);
        for (kind, secret) in secrets_in_url(&url) {
            let secret = secret.expose();
            // In a database a URL runs on into the next field, so its end tells nothing.
            if kind == "webhook" && memchr(0, bytes).is_some() {
                continue;
            }
            if !secret.is_empty() && !secret.starts_with(['$', '{', '[']) {
                let starts = url.match_indices(secret).map(|(start, _)| scheme_end + start);
                spans.extend(starts.map(|start| start..start + secret.len()));
            }
        }
    }
    for scheme in ["Basic ", "basic ", "Bearer ", "bearer "] {
        for start in memmem::find_iter(bytes, scheme).map(|at| at + scheme.len()) {
            let len = bytes[start..].iter().take_while(|byte| is_key_byte(**byte)).count();
            let label = bytes[start.saturating_sub(64)..start].to_ascii_lowercase();
            if len >= 8 && memmem::find(&label, b"authorization").is_some() {
                spans.push(start..start + len);
            }
        }
    }
    for span in &spans {
        bytes[span.clone()].fill(b'x');
    }
    !spans.is_empty()
}

/// A script may name a key's header, so a line of the key itself must follow.
fn has_private_key(bytes: &[u8]) -> bool {
    memmem::find_iter(bytes, b"PRIVATE KEY").any(|at| {
        let words = bytes[at..bytes.len().min(at + 400)].split(|byte| !is_key_byte(*byte));
        words.map(<[u8]>::len).any(|len| len >= 60)
    })
}

fn is_key_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=_-.".contains(&byte)
}

/// Whether `text` is one long word in which letters and digits take turns, as in no name or path.
fn looks_like_key(text: &str) -> bool {
    let bytes = text.as_bytes();
    let is_turn = |pair: &&[u8]| pair[0].is_ascii_alphabetic() && pair[1].is_ascii_digit();
    bytes.len() >= MIN_KEY_LEN
        && !text.starts_with(['/', '.'])
        && bytes.iter().all(|byte| is_key_byte(*byte))
        && bytes.windows(2).filter(is_turn).count() >= 3
}

/// The value in a line such as `client-key-data: …` or `bindpw …`, whose form the redactor does not know.
fn labelled_key(line: &str) -> Option<&str> {
    let is_separator = |c: char| c.is_whitespace() || "=:\"',;#".contains(c);
    let mut words = line.split(is_separator).filter(|word| !word.is_empty());
    let (label, value) = (words.next()?, words.next()?);
    let is_password = ["bindpw", "rootpw", "requirepass", "masterauth", "psk"].contains(&label);
    let is_key = holds_secret(label, value) && looks_like_key(value);
    (is_key || is_password && words.next().is_none()).then_some(value)
}

fn lines_worth_searching(bytes: &[u8]) -> Vec<Range<usize>> {
    let mut lines = Vec::new();
    let mut from = 0;
    while let Some(hit) = WORTH_SEARCHING.as_ref().and_then(|words| words.find_at(bytes, from)) {
        let start = memrchr(b'\n', &bytes[..hit.start()]).map_or(0, |at| at + 1);
        from = memchr(b'\n', &bytes[hit.end()..]).map_or(bytes.len(), |at| hit.end() + at);
        lines.push(start..from);
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "m4deUp7Hq2xN5vLp9Rb4Tz";

    #[test]
    fn a_secret_is_overwritten_and_the_rest_stays() {
        for line in [
            "password = @",
            "# password = @",
            "export CORP_TOKEN=@",
            "//registry.example/:_authToken=@",
            "<password>@</password>",
            r#"{"api_key": "@"}"#,
            "index-url = http://me:@%40localhost/simple",
            "url = https://@%40git.example/a.git",
            "extraHeader = Authorization: Basic @",
            "    client-key-data: @",
            "bindpw @",
            "anything ghp_@@",
        ] {
            let text =
                format!("first = 1\r\n{}\r\nlast", line.replace('@', SECRET).replace("%40", "@"));
            let Searched::Redacted(bytes) = search_for_secrets(text.as_bytes()) else {
                panic!("nothing was found in {line}");
            };
            let redacted = String::from_utf8(bytes).unwrap();
            assert!(!redacted.contains(SECRET), "{redacted}");
            assert!(redacted.starts_with("first = 1\r\n") && redacted.ends_with("\r\nlast"));
        }
    }

    #[test]
    fn a_file_that_only_speaks_of_secrets_is_clean() {
        for text in [
            "passwd:         files systemd\nshadow: files",
            "keystore.type=pkcs12",
            "PasswordAuthentication no",
            "curl -H \"Authorization: Bearer $TOKEN\" https://me:$PASSWORD@host",
            "git diff --cached | grep -E 'AKIA[0-9A-Z]{16}|-----BEGIN RSA PRIVATE KEY-----' && exit 1",
            "# See the basic instructions.",
            "America/Argentina/Buenos_Aires\n",
        ] {
            assert_eq!(search_for_secrets(text.as_bytes()), Searched::Clean, "{text}");
        }
    }

    #[test]
    fn a_url_and_a_commit_in_a_database_are_no_webhook() {
        let row = b"\0https://git.example/hooks0123456789abcdef0123456789abcdef01234567\0";
        assert!(!overwrite_credentials(&mut row.to_vec()));
    }

    #[test]
    fn a_key_by_itself_is_a_secret_file() {
        let pem = format!("a\n-----BEGIN PRIVATE KEY-----\n{}\n", SECRET.repeat(3));
        for text in [pem, format!("{SECRET}\n")] {
            assert_eq!(search_for_secrets(text.as_bytes()), Searched::Secret, "{text}");
        }
    }

    #[test]
    fn names() {
        for name in [
            "shadow-",
            "krb5.keytab",
            "server.key",
            "ssh_host_rsa_key",
            "auth.conf",
            ".htpasswd",
            ".netrc",
            "ipsec.secrets",
            "api-token.txt",
            "id_ed25519",
            "credentials.toml",
        ] {
            assert!(has_secret_name(name.as_ref()), "{name}");
        }
        for name in ["keyboard", "ssh_host_rsa_key.pub", "java.security", "authselect", "hosts"] {
            assert!(!has_secret_name(name.as_ref()), "{name}");
        }
    }
}
