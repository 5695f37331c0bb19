//! Makes `~/.cache`, and the folders in which package managers keep theirs, last for the project.
//!
//! What lasts is in one folder that any of the project's boxes can write, so nothing is mounted inside
//! it. The home has links into it instead. A folder that must hold something else too is split: it has a
//! link for each lasting entry, and its new entries join those after the run.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use runpen_audit::{HOME_FOLDER, NewCaches};
use runpen_files::{Dir, OsText};
use runpen_host::state_layout::{CACHES, project_folder};
use runpen_sandbox::{Mount, MountSource, PACKAGE_CACHES};

use crate::context::RunContext;
use crate::launch::definition::Launch;

/// Each cache's name in the lasting folder, and where in the home its tool looks for it.
const OF_TOOLS: [(&str, &str); 9] = [
    ("npm", ".npm"),
    ("pnpm", ".cache/pnpm"),
    ("corepack", ".cache/node"),
    ("yarn", ".cache/yarn"),
    ("yarn-berry", ".yarn/berry"),
    ("pip", ".cache/pip"),
    ("uv", ".cache/uv"),
    ("maven", ".m2"),
    ("gradle", ".gradle"),
];
/// The name in the lasting folder for all the rest of `~/.cache`.
const OTHERS: &str = "others";
const DOT_CACHE: &str = ".cache";
/// Each link is an argument of the box's start, and a box could leave any number of entries.
const MAX_LINKS_IN_FOLDER: usize = 200;

/// What earlier boxes of the project have left in `~/.cache`.
pub fn kept_in_cache(state: &Path, launch: &Launch) -> Vec<OsText> {
    let lasting = Dir::open(&project_folder(state, launch.folders.project()).join(CACHES));
    let names = lasting.and_then(|lasting| lasting.dir(OTHERS)?.names()).unwrap_or_default();
    names.into_iter().take(MAX_LINKS_IN_FOLDER).map(OsText).collect()
}

/// Returns the links into the `lasting` folder, and what is to be moved there after the run. `layers`
/// are the mounts of the host's caches, and `others` the box's remaining mounts.
pub fn links(
    context: RunContext<'_>,
    launch: &Launch,
    lasting: &Path,
    layers: &[Mount],
    others: &[Mount],
) -> std::io::Result<(Vec<Mount>, NewCaches)> {
    let home = launch.folders.home.as_path();
    let cargo_home = launch
        .env
        .agent
        .get("CARGO_HOME")
        .map_or(home.join(".cargo"), |folder| folder.path().into());
    let mut caches = Vec::from(OF_TOOLS.map(|(name, at)| (name, home.join(at))));
    caches.extend([("cargo", cargo_home.join("registry")), ("cargo-git", cargo_home.join("git"))]);
    let mounts = layers.iter().chain(others).map(|mount| &*mount.at);
    let mut linker = Linker {
        home,
        home_files: context.scratch.path().join(HOME_FOLDER),
        lasting: Dir::open(lasting)?,
        layers: layers.iter().map(|mount| &*mount.at).collect(),
        mounts: mounts.filter(|at| !home.starts_with(at)).collect(),
        of_tools: caches.iter().map(|(_, at)| &**at).collect(),
        links: Vec::new(),
        new_caches: NewCaches { store: lasting.into(), ..NewCaches::default() },
    };
    for (name, at) in caches.iter().filter(|(_, at)| at.starts_with(home)) {
        if !linker.is_taken(at) {
            // A box may have left anything under this name, so it is opened without following a link.
            if linker.lasting.make_dir(name).is_ok() {
                linker.link(at, name.as_ref());
            }
        } else if launch.host_setup.is_some() {
            linker.split(at, name.as_ref(), linker.entries_of(name.as_ref()));
        }
    }
    if let Some(setup) = &launch.host_setup {
        // A replay must not find what its run has made only later.
        let mut entries = linker.entries_of(OTHERS.as_ref());
        entries.retain(|name| setup.kept_in_cache.iter().any(|kept| kept.0 == *name));
        linker.split(&home.join(DOT_CACHE), OTHERS.as_ref(), entries);
    }
    Ok((linker.links, linker.new_caches))
}

struct Linker<'a> {
    home: &'a Path,
    /// Where the host has the box's home.
    home_files: PathBuf,
    lasting: Dir,
    /// Where the box has the host's caches.
    layers: Vec<&'a Path>,
    /// Where it has any mount, apart from the home and what is above that.
    mounts: Vec<&'a Path>,
    /// Where it has the caches that last under a name of their own.
    of_tools: Vec<&'a Path>,
    links: Vec<Mount>,
    new_caches: NewCaches,
}

impl Linker<'_> {
    fn in_home<'p>(&self, at: &'p Path) -> &'p Path {
        at.strip_prefix(self.home).unwrap_or(at)
    }

    fn is_covered(&self, at: &Path) -> bool {
        self.mounts.iter().any(|mount| at.starts_with(mount))
    }

    fn is_taken(&self, at: &Path) -> bool {
        self.is_covered(at)
            || self.mounts.iter().any(|mount| mount.starts_with(at))
            || self.home_files.join(self.in_home(at)).symlink_metadata().is_ok()
    }

    fn entries_of(&self, in_lasting: &Path) -> Vec<OsString> {
        let mut names =
            self.lasting.dir(in_lasting).and_then(|dir| dir.names()).unwrap_or_default();
        names.truncate(MAX_LINKS_IN_FOLDER);
        names
    }

    fn link(&mut self, at: &Path, in_lasting: &Path) {
        let target = Path::new(PACKAGE_CACHES).join(in_lasting);
        self.links.push(Mount::new(at, MountSource::Symlink(target)));
    }

    /// Links each of the lasting `entries` of the folder at `at`, unless the box has something else there.
    fn split(&mut self, at: &Path, in_lasting: &Path, entries: Vec<OsString>) {
        if self.is_covered(at) {
            return;
        }
        self.new_caches.folders.push((self.in_home(at).into(), in_lasting.into()));
        let first_name = |path: &&Path| Some(path.strip_prefix(at).ok()?.iter().next()?.to_owned());
        let mut names = BTreeSet::from_iter(entries);
        names.extend(self.mounts.iter().chain(&self.of_tools).filter_map(first_name));
        let given =
            Dir::open(&self.home_files).and_then(|home| home.dir(self.in_home(at))?.names());
        names.extend(given.unwrap_or_default());

        for name in names {
            let (entry, lasting_entry) = (at.join(&name), in_lasting.join(&name));
            let has_own_name = self.of_tools.iter().any(|cache| cache.starts_with(&entry));
            if !has_own_name && !self.is_taken(&entry) {
                self.link(&entry, &lasting_entry);
                continue;
            }
            self.new_caches.given.push(self.in_home(&entry).into());
            if !has_own_name && self.layers.iter().any(|layer| layer.starts_with(&entry)) {
                self.split(&entry, &lasting_entry, self.entries_of(&lasting_entry));
            }
        }
    }
}
