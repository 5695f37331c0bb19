//! A repository's config, less all that could run a program or hold a credential.

/// The keys that are kept, by section.
const HARMLESS_KEYS: [(&str, &[&str]); 5] = [
    (
        "core",
        &[
            "repositoryformatversion",
            "filemode",
            "bare",
            "logallrefupdates",
            "ignorecase",
            "autocrlf",
            "worktree",
        ],
    ),
    ("extensions", &["objectformat", "relativeworktrees"]),
    ("branch", &["merge", "remote"]),
    ("remote", &["fetch", "url"]),
    ("user", &["name", "email"]),
];

/// Rewrites the text of a config file with only the keys in [`HARMLESS_KEYS`].
pub fn sanitize(config: &str) -> String {
    let mut sanitized = String::new();
    let mut section_keys: &[&str] = &[];
    let lines = config.trim_start_matches('\u{feff}').lines().map(str::trim);
    for line in lines.filter(|line| !line.ends_with('\\')) {
        if let Some((header, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            section_keys = harmless_keys(header);
            if !section_keys.is_empty() {
                sanitized += &format!("[{header}]\n");
            }
        } else if let Some((key, value)) = line.split_once('=') {
            let key = key.trim();
            if section_keys.iter().any(|harmless| harmless.eq_ignore_ascii_case(key)) {
                sanitized += &format!("\t{key} = {}\n", without_credentials(value.trim()));
            }
        }
    }
    sanitized
}

/// The keys to keep below a header such as `remote "origin"`.
fn harmless_keys(header: &str) -> &'static [&'static str] {
    let section = header.split([' ', '.']).next().unwrap_or_default();
    let listed = HARMLESS_KEYS.iter().find(|(name, _)| name.eq_ignore_ascii_case(section));
    listed.map_or(&[], |(_, keys)| keys)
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
