//! Decides which of today's API keys may go where a run's checkpoints have a placeholder.

use std::collections::HashSet;
use std::sync::Arc;

use runpen_secrets::{Masker, placeholder};
use runpen_store::{Event, GapKind, Hash, Store, key_fingerprint};
use runpen_timeline::Timeline;

/// Far more runs than anybody forks from each other by hand. It ends a loop in a damaged store.
pub(crate) const MAX_LINEAGE: usize = 1000;

#[derive(Clone)]
pub(crate) struct Keys {
    /// A key that the run did not have gets a placeholder of its own, which no checkpoint holds. So it
    /// stays out of the store, and comes back only into a file that it was taken from.
    pub masker: Arc<Masker>,
    /// Whether the record says which keys the run had. If not, today's are taken for them.
    pub are_verified: bool,
}

impl Keys {
    pub fn for_run(store: &Store, run: &Timeline, todays: Masker) -> Self {
        let id = first_ancestor(store, run);
        let Some(facts) = store.local_facts(&id) else {
            return Self { masker: todays.into(), are_verified: false };
        };
        let masker = Masker::default();
        for (key, usual) in todays.replacements() {
            let fingerprint = key_fingerprint(&id, &usual, key.expose());
            if facts.keys.contains(&fingerprint) {
                masker.add(&key, &usual);
            } else {
                masker.add(&key, &placeholder(&fingerprint.short(), &key));
            }
        }
        Self { masker: masker.into(), are_verified: true }
    }
}

/// The content in which the run's checkpoints masked a key. `None` if its record does not say: a fork has
/// only placeholders, and `scrub` gives content new hashes.
pub(crate) fn masked_content(run: &Timeline, keys: &Keys) -> Option<HashSet<Hash>> {
    let mut masked = HashSet::new();
    for record in &run.record.records {
        match &record.event {
            Event::KeyMasked { content } => masked.extend([*content]),
            Event::Gap(gap) if matches!(gap.kind, GapKind::Scrubbed | GapKind::ScrubbedGit) => {
                return None;
            }
            _ => {}
        }
    }
    (keys.are_verified && run.launch.parent.is_none()).then_some(masked)
}

/// The id of the run that masked the keys in the project. A fork starts with its placeholders.
fn first_ancestor(store: &Store, run: &Timeline) -> String {
    let mut id = run.id().to_owned();
    let mut parent = run.launch.parent.clone();
    for _ in 0..MAX_LINEAGE {
        let Some(parent_id) = parent else { break };
        parent = store.open_run(&parent_id).ok().and_then(|run| run.summary.parent);
        id = parent_id;
    }
    id
}
