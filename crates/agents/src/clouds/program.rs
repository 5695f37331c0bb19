//! The clouds of a program whose settings runpen does not know.

use serde_json::Value;

use super::bedrock::{self, Bedrock};
use super::vertex::Vertex;
use super::{Cloud, azure, claude_variables};
use crate::{AgentSetup, SetupContext};

/// The user's list of the clouds that the program calls. AWS keys or a Google login alone do not say.
const VARIABLE: &str = "RUNPEN_CLOUDS";
const LOCATION_VARIABLES: [&str; 4] =
    ["GOOGLE_CLOUD_LOCATION", "GOOGLE_VERTEX_LOCATION", "VERTEXAI_LOCATION", "CLOUD_ML_REGION"];
const OTHER_VERTEX_VARIABLES: [&str; 4] = [
    "GOOGLE_GENAI_USE_VERTEXAI",
    "GOOGLE_VERTEX_PROJECT",
    "VERTEXAI_PROJECT",
    "ANTHROPIC_VERTEX_PROJECT_ID",
];

/// Sets up each cloud that the user's variables say that the program calls.
pub(crate) fn add_clouds(context: &SetupContext<'_>, setup: &mut AgentSetup) {
    azure::add_keys_in_variables(context, |key| azure::urls_in_variables(context, key), setup);
    claude_variables::add_client_certificate(context, setup);
    if claude_variables::is_any_on(context) {
        let prefixes = ["ANTHROPIC_", "CLAUDE_CODE_USE_"];
        setup.pass_variables(
            context,
            &prefixes,
            &["ANTHROPIC_CUSTOM_HEADERS", "ANTHROPIC_CONFIG_DIR"],
        );
        claude_variables::add_clouds(context, &Value::Null, setup);
    }
    add_named_clouds(context, setup);
}

/// Sets up the clouds in the user's list, and Bedrock if there is a token for it, unless `setup` has them.
pub(crate) fn add_named_clouds(context: &SetupContext<'_>, setup: &mut AgentSetup) {
    let known: Vec<_> = setup.clouds.iter().map(|account| account.cloud).collect();
    let list = context.variable(VARIABLE).unwrap_or_default().to_ascii_lowercase();
    let named: Vec<_> = list.split([',', ' ']).filter(|name| !name.is_empty()).collect();
    for name in named.iter().filter(|name| !["bedrock", "vertex", "azure"].contains(name)) {
        setup.warnings.push(format!(
            "`{VARIABLE}` has `{name}`, and takes only `bedrock`, `vertex` and `azure`"
        ));
    }
    let uses_bedrock = named.contains(&"bedrock") || context.has_variable(bedrock::TOKEN_VARIABLE);
    if uses_bedrock && !known.contains(&Cloud::Bedrock) {
        setup.pass_variable(context, "ANTHROPIC_BEDROCK_BASE_URL");
        let base_urls = Vec::from_iter(context.variable("ANTHROPIC_BEDROCK_BASE_URL"));
        Bedrock { base_urls, ..Bedrock::default() }.add_to(context, setup);
    }
    if named.contains(&"vertex") && !known.contains(&Cloud::Vertex) {
        for name in LOCATION_VARIABLES.into_iter().chain(OTHER_VERTEX_VARIABLES) {
            setup.pass_variable(context, name);
        }
        let mut locations: Vec<_> =
            LOCATION_VARIABLES.iter().filter_map(|name| context.variable(name)).collect();
        if locations.is_empty() {
            locations.extend(["global", "us-central1"].map(String::from));
        }
        Vertex { locations, ..Vertex::default() }.add_to(context, setup);
    }
    if named.contains(&"azure") && !context.has_variable("AZURE_OPENAI_AD_TOKEN") {
        let urls = azure::urls_in_variables(context, "AZURE_API_KEY");
        if urls.is_empty() {
            setup.warnings.push("Azure has no address; set `AZURE_OPENAI_ENDPOINT`".into());
        }
        azure::add_entra_account(context, urls, "AZURE_OPENAI_AD_TOKEN", setup);
    }
}
