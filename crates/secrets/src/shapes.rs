//! Finds secrets by the well-known shapes of tokens and keys.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::Regex;

use crate::placeholder::is_placeholder;

/// Each shape's description for the user, and its pattern. A private key comes first.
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
const PRIVATE_KEY_INDEX: usize = 0;
/// A shape with this much more base64 around it is there by chance, as in an image or a signature.
const MIN_SURROUNDING: usize = 40;
/// A line of a private key has at least this many characters, unless it is the last.
const MIN_KEY_LINE_LEN: usize = 40;

/// One pattern that matches any shape, and then the pattern of each shape.
static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let mut patterns: Vec<_> =
        SHAPES.iter().map(|(_, pattern)| format!("(?-u:{pattern})")).collect();
    patterns.insert(0, patterns.join("|"));
    patterns.iter().filter_map(|pattern| Regex::new(pattern).ok()).collect()
});

/// A secret that was found by its shape.
pub struct ShapeMatch {
    /// The kind of secret, such as "a GitHub token".
    pub description: &'static str,
    pub is_private_key: bool,
    /// The bytes to overwrite.
    pub span: Range<usize>,
}

pub fn find_shapes(bytes: &[u8]) -> Vec<ShapeMatch> {
    let mut matches = Vec::new();
    let Some((any_shape, each_shape)) = PATTERNS.split_first() else { return matches };
    let mut from = 0;
    while let Some(hit) = any_shape.find_at(bytes, from) {
        let token = hit.as_bytes();
        let Some(part) = secret_part(token, &bytes[..hit.start()], &bytes[hit.end()..]) else {
            // A real secret may start inside the false one. Of a long hit only the end is searched
            // again, which keeps the search from taking quadratic time.
            from = hit.start() + hit.len().min(3).max(hit.len().saturating_sub(4096));
            continue;
        };
        let index = each_shape
            .iter()
            .position(|pattern| pattern.find(token).is_some_and(|found| found.start() == 0))
            .unwrap_or(PRIVATE_KEY_INDEX);
        let (description, _) = SHAPES[index];
        matches.push(ShapeMatch {
            description,
            is_private_key: index == PRIVATE_KEY_INDEX,
            span: hit.start() + part.start..hit.start() + part.end,
        });
        from = hit.end();
    }
    matches
}

pub fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=".contains(&byte)
}

/// The part of a pattern's match that is secret, or `None` if the match only looks like a secret.
fn secret_part(token: &[u8], before: &[u8], after: &[u8]) -> Option<Range<usize>> {
    let start = String::from_utf8_lossy(&token[..token.len().min(400)]);
    if is_placeholder(&start) || start.contains("REDACTED") || start.contains("EXAMPLE") {
        None
    } else if token.starts_with(b"://") {
        url_password(token, after)
    } else if token.starts_with(b"-----") {
        private_key_body(token, after)
    } else if is_inside_base64(token, before, after) || is_ordinary_word(token, before) {
        None
    } else {
        Some(0..token.len())
    }
}

/// The password in `://user:password@`.
fn url_password(token: &[u8], after: &[u8]) -> Option<Range<usize>> {
    let user_start = "://".len();
    let start = user_start + token[user_start..].iter().position(|byte| *byte == b':')? + 1;
    // Examples and test set-ups have a plain word such as `password`, or mean this machine.
    let character_classes = [u8::is_ascii_digit, u8::is_ascii_lowercase, u8::is_ascii_uppercase]
        .iter()
        .filter(|is_in_class| token[start..].iter().any(is_in_class))
        .count();
    let is_local = after.starts_with(b"localhost") || after.starts_with(b"127.0.0.1");
    (character_classes > 1 && !is_local).then_some(start..token.len() - 1)
}

/// The lines of base64 after `-----BEGIN … KEY-----`. Code that only names that header has none.
fn private_key_body(token: &[u8], after: &[u8]) -> Option<Range<usize>> {
    const DASHES: &[u8] = b"-----";
    let start = DASHES.len() + memmem::find(&token[DASHES.len()..], DASHES)? + DASHES.len();
    let mut end_of_full_lines = None;
    let mut line_start = start;
    for line in token[start..].split(|byte| !is_base64(*byte)) {
        // Redacting leaves only `x`, and the `n` of an escaped line break.
        let is_redacted = line.iter().all(|byte| matches!(byte, b'x' | b'n'));
        if line.len() >= MIN_KEY_LINE_LEN && !is_redacted {
            end_of_full_lines = Some(line_start + line.len());
        }
        line_start += line.len() + 1;
    }
    let end_of_full_lines = end_of_full_lines?;
    // A whole key also has a shorter line, just before its footer.
    let end = if after.starts_with(b"-----END") { token.len() } else { end_of_full_lines };
    Some(start..end)
}

fn is_inside_base64(token: &[u8], before: &[u8], after: &[u8]) -> bool {
    // A token with `-` or `_` can be part only of the URL-safe kind of base64.
    let marks: &[u8] = if token.iter().all(u8::is_ascii_alphanumeric) { b"+/-_" } else { b"-_" };
    let continues = |byte: &&u8| byte.is_ascii_alphanumeric() || marks.contains(byte);
    let left = before.iter().rev().take(MIN_SURROUNDING).take_while(continues).count();
    let right = after.iter().take(MIN_SURROUNDING).take_while(continues).count();
    left + right >= MIN_SURROUNDING
}

/// Whether a token that starts with `sk-` has no digit, or is the end of a word such as `task-…`.
fn is_ordinary_word(token: &[u8], before: &[u8]) -> bool {
    if !token.starts_with(b"sk-") || token.starts_with(b"sk-ant-") {
        return false;
    }
    let follows_word =
        before.last().is_some_and(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte));
    // The letter that ends an escape, such as `\n`, a colour or `%3D`, is no word.
    let follows_escape =
        matches!(before, [.., b'\\', _] | [.., b'[' | b'0'..=b'9', b'm' | b'K'] | [.., b'%', _, _]);
    follows_word && !follows_escape || !token.iter().any(u8::is_ascii_digit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_compiles() {
        assert_eq!(PATTERNS.len(), SHAPES.len() + 1);
    }
}
