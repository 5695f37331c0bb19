//! A small process that puts the user's terminal back if runpen is killed.
//!
//! It reads lines, and obeys the last when its input ends. Each has the escape sequences to write,
//! then, while the terminal is taken, the numbers of its own modes.

use std::io::{self, BufRead, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{SigSet, Signal};
use rustix::stdio::stdout;
use rustix::termios::{
    self, ControlModes, InputModes, LocalModes, OptionalActions, OutputModes, SpecialCodeIndex,
    Termios,
};

/// One that `pkill runpen` spares.
pub const KEEPER_ROLE: &str = "terminal-keeper";

pub struct Keeper(Child);

impl Keeper {
    pub fn start(terminal: &OwnedFd) -> io::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        // A group of its own outlives a kill of the whole job.
        command.arg0(KEEPER_ROLE).process_group(0).env_clear().current_dir("/");
        command
            .stdin(Stdio::piped())
            .stdout(terminal.try_clone()?)
            .stderr(Stdio::null())
            .spawn()
            .map(Self)
    }

    pub fn tell(&mut self, escapes: &str, own: Option<&Termios>) {
        let numbers = own.map(|it| {
            let codes = [SpecialCodeIndex::VMIN, SpecialCodeIndex::VTIME]
                .map(|code| it.special_codes[code].into());
            let flags = [
                it.input_modes.bits(),
                it.output_modes.bits(),
                it.control_modes.bits(),
                it.local_modes.bits(),
            ];
            String::from_iter(flags.iter().chain(&codes).map(|number| format!(" {number}")))
        });
        let line = format!("{escapes}{}\n", numbers.unwrap_or_default());
        let _ = self.0.stdin.as_mut().map(|it| it.write_all(line.as_bytes()));
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn be_the_keeper() -> Option<()> {
    #[cfg(target_os = "linux")]
    let _ = std::ffi::CString::new(KEEPER_ROLE).map(|name| nix::sys::prctl::set_name(&name));
    // It is in the background, where it could otherwise change nothing.
    SigSet::from(Signal::SIGTTOU).thread_block().ok()?;
    let last = io::stdin().lock().lines().map_while(Result::ok).last()?;
    let mut words = last.split(' ');
    let _ = rustix::io::write(stdout(), words.next()?.as_bytes());
    let numbers = Vec::from_iter(words.map_while(|it| it.parse().ok()));
    let [input, output, control, local, min, time] = numbers.try_into().ok()?;
    // A shell that has seen the kill may have set its own modes already.
    let mut modes = termios::tcgetattr(stdout())
        .ok()
        .filter(|it| !it.local_modes.contains(LocalModes::ISIG))?;
    modes.input_modes = InputModes::from_bits_retain(input);
    modes.output_modes = OutputModes::from_bits_retain(output);
    modes.control_modes = ControlModes::from_bits_retain(control);
    modes.local_modes = LocalModes::from_bits_retain(local);
    modes.special_codes[SpecialCodeIndex::VMIN] = min as u8;
    modes.special_codes[SpecialCodeIndex::VTIME] = time as u8;
    termios::tcsetattr(stdout(), OptionalActions::Now, &modes).ok()
}
