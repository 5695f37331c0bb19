//! Finds the values in the user's settings that look like secrets, so that they are never stored.

use runpen_secrets::{Secret, holds_secret, secrets_in_url, token_of};
use serde_json::Value;

use crate::AgentSetup;

impl AgentSetup {
    /// Notes each secret-looking value at any depth of `settings`.
    pub(crate) fn note_secrets(&mut self, settings: &Value) {
        self.note_secrets_in_field("", settings);
    }

    fn note_secrets_in_field(&mut self, name: &str, value: &Value) {
        // Fields such as `env_key`, `bearer_token_env_var` or `env_http_headers` name variables.
        let names_variables =
            name.split('_').any(|word| word == "env") && name != "env" || name == "envKey";
        match value {
            Value::String(text) if names_variables && is_variable_name(text) => {}
            Value::String(text) => self.note_secrets_in_text(name, text),
            Value::Object(fields) if names_variables && name.ends_with("headers") => {
                for variable in fields.values() {
                    self.note_secrets_in_field(name, variable);
                }
            }
            Value::Object(fields) => {
                for (name, value) in fields {
                    self.note_secrets_in_field(name, value);
                }
            }
            Value::Array(args) => self.note_secrets_in_args(args),
            _ => {}
        }
    }

    /// Takes a list for arguments, in which an option names the value that follows it.
    fn note_secrets_in_args(&mut self, args: &[Value]) {
        let mut option = None;
        for arg in args {
            match arg.as_str().and_then(|text| text.split_once('=')) {
                Some((name, value)) if !name.contains('/') => {
                    self.note_secrets_in_field(name, &value.into());
                }
                _ => self.note_secrets_in_field(option.unwrap_or_default(), arg),
            }
            option = arg.as_str().filter(|text| text.starts_with('-'));
        }
    }

    fn note_secrets_in_text(&mut self, name: &str, text: &str) {
        // `{env:NAME}` and `${NAME}` only say where a secret is.
        if text.contains('{') {
            return;
        }
        let token = if name.eq_ignore_ascii_case("authorization") { token_of(text) } else { text };
        if holds_secret(name, token) {
            self.secrets.push((name.to_owned(), Secret::new(token)));
        }
        for (name, secret) in secrets_in_url(text) {
            self.secrets.push((name.to_owned(), secret));
        }
    }
}

fn is_variable_name(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
