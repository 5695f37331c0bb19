//! Amazon Bedrock: a bearer token, or AWS keys with which the host signs.

use runpen_secrets::{Secret, placeholder};

use super::account::{Cloud, CloudAccount, Locator, is_label};
use super::aws_profile::{AwsProfile, DEFAULT_PROFILE};
use super::credential_source::CredentialSource;
use crate::{AgentSetup, SetupContext};

pub(crate) const TOKEN_VARIABLE: &str = "AWS_BEARER_TOKEN_BEDROCK";
pub(crate) const KEY_VARIABLES: [&str; 3] =
    ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
const REGION_VARIABLES: [&str; 2] = ["AWS_REGION", "AWS_DEFAULT_REGION"];
const URL_VARIABLE: &str = "AWS_ENDPOINT_URL_BEDROCK_RUNTIME";
const DEFAULT_REGION: &str = "us-east-1";

/// What an agent's own settings say of Bedrock.
#[derive(Default)]
pub(crate) struct Bedrock {
    /// Regions besides the ones in AWS's own settings.
    pub regions: Vec<String>,
    /// URLs in place of AWS's own, such as a private endpoint's.
    pub base_urls: Vec<String>,
    /// A profile that beats the keys in the user's variables.
    pub profile: Option<String>,
    /// A command line that prints keys, with the name of its setting. It beats all else.
    pub export_command: Option<(String, &'static str)>,
    pub login_command: Option<String>,
}

impl Bedrock {
    /// Where the agent may call its models.
    pub fn urls(&self, context: &SetupContext<'_>) -> Vec<String> {
        let mut urls = self.base_urls.clone();
        urls.extend(context.variable(URL_VARIABLE));
        for region in self.all_regions(context) {
            let domain = domain_of(&region);
            urls.push(format!("https://bedrock-runtime.{region}.{domain}"));
            urls.push(format!("https://bedrock-mantle.{region}.api.aws"));
            if context.has_variable("AWS_USE_FIPS_ENDPOINT") {
                urls.push(format!("https://bedrock-runtime-fips.{region}.{domain}"));
            }
        }
        urls
    }

    /// Gives the agent its region, and a placeholder for the user's token or keys.
    pub fn add_to(self, context: &SetupContext<'_>, setup: &mut AgentSetup) {
        let profile = self.aws_profile(context);
        let mut urls = self.urls(context);
        setup
            .base_urls
            .extend(self.base_urls.iter().cloned().chain(context.variable(URL_VARIABLE)));
        for name in REGION_VARIABLES.into_iter().chain([URL_VARIABLE, "AWS_USE_FIPS_ENDPOINT"]) {
            setup.pass_variable(context, name);
        }
        if context.has_variable(TOKEN_VARIABLE) {
            if let Some(region) = profile.region() {
                setup.env.entry("AWS_DEFAULT_REGION".into()).or_insert(region.into());
            }
            // Such a token opens only Bedrock, whose list of models is on another host.
            let regions = self.all_regions(context).into_iter();
            urls.extend(
                regions.map(|region| format!("https://bedrock.{region}.{}", domain_of(&region))),
            );
            setup.add_key_variable(context, TOKEN_VARIABLE, urls);
            return;
        }

        add_stand_in_files(context, &profile, setup);
        let locator = if let Some((line, setting)) = self.export_command {
            Locator::Fixed(Ok(CredentialSource::Command { line, setting }))
        } else if self.profile.is_none()
            && let [Some(id), Some(secret), token] =
                KEY_VARIABLES.map(|name| context.variable(name))
        {
            // Whatever passes these variables on, the agent must sign with the placeholder.
            for (name, value) in
                KEY_VARIABLES.into_iter().zip([Some(&id), Some(&secret), token.as_ref()])
            {
                if let Some(value) = value {
                    setup.add_key(name, value, Vec::new());
                }
            }
            let session_token = token.map(Secret::new);
            Locator::Fixed(Ok(CredentialSource::AwsKeys {
                id,
                secret: Secret::new(secret),
                session_token,
            }))
        } else {
            Locator::AwsProfile(profile)
        };
        let mut account = CloudAccount::new(context, Cloud::Bedrock, urls, locator);
        account.login_command = self.login_command;
        setup.clouds.push(account);
    }

    fn aws_profile(&self, context: &SetupContext<'_>) -> AwsProfile {
        AwsProfile::new(context, self.profile.clone().or(context.variable("AWS_PROFILE")))
    }

    /// Every region that the user names. Agents differ in which of them wins.
    fn all_regions(&self, context: &SetupContext<'_>) -> Vec<String> {
        let mut regions = self.regions.clone();
        regions.extend(REGION_VARIABLES.iter().filter_map(|name| context.variable(name)));
        regions.extend(self.aws_profile(context).region());
        if !context.has_variable("AWS_REGION") {
            regions.push(DEFAULT_REGION.into());
        }
        regions.retain(|region| is_label(region));
        regions.sort();
        regions.dedup();
        regions
    }
}

fn domain_of(region: &str) -> &'static str {
    match region.split('-').next() {
        Some("cn") => "amazonaws.com.cn",
        Some("eusc") => "amazonaws.eu",
        _ => "amazonaws.com",
    }
}

/// Gives the agent, and not its commands, a profile of the same name and region with placeholders
/// for keys.
fn add_stand_in_files(context: &SetupContext<'_>, profile: &AwsProfile, setup: &mut AgentSetup) {
    if !context.placement.is_boxed {
        return;
    }
    let name = profile.name();
    let region = profile.region().map(|region| format!("region = {region}\n")).unwrap_or_default();
    let header = if name == DEFAULT_PROFILE { name.into() } else { format!("profile {name}") };
    let id = Cloud::Bedrock.placeholder();
    let secret = placeholder("AWS_SECRET_ACCESS_KEY", &Secret::new(""));
    let keys = format!("[{name}]\naws_access_key_id = {id}\naws_secret_access_key = {secret}\n");
    for (variable, file, text) in [
        ("AWS_CONFIG_FILE", "aws-config", format!("[{header}]\n{region}")),
        ("AWS_SHARED_CREDENTIALS_FILE", "aws-credentials", keys),
    ] {
        setup.run_files.push((file.into(), text));
        setup.overrides.insert(variable.into(), context.run_file(file).into());
    }
    setup.overrides.insert("AWS_PROFILE".into(), name.into());
}
