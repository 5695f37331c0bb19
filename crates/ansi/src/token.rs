//! Splits output into text, control characters and escape sequences.

pub const ESC: char = '\x1b';
const BEL: char = '\x07';

pub enum Token<'a> {
    Text(&'a str),
    LineFeed,
    CarriageReturn,
    Backspace,
    /// A control sequence, such as `ESC [ 1 ; 31 m`: its parameters, and its last character.
    Sequence(&'a str, char),
    /// What changes no text, such as a bell, a window's title or the target of a link.
    Ignored,
}

pub fn tokens(mut rest: &str) -> impl Iterator<Item = Token<'_>> {
    std::iter::from_fn(move || {
        let (token, len) = match rest.chars().next()? {
            '\n' => (Token::LineFeed, 1),
            '\r' => (Token::CarriageReturn, 1),
            '\x08' => (Token::Backspace, 1),
            BEL => (Token::Ignored, 1),
            ESC => escape(rest),
            _ => {
                let len = rest.find(['\n', '\r', '\x08', BEL, ESC]).unwrap_or(rest.len());
                (Token::Text(&rest[..len]), len)
            }
        };
        rest = &rest[len..];
        Some(token)
    })
}

/// The sequence that `text` starts with, and its length. Of one that does not end on its line, only the
/// `ESC` is taken, so that it hides nothing.
fn escape(text: &str) -> (Token<'_>, usize) {
    let bytes = text.as_bytes();
    let end_of = |start: usize, last_inner_byte: u8| {
        let inner =
            bytes[start..].iter().take_while(|byte| (b' '..=last_inner_byte).contains(byte));
        let end = start + inner.count();
        bytes.get(end).is_some_and(u8::is_ascii_graphic).then_some(end)
    };
    let whole = match bytes.get(1) {
        Some(b'[') => {
            end_of(2, b'?').map(|end| (Token::Sequence(&text[2..end], bytes[end].into()), end + 1))
        }
        // A string ends with a bell, or with `ESC \`, which is then a sequence of its own.
        Some(b']' | b'P' | b'X' | b'^' | b'_') => {
            let end = text[2..].find([BEL, ESC, '\n']).map(|len| 2 + len);
            end.filter(|end| bytes[*end] != b'\n').map(|end| (Token::Ignored, end))
        }
        _ => end_of(1, b'/').map(|end| (Token::Ignored, end + 1)),
    };
    whole.unwrap_or((Token::Text(&text[..1]), 1))
}
