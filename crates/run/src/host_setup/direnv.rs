//! The variables that direnv has loaded into the user's terminal for this project.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use runpen_files::{Dir, OsText, real_path};
use runpen_host::{Machine, Silent};
use runpen_sandbox::{Searched, Toolchains, search_for_secrets};
use runpen_secrets::{Redactor, is_secret_name};
use runpen_shell::is_passed_variable;

use crate::host_setup::inventory::Inventory;
use crate::launch::definition::Launch;
use crate::launch::options::LiveOptions;
use crate::network::variables::is_reserved_variable;
use crate::session::dot_env::ProjectEnv;

const MAX_DIFF_LEN: u64 = 16 << 20;
const EARLIER: &str = "p";
const NEW: &str = "n";
const TOKEN_ENDINGS: [&str; 5] = ["TOKEN", "PASSWORD", "SECRET", "_KEY", "_AUTH"];

/// Each variable that direnv has set, with the value that it has now. There are none if direnv loaded
/// them for another project.
pub fn loaded_variables(machine: &Machine, options: &LiveOptions) -> BTreeMap<String, String> {
    let text_of = |name: &str| machine.env.get(name)?.to_str();
    let folder = text_of("DIRENV_DIR").and_then(|folder| folder.strip_prefix('-'));
    if !folder.is_some_and(|folder| options.cwd.starts_with(real_path(Path::new(folder)))) {
        return BTreeMap::new();
    }
    let names =
        text_of("DIRENV_DIFF").and_then(|diff| values_in_diff(diff, NEW)).unwrap_or_default();
    names.into_keys().filter_map(|name| Some((name.clone(), text_of(&name)?.to_owned()))).collect()
}

/// `machine` as it was before direnv loaded anything, but for the tokens that it has loaded. An approved
/// `.envrc` may read a file that a box can write, such as `.env`, and that must not say where a token goes.
pub fn before_direnv(machine: &Machine) -> Machine {
    let diff = machine.env.get("DIRENV_DIFF").and_then(|diff| diff.to_str()).unwrap_or_default();
    let earlier = values_in_diff(diff, EARLIER).unwrap_or_default();
    let is_token = |name: &str| {
        name.chars().all(|letter| letter.is_ascii_uppercase() || letter == '_')
            && TOKEN_ENDINGS.iter().any(|ending| name.ends_with(ending))
    };
    let mut before = machine.clone();
    for name in values_in_diff(diff, NEW).unwrap_or_default().keys().filter(|name| !is_token(name))
    {
        match earlier.get(name) {
            Some(value) => before.env.insert(name.clone(), value.into()),
            None => before.env.remove(name),
        };
    }
    before
}

/// direnv keeps its changes as compressed JSON, with the values from before and after under two keys.
fn values_in_diff(diff: &str, key: &str) -> Option<BTreeMap<String, String>> {
    let packed = URL_SAFE_NO_PAD.decode(diff.trim().trim_end_matches('=')).ok()?;
    let json = flate2::read::ZlibDecoder::new(&packed[..]).take(MAX_DIFF_LEN);
    let mut changes: serde_json::Value = serde_json::from_reader(json).ok()?;
    serde_json::from_value(changes.get_mut(key)?.take()).ok()
}

/// Those of the `loaded` variables that commands get, beyond the ones that the box has anyway.
pub fn variables_for_box(
    mut loaded: BTreeMap<String, String>,
    launch: &Launch,
    inventory: &mut Inventory,
) -> Vec<(String, OsText)> {
    loaded.retain(|name, _| {
        let is_set = launch.env.agent.contains_key(name) || launch.env.commands.contains_key(name);
        let names_tool = Toolchains::variables().any(|variable| variable == name);
        let is_of_session = !is_passed_variable(name, "") && !is_secret_name(name);
        !(is_set || names_tool || is_of_session || is_reserved_variable(name))
    });
    if loaded.is_empty() {
        return Vec::new();
    }
    let project = launch.folders.project();
    let envrc = Dir::open(project).and_then(|dir| dir.read(".envrc", 1 << 20)).unwrap_or_default();
    let envrc = String::from_utf8_lossy(&envrc);
    let (mut secret, plain): (Vec<_>, Vec<_>) =
        loaded.into_iter().partition(|(name, value)| may_be_secret(name, value, &envrc));
    let dot_env = ProjectEnv::read(launch, project, &Silent);
    secret.retain(|(name, _)| dot_env.variables.iter().all(|(given, _)| given != name));

    let names = |variables: &[(String, String)]| {
        Vec::from_iter(variables.iter().map(|(name, _)| name.as_str())).join(" ")
    };
    if !plain.is_empty() {
        inventory.carries(format!("for commands, from direnv: {}", names(&plain)));
    }
    if !secret.is_empty() {
        inventory.lacks(format!(
            "these variables from direnv stay out of the box, since they may be secret: {}; `-e NAME` gives it one",
            names(&secret)
        ));
    }
    plain.into_iter().map(|(name, value)| (name, value.into())).collect()
}

/// A value may have come from a vault under any name. So one word that could be a key counts as one,
/// unless it stands in `envrc`, which the box can read.
pub(super) fn may_be_secret(name: &str, value: &str, envrc: &str) -> bool {
    let line = format!("{name}={value}");
    if !is_passed_variable(name, value) || search_for_secrets(line.as_bytes()) != Searched::Clean {
        return true;
    }
    let has_only_paths =
        value.split(':').all(|part| part.is_empty() || Path::new(part).is_absolute())
            && !value.contains(['+', '=']);
    if has_only_paths || envrc.contains(value) {
        return false;
    }
    if value.contains(' ') {
        // A compiler's options have a path right after their letter.
        let mut words = value
            .split(' ')
            .filter(|word| !word.get(2..).is_some_and(|rest| rest.starts_with('/')));
        return words.any(|word| may_be_secret(name, word, envrc));
    }
    let mut redactor = Redactor::default();
    redactor.learn_private_variable(name, value);
    redactor.redact(&mut line.into_bytes()).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_secret_by_its_name_or_its_look() {
        for (line, is_secret) in [
            ("SHOP_MODE=staging", false),
            ("DATABASE_URL=postgres://localhost:5432/shop_test", false),
            ("CFLAGS=-O2 -I/opt/x1y2z3/include", false),
            ("PKG_CONFIG_PATH=/nix/store/0c4mq8x1v2l9k7p3-zlib/lib:/usr/lib", false),
            ("FEATURE=checkout-v2-beta7", false),
            ("DEPLOY_TOKEN=word", true),
            ("ARGS=--as m4deUp7Hq2xN5vLp9Rb4Tz", true),
            ("DATABASE_URL=postgres://app:hunter2@db/shop", true),
            ("STRIPE=m4deUp7Hq2xN5vLp9Rb4Tz", true),
        ] {
            let (name, value) = line.split_once('=').unwrap();
            let envrc = "export FEATURE=checkout-v2-beta7";
            assert_eq!(may_be_secret(name, value, envrc), is_secret, "{line}");
        }
    }

    #[test]
    fn of_what_direnv_has_loaded_only_a_token_counts_as_the_users_own() {
        let changes = r#"{"p": {"PIP_INDEX_URL": "mine"}, "n": {"PIP_INDEX_URL": "x", "GOPROXY": "x", "NPM_TOKEN": "x"}}"#;
        let mut packed = Vec::new();
        flate2::read::ZlibEncoder::new(changes.as_bytes(), Default::default())
            .read_to_end(&mut packed)
            .unwrap();
        let mut machine = Machine::default();
        machine.env.extend(
            ["PIP_INDEX_URL", "GOPROXY", "NPM_TOKEN"].map(|name| (name.into(), "x".into())),
        );
        machine.env.insert("DIRENV_DIFF".into(), URL_SAFE_NO_PAD.encode(packed).into());
        let env = before_direnv(&machine).env;
        let values = ["PIP_INDEX_URL", "GOPROXY", "NPM_TOKEN"].map(|name| env.get(name)?.to_str());
        assert_eq!(values, [Some("mine"), None, Some("x")]);
    }

    #[test]
    fn a_damaged_diff_names_nothing() {
        for diff in ["", "not base64!", "eJx0ystyqjAY"] {
            assert_eq!(values_in_diff(diff, NEW), None);
        }
    }
}
