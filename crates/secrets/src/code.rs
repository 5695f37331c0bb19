//! Secrets that are written out in shell code.

use crate::{Secret, holds_secret, is_secret_name, secrets_in_url};

const TOKEN_STARTS: [&str; 16] = [
    "sk-",
    "sk_live_",
    "rk_live_",
    "ghp_",
    "gho_",
    "ghs_",
    "ghu_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
    "AKIA",
    "AIza",
    "eyJ",
    "npm_",
    "hf_",
];
const MIN_TOKEN_LEN: usize = 12;

/// Each with a name for it. What only says where a secret is, such as `$TOKEN` or a path, is none.
pub fn secrets_in_code(code: &str) -> Vec<(String, Secret)> {
    let plain = code.replace(['\'', '"', '\\'], "");
    let words: Vec<_> = plain
        .split(|c: char| c.is_whitespace() || ";|(){},".contains(c))
        .filter(|it| !it.is_empty())
        .collect();
    let takes_password =
        ["mysql", "mariadb", "sshpass"].iter().any(|program| plain.contains(program));
    let mut found = Vec::new();
    for (before, word) in [""].iter().chain(&words).zip(&words) {
        let (name, value) = word.split_once(['=', ':']).unwrap_or_default();
        let is_label = before.starts_with("--") || before.ends_with(':');
        let label = before.trim_matches(['-', ':']);
        let is_token = |part: &&str| {
            part.len() >= MIN_TOKEN_LEN
                && TOKEN_STARTS.iter().any(|start| part.starts_with(start))
                && !part.starts_with("npm_config")
        };
        let candidates = [
            (is_secret_name(name) || holds_secret(name, value)).then_some((name, value)),
            (is_label && is_secret_name(label)).then_some((label, *word)),
            ["Bearer", "Basic"].iter().any(|it| before.ends_with(it)).then_some(("token", *word)),
            (*before == "token" && word.len() >= MIN_TOKEN_LEN).then_some(("token", *word)),
            (matches!(*before, "-u" | "--user") && plain.contains("curl"))
                .then_some(("password", value)),
            (*before == "-a" && plain.contains("redis-cli")).then_some(("password", *word)),
            word.strip_prefix("-p")
                .or((*before == "-p").then_some(word))
                .filter(|_| takes_password)
                .map(|it| ("password", it)),
            word.split(['=', ':', '/', '@', '&']).find(is_token).map(|it| ("token", it)),
        ];
        let named =
            candidates.into_iter().flatten().map(|(name, value)| (name, Secret::new(value)));
        let is_written = |(_, secret): &(&str, Secret)| {
            !matches!(secret.expose(), "" | "Bearer" | "Basic" | "token")
                && !secret.expose().starts_with(['$', '`', '/', '~', '.', '-'])
        };
        found.extend(
            named
                .chain(secrets_in_url(word))
                .filter(is_written)
                .map(|(name, it)| (name.trim_matches('-').to_owned(), it)),
        );
    }
    found.dedup_by(|a, b| a.1 == b.1);
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_written_secret_is_found_and_a_reference_to_one_is_not() {
        let found =
            |code| Vec::from_iter(secrets_in_code(code).iter().map(|it| it.1.expose().to_owned()));
        for code in [
            "API_TOKEN='s3cret' deploy",
            "deploy --password s3cret",
            "deploy --api-key=s3cret",
            r#"curl -H "Authorization: Bearer s3cret" x"#,
            "curl -H 'X-Api-Key: s3cret' x",
            "curl -u me:s3cret x",
            "psql postgres://me:s3cret@db/x",
            "mysql -u me -ps3cret",
            "redis-cli -a s3cret",
        ] {
            assert_eq!(found(code), ["s3cret"], "{code}");
        }
        assert_eq!(found("git clone https://ghp_abcdefghijkl@host/x"), ["ghp_abcdefghijkl"]);
        let token = "q8Zk3LmN9pR2sT5vW7abcdef";
        for code in
            [format!("curl https://hooks.example/a/{token}"), format!("https://{token}@example/1")]
        {
            assert_eq!(secrets_in_code(&code)[0].1.expose(), token);
        }
        for code in [
            "git clone ssh://git@host/hooks",
            "TOKEN=$(pass x) deploy",
            "ssh --key ~/.ssh/id",
            "mkdir -p a; sort -u a:b",
            "gh auth token",
        ] {
            assert_eq!(found(code), [""; 0], "{code}");
        }
    }
}
