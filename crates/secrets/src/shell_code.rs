//! Finds secrets that are written out in shell code.

use crate::names::{holds_secret, is_secret_name, secrets_in_url};
use crate::secret::Secret;

/// How well-known kinds of token start.
const TOKEN_STARTS: &[&str] = &[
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
/// Programs that take a password with `-p`.
const PASSWORD_PROGRAMS: &[&str] = &["mysql", "mariadb", "sshpass"];

/// The secrets in `code`, each with a name for it. A word that only says where a secret is, such as
/// `$TOKEN` or a path, does not count.
pub fn secrets_in_code(code: &str) -> Vec<(String, Secret)> {
    let unquoted = code.replace(['\'', '"', '\\'], "");
    let words = unquoted
        .split(|c: char| c.is_whitespace() || ";|(){},".contains(c))
        .filter(|word| !word.is_empty());
    let programs = Programs::in_code(&unquoted);
    let mut found = Vec::new();
    let mut previous = "";
    for word in words {
        for (name, secret) in candidates(previous, word, &programs) {
            if is_written_out(secret.expose()) {
                found.push((name.trim_matches('-').to_owned(), secret));
            }
        }
        previous = word;
    }
    found.dedup_by(|(_, a), (_, b)| a == b);
    found
}

/// Which programs the code mentions, of those that take a password with a short flag.
struct Programs {
    curl: bool,
    redis: bool,
    takes_p_flag: bool,
}

impl Programs {
    fn in_code(code: &str) -> Self {
        Self {
            curl: code.contains("curl"),
            redis: code.contains("redis-cli"),
            takes_p_flag: PASSWORD_PROGRAMS.iter().any(|program| code.contains(program)),
        }
    }
}

/// The parts of `word` that stand where a secret would, each with a name.
fn candidates<'a>(previous: &'a str, word: &'a str, programs: &Programs) -> Vec<(&'a str, Secret)> {
    let mut found = Vec::new();
    let mut add = |name, value: &str| found.push((name, Secret::new(value)));

    // `API_TOKEN=…` or `--api-key=…`
    let (name, value) = word.split_once(['=', ':']).unwrap_or_default();
    if is_secret_name(name) || holds_secret(name, value) {
        add(name, value);
    }
    // `--password …` or `X-Api-Key: …`
    let label = previous.trim_matches(['-', ':']);
    if (previous.starts_with("--") || previous.ends_with(':')) && is_secret_name(label) {
        add(label, word);
    }
    // The schemes of an `Authorization` header.
    if previous.ends_with("Bearer")
        || previous.ends_with("Basic")
        || previous == "token" && word.len() >= MIN_TOKEN_LEN
    {
        add("token", word);
    }
    if programs.curl && matches!(previous, "-u" | "--user") {
        add("password", value);
    }
    if programs.redis && previous == "-a" {
        add("password", word);
    }
    if programs.takes_p_flag {
        if let Some(password) = word.strip_prefix("-p") {
            add("password", password);
        } else if previous == "-p" {
            add("password", word);
        }
    }
    if let Some(token) = word.split(['=', ':', '/', '@', '&']).find(|part| is_known_token(part)) {
        add("token", token);
    }
    found.extend(secrets_in_url(word));
    found
}

fn is_known_token(text: &str) -> bool {
    text.len() >= MIN_TOKEN_LEN
        && TOKEN_STARTS.iter().any(|start| text.starts_with(start))
        && !text.starts_with("npm_config")
}

/// Whether a candidate is a value itself, and no scheme, variable, command, path or flag.
fn is_written_out(candidate: &str) -> bool {
    !matches!(candidate, "" | "Bearer" | "Basic" | "token")
        && !candidate.starts_with(['$', '`', '/', '~', '.', '-'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_written_secret_is_found_and_a_reference_to_one_is_not() {
        let found = |code| {
            Vec::from_iter(
                secrets_in_code(code).iter().map(|(_, secret)| secret.expose().to_owned()),
            )
        };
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
