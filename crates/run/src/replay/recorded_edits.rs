//! Writes into a replay's private copy the recorded edits that the replay will not make by itself:
//! what the user saved during the run, and what frozen commands did.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use runpen_checkpoint::git::index_meaning;
use runpen_checkpoint::{Change, Node, place_all};
use runpen_files::Dir;
use runpen_store::Moment;
use runpen_timeline::{Cause, Edit, Timeline};

/// The recorded edits that the host must write for a replay, each at its time.
pub struct Effects {
    recorded: Arc<Timeline>,
    /// The edits that are not yet written, in order.
    pending: Mutex<Vec<Edit>>,
    /// Where the copy of each writable root is.
    copies: OnceLock<Vec<PathBuf>>,
}

impl Effects {
    pub fn new(recorded: &Arc<Timeline>, is_frozen: bool) -> io::Result<Self> {
        let mut edits = recorded.history_for_replay()?;
        reassign_git_edits(recorded, &mut edits);
        edits.retain(|edit| match &edit.cause {
            Cause::Outside(_) => true,
            Cause::Run { commands, .. } => is_frozen && !commands.is_empty(),
            Cause::Program => false,
        });
        Ok(Self { recorded: recorded.clone(), pending: edits.into(), copies: OnceLock::new() })
    }

    pub fn is_empty(&self) -> bool {
        self.pending.lock().is_empty()
    }

    /// The files and links that the pending edits from outside the run change.
    pub fn outside_paths(&self) -> Vec<PathBuf> {
        let pending = self.pending.lock();
        let from_outside = pending.iter().filter(|edit| edit.cause.is_outside());
        let concerns_file = |change: &Change| {
            let (was_file, is_file) = change.files();
            was_file || is_file
        };
        let changes = self.recorded.net_changes(from_outside);
        changes.into_iter().filter(concerns_file).map(|change| change.path).collect()
    }

    /// Starts writing into `copies`, one for each writable root. Call it after checkpoint 0.
    pub fn begin(&self, copies: &[PathBuf]) {
        self.copies.get_or_init(|| copies.to_vec());
        self.write_after(Moment::Step(0));
    }

    /// Writes the edits that the recording had by its next step or end of a command. Call it once
    /// the replay has taken its own checkpoint of `moment`.
    pub fn write_after(&self, moment: Moment) {
        let checkpoints = &self.recorded.checkpoints;
        let Some(reached) = checkpoints.iter().position(|checkpoint| checkpoint.moment == moment)
        else {
            return;
        };
        let next = (reached + 1..checkpoints.len())
            .find(|&index| {
                !matches!(checkpoints[index].moment, Moment::BeforeCommand | Moment::BetweenWrites)
            })
            .unwrap_or(usize::MAX);
        self.write(|edit| edit.checkpoint < next && !self.waits_for_command(edit));
    }

    /// The edits of a command in the foreground are written only when that command is answered.
    fn waits_for_command(&self, edit: &Edit) -> bool {
        let Cause::Run { commands, .. } = &edit.cause else { return false };
        commands.iter().any(|&index| !self.recorded.is_background(&self.recorded.commands[index]))
    }

    /// Writes a frozen command's edits, and all that came before them. `command` is an index in
    /// the recording's timeline.
    pub fn write_through_command(&self, command: usize) {
        let last_checkpoint = self.pending.lock().iter().rev().find_map(|edit| match &edit.cause {
            Cause::Run { commands, .. } if commands.contains(&command) => Some(edit.checkpoint),
            _ => None,
        });
        if let Some(last_checkpoint) = last_checkpoint {
            self.write(|edit| edit.checkpoint <= last_checkpoint);
        }
    }

    fn write(&self, is_due: impl Fn(&Edit) -> bool) {
        let mut pending = self.pending.lock();
        let due: Vec<_> = pending.extract_if(.., |edit| is_due(edit)).collect();
        if due.is_empty() {
            return;
        }
        let Some(copies) = self.copies.get() else { return };
        for (root, copy) in copies.iter().enumerate() {
            let final_nodes: BTreeMap<_, _> = due
                .iter()
                .filter(|edit| edit.root == root)
                .map(|edit| (&*edit.change.path, edit.change.after.as_ref()))
                .collect();
            // A failure to write shows as a difference in the verdict.
            if let Ok(copy) = Dir::open(copy) {
                let _ = place_all(&copy, &Vec::from_iter(final_nodes), &|content, file| {
                    self.recorded.record.objects.copy_to(content, file)
                });
            }
        }
    }
}

/// Decides which edits in git's folder count as made from outside the run. Editors and agents touch
/// that folder all the time, and seldom to any effect.
fn reassign_git_edits(recorded: &Timeline, edits: &mut [Edit]) {
    let checkpoints_with_effect: HashSet<_> = edits
        .iter()
        .filter(|edit| edit.is_in_git_dir && edit.cause.is_outside())
        .filter(|edit| changes_git_state(recorded, &edit.change))
        .map(|edit| edit.checkpoint)
        .collect();
    for edit in edits.iter_mut().filter(|edit| edit.is_in_git_dir) {
        if !checkpoints_with_effect.is_empty() && adds_git_object(&edit.change) {
            // The user's commit builds on the recorded commits, and a replay's have other ids.
            edit.cause = Cause::Outside(Vec::new());
        } else if edit.cause.is_outside() && !checkpoints_with_effect.contains(&edit.checkpoint) {
            edit.cause = Cause::Program;
        }
    }
}

/// Whether a change in git's folder moves a ref or HEAD, or alters what is staged.
fn changes_git_state(recorded: &Timeline, change: &Change) -> bool {
    let staged = |index: &Option<Node>| {
        let Some(Node::File { content, .. }) = index else { return None };
        Some(index_meaning(&recorded.record.objects.get(*content).ok()?))
    };
    let path = &change.path;
    path.iter().any(|part| part == "refs")
        || path.ends_with("HEAD")
        || (path.ends_with("index") && staged(&change.before) != staged(&change.after))
}

fn adds_git_object(change: &Change) -> bool {
    change.before.is_none() && change.path.iter().any(|part| part == "objects")
}
