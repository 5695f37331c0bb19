//! Finds the user's keys where a profile says that they are, and ties each to its provider's URLs.
//!
//! Invariant: a secret in a searched file that the profile does not account for gets a placeholder
//! too, and is sent nowhere. Only an MCP server's secrets come into the box.

use runpen_dialect::Dialect;
use runpen_secrets::{holds_secret, is_placeholder, token_of};
use serde_json::Value;

use super::formats::Format;
use super::schema::{ANY_PROVIDER, ProfileFile, ProviderRule, is_url};
use super::source::{Source, assignment, children, is_variable_name};
use super::values::{Document, UserValues};
use crate::endpoints::dialect_of_package;
use crate::providers::PROVIDERS;
use crate::{AgentSetup, ConfiguredProvider};

/// The table of MCP servers, in every agent's settings.
pub(super) const SERVERS: &str = "mcpServers";
/// A shorter key is a filler, such as `ollama`.
const MIN_KEY_LEN: usize = 8;
/// A shorter value is taken for a key only where the profile says so.
const MIN_UNDECLARED_LEN: usize = 16;

/// A provider's name, followed by the names of one of its entries if it has several.
type ProviderPath = Vec<String>;

/// A value at one of a provider's sources.
struct Found<'a> {
    provider: ProviderPath,
    source: &'a Source,
    value: Value,
}

struct KeyFinder<'a> {
    profile: &'a ProfileFile,
    values: &'a UserValues<'a>,
    /// The base URLs that the user has named.
    urls: Vec<(ProviderPath, String)>,
    /// The providers and entries that have a key of their own.
    with_key: Vec<ProviderPath>,
}

/// Adds the keys and the base URLs to `setup`, with the variables that hold them.
pub(super) fn gather(profile: &ProfileFile, values: &UserValues<'_>, setup: &mut AgentSetup) {
    let mut finder = KeyFinder { profile, values, urls: Vec::new(), with_key: Vec::new() };
    for found in finder.find(|rule| &rule.urls) {
        let texts = finder.texts_of(&found, setup);
        let urls = texts.into_iter().filter(|text| is_url(text));
        finder.urls.extend(urls.map(|url| (found.provider.clone(), url)));
    }
    setup.base_urls.extend(finder.urls.iter().map(|(_, url)| url.clone()));

    let keys = finder.find(|rule| &rule.keys);
    finder.with_key = keys.iter().map(|key| key.provider.clone()).collect();
    if profile.variables.usual_keys {
        finder.add_usual_keys(setup);
    }
    for key in &keys {
        finder.add_key(key, setup);
    }
    for key in &keys {
        finder.renew_placeholder(key, setup);
    }
    finder.name_providers(setup);
    for login in finder.find(|rule| &rule.logins) {
        finder.add_key(&login, setup);
        setup.add_notice(format!(
            "your login to `{}` is not renewed in the box; once it has expired, start the plain agent to renew it",
            login.provider.join("/")
        ));
    }
    for headers in finder.find(|rule| &rule.headers) {
        finder.add_headers(&headers, setup);
    }
    if let Some(hint) = &profile.no_key_hint
        && setup.keys.is_empty()
        && setup.base_urls.is_empty()
    {
        setup.add_notice(hint.clone());
    }
    for (path, document) in &values.documents {
        if values.is_copied(path) {
            withhold_other_secrets(document, setup);
        }
    }
}

impl<'a> KeyFinder<'a> {
    /// The values at one kind of source, for every provider.
    fn find(&self, sources_of: fn(&ProviderRule) -> &Vec<Source>) -> Vec<Found<'a>> {
        let mut all = Vec::new();
        for (name, rule) in &self.profile.providers {
            for source in sources_of(rule) {
                let is_for_any = name == ANY_PROVIDER;
                let matches =
                    if is_for_any { self.values.named_at(source) } else { self.values.at(source) };
                for found in matches {
                    let names = match (is_for_any, found.names.is_empty()) {
                        (false, _) => vec![name.clone()],
                        (true, false) => found.names,
                        (true, true) => self.chosen_provider(rule).into_iter().collect(),
                    };
                    all.push(Found { provider: self.path_of(names), source, value: found.value });
                }
            }
        }
        all
    }

    fn chosen_provider(&self, rule: &ProviderRule) -> Option<String> {
        let mut named = rule.named_by.iter().flat_map(|source| self.values.at(source));
        named.find_map(|found| Some(found.value.as_str()?.split('/').next()?.to_owned()))
    }

    /// Gives a provider that has several names its main one.
    fn path_of(&self, mut names: Vec<String>) -> ProviderPath {
        if let Some(name) = names.first_mut()
            && let Some(rule) = self.profile.providers.get(&name.to_ascii_lowercase())
        {
            *name = rule.same_as.clone().unwrap_or_else(|| name.to_ascii_lowercase());
        }
        names
    }

    /// The text that was found or, if that only names a variable, the variable's values. The agent
    /// gets each variable that is used here. A key in one is masked on its way into the box.
    fn texts_of(&self, found: &Found<'_>, setup: &mut AgentSetup) -> Vec<String> {
        let text = found.value.as_str().unwrap_or_default().trim();
        if let Source::Variable(name) = found.source {
            self.pass_variable(name, setup);
            return vec![text.to_owned()];
        }
        self.resolve(text, setup)
    }

    fn resolve(&self, text: &str, setup: &mut AgentSetup) -> Vec<String> {
        let name = text.trim_start_matches('$').trim_start_matches('{').trim_end_matches('}');
        let values = self.values.variable(name);
        let looks_like_name = text.starts_with('$') || looks_like_variable(text);
        if is_variable_name(name) && (looks_like_name || !values.is_empty()) {
            self.pass_variable(name, setup);
            return values.into_iter().map(str::to_owned).collect();
        }
        vec![text.to_owned()]
    }

    fn pass_variable(&self, name: &str, setup: &mut AgentSetup) {
        if let Some(value) = self.values.env.get(name) {
            setup.env.insert(name.into(), value.clone());
        }
    }

    /// Where a key of `provider` may go. `more` are further URLs that the user has named for it.
    fn urls_of(&self, provider: &[String], more: &[&str]) -> Vec<String> {
        let named_for = |path: &[String]| -> Vec<String> {
            let own = self.urls.iter().filter(|(named, _)| !path.is_empty() && named == path);
            own.map(|(_, url)| url.clone()).collect()
        };
        // An entry with no URL of its own has its provider's.
        let mut nearest = (1..=provider.len()).rev().map(|len| named_for(&provider[..len]));
        let mut urls = nearest.find(|urls| !urls.is_empty()).unwrap_or_default();
        urls.extend(more.iter().map(|url| (*url).to_owned()));
        let Some(name) = provider.first() else { return urls };
        if urls.is_empty() {
            let known = PROVIDERS.iter().filter(|known| known.id.eq_ignore_ascii_case(name));
            urls.extend(known.flat_map(|known| known.urls).map(|url| (*url).to_owned()));
            urls.extend(
                self.profile
                    .providers
                    .get(name)
                    .into_iter()
                    .flat_map(|rule| rule.default_urls.iter().cloned()),
            );
        }
        // An entry with no key of its own has its provider's.
        let keyless_entries = self.urls.iter().filter(|(entry, _)| {
            entry.len() > provider.len()
                && entry.starts_with(provider)
                && !self.with_key.contains(entry)
        });
        urls.extend(keyless_entries.map(|(_, url)| url.clone()));
        urls
    }

    /// Adds the keys in the variables that `runpen exec` knows too.
    fn add_usual_keys(&self, setup: &mut AgentSetup) {
        for provider in PROVIDERS {
            let mut named = Vec::new();
            if let Some(name) = provider.url_variable {
                self.pass_variable(name, setup);
                named = self.values.variable(name);
                setup.base_urls.extend(named.iter().map(|url| (*url).to_owned()));
            }
            for name in provider.key_variables {
                self.pass_variable(name, setup);
                for key in self.values.variable(name) {
                    let urls = self.urls_of(&[provider.id.into()], &named);
                    setup.add_key(&key_name(provider.id), key, urls);
                }
            }
        }
    }

    fn add_key(&self, found: &Found<'_>, setup: &mut AgentSetup) {
        let source = found.source;
        let provider = found.provider.join("/");
        for key in self.texts_of(found, setup) {
            if key.starts_with('!') {
                setup.add_notice(format!(
                    "`{source}` has a command print the key for `{provider}`, and that command runs in the box; name a variable there, and export the key"
                ));
            } else if key.len() >= MIN_KEY_LEN && !is_placeholder(&key) {
                let urls = self.urls_of(&found.provider, &[]);
                if urls.is_empty() {
                    setup.add_notice(unknown_address(source, &provider));
                }
                setup.add_key(&key_name(&provider), &key, urls);
            }
        }
    }

    /// A fork's arguments have the placeholder of a key that was given as an option. It stands for the
    /// provider's key of today.
    fn renew_placeholder(&self, found: &Found<'_>, setup: &mut AgentSetup) {
        let Some(old) = found.value.as_str().filter(|text| is_placeholder(text)) else { return };
        let ending = format!("-{}_0", key_name(&found.provider.join("-")));
        let todays = setup.keys.iter().find(|key| key.placeholder.ends_with(&ending));
        if let Some(key) = todays.filter(|key| key.placeholder != old) {
            setup.add_placeholder_for(key.real.clone().expose(), old.into());
        }
    }

    /// Lets a fork name each provider for which the user has given a URL.
    fn name_providers(&self, setup: &mut AgentSetup) {
        let apis = self.find(|rule| &rule.apis);
        for (provider, url) in &self.urls {
            let Some(name) = provider.first() else { continue };
            let api = apis.iter().find(|api| api.provider.first() == Some(name));
            // Servers that stand in for OpenAI have Chat Completions.
            let usual = (name == "openai").then_some(Dialect::Chat);
            setup.configured.entry(name.clone()).or_insert(ConfiguredProvider {
                url: url.clone(),
                dialect: api.and_then(|api| dialect_of_package(&api.value)).or(usual),
                has_key: self.with_key.iter().any(|path| path.first() == Some(name)),
            });
        }
    }

    fn add_headers(&self, found: &Found<'_>, setup: &mut AgentSetup) {
        let mut headers = Vec::new();
        if found.value.is_object() {
            for (name, value) in children(&found.value) {
                let texts = self.resolve(token_of(value.as_str().unwrap_or_default()), setup);
                headers.extend(texts.into_iter().map(|text| (name.clone(), text)));
            }
        } else {
            for text in self.texts_of(found, setup) {
                let text = text.replace("\\n", "\n");
                let lines = text.lines().filter_map(|line| line.split_once(':'));
                headers.extend(lines.map(|(name, value)| (name.trim().into(), value.into())));
            }
        }
        for (name, value) in headers {
            setup.add_header_key(&name, &value, self.urls_of(&found.provider, &[]));
        }
    }
}

/// A placeholder is named after its provider, so that a fork finds the key wherever the user has it today.
fn key_name(provider: &str) -> String {
    format!("{provider}-key")
}

fn unknown_address(source: &Source, provider: &str) -> String {
    if provider.is_empty() {
        return format!("the key in `{source}` is sent nowhere; name its provider beside it");
    }
    format!(
        "the key for `{provider}` in `{source}` is sent nowhere, since runpen does not know that provider's address; give it a base URL in the agent's settings"
    )
}

/// Gives a placeholder to each secret in `document` that is no known key, also in its comments.
fn withhold_other_secrets(document: &Document, setup: &mut AgentSetup) {
    let mut secrets = Vec::new();
    collect_secrets("", &document.content, &mut secrets);
    for (name, secret) in secrets {
        let is_known = setup.keys.iter().any(|key| key.real.expose() == secret);
        let is_part_of_login = ["refresh", "idtoken", "id_token"]
            .iter()
            .any(|word| name.to_ascii_lowercase().contains(word));
        if !is_known && !is_part_of_login {
            setup.add_notice(format!(
                "`{name}` in `{}` looks like a secret, so the box has a placeholder for it; if it is a provider's key, add it to the `keys` of a profile of your own",
                document.origin.display()
            ));
        }
        setup.add_key(&format!("withheld-{name}"), &secret, Vec::new());
    }
    // This finds what the parser passed over: a key that is commented out, or set twice.
    // The box gets JSON as it was parsed.
    let is_copied_as_text = Format::of(&document.origin) != Format::Json;
    for line in document.text.lines().filter(|_| is_copied_as_text) {
        let Some((name, rest)) = line.split_once([':', '=']) else { continue };
        let name = name.trim_matches(|c: char| !c.is_ascii_alphanumeric());
        let name = name.rsplit(' ').next().unwrap_or_default();
        let is_servers = |word: &str| document.content[SERVERS].to_string().contains(word);
        let (value, remark) = rest.split_once(" #").unwrap_or((rest, ""));
        let separators = [' ', '\t', '"', '\'', ',', '#', '='];
        let in_remark = remark.split(separators).filter(|word| word.starts_with("sk-"));
        for word in value.split(separators).chain(in_remark) {
            if is_secret(name, word) && !is_servers(word) {
                setup.add_key(&format!("withheld-{name}"), word, Vec::new());
            }
        }
    }
}

/// Adds each secret at any depth of `value` to `secrets`, with the name of its field.
fn collect_secrets(name: &str, value: &Value, secrets: &mut Vec<(String, String)>) {
    if let Value::String(text) = value
        && assignment(value).is_none()
    {
        let token = if name.eq_ignore_ascii_case("authorization") { token_of(text) } else { text };
        if is_secret(name, token) {
            secrets.push((name.to_owned(), token.to_owned()));
        }
    }
    for (child_name, child) in children(value) {
        if child_name != SERVERS {
            // The items of `tokens` or `api-key` are secrets, whatever each is called.
            let is_list_of_secrets = child.is_string()
                && runpen_secrets::is_secret_name(name.trim_end_matches('s'))
                && !value.as_object().is_some_and(has_containers);
            collect_secrets(if is_list_of_secrets { name } else { &child_name }, &child, secrets);
        }
    }
}

/// Whether a value that no profile names is a secret. Names of variables, paths and words are none.
fn is_secret(name: &str, value: &str) -> bool {
    let singular = name.trim_end_matches('s');
    let has_secret_name = holds_secret(name, value)
        || holds_secret(singular, value)
        || ["access", "refresh"].contains(&name);
    has_secret_name
        && value.len() >= MIN_UNDECLARED_LEN
        && (value.contains(|c: char| c.is_ascii_digit()) || value.starts_with("sk-"))
        && !value.contains(char::is_whitespace)
        && !value.starts_with(['/', '~', '.', '$', '!'])
        && !looks_like_variable(value)
        && !is_url(value)
}

/// A key may be in capitals too, but has more digits than a name has.
fn looks_like_variable(text: &str) -> bool {
    let digits = text.matches(|c: char| c.is_ascii_digit()).count();
    text.contains('_') && !text.contains(char::is_lowercase) && digits < 4
}

/// Whether a table has tables or lists in it, as a provider's entry has and a table of keys has not.
fn has_containers(fields: &serde_json::Map<String, Value>) -> bool {
    fields.values().any(|field| field.is_object() || field.is_array())
}
