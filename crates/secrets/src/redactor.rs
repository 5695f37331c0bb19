//! Overwrites secrets for good: known values first, then well-known shapes of token.
//!
//! Invariant: a replacement has its secret's length, and is the same wherever that secret occurs.
//! So sizes, offsets and the splits of a stream stay true, and a replay meets the same text
//! everywhere.

use std::collections::HashMap;

use memchr::memmem;

use crate::names::{holds_secret, secrets_in_url};
use crate::placeholder::is_placeholder;
use crate::shapes::{find_shapes, is_base64};

/// A text that was cut may end in the start of a secret. A start of this length is overwritten too.
const MIN_CUT_LEN: usize = 16;
/// Only starts that are shorter than this are looked for.
const CUT_LEN_LIMIT: usize = 200;
/// A secret may be plain, in JSON, or in JSON inside JSON, as in a tool's arguments.
const ESCAPING_LEVELS: usize = 3;

/// One secret that was overwritten.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// Which secret it was, or what kind, without its value.
    pub description: String,
    /// How often it was overwritten.
    pub occurrences: u64,
}

/// Overwrites the secrets that it is given, and counts where. The default one knows no shapes.
#[derive(Default)]
pub struct Redactor {
    /// The spellings of the secrets that were added, longest first.
    known: Vec<Spelling>,
    /// The secrets that were found by their shape, each with its index in `findings`.
    found_by_shape: HashMap<Vec<u8>, usize>,
    looks_for_shapes: bool,
    /// One entry for each secret, whether or not it has occurred.
    findings: Vec<Finding>,
}

/// One way in which a known secret may be written.
struct Spelling {
    secret: Vec<u8>,
    replacement: Vec<u8>,
    /// The secret's index in [`Redactor::findings`].
    finding: usize,
}

impl Redactor {
    /// A redactor that also overwrites whatever has the shape of a well-known token.
    pub fn with_shapes() -> Self {
        Self { looks_for_shapes: true, ..Self::default() }
    }

    /// Adds a secret to overwrite. `what` describes it in the findings.
    pub fn add(&mut self, what: &str, secret: &str) {
        if secret.is_empty() || self.known.iter().any(|known| known.secret == secret.as_bytes()) {
            return;
        }
        let finding = self.new_finding(what);
        let mut secret = secret.as_bytes().to_vec();
        let mut replacement = replacement_for(&secret, finding);
        for _ in 0..ESCAPING_LEVELS {
            // Python's JSON escapes what is not ASCII, and Go's what HTML would read.
            let by_python = with_unicode_escapes(&secret, |unit| unit > 127);
            let by_go = with_unicode_escapes(&secret, |unit| b"<>&".map(u16::from).contains(&unit));
            for escaped in [by_python, by_go] {
                if escaped != secret {
                    let replacement = vec![b'x'; escaped.len()];
                    self.known.push(Spelling { secret: escaped, replacement, finding });
                }
            }
            self.known.push(Spelling {
                secret: secret.clone(),
                replacement: replacement.clone(),
                finding,
            });
            secret = json_escaped(&secret);
            replacement = json_escaped(&replacement);
        }
        self.known
            .sort_by_key(|known| (std::cmp::Reverse(known.secret.len()), known.secret.clone()));
        self.known.dedup_by(|a, b| a.secret == b.secret);
    }

    /// Adds what a variable holds, if its name or its form says that this is secret.
    pub fn add_variable(&mut self, name: &str, value: &str) {
        let mut add = |secret: &str| {
            if !is_placeholder(secret) {
                self.add(&format!("the value of {name}"), secret);
            }
        };
        for (_, secret) in secrets_in_url(value) {
            if !secret.is_filler() {
                add(secret.expose());
            }
        }
        let is_path = value.starts_with(['/', '~', '.'])
            && value.contains('/')
            && value.contains(['.', '_', '-']);
        if holds_secret(name, value) && !is_path {
            add(value.trim());
        }
    }

    /// The secrets that have been overwritten so far.
    pub fn findings(&self) -> Vec<Finding> {
        self.findings.iter().filter(|finding| finding.occurrences > 0).cloned().collect()
    }

    /// Overwrites the secrets in `bytes`, and describes the first, if there was any.
    pub fn redact(&mut self, bytes: &mut [u8]) -> Option<&str> {
        // An index into `findings` for each place that is overwritten.
        let mut hits = Vec::new();
        self.redact_known(bytes, &mut hits);
        if self.looks_for_shapes {
            self.redact_shapes(bytes, &mut hits);
        }
        self.redact_cut_end(bytes, &mut hits);
        for &finding in &hits {
            self.findings[finding].occurrences += 1;
        }
        hits.first().map(|&finding| self.findings[finding].description.as_str())
    }

    fn redact_known(&self, bytes: &mut [u8], hits: &mut Vec<usize>) {
        for Spelling { secret, replacement, finding } in &self.known {
            for start in Vec::from_iter(memmem::find_iter(bytes, secret)) {
                bytes[start..][..secret.len()].copy_from_slice(replacement);
                hits.push(*finding);
            }
        }
    }

    fn redact_shapes(&mut self, bytes: &mut [u8], hits: &mut Vec<usize>) {
        for shape in find_shapes(bytes) {
            let token = &mut bytes[shape.span];
            let finding = match self.found_by_shape.get(token) {
                Some(&earlier) => earlier,
                None => self.new_finding(shape.description),
            };
            self.found_by_shape.insert(token.to_vec(), finding);
            if shape.is_private_key {
                overwrite_private_key(token);
            } else {
                token.copy_from_slice(&replacement_for(token, finding));
            }
            hits.push(finding);
        }
    }

    /// Overwrites the start of a secret at the very end of `bytes`.
    fn redact_cut_end(&self, bytes: &mut [u8], hits: &mut Vec<usize>) {
        let known = self.known.iter().map(|known| (&known.secret, &known.finding));
        for (secret, &finding) in known.chain(&self.found_by_shape) {
            let mut lens = (MIN_CUT_LEN..secret.len().min(CUT_LEN_LIMIT)).rev();
            if let Some(len) = lens.find(|len| bytes.ends_with(&secret[..*len])) {
                let start = bytes.len() - len;
                bytes[start..].copy_from_slice(&replacement_for(secret, finding)[..len]);
                hits.push(finding);
            }
        }
    }

    fn new_finding(&mut self, what: &str) -> usize {
        self.findings.push(Finding { description: what.into(), occurrences: 0 });
        self.findings.len() - 1
    }
}

/// `REDACTED1xxx…`, as long as `secret`. The bytes that JSON would escape stay, so that in each
/// spelling the replacement has the secret's length.
fn replacement_for(secret: &[u8], finding: usize) -> Vec<u8> {
    let label = format!("REDACTED{}", finding + 1);
    let letters = label.bytes().chain(std::iter::repeat(b'x'));
    secret
        .iter()
        .zip(letters)
        .map(|(&old, new)| if json_escape_letter(old).is_some() { old } else { new })
        .collect()
}

/// Overwrites the base64 of a key, and leaves its line breaks, however they are spelled.
fn overwrite_private_key(lines: &mut [u8]) {
    let mut is_escaped = false;
    for byte in lines {
        if !is_escaped && is_base64(*byte) {
            *byte = b'x';
        }
        is_escaped = *byte == b'\\';
    }
}

/// What follows the backslash, if JSON escapes this byte.
fn json_escape_letter(byte: u8) -> Option<u8> {
    match byte {
        b'"' | b'\\' => Some(byte),
        b'\n' => Some(b'n'),
        b'\r' => Some(b'r'),
        b'\t' => Some(b't'),
        _ => None,
    }
}

fn json_escaped(text: &[u8]) -> Vec<u8> {
    let mut escaped = Vec::new();
    for &byte in text {
        match json_escape_letter(byte) {
            Some(letter) => escaped.extend([b'\\', letter]),
            None => escaped.push(byte),
        }
    }
    escaped
}

/// Spells as `\uXXXX` each UTF-16 unit that `is_escaped` chooses.
fn with_unicode_escapes(text: &[u8], is_escaped: fn(u16) -> bool) -> Vec<u8> {
    let mut units = Vec::new();
    for unit in String::from_utf8_lossy(text).encode_utf16() {
        if is_escaped(unit) {
            units.extend(format!("\\u{unit:04x}").encode_utf16());
        } else {
            units.push(unit);
        }
    }
    String::from_utf16_lossy(&units).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redacted(redactor: &mut Redactor, text: &str) -> String {
        let mut bytes = text.as_bytes().to_vec();
        redactor.redact(&mut bytes);
        String::from_utf8(bytes).unwrap()
    }

    #[test]
    fn each_shape_goes_and_what_only_resembles_one_stays() {
        let mut redactor = Redactor::with_shapes();
        let random = "a1B2c3D4e5".repeat(5);
        for start in [
            "sk-ant-api03-",
            "sk-proj-",
            "ghp_",
            "glpat-",
            "xoxb-",
            "sk_live_",
            "npm_",
            "gsk_",
            "eyJabcdefghijk.eyJabcdefghijk.",
        ] {
            for around in
                ["={} ", "a\\n{}\"", "\x1b[0m{}", "\x1b[K{}", "%3D{}", "https://a.example/{}?"]
            {
                let text =
                    redacted(&mut redactor, &around.replace("{}", &format!("{start}{random}")));
                assert!(text.contains("REDACTED") && !text.contains("a1B2"), "{text}");
            }
        }
        let kept = [
            format!("a-task-{random}"),
            format!("\"signature\": \"{random}/AKIA0123456789ABCDEF+{random}\""),
            format!("\"encrypted_content\": \"{random}-sk-ant-{random}\""),
            "sk-ant-api03-runpen-placeholder-anthropic-api-key_0".into(),
            "postgres://user:password@db and https://a:${TOKEN_0123456789}@b".into(),
            "if line == '-----BEGIN PRIVATE KEY-----': return 'this is where the key begins'"
                .into(),
        ];
        for text in kept {
            assert_eq!(redacted(&mut redactor, &text), text);
        }
        for url in ["redis://:hunter22@db", "pg://me@a.example:HunterTwo@db"] {
            assert!(!redacted(&mut redactor, url).contains("unter"), "{url}");
        }
        assert_eq!(
            redacted(&mut Redactor::with_shapes(), "pg://me:hunter2hunter2@db"),
            "pg://me:REDACTED1xxxxx@db"
        );
    }

    #[test]
    fn a_secret_has_one_stand_in_in_every_spelling() {
        let mut redactor = Redactor::with_shapes();
        let line = "MIIEvQ+/a1".repeat(6);
        redactor.add("a password", "pa\"ss\\wörd-0123456789");
        let key = format!(
            "-----BEGIN RSA PRIVATE KEY-----\n{line}\n{line}\nnAb==\n-----END RSA PRIVATE KEY-----"
        );
        for text in ["a pa\"ss\\wörd-0123456789 b", &key] {
            let json = |text: &str| String::from_utf8(json_escaped(text.as_bytes())).unwrap();
            let plain = redacted(&mut redactor, text);
            assert!(!["0123", "MIIE", "Ab"].iter().any(|part| plain.contains(part)), "{plain}");
            assert_eq!(redacted(&mut redactor, &json(&json(text))), json(&json(&plain)));
            assert_eq!(redacted(&mut redactor, &plain), plain);
        }
        assert!(!redacted(&mut redactor, r#"pa\"ss\\w\u00f6rd-0123456789"#).contains("0123"));
        assert!(!redacted(&mut redactor, "cut at pa\"ss\\wörd-012345").contains("0123"));
    }
}
