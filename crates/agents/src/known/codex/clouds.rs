//! Codex's providers whose credentials the host makes: by a command in the config, or at Bedrock.

use runpen_secrets::{Secret, placeholder};
use serde_json::{Value, json};

use crate::clouds::bedrock::Bedrock;
use crate::quoting::quoted;
use crate::settings::strings;
use crate::{AgentSetup, KeyCommand, SetupContext};

/// The commands in a provider's `aws` table: one prints keys, and one logs in.
const AWS_COMMANDS: [&str; 2] = ["credential_export", "auth_refresh"];

/// Whether the provider `id`, with these `fields`, is at Bedrock.
pub(super) fn is_bedrock(id: &str, fields: &Value) -> bool {
    id.starts_with("amazon-bedrock") || fields["aws"].is_object()
}

/// The command line that `table` describes. `None` if it depends on the current folder, and so
/// stays in the box.
fn command_line(table: &Value) -> Option<String> {
    let program = table["command"].as_str()?;
    let is_relative = program.contains('/') && !program.starts_with('/');
    let words = [program].into_iter().chain(strings(&table["args"]));
    (!is_relative && table["cwd"].is_null())
        .then(|| words.map(quoted).collect::<Vec<_>>().join(" "))
}

fn token_placeholder(id: &str) -> String {
    placeholder(&format!("{id}-command"), &Secret::new(""))
}

/// Takes out of `config` each command that the host runs. One that prints a token is replaced by one
/// that prints a placeholder.
pub(super) fn replace_commands(config: &mut Value) {
    let providers = config.get_mut("model_providers").and_then(Value::as_object_mut);
    for (id, fields) in providers.into_iter().flatten() {
        if command_line(&fields["auth"]).is_some() {
            fields["auth"] = json!({"command": "echo", "args": [token_placeholder(id)]});
        }
        if let Some(aws) = fields.get_mut("aws").and_then(Value::as_object_mut) {
            aws.retain(|name, table| {
                !AWS_COMMANDS.contains(&name.as_str()) || command_line(table).is_none()
            });
        }
    }
}

/// Sets up the provider that `config` chooses. Commands are taken only from `trusted`, the part of
/// the config that is in files which no box can write.
pub(super) fn add_chosen_provider(
    context: &SetupContext<'_>,
    config: &Value,
    trusted: &Value,
    setup: &mut AgentSetup,
) {
    let chosen = config["model_provider"].as_str().unwrap_or_default();
    let fields = &config["model_providers"][chosen];
    let trusted_fields = &trusted["model_providers"][chosen];
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let base_urls = Vec::from_iter(text(&fields["base_url"]));
    if let Some(command) = command_line(&trusted_fields["auth"]) {
        let placeholder = token_placeholder(chosen);
        setup.key_commands.push(KeyCommand {
            placeholder,
            command,
            setting: "auth.command",
            urls: base_urls,
        });
    } else if is_bedrock(chosen, fields) {
        let [export, login_command] =
            AWS_COMMANDS.map(|name| command_line(&trusted_fields["aws"][name]));
        Bedrock {
            regions: Vec::from_iter(text(&fields["aws"]["region"])),
            base_urls,
            profile: text(&fields["aws"]["profile"]),
            export_command: export.map(|line| (line, "aws.credential_export")),
            login_command,
        }
        .add_to(context, setup);
    } else if chosen == "gcp" || fields["gateway_oauth"].is_object() {
        setup.add_notice(format!(
            "the login for Codex's provider `{chosen}` cannot reach the box; give the provider an `auth.command` that prints a token, or run with `--box none`"
        ));
    }
}
