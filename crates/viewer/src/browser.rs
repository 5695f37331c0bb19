//! Opens an address in the user's browser.

use std::path::Path;
use std::process::{Command, Stdio};

use runpen_host::Machine;

const DESKTOP_VARIABLES: [&str; 3] = ["DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME"];

/// Does nothing on a machine with no desktop. It never starts an opener from within `project`,
/// where an agent could have written one.
pub fn open(machine: &Machine, project: &Path, url: String) {
    let has_desktop = DESKTOP_VARIABLES.iter().any(|name| machine.env.contains_key(*name));
    let openers: &[&str] = if cfg!(target_os = "macos") {
        &["open"]
    } else if has_desktop {
        &["wslview", "xdg-open"]
    } else {
        &[]
    };
    if let Some(opener) = openers.iter().find_map(|name| machine.find_trusted(name, &[project])) {
        std::thread::spawn(move || {
            Command::new(opener)
                .arg(url)
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .status()
        });
    }
}
