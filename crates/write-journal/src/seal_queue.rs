//! Chooses when a path that the box has written is sealed: soon after its last write, but not in the
//! middle of a burst, which sealing would only slow down.

use std::collections::{HashMap, HashSet};

use crate::write::Location;

/// More paths than this at once are no edit that somebody would work on beside the box.
const MAX_PATHS: usize = 1000;
/// The same, while the box goes on writing elsewhere.
const MAX_PATHS_WHILE_WRITING: usize = 32;
/// How often one path is sealed between two whole checkpoints, since each time stores its content.
const MAX_SEALS_OF_PATH: u32 = 3;
/// How many seals there are between two whole checkpoints, since each stores some trees.
const MAX_SEALS: u32 = 200;

#[derive(Default)]
pub struct SealQueue {
    /// The paths that were written since the last tick.
    fresh: HashSet<Location>,
    /// Those that were written in the period before.
    older: HashSet<Location>,
    /// Those that wait for the box to stop writing.
    deferred: HashSet<Location>,
    /// Those that the box had open at the last look.
    busy: HashSet<Location>,
    seals_of_path: HashMap<Location, u32>,
    seals: u32,
}

impl SealQueue {
    pub fn note_write(&mut self, location: Location) {
        self.deferred.remove(&location);
        self.fresh.insert(location);
    }

    /// Notes a path that the box still has open, so that each tick looks at it again.
    pub fn note_busy(&mut self, location: Location) {
        self.busy.insert(location);
    }

    pub fn due(&self) -> SealingDue {
        if !(self.fresh.is_empty() && self.older.is_empty() && self.deferred.is_empty()) {
            SealingDue::Soon
        } else if !self.busy.is_empty() {
            SealingDue::OnceClosed
        } else {
            SealingDue::Never
        }
    }

    /// Ends a period. Returns the paths that have had no write in all of it, and whether no path has.
    pub fn tick(&mut self) -> (Vec<Location>, Activity) {
        let fresh = std::mem::take(&mut self.fresh);
        self.older.extend(self.busy.drain());
        let mut quiet: Vec<_> = self.older.drain().filter(|path| !fresh.contains(path)).collect();
        let activity = if fresh.is_empty() { Activity::Idle } else { Activity::Writing };
        if activity == Activity::Idle {
            quiet.extend(self.deferred.drain());
        }
        self.older = fresh;
        (quiet, activity)
    }

    /// Those of the `quiet` paths that are to be sealed now.
    pub fn choose(&mut self, mut quiet: Vec<Location>, activity: Activity) -> Vec<Location> {
        if activity == Activity::Writing && quiet.len() > MAX_PATHS_WHILE_WRITING {
            self.deferred.extend(quiet);
            return Vec::new();
        }
        if quiet.len() > MAX_PATHS || self.seals >= MAX_SEALS {
            return Vec::new();
        }
        quiet.retain(|location| {
            let seals = self.seals_of_path.entry(location.clone()).or_default();
            *seals += 1;
            *seals <= MAX_SEALS_OF_PATH
        });
        self.seals += u32::from(!quiet.is_empty());
        quiet
    }
}

/// When a tick may next have something to do, if no write comes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SealingDue {
    Soon,
    /// Only files that the box has open are left. No call tells that one is closed.
    OnceClosed,
    Never,
}

/// What the box did in the last period.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activity {
    Idle,
    Writing,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Notes the writes of one period, and returns how many paths are sealed at its end.
    fn sealed(queue: &mut SealQueue, written: impl IntoIterator<Item = usize>) -> usize {
        for number in written {
            queue.note_write(Location { root: 0, path: number.to_string().into() });
        }
        let (quiet, activity) = queue.tick();
        queue.choose(quiet, activity).len()
    }

    #[test]
    fn a_quiet_path_is_sealed_while_another_is_written() {
        let queue = &mut SealQueue::default();
        assert_eq!([sealed(queue, [1, 2]), sealed(queue, [2]), sealed(queue, [2])], [0, 1, 0]);
        assert_eq!(sealed(queue, []), 1);
        assert_eq!(queue.due(), SealingDue::Never);
    }

    #[test]
    fn a_burst_is_sealed_once_it_is_over() {
        let queue = &mut SealQueue::default();
        assert_eq!(
            [sealed(queue, 0..100), sealed(queue, 100..200), sealed(queue, [])],
            [0, 0, 200]
        );
    }

    #[test]
    fn one_path_is_sealed_only_a_few_times() {
        let queue = &mut SealQueue::default();
        let seals: usize = (0..10).map(|_| sealed(queue, [1]) + sealed(queue, [])).sum();
        assert_eq!(seals, 3);
    }
}
