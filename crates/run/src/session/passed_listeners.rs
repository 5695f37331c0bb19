//! Serves the listeners that the helper passes to the host as descriptors, which spares each byte
//! a hop over the channel.

use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd};
use std::pin::pin;
use std::sync::Arc;

use runpen_guest::channel::Channel;
use runpen_guest::{handover, pause_on_error};
use runpen_proxy::Listener;
use runpen_store::{Gap, GapKind};
use rustix::process::{Resource, getrlimit};
use tokio::io::BufReader;
use tokio::net::{TcpListener, UnixListener, UnixStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::record::write_journal::go_without_journal;
use crate::session::open_file_limit::MAX_OPEN_FILES;
use crate::session::services::Services;

/// Descriptors that are kept free for the record itself.
const RESERVED_FILES: u64 = 256;

/// Takes from `socket` each of the box's initial listeners and then the shims' listener, and serves
/// them. Once the sender of `box_ended` is dropped, it returns when all that the shims have sent is
/// recorded.
pub async fn serve(
    socket: std::os::unix::net::UnixStream,
    services: Arc<Services>,
    channel: Channel,
    mut box_ended: watch::Receiver<()>,
) -> io::Result<()> {
    socket.set_nonblocking(true)?;
    let mut socket = UnixStream::from_std(socket)?;
    #[cfg(target_os = "linux")]
    if !services.own_addresses.is_empty() {
        runpen_guest::addresses::assign(&mut socket, &services.own_addresses).await?;
    }
    serve_ports(&socket, &services).await?;
    let shims = UnixListener::from_std(handover::take(&socket).await?.into())?;
    if let Some(plan) = &services.journal {
        let recorder = &services.commands.recorder;
        match handover::take_write_filter(&mut socket).await? {
            Ok(filter) => plan.start(recorder, filter)?,
            Err(errno) => {
                go_without_journal(recorder, errno)?;
                handover::start_without_filter(&mut socket).await?;
            }
        }
    }
    let mut tasks = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            accepted = shims.accept() => pause_on_error(accepted).await,
            _ = box_ended.changed() => break,
        };
        // Shims have a higher limit, so a command is recorded even while the proxy is crowded.
        if let Some((shim, _)) = accepted
            && has_number_below(&shim, open_files_allowed() - RESERVED_FILES / 2)
        {
            tasks.spawn(serve_shim(shim, services.clone(), channel.clone(), box_ended.clone()));
        }
        while tasks.try_join_next().is_some() {}
    }
    while tasks.join_next().await.is_some() {}
    Ok(())
}

/// Takes the initial listeners of a container from the first who connects, which is its helper, and serves them.
pub async fn serve_ports_of_container(
    socket: std::os::unix::net::UnixListener,
    services: Arc<Services>,
) {
    let take_ports = async {
        socket.set_nonblocking(true)?;
        let (helper, _) = UnixListener::from_std(socket)?.accept().await?;
        serve_ports(&helper, &services).await
    };
    match take_ports.await {
        Ok(()) => tracing::info!("the container's traffic bypasses the engine's pipe"),
        // The helper serves each listener that it could not send.
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
        Err(error) => services.commands.recorder.gap(Gap::new(
            GapKind::Box,
            format!("the container may have had no proxy, since runpen could not take its ports: {error}"),
        )),
    }
}

async fn serve_ports(helper: &UnixStream, services: &Arc<Services>) -> io::Result<()> {
    for expected in services.listeners.initial() {
        let listener = TcpListener::from_std(handover::take(helper).await?.into())?;
        tokio::spawn(serve_connections(listener, expected.route.clone(), services.clone()));
    }
    Ok(())
}

/// A new descriptor gets the lowest free number, so its number tells how many are open.
fn has_number_below(connection: &impl AsRawFd, limit: u64) -> bool {
    (connection.as_raw_fd() as u64) < limit
}

fn open_files_allowed() -> u64 {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    limit.clamp(2 * RESERVED_FILES, MAX_OPEN_FILES)
}

async fn serve_connections(listener: TcpListener, route: Listener, services: Arc<Services>) {
    loop {
        // Each connection may come to need a second descriptor.
        if let Some((connection, _)) = pause_on_error(listener.accept().await).await
            && has_number_below(&connection, (open_files_allowed() - RESERVED_FILES) / 2)
        {
            let _ = connection.set_nodelay(true);
            tokio::spawn(services.proxy.clone().serve(route.clone(), connection));
        }
    }
}

async fn serve_shim(
    shim: UnixStream,
    services: Arc<Services>,
    channel: Channel,
    mut box_ended: watch::Receiver<()>,
) -> io::Result<()> {
    let duplicate = std::os::unix::net::UnixStream::from(shim.as_fd().try_clone_to_owned()?);
    let mut serving = pin!(services.serve_shim(&channel, BufReader::new(shim)));
    tokio::select! {
        served = &mut serving => return served,
        // The shim's end of the socket may have been passed to something that outlives the box.
        _ = box_ended.changed() => duplicate.shutdown(Shutdown::Both)?,
    }
    serving.await
}
