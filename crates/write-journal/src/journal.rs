//! Keeps track of who has written which path since the last checkpoint.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use runpen_checkpoint::{Coverage, Node, Scanner, is_same};
use runpen_files::{Dir, Kind, Meta};
use runpen_store::{Event, Moment, Uncovered, WriteJournal};

use crate::hard_links::{HardLinks, visit_below};
use crate::saved_list::Stamp;
use crate::saver::{Saver, Threat};
use crate::write::{Effect, Location, Write, Writer};

/// More paths than this are no edit that somebody would work on beside the box.
const MAX_SEALED_PATHS: usize = 1000;
const MAX_SEALED_LEN: u64 = 4 << 20;
/// How often one path is sealed between two whole checkpoints, since each time stores its content.
const MAX_SEALS: u32 = 3;

/// The journal of one run. Each method takes the run's scanners, one for each root, or none if the
/// run takes no checkpoints.
pub struct Journal {
    roots: Vec<Dir>,
    /// The paths that the box may have changed since a checkpoint last looked at them.
    touched: HashMap<Location, Touch>,
    /// The newest call of each thread, which may not have been carried out yet.
    last_calls: HashMap<u32, LastCall>,
    /// Whether the box may have a file in a root open for writing.
    may_hold_files: bool,
    seals: HashMap<Location, u32>,
    hard_links: HardLinks,
    pub(crate) saver: Saver,
    /// What each left-out entry holds. It is found before the box can delete the signs of that.
    contents: HashMap<Location, Uncovered>,
    /// The left-out entries that the record names for this step.
    named: BTreeSet<(Location, Uncovered, Writer)>,
}

struct Touch {
    writers: BTreeSet<Writer>,
    /// What the newest checkpoint has at the path.
    before: Coverage,
}

struct LastCall {
    write: Write,
    stamp: Option<Stamp>,
    targets: Vec<Location>,
}

/// The paths that the box may go on changing with no further call.
#[derive(Default)]
pub struct StillWriting(Vec<(Location, Writer)>);

/// One entry that a call changes. `meta` is `None` if nothing is there yet.
struct Target {
    location: Location,
    meta: Option<Meta>,
}

/// Before a write.
impl Journal {
    /// `saved` is the folder for the files that no checkpoint holds.
    pub fn new(roots: &[PathBuf], saved: PathBuf) -> io::Result<Self> {
        Ok(Self {
            roots: roots.iter().map(|root| Dir::open(root)).collect::<io::Result<_>>()?,
            touched: HashMap::new(),
            last_calls: HashMap::new(),
            may_hold_files: false,
            seals: HashMap::new(),
            hard_links: HardLinks::default(),
            saver: Saver::new(saved),
            contents: HashMap::new(),
            named: BTreeSet::new(),
        })
    }

    /// Does all that must come before `write`. If the call would cover up somebody else's change,
    /// `checkpoint` is called first, and must take one. After an error the call must not go on.
    pub fn before_write(
        &mut self,
        write: &Write,
        scanners: &mut [Scanner],
        checkpoint: impl FnOnce(&mut Self, &mut [Scanner]),
    ) -> io::Result<()> {
        let meta = self.meta(&write.location);
        let targets = self.targets(write, meta, scanners);
        if targets.iter().any(|target| self.is_changed_by_others(target, scanners)) {
            checkpoint(self, scanners);
        }
        let is_in_place = matches!(write.effect, Effect::Open | Effect::SetMode);
        let threat = match write.effect {
            Effect::Remove | Effect::MoveFrom(_) => Threat::Unlinking,
            _ => Threat::Overwriting,
        };
        for target in &targets {
            self.touch(target, write.writer, threat, scanners);
        }
        let targets: Vec<_> = targets.into_iter().map(|target| target.location).collect();
        if is_in_place && meta.is_some_and(is_linked_file) {
            self.hard_links.detach(&self.roots, &targets)?;
        }
        if !scanners.is_empty() && !targets.is_empty() {
            self.may_hold_files |= matches!(write.effect, Effect::Open | Effect::Create);
            let call = LastCall { write: write.clone(), stamp: meta.map(Stamp::from), targets };
            self.last_calls.insert(write.thread, call);
        }
        Ok(())
    }

    fn meta(&self, location: &Location) -> Option<Meta> {
        self.roots[location.root].meta(&location.path).ok()
    }

    /// The entries that `write` changes, if it succeeds. `meta` is of the entry at its location.
    fn targets(&mut self, write: &Write, meta: Option<Meta>, scanners: &[Scanner]) -> Vec<Target> {
        let location = &write.location;
        let itself = vec![Target { location: location.clone(), meta }];
        match (&write.effect, meta.map(|meta| meta.kind)) {
            (Effect::MoveFrom(from), _) => self.targets_of_move(from, location, scanners),
            (Effect::LinkTo(file), None) => {
                if let Some(meta) = self.meta(file) {
                    self.hard_links.note(meta.inode, file);
                    self.hard_links.note(meta.inode, location);
                }
                itself
            }
            (Effect::Open | Effect::SetMode | Effect::SetModeOfOpenFile, Some(Kind::File)) => {
                let Some(meta) = meta.filter(|meta| meta.has_hard_links) else { return itself };
                let names = self.hard_links.names_of(&self.roots, location, meta.inode);
                names.into_iter().map(|location| Target { location, meta: Some(meta) }).collect()
            }
            (Effect::Open | Effect::Create, None)
            | (Effect::SetMode | Effect::SetModeOfOpenFile, Some(Kind::Dir))
            | (Effect::Remove, Some(Kind::File | Kind::Symlink)) => itself,
            _ => Vec::new(),
        }
    }

    /// Both names, and all that is below either of them, also at its place below the other.
    fn targets_of_move(
        &mut self,
        from: &Location,
        to: &Location,
        scanners: &[Scanner],
    ) -> Vec<Target> {
        let mut pairs = vec![[from.clone(), to.clone()]];
        // Build tools move large folders about, of which nothing is saved.
        let is_only_named = |journal: &mut Self, location| {
            let coverage = scanners.get(from.root).map(|scanner| scanner.coverage(location));
            let content =
                coverage.and_then(|coverage| journal.content_of(from.root, location, &coverage));
            scanners.is_empty() || content.is_some_and(|content| content != Uncovered::Saved)
        };
        if !(is_only_named(self, &from.path) && is_only_named(self, &to.path)) {
            for [old, new] in [[from, to], [to, from]] {
                if let Ok(folder) = self.roots[old.root].dir(&old.path) {
                    visit_below(&folder, Path::new(""), &mut |_, rest, _| {
                        pairs.push([old.join(&rest), new.join(&rest)]);
                    });
                }
            }
        }
        let mut targets = Vec::new();
        for [old, new] in pairs {
            let Some(meta) = self.meta(&old) else { continue };
            if is_linked_file(meta) {
                self.hard_links.note(meta.inode, &new);
            }
            targets.push(Target { meta: self.meta(&new), location: new });
            targets.push(Target { location: old, meta: Some(meta) });
        }
        targets
    }

    /// Whether the entry is not as the newest checkpoint has it, though the box has not touched it.
    fn is_changed_by_others(
        &self,
        Target { location, meta }: &Target,
        scanners: &[Scanner],
    ) -> bool {
        let Some(scanner) = scanners.get(location.root) else { return false };
        if self.touched.contains_key(location) {
            return false;
        }
        let Coverage::Covered(node) = scanner.coverage(&location.path) else { return false };
        // The box makes and removes folders unseen, and no checkpoint holds a special file.
        let file = meta.filter(|meta| matches!(meta.kind, Kind::File | Kind::Symlink));
        match (node, file) {
            (None | Some(Node::Dir { .. }), None) => false,
            (Some(Node::File { size, mode, mtime_ns, .. }), Some(meta)) => {
                (size, mode, mtime_ns) != (meta.size, meta.mode, meta.mtime_ns)
            }
            (Some(Node::Symlink { mtime_ns, .. }), Some(meta)) => mtime_ns != meta.mtime_ns,
            _ => true,
        }
    }

    fn touch(
        &mut self,
        Target { location, meta }: &Target,
        writer: Writer,
        threat: Threat,
        scanners: &[Scanner],
    ) {
        let Some(scanner) = scanners.get(location.root) else { return };
        let before = scanner.coverage(&location.path);
        let is_file = meta.is_none_or(|meta| matches!(meta.kind, Kind::File | Kind::Symlink));
        if self.content_of(location.root, &location.path, &before) == Some(Uncovered::Saved) {
            self.saver.save(&self.roots, location, meta.filter(|_| is_file), threat);
        }
        self.note_writer(location.clone(), writer, before);
    }

    fn note_writer(&mut self, location: Location, writer: Writer, before: Coverage) {
        let touch =
            self.touched.entry(location).or_insert(Touch { writers: BTreeSet::new(), before });
        touch.writers.insert(writer);
    }

    /// What kind of file is at `path`. `None` if checkpoints cover it, or nothing is to be said of it.
    fn content_of(&mut self, root: usize, path: &Path, coverage: &Coverage) -> Option<Uncovered> {
        let Coverage::LeftOut { top, reason } = coverage else { return None };
        let key = Location { root, path: top.clone() };
        let of_top = match self.contents.get(&key) {
            Some(content) => *content,
            None => {
                let content =
                    runpen_checkpoint::content_of_left_out(&self.roots[root], top, *reason)?;
                *self.contents.entry(key).or_insert(content)
            }
        };
        let is_cache =
            of_top == Uncovered::Saved && runpen_checkpoint::is_cache_among_dependencies(path);
        Some(if is_cache { Uncovered::Cache } else { of_top })
    }
}

/// Around a checkpoint. No write may pass the journal from the first of these calls to the last.
impl Journal {
    /// Call it before the checkpoint reads any file. `is_in_call` tells whether a thread may still
    /// be in its last call, and `open_files` finds the files that the box has open for writing.
    pub fn still_writing(
        &mut self,
        is_in_call: impl Fn(u32) -> bool,
        open_files: impl FnOnce() -> Vec<(Location, Writer)>,
    ) -> StillWriting {
        let mut calls = std::mem::take(&mut self.last_calls);
        calls.retain(|thread, call| {
            self.meta(&call.write.location).map(Stamp::from) == call.stamp && is_in_call(*thread)
        });
        let mut paths = Vec::new();
        for LastCall { write, targets, .. } in calls.values() {
            paths.extend(targets.iter().map(|location| (location.clone(), write.writer)));
        }
        self.last_calls = calls;
        // This comes second, so that a call that has just opened its file is found here.
        if self.may_hold_files {
            paths.extend(open_files());
        }
        self.may_hold_files = !paths.is_empty();
        StillWriting(paths)
    }

    /// The paths, for each root, that the box has finished writing. A checkpoint of just these seals
    /// the box's change, so that a later one by somebody else is told from it.
    pub fn paths_to_seal(
        &mut self,
        busy: &StillWriting,
        scanners: &[Scanner],
    ) -> Vec<Vec<PathBuf>> {
        let busy: BTreeSet<_> = busy.0.iter().map(|(location, _)| location).collect();
        let mut paths = vec![Vec::new(); scanners.len()];
        let covered = self.touched.iter().filter(|(location, touch)| {
            matches!(touch.before, Coverage::Covered(_))
                && scanners[location.root].can_decide_early(&location.path)
        });
        let candidates: Vec<_> =
            covered.map(|(location, _)| location).take(MAX_SEALED_PATHS + 1).collect();
        if candidates.len() > MAX_SEALED_PATHS {
            return paths;
        }
        for location in candidates.into_iter().filter(|location| !busy.contains(location)) {
            let meta = self.roots[location.root].meta(&location.path).ok();
            let seals = self.seals.entry(location.clone()).or_default();
            if *seals < MAX_SEALS && meta.is_none_or(|meta| meta.size <= MAX_SEALED_LEN) {
                *seals += 1;
                paths[location.root].push(location.path.clone());
            }
        }
        paths
    }

    /// The events that go before a checkpoint which has just been taken. `sealed` are the only paths
    /// that it has looked at, or `None` if it has looked at all.
    pub fn after_checkpoint(
        &mut self,
        moment: Moment,
        busy: StillWriting,
        sealed: Option<&[Vec<PathBuf>]>,
        scanners: &[Scanner],
    ) -> Vec<Event> {
        let mut written: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        let mut events = Vec::new();
        let sealed: Option<Vec<BTreeSet<_>>> =
            sealed.map(|roots| roots.iter().map(BTreeSet::from_iter).collect());
        for (location, mut touch) in std::mem::take(&mut self.touched) {
            let after = scanners[location.root].coverage(&location.path);
            if let Some(path) = changed_entry(&location.path, &touch.before, &after) {
                for writer in &touch.writers {
                    written.entry((location.root, *writer)).or_default().insert(path.to_owned());
                }
            }
            if let Some((top, content)) = self.note_uncovered(&location, &touch.before, &after) {
                for command in touch.writers.iter().copied() {
                    if self.named.insert((top.clone(), content, command)) {
                        let path = (&top.path).into();
                        events.push(Event::UncoveredWrite {
                            root: top.root,
                            path,
                            content,
                            command,
                        });
                    }
                }
            }
            let was_seen = matches!(after, Coverage::LeftOut { .. })
                || sealed
                    .as_ref()
                    .is_none_or(|roots| roots[location.root].contains(&location.path));
            if !was_seen {
                touch.before = after;
                self.touched.insert(location, touch);
            }
        }
        for (location, writer) in busy.0 {
            let before = scanners[location.root].coverage(&location.path);
            self.note_writer(location, writer, before);
        }
        for ((root, command), paths) in written {
            events.push(Event::Writes {
                root,
                command,
                paths: paths.into_iter().map(Into::into).collect(),
            });
        }
        if sealed.is_none() {
            self.seals.clear();
        }
        events.extend(self.advance(moment));
        events
    }

    /// Completes the saved list for a path that no checkpoint covers. If the path has changed, returns
    /// its left-out entry and what that holds.
    fn note_uncovered(
        &mut self,
        location: &Location,
        before: &Coverage,
        after: &Coverage,
    ) -> Option<(Location, Uncovered)> {
        let coverage = if matches!(before, Coverage::LeftOut { .. }) { before } else { after };
        let Coverage::LeftOut { top, .. } = coverage else {
            // A large file that was saved may have become a small one, which checkpoints cover.
            if self.saver.knows(location) {
                self.saver.note_result(location, self.meta(location));
            }
            return None;
        };
        let content = self.content_of(location.root, &location.path, coverage)?;
        if content == Uncovered::Saved {
            if let Coverage::Covered(node) = before {
                self.saver.note_left_out(location, node);
            }
            self.saver.note_result(location, self.meta(location)).then_some(())?;
        }
        Some((Location { root: location.root, path: top.clone() }, content))
    }

    fn advance(&mut self, moment: Moment) -> Option<Event> {
        self.saver.checkpoint += 1;
        match moment {
            Moment::Step(step) => {
                self.saver.step = step;
                self.named.clear();
            }
            Moment::End => self.saver.drop_needless_copies(),
            _ => {}
        }
        let is_lacking = moment == Moment::End && !self.saver.is_whole();
        is_lacking.then_some(Event::WriteJournal(WriteJournal::SavedListCut))
    }

    /// Whether a call that was let go had not been carried out at the last look.
    pub fn has_call_under_way(&self) -> bool {
        !self.last_calls.is_empty()
    }
}

fn is_linked_file(meta: Meta) -> bool {
    meta.kind == Kind::File && meta.has_hard_links
}

/// The entry of a checkpoint that shows a change at `path`: the path itself, or the left-out entry
/// that holds it. `None` if no entry has changed.
fn changed_entry<'a>(
    path: &'a Path,
    before: &'a Coverage,
    after: &'a Coverage,
) -> Option<&'a Path> {
    match (before, after) {
        (Coverage::Covered(before), Coverage::Covered(after)) => {
            (!is_same(before, after)).then_some(path)
        }
        _ if before == after => None,
        (_, Coverage::LeftOut { top, .. })
        | (Coverage::LeftOut { top, .. }, Coverage::Covered(None)) => Some(top),
        (Coverage::LeftOut { .. }, Coverage::Covered(Some(_))) => Some(path),
    }
}
