//! The variables that the user gives a run: from their global `.env`, and from `-e`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use runpen_host::{Error, Machine, Reporter};
use runpen_run::{SecretRule, is_reserved_variable};
use runpen_secrets::Redactor;
use runpen_tool_settings::{Request, carry, tool_names};

/// A name and its value.
pub type Variable = (String, OsString);

/// The variables in the `.env` that holds for every run. A mistake there is only a warning.
pub fn from_global_dot_env(machine: &Machine, reporter: &dyn Reporter) -> Vec<Variable> {
    let Some(file) = machine.global_dot_env() else { return Vec::new() };
    let warn = |problem: String| reporter.warn(&format!("`{}`: {problem}", file.display()));
    let dot_env = match std::fs::read(&file) {
        Ok(bytes) => runpen_files::parse_dotenv(&bytes),
        Err(error) => {
            warn(error.to_string());
            return Vec::new();
        }
    };
    if let Some(line) = dot_env.bad_lines.first() {
        warn(format!("line {line} is not `NAME=VALUE`, so it is passed over"));
    }
    let mut variables = Vec::new();
    for (name, value) in dot_env.variables {
        if is_reserved_variable(&name) {
            warn(format!(
                "runpen sets `{name}` in the box itself; export yours before you start it"
            ));
        } else {
            variables.push((name, value.into()));
        }
    }
    variables
}

/// Parses what follows `-e`: `NAME=VALUE`, or `NAME` for the user's own value.
pub(crate) fn from_flag(machine: &Machine, argument: &OsStr) -> Result<Variable, Error> {
    let mut parts = argument.as_bytes().splitn(2, |byte| *byte == b'=');
    let name = String::from_utf8_lossy(parts.next().unwrap_or_default()).into_owned();
    check_name(&name)?;
    match parts.next().map(OsStr::from_bytes).or(machine.env.get(&name).map(OsString::as_os_str)) {
        Some(value) => Ok((name, value.to_owned())),
        None => Err(Error::not_found(format!("`{name}` is not set"))
            .hint(format!("give it a value: `-e {name}=VALUE`"))),
    }
}

/// Fails if `--secret` names a variable that neither the user's shell has, nor the `given` ones.
pub(crate) fn check_secrets_are_set(
    machine: &Machine,
    rules: &[SecretRule],
    given: &[Variable],
) -> Result<(), Error> {
    for SecretRule { name, .. } in rules.iter().filter(|rule| rule.names_variable()) {
        let value = given.iter().rfind(|(given, _)| given == name).map(|(_, value)| value);
        if value.or(machine.env.get(name)).is_none_or(|value| value.is_empty()) {
            return Err(Error::not_found(format!("the secret `{name}` is not set")).hint(format!(
                "export it, or put it in {}; the project's `.env` is in the box",
                machine.config.join(".env").display()
            )));
        }
    }
    Ok(())
}

/// Fails unless the user may give the box a variable of this name.
pub(crate) fn check_name(name: &str) -> Result<(), Error> {
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Err(Error::usage(format!("`{name}` is not a variable's name"))
            .hint("write `-e NAME` or `-e NAME=VALUE`"));
    }
    if is_reserved_variable(name) {
        return Err(Error::usage(format!("runpen sets `{name}` in the box itself"))
            .hint(format!("leave out `-e {name}`; runpen honours your own value on the host")));
    }
    Ok(())
}

/// A redactor that knows the secrets in the user's environment, their global `.env` and their tools' settings.
pub fn redactor(machine: &Machine, reporter: &dyn Reporter) -> Redactor {
    let mut redactor = Redactor::with_shapes();
    for (name, value) in
        machine.env.clone().into_iter().chain(from_global_dot_env(machine, reporter))
    {
        redactor.add_variable(&name, &value.to_string_lossy());
    }
    let tools = Vec::from_iter(tool_names());
    let tokens = carry(&Request::on_host(&tools, &machine.env, &machine.home)).tokens;
    for token in tokens.iter().filter(|token| token.is_distinctive()) {
        redactor.add(&format!("the token {}", token.name), token.value.expose());
    }
    redactor
}

#[cfg(test)]
mod tests {
    use runpen_host::ErrorKind;

    use super::*;

    #[test]
    fn a_registrys_token_is_redacted_wherever_it_stands() {
        let home = tempfile::tempdir().unwrap();
        let token = "Zq7made0up9Kx2w8Lp";
        std::fs::write(home.path().join(".npmrc"), format!("//npm.test/:_authToken={token}"))
            .unwrap();
        let machine =
            Machine { home: home.path().into(), config: home.path().into(), ..Machine::default() };
        let mut redactor = redactor(&machine, &runpen_host::Silent);
        let mut text = token.as_bytes().to_vec();
        assert_eq!(redactor.redact(&mut text), Some("the token npm:npm.test"));
        assert_ne!(text, token.as_bytes());
    }

    #[test]
    fn a_flag_gives_a_value_or_passes_on_the_users() {
        let machine =
            Machine { env: [("EDITOR".into(), "vi".into())].into(), ..Machine::default() };
        for (argument, expected) in [
            ("EDITOR", Ok(("EDITOR", "vi"))),
            ("EDITOR=nano", Ok(("EDITOR", "nano"))),
            ("EDITOR=", Ok(("EDITOR", ""))),
            ("FLAGS=a=b", Ok(("FLAGS", "a=b"))),
            ("UNSET", Err(ErrorKind::NotFound)),
            ("=value", Err(ErrorKind::Usage)),
            ("TWO WORDS=value", Err(ErrorKind::Usage)),
            ("HOME=/elsewhere", Err(ErrorKind::Usage)),
            ("HTTPS_PROXY=", Err(ErrorKind::Usage)),
        ] {
            let parsed = from_flag(&machine, argument.as_ref()).map_err(|error| error.kind());
            let expected = expected.map(|(name, value)| (name.into(), value.into()));
            assert_eq!(parsed, expected, "-e {argument}");
        }
    }
}
