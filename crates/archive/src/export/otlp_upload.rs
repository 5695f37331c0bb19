//! Sends a trace to an OpenTelemetry collector, through the user's proxy and with their certificates.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Request, header};
use percent_encoding::percent_decode_str;
use runpen_host::{Error, ErrorKind, Machine, Reporter};
use runpen_proxy::{Body, HostNetwork, Origin, Policy, Reach, Upstream, full, read_whole};
use serde_json::Value;

/// OpenTelemetry's variables for a request's headers. The first that is set is used.
const HEADER_VARIABLES: [&str; 2] =
    ["OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS"];
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REPLY_LEN: usize = 1 << 20;
const MAX_QUOTED_CHARS: usize = 300;

/// Posts `trace` to the collector at `url`, which may or may not end in `/v1/traces`.
pub fn upload(
    machine: &Machine,
    url: &str,
    trace: &Value,
    host_network: &dyn Fn() -> Result<HostNetwork, Error>,
    reporter: &dyn Reporter,
) -> Result<(), Error> {
    let url = format!("{}/v1/traces", url.trim_end_matches('/').trim_end_matches("/v1/traces"));
    let header_list = HEADER_VARIABLES.iter().find_map(|name| machine.env.get(*name)?.to_str());
    let headers = parse_headers(header_list.unwrap_or_default()).ok_or_else(|| {
        Error::new(ErrorKind::Settings, "`OTEL_EXPORTER_OTLP_HEADERS` cannot be read")
            .hint("write it as `NAME=VALUE,NAME=VALUE`")
    })?;
    let reply = post_json(&url, headers, trace.to_string(), host_network).map_err(|error| {
        error.hint("name a collector's OTLP/HTTP address, such as `http://localhost:4318`")
    })?;
    let reply: Value = serde_json::from_str(&reply).unwrap_or_default();
    if let Some(message) = reply["partialSuccess"]["errorMessage"].as_str()
        && !message.is_empty()
    {
        reporter.warn(&format!("the collector says: {message}"));
    }
    Ok(())
}

/// Parses `NAME=VALUE,NAME=VALUE`, where each value is percent-encoded.
fn parse_headers(list: &str) -> Option<HeaderMap> {
    let mut headers = HeaderMap::new();
    for pair in list.split(',').filter(|pair| !pair.trim().is_empty()) {
        let (name, value) = pair.split_once('=')?;
        let name: HeaderName = name.trim().parse().ok()?;
        let value: Vec<u8> = percent_decode_str(value.trim()).collect();
        headers.append(name, HeaderValue::from_bytes(&value).ok()?);
    }
    Some(headers)
}

/// Returns the reply's body, if the reply's status is one of success.
fn post_json(
    url: &str,
    headers: HeaderMap,
    json: String,
    host_network: &dyn Fn() -> Result<HostNetwork, Error>,
) -> Result<String, Error> {
    let invalid_url = || Error::usage("that is not an http or https URL");
    let origin = Origin::of_url(url).ok_or_else(invalid_url)?;
    let mut request = Request::post(url)
        .header(header::CONTENT_TYPE, "application/json")
        .body(full(json))
        .map_err(|_| invalid_url())?;
    request.headers_mut().extend(headers);
    let policy = Policy::new(vec![(&origin).into()], Reach::Nowhere);
    let upstream = Upstream::new(host_network()?, policy, Default::default());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let reply = runtime
        .block_on(async { tokio::time::timeout(TIMEOUT, send(&upstream, &origin, request)).await });
    reply.map_err(|_| {
        Error::new(ErrorKind::Network, format!("{origin} did not answer within a minute"))
    })?
}

async fn send(
    upstream: &Upstream,
    origin: &Origin,
    request: Request<Body>,
) -> Result<String, Error> {
    let response = upstream
        .send(origin, request)
        .await
        .map_err(|failure| Error::from_cause(ErrorKind::Network, failure))?;
    let status = response.status();
    let body = read_whole(response.into_body(), MAX_REPLY_LEN).await.unwrap_or_default();
    let text = String::from_utf8_lossy(&body);
    if !status.is_success() {
        let start: String = text.chars().take(MAX_QUOTED_CHARS).collect();
        return Err(Error::new(ErrorKind::Network, format!("{origin} answered {status}: {start}")));
    }
    Ok(text.into_owned())
}

#[test]
fn headers_are_read_as_opentelemetry_writes_them() {
    let headers = parse_headers(" authorization = Basic%20a= , team=b,").unwrap();
    assert_eq!(headers["authorization"], "Basic a=");
    assert_eq!(headers["team"], "b");
    assert!(parse_headers("").unwrap().is_empty());
    assert!(parse_headers("team").is_none());
}
