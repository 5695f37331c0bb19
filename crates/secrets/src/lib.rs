//! Recognises secrets, masks known ones in what is recorded, and redacts them from exports.
//!
//! Pure: it reads no file and no environment. It takes nothing for a secret only because it looks
//! random, which would mangle signatures and ids.

mod env_file;
mod env_values;
mod known;
mod label_names;
mod label_values;
mod labels;
mod masker;
mod names;
mod placeholder;
mod plain_text;
mod provider_keys;
mod redactor;
mod secret;
mod shapes;
mod shell_code;
mod words;

pub use env_file::env_file_values;
pub use masker::Masker;
pub use names::{holds_secret, is_secret_name, secrets_in_url, token_of};
pub use placeholder::{is_placeholder, placeholder, tied_placeholder};
pub use plain_text::plain_text;
pub use provider_keys::has_provider_key;
pub use redactor::{Finding, Redactor, has_labelled_secret};
pub use secret::Secret;
pub use shell_code::secrets_in_code;
pub use words::{looks_generated, segments};
