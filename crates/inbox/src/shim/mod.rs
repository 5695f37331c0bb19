//! Stands in for a shell: asks the host about the call, runs the real shell, and reports.
//!
//! Invariant: the command gets the same bytes, status and signals as without the shim, and runs
//! even if the host cannot be reached.

mod dressing;
mod output;
#[cfg_attr(target_os = "linux", path = "signals/witnessed.rs")]
#[cfg_attr(not(target_os = "linux"), path = "signals/plain.rs")]
mod signals;
mod terminal;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use runpen_files::OsText;
use rustix::process::{self, Pid};

use self::dressing::{Dressed, dress, folder_at};
use self::output::Outputs;
pub use self::output::release_stdio;
use self::signals::Relay;
#[cfg(target_os = "linux")]
pub use self::signals::{WITNESS, witness};
use crate::folder::{HELPER, find_real};
use crate::link::{Link, set_environment};
use crate::protocol::{
    Ending, Exit, FromShim, Role, ShellCall, Sink, ToShim, receive_blocking, send_blocking,
};
use crate::{Adviser, Alone, IN_COMMAND, RunFolder, SHELLS, cannot_start, is_stand_in};

pub fn run(folder: &RunFolder, name: &str, argv0: &OsStr, alone: Alone) -> Exit {
    let args = std::env::args_os().skip(1).map(|arg| without_stand_in(folder, arg));
    let args: Vec<OsString> = args.collect();
    let real = folder.real_shell(name).read_link().ok().filter(|real| !is_stand_in(real));
    let real = real.unwrap_or_else(|| find_real(name));
    let mut command = Command::new(&real);
    // The shell shows this name in its messages, and in `$0`.
    command.arg0(if argv0.as_bytes().contains(&b'/') { real.as_os_str() } else { argv0 });

    let (sinks, merged) = output::describe(&folder.console());
    let asked = std::env::var_os(IN_COMMAND).is_none().then(|| {
        let call = ShellCall {
            shell: name.to_owned(),
            args: args.iter().map(OsText::from).collect(),
            start: folder_at(std::env::current_dir().unwrap_or_default()),
            is_launcher: is_launcher(&args),
            merged,
            outputs: sinks,
        };
        Host::ask(folder, call, alone)
    });
    let Some((host, ToShim::Run { env, mut dressing, role })) = asked.flatten() else {
        return cannot_start(name, &command.args(args).exec());
    };
    command
        .args(dressing.args.take().map_or(args, |args| args.into_iter().map(|it| it.0).collect()));
    if role != Role::Agent {
        set_environment(&mut command, &env);
    }
    if role == Role::Housekeeping {
        // Codex gives its commands the variables that its housekeeping saw.
        command.env_remove(IN_COMMAND);
    }
    let stays = role == Role::Recorded || role == Role::Unrecorded && dressing.probes.is_some();
    let dressed = dress(&mut command, *dressing);
    let error = match stays {
        true => match follow(command, (role == Role::Recorded).then_some(sinks), &dressed, host) {
            Ok(exit) => return exit,
            Err(error) => error,
        },
        false => command.exec(),
    };
    cannot_start(name, &error)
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

enum Host {
    Linked(Link),
    Alone(Box<dyn Adviser>),
    /// The connection has failed, and the command goes on unrecorded.
    Gone,
}

impl Host {
    fn ask(folder: &RunFolder, call: ShellCall, alone: Alone) -> Option<(Self, ToShim)> {
        if let Some(mut adviser) = alone(folder) {
            let reply = adviser.before(&call);
            return Some((Self::Alone(adviser), reply));
        }
        Link::ask(folder, &FromShim::Call(call))
            .ok()
            .map(|(link, reply)| (Self::Linked(link), reply))
    }

    fn tell(&mut self, message: &FromShim) {
        if let Self::Linked(link) = self
            && send_blocking(&mut link.to_host, message).is_err()
        {
            *self = Self::Gone;
        }
    }

    /// Waits until the agent may go on. Gives a line to add to the command's output.
    fn finish(&mut self, ending: Ending, meanwhile: impl FnOnce()) -> Option<String> {
        if let Self::Alone(adviser) = self {
            meanwhile();
            return adviser.after(&ending);
        }
        self.tell(&FromShim::Exited(ending));
        meanwhile();
        let Self::Linked(link) = self else { return None };
        match receive_blocking(&mut link.from_host) {
            Ok(ToShim::Done { note }) => note,
            _ => None,
        }
    }
}

/// Runs the shell as a child. With `sinks`, its output is reported too.
fn follow(
    mut command: Command,
    sinks: Option<[Sink; 2]>,
    dressed: &Dressed,
    mut host: Host,
) -> io::Result<Exit> {
    let for_note =
        dressed.may_get_note().then(|| io::stderr().as_fd().try_clone_to_owned().ok()).flatten();
    let mut outputs = Outputs::stand_in(&mut command, sinks)?;
    let is_apart = outputs.has_own_terminal();
    let (mut relay, mask) = Relay::new(is_apart)?;
    let prepare = move || {
        // SIGKILL cannot be passed on in any other way.
        #[cfg(target_os = "linux")]
        process::set_parent_process_death_signal(Some(process::Signal::KILL))?;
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
    #[cfg(target_os = "linux")]
    relay.start_witness();

    let exit = loop {
        outputs.pump(Some(relay.fd()), &mut host);
        if let Some(exit) = relay.pass_on(shell, || outputs.resize()) {
            break exit;
        }
    };
    outputs.drain(&mut host);
    if let Some((note, stderr)) = host.finish(dressed.ending(exit), || drop(relay)).zip(for_note) {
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
