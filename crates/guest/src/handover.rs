//! Passes the box's listening sockets from the helper to the host, where descriptors can be passed.
//!
//! The sockets stay in the box's network, but their connections no longer go through the helper.
//! The helper sends any socket for the host's own addresses, then the sockets of
//! [`Program::listeners`](crate::protocol::Program::listeners) in
//! order, then the shims' socket, and then any write journal's filter. The handover socket
//! is closed before anything else runs in the box.
//!
//! A container inherits no socket. Where it shares the host's kernel, its helper connects to one that is
//! mounted, and sends only the program's listeners.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use tokio::io::{AsyncReadExt, Interest};

/// The name of a container's socket, in the [folder](crate::RunFolder::handover) for it.
pub const SOCKET_NAME: &str = "socket";

/// Sends one listener to the host.
pub(crate) fn give(socket: &OwnedFd, listener: impl AsFd) -> io::Result<()> {
    let fds = [listener.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&fds));
    sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}

/// Installs the write journal's filter. Sends the host its listener and the box's `/`, or else the
/// number of the error.
#[cfg(target_os = "linux")]
pub(crate) fn give_write_filter(socket: &OwnedFd) -> io::Result<()> {
    let top = std::fs::File::open("/")?;
    let filter = crate::write_filter::install();
    let errno = filter.as_ref().err().map_or(0, |error| error.raw_os_error().unwrap_or(1));
    rustix::io::write(socket, &[errno as u8])?;
    if let Ok(listener) = filter {
        give(socket, listener)?;
        return give(socket, top);
    }
    // With no filter to hold its writes back, the agent must wait for all of checkpoint 0.
    match rustix::io::retry_on_intr(|| rustix::io::read(socket, &mut [0]))? {
        0 => Err(io::Error::other("the first checkpoint has failed")),
        _ => Ok(()),
    }
}

/// Tells a helper that has no filter to start the agent.
pub async fn start_without_filter(socket: &mut tokio::net::UnixStream) -> io::Result<()> {
    tokio::io::AsyncWriteExt::write_u8(socket, 0).await
}

/// Receives the listener of the write journal's filter and the box's `/`, or else why there is no filter.
pub async fn take_write_filter(
    socket: &mut tokio::net::UnixStream,
) -> io::Result<Result<[OwnedFd; 2], Errno>> {
    Ok(match socket.read_u8().await? {
        0 => Ok([take(socket).await?, take(socket).await?]),
        errno => Err(Errno::from_raw_os_error(errno.into())),
    })
}

/// Receives the next listener from the helper.
pub async fn take(socket: &tokio::net::UnixStream) -> io::Result<OwnedFd> {
    let receive = || {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty())?;
        let listener = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
            _ => None,
        });
        listener.ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    };
    let listener: OwnedFd = socket.async_io(Interest::READABLE, receive).await?;
    rustix::io::fcntl_setfd(&listener, rustix::io::FdFlags::CLOEXEC)?;
    Ok(listener)
}
