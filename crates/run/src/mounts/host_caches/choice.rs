//! Which of the host's caches a run gets, and whether by an overlay.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use runpen_files::{OsText, create_private_dir};
use runpen_host::{Machine, Scratch};
use runpen_sandbox::{Backend, Mount, MountSource};
use runpen_store::Hash;

use super::search::KNOWN;
use super::table::{GO, HOST_CACHES, HostCache};
use crate::host_setup::inventory::Inventory;
use crate::launch::definition::Launch;
use crate::launch::options::LiveOptions;
use crate::mounts::lending::may_lend;

/// Gives the value of one of the user's variables.
type Variable<'a> = &'a dyn Fn(&str) -> Option<OsString>;

const XDG_FOLDERS: [(&str, &str); 2] =
    [("XDG_CACHE_HOME", ".cache"), ("XDG_DATA_HOME", ".local/share")];
/// How many of a project's subfolders are looked at for the files of a package manager.
const MAX_SUBFOLDERS: usize = 100;

/// The name and the path of each cache that the host has and the box can use.
pub fn choose(
    machine: &Machine,
    options: &LiveOptions,
    variable: Variable<'_>,
    launch: &mut Launch,
    inventory: &mut Inventory,
) -> Vec<(String, OsText)> {
    let mut chosen: Vec<(String, OsText)> = Vec::new();
    for cache in HOST_CACHES.iter().filter(|_| options.host.lends_caches) {
        let path = path_of(cache, &machine.settings_home, variable);
        let overlaps =
            |(_, other): &(String, OsText)| runpen_files::paths_overlap(&path, other.path());
        if !path.is_dir()
            || !may_lend(machine, &launch.folders, &path)
            || chosen.iter().any(overlaps)
            || cache.name == GO
                && options.access.variables.iter().any(|(name, _)| name == "GOMODCACHE")
        {
            continue;
        }
        let (name, shown) = (cache.name, path.display());
        let by_overlay =
            options.backend.as_ref().is_none_or(|backend| can_overlay(machine, &**backend, &path));
        if launch.image.is_some() && !cache.suits_images {
            inventory.omits(format!("your {name} cache, which is for this machine's own programs"));
        } else if !by_overlay && cache.linked.is_empty() {
            inventory
                .omits(format!("your {name} cache, which takes overlays, as in bubblewrap 0.11"));
        } else if by_overlay || is_used_by(options, cache) {
            inventory.carries(format!("your {name} cache in {shown}, under the box's own"));
            if name == GO {
                launch.env.agent.insert("GOMODCACHE".into(), (&path).into());
            }
            chosen.push((name.into(), path.into()));
        }
    }
    chosen
}

fn path_of(cache: &HostCache, home: &Path, variable: Variable<'_>) -> PathBuf {
    let folder_in = |name: &str| {
        let list =
            variable(name).or_else(|| go_setting(home, name).filter(|_| cache.name == GO))?;
        std::env::split_paths(&list).next().filter(|folder| folder.is_absolute())
    };
    let by_tool = cache.moved_by.iter().find_map(|(name, rest)| Some(folder_in(name)?.join(rest)));
    let by_xdg = XDG_FOLDERS.iter().find_map(|(name, usual)| {
        Some(folder_in(name)?.join(Path::new(cache.usual).strip_prefix(usual).ok()?))
    });
    runpen_files::normalise(&by_tool.or(by_xdg).unwrap_or_else(|| home.join(cache.usual)))
}

/// A value from `go env -w`.
fn go_setting(home: &Path, name: &str) -> Option<OsString> {
    let file = runpen_files::parse_dotenv(&std::fs::read(home.join(".config/go/env")).ok()?);
    file.variables.into_iter().find(|(key, _)| key == name).map(|(_, value)| value.into())
}

fn is_used_by(options: &LiveOptions, cache: &HostCache) -> bool {
    let entries = std::fs::read_dir(&options.project).into_iter().flatten().flatten();
    let subfolders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut folders = [options.project.clone(), options.cwd.clone()]
        .into_iter()
        .chain(subfolders.map(|entry| entry.path()).take(MAX_SUBFOLDERS));
    cache.markers.is_empty()
        || folders.any(|folder| cache.markers.iter().any(|marker| folder.join(marker).exists()))
}

/// Whether a box can have an overlay on `lower`. Trying that starts a box, so the answer is kept until
/// the machine restarts or bubblewrap changes.
pub fn can_overlay(machine: &Machine, backend: &dyn Backend, lower: &Path) -> bool {
    if backend.image().is_some() {
        return false;
    }
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let program = runpen_files::find_program(backend.name(), machine.search_path());
    let built = program.as_ref().and_then(|program| program.metadata().ok()?.modified().ok());
    let conditions = format!("{boot} {program:?} {built:?} ");
    let name = format!("overlay-{}", Hash::of(lower.as_os_str().as_encoded_bytes()).short());
    let record = machine.state.join(KNOWN).join(name);
    let known = std::fs::read_to_string(&record).unwrap_or_default();
    if let Some(Ok(answer)) = known.strip_prefix(&conditions).map(str::parse) {
        return answer;
    }
    let try_out = || {
        let scratch = Scratch::new(&machine.state).ok()?;
        let (upper, work) = (scratch.folder("upper").ok()?, scratch.folder("work").ok()?);
        let overlay = MountSource::Overlay { lower: vec![lower.into()], upper, work };
        Some(backend.can_overlay(machine, &Mount::new("/tmp", overlay)))
    };
    let answer = try_out().unwrap_or(false);
    let _ = create_private_dir(&machine.state.join(KNOWN))
        .and_then(|()| std::fs::write(record, format!("{conditions}{answer}")));
    answer
}

#[cfg(test)]
mod tests {
    use super::super::table::by_name;
    use super::*;

    #[test]
    fn a_cache_is_where_the_users_variables_put_it() {
        for (name, variables, expected) in [
            ("npm", &[][..], "/h/.npm/_cacache"),
            (
                "npm",
                &[("XDG_CACHE_HOME", "/c"), ("npm_config_cache", "relative")],
                "/h/.npm/_cacache",
            ),
            ("uv", &[("XDG_CACHE_HOME", "/c")], "/c/uv"),
            ("uv", &[("XDG_CACHE_HOME", "/c"), ("UV_CACHE_DIR", "/u/")], "/u"),
            ("go", &[("GOPATH", "/g:/other")], "/g/pkg/mod"),
        ] {
            let variable = |wanted: &str| {
                variables.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.into())
            };
            assert_eq!(
                path_of(by_name(name).unwrap(), "/h".as_ref(), &variable),
                Path::new(expected)
            );
        }
    }
}
