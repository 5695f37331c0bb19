//! Tells what people write, such as words, identifiers and paths, from what a machine made up.
//!
//! These tests are only put to a value that its place already makes suspect, so a signature or an
//! id elsewhere is never judged.

use crate::placeholder::is_placeholder;

const MAX_WORD_LEN: usize = 16;
const MAX_CONSONANTS_IN_A_ROW: usize = 5;
/// Long enough for a date.
const MAX_NUMBER_LEN: usize = 8;
/// What stands for a secret in examples, in tests, and where there is none.
const FILLERS: &str = "true false yes no on off null none nil undefined empty unset unused todo \
    tbd changeme change-me change_me changeit password passwd pass secret token key apikey api-key \
    api_key admin root test testing example sample dummy fake guest user username postgres mysql \
    redis minioadmin placeholder redacted hidden masked required optional string not-needed \
    x-oauth-basic x-access-token";
const TOP_FOLDERS: &str =
    "home Users root etc var run usr opt tmp srv mnt app data dev bin work workspace nix private";

/// Whether `word` is in `list`, which has words with spaces between them.
pub fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// The runs of letters and of digits in `text`. A capital letter starts a new one, as in `apiKey`.
pub fn segments(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|c: char| !c.is_ascii_alphanumeric());
        let bytes = rest.as_bytes();
        let run = |from: usize, is_in_class: fn(&u8) -> bool| {
            bytes[from..].iter().take_while(|byte| is_in_class(byte)).count()
        };
        let capitals = run(0, u8::is_ascii_uppercase);
        let len = match (capitals, run(capitals, u8::is_ascii_lowercase)) {
            (0, 0) => run(0, u8::is_ascii_digit),
            (0 | 1, small) | (_, small @ 0) => capitals + small,
            // The last capital of `HTTPServer` belongs to the next word.
            _ => capitals - 1,
        };
        let (segment, after) = rest.split_at(len);
        rest = after;
        (len > 0).then_some(segment)
    })
}

/// Whether all between the punctuation of `text` is words and small numbers: `us-east-1`, `sha256Key`.
pub fn is_wordlike(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_alphanumeric()).all(is_wordlike_run)
}

fn is_wordlike_run(run: &str) -> bool {
    if run.len() <= 4 {
        return true;
    }
    if is_number(run) {
        return run.len() <= MAX_NUMBER_LEN;
    }
    let (numbers, words): (Vec<_>, Vec<_>) = segments(run).partition(|part| is_number(part));
    let scraps = words.iter().filter(|word| word.len() <= 2).count();
    numbers.len() <= 1
        && numbers.iter().all(|number| number.len() <= 3)
        && scraps <= 1 + (words.len() - scraps) / 2
        && words.iter().all(|word| can_be_spoken(word))
}

fn can_be_spoken(word: &str) -> bool {
    let mut consonants = word.split(|c: char| "aeiouy".contains(c.to_ascii_lowercase()));
    word.len() <= MAX_WORD_LEN && consonants.all(|row| row.len() <= MAX_CONSONANTS_IN_A_ROW)
}

pub fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub fn has_digit(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}

/// Whether `text` is one word that can be nothing but a key, a hash or an id.
pub fn looks_generated(text: &str) -> bool {
    text.len() >= 12
        && !text.contains(char::is_whitespace)
        && !is_wordlike(text)
        && (has_digit(text) || segments(text).count() > text.len() / 4)
}

/// Whether `text` is written as the name of a variable or a constant is: `API_TOKEN`.
pub fn is_constant_name(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
        && text.contains(|c: char| c.is_ascii_uppercase())
}

/// Whether `value` starts as paths do. Base64 may start with a slash too, but not with `/home/`.
pub fn starts_as_path(value: &str) -> bool {
    let top_folder = value.strip_prefix('/').and_then(|rest| rest.split('/').next());
    ["./", "../", "~/"].iter().any(|start| value.starts_with(start))
        || top_folder.is_some_and(|folder| is_among(folder, TOP_FOLDERS))
}

/// Whether `value` only stands for a secret: a reference such as `$TOKEN`, a blank to fill in, a
/// well-known default, or what an earlier redaction left.
pub fn is_stand_in(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    let is_variable = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && is_wordlike(name)
    };
    let is_enclosed = [('<', '>'), ('{', '}'), ('[', ']'), ('%', '%'), ('`', '`')]
        .iter()
        .any(|(open, close)| value.starts_with(*open) && value.ends_with(*close));
    let is_blank = ["your", "my-", "my_", "insert", "replace", "change"]
        .iter()
        .any(|start| lower.starts_with(start) && !has_digit(value));
    is_among(&lower, FILLERS)
        || ["${", "$(", "{{", "#{", "%(", "<%"].iter().any(|start| value.starts_with(start))
        || value.strip_prefix('$').is_some_and(is_variable)
        || (is_enclosed || is_blank || value.starts_with("%s")) && is_wordlike(value)
        || ["xxxxx", "****", "...", "…"].iter().any(|mask| lower.contains(mask))
        || !value.contains(char::is_alphanumeric)
        || "REDACTED".starts_with(value)
        || value.contains("REDACTED")
        || is_placeholder(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_split_at_punctuation_capitals_and_digits() {
        let parts = Vec::from_iter(segments("_authToken.HTTPServer-DB_PW2é"));
        assert_eq!(parts, ["auth", "Token", "HTTP", "Server", "DB", "PW", "2"]);
    }

    #[test]
    fn words_are_told_from_generated_text() {
        for text in ["us-east-1", "sha256Key", "Uint8Array", "claude-haiku-4-5-20251001", "gpt-4o"]
        {
            assert!(is_wordlike(text), "{text}");
        }
        for text in ["x7Gh2q", "aBcDeFgH", "MadeUp-Pw-0001a", "Summer2024", "qwrtzpsd", "9f86d081"]
        {
            assert!(!is_wordlike(text), "{text}");
        }
    }
}
