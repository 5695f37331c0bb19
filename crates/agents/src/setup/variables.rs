//! Which of the user's environment variables the agent gets, and `$NAME` references in settings.

use runpen_secrets::{holds_secret, is_secret_name};
use serde_json::Value;

use crate::{AgentSetup, SetupContext};

/// Proxy and certificate variables, the agents' own included.
const NETWORK_VARIABLES: [&str; 7] = [
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "CODEX_CA_CERTIFICATE",
];

impl AgentSetup {
    /// Passes on one of the user's variables, unless the box has its own of that name.
    pub(crate) fn pass_variable(&mut self, context: &SetupContext<'_>, name: &str) {
        if let Some(value) = context.env.get(name)
            && !box_has_its_own(name)
        {
            self.env.entry(name.to_owned()).or_insert_with(|| value.clone());
        }
    }

    /// Passes on the variables with one of these prefixes, apart from secrets and `except`.
    pub(crate) fn pass_variables(
        &mut self,
        context: &SetupContext<'_>,
        prefixes: &[&str],
        except: &[&str],
    ) {
        let passed = context.env.iter().filter(|(name, value)| {
            prefixes.iter().any(|prefix| name.starts_with(prefix))
                && !is_secret_name(name)
                && !holds_secret(name, &value.to_string_lossy())
                && !except.contains(&name.as_str())
        });
        self.env.extend(passed.map(|(name, value)| (name.clone(), value.clone())));
    }

    /// Passes on each variable that `settings` refer to.
    pub(crate) fn pass_referenced_variables(
        &mut self,
        context: &SetupContext<'_>,
        settings: &Value,
    ) {
        for reference in references(&settings.to_string()) {
            self.pass_variable(context, reference.name);
        }
    }

    /// If `name` is a proxy or certificate variable, keeps it for the host's own connections and
    /// returns true.
    pub(crate) fn take_network_variable(&mut self, name: &str, value: &str) -> bool {
        let is_taken = is_network_variable(name);
        if is_taken {
            self.network_env.insert(name.to_owned(), value.into());
        }
        is_taken
    }
}

pub(crate) fn is_network_variable(name: &str) -> bool {
    NETWORK_VARIABLES.iter().any(|known| known.eq_ignore_ascii_case(name))
}

fn box_has_its_own(name: &str) -> bool {
    ["HOME", "PATH", "PWD", "USER", "TMPDIR", "SHELL"].contains(&name)
        || name.starts_with("XDG_")
        || name.ends_with("_HOME")
        || name.ends_with("_CONFIG_DIR")
        || is_network_variable(name)
}

/// A `$NAME`, `${NAME}` or `${NAME:-default}` in a text.
struct Reference<'a> {
    /// The whole reference, as it is written.
    source: &'a str,
    name: &'a str,
    default: Option<&'a str>,
}

impl<'a> Reference<'a> {
    /// Reads the reference at the start of `text`, which begins with `$`.
    fn parse(text: &'a str) -> Option<Self> {
        let (inner, len) = match text.strip_prefix("${") {
            Some(braced) => {
                let (inner, _) = braced.split_once('}')?;
                (inner, inner.len() + "${}".len())
            }
            None => {
                let ends_name = |c: char| !c.is_ascii_alphanumeric() && c != '_';
                let name = text.strip_prefix('$')?.split(ends_name).next()?;
                (name, name.len() + "$".len())
            }
        };
        let (name, default) = match inner.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (inner, None),
        };
        (!name.is_empty()).then(|| Self { source: &text[..len], name, default })
    }
}

fn references(text: &str) -> impl Iterator<Item = Reference<'_>> {
    text.match_indices('$').filter_map(|(at, _)| Reference::parse(&text[at..]))
}

/// Fills in the variables that are set or have a default.
pub(super) fn expand(context: &SetupContext<'_>, text: &str) -> String {
    let mut expanded = String::new();
    let mut rest = text;
    for Reference { source, name, default } in references(text) {
        let Some((before, after)) = rest.split_once(source) else { continue };
        expanded += before;
        expanded += context.variable(name).as_deref().or(default).unwrap_or(source);
        rest = after;
    }
    expanded + rest
}
