//! Turns recorded text into the data from which the page draws it. None of that is HTML.

pub mod authors;
pub mod diff;
pub mod markdown;
pub mod terminal;

/// The length by which JavaScript counts.
fn utf16_len(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.encode_utf16().count() }
}
