//! The names of the files and folders in a store. `docs/format.md` says what each holds.

use std::io;
use std::path::{Path, PathBuf};

use runpen_files::Dir;

/// The format that is written.
pub const FORMAT_VERSION: &str = "2";
/// Each format only adds to the one before, so these are read as they are.
pub const OLDER_FORMATS: [&str; 1] = ["1"];

// In the store's root.
pub const FORMAT: &str = "format";
pub const RUNS: &str = "runs";
pub const DRAFTS: &str = "drafts";
pub const PACKS: &str = "packs";
pub const INDEX: &str = "index";
pub const CACHE: &str = "cache";
pub const PINS: &str = "pins";
/// Its length counts the sweeps. Its lock keeps live runs off the index while a sweep replaces that.
pub const SWEEPS: &str = "sweeps";
pub const MAINTENANCE_LOCK: &str = "upkeep";
/// Exists from when content is given up until a sweep has freed it.
pub const SWEEP_DUE: &str = "sweep-due";

// In a run's folder.
pub const SUMMARY: &str = "summary.json";
pub const EVENTS: &str = "events";
pub const BODIES: &str = "bodies";
pub const OUTPUT: &str = "output";
pub const VERDICT: &str = "verdict.json";
/// A cache of what `show` prints of a long run.
pub const SHOWN: &str = "shown";
/// Exists if the user has imported the run with `--trust`. No export carries it.
pub const TRUSTED: &str = "trusted";

/// Marks the store as being of today's format, so that an older runpen refuses it. Call it before
/// adding anything.
pub fn upgrade_format(store: &Path) -> io::Result<()> {
    let found = match fs_err::read_to_string(store.join(FORMAT)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return write_format(store),
        found => found?,
    };
    if OLDER_FORMATS.contains(&found.trim()) {
        write_format(store)?;
        std::fs::File::open(store.join(FORMAT))?.sync_data()?;
        std::fs::File::open(store)?.sync_all()?;
    }
    Ok(())
}

pub fn write_format(store: &Path) -> io::Result<()> {
    Dir::open(store)?.write(FORMAT, format!("{FORMAT_VERSION}\n").as_bytes(), 0o600)
}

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

/// The numbers of the runs or packs that the entries of a folder are named after.
pub fn numbers_in(folder: &Path) -> io::Result<Vec<u64>> {
    Ok(names_in(folder)?.iter().filter_map(|name| u64::from_str_radix(name, 16).ok()).collect())
}
