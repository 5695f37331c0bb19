//! Finds the files of a host's cache that hold a login, and gives the box's version of each.

use std::path::{Path, PathBuf};

use runpen_files::{Dir, Kind, OsText, create_private_dir, replace_file};
use runpen_sandbox::{Searched, has_secret_name, overwrite_credentials, search_for_secrets};
use runpen_store::Hash;
use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

use super::pattern::matches;
use super::table::HostCache;

/// The folder in runpen's state with what is known of the host's caches.
pub const KNOWN: &str = "host-caches";
const MAX_FILE_LEN: u64 = 64 << 20;

/// The result of the last search of one cache, so that the next reads only what is newer.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct LastSearch {
    stamp: String,
    /// The newest change of any file that was read.
    newest_ns: i64,
    found: Vec<OsText>,
}

/// Text that changes whenever the tool has added to the cache. It is empty if there is no telling.
pub fn stamp(cache: &HostCache, path: &Path) -> String {
    let time_of = |name: &&str| path.join(name).metadata().and_then(|meta| meta.modified()).ok();
    cache.stamps.iter().filter_map(time_of).map(|time| format!("{time:?}")).collect()
}

/// The files of the cache at `path` that hold a login, by their paths in it.
pub fn files_with_logins(state: &Path, cache: &HostCache, path: &Path) -> Vec<PathBuf> {
    let Ok(top) = Dir::open(path) else { return Vec::new() };
    let key = format!("{path:?} {:?} {:?}", runpen_store::folder_id(path), cache.searched);
    let record = state.join(KNOWN).join(format!("search-{}", Hash::of(key.as_bytes()).short()));
    let last = std::fs::read(&record).ok().and_then(|json| serde_json::from_slice(&json).ok());
    let last: LastSearch = last.unwrap_or_default();
    let mut now =
        LastSearch { stamp: stamp(cache, path), newest_ns: last.newest_ns, found: Vec::new() };
    let was_found =
        std::collections::HashSet::<&Path>::from_iter(last.found.iter().map(OsText::path));

    let mut patterns = vec!["*", ".*"];
    if now.stamp.is_empty() || now.stamp != last.stamp {
        patterns.extend(cache.searched);
    } else {
        now.found.extend(last.found.iter().filter(|file| !is_at_top(file.path())).cloned());
    }
    for (file, kind) in matches(&top, &patterns, usize::MAX).unwrap_or_default() {
        let Some(meta) = top.meta(&file).ok().filter(|_| kind == Kind::File) else { continue };
        now.newest_ns = now.newest_ns.max(meta.ctime_ns);
        let is_known = meta.ctime_ns < last.newest_ns && !was_found.contains(&*file);
        if !is_known && version_for_box(&top, &file).is_some() {
            now.found.push(file.into());
        }
    }
    if now != last {
        // If this fails, the next search only takes longer.
        let json = serde_json::to_vec(&now).unwrap_or_default();
        let _ = create_private_dir(&state.join(KNOWN)).and_then(|()| replace_file(&record, &json));
    }
    now.found.into_iter().map(|file| file.0.into()).collect()
}

fn is_at_top(file: &Path) -> bool {
    file.iter().count() == 1
}

/// What the box gets in place of `file`, or `None` if that holds no secret.
pub fn version_for_box(top: &Dir, file: &Path) -> Option<Vec<u8>> {
    let mut bytes = top.read(file, MAX_FILE_LEN).ok()?;
    let had_login = overwrite_credentials(&mut bytes);
    // One is a package, and the other has a public signature that looks like a key.
    let is_plain = file.extension().is_some_and(|ending| ending == "zip" || ending == "TAG");
    let may_set_variables =
        file.file_name().is_some_and(|name| name.to_string_lossy().contains("activate"));
    if is_at_top(file) && !is_plain || may_set_variables {
        match search_for_secrets(&bytes) {
            _ if has_secret_name(file.as_os_str()) => return Some(Vec::new()),
            Searched::Secret => return Some(Vec::new()),
            Searched::Redacted(redacted) => return Some(redacted),
            Searched::Clean => {}
        }
    }
    had_login.then(|| with_new_checksums(bytes))
}

/// In npm's index each line starts with a checksum of its rest, and npm passes over one that is wrong.
fn with_new_checksums(mut bytes: Vec<u8>) -> Vec<u8> {
    for line in bytes.split_mut(|byte| *byte == b'\n') {
        if let Some((checksum, [b'\t', entry @ ..])) = line.split_at_mut_checked(40)
            && entry.starts_with(b"{\"key\":")
        {
            let hex: String =
                Sha1::digest(entry).iter().map(|byte| format!("{byte:02x}")).collect();
            checksum.copy_from_slice(hex.as_bytes());
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::super::table::by_name;
    use super::*;

    #[test]
    fn a_login_is_found_also_in_a_file_that_comes_later() {
        let folder = tempfile::tempdir().unwrap();
        let (state, path) = (folder.path().join("state"), folder.path().join("cache"));
        let top = Dir::open(folder.path()).unwrap().make_dir("cache").unwrap();
        let write = |file: &str, text: &str| top.write(file, text.as_bytes(), 0o644).unwrap();
        let search = || {
            let mut found = files_with_logins(&state, by_name("pre-commit").unwrap(), &path);
            found.sort();
            Vec::from_iter(found.iter().map(|file| file.display().to_string()))
        };
        write("repo1/.git/config", "url = https://git.example/a");
        write("db.db", "\0https://me:hunter2@git.example/b\0");
        assert_eq!(search(), ["db.db"]);
        write("repo2/.git/config", "url = https://me:hunter2@git.example/b");
        write("token", "word");
        assert_eq!(search(), ["db.db", "repo2/.git/config", "token"]);
        assert_eq!(search(), ["db.db", "repo2/.git/config", "token"]);
        let for_box = |file: &str| version_for_box(&top, file.as_ref()).unwrap();
        assert_eq!(for_box("db.db"), b"\0https://me:xxxxxxx@git.example/b\0");
        assert_eq!(for_box("token"), b"");
    }
}
