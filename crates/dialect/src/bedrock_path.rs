//! The paths of Amazon Bedrock's calls, `…/model/ID/OPERATION`, which name the model and the framing.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const WHOLE_OPERATIONS: [&str; 2] = ["invoke", "converse"];
const STREAMED_OPERATIONS: [&str; 2] = ["invoke-with-response-stream", "converse-stream"];
/// The characters that AWS's clients escape in a model's id.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

struct Parts<'a> {
    /// What a gateway has put before Bedrock's own path.
    prefix: &'a str,
    escaped_model: &'a str,
    operation: &'a str,
}

fn split(path: &str) -> Option<Parts<'_>> {
    let (start, operation) = path.trim_end_matches('/').rsplit_once('/')?;
    let (prefix, escaped_model) = start.rsplit_once("/model/")?;
    let is_call = WHOLE_OPERATIONS.contains(&operation) || STREAMED_OPERATIONS.contains(&operation);
    is_call.then_some(Parts { prefix, escaped_model, operation })
}

/// The model's id or ARN, if `path` is that of a call to Bedrock.
pub fn model(path: &str) -> Option<String> {
    Some(percent_decode_str(split(path)?.escaped_model).decode_utf8_lossy().into())
}

/// Whether a call at `path` is answered in the frames of an [event stream](crate::event_stream).
pub fn is_streamed(path: &str) -> bool {
    split(path).is_some_and(|parts| STREAMED_OPERATIONS.contains(&parts.operation))
}

/// The path of the same call to another model, if `path` is that of a call to Bedrock.
pub fn with_model(path: &str, model: &str) -> Option<String> {
    let Parts { prefix, operation, .. } = split(path)?;
    Some(format!("{prefix}/model/{}/{operation}", utf8_percent_encode(model, ESCAPED)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_gives_the_model_and_the_framing() {
        for (path, expected_model, expected_stream) in [
            ("/model/us.a.b-v1%3A0/invoke", Some("us.a.b-v1:0"), false),
            ("/gateway/model/a-v1:0/invoke-with-response-stream", Some("a-v1:0"), true),
            ("/model/arn%3Aaws%3Aprofile%2Fp1/converse", Some("arn:aws:profile/p1"), false),
            ("/model/arn:aws:profile/p1/converse-stream", Some("arn:aws:profile/p1"), true),
            ("/model/a/count-tokens", None, false),
            ("/functions/f/invoke", None, false),
        ] {
            assert_eq!(model(path).as_deref(), expected_model, "{path}");
            assert_eq!(is_streamed(path), expected_stream, "{path}");
        }
        assert_eq!(
            with_model("/g/model/a/converse", "b.c:0").unwrap(),
            "/g/model/b.c%3A0/converse"
        );
    }
}
