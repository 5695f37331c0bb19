//! Makes the agent's standard input, output and error: from this process's own, or from a recording.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::FileType;

use crate::input::OnInput;
use crate::pty::Pty;
use crate::stdin::Feeder;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StdinKind {
    Terminal,
    /// A pipe, a socket or a regular file.
    Stream,
    #[default]
    Null,
}

/// What this process's standard input is.
pub fn stdin_kind() -> StdinKind {
    if io::stdin().is_terminal() {
        return StdinKind::Terminal;
    }
    match rustix::fs::fstat(io::stdin()).map(|stat| FileType::from_raw_mode(stat.st_mode)) {
        Ok(FileType::Fifo | FileType::Socket | FileType::RegularFile) => StdinKind::Stream,
        _ => StdinKind::Null,
    }
}

/// The descriptors that go into the box.
pub struct GuestStdio {
    pub stdio: [OwnedFd; 3],
    /// The pty's slave, if any of the three is a terminal.
    pub terminal: Option<OwnedFd>,
}

/// What stays on the host. Dropping this stops the relays and restores the terminal.
#[derive(Default)]
pub struct Relays {
    pub pty: Option<Pty>,
    pub feeder: Option<Feeder>,
}

/// Gives the agent what this process has: a pty for each terminal, and other outputs as they are.
pub fn inherit(on_input: &OnInput) -> io::Result<(Relays, GuestStdio)> {
    let (pty, terminal) = Pty::open(on_input.clone())?.unzip();
    let for_guest = |fd: BorrowedFd<'_>| match &terminal {
        Some(terminal) if fd.is_terminal() => terminal.try_clone(),
        _ => fd.try_clone_to_owned(),
    };
    let (feeder, stdin) = match stdin_kind() {
        StdinKind::Terminal => (None, for_guest(rustix::stdio::stdin())?),
        StdinKind::Stream => {
            let (feeder, stdin) = Feeder::start(on_input.clone())?;
            (Some(feeder), stdin)
        }
        StdinKind::Null => (None, File::open("/dev/null")?.into()),
    };
    let stdio = [stdin, for_guest(rustix::stdio::stdout())?, for_guest(rustix::stdio::stderr())?];
    Ok((Relays { pty, feeder }, GuestStdio { stdio, terminal }))
}

/// Standard input and output with nobody at the other end.
#[derive(Default)]
pub struct Detached {
    pub stdin: StdinKind,
    /// What the agent will read from its standard input.
    pub input: Vec<u8>,
    /// Whether standard output and error are terminals.
    pub on_terminal: [bool; 2],
    /// The terminal's rows and columns.
    pub size: (u16, u16),
}

/// Gives the agent the input, and sends the outputs that are no terminals to `output`.
pub fn detached(detached: Detached, output: impl AsFd) -> io::Result<(Relays, GuestStdio)> {
    let Detached { stdin, mut input, on_terminal, size } = detached;
    let is_typed = stdin == StdinKind::Terminal;
    let keystrokes = if is_typed { std::mem::take(&mut input) } else { Vec::new() };
    let needs_pty = is_typed || on_terminal.contains(&true);
    let (pty, terminal) = needs_pty.then(|| Pty::unattended(keystrokes, size)).transpose()?.unzip();
    let for_guest = |is_terminal: bool| match &terminal {
        Some(terminal) if is_terminal => terminal.try_clone(),
        _ => output.as_fd().try_clone_to_owned(),
    };
    let stdin = match stdin {
        StdinKind::Null => File::open("/dev/null")?.into(),
        StdinKind::Terminal => for_guest(is_typed)?,
        StdinKind::Stream => {
            let (reader, mut writer) = io::pipe()?;
            std::thread::Builder::new().spawn(move || writer.write_all(&input))?;
            reader.into()
        }
    };
    let stdio = [stdin, for_guest(on_terminal[0])?, for_guest(on_terminal[1])?];
    Ok((Relays { pty, feeder: None }, GuestStdio { stdio, terminal }))
}
