//! The variables that the user gives a run: from their global `.env`, `--gh` and `-e`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};

use runpen_host::{Error, Machine, Reporter, Silent};
use runpen_run::is_reserved_variable;
use runpen_secrets::Redactor;

pub type Variable = (String, OsString);

pub fn global(machine: &Machine, reporter: &dyn Reporter) -> Vec<Variable> {
    let Some(file) = &machine.global_dot_env() else { return Vec::new() };
    let warn = |what: String| reporter.warn(&format!("`{}`: {what}", file.display()));
    let found = runpen_files::parse_dotenv(
        &std::fs::read(file).map_err(|error| warn(error.to_string())).unwrap_or_default(),
    );
    found
        .bad_lines
        .iter()
        .take(1)
        .for_each(|line| warn(format!("line {line} is not `NAME=VALUE`, so it is passed over")));
    let (refused, passed): (Vec<_>, Vec<_>) =
        found.variables.into_iter().partition(|(name, _)| is_reserved_variable(name));
    refused.iter().for_each(|(name, _)| {
        warn(format!("runpen sets `{name}` in the box itself; export yours before you start it"))
    });
    passed.into_iter().map(|(name, value)| (name, value.into())).collect()
}

/// Knows the secrets among all the user's variables.
pub fn redactor(machine: &Machine) -> Redactor {
    let mut redactor = Redactor::with_shapes();
    for (name, value) in machine.env.clone().into_iter().chain(global(machine, &Silent)) {
        redactor.add_variable(&name, &value.to_string_lossy());
    }
    redactor
}

pub fn github_token(machine: &Machine, writable: &[&Path]) -> Result<Variable, Error> {
    let given = ["GH_TOKEN", "GITHUB_TOKEN"]
        .iter()
        .find_map(|name| machine.env.get(*name).filter(|it| !it.is_empty()).cloned());
    let asked = || {
        let mut gh = Command::new(machine.find_trusted("gh", writable)?);
        let output = gh
            .args(["auth", "token", "--hostname", "github.com"])
            .current_dir("/")
            .stdin(Stdio::null())
            .output()
            .ok()?;
        Some(OsStr::from_bytes(output.stdout.trim_ascii()).to_owned())
            .filter(|it| output.status.success() && !it.is_empty())
    };
    let token = given.or_else(asked).ok_or_else(|| {
        Error::not_found("there is no GitHub login to lend").hint("gh auth login")
    })?;
    Ok(("GH_TOKEN".into(), token))
}

/// What follows `-e`.
pub fn given(machine: &Machine, given: &OsStr) -> Result<Variable, Error> {
    let mut parts = given.as_bytes().splitn(2, |byte| *byte == b'=');
    let name = String::from_utf8_lossy(parts.next().unwrap_or_default()).into_owned();
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Err(Error::usage(format!("`{name}` is not a variable's name"))
            .hint("write `-e NAME` or `-e NAME=VALUE`"));
    }
    if is_reserved_variable(&name) {
        return Err(Error::usage(format!("runpen sets `{name}` in the box itself"))
            .hint(format!("leave out `-e {name}`; runpen honours your own value on the host")));
    }
    match parts.next().map(OsStr::from_bytes).or(machine.env.get(&name).map(OsString::as_os_str)) {
        Some(value) => Ok((name, value.to_owned())),
        None => Err(Error::not_found(format!("`{name}` is not set"))
            .hint(format!("give it a value: `-e {name}=VALUE`"))),
    }
}
