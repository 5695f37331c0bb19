//! Finds what must be mounted for the agent and the user's tools to run, without their secrets.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use runpen_files::{find_program, normalise, passes_through};

use crate::system_files::SYSTEM_FOLDERS;
use crate::{Mount, MountSource};

/// A version manager: its shims or links are useless without the rest of it.
struct Manager {
    /// The variable that moves its folder, and where in the home that is by default.
    variable: &'static str,
    folder: &'static str,
    /// What to mount of the folder; nothing listed means all.
    parts: &'static [&'static str],
}

const fn manager(
    variable: &'static str,
    folder: &'static str,
    parts: &'static [&'static str],
) -> Manager {
    Manager { variable, folder, parts }
}

const CARGO: Manager = manager("CARGO_HOME", ".cargo", &["bin"]);
const RUSTUP: Manager = manager("RUSTUP_HOME", ".rustup", &["toolchains", "settings.toml"]);
const MISE: Manager = manager("MISE_DATA_DIR", ".local/share/mise", &[]);
const MANAGERS: &[Manager] = &[
    CARGO,
    MISE,
    manager("NVM_DIR", ".nvm", &[]),
    manager("PYENV_ROOT", ".pyenv", &[]),
    manager("RBENV_ROOT", ".rbenv", &[]),
    manager("ASDF_DATA_DIR", ".asdf", &[]),
    manager("VOLTA_HOME", ".volta", &["bin", "tools"]),
    manager("FNM_DIR", ".local/share/fnm", &[]),
    manager("BUN_INSTALL", ".bun", &["bin", "install/global"]),
    manager("SDKMAN_DIR", ".sdkman", &["candidates"]),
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

/// Collects the read-only mounts for the user's tools.
pub struct Toolchains<'a> {
    home: &'a Path,
    variable: &'a dyn Fn(&str) -> Option<PathBuf>,
    /// Already in the box, and writable there, so nothing found through them can be trusted.
    writable: &'a [&'a Path],
    paths: BTreeSet<PathBuf>,
    /// Settings for the box's home, by their path in it.
    pub home_files: Vec<(PathBuf, Vec<u8>)>,
}

impl<'a> Toolchains<'a> {
    pub fn new(
        home: &'a Path,
        variable: &'a dyn Fn(&str) -> Option<PathBuf>,
        writable: &'a [&'a Path],
    ) -> Self {
        Self { home, variable, writable, paths: BTreeSet::new(), home_files: Vec::new() }
    }

    /// The variables by which tools find these mounts.
    pub fn variables() -> impl Iterator<Item = &'static str> {
        let others = [
            "RUSTUP_HOME",
            "RUSTUP_TOOLCHAIN",
            "PYENV_VERSION",
            "RBENV_VERSION",
            "NVM_BIN",
            "JAVA_HOME",
            "GOROOT",
        ];
        MANAGERS.iter().map(|manager| manager.variable).chain(others).chain([
            "VIRTUAL_ENV",
            "CONDA_PREFIX",
            "HOMEBREW_PREFIX",
            "PNPM_HOME",
        ])
    }

    /// Each version manager's variable, with its usual folder if `home` has that.
    pub fn usual_folders(home: &Path) -> impl Iterator<Item = (&'static str, PathBuf)> {
        let all = MANAGERS.iter().chain([&RUSTUP]).map(|it| (it.variable, home.join(it.folder)));
        all.filter(|(_, folder)| folder.is_dir())
    }

    /// Adds the version manager, if any, whose folder this variable names.
    pub fn add_manager_named(&mut self, variable: &str) {
        MANAGERS.iter().filter(|it| it.variable == variable).for_each(|it| self.add_manager(it));
    }

    pub fn add_search_path(&mut self, path: &OsStr) {
        for folder in std::env::split_paths(path).filter(|folder| folder.is_absolute()) {
            self.add_folder_of_programs(&folder);
        }
        for name in ["JAVA_HOME", "GOROOT"] {
            (self.variable)(name).into_iter().for_each(|folder| self.add(&folder));
        }
        if find_program("mise", path).is_some() {
            self.add_manager(&MISE);
        }
    }

    /// Adds each link on the way to a program, its installation, and its interpreter.
    pub fn add_program(&mut self, program: &Path) {
        let mut pending = vec![program.to_owned()];
        // As many links as the kernel would follow.
        for _ in 0..40 {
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
                || ["/tmp", "/var", "/var/tmp", "/run", "/etc", "/opt", "/mnt", "/home"]
                    .iter()
                    .any(|wide| path == Path::new(wide))
                || ["/proc", "/sys", "/dev"].iter().any(|special| path.starts_with(special))
        };
        if !self.is_writable(&path) && !is_too_wide(&path) && !is_too_wide(&real) {
            // Scripts may know it by either name.
            let names = [path, real].into_iter();
            self.paths.extend(
                names.filter(|name| !SYSTEM_FOLDERS.iter().any(|system| name.starts_with(system))),
            );
        }
    }

    pub fn mounts(&self) -> Vec<Mount> {
        let mut mounts = Vec::new();
        for path in self
            .paths
            .iter()
            .filter(|path| !path.ancestors().skip(1).any(|above| self.paths.contains(above)))
        {
            // A link must stay one: programs find their files from where they really are.
            match path.canonicalize() {
                Ok(real) if real != *path && path.is_file() => {
                    mounts.push(Mount::new(path, MountSource::Symlink(real)))
                }
                _ => mounts.push(Mount::read_only(path)),
            }
            // A manager keeps each version two or three folders down.
            let versions = [
                "versions",
                "versions/node",
                "installs/node",
                "installs/nodejs",
                "installs/python",
            ];
            let versions = versions
                .iter()
                .flat_map(|list| std::fs::read_dir(path.join(list)))
                .flatten()
                .flatten();
            for install in versions
                .map(|entry| entry.path())
                .filter(|install| !install.is_symlink())
                .chain([path.clone()])
            {
                let files = CREDENTIAL_FILES.iter().map(|name| install.join(name));
                let present = files.filter(|file| {
                    file.symlink_metadata().is_ok_and(|meta| meta.is_file() && meta.len() > 0)
                });
                mounts.extend(present.map(|file| Mount::new(file, MountSource::Hidden)));
            }
        }
        mounts
    }

    fn is_writable(&self, path: &Path) -> bool {
        passes_through(path, self.writable)
    }

    fn add_folder_of_programs(&mut self, folder: &Path) {
        let is_system = SYSTEM_FOLDERS.iter().any(|system| folder.starts_with(system));
        if is_system || self.is_writable(folder) {
            return;
        }
        let real = folder.canonicalize().unwrap_or_default();
        let holds = |manager: &&Manager| {
            [folder, &real].iter().any(|it| it.starts_with(self.folder_of(manager)))
        };
        let prefix = folder.parent().unwrap_or(folder);
        if let Some(manager) = MANAGERS.iter().find(holds) {
            self.add_manager(manager);
        } else if prefix == self.home.join(".local") {
            BEHIND_LOCAL_BIN.iter().for_each(|part| self.add(&prefix.join(part)));
        } else if folder.ends_with("node_modules/.bin") || prefix.join("conda-meta").is_dir() {
            self.add(prefix);
        } else if folder.ends_with("bin") && !self.home.starts_with(prefix) {
            PREFIX_PARTS.iter().for_each(|part| self.add(&prefix.join(part)));
        }
        self.add(folder);
    }

    fn folder_of(&self, manager: &Manager) -> PathBuf {
        (self.variable)(manager.variable).unwrap_or_else(|| self.home.join(manager.folder))
    }

    fn add_manager(&mut self, manager: &Manager) {
        let folder = self.folder_of(manager);
        if manager.parts.is_empty() {
            self.add(&folder);
        }
        manager.parts.iter().for_each(|part| self.add(&folder.join(part)));
        if manager.variable == CARGO.variable {
            self.add_manager(&RUSTUP);
        }
        self.add(&self.home.join(".tool-versions"));
        let settings = Path::new(".config/mise/config.toml");
        if manager.variable == MISE.variable
            && self.home_files.is_empty()
            && let Ok(Ok(mut table)) = std::fs::read_to_string(self.home.join(settings))
                .map(|text| text.parse::<toml::Table>())
        {
            // The rest, `[env]` above all, is where people keep tokens.
            table.retain(|key, _| key == "tools");
            self.home_files.push((settings.into(), table.to_string().into_bytes()));
        }
    }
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
