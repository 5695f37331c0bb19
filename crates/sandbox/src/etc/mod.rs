//! The `/etc` of a box that has the host's programs: a searched copy of the host's.
//!
//! A mount of the real folder with covers on its secrets would not do, since a cover goes when the host
//! replaces the file beneath it. The copy is kept in runpen's state folder until `/etc` changes.

pub mod rules;

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, Kind, create_private_dir, remove_tree};
use runpen_host::Scratch;

use self::rules::EtcSurvey;
use crate::hash::short_hash;
use crate::plan::{Mount, MountSource};

const ETC: &str = "/etc";

/// What the copy must have at a path for one of the box's other mounts, since it is read-only.
#[derive(Debug)]
enum MountPoint {
    File,
    Folder,
    Link(PathBuf),
}

/// Adds the copy of `survey` to a box's `mounts`, which must be complete. The copies are kept in the
/// folder `copies`. After an error, `mounts` is as it was.
pub fn with_copy_of_etc(
    mounts: &mut Vec<Mount>,
    survey: &EtcSurvey,
    copies: &Path,
    scratch: &Scratch,
) -> io::Result<()> {
    let points = mount_points(mounts);
    let fingerprint = survey.fingerprint();
    let copy =
        copies.join(format!("{fingerprint}-{}", short_hash(format!("{points:?}").as_bytes())));
    // Another run may remove the copy until it is locked.
    if scratch.share_lock_on(&copy).is_err() || !copy.exists() {
        let draft = scratch.folder("etc")?;
        let dir = Dir::open(&draft)?;
        survey.copy_to(&dir)?;
        for (path, point) in &points {
            make_mount_point(&dir, path, point)?;
        }
        dir.set_mode(0o755)?;
        create_private_dir(copies)?;
        scratch.share_lock_on(&draft)?;
        if fs_err::rename(&draft, &copy).is_err() {
            // Another run has made it meanwhile.
            scratch.share_lock_on(&copy)?;
        }
        remove_outdated(copies, &fingerprint, scratch);
    }
    let is_made = |mount: &Mount| {
        let path = mount.at.strip_prefix(ETC);
        matches!(mount.source, MountSource::Symlink(_))
            && path.is_ok_and(|path| points.contains_key(path))
    };
    mounts.retain(|mount| !is_made(mount));
    mounts.push(Mount::new(ETC, MountSource::ReadOnly(copy)));
    Ok(())
}

/// The mounts that lie directly on `/etc`, by their paths below it.
fn mount_points(mounts: &[Mount]) -> BTreeMap<PathBuf, MountPoint> {
    let in_etc: Vec<_> = mounts.iter().filter(|mount| mount.at.starts_with(ETC)).collect();
    let mut points = BTreeMap::new();
    for Mount { at, source } in &in_etc {
        if in_etc.iter().any(|other| at.starts_with(&other.at) && other.at != *at) {
            continue;
        }
        let point = match source {
            MountSource::Symlink(target) => MountPoint::Link(target.clone()),
            MountSource::ReadOnly(from) | MountSource::Writable(from) if !from.is_dir() => {
                MountPoint::File
            }
            MountSource::Hidden | MountSource::Device(_) => MountPoint::File,
            _ => MountPoint::Folder,
        };
        points.insert(at.strip_prefix(ETC).unwrap_or(at).to_owned(), point);
    }
    points
}

/// Nothing can be mounted on a link or through one, so a link that is in the way goes.
fn make_mount_point(copy: &Dir, path: &Path, point: &MountPoint) -> io::Result<()> {
    let is_link = |part: &&Path| copy.meta(part).is_ok_and(|meta| meta.kind == Kind::Symlink);
    let link = path.ancestors().find(is_link);
    match point {
        // The host's own entries lead there already.
        MountPoint::Link(_) if link.is_some() || copy.meta(path).is_ok() => return Ok(()),
        MountPoint::Link(target) => return copy.symlink(path, target.as_os_str()),
        MountPoint::File | MountPoint::Folder => {}
    }
    if let Some(link) = link {
        copy.remove_file(link)?;
    }
    match point {
        MountPoint::Folder => copy.make_dir(path).map(drop),
        _ => copy.write(path, b"", 0o644),
    }
}

/// Removes the copies of earlier states of `/etc` that no box uses.
fn remove_outdated(copies: &Path, fingerprint: &str, scratch: &Scratch) {
    for entry in std::fs::read_dir(copies).into_iter().flatten().flatten() {
        let removed = scratch.path().join("outdated-etc");
        if !entry.file_name().to_string_lossy().starts_with(fingerprint)
            && let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
            && std::fs::rename(entry.path(), &removed).is_ok()
        {
            let _ = remove_tree(&removed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::rules::Withheld;
    use super::*;

    /// A made-up `/etc` and a state folder.
    struct Host(tempfile::TempDir);

    impl Host {
        fn with(files: &[(&str, u32, &str)]) -> Self {
            let host = Self(tempfile::tempdir().unwrap());
            for (path, mode, text) in files {
                host.dir().write(Path::new("etc").join(path), text.as_bytes(), *mode).unwrap();
            }
            host
        }

        fn dir(&self) -> Dir {
            Dir::open(self.0.path()).unwrap()
        }

        fn survey(&self) -> EtcSurvey {
            let etc = self.0.path().join("etc");
            EtcSurvey::of(&etc, &[&etc.join("agent")]).unwrap()
        }

        /// The copy that a box with `mounts` gets, which is in use while the scratch folder lasts.
        fn copy(&self, mut mounts: Vec<Mount>) -> (PathBuf, Scratch) {
            let scratch = Scratch::new(self.0.path()).unwrap();
            let copies = self.0.path().join("copies");
            with_copy_of_etc(&mut mounts, &self.survey(), &copies, &scratch).unwrap();
            let MountSource::ReadOnly(copy) = mounts.pop().unwrap().source else { panic!() };
            (copy, scratch)
        }
    }

    #[test]
    fn etc_is_copied_as_far_as_all_may_read_it_and_it_holds_no_secret() {
        let id = "0123456789abcdef0123456789abcdef\n";
        let host = Host::with(&[
            ("unheard-of.d/flags", 0o644, "fast = yes"),
            ("profile.d/corp.sh", 0o644, "export A=1\nexport CORP_TOKEN=m4deUp7Hq2xN5vLp9Rb4Tz"),
            ("for-root", 0o640, "text"),
            ("closed/open", 0o644, "text"),
            ("app/server.key", 0o644, "text"),
            ("app/licence", 0o644, "m4deUp7Hq2xN5vLp9Rb4Tz\n"),
            ("agent/settings.json", 0o644, "{}"),
            ("passwd", 0o644, "root"),
            ("machine-id", 0o444, id),
        ]);
        host.dir().dir("etc/closed").unwrap().set_mode(0o750).unwrap();
        host.dir().symlink("etc/localtime", "/usr/share/zoneinfo/UTC".as_ref()).unwrap();

        let copy = Dir::open(&host.copy(Vec::new()).0).unwrap();
        let text = |path| String::from_utf8(copy.read(path, 100).unwrap()).unwrap();
        assert_eq!(
            copy.names().unwrap(),
            ["app", "localtime", "machine-id", "profile.d", "unheard-of.d"]
        );
        assert!(copy.dir("app").unwrap().names().unwrap().is_empty());
        assert_eq!(text("unheard-of.d/flags"), "fast = yes");
        let profile = text("profile.d/corp.sh");
        assert!(profile.starts_with("export A=1\n") && !profile.contains("m4deUp"), "{profile}");
        assert!(text("machine-id").len() == id.len() && text("machine-id") != id);
        let expected = [
            ("app/server.key", Withheld::Secret),
            ("closed", Withheld::NotForAllUsers),
            ("for-root", Withheld::NotForAllUsers),
            ("app/licence", Withheld::Secret),
            ("profile.d/corp.sh", Withheld::Redacted),
        ];
        assert_eq!(host.survey().withheld(), expected.map(|(path, why)| (path.into(), why)));
    }

    #[test]
    fn a_copy_lasts_until_etc_changes_and_no_box_uses_it() {
        let host = Host::with(&[("file", 0o644, "one")]);
        let (first, in_use) = host.copy(Vec::new());
        assert_eq!(host.copy(Vec::new()).0, first);
        host.dir().write("etc/file", b"second", 0o644).unwrap();
        let second = host.copy(Vec::new()).0;
        assert!(second != first && first.exists());
        drop(in_use);
        host.dir().write("etc/file", b"second", 0o600).unwrap();
        assert!(!host.copy(Vec::new()).0.join("file").exists());
        assert!(!first.exists() && !second.exists());
    }

    #[test]
    fn the_copy_has_a_place_for_each_other_mount() {
        let host = Host::with(&[("file", 0o644, "")]);
        host.dir().symlink("etc/ssh", "/elsewhere".as_ref()).unwrap();
        let (copy, _) = host.copy(vec![
            Mount::new("/etc/ssh/ssh_config", MountSource::Hidden),
            Mount::new("/etc/folder", MountSource::Scratch),
            Mount::new("/etc/folder/inner", MountSource::Scratch),
            Mount::new("/etc/link", MountSource::Symlink("file".into())),
        ]);
        assert!(copy.join("ssh/ssh_config").is_file() && copy.join("link").is_file());
        assert!(copy.join("folder").is_dir() && !copy.join("folder/inner").exists());
    }
}
