//! The user's logins that a box gets only on request: `--ssh-agent` and `--gh`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use runpen_host::{Error, Machine};

pub fn ssh_agent_socket(machine: &Machine) -> Result<PathBuf, Error> {
    let is_socket = |path: &PathBuf| path.metadata().is_ok_and(|meta| meta.file_type().is_socket());
    machine.env.get("SSH_AUTH_SOCK").map(PathBuf::from).filter(is_socket).ok_or_else(|| {
        Error::not_found("there is no ssh-agent to forward: `SSH_AUTH_SOCK` names no socket")
            .hint("eval \"$(ssh-agent)\" && ssh-add")
    })
}

/// The token in the user's variables, or else that of a `gh` outside the `writable` folders.
pub fn github_token(machine: &Machine, writable: &[&Path]) -> Result<OsString, Error> {
    ["GH_TOKEN", "GITHUB_TOKEN"]
        .iter()
        .find_map(|name| machine.env.get(*name).filter(|token| !token.is_empty()).cloned())
        .or_else(|| token_from_gh(&machine.find_trusted("gh", writable)?))
        .ok_or_else(|| Error::not_found("there is no GitHub login to lend").hint("gh auth login"))
}

fn token_from_gh(gh: &Path) -> Option<OsString> {
    let output = Command::new(gh)
        .args(["auth", "token", "--hostname", "github.com"])
        .current_dir("/")
        .stdin(Stdio::null())
        .output()
        .ok()?;
    let token = OsStr::from_bytes(output.stdout.trim_ascii());
    (output.status.success() && !token.is_empty()).then(|| token.to_owned())
}
