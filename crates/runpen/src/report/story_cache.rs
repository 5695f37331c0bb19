//! Keeps what `runpen show` has printed of a long run that has finished.

use std::os::unix::fs::MetadataExt;

use runpen_config::CurrentPrices;
use runpen_host::Machine;
use runpen_store::{ShownCache, Status, Store, Summary};
use runpen_timeline::runs;

use super::story::Detail;
use crate::output::local_time;

/// A shorter run is read in a few milliseconds.
const MIN_STEPS: u32 = 200;

pub struct ShownStory {
    pub text: String,
    /// The run that this one goes on from.
    pub continued: Option<String>,
}

pub struct StoryCache(ShownCache);

impl StoryCache {
    /// `None` if the story is not to be kept. `all_runs` are the store's.
    pub fn open(
        machine: &Machine,
        run: &Summary,
        all_runs: &[(Summary, Status)],
        detail: Detail,
    ) -> Option<Self> {
        // The full story may be many times as large as the record.
        if run.steps < MIN_STEPS || detail == Detail::Full {
            return None;
        }
        // A mistake in the settings is to be reported each time.
        let problems = runpen_host::Notices::default();
        let mut priced = run.clone();
        CurrentPrices::new(machine, &problems).update(&mut priced);
        if !problems.take().is_empty() {
            return None;
        }
        let binary = machine.binary.metadata().ok()?;
        let neighbours = Vec::from_iter(runs::begun_before_end_of(run, all_runs));
        if neighbours.iter().any(|(_, status)| *status == Status::Running) {
            return None;
        }
        let neighbours = neighbours.iter().map(|(other, _)| (&other.id, other.duration_us));
        let inputs = serde_json::json!({
            // Not the ctime, which changes whenever a run with no box links to the binary.
            "binary": (binary.ino(), binary.size(), binary.mtime(), binary.mtime_nsec()),
            "detail": detail as u8,
            "summary": priced,
            "local_time": local_time(run.started_us),
            "neighbours": Vec::from_iter(neighbours),
        });
        Store::open(&machine.store).ok()?.shown_cache(&run.id, &inputs.to_string()).ok().map(Self)
    }

    pub fn read(&self) -> Option<ShownStory> {
        let (continued, text) = serde_json::from_str(&self.0.read()?).ok()?;
        Some(ShownStory { text, continued })
    }

    pub fn write(&self, story: &ShownStory) {
        if let Ok(json) = serde_json::to_string(&(&story.continued, &story.text)) {
            self.0.write(&json);
        }
    }
}
