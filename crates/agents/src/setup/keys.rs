//! Ties API keys to the URLs that they may go to, and makes their placeholders.

use runpen_secrets::{Secret, is_secret_name, token_of};

use crate::{AgentSetup, ProviderKey, SetupContext};

impl AgentSetup {
    /// Ties an API key to `urls`, and gives its placeholder, which has `name` in it.
    pub(crate) fn add_key(&mut self, name: &str, real: &str, urls: Vec<String>) -> String {
        let real = Secret::new(real.trim());
        if let Some(known) = self.keys.iter_mut().find(|key| key.real == real) {
            known.urls.extend(urls);
            return known.placeholder.clone();
        }
        let mut placeholder = runpen_secrets::placeholder(name, &real);
        if self.keys.iter().any(|key| key.placeholder == placeholder) {
            placeholder =
                runpen_secrets::placeholder(&format!("{name}-{}", self.keys.len()), &real);
        }
        self.keys.push(ProviderKey { placeholder: placeholder.clone(), real, urls, header: None });
        placeholder
    }

    /// Ties the API key in the variable `name` to `urls`, and sets that variable to the placeholder
    /// for the agent. Gives the placeholder, if the user has set the variable.
    pub(crate) fn add_key_variable(
        &mut self,
        context: &SetupContext<'_>,
        name: &str,
        urls: Vec<String>,
    ) -> Option<String> {
        let placeholder = self.add_key(name, &context.variable(name)?, urls);
        self.env.insert(name.to_owned(), (&placeholder).into());
        Some(placeholder)
    }

    /// Ties the token in a header that the user's settings add to requests, if it is a secret.
    pub(crate) fn add_header_key(&mut self, header: &str, value: &str, urls: Vec<String>) {
        let token = token_of(value);
        if !is_secret_name(header) || token.is_empty() {
            return;
        }
        let placeholder = self.add_key(header, token, urls);
        if let Some(key) = self.keys.iter_mut().find(|key| key.placeholder == placeholder) {
            key.header = Some(header.to_ascii_lowercase());
        }
    }
}
