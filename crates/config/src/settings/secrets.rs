//! The settings `secrets` and `skip_tool_settings`.

use std::collections::BTreeMap;

use runpen_run::SecretRule;
use runpen_tool_settings::tool_names;

const EVERY_TOOL: &str = "*";

/// `table` has a host, or a list of hosts, for each secret's name.
pub fn rules(table: BTreeMap<String, toml::Value>) -> Result<Vec<SecretRule>, String> {
    let rule = |(name, value): (String, toml::Value)| {
        let hosts = match &value {
            toml::Value::Array(hosts) => hosts.iter().map(toml::Value::as_str).collect(),
            host => host.as_str().map(|host| vec![host]),
        };
        (hosts.ok_or("expected a host, or a list of hosts".into()))
            .and_then(|hosts: Vec<&str>| SecretRule::new(&name, &hosts.join(",")))
            .map_err(|problem| format!("`{name}` in `secrets`: {problem}"))
    };
    table.into_iter().map(rule).collect()
}

pub fn check_skipped(names: &[String]) -> Result<(), String> {
    match names.iter().find(|name| *name != EVERY_TOOL && tool_names().all(|tool| tool != *name)) {
        Some(name) => Err(format!(
            "`{name}` in `skip_tool_settings`: expected `{EVERY_TOOL}`, or one of {}",
            Vec::from_iter(tool_names()).join(", ")
        )),
        None => Ok(()),
    }
}

/// The tools whose settings come along.
pub fn carried_tools(skipped: &[String]) -> Vec<&'static str> {
    tool_names()
        .filter(|tool| skipped.iter().all(|name| name != tool && name != EVERY_TOOL))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_has_one_host_or_several() {
        let read = |text: &str| rules(toml::from_str(text).unwrap());
        let expected = ["A=a.test", "maven:corp=a.test,b.test"].map(|rule| rule.parse().unwrap());
        assert_eq!(read("A = 'a.test'\n'maven:corp' = ['a.test', 'b.test']").unwrap(), expected);
        for mistake in ["A = 1", "A = []", "A = [1]", "A = 'not/a+host'"] {
            assert!(
                read(mistake).unwrap_err().starts_with("`A` in `secrets`: expected"),
                "{mistake}"
            );
        }
    }

    #[test]
    fn one_tool_or_all_can_be_skipped() {
        assert_eq!(carried_tools(&["ssh".into()]).len(), tool_names().count() - 1);
        assert!(carried_tools(&["*".into()]).is_empty());
        assert!(check_skipped(&["mvn".into()]).unwrap_err().contains("maven"));
    }
}
