//! The user's git settings for a box, less credentials and what needs their desktop or their attention.

use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use runpen_host::Machine;
use runpen_secrets::{is_secret_name, secrets_in_code};

/// A section, or a key with any subsection left out.
const LEFT_OUT: &str = "credential http include sendemail imap maintenance safe pager difftool mergetool browser web gui gpg github \
    core.editor core.pager core.askpass core.sshcommand core.fsmonitor core.hookspath core.gitproxy sequence.editor \
    diff.external diff.tool merge.tool interactive.difffilter init.templatedir user.signingkey";
const SIGNING: [&str; 3] = ["commit.gpgsign", "tag.gpgsign", "push.gpgsign"];
/// Each names a file, which goes with it.
const FILES: [&str; 3] = ["core.excludesfile", "core.attributesfile", "commit.template"];
const MAX_INCLUDE_DEPTH: usize = 3;

/// Git on the host, kept from every repository.
pub struct HostGit {
    pub program: PathBuf,
    /// What it needs to find the user's settings.
    pub env: Vec<(&'static str, OsString)>,
}

#[derive(Default)]
pub struct GitSettings {
    /// For the box's home.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// The user signs, and the box will not.
    pub stops_signing: bool,
}

impl HostGit {
    /// Finds a git that no box with these `writable` folders could have written.
    pub fn find(machine: &Machine, writable: &[&Path]) -> Option<Self> {
        let names = [
            "HOME",
            "XDG_CONFIG_HOME",
            "GIT_CONFIG_GLOBAL",
            "GIT_CONFIG_SYSTEM",
            "GIT_CONFIG_NOSYSTEM",
        ];
        let env = names.into_iter().filter_map(|name| Some((name, machine.env.get(name)?.clone())));
        Some(Self { program: machine.find_trusted("git", writable)?, env: env.collect() })
    }

    pub fn config(&self) -> Command {
        let mut command = Command::new(&self.program);
        command
            .env_clear()
            .envs(self.env.iter().cloned())
            .env("GIT_DIR", "/dev/null")
            .current_dir("/")
            .stdin(Stdio::null());
        command.arg("config");
        command
    }

    /// Each setting's file, key and value. With no `file`, the system's and the user's.
    pub fn list(&self, file: Option<&Path>, with_includes: bool) -> Option<Vec<[String; 3]>> {
        let mut command = self.config();
        command.args([
            "--list",
            "--null",
            "--show-origin",
            if with_includes { "--includes" } else { "--no-includes" },
        ]);
        command.args(file.into_iter().flat_map(|file| [OsStr::new("--file"), file.as_os_str()]));
        let listing = command.output().ok().filter(|it| it.status.success())?.stdout;
        let listing = String::from_utf8_lossy(&listing);
        let fields: Vec<_> = listing.split('\0').collect();
        let entry = |[origin, entry]: &[&str; 2]| {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            [origin.trim_start_matches("file:"), key, value].map(str::to_owned)
        };
        Some(fields.as_chunks().0.iter().map(entry).collect())
    }

    /// A conditional include stays one, for git in the box to judge, so git on the host never looks
    /// at the project. No file is read where `is_planted`.
    pub fn settings_for_box(
        &self,
        home: &Path,
        has_ssh_agent: bool,
        is_planted: &dyn Fn(&Path) -> bool,
    ) -> GitSettings {
        let mut reader =
            Reader { git: self, home, has_ssh_agent, is_planted, found: GitSettings::default() };
        let main = reader.read(None, 0);
        let config = self
            .env
            .iter()
            .find(|(name, _)| *name == "XDG_CONFIG_HOME")
            .map_or(home.join(".config"), |it| it.1.clone().into());
        for name in ["git/ignore", "git/attributes"] {
            reader.found.files.extend(
                reader.content(&config.join(name)).map(|it| (Path::new(".config").join(name), it)),
            );
        }
        reader.found.files.push((".gitconfig".into(), main.into_bytes()));
        reader.found
    }
}

/// `a.b.c` gives `a`, `b` and `c`, where `b` may have dots.
pub fn split_git_key(key: &str) -> (&str, Option<&str>, &str) {
    let (section, rest) = key.split_once('.').unwrap_or_default();
    rest.rsplit_once('.').map_or((section, None, rest), |(sub, name)| (section, Some(sub), name))
}

pub fn git_setting(key: &str, value: &str) -> String {
    let (section, sub, name) = split_git_key(key);
    format!(
        "[{section}{}]\n\t{name} = {}\n",
        sub.map(|it| format!(" {}", quoted(it))).unwrap_or_default(),
        quoted(value)
    )
}

struct Reader<'a> {
    git: &'a HostGit,
    home: &'a Path,
    has_ssh_agent: bool,
    is_planted: &'a dyn Fn(&Path) -> bool,
    found: GitSettings,
}

impl Reader<'_> {
    fn content(&self, file: &Path) -> Option<Vec<u8>> {
        std::fs::read(Some(file).filter(|it| it.is_file() && !(self.is_planted)(it))?).ok()
    }

    fn keep(&mut self, content: Vec<u8>) -> String {
        let name = format!(".gitconfig-{}", self.found.files.len());
        self.found.files.push(((&name).into(), content));
        name
    }

    /// The public key to sign with, if the user's agent can do that for the box.
    fn signing_key(&self, entries: &[[String; 3]]) -> Option<String> {
        let value = |key: &str| entries.iter().rfind(|it| it[1] == key).map(|it| &*it[2]);
        let key = value("user.signingkey")
            .filter(|_| self.has_ssh_agent && value("gpg.format") == Some("ssh"))?;
        let file = key.strip_prefix("~/").map_or(key.into(), |rest| self.home.join(rest));
        let public = self.content(&if key.ends_with(".pub") {
            file
        } else {
            file.with_added_extension("pub")
        });
        let public = public
            .and_then(|it| String::from_utf8(it).ok())
            .unwrap_or(key.trim_start_matches("key::").into());
        ["ssh-", "ecdsa-", "sk-"]
            .iter()
            .any(|it| public.starts_with(it))
            .then(|| format!("key::{}", public.trim()))
    }

    fn read(&mut self, file: Option<&Path>, depth: usize) -> String {
        let entries = self.git.list(file, true).unwrap_or_default();
        let signing_key = self.signing_key(&entries);
        let mut text = signing_key
            .iter()
            .map(|key| git_setting("gpg.format", "ssh") + &git_setting("user.signingkey", key))
            .collect::<String>();
        for [origin, key, value] in &entries {
            let (section, sub, name) = split_git_key(key);
            let path = value
                .strip_prefix("~/")
                .map_or(Path::new(origin).with_file_name(value), |rest| self.home.join(rest));
            // A config that the box can write must not have the host read other files for it.
            let may_name_files = !(self.is_planted)(origin.as_ref());
            let is_left_out = LEFT_OUT
                .split_whitespace()
                .any(|it| it == section || it.split_once('.') == Some((section, name)));
            let has_login = sub.is_some_and(|it| it.starts_with("http") && it.contains('@'));
            let is_secret = section != "alias" && is_secret_name(name)
                || has_login
                || !secrets_in_code(value).is_empty();
            if let Some(condition) = sub.filter(|_| section == "includeif") {
                if depth < MAX_INCLUDE_DEPTH && may_name_files {
                    let included = self.read(Some(&path), depth + 1);
                    // In the box the project is at its real path, and `~` is no link.
                    let real_home =
                        self.home.canonicalize().unwrap_or_else(|_| self.home.to_owned());
                    let condition =
                        condition.replacen(":~/", &format!(":{}/", real_home.display()), 1);
                    let _ = writeln!(
                        text,
                        "[includeIf {}]\n\tpath = {}",
                        quoted(&condition),
                        self.keep(included.into())
                    );
                }
            } else if FILES.contains(&&**key) {
                let kept = self
                    .content(&path)
                    .filter(|_| may_name_files)
                    .map(|it| format!("~/{}", self.keep(it)));
                text.extend(
                    kept.or((self.is_planted)(&path).then(|| path.display().to_string()))
                        .map(|it| git_setting(key, &it)),
                );
            } else if SIGNING.contains(&&**key) && signing_key.is_none() {
                self.found.stops_signing |=
                    matches!(&*value.to_lowercase(), "true" | "yes" | "on" | "1");
            } else if !is_left_out && !is_secret {
                text += &git_setting(key, value);
            }
        }
        text
    }
}

fn quoted(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}
