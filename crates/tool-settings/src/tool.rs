//! The types in which the table describes a tool.

use crate::pattern::capture;

/// The id of the registry that a tool uses when no other is named.
pub const DEFAULT_ID: &str = "default";

pub struct Tool {
    pub name: &'static str,
    /// Each path is written as a shell would take it. `<node>` stands for the installation of that
    /// program, and a path that is not below `~` or a variable is the system's.
    pub(crate) files: &'static [(&'static str, Format)],
    /// The variables that are settings. One that ends in `*` is a prefix, which is no part of the key.
    pub(crate) variables: &'static [&'static str],
    /// Patterns for keys, with spaces between them, and what those keys mean. The first match counts.
    /// See [`capture`]: `{}` takes a registry's id, or its URL.
    pub(crate) roles: &'static [(&'static str, Role)],
    /// The project's own files, which may refer to the user's variables.
    pub(crate) project_files: &'static [&'static str],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Npmrc,
    /// The first generation of Yarn's.
    Yarnrc,
    Ini,
    GoEnv,
    /// Java's.
    Properties,
    Toml,
    Yaml,
    Xml,
    Netrc,
    Ssh,
    /// Groovy or Kotlin.
    GradleScript,
    /// Code that cannot be filtered, and so is only named.
    ShellScript,
}

/// What a setting means. One that has no role comes along unless its name or value may be a secret.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// One or more URLs from which packages come.
    Registry,
    /// The same, for the registry that gets a token with no id.
    DefaultRegistry,
    /// A URL under a name of the user's choice. It is a registry if its name or its path says so.
    AnyUrl,
    /// Go's patterns for the modules that come straight from their own hosts.
    PrivateHosts,
    Token(Encoding),
    /// A file of trusted certificates, or their text. The box gets those in its own bundle.
    Authority,
    /// Words for a command line, among which each `-Dkey=value` is a setting.
    Options,
    /// The name sounds secret, but is not.
    PlainName,
    /// The value may look secret, but is not.
    Public,
    /// Names one of the host's programs, which a container lacks.
    HostProgram,
    /// A file of ssh's with more settings.
    Include,
    /// A key of ssh's, of which only the public half may come along.
    Identity,
    /// The box has its own, as for a proxy or a cache.
    Replaced,
    /// Cannot work in a box. The text says why.
    Unusable(&'static str),
}

/// How a setting spells its token.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    Plain,
    Base64,
    /// `USER:PASSWORD`, as it is or in base64.
    Account,
    /// A user's name, which is a token only if it looks like one.
    Login,
}

impl Tool {
    /// The user's own files, as a shell would take each: at their usual place, and where a variable moves them.
    pub fn usual_paths(&self) -> impl Iterator<Item = String> {
        let of_user =
            self.files.iter().map(|(path, _)| *path).filter(|path| path.starts_with(['~', '$']));
        of_user.flat_map(|path| {
            let usual = path.split_once(":-").filter(|_| !path.starts_with("${XDG_"));
            usual.map(|(_, usual)| usual.replacen('}', "", 1)).into_iter().chain([path.into()])
        })
    }

    /// The role of `key`, and the id in it if the pattern takes one.
    pub(crate) fn role_of<'a>(&self, key: &'a str) -> Option<(Role, Option<&'a str>)> {
        self.roles.iter().find_map(|(patterns, role)| {
            let id = patterns.split_whitespace().find_map(|pattern| capture(pattern, key))?;
            Some((*role, id))
        })
    }

    /// The key of the setting that the variable `name` is, if it is one of this tool's.
    pub(crate) fn key_of_variable<'a>(&self, name: &'a str) -> Option<&'a str> {
        self.variables.iter().find_map(|pattern| match pattern.strip_suffix('*') {
            Some(prefix) => name.strip_prefix(prefix),
            None => (name == *pattern).then_some(name),
        })
    }
}
