//! Gives a model call the user's credential for a cloud, in place of the box's placeholder.
//!
//! Such a credential opens much more than models. So it is bound to a kind of request as well as to
//! its origins, and any other request leaves with the placeholder that it came with.

use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use http::{HeaderValue, Method, header};
use runpen_secrets::{Masker, Secret, token_of};

use crate::binding::{Bound, Outgoing};
use crate::failure::Failure;
use crate::keys::is_same_placeholder;
use crate::sigv4::{self, AwsKeys, ClientSignature};

/// What a cloud takes as proof of who is calling.
#[derive(Clone, Debug, PartialEq)]
pub enum CloudCredential {
    BearerToken(Secret),
    /// These sign a request, and are not sent themselves.
    Aws(AwsKeys),
}

impl CloudCredential {
    /// Has `masker` mask this credential from now on.
    pub fn add_secrets_to(&self, masker: &Masker, placeholder: &str) {
        match self {
            Self::BearerToken(token) => masker.add(token, placeholder),
            Self::Aws(AwsKeys { id: _, secret, session_token }) => {
                masker.add_named("AWS_SECRET_ACCESS_KEY", secret);
                if let Some(token) = session_token {
                    masker.add_named("AWS_SESSION_TOKEN", token);
                }
            }
        }
    }
}

/// Gives a cloud's credential, which is short-lived as a rule.
#[async_trait]
pub trait CloudSource: Send + Sync {
    /// This must not block. An error says why there is no credential, and what to do.
    async fn current(self: Arc<Self>) -> Result<CloudCredential, String>;

    /// The origin answered 401 or 403 to this credential.
    fn rejected(&self, credential: &CloudCredential);
}

/// A cloud's credential, which the box knows only by its placeholder.
#[derive(Clone)]
pub struct CloudKey {
    /// What the box has for a bearer token, or for the id of an AWS key.
    pub placeholder: String,
    pub source: Bound<Arc<dyn CloudSource>>,
    /// Whether a POST to this path calls a model.
    pub is_model_path: fn(&str) -> bool,
}

/// A credential that a request has been given.
pub(crate) struct UsedCloudKey<'a> {
    pub placeholder: &'a str,
    pub source: &'a Arc<dyn CloudSource>,
    pub credential: CloudCredential,
}

/// Authorises `request`, if it is a model call with the placeholder of one of `keys`.
pub(crate) async fn authorise<'a>(
    keys: &'a [CloudKey],
    request: &mut Outgoing,
) -> Result<Option<UsedCloudKey<'a>>, Failure> {
    let authorization = request.headers_mut().get(header::AUTHORIZATION);
    let authorization =
        authorization.and_then(|value| value.to_str().ok()).unwrap_or_default().to_owned();
    let signature = ClientSignature::parse(&authorization);
    if signature.as_ref().is_some_and(|signature| !signature.is_for_bedrock()) {
        return Ok(None);
    }
    let shown = signature.as_ref().map_or(token_of(&authorization), |signature| signature.key_id);
    let found = keys.iter().find_map(|key| {
        let is_meant = is_same_placeholder(shown, &key.placeholder) && is_model_call(key, request);
        Some((key, key.source.for_request(request).filter(|_| is_meant)?))
    });
    let Some((key, source)) = found else { return Ok(None) };

    let credential = source.clone().current().await.map_err(Failure::NoCredential)?;
    request.pin_host();
    match (&credential, signature) {
        (CloudCredential::Aws(keys), Some(signature)) => {
            sigv4::sign_anew(request, &signature, keys, SystemTime::now()).await?;
        }
        (CloudCredential::BearerToken(token), None) => {
            let mut value = HeaderValue::from_str(&format!("Bearer {}", token.expose()))
                .map_err(|_| Failure::NoCredential("the token cannot go into a header".into()))?;
            value.set_sensitive(true);
            request.headers_mut().insert(header::AUTHORIZATION, value);
        }
        _ => return Ok(None),
    }
    Ok(Some(UsedCloudKey { placeholder: &key.placeholder, source, credential }))
}

fn is_model_call(key: &CloudKey, request: &Outgoing) -> bool {
    // A server may resolve dots in a path, or let a header replace the method.
    let decoded = percent_encoding::percent_decode_str(request.uri().path()).decode_utf8_lossy();
    let has_dot_segment = decoded.split(['/', '\\', ';']).any(|part| matches!(part, "." | ".."));
    let overrides_method =
        request.headers().keys().any(|name| name.as_str().starts_with("x-http-method"));
    request.method() == Method::POST
        && !has_dot_segment
        && !overrides_method
        && (key.is_model_path)(request.uri().path())
}

#[cfg(test)]
mod tests {
    use http::Request;

    use super::*;
    use crate::binding::tests::{ELSEWHERE, HOME};
    use crate::body::full;
    use crate::origin::Origin;

    struct Fixed(Result<CloudCredential, String>);

    #[async_trait]
    impl CloudSource for Fixed {
        async fn current(self: Arc<Self>) -> Result<CloudCredential, String> {
            self.0.clone()
        }

        fn rejected(&self, _: &CloudCredential) {}
    }

    fn key(credential: Result<CloudCredential, String>) -> [CloudKey; 1] {
        [CloudKey {
            placeholder: "fake_0".into(),
            source: Bound::new(Arc::new(Fixed(credential)), vec![Origin::of_url(HOME).unwrap()]),
            is_model_path: |path| path.ends_with("/invoke"),
        }]
    }

    fn signed_for(service: &str) -> String {
        format!(
            "AWS4-HMAC-SHA256 Credential=fake_0/20260101/eu-west-1/{service}/aws4_request, SignedHeaders=host, Signature=00"
        )
    }

    /// The `Authorization` header that leaves for `url`. `line` is a method and a path.
    async fn sent(
        keys: &[CloudKey],
        url: &str,
        line: &str,
        header: &str,
    ) -> Result<String, Failure> {
        let (method, path) = line.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(path).header("authorization", header);
        let mut request =
            Outgoing::new(&Origin::of_url(url).unwrap(), request.body(full("{}")).unwrap())?;
        authorise(keys, &mut request).await?;
        Ok(request.headers()["authorization"].to_str().unwrap().to_owned())
    }

    #[tokio::test]
    async fn a_clouds_credential_goes_only_with_a_model_call_to_its_own_origin() {
        let aws = AwsKeys { id: "REAL".into(), secret: Secret::new("s"), session_token: None };
        let cases = [
            (CloudCredential::BearerToken(Secret::new("REAL")), "Bearer fake_01".to_owned()),
            (CloudCredential::Aws(aws), signed_for("bedrock")),
        ];
        for (credential, header) in cases {
            let keys = key(Ok(credential));
            assert!(sent(&keys, HOME, "POST /m/invoke", &header).await.unwrap().contains("REAL"));
            let other_requests =
                ["DELETE /m/invoke", "POST /jobs", "POST /jobs/../invoke", "POST /%2e%2E/invoke"];
            for line in other_requests {
                assert_eq!(sent(&keys, HOME, line, &header).await.unwrap(), header, "{line}");
            }
            for url in ELSEWHERE {
                assert_eq!(sent(&keys, url, "POST /m/invoke", &header).await.unwrap(), header);
            }
            for other in [signed_for("s3"), signed_for("sts"), header.replace("fake", "own")] {
                assert_eq!(sent(&keys, HOME, "POST /m/invoke", &other).await.unwrap(), other);
            }
        }
    }

    #[tokio::test]
    async fn a_model_call_for_which_there_is_no_credential_fails_with_the_reason() {
        let keys = key(Err("log in again".into()));
        let failure = sent(&keys, HOME, "POST /m/invoke", "Bearer fake_0").await.unwrap_err();
        assert_eq!(failure.to_string(), "log in again");
    }
}
