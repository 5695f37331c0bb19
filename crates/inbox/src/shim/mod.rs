//! Stands in for a shell: asks the host about the call, runs the real shell, and reports.
//!
//! Invariant: the command gets the same bytes, status and signals as without the shim, and runs
//! even if the host cannot be reached.

mod output;
mod signals;
mod terminal;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use runpen_files::OsText;
use rustix::process::{self, Pid, Signal};

use self::output::Outputs;
pub use self::output::release_stdio;
use self::signals::Relay;
pub use self::signals::{WITNESS, witness};
use crate::folder::{HELPER, find_real};
use crate::link::{Link, set_environment};
use crate::protocol::{Exit, FromShim, ShellCall, Sink, ToShim, receive_blocking, send_blocking};
use crate::{IN_COMMAND, RunFolder, SHELLS, cannot_start, is_stand_in};

pub fn run(folder: &RunFolder, name: &str, argv0: &OsStr) -> Exit {
    let args = std::env::args_os().skip(1).map(|arg| without_stand_in(folder, arg));
    let args: Vec<OsString> = args.collect();
    let real = folder.real_shell(name).read_link().ok().filter(|real| !is_stand_in(real));
    let real = real.unwrap_or_else(|| find_real(name));
    let mut command = Command::new(&real);
    // The shell shows this name in its messages, and in `$0`.
    command
        .arg0(if argv0.as_bytes().contains(&b'/') { real.as_os_str() } else { argv0 })
        .args(&args);

    let (sinks, merged) = output::describe(&folder.console());
    match std::env::var_os(IN_COMMAND).is_none().then(|| ask(folder, name, &args, sinks, merged)) {
        Some(Ok((link, ToShim::Record { env }))) => {
            set_environment(&mut command, &env);
            return record(command, sinks, Host(Some(link)))
                .unwrap_or_else(|error| cannot_start(name, &error));
        }
        Some(Ok((_, ToShim::Quiet { env }))) => {
            set_environment(&mut command, &env);
            // Codex gives its commands the variables that its housekeeping saw.
            command.env_remove(IN_COMMAND);
        }
        _ => {}
    }
    cannot_start(name, &command.exec())
}

/// An agent that can only put one prefix before all that it starts puts it before commands too.
fn without_stand_in(folder: &RunFolder, script: OsString) -> OsString {
    let stand_in = folder.stand_in();
    let mut words = shlex::bytes::Shlex::new(script.as_bytes());
    let inner = words
        .next()
        .filter(|first| first == stand_in.as_os_str().as_bytes())
        .and_then(|_| words.next())
        .filter(|_| words.next().is_none());
    inner.map_or_else(|| script.clone(), OsString::from_vec)
}

fn ask(
    folder: &RunFolder,
    name: &str,
    args: &[OsString],
    outputs: [Sink; 2],
    merged: bool,
) -> io::Result<(Link, ToShim)> {
    let call = ShellCall {
        shell: name.to_owned(),
        args: args.iter().map(OsText::from).collect(),
        cwd: std::env::current_dir().unwrap_or_default().into(),
        is_launcher: is_launcher(args),
        merged,
        outputs,
    };
    Link::ask(folder, &FromShim::Call(call))
}

fn is_launcher(args: &[OsString]) -> bool {
    let Some(parent) = process::getppid() else { return false };
    let parent = Path::new("/proc").join(parent.as_raw_nonzero().to_string());
    let finds_shell_on_path = |script: &OsString| {
        let mut start = [0; 18];
        Path::new(script).is_file()
            && File::open(script).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && start.starts_with(b"#!")
            && start.windows(5).any(|window| window == b"/env ")
    };
    let parent_is_shell = || {
        let program = parent.join("exe").read_link().unwrap_or_default();
        SHELLS.iter().chain(&["dash"]).any(|shell| program.ends_with(shell))
    };
    std::fs::read(parent.join("comm")).is_ok_and(|name| name.trim_ascii() == HELPER.as_bytes())
        || args.first().is_some_and(finds_shell_on_path) && parent_is_shell()
}

/// The connection to the host. Once it fails the command goes on unrecorded.
struct Host(Option<Link>);

impl Host {
    fn tell(&mut self, message: &FromShim) {
        self.0.take_if(|link| send_blocking(&mut link.to_host, message).is_err());
    }

    fn wait_until_done(&mut self) {
        self.0.take_if(|link| receive_blocking::<ToShim>(&mut link.from_host).is_err());
    }
}

fn record(mut command: Command, sinks: [Sink; 2], mut host: Host) -> io::Result<Exit> {
    let mut outputs = Outputs::stand_in(&mut command, sinks)?;
    let is_apart = outputs.has_own_terminal();
    let (mut relay, mask) = Relay::new(is_apart)?;
    let prepare = move || {
        // SIGKILL cannot be passed on in any other way.
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if is_apart {
            terminal::take_as_own()?;
        }
        Ok(mask.thread_set_mask()?)
    };
    #[allow(unsafe_code)]
    // SAFETY: the closure makes plain system calls, and neither allocates nor locks.
    unsafe {
        command.pre_exec(prepare);
    }
    let shell = Pid::from_child(&command.spawn()?);
    // Whoever waits for the other end of one of these to close must not wait for us.
    drop(command);
    output::release_stdio();

    let exit = loop {
        outputs.pump(Some(relay.fd()), &mut host);
        if let Some(exit) = relay.pass_on(shell, || outputs.resize()) {
            break exit;
        }
    };
    drop(relay);
    outputs.drain(&mut host);
    host.tell(&FromShim::Exited(exit));
    host.wait_until_done();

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
