//! The shim, which is started in place of a shell: it asks the host about the call, runs the real
//! shell, and reports. It runs for every command, so its start-up time counts.
//!
//! Invariant: the command gets the same bytes, status and signals as without the shim, and runs
//! even if the host cannot be reached.

mod capture;
mod host;
mod injection;
mod launcher;
mod outputs;
#[cfg_attr(all(target_os = "linux", not(feature = "portable")), path = "signals/witnessed.rs")]
#[cfg_attr(any(not(target_os = "linux"), feature = "portable"), path = "signals/plain.rs")]
mod signals;
mod terminal;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use runpen_files::OsText;
use rustix::process::Pid;

use self::host::Host;
use self::injection::{Injected, folder_at, inject};
use self::launcher::is_launcher;
use self::outputs::Outputs;
use self::signals::SignalForwarder;
#[cfg(all(target_os = "linux", not(feature = "portable")))]
pub use self::signals::run_witness;
use crate::command_env::set_command_env;
use crate::covered_shells::{CoveredStart, uncovered, under_name};
use crate::exit::cannot_start;
use crate::protocol::{Exit, Reached, Role, ShellCall, Sink, ToShim};
use crate::run_folder::{RunFolder, find_real_program, is_shim};
use crate::shim_policy::FindShimPolicy;
use crate::sigpipe;
use crate::stdio::{are_outputs_merged, release_stdio};
use crate::variables::{IN_COMMAND, names_with_values};

/// Runs the shell called `name`, with this process's arguments.
pub fn run(folder: &RunFolder, name: &str, argv0: &OsStr, find_policy: FindShimPolicy) -> Exit {
    run_shell(folder, name, real_shell_command(folder, name, argv0), Reached::ByShim, find_policy)
}

/// Runs the real shell in place of the covered one that this process was started as.
pub(crate) fn run_covered(
    start: &CoveredStart,
    argv0: &OsStr,
    find_policy: FindShimPolicy,
) -> Exit {
    let mut command = Command::new(start.real_shell());
    command.arg0(argv0);
    sigpipe::pass_on(&mut command);
    run_shell(&RunFolder::in_box(), start.name(), command, Reached::ByPath, find_policy)
}

/// `command` starts the real shell, and has no arguments yet.
fn run_shell(
    folder: &RunFolder,
    name: &str,
    mut command: Command,
    reached: Reached,
    find_policy: FindShimPolicy,
) -> Exit {
    let args: Vec<OsString> =
        std::env::args_os().skip(1).map(|arg| without_mcp_shim(folder, arg)).collect();
    let sinks = outputs::find_sinks(&folder.console());
    let merged = are_outputs_merged();

    // A shell that a command starts is a part of that command.
    let answer = if std::env::var_os(IN_COMMAND).is_none() {
        let call = ShellCall {
            shell: name.to_owned(),
            args: args.iter().map(OsText::from).collect(),
            cwd: folder_at(std::env::current_dir().unwrap_or_default()),
            is_launcher: is_launcher(&args),
            reached,
            variables: names_with_values(),
            merged,
            outputs: sinks,
        };
        Host::ask(folder, call, find_policy)
    } else {
        None
    };
    let Some((host, ToShim::Run { env, mut injection, role })) = answer else {
        return cannot_start(name, &command.args(args).exec());
    };

    match injection.args.take() {
        Some(replacement) => command.args(replacement.into_iter().map(|arg| arg.0)),
        None => command.args(args),
    };
    if role != Role::Agent {
        set_command_env(&mut command, &env);
    }
    if role == Role::Housekeeping {
        // Codex gives its commands the variables that its housekeeping saw.
        command.env_remove(IN_COMMAND);
    }
    let injected = inject(&mut command, *injection);
    let result = match role {
        Role::Recorded => supervise(command, Some(sinks), &injected, host),
        Role::Unrecorded if injected.has_probes() => supervise(command, None, &injected, host),
        _ => Err(command.exec()),
    };
    result.unwrap_or_else(|error| cannot_start(name, &error))
}

fn real_shell_command(folder: &RunFolder, name: &str, argv0: &OsStr) -> Command {
    let shell = match folder.real_shell(name).read_link() {
        Ok(shell) if !is_shim(&shell) => shell,
        _ => find_real_program(name),
    };
    let real = uncovered(&shell).map(|real| under_name(&real, name.as_ref()));
    let mut command = Command::new(real.as_ref().unwrap_or(&shell));
    // The shell shows this name in its messages, and in `$0`.
    command.arg0(if argv0.as_bytes().contains(&b'/') { shell.as_os_str() } else { argv0 });
    command
}

/// Turns `runpen-mcp 'SCRIPT'` back into `SCRIPT`. An agent that can only put one prefix before all
/// that it starts puts the MCP shim before its commands too.
fn without_mcp_shim(folder: &RunFolder, script: OsString) -> OsString {
    let mcp_shim = folder.mcp_shim();
    let mut words = shlex::bytes::Shlex::new(script.as_bytes());
    if words.next().is_some_and(|first| first == mcp_shim.as_os_str().as_bytes())
        && let Some(inner) = words.next()
        && words.next().is_none()
    {
        return OsString::from_vec(inner);
    }
    script
}

/// Runs the shell as a child, and reports its end. With `sinks`, its output is reported too.
fn supervise(
    mut command: Command,
    sinks: Option<[Sink; 2]>,
    injected: &Injected,
    mut host: Host,
) -> io::Result<Exit> {
    let stderr_for_note =
        if injected.has_probes() { io::stderr().as_fd().try_clone_to_owned().ok() } else { None };
    let mut outputs = Outputs::new();
    if let Some(sinks) = sinks {
        outputs.intercept(&mut command, sinks)?;
    }
    let (shell, mut signals) = spawn_shell(command, outputs.has_own_terminal())?;
    // Whoever waits for the other end of one of our descriptors to close must not wait for the shim.
    release_stdio();
    #[cfg(all(target_os = "linux", not(feature = "portable")))]
    signals.start_witness();

    let exit = loop {
        outputs.pump(Some(signals.fd()), &mut host);
        if let Some(exit) = signals.forward(shell, || outputs.resize()) {
            break exit;
        }
    };
    outputs.drain(&mut host);
    let note = host.finish(injected.command_end(exit), || drop(signals));
    // `zip` also closes the copy of standard error, which the child below must not hold.
    if let Some((note, stderr)) = note.zip(stderr_for_note) {
        let _ = File::from(stderr).write_all(format!("{note}\n").as_bytes());
    }

    // A job left in the background still has its output, but the agent must see the shell end.
    #[allow(unsafe_code)]
    // SAFETY: this process has one thread, so the child may do anything that the parent could.
    let is_child =
        outputs.is_open() && unsafe { nix::unistd::fork() }.is_ok_and(|fork| fork.is_child());
    if is_child {
        while outputs.is_open() {
            outputs.pump(None, &mut host);
        }
        return Ok(Exit::Code(0));
    }
    Ok(exit)
}

/// Takes `command` by value, so that the shim's copies of the shell's descriptors are closed.
fn spawn_shell(mut command: Command, has_own_terminal: bool) -> io::Result<(Pid, SignalForwarder)> {
    let (signals, original_mask) = SignalForwarder::new(has_own_terminal)?;
    let prepare_child = move || {
        // SIGKILL cannot be passed on in any other way.
        #[cfg(all(target_os = "linux", not(feature = "portable")))]
        rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
        if has_own_terminal {
            terminal::start_session_on_stdin()?;
        }
        Ok(original_mask.thread_set_mask()?)
    };
    #[allow(unsafe_code)]
    // SAFETY: the closure makes plain system calls, and neither allocates nor locks.
    unsafe {
        command.pre_exec(prepare_child);
    }
    Ok((Pid::from_child(&command.spawn()?), signals))
}
