//! The paths that a shared run lacks, and that a replay on another machine may need.

use std::io;

use runpen_checkpoint::Reason;
use runpen_timeline::Timeline;

/// The dependency folders and the like that the run's checkpoints do not cover.
pub fn missing_paths(run: &Timeline) -> io::Result<Vec<String>> {
    let left_out = run.left_out()?.into_iter();
    Ok(left_out
        .filter(|(_, reason)| !matches!(reason, Reason::Withheld | Reason::RunOutput))
        .map(|(path, _)| path.to_string_lossy().into())
        .collect())
}
