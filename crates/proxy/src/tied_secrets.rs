//! Secrets of any kind that stay outside the box. Each is tied to its hosts, and takes the place of
//! its placeholder in a request's credential headers, also inside Basic authentication.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderName, HeaderValue, Method, Response, StatusCode, header};
use parking_lot::Mutex;
use runpen_ca::LOOPBACK_NAMES;
use runpen_secrets::{Secret, is_secret_name};

use crate::binding::{Bound, Outgoing};
use crate::body::{Body, full};
use crate::echo::EchoFilter;
use crate::failure::Failure;
use crate::origin::Origin;

/// The ends of the paths at which a POST only reads: a fetch of git's, and npm's audit.
const READING_POSTS: [&str; 4] = [
    "/git-upload-pack",
    "/-/npm/v1/security/advisories/bulk",
    "/-/npm/v1/security/audits",
    "/-/npm/v1/security/audits/quick",
];
/// With one of these headers, many servers take a GET for another method.
const METHOD_OVERRIDES: [&str; 3] =
    ["x-http-method-override", "x-http-method", "x-method-override"];
/// These headers are named like credentials, but a server keeps or shows what is in them.
const SHOWN_HEADERS: [&str; 2] = ["idempotency", "websocket"];

/// Which requests a secret goes with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    AnyRequest,
    /// Only those that download. The user has not asked for a box that can publish in their name.
    Reading,
}

pub struct TiedSecret {
    /// What `--secret` calls it.
    name: String,
    placeholder: String,
    value: Bound<Secret>,
    scope: Scope,
}

impl TiedSecret {
    pub fn new(
        name: &str,
        placeholder: &str,
        value: &Secret,
        origins: &[Origin],
        scope: Scope,
    ) -> Self {
        let mut origins = origins.to_vec();
        for origin in origins.clone() {
            if LOOPBACK_NAMES.contains(&origin.host.as_str()) {
                origins
                    .extend(LOOPBACK_NAMES.map(|host| Origin::new(origin.tls, host, origin.port)));
            }
        }
        let value = Bound::new(value.clone(), origins);
        Self { name: name.into(), placeholder: placeholder.into(), value, scope }
    }
}

/// All tied secrets of a run.
#[derive(Default)]
pub struct TiedSecrets {
    secrets: Vec<TiedSecret>,
    /// Why a secret did not get to its host, for the user to hear after the run.
    warnings: Mutex<BTreeSet<String>>,
}

/// A request is not sent, since it would write with a secret that only reads. The text says so.
pub(crate) struct OnlyReads(String);

impl OnlyReads {
    /// Git shows only plain text to its user, and npm only this field of JSON.
    pub fn into_response(self) -> Response<Body> {
        let text = self.0.replace(['"', '\\'], "'");
        let mut response = Response::new(full(format!("{{\"error\": \"runpen: {text}\"}}\n")));
        *response.status_mut() = StatusCode::FORBIDDEN;
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain"));
        response
    }
}

impl TiedSecrets {
    pub fn new(secrets: Vec<TiedSecret>) -> Self {
        Self { secrets, warnings: Mutex::default() }
    }

    /// Whether a secret may go to this host and port, with TLS or without.
    pub fn has_host(&self, to: &Origin) -> bool {
        let mut origins = self.secrets.iter().flat_map(|secret| secret.value.origins());
        origins.any(|origin| origin.host == to.host && origin.port == to.port)
    }

    /// Removes the warnings so far, and returns them.
    pub fn take_warnings(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.warnings.lock())
    }

    /// A command has refused the run's certificate for `origin`.
    pub fn note_refused_certificate(&self, origin: &Origin) {
        self.warnings.lock().insert(format!(
            "a command would not trust the run's certificate for {}, whose TLS is opened to put a secret in; \
             have it trust the file that `SSL_CERT_FILE` names",
            origin.authority()
        ));
    }

    /// A command's own settings no longer decide whether the host's certificate is good enough.
    pub(crate) fn note_failure(&self, origin: &Origin, failure: &Failure) {
        if self.has_host(origin) && matches!(failure, Failure::UntrustedCertificate { .. }) {
            self.warnings.lock().insert(format!(
                "no secret was sent to {}, since this machine does not trust its certificate; \
                 name the CA that signs it: `export SSL_CERT_FILE=/path/to/ca.pem`",
                origin.authority()
            ));
        }
    }

    /// Puts the real secrets into the headers of `request`. If its origin may get any secret at all,
    /// returns the filter for the response: a host can quote what an earlier request gave it.
    pub(crate) fn swap(&self, request: &mut Outgoing) -> Result<Option<EchoFilter>, OnlyReads> {
        let is_reading = is_reading(request);
        let mut usable = Vec::new();
        let mut withheld = Vec::new();
        let mut filter = EchoFilter::default();
        for secret in &self.secrets {
            let Some(value) = secret.value.for_request(request) else { continue };
            filter.add(value, &secret.placeholder);
            if is_reading || secret.scope == Scope::AnyRequest {
                usable.push((secret, value));
            } else {
                withheld.push(secret);
            }
        }
        if usable.is_empty() && withheld.is_empty() {
            return Ok(None);
        }
        let is_registry = usable.iter().all(|(secret, _)| secret.scope == Scope::Reading);
        let origin = request.origin().clone();
        for (name, header) in request.headers_mut() {
            let Some(mut credential) = Credential::in_header(name, header) else { continue };
            let shown = credential.encoded();
            for (secret, value) in &usable {
                credential.text = credential.text.replace(&secret.placeholder, value.expose());
            }
            if let Some(secret) =
                withheld.iter().find(|secret| credential.text.contains(&secret.placeholder))
            {
                return Err(self.only_reads(secret, &origin));
            }
            let real = credential.encoded();
            if real != shown
                && let Ok(swapped) = HeaderValue::from_str(&format!("{}{real}", credential.scheme))
            {
                *header = swapped;
                header.set_sensitive(true);
                if credential.is_basic() {
                    filter.add_exact(Secret::new(real), shown);
                }
            }
        }
        request.pin_host();
        // A compressed response must be read whole to be searched. That suits a registry's
        // downloads, but not an API that streams.
        if !is_registry {
            request
                .headers_mut()
                .insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        Ok(Some(filter))
    }

    fn only_reads(&self, secret: &TiedSecret, origin: &Origin) -> OnlyReads {
        let host = if origin.tls { origin.authority() } else { origin.to_string() };
        let message = format!(
            "the box may only download with your token for {}; to let it publish or push too, add `--secret {}={host}`",
            origin.authority(),
            secret.name
        );
        self.warnings.lock().insert(message.clone());
        OnlyReads(message)
    }
}

/// The text of a credential header, with Basic authentication decoded.
struct Credential {
    /// `Basic `, or else empty.
    scheme: &'static str,
    text: String,
}

impl Credential {
    /// `None` unless a secret may go into this header.
    fn in_header(name: &HeaderName, value: &HeaderValue) -> Option<Self> {
        let mut words = name.as_str().split(['-', '_']);
        let is_credential = words
            .any(|word| is_secret_name(word) || word.starts_with("auth") && word != "author")
            || name.as_str().ends_with("-api");
        if !is_credential || SHOWN_HEADERS.iter().any(|word| name.as_str().contains(word)) {
            return None;
        }
        let text = value.to_str().ok()?;
        let account = (text.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))
            .and_then(|(_, encoded)| String::from_utf8(STANDARD.decode(encoded.trim()).ok()?).ok());
        Some(match account {
            Some(account) => Self { scheme: "Basic ", text: account },
            None => Self { scheme: "", text: text.into() },
        })
    }

    fn is_basic(&self) -> bool {
        !self.scheme.is_empty()
    }

    fn encoded(&self) -> String {
        if self.is_basic() { STANDARD.encode(&self.text) } else { self.text.clone() }
    }
}

fn is_reading(request: &Outgoing) -> bool {
    let uri = request.uri();
    // Git shows the reason for a refusal only at this first request of a push.
    let starts_push = uri.query() == Some("service=git-receive-pack");
    if starts_push || METHOD_OVERRIDES.iter().any(|name| request.headers().contains_key(*name)) {
        return false;
    }
    match *request.method() {
        Method::GET | Method::HEAD => true,
        // A server may end the path at one of these characters.
        Method::POST if uri.path().contains([';', '%']) => false,
        Method::POST => READING_POSTS.iter().any(|end| uri.path().ends_with(end)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use http::Request;

    use super::*;
    use crate::binding::tests::{ELSEWHERE, HOME, request_to};

    fn tied_to(url: &str, scope: Scope) -> TiedSecrets {
        let origins = [Origin::of_url(url).unwrap()];
        TiedSecrets::new(vec![TiedSecret::new(
            "npm:corp",
            "fake_0",
            &Secret::new("real"),
            &origins,
            scope,
        )])
    }

    /// The header `name`, as it is sent to `url`.
    fn sent(secrets: &TiedSecrets, url: &str, name: &str, value: &str) -> String {
        let mut request = request_to(url, &[(name, value)]);
        assert!(secrets.swap(&mut request).is_ok());
        request.headers()[name].to_str().unwrap().to_owned()
    }

    fn basic(account: &str) -> String {
        format!("Basic {}", STANDARD.encode(account))
    }

    #[test]
    fn a_tied_secret_goes_only_into_credential_headers_for_its_own_origin() {
        let secrets = tied_to(HOME, Scope::AnyRequest);
        for (name, shown, expected) in [
            ("authorization", "Bearer fake_0", "Bearer real"),
            ("authorization", "Token token=fake_0", "Token token=real"),
            ("authorization", "Basic fake_0", "Basic real"),
            ("authorization", &basic("ann:fake_0"), &basic("ann:real")),
            ("authorization", &basic("fake_0:"), &basic("real:")),
            ("authorization", &basic("ann:own"), &basic("ann:own")),
            ("private-token", "fake_0", "real"),
            ("dd-api-key", "fake_0", "real"),
            ("x-jfrog-art-api", "fake_0", "real"),
            ("cookie", "session=fake_0; a=b", "session=real; a=b"),
            ("idempotency-key", "fake_0", "fake_0"),
            ("user-agent", "fake_0", "fake_0"),
            ("x-author", "fake_0", "fake_0"),
        ] {
            assert_eq!(sent(&secrets, HOME, name, shown), expected, "{name}");
            for elsewhere in ELSEWHERE {
                assert_eq!(sent(&secrets, elsewhere, name, shown), shown, "{elsewhere}");
            }
        }
        assert_eq!(sent(&secrets, HOME, "host", "other.example"), "api.example.com");
    }

    #[test]
    fn a_port_on_loopback_has_both_its_names() {
        let secrets = tied_to("http://localhost:4873", Scope::Reading);
        assert_eq!(sent(&secrets, "http://127.0.0.1:4873", "authorization", "fake_0"), "real");
        assert_eq!(sent(&secrets, "http://127.0.0.1:4874", "authorization", "fake_0"), "fake_0");
    }

    #[test]
    fn a_registrys_token_goes_only_with_a_download() {
        for (method, path, header, is_sent) in [
            ("GET", "/a/-/a-1.tgz", "accept", true),
            ("HEAD", "/a", "accept", true),
            ("POST", "/a.git/git-upload-pack", "accept", true),
            ("POST", "/npm/-/npm/v1/security/advisories/bulk", "accept", true),
            ("PUT", "/a", "accept", false),
            ("DELETE", "/a", "accept", false),
            ("POST", "/-/npm/v1/tokens", "accept", false),
            ("POST", "/-/npm/v1/tokens?/git-upload-pack", "accept", false),
            ("POST", "/-/npm/v1/tokens;/git-upload-pack", "accept", false),
            ("POST", "/a.git/git-receive-pack", "accept", false),
            ("GET", "/a.git/info/refs?service=git-receive-pack", "accept", false),
            ("GET", "/a", "x-http-method-override", false),
        ] {
            let swap = |secrets: &TiedSecrets, token: &str| {
                let request = Request::builder().method(method).uri(path).header(header, "PUT");
                let request = request.header("authorization", token).body(full("")).unwrap();
                let mut request =
                    Outgoing::new(&Origin::of_url(HOME).unwrap(), request).ok().unwrap();
                secrets.swap(&mut request).is_ok()
            };
            let reading = tied_to(HOME, Scope::Reading);
            assert_eq!(swap(&reading, &basic("ann:fake_0")), is_sent, "{method} {path}");
            let warnings = Vec::from_iter(reading.take_warnings()).concat();
            assert_eq!(warnings.ends_with("`--secret npm:corp=api.example.com`"), !is_sent);
            assert!(
                swap(&reading, "the box's own")
                    && swap(&tied_to(HOME, Scope::AnyRequest), "fake_0")
            );
        }
    }
}
