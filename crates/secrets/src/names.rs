//! Recognises a secret by the name of the variable, header, setting or URL parameter that holds it.

use crate::secret::Secret;

/// Whether a variable, header or setting of this name holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    const ENDINGS: &[&str] = &[
        "key",
        "token",
        "secret",
        "password",
        "passwd",
        "passphrase",
        "credential",
        "credentials",
        "authorization",
        "cookie",
    ];
    const LAST_WORDS: &[&str] = &["auth", "pass", "pat", "sig", "signature", "sshpass", "webhook"];
    const INFIXES: &[&str] = &["_pwd", "bw_session", "op_session_"];
    let name = name.to_ascii_lowercase();
    let last_word = name.rsplit(['_', '-', '.']).next().unwrap_or_default();
    ENDINGS.iter().any(|ending| last_word.ends_with(ending))
        || LAST_WORDS.contains(&last_word)
        || INFIXES.iter().any(|infix| name.contains(infix))
}

/// Whether a variable or setting holds a secret, also under a name such as `API_KEY_WORK`.
pub fn holds_secret(name: &str, value: &str) -> bool {
    let is_path = value.starts_with(['/', '~', '.']);
    let is_named = is_secret_name(name) || !is_path && name.split(['_', '-']).any(is_secret_name);
    (is_named || value.starts_with("sk-")) && !Secret::new(value).is_filler()
}

/// The password or token of a URL, and each parameter with a secret's name. Each comes with a name.
pub fn secrets_in_url(url: &str) -> Vec<(&str, Secret)> {
    let query = url.split_once('?').map_or("", |(_, query)| query);
    let parameters = query
        .split('&')
        .filter_map(|pair| pair.split_once('='))
        .filter(|(name, _)| is_secret_name(name));
    let found = credential_in_url(url).into_iter().chain(parameters);
    found.map(|(name, value)| (name, Secret::new(value))).collect()
}

/// The password or token before a URL's host, or else the token that ends a webhook's path.
fn credential_in_url(url: &str) -> Option<(&'static str, &str)> {
    let (_, after_scheme) = url.split_once("://")?;
    let authority = after_scheme.split(['/', '?']).next()?;
    if let Some((user, _host)) = authority.rsplit_once('@') {
        if let Some((_, password)) = user.split_once(':') {
            return Some(("password", password));
        }
        if looks_random(user) {
            return Some(("token", user));
        }
    }
    let last_segment = url.split('?').next()?.rsplit('/').next()?;
    (url.contains("hook") && looks_random(last_segment)).then_some(("webhook", last_segment))
}

/// Whether a text is too long, and has too many digits, to be a name.
fn looks_random(text: &str) -> bool {
    text.len() >= 20
        && text.matches(|c: char| c.is_ascii_digit()).count() > 1
        && !text.contains(['.', '%'])
}

/// The token in a credential header's value: `Bearer abc` gives `abc`.
pub fn token_of(value: &str) -> &str {
    value.trim().rsplit(' ').next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names() {
        for name in [
            "ANTHROPIC_API_KEY",
            "x-api-key",
            "apiKey",
            "GH_PAT",
            "Authorization",
            "MYSQL_PWD",
            "SSHPASS",
            "BW_SESSION",
        ] {
            assert!(is_secret_name(name), "{name}");
        }
        for name in [
            "PATH",
            "MAX_OUTPUT_TOKENS",
            "apiKeyHelper",
            "AUTHOR",
            "BYPASS",
            "PWD",
            "OLDPWD",
            "XDG_SESSION",
        ] {
            assert!(!is_secret_name(name), "{name}");
        }
    }

    #[test]
    fn values() {
        assert!(holds_secret("API_KEY_2", "0123456789") && holds_secret("SPARE", "sk-0123456789"));
        assert!(
            !holds_secret("API_KEY_HELPER_TTL_MS", "300000")
                && !holds_secret("KEY_FILE", "/home/me/key.pem")
        );
        let found = secrets_in_url("https://me:pw@host:1/a@b?page=2&apiKey=k");
        assert_eq!(found, [("password", Secret::new("pw")), ("apiKey", Secret::new("k"))]);
    }
}
