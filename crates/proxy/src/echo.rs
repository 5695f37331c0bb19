//! Takes a tied secret out of its host's responses, so that the box cannot learn it by an echo.

use std::borrow::Cow;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use bytes::Bytes;
use http::{HeaderValue, Response, header};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Frame};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use runpen_dialect::encoding::{Decoded, decode};
use runpen_secrets::{Masker, Secret};

use crate::body::{Body, Error, full, read_whole};

/// A body up to this length is read whole, so that its length can be corrected.
const MAX_SHORT_LEN: u64 = 1 << 20;
/// The limit on a compressed body, before and after it is unpacked.
const MAX_COMPRESSED_LEN: usize = 512 << 20;
/// What is escaped in a part of a URL.
const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The spellings of the secrets that one host may know, each with what the box gets for it.
#[derive(Default)]
pub(crate) struct EchoFilter(Vec<(Secret, String)>);

impl EchoFilter {
    /// Adds `secret` as it is, and as JSON, a URL and base64 spell it.
    pub fn add(&mut self, secret: &Secret, placeholder: &str) {
        let text = secret.expose();
        let mut spellings = vec![
            text.to_owned(),
            text.replace('/', "\\/"),
            utf8_percent_encode(text, IN_URL).to_string(),
        ];
        // In base64 the spelling depends on the length of what comes before, such as a user's name.
        // The characters at either end depend on the neighbours too.
        for skipped in 0..3 {
            let rest = text.as_bytes().get(skipped..).unwrap_or_default();
            spellings.push(STANDARD_NO_PAD.encode(&rest[..rest.len() / 3 * 3]));
        }
        self.0.extend(
            spellings.into_iter().map(|spelling| (Secret::new(spelling), placeholder.into())),
        );
    }

    pub fn add_exact(&mut self, real: Secret, shown: String) {
        self.0.insert(0, (real, shown));
    }

    fn masker(&self, replacement: impl Fn(&Secret, &str) -> String) -> Masker {
        let masker = Masker::default();
        for (spelling, shown) in &self.0 {
            masker.add(spelling, &replacement(spelling, shown));
        }
        masker
    }

    /// A response that holds no secret keeps its bytes. One that cannot be searched is an error.
    pub async fn apply(self, response: Response<Body>) -> Result<Response<Body>, Error> {
        let masker = self.masker(|_, shown| shown.into());
        let (mut head, body) = response.into_parts();
        head.extensions.remove::<hyper::ext::ReasonPhrase>();
        for value in head.headers.values_mut() {
            if let Cow::Owned(masked) = masker.mask(value.as_bytes()) {
                *value = HeaderValue::from_bytes(&masked)?;
            }
        }
        let encodings = head.headers.get_all(header::CONTENT_ENCODING).iter();
        let encodings = encodings.map(|value| String::from_utf8_lossy(value.as_bytes()));
        let encoding = Vec::from_iter(encodings.filter(|name| name != "identity")).join(",");
        let body = match body.size_hint().exact() {
            Some(0) => body,
            None if encoding.is_empty() => Masked::stream(body, masker),
            Some(len) if encoding.is_empty() && len > MAX_SHORT_LEN => {
                Masked::stream(body, self.masker(|spelling, _| "*".repeat(spelling.expose().len())))
            }
            _ => {
                let whole = read_whole(body, MAX_COMPRESSED_LEN).await?;
                let searched = whole.clone();
                // One thread serves all of a run's traffic, and must not wait for this.
                let search = move || mask_whole(&masker, &encoding, &searched);
                match tokio::task::spawn_blocking(search).await?? {
                    Some(masked) => {
                        head.headers.remove(header::CONTENT_ENCODING);
                        head.headers.remove(header::CONTENT_LENGTH);
                        full(masked)
                    }
                    None => full(whole),
                }
            }
        };
        Ok(Response::from_parts(head, body))
    }
}

/// The body unpacked and masked, or `None` if it holds no secret.
fn mask_whole(masker: &Masker, encoding: &str, body: &[u8]) -> Result<Option<Vec<u8>>, Error> {
    let Decoded::Whole(plain) = decode(encoding, body, MAX_COMPRESSED_LEN) else {
        return Err(
            "its answer cannot be unpacked, and so cannot be searched for your secret".into()
        );
    };
    Ok(match masker.mask(&plain) {
        Cow::Owned(masked) => Some(masked),
        Cow::Borrowed(_) => None,
    })
}

/// A body that is masked as it arrives. Its trailers are dropped.
struct Masked {
    /// `None` once it has ended.
    body: Option<Body>,
    masker: Masker,
    /// An end that may be the start of a secret.
    pending: Vec<u8>,
}

impl Masked {
    fn stream(body: Body, masker: Masker) -> Body {
        Self { body: Some(body), masker, pending: Vec::new() }.boxed_unsync()
    }
}

impl hyper::body::Body for Masked {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let this = &mut *self;
        while let Some(body) = &mut this.body {
            let settled = match ready!(Pin::new(body).poll_frame(context)).transpose()? {
                Some(frame) => {
                    this.pending.extend_from_slice(&frame.into_data().unwrap_or_default());
                    this.masker.take_settled(&mut this.pending)
                }
                None => {
                    this.body = None;
                    std::mem::take(&mut this.pending)
                }
            };
            if !settled.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(settled.into()))));
            }
        }
        Poll::Ready(None)
    }
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::STANDARD;

    use super::*;
    use crate::body::held_open;

    const SECRET: &str = "Made/up+Secret=0123";

    /// The body and the `location` header that the box gets.
    async fn received(encoding: &str, body: Body) -> Result<(Vec<u8>, String), Error> {
        let mut filter = EchoFilter::default();
        filter.add(&Secret::new(SECRET), "fake_0");
        let response = Response::builder().header("content-encoding", encoding);
        let response = response.header("location", format!("/to?{SECRET}")).body(body).unwrap();
        let (head, body) = filter.apply(response).await?.into_parts();
        let location = head.headers["location"].to_str().unwrap().into();
        Ok((read_whole(body, usize::MAX).await?.into(), location))
    }

    #[tokio::test]
    async fn a_host_that_echoes_a_secret_gives_the_box_its_placeholder() {
        let echo = format!("{SECRET} Made\\/up+Secret=0123 Made%2Fup%2BSecret%3D0123 Made");
        let streamed = held_open(echo.clone().into(), async { Ok(()) });
        let packed = zstd::encode_all(echo.as_bytes(), 1).unwrap();
        for (encoding, body) in
            [("identity", full(echo)), ("identity", streamed), ("zstd", full(packed))]
        {
            let (body, location) = received(encoding, body).await.unwrap();
            assert_eq!((&*body, &*location), (&b"fake_0 fake_0 fake_0 Made"[..], "/to?fake_0"));
        }
        for user in ["a:", "an:", "ann:"] {
            let echo = STANDARD.encode(format!("{user}{SECRET}"));
            let (body, _) = received("identity", full(echo)).await.unwrap();
            assert!(String::from_utf8(body).unwrap().contains("fake_0"), "{user}");
        }
    }

    #[tokio::test]
    async fn a_long_body_keeps_its_length_and_a_clean_one_its_bytes() {
        let padding = "a".repeat(MAX_SHORT_LEN as usize);
        let (body, _) = received("identity", full(format!("{padding}{SECRET}"))).await.unwrap();
        assert!(body == format!("{padding}{}", "*".repeat(SECRET.len())).as_bytes());
        let clean = zstd::encode_all(&b"clean"[..], 1).unwrap();
        assert_eq!(received("zstd", full(clean.clone())).await.unwrap().0, clean);
        assert!(received("rot13", full(SECRET)).await.is_err());
    }
}
