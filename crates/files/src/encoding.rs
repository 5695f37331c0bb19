//! Decodes text files in the encodings that editors save.

/// Decodes UTF-8 with or without a byte-order mark, or UTF-16 with one, and turns every kind of line
/// end into `\n`. Returns `None` for any other encoding.
pub fn decode_text(bytes: &[u8]) -> Option<String> {
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => decode_utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => decode_utf16(rest, u16::from_be_bytes)?,
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok()?,
    };
    Some(text.replace("\r\n", "\n").replace('\r', "\n"))
}

fn decode_utf16(bytes: &[u8], read_unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, _) = bytes.as_chunks();
    let units: Vec<u16> = pairs.iter().copied().map(read_unit).collect();
    String::from_utf16(&units).ok()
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
