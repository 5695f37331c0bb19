//! Keeps runpen to its quota, while a run goes on and at its end.
//!
//! Measuring all that runpen keeps can take seconds. So the store has a running estimate, to which
//! each run adds its own growth, and most looks at the quota read only that.

use std::time::{Duration, Instant, SystemTime};

use runpen_host::{Error, Machine, Reporter, counted};
use runpen_store::Store;
use serde::{Deserialize, Serialize};

use super::side_files::bytes_beside_run;
use super::{Collection, Occasion, Retention, sweep};

/// The name of the store's cache file that holds the [`Estimate`].
const ESTIMATE: &str = "usage";
/// A measurement that is this quick is made at every look.
const QUICK_MEASUREMENT: Duration = Duration::from_millis(2);
/// A slower one is trusted for this many times as long as it took.
const TRUST_FACTOR: u32 = 5000;
/// A live run looks at the quota each time it has grown by this part of it.
const LOOKS_PER_QUOTA: u64 = 50;
/// A run that has grown by less than this, or than a tenth of the quota, always has room.
const MIN_GROWTH_ALLOWED: u64 = 1 << 20;
/// How often a run that has no room looks whether some has been made.
const RETRY_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
struct Estimate {
    bytes: u64,
    trusted_until: SystemTime,
}

/// Looks after the quota for one run. Each `quota` is in bytes, and `None` for no limit.
pub struct QuotaKeeper {
    machine: Machine,
    /// The run's size after its first checkpoint.
    first_bytes: Option<u64>,
    /// How much of the run the estimate has.
    counted_bytes: u64,
    /// What runpen keeps and since when that is known, if it is more than the quota.
    excess: Option<(u64, Instant)>,
    removed_runs: usize,
    removed_spares: usize,
}

impl QuotaKeeper {
    pub fn new(machine: &Machine) -> Self {
        Self {
            machine: machine.clone(),
            first_bytes: None,
            counted_bytes: 0,
            excess: None,
            removed_runs: 0,
            removed_spares: 0,
        }
    }

    /// Makes room for the live run `id` if need be, and returns whether the run may grow further.
    pub fn make_room(&mut self, id: &str, quota: Option<u64>) -> bool {
        let (Some(quota), Ok(store)) = (quota, Store::open(&self.machine.store)) else {
            return true;
        };
        let run_bytes = store.size_of_logs(id) + store.size_of_pack(id);
        let growth = run_bytes.saturating_sub(*self.first_bytes.get_or_insert(run_bytes));
        let may_be_stopped = growth > MIN_GROWTH_ALLOWED.max(quota / 10);
        let has_grown = run_bytes.saturating_sub(self.counted_bytes) > quota / LOOKS_PER_QUOTA;
        let is_retry_due = self.excess.is_some_and(|(_, since)| since.elapsed() > RETRY_INTERVAL);
        // A failure is left for the run's end to report, when the terminal is free.
        if (has_grown || may_be_stopped && is_retry_due)
            && self.look(&store, run_bytes, Some(quota)).is_err()
        {
            return true;
        }
        !may_be_stopped || self.excess.is_none_or(|(bytes, _)| bytes <= quota)
    }

    /// Counts the run `id`, which has just ended, makes room, and says what has gone. A failure is
    /// only a warning, since the run itself went well.
    pub fn finish(&mut self, id: &str, quota: Option<u64>, reporter: &dyn Reporter) {
        if let Err(error) = self.look_at_end(id, quota) {
            reporter.warn(&format!("cannot keep the store to its quota: {error}"));
        }
        let reason = "to keep to `store.quota` in the settings";
        if self.removed_spares > 0 {
            let caches = counted(self.removed_spares, "cache");
            reporter.note(&format!("removed {caches} of packages or projects, {reason}"));
        }
        if self.removed_runs > 0 {
            let runs = counted(self.removed_runs, "run");
            reporter.note(&format!("removed the oldest {runs}, {reason}"));
        }
        if let Some((bytes, _)) = self.excess {
            reporter.warn(&format!(
                "runpen keeps {:.1} MB, which is more than `store.quota`, and the rest is in use or is a project's newest run; close any viewer and run `runpen gc --older-than 1d`, or raise the quota",
                bytes as f64 / 1e6
            ));
        }
    }

    fn look_at_end(&mut self, id: &str, quota: Option<u64>) -> Result<(), Error> {
        let store = Store::open(&self.machine.store)?;
        let run_bytes = store.size_of_logs(id) + store.size_of_pack(id);
        if store.is_sweep_due()
            && !store.has_live_runs()
            && let Some(upkeep) = store.lock_for_maintenance(false)?
        {
            sweep(&store, &upkeep)?;
        }
        self.look(&store, run_bytes + bytes_beside_run(&self.machine, id), quota)
    }

    /// Adds the run's growth to the estimate, and collects garbage if the quota has been passed.
    fn look(&mut self, store: &Store, run_bytes: u64, quota: Option<u64>) -> Result<(), Error> {
        let growth =
            run_bytes.saturating_sub(std::mem::replace(&mut self.counted_bytes, run_bytes));
        let estimate = Estimate::add_to_stored(store, growth);
        let Some(quota) = quota else {
            self.excess = None;
            return Ok(());
        };
        let is_trusted = |estimate: &Estimate| SystemTime::now() < estimate.trusted_until;
        if self.excess.is_none()
            && estimate.filter(is_trusted).is_some_and(|estimate| estimate.bytes <= quota)
        {
            return Ok(());
        }
        let started = Instant::now();
        let collection = Collection::new(&self.machine, store, Occasion::Quota);
        let measuring_time = started.elapsed();
        let mut bytes = collection.total_bytes();
        if bytes > quota {
            // Another process is collecting, and so makes the room.
            let Some(upkeep) = store.lock_for_maintenance(false)? else { return Ok(()) };
            let retention = Retention { quota: Some(quota), ..Retention::default() };
            let report = collection.run(&upkeep, retention)?;
            self.removed_runs += report.collected.removed.len();
            self.removed_spares += report.collected.removed_spares;
            bytes = report.total_bytes;
        }
        self.excess = (bytes > quota).then(|| (bytes, Instant::now()));
        let is_quick = measuring_time < QUICK_MEASUREMENT;
        let trusted_for = if is_quick { Duration::ZERO } else { measuring_time * TRUST_FACTOR };
        // What must stay may pass the quota by itself. The estimate is then put below the quota, or
        // every later run would start a collection that frees nothing.
        let bytes = if bytes > quota { quota / 10 * 9 } else { bytes };
        Estimate { bytes, trusted_until: SystemTime::now() + trusted_for }.write(store);
        Ok(())
    }
}

/// Counts the run `id`, which has just ended, toward the quota, and removes no run.
pub fn count_toward_quota(machine: &Machine, id: &str) {
    let _ = QuotaKeeper::new(machine).look_at_end(id, None);
}

impl Estimate {
    /// Adds to the store's estimate, and returns it, if there is one.
    fn add_to_stored(store: &Store, growth: u64) -> Option<Self> {
        let mut estimate: Self = serde_json::from_slice(&store.read_cache(ESTIMATE)?).ok()?;
        estimate.bytes = estimate.bytes.saturating_add(growth);
        estimate.write(store);
        Some(estimate)
    }

    /// Without an estimate, the next look measures.
    fn write(&self, store: &Store) {
        let _ = store.write_cache(ESTIMATE, serde_json::to_vec(self).unwrap_or_default());
    }
}
