//! A host's cache in a box that can have no overlay: a folder of the project's own, with a link to each
//! of the host's packages and a copy of each file that lists them.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, Kind, OsText, create_private_dir, replace_file};
use runpen_sandbox::{Backend, Mount, MountSource};
use serde::{Deserialize, Serialize};

use super::pattern::matches;
use super::search::{stamp, version_for_box};
use super::table::{HostCache, WRITTEN_IN_PLACE};
use crate::context::RunContext;
use crate::host_setup::inventory::note_once;
use crate::mounts::overlay::{Writes, overlay_or_copy};

/// Where the box has the host's caches, read-only and by their names.
const OF_HOST: &str = "/run/runpen-host";
/// Each entry costs a file in every project, and a look at every start.
const MAX_ENTRIES: usize = 30_000;
/// Each file with a login, and each private entry, costs a mount.
const MAX_COVERS: usize = 200;
const MAX_COPIED_LEN: u64 = 64 << 20;
/// In a [`Manifest`], what stands for a link.
const LINK: i64 = 0;

pub struct LinkedCache<'a> {
    pub context: RunContext<'a>,
    pub cache: &'static HostCache,
    /// Where the host has the cache.
    pub path: &'a Path,
    /// The project's folder for this cache.
    pub own: &'a Path,
    /// The files of the cache that hold a login.
    pub logins: &'a [PathBuf],
}

/// What has been put into the project's folder.
#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    stamp: String,
    /// Each entry, with [`LINK`] or else the time at which the copied file was changed.
    entries: Vec<(OsText, i64)>,
}

impl LinkedCache<'_> {
    pub fn mounts(
        &self,
        backend: &dyn Backend,
        writes: Writes,
        project: &Path,
    ) -> io::Result<Vec<Mount>> {
        let RunContext { machine, reporter, .. } = self.context;
        let name = self.cache.name;
        let folder = self.own.join("links");
        create_private_dir(&folder)?;
        let top = Dir::open(self.path)?;
        let shown = self.shown_part();
        let private = matches(&top, self.cache.private, usize::MAX).unwrap_or_default();
        let is_private = |file: &Path| private.iter().any(|(entry, _)| file.starts_with(entry));
        let logins: Vec<_> = self
            .logins
            .iter()
            .filter(|file| file.starts_with(&shown) && !is_private(file))
            .collect();
        let fits = logins.len() + private.len() <= MAX_COVERS
            && (writes == Writes::AreDropped || self.bring_up_to_date(&top, &folder)?);

        let source = match writes {
            Writes::Last => MountSource::Writable(folder),
            Writes::AreDropped => {
                overlay_or_copy(self.context, backend, &format!("links-{name}"), folder)?
            }
        };
        let mut mounts = vec![Mount::new(self.path, source)];
        if !fits {
            let note = format!(
                "your {name} cache is too large for a box without overlays, which bubblewrap has from 0.11 on"
            );
            note_once(machine, project, &note, reporter);
        }
        if logins.len() + private.len() > MAX_COVERS || top.dir(&shown).is_err() {
            return Ok(mounts);
        }
        let in_box = Path::new(OF_HOST).join(name);
        let on_host = MountSource::ReadOnly(self.path.join(&shown).components().collect());
        mounts.push(Mount::new(in_box.join(&shown).components().as_path(), on_host));
        let covers = self.context.scratch.folder(&format!("mask-{name}"))?;
        for file in logins {
            if let Some(bytes) = version_for_box(&top, file) {
                Dir::open(&covers)?.write(file, &bytes, 0o644)?;
                mounts
                    .push(Mount::new(in_box.join(file), MountSource::ReadOnly(covers.join(file))));
            }
        }
        for (entry, _) in private.iter().filter(|(_, kind)| *kind == Kind::File) {
            mounts.push(Mount::new(in_box.join(entry), MountSource::Hidden));
        }
        for (entry, _) in private.iter().filter(|(_, kind)| *kind == Kind::Dir) {
            // Podman would fill a folder in memory with what lies beneath it.
            let empty = self.context.scratch.folder("empty")?;
            mounts.push(Mount::new(in_box.join(entry), MountSource::ReadOnly(empty)));
        }
        Ok(mounts)
    }

    /// The subfolder of the cache that holds all that is linked to.
    fn shown_part(&self) -> PathBuf {
        let pattern = self.cache.linked.first().copied().unwrap_or_default();
        pattern.split('/').take_while(|part| !part.contains('*')).collect()
    }

    /// Adds what is new in the host's cache to `folder`, and removes the links to what has gone. Returns
    /// false if the cache is too large. Any box may have written `folder`, and one may be doing so now.
    fn bring_up_to_date(&self, top: &Dir, folder: &Path) -> io::Result<bool> {
        let _turn = runpen_files::lock_folder(self.own)?;
        let record = self.own.join("manifest");
        let last = std::fs::read(&record).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let last: Manifest = last.unwrap_or_default();
        let stamp = stamp(self.cache, self.path);
        if !stamp.is_empty() && stamp == last.stamp {
            return Ok(true);
        }
        let made: BTreeMap<_, _> =
            last.entries.iter().map(|(entry, time)| (entry.path().to_owned(), *time)).collect();
        let wanted = self.wanted_entries(top);
        let fits = wanted.is_some();
        let wanted = wanted.unwrap_or_default();
        if wanted == made && stamp == last.stamp {
            return Ok(fits);
        }

        let own = Dir::open(folder)?;
        let target_of =
            |entry: &Path| Path::new(OF_HOST).join(self.cache.name).join(entry).into_os_string();
        for gone in made.keys().filter(|entry| !wanted.contains_key(*entry)) {
            if own.link_target(gone).is_ok_and(|target| target == target_of(gone)) {
                let _ = own.remove_file(gone);
            }
        }
        for (entry, time) in wanted.iter().filter(|(entry, time)| made.get(*entry) != Some(time)) {
            // Where a box has something of its own in the way, that stays.
            let _ = match *time {
                LINK => own.symlink(entry, &target_of(entry)),
                _ => (version_for_box(top, entry)
                    .map_or_else(|| top.read(entry, MAX_COPIED_LEN), Ok))
                .and_then(|bytes| own.write(entry, &bytes, 0o644)),
            };
        }
        let entries = wanted.into_iter().map(|(entry, time)| (entry.into(), time)).collect();
        replace_file(&record, &serde_json::to_vec(&Manifest { stamp, entries })?)?;
        Ok(fits)
    }

    /// The entries as a [`Manifest`] has them. `None` if there are too many.
    fn wanted_entries(&self, top: &Dir) -> Option<BTreeMap<PathBuf, i64>> {
        let linked = matches(top, self.cache.linked, MAX_ENTRIES)?;
        let copied = matches(top, self.cache.copied, MAX_ENTRIES - linked.len())?;
        let private = matches(top, self.cache.private, MAX_ENTRIES)?;
        let time_of = |file: &Path| top.meta(file).ok().map(|meta| meta.ctime_ns);
        let mut wanted = BTreeMap::new();
        for (entry, kind) in linked.into_iter().filter(|entry| !private.contains(entry)) {
            let text = entry.to_string_lossy();
            let is_written =
                kind == Kind::File && WRITTEN_IN_PLACE.iter().any(|part| text.contains(part));
            let time = if is_written { time_of(&entry) } else { Some(LINK) };
            wanted.extend(time.map(|time| (entry, time)));
        }
        for (file, _) in copied.into_iter().filter(|(_, kind)| *kind == Kind::File) {
            wanted.extend(time_of(&file).map(|time| (file, time)));
        }
        Some(wanted)
    }
}
