//! Makes runpen's own binary run in any image.
//!
//! A static build runs as it is. Any other gets a copy that names a loader and a library search path
//! in the run's folder, where the host's own loader and libraries are mounted.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use runpen_files::{Dir, lock_folder};

use crate::plan::{Mount, MountSource};

/// This path must be no longer than the usual loader's, which it overwrites.
const LOADER: &str = "/run/runpen/ld.so";
const LIBRARIES: &str = "/run/runpen/lib";
/// The name of the binary's copy while it is written.
const DRAFT: &str = "draft";
const COPY_PREFIX: &str = "helper-";

/// Keeps this process's copies until it exits, since a run may start another container at its very end.
static OWN_COPY_LOCKS: Mutex<BTreeMap<PathBuf, File>> = Mutex::new(BTreeMap::new());

// From the ELF specification.
const PT_DYNAMIC: u64 = 2;
const PT_INTERP: u64 = 3;
const DT_SONAME: u64 = 14;
const DT_RPATH: u64 = 15;
const DYNAMIC_ENTRY_LEN: usize = 16;

/// A patched copy of the binary. No other build of runpen removes it while the `lock` lasts.
struct CopyInUse {
    path: PathBuf,
    lock: File,
}

/// The place in an ELF file that names its loader.
struct LoaderField {
    offset: u64,
    /// The loader's path, padded with zeros.
    bytes: Vec<u8>,
}

/// A part of an ELF file that a program header describes.
struct Segment {
    offset: u64,
    len: u64,
}

/// The little-endian number of `len` bytes at the offset `at`.
fn number_at(file: &File, at: u64, len: usize) -> io::Result<u64> {
    let mut bytes = [0; 8];
    file.read_exact_at(&mut bytes[..len], at).map(|()| u64::from_le_bytes(bytes))
}

/// The first segment of this `kind` in a 64-bit little-endian ELF file.
fn find_segment(file: &File, kind: u64) -> io::Result<Option<Segment>> {
    let first_header = number_at(file, 0x20, 8)?;
    let header_len = number_at(file, 0x36, 2)?;
    let header_count = number_at(file, 0x38, 2)?;
    for header in (0..header_count).map(|index| first_header + index * header_len) {
        if number_at(file, header, 4)? == kind {
            let offset = number_at(file, header + 8, 8)?;
            return Ok(Some(Segment { offset, len: number_at(file, header + 32, 8)? }));
        }
    }
    Ok(None)
}

/// The offset of the dynamic entry that has the binary's own name. The build makes that name [`LIBRARIES`].
fn find_name_entry(file: &File) -> io::Result<u64> {
    if let Some(Segment { offset, len }) = find_segment(file, PT_DYNAMIC)? {
        for entry in (offset..offset + len).step_by(DYNAMIC_ENTRY_LEN) {
            if number_at(file, entry, 8)? == DT_SONAME {
                return Ok(entry);
            }
        }
    }
    Err(io::Error::other("this build of runpen cannot run in a container; use a static build"))
}

impl LoaderField {
    /// `None` if the file is a static build.
    fn find(file: &File) -> io::Result<Option<Self>> {
        let Some(Segment { offset, len }) = find_segment(file, PT_INTERP)? else { return Ok(None) };
        let mut bytes = vec![0; len as usize];
        file.read_exact_at(&mut bytes, offset)?;
        Ok(Some(Self { offset, bytes }))
    }

    fn path(&self) -> PathBuf {
        String::from_utf8_lossy(&self.bytes).trim_end_matches('\0').into()
    }
}

/// The mounts that put `binary`, which must be this process's, at `at`. `folder` keeps the copy.
pub fn mounts(binary: &Path, at: &Path, folder: &Path) -> io::Result<Vec<Mount>> {
    if cfg!(not(target_os = "linux")) {
        return Ok(vec![Mount::new(at, MountSource::ReadOnly(linux_build_beside(binary)?))]);
    }
    let file = File::open(binary)?;
    let Some(loader_field) = LoaderField::find(&file)? else {
        return Ok(vec![Mount::new(at, MountSource::ReadOnly(binary.into()))]);
    };
    let copy = patched_copy(file, &loader_field, folder)?;
    OWN_COPY_LOCKS.lock().insert(copy.path.clone(), copy.lock);
    let loader = loader_field.path().canonicalize()?;
    let libraries = library_mounts(&loader)?;
    let mut mounts = vec![
        Mount::new(at, MountSource::ReadOnly(copy.path)),
        Mount::new(LOADER, MountSource::ReadOnly(loader)),
    ];
    mounts.extend(libraries);
    Ok(mounts)
}

fn linux_build_beside(binary: &Path) -> io::Result<PathBuf> {
    let build = binary.with_file_name("runpen-linux");
    if !build.exists() {
        return Err(io::Error::other(format!(
            "a container needs a static Linux build of this runpen, for the engine's processor; put it at `{}`",
            build.display()
        )));
    }
    Ok(build)
}

/// A copy of `binary` that names [`LOADER`] and [`LIBRARIES`]. Making one removes the unused copies of other builds.
fn patched_copy(
    mut binary: File,
    loader_field: &LoaderField,
    folder: &Path,
) -> io::Result<CopyInUse> {
    let meta = binary.metadata()?;
    let path =
        folder.join(format!("{COPY_PREFIX}{}-{}-{}", meta.size(), meta.mtime(), meta.mtime_nsec()));
    // The copy is made only once: an engine cannot mount a file that another run replaces meanwhile.
    let _turn = lock_folder(folder)?;
    if !path.exists() {
        remove_unused_copies(folder)?;
        let _ = std::fs::remove_file(folder.join(DRAFT));
        let mut draft = Dir::open(folder)?.create(DRAFT, 0o755)?;
        io::copy(&mut binary, &mut draft)?;
        let mut padded_loader = LOADER.as_bytes().to_vec();
        padded_loader.resize(loader_field.bytes.len(), 0);
        draft.write_all_at(&padded_loader, loader_field.offset)?;
        draft.write_all_at(&DT_RPATH.to_le_bytes(), find_name_entry(&binary)?)?;
        drop(draft);
        std::fs::rename(folder.join(DRAFT), &path)?;
    }
    let lock = File::open(&path)?;
    lock.lock_shared()?;
    Ok(CopyInUse { path, lock })
}

fn remove_unused_copies(folder: &Path) -> io::Result<()> {
    for entry in std::fs::read_dir(folder)?.flatten() {
        if entry.file_name().to_string_lossy().starts_with(COPY_PREFIX)
            && File::open(entry.path()).is_ok_and(|copy| copy.try_lock().is_ok())
        {
            let _ = std::fs::remove_file(entry.path());
        }
    }
    Ok(())
}

/// A mount in [`LIBRARIES`] for each shared library that this process has loaded.
fn library_mounts(loader: &Path) -> io::Result<Vec<Mount>> {
    let maps = std::fs::read_to_string("/proc/self/maps")?;
    let loaded: BTreeSet<&Path> =
        maps.lines().filter_map(|line| Some(Path::new(&line[line.find('/')?..]))).collect();
    let libraries = loaded.into_iter().filter(|file| *file != loader && file.exists());
    let mounts = libraries.filter_map(|library| {
        let at = Path::new(LIBRARIES).join(soname(library)?);
        Some(Mount::new(at, MountSource::ReadOnly(library.into())))
    });
    Ok(mounts.collect())
}

/// The name that the loader looks for: `libgcc_s.so.1`, though the file is `libgcc_s-14.so.1.2`.
fn soname(library: &Path) -> Option<String> {
    let (name, version) = library.file_name()?.to_str()?.split_once(".so.")?;
    Some(format!("{}.so.{}", name.split('-').next()?, version.split('.').next()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Copies a made-up build of `len` bytes: an ELF file with only a loader's path and its own name.
    fn copy_of_build(top: &Path, len: usize) -> CopyInUse {
        let mut bytes = vec![0; len];
        let headers = [(0x20, 0x40), (0x36, 0x38), (0x38, 2)];
        let loader = [(0x40, PT_INTERP as u8), (0x48, 0xc0), (0x60, 0x20)];
        let name = [(0x78, PT_DYNAMIC as u8), (0x80, 0xe0), (0x98, 0x10), (0xe0, DT_SONAME as u8)];
        for (at, byte) in [&headers[..], &loader, &name].concat() {
            bytes[at] = byte;
        }
        let build = top.join(len.to_string());
        if !build.exists() {
            std::fs::write(&build, bytes).unwrap();
        }
        let file = File::open(build).unwrap();
        let loader_field = LoaderField::find(&file).unwrap().unwrap();
        patched_copy(file, &loader_field, &top.join("copies")).unwrap()
    }

    #[test]
    fn runs_that_start_together_get_the_same_file() {
        const LEN: usize = 8 << 20;
        let top = tempfile::tempdir().unwrap();
        std::fs::remove_file(copy_of_build(top.path(), LEN).path).unwrap();
        let copies = std::thread::scope(|scope| {
            let starts = [(); 4].map(|()| scope.spawn(|| copy_of_build(top.path(), LEN)));
            starts.map(|start| start.join().unwrap())
        });
        for copy in copies {
            assert_eq!(copy.lock.metadata().unwrap().ino(), copy.path.metadata().unwrap().ino());
        }
    }

    #[test]
    fn another_builds_copy_goes_only_when_no_run_uses_it() {
        let top = tempfile::tempdir().unwrap();
        let in_use = copy_of_build(top.path(), 300);
        let unused = copy_of_build(top.path(), 301).path;
        copy_of_build(top.path(), 302);
        assert!(in_use.path.exists() && !unused.exists());
    }
}
