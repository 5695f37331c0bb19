//! AWS's Signature Version 4. The agent signs with a placeholder, and the host signs again.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, SignableBody, SignableRequest, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use http::{HeaderMap, HeaderValue, Uri};
use runpen_secrets::Secret;

use crate::binding::Outgoing;
use crate::failure::Failure;

/// The only services for which a signature is made.
const BEDROCK_SERVICES: [&str; 2] = ["bedrock", "bedrock-mantle"];
/// The headers that belong to the client's signature.
const SIGNATURE_HEADERS: [&str; 3] = ["authorization", "x-amz-date", "x-amz-security-token"];
const BODY_HASH_HEADER: &str = "x-amz-content-sha256";

#[derive(Clone, Debug, PartialEq)]
pub struct AwsKeys {
    pub id: String,
    pub secret: Secret,
    /// Temporary keys have one.
    pub session_token: Option<Secret>,
}

/// What a client's `Authorization` header says that it has signed for.
pub(crate) struct ClientSignature<'a> {
    pub key_id: &'a str,
    region: &'a str,
    service: &'a str,
}

impl<'a> ClientSignature<'a> {
    pub fn parse(authorization: &'a str) -> Option<Self> {
        let fields = authorization.strip_prefix("AWS4-HMAC-SHA256 ")?;
        let scope = fields.split(',').find_map(|field| field.trim().strip_prefix("Credential="))?;
        match scope.split('/').collect::<Vec<_>>()[..] {
            [key_id, _date, region, service, "aws4_request"] => {
                Some(Self { key_id, region, service })
            }
            _ => None,
        }
    }

    pub fn is_for_bedrock(&self) -> bool {
        BEDROCK_SERVICES.contains(&self.service)
    }
}

/// Replaces the client's signature of a POST with one by `keys`, for the same region and service.
pub(crate) async fn sign_anew(
    request: &mut Outgoing,
    client: &ClientSignature<'_>,
    keys: &AwsKeys,
    now: SystemTime,
) -> Result<(), Failure> {
    let body = request.read_body().await?;
    let url = request.uri().clone();
    replace_signature(&url, request.headers_mut(), &body, client, keys, now)
        .map_err(|cause| Failure::NoCredential(format!("the request cannot be signed: {cause}")))
}

fn replace_signature(
    url: &Uri,
    headers: &mut HeaderMap,
    body: &[u8],
    client: &ClientSignature<'_>,
    keys: &AwsKeys,
    now: SystemTime,
) -> Result<(), Box<dyn std::error::Error>> {
    for name in SIGNATURE_HEADERS {
        headers.remove(name);
    }
    let mut settings = SigningSettings::default();
    if headers.remove(BODY_HASH_HEADER).is_some() {
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
    }
    let session_token = keys.session_token.as_ref().map(|token| token.expose().to_owned());
    let identity =
        Credentials::new(&keys.id, keys.secret.expose(), session_token, None, "runpen").into();
    let parameters = SigningParams::builder()
        .identity(&identity)
        .region(client.region)
        .name(client.service)
        .time(now)
        .settings(settings)
        .build()?;

    // These are the headers that AWS wants signed. A proxy on the way may change the others.
    let covered = headers.iter().filter_map(|(name, value)| {
        let name = name.as_str();
        let is_covered = matches!(name, "host" | "content-type") || name.starts_with("x-amz");
        Some((name, value.to_str().ok().filter(|_| is_covered)?))
    });
    let signable =
        SignableRequest::new("POST", url.to_string(), covered, SignableBody::Bytes(body))?;
    let (additions, _) = sign(signable, &parameters.into())?.into_parts();
    for header in additions.into_parts().0 {
        let mut value = HeaderValue::from_str(header.value())?;
        value.set_sensitive(true);
        headers.insert(header.name(), value);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use http::Request;

    use super::*;
    use crate::body::full;
    use crate::origin::Origin;

    /// The signatures are botocore's for the same requests, at 2026-01-01T00:00:00Z.
    #[tokio::test]
    async fn a_signature_is_the_one_that_awss_python_sdk_makes() {
        let cases = [
            (
                "/model/us.anthropic.claude-v1:0/invoke",
                None,
                "3a872471cef1652b64be1a161cf1a32e5a0a8e733826d17a6b1dc04c772f311f",
            ),
            (
                "/model/arn%3Aaws%3Abedrock%3A1%3Aprofile%2Fx/converse?b=2&a=%20",
                Some("made-up/session="),
                "5d33d0a2cb34d92988d8c5d4e1698b9aa8e53b2a18874fc651fd12f096887f7f",
            ),
        ];
        for (path, session_token, expected) in cases {
            let request = Request::post(path)
                .header("content-type", "application/json")
                .header("user-agent", "not signed")
                .header("x-amzn-bedrock-trace", "ENABLED")
                .header("x-amz-date", "19990101T000000Z")
                .header("x-amz-security-token", "the placeholder");
            let origin = Origin::new(true, "bedrock-runtime.eu-west-1.amazonaws.com", 443);
            let mut request = Outgoing::new(&origin, request.body(full("{}")).unwrap()).unwrap();
            request.pin_host();
            let client =
                ClientSignature { key_id: "fake", region: "eu-west-1", service: "bedrock" };
            let keys = AwsKeys {
                id: "MADEUP".into(),
                secret: Secret::new("made/up+secret"),
                session_token: session_token.map(Secret::new),
            };
            let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_767_225_600);
            sign_anew(&mut request, &client, &keys, now).await.unwrap();

            let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap());
            assert_eq!(text("authorization").unwrap().rsplit('=').next(), Some(expected), "{path}");
            assert_eq!(text("x-amz-security-token"), session_token);
            assert_eq!(request.read_body().await.unwrap(), "{}");
        }
    }
}
