//! Tells text and keys from the escape sequences around them.

use std::collections::BTreeSet;

pub const ESC: u8 = 0x1b;
const MIN_WORD_LEN: usize = 4;

/// Each whole escape sequence, and each byte between them.
pub fn parts(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = match bytes {
            [ESC, b'[', rest @ ..] => {
                rest.iter().position(|byte| (0x40..0x7f).contains(byte)).map(|at| at + 3)
            }
            [ESC, b']' | b'P' | b'_', rest @ ..] => rest
                .iter()
                .position(|byte| [7, ESC].contains(byte))
                .map(|at| at + 3 + usize::from(rest[at] == ESC)),
            _ => None,
        };
        bytes.split_off(..len.unwrap_or(1).min(bytes.len().max(1)))
    })
}

/// What a person typed, without what their terminal answered by itself.
pub fn keys_in(input: &[u8]) -> Vec<u8> {
    let is_reply = |part: &&[u8]| {
        matches!(part, [ESC, b']' | b'P' | b'_', ..] | [ESC, b'[', b'?' | b'>', ..] | [ESC, b'[', b'I' | b'O'] | [ESC, b'[', _, .., b'R' | b'n' | b't' | b'y'])
            // The mouse has moved, with no button down.
            || part.starts_with(b"\x1b[<35;")
    };
    parts(input).filter(|part| !is_reply(part)).flatten().copied().collect()
}

pub fn words_in(output: &[u8]) -> BTreeSet<String> {
    let letter = |part: &[u8]| {
        if let [byte] = part
            && byte.is_ascii_alphabetic()
        {
            char::from(*byte)
        } else {
            ' '
        }
    };
    let text: String = parts(output).map(letter).collect();
    text.split(' ').filter(|word| word.len() >= MIN_WORD_LEN).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminals_replies_go_and_keys_stay() {
        let replies = "\x1b[?62;22c\x1b[24;1R\x1b]11;rgb:0/0/0\x07\x1bP>|kitty\x1b\\\x1b[?1u\x1b[?2026;2$y\x1b[I\x1b[4;600;800t";
        for keys in
            ["a\r", "\x1b", "\x1b[A\x1b[3~\x1b[13;2u", "\x1b[200~two\nlines\x1b[201~", "\x1b[", "é"]
        {
            assert_eq!(keys_in(format!("{replies}{keys}").as_bytes()), keys.as_bytes());
        }
        assert_eq!(
            Vec::from_iter(words_in(b"\x1b[1mType\x1b[2;1Hyour a\x1b]0;title\x07")),
            ["Type", "your"]
        );
    }
}
