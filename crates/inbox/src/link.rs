//! A shim's or a stand-in's connection to the host, and the variables that the host has it change.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;

use serde::de::DeserializeOwned;

use crate::protocol::{FromShim, Swap, receive_blocking, send_blocking};
use crate::{HANDED_OVER, IN_COMMAND, RunFolder, shell_behind, without_stand_ins};

pub struct Link {
    pub from_host: File,
    pub to_host: File,
}

impl Link {
    /// Connects, sends `call`, and gives the host's reply.
    pub fn ask<T: DeserializeOwned>(folder: &RunFolder, call: &FromShim) -> io::Result<(Self, T)> {
        let mut link = match folder.at_socket(UnixStream::connect) {
            Ok(socket) => {
                let to_host = File::from(OwnedFd::from(socket));
                Self { from_host: to_host.try_clone()?, to_host }
            }
            #[cfg(target_os = "linux")]
            Err(_) => crate::pipes::connect(&folder.pipes())?,
            #[cfg(not(target_os = "linux"))]
            Err(error) => return Err(error),
        };
        send_blocking(&mut link.to_host, call)?;
        let reply = receive_blocking(&mut link.from_host)?;
        Ok((link, reply))
    }
}

/// Gives a command the user's variables in place of the agent's.
pub fn set_environment(command: &mut Command, swaps: &[Swap]) {
    command.env(IN_COMMAND, "1").env_remove(HANDED_OVER);
    command.envs(std::env::var_os("PATH").map(|path| ("PATH", without_stand_ins(&path))));
    // An agent may tell its commands which shell it uses.
    command.envs(
        std::env::var_os("SHELL")
            .and_then(|it| shell_behind(it.as_ref()))
            .map(|real| ("SHELL", real)),
    );
    // An agent may add to a list, such as `NO_PROXY`.
    let is_the_runs = |now: &[u8], swap: &Swap| {
        matches!(now.strip_prefix(swap.from.bytes()), Some([] | [b',', ..]))
    };
    let applies = |swap: &&Swap| {
        std::env::var_os(&swap.name)
            .map_or(swap.even_if_unset, |now| is_the_runs(now.as_encoded_bytes(), swap))
    };
    for swap in swaps.iter().filter(applies) {
        match &swap.to {
            Some(value) => command.env(&swap.name, &value.0),
            None => command.env_remove(&swap.name),
        };
    }
}
