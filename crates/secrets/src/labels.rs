//! Finds the values that their own label marks as secret, such as `API_TOKEN=…` or `password: …`.
//!
//! Source code has the same labels, with an expression, a type or a name where the value would be.
//! `label_values` tells the two apart.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::label_names::{LabelKind, label_kind};
use crate::label_values::{Syntax, is_secret_value};
use crate::words::{is_constant_name, is_stand_in, is_wordlike, looks_generated};

const MAX_NAME_LEN: usize = 80;
const MAX_VALUE_LEN: usize = 8 << 10;
const QUOTES: &[u8] = b"\"'`";

fn compile(pattern: &str) -> Option<Regex> {
    Regex::new(&format!("(?-u){pattern}")).ok()
}

/// The end of a name that may be a label. [`label_kind`] decides whether it is one.
static NAME_END: LazyLock<Option<Regex>> = LazyLock::new(|| {
    compile(r"(?i:pass|pw|token|secret|key|auth|cookie|credential|salt|pepper|_pat)[\w-]*[^\w-]")
});

/// What stands between a label and its value. Each group is a form in [`value_after`].
static SEPARATOR: LazyLock<Option<Regex>> = LazyLock::new(|| {
    compile(concat!(
        r#"^(?:(?P<pair>["']?,?\s{1,40}["']?value["']?: ?|["'], ?"value": ?)"#,
        r#"|(?P<assignment>(?:["'`]\]?|\*\*)?(?:: ?&?(?:'static )?\w{1,12} =|[ \t]{0,40}(?::=|=>|=|:\*\*|:))[ \t]{0,40})"#,
        r#"|(?P<argument>["'], ?)|(?P<element>>)|(?P<sentence> is:? )|[ \t]{1,8})"#,
    ))
});

/// Places where a secret has no name, each with a description. The first group is the secret.
const PLACES: [(&str, &str); 6] = [
    ("a password in a URL", r#"://[\w.%@+-]{0,100}:([^\s/"'`<>{}\\]{1,200})@[\w\[]"#),
    ("a token in a URL", r"://([\w-]{16,200})(?::[\w-]{0,20})?@\w"),
    ("a bearer token", r"Bearer ([\w.~+/=-]{12,})"),
    ("a password for curl", r#"curl (?:[^\n]*? )?(?:-u|--user)[ =]?["']?[\w.@-]*:([^\s"']+)"#),
    ("a password in a command", r#"(?:mysql\w* (?:[^\n]*? )?-p|sshpass -p ?)["']?([^\s"']+)"#),
    ("a password in a .netrc", r#"login [^\s"]+\s+password ([^\s"]+)"#),
];

static PLACE_PATTERNS: LazyLock<Vec<Regex>> =
    LazyLock::new(|| PLACES.iter().filter_map(|(_, pattern)| compile(pattern)).collect());

/// A secret that was found by its label.
pub struct Labelled<'a> {
    pub description: String,
    /// The text from the label's start up to the value.
    pub label: &'a [u8],
    pub value: &'a str,
}

/// The labelled secrets in a plain text.
pub fn find_labelled(text: &[u8]) -> Vec<Labelled<'_>> {
    let mut found = Vec::new();
    find_in_places(text, &mut found);
    let Some(name_end) = &*NAME_END else { return found };
    for hit in name_end.find_iter(text) {
        let end = hit.end() - 1;
        let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
        let len = text[..end].iter().rev().take(MAX_NAME_LEN).take_while(is_in_name).count();
        if len < MAX_NAME_LEN {
            find_after_name(text, end - len..end, &mut found);
        }
    }
    found
}

fn find_in_places<'a>(text: &'a [u8], found: &mut Vec<Labelled<'a>>) {
    for ((description, _), pattern) in PLACES.iter().zip(&*PLACE_PATTERNS) {
        for groups in pattern.captures_iter(text) {
            let (Some(whole), Some(secret)) = (groups.get(0), groups.get(1)) else { continue };
            let Ok(value) = str::from_utf8(secret.as_bytes()) else { continue };
            let label = &text[whole.start()..secret.start()];
            let is_secret = if description.contains("token") {
                !is_wordlike(value)
            } else {
                // A password that repeats the user's name is a default of a test set-up.
                value.len() >= 4 && memchr::memmem::find(label, value.as_bytes()).is_none()
            };
            if is_secret && !is_stand_in(value) {
                found.push(Labelled { description: (*description).into(), label, value });
            }
        }
    }
}

fn find_after_name<'a>(text: &'a [u8], span: Range<usize>, found: &mut Vec<Labelled<'a>>) {
    let Ok(name) = str::from_utf8(&text[span.clone()]) else { return };
    let Some(kind) = label_kind(name) else { return };
    let Some((start, syntax)) = value_after(text, name, &span) else { return };
    let mut add = |value_start: usize, value: &'a str| {
        let description = format!("the value labelled {}", name.trim_start_matches('-'));
        found.push(Labelled { description, label: &text[span.start..value_start], value });
    };
    let rest = &text[start..text.len().min(start + MAX_VALUE_LEN)];
    let quote_len = usize::from(rest.first().is_some_and(|byte| QUOTES.contains(byte)));
    match kind {
        LabelKind::Cookie if syntax != Syntax::Loose => {
            for (offset, value) in cookie_values(&rest[quote_len..]) {
                add(start + quote_len + offset, value);
            }
        }
        LabelKind::Authorization if let Some(scheme_len) = scheme_len(&rest[quote_len..]) => {
            let offset = quote_len + scheme_len;
            if let Some(value) = bare_value(&rest[offset..])
                && is_secret_value(name, LabelKind::Token, Syntax::Quoted, value, None)
            {
                add(start + offset, value);
            }
        }
        _ => {
            let (value, syntax) = match (quote_len, syntax) {
                (0, _) => (bare_value(rest), syntax),
                (_, Syntax::Bare) => (quoted_value(rest), Syntax::Quoted),
                _ => (quoted_value(rest), syntax),
            };
            if let Some(value) = value
                && let next = rest.get(quote_len + value.len()).copied()
                && is_secret_value(name, kind, syntax, value, next)
            {
                add(start + quote_len, value);
            }
        }
    }
}

/// Where the value of the label at `span` starts, and how the two are joined.
fn value_after(text: &[u8], name: &str, span: &Range<usize>) -> Option<(usize, Syntax)> {
    let groups = SEPARATOR.as_ref()?.captures(&text[span.end..])?;
    let separator = groups.get(0)?.as_bytes();
    let start = span.end + separator.len();
    let before = &text[..span.start];
    let is_flag = name.starts_with("--");
    let is_variable = is_constant_name(name);
    let is_in_query = matches!(before.last(), Some(b'?' | b'&'));
    let syntax = if groups.name("assignment").is_some() {
        // `==` compares, `::` continues a path, and a test runner prints `PASS: name`.
        let is_test_result = name.eq_ignore_ascii_case("pass") && separator.starts_with(b":");
        if matches!(text.get(start), Some(b'=' | b':')) || is_test_result && is_variable {
            return None;
        }
        let is_setting = is_variable || is_flag || is_in_query || name == "_authToken";
        if separator == b"=" && is_setting { Syntax::Shell } else { Syntax::Bare }
    } else if groups.name("pair").is_some() {
        Syntax::Bare
    } else if groups.name("element").is_some() {
        before.ends_with(b"<").then_some(Syntax::Bare)?
    } else if groups.name("argument").is_some() {
        let is_quoted = text.get(start).is_some_and(|byte| QUOTES.contains(byte));
        (is_quoted && (is_variable || is_flag || name.contains('-'))).then_some(Syntax::Loose)?
    } else {
        let is_command =
            [&b"ENV "[..], b"set ", b"setenv "].iter().any(|word| before.ends_with(word));
        let is_password = name.eq_ignore_ascii_case("password");
        let is_sentence = groups.name("sentence").is_some();
        (is_flag || is_command || is_password || is_sentence).then_some(Syntax::Loose)?
    };
    Some((start, syntax))
}

/// The text between the quote that starts `text` and the one that closes it on the same line.
fn quoted_value(text: &[u8]) -> Option<&str> {
    let (quote, rest) = text.split_first()?;
    // A quote that ends a JSON string, as in `"Password: "}`, opens nothing.
    if b",}])+; ".contains(rest.first()?) && rest.iter().take(4).any(|byte| b"\" {".contains(byte))
    {
        return None;
    }
    let closes = |at: &usize| {
        rest[*at] == *quote && !rest.get(at + 1).is_some_and(u8::is_ascii_alphanumeric)
    };
    let len = (0..rest.len()).take_while(|at| !rest[*at].is_ascii_control()).find(closes)?;
    str::from_utf8(&rest[..len]).ok()
}

/// The word that starts `text`, without what follows it in a query, a list, a tag or a sentence.
fn bare_value(text: &[u8]) -> Option<&str> {
    let ends_word = |at: &usize| match &text[*at..] {
        [b'<', b'/', ..] => true,
        [b'&' | b';' | b',', rest @ ..] => {
            let name_len = rest.iter().take_while(|byte| is_in_parameter(**byte)).count();
            name_len > 0 && matches!(rest.get(name_len), Some(b'=' | b':'))
        }
        [byte, ..] => *byte <= b' ' || QUOTES.contains(byte),
        [] => true,
    };
    let len = (0..text.len()).find(ends_word).unwrap_or(text.len());
    let word = text[..len].utf8_chunks().next()?.valid();
    Some(word.trim_end_matches([',', ';', '.', ')', ']', '}', '\\', ':']))
}

fn is_in_parameter(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)
}

/// The length of a scheme such as `Bearer `, with its space.
fn scheme_len(text: &[u8]) -> Option<usize> {
    let len = text.iter().take_while(|byte| byte.is_ascii_alphabetic() || **byte == b'-').count();
    ((3..=12).contains(&len) && text.get(len) == Some(&b' ')).then_some(len + 1)
}

/// The generated values in `a=1; session=…`, each with its offset. Preferences and attributes stay.
fn cookie_values(text: &[u8]) -> Vec<(usize, &str)> {
    let line = text.split(|byte| byte.is_ascii_control() || QUOTES.contains(byte)).next();
    let Ok(line) = str::from_utf8(line.unwrap_or_default()) else { return Vec::new() };
    let mut values = Vec::new();
    let mut offset = 0;
    for pair in line.split(';') {
        let (name, value) = pair.split_once('=').unwrap_or(("", pair));
        if !name.trim().bytes().all(is_in_parameter) {
            break;
        }
        let word = value.split(' ').next().unwrap_or_default();
        let is_attribute = ["domain", "path"].contains(&&*name.trim().to_ascii_lowercase());
        let is_secret = if name.is_empty() {
            looks_generated(word) && !word.contains(['(', '['])
        } else {
            !is_attribute && is_secret_value(name, LabelKind::Token, Syntax::Quoted, word, None)
        };
        if is_secret && !is_stand_in(word) {
            values.push((offset + pair.len() - value.len(), word));
        }
        offset += pair.len() + 1;
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values_in(text: &str) -> Vec<&str> {
        let mut values = Vec::from_iter(find_labelled(text.as_bytes()).iter().map(|hit| hit.value));
        values.dedup();
        values
    }

    #[test]
    fn a_generated_value_is_found_behind_every_kind_of_label() {
        let forms = [
            "NAME_TOKEN=@",
            "export DB_PW='@' && run",
            "docker run -e HASH_SALT=@ image",
            "     7\tSTRIPE_KEY=@",
            "+SECRET_KEY_BASE=@",
            "//npm.corp.test/:_authToken=@",
            "> Authorization: Bearer @\r\n",
            "curl -H 'authorization: token @' x",
            r#"{"Authorization": "Basic @"}"#,
            "Authorization: @",
            "X-Api-Key: @",
            "  password: @ # the old one",
            "password = @",
            "**Password:** `@`",
            r#"{"api_key":"@","next":1}"#,
            "'client_secret' => '@',",
            r#"config["token"] = "@""#,
            r#"const API_KEY: &str = "@";"#,
            "deploy --password=@ now",
            "deploy --api-key @",
            r#"["--token","@"]"#,
            "define('DB_PASSWORD', '@');",
            "- name: DB_PASSWORD\n  value: @",
            r#"{"name":"DB_PASSWORD","value":"@"}"#,
            "<password>@</password>",
            "ENV API_TOKEN @",
            "the password is @.",
            "GET /a?access_token=@&page=2",
            "Server=db;Password=@;Pooling=true",
            "Cookie: theme=dark; session=@",
            "Set-Cookie: id=@; Path=/; Max-Age=3600",
            "machine a.test login me password @",
            "curl -s -u me:@ x",
            "mysql -u root -p@ app",
            "send Bearer @ along",
        ];
        for value in ["MadeUp-Pw-0001a-77", "9f86d081884c7d659a2f", "q7Zr+Lm2/x9KpW4t=="] {
            for form in forms {
                assert_eq!(values_in(&form.replace('@', value)), [value], "{form}");
            }
        }
    }

    #[test]
    fn a_value_that_a_person_chose_is_found() {
        for (text, value) in [
            ("password: hunter2", "hunter2"),
            ("printf '_authToken=%s-Pw-0007g' x", "%s-Pw-0007g"),
            ("password: swordfish\n", "swordfish"),
            ("password: correct-horse-battery", "correct-horse-battery"),
            ("password: p&ss,w0rd!x", "p&ss,w0rd!x"),
            ("DB_PASSWORD=$2b$10$N9qo8uLOick", "$2b$10$N9qo8uLOick"),
            ("DB_PASSWORD=Tr0ub(4dor&3", "Tr0ub(4dor&3"),
            ("API_TOKEN=plain-words-here", "plain-words-here"),
            ("PASSPHRASE='correct horse battery'", "correct horse battery"),
            (r#"{"password": "it"s-Me-2024"}"#, "it\"s-Me-2024"),
            ("postgres://app:s3cr@t@localhost/app", "s3cr@t"),
            ("https://9f86d081884c7d659a2f@git.test/r", "9f86d081884c7d659a2f"),
            ("the password is made-up-Password-42", "made-up-Password-42"),
        ] {
            assert_eq!(values_in(text), [value], "{text}");
        }
    }

    #[test]
    fn source_code_and_prose_stay() {
        for text in [
            r#"password = request.form["password"]"#,
            "token: string",
            "printf 'API_TOKEN=%s' x; printf 'Authorization: Bearer %s-suffix' x",
            "password: Option<String>,",
            "secret: Uint8Array",
            "API_TOKEN=$TOKEN",
            r#"API_TOKEN="${TOKEN:-}" DB_PASSWORD=$(cat file) A_SECRET=`pass show`"#,
            "token: ${{ secrets.GITHUB_TOKEN }}",
            "max_tokens: 4096",
            "let token = lexer.next_token();",
            "connect(password=db_password, api_key=key2)",
            "self.password = password",
            "password = new_value",
            "SECRET_KEY = os.environ.get('SECRET_KEY')",
            "apiKey: process.env.API_KEY,",
            "if password == other_password1:",
            "Token::Identifier2",
            r#"ACCESS_TOKEN = "access_token""#,
            r#"{"password": "Enter your password"}"#,
            r#"{"text":"Password: "},{"type":"text2go"}"#,
            r#"token: "punctuation.definition.string""#,
            "Authorization: Bearer <token>",
            "Authorization: `Bearer ${token}`",
            r#"headers["Authorization"] = "Bearer " + token"#,
            "API_KEY=your-api-key-here",
            "PASSWORD_FILE=/run/secrets/db1 SSH_PRIVATE_KEY=~/.ssh/id_ed25519",
            "--- PASS: TestX509v3 (0.00s)",
            "the password is incorrect, and the token is base64-encoded",
            "--password PASSWORD  the password to use",
            "postgres://postgres:postgres@localhost and pg://app:${PW}@db",
            r#""prompt_cache_key":"9f86d081884c7d659a2f","signature":"9f86d081884c7d659a2f""#,
            "Cookie: theme=dark; lang=en-GB",
            "e.token=t.a1B,this.password=n||r(9)",
            "API_TOKEN=REDACTED1xx DB_PW=REDAC",
        ] {
            assert_eq!(values_in(text), [""; 0], "{text}");
        }
    }

    #[test]
    fn every_pattern_compiles() {
        assert!(NAME_END.is_some() && SEPARATOR.is_some() && PLACE_PATTERNS.len() == PLACES.len());
    }
}
