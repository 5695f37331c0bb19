//! The helper's sockets in the box, each of which is handed over or leads to a stream of the channel.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;

use rustix::process;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream, UnixListener};

use crate::channel::{Channel, Stream};
use crate::protocol::{Program, Purpose, ToBox, receive, send};
use crate::{RunFolder, handover};

/// Serves a stream that the host has opened.
pub async fn serve(channel: Channel, mut stream: Stream) -> io::Result<()> {
    match receive(&mut stream).await? {
        ToBox::Connect(port) => {
            let addresses =
                [SocketAddr::from((Ipv4Addr::LOCALHOST, port)), (Ipv6Addr::LOCALHOST, port).into()];
            let mut server = TcpStream::connect(&addresses[..]).await?;
            server.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut server, &mut stream).await.map(drop)
        }
        ToBox::Listen(index, address) => {
            let failure = bind(address).await.map(|it| on_port(&channel, index, it)).err();
            send(&mut stream, &failure.map(|it| it.to_string())).await
        }
    }
}

async fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| {
        io::Error::new(error.kind(), format!("cannot listen on {address} in the box: {error}"))
    })
}

fn on_port(channel: &Channel, index: usize, listener: TcpListener) {
    let channel = channel.clone();
    tokio::spawn(async move {
        loop {
            let Some((connection, _)) = or_pause(listener.accept().await).await else { continue };
            let _ = connection.set_nodelay(true);
            tokio::spawn(carry(channel.clone(), Purpose::Connection(index), connection));
        }
    });
}

fn on_socket(channel: &Channel, listener: UnixListener, purpose: fn() -> Purpose) {
    let channel = channel.clone();
    tokio::spawn(async move {
        loop {
            let Some((connection, _)) = or_pause(listener.accept().await).await else { continue };
            tokio::spawn(carry(channel.clone(), purpose(), connection));
        }
    });
}

pub async fn listen(
    channel: &Channel,
    program: &Program,
    handover: Option<OwnedFd>,
) -> io::Result<()> {
    for (index, address) in program.listeners.iter().enumerate() {
        match (bind(*address).await?, &handover) {
            (listener, Some(host)) => handover::give(host, listener)?,
            (listener, None) => on_port(channel, index, listener),
        }
    }
    let folder = RunFolder(program.folder.path().to_owned());
    let console = match process::getpid().is_init() && program.relayed.is_none() {
        true => "/dev/console".into(),
        false => runpen_files::platform::path_of(rustix::stdio::stdout())?,
    };
    std::os::unix::fs::symlink(console, folder.console())?;
    #[cfg(target_os = "linux")]
    on_pipes(channel, &folder)?;
    match (folder.at_socket(UnixListener::bind)?, &handover) {
        (listener, Some(host)) => handover::give(host, listener)?,
        (listener, None) => on_socket(channel, listener, || Purpose::Shell),
    }
    if process::getpid().is_init() {
        on_socket(channel, UnixListener::bind(folder.ssh_agent())?, || Purpose::SshAgent);
    }
    Ok(())
}

#[cfg(target_os = "linux")]
fn on_pipes(channel: &Channel, folder: &RunFolder) -> io::Result<()> {
    use crate::pipes;

    std::fs::create_dir(folder.pipes())?;
    for place in 0..pipes::SPARE_PAIRS {
        let (pipes, channel) = (folder.pipes(), channel.clone());
        let make = move |round: u64| pipes::Pair::new(pipes.join(format!("{place}-{round}")));
        let mut pair = make(0)?;
        tokio::spawn(async move {
            for round in 1.. {
                tokio::spawn(carry(channel.clone(), Purpose::Shell, pair.accept().await?));
                pair = make(round)?;
            }
            io::Result::Ok(())
        });
    }
    Ok(())
}

/// Accepting fails when descriptors run out, which passes as connections end.
pub async fn or_pause<T>(accepted: io::Result<T>) -> Option<T> {
    if accepted.is_err() {
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    accepted.ok()
}

async fn carry(
    channel: Channel,
    purpose: Purpose,
    mut local: impl AsyncRead + AsyncWrite + Unpin,
) -> io::Result<()> {
    let len = if matches!(purpose, Purpose::Connection(_)) {
        crate::channel::MAX_DATA_LEN
    } else {
        16 << 10
    };
    let mut stream = channel.open();
    send(&mut stream, &purpose).await?;
    tokio::io::copy_bidirectional_with_sizes(&mut local, &mut stream, len, len).await.map(drop)
}
