//! The names of the files and folders in a store. `docs/format.md` says what each holds.

use std::io;
use std::path::{Path, PathBuf};

pub const FORMAT_VERSION: &str = "1";

// In the store's root.
pub const FORMAT: &str = "format";
pub const RUNS: &str = "runs";
pub const DRAFTS: &str = "drafts";
pub const PACKS: &str = "packs";
pub const INDEX: &str = "index";
pub const CACHE: &str = "cache";
pub const MAINTENANCE_LOCK: &str = "upkeep";
/// Exists from when content is given up until a sweep has freed it.
pub const SWEEP_DUE: &str = "sweep-due";

// In a run's folder.
pub const SUMMARY: &str = "summary.json";
pub const EVENTS: &str = "events";
pub const BODIES: &str = "bodies";
pub const OUTPUT: &str = "output";
pub const VERDICT: &str = "verdict.json";

/// The number of a new run or pack. A run's pack has the run's number.
pub fn random_number() -> u64 {
    fastrand::u64(..1 << 40)
}

/// The id, and the file name, of the run or pack with this number.
pub fn format_id(number: u64) -> String {
    format!("{number:010x}")
}

/// Whether `text` has the form of a whole run id: ten lower-case hex digits.
pub fn is_run_id(text: &str) -> bool {
    u64::from_str_radix(text, 16).is_ok_and(|number| text.len() == 10 && format_id(number) == text)
}

/// The names in a folder. A folder that does not exist has none.
pub fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    match fs_err::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => {
            entries?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        }
    }
}

/// Like [`names_in`], with whole paths.
pub fn paths_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    Ok(names_in(folder)?.iter().map(|name| folder.join(name)).collect())
}
