//! Carries the bytes of a tunnel untouched, and counts them.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::handler::{Handler, ProxyPort};
use crate::io::Io;
use crate::origin::Origin;

/// Copies between the `client` and the `server` at `to`, until both have finished or either fails.
pub async fn carry(
    handler: &impl Handler,
    port: ProxyPort,
    to: &Origin,
    client: impl Io,
    server: Box<dyn Io>,
) {
    let (from_client, to_client) = tokio::io::split(client);
    let (from_server, to_server) = tokio::io::split(server);
    let mut tally = Tally { handler, port, to, sent: 0, received: 0 };
    let _ = tokio::try_join!(
        pump(from_client, to_server, &mut tally.sent),
        pump(from_server, to_client, &mut tally.received)
    );
}

/// Reports a tunnel however it ends, also when the run ends first.
struct Tally<'a, H: Handler> {
    handler: &'a H,
    port: ProxyPort,
    to: &'a Origin,
    sent: u64,
    received: u64,
}

impl<H: Handler> Drop for Tally<'_, H> {
    fn drop(&mut self) {
        self.handler.tunnel_ended(self.port, self.to, self.sent + self.received);
    }
}

async fn pump(
    mut from: impl AsyncReadExt + Unpin,
    mut to: impl AsyncWriteExt + Unpin,
    count: &mut u64,
) -> io::Result<()> {
    // The buffer grows only for a connection that is busy.
    let mut buffer = vec![0; 16 << 10];
    loop {
        let len = from.read(&mut buffer).await?;
        if len == 0 {
            return to.shutdown().await;
        }
        to.write_all(&buffer[..len]).await?;
        to.flush().await?;
        *count += len as u64;
        if len == buffer.len() {
            buffer.resize((len * 2).min(256 << 10), 0);
        }
    }
}
