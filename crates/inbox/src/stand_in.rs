//! Stands in for an MCP server's program: has its messages recorded, or has the host answer for it.
//!
//! Invariant: a recorded server is the very process that the agent started, so its signals and its
//! status are its own. It runs even if the host cannot be reached.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};

use nix::unistd::{ForkResult, fork};
use runpen_files::OsText;

use crate::folder::{STAND_IN, find_real};
use crate::link::{Link, set_environment};
use crate::protocol::{Exit, FromShim, StandInCall, ToStandIn, send_blocking};
use crate::{IN_COMMAND, RunFolder, cannot_start};

pub fn run(folder: &RunFolder, link_name: &str) -> Exit {
    let mut words: Vec<OsString> = std::env::args_os().skip(1).collect();
    let is_script = link_name == STAND_IN && words.len() < 2;
    let name = (link_name == STAND_IN && !is_script).then(|| words.remove(0));
    if link_name != STAND_IN {
        words.insert(0, link_name.into());
    }
    let set = std::env::vars_os().filter(|(_, value)| !value.is_empty());
    let call = FromShim::StandIn(StandInCall {
        name: name.map(|name| name.to_string_lossy().into_owned()),
        words: words.iter().map(OsText::from).collect(),
        is_script,
        variables: set.filter_map(|(name, _)| name.into_string().ok()).collect(),
    });
    let asked = std::env::var_os(IN_COMMAND).is_none().then(|| Link::ask(folder, &call).ok());
    let (link, reply) = asked.flatten().unzip();

    let mut command = match (&reply, words.split_first()) {
        (_, Some((program, args))) if !is_script => {
            let bare = program.to_str().filter(|program| !program.contains('/'));
            let mut command = Command::new(bare.map_or(program.into(), find_real));
            command.arg0(program).args(args);
            command
        }
        (Some(ToStandIn::Shell(shell)), _) => script(shell.path(), &words),
        _ => script("/bin/sh".as_ref(), &words),
    };
    match link.zip(reply) {
        Some((link, ToStandIn::Replay)) => return relay(link),
        Some((link, ToStandIn::Record { env })) => {
            set_environment(&mut command, &env);
            let _ = listen_in(&mut command, link.to_host);
        }
        Some((_, ToStandIn::Quiet { env })) => set_environment(&mut command, &env),
        _ => {}
    }
    let error = command.exec();
    cannot_start(&words.first().map(|word| word.to_string_lossy()).unwrap_or_default(), &error)
}

fn script(shell: &std::path::Path, words: &[OsString]) -> Command {
    let mut command = Command::new(shell);
    command.arg("-c").args(words);
    command
}

/// Standard input and output with no buffer.
pub(crate) fn own_stdio() -> io::Result<(File, File)> {
    let copy = |fd: std::os::fd::BorrowedFd<'_>| fd.try_clone_to_owned().map(File::from);
    Ok((copy(io::stdin().as_fd())?, copy(io::stdout().as_fd())?))
}

pub(crate) fn pump(mut from: impl Read, mut to: impl Write, mut tell: impl FnMut(&[u8])) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(len @ 1..) = from.read(&mut buffer) {
        // First, so that the record has a request before its answer.
        tell(&buffer[..len]);
        if to.write_all(&buffer[..len]).is_err() {
            return;
        }
    }
}

/// Joins the agent to the host, until either has had enough.
fn relay(Link { from_host, to_host }: Link) -> Exit {
    let Ok((stdin, stdout)) = own_stdio() else { return Exit::Code(1) };
    std::thread::spawn(move || {
        pump(stdin, to_host, |_| {});
        std::process::exit(0)
    });
    pump(from_host, stdout, |_| {});
    Exit::Code(0)
}

/// Puts a process between the agent and `command`, which tells the host of all that passes.
fn listen_in(command: &mut Command, host: File) -> io::Result<()> {
    let ((server_reads, to_server), (from_server, server_writes)) = (io::pipe()?, io::pipe()?);
    let (stdin, stdout) = own_stdio()?;
    #[allow(unsafe_code)]
    // SAFETY: this process has one thread, so the child may do anything that the parent could.
    let split = || unsafe { fork() };
    if let ForkResult::Parent { child } = split()? {
        let _ = nix::sys::wait::waitpid(child, None);
        command.stdin(OwnedFd::from(server_reads)).stdout(OwnedFd::from(server_writes));
        return Ok(());
    }
    // Twice, so that the server has no child that it does not know of.
    if split().is_ok_and(|it| it.is_parent()) {
        std::process::exit(0);
    }
    drop((server_reads, server_writes));
    crate::shim::release_stdio();
    let host = Arc::new(Mutex::new(host));
    let teller = |from_server: bool| {
        let host = host.clone();
        move |bytes: &[u8]| {
            let mut host = host.lock().unwrap_or_else(PoisonError::into_inner);
            let _ =
                send_blocking(&mut *host, &FromShim::Rpc { from_server, bytes: bytes.to_vec() });
        }
    };
    let tell = teller(false);
    std::thread::spawn(move || pump(stdin, to_server, tell));
    pump(from_server, stdout, teller(true));
    std::process::exit(0)
}
