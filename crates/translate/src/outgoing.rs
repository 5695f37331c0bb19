//! A request on its way to a provider.

use std::collections::BTreeSet;

use runpen_dialect::Dialect;
use serde_json::Value;

/// A request in the provider's dialect, with what it has lost since the agent sent it.
pub struct Outgoing {
    pub dialect: Dialect,
    pub body: Value,
    /// The features that Anthropic's `anthropic-beta` header must name.
    pub betas: Vec<String>,
    /// Phrases for the user, one for each thing that was left out.
    pub lost: BTreeSet<String>,
}

impl Outgoing {
    pub fn new(dialect: Dialect, body: Value) -> Self {
        Self { dialect, body, betas: Vec::new(), lost: BTreeSet::new() }
    }

    pub(crate) fn lose(&mut self, what: impl Into<String>) {
        self.lost.insert(what.into());
    }

    /// The request itself. With a Google login, it is in an envelope.
    pub(crate) fn request(&mut self) -> &mut Value {
        if self.body["request"].is_object() { &mut self.body["request"] } else { &mut self.body }
    }
}
