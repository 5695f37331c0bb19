//! The host's side of the agent's standard input, output and error.
//!
//! The box never holds the user's terminal: it gets a pty, which is relayed. This crate knows no
//! box and no store, and reports what passes through a callback.

mod escapes;
mod keeper;
mod pty;
mod redirects;
mod relay;
mod screen_modes;
#[cfg_attr(target_os = "linux", path = "stdin/peeking.rs")]
#[cfg_attr(not(target_os = "linux"), path = "stdin/plain.rs")]
mod stdin;

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use rustix::fs::FileType;

pub use escapes::keys_in;
pub use keeper::{KEEPER_ROLE, be_the_keeper};
pub use pty::{Keyboard, Pty, Tap};
pub use redirects::output_files;
pub use stdin::Feeder;

/// What the agent received.
pub enum Input<'a> {
    Keys(&'a [u8]),
    /// The words that had been shown when the first key came.
    Screen(Vec<String>),
    Resize {
        rows: u16,
        columns: u16,
    },
    /// From a pipe or a file.
    Stream(&'a [u8]),
}

pub type OnInput = Arc<dyn Fn(Input<'_>) + Send + Sync>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StdinKind {
    Terminal,
    Stream,
    #[default]
    Null,
}

pub fn stdin_kind() -> StdinKind {
    let kind = rustix::fs::fstat(io::stdin()).map(|stat| FileType::from_raw_mode(stat.st_mode));
    match kind {
        _ if io::stdin().is_terminal() => StdinKind::Terminal,
        Ok(FileType::Fifo | FileType::Socket | FileType::RegularFile) => StdinKind::Stream,
        _ => StdinKind::Null,
    }
}

/// The descriptors that go into the box.
pub struct Ends {
    pub stdio: [OwnedFd; 3],
    /// The pty, if any of the three is a terminal.
    pub terminal: Option<OwnedFd>,
}

/// What stays on the host. Dropping it stops the relays and restores the terminal.
#[derive(Default)]
pub struct Relays {
    pub pty: Option<Pty>,
    pub feeder: Option<Feeder>,
}

/// Gives the agent what this process has: a pty for each terminal, and other outputs as they are.
pub fn inherit(on_input: &OnInput) -> io::Result<(Relays, Ends)> {
    let own = [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()];
    let (pty, terminal) = Pty::open(on_input.clone())?.unzip();
    let pass = |index: usize| match &terminal {
        Some(terminal) if own[index].is_terminal() => terminal.try_clone(),
        _ => own[index].try_clone_to_owned(),
    };
    let (feeder, stdin) = match stdin_kind() {
        StdinKind::Terminal => (None, pass(0)?),
        StdinKind::Stream => {
            Feeder::start(on_input.clone()).map(|(feeder, fd)| (Some(feeder), fd))?
        }
        StdinKind::Null => (None, std::fs::File::open("/dev/null")?.into()),
    };
    Ok((Relays { pty, feeder }, Ends { stdio: [stdin, pass(1)?, pass(2)?], terminal }))
}

/// Standard input and output with nobody at the other end.
#[derive(Default)]
pub struct Detached {
    pub stdin: StdinKind,
    pub input: Vec<u8>,
    /// Whether standard output and error are terminals, and of how many rows and columns.
    pub on_terminal: [bool; 2],
    pub size: (u16, u16),
}

/// Gives the agent the input, and sends the outputs that are no terminals to `output`.
pub fn detached(detached: Detached, output: impl AsFd) -> io::Result<(Relays, Ends)> {
    let Detached { stdin, mut input, on_terminal, size } = detached;
    let keys = if stdin == StdinKind::Terminal { std::mem::take(&mut input) } else { Vec::new() };
    let needs_pty = stdin == StdinKind::Terminal || on_terminal.contains(&true);
    let (pty, terminal) = needs_pty.then(|| Pty::unattended(keys, size)).transpose()?.unzip();
    let pass = |is_terminal: bool| match &terminal {
        Some(terminal) if is_terminal => terminal.try_clone(),
        _ => output.as_fd().try_clone_to_owned(),
    };
    let stdin = match stdin {
        StdinKind::Null => std::fs::File::open("/dev/null")?.into(),
        StdinKind::Terminal => pass(true)?,
        StdinKind::Stream => {
            let (reader, mut writer) = io::pipe()?;
            std::thread::Builder::new().spawn(move || io::Write::write_all(&mut writer, &input))?;
            reader.into()
        }
    };
    let stdio = [stdin, pass(on_terminal[0])?, pass(on_terminal[1])?];
    Ok((Relays { pty, feeder: None }, Ends { stdio, terminal }))
}

/// A thread that is told to stop by the closing of a pipe, which it polls with its other work.
struct Worker {
    stop: Option<io::PipeWriter>,
    thread: Option<std::thread::JoinHandle<()>>,
}

impl Worker {
    fn spawn(work: impl FnOnce(io::PipeReader) + Send + 'static) -> io::Result<Self> {
        let (stopped, stop) = io::pipe()?;
        let thread = std::thread::Builder::new().spawn(move || work(stopped))?;
        Ok(Self { stop: Some(stop), thread: Some(thread) })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop = None;
        let _ = self.thread.take().map(std::thread::JoinHandle::join);
    }
}
