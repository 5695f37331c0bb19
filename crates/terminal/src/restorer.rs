//! The terminal restorer: a small process that puts the user's terminal back if runpen is killed.
//!
//! The restorer reads lines, and obeys the last one when its input ends. Each line has the escape
//! sequences to write, then, while the terminal is taken, the numbers of the user's own modes.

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

/// The restorer's `argv[0]`: a name that `pkill runpen` spares.
pub const RESTORER_ROLE: &str = "terminal-keeper";

/// runpen's handle on the restorer. Dropping it ends the restorer, which then restores nothing.
pub struct Restorer(Child);

impl Restorer {
    pub fn start(terminal: &OwnedFd) -> io::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        // A group of its own outlives a kill of the whole job.
        command.arg0(RESTORER_ROLE).process_group(0).env_clear().current_dir("/");
        command.stdin(Stdio::piped()).stdout(terminal.try_clone()?).stderr(Stdio::null());
        command.spawn().map(Self)
    }

    /// Replaces what the restorer would write to the terminal, and the modes that it would set.
    pub fn update(&mut self, escapes: &str, user_modes: Option<&Termios>) {
        let mut line = escapes.to_owned();
        if let Some(modes) = user_modes {
            let numbers = [
                modes.input_modes.bits(),
                modes.output_modes.bits(),
                modes.control_modes.bits(),
                modes.local_modes.bits(),
                modes.special_codes[SpecialCodeIndex::VMIN].into(),
                modes.special_codes[SpecialCodeIndex::VTIME].into(),
            ];
            line.extend(numbers.map(|number| format!(" {number}")));
        }
        line.push('\n');
        if let Some(stdin) = &mut self.0.stdin {
            let _ = stdin.write_all(line.as_bytes());
        }
    }
}

impl Drop for Restorer {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The restorer's whole life. `None` if it has set no modes.
pub fn run_restorer() -> Option<()> {
    #[cfg(target_os = "linux")]
    if let Ok(name) = std::ffi::CString::new(RESTORER_ROLE) {
        let _ = nix::sys::prctl::set_name(&name);
    }
    // The restorer is in the background, where it could otherwise change nothing.
    SigSet::from(Signal::SIGTTOU).thread_block().ok()?;
    let last_line = io::stdin().lock().lines().map_while(Result::ok).last()?;
    let mut words = last_line.split(' ');
    let _ = rustix::io::write(stdout(), words.next()?.as_bytes());
    let numbers: Vec<_> = words.map_while(|word| word.parse().ok()).collect();
    let [input, output, control, local, min, time] = numbers.try_into().ok()?;
    let mut modes = termios::tcgetattr(stdout()).ok()?;
    // A shell that has seen the kill may have set its own modes already.
    if modes.local_modes.contains(LocalModes::ISIG) {
        return None;
    }
    modes.input_modes = InputModes::from_bits_retain(input);
    modes.output_modes = OutputModes::from_bits_retain(output);
    modes.control_modes = ControlModes::from_bits_retain(control);
    modes.local_modes = LocalModes::from_bits_retain(local);
    modes.special_codes[SpecialCodeIndex::VMIN] = min as u8;
    modes.special_codes[SpecialCodeIndex::VTIME] = time as u8;
    termios::tcsetattr(stdout(), OptionalActions::Now, &modes).ok()
}
