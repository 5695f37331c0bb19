//! The signed assertion by which a Google service account asks for a token (RFC 7523).

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use runpen_secrets::Secret;
use serde_json::json;

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
/// The longest that Google allows.
const LIFETIME_S: i64 = 3600;

/// The fields of the request to the token endpoint at `url`. `None` if `private_key` is not an RSA
/// key in PEM.
pub fn token_request(
    url: &str,
    email: &str,
    key_id: &str,
    private_key: &Secret,
) -> Option<Vec<(&'static str, Secret)>> {
    let lines = private_key.expose().lines().map(str::trim);
    let der = STANDARD
        .decode(lines.filter(|line| !line.starts_with("-----")).collect::<String>())
        .ok()?;
    let key = RsaKeyPair::from_pkcs8(&der).or_else(|_| RsaKeyPair::from_der(&der)).ok()?;

    let now = jiff::Timestamp::now().as_second();
    let header = json!({"alg": "RS256", "typ": "JWT", "kid": key_id});
    let claims =
        json!({"iss": email, "scope": SCOPE, "aud": url, "iat": now, "exp": now + LIFETIME_S});
    let signed = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature).ok()?;
    Some(vec![
        ("grant_type", Secret::new("urn:ietf:params:oauth:grant-type:jwt-bearer")),
        ("assertion", Secret::new(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))),
    ])
}
