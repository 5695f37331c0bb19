//! A text as a person reads it: without colour codes, and with JSON's escapes undone.
//!
//! A record has the same text raw, in JSON, and in JSON inside JSON. A row of backslashes counts as
//! one, so all of these give the same plain text, and nobody needs to know how deep the nesting is.

use std::borrow::Cow;
use std::ops::Range;

const ESCAPE: u8 = 0x1b;
const MAX_COLOUR_CODE_LEN: usize = 48;

/// A part of the source that is not its own plain text.
struct Sequence {
    span: Range<usize>,
    /// The character that it stands for. A colour code stands for none.
    meaning: Option<char>,
}

pub fn plain_text(source: &[u8]) -> Cow<'_, [u8]> {
    let mut plain = Vec::new();
    let mut copied = 0;
    while let Some(Sequence { span, meaning }) = next_sequence(source, copied) {
        plain.extend_from_slice(&source[copied..span.start]);
        if let Some(character) = meaning {
            plain.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
        copied = span.end;
    }
    if copied == 0 {
        return source.into();
    }
    plain.extend_from_slice(&source[copied..]);
    plain.into()
}

/// Makes `source` spell `changed`, which is its plain text with some characters replaced by others
/// of the same length. Colour codes stay, and so do escapes of one letter, such as `\n`.
pub fn write_back(source: &mut [u8], mut changed: &[u8]) {
    let mut written = 0;
    while let Some(Sequence { span, meaning }) = next_sequence(source, written) {
        let (literal, rest) = changed.split_at(span.start - written);
        source[written..span.start].copy_from_slice(literal);
        let (character, rest) = rest.split_at(meaning.map_or(0, char::len_utf8));
        if let Some(new) = str::from_utf8(character).ok().and_then(|text| text.chars().next())
            && Some(new) != meaning
        {
            respell_unicode_escape(&mut source[span.clone()], new);
        }
        changed = rest;
        written = span.end;
    }
    source[written..].copy_from_slice(changed);
}

fn respell_unicode_escape(escape: &mut [u8], character: char) {
    let digit_groups = escape.split_mut(|byte| *byte == b'u').skip(1);
    for (digits, unit) in digit_groups.zip(character.encode_utf16(&mut [0; 2])) {
        digits[..4].copy_from_slice(format!("{unit:04x}").as_bytes());
    }
}

fn next_sequence(source: &[u8], mut from: usize) -> Option<Sequence> {
    loop {
        let start = from + memchr::memchr2(b'\\', ESCAPE, &source[from..])?;
        let (character, len) = match source[start] {
            ESCAPE => (char::from(ESCAPE), 1),
            _ => unescape(&source[start..]),
        };
        let end = start + len;
        if character == char::from(ESCAPE)
            && let Some(code_len) = colour_code_len(&source[end..])
        {
            return Some(Sequence { span: start..end + code_len, meaning: None });
        }
        if len > 1 {
            return Some(Sequence { span: start..end, meaning: Some(character) });
        }
        from = end;
    }
}

/// The character that the backslashes at the start of `text` spell, and the spelling's length.
fn unescape(text: &[u8]) -> (char, usize) {
    let backslashes = count_backslashes(text);
    let character = match text.get(backslashes) {
        Some(b'n') => '\n',
        Some(b'r') => '\r',
        Some(b't') => '\t',
        Some(b'b') => '\x08',
        Some(b'f') => '\x0c',
        Some(b'"') => '"',
        Some(b'/') => '/',
        Some(b'u') => return unicode_escape(text).unwrap_or(('\\', backslashes)),
        _ => return ('\\', backslashes),
    };
    (character, backslashes + 1)
}

fn count_backslashes(text: &[u8]) -> usize {
    text.iter().take_while(|byte| **byte == b'\\').count()
}

/// Reads `\uXXXX`, or a pair of them that spells one character.
fn unicode_escape(text: &[u8]) -> Option<(char, usize)> {
    let (first, first_len) = utf16_unit(text)?;
    if let Some(character) = char::from_u32(first.into()) {
        return Some((character, first_len));
    }
    let (second, second_len) = utf16_unit(&text[first_len..])?;
    Some((char::decode_utf16([first, second]).next()?.ok()?, first_len + second_len))
}

fn utf16_unit(text: &[u8]) -> Option<(u16, usize)> {
    let backslashes = count_backslashes(text);
    let digits = text[backslashes..].strip_prefix(b"u")?.get(..4)?;
    if backslashes == 0 || !digits.iter().all(u8::is_ascii_hexdigit) {
        return None;
    }
    Some((u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?, backslashes + 5))
}

/// The length of what follows an escape character, if that sets a colour or a character set, clears
/// the line's end, or marks a paste. Codes that move the cursor do part two words, so they stay.
fn colour_code_len(text: &[u8]) -> Option<usize> {
    if text.starts_with(b"(B") {
        return Some(2);
    }
    let parameters = text.strip_prefix(b"[")?.iter().take(MAX_COLOUR_CODE_LEN);
    let len = 1 + parameters.take_while(|byte| matches!(byte, b'0'..=b';')).count();
    matches!(text.get(len)?, b'm' | b'K' | b'~').then_some(len + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_one_plain_text_and_is_written_back_as_it_was() {
        for (source, expected) in [
            ("a\x1b[01;31m\x1b[Kb\x1b[m\x1b(Bc", "abc"),
            (r"a\u001b[1mb\\u001B[0mc", "abc"),
            ("\x1b[200~pasted\x1b[201~", "pasted"),
            ("a\x1b[2;1Hb\x1b", "a\x1b[2;1Hb\x1b"),
            (r#"a\nb\\nc\\\"d\/"#, "a\nb\nc\"d/"),
            (r"a\x \\x \\\\x \", r"a\x \x \x \"),
            (r"\u00f6\\u003c\ud83d\ude00", "ö<😀"),
            (r"\u12 \ud83d \u+123", r"\u12 \ud83d \u+123"),
        ] {
            let plain = plain_text(source.as_bytes());
            assert_eq!(str::from_utf8(&plain).unwrap(), expected);
            let mut rewritten = source.as_bytes().to_vec();
            write_back(&mut rewritten, &plain);
            assert_eq!(rewritten, source.as_bytes());
        }
    }

    #[test]
    fn a_change_reaches_between_colour_codes_and_into_escapes() {
        let mut source = br"a\u001b[1mb\n\\u003c\ud83d\ude00".to_vec();
        write_back(&mut source, "xy\nz🞩".as_bytes());
        assert_eq!(source, br"x\u001b[1my\n\\u007a\ud83d\udfa9");
    }
}
