//! Relays standard input where a pipe cannot be peeked at. It reads ahead of the agent.

use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;

use crate::{Input, OnInput};

pub struct Feeder;

impl Feeder {
    pub(crate) fn start(on_input: OnInput) -> io::Result<(Self, OwnedFd)> {
        let ((theirs, mut ours), mut buffer) = (io::pipe()?, [0; 4096]);
        std::thread::Builder::new().spawn(move || {
            while let Ok(len @ 1..) = io::stdin().read(&mut buffer)
                && ours.write_all(&buffer[..len]).is_ok()
            {
                on_input(Input::Stream(&buffer[..len]));
            }
        })?;
        Ok((Self, theirs.into()))
    }
}
