//! Ties each credential to the origins that may get it.
//!
//! Invariant: the only way to a [`Bound`] credential is to show the [`Outgoing`] request that it is
//! for, or the connection. A request's origin is read from the URL that is dialled, and cannot change afterwards. So
//! whatever chose the destination, be it a record, a redirect or a rewrite, cannot move a credential.

use bytes::Bytes;
use http::{HeaderMap, Method, Request, Uri};

use crate::body::{Body, full, read_whole};
use crate::failure::Failure;
use crate::origin::Origin;

/// The limit on a body that is read in order to sign it.
const MAX_SIGNED_BODY_LEN: usize = 256 << 20;

/// A credential, with the origins that the user's settings name for it today.
#[derive(Clone)]
pub struct Bound<T> {
    credential: T,
    origins: Vec<Origin>,
    /// The origins that get the credential only below certain paths, each with one of those.
    paths: Vec<(Origin, String)>,
}

impl<T> Bound<T> {
    pub fn new(credential: T, origins: Vec<Origin>) -> Self {
        Self { credential, origins, paths: Vec::new() }
    }

    /// For each of `urls` that ends in `/*`, gives its origin the credential only below that path.
    pub fn within(mut self, urls: &[String]) -> Self {
        let limit = |url: &String| {
            let url: http::Uri = url.strip_suffix("/*")?.parse().ok()?;
            Some((Origin::of_uri(&url)?, format!("{}/", url.path().trim_end_matches('/'))))
        };
        self.paths.extend(urls.iter().filter_map(limit));
        self
    }

    /// A path with dots or escapes might lead elsewhere once the server has resolved it.
    fn allows_path(&self, request: &Outgoing) -> bool {
        let path = request.request.uri().path();
        let is_plain = path.chars().all(|c| c.is_ascii_alphanumeric() || "/_-".contains(c));
        let mut limits =
            self.paths.iter().filter(|(origin, _)| *origin == request.origin).peekable();
        limits.peek().is_none() || is_plain && limits.any(|(_, start)| path.starts_with(start))
    }

    pub fn origins(&self) -> &[Origin] {
        &self.origins
    }

    /// The credential, if `request` has the scheme, the host and the port of one of its origins.
    pub(crate) fn for_request(&self, request: &Outgoing) -> Option<&T> {
        self.for_connection(&request.origin).filter(|_| self.allows_path(request))
    }

    /// The credential, if a connection that is being made to `origin` may show it.
    pub(crate) fn for_connection(&self, origin: &Origin) -> Option<&T> {
        self.origins.contains(origin).then_some(&self.credential)
    }
}

/// A request whose destination is final. Only its headers can still be changed.
pub(crate) struct Outgoing {
    origin: Origin,
    request: Request<Body>,
}

impl Outgoing {
    /// Addresses `request` to `origin`. Of the request's own URI, only the path and the query count.
    pub fn new(origin: &Origin, mut request: Request<Body>) -> Result<Self, Failure> {
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        let url = format!("{origin}{path}").parse().ok();
        let Some(url) = url.filter(|url| Origin::of_uri(url).as_ref() == Some(origin)) else {
            return Err(Failure::unreachable(origin, "the request's URL is not valid".into()));
        };
        *request.uri_mut() = url;
        Ok(Self { origin: origin.clone(), request })
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    pub fn method(&self) -> &Method {
        self.request.method()
    }

    pub fn uri(&self) -> &Uri {
        self.request.uri()
    }

    pub fn headers(&self) -> &HeaderMap {
        self.request.headers()
    }

    /// The whole body, which the request keeps too.
    pub async fn read_body(&mut self) -> Result<Bytes, Failure> {
        let body = std::mem::replace(self.request.body_mut(), full(""));
        let bytes = read_whole(body, MAX_SIGNED_BODY_LEN).await;
        let bytes = bytes.map_err(|error| Failure::unreachable(&self.origin, error.to_string()))?;
        *self.request.body_mut() = full(bytes.clone());
        Ok(bytes)
    }

    pub fn headers_mut(&mut self) -> &mut HeaderMap {
        self.request.headers_mut()
    }

    /// Makes the `Host` header name the destination. On a shared front end, another `Host` would
    /// hand a credential to another tenant.
    pub fn pin_host(&mut self) {
        self.origin.set_host(self.request.headers_mut());
    }

    pub fn into_request(self) -> Request<Body> {
        self.request
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub const HOME: &str = "https://api.example.com";
    /// Origins that differ from [`HOME`] in one way each.
    pub const ELSEWHERE: [&str; 6] = [
        "http://api.example.com",
        "http://api.example.com:443",
        "https://api.example.com:8443",
        "https://api.example.com.other.example",
        "https://sub.api.example.com",
        "https://api.example.com@other.example",
    ];

    pub fn request_to(url: &str, headers: &[(&str, &str)]) -> Outgoing {
        let mut request = Request::get("/");
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        Outgoing::new(&Origin::of_url(url).unwrap(), request.body(full("")).unwrap()).unwrap()
    }

    #[test]
    fn a_credential_is_given_out_only_for_its_scheme_host_and_port() {
        let bound = Bound::new((), vec![Origin::of_url(HOME).unwrap()]);
        for same in [HOME, "https://API.example.com.:443"] {
            assert!(bound.for_request(&request_to(same, &[])).is_some(), "{same}");
        }
        for other in ELSEWHERE {
            assert!(bound.for_request(&request_to(other, &[])).is_none(), "{other}");
        }
    }

    #[test]
    fn neither_a_requests_own_uri_nor_an_odd_host_changes_its_destination() {
        let url = |origin: &Origin, uri: &str| {
            let request = Request::get(uri).body(full("")).unwrap();
            Some(Outgoing::new(origin, request).ok()?.into_request().uri().to_string())
        };
        let home = Origin::of_url(HOME).unwrap();
        assert_eq!(url(&home, "https://other.example/a?b").unwrap(), format!("{HOME}/a?b"));
        assert_eq!(url(&home, "//other.example/a").unwrap(), format!("{HOME}//other.example/a"));
        assert_eq!(url(&home, "*"), None);
        assert_eq!(url(&Origin::new(true, "api.example.com@other.example", 443), "/"), None);
    }

    #[test]
    fn a_url_with_a_star_limits_its_origin_to_that_path() {
        let urls = ["https://a.example.com/own/*", "https://b.example.com/v1"].map(String::from);
        let origins = urls.iter().filter_map(|url| Origin::of_url(url)).collect();
        let bound = Bound::new((), origins).within(&urls);
        for (url, is_allowed) in [
            ("https://a.example.com/own/user?x=1", true),
            ("https://a.example.com/repos", false),
            ("https://a.example.com/owner", false),
            ("https://a.example.com/own/../repos", false),
            ("https://a.example.com/own/%2e%2e/repos", false),
            ("https://b.example.com/any.thing", true),
        ] {
            let request = Request::get(url).body(full("")).unwrap();
            let request = Outgoing::new(&Origin::of_url(url).unwrap(), request).ok().unwrap();
            assert_eq!(bound.for_request(&request).is_some(), is_allowed, "{url}");
        }
    }
}
