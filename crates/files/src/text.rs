/// The text of a file as editors save it: UTF-8 with or without a byte-order mark, or UTF-16 with
/// one, and with any kind of line end. `None` for another encoding.
pub fn decode_text(bytes: &[u8]) -> Option<String> {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes)?,
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok()?,
    };
    Some(text.replace("\r\n", "\n").replace('\r', "\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_reads_alike() {
        for saved in [
            &b"a\n\xc3\xa4\n"[..],
            b"\xef\xbb\xbfa\r\n\xc3\xa4\r\n",
            b"\xff\xfea\0\r\0\xe4\0\n\0",
            b"\xfe\xff\0a\0\n\0\xe4\0\n",
        ] {
            assert_eq!(decode_text(saved).as_deref(), Some("a\nä\n"));
        }
        assert_eq!(decode_text(b"a\n\xe4\n"), None);
    }
}
