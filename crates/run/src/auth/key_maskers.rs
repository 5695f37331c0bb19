//! The two maskers of a run, both of which must learn each key, also one that is new in mid-run.

use std::sync::Arc;

use runpen_secrets::{Masker, Secret};

#[derive(Clone, Default)]
pub struct KeyMaskers {
    /// Knows only keys and logins' tokens. What goes into the box or a checkpoint passes it.
    pub keys: Arc<Masker>,
    /// Knows every other secret too. All else that goes into the store passes it.
    pub all: Arc<Masker>,
}

impl KeyMaskers {
    pub fn add(&self, key: &Secret, placeholder: &str) {
        self.keys.add(key, placeholder);
        self.all.add(key, placeholder);
    }
}
