//! Keeps out of a plan whatever a box made that the host would obey: git, a shell, an agent or runpen.
//!
//! `--force` makes no difference to it.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use runpen_checkpoint::{Node, is_same};
use runpen_files::{Dir, create_private_dir};
use runpen_git_trust::{
    ConfigReviewer, FileKind, ObeyedPaths, Place, harmless_dot_git_target, innermost_git_folder,
    is_dot_git, is_git_folder,
};
use runpen_host::Scratch;
use runpen_host::state_layout::HELD;
use runpen_sandbox::HostGit;
use runpen_store::{Root, RootKind};
use runpen_timeline::Timeline;

use crate::context::Context;
use crate::first_checkpoint::FirstCheckpoint;
use crate::journal::Entry;
use crate::plan::Plan;
use crate::report::Action;
use crate::working_copy::WorkingCopy;

/// The reason that a report gives for a file that was left out whole.
const GIT_WOULD_OBEY: &str = "git would obey it on this machine";

const HOST_OBEYS: &str = "this machine obeys it, so read the change and make it yourself";

/// What becomes of one entry.
enum Verdict {
    Write,
    /// Write this config in its place, which lacks the settings with these keys.
    WriteInstead(Node, Vec<String>),
    HoldBack,
}

struct Guard<'a> {
    context: &'a Context<'a>,
    run: &'a Timeline,
    working_copy: &'a WorkingCopy,
    first: FirstCheckpoint<'a>,
    /// `None` if the host has no git that can be trusted.
    git: Option<HostGit>,
    /// The absolute paths that exist once the plan has been carried out, besides those on disk now.
    planned: HashSet<PathBuf>,
    /// Whether each folder that was asked about will be a git folder.
    git_folders: HashMap<PathBuf, bool>,
    /// The configs that the user's own settings include. Found when they are first needed.
    includes: Option<HashSet<PathBuf>>,
}

/// Takes the entries that are not harmless out of `plan`, and lists those that stay but are a box's.
pub(crate) fn hold_back_box_made(
    plan: &mut Plan,
    context: &Context<'_>,
    action: Action,
    run: &Timeline,
    working_copy: &WorkingCopy,
) -> io::Result<()> {
    let written: Vec<_> =
        plan.entries.iter().filter(|entry| entry.to.is_some()).map(Entry::full_path).collect();
    let mut guard = Guard {
        context,
        run,
        working_copy,
        first: FirstCheckpoint::of(run, &working_copy.objects),
        git: HostGit::find(context.machine, &root_paths(run, |_| true)),
        planned: written.iter().flat_map(|path| path.ancestors()).map(Path::to_owned).collect(),
        git_folders: HashMap::new(),
        includes: None,
    };
    let skipped_before = plan.skipped.len();
    let trusted = (context.trusted_places)(context.machine, &root_paths(run, |_| true));
    for mut entry in std::mem::take(&mut plan.entries) {
        let is_users_own =
            is_same(&entry.to, &guard.first.node_at(entry.root.path(), entry.path.path())?);
        // A redo brings back what was on disk, and a box could not write a trusted place there.
        let may_be_a_boxes = action == Action::Apply || action == Action::Undo && !is_users_own;
        if may_be_a_boxes && changes_any(&entry, &trusted) {
            plan.conflicts.remove(&entry.full_path());
            plan.skip(entry.full_path(), &format!("{HOST_OBEYS}{}", guard.keep(&entry)?));
            continue;
        }
        if is_users_own || !matches!(entry.to, Some(Node::File { .. } | Node::Symlink { .. })) {
            plan.entries.push(entry);
            continue;
        }
        let path = entry.full_path();
        match guard.judge(&entry)? {
            Verdict::Write => {
                plan.box_made.extend((!entry.is_uncovered).then_some(path));
                plan.entries.push(entry);
            }
            Verdict::WriteInstead(config, keys) => {
                let keys = keys.join("`, `");
                let reason = format!(
                    "held back from this config, since git would obey it on this machine: `{keys}`"
                );
                plan.skip(path, &(reason + &guard.keep(&entry)?));
                entry.to = Some(config);
                if !is_same(&entry.from, &entry.to) {
                    plan.entries.push(entry);
                }
            }
            Verdict::HoldBack => {
                plan.conflicts.remove(&path);
                plan.skip(path, &format!("{GIT_WOULD_OBEY}{}", guard.keep(&entry)?));
            }
        }
    }
    if plan.skipped.len() > skipped_before && guard.first.was_shared() {
        context.reporter.note(
            "another box was at work when this run began, so some of what is held back may be your own",
        );
    }
    guard.warn_of_completed_repositories(plan);
    Ok(())
}

/// Whether the entry writes in one of `places`, or replaces a folder on the way to one.
fn changes_any(entry: &Entry, places: &[PathBuf]) -> bool {
    let path = entry.full_path();
    let leaves_a_folder = matches!(entry.to, Some(Node::Dir { .. }));
    places
        .iter()
        .any(|place| path.starts_with(place) || !leaves_a_folder && place.starts_with(&path))
}

/// The paths of the run's writable roots that `is_wanted` accepts.
fn root_paths(run: &Timeline, is_wanted: fn(&Root) -> bool) -> Vec<&Path> {
    run.launch.covered_roots().filter(|root| is_wanted(root)).map(|root| root.path.path()).collect()
}

fn is_work_tree(root: &Root) -> bool {
    root.kind != RootKind::Git
}

impl Guard<'_> {
    /// Judges an entry that writes a file or a link which is not the user's own.
    fn judge(&mut self, entry: &Entry) -> io::Result<Verdict> {
        let full_path = entry.full_path();
        let content = |guard: &Self| guard.working_copy.content_of(&entry.to);
        let is_harmless = if full_path.file_name().is_some_and(is_dot_git) {
            let roots = root_paths(self.run, |_| true);
            content(self)?.is_some_and(|content| {
                harmless_dot_git_target(&full_path, &content, &roots).is_some()
            })
        } else if let Some(git_folder) = self.git_folder_of(entry) {
            let path = entry.path.path();
            let mut between = path.ancestors().skip(1).take_while(|folder| *folder != git_folder);
            // A repository that lies among another's data is no data.
            if between.any(|folder| self.will_be_git_folder(entry.root.path(), folder)) {
                return Ok(Verdict::HoldBack);
            }
            match FileKind::of(path.strip_prefix(git_folder).unwrap_or(path)) {
                FileKind::Data => matches!(entry.to, Some(Node::File { .. })),
                FileKind::Checked(rule) => {
                    content(self)?.is_some_and(|content| rule.accepts(&content, git_folder))
                }
                FileKind::Config => return self.judge_config(entry),
                FileKind::Obeyed | FileKind::Unknown => false,
            }
        } else if self.is_included_config(&full_path) {
            return self.judge_config(entry);
        } else {
            true
        };
        Ok(if is_harmless { Verdict::Write } else { Verdict::HoldBack })
    }

    /// A setting may be written if it is harmless, was the user's before the run, or is there already.
    fn judge_config(&mut self, entry: &Entry) -> io::Result<Verdict> {
        let users_own = self.first.node_at(entry.root.path(), entry.path.path())?;
        let (Some(git), Some(Node::File { mode, .. })) = (&self.git, &entry.to) else {
            return Ok(Verdict::HoldBack);
        };
        let content_of = |node| self.working_copy.content_of(node).map(Option::unwrap_or_default);
        let versions = [content_of(&users_own)?, content_of(&entry.from)?];
        let skipped_versions = usize::from(!self.first.is_users_own());
        let trusted: Vec<_> = versions[skipped_versions..].iter().map(Vec::as_slice).collect();

        let scratch = Scratch::new(&self.context.machine.state).map_err(io::Error::other)?;
        let full_path = entry.full_path();
        let work_trees = root_paths(self.run, is_work_tree);
        let place =
            Place { git_folder: full_path.parent().unwrap_or(&full_path), work_trees: &work_trees };
        let reviewer = ConfigReviewer::new(git, scratch.path());
        Ok(match reviewer.review(&trusted, &content_of(&entry.to)?, place) {
            None => Verdict::HoldBack,
            Some(config) if config.held_back.is_empty() => Verdict::Write,
            Some(config) => Verdict::WriteInstead(
                self.working_copy.store_file(&config.content, *mode)?,
                config.held_back.into_iter().map(|setting| setting.key).collect(),
            ),
        })
    }

    /// The git folder that will hold the entry, relative to its root.
    fn git_folder_of<'e>(&mut self, entry: &'e Entry) -> Option<&'e Path> {
        let is_git_root = entry.is_in_git_root(&self.run.launch);
        innermost_git_folder(entry.path.path(), |folder| {
            is_git_root && folder == Path::new("")
                || self.will_be_git_folder(entry.root.path(), folder)
        })
    }

    fn will_be_git_folder(&mut self, root: &Path, folder: &Path) -> bool {
        let full_path = root.join(folder);
        let will_have = |name: &str| {
            let path = full_path.join(name);
            self.planned.contains(&path) || path.symlink_metadata().is_ok()
        };
        *self
            .git_folders
            .entry(full_path.clone())
            .or_insert_with(|| is_git_folder(folder, will_have))
    }

    fn is_included_config(&mut self, path: &Path) -> bool {
        let find = || {
            let Some(git) = &self.git else { return HashSet::new() };
            let roots = root_paths(self.run, is_work_tree).into_iter();
            roots
                .flat_map(|root| ObeyedPaths::find(git, &self.context.machine.home, root).includes)
                .collect()
        };
        self.includes.get_or_insert_with(find).contains(path)
    }

    /// Keeps what the entry would have written. Returns the end of a sentence that says where.
    fn keep(&self, entry: &Entry) -> io::Result<String> {
        if let Some(Node::Symlink { target, .. }) = &entry.to {
            return Ok(format!("; it was a link to `{}`", target.path().display()));
        }
        let content = self.working_copy.content_of(&entry.to)?;
        let (Some(content), Some(Node::File { mode, .. }), false) =
            (content, &entry.to, self.context.is_dry_run)
        else {
            return Ok(String::new());
        };
        let roots = root_paths(self.run, |_| true);
        let number = roots.iter().position(|root| *root == entry.root.path()).unwrap_or_default();
        let held = self.context.machine.state.join(HELD).join(self.run.id());
        let folder = held.join(format!("not-written-{number}"));
        create_private_dir(&folder)?;
        Dir::open(&folder)?.write(entry.path.path(), &content, mode & 0o700)?;
        Ok(format!("; the recorded version is `{}`", folder.join(entry.path.path()).display()))
    }

    /// A plan may turn a folder into a repository whose config or hooks are there already, unjudged.
    fn warn_of_completed_repositories(&self, plan: &Plan) {
        let written: HashSet<_> = plan.entries.iter().map(Entry::full_path).collect();
        for (folder, _) in self.git_folders.iter().filter(|(_, will_be_one)| **will_be_one) {
            let has = |name: &str| folder.join(name).symlink_metadata().is_ok();
            let stays = |name: &&str| has(name) && !written.contains(&folder.join(name));
            if !is_git_folder(folder, has) && ["config", "hooks", "commondir"].iter().any(stays) {
                self.context.reporter.warn(&format!(
                    "this makes `{}` a repository, whose config and hooks git obeys on this machine; read them before you use git there",
                    folder.display()
                ));
            }
        }
    }
}
