//! Makes runpen's own binary run in any image.
//!
//! A static build runs as it is. Any other gets a copy that names a loader in the run's folder, where
//! the host's own loader and libraries are mounted. The binary is linked to look there first.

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

/// The place in an ELF file that names its loader.
struct LoaderField {
    offset: u64,
    /// The loader's path, padded with zeros.
    bytes: Vec<u8>,
}

impl LoaderField {
    /// Reads a 64-bit little-endian ELF file. `None` if it is a static build.
    fn find(file: &File) -> io::Result<Option<Self>> {
        const PT_INTERP: u64 = 3;
        let number = |at: u64, len: usize| {
            let mut bytes = [0; 8];
            file.read_exact_at(&mut bytes[..len], at).map(|()| u64::from_le_bytes(bytes))
        };
        let first_header = number(0x20, 8)?;
        let header_len = number(0x36, 2)?;
        let header_count = number(0x38, 2)?;
        for header in (0..header_count).map(|index| first_header + index * header_len) {
            if number(header, 4)? == PT_INTERP {
                let offset = number(header + 8, 8)?;
                let mut bytes = vec![0; number(header + 32, 2)? as usize];
                file.read_exact_at(&mut bytes, offset)?;
                return Ok(Some(Self { offset, bytes }));
            }
        }
        Ok(None)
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

/// The path of a copy of `binary` that names [`LOADER`]. Making one removes the copies of other builds.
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
