//! Makes runpen's own binary run in any image.
//!
//! A static build does as it is. Any other gets a copy that names a loader in the run's folder, where
//! the host's own loader and libraries are mounted. The binary is linked to look there first.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use runpen_files::{Dir, create_private_dir};

use crate::{Mount, MountSource};

/// No longer than the usual loader's path, whose place it takes.
const LOADER: &str = "/run/runpen/ld.so";
const LIBRARIES: &str = "/run/runpen/lib";

/// Where a 64-bit little-endian ELF file names its loader, and that name with its room.
fn loader_in(file: &std::fs::File) -> io::Result<Option<(u64, Vec<u8>)>> {
    const INTERPRETER: u64 = 3;
    let number = |at: u64, len: usize| {
        let mut bytes = [0; 8];
        file.read_exact_at(&mut bytes[..len], at).map(|()| u64::from_le_bytes(bytes))
    };
    let (table, entry_len, count) = (number(0x20, 8)?, number(0x36, 2)?, number(0x38, 2)?);
    for entry in (0..count).map(|index| table + index * entry_len) {
        if number(entry, 4)? == INTERPRETER {
            let (at, mut name) = (number(entry + 8, 8)?, vec![0; number(entry + 32, 2)? as usize]);
            return file.read_exact_at(&mut name, at).map(|()| Some((at, name)));
        }
    }
    Ok(None)
}

/// The mounts that put `binary`, which must be this process's, at `at`. `folder` keeps the copy.
pub fn mounts(binary: &Path, at: &Path, folder: &Path) -> io::Result<Vec<Mount>> {
    if cfg!(not(target_os = "linux")) {
        let beside = binary.with_file_name("runpen-linux");
        let missing = format!(
            "a container needs a static Linux build of this runpen, for the engine's processor; put it at `{}`",
            beside.display()
        );
        return beside
            .exists()
            .then(|| vec![Mount::new(at, MountSource::ReadOnly(beside))])
            .ok_or_else(|| io::Error::other(missing));
    }
    let mut file = std::fs::File::open(binary)?;
    let Some((place, name)) = loader_in(&file)? else {
        return Ok(vec![Mount::new(at, MountSource::ReadOnly(binary.into()))]);
    };
    let meta = file.metadata()?;
    let copy =
        folder.join(format!("helper-{}-{}-{}", meta.size(), meta.mtime(), meta.mtime_nsec()));
    if !copy.exists() {
        create_private_dir(folder)?;
        let draft = format!("draft-{}", std::process::id());
        let _ = std::fs::remove_file(folder.join(&draft));
        let mut new = Dir::open(folder)?.create(&draft, 0o755)?;
        io::copy(&mut file, &mut new)?;
        let mut own = LOADER.as_bytes().to_vec();
        own.resize(name.len(), 0);
        new.write_all_at(&own, place)?;
        drop(new);
        std::fs::rename(folder.join(draft), &copy)?;
        let older = std::fs::read_dir(folder)?.flatten().map(|it| it.path());
        older
            .filter(|it| *it != copy && it.to_string_lossy().contains("/helper-"))
            .for_each(|it| drop(std::fs::remove_file(it)));
    }
    let loader =
        PathBuf::from(String::from_utf8_lossy(&name).trim_end_matches('\0')).canonicalize()?;
    let maps = std::fs::read_to_string("/proc/self/maps")?;
    let loaded: BTreeSet<&Path> =
        maps.lines().filter_map(|line| Some(Path::new(&line[line.find('/')?..]))).collect();
    let libraries =
        loaded.into_iter().filter(|it| *it != loader && it.exists()).filter_map(|library| {
            // It is looked for as `libgcc_s.so.1`, though its file may be `libgcc_s-14.so.1.2`.
            let (name, version) = library.file_name()?.to_str()?.split_once(".so.")?;
            let name = format!("{}.so.{}", name.split('-').next()?, version.split('.').next()?);
            Some(Mount::new(Path::new(LIBRARIES).join(name), MountSource::ReadOnly(library.into())))
        });
    let libraries: Vec<_> = libraries.collect();
    Ok([
        Mount::new(at, MountSource::ReadOnly(copy)),
        Mount::new(LOADER, MountSource::ReadOnly(loader)),
    ]
    .into_iter()
    .chain(libraries)
    .collect())
}
