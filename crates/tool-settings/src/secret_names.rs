//! Judges a name by all of its words, since a setting may be called anything.

use runpen_secrets::{is_secret_name, segments};

/// Words for a secret, besides those that end a secret variable's name.
const SECRET_WORDS: [&str; 8] =
    ["pw", "pwd", "otp", "pin", "secrets", "passwords", "tokens", "bearer"];

/// Whether any word of `name` says that it holds a secret.
pub fn sounds_secret(name: &str) -> bool {
    segments(name).any(|word| {
        is_secret_name(word) || SECRET_WORDS.iter().any(|known| word.eq_ignore_ascii_case(known))
    })
}
