//! Google's Vertex AI, for which the host makes tokens from the user's application default credentials.

use std::path::Path;

use runpen_secrets::{Secret, placeholder};
use serde_json::{Value, json};

use super::account::{Cloud, CloudAccount, Locator, is_label};
use super::google_file;
use crate::{AgentSetup, SetupContext, WriteBack, settings};

pub(crate) const FILE_VARIABLE: &str = "GOOGLE_APPLICATION_CREDENTIALS";
const FILE_NAME: &str = "application_default_credentials.json";
const FOLDER: &str = ".config/gcloud";
const PROJECT_VARIABLES: [&str; 2] = ["GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT"];

/// What an agent's own settings say of Vertex AI.
#[derive(Default)]
pub(crate) struct Vertex {
    /// Every location in which the agent may call a model.
    pub locations: Vec<String>,
    /// URLs in place of Google's own, such as a private endpoint's.
    pub base_urls: Vec<String>,
    pub project: Option<String>,
    pub login_command: Option<String>,
}

/// Where Google serves the models of `location`.
pub(crate) fn url_of(location: &str) -> Option<String> {
    match location {
        "global" => Some("https://aiplatform.googleapis.com".into()),
        "us" | "eu" => Some(format!("https://aiplatform.{location}.rep.googleapis.com")),
        _ => is_label(location).then(|| format!("https://{location}-aiplatform.googleapis.com")),
    }
}

impl Vertex {
    /// Gives the agent a login whose refresh the proxy answers with a placeholder.
    pub fn add_to(self, context: &SetupContext<'_>, setup: &mut AgentSetup) {
        let named_file =
            context.variable(FILE_VARIABLE).map(|file| context.resolve(&file, context.cwd));
        let file =
            named_file.clone().unwrap_or(context.folder("CLOUDSDK_CONFIG", FOLDER).join(FILE_NAME));
        let mut content = settings::read(context, &file);
        add_stand_in(context, content.as_ref().unwrap_or(&Value::Null), self.project, setup);

        let locator = if named_file.is_some() && !file.exists() {
            let file = file.display();
            Locator::Fixed(Err(format!("`{FILE_VARIABLE}` names `{file}`, which is missing")))
        } else if context.is_writable(&file) {
            setup.add_notice(format!(
                "the agent can read your Google credentials in `{}`; move that file out of the box's folders",
                file.display()
            ));
            // The box must not choose where the host sends them.
            if let Ok(fields) = &mut content {
                fields["token_uri"] = Value::Null;
            }
            Locator::Fixed(google_file::source_in(&file, content))
        } else {
            Locator::GoogleFile(file)
        };
        setup.base_urls.extend(self.base_urls.iter().cloned());
        let mut urls = self.base_urls;
        urls.extend(self.locations.iter().filter_map(|location| url_of(location)));
        let mut account = CloudAccount::new(context, Cloud::Vertex, urls, locator);
        account.login_command = self.login_command;
        setup.clouds.push(account);
    }
}

/// Writes the box's own credentials file, with all of the `real` one that is no secret.
fn add_stand_in(
    context: &SetupContext<'_>,
    real: &Value,
    project: Option<String>,
    setup: &mut AgentSetup,
) {
    for name in PROJECT_VARIABLES.into_iter().chain(["GOOGLE_CLOUD_QUOTA_PROJECT"]) {
        setup.pass_variable(context, name);
    }
    if !context.placement.is_boxed {
        return;
    }
    let mut stand_in = json!({
        "type": "authorized_user",
        "client_id": "runpen",
        "client_secret": placeholder("vertex-client", &Secret::new("")),
        "refresh_token": Cloud::Vertex.refresh_placeholder(),
    });
    if let Some(project) = real["quota_project_id"].as_str() {
        stand_in["quota_project_id"] = project.into();
    }
    setup.add_json(&format!("{FOLDER}/{FILE_NAME}"), &stand_in, Path::new(""), WriteBack::DISCARD);
    let in_box = context.box_home.join(FOLDER).join(FILE_NAME);
    setup.overrides.insert(FILE_VARIABLE.into(), in_box.into());
    // Without a project, they would ask `gcloud`, which has no settings in the box.
    if !PROJECT_VARIABLES.iter().any(|name| context.has_variable(name))
        && let Some(project) = project.as_deref().or(real["project_id"].as_str())
    {
        setup.overrides.insert(PROJECT_VARIABLES[0].into(), project.into());
    }
}
