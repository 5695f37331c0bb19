//! Which runs go, and which content the others need.

use std::collections::{HashMap, HashSet};
use std::io;
use std::time::{Duration, UNIX_EPOCH};

use runpen_snapshot::{Node, Tree};
use runpen_store::{Hash, Objects, Part, Status, Store, Summary, Upkeep};
use runpen_undo::revise_journals;

use crate::is_damage;

const SIZE: &str = "size";

/// With more than one set, a run goes only if `keep` and `older_than` both let it.
#[derive(Clone, Copy, Default)]
pub struct Retention {
    pub older_than: Option<Duration>,
    /// For each project.
    pub keep: Option<usize>,
    /// In bytes.
    pub quota: Option<u64>,
}

#[derive(Default)]
pub struct Collected {
    pub removed: Vec<Summary>,
    pub freed: u64,
    /// The store was in use, so the content that runs share is left for a later sweep.
    pub is_deferred: bool,
}

#[derive(Default)]
struct Marks {
    all: HashSet<Hash>,
    /// A file may have the bytes of a tree, so being marked is not being walked.
    walked: HashSet<Hash>,
    sizes: HashMap<Hash, u64>,
    bytes: u64,
}

impl Marks {
    fn content(&mut self, hash: Hash) {
        if self.all.insert(hash) {
            self.bytes += self.sizes.get(&hash).unwrap_or(&0);
        }
    }

    fn tree(&mut self, objects: &Objects, root: Hash) -> io::Result<()> {
        let mut pending = vec![root];
        while let Some(hash) = pending.pop() {
            self.content(hash);
            let entries = match self.walked.insert(hash).then(|| Tree::read(objects, hash)) {
                None => continue,
                // Another run may have it, in a pack that the index was never told of.
                Some(Err(error)) if is_damage(&error) => {
                    self.walked.remove(&hash);
                    continue;
                }
                Some(tree) => tree?.0,
            };
            for entry in entries {
                match entry.node {
                    Node::File { content, .. } => self.content(content),
                    Node::Dir { tree, .. } => pending.push(tree),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn run(&mut self, store: &Store, id: &str) -> io::Result<()> {
        self.bytes += store.size_of_logs(id);
        let mut run = match store.open_run(id) {
            Err(error) if is_damage(&error) => return Ok(()),
            run => run?,
        };
        for part in run.records.iter_mut().flat_map(|it| it.event.parts()) {
            match part {
                Part::Content(hash) => self.content(*hash),
                Part::Root(_, hash) | Part::Home(hash) => self.tree(&run.objects, *hash)?,
                Part::Body(_) => {}
            }
        }
        Ok(())
    }
}

/// Gives whether it was done.
pub(crate) fn sweep(store: &Store, upkeep: &Upkeep<'_>) -> io::Result<bool> {
    upkeep.sweep(|| {
        let mut marks = Marks::default();
        store.run_ids()?.iter().try_for_each(|id| marks.run(store, id))?;
        revise_journals(store, &mut |journal| {
            let is_kept = store.has_run(&journal.run);
            journal
                .entries
                .iter_mut()
                .filter(|_| is_kept)
                .flat_map(|it| it.contents())
                .for_each(|it| marks.content(*it));
            Ok(is_kept)
        })?;
        Ok(marks.all)
    })
}

/// The runs that go, newest first, and the size of all that stays.
fn choose(store: &Store, retention: Retention) -> io::Result<(Vec<Summary>, u64)> {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default();
    let (runs, mut marks) =
        (store.runs()?, Marks { sizes: store.content_sizes()?, ..Marks::default() });
    let parents: HashMap<_, _> = runs.iter().map(|(it, _)| (&it.id, it.parent.as_ref())).collect();
    let (mut kept, mut counts, mut own_projects, mut spare) =
        (HashSet::new(), HashMap::new(), HashSet::new(), Vec::new());
    let mut keep = |id, marks: &mut Marks| {
        let mut lineage = std::iter::successors(Some(id), |it| *parents.get(it)?)
            .take_while(|it| kept.insert(*it));
        lineage.try_for_each(|it: &String| marks.run(store, it))
    };
    for (run, status) in &runs {
        let count = counts.entry(&run.project).or_insert(0);
        *count += 1;
        let age = now
            .saturating_sub(Duration::from_micros(run.started_us.saturating_add(run.duration_us)));
        let verdicts =
            [retention.keep.map(|it| *count > it), retention.older_than.map(|it| age > it)];
        let is_unwanted = verdicts.contains(&Some(true)) && !verdicts.contains(&Some(false));
        // A fork or an import may be newer than the run that `undo` needs.
        let is_newest =
            (run.parent.is_none() && !run.is_imported && own_projects.insert(&run.project))
                || *count == 1;
        if *status == Status::Running || is_newest && !is_unwanted {
            keep(&run.id, &mut marks)?;
        } else if !is_unwanted {
            spare.push(&run.id);
        }
    }
    // Some room is left, so that the next run does not start this again.
    let limit = retention.quota.filter(|it| store.size() > *it).map_or(u64::MAX, |it| it / 5 * 4);
    let (mut size, mut overflow) = (marks.bytes, HashSet::new());
    for id in spare {
        if size > limit {
            break;
        }
        let before = marks.bytes;
        keep(id, &mut marks)?;
        if marks.bytes > limit && marks.bytes > before {
            overflow.insert(id);
            break;
        }
        size = marks.bytes;
    }
    let goes = |it: &&Summary| !kept.contains(&it.id) || overflow.contains(&it.id);
    Ok((runs.iter().map(|(it, _)| it).filter(goes).cloned().collect(), size))
}

pub fn collect(store: &Store, retention: Retention, is_dry: bool) -> io::Result<Collected> {
    store
        .upkeep(true)?
        .map_or(Ok(Collected::default()), |upkeep| collect_with(store, &upkeep, retention, is_dry))
}

fn collect_with(
    store: &Store,
    upkeep: &Upkeep<'_>,
    retention: Retention,
    is_dry: bool,
) -> io::Result<Collected> {
    let (before, (removed, after)) = (store.size(), choose(store, retention)?);
    if is_dry {
        return Ok(Collected { removed, freed: before.saturating_sub(after), is_deferred: false });
    }
    // Forks come before their parents, so a kill leaves no orphan.
    removed.iter().try_for_each(|it| upkeep.remove_run(&it.id))?;
    let is_deferred = !sweep(store, upkeep)? && store.is_sweep_due();
    Ok(Collected { removed, freed: before.saturating_sub(store.size()), is_deferred })
}

/// Call it when the run `id` has ended. It goes by a running estimate, so mostly it reads one small file.
pub fn keep_to_quota(store: &Store, id: &str, quota: Option<u64>) -> io::Result<Collected> {
    let known = store.read_cache(SIZE).and_then(|it| Some(u64::from_le_bytes(it.try_into().ok()?)));
    let mut size = known
        .map_or_else(|| store.size(), |it| it + store.size_of_logs(id) + store.size_of_pack(id));
    let (mut collected, is_over) = (Collected::default(), quota.is_some_and(|it| size > it));
    if (is_over || store.is_sweep_due())
        && let Some(upkeep) = store.upkeep(false)?
    {
        match is_over {
            true => {
                collected = collect_with(
                    store,
                    &upkeep,
                    Retention { quota, ..Retention::default() },
                    false,
                )?
            }
            false => drop(sweep(store, &upkeep)?),
        }
        // What must stay may pass the quota by itself.
        size = store.size().min(quota.map_or(u64::MAX, |it| it / 10 * 9));
    }
    store.write_cache(SIZE, size.to_le_bytes().into())?;
    Ok(collected)
}
