//! Tells a shell that only launches a program from one that runs a command.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::run_folder::{HELPER, SHELLS};

/// See [`ShellCall::is_launcher`](crate::protocol::ShellCall::is_launcher). `args` are the shell's.
pub fn is_launcher(args: &[OsString]) -> bool {
    let Some(parent) = rustix::process::getppid() else { return false };
    let parent = Path::new("/proc").join(parent.as_raw_nonzero().to_string());
    is_helper(&parent)
        || args.first().is_some_and(|script| has_env_shebang(script.as_ref())) && is_shell(&parent)
}

/// `process` is a folder in `/proc`.
fn is_helper(process: &Path) -> bool {
    std::fs::read(process.join("comm")).is_ok_and(|name| name.trim_ascii() == HELPER.as_bytes())
}

/// `process` is a folder in `/proc`.
fn is_shell(process: &Path) -> bool {
    let program = process.join("exe").read_link().unwrap_or_default();
    SHELLS.iter().chain(&["dash"]).any(|shell| program.ends_with(shell))
}

/// Whether a script finds its interpreter on PATH, and so finds the shim.
fn has_env_shebang(script: &Path) -> bool {
    let mut start = [0; 18];
    script.is_file()
        && File::open(script).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start.starts_with(b"#!")
        && start.windows(5).any(|window| window == b"/env ")
}
