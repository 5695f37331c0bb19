//! Tells OpenCode 2 from OpenCode 1. Both are called `opencode`, and each refuses the other's flags.

use std::process::{Command, Stdio};

use crate::{Host, files};

pub fn is_second(host: &Host<'_>) -> bool {
    let real = host.program.canonicalize().unwrap_or_default();
    let package = real.ancestors().take(3).find_map(|folder| {
        let manifest = files::read(host, &folder.join("package.json")).ok()?;
        manifest["version"]
            .as_str()
            .filter(|_| manifest["bin"]["opencode"].is_string())
            .map(str::to_owned)
    });
    let version = host
        .version_in_image
        .map(str::to_owned)
        .or(package)
        .or_else(|| asked(host))
        .unwrap_or_default();
    let major =
        version.split('.').next().and_then(|it| it.rsplit(|c: char| !c.is_ascii_digit()).next());
    host.program.ends_with("opencode2") || major.and_then(|it| it.parse::<u32>().ok()) >= Some(2)
}

/// Never of a program that a box could have written, since this runs on the host.
fn asked(host: &Host<'_>) -> Option<String> {
    let mut command = Command::new(Some(host.program).filter(|it| !host.is_writable(it))?);
    command.arg("--version").env_clear().envs(host.env).current_dir("/").stdin(Stdio::null());
    String::from_utf8(command.output().ok()?.stdout).ok()
}
