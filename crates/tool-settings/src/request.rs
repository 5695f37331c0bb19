//! What must be known of the host and of the box in order to carry settings from one to the other.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The names of the tools whose settings are wanted.
    pub tools: &'a [&'a str],
    /// The user's variables.
    pub env: &'a BTreeMap<String, OsString>,
    pub home: &'a Path,
    pub reads_system_files: bool,
    pub project: Option<&'a Path>,
    /// The folders that the box can write, by their real paths.
    pub writable: &'a [&'a Path],
    /// Whether the box has this path of the host's.
    pub is_in_box: &'a dyn Fn(&Path) -> bool,
    /// The value of a variable that the box has already, such as `CARGO_HOME`.
    pub box_variable: &'a dyn Fn(&str) -> Option<String>,
    /// Whether the user or runpen has decided on this variable, so that it is to be left alone.
    pub is_decided: &'a dyn Fn(&str) -> bool,
    pub is_container: bool,
    pub has_ssh_agent: bool,
    /// The names that the user has given hosts with `--secret`. A token's is `TOOL:ID`.
    pub lent_tokens: &'a [&'a str],
    /// The hosts for which git has a login already. One in `.netrc` would hide that.
    pub logged_in_hosts: &'a [&'a str],
}

impl<'a> Request<'a> {
    /// For the settings of these tools as the host itself has them, where no run is under way.
    pub fn on_host(
        tools: &'a [&'a str],
        env: &'a BTreeMap<String, OsString>,
        home: &'a Path,
    ) -> Self {
        Self {
            tools,
            env,
            home,
            reads_system_files: false,
            project: None,
            writable: &[],
            is_in_box: &|_| true,
            box_variable: &|_| None,
            is_decided: &|_| false,
            is_container: false,
            has_ssh_agent: false,
            lent_tokens: &[],
            logged_in_hosts: &[],
        }
    }

    /// The user's value of a variable, unless that is empty.
    pub(crate) fn variable(&self, name: &str) -> Option<&'a str> {
        self.env.get(name)?.to_str().filter(|value| !value.is_empty())
    }

    /// Whether a box could have written `path`, or a link on the way to it.
    pub(crate) fn is_planted(&self, path: &Path) -> bool {
        runpen_files::passes_through(path, self.writable)
    }
}
