//! Matches a setting's key in all the spellings that files and variables give it.

/// A longer key is no tool's, and would make matching slow.
const MAX_KEY_LEN: usize = 512;

/// Matches `key` against `pattern`, in any letter case. Returns what `{}` took, if the pattern has it.
///
/// `*` is any text, and `{}` any but the empty one. `.` is one of `.`, `_` and `-`. So is `_`, but that
/// may also be missing, as in `npmAuthToken`.
pub fn capture<'a>(pattern: &str, key: &'a str) -> Option<Option<&'a str>> {
    if key.len() > MAX_KEY_LEN {
        return None;
    }
    let ends = || key.char_indices().map(|(index, _)| index).chain([key.len()]);
    if let Some(rest) = pattern.strip_prefix("{}") {
        let end = ends().skip(1).find(|end| capture(rest, &key[*end..]).is_some())?;
        return Some(Some(&key[..end]));
    }
    let mut rest = pattern.chars();
    let after_separator = key.strip_prefix(is_separator);
    match rest.next() {
        None => key.is_empty().then_some(None),
        Some('*') => ends().find_map(|end| capture(rest.as_str(), &key[end..])),
        Some('.') => capture(rest.as_str(), after_separator?),
        Some('_') => capture(rest.as_str(), after_separator.unwrap_or(key)),
        Some(wanted) => {
            capture(rest.as_str(), key.strip_prefix(|c: char| c.eq_ignore_ascii_case(&wanted))?)
        }
    }
}

/// Whether two names are the same to a tool that also reads them from variables: `my-corp` and `MY_CORP`.
pub fn is_same_name(a: &str, b: &str) -> bool {
    a.len() == b.len()
        && a.chars()
            .zip(b.chars())
            .all(|(a, b)| a.eq_ignore_ascii_case(&b) || is_separator(a) && is_separator(b))
}

/// Matches a name against a pattern that has at most one `*`.
pub fn matches_glob(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == name,
    }
}

fn is_separator(c: char) -> bool {
    matches!(c, '.' | '_' | '-')
}

#[test]
fn a_key_matches_as_a_file_or_a_variable_spells_it() {
    for (pattern, key, expected) in [
        ("index.{}.password", "INDEX_MY_CORP_PASSWORD", Some(Some("MY_CORP"))),
        ("npm_auth_token", "npmAuthToken", Some(None)),
        ("{}:_auth_token", "//höst:1/a.b/:_authToken", Some(Some("//höst:1/a.b/"))),
        ("{}.key", "monkey", None),
        ("{}_password", "password", None),
        ("*proxy", "https-proxy", Some(None)),
    ] {
        assert_eq!(capture(pattern, key), expected, "{key}");
    }
}
