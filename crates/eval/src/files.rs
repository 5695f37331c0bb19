//! Takes a copy of the files that a suite names, so that all its trials get the same ones.

use std::io;
use std::path::{Component, Path};

use runpen_checkpoint::{TodaysFiles, is_in_git_dir};
use runpen_files::{Dir, Kind};
use runpen_host::Error;
use runpen_store::Hash;

use crate::suite::FileEntry;

/// Copies what `entries` name into the empty `folder`. An agent can write a suite that is in its project,
/// so a suite can name nothing outside the project and its own folder.
pub fn copy_entries(
    entries: &[FileEntry],
    project: &Path,
    suite_folder: &Path,
    folder: &Path,
) -> Result<TodaysFiles, Error> {
    let mut paths = Vec::new();
    for entry in entries {
        match entry {
            FileEntry::InPlace(path) => {
                let files =
                    runpen_config::todays_files(project, project, std::slice::from_ref(path))?;
                files.put_into(folder, &Default::default())?;
                paths.extend(files.paths);
            }
            FileEntry::Moved { from, to } => {
                let source = suite_folder.join(from).canonicalize().map_err(|error| {
                    Error::not_found(format!("cannot find `{}`", from.display()))
                        .cause(error)
                        .hint("`from` is relative to the suite's folder")
                })?;
                // As for `cp`, a file goes into a folder that is written with a slash.
                let is_into_folder =
                    source.is_file() && to.as_os_str().as_encoded_bytes().ends_with(b"/");
                let to = match from.file_name().filter(|_| is_into_folder) {
                    Some(name) => to.join(name),
                    None => to.clone(),
                };
                let is_plain = to.components().all(|part| matches!(part, Component::Normal(_)));
                let is_allowed =
                    [project, suite_folder].iter().any(|allowed| source.starts_with(allowed));
                let (Some(source_folder), Some(name), Some(to_folder), true) = (
                    source.parent(),
                    source.file_name(),
                    to.parent(),
                    is_plain && is_allowed && !is_in_git_dir(&to),
                ) else {
                    return Err(Error::usage(format!("`{}` cannot go to `{}`", from.display(), to.display()))
                        .hint("`from` must be in the project or beside the suite, and `to` a plain path in the project"));
                };
                let waiting = folder.with_extension("waiting");
                fs_err::create_dir_all(&waiting)?;
                TodaysFiles { source: source_folder.into(), paths: vec![name.into()] }
                    .put_into(&waiting, &Default::default())?;
                // This follows no link that an earlier entry has brought.
                Dir::open(folder)?.make_dir(to_folder)?;
                fs_err::rename(waiting.join(name), folder.join(&to))?;
                paths.push(to);
            }
        }
    }
    Ok(TodaysFiles { source: folder.into(), paths })
}

/// A text that is the same for the same paths and content, on any machine.
pub fn fingerprint(files: &TodaysFiles) -> io::Result<String> {
    let top = Dir::open(&files.source)?;
    let mut pending = files.paths.clone();
    let mut listing = String::new();
    while let Some(path) = pending.pop() {
        let content = match top.meta(&path).map(|meta| (meta.kind, meta.mode & 0o100)) {
            Ok((Kind::File, executable)) => {
                format!("{executable} {}", Hash::of(&top.read(&path, u64::MAX)?))
            }
            Ok((Kind::Symlink, _)) => format!("{:?}", top.link_target(&path)?),
            Ok((Kind::Dir, _)) => {
                // Running the tests on the host changes these caches, and nothing that matters.
                let names =
                    top.dir(&path)?.names()?.into_iter().filter(|name| name != "__pycache__");
                pending.extend(names.map(|name| path.join(name)));
                "a folder".into()
            }
            Ok((Kind::Special, _)) | Err(_) => "nothing".into(),
        };
        listing += &format!("{path:?} {content}\n");
    }
    Ok(Hash::of(listing.as_bytes()).to_string())
}

#[test]
fn a_file_may_come_from_beside_the_suite_and_from_nowhere_else() {
    let top = tempfile::tempdir().unwrap();
    let top = top.path().canonicalize().unwrap();
    let dir = Dir::open(&top).unwrap();
    for path in ["project/a", "suites/hidden.py", "secret"] {
        dir.write(path, path.as_bytes(), 0o644).unwrap();
    }
    dir.symlink("suites/link", "../secret".as_ref()).unwrap();
    let copy = |name: &str, from: &str, to: &str| {
        dir.make_dir(name).unwrap();
        let entries =
            [FileEntry::InPlace("a".into()), FileEntry::Moved { from: from.into(), to: to.into() }];
        copy_entries(&entries, &top.join("project"), &top.join("suites"), &top.join(name))
    };
    let first = copy("first", "hidden.py", "tests/test_a.py").unwrap();
    assert_eq!(dir.read("first/tests/test_a.py", 99).unwrap(), b"suites/hidden.py");
    copy("into", "hidden.py", "tests/").unwrap();
    assert_eq!(dir.read("into/tests/hidden.py", 99).unwrap(), b"suites/hidden.py");
    for (from, to) in [
        ("../secret", "b"),
        ("link", "b"),
        ("hidden.py", "../b"),
        ("hidden.py", "/b"),
        ("hidden.py", ""),
        ("gone", "b"),
    ] {
        assert!(copy("refused", from, to).is_err(), "{from} {to}");
    }

    let again = copy("again", "hidden.py", "tests/test_a.py").unwrap();
    assert_eq!(fingerprint(&first).unwrap(), fingerprint(&again).unwrap());
    dir.write("again/a", b"edited", 0o644).unwrap();
    assert_ne!(fingerprint(&first).unwrap(), fingerprint(&again).unwrap());
}
