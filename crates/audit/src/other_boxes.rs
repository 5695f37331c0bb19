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
            if !self.0.contains_key(&name)
                && let Some(baseline) = baseline_in(&scratch)
            {
                self.0.insert(name, baseline);
            }
        }
    }

    /// Whether a box that has yet to be audited has a file in common with `roots`, apart from the box of
    /// the scratch folder `own`.
    pub fn can_any_write(state: &Path, own: &Path, roots: &[PathBuf]) -> bool {
        let is_shared =
            |other: &Path| roots.iter().any(|root| runpen_files::paths_overlap(root, other));
        let scratches = Scratch::all_paths(state).into_iter().filter(|scratch| scratch != own);
        let mut baselines = scratches.filter_map(|scratch| baseline_in(&scratch));
        baselines.any(|baseline| baseline.writable_roots().into_iter().any(is_shared))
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

/// The baseline of the run that has this scratch folder, if its roots are to be audited.
fn baseline_in(scratch: &Path) -> Option<RootsBaseline> {
    CleanupList::read(scratch)?.tasks.into_iter().find_map(|task| match task {
        Cleanup::AuditRoots(baseline) => Some(*baseline),
        _ => None,
    })
}
