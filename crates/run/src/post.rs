//! Sends one JSON body to a URL that the user named, through their proxy and with their certificates.

use std::time::Duration;

use http::{HeaderMap, Request, header};
use runpen_proxy::{Origin, Policy, Reach, Upstream, full, read_whole};

use crate::{Error, Machine};

const PATIENCE: Duration = Duration::from_secs(60);
const MAX_REPLY_LEN: usize = 1 << 20;

/// Gives the reply's body, if its status is one of success.
pub fn post_json(
    machine: &Machine,
    url: &str,
    headers: HeaderMap,
    body: String,
) -> Result<String, Error> {
    let unusable = || Error::new("that is not an http or https URL");
    let origin = Origin::of_url(url).ok_or_else(unusable)?;
    let mut request = Request::post(url)
        .header(header::CONTENT_TYPE, "application/json")
        .body(full(body))
        .map_err(|_| unusable())?;
    request.headers_mut().extend(headers);
    let policy = Policy::new(vec![(&origin).into()], Reach::Nowhere);
    let upstream =
        Upstream::new(crate::host_network::host_network(&machine.env)?, policy, Vec::new(), None);
    let exchange = async {
        let (head, body) = upstream.send(&origin, request).await.map_err(Error::new)?.into_parts();
        let said =
            String::from_utf8_lossy(&read_whole(body, MAX_REPLY_LEN).await.unwrap_or_default())
                .into_owned();
        match head.status.is_success() {
            true => Ok(said),
            false => Err(Error::new(format!(
                "{origin} answered {}: {}",
                head.status,
                String::from_iter(said.chars().take(300))
            ))),
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let answer = runtime.block_on(async { tokio::time::timeout(PATIENCE, exchange).await });
    answer.map_err(|_| Error::new(format!("{origin} did not answer within a minute")))?
}
