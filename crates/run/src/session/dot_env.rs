//! The project's `.env`, and what direnv had loaded for it, for commands and MCP servers.
//!
//! Invariant: the agent can write that file, so the file never decides the agent's own login or
//! provider, runpen's own variables, or the host's. Its values are read from the project's files at
//! each start, so they are in no launch, and a replay has the values of checkpoint 0.

use std::collections::BTreeSet;
use std::path::Path;

use runpen_agents::{Agent, AgentKind, is_provider_variable};
use runpen_files::{Dir, DotEnv, OsText, parse_dotenv};
use runpen_guest::protocol::EnvSwap;
use runpen_host::Reporter;

use crate::launch::definition::Launch;
use crate::network::variables::is_reserved_variable;

const MAX_FILE_LEN: u64 = 1 << 20;
/// The kernel takes no longer variable.
const MAX_VALUE_LEN: usize = 100 << 10;
const MAX_BAD_LINES_SHOWN: usize = 8;
/// Variables that the file cannot set, in upper or lower case.
const PROTECTED: [&str; 10] = [
    "PATH",
    "SHELL",
    "PWD",
    "USER",
    "BASH_ENV",
    "ENV",
    "ZDOTDIR",
    "SSH_AUTH_SOCK",
    "NO_PROXY",
    "ALL_PROXY",
];
/// The endings of `.env.*` files that no app loads.
const EXAMPLE_ENDINGS: [&str; 6] = ["example", "sample", "template", "dist", "defaults", "bak"];

/// The variables that the project's `.env` is allowed to set.
#[derive(Clone, Default)]
pub struct ProjectEnv {
    pub variables: Vec<(String, OsText)>,
    /// The variables from direnv, which beat the file's, as they do in the user's terminal.
    from_direnv: Vec<(String, OsText)>,
}

impl ProjectEnv {
    /// `files` is where the host has the project's files. Mistakes in `.env` are reported.
    pub fn read(launch: &Launch, files: &Path, reporter: &dyn Reporter) -> Self {
        let from_direnv = launch.host_setup.iter().flat_map(|setup| &setup.direnv_variables);
        // A fork may have been given one of them anew.
        let from_direnv: Vec<_> =
            from_direnv.filter(|(name, _)| !launch.env.agent.contains_key(name)).cloned().collect();
        let mut variables = Vec::new();
        if let Some(already_set) = &launch.env.dot_env_except
            && let Ok(project) = Dir::open(files)
        {
            variables = Self::read_except(&project, already_set, reporter).variables;
        }
        variables.retain(|(name, _)| from_direnv.iter().all(|(loaded, _)| loaded != name));
        Self { variables, from_direnv }
    }

    /// The line that names the variables from the file, since they can change what a test does.
    pub fn notice(&self) -> Option<String> {
        let names: Vec<_> = self.variables.iter().map(|(name, _)| name.as_str()).collect();
        (!names.is_empty()).then(|| format!(
            "commands get these variables from the project's `.env`, so tests may use them too: {}; `--ignore-dot-env` or the setting `dot_env = false` leaves them out",
            names.join(" ")
        ))
    }

    fn all(&self) -> impl Iterator<Item = &(String, OsText)> {
        self.variables.iter().chain(&self.from_direnv)
    }

    fn read_except(project: &Dir, already_set: &[String], reporter: &dyn Reporter) -> Self {
        let Some(file_name) = resolve_link(project) else {
            reporter.warn("the project's `.env` is a link to no plain file in the project, so it is not read; `-e` and your global `.env` also set variables");
            return Self::default();
        };
        let parsed = parse_file(project, &file_name);
        if parsed == DotEnv::default() {
            return Self::default();
        }
        warn_of_bad_lines(&parsed.bad_lines, reporter);

        // An app's own loader never replaces a variable, so one from `.env` would beat `.env.test`.
        let in_siblings = variables_in_siblings(project, &file_name);
        let mut variables = Vec::new();
        let mut refused = Vec::new();
        for (name, value) in parsed.variables {
            if already_set.contains(&name) || in_siblings.contains(&name) {
                continue;
            }
            if is_refused(&name, &value) {
                refused.push(name);
            } else {
                variables.push((name, value.into()));
            }
        }
        if !refused.is_empty() {
            reporter.warn(&format!("the project's `.env` cannot set {}", refused.join(", ")));
        }
        Self { variables, ..Self::default() }
    }

    /// The variables that the run's program gets itself. An agent gets none, the user's shell gets
    /// all, and any other program gets all but those that would choose a provider for it.
    pub fn for_program(&self, agent: &dyn Agent) -> impl Iterator<Item = (String, OsText)> {
        let kind = agent.kind();
        let is_given = move |name: &str| {
            kind == AgentKind::UserShell
                || (kind == AgentKind::Program && !is_provider_variable(name))
        };
        self.all().filter(move |(name, _)| is_given(name)).cloned()
    }

    /// What the shims must change so that commands and MCP servers get the variables.
    pub fn swaps(&self, launch: &Launch) -> impl Iterator<Item = EnvSwap> {
        self.all().map(|(name, value)| EnvSwap {
            name: name.clone(),
            from: launch.env.agent.get(name).cloned().unwrap_or_default(),
            to: Some(value.clone()),
            even_if_unset: true,
        })
    }
}

/// The name of the file to read for `.env`. `None` if `.env` is a link to no plain file in the
/// project: the agent may have made that link, to a file that the box cannot read.
fn resolve_link(project: &Dir) -> Option<String> {
    let Ok(target) = project.link_target(".env") else { return Some(".env".into()) };
    let name = target.to_str()?.trim_start_matches("./");
    project.file(name).ok()?;
    Some(name.into())
}

/// A file that cannot be read counts as empty.
fn parse_file(project: &Dir, name: &str) -> DotEnv {
    parse_dotenv(&project.read(name, MAX_FILE_LEN).unwrap_or_default())
}

/// The names of the variables that files such as `.env.test` set, apart from `main_file`.
fn variables_in_siblings(project: &Dir, main_file: &str) -> BTreeSet<String> {
    let is_sibling = |name: &str| {
        name != main_file
            && name.starts_with(".env.")
            && !EXAMPLE_ENDINGS.iter().any(|ending| name.ends_with(ending))
    };
    let file_names = project.names().unwrap_or_default();
    file_names
        .iter()
        .filter_map(|name| name.to_str())
        .filter(|name| is_sibling(name))
        .flat_map(|sibling| parse_file(project, sibling).variables)
        .map(|(variable, _)| variable)
        .collect()
}

fn is_refused(name: &str, value: &str) -> bool {
    is_reserved_variable(name)
        || name.starts_with("RUNPEN_")
        || PROTECTED.contains(&&*name.to_ascii_uppercase())
        || value.len() > MAX_VALUE_LEN
}

fn warn_of_bad_lines(numbers: &[usize], reporter: &dyn Reporter) {
    if numbers.is_empty() {
        return;
    }
    let shown: Vec<_> = numbers.iter().take(MAX_BAD_LINES_SHOWN).map(usize::to_string).collect();
    reporter.warn(&format!(
        "line {} of the project's `.env` is not `NAME=VALUE` with its quotes closed, so it is passed over",
        shown.join(", ")
    ));
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use runpen_agents::{EXEC, KNOWN, SHELL};
    use runpen_host::Notices;
    use tempfile::TempDir;

    use super::*;

    fn project(files: &[(&str, &str)]) -> TempDir {
        let folder = TempDir::new().unwrap();
        for (name, text) in files {
            fs_err::write(folder.path().join(name), text).unwrap();
        }
        folder
    }

    /// Reads `.env` with `GIVEN` set already. Each warning must start as the one in `warnings` does.
    #[track_caller]
    fn check(project: &TempDir, variables: &[&str], warnings: &[&str]) {
        let notices = Notices::default();
        let project = Dir::open(project.path()).unwrap();
        let env = ProjectEnv::read_except(&project, &["GIVEN".into()], &notices);
        assert_eq!(Vec::from_iter(env.variables.iter().map(|(name, _)| name)), variables);
        let notices = notices.take();
        assert_eq!(notices.len(), warnings.len(), "{notices:?}");
        for (notice, start) in notices.iter().zip(warnings) {
            assert!(notice.starts_with(start), "{notice}");
        }
    }

    #[test]
    fn a_variable_that_is_set_elsewhere_is_left_alone() {
        let files =
            [(".env", "A=1\nB=2\nC=3\nGIVEN=4"), (".env.test", "B=5"), (".env.example", "C=6")];
        check(&project(&files), &["A", "C"], &[]);
    }

    #[test]
    fn bad_lines_and_protected_variables_are_reported() {
        let text = "A=1\npath=/x\nnonsense\nRUNPEN_X=1\nHTTPS_PROXY=x";
        let refusal = "the project's `.env` cannot set path, RUNPEN_X, HTTPS_PROXY";
        check(&project(&[(".env", text)]), &["A"], &["line 3 of", refusal]);
    }

    #[test]
    fn a_link_is_followed_only_within_the_project() {
        let linked = project(&[(".env.local", "A=1")]);
        symlink("./.env.local", linked.path().join(".env")).unwrap();
        check(&linked, &["A"], &[]);

        let other = project(&[]);
        symlink(linked.path().join(".env.local"), other.path().join(".env")).unwrap();
        check(&other, &[], &["the project's `.env` is a link to no plain file"]);
    }

    #[test]
    fn only_the_users_shell_gets_a_provider_key_and_an_agent_gets_nothing() {
        let variables = ["A", "OPENAI_API_KEY"].map(|name| (name.into(), "1".into()));
        let env = ProjectEnv { variables: variables.into(), ..ProjectEnv::default() };
        let names = |agent| Vec::from_iter(env.for_program(agent).map(|(name, _)| name));
        assert_eq!(names(SHELL), ["A", "OPENAI_API_KEY"]);
        assert_eq!(names(EXEC), ["A"]);
        assert!(KNOWN.iter().all(|&agent| names(agent).is_empty()));
    }
}
