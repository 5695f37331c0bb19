//! The text that is looked for, in any letter case.

use memchr::memmem::Finder;
use runpen_host::Error;

pub struct Query {
    /// Finds the folded text.
    finder: Finder<'static>,
}

impl Query {
    /// `text` is taken literally, and must be on one line.
    pub fn new(text: &str) -> Result<Self, Error> {
        let text = text.trim_start_matches('\u{feff}').trim_matches(['\r', '\n']);
        if text.trim().is_empty() {
            return Err(Error::usage("the text to look for is empty")
                .hint("to see the runs: `runpen list`"));
        }
        if text.contains(['\r', '\n']) {
            return Err(
                Error::usage("the text to look for has several lines").hint("look for one of them")
            );
        }
        Ok(Self { finder: Finder::new(&folded(text.as_bytes())).into_owned() })
    }

    pub(crate) fn finder(&self) -> &Finder<'static> {
        &self.finder
    }

    /// Folds as much of `text` as this query could match.
    pub(crate) fn fold(&self, text: &[u8]) -> Vec<u8> {
        if self.finder.needle().is_ascii() { text.to_ascii_lowercase() } else { folded(text) }
    }
}

/// `text` in lower case, with every character at its own offset. So the few letters stay as they are
/// whose lower case has another length.
pub(crate) fn folded(text: &[u8]) -> Vec<u8> {
    let mut lower = text.to_ascii_lowercase();
    if text.is_ascii() {
        return lower;
    }
    let characters = str::from_utf8(text).unwrap_or_default().char_indices();
    for (offset, c) in characters.filter(|(_, c)| !c.is_ascii()) {
        // Going through the upper case joins letters such as the two small sigmas.
        let simple = only(c.to_uppercase()).and_then(|upper| only(upper.to_lowercase()));
        if let Some(simple) = simple.filter(|simple| simple.len_utf8() == c.len_utf8()) {
            simple.encode_utf8(&mut lower[offset..]);
        }
    }
    lower
}

fn only(mut characters: impl ExactSizeIterator<Item = char>) -> Option<char> {
    if characters.len() == 1 { characters.next() } else { None }
}
