//! Makes runpen's own binary run in any image.
//!
//! A static build runs as it is. Any other gets a copy that names a loader and a library search path
//! in the run's folder, where the host's own loader and libraries are mounted.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use runpen_files::{Dir, create_private_dir};

use crate::plan::{Mount, MountSource};

/// This path must be no longer than the usual loader's, which it overwrites.
const LOADER: &str = "/run/runpen/ld.so";
const LIBRARIES: &str = "/run/runpen/lib";

// From the ELF specification.
const PT_DYNAMIC: u64 = 2;
const PT_INTERP: u64 = 3;
const DT_SONAME: u64 = 14;
const DT_RPATH: u64 = 15;
const DYNAMIC_ENTRY_LEN: usize = 16;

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
    let loader = loader_field.path().canonicalize()?;
    let libraries = library_mounts(&loader)?;
    let mut mounts = vec![
        Mount::new(at, MountSource::ReadOnly(copy)),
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

/// The path of a copy of `binary` that names [`LOADER`] and [`LIBRARIES`]. Making one removes the copies of other builds.
fn patched_copy(
    mut binary: File,
    loader_field: &LoaderField,
    folder: &Path,
) -> io::Result<PathBuf> {
    let meta = binary.metadata()?;
    let copy =
        folder.join(format!("helper-{}-{}-{}", meta.size(), meta.mtime(), meta.mtime_nsec()));
    if copy.exists() {
        return Ok(copy);
    }
    create_private_dir(folder)?;
    let draft_name = format!("draft-{}", std::process::id());
    let _ = std::fs::remove_file(folder.join(&draft_name));
    let mut draft = Dir::open(folder)?.create(&draft_name, 0o755)?;
    io::copy(&mut binary, &mut draft)?;
    let mut padded_loader = LOADER.as_bytes().to_vec();
    padded_loader.resize(loader_field.bytes.len(), 0);
    draft.write_all_at(&padded_loader, loader_field.offset)?;
    draft.write_all_at(&DT_RPATH.to_le_bytes(), find_name_entry(&binary)?)?;
    drop(draft);
    std::fs::rename(folder.join(draft_name), &copy)?;

    for path in std::fs::read_dir(folder)?.flatten().map(|entry| entry.path()) {
        if path != copy && path.to_string_lossy().contains("/helper-") {
            let _ = std::fs::remove_file(path);
        }
    }
    Ok(copy)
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
