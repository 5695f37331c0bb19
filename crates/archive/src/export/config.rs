//! A repository's config, less all that could run a program or hold a credential.

const KEPT: [(&str, &str); 5] = [
    ("core", "repositoryformatversion filemode bare logallrefupdates ignorecase autocrlf worktree"),
    ("extensions", "objectformat relativeworktrees"),
    ("branch", "merge remote"),
    ("remote", "fetch url"),
    ("user", "name email"),
];

pub fn harmless(config: &str) -> String {
    let (mut keys, mut lines) = ("", Vec::new());
    for line in config
        .trim_start_matches('\u{feff}')
        .lines()
        .map(str::trim)
        .filter(|it| !it.ends_with('\\'))
    {
        if let Some((header, _)) = line.strip_prefix('[').and_then(|it| it.split_once(']')) {
            let section = header.split([' ', '.']).next().unwrap_or_default();
            keys = KEPT
                .iter()
                .find(|(it, _)| it.eq_ignore_ascii_case(section))
                .map_or("", |(_, keys)| keys);
            lines.extend((!keys.is_empty()).then(|| format!("[{header}]\n")));
        } else if let Some((key, value)) =
            line.split_once('=').map(|(key, value)| (key.trim(), value.trim()))
            && keys.split_whitespace().any(|it| it.eq_ignore_ascii_case(key))
        {
            lines.push(format!("\t{key} = {}\n", without_credentials(value)));
        }
    }
    lines.concat()
}

fn without_credentials(value: &str) -> String {
    match value.trim_matches('"').split_once("://") {
        Some((scheme, rest)) => format!(
            "{scheme}://{}",
            rest.rsplit('@').next().and_then(|it| it.split('?').next()).unwrap_or_default()
        ),
        None => value.into(),
    }
}

#[test]
fn only_what_is_listed_stays() {
    let config = "[core]\r\n\tbare = false\r\n\tpager = evil\r\n[remote \"origin\"]\n url = \"https://me:pw@a.example/r?t=1\"\n[http \"https://x@y\"]\n extraHeader = secret\n[include]\n bare = no";
    assert_eq!(
        harmless(config),
        "[core]\n\tbare = false\n[remote \"origin\"]\n\turl = https://a.example/r\n"
    );
}
