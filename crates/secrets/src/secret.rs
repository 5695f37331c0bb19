//! The type that holds a secret value.

use std::fmt;

/// A secret value. It has no `Display`, and its `Debug` hides the value.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(value: impl Into<String>) -> Self {
        Self(value.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Whether this is a filler such as `none` or `not-needed`. Fillers protect nothing, and occur
    /// in ordinary text, which masking would spoil.
    pub(crate) fn is_filler(&self) -> bool {
        let is_words =
            self.0.bytes().all(|byte| byte.is_ascii_lowercase() || b"-_ ".contains(&byte));
        self.0.len() < 8 || self.0.len() < 12 && is_words && !self.0.starts_with("sk-")
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
