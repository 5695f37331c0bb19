//! Finds the files that this process's own output ends up in.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rustix::process::Pid;

/// The files behind standard output and error, and the files that the rest of a pipeline, such as
/// `| tee log`, has open for writing.
pub fn output_files() -> Vec<PathBuf> {
    let mut reached: BTreeSet<PathBuf> = [rustix::stdio::stdout(), rustix::stdio::stderr()]
        .into_iter()
        .flat_map(runpen_files::platform::path_of)
        .collect();
    if reached.iter().any(|path| is_pipe(path))
        && let Some(shell) = rustix::process::getppid()
    {
        follow_pipeline(shell, &mut reached);
    }
    reached.into_iter().filter(|path| path.is_absolute() && path.is_file()).collect()
}

/// Adds to `reached` all that is written by each child of `shell` that reads a pipe in `reached`.
fn follow_pipeline(shell: Pid, reached: &mut BTreeSet<PathBuf>) {
    let shell = shell.as_raw_nonzero();
    // The children are listed in the order of their starting, which is the pipeline's.
    let children =
        std::fs::read_to_string(format!("/proc/{shell}/task/{shell}/children")).unwrap_or_default();
    for pid in children.split_whitespace() {
        let fds = Path::new("/proc").join(pid).join("fd");
        let Ok(input) = fds.join("0").read_link() else { continue };
        if !is_pipe(&input) || !reached.contains(&input) {
            continue;
        }
        let Ok(links) = std::fs::read_dir(&fds) else { continue };
        // The link's own mode tells how the file was opened.
        let for_writing = links
            .flatten()
            .filter(|link| link.metadata().is_ok_and(|meta| !meta.permissions().readonly()));
        reached.extend(for_writing.filter_map(|link| link.path().read_link().ok()));
    }
}

fn is_pipe(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().starts_with(b"pipe:")
}
