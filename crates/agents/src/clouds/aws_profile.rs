//! Reads a profile from AWS's shared `config` and `credentials` files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use runpen_secrets::Secret;

use super::credential_source::CredentialSource;
use crate::SetupContext;

pub(super) const DEFAULT_PROFILE: &str = "default";
/// A profile with one of these gets its keys from AWS, which is left to AWS's own tool.
const EXCHANGE_SETTINGS: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "login_session"];

type Settings = BTreeMap<String, String>;

#[derive(Clone)]
pub(super) struct AwsProfile {
    /// `None` if the user has named no profile.
    name: Option<String>,
    config_file: PathBuf,
    credentials_file: PathBuf,
}

impl AwsProfile {
    pub fn new(context: &SetupContext<'_>, name: Option<String>) -> Self {
        let file = |variable, default: &str| {
            context.resolve(&context.variable(variable).unwrap_or(default.into()), context.cwd)
        };
        Self {
            name,
            config_file: file("AWS_CONFIG_FILE", "~/.aws/config"),
            credentials_file: file("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
        }
    }

    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(DEFAULT_PROFILE)
    }

    pub fn region(&self) -> Option<String> {
        self.all().remove(self.name())?.remove("region")
    }

    pub fn source(&self) -> Result<CredentialSource, String> {
        let name = self.name();
        let settings = self.all().remove(name);
        if settings.is_none() && name != DEFAULT_PROFILE {
            return Err(format!(
                "there is no profile `{name}` in `{}`",
                self.config_file.display()
            ));
        }
        let mut settings = settings.unwrap_or_default();
        let needs_exchange =
            EXCHANGE_SETTINGS.iter().any(|setting| settings.contains_key(*setting));
        if !needs_exchange {
            if let Some(id) = settings.remove("aws_access_key_id")
                && let Some(secret) = settings.remove("aws_secret_access_key")
            {
                let session_token = settings.remove("aws_session_token").map(Secret::new);
                return Ok(CredentialSource::AwsKeys {
                    id,
                    secret: Secret::new(secret),
                    session_token,
                });
            } else if let Some(line) = settings.remove("credential_process") {
                return Ok(CredentialSource::Command { line, setting: "credential_process" });
            }
        }
        let mut args =
            Vec::from(["configure", "export-credentials", "--format", "process"].map(String::from));
        // With no profile named, the tool also finds the role of a container or of this machine.
        args.extend(self.name.iter().map(|name| format!("--profile={name}")));
        let purpose = format!("your AWS settings have no keys for the profile `{name}`");
        Ok(CredentialSource::Tool { program: "aws", args, purpose })
    }

    /// The `credential_process` of this profile, and of each that it takes its keys from.
    pub fn command_lines(&self) -> Vec<String> {
        let mut profiles = self.all();
        let mut lines = Vec::new();
        let mut next = Some(self.name().to_owned());
        while let Some(mut settings) = next.and_then(|name| profiles.remove(&name)) {
            lines.extend(settings.remove("credential_process"));
            next = settings.remove("source_profile");
        }
        lines
    }

    /// Every profile by its name. The credentials file beats the other.
    fn all(&self) -> BTreeMap<String, Settings> {
        let mut profiles = BTreeMap::<_, Settings>::new();
        for (header, settings) in sections(&self.config_file) {
            let name = match header.split_once([' ', '\t']) {
                Some(("profile", name)) => name.trim().trim_matches(['"', '\'']),
                None if header == DEFAULT_PROFILE => DEFAULT_PROFILE,
                _ => continue,
            };
            profiles.entry(name.to_owned()).or_default().extend(settings);
        }
        for (name, settings) in sections(&self.credentials_file) {
            profiles.entry(name).or_default().extend(settings);
        }
        profiles
    }
}

/// The sections of an INI file, each with its header. A missing file has none.
fn sections(file: &Path) -> Vec<(String, Settings)> {
    let bytes = if file.is_file() { std::fs::read(file).unwrap_or_default() } else { Vec::new() };
    let text = runpen_files::decode_text(&bytes).unwrap_or_default();
    let mut sections: Vec<(String, Settings)> = Vec::new();
    // The indentation of a setting such as `s3 =`, whose own settings follow with more.
    let mut parent_indent = None;
    for line in text.lines() {
        let indent = line.len() - line.trim_start().len();
        let comments = [" #", " ;", "\t#", "\t;"];
        let end = comments.iter().filter_map(|mark| line.find(mark)).min().unwrap_or(line.len());
        let content = line[..end].trim();
        if let Some((header, _)) = content.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            sections.push((header.trim().to_owned(), Settings::new()));
            parent_indent = None;
        } else if let Some((name, value)) = content.split_once('=')
            && let Some((_, settings)) = sections.last_mut()
            && !content.starts_with(['#', ';'])
            && parent_indent.is_none_or(|parent| indent <= parent)
        {
            parent_indent = value.is_empty().then_some(indent);
            if !value.is_empty() {
                settings.insert(name.trim().to_ascii_lowercase(), value.trim().to_owned());
            }
        }
    }
    sections
}
