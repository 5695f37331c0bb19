//! Finds the boxes that are at work as a run starts. What the run finds in its roots may be theirs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use runpen_host::{Machine, Scratch};

use crate::cleanup::{Cleanup, CleanupList};
use crate::roots::RootsBaseline;

/// The baselines of other runs, by the names of their scratch folders.
#[derive(Default)]
pub struct OtherBoxes(BTreeMap<String, RootsBaseline>);

impl OtherBoxes {
    /// Adds each run that has yet to be audited. Call it both before and after the roots are read,
    /// since a run may end or begin meanwhile.
    pub fn look(&mut self, machine: &Machine) {
        for scratch in Scratch::all_paths(&machine.state) {
            let name = scratch.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if self.0.contains_key(&name) {
                continue;
            }
            for task in CleanupList::read(&scratch).into_iter().flat_map(|list| list.tasks) {
                if let Cleanup::AuditRoots(baseline) = task {
                    self.0.insert(name.clone(), *baseline);
                }
            }
        }
    }

    /// Whether a box that has yet to be audited has a file in common with `roots`, apart from the box of
    /// the scratch folder `own`.
    pub fn can_any_write(state: &Path, own: &Path, roots: &[PathBuf]) -> bool {
        let overlaps = |other: &Path| {
            roots.iter().any(|root| root.starts_with(other) || other.starts_with(root))
        };
        let scratches = Scratch::all_paths(state).into_iter().filter(|scratch| scratch != own);
        let lists = scratches.filter_map(|scratch| CleanupList::read(&scratch));
        lists.flat_map(|list| list.tasks).any(|task| match task {
            Cleanup::AuditRoots(baseline) => baseline.writable_roots().into_iter().any(overlaps),
            _ => false,
        })
    }

    /// Tells `baseline` of the boxes that share its roots.
    pub fn note_in(&self, baseline: &mut RootsBaseline) {
        let mut others: Vec<_> = self.0.iter().collect();
        // The run that began first knows best, so it has the last word.
        others.sort_by_key(|(_, other)| std::cmp::Reverse(other.autorun.started_ns));
        for (name, other) in others {
            baseline.learn_of_other_box(name, other);
        }
    }
}
