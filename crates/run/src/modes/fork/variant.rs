//! What a fork has in place of its parent's: today's version of some files, or another agent's program.

use std::path::{Path, PathBuf};

use runpen_checkpoint::{Node, Tree};
use runpen_files::{Dir, find_program};
use runpen_host::{Error, Machine, Reporter, quoted};
use runpen_matching::replace_file_text;
use runpen_store::{ForkVariant, Hash, Moment};
use runpen_timeline::Timeline;
use serde_json::Value;

use crate::modes::fork::options::ForkOptions;
use crate::replay::changed_instructions::changed_instructions;
use crate::replay::explain::list_paths;

/// No agent puts a longer file into a request whole.
const MAX_TEXT_LEN: u64 = 1 << 20;

/// `None` if the fork has the files and the agent of its parent.
pub fn variant_of(options: &ForkOptions<'_>) -> Option<ForkVariant> {
    let variant = ForkVariant {
        files: options.with.paths.iter().map(Into::into).collect(),
        has_other_agent: options.agent.is_some(),
    };
    (variant != ForkVariant::default()).then_some(variant)
}

fn project_tree(parent: &Timeline, step: u32) -> Option<Hash> {
    let checkpoint =
        parent.checkpoints.iter().find(|checkpoint| checkpoint.moment == Moment::Step(step));
    checkpoint?.trees.first().copied()
}

/// Fails for a path that is neither in today's files nor in the recording, and so is a mistake.
pub fn check_paths(parent: &Timeline, options: &ForkOptions<'_>) -> Result<(), Error> {
    let is_recorded = |path: &Path| {
        let tree = project_tree(parent, options.step);
        tree.is_some_and(|tree| {
            matches!(Tree::find(&parent.record.objects, tree, path), Ok(Some(_)))
        })
    };
    for files in [options.with, options.check_files] {
        for path in &files.paths {
            if files.source.join(path).symlink_metadata().is_err() && !is_recorded(path) {
                let message = format!(
                    "`{}` is neither in the project nor in run {}",
                    path.display(),
                    parent.id()
                );
                return Err(Error::not_found(message).hint("check the path's spelling"));
            }
        }
    }
    Ok(())
}

/// Puts today's text of each file into `history`, where that quotes the recorded one.
pub fn put_files_into_history(history: &mut Value, parent: &Timeline, options: &ForkOptions<'_>) {
    let objects = &parent.record.objects;
    let (Some(tree), Ok(today)) =
        (project_tree(parent, options.step), Dir::open(&options.with.source))
    else {
        return;
    };
    let mut pending = options.with.paths.clone();
    while let Some(path) = pending.pop() {
        match Tree::find(objects, tree, &path) {
            Ok(Some(Node::File { content, size: ..MAX_TEXT_LEN, .. })) => {
                let new = today
                    .read(&path, MAX_TEXT_LEN)
                    .ok()
                    .and_then(|bytes| String::from_utf8(bytes).ok());
                let old = objects.get(content).ok().and_then(|bytes| String::from_utf8(bytes).ok());
                if let Some((old, new)) = old.zip(new).filter(|(old, new)| old != new) {
                    replace_file_text(history, &old, &new);
                }
            }
            Ok(Some(Node::Dir { tree, .. })) => {
                let entries = Tree::read(objects, tree).unwrap_or_default().0;
                pending.extend(entries.into_iter().map(|entry| path.join(entry.name.0)));
            }
            _ => {}
        }
    }
}

/// Says which of today's instructions the fork does not get.
pub fn note_old_instructions(
    machine: &Machine,
    parent: &Timeline,
    options: &ForkOptions<'_>,
    reporter: &dyn Reporter,
) {
    let mut changed = changed_instructions(machine, parent, options.step);
    changed.retain(|path| !options.with.paths.iter().any(|given| path.starts_with(given)));
    let Some(paths) = list_paths(changed.iter()) else { return };
    let in_project = changed.iter().find(|path| !path.starts_with("~"));
    let fix = in_project.map(|path| format!("; for today's, add `--with {}`", quoted(path)));
    reporter.note(&format!(
        "the fork has the recorded instructions, which have changed since: {paths}{}",
        fix.unwrap_or_default()
    ));
}

/// Finds the program of `--agent` on this machine.
pub fn find_agent(machine: &Machine, program: &Path) -> Result<PathBuf, Error> {
    let found = if program.is_absolute() {
        runpen_files::is_program(program).then(|| program.to_owned())
    } else {
        find_program(program, machine.search_path())
    };
    found.ok_or_else(|| {
        Error::not_found(format!("there is no program `{}`", program.display()))
            .hint("name the other version of the agent by its path, or by its name on your PATH")
    })
}
