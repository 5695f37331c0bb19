//! The project's files that hold secrets. A redactor learns their values, since those may turn up
//! anywhere else in a run.

use runpen_files::parse_dotenv;
use runpen_secrets::{Redactor, token_of};
use serde_json::Value;

/// Parts of a name that mark a file as a template, with no real values.
const TEMPLATE_MARKS: [&str; 5] = [".example", ".sample", ".template", ".dist", ".defaults"];
/// What stands beside a token in a URL, in place of the user or the password.
const TOKEN_FILLERS: [&str; 2] = ["x-oauth-basic", "x-access-token"];
const MIN_TOKEN_LEN: usize = 12;

/// Whether a file of this name holds private variables. Such a file stays out of an export unless
/// git tracks it, whether or not git ignores it.
pub fn is_env_file(name: &str) -> bool {
    let has_variables = name.ends_with(".env")
        || name.starts_with(".env.")
        || [".envrc", "settings.local.json"].contains(&name);
    has_variables && !TEMPLATE_MARKS.iter().any(|mark| name.contains(mark))
}

/// Teaches `redactor` the variables in a `.env` file, or in the `env` table of JSON settings.
pub fn learn_from_env_file(bytes: &[u8], redactor: &mut Redactor) {
    if let Ok(settings) = serde_json::from_slice::<Value>(bytes) {
        for (name, value) in settings["env"].as_object().into_iter().flatten() {
            redactor.add_variable(name, value.as_str().unwrap_or_default());
        }
    } else {
        for (name, value) in &parse_dotenv(bytes).variables {
            redactor.add_variable(name, value);
        }
    }
}

/// Teaches `redactor` the tokens in a repository's config.
pub fn learn_from_git_config(config: &str, redactor: &mut Redactor) {
    for line in config.lines() {
        for token in [token_in_url(line), token_in_header(line)].into_iter().flatten() {
            redactor.add("a credential in git's config", token);
        }
    }
}

/// The token in a line that has a URL such as `https://user:TOKEN@host/`.
fn token_in_url(line: &str) -> Option<&str> {
    let (_, from_scheme) = line.split_once("http")?;
    let (_, after_scheme) = from_scheme.split_once("://")?;
    let (account, _) = after_scheme.split('/').next()?.rsplit_once('@')?;
    account.rsplit(':').find(|part| part.len() >= MIN_TOKEN_LEN && !TOKEN_FILLERS.contains(part))
}

/// The token in a line such as `extraHeader = Authorization: Bearer TOKEN`.
fn token_in_header(line: &str) -> Option<&str> {
    let (key, header) = line.split_once('=')?;
    if !key.trim().eq_ignore_ascii_case("extraheader") {
        return None;
    }
    let token = token_of(header).trim_matches('"');
    (token.len() >= MIN_TOKEN_LEN).then_some(token)
}
