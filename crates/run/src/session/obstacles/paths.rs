//! Finds the paths that a failed command mentions, and judges those that only the host has.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use runpen_files::{is_program, normalise, real_path};
use runpen_sandbox::{Searched, has_secret_name, search_for_secrets};
use runpen_store::Obstacle;

use crate::mounts::lending::read_for_search;

const MAX_CANDIDATES: usize = 400;
/// A path with more spaces is not found.
const MAX_WORDS: usize = 4;
const MAX_SEARCHED_ENTRIES: usize = 300;
/// The kernel's and runpen's own, and those in which a look at a name asks a server.
const NEVER_LOOKED_AT: [&str; 7] =
    ["/proc", "/sys", "/net", "/afs", "/dev/fd", "/dev/pts", runpen_guest::BOX_FOLDER];
/// In a container these are the image's, and the host's would be of no use.
const OF_IMAGE: [&str; 8] = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/nix", "/snap"];
/// Outside the home, the folders in which programs keep their settings and state.
const OF_PROGRAMS: [&str; 4] = ["/etc", "/var/lib", "/run", "/root"];

/// The absolute paths that `text` may mention, in any language and with any quoting. A message does not
/// say where a path with spaces ends, so each reading is among them.
pub fn mentioned(text: &str, cwd: &Path, home: &Path) -> Vec<PathBuf> {
    let text = text
        .replace("\\ ", " ")
        .replace("${HOME}/", "~/")
        .replace("$HOME/", "~/")
        .replace("file://", " ");
    let mut paths = Vec::new();
    let ends_path = |c: char| c.is_control() || "\"'`‘’“”«»„:;,=|&<>()[]{}".contains(c);
    // The cause of a failure is mostly at the end.
    for phrase in text.rsplit(ends_path) {
        let words: Vec<_> = phrase.split(' ').collect();
        for (start, word) in words.iter().enumerate().filter(|(_, word)| word.contains('/')) {
            let has_clear_start = word.starts_with(['/', '~', '.']);
            let longest = if has_clear_start { MAX_WORDS.min(words.len() - start) } else { 1 };
            for len in (1..=longest).rev() {
                let typed = words[start..start + len].join(" ");
                let typed = typed.trim_end_matches(['.', '*', ' ']);
                let path = typed
                    .strip_prefix("~/")
                    .map_or_else(|| cwd.join(typed), |rest| home.join(rest));
                let path = normalise(&path);
                if !typed.starts_with("//") && !paths.contains(&path) {
                    paths.push(path);
                }
            }
        }
        if paths.len() >= MAX_CANDIDATES {
            break;
        }
    }
    paths
}

/// What is needed in order to judge a path of the host.
pub struct PathJudge {
    /// The real path of the user's home.
    pub home: PathBuf,
    /// The real paths of the box's roots and of runpen's own folders, of which nothing is said.
    pub unmentioned: Vec<PathBuf>,
    pub has_image: bool,
}

impl PathJudge {
    /// Where `path` leads on the host, if that is somewhere which the user could give the box.
    pub fn on_host(&self, path: &Path) -> Option<PathBuf> {
        let is_in =
            |path: &Path, folders: &[&str]| folders.iter().any(|folder| path.starts_with(folder));
        if is_in(path, &NEVER_LOOKED_AT) {
            return None;
        }
        let real = path.canonicalize().ok()?;
        let overlaps = |other: &PathBuf| runpen_files::paths_overlap(&real, other);
        let is_left_alone = self.home.starts_with(&real)
            || self.unmentioned.iter().any(overlaps)
            || is_in(&real, &NEVER_LOOKED_AT)
            || self.has_image && is_in(&real, &OF_IMAGE)
            || real.to_str().is_none_or(|text| text.contains(char::is_control));
        (!is_left_alone).then_some(real)
    }

    /// `real` is a path that the host has and the box lacks.
    pub fn obstacle(&self, real: &Path) -> Option<Obstacle> {
        let kind = real.metadata().ok()?.file_type();
        let path = real.into();
        Some(if kind.is_socket() {
            Obstacle::Socket { path }
        } else if kind.is_char_device() || kind.is_dir() && real.starts_with("/dev") {
            Obstacle::Device { path }
        } else if !kind.is_file() && !kind.is_dir() {
            return None;
        } else if self.may_hold_secrets(real) {
            Obstacle::PrivatePath { path }
        } else {
            Obstacle::HostPath { path }
        })
    }

    /// The box chooses which paths the user is advised to add. So where programs keep their own files,
    /// only what has been searched to its end counts as harmless.
    fn may_hold_secrets(&self, real: &Path) -> bool {
        let in_home = real.strip_prefix(&self.home).ok();
        let is_hidden = |part: &&std::ffi::OsStr| part.as_encoded_bytes().starts_with(b".");
        let mut from_hidden =
            in_home.unwrap_or(real).iter().skip_while(|part| !is_hidden(part)).peekable();
        let is_of_program = from_hidden.peek().is_some()
            || in_home.is_none() && OF_PROGRAMS.iter().any(|folder| real.starts_with(folder));
        if from_hidden.any(has_secret_name) {
            return true;
        }
        if !is_of_program {
            return real.file_name().is_some_and(has_secret_name)
                || search_for_secrets(&read_for_search(real)) != Searched::Clean;
        }
        let mut pending = vec![real.to_owned()];
        for _ in 0..MAX_SEARCHED_ENTRIES {
            let Some(path) = pending.pop() else { return false };
            let name = path.file_name().unwrap_or_default();
            let text = read_for_search(&path);
            let is_unsearchable = text.contains(&0) && !is_program(&path);
            if has_secret_name(name)
                || name.to_string_lossy().contains("history")
                || is_unsearchable
                || search_for_secrets(&text) != Searched::Clean
            {
                return true;
            }
            pending
                .extend(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        }
        true
    }
}

/// The real path of each of `folders`.
pub fn real_paths<'a>(folders: impl IntoIterator<Item = &'a Path>) -> Vec<PathBuf> {
    folders.into_iter().map(real_path).collect()
}

#[cfg(test)]
mod tests {
    use runpen_files::Dir;

    use super::*;

    #[test]
    fn a_path_is_found_in_any_programs_words() {
        for (text, expected) in [
            ("cat: /srv/my data/a.csv: No such file or directory", "/srv/my data/a.csv"),
            ("FileNotFoundError: [Errno 2] No such file or directory: '/srv/a.csv'", "/srv/a.csv"),
            ("ls: Zugriff auf „/srv/a“ nicht möglich", "/srv/a"),
            ("Executable doesn't exist at /h/.cache/x/chrome\n", "/h/.cache/x/chrome"),
            ("cannot open /etc/app.d/*", "/etc/app.d"),
            ("failed to read `../lib/Cargo.toml`.", "/h/lib/Cargo.toml"),
            ("wc -l ~/my\\ notes --in=$HOME/b", "/h/my notes"),
            ("wc -l ~/a --in=$HOME/b", "/h/b"),
            ("Cannot find module file:///srv/a.mjs imported", "/srv/a.mjs"),
            ("open data/a.csv failed", "/h/shop/data/a.csv"),
        ] {
            let found = mentioned(text, "/h/shop".as_ref(), "/h".as_ref());
            assert!(found.contains(&expected.into()), "{text}: {found:?}");
        }
    }

    #[test]
    fn nobody_is_advised_to_add_what_may_hold_secrets() {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        let secret = "token = m4deUp7Hq2xN5vLp9Rb4Tz";
        for (file, text) in [
            ("data/a.csv", "1"),
            ("data/app.ini", secret),
            (".config/plain/config", "colour = red"),
            (".config/tool/deep/hosts.yml", secret),
            (".browser/Cookies.db", "\0"),
            (".ssh/config", "Host a"),
            (".zsh_history", "ls"),
            ("shop/file", ""),
        ] {
            Dir::open(&home).unwrap().write(file, text.as_bytes(), 0o644).unwrap();
        }
        let judge = PathJudge {
            home: home.clone(),
            unmentioned: vec![home.join("shop")],
            has_image: false,
        };
        let is_advised = |path: &str| {
            let obstacle = judge.obstacle(&judge.on_host(&home.join(path))?)?;
            Some(matches!(obstacle, Obstacle::HostPath { .. }))
        };
        for path in ["data", "data/a.csv", ".config/plain"] {
            assert_eq!(is_advised(path), Some(true), "{path}");
        }
        for path in
            ["data/app.ini", ".config", ".config/tool", ".browser", ".ssh/config", ".zsh_history"]
        {
            assert_eq!(is_advised(path), Some(false), "{path}");
        }
        for path in ["", "..", "shop/file", "missing"] {
            assert_eq!(is_advised(path), None, "{path}");
        }
    }
}
