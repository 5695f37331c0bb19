//! How a message is put on a stream: a little-endian `u32` length, then postcard.

use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

const HEADER_LEN: usize = 4;
/// Above the kernel's limit for a program's arguments and environment.
const MAX_MESSAGE_LEN: usize = 8 << 20;

fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = postcard::to_extend(message, vec![0; HEADER_LEN]).map_err(io::Error::other)?;
    let len = (bytes.len() - HEADER_LEN) as u32;
    bytes[..HEADER_LEN].copy_from_slice(&len.to_le_bytes());
    Ok(bytes)
}

/// A buffer for the message that `header` announces.
fn buffer_for(header: [u8; HEADER_LEN]) -> io::Result<Vec<u8>> {
    match u32::from_le_bytes(header) as usize {
        len @ ..=MAX_MESSAGE_LEN => Ok(vec![0; len]),
        _ => Err(io::Error::other("a message on the channel is too long")),
    }
}

/// Writes one message.
pub async fn send(to: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    to.write_all(&encode(message)?).await
}

/// Reads one message, and no byte past it. Not safe to cancel: half a message would be lost.
pub async fn receive<T: DeserializeOwned>(from: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let mut header = [0; HEADER_LEN];
    from.read_exact(&mut header).await?;
    let mut bytes = buffer_for(header)?;
    from.read_exact(&mut bytes).await?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

/// Like [`send`], for the roles that start no async runtime.
pub fn send_blocking(to: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    to.write_all(&encode(message)?)
}

/// Like [`receive`], for the roles that start no async runtime.
pub fn receive_blocking<T: DeserializeOwned>(from: &mut impl Read) -> io::Result<T> {
    let mut header = [0; HEADER_LEN];
    from.read_exact(&mut header)?;
    let mut bytes = buffer_for(header)?;
    from.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Exit, FromHelper, FromShim};

    /// Reads one message with both readers, which must agree. Also returns the unread bytes.
    async fn read_one<T: DeserializeOwned>(wire: &[u8]) -> (io::Result<T>, &[u8]) {
        let mut blocking_rest = wire;
        let blocking = receive_blocking::<T>(&mut blocking_rest);
        let mut rest = wire;
        let message = receive::<T>(&mut rest).await;
        let error_kind = |result: &io::Result<T>| result.as_ref().err().map(io::Error::kind);
        assert_eq!(error_kind(&blocking), error_kind(&message));
        assert_eq!(blocking_rest, rest);
        (message, rest)
    }

    fn framed(body: &[u8]) -> Vec<u8> {
        [&(body.len() as u32).to_le_bytes(), body].concat()
    }

    #[tokio::test]
    async fn a_message_is_its_length_and_then_postcard() {
        let cases: [(FromHelper, &[u8]); 5] = [
            (FromHelper::Started, &[1, 0, 0, 0, 0]),
            (FromHelper::Failed("no".into()), &[4, 0, 0, 0, 1, 2, b'n', b'o']),
            (FromHelper::Stopped, &[1, 0, 0, 0, 2]),
            (FromHelper::Exited(Exit::Signal(9)), &[3, 0, 0, 0, 3, 1, 18]),
            (FromHelper::CannotListen("no".into()), &[4, 0, 0, 0, 4, 2, b'n', b'o']),
        ];
        for (message, expected) in cases {
            let mut wire = Vec::new();
            send(&mut wire, &message).await.unwrap();
            send_blocking(&mut wire, &message).unwrap();
            assert_eq!(wire, expected.repeat(2), "{message:?}");
        }
    }

    #[tokio::test]
    async fn messages_arrive_whole_and_in_order_through_a_narrow_pipe() {
        let mut random = fastrand::Rng::with_seed(1);
        let messages: Vec<Vec<u8>> =
            (0..50).map(|_| (0..random.usize(..300)).map(|_| random.u8(..)).collect()).collect();
        let (mut writer, mut reader) = tokio::io::duplex(3);
        let sending = async {
            for message in &messages {
                send(&mut writer, message).await.unwrap();
            }
        };
        let receiving = async {
            for message in &messages {
                assert_eq!(&receive::<Vec<u8>>(&mut reader).await.unwrap(), message);
            }
        };
        tokio::join!(sending, receiving);
    }

    #[tokio::test]
    async fn the_bytes_after_a_message_are_left_for_the_connection() {
        let wire = [encode(&"first").unwrap(), b"GET /".into()].concat();
        let (message, rest) = read_one::<String>(&wire).await;
        assert_eq!(message.unwrap(), "first");
        assert_eq!(rest, b"GET /");
    }

    #[tokio::test]
    async fn a_message_that_is_cut_anywhere_is_an_early_end() {
        let wire = encode(&FromHelper::Failed("no such file".into())).unwrap();
        for len in 0..wire.len() {
            let (message, _) = read_one::<FromHelper>(&wire[..len]).await;
            assert_eq!(message.unwrap_err().kind(), io::ErrorKind::UnexpectedEof, "{len} bytes");
        }
    }

    #[tokio::test]
    async fn a_message_over_the_limit_is_refused_by_its_header() {
        assert!(read_one::<u8>(&framed(&vec![0; MAX_MESSAGE_LEN])).await.0.is_ok());
        for len in [MAX_MESSAGE_LEN as u32 + 1, u32::MAX] {
            let wire = [&len.to_le_bytes(), &b"body"[..]].concat();
            let (message, rest) = read_one::<u8>(&wire).await;
            assert_eq!(message.unwrap_err().to_string(), "a message on the channel is too long");
            assert_eq!(rest, b"body");
        }
    }

    #[tokio::test]
    async fn a_body_that_is_no_message_is_an_error() {
        let cases: [(&str, &[u8]); 4] = [
            ("an empty body", &[]),
            ("an unknown variant", &[99]),
            ("text that is longer than the body", &[1, 0xff, 0xff, 0xff, 0xff, 0x0f]),
            ("text that is not UTF-8", &[1, 1, 0xff]),
        ];
        for (case, body) in cases {
            assert!(read_one::<FromHelper>(&framed(body)).await.0.is_err(), "{case}");
        }
    }

    #[tokio::test]
    async fn a_random_body_is_consumed_whole_and_causes_no_panic() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            // Small bytes are valid tags and lengths, and so reach deeper into the parser.
            let body: Vec<u8> = (0..random.usize(..40)).map(|_| random.u8(..8)).collect();
            assert!(read_one::<FromShim>(&framed(&body)).await.1.is_empty());
        }
    }
}
