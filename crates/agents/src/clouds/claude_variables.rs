//! The variables by which Claude Code, alone or under the Agent SDK, is sent to a cloud.

use runpen_secrets::Secret;
use serde_json::Value;

use super::azure;
use super::bedrock::{self, Bedrock};
use super::vertex::Vertex;
use crate::{AgentSetup, ClientCertificateFiles, SetupContext};

/// The settings that name a command for a cloud's credentials, which the host runs.
pub(crate) const COMMAND_SETTINGS: [&str; 3] =
    ["awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh"];
/// The variables that hold a key for a cloud's models, and for nothing else.
pub(crate) const KEY_VARIABLES: [&str; 4] =
    [bedrock::TOKEN_VARIABLE, FOUNDRY_KEY, FOUNDRY_TOKEN, ANTHROPIC_AWS_KEY];
/// The certificate, its key, and that key's passphrase.
pub(crate) const CERTIFICATE_VARIABLES: [&str; 3] =
    ["CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_CLIENT_KEY", "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE"];
const FOUNDRY_KEY: &str = "ANTHROPIC_FOUNDRY_API_KEY";
const FOUNDRY_TOKEN: &str = "ANTHROPIC_FOUNDRY_AUTH_TOKEN";
const ANTHROPIC_AWS_KEY: &str = "ANTHROPIC_AWS_API_KEY";

/// One of Claude Code's providers, by its name in `CLAUDE_CODE_USE_…` and `CLAUDE_CODE_SKIP_…_AUTH`.
#[derive(Clone, Copy)]
struct Switch {
    name: &'static str,
    url_variable: &'static str,
}

const BEDROCK: Switch = Switch { name: "BEDROCK", url_variable: "ANTHROPIC_BEDROCK_BASE_URL" };
const MANTLE: Switch = Switch { name: "MANTLE", url_variable: "ANTHROPIC_BEDROCK_MANTLE_BASE_URL" };
const VERTEX: Switch = Switch { name: "VERTEX", url_variable: "ANTHROPIC_VERTEX_BASE_URL" };
const FOUNDRY: Switch = Switch { name: "FOUNDRY", url_variable: "ANTHROPIC_FOUNDRY_BASE_URL" };
const ANTHROPIC_AWS: Switch =
    Switch { name: "ANTHROPIC_AWS", url_variable: "ANTHROPIC_AWS_BASE_URL" };
const ANTHROPIC_GOOGLE: Switch =
    Switch { name: "ANTHROPIC_GOOGLE_CLOUD", url_variable: "ANTHROPIC_GOOGLE_CLOUD_BASE_URL" };
const SWITCHES: [Switch; 6] = [BEDROCK, MANTLE, VERTEX, FOUNDRY, ANTHROPIC_AWS, ANTHROPIC_GOOGLE];

impl Switch {
    fn variable(self) -> String {
        format!("CLAUDE_CODE_USE_{}", self.name)
    }

    fn skip_variable(self) -> String {
        format!("CLAUDE_CODE_SKIP_{}_AUTH", self.name)
    }

    fn is_on(self, context: &SetupContext<'_>) -> bool {
        context.variable(&self.variable()).is_some_and(|value| is_true(&value))
    }

    /// Whether the provider is in use, and no gateway sees to its credentials.
    fn needs_credentials(self, context: &SetupContext<'_>) -> bool {
        let skips = context.variable(&self.skip_variable());
        self.is_on(context) && !skips.is_some_and(|value| is_true(&value))
    }

    fn base_url(self, context: &SetupContext<'_>) -> Option<String> {
        context.variable(self.url_variable).filter(|_| self.is_on(context))
    }
}

fn is_true(value: &str) -> bool {
    ["1", "true", "yes", "on"].contains(&&*value.trim().to_ascii_lowercase())
}

/// Whether the variables send Claude Code to any cloud.
pub(crate) fn is_any_on(context: &SetupContext<'_>) -> bool {
    SWITCHES.iter().any(|switch| switch.is_on(context))
}

/// The base URLs of the clouds in use. Claude Code sends its usual keys and headers there too.
pub(crate) fn gateway_urls(context: &SetupContext<'_>) -> Vec<String> {
    SWITCHES.iter().filter_map(|switch| switch.base_url(context)).collect()
}

/// Sets up each cloud that the variables switch on. `commands` has the [`COMMAND_SETTINGS`].
pub(crate) fn add_clouds(context: &SetupContext<'_>, commands: &Value, setup: &mut AgentSetup) {
    let command = |setting: &str| commands[setting].as_str().map(str::to_owned);
    setup.base_urls.extend(gateway_urls(context));
    // These are named like secrets, and so are not passed on with Claude Code's other variables.
    for switch in SWITCHES {
        setup.pass_variable(context, &switch.skip_variable());
    }
    let skips_signing = !BEDROCK.needs_credentials(context) && !MANTLE.needs_credentials(context);
    if BEDROCK.is_on(context) || MANTLE.is_on(context) {
        let bedrock = Bedrock {
            regions: Vec::from_iter(context.variable("ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION")),
            base_urls: [BEDROCK, MANTLE]
                .iter()
                .filter_map(|switch| switch.base_url(context))
                .collect(),
            // In AWS's SDK for JavaScript, a named profile beats the keys in variables.
            profile: context.variable("AWS_PROFILE"),
            export_command: command("awsCredentialExport")
                .map(|line| (line, "awsCredentialExport")),
            login_command: command("awsAuthRefresh"),
        };
        if skips_signing && !context.has_variable(bedrock::TOKEN_VARIABLE) {
            setup.pass_variable(context, "AWS_REGION");
        } else {
            bedrock.add_to(context, setup);
        }
    }
    if VERTEX.is_on(context) {
        add_vertex(context, command("gcpAuthRefresh"), setup);
    }
    if FOUNDRY.is_on(context) {
        add_foundry(context, setup);
    }
    if ANTHROPIC_AWS.is_on(context) {
        add_anthropic_on_aws(context, setup);
    }
    if ANTHROPIC_GOOGLE.needs_credentials(context) {
        setup.add_notice(format!(
            "`{}` cannot work in the box, since your Google token goes only to Vertex AI; run with `--box none`",
            ANTHROPIC_GOOGLE.variable()
        ));
    }
}

fn add_vertex(context: &SetupContext<'_>, login_command: Option<String>, setup: &mut AgentSetup) {
    const REGION: &str = "CLOUD_ML_REGION";
    const REGION_OF_MODEL: &str = "VERTEX_REGION_";
    setup.pass_variables(context, &[REGION, REGION_OF_MODEL], &[]);
    if VERTEX.needs_credentials(context) {
        let of_models = context.env.keys().filter(|name| name.starts_with(REGION_OF_MODEL));
        let mut locations: Vec<_> = of_models.filter_map(|name| context.variable(name)).collect();
        locations.push(context.variable(REGION).unwrap_or("us-east5".into()));
        let base_urls = Vec::from_iter(VERTEX.base_url(context));
        let project = context.variable("ANTHROPIC_VERTEX_PROJECT_ID");
        Vertex { locations, base_urls, project, login_command }.add_to(context, setup);
    }
}

fn add_foundry(context: &SetupContext<'_>, setup: &mut AgentSetup) {
    let resource = context.variable("ANTHROPIC_FOUNDRY_RESOURCE").unwrap_or_default();
    let urls = FOUNDRY.base_url(context).map_or_else(|| azure::urls_of(&resource), |url| vec![url]);
    if urls.is_empty() {
        setup.warnings.push(format!(
            "Foundry has no address; set `ANTHROPIC_FOUNDRY_RESOURCE` to your resource's name, or `{}` to its URL",
            FOUNDRY.url_variable
        ));
    }
    let keys = [FOUNDRY_KEY, FOUNDRY_TOKEN]
        .map(|name| setup.add_key_variable(context, name, urls.clone()));
    if keys == [None, None] && FOUNDRY.needs_credentials(context) {
        azure::add_entra_account(context, urls, FOUNDRY_TOKEN, setup);
    }
}

/// Claude Platform on AWS, which is another service than Bedrock.
fn add_anthropic_on_aws(context: &SetupContext<'_>, setup: &mut AgentSetup) {
    setup.pass_variable(context, "AWS_REGION");
    let region = context.variable("AWS_REGION").unwrap_or("us-east-1".into());
    let url = ANTHROPIC_AWS
        .base_url(context)
        .unwrap_or(format!("https://aws-external-anthropic.{region}.api.aws"));
    let key = setup.add_key_variable(context, ANTHROPIC_AWS_KEY, vec![url]);
    if key.is_none() && ANTHROPIC_AWS.needs_credentials(context) {
        setup.add_notice(format!(
            "runpen signs only for Bedrock, so `{}` needs `{ANTHROPIC_AWS_KEY}` in the box; set it, or run with `--box none`",
            ANTHROPIC_AWS.variable()
        ));
    }
}

/// Notes what the `env` of a project's settings says of clouds. A box can write it, so it gets nothing.
pub(crate) fn note_project_variables(
    context: &SetupContext<'_>,
    env: &Value,
    setup: &mut AgentSetup,
) {
    let of_account = ["AWS_REGION", "AWS_PROFILE", "CLOUD_ML_REGION", "ANTHROPIC_FOUNDRY_RESOURCE"];
    for name in of_account.into_iter().chain(SWITCHES.map(|switch| switch.url_variable)) {
        let differs = |value: &str| context.variable(name).as_deref() != Some(value);
        if env[name].as_str().is_some_and(differs) && is_any_on(context) {
            setup.add_notice(format!(
                "your credentials do not follow `{name}` in the project's settings, since the agent can write them; export it, or put it in `~/.claude/settings.json`"
            ));
        }
    }
    for switch in SWITCHES {
        setup.project_urls.extend(env[switch.url_variable].as_str().map(str::to_owned));
        let name = switch.variable();
        if !is_true(env[&name].to_string().trim_matches('"')) || switch.is_on(context) {
            continue;
        }
        setup.add_notice(format!(
            "`{name}` in the project's settings gets none of your credentials, since the agent can write them; export it, or put it in `~/.claude/settings.json`"
        ));
        if context.placement.is_boxed && switch.name == FOUNDRY.name {
            // Azure's SDK then leaves out the managed identity, which is a metadata service.
            setup.overrides.insert("AZURE_TOKEN_CREDENTIALS".into(), "dev".into());
        }
    }
}

/// Has the host show the client certificate that the variables name.
pub(crate) fn add_client_certificate(context: &SetupContext<'_>, setup: &mut AgentSetup) {
    let [certificate, key, passphrase] = CERTIFICATE_VARIABLES.map(|name| context.variable(name));
    let Some(certificate) = certificate.map(|file| context.resolve(&file, context.cwd)) else {
        return;
    };
    let key = key.map_or(certificate.clone(), |file| context.resolve(&file, context.cwd));
    if context.is_writable(&key) {
        setup.add_notice(format!(
            "the agent can read your client certificate's key in `{}`; move that file out of the box's folders",
            key.display()
        ));
    }
    let passphrase = passphrase.map(Secret::new);
    setup.client_certificate = Some(ClientCertificateFiles { certificate, key, passphrase });
}
