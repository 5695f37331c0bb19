//! Plans to merge a branch's files into the project.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use runpen_checkpoint::{Node, is_same, removed_uncovered};
use runpen_host::{Error, quoted};
use runpen_store::Uncovered;
use runpen_timeline::runs;

use super::commits::History;
use super::work::Work;
use crate::context::Context;
use crate::imaginary_run::ImaginaryRun;
use crate::journal::{Entry, applies_in_effect};
use crate::merge::{Contested, Merged, Step, merge};
use crate::operation::Operation;
use crate::plan::{Conflict, Plan};
use crate::project_runs::ProjectRuns;
use crate::revert::{self, Scope};
use crate::working_copy::WorkingCopy;

/// For each path, the version of it that the project and the branch have last had in common.
type Bases = BTreeMap<PathBuf, Option<Node>>;

pub(super) struct FilesPlan {
    pub plan: Plan,
    /// The files whose change the project lacks.
    pub lacking: BTreeSet<PathBuf>,
}

pub(super) fn plan(
    work: &Work<'_>,
    history: Option<&History<'_>>,
    operation: &Operation<'_>,
) -> io::Result<FilesPlan> {
    let working_copy = &operation.working_copy;
    let mut planned = FilesPlan { plan: Plan::default(), lacking: BTreeSet::new() };
    let Some(root) = work.first_run.launch.covered_roots().next() else { return Ok(planned) };

    // The project may have got a file by an earlier apply, or by a merge of the branch's commits.
    let mut bases = Bases::new();
    let journals = operation.journals()?;
    let mut applies = applies_in_effect(&journals);
    applies.retain(|journal| journal.run == work.first_run.id() && journal.is_finished);
    for source in applies.iter().flat_map(|journal| &journal.sources) {
        bases.insert(source.path.path().into(), source.to.clone());
    }
    if let Some(history) = history {
        let applied_tip = applies.last().and_then(|journal| journal.branch_tip.as_ref());
        bases.extend(history.merged_files(applied_tip, work, working_copy)?);
        // A commit may have added a file in a folder that the checkpoints leave out.
        for path in history.committed_paths().into_iter().filter(|path| work.is_left_out(path)) {
            bases.entry(path).or_insert(None);
        }
    }

    let mut run = ImaginaryRun::new(root, 0, [work.start, work.now], work.objects)?;
    let mut first_bases = Bases::new();
    for edit in run.edits.extract_if(.., |edit| !edit.is_in_git_dir) {
        if !bases.contains_key(&edit.change.path) {
            first_bases.insert(edit.change.path, edit.change.after);
        }
    }
    if let Some(history) = history.filter(|_| !operation.is_forced()) {
        keep_uncommitted_work(&mut first_bases, &mut planned.plan, work, history, working_copy)?;
    }
    bases.append(&mut first_bases);
    for (path, base) in bases {
        planned.add_path(work, &path, base, working_copy)?;
    }

    // The project's own commits have arrived already. Those of its submodules and its LFS files have not.
    run.edits.retain(|edit| {
        let path = &edit.change.path;
        !path.starts_with(".git")
            || path.starts_with(".git/modules")
            || path.starts_with(".git/lfs/objects")
    });
    run.hold_back_git_settings(&mut planned.plan, work.objects);
    revert::plan_root(
        &mut planned.plan,
        root,
        &run.trees,
        run.edits.iter(),
        &Scope::default(),
        working_copy,
    )?;
    Ok(planned)
}

/// An agent may stash or clean away the user's uncommitted work, with which its branch began. That is no
/// change to apply. `bases` has the files as they were when the branch was made.
fn keep_uncommitted_work(
    bases: &mut Bases,
    plan: &mut Plan,
    work: &Work<'_>,
    history: &History<'_>,
    working_copy: &WorkingCopy,
) -> io::Result<()> {
    let has_own_stash = history.has_own_stash();
    let is_wanted = |path: &Path| matches!(bases.get(path), Some(Some(Node::File { .. })));
    let committed = Bases::from_iter(history.files_at_start(is_wanted, work, working_copy)?);
    for path in Vec::from_iter(bases.keys().filter(|path| is_wanted(path)).cloned()) {
        let committed = committed.get(&path).cloned().flatten();
        if has_same_content(&committed, &bases[&path]) {
            continue;
        }
        if has_same_content(&committed, &work.node_at(&path)?) {
            bases.remove(&path);
            if !has_same_content(&committed, &working_copy.node_at(work.branch.project(), &path)?) {
                let reason = "the branch has only dropped what you had not committed; to drop it here too, add `--force`";
                plan.skip(work.branch.project().join(path), reason);
            }
        } else if has_own_stash && committed.is_some() {
            bases.insert(path, committed);
        }
    }
    Ok(())
}

fn has_same_content(a: &Option<Node>, b: &Option<Node>) -> bool {
    match (a, b) {
        (Some(Node::File { content: a, .. }), Some(Node::File { content: b, .. })) => a == b,
        _ => a.is_none() && b.is_none(),
    }
}

impl FilesPlan {
    fn add_path(
        &mut self,
        work: &Work<'_>,
        path: &Path,
        base: Option<Node>,
        working_copy: &WorkingCopy,
    ) -> io::Result<()> {
        let root = work.branch.project();
        let theirs = match work.node_at(path)? {
            None if work.is_left_out(path) => working_copy.node_at(&work.copy(), path)?,
            covered => covered,
        };
        let source = |to| Entry {
            root: root.into(),
            path: path.into(),
            from: None,
            to,
            is_uncovered: false,
        };
        if matches!(theirs, Some(Node::LeftOut(_))) {
            return Ok(());
        }
        if is_same(&base, &theirs) {
            self.plan.sources.push(source(theirs));
            return Ok(());
        }
        let current = working_copy.node_at(root, path)?;
        let merged =
            merge(working_copy, &current, &[Step { from: base.clone(), to: theirs.clone() }])?;
        let is_file =
            [&current, &theirs].iter().any(|node| !matches!(node, None | Some(Node::Dir { .. })));
        let is_there = matches!(&merged, Merged::Clean(node) if is_same(node, &current));
        if is_file && !is_there {
            self.lacking.insert(path.into());
        }
        if work.ignored_part(path).is_some() && !matches!(merged, Merged::Clean(_)) {
            // Both sides' builds write such files, and that must not hold up the rest.
            self.plan.skip(root.join(path), "git ignores it, and you have changed it too");
            return Ok(());
        }
        self.plan.sources.push(source(theirs.clone()));
        if is_same(&base, &current) {
            self.plan.add(root, path, current, theirs, Conflict::No);
        } else {
            Contested { root, path, current, forced: theirs }.plan(
                &mut self.plan,
                merged,
                working_copy,
            );
        }
        Ok(())
    }
}

/// Names the dependencies and large files that the branch has changed, which no apply brings along.
pub(super) fn name_uncovered(
    context: &Context<'_>,
    work: &Work<'_>,
    runs: &ProjectRuns,
    plan: &mut Plan,
) -> Result<(), Error> {
    let project = work.branch.project();
    let mut paths = BTreeSet::from_iter(work.large_files()?);
    for summary in &runs.0 {
        let writes = runs::open(context.machine, &summary.id)?.uncovered_writes(0).into_iter();
        let saved =
            writes.filter(|(content, path)| *content == Uncovered::Saved && path.is_relative());
        paths.extend(saved.map(|(_, path)| path));
    }
    paths.extend(removed_uncovered(work.objects, work.start, work.now)?);
    for path in paths.iter().map(|path| project.join(path)) {
        let reason = match work.branch.copy_of(&path).filter(|copy| copy.exists()) {
            Some(copy) if copy.is_dir() => {
                "no checkpoint covers it, so install or build it here too".into()
            }
            Some(_) if work.branch.base.is_some() => {
                let file = quoted(path.strip_prefix(project).unwrap_or(&path));
                let command = format!("runpen --branch {} exec -- cat {file}", work.branch.name);
                format!("no checkpoint covers it; to copy it: `{command} > {file}`")
            }
            Some(copy) => {
                format!("no checkpoint covers it; the branch has it in `{}`", copy.display())
            }
            None => "the branch has deleted it, and no checkpoint covers it".into(),
        };
        plan.skip(path, &reason);
    }
    Ok(())
}
