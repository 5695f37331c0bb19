//! Recognises secrets, masks known ones in what is recorded, and redacts them from exports.
//!
//! Pure: it reads no file and no environment, and guesses nothing from a value's entropy, which
//! would mangle signatures and ids.

mod masker;
mod names;
mod placeholder;
mod redactor;
mod secret;
mod shapes;
mod shell_code;

pub use masker::Masker;
pub use names::{holds_secret, is_secret_name, secrets_in_url, token_of};
pub use placeholder::{is_placeholder, placeholder};
pub use redactor::{Finding, Redactor};
pub use secret::Secret;
pub use shell_code::secrets_in_code;
