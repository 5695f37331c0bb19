//! The connection to the host that a shim, an MCP shim or a hook makes.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;

use crate::framing::{receive_blocking, send_blocking};
use crate::protocol::FromShim;
use crate::run_folder::RunFolder;

pub struct HostLink {
    pub from_host: File,
    pub to_host: File,
}

impl HostLink {
    /// Connects, sends `call`, and returns the connection with the host's reply.
    pub fn ask<T: DeserializeOwned>(folder: &RunFolder, call: &FromShim) -> io::Result<(Self, T)> {
        let mut link = Self::connect(folder)?;
        send_blocking(&mut link.to_host, call)?;
        let reply = receive_blocking(&mut link.from_host)?;
        Ok((link, reply))
    }

    fn connect(folder: &RunFolder) -> io::Result<Self> {
        match folder.at_shim_socket(UnixStream::connect) {
            Ok(socket) => {
                let to_host = File::from(OwnedFd::from(socket));
                Ok(Self { from_host: to_host.try_clone()?, to_host })
            }
            #[cfg(target_os = "linux")]
            Err(_) => {
                let (from_host, to_host) = crate::named_pipes::connect(&folder.named_pipes())?;
                Ok(Self { from_host, to_host })
            }
            #[cfg(not(target_os = "linux"))]
            Err(error) => Err(error),
        }
    }
}
