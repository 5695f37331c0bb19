//! The private copy of a recording's roots that a replay or a fork works on.

use std::io;
use std::path::Path;
use std::sync::Arc;

use runpen_checkpoint::{
    Lending, Overlay, PrivateCopy, Reason, Scanner, TodaysFiles, Tree, is_cache_among_dependencies,
};
use runpen_files::Dir;
use runpen_host::{Error, Machine, Reporter, first_few};
use runpen_sandbox::{Backend, Mount, MountSource};
use runpen_store::{Hash, Moment, Objects, Root, RootKind, Store};
use runpen_timeline::Timeline;

use crate::auth::credentials::Credentials;
use crate::context::RunContext;
use crate::launch::definition::Launch;
use crate::workspace::copy_cache::{CacheSlot, CopyToCache};
use crate::workspace::prepared::PreparedWorkspace;

/// The checkpoint to copy.
pub struct CopySource {
    pub recorded: Arc<Timeline>,
    pub point: CopyPoint,
    /// What the project's copy has as it is now.
    pub from_today: TodaysFiles,
    /// The host will write into the copy while it is mounted, which an overlay does not allow.
    pub is_written_by_host: bool,
}

/// Which of the recording's files a copy has.
pub enum CopyPoint {
    /// The files as they were when this step began.
    Step(u32),
    /// The checkpoint at this index, made fit to be built and tested.
    ForCheck(usize),
}

impl CopySource {
    /// Makes a copy of each writable root, to be mounted at the root's own path. What checkpoints
    /// leave out, such as dependencies, comes from the root as it is today.
    pub fn make(
        &self,
        RunContext { machine, scratch, reporter }: RunContext<'_>,
        launch: &Launch,
        credentials: &Credentials,
        backend: Option<&dyn Backend>,
        objects: &Arc<Objects>,
    ) -> Result<PreparedWorkspace, Error> {
        runpen_branch::mount(launch.lineage.branch.as_ref())?;
        let trees = self.trees(launch, credentials, objects, reporter)?;
        let overlay_backend = if self.is_written_by_host { None } else { backend };
        let mut workspace = PreparedWorkspace { is_copy: true, ..PreparedWorkspace::default() };
        let on_host = launch.roots_on_host();
        let mut copies = Vec::new();
        for (number, (root, tree)) in launch.folders.writable_roots().zip(trees).enumerate() {
            let at = root.path.path();
            let folder = scratch.folder(&format!("root-{number}"))?;
            let slot = CacheSlot::of(&machine.state, at);
            let earlier = slot.take(scratch.path().join(format!("earlier-{number}")));
            let lending = self.lending(machine, launch, root);
            // An imported run could name any folder as its root.
            let today = match launch.lineage.imported {
                Some(_) => self.recorded.project(),
                None => on_host[number].path.path(),
            };
            let mut copy =
                PrivateCopy::new(objects, tree, today, lending, &folder, earlier.as_deref())?;
            if lending == Lending::Dependencies && !today.starts_with(at) && !at.starts_with(today)
            {
                // The scripts of a Python environment name the path at which it was made.
                workspace.mounts.push(Mount::new(today, MountSource::Symlink(at.into())));
            }
            if copy.is_worth_keeping {
                workspace.copies_to_cache.push(CopyToCache { slot, folder });
            }
            let is_for_check = matches!(self.point, CopyPoint::ForCheck(_));
            if root.kind != RootKind::Git && (is_for_check || copy.has_todays_build_output()) {
                if is_for_check {
                    copy.remove_compiled_python()?;
                }
                copy.freshen(objects, tree)?;
            }
            if root.kind == RootKind::Project {
                self.from_today.put_into(&copy.files, &credentials.keys)?;
                Dir::open(&copy.files)?.set_mode(launch.folders.project_mode)?;
            }
            // An overlay would show a stranger each file that the user makes meanwhile.
            let overlay_backend = overlay_backend.filter(|_| lending == Lending::All);
            let overlay = copy.supply_large_paths(|files, overlay| {
                overlay_backend.is_some_and(|backend| {
                    backend.can_overlay(machine, &overlay_mount(at, files, overlay))
                })
            })?;
            workspace.mounts.push(match overlay {
                Some(overlay) => overlay_mount(at, &copy.files, &overlay),
                None => Mount::new(at, MountSource::Writable(copy.files.clone())),
            });
            workspace.root_files.push(copy.files.clone());
            report_missing(&copy, launch, reporter);
            copies.push((root, copy));
        }

        // A worktree's index is in the git root, so the rules read it from that root's copy.
        let git_copy = copies.iter().find(|(root, _)| root.kind == RootKind::Git);
        let git_files = git_copy.map(|(_, copy)| copy.files.clone());
        for (root, copy) in copies {
            let rules = launch.folders.checkpoint_rules(root, git_files.as_deref());
            workspace.scanners.push(copy.into_scanner(rules, credentials.key_filter()));
        }
        Ok(workspace)
    }

    fn lending(&self, machine: &Machine, launch: &Launch, root: &Root) -> Lending {
        let is_trusted =
            || Store::open(&machine.store).is_ok_and(|store| store.is_trusted(self.recorded.id()));
        match launch.lineage.imported {
            // A pod's set-up command installs what fits its image.
            _ if launch.is_in_pod() => Lending::Nothing,
            None => Lending::All,
            Some(_) if root.kind == RootKind::Project && is_trusted() => Lending::Dependencies,
            Some(_) => Lending::Nothing,
        }
    }

    /// Each root's files at the point that is copied. If the run recorded no files, today's must do.
    fn trees(
        &self,
        launch: &Launch,
        credentials: &Credentials,
        objects: &Arc<Objects>,
        reporter: &dyn Reporter,
    ) -> Result<Vec<Hash>, Error> {
        let folders = &launch.folders;
        if !launch.switches.no_fs {
            let mut checkpoints = self.recorded.checkpoints.iter();
            let found = match self.point {
                CopyPoint::Step(step) => {
                    checkpoints.find(|checkpoint| checkpoint.moment == Moment::Step(step))
                }
                CopyPoint::ForCheck(checkpoint) => checkpoints.nth(checkpoint),
            };
            return match found {
                Some(checkpoint) => Ok(checkpoint.trees.clone()),
                None => Err(Error::not_found("the run has no checkpoint to start from")),
            };
        }
        if launch.lineage.imported.is_some() {
            let empty = Tree::default().write(objects)?;
            return Ok(folders.writable_roots().map(|_| empty).collect());
        }
        reporter.note("the run recorded no files, so the replay began on a copy of today's, and compared none");
        let scan = |root: &Root| {
            let rules = folders.checkpoint_rules(root, folders.git_root());
            Scanner::new(root.path.path(), rules, credentials.key_filter()).checkpoint(objects)
        };
        Ok(folders.writable_roots().map(scan).collect::<io::Result<_>>()?)
    }
}

fn overlay_mount(at: &Path, files: &Path, overlay: &Overlay) -> Mount {
    let source = MountSource::Overlay {
        lower: overlay.lower.to_vec(),
        upper: files.to_owned(),
        work: overlay.work.clone(),
    };
    Mount::new(at, source)
}

/// Names the paths that the checkpoint left out, and that today's root could not supply. Caches are made
/// anew by whatever needs them.
fn report_missing(copy: &PrivateCopy, launch: &Launch, reporter: &dyn Reporter) {
    const MAX_NAMED: usize = 5;
    let source = match launch.lineage.imported {
        Some(_) => "not in the bundle",
        None => "not in the recording, and gone from the project",
    };
    let missing = copy.left_out.iter().filter(|(path, reason)| {
        copy.missing.contains(path)
            && *reason != Reason::Unreadable
            && !is_cache_among_dependencies(path)
    });
    let paths = first_few(missing.map(|(path, _)| format!("`{}`", path.display())), MAX_NAMED);
    if !paths.is_empty() {
        reporter.note(&format!("{source}: {paths}"));
    }
}
