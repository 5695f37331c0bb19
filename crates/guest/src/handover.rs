//! Passes the box's listening sockets from the helper to the host, where descriptors can be passed.
//!
//! The sockets stay in the box's network, but their connections no longer go through the helper.
//! The helper sends the sockets of [`Program::listeners`](crate::protocol::Program::listeners) in
//! order, then the shims' socket. The handover socket is closed before anything else runs in the box.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use tokio::io::Interest;

/// Sends one listener to the host.
pub(crate) fn give(socket: &OwnedFd, listener: impl AsFd) -> io::Result<()> {
    let fds = [listener.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&fds));
    sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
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
