//! Decides what is secret in a `.env` file: every value, unless it is known to be plain.

use crate::label_names::{LabelKind, is_setting_name, label_kind};
use crate::names::is_secret_name;
use crate::words::{
    has_digit, is_among, is_number, is_stand_in, is_wordlike, looks_generated, segments,
    starts_as_path,
};

const MAX_SMALL_NUMBER_LEN: usize = 6;
/// Anything shorter is a switch or a unit, whatever its name.
const MIN_SECRET_LEN: usize = 4;

/// The parts of a variable's value that must go. Of a URL or of JSON, the plain parts stay.
pub fn secret_parts<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let value = value.trim();
    let mut parts = Vec::new();
    if let Some((scheme, rest)) = value.split_once("://")
        && is_wordlike(scheme)
        && !value.contains(char::is_whitespace)
    {
        parts = secret_parts_of_url(name, rest);
    } else if value.starts_with(['{', '[']) && value.contains('"') {
        parts.extend(value.split('"').filter(|text| !is_wordlike(text) && !text.contains("://")));
    } else if let Some((before, reference)) = value.split_once("${")
        && let Some((inside, after)) = reference.split_once('}')
    {
        let default = inside.split_once(":-").map_or("", |(_, default)| default);
        parts.extend([default].into_iter().filter(|default| !is_plain(name, default)));
        parts.extend([before, after].into_iter().filter(|text| !is_wordlike(text)));
    } else if !is_plain(name, value) {
        parts.push(value);
        // A program may use one key of a list, or a token without its scheme.
        parts.extend(generated_words(value).filter(|word| *word != value && !value.contains('\n')));
        parts.extend(secrets_in_connection_string(value));
    }
    parts.retain(|part| part.len() >= MIN_SECRET_LEN && !is_stand_in(part));
    parts
}

/// The secret values in a text such as `Server=db;Password=…`.
fn secrets_in_connection_string(text: &str) -> impl Iterator<Item = &str> {
    let pairs = text.split([';', ' ']).filter_map(|pair| pair.split_once('='));
    pairs.filter(|(name, _)| names_a_secret(name)).map(|(_, value)| value)
}

/// The words of `text` that can be nothing but a key, as when one was pasted into a comment.
pub fn generated_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "\"'`,;|()<>".contains(c))
        .map(|word| word.trim_start_matches('#').trim_end_matches(['\\', '.']))
        .filter(|word| looks_generated(word) && !is_stand_in(word))
        .filter(|word| !word.contains("://") && !starts_as_path(word))
}

/// Whether a variable's name says that it holds a secret.
pub fn names_a_secret(name: &str) -> bool {
    let has_secret_word = || {
        segments(name).any(|word| is_among(&word.to_ascii_lowercase(), "pin salt pepper seed otp"))
    };
    is_secret_name(name)
        || !is_setting_name(name) && (label_kind(name).is_some() || has_secret_word())
}

fn is_plain(name: &str, value: &str) -> bool {
    let is_path = starts_as_path(value) && !value.contains(['+', '=']);
    if names_a_secret(name) {
        // `AUTH=basic` and `USE_TOKEN=always` are switches, and `SSH_KEY=~/.ssh/id` is a path.
        let is_switch = label_kind(name) != Some(LabelKind::Password)
            && value.len() < 8
            && value.bytes().all(|byte| byte.is_ascii_lowercase());
        let has_key = value.split('/').any(looks_generated);
        return is_switch || is_path && !has_key;
    }
    if is_number(value) {
        return value.len() <= MAX_SMALL_NUMBER_LEN || is_setting_name(name);
    }
    if is_path && (is_setting_name(name) || !value.split('/').any(looks_generated)) {
        return true;
    }
    if is_setting_name(name) {
        return is_wordlike(value)
            || !value
                .split(['/', '.', '-', '_', ' '])
                .any(|part| part.len() > 7 && !is_wordlike(part))
                && !has_mixed_case(value);
    }
    let is_address = value.strip_prefix("localhost").unwrap_or(value);
    let is_version_or_address = is_address.bytes().all(|byte| b"0123456789.:v".contains(&byte));
    let is_simple = value.chars().all(|c| c.is_alphanumeric() || " _-./,:*".contains(c));
    let is_short = segments(value).count() <= 2 && (!has_digit(value) || value.len() <= 6);
    is_version_or_address || is_simple && is_short && is_wordlike(value)
}

fn has_mixed_case(value: &str) -> bool {
    value.contains(|c: char| c.is_ascii_uppercase())
        && value.contains(|c: char| c.is_ascii_lowercase())
}

/// `url` is what follows `://`. A password is found by its label, like one in any other text.
fn secret_parts_of_url<'a>(name: &str, url: &'a str) -> Vec<&'a str> {
    let (account, address) = url.rsplit_once('@').unwrap_or(("", url));
    let (user, password) = account.split_once(':').unwrap_or((account, ""));
    let (host, path) = address.split_once('/').unwrap_or((address, ""));
    let is_made_up = |part: &&str| part.len() >= 8 && !is_wordlike(part);
    let mut parts = Vec::from_iter(path.split(['/', '?', '&', '=', '#', ';']).filter(is_made_up));
    parts.extend([user, password].into_iter().filter(is_made_up));
    // No label finds a password with a slash. After a number, the slash starts a path behind a port.
    if password.split_once('/').is_some_and(|(start, _)| !is_number(start))
        && !is_made_up(&password)
    {
        parts.push(password);
    }
    // A host with a generated name may be all that guards a webhook.
    if !is_setting_name(name) || name.to_ascii_lowercase().contains("hook") {
        parts.extend(host.split(['.', ':']).filter(|label| looks_generated(label)));
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(line: &str, expected: &[&str]) {
        let (name, value) = line.split_once('=').unwrap();
        assert_eq!(secret_parts(name, value), expected, "{line}");
    }

    #[test]
    fn a_value_is_secret_whatever_its_name() {
        for line in [
            "DB_PW=hunter2",
            "DB_PASSWORD=swordfish",
            "HASH_SALT=pepper-and-salt",
            "PIN=4711",
            "WHATEVER=MadeUp-Pw-0001a",
            "WHATEVER=correct horse battery",
            "WHATEVER=zebra-canary-7731",
            "WHATEVER=correcthorsebatterystaple",
            "WHATEVER=4829173645",
            "WHATEVER=/MadeUp+Pw/0005e=",
            "WHATEVER=.MadeUp-Pw-0005e",
            "API_TOKEN=./MadeUp-Pw-0005e",
            "SERVICE_NAME=9f86d081884c7d659a2f",
            "DB_PASSWORD=$2b$10$N9qo8uLOick",
        ] {
            check(line, &[line.split_once('=').unwrap().1]);
        }
    }

    #[test]
    fn what_is_known_to_be_plain_stays() {
        for line in [
            "PORT=3000",
            "MAX_UPLOAD_SIZE=104857600",
            "DEBUG=true",
            "STAGE=development",
            "BIND=127.0.0.1:8080",
            "AWS_REGION=us-east-1",
            "DB_NAME=my_app_development",
            "APP_NAME=My Little Shop",
            "LLM_MODEL=claude-sonnet-4-5",
            "TZ=Europe/Berlin",
            "API=http://localhost:3000/api/v1",
            "DOCS=https://docs.example.com/guide?page=2",
            "UPLOADS=./storage/uploads",
            "GOOGLE_APPLICATION_CREDENTIALS=/home/me/service-account.json",
            "TOKEN_TTL=86400",
            "AUTH=basic",
            "POSTGRES_PASSWORD=postgres",
            "API_KEY=your-key-here",
            "API_KEY=${OTHER_KEY}",
            "API_KEY=$(pass show key)",
        ] {
            check(line, &[]);
        }
    }

    #[test]
    fn of_a_value_with_parts_the_plain_ones_stay() {
        check("DB=postgres://app:Sup3r/S3cret@db.test:5432/app", &["Sup3r/S3cret"]);
        check("DSN=https://9f86d081884c7d65@errors.test/12", &["9f86d081884c7d65"]);
        check("NOTIFY=https://chat.test/send/x7Gh2q9Lm?to=all", &["x7Gh2q9Lm"]);
        check(r#"CONFIG={"type":"text","id":"x7Gh2q9Lm"}"#, &["x7Gh2q9Lm"]);
        check("KEY=${GIVEN:-x7Gh2q9Lm}", &["x7Gh2q9Lm"]);
        check("HEADER=Bearer x7Gh2q9Lm4Rt", &["Bearer x7Gh2q9Lm4Rt", "x7Gh2q9Lm4Rt"]);
    }
}
