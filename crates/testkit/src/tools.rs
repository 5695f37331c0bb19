//! The pinned tools that `./dev` installs in `tools/`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// A path in the folder of pinned tools. Fails the test if nothing is installed there.
pub fn tool(path: &str) -> PathBuf {
    let tools = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tools");
    tools.join(path).canonicalize().unwrap_or_else(|_| {
        panic!("tools/{path} is not installed: see `set_up_selected_tests` in `./dev`")
    })
}

/// The folder of the agents' programs that the npm package in `tools/{package}` provides.
///
/// A filtered run may not have installed the package. The folder then holds programs that only
/// fail, so that no test can fall back on an agent of this machine's own.
pub fn agent_programs(tools: &Path, package: &str) -> PathBuf {
    let installed = tools.join(package).join("node_modules/.bin");
    if installed.exists() { installed } else { tools.join("missing-agents") }
}

/// A value for `PATH`: these folders, then the system's.
pub fn search_path(folders: impl IntoIterator<Item = PathBuf>) -> OsString {
    std::env::join_paths(folders.into_iter().chain(["/usr/bin".into(), "/bin".into()])).unwrap()
}
