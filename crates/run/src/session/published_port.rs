//! Carries connections from a port on the host to a port on the box's loopback.

use std::io;
use std::net::SocketAddr;

use runpen_guest::channel::Channel;
use runpen_guest::pause_on_error;
use runpen_guest::protocol::{ToBox, send};
use runpen_host::{Error, Reporter};
use tokio::io::copy_bidirectional;
use tokio::net::TcpListener;

use crate::launch::options::Access;
use crate::network::box_probe::BoxProbe;
use crate::network::port::Port;

/// A [`Port`] whose address on the host is bound.
pub struct PublishedPort {
    listener: std::net::TcpListener,
    in_box: u16,
}

impl PublishedPort {
    pub fn bind(port: Port) -> Result<Self, Error> {
        let (listener, in_box) = port.listen()?;
        Ok(Self { listener, in_box })
    }

    /// Binds every port, or none.
    pub fn bind_all(ports: &[Port]) -> Result<Vec<Self>, Error> {
        ports.iter().copied().map(Self::bind).collect()
    }

    /// Binds the ports of a run. A saved one that is taken gets a free port of the host.
    pub fn bind_for_run(access: &Access, reporter: &dyn Reporter) -> Result<Vec<Self>, Error> {
        let bind = |port: &Port| match Self::bind(*port) {
            Err(_) if access.saved_ports.contains(port) => {
                let on_host = SocketAddr::new(port.on_host.ip(), 0);
                let moved = Self::bind(Port { on_host, ..*port })?;
                reporter.note(&format!(
                    "{} is taken, so the box's port {} is at {}",
                    port.on_host,
                    port.in_box,
                    moved.listener.local_addr()?
                ));
                Ok(moved)
            }
            outcome => outcome,
        };
        access.ports.iter().map(bind).collect()
    }

    /// Serves in the background, for as long as the runtime lasts.
    pub fn serve(self, channel: Channel, probe: &BoxProbe) -> io::Result<()> {
        probe.note_published(self.in_box);
        let listener = TcpListener::from_std(self.listener)?;
        let in_box = self.in_box;
        tokio::spawn(async move {
            loop {
                let Some((mut connection, _)) = pause_on_error(listener.accept().await).await
                else {
                    continue;
                };
                let mut stream = channel.open();
                tokio::spawn(async move {
                    connection.set_nodelay(true)?;
                    send(&mut stream, &ToBox::Connect(in_box)).await?;
                    copy_bidirectional(&mut connection, &mut stream).await
                });
            }
        });
        Ok(())
    }
}
