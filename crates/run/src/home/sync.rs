//! Keeps a project's conversations and memory in step between the box's folder and the plain agent's.
//!
//! Only regular files cross, so the box cannot plant a link for the plain agent to follow. Nothing
//! is deleted on the host, and where both sides changed a file, both versions are kept.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use runpen_agents::Shared;
use runpen_files::{Dir, Kind, OsText, create_private_dir, replace_file};
use runpen_secrets::Masker;

const MAX_FILE_LEN: u64 = 1 << 30;
const MAX_DEPTH: usize = 16;
const HOST: usize = 0;
const BOX: usize = 1;

/// A file's size and modification time on the host, and in the box.
type Stamps = [Option<(u64, i64)>; 2];

pub fn sync(
    shared: &Shared,
    own: &Path,
    keys: &Masker,
    notices: &mut Vec<String>,
) -> io::Result<()> {
    let turn = File::create(own.with_added_extension("lock"))?;
    turn.lock()?;
    let ledger_file = own.with_added_extension("synced");
    let stored = std::fs::read(&ledger_file).unwrap_or_default();
    let before: BTreeMap<OsText, Stamps> = postcard::from_bytes(&stored).unwrap_or_default();

    let own = Dir::open(own)?;
    let mut now: BTreeMap<OsText, Stamps> = BTreeMap::new();
    list(&own, shared, BOX, &mut now);
    if !now.is_empty() {
        create_private_dir(&shared.folder)?;
    }
    let Ok(host) = Dir::open(&shared.folder) else { return Ok(()) };
    list(&host, shared, HOST, &mut now);

    let sides = Sides { dirs: [host, own], keys };
    for (path, stamps) in &mut now {
        let was = before.get(path).copied().unwrap_or_default();
        match sides.reconcile(path.path(), was, *stamps) {
            Ok((after, None)) => *stamps = after,
            Ok((after, Some(aside))) => {
                *stamps = after;
                let aside = shared.folder.join(aside);
                notices.push(format!(
                    "the box and the plain agent both changed a file; the older version is `{}`",
                    aside.display()
                ));
            }
            Err(error) => {
                *stamps = was;
                notices.push(format!(
                    "`{}` was not shared with the plain agent: {error}",
                    path.lossy()
                ));
            }
        }
    }
    if now != before {
        replace_file(&ledger_file, &postcard::to_stdvec(&now).map_err(io::Error::other)?)?;
    }
    Ok(())
}

fn list(dir: &Dir, shared: &Shared, side: usize, found: &mut BTreeMap<OsText, Stamps>) {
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
}

impl Sides<'_> {
    /// Gives the stamps afterwards, and the name of a version that had to be set aside.
    fn reconcile(
        &self,
        path: &Path,
        was: Stamps,
        now: Stamps,
    ) -> io::Result<(Stamps, Option<PathBuf>)> {
        let is_new = |side: usize| now[side].is_some() && now[side] != was[side];
        let mut aside = None;
        let from = match (is_new(HOST), is_new(BOX)) {
            (true, false) => HOST,
            (false, true) => BOX,
            (false, false) if now[HOST].is_none() => {
                // The user has deleted it.
                self.dirs[BOX].remove_file(path)?;
                return Ok(([None, None], None));
            }
            (false, false) => return Ok((now, None)),
            (true, true) => {
                let versions = [
                    self.dirs[HOST].read(path, MAX_FILE_LEN)?,
                    self.dirs[BOX].read(path, MAX_FILE_LEN)?,
                ];
                let host = self.keys.mask(&versions[HOST]);
                let mtime = |side: usize| now[side].unwrap_or_default().1;
                if host.starts_with(&versions[BOX]) {
                    HOST
                } else if versions[BOX].starts_with(&host) {
                    BOX
                } else {
                    let (newer, older) =
                        if mtime(BOX) > mtime(HOST) { (BOX, HOST) } else { (HOST, BOX) };
                    let name =
                        aside.insert(path.with_added_extension(format!("older-{}", mtime(older))));
                    self.dirs[HOST].write(name, &versions[older], 0o600)?;
                    newer
                }
            }
        };
        let (to, mtime_ns) = (1 - from, now[from].unwrap_or_default().1);
        let bytes = self.dirs[from].read(path, MAX_FILE_LEN)?;
        self.dirs[to].write(path, &self.keys.mask(&bytes), 0o600)?;
        // "The latest conversation" goes by this.
        self.dirs[to].set_mtime(path, mtime_ns)?;
        let mut after = now;
        after[to] = self.dirs[to].meta(path).map(|meta| Some((meta.size, meta.mtime_ns)))?;
        Ok((after, aside))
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
        let shared = Shared { folder: top.path().join("host"), entries: vec!["mine".into()] };
        let sync = || {
            let mut notices = Vec::new();
            super::sync(&shared, &top.path().join("box"), &Masker::default(), &mut notices)
                .unwrap();
            notices.len()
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
        assert_eq!(read("host/mine/a.older-2").as_deref(), Some("the user's"));
        assert_eq!([read("host/mine/b"), read("box/mine/c")], [Some("first".into()), None]);
    }
}
