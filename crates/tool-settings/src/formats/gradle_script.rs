//! Gradle's init scripts. They are code, so only their quoted texts can be judged, each by the word
//! before it. A script that would lose one is left out whole.

use super::editor::Editor;
use crate::secret_names::sounds_secret;
use crate::urls::urls_in;

/// A quoted text after one of these only says where a value is to be found.
const LOOKUPS: [&str; 8] = [
    "getenv",
    "env",
    "findProperty",
    "property",
    "getProperty",
    "hasProperty",
    "gradleProperty",
    "environmentVariable",
];
/// The id of a password whose host cannot be told.
const DEFAULT_NAME: &str = "script";

/// A quoted text, with the code before it.
struct Literal<'a> {
    code: String,
    quote: &'a str,
    text: &'a str,
}

impl Literal<'_> {
    /// The last word of the code, as in `password = ` or `url(`.
    fn label(&self) -> &str {
        let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
        self.code
            .trim_end_matches(|c| !is_in_word(c))
            .rsplit(|c| !is_in_word(c))
            .next()
            .unwrap_or_default()
    }
}

pub fn rewrite(text: &str, editor: &mut dyn Editor) -> Result<String, String> {
    let (literals, end) = literals_in(text);
    let mut origins: Vec<_> = literals
        .iter()
        .flat_map(|literal| urls_in(literal.text))
        .filter_map(|url| url.origin())
        .collect();
    origins.dedup();
    // Which password is for which of several hosts cannot be told without running the script.
    let only_origin = (origins.len() == 1).then(|| origins[0].to_string());
    let sets_password_by_code = literals
        .iter()
        .map(|literal| &literal.code)
        .chain([&end])
        .any(|code| has_indirect_password(code));

    let mut copy = String::new();
    for literal in &literals {
        let label = literal.label();
        let is_lookup = LOOKUPS.contains(&label) || literal.code.ends_with('[');
        // A repository's name, or a property's, is the id of a token in `gradle.properties`.
        if let Some(origin) = only_origin.as_ref().filter(|_| is_lookup || label == "name") {
            let id = literal.text.trim_end_matches("Password").trim_end_matches("Token");
            editor.edit(&format!("repository.{id}"), origin);
        }
        let key = if literal.text.contains("://") {
            "repository".into()
        } else if is_lookup || literal.quote.starts_with('"') && literal.text.starts_with('$') {
            "text".into()
        } else if label.eq_ignore_ascii_case("password")
            || label == "setPassword"
            || label == "value"
        {
            format!("{}.password", only_origin.as_deref().unwrap_or(DEFAULT_NAME))
        } else if sets_password_by_code && !["name", "username"].contains(&label) {
            // Any text may be the one that the code takes for its password.
            "secret".into()
        } else {
            label.into()
        };
        let Some(edited) = editor.edit(&key, literal.text) else {
            return Err("it may hold a secret; move that to `gradle.properties`".into());
        };
        copy.extend([&literal.code, literal.quote, &edited, literal.quote]);
    }
    Ok(copy + &end)
}

/// Whether `code` sets a password to one of the script's own variables, as in `password = mine`.
fn has_indirect_password(code: &str) -> bool {
    code.split(['\n', ';', '{', '}']).any(|statement| {
        let words: Vec<_> = statement.split([' ', '\t', '=']).filter(|word| !word.is_empty()).collect();
        matches!(words[..], ["password", value] if !sounds_secret(value) && value.chars().all(char::is_alphanumeric))
    })
}

/// The quoted texts of a script, and the code after the last. Comments are dropped.
fn literals_in(mut rest: &str) -> (Vec<Literal<'_>>, String) {
    let mut literals = Vec::new();
    let mut code = String::new();
    while let Some(c) = rest.chars().next() {
        if rest.starts_with("//") {
            rest = &rest[rest.find('\n').unwrap_or(rest.len())..];
        } else if rest.starts_with("/*") {
            rest = rest.split_once("*/").map_or("", |(_, after)| after);
        } else if let Some(quote) =
            ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| rest.starts_with(quote))
        {
            let inner = &rest[quote.len()..];
            let is_escaped =
                |index: usize| (index - inner[..index].trim_end_matches('\\').len()) % 2 == 1;
            let len = inner
                .match_indices(quote)
                .map(|(index, _)| index)
                .find(|index| !is_escaped(*index));
            let (text, after) = inner.split_at(len.unwrap_or(inner.len()));
            literals.push(Literal { code: std::mem::take(&mut code), quote, text });
            rest = after.strip_prefix(quote).unwrap_or(after);
        } else {
            code.push(c);
            rest = &rest[c.len_utf8()..];
        }
    }
    (literals, code)
}
