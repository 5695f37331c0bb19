//! The host's way of looking into the running box, and of connecting to a server there.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use parking_lot::Mutex;
use runpen_files::OsText;
use runpen_guest::channel::{Channel, Stream};
use runpen_guest::protocol::{Freshness, Sockets, ToBox, receive, send};
use serde::de::DeserializeOwned;

/// The box can keep its helper busy, and must not hold up a command by that.
const PATIENCE: Duration = Duration::from_secs(2);

/// Each question gives `None` while no box answers.
#[derive(Default)]
pub struct BoxProbe {
    channel: Mutex<Option<Channel>>,
    /// The ports on which runpen itself listens in the box.
    own_ports: Mutex<BTreeSet<u16>>,
    /// The box's ports that the host reaches.
    published_ports: Mutex<BTreeSet<u16>>,
}

impl BoxProbe {
    pub fn attach(&self, channel: Channel) {
        *self.channel.lock() = Some(channel);
    }

    pub fn note_own_port(&self, port: u16) {
        self.own_ports.lock().insert(port);
    }

    pub fn is_own_port(&self, port: u16) -> bool {
        self.own_ports.lock().contains(&port)
    }

    pub fn note_published(&self, port: u16) {
        self.published_ports.lock().insert(port);
    }

    pub fn is_published(&self, port: u16) -> bool {
        self.published_ports.lock().contains(&port)
    }

    pub async fn sockets(&self, freshness: Freshness) -> Option<Sockets> {
        Some(self.ask(&ToBox::Sockets(freshness)).await?.0)
    }

    /// Whether the box has each of `paths`.
    pub async fn has_paths(&self, paths: &[PathBuf]) -> Option<Vec<bool>> {
        Some(self.ask(&ToBox::HasPaths(paths.iter().map(OsText::from).collect())).await?.0)
    }

    /// A connection to the first of these addresses in the box at which a server listens.
    pub async fn dial(&self, addresses: Vec<SocketAddr>) -> Option<Stream> {
        let (is_connected, stream): (bool, _) = self.ask(&ToBox::Dial(addresses)).await?;
        is_connected.then_some(stream)
    }

    async fn ask<T: DeserializeOwned>(&self, question: &ToBox) -> Option<(T, Stream)> {
        let mut stream = self.channel.lock().as_ref()?.open();
        send(&mut stream, question).await.ok()?;
        let answer = tokio::time::timeout(PATIENCE, receive(&mut stream)).await.ok()?.ok()?;
        Some((answer, stream))
    }
}
