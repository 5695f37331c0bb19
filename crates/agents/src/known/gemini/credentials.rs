//! Gemini CLI's API keys and its Google login.

use std::path::Path;

use serde_json::{Value, json};

use crate::clouds::vertex::{self, Vertex};
use crate::providers::GOOGLE;
use crate::{AgentSetup, Expiry, LoginSpec, LoginStorage, SetupContext, WriteBack, settings};

/// Variables that send Gemini CLI's traffic elsewhere.
pub(super) const URL_VARIABLES: [&str; 3] =
    ["GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "CODE_ASSIST_ENDPOINT"];

/// Whether a variable has a say in which service or account Gemini CLI uses.
pub(super) fn chooses_account(name: &str) -> bool {
    name.starts_with("GOOGLE_")
        || name.starts_with("GEMINI_") && name.ends_with("_API_KEY")
        || URL_VARIABLES.contains(&name)
}

pub(super) fn add_keys_in_variables(context: &SetupContext<'_>, setup: &mut AgentSetup) {
    GOOGLE.pass_on(context, setup);
    setup.base_urls.extend(URL_VARIABLES.iter().filter_map(|name| context.variable(name)));
    let regional_url =
        context.variable("GOOGLE_CLOUD_LOCATION").and_then(|location| vertex::url_of(&location));
    let vertex_urls = Vec::from_iter(context.variable("GOOGLE_VERTEX_BASE_URL").or(regional_url));
    setup.add_key_variable(context, "GOOGLE_API_KEY", vertex_urls.clone());
    for header in context.variable("GEMINI_CLI_CUSTOM_HEADERS").unwrap_or_default().split(',') {
        if let Some((name, value)) = header.split_once(':') {
            let urls = [GOOGLE.urls_for(context), vertex_urls.clone()].concat();
            setup.add_header_key(name.trim(), value, urls);
        }
    }
}

/// Gives the box the user's login, with placeholders.
pub(super) fn add_login(context: &SetupContext<'_>, folder: &Path, setup: &mut AgentSetup) {
    let service_url = context
        .variable("CODE_ASSIST_ENDPOINT")
        .unwrap_or("https://cloudcode-pa.googleapis.com".into());
    let spec = LoginSpec {
        file: folder.join("oauth_creds.json"),
        storage: LoginStorage::File,
        entry: None,
        access: "access_token",
        refresh: "refresh_token",
        expires: Expiry::Milliseconds("expiry_date"),
        placeholders: LoginSpec::placeholders_for("google", ["", ""]),
        // Not `www.googleapis.com`, where the same token would open the user's whole cloud.
        urls: vec![service_url, "https://oauth2.googleapis.com".into()],
        token_urls: vec!["https://oauth2.googleapis.com/token".into()],
        routing_path: None,
        refresh_locks: Vec::new(),
        write_locks: Vec::new(),
        complete: |entry, grant| {
            for field in ["scope", "token_type", "id_token"] {
                if grant[field].is_string() {
                    entry[field] = grant[field].clone();
                }
            }
        },
    };
    if let Some(stored) = setup.read_settings(context, &spec.file)
        && let Some(entry) = spec.for_box(&stored)
    {
        setup.add_json(".gemini/oauth_creds.json", &entry, &spec.file, WriteBack::DISCARD);
    }
    setup.logins.push(spec);
}

/// Sets up Vertex AI, or tells the user that their way to authenticate cannot work in the box. If
/// they have chosen no way, but have an API key, selects that in `user_settings`.
pub(super) fn settle_auth_method(
    context: &SetupContext<'_>,
    folder: &Path,
    user_settings: &mut Value,
    setup: &mut AgentSetup,
) {
    let method = user_settings["security"]["auth"]["selectedType"].as_str();
    let is_vertex = match method {
        Some(method) => method == "vertex-ai",
        None => context.has_variable("GOOGLE_GENAI_USE_VERTEXAI"),
    };
    let has_key = context.has_variable("GEMINI_API_KEY");
    if is_vertex {
        if !context.has_variable("GOOGLE_API_KEY") {
            Vertex {
                locations: Vec::from_iter(context.variable("GOOGLE_CLOUD_LOCATION")),
                base_urls: Vec::from_iter(context.variable("GOOGLE_VERTEX_BASE_URL")),
                ..Vertex::default()
            }
            .add_to(context, setup);
        }
    } else if uses_metadata_service(context, method) {
        setup.add_notice(
            "this machine's own Google credentials cannot work in the box, which asks no metadata service; choose Vertex AI, or run with `--box none`".into(),
        );
        if context.placement.is_boxed {
            setup.overrides.insert("GCE_METADATA_HOST".into(), "runpen.invalid".into());
        }
    } else if method == Some("gemini-api-key") {
        if !has_key && folder.join("gemini-credentials.json").exists() {
            setup.add_notice(
                "the key that Gemini CLI keeps encrypted cannot reach the box; set `GEMINI_API_KEY`".into(),
            );
        }
    } else if method.is_none() && has_key && !context.has_variable("GOOGLE_GENAI_USE_GCA") {
        // Gemini CLI's screen would ask in every run, and with a base URL it would not start at all.
        settings::set(
            user_settings,
            &["security", "auth", "selectedType"],
            json!("gemini-api-key"),
        );
    }
}

fn uses_metadata_service(context: &SetupContext<'_>, method: Option<&str>) -> bool {
    match method {
        Some(method) => matches!(method, "compute-default-credentials" | "cloud-shell"),
        None => context.has_variable("GEMINI_CLI_USE_COMPUTE_ADC"),
    }
}
