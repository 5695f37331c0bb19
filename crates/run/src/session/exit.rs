//! How a process in the box ended, in the form that a record keeps.

use nix::sys::signal::Signal;
use runpen_guest::protocol;
use runpen_store::Exit;

/// The exit of a process that has gone without a report, or that runpen has given up on.
pub const KILLED: Exit = Exit::Signal(Signal::SIGKILL as i32);

pub fn stored_exit(reported: protocol::Exit) -> Exit {
    match reported {
        protocol::Exit::Code(code) => Exit::Code(code),
        protocol::Exit::Signal(signal) => Exit::Signal(signal),
    }
}
