//! What has become of each run's changes since, going by the journals.

use std::collections::HashMap;

use runpen_host::{Error, Machine};
use runpen_store::{Store, Summary};

use crate::journal::{JournalStack, applies_in_effect};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Undone,
    /// Only some steps or some files were taken back.
    PartlyUndone,
    /// The fork's result was brought into the project.
    Applied,
}

/// The fate of each of `runs` that has one, by its id. A journal that cannot be read is passed over.
pub fn fates<'a>(
    machine: &Machine,
    runs: impl IntoIterator<Item = &'a Summary>,
) -> Result<HashMap<String, Fate>, Error> {
    let mut undone = HashMap::new();
    let mut applied = Vec::new();
    for stack in JournalStack::all_for_reading(&Store::open(&machine.store)?) {
        let numbers = stack.numbers().unwrap_or_default();
        let journals: Vec<_> =
            numbers.into_iter().filter_map(|number| stack.get(number).ok()).collect();
        applied.extend(applies_in_effect(&journals).into_iter().map(|apply| apply.run.clone()));
        for journal in journals {
            if journal.is_redo || journal.applied_us.is_some() || journal.ends_apply {
                continue;
            }
            let fate = undone.entry(journal.run).or_insert(Fate::PartlyUndone);
            if journal.is_finished && !journal.is_partial {
                *fate = Fate::Undone;
            }
        }
    }
    let fate_of = |run: &Summary| {
        let fate = match run.parent {
            Some(_) => applied.contains(&run.id).then_some(Fate::Applied),
            None => undone.get(&run.id).copied(),
        }?;
        Some((run.id.clone(), fate))
    };
    Ok(runs.into_iter().filter_map(fate_of).collect())
}

/// The time of the newest undo, redo or apply. No fate changes while this stays the same.
pub fn fates_modified(store: &Store) -> Option<std::time::SystemTime> {
    JournalStack::all_for_reading(store).filter_map(|stack| stack.modified()).max()
}

/// When the newest apply that is still in effect was made, in microseconds since the Unix epoch. `run`
/// is a fork, or a branch's first run.
pub fn last_applied_us(store: &Store, run: &str) -> Option<u64> {
    let in_stack = |stack: JournalStack| {
        let journals = stack.all().ok()?;
        applies_in_effect(&journals).into_iter().rfind(|apply| apply.run == run)?.applied_us
    };
    JournalStack::all_for_reading(store).filter_map(in_stack).max()
}
