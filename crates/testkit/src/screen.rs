//! A terminal emulator, for typing into a program and reading what it shows.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, ExitStatus};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::pty::OpenptFlags;
use rustix::termios::{self, LocalModes, Winsize};

use crate::{World, wait_until};

const ROWS: u16 = 50;
const COLUMNS: u16 = 140;

/// A program on a terminal of its own, and what a person would see there.
pub struct Screen {
    child: Child,
    master: File,
    terminal: Arc<Mutex<vt100::Parser>>,
}

impl Screen {
    pub fn start(world: &World, program: &str, args: &[&str]) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = File::from(rustix::pty::openpt(flags).unwrap());
        rustix::pty::unlockpt(&master).unwrap();
        let slave = rustix::pty::ioctl_tiocgptpeer(&master, flags).unwrap();
        termios::tcsetwinsize(&master, size(ROWS, COLUMNS)).unwrap();
        let mut command = world.command("setsid", &["--ctty", "--wait", program]);
        command.args(args).env("RUNPEN", &world.binary).env("PS1", "prompt$ ");
        command.stdin(slave.try_clone().unwrap()).stdout(slave.try_clone().unwrap()).stderr(slave);
        let child = command.spawn().unwrap();

        let terminal = Arc::new(Mutex::new(vt100::Parser::new(ROWS, COLUMNS, 0)));
        let mut output = master.try_clone().unwrap();
        let shared_terminal = terminal.clone();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(len @ 1..) = output.read(&mut buffer) {
                shared_terminal.lock().process(&buffer[..len]);
            }
        });
        Self { child, master, terminal }
    }

    /// An interactive bash, which has job control, at its prompt. `$RUNPEN` is runpen.
    pub fn shell(world: &World) -> Self {
        let screen = Self::start(world, "bash", &["--norc", "-i"]);
        screen.wait_for("prompt$");
        screen
    }

    pub fn text(&self) -> String {
        self.terminal.lock().screen().contents()
    }

    pub fn wait_for(&self, text: &str) {
        wait_until(
            || self.text().contains(text),
            || format!("for `{text}` on this screen:\n{}", self.text()),
        );
    }

    pub fn type_in(&mut self, keystrokes: &str) {
        self.master.write_all(keystrokes.as_bytes()).unwrap();
    }

    /// Types a line, and presses Enter once the line shows.
    pub fn submit(&mut self, line: &str) {
        self.type_in(line);
        self.wait_for(line);
        // Some agents take an Enter that follows at once for part of a paste.
        std::thread::sleep(std::time::Duration::from_millis(500));
        self.type_in("\r");
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        self.terminal.lock().screen_mut().set_size(rows, columns);
        termios::tcsetwinsize(&self.master, size(rows, columns)).unwrap();
    }

    /// Whether the terminal edits lines and echoes, as a fresh one does.
    pub fn is_cooked(&self) -> bool {
        termios::tcgetattr(&self.master)
            .unwrap()
            .local_modes
            .contains(LocalModes::ICANON | LocalModes::ECHO)
    }

    /// Whether the alternate screen, a hidden cursor or mouse reports are on.
    pub fn has_fullscreen_modes(&self) -> bool {
        let terminal = self.terminal.lock();
        let screen = terminal.screen();
        screen.alternate_screen()
            || screen.hide_cursor()
            || screen.mouse_protocol_mode() != vt100::MouseProtocolMode::None
    }

    pub fn wait_for_exit(&mut self) -> ExitStatus {
        let terminal = &self.terminal;
        let describe = || format!("for the end of:\n{}", terminal.lock().screen().contents());
        wait_until(|| self.child.try_wait().unwrap().is_some(), describe);
        self.child.wait().unwrap()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn size(rows: u16, columns: u16) -> Winsize {
    Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }
}
