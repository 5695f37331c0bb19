//! The user's git settings for a box, less credentials and what needs their desktop or their attention.

use std::path::{Path, PathBuf};

use runpen_secrets::{is_secret_name, secrets_in_code};

use crate::git::host_git::HostGit;
use crate::git::syntax::{git_setting, quoted, split_git_key};

const LEFT_OUT_SECTIONS: [&str; 15] = [
    "credential",
    "http",
    "include",
    "sendemail",
    "imap",
    "maintenance",
    "safe",
    "pager",
    "difftool",
    "mergetool",
    "browser",
    "web",
    "gui",
    "gpg",
    "github",
];
/// Each is left out in every subsection too.
const LEFT_OUT_KEYS: [&str; 13] = [
    "core.editor",
    "core.pager",
    "core.askpass",
    "core.sshcommand",
    "core.fsmonitor",
    "core.gitproxy",
    "sequence.editor",
    "diff.external",
    "diff.tool",
    "merge.tool",
    "interactive.difffilter",
    "init.templatedir",
    "user.signingkey",
];
const SIGNING_SWITCHES: [&str; 3] = ["commit.gpgsign", "tag.gpgsign", "push.gpgsign"];
/// Each of these settings names a file, which the box gets a copy of.
const FILE_SETTINGS: [&str; 3] = ["core.excludesfile", "core.attributesfile", "commit.template"];
const MAX_INCLUDE_DEPTH: usize = 3;

#[derive(Default)]
pub struct GitSettings {
    /// The files for the box's home, each with its content. The last is `.gitconfig`.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// The user signs with git, and the box will not.
    pub stops_signing: bool,
    /// The real paths of the folders that `core.hooksPath` names, which the box must be given.
    pub hook_folders: Vec<PathBuf>,
}

impl HostGit {
    /// Copies the user's settings. `is_planted` says whether a box could have written a file, and
    /// no such file is copied.
    ///
    /// A conditional include stays one, for git in the box to judge, so git on the host never looks
    /// at the project.
    pub fn settings_for_box(
        &self,
        home: &Path,
        has_ssh_agent: bool,
        is_planted: &dyn Fn(&Path) -> bool,
    ) -> GitSettings {
        let mut copier =
            Copier { git: self, home, has_ssh_agent, is_planted, settings: GitSettings::default() };
        let main_config = copier.config_text(None, 0);
        for name in ["git/ignore", "git/attributes"] {
            if let Some(content) = copier.read_trusted(&self.config_home(home).join(name)) {
                copier.settings.files.push((Path::new(".config").join(name), content));
            }
        }
        copier.settings.files.push((".gitconfig".into(), main_config.into_bytes()));
        copier.settings
    }
}

/// Collects [`GitSettings`] from the user's config and the files that it names.
struct Copier<'a> {
    git: &'a HostGit,
    home: &'a Path,
    has_ssh_agent: bool,
    is_planted: &'a dyn Fn(&Path) -> bool,
    settings: GitSettings,
}

impl Copier<'_> {
    /// The box's version of an included `file`, or else of the system's and the user's config.
    fn config_text(&mut self, file: Option<&Path>, depth: usize) -> String {
        let entries = self.git.list(file, true).unwrap_or_default();
        let signing_key = self.signing_key(&entries);
        let mut text = String::new();
        if let Some(key) = &signing_key {
            text += &git_setting("gpg.format", "ssh");
            text += &git_setting("user.signingkey", key);
        }
        for [origin, key, value] in &entries {
            let origin = Path::new(origin);
            if let ("includeif", Some(condition), _) = split_git_key(key) {
                if depth < MAX_INCLUDE_DEPTH && self.may_name_files(origin) {
                    text += &self.include(condition, &self.named_file(origin, value), depth + 1);
                }
            } else if FILE_SETTINGS.contains(&key.as_str()) {
                if let Some(path) = self.path_in_box(origin, value) {
                    text += &git_setting(key, &path);
                }
            } else if key == "core.hookspath" {
                text += &git_setting(key, &self.hooks_in_box(origin, value));
            } else if SIGNING_SWITCHES.contains(&key.as_str()) && signing_key.is_none() {
                self.settings.stops_signing |=
                    matches!(&*value.to_lowercase(), "true" | "yes" | "on" | "1");
            } else if !is_left_out(key) && !is_secret(key, value) {
                text += &git_setting(key, value);
            }
        }
        text
    }

    /// Copies the config in `file`, and returns the `includeIf` section that leads to the copy.
    fn include(&mut self, condition: &str, file: &Path, depth: usize) -> String {
        let included = self.config_text(Some(file), depth);
        // In the box the project is at its real path, and `~` is no link.
        let real_home = self.home.canonicalize().unwrap_or_else(|_| self.home.to_owned());
        let condition = condition.replacen(":~/", &format!(":{}/", real_home.display()), 1);
        let name = self.add_file(included.into());
        format!("[includeIf {}]\n\tpath = {name}\n", quoted(&condition))
    }

    /// Where the box finds the file that a setting names: in a copy, or else in a writable mount.
    fn path_in_box(&mut self, origin: &Path, value: &str) -> Option<String> {
        let file = self.named_file(origin, value);
        if self.may_name_files(origin)
            && let Some(content) = self.read_trusted(&file)
        {
            return Some(format!("~/{}", self.add_file(content)));
        }
        (self.is_planted)(&file).then(|| file.display().to_string())
    }

    /// Where the box finds the hooks that `value` names. A relative path starts in each repository.
    fn hooks_in_box(&mut self, origin: &Path, value: &str) -> String {
        let folder = value.strip_prefix("~/").map_or(value.into(), |rest| self.home.join(rest));
        if folder.is_relative() || !folder.is_dir() {
            return value.into();
        }
        let real = runpen_files::real_path(&folder);
        if self.may_name_files(origin) && !(self.is_planted)(&folder) {
            self.settings.hook_folders.push(real.clone());
        }
        real.display().to_string()
    }

    /// The public key to sign with, if the user's ssh-agent can sign for the box.
    fn signing_key(&self, entries: &[[String; 3]]) -> Option<String> {
        let value_of = |wanted: &str| {
            entries.iter().rfind(|[_, key, _]| key == wanted).map(|[_, _, value]| value.as_str())
        };
        if !self.has_ssh_agent || value_of("gpg.format") != Some("ssh") {
            return None;
        }
        // The value is a public key, or the path of either half of a key pair.
        let value = value_of("user.signingkey")?;
        let mut file = value.strip_prefix("~/").map_or(value.into(), |rest| self.home.join(rest));
        if !value.ends_with(".pub") {
            file.add_extension("pub");
        }
        let public_key = self
            .read_trusted(&file)
            .and_then(|bytes| String::from_utf8(bytes).ok())
            .unwrap_or(value.trim_start_matches("key::").into());
        let is_key = ["ssh-", "ecdsa-", "sk-"].iter().any(|kind| public_key.starts_with(kind));
        is_key.then(|| format!("key::{}", public_key.trim()))
    }

    /// A config that the box can write must not have the host read other files for it.
    fn may_name_files(&self, config: &Path) -> bool {
        !(self.is_planted)(config)
    }

    /// The file that `value` names in the config file `origin`.
    fn named_file(&self, origin: &Path, value: &str) -> PathBuf {
        value.strip_prefix("~/").map_or(origin.with_file_name(value), |rest| self.home.join(rest))
    }

    fn read_trusted(&self, file: &Path) -> Option<Vec<u8>> {
        if !file.is_file() || (self.is_planted)(file) {
            return None;
        }
        std::fs::read(file).ok()
    }

    /// Adds a file to the box's home, and returns its name.
    fn add_file(&mut self, content: Vec<u8>) -> String {
        let name = format!(".gitconfig-{}", self.settings.files.len());
        self.settings.files.push(((&name).into(), content));
        name
    }
}

fn is_left_out(key: &str) -> bool {
    let (section, _, name) = split_git_key(key);
    LEFT_OUT_SECTIONS.contains(&section)
        || LEFT_OUT_KEYS.iter().any(|left_out| left_out.split_once('.') == Some((section, name)))
}

fn is_secret(key: &str, value: &str) -> bool {
    let (section, subsection, name) = split_git_key(key);
    let has_login = subsection.is_some_and(|url| url.starts_with("http") && url.contains('@'));
    (section != "alias" && is_secret_name(name)) || has_login || !secrets_in_code(value).is_empty()
}
