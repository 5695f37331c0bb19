//! Garbage collection: removes runs when the user asks, or when the store passes its quota, and
//! frees the content that no other run needs.

mod marks;
mod retention;

use std::io;
use std::path::Path;

use runpen_host::{Error, Machine, Reporter, counted};
use runpen_store::{MaintenanceLock, Store, Summary};

pub(crate) use self::marks::sweep;
pub use self::retention::Retention;
use self::retention::select_runs;
use crate::errors::store_error;

/// The name of the store's cache file that holds a running estimate of the store's size.
const SIZE_ESTIMATE: &str = "size";

pub struct GcOptions {
    pub retention: Retention,
    /// Only report what would be removed.
    pub is_dry_run: bool,
}

/// What a collection removed, or in a dry run would remove.
#[derive(Default)]
pub struct Collected {
    /// Newest first.
    pub removed: Vec<Summary>,
    pub freed_bytes: u64,
    /// The store was in use, so the content that runs share is left for a later sweep.
    pub is_deferred: bool,
}

pub struct GcReport {
    pub collected: Collected,
    /// The store's size afterwards.
    pub store_bytes: u64,
}

/// Collects the garbage in the user's store, once no other process is doing so.
/// `clear_copy_cache` removes the cached copies of projects from the state folder that it is given.
pub fn gc(
    machine: &Machine,
    options: &GcOptions,
    clear_copy_cache: impl FnOnce(&Path) -> io::Result<()>,
) -> Result<GcReport, Error> {
    let store = Store::open(&machine.store)?;
    let collected = wait_and_collect(&store, options).map_err(store_error)?;
    if !options.is_dry_run {
        clear_copy_cache(&machine.state)?;
    }
    Ok(GcReport { collected, store_bytes: store.size() })
}

fn wait_and_collect(store: &Store, options: &GcOptions) -> io::Result<Collected> {
    let Some(upkeep) = store.lock_for_maintenance(true)? else { return Ok(Collected::default()) };
    if options.is_dry_run {
        preview(store, options.retention)
    } else {
        collect(store, &upkeep, options.retention)
    }
}

fn preview(store: &Store, retention: Retention) -> io::Result<Collected> {
    let size_before = store.size();
    let selection = select_runs(store, retention)?;
    Ok(Collected {
        removed: selection.to_remove,
        freed_bytes: size_before.saturating_sub(selection.kept_bytes),
        is_deferred: false,
    })
}

fn collect(
    store: &Store,
    upkeep: &MaintenanceLock<'_>,
    retention: Retention,
) -> io::Result<Collected> {
    let size_before = store.size();
    let removed = select_runs(store, retention)?.to_remove;
    // Forks come before their parents, so a kill leaves no orphan.
    for run in &removed {
        upkeep.remove_run(&run.id)?;
    }
    let is_deferred = !sweep(store, upkeep)? && store.is_sweep_due();
    Ok(Collected { removed, freed_bytes: size_before.saturating_sub(store.size()), is_deferred })
}

/// Counts the run `id`, which has just ended, and removes the oldest runs if the store has passed
/// `quota`, in bytes. A failure is only a warning, since the run itself went well.
pub fn keep_to_quota(machine: &Machine, id: &str, quota: Option<u64>, reporter: &dyn Reporter) {
    match count_and_collect(machine, id, quota) {
        Ok(Collected { removed, .. }) if removed.is_empty() => {}
        Ok(Collected { removed, .. }) => reporter.note(&format!(
            "removed the oldest {}, to keep to `store.quota` in the settings",
            counted(removed.len(), "run")
        )),
        Err(error) => reporter.warn(&format!("cannot keep the store to its quota: {error}")),
    }
}

/// Counts the run `id`, which has just ended, toward the quota, and removes no run.
pub fn count_toward_quota(machine: &Machine, id: &str) {
    let _ = count_and_collect(machine, id, None);
}

/// Goes by a running estimate of the store's size, so most calls read only one small file.
fn count_and_collect(machine: &Machine, id: &str, quota: Option<u64>) -> Result<Collected, Error> {
    let store = Store::open(&machine.store)?;
    let mut size = match read_size_estimate(&store) {
        Some(before) => before + store.size_of_logs(id) + store.size_of_pack(id),
        None => store.size(),
    };
    let is_over_quota = quota.is_some_and(|quota| size > quota);
    let mut collected = Collected::default();
    if (is_over_quota || store.is_sweep_due())
        && let Some(upkeep) = store.lock_for_maintenance(false)?
    {
        if is_over_quota {
            collected = collect(&store, &upkeep, Retention { quota, ..Retention::default() })?;
        } else {
            sweep(&store, &upkeep)?;
        }
        // The runs that must stay may pass the quota by themselves. The estimate is capped below
        // the quota, or every later run would start a collection that frees nothing.
        size = store.size().min(quota.map_or(u64::MAX, |quota| quota / 10 * 9));
    }
    store.write_cache(SIZE_ESTIMATE, size.to_le_bytes().into())?;
    Ok(collected)
}

fn read_size_estimate(store: &Store) -> Option<u64> {
    Some(u64::from_le_bytes(store.read_cache(SIZE_ESTIMATE)?.try_into().ok()?))
}
