//! The MCP shim, which is started in place of an MCP server's program. It has the server's messages
//! recorded, or has the host answer for the server.
//!
//! Invariant: a recorded server is the very process that the agent started, so its signals and its
//! status are its own. The server runs even if the host cannot be reached.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use nix::unistd::ForkResult;
use parking_lot::Mutex;
use runpen_files::OsText;

use crate::command_env::set_command_env;
use crate::exit::cannot_start;
use crate::framing::send_blocking;
use crate::host_link::HostLink;
use crate::protocol::{Exit, FromShim, McpShimCall, ToMcpShim};
use crate::run_folder::{MCP_SHIM, RunFolder, find_real_program};
use crate::stdio::{pump, pump_observed, release_stdio, unbuffered_stdio};
use crate::variables::{IN_COMMAND, names_with_values};

/// `link_name` is the name under which this process was started.
pub fn run(folder: &RunFolder, link_name: &str) -> Exit {
    let server = Server::from_args(link_name);
    let answer = if std::env::var_os(IN_COMMAND).is_none() {
        HostLink::ask(folder, &FromShim::McpShim(server.call())).ok()
    } else {
        None
    };
    let mut command = match &answer {
        Some((_, ToMcpShim::Shell(shell))) => server.command(shell.path()),
        _ => server.command("/bin/sh".as_ref()),
    };
    match answer {
        Some((link, ToMcpShim::Replay)) => return join_agent_to_host(link),
        Some((link, ToMcpShim::Record { env })) => {
            set_command_env(&mut command, &env);
            let _ = insert_recorder(&mut command, link.to_host);
        }
        Some((_, ToMcpShim::Quiet { env })) => set_command_env(&mut command, &env),
        _ => {}
    }
    let error = command.exec();
    let program = server.words.first().map(|word| word.to_string_lossy()).unwrap_or_default();
    cannot_start(&program, &error)
}

/// What the agent meant to start. The fields are those of [`McpShimCall`].
struct Server {
    name: Option<OsString>,
    words: Vec<OsString>,
    is_script: bool,
}

impl Server {
    fn from_args(link_name: &str) -> Self {
        let mut words: Vec<OsString> = std::env::args_os().skip(1).collect();
        if link_name != MCP_SHIM {
            words.insert(0, link_name.into());
            Self { name: None, words, is_script: false }
        } else if words.len() < 2 {
            Self { name: None, words, is_script: true }
        } else {
            Self { name: Some(words.remove(0)), words, is_script: false }
        }
    }

    fn call(&self) -> McpShimCall {
        McpShimCall {
            name: self.name.as_ref().map(|name| name.to_string_lossy().into_owned()),
            words: self.words.iter().map(OsText::from).collect(),
            is_script: self.is_script,
            variables: names_with_values(),
        }
    }

    /// The command that starts the real server. `shell` is used only for a script.
    fn command(&self, shell: &Path) -> Command {
        match self.words.split_first() {
            Some((program, args)) if !self.is_script => {
                let bare_name = program.to_str().filter(|program| !program.contains('/'));
                let mut command = Command::new(bare_name.map_or(program.into(), find_real_program));
                command.arg0(program).args(args);
                command
            }
            _ => {
                let mut command = Command::new(shell);
                command.arg("-c").args(&self.words);
                command
            }
        }
    }
}

/// Lets the host be the server, until the agent or the host closes its end.
fn join_agent_to_host(HostLink { from_host, to_host }: HostLink) -> Exit {
    let Ok((stdin, stdout)) = unbuffered_stdio() else { return Exit::Code(1) };
    std::thread::spawn(move || {
        pump(stdin, to_host);
        std::process::exit(0)
    });
    pump(from_host, stdout);
    Exit::Code(0)
}

/// Puts a process between the agent and `command`, which reports all that passes to the host.
fn insert_recorder(command: &mut Command, to_host: File) -> io::Result<()> {
    let (server_stdin, to_server) = io::pipe()?;
    let (from_server, server_stdout) = io::pipe()?;
    let (stdin, stdout) = unbuffered_stdio()?;
    #[allow(unsafe_code)]
    // SAFETY: this process has one thread, so the child may do anything that the parent could.
    let fork = || unsafe { nix::unistd::fork() };
    if let ForkResult::Parent { child } = fork()? {
        let _ = nix::sys::wait::waitpid(child, None);
        command.stdin(OwnedFd::from(server_stdin)).stdout(OwnedFd::from(server_stdout));
        return Ok(());
    }
    // The second fork leaves the server with no child that it does not know of.
    if fork().is_ok_and(ForkResult::is_parent) {
        std::process::exit(0);
    }
    drop(server_stdin);
    drop(server_stdout);
    release_stdio();

    let to_host = Arc::new(Mutex::new(to_host));
    let report = move |message: FromShim| drop(send_blocking(&mut *to_host.lock(), &message));
    let report_request = report.clone();
    std::thread::spawn(move || {
        pump_observed(stdin, to_server, |bytes| {
            report_request(FromShim::Rpc { from_server: false, bytes: bytes.to_vec() });
        });
    });
    pump_observed(from_server, stdout, |bytes| {
        report(FromShim::Rpc { from_server: true, bytes: bytes.to_vec() });
    });
    std::process::exit(0)
}
