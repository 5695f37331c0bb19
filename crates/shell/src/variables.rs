//! Which of the user's variables the agent gets.

use runpen_secrets::{holds_secret, is_secret_name, secrets_in_code};

use crate::definition::Definition;
use crate::text::{code, is_name_char, matches_any, quoted};

/// Variables that belong to one terminal or session, steer the shell itself, or are runpen's to decide.
#[rustfmt::skip]
const NOT_PASSED: &[&str] = &[
    "_", "__runpen_*", "RUNPEN_*", "HOME", "USER", "LOGNAME", "SHELL", "PATH", "path", "FPATH",
    "CDPATH", "PWD", "OLDPWD", "SHLVL", "IFS", "ENV", "ZDOTDIR", "BASH*", "SHELLOPTS", "GLOBIGNORE",
    "POSIXLY_CORRECT", "TMOUT", "FUNCNAME", "PIPESTATUS", "REPLY", "OPTARG", "COLUMNS", "LINES",
    "TERM", "TTY", "*_TTY", "PS1", "PS2", "PS3", "PS4", "PROMPT*", "RPROMPT*", "HIST*", "SAVEHIST",
    "*_functions", "*PAGER", "LESS*", "GREP_OPTIONS", "CLICOLOR_FORCE", "TMPDIR", "XDG_*",
    "DISPLAY", "WAYLAND_*", "DBUS_*", "SSH_AUTH_SOCK", "SSH_AGENT_PID", "SSH_CLIENT",
    "SSH_CONNECTION", "TMUX*", "STY", "VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_SHLVL",
    "CONDA_DEFAULT_ENV", "DIRENV_*", "*_PROXY", "*_proxy", "SSL_CERT_*", "*_CA_BUNDLE",
    "*_CA_CERTS",
];
/// Variables that, if exported, would move the agent's own files or outlive their session. A function
/// must still find them: think of `rm -r "$XDG_CACHE_HOME/app"`.
const ONLY_FOR_FUNCTIONS: &[&str] = &["XDG_*", "TMPDIR", "ZDOTDIR", "VIRTUAL_ENV", "CONDA_PREFIX"];

/// Whether the agent's commands may have this variable.
pub fn is_passed_variable(name: &str, value: &str) -> bool {
    name.chars().all(is_name_char)
        && !matches_any(name, NOT_PASSED)
        && !is_secret_name(name)
        && !holds_secret(name, value)
        && secrets_in_code(value).is_empty()
}

/// Whether the user's functions get this variable, though the agent's commands do not.
pub fn is_only_for_functions(name: &str) -> bool {
    name.chars().all(is_name_char) && matches_any(name, ONLY_FOR_FUNCTIONS)
}

/// A definition that sets a variable for functions where it is unset, without exporting it. `None` if
/// functions must not have this variable.
pub fn default_for_functions(name: &str, value: &[u8]) -> Option<Definition> {
    let is_allowed =
        is_passed_variable(name, &String::from_utf8_lossy(value)) || is_only_for_functions(name);
    is_allowed.then(|| Definition::support(name, code!(": ${", name, "=", quoted(value), "}")))
}

/// Whether a variable chooses the locale. A container's image seldom has the host's locale.
pub fn is_locale(variable: &str) -> bool {
    variable.starts_with("LC_") || matches!(variable, "LANG" | "LANGUAGE")
}
