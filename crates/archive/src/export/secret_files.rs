//! The project's files that hold secrets. A redactor learns their values, since those may turn up
//! anywhere else in a run.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use runpen_files::decode_text;
use runpen_secrets::{Redactor, env_file_values, token_of};
use runpen_store::Hash;
use serde_json::Value;

/// Of a longer file, only this much is read.
pub const MAX_FILE_LEN: usize = 1 << 20;
/// The box can write any number of such files, and each value takes memory to look for.
const MAX_TOTAL_LEN: usize = 8 << 20;
/// Parts of a name that mark a file as a template, with no real values.
const TEMPLATE_MARKS: [&str; 5] = ["example", "sample", "template", "dist", "defaults"];
/// What stands beside a token in a URL, in place of the user or the password.
const TOKEN_FILLERS: [&str; 2] = ["x-oauth-basic", "x-access-token"];
const MIN_TOKEN_LEN: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SecretFileKind {
    /// Private variables. Such a file counts as ignored unless git tracks it.
    Variables,
    /// A file such as `.env.example`, whose values are there for all to see.
    Template,
    /// A tool's settings, in which each secret has its label.
    Logins,
    GitConfig,
}

impl SecretFileKind {
    pub fn of_name(name: &str) -> Option<Self> {
        let has_variables = name.ends_with(".env")
            || [".env.", ".env-", ".env_", ".envrc.", ".dev.vars"]
                .iter()
                .any(|start| name.starts_with(start))
            || [".envrc", ".env~", ".flaskenv", "settings.local.json"].contains(&name);
        if !has_variables {
            let logins = [".npmrc", ".pypirc", ".netrc", ".git-credentials"];
            return logins.contains(&name).then_some(Self::Logins);
        }
        let is_template =
            name.split(['.', '-', '_']).skip(1).any(|part| TEMPLATE_MARKS.contains(&part));
        Some(if is_template { Self::Template } else { Self::Variables })
    }
}

/// The files that were found, in the checkpoints and on disk.
#[derive(Default)]
pub struct SecretFiles {
    texts: Vec<(SecretFileKind, String)>,
    seen: HashSet<(SecretFileKind, Hash)>,
    total_len: usize,
    /// Values that are no secret of this project's, such as the name of the run's model.
    pub public_values: HashSet<String>,
    /// The files of variables and logins that were read.
    pub read: BTreeSet<String>,
    /// What could not be read, or not all of it, each with the reason.
    pub unread: BTreeSet<(String, String)>,
}

impl SecretFiles {
    pub fn add(&mut self, kind: SecretFileKind, path: &Path, bytes: &[u8]) {
        if bytes.len() > MAX_FILE_LEN {
            self.note_unread(path, "only its first MiB was read");
        }
        let bytes = &bytes[..bytes.len().min(MAX_FILE_LEN)];
        let key = (kind, Hash::of(bytes));
        if !self.seen.contains(&key) {
            if self.total_len + bytes.len() > MAX_TOTAL_LEN {
                return self.note_unread(path, "there are too many such files");
            }
            self.total_len += bytes.len();
            self.seen.insert(key);
            self.texts.push((kind, text_of(bytes)));
        }
        if matches!(kind, SecretFileKind::Variables | SecretFileKind::Logins) {
            self.read.insert(path.to_string_lossy().into());
        }
    }

    pub fn note_unread(&mut self, path: &Path, reason: impl ToString) {
        self.unread.insert((path.to_string_lossy().into(), reason.to_string()));
    }

    pub fn teach(&self, redactor: &mut Redactor) {
        let templates = self.texts.iter().filter(|(kind, _)| *kind == SecretFileKind::Template);
        let examples: HashSet<_> = templates.flat_map(|(_, text)| env_file_values(text)).collect();
        let is_public =
            |value: &str| examples.contains(value) || self.public_values.contains(value);
        for (kind, text) in &self.texts {
            match kind {
                SecretFileKind::Variables => match serde_json::from_str::<Value>(text) {
                    Ok(settings) if settings.is_object() => learn_from_json(&settings, redactor),
                    _ => redactor.learn_env_file(text, &is_public),
                },
                SecretFileKind::Logins => drop(redactor.learn(text.as_bytes())),
                SecretFileKind::GitConfig => learn_from_git_config(text, redactor),
                SecretFileKind::Template => {}
            }
        }
    }
}

/// Decodes a file in any encoding that editors save. Bytes that are no text become `�`.
pub fn text_of(bytes: &[u8]) -> String {
    decode_text(bytes).unwrap_or_else(|| {
        String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n")
    })
}

/// Teaches `redactor` the `env` table of an agent's settings, and what is labelled elsewhere in them.
fn learn_from_json(settings: &Value, redactor: &mut Redactor) {
    for (name, value) in settings["env"].as_object().into_iter().flatten() {
        redactor.learn_private_variable(name, value.as_str().unwrap_or_default());
    }
    redactor.learn(settings.to_string().as_bytes());
}

/// Teaches `redactor` the tokens in a repository's config.
fn learn_from_git_config(config: &str, redactor: &mut Redactor) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_its_kind() {
        for (names, expected) in [
            (
                ".env .env.local prod.env .env-staging .env.distant .dev.vars",
                Some(SecretFileKind::Variables),
            ),
            (".env.example .env.local.dist .env_sample", Some(SecretFileKind::Template)),
            (".npmrc", Some(SecretFileKind::Logins)),
            ("env.rs .environment vite-env.d.ts", None),
        ] {
            for name in names.split(' ') {
                assert_eq!(SecretFileKind::of_name(name), expected, "{name}");
            }
        }
    }

    #[test]
    fn a_file_is_learnt_however_it_was_saved() {
        let utf16: Vec<u8> =
            "\u{feff}A=MadeUp-0001a\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [
            &b"\xef\xbb\xbfA=MadeUp-0001a\r\nB=1\r\n"[..],
            b"B=1\rA=MadeUp-0001a\r",
            b"\xef\xbb\xbfA=MadeUp-0001a\r\n# gr\xfcn\r\n",
            b"\xef\xbb\xbf{\"env\": {\"A\": \"MadeUp-0001a\"}}",
            &utf16,
        ] {
            let mut files = SecretFiles::default();
            files.add(SecretFileKind::Variables, Path::new(".env"), saved);
            let mut redactor = Redactor::default();
            files.teach(&mut redactor);
            assert_eq!(redactor.redact(&mut b"MadeUp-0001a".to_vec()), Some("the value of A"));
        }
    }
}
