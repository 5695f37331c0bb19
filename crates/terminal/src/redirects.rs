//! Finds the files that this process's own output ends up in.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The files behind standard output and error, and those that the rest of a pipeline, such as
/// `| tee log`, has open for writing.
pub fn output_files() -> Vec<PathBuf> {
    let target = |link: PathBuf| link.read_link().ok();
    let mut reached: BTreeSet<PathBuf> = [rustix::stdio::stdout(), rustix::stdio::stderr()]
        .into_iter()
        .flat_map(runpen_files::platform::path_of)
        .collect();
    let is_pipe = |path: &Path| path.as_os_str().as_encoded_bytes().starts_with(b"pipe:");
    if let Some(shell) =
        rustix::process::getppid().filter(|_| reached.iter().any(|path| is_pipe(path)))
    {
        let shell = shell.as_raw_nonzero();
        // In the order of their starting, which is the pipeline's.
        let siblings = std::fs::read_to_string(format!("/proc/{shell}/task/{shell}/children"))
            .unwrap_or_default();
        for fds in siblings.split_whitespace().map(|pid| Path::new("/proc").join(pid).join("fd")) {
            if target(fds.join("0"))
                .is_some_and(|input| is_pipe(&input) && reached.contains(&input))
            {
                // The link's own mode tells how the file was opened.
                let links = std::fs::read_dir(&fds).into_iter().flatten().flatten();
                let written = links.filter(|link| {
                    link.metadata().is_ok_and(|meta| !meta.permissions().readonly())
                });
                reached.extend(written.filter_map(|link| target(link.path())));
            }
        }
    }
    reached.into_iter().filter(|path| path.is_absolute() && path.is_file()).collect()
}
