//! The user's git identity, without the rest of their git settings, which can hold credentials.

use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Who commits, and what decides the bytes and names that get committed.
const KEYS: [&str; 9] = [
    "user.name",
    "user.email",
    "author.name",
    "author.email",
    "committer.name",
    "committer.email",
    "init.defaultbranch",
    "core.autocrlf",
    "core.eol",
];
const MAX_INCLUDE_DEPTH: usize = 3;

/// Files for the box's home. A conditional include stays one, for git in the box to judge, so
/// git on the host never looks at the project. `env` is what git needs to find its settings.
pub fn git_identity(git: &Path, home: &Path, env: &[(&str, OsString)]) -> Vec<(PathBuf, Vec<u8>)> {
    let mut reader = Reader { git, home, env, files: Vec::new() };
    let main = reader.read(None, 0);
    reader.files.extend((!main.is_empty()).then(|| (".gitconfig".into(), main.into_bytes())));
    reader.files
}

struct Reader<'a> {
    git: &'a Path,
    home: &'a Path,
    env: &'a [(&'a str, OsString)],
    files: Vec<(PathBuf, Vec<u8>)>,
}

impl Reader<'_> {
    fn read(&mut self, file: Option<&Path>, depth: usize) -> String {
        let mut command = Command::new(self.git);
        command
            .env_clear()
            .envs(self.env.iter().cloned())
            .env("GIT_DIR", "/dev/null")
            .current_dir("/");
        command
            .args(["config", "--list", "--null", "--includes", "--show-origin"])
            .stdin(Stdio::null());
        command.args(file.into_iter().flat_map(|file| [OsStr::new("--file"), file.as_os_str()]));
        let listing = command.output().map(|output| output.stdout).unwrap_or_default();
        let listing = String::from_utf8_lossy(&listing);

        let mut text = String::new();
        let mut fields = listing.split('\0');
        while let (Some(origin), Some(entry)) = (fields.next(), fields.next()) {
            let Some((key, value)) = entry.split_once('\n') else { continue };
            let condition =
                key.strip_prefix("includeif.").and_then(|rest| rest.strip_suffix(".path"));
            if let Some((section, name)) = key.split_once('.').filter(|_| KEYS.contains(&key)) {
                let _ = writeln!(text, "[{section}]\n\t{name} = {}", quoted(value));
            } else if let Some(condition) = condition.filter(|_| depth < MAX_INCLUDE_DEPTH) {
                let beside = Path::new(origin.trim_start_matches("file:")).with_file_name(value);
                let path = value.strip_prefix("~/").map_or(beside, |rest| self.home.join(rest));
                let included = self.read(Some(&path), depth + 1);
                // In the box the project is at its real path, and `~` is no link.
                let real_home = self.home.canonicalize().unwrap_or_else(|_| self.home.to_owned());
                let condition =
                    &condition.replacen(":~/", &format!(":{}/", real_home.display()), 1);
                let name = format!(".gitconfig-{}", self.files.len());
                let _ = writeln!(text, "[includeIf {}]\n\tpath = {name}", quoted(condition));
                self.files.push((name.into(), included.into_bytes()));
            }
        }
        text
    }
}

fn quoted(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}
