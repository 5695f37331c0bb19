//! A password in the macOS keychain, read and written through the `security` program.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

/// The status with which `security` says that there is no such item.
const NO_SUCH_ITEM: i32 = 44;
/// `security -i` reads a line into 4,096 bytes, and takes the rest for another command.
const MAX_LINE_LEN: usize = 4000;

/// A generic password in the user's keychain.
#[derive(Clone, Debug)]
pub struct KeychainItem {
    /// The `security` program.
    pub program: PathBuf,
    pub service: String,
    pub account: String,
}

impl KeychainItem {
    /// The password, or `None` if there is no such item.
    pub fn read(&self) -> io::Result<Option<Vec<u8>>> {
        let args = ["find-generic-password", "-a", &self.account, "-s", &self.service, "-w"];
        let output = self.run(&args, "")?;
        if output.status.code() == Some(NO_SUCH_ITEM) {
            return Ok(None);
        }
        let printed = stdout_of(output)?;
        // A password that is not all printable ASCII is printed in hexadecimal.
        let printed = printed.trim_ascii_end();
        Ok(Some(hex::decode(printed).unwrap_or_else(|_| printed.to_vec())))
    }

    /// Replaces the password, and checks that the keychain has it.
    pub fn write(&self, password: &[u8]) -> io::Result<()> {
        let Self { account, service, .. } = self;
        let digits = hex::encode(password);
        let line =
            format!("add-generic-password -U -a \"{account}\" -s \"{service}\" -X {digits}\n");
        let needs_no_escape = !account.contains(['"', '\\', '\n']);
        // Other processes can see arguments, but to lose a renewed token would log the user out.
        stdout_of(if needs_no_escape && line.len() <= MAX_LINE_LEN {
            self.run(&["-i"], &line)?
        } else {
            self.run(
                &["add-generic-password", "-U", "-a", account, "-s", service, "-X", &digits],
                "",
            )?
        })?;
        if self.read()?.as_deref() != Some(password) {
            return Err(io::Error::other("the keychain did not take it"));
        }
        Ok(())
    }

    fn run(&self, args: &[&str], input: &str) -> io::Result<Output> {
        // The input is shorter than a pipe's buffer, so it can be written before there is a reader.
        let (stdin, mut to_stdin) = io::pipe()?;
        to_stdin.write_all(input.as_bytes())?;
        drop(to_stdin);
        Command::new(&self.program).args(args).stdin(stdin).stderr(Stdio::null()).output()
    }
}

/// The error leaves out what `security` printed, which may repeat the password.
fn stdout_of(output: Output) -> io::Result<Vec<u8>> {
    if !output.status.success() {
        return Err(io::Error::other(format!(
            "`security` failed ({}); if the keychain is locked, run `security unlock-keychain`",
            output.status
        )));
    }
    Ok(output.stdout)
}
