//! What the user's own MCP, hook and status-line settings name, and so bring into the box.
//!
//! Programs and their packages come read-only. Other files do not, since an argument is as likely
//! to name a key file; those, and what needs the desktop or a daemon, are told to the user.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::files::entries;
use crate::shell::quoted;
use crate::{Host, Server, Setup};

const SCRIPT_ENDINGS: [&str; 13] =
    ["js", "mjs", "cjs", "ts", "mts", "py", "sh", "bash", "zsh", "rb", "pl", "php", "jar"];
const MANIFESTS: [&str; 4] = ["package.json", "pyproject.toml", "deno.json", "Gemfile"];
const NEEDS_THE_HOST: [(&str, &[&str]); 4] = [
    ("a container engine", &["docker", "podman", "nerdctl"]),
    (
        "your desktop",
        &[
            "notify-send",
            "paplay",
            "aplay",
            "pw-play",
            "xdg-open",
            "xclip",
            "xsel",
            "wl-copy",
            "zenity",
            "kdialog",
            "spd-say",
            "espeak",
        ],
    ),
    ("a session on your machine", &["tmux", "systemctl", "dbus-send"]),
    ("your vault or SSH keys", &["op", "secret-tool", "pass", "ssh"]),
];
const EDITOR_LINKS: [&str; 3] =
    ["CLAUDE_CODE_SSE_PORT", "GEMINI_CLI_IDE_SERVER_PORT", "OPENCODE_EDITOR_SSE_PORT"];
const UNBOXED: &str = "to use it, run with `--box none`";

/// Each `$NAME`, `${NAME}` or `${NAME:-default}` in a text: all of it, the name, and the default.
fn references(text: &str) -> impl Iterator<Item = (&str, &str, Option<&str>)> {
    text.match_indices('$').filter_map(|(at, _)| {
        let rest = &text[at + 1..];
        let (len, inner) = match rest.strip_prefix('{') {
            Some(braced) => braced.split_once('}').map(|(inner, _)| (inner.len() + 2, inner))?,
            None => rest
                .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                .next()
                .map(|it| (it.len(), it))?,
        };
        let (name, default) = inner.split_once(":-").map_or((inner, None), |(a, b)| (a, Some(b)));
        (!name.is_empty()).then(|| (&text[at..=at + len], name, default))
    })
}

/// Fills in the variables that are set or have a default.
pub(crate) fn expand(host: &Host<'_>, text: &str) -> String {
    let (mut done, mut rest) = (String::new(), text);
    for (whole, name, default) in references(text) {
        let Some((before, after)) = rest.split_once(whole) else { continue };
        done.extend([before, host.text(name).as_deref().or(default).unwrap_or(whole)]);
        rest = after;
    }
    done + rest
}

impl Setup {
    /// Takes in a table of servers from the user's own settings.
    pub(crate) fn bring_servers(&mut self, host: &Host<'_>, servers: &Value) {
        for (name, entry) in entries(servers) {
            let Some(server) = Server::read(name, entry) else { continue };
            let what = format!("the MCP server `{name}`");
            self.pass_named_variables(host, entry);
            self.base_urls.extend(server.url.iter().map(|url| expand(host, url)));
            let folder = entry["cwd"].as_str().map(|folder| expand(host, folder));
            let words = server.command.iter().flat_map(|word| match word.contains(' ') {
                // It may be a script for a shell.
                true => [vec![word.clone()], shlex::split(word).unwrap_or_default()].concat(),
                false => vec![word.clone()],
            });
            self.bring_words(host, &what, folder.as_deref(), words);
        }
    }

    /// Takes in each `command` at any depth of the user's own settings for hooks or a status line.
    pub(crate) fn bring_commands(&mut self, host: &Host<'_>, what: &str, settings: &Value) {
        if let Some(script) = settings["command"].as_str() {
            self.pass_named_variables(host, settings);
            let spaced = script.replace([';', '|', '&', '(', ')', '`'], " ");
            let args = crate::files::strings(&settings["args"]).map(str::to_owned);
            self.bring_words(
                host,
                what,
                None,
                shlex::split(&spaced).into_iter().flatten().chain(args),
            );
        }
        let inner =
            entries(settings).map(|(_, it)| it).chain(settings.as_array().into_iter().flatten());
        inner.for_each(|inner| self.bring_commands(host, what, inner));
    }

    /// `folder` is where the words' relative paths start, if that is not the project.
    pub(crate) fn bring_words(
        &mut self,
        host: &Host<'_>,
        what: &str,
        folder: Option<&str>,
        words: impl Iterator<Item = String>,
    ) {
        for word in words.chain(folder.map(str::to_owned)) {
            if let Some((need, _)) = NEEDS_THE_HOST
                .iter()
                .find(|(_, programs)| programs.contains(&word.trim_start_matches("/usr/bin/")))
            {
                self.notice(format!(
                    "{what} runs `{word}`, which needs {need} and cannot work in the box; {UNBOXED}"
                ));
            }
            let value =
                word.split_once('=').filter(|_| word.starts_with('-')).map_or(&*word, |it| it.1);
            let value = expand(host, value);
            let path = match value.strip_prefix("~/") {
                Some(rest) => host.home.join(rest),
                None => Path::new(folder.unwrap_or_default()).join(value),
            };
            if path.is_absolute() && path.exists() && !host.is_writable(&path) {
                self.bring_path(host, what, path);
            }
        }
    }

    fn bring_path(&mut self, host: &Host<'_>, what: &str, path: PathBuf) {
        let is_copied = self.files.iter().any(|file| file.origin.starts_with(&path));
        let is_system = ["/usr", "/bin", "/dev", "/proc"].iter().any(|it| path.starts_with(it));
        if is_copied || is_system || path == Path::new("/tmp") || host.home.starts_with(&path) {
            return;
        }
        let is_script =
            path.extension().is_some_and(|it| SCRIPT_ENDINGS.iter().any(|end| it == *end));
        let is_program =
            path.is_file() && (is_script || (host.find)(&path.to_string_lossy()).is_some());
        let real = path.canonicalize().unwrap_or_else(|_| path.clone());
        let package = package_of(host, &real).filter(|package| is_program || *package == real);
        self.packages.extend(package.map(Path::to_owned));
        if is_program {
            self.programs.push(path);
        } else if package.is_none() {
            let folder = if path.is_dir() { &path } else { path.parent().unwrap_or(&path) };
            self.missing_paths.push((
                real.clone(),
                format!(
                    "{what} names `{}`, which is not in the box; to put it there, add `--add-dir {}:ro`",
                    path.display(),
                    quoted(folder)
                ),
            ));
        }
    }

    pub(crate) fn pass_named_variables(&mut self, host: &Host<'_>, settings: &Value) {
        for (_, name, _) in references(&settings.to_string()) {
            self.pass_variable(host, name);
        }
    }

    /// Says which of the agent's own features stop at the box's wall.
    pub(crate) fn name_desktop_features(&mut self, host: &Host<'_>) {
        if EDITOR_LINKS.iter().any(|name| host.text(name).is_some()) {
            self.notice(format!("the link to your editor cannot work in the box; {UNBOXED}"));
        }
        if ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| host.text(name).is_some()) {
            self.notice(
                "pasting an image cannot work in the box; save it in the project and give its path"
                    .into(),
            );
        }
    }
}

/// The nearest folder at or above `path` that has a manifest, unless it is one where settings and
/// logins are kept.
fn package_of<'a>(host: &Host<'_>, path: &'a Path) -> Option<&'a Path> {
    let home = host.home.canonicalize().unwrap_or_default();
    let holds_settings = |folder: &Path| {
        let is_hidden =
            folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let above = folder.parent().unwrap_or(folder);
        home.starts_with(folder)
            || is_hidden
            || above.ends_with(".config")
            || above.ends_with(".local/share")
    };
    let has_manifest = |folder: &&Path| MANIFESTS.iter().any(|name| folder.join(name).is_file());
    path.ancestors().find(has_manifest).filter(|folder| !holds_settings(folder))
}
