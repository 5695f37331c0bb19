//! Decides which runs a collection removes.

use std::collections::{HashMap, HashSet};
use std::io;
use std::time::{Duration, UNIX_EPOCH};

use runpen_branch::Branch;
use runpen_store::{Status, Store, Summary};

use super::marks::Marks;
use super::side_files::Folder;

/// Which runs to keep. If both `keep` and `older_than` are set, a run expires only when both agree.
#[derive(Clone, Copy, Default)]
pub struct Retention {
    /// A run expires this long after its end.
    pub older_than: Option<Duration>,
    /// How many of each project's newest runs to keep.
    pub keep: Option<usize>,
    /// How much runpen may keep, in bytes.
    pub quota: Option<u64>,
}

impl Retention {
    /// `rank` is the run's place among the runs of its project, where 1 is the newest.
    fn has_expired(&self, rank: usize, age: Duration) -> bool {
        let is_surplus = self.keep.map(|keep| rank > keep);
        let is_old = self.older_than.map(|limit| age > limit);
        let verdicts = [is_surplus, is_old];
        verdicts.contains(&Some(true)) && !verdicts.contains(&Some(false))
    }
}

pub struct Selection {
    /// Newest first.
    pub to_remove: Vec<Summary>,
    pub to_keep: Vec<Summary>,
    /// The size of the runs that stay, with their content and their files.
    pub kept_bytes: u64,
}

/// The runs that stay, and the content that they need.
struct KeptRuns<'a> {
    store: &'a Store,
    parents: HashMap<&'a str, Option<&'a str>>,
    ids: HashSet<&'a str>,
    marks: Marks,
    /// The size of the files that were kept or held back, by run.
    file_bytes: HashMap<&'a str, u64>,
    kept_file_bytes: u64,
}

impl<'a> KeptRuns<'a> {
    /// No run is kept yet.
    fn new(
        store: &'a Store,
        runs: &'a [(Summary, Status)],
        run_files: &'a [Folder],
    ) -> io::Result<Self> {
        let mut file_bytes = HashMap::new();
        for folder in run_files {
            *file_bytes.entry(folder.name()).or_default() += folder.bytes;
        }
        Ok(Self {
            store,
            parents: runs.iter().map(|(run, _)| (&*run.id, run.parent.as_deref())).collect(),
            ids: HashSet::new(),
            marks: Marks::with_sizes(store)?,
            file_bytes,
            kept_file_bytes: 0,
        })
    }

    /// `bytes` is the size of the kept runs without their undos.
    fn into_selection(mut self, runs: &[(Summary, Status)], bytes: u64) -> io::Result<Selection> {
        let kept_bytes = bytes + self.keep_undos()?;
        let summaries = runs.iter().map(|(run, _)| run.clone());
        let (to_keep, to_remove) = summaries.partition(|run| self.ids.contains(&*run.id));
        Ok(Selection { to_remove, to_keep, kept_bytes })
    }

    fn bytes(&self) -> u64 {
        self.marks.bytes() + self.kept_file_bytes
    }

    /// Keeps the run `id` and its ancestors.
    fn keep(&mut self, id: &'a str) -> io::Result<()> {
        let mut next = Some(id);
        while let Some(id) = next
            && self.ids.insert(id)
        {
            self.marks.mark_run(self.store, id)?;
            self.kept_file_bytes += self.file_bytes.get(id).unwrap_or(&0);
            next = self.parents.get(id).copied().flatten();
        }
        Ok(())
    }

    /// Keeps what the undos of the kept runs have saved, and returns its size.
    fn keep_undos(&mut self) -> io::Result<u64> {
        let before = self.bytes();
        runpen_undo::revise_journals(self.store, &mut |journal| {
            if self.ids.contains(&*journal.run) {
                for hash in journal.contents() {
                    self.marks.mark_content(*hash);
                }
            }
            Ok(true)
        })?;
        Ok(self.bytes() - before)
    }

    /// Keeps these runs in order, until one would take the size past `limit`. Returns the size
    /// without that run.
    fn keep_within(&mut self, ids: &[&'a str], limit: u64) -> io::Result<u64> {
        let mut size = self.bytes();
        for id in ids {
            if size > limit {
                break;
            }
            self.keep(id)?;
            if self.bytes() > limit {
                self.ids.remove(id);
                break;
            }
            size = self.bytes();
        }
        Ok(size)
    }
}

/// The runs that go because the user has named them. All others stay.
pub fn select_named_runs(
    store: &Store,
    named: &[String],
    run_files: &[Folder],
) -> io::Result<Selection> {
    let runs = store.runs()?;
    let mut kept = KeptRuns::new(store, &runs, run_files)?;
    for (run, _) in runs.iter().filter(|(run, _)| !named.contains(&run.id)) {
        kept.keep(&run.id)?;
    }
    let kept_bytes = kept.bytes();
    kept.into_selection(&runs, kept_bytes)
}

/// A live run always stays, and so does each run of one of the `branches`. A project's newest run stays unless it has expired. The other runs
/// that have not expired stay while they fit in `limit` bytes, newest first. `run_files` count as
/// part of their runs.
pub fn select_runs(
    store: &Store,
    retention: Retention,
    limit: u64,
    run_files: &[Folder],
    branches: &[Branch],
) -> io::Result<Selection> {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default();
    let runs = store.runs()?;
    let mut kept = KeptRuns::new(store, &runs, run_files)?;
    let mut runs_per_project = HashMap::new();
    let mut projects_with_undoable_run = HashSet::new();
    let mut kept_if_room = Vec::new();
    for (run, status) in &runs {
        // Such a run stays anyway, and so takes no place among those that are kept.
        if branches.iter().any(|branch| branch.has_run(run)) {
            kept.keep(&run.id)?;
            continue;
        }
        let rank = runs_per_project.entry(&run.project).or_insert(0);
        *rank += 1;
        let ended = Duration::from_micros(run.started_us.saturating_add(run.duration_us));
        let has_expired = retention.has_expired(*rank, now.saturating_sub(ended));
        // A fork or an import may be newer than the run that `undo` needs.
        let is_undoable = run.is_in_place();
        let is_newest_undoable = is_undoable && projects_with_undoable_run.insert(&run.project);
        let is_newest = is_newest_undoable || *rank == 1;
        if *status == Status::Running || (is_newest && !has_expired) {
            kept.keep(&run.id)?;
        } else if !has_expired {
            kept_if_room.push(&*run.id);
        }
    }
    let kept_bytes = kept.keep_within(&kept_if_room, limit)?;
    kept.into_selection(&runs, kept_bytes)
}

#[test]
fn a_run_expires_only_if_each_rule_that_is_set_agrees() {
    let days = |count: u64| Duration::from_secs(count * 24 * 60 * 60);
    let has_expired =
        |keep, older_than| Retention { keep, older_than, quota: None }.has_expired(3, days(10));
    assert!(!has_expired(None, None));
    assert!(has_expired(Some(2), None));
    assert!(!has_expired(Some(3), None));
    assert!(has_expired(None, Some(days(9))));
    assert!(has_expired(Some(2), Some(days(9))));
    assert!(!has_expired(Some(2), Some(days(11))));
    assert!(!has_expired(Some(3), Some(days(9))));
}
