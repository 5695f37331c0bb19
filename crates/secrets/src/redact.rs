//! Overwrites secrets for good: known values first, then well-known shapes of token.
//!
//! Invariant: a stand-in has its secret's length, and is the same wherever that occurs. So sizes,
//! offsets and the splits of a stream stay true, and a replay meets the same text everywhere.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::Regex;

use crate::{Secret, holds_secret, is_placeholder, secrets_in_url};

const SHAPES: [(&str, &str); 14] = [
    ("a private key", r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----[^-]{40,}(?:-[^-]+)*"),
    ("an Anthropic key", r"sk-ant-[\w-]{20,}"),
    ("an API key", r"sk-[\w-]{20,}"),
    ("a GitHub token", r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,}"),
    ("a GitLab token", r"glpat-[\w-]{20,}"),
    ("an AWS key", r"(?:AKIA|ASIA)[A-Z0-9]{16}"),
    ("a Google key", r"AIza[\w-]{35}|ya29\.[\w-]{30,}"),
    (
        "a Slack token",
        r"xox[abeprs]-[A-Za-z0-9-]{20,}|hooks\.slack\.com/services/[A-Za-z0-9/]{30,}",
    ),
    ("a Stripe key", r"[rs]k_(?:live|test)_[A-Za-z0-9]{20,}"),
    ("a registry's token", r"npm_[A-Za-z0-9]{36,}|pypi-Ag[\w-]{50,}|hf_[A-Za-z0-9]{34,}"),
    ("a model provider's key", r"(?:gsk_|xai-)[A-Za-z0-9]{40,}"),
    ("a SendGrid key", r"SG\.[\w-]{22}\.[\w-]{43}"),
    ("a JSON web token", r"eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{20,}"),
    ("a password in a URL", r#"://[\w.%@-]*:[^\s/@"'\\$<>{}()*`]{8,}@"#),
];
/// A shape inside this much more base64 is chance, as in an image or a signature.
const MIN_SURROUNDING: usize = 40;
/// A text that was cut may end in a secret's start. So much of one is overwritten too.
const MIN_CUT_LEN: usize = 16;

static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let each = SHAPES.iter().map(|(_, it)| format!("(?-u:{it})"));
    let any = Vec::from_iter(each.clone()).join("|");
    [any].into_iter().chain(each).filter_map(|it| Regex::new(&it).ok()).collect()
});

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// Which secret or what kind, without its value.
    pub what: String,
    pub places: u64,
}

#[derive(Default)]
pub struct Redactor {
    /// Each spelling, its stand-in, and its place among the findings. Longest first.
    known: Vec<(Vec<u8>, Vec<u8>, usize)>,
    shaped: HashMap<Vec<u8>, usize>,
    knows_shapes: bool,
    findings: Vec<Finding>,
}

impl Redactor {
    pub fn with_shapes() -> Self {
        Self { knows_shapes: true, ..Self::default() }
    }

    pub fn add(&mut self, what: &str, secret: &str) {
        if secret.is_empty() || self.known.iter().any(|(it, ..)| it == secret.as_bytes()) {
            return;
        }
        let number = self.new_finding(what);
        let mut pair = [secret.as_bytes().to_vec(), stand_in(secret.as_bytes(), number)];
        // A tool's arguments are JSON inside JSON.
        for _ in 0..3 {
            // Python escapes what is not ASCII, and Go what HTML would read.
            let others = [
                escaping(&pair[0], |it| it > 127),
                escaping(&pair[0], |it| b"<>&".map(u16::from).contains(&it)),
            ];
            self.known.extend(
                others
                    .into_iter()
                    .filter(|it| *it != pair[0])
                    .map(|it| (it.clone(), vec![b'x'; it.len()], number)),
            );
            self.known.push((pair[0].clone(), pair[1].clone(), number));
            pair = pair.map(|it| in_json(&it));
        }
        self.known.sort_by_key(|(secret, ..)| (std::cmp::Reverse(secret.len()), secret.clone()));
        self.known.dedup_by(|a, b| a.0 == b.0);
    }

    /// Adds what a variable holds, if its name or its form says that it is secret.
    pub fn add_variable(&mut self, name: &str, value: &str) {
        let in_url =
            secrets_in_url(value).into_iter().map(|(_, it)| it).filter(|it| !it.is_filler());
        let is_path = value.starts_with(['/', '~', '.'])
            && value.contains('/')
            && value.contains(['.', '_', '-']);
        let is_secret = holds_secret(name, value) && !is_path;
        for secret in in_url
            .chain(is_secret.then(|| Secret::new(value.trim())))
            .filter(|it| !is_placeholder(&it.0))
        {
            self.add(&format!("the value of {name}"), &secret.0);
        }
    }

    fn new_finding(&mut self, what: &str) -> usize {
        self.findings.push(Finding { what: what.into(), places: 0 });
        self.findings.len() - 1
    }

    pub fn findings(&self) -> Vec<Finding> {
        self.findings.iter().filter(|it| it.places > 0).cloned().collect()
    }

    /// Gives what the first secret was, if there was any.
    pub fn redact(&mut self, bytes: &mut [u8]) -> Option<&str> {
        let mut found = Vec::new();
        for (secret, stand_in, number) in &self.known {
            for start in Vec::from_iter(memmem::find_iter(bytes, secret)) {
                bytes[start..][..secret.len()].copy_from_slice(stand_in);
                found.push(*number);
            }
        }
        for (what, span) in if self.knows_shapes { shapes_in(bytes) } else { Vec::new() } {
            let token = &mut bytes[span];
            let number = self.shaped.get(token).copied().unwrap_or_else(|| self.new_finding(what));
            self.shaped.insert(token.to_vec(), number);
            if what == SHAPES[0].0 {
                cover_key(token)
            } else {
                token.copy_from_slice(&stand_in(token, number))
            }
            found.push(number);
        }
        let known = self.known.iter().map(|(secret, _, number)| (secret, number));
        for (secret, number) in known.chain(&self.shaped) {
            if let Some(len) = (MIN_CUT_LEN..secret.len().min(200))
                .rev()
                .find(|len| bytes.ends_with(&secret[..*len]))
            {
                let start = bytes.len() - len;
                bytes[start..].copy_from_slice(&stand_in(secret, *number)[..len]);
                found.push(*number);
            }
        }
        found.iter().for_each(|number| self.findings[*number].places += 1);
        found.first().map(|number| &*self.findings[*number].what)
    }
}

/// What JSON would escape stays, so that each spelling of it has the secret's length.
fn stand_in(secret: &[u8], number: usize) -> Vec<u8> {
    let letters =
        format!("REDACTED{}", number + 1).into_bytes().into_iter().chain(std::iter::repeat(b'x'));
    secret
        .iter()
        .zip(letters)
        .map(|(old, new)| if b"\"\\\n\r\t".contains(old) { *old } else { new })
        .collect()
}

/// Leaves the line breaks, however they are spelled.
fn cover_key(lines: &mut [u8]) {
    let mut is_escaped = false;
    for byte in lines {
        if !is_escaped && (byte.is_ascii_alphanumeric() || b"+/=".contains(byte)) {
            *byte = b'x';
        }
        is_escaped = *byte == b'\\';
    }
}

fn in_json(text: &[u8]) -> Vec<u8> {
    let escaped = |byte: &u8| {
        b"\"\\\n\r\t"
            .iter()
            .position(|it| it == byte)
            .map_or(vec![*byte], |at| vec![b'\\', b"\"\\nrt"[at]])
    };
    text.iter().flat_map(escaped).collect()
}

fn escaping(text: &[u8], is_escaped: fn(u16) -> bool) -> Vec<u8> {
    let spelled = |unit| {
        if is_escaped(unit) {
            format!("\\u{unit:04x}").encode_utf16().collect()
        } else {
            vec![unit]
        }
    };
    String::from_utf16_lossy(&Vec::from_iter(
        String::from_utf8_lossy(text).encode_utf16().flat_map(spelled),
    ))
    .into()
}

fn shapes_in(bytes: &[u8]) -> Vec<(&'static str, Range<usize>)> {
    let (Some((any, each)), mut found, mut from) = (PATTERNS.split_first(), Vec::new(), 0) else {
        return Vec::new();
    };
    while let Some(hit) = any.find_at(bytes, from) {
        let (token, before) = (hit.as_bytes(), &bytes[..hit.start()]);
        let kind = each
            .iter()
            .position(|it| it.find(token).is_some_and(|it| it.start() == 0))
            .unwrap_or(0);
        let span = secret_part(token, before, &bytes[hit.end()..]);
        from = if span.is_some() {
            hit.end()
        } else {
            hit.start() + hit.len().min(3).max(hit.len().saturating_sub(4096))
        };
        found.extend(span.map(|it| (SHAPES[kind].0, hit.start() + it.start..hit.start() + it.end)));
    }
    found
}

/// `None` if it only looks like a secret.
fn secret_part(token: &[u8], before: &[u8], after: &[u8]) -> Option<Range<usize>> {
    let text = String::from_utf8_lossy(&token[..token.len().min(400)]);
    if is_placeholder(&text) || text.contains("REDACTED") || text.contains("EXAMPLE") {
        return None;
    } else if let Some(rest) = token.strip_prefix(b"://") {
        let start = 4 + rest.iter().position(|it| *it == b':')?;
        // Examples and test set-ups say `password`, and mean this machine.
        let is_mixed = [u8::is_ascii_digit, u8::is_ascii_lowercase, u8::is_ascii_uppercase]
            .iter()
            .filter(|kind| token[start..].iter().any(kind))
            .count()
            > 1;
        let is_local = after.starts_with(b"localhost") || after.starts_with(b"127.0.0.1");
        return (is_mixed && !is_local).then_some(start..token.len() - 1);
    } else if let Some(rest) = token.strip_prefix(b"-----") {
        // Code that only names the header has no line of base64 after it.
        let (start, is_base64) = (10 + memmem::find(rest, b"-----")?, |it: &u8| {
            it.is_ascii_alphanumeric() || b"+/=".contains(it)
        });
        let is_line = |it: &[u8]| it.len() >= 40 && it.iter().any(|it| *it != b'x' && *it != b'n');
        let runs = token[start..].split(|it| !is_base64(it)).scan(start, |at, run| {
            *at += run.len() + 1;
            Some((*at - 1, run))
        });
        let lines: Vec<_> = runs.filter(|(_, run)| !run.is_empty()).collect();
        let last = lines.iter().rposition(|(_, run)| is_line(run))?;
        // The very last line is shorter.
        let end = if after.starts_with(b"-----END") { token.len() } else { lines[last].0 };
        return Some(start..end);
    }
    let more: &[u8] = if token.iter().all(u8::is_ascii_alphanumeric) { b"+/-_" } else { b"-_" };
    let is_part = |it: &&u8| it.is_ascii_alphanumeric() || more.contains(it);
    let (left, right) = (
        before.iter().rev().take(MIN_SURROUNDING).take_while(is_part).count(),
        after.iter().take(MIN_SURROUNDING).take_while(is_part).count(),
    );
    // As in `task-…`. The letter of an escape, such as `\n` or a colour's, is no word.
    let is_escape =
        matches!(before, [.., b'\\', _] | [.., b'[' | b'0'..=b'9', b'm' | b'K'] | [.., b'%', _, _]);
    let is_word = token.starts_with(b"sk-")
        && !token.starts_with(b"sk-ant-")
        && (left > 0 && !is_escape || !token.iter().any(u8::is_ascii_digit));
    (left + right < MIN_SURROUNDING && !is_word).then_some(0..token.len())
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
        assert_eq!(PATTERNS.len(), SHAPES.len() + 1);
        let (mut redactor, random) = (Redactor::with_shapes(), "a1B2c3D4e5".repeat(5));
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
        kept.iter().for_each(|text| assert_eq!(redacted(&mut redactor, text), *text));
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
        let (mut redactor, line) = (Redactor::with_shapes(), "MIIEvQ+/a1".repeat(6));
        redactor.add("it", "pa\"ss\\wörd-0123456789");
        let key = format!(
            "-----BEGIN RSA PRIVATE KEY-----\n{line}\n{line}\nnAb==\n-----END RSA PRIVATE KEY-----"
        );
        for text in ["a pa\"ss\\wörd-0123456789 b", &key] {
            let json = |text: &str| String::from_utf8(in_json(text.as_bytes())).unwrap();
            let plain = redacted(&mut redactor, text);
            assert!(!["0123", "MIIE", "Ab"].iter().any(|it| plain.contains(it)), "{plain}");
            assert_eq!(redacted(&mut redactor, &json(&json(text))), json(&json(&plain)));
            assert_eq!(redacted(&mut redactor, &plain), plain);
        }
        assert!(!redacted(&mut redactor, r#"pa\"ss\\w\u00f6rd-0123456789"#).contains("0123"));
        assert!(!redacted(&mut redactor, "cut at pa\"ss\\wörd-012345").contains("0123"));
    }
}
