//! The helper's sockets in the box. Each is handed over to the host, or has its connections carried
//! there as streams of the channel.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::process;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream, UnixListener};

use super::start_error::StartError;
use crate::channel::{Channel, MAX_DATA_LEN, Stream};
use crate::protocol::{Program, Purpose, ToBox, receive, send};
use crate::run_folder::RunFolder;
use crate::{handover, tcp};

/// The buffer for a connection that carries messages, and no bulk data.
const SMALL_BUFFER_LEN: usize = 16 << 10;

/// Opens all that the agent will connect to. `handover` is the socket for the [`handover`], if any.
pub async fn open_all(
    channel: &Channel,
    program: &Program,
    handover: Option<OwnedFd>,
) -> Result<(), StartError> {
    #[cfg(target_os = "linux")]
    if let Some(host) = handover.as_ref().filter(|_| program.gets_addresses) {
        crate::addresses::ask_for(host)?;
    }
    let folder = RunFolder(program.folder.path().to_owned());
    // An engine in a virtual machine cannot reach this socket, and then the channel carries all.
    let mounted = || UnixStream::connect(folder.handover().join(handover::SOCKET_NAME)).ok();
    let mut mounted = program.relayed.as_ref().and_then(|_| mounted()).map(OwnedFd::from);
    for (index, address) in program.listeners.iter().enumerate() {
        let listener = bind(*address).await.map_err(StartError::CannotListen)?;
        match &handover {
            Some(host) => handover::give(host, listener)?,
            None => {
                mounted.take_if(|host| handover::give(host, &listener).is_err());
                if mounted.is_none() {
                    serve_port(channel, index, listener);
                }
            }
        }
    }
    link_console(&folder, program)?;
    #[cfg(target_os = "linux")]
    serve_named_pipes(channel, &folder)?;
    let shim_socket = folder.at_shim_socket(UnixListener::bind)?;
    match &handover {
        Some(host) => handover::give(host, shim_socket)?,
        None => serve_socket(channel, shim_socket, || Purpose::Shell),
    }
    if process::getpid().is_init() {
        serve_socket(channel, UnixListener::bind(folder.ssh_agent())?, || Purpose::SshAgent);
    }
    // This comes last, since from now on each write waits for the host.
    #[cfg(target_os = "linux")]
    if let Some(host) = handover.filter(|_| program.has_write_journal) {
        handover::give_write_filter(&host)?;
    }
    Ok(())
}

/// Serves a stream that the host has opened.
pub async fn serve_host_stream(channel: Channel, mut stream: Stream) -> io::Result<()> {
    match receive(&mut stream).await? {
        ToBox::Connect(port) => {
            let addresses =
                [SocketAddr::from((Ipv4Addr::LOCALHOST, port)), (Ipv6Addr::LOCALHOST, port).into()];
            let mut server = TcpStream::connect(&addresses[..]).await?;
            server.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut server, &mut stream).await.map(drop)
        }
        ToBox::Listen(index, address) => {
            let failure = match bind(address).await {
                Ok(listener) => {
                    serve_port(&channel, index, listener);
                    None
                }
                Err(message) => Some(message),
            };
            send(&mut stream, &failure).await
        }
        ToBox::Dial(addresses) => {
            let server = TcpStream::connect(&addresses[..]).await;
            send(&mut stream, &server.is_ok()).await?;
            let mut server = server?;
            server.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut server, &mut stream).await.map(drop)
        }
        ToBox::Sockets(freshness) => send(&mut stream, &tcp::sockets(freshness)).await,
        ToBox::HasPaths(paths) => {
            let found: Vec<_> = paths.iter().map(|path| path.path().exists()).collect();
            send(&mut stream, &found).await
        }
    }
}

/// The error is a message for the user.
async fn bind(address: SocketAddr) -> Result<TcpListener, String> {
    let listener = TcpListener::bind(address).await.inspect(|_| tcp::note_own(address.port()));
    listener.map_err(|error| format!("cannot listen on {address} in the box: {error}"))
}

/// Lets a shim tell the run's own terminal from any other.
fn link_console(folder: &RunFolder, program: &Program) -> io::Result<()> {
    let console = if process::getpid().is_init() && program.relayed.is_none() {
        "/dev/console".into()
    } else {
        runpen_files::platform::path_of(rustix::stdio::stdout())?
    };
    std::os::unix::fs::symlink(console, folder.console())
}

fn serve_port(channel: &Channel, index: usize, listener: TcpListener) {
    let channel = channel.clone();
    tokio::spawn(async move {
        loop {
            let Some((connection, _)) = pause_on_error(listener.accept().await).await else {
                continue;
            };
            let _ = connection.set_nodelay(true);
            tokio::spawn(carry_to_host(channel.clone(), Purpose::Connection(index), connection));
        }
    });
}

fn serve_socket(channel: &Channel, listener: UnixListener, purpose: fn() -> Purpose) {
    let channel = channel.clone();
    tokio::spawn(async move {
        loop {
            let Some((connection, _)) = pause_on_error(listener.accept().await).await else {
                continue;
            };
            tokio::spawn(carry_to_host(channel.clone(), purpose(), connection));
        }
    });
}

/// Keeps a pair of pipes ready in each slot, and makes a new one whenever a shim has taken it.
#[cfg(target_os = "linux")]
fn serve_named_pipes(channel: &Channel, folder: &RunFolder) -> io::Result<()> {
    use crate::named_pipes::{PipePair, SPARE_PAIRS};

    std::fs::create_dir(folder.named_pipes())?;
    for slot in 0..SPARE_PAIRS {
        let pipes = folder.named_pipes();
        let create_pair = move |round: u64| PipePair::create(pipes.join(format!("{slot}-{round}")));
        let mut pair = create_pair(0)?;
        let channel = channel.clone();
        tokio::spawn(async move {
            for round in 1.. {
                tokio::spawn(carry_to_host(channel.clone(), Purpose::Shell, pair.accept().await?));
                pair = create_pair(round)?;
            }
            io::Result::Ok(())
        });
    }
    Ok(())
}

/// Returns what was accepted, or pauses after an error. Accepting fails when descriptors run out,
/// which passes as connections end.
pub async fn pause_on_error<T>(accepted: io::Result<T>) -> Option<T> {
    if accepted.is_err() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    accepted.ok()
}

async fn carry_to_host(
    channel: Channel,
    purpose: Purpose,
    mut connection: impl AsyncRead + AsyncWrite + Unpin,
) -> io::Result<()> {
    let len =
        if matches!(purpose, Purpose::Connection(_)) { MAX_DATA_LEN } else { SMALL_BUFFER_LEN };
    let mut stream = channel.open();
    send(&mut stream, &purpose).await?;
    tokio::io::copy_bidirectional_with_sizes(&mut connection, &mut stream, len, len).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::channel::Side;
    use crate::protocol::FromHelper;

    /// What the helper reports of `listeners`, in a run whose folder is missing.
    async fn report_for(listeners: Vec<SocketAddr>) -> FromHelper {
        let (channel, _) = Channel::start(Side::Box, tokio::io::empty(), tokio::io::sink());
        let parent = tempfile::tempdir().unwrap();
        let program = Program {
            path: "true".into(),
            args: Vec::new(),
            env: Vec::new(),
            cwd: "/".into(),
            listeners,
            folder: parent.path().join("missing").into(),
            prelude: None,
            relayed: None,
            has_memory_limit: false,
            has_write_journal: false,
            gets_addresses: false,
        };
        open_all(&channel, &program, None).await.unwrap_err().into()
    }

    #[tokio::test]
    async fn a_port_in_use_is_told_apart_from_other_failures() {
        let occupant = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let address = occupant.local_addr().unwrap();

        let FromHelper::CannotListen(message) = report_for(vec![address]).await else { panic!() };
        assert!(message.starts_with(&format!("cannot listen on {address} in the box: ")));
        assert!(matches!(report_for(Vec::new()).await, FromHelper::Failed(_)));
    }
}
