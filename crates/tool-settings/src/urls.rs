//! Finds the URLs in a setting's value, and the parts of each that may be secret.

use std::ops::Range;

use runpen_proxy::Origin;
use runpen_secrets::looks_generated;

use crate::secret_names::sounds_secret;

/// What stands in a URL for a part that is left out.
pub(crate) const LEFT_OUT: &str = "left-out-by-runpen";
/// A shorter part of a path is taken for a name.
const MIN_TOKEN_LEN: usize = 16;

pub struct Url<'a> {
    /// Where the URL is in the value.
    pub span: Range<usize>,
    /// With its `://`, and with a prefix such as cargo's `sparse+`.
    pub scheme: &'a str,
    pub user: Option<&'a str>,
    pub password: Option<&'a str>,
    pub authority: &'a str,
    /// The path and the query.
    pub rest: &'a str,
}

/// The URLs in `value`, which has spaces, commas or bars between them.
pub fn urls_in(value: &str) -> Vec<Url<'_>> {
    let is_in_scheme = |c: char| c.is_ascii_alphanumeric() || c == '+';
    let starts = value
        .match_indices("://")
        .map(|(index, _)| value[..index].trim_end_matches(is_in_scheme).len());
    let starts: Vec<_> = starts.collect();
    let mut urls = Vec::new();
    for (number, &start) in starts.iter().enumerate() {
        let text = &value[start..starts.get(number + 1).copied().unwrap_or(value.len())];
        let text = text.split(char::is_whitespace).next().unwrap_or_default();
        // A password may have any of the characters that end a URL.
        let after_account = text.rfind('@').unwrap_or(0);
        let len = text[after_account..]
            .find([',', '|', '"', '\''])
            .map_or(text.len(), |end| after_account + end);
        urls.extend(Url::parse(&text[..len], start));
    }
    urls
}

impl<'a> Url<'a> {
    fn parse(text: &'a str, start: usize) -> Option<Self> {
        let (scheme, after_scheme) = text.split_at(text.find("://")? + 3);
        let (before_path, _) = after_scheme.split_once('/').unwrap_or((after_scheme, ""));
        let (account, after_account) = match before_path.rfind('@') {
            Some(at) => (Some(&after_scheme[..at]), &after_scheme[at + 1..]),
            None => (None, after_scheme),
        };
        let (authority, rest) =
            after_account.split_at(after_account.find(['/', '?']).unwrap_or(after_account.len()));
        let user = account.and_then(|account| account.split(':').next());
        let password = account.and_then(|account| Some(account.split_once(':')?.1));
        Some(Self { span: start..start + text.len(), scheme, user, password, authority, rest })
    }

    /// `None` unless this is a URL of HTTP's.
    pub fn origin(&self) -> Option<Origin> {
        let scheme = self.scheme.rsplit('+').next()?.to_ascii_lowercase();
        Origin::of_url(&format!("{scheme}{}", self.authority)).filter(|_| !self.is_garbled())
    }

    pub fn has_account(&self) -> bool {
        self.password.is_some_and(|password| !password.is_empty())
            || self.user.is_some_and(looks_generated)
    }

    /// A password with a slash in it makes a URL read as another.
    pub fn is_garbled(&self) -> bool {
        let has_stray_at = self.rest.replace("/@", "").contains('@');
        has_stray_at && (self.user.is_some() || self.authority.contains(':'))
    }

    pub fn has_token_in_path(&self) -> bool {
        self.rest_without_tokens() != self.rest
    }

    pub fn may_hold_secret(&self) -> bool {
        self.has_account() || self.is_garbled() || self.has_token_in_path()
    }

    /// The path and the query, with a fixed text for each part that may be a token.
    pub fn rest_without_tokens(&self) -> String {
        let mut kept = String::new();
        let mut label = "";
        for piece in self.rest.split_inclusive(['/', '?', '&', '=']) {
            let part = piece.trim_end_matches(['/', '?', '&', '=']);
            let is_labelled = sounds_secret(label);
            let is_parameter = kept.ends_with('=');
            // Some registries have a UUID for the name of a feed.
            let is_token = part.len() >= MIN_TOKEN_LEN
                && looks_generated(part)
                && (is_labelled || !is_uuid(part));
            let is_secret = is_token || is_parameter && is_labelled && !part.is_empty();
            kept.extend([if is_secret { LEFT_OUT } else { part }, &piece[part.len()..]]);
            label = part;
        }
        kept
    }

    /// A URL in the place of one that cannot be read. It keeps a tool from turning to a public registry.
    pub fn dead_end() -> String {
        format!("https://{LEFT_OUT}.invalid/")
    }
}

fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}
