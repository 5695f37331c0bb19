//! Decides whether what follows a secret's label is the secret itself, or code that handles one.
//! The cases are in the tests of `labels`.

use crate::label_names::LabelKind;
use crate::words::{
    has_digit, is_among, is_constant_name, is_number, is_stand_in, is_wordlike, looks_generated,
    segments, starts_as_path,
};

const MIN_PASSWORD_LEN: usize = 4;
const MIN_TOKEN_LEN: usize = 8;
/// Types, keywords and the first words of sentences, which follow `password:` in code and its docs.
const CODE_WORDS: &str = "bool boolean bytes text number object unknown never void await async \
    function return lambda self this value data input default incorrect invalid missing wrong";

/// How a value is joined to its label.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Syntax {
    /// `NAME=value`, `--flag=value` or `?name=value`, where a word is never a variable.
    Shell,
    /// `name: "value"` or `name = 'value'`.
    Quoted,
    /// `name: value` or `name = value`, which is YAML or INI as often as code.
    Bare,
    /// `--flag value` or `the password is value`, where any word may follow.
    Loose,
}

/// `next` is the byte after the value.
pub fn is_secret_value(
    name: &str,
    kind: LabelKind,
    syntax: Syntax,
    value: &str,
    next: Option<u8>,
) -> bool {
    let is_password = kind == LabelKind::Password;
    let min_len = if is_password { MIN_PASSWORD_LEN } else { MIN_TOKEN_LEN };
    let is_location = value.contains("://") || starts_as_path(value) && is_path_of_words(value);
    if value.len() < min_len || is_stand_in(value) || is_location || is_template(value) {
        return false;
    }
    let is_quoted = matches!(next, Some(b'"' | b'\'')) || syntax == Syntax::Quoted;
    if value.contains(' ') {
        return is_password && (syntax == Syntax::Shell || !is_wordlike(value));
    }
    if syntax != Syntax::Quoted && is_expression(value, syntax) {
        return false;
    }
    if kind == LabelKind::Hint {
        return value.len() >= 16 && looks_generated(value) && !is_identifier_path(value)
            || syntax == Syntax::Shell && looks_generated(value);
    }
    if is_number(value) {
        return value.len() >= 6 && (is_password || syntax != Syntax::Bare);
    }
    if !is_wordlike(value) {
        // An identifier may be hard to speak too, as `pkcs12_pwd` is, but then it is used as one.
        let is_used_as_name = syntax == Syntax::Bare
            && is_identifier_path(value)
            && !looks_random_throughout(value)
            && (!has_digit(value) || ends_expression(next) || repeats_label(name, value));
        let is_prose = syntax == Syntax::Loose && !has_digit(value) && !looks_generated(value);
        return !is_used_as_name && !is_prose;
    }
    if is_constant_name(value) && (value.contains('_') || !has_digit(value)) {
        return false;
    }
    let takes_words = is_password || kind == LabelKind::Credential;
    match syntax {
        Syntax::Shell => is_quoted || !(is_identifier_path(value) && ends_expression(next)),
        Syntax::Loose => {
            has_digit(value) && value.len() >= 7 && (is_password || name.starts_with("--"))
        }
        Syntax::Bare if is_identifier_path(value) => {
            takes_words && !ends_expression(next) && is_word_for_password(name, value, is_password)
        }
        Syntax::Quoted | Syntax::Bare => {
            has_digit(value) || takes_words && value.is_ascii() && !repeats_label(name, value)
        }
    }
}

fn is_path_of_words(path: &str) -> bool {
    path.split(['/', '_']).filter(|part| !is_wordlike(part)).all(|part| part.len() < 8)
        && !path.contains(['+', '='])
        && (path.matches('/').count() > 1 || is_wordlike(path))
}

/// Whether a string has a place for a value to be filled in, as `"user:{password}"` has.
fn is_template(value: &str) -> bool {
    let has_braces = value.split_once('{').is_some_and(|(_, rest)| rest.contains('}'));
    (has_braces || value.contains("${") || value.contains("%s")) && is_wordlike(value)
}

fn ends_expression(next: Option<u8>) -> bool {
    matches!(next, Some(b',' | b';' | b')' | b']' | b'}' | b':' | b'.'))
}

fn is_in_identifier_path(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_$.:".contains(character)
}

/// Whether `value` could be a name in code, such as `self.api_key` or `Token::Comma`.
fn is_identifier_path(value: &str) -> bool {
    value.chars().all(is_in_identifier_path) && !value.starts_with(|c: char| c.is_ascii_digit())
}

/// Whether letters, capitals and digits alternate as they do in no name.
fn looks_random_throughout(value: &str) -> bool {
    value.split(['_', '.', ':']).any(|part| {
        part.len() >= 12 && segments(part).count() >= 6 && !is_wordlike(part) && has_digit(part)
    })
}

/// Whether `value` starts as a call, an index, a generic type or a longer expression does.
fn is_expression(value: &str, syntax: Syntax) -> bool {
    let operand = value.trim_start_matches(['&', '*', '!', '@', '-', '+', '(', '[', '{', '<', '|']);
    let len = operand.find(|c| !is_in_identifier_path(c)).unwrap_or(operand.len());
    let (name, rest) = operand.split_at(len);
    if !is_wordlike(name)
        && (has_digit(name) && !name.contains(['.', '_']) || looks_random_throughout(name))
    {
        return false;
    }
    let is_call = rest.starts_with(['(', '[']);
    if syntax == Syntax::Shell {
        return is_call && is_wordlike(rest) || name.starts_with("process.env.");
    }
    let operators =
        ["<", "{", ",", ";", ")", "]", "}", "?", "|", "&&", "->", "=>", "==", "!(", "!."];
    let has_prefix = operand.len() < value.len();
    is_call
        || operators.iter().any(|operator| rest.starts_with(operator))
        || has_prefix && (rest.is_empty() && is_wordlike(name) || name.is_empty())
        || rest.contains('(') && is_wordlike(rest)
}

/// Whether `value` is only another way to write its label, as in `API_KEY = "x-api-key"`.
fn repeats_label(name: &str, value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    let has_label_word =
        ["pass", "pwd", "secret", "key", "token"].iter().any(|word| lower.contains(word));
    has_label_word && segments(value).count() <= segments(name).count() + 1
}

/// Whether one bare word, as in `password: hunter2`, is more likely a value than a variable.
fn is_word_for_password(name: &str, value: &str, is_password: bool) -> bool {
    let is_one_word = segments(value).filter(|part| !is_number(part)).count() == 1
        && value.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let is_plausible = if has_digit(value) {
        value.len() >= 7
    } else {
        is_password
            && value.len() >= 8
            && value.bytes().all(|byte| byte.is_ascii_lowercase())
            && !repeats_label(name, value)
    };
    is_one_word && is_plausible && !is_among(value, CODE_WORDS)
}
