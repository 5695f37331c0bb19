//! Stands in for a shell: asks the host about the call, runs the real shell, and reports.
//!
//! Invariant: the command gets the same bytes, status and signals as without the shim, and runs
//! even if the host cannot be reached.

mod output;
mod signals;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use runpen_files::OsText;
use rustix::process::{self, Pid, Signal};

use self::output::Outputs;
use self::signals::Relay;
pub use self::signals::{WITNESS, witness};
use crate::protocol::{Exit, FromShim, ShellCall, Swap, ToShim, receive_blocking, send_blocking};
use crate::{SHELLS, SHIM_FOLDER, SHIM_SOCKET};

/// Set for a command, so that the shells it starts are part of it.
const IN_COMMAND: &str = "RUNPEN_COMMAND";

pub fn run(name: &str, argv0: &OsStr) -> Exit {
    let args: Vec<OsString> = std::env::args_os().skip(1).collect();
    let real = |path: &Path| {
        let mut command = Command::new(path);
        // The shell shows this name in its messages, and in `$0`.
        command
            .arg0(if argv0.as_bytes().contains(&b'/') { path.as_os_str() } else { argv0 })
            .args(&args);
        command
    };
    let error = match std::env::var_os(IN_COMMAND).is_none().then(|| ask(name, &args)) {
        Some(Ok((host, ToShim::Record { shell, env }))) => {
            let mut command = real(shell.path());
            set_environment(&mut command, &env);
            match record(command, Host(Some(host))) {
                Ok(exit) => return exit,
                Err(error) => error,
            }
        }
        Some(Ok((_, ToShim::Pass { shell }))) => real(shell.path()).exec(),
        _ => real(&find_real(name)).exec(),
    };
    #[allow(clippy::print_stderr, reason = "this takes the place of the shell's own message")]
    {
        eprintln!("runpen: cannot start {name}: {error}");
    }
    Exit::Code(127)
}

fn ask(name: &str, args: &[OsString]) -> io::Result<(UnixStream, ToShim)> {
    let mut host = UnixStream::connect(SHIM_SOCKET)?;
    let (outputs, merged) = output::describe();
    let call = ShellCall {
        shell: name.to_owned(),
        args: args.iter().map(OsText::from).collect(),
        cwd: std::env::current_dir().unwrap_or_default().into(),
        is_launcher: is_launcher(args),
        merged,
        outputs,
    };
    send_blocking(&mut host, &FromShim::Call(call))?;
    let reply = receive_blocking(&mut host)?;
    Ok((host, reply))
}

fn is_launcher(args: &[OsString]) -> bool {
    let Some(parent) = process::getppid().filter(|parent| !parent.is_init()) else { return true };
    let finds_shell_on_path = |script: &OsString| {
        let mut start = [0; 18];
        Path::new(script).is_file()
            && File::open(script).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && start.starts_with(b"#!")
            && start.windows(5).any(|window| window == b"/env ")
    };
    let parent_is_shell = || {
        let program = std::fs::read_link(format!("/proc/{}/exe", parent.as_raw_nonzero()))
            .unwrap_or_default();
        SHELLS.iter().chain(&["dash"]).any(|shell| program.ends_with(shell))
    };
    args.first().is_some_and(finds_shell_on_path) && parent_is_shell()
}

fn path_without_shims() -> Option<Vec<PathBuf>> {
    let path = std::env::var_os("PATH")?;
    Some(std::env::split_paths(&path).filter(|folder| folder != Path::new(SHIM_FOLDER)).collect())
}

fn find_real(name: &str) -> PathBuf {
    let this = std::env::current_exe().ok();
    let folders = path_without_shims().unwrap_or_default().into_iter().chain(["/usr/bin".into()]);
    let mut candidates = folders.map(|folder| folder.join(name));
    candidates
        .find(|path| path.is_file() && path.canonicalize().ok() != this)
        .unwrap_or_else(|| Path::new("/bin").join(name))
}

fn set_environment(command: &mut Command, swaps: &[Swap]) {
    command.env(IN_COMMAND, "1");
    if let Some(Ok(path)) = path_without_shims().map(std::env::join_paths) {
        command.env("PATH", path);
    }
    for swap in
        swaps.iter().filter(|swap| std::env::var_os(&swap.name).as_ref() == Some(&swap.from.0))
    {
        match &swap.to {
            Some(value) => command.env(&swap.name, &value.0),
            None => command.env_remove(&swap.name),
        };
    }
}

/// The connection to the host. Once it fails the command goes on unrecorded.
struct Host(Option<UnixStream>);

impl Host {
    fn tell(&mut self, message: &FromShim) {
        self.0.take_if(|socket| send_blocking(socket, message).is_err());
    }

    fn wait_until_done(&mut self) {
        self.0.take_if(|socket| receive_blocking::<ToShim>(socket).is_err());
    }
}

fn record(mut command: Command, mut host: Host) -> io::Result<Exit> {
    let mut outputs = Outputs::stand_in(&mut command)?;
    let (mut relay, mask) = Relay::new()?;
    let prepare = move || {
        // SIGKILL cannot be passed on in any other way.
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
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
        let has_lasted = outputs.pump(Some(relay.fd()), &mut host);
        if let Some(exit) = relay.pass_on(shell, has_lasted) {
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
