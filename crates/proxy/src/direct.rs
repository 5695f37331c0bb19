//! Sends a request over a connection that the caller has opened, with no policy and no key.

use http::{Request, Response, StatusCode, header};
use hyper_util::rt::TokioIo;

use crate::body::{Body, boxed};
use crate::failure::{Failure, root_cause};
use crate::io::Io;
use crate::origin::Origin;
use crate::upstream::{drop_hop_by_hop, join_upgraded};

/// Sends a request whose URI is only a path and a query. `connection` must lead to `origin`.
pub async fn send_over(
    connection: Box<dyn Io>,
    origin: &Origin,
    mut request: Request<Body>,
) -> Result<Response<Body>, Failure> {
    let failed = |error: hyper::Error| Failure::unreachable(origin, root_cause(&error));
    let (mut sender, driver) = hyper::client::conn::http1::Builder::new()
        .preserve_header_case(true)
        .handshake(TokioIo::new(connection))
        .await
        .map_err(failed)?;
    tokio::spawn(driver.with_upgrades());
    let asks_for_upgrade = request.headers().contains_key(header::UPGRADE);
    let upgrade = asks_for_upgrade.then(|| hyper::upgrade::on(&mut request));
    drop_hop_by_hop(request.headers_mut(), asks_for_upgrade);
    let mut response = sender.send_request(request).await.map_err(failed)?;
    let is_upgraded = response.status() == StatusCode::SWITCHING_PROTOCOLS;
    if is_upgraded && let Some(client_side) = upgrade {
        tokio::spawn(join_upgraded(client_side, hyper::upgrade::on(&mut response)));
    }
    drop_hop_by_hop(response.headers_mut(), is_upgraded);
    Ok(response.map(boxed))
}
