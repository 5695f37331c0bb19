//! Picks the role of runpen's one binary from the name under which it was started.

use std::ffi::OsStr;
use std::path::Path;

use crate::covered_shells::CoveredStart;
use crate::exit::exit_as;
use crate::run_folder::{BROWSER, CONNECTOR, HELPER, RunFolder, SHELLS, SHIMS, WORKDIR_HOOK};
use crate::shim_policy::FindShimPolicy;
use crate::{browser, helper, mcp_shim, shim, ssh_connector, workdir_hook};

/// A link to runpen's binary in a run's folder.
struct RoleLink<'a> {
    folder: RunFolder,
    /// Whether the link is among the shells' shims.
    is_shell: bool,
    name: &'a str,
}

impl<'a> RoleLink<'a> {
    fn at(path: &'a Path) -> Option<Self> {
        let links = path.parent()?;
        Some(Self {
            folder: RunFolder::holding(links)?,
            is_shell: links.ends_with(SHIMS),
            name: path.file_name()?.to_str()?,
        })
    }
}

/// Runs the guest role that this process was started as, and exits. Returns only if it has none.
pub fn run_role(argv0: &OsStr, find_policy: FindShimPolicy) {
    if let Some(start) = CoveredStart::detect() {
        exit_as(shim::run_covered(&start, argv0, find_policy));
    }
    // A program found on PATH has no folder in its name, but the kernel knows the whole path.
    let started_as = runpen_files::platform::started_as();
    let link = [Path::new(argv0), &started_as].into_iter().find_map(RoleLink::at);
    let name = Path::new(argv0).file_name().and_then(OsStr::to_str).unwrap_or_default();
    // A login shell's name starts with a dash.
    let exit = match (name.trim_start_matches('-'), link) {
        (HELPER, _) => helper::run(),
        #[cfg(all(target_os = "linux", not(feature = "portable")))]
        (crate::run_folder::WITNESS, _) => shim::run_witness(),
        (_, Some(link)) if link.is_shell => shim::run(&link.folder, link.name, argv0, find_policy),
        (_, Some(link)) => match link.name {
            WORKDIR_HOOK => workdir_hook::run(&link.folder, find_policy),
            CONNECTOR => ssh_connector::run(),
            BROWSER => browser::run(&link.folder),
            server => mcp_shim::run(&link.folder, server),
        },
        (shell, None) if SHELLS.contains(&shell) => {
            shim::run(&RunFolder::in_box(), shell, argv0, find_policy)
        }
        _ => return,
    };
    exit_as(exit)
}
