//! Relays standard input where a pipe cannot be peeked at. It reads ahead of the agent.

use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;

use crate::input::{Input, OnInput};

/// Relays standard input to the agent.
pub struct Feeder;

impl Feeder {
    /// Also returns the agent's standard input.
    pub(crate) fn start(on_input: OnInput) -> io::Result<(Self, OwnedFd)> {
        let (agent_stdin, mut to_agent) = io::pipe()?;
        let mut buffer = [0; 4096];
        std::thread::Builder::new().spawn(move || {
            while let Ok(len @ 1..) = io::stdin().read(&mut buffer)
                && to_agent.write_all(&buffer[..len]).is_ok()
            {
                on_input(Input::Stream(&buffer[..len]));
            }
        })?;
        Ok((Self, agent_stdin.into()))
    }
}
