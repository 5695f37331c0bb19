//! OpenCode's providers at Bedrock, Vertex AI and Azure.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::references::{expand, names_writable_file};
use crate::clouds::azure;
use crate::clouds::bedrock::{self, Bedrock};
use crate::clouds::vertex::Vertex;
use crate::{AgentSetup, SetupContext, settings};

const BEDROCK: &str = "amazon-bedrock";
/// Also the start of the id of Anthropic's models there.
const VERTEX: &str = "google-vertex";
const VERTEX_ANTHROPIC: &str = "google-vertex-anthropic";
/// Each of Azure's ids, with the variable that has its key.
const AZURE_KEYS: [(&str, &str); 2] =
    [("azure", "AZURE_API_KEY"), ("azure-cognitive-services", "AZURE_COGNITIVE_SERVICES_API_KEY")];
const LOCATION_VARIABLES: [&str; 3] =
    ["GOOGLE_VERTEX_LOCATION", "GOOGLE_CLOUD_LOCATION", "VERTEX_LOCATION"];
const PROJECT_VARIABLES: [&str; 2] = ["GOOGLE_VERTEX_PROJECT", "GCP_PROJECT"];

/// What the user's own settings say of the clouds.
pub(super) struct Clouds<'a> {
    context: &'a SetupContext<'a>,
    /// Each provider's options, by its id.
    options: BTreeMap<String, Value>,
    /// The ids of the providers that the user has chosen. AWS keys or a Google login alone are no
    /// sign that they are meant for models.
    choices: BTreeSet<String>,
    /// The provider of the model that was used last, which a box can set.
    pub last_used: String,
}

impl<'a> Clouds<'a> {
    pub fn new(context: &'a SetupContext<'a>) -> Self {
        Self {
            context,
            options: BTreeMap::new(),
            choices: BTreeSet::new(),
            last_used: String::new(),
        }
    }

    /// Takes in one of the user's own configs.
    pub fn learn_choices(&mut self, value: &Value) {
        self.choices.extend(choices_in(value));
    }

    pub fn learn_options(&mut self, id: &str, options: &Value) {
        if options.is_object() {
            settings::merge(self.options.entry(id.to_owned()).or_insert(json!({})), options);
        }
    }

    fn option(&self, id: &str, name: &str) -> Option<String> {
        let SetupContext { home, .. } = self.context;
        let text = self.options.get(id)?[name].as_str()?;
        let value = expand(self.context, text, home);
        (!value.is_empty() && !names_writable_file(self.context, text, home)).then_some(value)
    }

    fn bedrock(&self) -> Bedrock {
        Bedrock {
            regions: Vec::from_iter(self.option(BEDROCK, "region")),
            base_urls: ["endpoint", "baseURL"]
                .iter()
                .filter_map(|name| self.option(BEDROCK, name))
                .collect(),
            // In AWS's SDK for JavaScript, a named profile beats the keys in variables.
            profile: self.option(BEDROCK, "profile").or(self.context.variable("AWS_PROFILE")),
            ..Bedrock::default()
        }
    }

    /// Where the key of the provider `id` may go, if that is a cloud's.
    pub fn urls_of(&self, id: &str) -> Vec<String> {
        if id == BEDROCK {
            return self.bedrock().urls(self.context);
        }
        let Some((_, key)) = AZURE_KEYS.iter().find(|(azure, _)| *azure == id) else {
            return Vec::new();
        };
        match self.option(id, "resourceName") {
            Some(resource) => azure::urls_of(&resource),
            None => azure::urls_in_variables(self.context, key),
        }
    }

    /// Sets up each cloud that the user has chosen. `project_config` is all that the project says.
    pub fn add_to(&self, project_config: &Value, setup: &mut AgentSetup) {
        let context = self.context;
        let urls_for = |key: &str| {
            let id = AZURE_KEYS
                .iter()
                .find(|(_, variable)| *variable == key)
                .map_or("azure", |(id, _)| id);
            self.option(id, "baseURL").map_or_else(|| self.urls_of(id), |url| vec![url])
        };
        azure::add_keys_in_variables(context, urls_for, setup);

        let uses_bedrock =
            self.choices.contains(BEDROCK) || context.has_variable(bedrock::TOKEN_VARIABLE);
        let uses_vertex =
            self.choices.contains(VERTEX) || context.has_variable(PROJECT_VARIABLES[0]);
        if uses_bedrock {
            self.add_bedrock(setup);
        }
        if uses_vertex {
            self.add_vertex(setup);
        }
        for (id, is_used) in [(BEDROCK, uses_bedrock), (VERTEX, uses_vertex)] {
            let place = match self.last_used.starts_with(id) {
                _ if is_used => continue,
                _ if choices_in(project_config).contains(id) => "in the project's config",
                true => "as your last model",
                false => continue,
            };
            setup.add_notice(format!(
                "`{id}` {place} gets none of your credentials, since the agent can write it; name it in your own opencode.json, or with `--model`"
            ));
        }
    }

    fn add_bedrock(&self, setup: &mut AgentSetup) {
        let bedrock = self.bedrock();
        let urls = bedrock.urls(self.context);
        let has_key = setup.keys.iter().any(|key| key.urls.iter().any(|url| urls.contains(url)));
        let accounts = setup.clouds.len();
        bedrock.add_to(self.context, setup);
        // With a stored key, OpenCode signs nothing.
        if has_key {
            setup.clouds.truncate(accounts);
        }
    }

    fn add_vertex(&self, setup: &mut AgentSetup) {
        let context = self.context;
        let options = |name: &str| -> Vec<String> {
            [VERTEX, VERTEX_ANTHROPIC].iter().filter_map(|id| self.option(id, name)).collect()
        };
        for name in LOCATION_VARIABLES.into_iter().chain(PROJECT_VARIABLES) {
            setup.pass_variable(context, name);
        }
        let mut locations = options("location");
        locations.extend(LOCATION_VARIABLES.iter().filter_map(|name| context.variable(name)));
        if !context.has_variable("GOOGLE_CLOUD_LOCATION") {
            locations.extend(["global", "us-central1"].map(String::from));
        }
        let project = options("project").pop().or(context.variable(PROJECT_VARIABLES[0]));
        Vertex { locations, base_urls: options("baseURL"), project, login_command: None }
            .add_to(context, setup);
    }
}

/// The providers that a config sets up, or of which it names a model. Both of Vertex AI's count as one.
fn choices_in(config: &Value) -> BTreeSet<String> {
    let table = |name: &str| config[name].as_object().into_iter().flatten();
    let list = |name: &str| config[name].as_array().into_iter().flatten();
    let agents = table("agent").chain(table("agents")).map(|(_, agent)| &agent["model"]);
    let models = [&config["model"], &config["small_model"]].into_iter().chain(agents);
    let named = models
        .chain(list("enabled_providers"))
        .filter_map(|model| model.as_str().or(model["providerID"].as_str())?.split('/').next());
    let set_up = table("provider").chain(table("providers")).map(|(id, _)| id.as_str());
    let is_enabled = |id: &&str| list("disabled_providers").all(|disabled| disabled != id);
    let ids = named.chain(set_up).filter(is_enabled);
    ids.map(|id| if id == VERTEX_ANTHROPIC { VERTEX } else { id }.to_owned()).collect()
}

#[test]
fn a_cloud_is_chosen_only_where_a_config_names_providers() {
    let routing = json!({"models": {"m": {"options": {"order": [BEDROCK]}}}});
    let config = json!({
        "provider": {"openrouter": routing, "azure": {}},
        "disabled_providers": ["azure"],
        "mcp": {"amazon-bedrock": {}},
        "agent": {"plan": {"model": "google-vertex-anthropic/claude"}},
    });
    assert_eq!(Vec::from_iter(choices_in(&config)), [VERTEX, "openrouter"]);
}
