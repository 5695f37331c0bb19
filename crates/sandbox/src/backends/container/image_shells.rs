//! Keeps a copy of an image's shells on the host, since no engine can mount an image's own file at
//! a second path.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use runpen_files::{Dir, lock_folder, replace_file};
use runpen_guest::can_be_covered;

use crate::system_shells::SystemShell;

/// The file with the shells' paths in the image. It is written last.
const LIST: &str = "list.json";

/// The shells of the image whose copies are in `folder`. The first call makes the copies from what
/// `ask_helper` gives, which is the image's word and so is not trusted.
pub fn copies_in(
    folder: &Path,
    ask_helper: impl FnOnce() -> io::Result<String>,
) -> io::Result<Vec<SystemShell>> {
    // The copies are made only once: an engine cannot mount a file that another run replaces meanwhile.
    let _turn = lock_folder(folder)?;
    if !folder.join(LIST).exists() {
        let mut contents: BTreeMap<PathBuf, String> = serde_json::from_str(&ask_helper()?)?;
        contents.retain(|at, _| can_be_covered(at));
        for (at, content) in &contents {
            let bytes = BASE64_STANDARD.decode(content).map_err(io::Error::other)?;
            Dir::open(folder)?.write(at.file_name().unwrap_or_default(), &bytes, 0o755)?;
        }
        replace_file(&folder.join(LIST), &serde_json::to_vec(&Vec::from_iter(contents.keys()))?)?;
    }
    let paths: Vec<PathBuf> = serde_json::from_slice(&std::fs::read(folder.join(LIST))?)?;
    let copy = |at: PathBuf| Some(SystemShell { on_host: folder.join(at.file_name()?), at });
    Ok(paths.into_iter().filter_map(copy).filter(|shell| shell.on_host.is_file()).collect())
}

#[test]
fn only_shells_are_copied_and_the_image_is_asked_once() {
    let folder = tempfile::tempdir().unwrap();
    let answer = r#"{"/usr/bin/dash": "aGk=", "/etc/sh": "aGk=", "/bin/..": "aGk="}"#;
    for answer in [answer, "not asked again"] {
        let shells = copies_in(folder.path(), || Ok(answer.into())).unwrap();
        assert_eq!(
            Vec::from_iter(shells.iter().map(|shell| &shell.at)),
            [Path::new("/usr/bin/dash")]
        );
        assert_eq!(std::fs::read(&shells[0].on_host).unwrap(), b"hi");
    }
}

#[test]
fn runs_that_start_together_make_the_copies_once() {
    let folder = tempfile::tempdir().unwrap();
    let askers = std::sync::atomic::AtomicUsize::new(0);
    let ask = || {
        askers.fetch_add(1, std::sync::atomic::Ordering::SeqCst);
        // Lets the other threads come this far, if nothing holds them back.
        std::thread::sleep(std::time::Duration::from_millis(50));
        Ok(r#"{"/usr/bin/dash": "aGk="}"#.into())
    };
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(copies_in(folder.path(), ask).unwrap().len(), 1));
        }
    });
    assert_eq!(askers.into_inner(), 1);
}
