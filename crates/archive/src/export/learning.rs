//! The project's own files that name secrets, whose values may then turn up anywhere in a run.

use runpen_files::parse_dotenv;
use runpen_secrets::{Redactor, token_of};
use serde_json::Value;

const EXAMPLES: [&str; 5] = [".example", ".sample", ".template", ".dist", ".defaults"];
const MIN_TOKEN_LEN: usize = 12;

/// Such a file stays out unless git tracks it, ignored or not.
pub fn is_private(name: &str) -> bool {
    let is_env = name.ends_with(".env")
        || name.starts_with(".env.")
        || [".envrc", "settings.local.json"].contains(&name);
    is_env && !EXAMPLES.iter().any(|it| name.contains(it))
}

pub fn from_private_file(bytes: &[u8], redactor: &mut Redactor) {
    match serde_json::from_slice::<Value>(bytes) {
        Ok(settings) => settings["env"]
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(name, it)| redactor.add_variable(name, it.as_str().unwrap_or_default())),
        Err(_) => parse_dotenv(bytes)
            .variables
            .iter()
            .for_each(|(name, it)| redactor.add_variable(name, it)),
    }
}

pub fn from_git_config(config: &str, redactor: &mut Redactor) {
    for line in config.lines() {
        let account = line
            .split_once("http")
            .and_then(|(_, it)| it.split_once("://")?.1.split('/').next()?.rsplit_once('@'));
        let in_url = account.and_then(|(it, _)| {
            it.rsplit(':').find(|it| {
                it.len() >= MIN_TOKEN_LEN && *it != "x-oauth-basic" && *it != "x-access-token"
            })
        });
        let header =
            line.split_once('=').filter(|(key, _)| key.trim().eq_ignore_ascii_case("extraheader"));
        let in_header = header
            .map(|(_, it)| token_of(it).trim_matches('"'))
            .filter(|it| it.len() >= MIN_TOKEN_LEN);
        in_url
            .into_iter()
            .chain(in_header)
            .for_each(|it| redactor.add("a credential in git's config", it));
    }
}
