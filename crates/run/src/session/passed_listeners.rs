//! Serves the listeners that a box's helper has handed over.

use std::io;
use std::net::{Shutdown, SocketAddr};
use std::os::fd::{AsFd, AsRawFd};
use std::pin::pin;
use std::sync::Arc;

use runpen_guest::channel::Channel;
use runpen_guest::{handover, pause_on_error};
use runpen_proxy::Listener;
use rustix::process::{Resource, getrlimit};
use tokio::io::BufReader;
use tokio::net::{TcpListener, UnixListener, UnixStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::session::open_files::OPEN_FILES;
use crate::session::services::Services;

/// Descriptors for the record itself.
const RESERVED: u64 = 256;

/// Once the sender of `ended` is dropped, it ends when all that the shims have sent is recorded.
pub async fn serve(
    socket: std::os::unix::net::UnixStream,
    entrances: Vec<(SocketAddr, Listener)>,
    services: Arc<Services>,
    channel: Channel,
    ended: watch::Receiver<()>,
) -> io::Result<()> {
    socket.set_nonblocking(true)?;
    let socket = UnixStream::from_std(socket)?;
    for (_, entrance) in entrances {
        let listener = TcpListener::from_std(handover::take(&socket).await?.into())?;
        tokio::spawn(door(listener, entrance, services.clone()));
    }
    let (shims, mut tasks) =
        (UnixListener::from_std(handover::take(&socket).await?.into())?, JoinSet::new());
    let mut own_end = ended.clone();
    loop {
        let accepted = tokio::select! {
            accepted = shims.accept() => pause_on_error(accepted).await,
            _ = own_end.changed() => break,
        };
        // A command goes on record even while the doors are crowded.
        if let Some((shim, _)) =
            accepted.filter(|(it, _)| is_below(it, open_files_allowed() - RESERVED / 2))
        {
            tasks.spawn(serve_shim(shim, services.clone(), channel.clone(), ended.clone()));
        }
        while tasks.try_join_next().is_some() {}
    }
    while tasks.join_next().await.is_some() {}
    Ok(())
}

/// A descriptor gets the lowest free number, which so tells how many are open.
fn is_below(connection: &impl AsRawFd, most: u64) -> bool {
    (connection.as_raw_fd() as u64) < most
}

fn open_files_allowed() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).clamp(2 * RESERVED, OPEN_FILES)
}

async fn door(listener: TcpListener, entrance: Listener, services: Arc<Services>) {
    loop {
        let accepted = pause_on_error(listener.accept().await).await;
        // Each may come to need a second descriptor.
        if let Some((connection, _)) =
            accepted.filter(|(it, _)| is_below(it, (open_files_allowed() - RESERVED) / 2))
        {
            let _ = connection.set_nodelay(true);
            tokio::spawn(services.proxy.clone().serve(entrance.clone(), connection));
        }
    }
}

async fn serve_shim(
    shim: UnixStream,
    services: Arc<Services>,
    channel: Channel,
    mut ended: watch::Receiver<()>,
) -> io::Result<()> {
    let same = std::os::unix::net::UnixStream::from(shim.as_fd().try_clone_to_owned()?);
    let mut serving = pin!(services.serve_shim(&channel, BufReader::new(shim)));
    tokio::select! {
        served = &mut serving => return served,
        // Its other end may have been passed to something that outlives the box.
        _ = ended.changed() => same.shutdown(Shutdown::Both)?,
    }
    serving.await
}
