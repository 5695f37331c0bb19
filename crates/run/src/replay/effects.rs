//! Writes into a replay's private copy what the replay will not do by itself: what the user saved
//! meanwhile, and what frozen commands did.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use runpen_files::Dir;
use runpen_snapshot::git::index_meaning;
use runpen_snapshot::{Node, place_all};
use runpen_store::Moment;
use runpen_timeline::{Cause, Edit, Timeline};

pub struct Effects {
    recorded: Arc<Timeline>,
    /// Those not yet written, in order.
    pending: Mutex<Vec<Edit>>,
    /// Where each covered root's copy is.
    copies: OnceLock<Vec<PathBuf>>,
}

impl Effects {
    pub fn new(recorded: &Arc<Timeline>, is_frozen: bool) -> io::Result<Self> {
        let mut edits = recorded.history()?;
        let meaning = |node: &Option<Node>| match node {
            Some(Node::File { content, .. }) => {
                recorded.record.objects.get(*content).ok().map(|it| index_meaning(&it))
            }
            _ => None,
        };
        // Editors and agents touch git's folder all the time, and seldom to any effect.
        let moves_git = |it: &&Edit| {
            let path = &it.change.path;
            path.iter().any(|part| part == "refs")
                || path.ends_with("HEAD")
                || path.ends_with("index")
                    && meaning(&it.change.before) != meaning(&it.change.after)
        };
        let moved: HashSet<_> = edits
            .iter()
            .filter(|it| it.is_in_git_dir && it.cause.is_outside())
            .filter(moves_git)
            .map(|it| it.checkpoint)
            .collect();
        for edit in &mut edits {
            // The user's commit builds on the recorded ones, and a replay's have other ids.
            if !moved.is_empty()
                && edit.is_in_git_dir
                && edit.change.before.is_none()
                && edit.change.path.iter().any(|part| part == "objects")
            {
                edit.cause = Cause::Outside(Vec::new());
            } else if edit.is_in_git_dir
                && edit.cause.is_outside()
                && !moved.contains(&edit.checkpoint)
            {
                edit.cause = Cause::Program;
            }
        }
        edits.retain(|it| {
            it.cause.is_outside()
                || is_frozen
                    && matches!(&it.cause, Cause::Run { commands, .. } if !commands.is_empty())
        });
        Ok(Self { recorded: recorded.clone(), pending: edits.into(), copies: OnceLock::new() })
    }

    pub fn is_empty(&self) -> bool {
        self.pending.lock().is_empty()
    }

    pub fn outside_paths(&self) -> Vec<PathBuf> {
        let changes = self
            .recorded
            .net_changes(self.pending.lock().iter().filter(|it| it.cause.is_outside()));
        changes.into_iter().filter(|it| it.files() != (false, false)).map(|it| it.path).collect()
    }

    /// Starts writing into `copies`, one for each writable root. Call it after checkpoint 0.
    pub fn begin(&self, copies: &[PathBuf]) {
        self.copies.get_or_init(|| copies.to_vec());
        self.after(Moment::Step(0));
    }

    /// The replay has taken its checkpoint of this moment of the recording.
    pub fn after(&self, moment: Moment) {
        let checkpoints = &self.recorded.checkpoints;
        let Some(at) = checkpoints.iter().position(|it| it.moment == moment) else { return };
        let next = (at + 1..checkpoints.len())
            .find(|it| checkpoints[*it].moment != Moment::BeforeCommand)
            .unwrap_or(usize::MAX);
        let is_in_background =
            |it: &usize| self.recorded.is_background(&self.recorded.commands[*it]);
        self.write(|it| match &it.cause {
            Cause::Run { commands, .. } => {
                it.checkpoint < next && commands.iter().all(is_in_background)
            }
            _ => it.checkpoint < next,
        });
    }

    /// A frozen command, by its place in the recording, is being answered.
    pub fn of_command(&self, command: usize) {
        let is_its = |it: &Edit| matches!(&it.cause, Cause::Run { commands, .. } if commands.contains(&command));
        let last = self.pending.lock().iter().rfind(|it| is_its(it)).map(|it| it.checkpoint);
        self.write(|it| Some(it.checkpoint) <= last);
    }

    fn write(&self, is_due: impl Fn(&Edit) -> bool) {
        let mut pending = self.pending.lock();
        let due: Vec<_> = pending.extract_if(.., |it| is_due(it)).collect();
        for (root, copy) in
            self.copies.get().into_iter().flatten().enumerate().filter(|_| !due.is_empty())
        {
            let last: BTreeMap<_, _> = due
                .iter()
                .filter(|it| it.root == root)
                .map(|it| (&*it.change.path, it.change.after.as_ref()))
                .collect();
            // What fails shows as a difference.
            let _ = Dir::open(copy).map(|dir| {
                place_all(&dir, &Vec::from_iter(last), &|hash, to| {
                    self.recorded.record.objects.copy_to(hash, to)
                })
            });
        }
    }
}
