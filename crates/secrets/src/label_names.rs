//! What a name says of the value beside it, in any text. Source code is full of names with `key` or
//! `token` in them, so this is stricter than [`crate::is_secret_name`], which judges settings.

use crate::words::{is_among, is_constant_name, is_number, segments};

/// Words before `key` or `token` that make it a credential, and no key of a map or token of a parser.
const QUALIFIERS: &str = "api secret private access auth signing encryption license licence master \
    account client app application deploy admin service session refresh bearer bot oauth security \
    subscription consumer shared hmac jwt webhook registry personal github gitlab npm slack vault";
/// Words that make a key or a token public, or a mere handle.
const PUBLIC_WORDS: &str = "public pub publishable cache idempotency page continuation next sort";
/// Last words of a name whose value is a setting, or tells something about a secret.
const SETTING_WORDS: &str = "name names host hostname domain region zone model env environment \
    mode url uri endpoint origin origins path dir directory folder file filename root home bucket \
    user username email from level tz timezone locale lang version type kind driver adapter \
    connection provider backend format prefix suffix header field param algorithm method scheme \
    port size length len limit max min count timeout ttl ms seconds interval expiry expires \
    lifetime rounds enabled disabled branch image tag database db schema queue topic table \
    namespace project profile title options opts flags scope scopes issuer audience module label \
    pattern regex policy helper command var";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LabelKind {
    /// A person may have chosen the value, so even plain words count.
    Password,
    /// An API key, a client secret and the like.
    Credential,
    /// A name such as `token`, which has harmless meanings too.
    Token,
    /// A name such as `STRIPE_KEY` or `secret_2024`. Only a generated value counts.
    Hint,
    Authorization,
    Cookie,
}

fn words_of(name: &str) -> Vec<String> {
    segments(name).filter(|word| !is_number(word)).map(str::to_ascii_lowercase).collect()
}

/// Whether a name such as `AWS_REGION` or `TOKEN_FILE` says that its value is no secret.
pub fn is_setting_name(name: &str) -> bool {
    words_of(name).last().is_some_and(|last| is_among(last, SETTING_WORDS))
}

pub fn label_kind(name: &str) -> Option<LabelKind> {
    let words = words_of(name);
    let is_variable = is_constant_name(name);
    if name == "PWD" || words.iter().any(|word| is_among(word, PUBLIC_WORDS)) && !has_secret(&words)
    {
        return None;
    }
    if let Some(kind) = kind_by_last_word(&words, is_variable) {
        return Some(kind);
    }
    let is_about_secret = is_setting_name(name) || words.last().is_some_and(|last| last == "id");
    let has_label =
        (1..words.len()).any(|len| kind_by_last_word(&words[..len], is_variable).is_some());
    (has_label && !is_about_secret).then_some(LabelKind::Hint)
}

fn has_secret(words: &[String]) -> bool {
    words.iter().any(|word| is_among(word, "secret password"))
}

fn kind_by_last_word(words: &[String], is_variable: bool) -> Option<LabelKind> {
    let (last, earlier) = words.split_last()?;
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| last.ends_with(ending));
    let is_qualified = |noun: &str| match last.strip_suffix(noun) {
        Some("") => earlier.last().is_some_and(|word| is_among(word, QUALIFIERS)),
        Some(qualifier) => is_among(qualifier, QUALIFIERS),
        None => false,
    };
    let is_short_for_password = is_among(last, "pass pwd pw");
    let is_password = ends_with(&["password", "passwd", "passphrase", "sshpass"])
        || is_short_for_password && is_variable && !earlier.is_empty();
    Some(if is_password {
        LabelKind::Password
    } else if ends_with(&["secret"]) || is_qualified("key") || is_qualified("token") {
        LabelKind::Credential
    } else if last == "authorization" {
        LabelKind::Authorization
    } else if last == "cookie" {
        LabelKind::Cookie
    } else if ends_with(&["token", "credential", "credentials"])
        || is_short_for_password
        || last == "auth"
        || is_variable && is_among(last, "salt pepper pat")
    {
        LabelKind::Token
    } else if is_variable && last == "key" {
        LabelKind::Hint
    } else {
        return None;
    })
}

#[test]
fn a_name_gives_its_kind() {
    use LabelKind::*;
    for (names, expected) in [
        ("password DB_PW PGPASSWORD db.passwd MYSQL_PWD newPassword2", Some(Password)),
        (
            "api_key X-Api-Key apikey _authToken client_secret AWS_SECRET_ACCESS_KEY",
            Some(Credential),
        ),
        ("token NAME_TOKEN HASH_SALT GH_PAT _auth render_pass", Some(Token)),
        ("STRIPE_KEY SECRET_KEY_BASE api_key_prod", Some(Hint)),
        ("Proxy-Authorization", Some(Authorization)),
        ("Set-Cookie", Some(Cookie)),
        ("key max_tokens prompt_cache_key PUBLIC_KEY next_page_token TOKEN_URL", None),
        ("PWD OLDPWD author bypass tokenizer signature api_key_id", None),
    ] {
        for name in names.split(' ') {
            assert_eq!(label_kind(name), expected, "{name}");
        }
    }
}
