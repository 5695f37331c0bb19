//! The mounts that put the host's caches under the box's own.
//!
//! What a project's boxes add to a cache is in a folder that no box has mounted as it is, so none can
//! turn the way to an overlay's layer into a link.

use std::io;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, create_private_dir};
use runpen_host::state_layout::{LAYERS, project_folder};
use runpen_sandbox::{Backend, Mount, MountSource};

use super::choice::can_overlay;
use super::links::LinkedCache;
use super::pattern::matches;
use super::search::{files_with_logins, version_for_box};
use super::table::{HostCache, by_name};
use crate::context::RunContext;
use crate::host_setup::inventory::note_once;
use crate::launch::definition::Launch;
use crate::mounts::lending::may_lend;
use crate::mounts::overlay::Writes;

const MAX_LISTS: usize = 10_000;

/// The mounts for each cache of the launch that the host still has. `others` are the box's other mounts.
pub fn mounts(
    context: RunContext<'_>,
    launch: &Launch,
    backend: &dyn Backend,
    writes: Writes,
    others: &[Mount],
) -> io::Result<Vec<Mount>> {
    let RunContext { machine, reporter, .. } = context;
    let project = launch.folders.project();
    let layers = project_folder(&machine.state, project).join(LAYERS);
    let mut slot = None;
    let mut mounts = Vec::new();
    for (name, path) in launch.host_setup.iter().flat_map(|setup| &setup.caches) {
        let path = path.path();
        let Some(cache) = by_name(name).filter(|_| may_lend(machine, &launch.folders, path)) else {
            continue;
        };
        // A mount point inside a layer would be one that an earlier box could have replaced.
        if let Some(inner) = others.iter().find(|other| other.at.starts_with(path)) {
            let note = format!(
                "the box has of your {name} cache only the tools in it, such as `{}`",
                inner.at.display()
            );
            note_once(machine, project, &note, reporter);
            continue;
        }
        let own = layers.join(name);
        let logins = files_with_logins(&machine.state, cache, path);
        if can_overlay(machine, backend, path) {
            if slot.is_none() && writes == Writes::Last {
                slot = Some(free_slot(context, &layers)?);
            }
            if writes == Writes::Last {
                remove_outdated_lists(cache, path, &own);
            }
            let mask = mask(context, cache, path, &logins)?;
            mounts.push(Mount::new(path, overlay(context, name, [path.into(), mask], &own, slot)?));
        } else if !cache.linked.is_empty() {
            let linked = LinkedCache { context, cache, path, own: &own, logins: &logins };
            mounts.extend(linked.mounts(backend, writes, project)?);
        } else {
            continue;
        }
        // The variable that has moved the cache on the host may not be in the box.
        let usual = launch.folders.home.join(cache.usual);
        let is_free = |other: &Mount| {
            !other.at.starts_with(&usual)
                && (!usual.starts_with(&other.at) || launch.folders.home.starts_with(&other.at))
        };
        if cache.usual.starts_with('.') && others.iter().chain(&mounts).all(is_free) {
            mounts.push(Mount::new(usual, MountSource::Symlink(path.into())));
        }
    }
    Ok(mounts)
}

/// Two overlays cannot share an upper layer. So each of a project's concurrent runs has a slot, with a
/// layer of its own, and sees those of the other slots beneath that.
fn free_slot(context: RunContext<'_>, layers: &Path) -> io::Result<usize> {
    create_private_dir(layers)?;
    let mut slot = 0;
    while !context.scratch.try_lock_on(&layers.join(format!("slot-{slot}")))? {
        slot += 1;
    }
    Ok(slot)
}

/// `of_host` are the cache and its mask. With no `slot`, what the box writes is dropped.
fn overlay(
    context: RunContext<'_>,
    name: &str,
    of_host: [PathBuf; 2],
    own: &Path,
    slot: Option<usize>,
) -> io::Result<MountSource> {
    let folder = match slot {
        Some(slot) => own.join(slot.to_string()),
        None => context.scratch.folder(&format!("layer-{name}"))?,
    };
    let (upper, work) = (folder.join("upper"), folder.join("work"));
    create_private_dir(&upper)?;
    create_private_dir(&work)?;
    let mut earlier = written_layers(own);
    earlier.retain(|layer| *layer != upper);
    // The first slot is the one that is used most, so it lies on top.
    earlier.sort_by(|a, b| b.cmp(a));
    Ok(MountSource::Overlay { lower: [of_host.into(), earlier].concat(), upper, work })
}

/// The layer of each slot, in a project's folder for one cache.
fn written_layers(own: &Path) -> Vec<PathBuf> {
    let slots = std::fs::read_dir(own).into_iter().flatten().flatten();
    slots.map(|slot| slot.path().join("upper")).filter(|layer| layer.is_dir()).collect()
}

/// A box's copy of a list would hide all that the host has added to its own since.
fn remove_outdated_lists(cache: &HostCache, path: &Path, own: &Path) {
    let Ok(top) = Dir::open(path) else { return };
    for layer in written_layers(own).iter().filter_map(|layer| Dir::open(layer).ok()) {
        for (list, _) in matches(&layer, cache.copied, MAX_LISTS).unwrap_or_default() {
            if let (Ok(of_host), Ok(of_box)) = (top.meta(&list), layer.meta(&list))
                && of_host.mtime_ns > of_box.mtime_ns
            {
                let _ = layer.remove_file(&list);
            }
        }
    }
}

/// A layer that covers what the box must not see of the cache at `path`.
fn mask(
    context: RunContext<'_>,
    cache: &HostCache,
    path: &Path,
    logins: &[PathBuf],
) -> io::Result<PathBuf> {
    let folder = context.scratch.folder(&format!("mask-{}", cache.name))?;
    let (top, mask) = (Dir::open(path)?, Dir::open(&folder)?);
    let private = matches(&top, cache.private, usize::MAX).unwrap_or_default();
    for (entry, _) in &private {
        hide(&mask, entry)?;
    }
    for file in
        logins.iter().filter(|file| private.iter().all(|(entry, _)| !file.starts_with(entry)))
    {
        if let Some(bytes) = version_for_box(&top, file) {
            io::Write::write_all(&mut mask.create(file, 0o644)?, &bytes)?;
        }
    }
    Ok(folder)
}

/// An overlay takes the device with number 0 for an entry that is not there. Any user may make that one.
#[cfg(target_os = "linux")]
fn hide(layer: &Dir, entry: &Path) -> io::Result<()> {
    use rustix::fs::{FileType, Mode, mknodat};
    match mknodat(layer, entry, FileType::CharacterDevice, Mode::empty(), 0) {
        Ok(()) | Err(rustix::io::Errno::EXIST) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

#[cfg(not(target_os = "linux"))]
fn hide(_: &Dir, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
