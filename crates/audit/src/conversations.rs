//! Keeps a project's conversations and memory in step between the box's folder and the plain agent's.
//!
//! Only regular files cross, so the box cannot plant a link for the plain agent to follow. Nothing
//! is deleted on the host, and a version that the box replaces is set aside first.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use runpen_agents::SharedEntries;
use runpen_files::{Dir, Kind, OsText, create_private_dir, replace_file};
use runpen_host::{Level, Reporter};
use runpen_secrets::Masker;
use serde::{Deserialize, Serialize};

const MAX_FILE_LEN: u64 = 1 << 30;
const MAX_DEPTH: usize = 16;
const HOST: usize = 0;
const BOX: usize = 1;

/// A file's size and modification time on the host, and in the box.
type Stamps = [Option<(u64, i64)>; 2];

/// A persistent folder of the box's home, and the folder of the user's that it is kept in step with.
#[derive(Clone, Serialize, Deserialize)]
pub struct SharedFolder {
    on_host: OsText,
    for_box: OsText,
    /// The names in the folder that are shared. One that ends in `*` is a prefix.
    entries: Vec<String>,
}

impl SharedFolder {
    pub fn new(shared: &SharedEntries, for_box: &Path) -> Self {
        Self {
            on_host: (&shared.folder).into(),
            for_box: for_box.into(),
            entries: shared.entries.clone(),
        }
    }

    /// Carries each side's changes to the other. `keys` masks what goes to the box. Without it only
    /// the box's changes are carried, and the rest waits for the next run.
    pub fn sync(&self, keys: Option<&Masker>, level: Level, reporter: &dyn Reporter) {
        if let Err(error) = sync(self, keys, level, reporter) {
            let folder = self.on_host.path().display();
            reporter
                .report(level, &format!("conversations were not shared with `{folder}`: {error}"));
        }
    }
}

fn sync(
    shared: &SharedFolder,
    keys: Option<&Masker>,
    level: Level,
    reporter: &dyn Reporter,
) -> io::Result<()> {
    let own = shared.for_box.path();
    let turn = File::create(own.with_added_extension("lock"))?;
    turn.lock()?;
    let ledger_file = own.with_added_extension("synced");
    let stored = std::fs::read(&ledger_file).unwrap_or_default();
    let before: BTreeMap<OsText, Stamps> = postcard::from_bytes(&stored).unwrap_or_default();

    let aside = own.with_added_extension("replaced");
    let own = Dir::open(own)?;
    let mut now: BTreeMap<OsText, Stamps> = BTreeMap::new();
    list(&own, shared, BOX, &mut now);
    if !now.is_empty() {
        create_private_dir(shared.on_host.path())?;
    }
    let Ok(host) = Dir::open(shared.on_host.path()) else { return Ok(()) };
    list(&host, shared, HOST, &mut now);

    let no_keys = Masker::default();
    let sides = Sides { dirs: [host, own], keys: keys.unwrap_or(&no_keys), aside };
    for (path, stamps) in &mut now {
        let was = before.get(path).copied().unwrap_or_default();
        let is_only_changed_in_box = stamps[HOST] == was[HOST] && stamps[BOX].is_some();
        if keys.is_none() && !is_only_changed_in_box {
            *stamps = was;
            continue;
        }
        match sides.reconcile(path.path(), was, *stamps) {
            Ok((after, replaced_version)) => {
                *stamps = after;
                if let Some(kept) = replaced_version {
                    let file = shared.on_host.path().join(path.path());
                    let message = format!(
                        "`{}` was replaced; the version before is `{}`",
                        file.display(),
                        kept.display()
                    );
                    reporter.report(level, &message);
                }
            }
            Err(error) => {
                *stamps = was;
                let message =
                    format!("`{}` was not shared with the plain agent: {error}", path.lossy());
                reporter.report(level, &message);
            }
        }
    }
    if now != before {
        replace_file(&ledger_file, &postcard::to_stdvec(&now).map_err(io::Error::other)?)?;
    }
    Ok(())
}

fn list(dir: &Dir, shared: &SharedFolder, side: usize, found: &mut BTreeMap<OsText, Stamps>) {
    let is_shared = |name: &str| {
        shared.entries.iter().any(|entry| {
            entry.strip_suffix('*').map_or(name == entry, |prefix| name.starts_with(prefix))
        })
    };
    let names = dir
        .names()
        .unwrap_or_default()
        .into_iter()
        .filter(|name| is_shared(&name.to_string_lossy()));
    let mut pending: Vec<PathBuf> = names.map(PathBuf::from).collect();
    while let Some(path) = pending.pop() {
        match dir.meta(&path) {
            Ok(meta) if meta.kind == Kind::File => {
                found.entry(path.into()).or_default()[side] = Some((meta.size, meta.mtime_ns))
            }
            Ok(meta) if meta.kind == Kind::Dir && path.iter().count() < MAX_DEPTH => {
                pending.extend(
                    dir.dir(&path)
                        .and_then(|dir| dir.names())
                        .unwrap_or_default()
                        .iter()
                        .map(|name| path.join(name)),
                );
            }
            _ => {}
        }
    }
}

struct Sides<'a> {
    dirs: [Dir; 2],
    keys: &'a Masker,
    /// Where versions that are replaced go.
    aside: PathBuf,
}

impl Sides<'_> {
    /// Gives the stamps afterwards, and where a version is that the user would miss.
    fn reconcile(
        &self,
        path: &Path,
        was: Stamps,
        now: Stamps,
    ) -> io::Result<(Stamps, Option<PathBuf>)> {
        let is_new = |side: usize| now[side] != was[side];
        let mtime = |side: usize| now[side].unwrap_or_default().1;
        let mut from = match now {
            [None, _] if !is_new(BOX) => {
                // The user has deleted it.
                self.dirs[BOX].remove_file(path)?;
                return Ok(([None, None], None));
            }
            [None, _] => BOX,
            [_, None] => HOST,
            _ if is_new(HOST) && is_new(BOX) => {
                if mtime(BOX) > mtime(HOST) {
                    BOX
                } else {
                    HOST
                }
            }
            _ if is_new(BOX) => BOX,
            _ if is_new(HOST) => HOST,
            _ => return Ok((now, None)),
        };
        let read = |side: usize| {
            now[side]
                .map(|_| self.dirs[side].read(path, MAX_FILE_LEN))
                .transpose()
                .map(Option::unwrap_or_default)
        };
        let versions = [self.keys.mask(&read(HOST)?).into_owned(), read(BOX)?];
        let is_conflict = is_new(HOST) && is_new(BOX);
        if is_conflict && now[1 - from].is_some() && versions[1 - from].starts_with(&versions[from])
        {
            from = 1 - from;
        }
        let to = 1 - from;
        let mut missed = None;
        // A conversation only grows, so most changes replace nothing.
        if (to == HOST || is_conflict) && !versions[from].starts_with(&versions[to]) {
            let name = path.with_added_extension(mtime(to).to_string());
            create_private_dir(&self.aside)?;
            Dir::open(&self.aside)?.write(&name, &versions[to], 0o600)?;
            missed = (is_conflict || versions[from].len() < versions[to].len() / 2)
                .then(|| self.aside.join(name));
        }
        self.dirs[to].write(path, &versions[from], 0o600)?;
        // "The latest conversation" goes by this.
        self.dirs[to].set_mtime(path, mtime(from))?;
        let mut after = now;
        after[to] = self.dirs[to].meta(path).map(|meta| Some((meta.size, meta.mtime_ns)))?;
        Ok((after, missed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
