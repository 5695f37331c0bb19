//! Removes one secret from all that runpen keeps: runs, undos, and the state folder.

mod git_objects;
mod runs;
mod state;

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use runpen_host::{Error, Machine, Reporter, Scratch};
use runpen_secrets::Redactor;
use runpen_store::Store;

pub use self::runs::SkippedRun;
use crate::errors::store_error;

/// A shorter text occurs by chance, and a scrub cannot be taken back.
const MIN_SECRET_LEN: usize = 8;

pub struct ScrubReport {
    /// The ids of the runs that had the secret.
    pub runs: Vec<String>,
    /// The runs that may still have the secret.
    pub skipped: Vec<SkippedRun>,
    /// The ids of git's objects that had the secret, and so are gone from the checkpoints.
    pub git_objects: BTreeSet<String>,
    /// How many files in the state folder had the secret.
    pub state_files: usize,
    /// Whether the old content is off the disk. It stays while the store is in use.
    pub is_swept: bool,
    /// Whether every place that could have the secret was scrubbed.
    pub is_complete: bool,
}

/// Removes `secret`, as the user typed or piped it, from everything.
/// `clear_copy_cache` removes the cached copies of projects from the state folder that it is given.
pub fn scrub(
    machine: &Machine,
    secret: &str,
    clear_copy_cache: impl FnOnce(&Path) -> io::Result<()>,
    reporter: &dyn Reporter,
) -> Result<ScrubReport, Error> {
    let secret = secret.trim_start_matches('\u{feff}').trim();
    if secret.len() < MIN_SECRET_LEN {
        return Err(Error::usage(format!(
            "a text of under {MIN_SECRET_LEN} characters would also match by chance"
        ))
        .hint("add what stands before or after it"));
    }
    let scratch = Scratch::new(&machine.state)?;
    let store = Store::open(&machine.store)?;
    // The first time is for a scrub that is killed, and the second for a `search` or `show` that runs meanwhile.
    let _ = runpen_search::clear_cache(&machine.state);
    let _ = store.clear_shown_caches();
    let scrubbed = runs::scrub_store(&store, secret, redactor_for(secret), &scratch.folder("git")?)
        .map_err(store_error)?;
    let cleared = clear_copy_cache(&machine.state);
    if let Err(error) = &cleared {
        reporter.warn(&format!("a spare copy of a project may still have it: {error}"));
    }
    let search_cleared = runpen_search::clear_cache(&machine.state);
    if let Err(error) = &search_cleared {
        reporter.warn(&format!("the cache of `runpen search` may still have it: {error}"));
    }
    let shown_cleared = store.clear_shown_caches();
    if let Err(error) = &shown_cleared {
        reporter.warn(&format!("the cache of `runpen show` may still have it: {error}"));
    }
    // While the store is in use, a live agent may have its conversation open.
    let state_files = if scrubbed.is_swept {
        state::scrub_state(&machine.state, redactor_for(secret))?
    } else {
        0
    };
    Ok(ScrubReport {
        is_complete: scrubbed.is_swept
            && scrubbed.skipped.is_empty()
            && cleared.is_ok()
            && search_cleared.is_ok()
            && shown_cleared.is_ok(),
        runs: scrubbed.runs,
        skipped: scrubbed.skipped,
        git_objects: scrubbed.git_objects,
        state_files,
        is_swept: scrubbed.is_swept,
    })
}

fn redactor_for(secret: &str) -> Redactor {
    let mut redactor = Redactor::default();
    redactor.add("the secret", secret);
    redactor
}
