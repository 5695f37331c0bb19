//! The registries that the user's own settings name, and which of them a token is for.

use std::net::IpAddr;

use runpen_proxy::{AllowHint, HostRule, Origin};

use crate::pattern::{is_same_name, matches_glob};
use crate::tool::{DEFAULT_ID, Role, Tool};
use crate::urls::urls_in;

/// Words by which a name or a URL says that it is a source of packages.
const REGISTRY_WORDS: [&str; 18] = [
    "repo",
    "repos",
    "repository",
    "repositories",
    "artifacts",
    "artifactory",
    "codeartifact",
    "packages",
    "maven",
    "mvn",
    "m2",
    "nexus",
    "artifact",
    "registry",
    "mirror",
    "package",
    "releases",
    "snapshots",
];

#[derive(Default)]
pub struct Registries {
    named: Vec<Registry>,
    /// Patterns for the hosts from which Go fetches modules directly.
    private_hosts: Vec<String>,
    has_token_for_url: bool,
}

struct Registry {
    tool: &'static str,
    /// What the tool's settings call it.
    id: Option<String>,
    origin: Origin,
}

impl Registries {
    /// Notes the registries that one setting names.
    pub fn learn(&mut self, tool: &Tool, key: &str, value: &str) {
        let Some((role, id)) = tool.role_of(key) else { return };
        if role == Role::PrivateHosts {
            let hosts = value.split(',').filter_map(|pattern| pattern.trim().split('/').next());
            self.private_hosts
                .extend(hosts.filter(|host| host.contains('.')).map(str::to_ascii_lowercase));
        }
        // npm names a host by having a token for it.
        if matches!(role, Role::Token(_)) && id.is_some_and(|id| id.contains("//")) {
            self.has_token_for_url = true;
        }
        if !names_registry(role, key, value) {
            return;
        }
        // pnpm has the URL for a key, and its scopes for the value.
        let in_key = urls_in(id.unwrap_or_default()).first().and_then(|url| url.origin());
        self.named.extend(in_key.map(|origin| Registry { tool: tool.name, id: None, origin }));
        for url in urls_in(value) {
            // uv names an index as `NAME=URL`.
            let before = value[..url.span.start].strip_suffix('=');
            let id = before.and_then(|before| before.split_whitespace().next_back()).or(id);
            let id = if role == Role::DefaultRegistry { Some(DEFAULT_ID) } else { id };
            if let Some(origin) = url.origin() {
                self.named.push(Registry { tool: tool.name, id: id.map(Into::into), origin });
            }
        }
    }

    /// The origins that get the token which `tool` has under `id`.
    pub fn origins_for(&self, tool: &Tool, id: &str) -> Vec<Origin> {
        if let Some(url) = urls_in(id).first() {
            return Vec::from_iter(url.origin());
        }
        if let Some(address) = id.strip_prefix("//") {
            return self.origins_at(address.split('/').next().unwrap_or_default());
        }
        let has_id = |registry: &&Registry| {
            registry.tool == tool.name
                && registry.id.as_ref().is_some_and(|own| is_same_name(own, id))
        };
        self.named.iter().filter(has_id).map(|registry| registry.origin.clone()).collect()
    }

    /// The origins that npm means by a host with no scheme. Plain HTTP counts only where a setting
    /// names it, or on loopback.
    fn origins_at(&self, authority: &str) -> Vec<Origin> {
        let mut origins = Vec::from_iter(
            ["https", "http"]
                .iter()
                .filter_map(|scheme| Origin::of_url(&format!("{scheme}://{authority}"))),
        );
        let is_named =
            |origin: &Origin| self.named.iter().any(|registry| registry.origin == *origin);
        if origins.iter().any(is_named) {
            origins.retain(is_named);
        } else {
            origins.retain(|origin| origin.tls || HostRule::from(origin).is_loopback());
        }
        origins
    }

    /// The registries on a `machine` of `.netrc`, which mostly has no port.
    pub fn origins_on(&self, machine: &str) -> Vec<Origin> {
        let machine = machine.to_ascii_lowercase();
        let named = self.named.iter().map(|registry| registry.origin.clone());
        let mut origins: Vec<_> = named
            .filter(|origin| origin.host == machine || origin.authority() == machine)
            .collect();
        if self.private_hosts.iter().any(|pattern| matches_glob(pattern, &machine)) {
            origins.extend(Origin::of_url(&format!("https://{machine}")));
        }
        origins
    }

    /// Whether any host is named that a box may reach.
    pub fn has_any(&self) -> bool {
        self.has_token_for_url || self.all().any(|origin| may_be_reached(&origin))
    }

    pub fn all(&self) -> impl Iterator<Item = Origin> {
        let whole_names = self.private_hosts.iter().filter(|host| !host.contains(['*', '?', '[']));
        let private = whole_names.filter_map(|host| Origin::of_url(&format!("https://{host}")));
        self.named.iter().map(|registry| registry.origin.clone()).chain(private)
    }
}

/// Whether a setting with this role has the URLs of registries for its value.
pub fn names_registry(role: Role, key: &str, value: &str) -> bool {
    match role {
        Role::Registry | Role::DefaultRegistry => true,
        Role::AnyUrl => {
            let text = format!("{key} {value}");
            let words = text.as_bytes().chunk_by(|a, b| {
                a.is_ascii_alphanumeric()
                    && (b.is_ascii_lowercase()
                        || b.is_ascii_digit()
                        || a.is_ascii_uppercase() && b.is_ascii_uppercase())
            });
            words.into_iter().any(|word| {
                REGISTRY_WORDS.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
            })
        }
        _ => false,
    }
}

/// Whether a setting alone may open the way to `origin`. Maven blocks a mirror by the address
/// `0.0.0.0`, and no registry is at a link-local address.
pub fn may_be_reached(origin: &Origin) -> bool {
    !origin.host.parse::<IpAddr>().is_ok_and(|address| address.is_unspecified())
        && AllowHint::new(&origin.host.replace('_', "-"), origin.port, &[]).is_some()
}

#[test]
fn only_a_whole_word_makes_a_url_a_registrys() {
    for (key, is_registry) in [
        ("mavenRepoUrl", true),
        ("NEXUS_URL", true),
        ("corp.repository", true),
        ("reportUrl", false),
    ] {
        assert_eq!(
            names_registry(Role::AnyUrl, key, "http://localhost:7001/"),
            is_registry,
            "{key}"
        );
    }
}
