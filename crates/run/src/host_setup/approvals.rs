//! What direnv and mise need in order to load a project's files: the user's approvals, their own
//! settings, and their files in the folders above the project.
//!
//! The box gets copies, so nothing that it approves counts on the host or in the next box.

use std::path::{Path, PathBuf};

use runpen_agents::{Voucher, place_in_home};
use runpen_files::{passes_through, real_path};
use runpen_host::Machine;
use runpen_sandbox::{Searched, search_for_secrets};

use crate::home::dotfiles::HomeFiles;
use crate::host_setup::direnv::may_be_secret;
use crate::host_setup::inventory::Inventory;
use crate::launch::definition::Launch;

/// One of the user's folders: the variable that moves it, and its usual place, which the box has.
type BaseFolder = (&'static str, &'static str);
const CONFIG: BaseFolder = ("XDG_CONFIG_HOME", ".config");
const DATA: BaseFolder = ("XDG_DATA_HOME", ".local/share");
const STATE: BaseFolder = ("XDG_STATE_HOME", ".local/state");

/// Each entry in these folders names one approved or refused path, as its text or as a link.
const VERDICTS: [(BaseFolder, &str); 4] = [
    (DATA, "direnv/allow"),
    (DATA, "direnv/deny"),
    (STATE, "mise/trusted-configs"),
    (STATE, "mise/ignored-configs"),
];
/// mise keeps more on a verdict in a file beside it, with one of these extensions.
const VERDICT_DETAILS: [&str; 2] = ["hash", "monorepo"];
const DIRENV_SETTINGS: [&str; 3] = ["direnv.toml", "config.toml", "direnvrc"];
const ENVRC: &str = ".envrc";
const ABOVE_PROJECT: [&str; 3] = [ENVRC, "mise.toml", ".mise.toml"];
const MAX_FILE_LEN: u64 = 1 << 20;

/// The files for the box's home.
pub fn home_files(
    machine: &Machine,
    launch: &Launch,
    voucher: &dyn Voucher,
    inventory: &mut Inventory,
) -> HomeFiles {
    let writable = launch.folders.writable_paths();
    let mut copier = Copier { machine, writable, voucher, inventory, files: Vec::new() };
    for (base, folder) in VERDICTS {
        copier.copy_verdicts(base, folder);
    }
    let settings = copier.on_host(CONFIG, "direnv");
    let libraries = entries_of(&settings.join("lib"));
    for file in DIRENV_SETTINGS.iter().map(|name| settings.join(name)).chain(libraries) {
        let name = file.strip_prefix(&settings).unwrap_or(&file);
        copier.copy_searched(&file, Path::new(CONFIG.1).join("direnv").join(name));
    }
    copier.copy_searched(&machine.settings_home.join(".direnvrc"), ".direnvrc".into());
    for folder in launch.folders.project().ancestors().skip(1) {
        for file in ABOVE_PROJECT.map(|name| folder.join(name)) {
            copier.copy_from_above(&file, &launch.folders.home);
        }
    }
    copier.files
}

struct Copier<'a> {
    machine: &'a Machine,
    writable: Vec<&'a Path>,
    voucher: &'a dyn Voucher,
    inventory: &'a mut Inventory,
    files: HomeFiles,
}

impl Copier<'_> {
    fn on_host(&self, (variable, usual): BaseFolder, rest: &str) -> PathBuf {
        let moved =
            self.machine.env.get(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        moved.unwrap_or_else(|| self.machine.settings_home.join(usual)).join(rest)
    }

    /// Copies the verdicts on paths in the box's folders or above them. Other projects stay unnamed.
    fn copy_verdicts(&mut self, base: BaseFolder, folder: &str) {
        let on_host = self.on_host(base, folder);
        if !on_host.exists() || passes_through(&on_host, &self.writable) {
            return;
        }
        for entry in entries_of(&on_host) {
            let in_text = || Some(PathBuf::from(std::fs::read_to_string(&entry).ok()?.trim_end()));
            let Some(path) = entry.read_link().ok().or_else(in_text) else { continue };
            let scope =
                real_path(if path.is_dir() { &path } else { path.parent().unwrap_or(&path) });
            let is_near = |root: &&Path| runpen_files::paths_overlap(root, &scope);
            if !path.is_absolute() || !self.writable.iter().any(is_near) {
                continue;
            }
            let in_box = |file: &Path| {
                Path::new(base.1).join(folder).join(file.file_name().unwrap_or_default())
            };
            self.files.push((in_box(&entry), format!("{}\n", path.display()).into()));
            for details in VERDICT_DETAILS.iter().flat_map(|ending| {
                [entry.with_extension(ending), entry.with_added_extension(ending)]
            }) {
                self.files.extend(std::fs::read(&details).map(|bytes| (in_box(&details), bytes)));
            }
            let tool = folder.split('/').next().unwrap_or_default();
            self.inventory.carries(format!("what you told {tool} of {}", path.display()));
        }
    }

    /// Copies `file` to `in_home`, less its secrets. Returns its text and the copy's, if those differ.
    fn copy_searched(&mut self, file: &Path, in_home: PathBuf) -> Option<[Vec<u8>; 2]> {
        let meta = file.metadata().ok().filter(|meta| meta.is_file())?;
        let is_usable = meta.len() <= MAX_FILE_LEN
            && !passes_through(file, &self.writable)
            && (!file.is_symlink() || self.voucher.vouches(file, &real_path(file)));
        let text = std::fs::read(file).ok().filter(|_| is_usable)?;
        let name = file.display();
        let searched = match search_for_secrets(&text) {
            Searched::Clean => Searched::Redacted(overwrite_assignments(text.clone())),
            Searched::Redacted(redacted) => Searched::Redacted(overwrite_assignments(redacted)),
            Searched::Secret => Searched::Secret,
        };
        let redacted = match searched {
            Searched::Redacted(redacted) if redacted != text => {
                without_changed_lines(file, &text, &redacted)
            }
            Searched::Clean | Searched::Redacted(_) => {
                self.inventory.carries(name.to_string());
                self.files.push((in_home, text));
                return None;
            }
            Searched::Secret => {
                self.inventory
                    .lacks(format!("`{name}` stays out of the box, since it holds a key"));
                return None;
            }
        };
        self.inventory.lacks(format!("the box has `{name}` without the lines that hold a secret"));
        self.files.push((in_home, redacted.clone()));
        Some([text, redacted])
    }

    /// direnv approves a file's very text, so a copy that lacks some lines needs an approval of its own.
    fn copy_from_above(&mut self, file: &Path, home: &Path) {
        let Some([text, copy]) = self.copy_searched(file, place_in_home(home, file)) else {
            return;
        };
        let approval =
            |text: &[u8]| Path::new(DATA.1).join("direnv/allow").join(direnv_hash(file, text));
        if self.files.iter().any(|(path, _)| *path == approval(&text)) {
            self.files.push((approval(&copy), format!("{}\n", file.display()).into()));
        }
    }
}

/// Overwrites each line that sets a variable to a value which may be secret, under whatever name.
fn overwrite_assignments(mut text: Vec<u8>) -> Vec<u8> {
    for line in text.split_mut(|byte| *byte == b'\n') {
        let as_text = String::from_utf8_lossy(line).into_owned();
        let Some((name, value)) = as_text.trim().trim_start_matches("export ").split_once('=')
        else {
            continue;
        };
        let (name, value) = (name.trim(), value.trim().trim_matches(['"', '\'']));
        let is_variable =
            name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
        if is_variable && !value.contains('$') && may_be_secret(name, value, "") {
            line.fill(b'*');
        }
    }
    text
}

#[test]
fn a_line_with_a_value_that_may_be_a_key_is_overwritten() {
    let plain = "export MODE=staging\nexport PATH=$PWD/bin:$PATH\nnode = \"22.1.0\"\n";
    let text = format!("{plain}export STRIPE='m4deUp7Hq2xN5vLp9Rb4Tz'");
    assert_eq!(overwrite_assignments(text.into()), format!("{plain}{}", "*".repeat(38)).as_bytes());
}

/// A variable with an overwritten value would be worse than none, so its whole line goes.
fn without_changed_lines(file: &Path, text: &[u8], redacted: &[u8]) -> Vec<u8> {
    let is_toml = file.extension().is_some_and(|extension| extension == "toml");
    let stand_in: &[u8] = if is_toml { b"# a secret\n" } else { b": a secret\n" };
    let [lines, redacted_lines] =
        [text, redacted].map(|text| text.split_inclusive(|byte| *byte == b'\n'));
    let mut kept = Vec::new();
    for (line, now) in lines.zip(redacted_lines) {
        if line != now && !stands_alone(line) {
            return stand_in.into();
        }
        kept.extend(if line == now { line } else { stand_in });
    }
    kept
}

/// Whether a line can go, with no part of its value or its statement left behind.
fn stands_alone(line: &[u8]) -> bool {
    let count = |wanted: u8| line.iter().filter(|byte| **byte == wanted).count();
    !line.trim_ascii_end().ends_with(b"\\")
        && count(b';') == 0
        && count(b'(') == count(b')')
        && [b'"', b'\''].iter().all(|quote| count(*quote) % 2 == 0)
}

#[test]
fn a_secret_takes_its_line_along_or_else_the_whole_file() {
    for (text, expected) in [
        ("A=1\nexport DB_PASSWORD=postgres\n", "A=1\n: a secret\n"),
        ("A=1\nexport JWT_SECRET=\\\nword\n", ": a secret\n"),
        ("A=1\nexport JWT_SECRET='one\ntwo'\n", ": a secret\n"),
    ] {
        let redacted = overwrite_assignments(text.into());
        assert_eq!(
            without_changed_lines(".envrc".as_ref(), text.as_bytes(), &redacted),
            expected.as_bytes()
        );
    }
}

/// The name of the file by which direnv remembers that `file` is approved with this `text`.
fn direnv_hash(file: &Path, text: &[u8]) -> String {
    let hashed = [file.as_os_str().as_encoded_bytes(), b"\n", text].concat();
    let digest = ring::digest::digest(&ring::digest::SHA256, &hashed);
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn entries_of(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
