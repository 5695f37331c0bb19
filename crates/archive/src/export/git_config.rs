//! A repository's config, cut down to the harmless settings that a replay needs, less credentials.

use runpen_git_trust::{Place, is_harmless};

/// The keys that a replay needs, by section. The others are the user's own business.
const NEEDED_KEYS: [(&str, &[&str]); 5] = [
    (
        "core",
        &[
            "repositoryformatversion",
            "filemode",
            "bare",
            "logallrefupdates",
            "ignorecase",
            "autocrlf",
        ],
    ),
    ("extensions", &["objectformat", "relativeworktrees"]),
    ("branch", &["merge", "remote"]),
    ("remote", &["fetch", "url"]),
    ("user", &["name", "email"]),
];

/// Rewrites the text of a config file with only the harmless ones of the [`NEEDED_KEYS`].
pub fn sanitize(config: &str) -> String {
    let mut sanitized = String::new();
    // The start of the current section's keys, such as `remote.origin`, and the names to keep there.
    let mut section: Option<(String, &[&str])> = None;
    let lines = config.trim_start_matches('\u{feff}').lines().map(str::trim);
    for line in lines.filter(|line| !line.ends_with('\\')) {
        if let Some((header, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            section = needed_section(header);
            if section.is_some() {
                sanitized += &format!("[{header}]\n");
            }
        } else if let Some((prefix, names)) = &section
            && let Some((name, value)) = line.split_once('=')
        {
            let name = name.trim();
            let value = without_credentials(value.trim());
            if names.iter().any(|needed| needed.eq_ignore_ascii_case(name))
                // Git would read such a value differently from how it is judged here.
                && !value.contains(['"', '\\'])
                && is_harmless(&format!("{prefix}.{name}"), &value, Place::unknown())
            {
                sanitized += &format!("\t{name} = {value}\n");
            }
        }
    }
    sanitized
}

/// For a header such as `remote "origin"`, the start of its keys and the names to keep. A header with
/// an escape is dropped, since git would read it differently.
fn needed_section(header: &str) -> Option<(String, &'static [&'static str])> {
    let prefix = header.strip_suffix('"').unwrap_or(header).replacen(" \"", ".", 1);
    let section = prefix.split('.').next()?;
    let (_, names) = NEEDED_KEYS.iter().find(|(name, _)| name.eq_ignore_ascii_case(section))?;
    (!prefix.contains(['"', '\\'])).then_some((prefix, *names))
}

/// Takes the user, the password and the query out of a URL. Any other value stays as it is.
fn without_credentials(value: &str) -> String {
    let Some((scheme, rest)) = value.trim_matches('"').split_once("://") else {
        return value.into();
    };
    let from_host = rest.rsplit_once('@').map_or(rest, |(_, from_host)| from_host);
    let address = from_host.split_once('?').map_or(from_host, |(address, _)| address);
    format!("{scheme}://{address}")
}

#[test]
fn only_what_is_listed_stays() {
    let config = "[core]\r\n\tbare = false\r\n\tpager = evil\r\n[remote \"origin\"]\n url = \"https://me:pw@a.example/r?t=1\"\n[http \"https://x@y\"]\n extraHeader = secret\n[include]\n bare = no";
    assert_eq!(
        sanitize(config),
        "[core]\n\tbare = false\n[remote \"origin\"]\n\turl = https://a.example/r\n"
    );
}

#[test]
fn a_needed_key_stays_only_with_a_harmless_value() {
    let config = "[core]\nworktree = ../..\n[remote \"a\"]\nurl = ext::sh\nurl = ../a\nurl = x:\"\":y\nurl = h.test:a\n[branch \"b\"]\nremote = ./r\n";
    assert_eq!(sanitize(config), "[core]\n[remote \"a\"]\n\turl = h.test:a\n[branch \"b\"]\n");
}
