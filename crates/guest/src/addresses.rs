//! Gives the box's loopback the host's own addresses, so that they mean the box itself there.
//!
//! Nothing in the box has the privilege for that, but the host's user has it over the box's network.
//! So the helper hands over a netlink socket of that network, and the host writes to it.

use std::io;
use std::net::IpAddr;
use std::os::fd::OwnedFd;

use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{AddressFamily, SendFlags, SocketFlags, SocketType, sendto, socket_with};
use tokio::io::AsyncWriteExt;

use crate::handover;

// From the kernel's `rtnetlink.h`, `netlink.h` and `if_addr.h`.
const RTM_NEWADDR: u16 = 20;
const NLM_F_REQUEST_AND_CREATE: u16 = 0x401;
const IFA_LOCAL: u16 = 2;
const IFA_F_NODAD: u8 = 2;
const LOOPBACK_INDEX: u32 = 1;

/// With these, the box has both families. Otherwise glibc would drop the other family's answers, even
/// for `localhost`.
const OF_EACH_FAMILY: [&str; 2] = ["127.0.0.2", "fe80::1"];

/// The helper's part. It returns once the host has done its own.
pub(crate) fn ask_for(host: &OwnedFd) -> io::Result<()> {
    match socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None) {
        Ok(netlink) => handover::give(host, netlink)?,
        // The host waits for a descriptor, and does nothing with one that is no socket.
        Err(_) => handover::give(host, std::fs::File::open("/dev/null")?)?,
    }
    rustix::io::read(host, &mut [0])?;
    Ok(())
}

/// The host's part. An address that the kernel refuses stays out, and the box starts all the same.
pub async fn assign(helper: &mut tokio::net::UnixStream, addresses: &[IpAddr]) -> io::Result<()> {
    let netlink = handover::take(helper).await?;
    let fillers = OF_EACH_FAMILY.iter().filter_map(|address| address.parse().ok());
    for address in addresses.iter().copied().chain(fillers) {
        // With an explicit destination, the kernel judges the sender and not the socket's maker.
        let kernel = SocketAddrNetlink::new(0, 0);
        let _ = sendto(&netlink, &request_for(address), SendFlags::empty(), &kernel);
    }
    helper.write_u8(0).await
}

fn request_for(address: IpAddr) -> Vec<u8> {
    let (family, bytes) = match address {
        IpAddr::V4(v4) => (AddressFamily::INET, v4.octets().to_vec()),
        IpAddr::V6(v6) => (AddressFamily::INET6, v6.octets().to_vec()),
    };
    let prefix_len = bytes.len() as u8 * 8;
    let mut body = vec![family.as_raw() as u8, prefix_len, IFA_F_NODAD, 0];
    body.extend(LOOPBACK_INDEX.to_ne_bytes());
    body.extend((4 + bytes.len() as u16).to_ne_bytes());
    body.extend(IFA_LOCAL.to_ne_bytes());
    body.extend(bytes);

    let mut message = Vec::from((16 + body.len() as u32).to_ne_bytes());
    message.extend(RTM_NEWADDR.to_ne_bytes());
    message.extend(NLM_F_REQUEST_AND_CREATE.to_ne_bytes());
    // The sequence number and the sender's id.
    message.extend([0; 8]);
    message.extend(body);
    message
}
