//! Finds what must be mounted for the agent and the user's tools to run, without their secrets.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use runpen_files::{find_program, normalise, passes_through};

use crate::plan::{Mount, MountSource};
use crate::secret_search::{Searched, search_for_secrets};
use crate::system_files::SYSTEM_FOLDERS;
use crate::version_managers::{CARGO, MANAGERS, MISE, RUSTUP, VersionManager};

/// The variables by which tools find themselves, besides those of the [`MANAGERS`].
const OTHER_VARIABLES: [&str; 12] = [
    "MISE_TRUSTED_CONFIG_PATHS",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
    "PYENV_VERSION",
    "RBENV_VERSION",
    "NVM_BIN",
    "JAVA_HOME",
    "GOROOT",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "HOMEBREW_PREFIX",
    "PNPM_HOME",
];
/// What the links and scripts in `~/.local/bin` lead to.
const BEHIND_LOCAL_BIN: [&str; 5] =
    ["lib", "pipx/venvs", "share/pipx/venvs", "share/uv/python", "share/uv/tools"];
/// Beside a `bin` folder, what makes up an installation.
const PREFIX_PARTS: &[&str] = &[
    "bin",
    "lib",
    "lib64",
    "libexec",
    "include",
    "share",
    "pyvenv.cfg",
    "conf",
    "Cellar",
    "opt",
    "etc/ca-certificates",
    "etc/openssl@3",
];
/// Where an installation keeps registry tokens and the like.
const CREDENTIAL_FILES: [&str; 13] = [
    ".npmrc",
    "npmrc",
    "etc/npmrc",
    "lib/node_modules/npm/npmrc",
    ".env",
    ".netrc",
    ".pypirc",
    "pip.conf",
    ".condarc",
    "credentials",
    "credentials.toml",
    "credentials.json",
    ".git/config",
];

/// The folders in which a version manager keeps one installation for each version.
const VERSION_FOLDERS: [&str; 5] =
    ["versions", "versions/node", "installs/node", "installs/nodejs", "installs/python"];
/// These folders hold far more than tools, so none is mounted whole.
const SHARED_FOLDERS: [&str; 8] =
    ["/tmp", "/var", "/var/tmp", "/run", "/etc", "/opt", "/mnt", "/home"];
/// Nothing in these folders is mounted.
const KERNEL_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];
/// As many links as the kernel would follow.
const MAX_LINKS: usize = 40;

/// Collects the read-only mounts for the user's tools.
pub struct Toolchains<'a> {
    home: &'a Path,
    /// Gives the folder that a variable names, if it is set.
    folder_named_by: &'a dyn Fn(&str) -> Option<PathBuf>,
    /// The folders that the box can write. Nothing found through them can be trusted.
    writable: &'a [&'a Path],
    paths: BTreeSet<PathBuf>,
    /// Settings for the box's home, by their path in it.
    pub home_files: Vec<(PathBuf, Vec<u8>)>,
}

impl<'a> Toolchains<'a> {
    pub fn new(
        home: &'a Path,
        folder_named_by: &'a dyn Fn(&str) -> Option<PathBuf>,
        writable: &'a [&'a Path],
    ) -> Self {
        Self { home, folder_named_by, writable, paths: BTreeSet::new(), home_files: Vec::new() }
    }

    /// The variables by which tools find these mounts.
    pub fn variables() -> impl Iterator<Item = &'static str> {
        MANAGERS.iter().map(|manager| manager.variable).chain(OTHER_VARIABLES)
    }

    /// Each version manager's variable, with its usual folder if `home` has that.
    pub fn usual_folders(home: &Path) -> impl Iterator<Item = (&'static str, PathBuf)> {
        MANAGERS
            .iter()
            .chain([&RUSTUP])
            .map(|manager| (manager.variable, home.join(manager.folder)))
            .filter(|(_, folder)| folder.is_dir())
    }

    /// Adds the version manager, if any, whose folder this variable names.
    pub fn add_manager_named(&mut self, variable: &str) {
        if let Some(manager) = MANAGERS.iter().find(|manager| manager.variable == variable) {
            self.add_manager(manager);
        }
    }

    /// Adds each folder on a PATH, with the installation that it is part of.
    pub fn add_search_path(&mut self, path: &OsStr) {
        for folder in std::env::split_paths(path).filter(|folder| folder.is_absolute()) {
            self.add_folder_of_programs(&folder);
        }
        for variable in ["JAVA_HOME", "GOROOT"] {
            if let Some(folder) = (self.folder_named_by)(variable) {
                self.add(&folder);
            }
        }
        if find_program("mise", path).is_some() {
            self.add_manager(&MISE);
        }
    }

    /// Adds each link on the way to a program, its installation, and its interpreter.
    pub fn add_program(&mut self, program: &Path) {
        let mut pending = vec![program.to_owned()];
        for _ in 0..MAX_LINKS {
            let Some(file) = pending.pop().filter(|file| !self.is_writable(file)) else { return };
            let folder = file.parent().unwrap_or(&file);
            match file.ancestors().filter(|above| above.ends_with("node_modules")).last() {
                Some(packages) => self.add(packages),
                None if folder.ends_with("bin") => self.add_folder_of_programs(folder),
                None => {}
            }
            self.add(&file);
            match file.read_link() {
                Ok(target) => {
                    pending.push(normalise(&folder.canonicalize().unwrap_or_default().join(target)))
                }
                Err(_) => pending.extend(programs_named_by(&file)),
            }
        }
    }

    /// Adds a host file or folder as it is, if it exists.
    pub fn add(&mut self, path: &Path) {
        let path = normalise(path);
        let Ok(real) = path.canonicalize() else { return };
        let real_home = self.home.canonicalize().unwrap_or_default();
        let is_too_wide = |path: &Path| {
            self.home.starts_with(path)
                || real_home.starts_with(path)
                || self.writable.iter().any(|folder| folder.starts_with(path))
                || SHARED_FOLDERS.iter().any(|shared| path == Path::new(shared))
                || KERNEL_FOLDERS.iter().any(|kernel| path.starts_with(kernel))
        };
        if !self.is_writable(&path) && !is_too_wide(&path) && !is_too_wide(&real) {
            // Scripts may know the file by either path.
            self.paths.extend([path, real].into_iter().filter(|path| !is_in_system(path)));
        }
    }

    /// The mounts for all that was added, with the credentials in it hidden.
    pub fn mounts(&self) -> Vec<Mount> {
        let mut mounts = Vec::new();
        for path in &self.paths {
            if path.ancestors().skip(1).any(|above| self.paths.contains(above)) {
                continue;
            }
            // A link must stay one: programs find their files from where they really are.
            mounts.push(match path.canonicalize() {
                Ok(real) if real != *path && path.is_file() => {
                    Mount::new(path, MountSource::Symlink(real))
                }
                _ => Mount::read_only(path),
            });
            mounts.extend(credential_files(path).map(|file| Mount::new(file, MountSource::Hidden)));
        }
        mounts
    }

    fn is_writable(&self, path: &Path) -> bool {
        passes_through(path, self.writable)
    }

    fn add_parts(&mut self, folder: &Path, parts: &[&str]) {
        for part in parts {
            self.add(&folder.join(part));
        }
    }

    fn add_folder_of_programs(&mut self, folder: &Path) {
        if is_in_system(folder) || self.is_writable(folder) {
            return;
        }
        let real = folder.canonicalize().unwrap_or_default();
        let holds_folder = |manager: &&VersionManager| {
            [folder, &real].iter().any(|path| path.starts_with(self.folder_of(manager)))
        };
        let prefix = folder.parent().unwrap_or(folder);
        if let Some(manager) = MANAGERS.iter().find(holds_folder) {
            self.add_manager(manager);
        } else if prefix == self.home.join(".local") {
            self.add_parts(prefix, &BEHIND_LOCAL_BIN);
        } else if folder.ends_with("node_modules/.bin") || prefix.join("conda-meta").is_dir() {
            self.add(prefix);
        } else if folder.ends_with("bin") && !self.home.starts_with(prefix) {
            self.add_parts(prefix, PREFIX_PARTS);
        }
        self.add(folder);
        if prefix == self.home || prefix == self.home.join(".local") {
            // The user's own scripts are often links into a repository of dotfiles.
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                if entry.file_type().is_ok_and(|kind| kind.is_symlink())
                    && runpen_files::is_program(&entry.path())
                {
                    self.add(&entry.path());
                }
            }
        }
    }

    fn folder_of(&self, manager: &VersionManager) -> PathBuf {
        (self.folder_named_by)(manager.variable).unwrap_or_else(|| self.home.join(manager.folder))
    }

    fn add_manager(&mut self, manager: &VersionManager) {
        let folder = self.folder_of(manager);
        match manager.parts {
            [] => self.add(&folder),
            parts => self.add_parts(&folder, parts),
        }
        if manager.variable == CARGO.variable {
            self.add_manager(&RUSTUP);
        }
        self.add(&self.home.join(".tool-versions"));
        if manager.variable == MISE.variable && self.home_files.is_empty() {
            self.copy_mise_settings();
        }
    }

    /// Copies only the tools, and the settings that hold no secret, such as which folders are trusted.
    /// The rest, `[env]` above all, is where people keep tokens.
    fn copy_mise_settings(&mut self) {
        let settings = Path::new(".config/mise/config.toml");
        if let Ok(text) = std::fs::read_to_string(self.home.join(settings))
            && let Ok(mut table) = text.parse::<toml::Table>()
        {
            table.retain(|key, _| key == "tools" || key == "settings");
            if let Some(toml::Value::Table(settings)) = table.get_mut("settings") {
                settings.retain(|key, value| {
                    search_for_secrets(format!("{key} = {value}").as_bytes()) == Searched::Clean
                });
            }
            self.home_files.push((settings.into(), table.to_string().into_bytes()));
        }
    }
}

/// Whether every box has this path already.
fn is_in_system(path: &Path) -> bool {
    SYSTEM_FOLDERS.iter().any(|system| path.starts_with(system))
}

/// The files with credentials in the installation at `folder`, and in each version that it keeps.
fn credential_files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let versions = VERSION_FOLDERS
        .iter()
        .filter_map(|name| std::fs::read_dir(folder.join(name)).ok())
        .flat_map(|entries| entries.flatten().map(|entry| entry.path()))
        .filter(|version| !version.is_symlink());
    versions
        .chain([folder.to_owned()])
        .flat_map(|installation| CREDENTIAL_FILES.map(|name| installation.join(name)))
        .filter(|file| file.symlink_metadata().is_ok_and(|meta| meta.is_file() && meta.len() > 0))
}

/// A script's interpreter, and the program that a small wrapper hands over to with `exec`.
fn programs_named_by(script: &Path) -> Vec<PathBuf> {
    let mut start = Vec::new();
    let _ = std::fs::File::open(script).and_then(|file| file.take(4096).read_to_end(&mut start));
    let Some(text) = start.strip_prefix(b"#!") else { return Vec::new() };
    let mut lines = text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    let interpreter = lines.next();
    let commands =
        interpreter.into_iter().chain(lines.filter_map(|line| line.strip_prefix(b"exec ")));
    let words = commands.flat_map(|line| line.split(|byte| b" \"'".contains(byte)));
    let named = words.map(|word| PathBuf::from(OsStr::from_bytes(word)));
    let is_program = |file: &Path| {
        rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_ok()
            || file.iter().any(|part| part == "node_modules")
    };
    named.filter(|file| file.is_absolute() && file.is_file() && is_program(file)).collect()
}
