//! Keeps track of who has written which path since the last checkpoint.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use runpen_checkpoint::{Coverage, Node, Scanner, is_same};
use runpen_files::{Dir, Kind, Meta};
use runpen_store::{Event, Hash, Moment, Uncovered, WriteJournal};
use rustix::io::Errno;

use crate::hard_links::{HardLinks, visit_below};
use crate::saved_list::Stamp;
use crate::saver::{Saver, Threat};
use crate::seal_queue::{SealQueue, SealingDue};
use crate::write::{Effect, Location, Write, Writer};

/// A longer file is not read between two whole checkpoints.
const MAX_READ_LEN: u64 = 4 << 20;
/// A busy thread whose file has been empty for this long has left its `open`.
const MAX_OPENING_TIME: Duration = Duration::from_secs(1);

/// The journal of one run. Each method takes the run's scanners, one for each root, or none if the
/// run takes no checkpoints.
pub struct Journal {
    roots: Vec<Dir>,
    started: SystemTime,
    /// The paths that the box may have changed since a checkpoint last looked at them.
    touched: HashMap<Location, Touch>,
    /// The newest call of each thread, which may not have been carried out yet.
    last_calls: HashMap<u32, LastCall>,
    /// Whether the box may have a file in a root open for writing.
    may_hold_files: bool,
    seal_queue: SealQueue,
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
    /// When the file of an `open` was first seen empty.
    empty_since: Option<Instant>,
}

/// The paths that the box may go on changing with no further call.
#[derive(Default)]
pub struct StillWriting(pub(crate) Vec<(Location, Writer)>);

/// What is to be done for the paths that the box has finished writing.
pub struct Seal {
    /// For each root, the covered paths. A checkpoint of just these keeps the box's change apart from
    /// a later one by somebody else.
    pub paths: Vec<Vec<PathBuf>>,
    /// The events on the left-out paths, which need no checkpoint.
    pub events: Vec<Event>,
}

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
            started: SystemTime::now(),
            touched: HashMap::new(),
            last_calls: HashMap::new(),
            may_hold_files: false,
            seal_queue: SealQueue::default(),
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
        let is_shared = matches!(write.effect, Effect::Open | Effect::SetMode)
            && meta.is_some_and(is_linked_file);
        // A descriptor would go on leading to the shared file, and not to the box's own copy.
        if is_shared
            && write.is_by_descriptor
            && self.has_outside_links(&write.location, &targets)?
        {
            return Err(Errno::PERM.into());
        }
        if targets.iter().any(|target| self.is_changed_by_others(target, scanners)) {
            checkpoint(self, scanners);
        }
        // An undo removes what was moved out of an output folder, so it must be able to put that back.
        let saves_output = matches!(write.effect, Effect::MoveFrom(_))
            && !self.is_only_named(&write.location, scanners);
        for target in &targets {
            let threat = match &write.effect {
                Effect::MoveFrom(from) if target.location.path.starts_with(&from.path) => {
                    Threat::Moving
                }
                Effect::Remove | Effect::MoveFrom(_) => Threat::Unlinking,
                Effect::SetMode => Threat::NewMode,
                _ => Threat::Overwriting,
            };
            self.touch(target, write.writer, threat, saves_output, scanners);
        }
        let targets: Vec<_> = targets.into_iter().map(|target| target.location).collect();
        if is_shared {
            self.hard_links.detach(&self.roots, &targets)?;
        }
        if !scanners.is_empty() && !targets.is_empty() {
            self.may_hold_files |= matches!(write.effect, Effect::Open | Effect::Create);
            let stamp = meta.map(Stamp::from);
            let call = LastCall { write: write.clone(), stamp, targets, empty_since: None };
            self.last_calls.insert(write.thread, call);
        }
        Ok(())
    }

    /// Whether the file at `location` has more names than `inside`, which are those in the roots.
    fn has_outside_links(&self, location: &Location, inside: &[Target]) -> io::Result<bool> {
        let (file, _) = self.roots[location.root].file(&location.path)?;
        Ok(file.metadata()?.nlink() > inside.len() as u64)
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
            (Effect::Open | Effect::SetMode, Some(Kind::File)) => {
                let Some(meta) = meta.filter(|meta| meta.has_hard_links) else { return itself };
                let names = self.hard_links.names_of(&self.roots, location, meta.inode);
                names.into_iter().map(|location| Target { location, meta: Some(meta) }).collect()
            }
            (Effect::Open | Effect::Create, None)
            | (Effect::SetMode, Some(Kind::Dir))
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
        if !(self.is_only_named(from, scanners) && self.is_only_named(to, scanners)) {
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

    /// Whether nothing at `location` is in a checkpoint, or is saved.
    fn is_only_named(&mut self, location: &Location, scanners: &[Scanner]) -> bool {
        let Some(scanner) = scanners.get(location.root) else { return true };
        let coverage = scanner.coverage(&location.path);
        let content = self.content_of(location.root, &location.path, &coverage);
        content.is_some_and(|content| content != Uncovered::Saved)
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
            (Some(Node::File { size, mode, mtime_ns, content }), Some(meta)) => {
                // The box sets a file's times unseen.
                let has_other_content = || {
                    let bytes = self.roots[location.root].read(&location.path, MAX_READ_LEN);
                    !bytes.is_ok_and(|bytes| Hash::of(&bytes) == content)
                };
                (size, mode) != (meta.size, meta.mode)
                    || mtime_ns != meta.mtime_ns && has_other_content()
            }
            (Some(Node::Symlink { target, .. }), Some(_)) => !self.roots[location.root]
                .link_target(&location.path)
                .is_ok_and(|now| now == target.0),
            _ => true,
        }
    }

    fn touch(
        &mut self,
        Target { location, meta }: &Target,
        writer: Writer,
        threat: Threat,
        saves_output: bool,
        scanners: &[Scanner],
    ) {
        let Some(scanner) = scanners.get(location.root) else { return };
        let before = scanner.coverage(&location.path);
        let is_saved = match self.content_of(location.root, &location.path, &before) {
            Some(Uncovered::Saved) => true,
            Some(Uncovered::Output) => saves_output,
            Some(Uncovered::Cache) | None => false,
        };
        let is_saved_kind = |meta: &Meta| match meta.kind {
            Kind::File | Kind::Symlink => true,
            // A new folder's first mode is only a stage in its making.
            Kind::Dir => threat == Threat::NewMode && !self.is_new_folder(location),
            Kind::Special => false,
        };
        let meta = meta.filter(|meta| is_saved && is_saved_kind(meta));
        // While a path stays touched, what is there may be the box's own work in progress.
        if is_saved
            && !(self.touched.contains_key(location) && self.saver.has_saved_in_step(location))
        {
            self.saver.save(&self.roots, location, meta, threat);
        }
        self.seal_queue.note_write(location.clone());
        self.note_writer(location.clone(), writer, before);
    }

    /// Whether the folder was made after the run began. Not every disk can tell.
    fn is_new_folder(&self, location: &Location) -> bool {
        let created = self.roots[location.root].dir(&location.path).and_then(|dir| dir.created());
        created.is_ok_and(|created| created > self.started)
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
        now: Instant,
        is_in_call: impl Fn(u32) -> bool,
        open_files: impl FnOnce() -> Vec<(Location, Writer)>,
    ) -> StillWriting {
        let mut calls = std::mem::take(&mut self.last_calls);
        calls.retain(|thread, call| {
            let meta = self.meta(&call.write.location);
            // An `open` makes or empties its file before the process has a descriptor for it.
            let may_be_opening = matches!(call.write.effect, Effect::Open | Effect::Create)
                && meta.is_some_and(|meta| meta.kind == Kind::File && meta.size == 0)
                && now - *call.empty_since.get_or_insert(now) < MAX_OPENING_TIME;
            (may_be_opening || meta.map(Stamp::from) == call.stamp) && is_in_call(*thread)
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

    /// Call it at regular times as [`Journal::sealing_due`] says.
    pub fn seal(&mut self, busy: &StillWriting, scanners: &[Scanner]) -> Seal {
        let (quiet, activity) = self.seal_queue.tick();
        let busy: BTreeSet<_> = busy.0.iter().map(|(location, _)| location).collect();
        let mut seal = Seal { paths: vec![Vec::new(); scanners.len()], events: Vec::new() };
        let mut covered = Vec::new();
        for location in quiet {
            let Some(touch) = self.touched.get(&location) else { continue };
            let before = touch.before.clone();
            if busy.contains(&location) {
                self.seal_queue.note_busy(location);
            } else if self.content_of(location.root, &location.path, &before).is_some() {
                let writers = self.touched.remove(&location).map(|touch| touch.writers);
                let change = self.note_uncovered(&location, &before, &before);
                seal.events.extend(self.name(change, &writers.unwrap_or_default()));
            } else if matches!(before, Coverage::Covered(_))
                && scanners[location.root].can_decide_early(&location.path)
            {
                covered.push(location);
            }
        }
        for location in self.seal_queue.choose(covered, activity) {
            if self.meta(&location).is_none_or(|meta| meta.size <= MAX_READ_LEN) {
                seal.paths[location.root].push(location.path);
            }
        }
        seal
    }

    /// The events that name a changed left-out entry, unless this step has had them.
    fn name(
        &mut self,
        change: Option<(Location, Uncovered)>,
        writers: &BTreeSet<Writer>,
    ) -> Vec<Event> {
        let Some((top, content)) = change else { return Vec::new() };
        let unnamed =
            writers.iter().filter(|writer| self.named.insert((top.clone(), content, **writer)));
        let event = |&command| Event::UncoveredWrite {
            root: top.root,
            path: (&top.path).into(),
            content,
            command,
        };
        unnamed.map(event).collect()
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
            let change = self.note_uncovered(&location, &touch.before, &after);
            events.extend(self.name(change, &touch.writers));
            let was_seen = matches!(after, Coverage::LeftOut { .. })
                || sealed
                    .as_ref()
                    .is_none_or(|roots| roots[location.root].contains(&location.path));
            if !was_seen {
                touch.before = after;
                self.touched.insert(location, touch);
            }
        }
        if sealed.is_none() {
            self.seal_queue = SealQueue::default();
        }
        for (location, writer) in busy.0 {
            let before = scanners[location.root].coverage(&location.path);
            self.seal_queue.note_busy(location.clone());
            self.note_writer(location, writer, before);
        }
        for ((root, command), paths) in written {
            events.push(Event::Writes {
                root,
                command,
                paths: paths.into_iter().map(Into::into).collect(),
            });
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
        } else if self.saver.knows(location) {
            self.saver.note_result(location, self.meta(location));
        }
        let top = Location { root: location.root, path: top.clone() };
        // A folder of dependencies is not named for a cache in it.
        (self.contents.get(&top) == Some(&content)).then_some((top, content))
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

    /// How soon [`Journal::seal`] may have something to do, if no write comes.
    pub fn sealing_due(&self) -> SealingDue {
        self.seal_queue.due()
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
