//! Lets hyper's pooling client get its connections from the [`Dialer`].

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::Uri;
use hyper::rt::ReadBufCursor;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::TokioIo;

use crate::dial::{Dialer, Peer};
use crate::failure::Failure;
use crate::io::Io;
use crate::origin::Origin;

#[derive(Clone)]
pub struct Connector(pub Arc<Dialer>);

impl tower_service::Service<Uri> for Connector {
    type Response = UpstreamConnection;
    type Error = Failure;
    type Future = Pin<Box<dyn Future<Output = Result<UpstreamConnection, Failure>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let dialer = self.0.clone();
        Box::pin(async move {
            let origin = Origin::of_uri(&uri).ok_or_else(|| Failure::Unreachable {
                origin: uri.to_string(),
                cause: "it is not an http or https URL".into(),
            })?;
            let (io, peer) = dialer.dial_http(&origin).await?;
            Ok(UpstreamConnection { io: TokioIo::new(io), peer })
        })
    }
}

pub struct UpstreamConnection {
    io: TokioIo<Box<dyn Io>>,
    peer: Peer,
}

impl Connection for UpstreamConnection {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.peer == Peer::Proxy)
    }
}

impl hyper::rt::Read for UpstreamConnection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        // Many servers end a reply by closing, with no `close_notify`. HTTP's own framing shows a cut.
        Pin::new(&mut self.io).poll_read(context, buffer).map(|read| match read {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
            other => other,
        })
    }
}

impl hyper::rt::Write for UpstreamConnection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(context)
    }
}
