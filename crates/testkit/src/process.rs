//! A child process of a test, and what it printed.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::process::{Child, Command, ExitStatus};

use rustix::process::{Pid, Signal};
use serde_json::Value;

use crate::wait_until;

/// A process whose output goes to files. It is killed if the test ends first.
pub struct Running {
    child: Child,
    stdout: File,
    stderr: File,
}

impl Running {
    pub fn new(command: &mut Command) -> Self {
        let stdout = tempfile::tempfile().unwrap();
        let stderr = tempfile::tempfile().unwrap();
        command.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn stdout_so_far(&self) -> String {
        read_from_start(&self.stdout)
    }

    fn all_output(&self) -> String {
        format!("{}\n{}", read_from_start(&self.stdout), read_from_start(&self.stderr))
    }

    pub fn wait(mut self) -> Outcome {
        wait_until(|| self.has_ended(), || "for a program to end".into());
        Outcome {
            status: self.child.wait().unwrap(),
            stdout: read_from_start(&self.stdout),
            stderr: read_from_start(&self.stderr),
        }
    }
}

/// Opens the file anew, since the child writes at the offset of the descriptor that it shares.
fn read_from_start(file: &File) -> String {
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()
}

impl Drop for Running {
    fn drop(&mut self) {
        // A test that waited in vain for this program's work would not say why.
        if std::thread::panicking() {
            let status = self.child.try_wait().ok().flatten();
            let state = status.map_or("still ran".into(), |status| format!("ended with {status}"));
            #[allow(clippy::print_stderr, reason = "the test runner shows it with the failure")]
            {
                eprintln!("a program of the test {state}, and said:\n{}", self.all_output());
            }
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// How a process ended, and what it printed.
#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Fails the test unless the process succeeded.
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.status.success(), "{}\n{}\n{}", self.status, self.stdout, self.stderr);
        self
    }

    /// Standard output, as one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("not one JSON value: {self:?}"))
    }
}
