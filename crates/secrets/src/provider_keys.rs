//! Recognises a model provider's key that nobody has named, by its shape or by its label.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::placeholder::is_placeholder;

/// The providers' shapes, and then a long value after a label such as `api_key` or `accessToken`.
const PATTERN: &str = concat!(
    r"(?-u)\b(sk-[\w-]{20,}|AIza[\w-]{35}|(?:gsk_|xai-)[A-Za-z0-9]{40,})",
    r#"|(?i:api[_-]?key|(?:access|refresh)[_-]?token|secret[_-]?access[_-]?key)["']?\s*[:=]\s*["']?([\w/+-]{20,})"#,
);

/// Whether `bytes` hold what looks like a provider's key, and is no example of one.
pub fn has_provider_key(bytes: &[u8]) -> bool {
    static KEY: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(PATTERN).ok());
    let matches = KEY.iter().flat_map(|pattern| pattern.captures_iter(bytes));
    matches.filter_map(|groups| groups.get(1).or(groups.get(2))).any(|key| {
        let key = String::from_utf8_lossy(key.as_bytes()).to_ascii_lowercase();
        let body = key.trim_start_matches("sk-ant-api03-");
        let is_example = ["example", "xxxx", "your"].iter().any(|word| body.contains(word));
        body.contains(|c: char| c.is_ascii_digit()) && !is_example && !is_placeholder(body)
    })
}

#[test]
fn keys_are_told_from_examples_and_from_code() {
    for (text, is_key) in [
        ("ANTHROPIC_API_KEY=sk-ant-api03-MadeUp0MadeUp0MadeUp0", true),
        (r#"{"key": "sk-proj-MadeUp0MadeUp0MadeUp0"}"#, true),
        (r#"{"providers": {"corp": {"api_key": "9f8e7d6c5b4a39281706f5e4"}}}"#, true),
        ("mistral-api-key: 9f8e7d6c5b4a39281706f5e4", true),
        ("aws_secret_access_key = MadeUp0/MadeUp0+MadeUp0MadeUp0", true),
        ("ANTHROPIC_API_KEY=sk-ant-api03-xxxxxxxxxxxxxxxxxxxxxxxx", false),
        ("api_key = read_the_key_from_the_settings()", false),
        ("sk-ant-api03-runpen-placeholder-anthropic-api-key_0", false),
        ("see task-2024-summary-of-all-the-work", false),
    ] {
        assert_eq!(has_provider_key(text.as_bytes()), is_key, "{text}");
    }
}
