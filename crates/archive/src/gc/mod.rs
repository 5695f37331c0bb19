//! Garbage collection: removes runs when the user asks, or when runpen passes its quota, and frees
//! the content that no other run needs.
//!
//! Invariant: the quota removes a run only while the right to free its content is held.

mod marks;
mod quota;
mod retention;
mod side_files;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::io;
use std::time::{Duration, UNIX_EPOCH};

use runpen_branch::Branch;
use runpen_host::state_layout::project_folder;
use runpen_host::{Error, ErrorKind, Machine};
use runpen_store::{MaintenanceLock, Status, Store, Summary};

use self::marks::finish_sweep;
pub(crate) use self::marks::sweep;
pub use self::quota::{QuotaKeeper, count_toward_quota};
pub use self::retention::Retention;
use self::retention::{Selection, select_named_runs, select_runs};
use self::side_files::{Folder, SideFiles, bytes_of};
use crate::errors::store_error;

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
    /// How many package caches and spare copies went.
    pub removed_spares: usize,
    pub freed_bytes: u64,
    /// The store was in use, so some content may be left for a later sweep.
    pub is_deferred: bool,
}

pub struct GcReport {
    pub collected: Collected,
    /// The size of the runs and their content afterwards.
    pub store_bytes: u64,
    /// The size of all that counts toward the quota afterwards.
    pub total_bytes: u64,
}

/// Why garbage is collected.
#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    Quota,
    Asked,
    DryRun,
}

/// Collects the garbage in the user's store, once no other process is doing so.
pub fn gc(machine: &Machine, options: &GcOptions) -> Result<GcReport, Error> {
    let store = Store::open(&machine.store)?;
    let upkeep = store.lock_for_maintenance(true).map_err(store_error)?;
    let upkeep = upkeep.ok_or_else(|| store_error(io::ErrorKind::WouldBlock.into()))?;
    let occasion = if options.is_dry_run { Occasion::DryRun } else { Occasion::Asked };
    Collection::new(machine, &store, occasion).run(&upkeep, options.retention).map_err(store_error)
}

/// Removes the runs with these `ids`, and nothing else.
pub fn gc_runs(machine: &Machine, ids: &[String], is_dry_run: bool) -> Result<GcReport, Error> {
    let store = Store::open(&machine.store)?;
    let upkeep = store.lock_for_maintenance(true).map_err(store_error)?;
    let upkeep = upkeep.ok_or_else(|| store_error(io::ErrorKind::WouldBlock.into()))?;
    check_removable(machine, &store, ids)?;
    let occasion = if is_dry_run { Occasion::DryRun } else { Occasion::Asked };
    let mut collection = Collection::new(machine, &store, occasion);
    collection.named = Some(ids);
    collection
        .run(&upkeep, Retention { keep: None, older_than: None, quota: None })
        .map_err(store_error)
}

fn check_removable(machine: &Machine, store: &Store, ids: &[String]) -> Result<(), Error> {
    for (run, status) in store.runs()? {
        let id = &run.id;
        if let Some(parent) =
            run.parent.as_ref().filter(|parent| ids.contains(parent) && !ids.contains(id))
        {
            return Err(Error::usage(format!("run {parent} is needed by its fork {id}"))
                .hint("name that too"));
        } else if !ids.contains(id) {
            continue;
        } else if status == Status::Running {
            return Err(Error::new(ErrorKind::Busy, format!("run {id} is still going"))
                .hint("wait for its end, or interrupt it"));
        } else if let Some(Branch { name, .. }) = Branch::of_run(&machine.state, &run) {
            return Err(Error::usage(format!("run {id} is needed by the branch `{name}`"))
                .hint(format!("first: `runpen gc {name}`")));
        }
    }
    Ok(())
}

struct Collection<'a> {
    machine: &'a Machine,
    store: &'a Store,
    occasion: Occasion,
    /// The only runs to remove, if the user has named some.
    named: Option<&'a [String]>,
    /// These two are kept up to date as things go, also in a dry run.
    store_bytes: u64,
    side_files: SideFiles,
    collected: Collected,
}

/// A collection leaves some room below the quota, so that the next run does not start another.
fn target_of(quota: u64) -> u64 {
    quota / 5 * 4
}

/// How much of the quota may be taken from the runs by what is no run's.
fn side_share_of(quota: u64) -> u64 {
    quota / 5 * 2
}

impl<'a> Collection<'a> {
    fn new(machine: &'a Machine, store: &'a Store, occasion: Occasion) -> Self {
        Self {
            machine,
            store,
            occasion,
            named: None,
            store_bytes: store.size(),
            side_files: SideFiles::measure(machine),
            collected: Collected::default(),
        }
    }

    fn total_bytes(&self) -> u64 {
        self.store_bytes + self.side_files.bytes()
    }

    /// What is neither a run, nor a run's content or files.
    fn side_bytes(&self) -> u64 {
        self.side_files.fixed_bytes + bytes_of(&self.side_files.spares)
    }

    /// Over the quota, caches go down to their share, then the oldest runs go, and then the other caches.
    fn run(mut self, upkeep: &MaintenanceLock<'_>, retention: Retention) -> io::Result<GcReport> {
        let store_bytes_before = self.store_bytes;
        let total_bytes_before = self.total_bytes();
        let quota = retention.quota.unwrap_or(u64::MAX);
        if self.occasion != Occasion::Quota && self.named.is_none() {
            self.remove_spares(|_, spare| spare.project.is_none())?;
        }
        if self.total_bytes() > quota {
            self.remove_spares(|now, _| {
                now.total_bytes() > target_of(quota) && now.side_bytes() > side_share_of(quota)
            })?;
        }
        let sweep = if self.occasion == Occasion::DryRun { None } else { upkeep.begin_sweep()? };
        let can_free = sweep.is_some() || self.occasion == Occasion::DryRun;
        let mut limit = u64::MAX;
        if can_free && self.total_bytes() > quota {
            limit = target_of(quota) - self.side_bytes().min(side_share_of(quota));
        }
        if let Some(named) = self.named {
            self.remove_runs(
                upkeep,
                select_named_runs(self.store, named, &self.side_files.of_runs)?,
            )?;
        } else if limit < u64::MAX || self.occasion != Occasion::Quota {
            let selection = select_runs(
                self.store,
                retention,
                limit,
                &self.side_files.of_runs,
                &Branch::all(&self.machine.state),
            )?;
            self.remove_runs(upkeep, selection)?;
        }
        if self.occasion != Occasion::DryRun {
            let is_swept = sweep.map_or(Ok(false), |sweep| finish_sweep(self.store, sweep))?;
            self.collected.is_deferred = !is_swept && self.store.is_sweep_due();
            self.store_bytes = self.store.size();
        }
        if can_free {
            self.remove_spares(|now, _| now.total_bytes() > quota)?;
        }
        self.collected.freed_bytes = total_bytes_before.saturating_sub(self.total_bytes());
        if self.occasion == Occasion::DryRun {
            let (store_bytes, total_bytes) = (store_bytes_before, total_bytes_before);
            return Ok(GcReport { collected: self.collected, store_bytes, total_bytes });
        }
        let total_bytes = self.total_bytes();
        Ok(GcReport { collected: self.collected, store_bytes: self.store_bytes, total_bytes })
    }

    /// Removes the selected runs with their files, and the caches of each project that is left with none.
    fn remove_runs(
        &mut self,
        upkeep: &MaintenanceLock<'_>,
        selection: Selection,
    ) -> io::Result<()> {
        let Selection { to_remove, to_keep, kept_bytes } = selection;
        if self.occasion != Occasion::DryRun {
            // Forks come before their parents, so a kill leaves no orphan.
            for run in &to_remove {
                upkeep.remove_run(&run.id)?;
            }
            runpen_search::forget_removed_runs(self.machine, self.store)?;
        }
        let removed_ids: HashSet<_> = to_remove.iter().map(|run| &*run.id).collect();
        let oldest_start_us = to_keep.iter().map(|run| run.started_us).min();
        let oldest_start = oldest_start_us.map(|start| UNIX_EPOCH + Duration::from_micros(start));
        for folder in std::mem::take(&mut self.side_files.of_runs) {
            // The files of a run that has no record go when the runs of their time do.
            let is_outlived = !to_remove.is_empty()
                && !self.store.has_run(folder.name())
                && oldest_start.is_none_or(|start| folder.modified < start);
            if !((removed_ids.contains(folder.name()) || is_outlived) && self.remove(&folder)?) {
                self.side_files.of_runs.push(folder);
            }
        }
        let folder_of = |run: &Summary| project_folder(&self.machine.state, run.project.path());
        let kept_projects: HashSet<_> = to_keep.iter().map(folder_of).collect();
        if self.occasion != Occasion::Quota {
            self.remove_spares(|_, spare| {
                spare.project.as_ref().is_some_and(|project| !kept_projects.contains(project))
            })?;
        }
        self.store_bytes = kept_bytes.saturating_sub(bytes_of(&self.side_files.of_runs));
        self.collected.removed = to_remove;
        Ok(())
    }

    /// Offers `should_go` each spare, the longest unused first.
    fn remove_spares(&mut self, should_go: impl Fn(&Self, &Folder) -> bool) -> io::Result<()> {
        let mut index = 0;
        while let Some(spare) = self.side_files.spares.get(index) {
            if should_go(self, spare) && self.remove(spare)? {
                self.side_files.spares.remove(index);
                self.collected.removed_spares += 1;
            } else {
                index += 1;
            }
        }
        Ok(())
    }

    /// Returns whether the folder is gone, or in a dry run would be.
    fn remove(&self, folder: &Folder) -> io::Result<bool> {
        match self.occasion {
            Occasion::DryRun => Ok(!folder.is_in_use()),
            Occasion::Quota | Occasion::Asked => folder.remove(&self.machine.state),
        }
    }
}
