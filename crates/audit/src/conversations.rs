//! Keeps a project's conversations and memory in step between the box's folder and the folder of the
//! agent run without runpen.
//!
//! Only regular files cross, so the box cannot plant a link for the agent on the host to follow.
//! Nothing is deleted on the host, and a version that the box replaces is set aside first.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::{Index, IndexMut};
use std::path::{Path, PathBuf};

use runpen_agents::SharedEntries;
use runpen_files::{Dir, Kind, Meta, OsText, create_private_dir, replace_file};
use runpen_host::{Level, Reporter};
use runpen_secrets::Masker;
use serde::{Deserialize, Serialize};

use crate::path_list::list_paths;
use crate::walk::entries_of;

const MAX_FILE_LEN: u64 = 1 << 30;
const MAX_DEPTH: usize = 16;
/// An agent reads the files in a folder of this name at each start, unlike an old conversation.
const MEMORY_FOLDER: &str = "memory";

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Host,
    Box,
}

impl Side {
    fn other(self) -> Self {
        match self {
            Self::Host => Self::Box,
            Self::Box => Self::Host,
        }
    }
}

/// One value for the host, and one for the box.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct PerSide<T> {
    on_host: T,
    in_box: T,
}

impl<T> Index<Side> for PerSide<T> {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        match side {
            Side::Host => &self.on_host,
            Side::Box => &self.in_box,
        }
    }
}

impl<T> IndexMut<Side> for PerSide<T> {
    fn index_mut(&mut self, side: Side) -> &mut T {
        match side {
            Side::Host => &mut self.on_host,
            Side::Box => &mut self.in_box,
        }
    }
}

/// What tells one version of a file from another, without reading the file.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Stamp {
    size: u64,
    mtime_ns: i64,
}

impl Stamp {
    fn of(meta: &Meta) -> Self {
        Self { size: meta.size, mtime_ns: meta.mtime_ns }
    }
}

/// A file's stamp on each side that has the file.
type Stamps = PerSide<Option<Stamp>>;

/// The stamps of every shared file, by path. Postcard stores them, so fields keep their order.
type Ledger = BTreeMap<OsText, Stamps>;

/// A persistent folder of the box's home, and the user's folder that is kept in step with it.
#[derive(Clone, Serialize, Deserialize)]
pub struct SharedFolder {
    on_host: OsText,
    for_box: OsText,
    /// The names in the folder that are shared. A name that ends in `*` is a prefix.
    entries: Vec<String>,
}

impl SharedFolder {
    /// `for_box` is where the host keeps the persistent folder.
    pub fn new(shared: &SharedEntries, for_box: &Path) -> Self {
        Self {
            on_host: (&shared.folder).into(),
            for_box: for_box.into(),
            entries: shared.entries.clone(),
        }
    }

    /// Carries each side's changes to the other. `keys` masks what goes to the box. Without `keys`
    /// only the box's changes are carried, and the host's changes wait for the next run.
    pub fn sync(&self, keys: Option<&Masker>, level: Level, reporter: &dyn Reporter) {
        let report = |message: String| reporter.report(level, &message);
        if let Err(error) = self.try_sync(keys, &report) {
            let folder = self.on_host.path().display();
            report(format!("conversations were not shared with `{folder}`: {error}"));
        }
    }

    fn try_sync(&self, keys: Option<&Masker>, report: &dyn Fn(String)) -> io::Result<()> {
        let host_folder = self.on_host.path();
        let box_folder = self.for_box.path();
        let lock = File::create(box_folder.with_added_extension("lock"))?;
        lock.lock()?;
        let ledger_file = box_folder.with_added_extension("synced");
        let stored = std::fs::read(&ledger_file).unwrap_or_default();
        let last_ledger: Ledger = postcard::from_bytes(&stored).unwrap_or_default();

        let mut ledger = Ledger::new();
        let in_box = Dir::open(box_folder)?;
        self.add_stamps(&in_box, Side::Box, &mut ledger);
        if !ledger.is_empty() {
            create_private_dir(host_folder)?;
        }
        let Ok(on_host) = Dir::open(host_folder) else { return Ok(()) };
        self.add_stamps(&on_host, Side::Host, &mut ledger);

        let no_keys = Masker::default();
        let reconciler = Reconciler {
            dirs: PerSide { on_host, in_box },
            keys: keys.unwrap_or(&no_keys),
            replaced_folder: box_folder.with_added_extension("replaced"),
        };
        let mut new_memory = Vec::new();
        for (path, stamps) in &mut ledger {
            let before = last_ledger.get(path).copied().unwrap_or_default();
            let file = SharedFile { path: path.path(), before, now: *stamps };
            // A file that is not reconciled keeps its old stamps, so the next sync sees the change.
            *stamps = before;
            if keys.is_none() && (file.may_go_to_box() || !reconciler.box_only_appended(&file)) {
                continue;
            }
            match reconciler.reconcile(&file) {
                Ok(reconciled) => {
                    *stamps = reconciled.stamps;
                    if reconciled.has_changed_host
                        && file.path.iter().any(|name| name == MEMORY_FOLDER)
                    {
                        new_memory.push(host_folder.join(file.path));
                    }
                    if let Some(backup) = reconciled.notable_backup {
                        report(format!(
                            "`{}` was replaced; the version before is `{}`",
                            host_folder.join(file.path).display(),
                            backup.display()
                        ));
                    }
                }
                Err(error) => {
                    report(format!(
                        "`{}` was not shared with the plain agent: {error}",
                        path.lossy()
                    ));
                }
            }
        }
        if !new_memory.is_empty() {
            report(format!(
                "the agent changed its memory, which it also follows on this machine when it runs without a box: {}",
                list_paths(new_memory)
            ));
        }
        if ledger != last_ledger {
            replace_file(&ledger_file, &postcard::to_stdvec(&ledger).map_err(io::Error::other)?)?;
        }
        Ok(())
    }

    /// Enters the shared files of `dir`, which is the folder of `side`, in `ledger`.
    fn add_stamps(&self, dir: &Dir, side: Side, ledger: &mut Ledger) {
        let names = dir.names().unwrap_or_default();
        let shared = names.into_iter().filter(|name| self.is_shared(&name.to_string_lossy()));
        let mut pending: Vec<_> = shared.map(PathBuf::from).collect();
        while let Some(path) = pending.pop() {
            let Ok(meta) = dir.meta(&path) else { continue };
            if meta.kind == Kind::File {
                ledger.entry(path.into()).or_default()[side] = Some(Stamp::of(&meta));
            } else if meta.kind == Kind::Dir && path.iter().count() < MAX_DEPTH {
                pending.extend(entries_of(dir, &path));
            }
        }
    }

    fn is_shared(&self, name: &str) -> bool {
        self.entries.iter().any(|entry| match entry.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => name == entry,
        })
    }
}

/// One file, with its stamps from the last sync and its stamps now.
struct SharedFile<'a> {
    path: &'a Path,
    before: Stamps,
    now: Stamps,
}

impl SharedFile<'_> {
    fn exists(&self, side: Side) -> bool {
        self.now[side].is_some()
    }

    fn has_changed(&self, side: Side) -> bool {
        self.now[side] != self.before[side]
    }

    fn is_conflict(&self) -> bool {
        self.has_changed(Side::Host) && self.has_changed(Side::Box)
    }

    fn mtime_ns(&self, side: Side) -> i64 {
        self.now[side].map_or(0, |stamp| stamp.mtime_ns)
    }

    /// Whether reconciling could give the box something of the host's.
    fn may_go_to_box(&self) -> bool {
        self.has_changed(Side::Host) || !self.exists(Side::Box)
    }

    /// The side whose version the other side should get, going by the stamps alone.
    fn newer_side(&self) -> Option<Side> {
        if !self.exists(Side::Host) {
            Some(Side::Box)
        } else if !self.exists(Side::Box) {
            Some(Side::Host)
        } else if self.is_conflict() {
            let is_box_later = self.mtime_ns(Side::Box) > self.mtime_ns(Side::Host);
            Some(if is_box_later { Side::Box } else { Side::Host })
        } else {
            [Side::Box, Side::Host].into_iter().find(|side| self.has_changed(*side))
        }
    }
}

#[derive(Default)]
struct Reconciled {
    stamps: Stamps,
    has_changed_host: bool,
    /// Where a replaced version is kept, if the user would miss that version.
    notable_backup: Option<PathBuf>,
}

/// Makes both sides have the same version of a file.
struct Reconciler<'a> {
    dirs: PerSide<Dir>,
    keys: &'a Masker,
    /// Where the versions that are replaced go.
    replaced_folder: PathBuf,
}

impl Reconciler<'_> {
    /// Whether the box's version continues the host's. If not, the host's version would be set aside,
    /// and it may hold a key.
    fn box_only_appended(&self, file: &SharedFile<'_>) -> bool {
        let versions = self
            .read(file, Side::Box)
            .and_then(|in_box| Ok((in_box, self.read(file, Side::Host)?)));
        versions.is_ok_and(|(in_box, on_host)| in_box.starts_with(&on_host))
    }

    fn reconcile(&self, file: &SharedFile<'_>) -> io::Result<Reconciled> {
        if !file.exists(Side::Host) && !file.has_changed(Side::Box) {
            // The user has deleted the file.
            self.dirs.in_box.remove_file(file.path)?;
            return Ok(Reconciled::default());
        }
        let Some(mut from) = file.newer_side() else {
            return Ok(Reconciled { stamps: file.now, ..Reconciled::default() });
        };
        let versions = PerSide {
            on_host: self.keys.mask(&self.read(file, Side::Host)?).into_owned(),
            in_box: self.read(file, Side::Box)?,
        };
        // In a conflict, a version that continues the other one wins, whatever its time.
        let older = from.other();
        if file.is_conflict() && file.exists(older) && versions[older].starts_with(&versions[from])
        {
            from = older;
        }
        let to = from.other();

        let mut notable_backup = None;
        // A conversation only grows, so most changes replace nothing.
        if (to == Side::Host || file.is_conflict()) && !versions[from].starts_with(&versions[to]) {
            let name = file.path.with_added_extension(file.mtime_ns(to).to_string());
            create_private_dir(&self.replaced_folder)?;
            Dir::open(&self.replaced_folder)?.write(&name, &versions[to], 0o600)?;
            if file.is_conflict() || versions[from].len() < versions[to].len() / 2 {
                notable_backup = Some(self.replaced_folder.join(name));
            }
        }
        self.dirs[to].write(file.path, &versions[from], 0o600)?;
        // An agent picks "the latest conversation" by modification time.
        self.dirs[to].set_mtime(file.path, file.mtime_ns(from))?;
        let mut stamps = file.now;
        stamps[to] = Some(Stamp::of(&self.dirs[to].meta(file.path)?));
        let has_changed_host = to == Side::Host && versions.on_host != versions.in_box;
        Ok(Reconciled { stamps, has_changed_host, notable_backup })
    }

    /// A missing file reads as empty.
    fn read(&self, file: &SharedFile<'_>, side: Side) -> io::Result<Vec<u8>> {
        if !file.exists(side) {
            return Ok(Vec::new());
        }
        self.dirs[side].read(file.path, MAX_FILE_LEN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stamps_are_stored_as_the_first_release_stored_them() {
        let stamps = Stamps { on_host: Some(Stamp { size: 300, mtime_ns: 7 }), in_box: None };
        let first_release: [Option<(u64, i64)>; 2] = [Some((300, 7)), None];
        assert_eq!(postcard::to_stdvec(&stamps), postcard::to_stdvec(&first_release));
    }

    #[test]
    fn changes_cross_both_ways_and_nothing_of_the_users_is_lost() {
        let top = tempfile::tempdir().unwrap();
        let dir = Dir::open(top.path()).unwrap();
        dir.make_dir("box").unwrap();
        let shared =
            SharedEntries { folder: top.path().join("host"), entries: vec!["mine".into()] };
        let sync = || {
            let notices = runpen_host::Notices::default();
            let folder = SharedFolder::new(&shared, &top.path().join("box"));
            folder.sync(Some(&Masker::default()), Level::Note, &notices);
            notices.take().len()
        };
        let write = |path: &str, text: &str, time| {
            dir.write(path, text.as_bytes(), 0o600).unwrap();
            dir.set_mtime(path, time).unwrap();
        };
        let read =
            |path: &str| dir.read(path, 100).ok().map(|bytes| String::from_utf8(bytes).unwrap());

        for path in [
            "host/mine/a",
            "host/mine/b",
            "host/mine/c",
            "host/other/a",
            "box/mine/d",
            "box/foreign/a",
        ] {
            write(path, "first", 1);
        }
        dir.symlink("box/mine/link", "/etc/passwd".as_ref()).unwrap();
        assert_eq!(sync(), 0);
        assert_eq!(
            [read("box/mine/a"), read("host/mine/d")],
            [Some("first".into()), Some("first".into())]
        );
        assert!(
            ["box/other", "host/foreign", "host/mine/link"]
                .iter()
                .all(|path| dir.meta(path).is_err())
        );

        write("host/mine/a", "the user's", 2);
        write("box/mine/a", "the agent's", 3);
        dir.remove_file("box/mine/b").unwrap();
        dir.remove_file("host/mine/c").unwrap();
        assert_eq!(sync(), 1);
        assert_eq!(read("host/mine/a").as_deref(), Some("the agent's"));
        assert_eq!(read("box.replaced/mine/a.2").as_deref(), Some("the user's"));
        assert_eq!([read("box/mine/b"), read("box/mine/c")], [Some("first".into()), None]);

        write("box/mine/b", "", 4);
        write("box/mine/d", "first, and more", 4);
        assert_eq!(sync(), 1);
        assert_eq!(
            [read("box.replaced/mine/b.1"), read("box.replaced/mine/d.1")],
            [Some("first".into()), None]
        );
    }
}
