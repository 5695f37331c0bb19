//! [`CloudAccount`]: where the host finds the user's credential for a cloud, and where that may go.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use runpen_dialect::Dialect;
use runpen_secrets::{Secret, placeholder};

use super::aws_profile::AwsProfile;
use super::credential_source::CredentialSource;
use super::google_file;
use crate::SetupContext;

/// The variables by which a cloud's tools find their settings.
const PATH_VARIABLES: [&str; 10] = [
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "AWS_DATA_PATH",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "CLOUDSDK_CONFIG",
    "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE",
    "AZURE_CONFIG_DIR",
    "AZURE_EXTENSION_DIR",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cloud {
    Bedrock,
    Vertex,
    Azure,
}

/// The user's account at a cloud.
#[derive(Clone)]
pub struct CloudAccount {
    pub cloud: Cloud,
    /// Where model calls may get the credential.
    pub urls: Vec<String>,
    /// A command line from the agent's settings that renews the user's login.
    pub login_command: Option<String>,
    /// The user's variables for this cloud's tools, some of which come from the agent's settings.
    pub env: BTreeMap<String, OsString>,
    locator: Locator,
    /// A variable or file that steers the cloud's tools, and that a box can write.
    writable_setting: Option<String>,
}

/// Where the way to a credential is written down.
#[derive(Clone)]
pub(super) enum Locator {
    Fixed(Result<CredentialSource, String>),
    AwsProfile(AwsProfile),
    /// Google's application default credentials.
    GoogleFile(PathBuf),
}

impl Cloud {
    pub fn name(self) -> &'static str {
        match self {
            Self::Bedrock => "Bedrock",
            Self::Vertex => "Vertex AI",
            Self::Azure => "Azure",
        }
    }

    /// What the box has for the cloud's token, or for the id of its key.
    pub fn placeholder(self) -> String {
        let name = match self {
            Self::Bedrock => "AWS_ACCESS_KEY_ID",
            Self::Vertex => "vertex-access",
            Self::Azure => "azure-token",
        };
        placeholder(name, &Secret::new(""))
    }

    /// The refresh token with which the agent asks for [`Self::placeholder`], if it has one.
    pub fn refresh_placeholder(self) -> Option<String> {
        (self == Self::Vertex).then(|| placeholder("vertex-refresh", &Secret::new("")))
    }

    /// The test of whether a POST to a path of this cloud calls a model, or counts tokens for that.
    pub fn model_path_test(self) -> fn(&str) -> bool {
        match self {
            Self::Bedrock => |path| is_bedrock_path(path) || is_vendors_path(path),
            Self::Vertex => is_vertex_path,
            Self::Azure => is_vendors_path,
        }
    }

    /// How the user logs in as a rule.
    pub fn login_advice(self) -> &'static str {
        match self {
            Self::Bedrock => "log in, as with `aws sso login`, or set `AWS_BEARER_TOKEN_BEDROCK`",
            Self::Vertex => "log in with `gcloud auth application-default login`",
            Self::Azure => "log in with `az login`, or set the resource's API key",
        }
    }

    fn variable_prefixes(self) -> &'static [&'static str] {
        match self {
            Self::Bedrock => &["AWS_"],
            Self::Vertex => &["GOOGLE_", "CLOUDSDK_"],
            Self::Azure => &["AZURE_"],
        }
    }

    /// The folder in the home that has the settings of the cloud's tools.
    fn settings_folder(self) -> &'static str {
        match self {
            Self::Bedrock => ".aws",
            Self::Vertex => ".config/gcloud",
            Self::Azure => ".azure",
        }
    }
}

/// Whether `host` is one at which a cloud serves models, in any region or for any resource.
pub fn is_cloud_host(host: &str) -> bool {
    host.starts_with("bedrock-") && (host.contains(".amazonaws.") || host.ends_with(".api.aws"))
        || host.contains("aiplatform.") && host.ends_with(".googleapis.com")
        || host.ends_with(".azure.com")
}

/// Whether `path` is one of Anthropic's or OpenAI's own, as a cloud serves them too.
fn is_vendors_path(path: &str) -> bool {
    let mut helpers = ["/count_tokens", "/input_tokens", "/compact"].into_iter();
    let call = helpers.find_map(|ending| path.strip_suffix(ending)).unwrap_or(path);
    // An Assistants thread has `/messages` too.
    Dialect::of_path(call).is_some() && !call.contains("/threads/")
}

fn is_bedrock_path(path: &str) -> bool {
    const CALLS: [&str; 5] =
        ["invoke", "invoke-with-response-stream", "converse", "converse-stream", "count-tokens"];
    let model_and_call = path.split_once("/model/").and_then(|(_, rest)| rest.rsplit_once('/'));
    model_and_call.is_some_and(|(_, call)| CALLS.contains(&call))
}

fn is_vertex_path(path: &str) -> bool {
    const CALLS: [&str; 5] = [
        "rawPredict",
        "streamRawPredict",
        "generateContent",
        "streamGenerateContent",
        "countTokens",
    ];
    match path.rsplit('/').collect::<Vec<_>>()[..] {
        ["completions", "chat", _, "endpoints", ..] => true,
        [model_and_call, "models" | "endpoints", ..] => {
            model_and_call.split_once(':').is_some_and(|(_, call)| CALLS.contains(&call))
        }
        _ => false,
    }
}

impl CloudAccount {
    pub(super) fn new(
        context: &SetupContext<'_>,
        cloud: Cloud,
        urls: Vec<String>,
        locator: Locator,
    ) -> Self {
        let folder = context.home.join(cloud.settings_folder());
        let mut in_folder = [&folder, &folder.join("config"), &folder.join("credentials")]
            .map(PathBuf::clone)
            .into_iter();
        let mut writable_setting =
            in_folder.find(|path| context.is_writable(path)).map(|path| path.display().to_string());
        let mut env = context.env.clone();
        env.retain(|name, _| {
            cloud.variable_prefixes().iter().any(|prefix| name.starts_with(prefix))
        });
        for (name, value) in &mut env {
            if !value.is_empty() && PATH_VARIABLES.contains(&name.as_str()) {
                // The tools run in the home, where a relative path would lead elsewhere.
                let path = context.resolve(&value.to_string_lossy(), context.cwd);
                if context.is_writable(&path) {
                    writable_setting = Some(name.clone());
                }
                *value = path.into();
            }
        }
        Self { cloud, urls, login_command: None, env, locator, writable_setting }
    }

    /// How to get the credential now. The user's files are read anew, since a login changes them.
    pub fn source(&self) -> Result<CredentialSource, String> {
        let source = match &self.locator {
            Locator::Fixed(source) => source.clone(),
            Locator::AwsProfile(profile) => profile.source(),
            Locator::GoogleFile(file) => google_file::source_at(file),
        }?;
        if matches!(source, CredentialSource::Command { .. } | CredentialSource::Tool { .. }) {
            self.check_programs_may_run()?;
        }
        Ok(source)
    }

    /// Fails if a box could choose what the cloud's tools run on the host.
    pub fn check_programs_may_run(&self) -> Result<(), String> {
        let Some(setting) = &self.writable_setting else { return Ok(()) };
        Err(format!(
            "the agent can write `{setting}`, so runpen runs no program by it until it is out of the box's folders"
        ))
    }

    /// The user's own command lines that the host may run for this account.
    pub fn command_lines(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.login_command.clone());
        match &self.locator {
            Locator::Fixed(Ok(CredentialSource::Command { line, .. })) => lines.push(line.clone()),
            Locator::AwsProfile(profile) => lines.extend(profile.command_lines()),
            Locator::Fixed(_) | Locator::GoogleFile(_) => {}
        }
        lines
    }
}

/// Whether `text` can be a part of a host's name, as a region or a resource is, and can name no
/// other domain.
pub(super) fn is_label(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}
