//! Tells text and keystrokes from the escape sequences around them.

use std::collections::BTreeSet;

pub const ESC: u8 = 0x1b;
const BEL: u8 = 7;
const MIN_WORD_LEN: usize = 4;

/// Splits `bytes` into each whole escape sequence, and each byte between them.
pub fn tokens(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = match bytes {
            [ESC, b'[', rest @ ..] => {
                rest.iter().position(|byte| (0x40..0x7f).contains(byte)).map(|at| at + 3)
            }
            [ESC, b']' | b'P' | b'_', rest @ ..] => rest
                .iter()
                .position(|byte| [BEL, ESC].contains(byte))
                .map(|at| at + 3 + usize::from(rest[at] == ESC)),
            _ => None,
        };
        bytes.split_off(..len.unwrap_or(1).min(bytes.len().max(1)))
    })
}

/// What a person typed, without what their terminal answered by itself.
pub fn keystrokes_in(input: &[u8]) -> Vec<u8> {
    tokens(input).filter(|token| !is_from_terminal(token)).flatten().copied().collect()
}

fn is_from_terminal(token: &[u8]) -> bool {
    match token {
        // A string, such as a colour or the terminal's name.
        [ESC, b']' | b'P' | b'_', ..] => true,
        // A report of the terminal's features or modes.
        [ESC, b'[', b'?' | b'>', ..] => true,
        // The focus has come or gone.
        [ESC, b'[', b'I' | b'O'] => true,
        // A report of the cursor's position, a status, a size or a mode.
        [ESC, b'[', _, .., b'R' | b'n' | b't' | b'y'] => true,
        // The mouse has moved, with no button down.
        _ => token.starts_with(b"\x1b[<35;"),
    }
}

/// The longer words that `output` shows on a screen.
pub fn words_in(output: &[u8]) -> BTreeSet<String> {
    let letter_or_space = |token: &[u8]| match token {
        [byte] if byte.is_ascii_alphabetic() => char::from(*byte),
        _ => ' ',
    };
    let text: String = tokens(output).map(letter_or_space).collect();
    text.split(' ').filter(|word| word.len() >= MIN_WORD_LEN).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminals_replies_go_and_keys_stay() {
        let replies = "\x1b[?62;22c\x1b[24;1R\x1b]11;rgb:0/0/0\x07\x1bP>|kitty\x1b\\\x1b[?1u\x1b[?2026;2$y\x1b[I\x1b[4;600;800t";
        for keystrokes in
            ["a\r", "\x1b", "\x1b[A\x1b[3~\x1b[13;2u", "\x1b[200~two\nlines\x1b[201~", "\x1b[", "é"]
        {
            assert_eq!(
                keystrokes_in(format!("{replies}{keystrokes}").as_bytes()),
                keystrokes.as_bytes()
            );
        }
        assert_eq!(
            Vec::from_iter(words_in(b"\x1b[1mType\x1b[2;1Hyour a\x1b]0;title\x07")),
            ["Type", "your"]
        );
    }
}
