//! Searches the cached runs, reads the others, and adds those to the cache.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use runpen_host::{Machine, Reporter, with_progress};
use runpen_store::{Status, Summary};
use runpen_timeline::runs;

use crate::block::{Hit, scan};
use crate::cache::Cache;
use crate::extract::text_of;
use crate::filter::probes_for;
use crate::index::{Index, NewEntry};
use crate::query::Query;

/// The lines of one run that have the text, in the order of their steps.
pub struct RunHits<'a> {
    pub run: &'a Summary,
    pub hits: Vec<Hit>,
}

/// Returns those of `runs` that have the text, in their order. `reporter` hears of each run that could
/// not be read whole, and of the progress of a slow search.
pub fn search<'a>(
    machine: &Machine,
    runs: &'a [(Summary, Status)],
    query: &Query,
    reporter: &dyn Reporter,
) -> Vec<RunHits<'a>> {
    let cache = Cache::of(machine);
    let index = cache.index();
    let (index, candidates) = match index.candidates(&probes_for(query.finder().needle())) {
        Some(candidates) => (index, candidates),
        None => (Index::default(), Vec::new()),
    };
    let mut rest = &candidates[..];
    let mut cached = HashMap::new();
    for entry in &index.entries {
        cached
            .insert(&*entry.id, (entry, rest.split_off(..entry.blocks.len()).unwrap_or_default()));
    }
    let from_cache = |(run, _): &(Summary, Status)| {
        let (entry, candidates) = cached.get(&*run.id)?;
        cache.scan(entry, candidates, query)
    };
    let mut all_hits: Vec<_> = runs.par_iter().with_min_len(32).map(from_cache).collect();

    let unread: Vec<_> =
        runs.iter().zip(&mut all_hits).filter(|(_, hits)| hits.is_none()).collect();
    if !unread.is_empty() {
        let reader = Reader { machine, cache: &cache, query, reporter };
        let total = unread.len();
        let done = AtomicUsize::new(0);
        let progress = || {
            format!("reading runs for the first time: {} of {total}", done.load(Ordering::Relaxed))
        };
        let new_entries: Vec<_> = with_progress(reporter, progress, || {
            let entries = unread.into_par_iter().filter_map(|((run, _), hits)| {
                done.fetch_add(1, Ordering::Relaxed);
                reader.read(&run.id, hits.insert(Vec::new()))
            });
            entries.collect()
        });
        if !new_entries.is_empty() {
            cache.extend_index(&index, &new_entries);
        }
    }
    let found = runs.iter().zip(all_hits).filter_map(|((run, _), hits)| {
        Some(RunHits { run, hits: hits.filter(|hits| !hits.is_empty())? })
    });
    found.collect()
}

/// Searches runs in the store itself.
struct Reader<'a> {
    machine: &'a Machine,
    cache: &'a Cache,
    query: &'a Query,
    reporter: &'a dyn Reporter,
}

impl Reader<'_> {
    /// Adds a run's `hits`. Returns its entry for the index, if its text is whole, final and cached.
    fn read(&self, id: &str, hits: &mut Vec<Hit>) -> Option<NewEntry> {
        let run = runs::open(self.machine, id);
        // The run stays open until its text is written, so that a `scrub` meanwhile cannot finish.
        let run =
            run.inspect_err(|error| self.reporter.warn(&format!("not searched: {error}"))).ok()?;
        let text = text_of(&run);
        for block in &text.blocks {
            scan(&block.bytes, self.query, hits);
        }
        if let Some(error) = text.damage {
            self.reporter.warn(&format!("only a part of run {id} was searched: {error}"));
            return None;
        }
        if run.record.status == Status::Running {
            return None;
        }
        self.cache.write_blocks(id, &text.blocks).ok()?;
        Some(NewEntry::new(id, text.blocks))
    }
}
