//! Brings into the box the programs that the user's own MCP, hook and status-line settings name.
//!
//! Programs and their packages come read-only. Other files stay out, since an argument is as likely
//! to name a file of secrets, and the user is told of them. A `subject` is how such a notice calls
//! the setting, as in "a hook of yours".

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::variables::expand;
use crate::quoting::quoted;
use crate::settings::{entries, strings};
use crate::{AgentSetup, SetupContext};

const SCRIPT_EXTENSIONS: [&str; 13] =
    ["js", "mjs", "cjs", "ts", "mts", "py", "sh", "bash", "zsh", "rb", "pl", "php", "jar"];
const MANIFESTS: [&str; 4] = ["package.json", "pyproject.toml", "deno.json", "Gemfile"];
const SYSTEM_FOLDERS: [&str; 4] = ["/usr", "/bin", "/dev", "/proc"];

impl AgentSetup {
    /// Provides for each `command` at any depth of the user's settings for hooks or a status line.
    pub(crate) fn provide_for_commands(
        &mut self,
        context: &SetupContext<'_>,
        subject: &str,
        settings: &Value,
    ) {
        if let Some(script) = settings["command"].as_str() {
            self.pass_referenced_variables(context, settings);
            let without_operators = script.replace([';', '|', '&', '(', ')', '`'], " ");
            let mut words = shlex::split(&without_operators).unwrap_or_default();
            words.extend(strings(&settings["args"]).map(str::to_owned));
            self.provide_for_words(context, subject, None, words);
        }
        let fields = entries(settings).map(|(_, field)| field);
        for nested in fields.chain(settings.as_array().into_iter().flatten()) {
            self.provide_for_commands(context, subject, nested);
        }
    }

    /// Provides for the paths among a command's words. `cwd` is where relative paths start, if that
    /// is not the project.
    pub(crate) fn provide_for_words(
        &mut self,
        context: &SetupContext<'_>,
        subject: &str,
        cwd: Option<&str>,
        words: Vec<String>,
    ) {
        for word in words.iter().map(String::as_str).chain(cwd) {
            self.add_notice_if_host_only(subject, word);
            let operand = match word.split_once('=') {
                Some((_, value)) if word.starts_with('-') => value,
                _ => word,
            };
            let path = context.resolve(&expand(context, operand), cwd.unwrap_or_default().as_ref());
            if path.is_absolute() && path.exists() && !context.is_writable(&path) {
                self.provide_path(context, subject, path);
            }
        }
    }

    fn provide_path(&mut self, context: &SetupContext<'_>, subject: &str, path: PathBuf) {
        let is_copied = self.files.iter().any(|file| file.origin.starts_with(&path));
        let is_system = SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder));
        if is_copied || is_system || path == Path::new("/tmp") || context.home.starts_with(&path) {
            return;
        }
        let is_program = is_program(context, &path);
        let real = path.canonicalize().unwrap_or_else(|_| path.clone());
        let package = package_of(context, &real).filter(|package| is_program || *package == real);
        if let Some(package) = package {
            self.packages.push(package.to_owned());
        }
        if is_program {
            self.programs.push(path);
        } else if package.is_none() {
            let folder = if path.is_dir() { &path } else { path.parent().unwrap_or(&path) };
            let notice = format!(
                "{subject} names `{}`, which is not in the box; to put it there, add `--add-dir {}:ro`",
                path.display(),
                quoted(folder)
            );
            self.missing_paths.push((real, notice));
        }
    }
}

/// Whether `path` is an executable or a script.
fn is_program(context: &SetupContext<'_>, path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    let is_script = SCRIPT_EXTENSIONS.iter().any(|known| extension == *known);
    path.is_file() && (is_script || (context.find_program)(&path.to_string_lossy()).is_some())
}

/// The nearest folder at or above `path` that has a manifest, unless settings and logins are kept
/// in that folder.
fn package_of<'a>(context: &SetupContext<'_>, path: &'a Path) -> Option<&'a Path> {
    let home = context.home.canonicalize().unwrap_or_default();
    let holds_settings = |folder: &Path| {
        let is_hidden =
            folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let parent = folder.parent().unwrap_or(folder);
        home.starts_with(folder)
            || is_hidden
            || parent.ends_with(".config")
            || parent.ends_with(".local/share")
    };
    let has_manifest = |folder: &&Path| MANIFESTS.iter().any(|name| folder.join(name).is_file());
    path.ancestors().find(has_manifest).filter(|folder| !holds_settings(folder))
}
