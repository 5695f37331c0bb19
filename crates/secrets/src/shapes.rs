//! Finds secrets by the well-known shapes of tokens and keys.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::Regex;

use crate::placeholder::is_placeholder;

/// Each shape's description for the user, and its pattern. A private key comes first.
const SHAPES: [(&str, &str); 14] = [
    ("a private key", r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----[^-]+(?:-[^-]+)*"),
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
/// Base64 that is further than this from a key's header or last line belongs to something else.
const MAX_KEY_LINE_GAP: usize = 300;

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
    /// The bytes to overwrite: one span, or one for each line of a private key.
    pub spans: Vec<Range<usize>>,
}

pub fn find_shapes(bytes: &[u8]) -> Vec<ShapeMatch> {
    let mut matches = Vec::new();
    let Some((any_shape, each_shape)) = PATTERNS.split_first() else { return matches };
    let mut from = 0;
    while let Some(hit) = any_shape.find_at(bytes, from) {
        let token = hit.as_bytes();
        let Some(parts) = secret_parts(token, &bytes[..hit.start()], &bytes[hit.end()..]) else {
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
        let spans = parts.iter().map(|part| hit.start() + part.start..hit.start() + part.end);
        matches.push(ShapeMatch { description, spans: spans.collect() });
        from = hit.end();
    }
    matches
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=".contains(&byte)
}

/// The parts of a pattern's match that are secret, or `None` if the match only looks like a secret.
fn secret_parts(token: &[u8], before: &[u8], after: &[u8]) -> Option<Vec<Range<usize>>> {
    let start = String::from_utf8_lossy(&token[..token.len().min(400)]);
    if is_placeholder(&start) || start.contains("REDACTED") || start.contains("EXAMPLE") {
        None
    } else if token.starts_with(b"://") {
        url_password(token, after).map(|password| vec![password])
    } else if token.starts_with(b"-----") {
        private_key_lines(token, before, after)
    } else if is_inside_base64(token, before, after) || is_ordinary_word(token, before) {
        None
    } else {
        Some(std::iter::once(0..token.len()).collect())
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

/// The lines of base64 after `-----BEGIN … KEY-----`, without any line numbers or marks of a diff
/// before them. Code that only names that header has none.
fn private_key_lines(token: &[u8], before: &[u8], after: &[u8]) -> Option<Vec<Range<usize>>> {
    const DASHES: &[u8] = b"-----";
    let body_start = DASHES.len() + memmem::find(&token[DASHES.len()..], DASHES)? + DASHES.len();
    let is_in_diff = before.ends_with(b"+");
    let mut lines: Vec<Range<usize>> = Vec::new();
    let mut short_runs = Vec::new();
    let mut run_start = body_start;
    for run in token[body_start..].split(|byte| !is_base64(*byte)) {
        if run_start > lines.last().map_or(body_start, |line| line.end) + MAX_KEY_LINE_GAP {
            return (!lines.is_empty()).then_some(lines);
        }
        let mark_len = usize::from(is_in_diff && run.starts_with(b"+"));
        let span = run_start + mark_len..run_start + run.len();
        run_start += run.len() + 1;
        // An earlier version left only `x` of a key.
        if span.len() >= MIN_KEY_LINE_LEN && run.iter().any(|byte| *byte != b'x') {
            lines.push(span);
            short_runs.clear();
        } else if !span.is_empty() {
            short_runs.push(span);
        }
    }
    // A whole key also has a shorter line, just before its footer.
    let has_footer = after.starts_with(b"-----END") || after.starts_with(b"------END");
    let likelihood =
        |run: &Range<usize>| (token[run.end - 1] == b'=', run.len().is_multiple_of(4), run.len());
    if has_footer && !lines.is_empty() {
        let is_line = |run: &Range<usize>| {
            matches!(token.get(run.end), None | Some(b'\n' | b'\r' | b' ' | b'"' | b'\''))
        };
        let last_lines = short_runs.into_iter().filter(is_line);
        lines.extend(
            last_lines
                .filter(|run| !token[run.clone()].iter().all(u8::is_ascii_digit))
                .max_by_key(likelihood),
        );
    }
    (!lines.is_empty()).then_some(lines)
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
