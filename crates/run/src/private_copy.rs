//! The copies of a recording's roots and home that a replay or a fork works on.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use runpen_files::Dir;
use runpen_sandbox::{Mount, Source};
use runpen_snapshot::{Overlay, PrivateCopy, Reason, Scanner, restore};
use runpen_store::{Hash, Moment, Objects, RootKind};
use runpen_timeline::Timeline;

use crate::scratch::Scratch;
use crate::spare::Spare;
use crate::stage::Staging;
use crate::wall::Wall;
use crate::{Error, layout};

fn overlay_mount(at: &Path, files: &Path, overlay: &Overlay) -> Mount {
    Mount::new(
        at,
        Source::Overlay {
            lower: overlay.lower.to_vec(),
            upper: files.to_owned(),
            work: overlay.work.clone(),
        },
    )
}

/// Each root's files when a step began. Where those were not recorded, today's must do.
fn trees_at(
    recorded: &Timeline,
    step: u32,
    objects: &Arc<Objects>,
    notices: &mut Vec<String>,
) -> Result<Vec<Hash>, Error> {
    let launch = &recorded.launch;
    if !launch.switches.no_fs {
        let first = recorded
            .checkpoints
            .iter()
            .find(|it| it.moment == Moment::Step(step))
            .map(|first| first.trees.clone());
        return first.ok_or_else(|| Error::new("the run has no checkpoint to start from"));
    }
    if launch.imported.is_some() {
        let empty = runpen_snapshot::Tree::default().write(objects)?;
        return Ok(launch.covered_roots().map(|_| empty).collect());
    }
    notices.push(
        "the run recorded no files, so the replay began on a copy of today's, and compared none"
            .into(),
    );
    let git =
        launch.roots.iter().find(|root| root.kind == RootKind::Git).map(|root| root.path.path());
    let trees = launch.covered_roots().map(|root| {
        Scanner::new(root.path.path(), layout::rules(launch, root, git)).checkpoint(objects)
    });
    Ok(trees.collect::<io::Result<_>>()?)
}

/// A copy of each root as a checkpoint has it, to mount at the root's own path. With no `wall`
/// there is no overlay, so the host can write into the copy while it is mounted.
pub fn private_copies(
    &Staging { machine, recorded, scratch, objects, step, .. }: &Staging<'_>,
    wall: Option<&Wall>,
    notices: &mut Vec<String>,
) -> Result<(Vec<Mount>, Vec<Scanner>), Error> {
    let trees = trees_at(recorded, step, objects, notices)?;
    // An import could name any folder as its root, so it is lent nothing.
    let nothing = recorded.launch.imported.map(|_| scratch.folder("nothing")).transpose()?;
    let (mut mounts, mut copies) = (Vec::new(), Vec::new());
    for (number, (root, tree)) in recorded.launch.covered_roots().zip(&trees).enumerate() {
        let at = root.path.path();
        let (folder, spare) =
            (scratch.folder(&format!("root-{number}"))?, Spare::of(&machine.state, at));
        let earlier = spare.take(scratch.path().join(format!("earlier-{number}")));
        let mut copy = PrivateCopy::new(
            objects,
            *tree,
            nothing.as_deref().unwrap_or(at),
            &folder,
            earlier.as_deref(),
        )?;
        if copy.is_worth_keeping {
            scratch.before_removal(move || spare.leave(&folder));
        }
        if root.kind == RootKind::Project {
            Dir::open(&copy.files)?.set_mode(recorded.launch.project_mode)?;
        }
        let overlay = copy.lend(|files, overlay| {
            wall.is_some_and(|it| it.can_overlay(machine, &overlay_mount(at, files, overlay)))
        })?;
        mounts.push(match overlay {
            Some(overlay) => overlay_mount(at, &copy.files, &overlay),
            None => Mount::new(at, Source::Writable(copy.files.clone())),
        });
        let missing = copy
            .left_out
            .iter()
            .filter(|(path, reason)| copy.missing.contains(path) && *reason != Reason::Unreadable);
        notices.extend(missing.map(|(path, _)| {
            let lack = if nothing.is_some() {
                "the bundle"
            } else {
                "the recording, and is gone from the project"
            };
            format!("`{}` is not in {lack}", path.display())
        }));
        copies.push((root, copy));
    }

    // A worktree's index is in the git folder, so the rules read it from that folder's copy.
    let git = copies
        .iter()
        .find(|(root, _)| root.kind == RootKind::Git)
        .map(|(_, copy)| copy.files.clone());
    let scanners =
        copies.into_iter().filter(|_| !recorded.launch.switches.no_fs).map(|(root, copy)| {
            let rules = layout::rules(&recorded.launch, root, git.as_deref());
            copy.into_scanner(rules)
        });
    Ok((mounts, scanners.collect()))
}

pub fn throwaway_home(recorded: &Timeline, scratch: &Scratch) -> io::Result<PathBuf> {
    let folder = scratch.folder("home")?;
    let (home, launch) = (Dir::open(&folder)?, &recorded.launch);
    let whole = launch.home_tree.iter().map(|tree| (Path::new(""), tree));
    for (path, tree) in
        whole.chain(launch.state_trees.iter().map(|(path, tree)| (path.path(), tree)))
    {
        restore(&recorded.run.objects, *tree, &home.make_dir(path)?)?;
    }
    Ok(folder)
}
