//! Decompresses HTTP bodies, by their `content-encoding`.

use std::io::{self, Read};

/// What [`decode`] could make of a body.
#[derive(Debug, PartialEq, Eq)]
pub enum Decoded {
    Whole(Vec<u8>),
    /// The body ended early, is damaged after these bytes, or passed the limit.
    Partial(Vec<u8>),
    /// The encoding is unknown, or the body is not in it.
    Unreadable,
}

/// Removes the `content-encoding` named by `encoding`, yielding at most `limit` bytes.
pub fn decode(encoding: &str, body: &[u8], limit: usize) -> Decoded {
    let mut reader: Box<dyn Read + '_> = Box::new(body);
    for name in encoding.rsplit(',') {
        reader = match name.trim().to_ascii_lowercase().as_str() {
            "" | "identity" => reader,
            "gzip" | "x-gzip" => Box::new(flate2::read::MultiGzDecoder::new(reader)),
            "deflate" => Box::new(flate2::read::ZlibDecoder::new(reader)),
            "br" => Box::new(brotli_decompressor::Decompressor::new(reader, 16 << 10)),
            "zstd" => match zstd::Decoder::new(reader) {
                Ok(decoder) => Box::new(decoder),
                Err(_) => return Decoded::Unreadable,
            },
            _ => return Decoded::Unreadable,
        };
    }
    let mut plain = Vec::new();
    let read: io::Result<_> = reader.take(limit as u64 + 1).read_to_end(&mut plain);
    match read {
        Ok(len) if len <= limit => Decoded::Whole(plain),
        Err(_) if body.is_empty() => Decoded::Whole(plain),
        Err(_) if plain.is_empty() => Decoded::Unreadable,
        _ => {
            plain.truncate(limit);
            Decoded::Partial(plain)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn each_encoding_is_removed() {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(b"hello").unwrap();
        let mut deflate = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        deflate.write_all(b"hello").unwrap();
        for (name, body) in [
            ("GZIP", gzip.finish().unwrap()),
            ("deflate", deflate.finish().unwrap()),
            ("zstd", zstd::encode_all(&b"hello"[..], 1).unwrap()),
            ("br", b"\x0b\x02\x80hello\x03".to_vec()),
            ("", b"hello".to_vec()),
        ] {
            assert_eq!(decode(name, &body, 100), Decoded::Whole(b"hello".to_vec()), "{name}");
        }
    }

    #[test]
    fn a_cut_stream_gives_what_arrived() {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(b"data: 1\n\n").unwrap();
        gzip.flush().unwrap();
        assert_eq!(decode("gzip", gzip.get_ref(), 100), Decoded::Partial(b"data: 1\n\n".to_vec()));
    }

    #[test]
    fn expansion_is_bounded_and_rubbish_is_told() {
        let large = zstd::encode_all(&vec![0; 1 << 20][..], 1).unwrap();
        assert_eq!(decode("zstd", &large, 10), Decoded::Partial(vec![0; 10]));
        assert_eq!(decode("gzip", b"this is plain text", 100), Decoded::Unreadable);
        assert_eq!(decode("rot13", b"uryyb", 100), Decoded::Unreadable);
    }
}
