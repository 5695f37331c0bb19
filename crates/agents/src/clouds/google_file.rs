//! Reads Google's application default credentials.

use std::io;
use std::path::Path;

use runpen_secrets::Secret;
use serde_json::Value;

use super::credential_source::CredentialSource;
use crate::settings::parse_settings;

const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";

/// How to get a token by `file`, which no box can write.
pub(super) fn source_at(file: &Path) -> Result<CredentialSource, String> {
    match std::fs::read(file) {
        // On Google's own machines, its tool needs no file.
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Ok(gcloud(format!("there is no `{}`", file.display())))
        }
        Err(error) => Err(format!("`{}` cannot be read ({error})", file.display())),
        Ok(bytes) => source_in(file, parse_settings(&bytes)),
    }
}

/// How to get a token by the `content` of `file`.
pub(super) fn source_in(
    file: &Path,
    content: Result<Value, String>,
) -> Result<CredentialSource, String> {
    let file = file.display();
    let content = content.map_err(|why| format!("`{file}` cannot be read ({why})"))?;
    let field = |name: &str| content[name].as_str().ok_or(format!("`{file}` has no `{name}`"));
    let url = field("token_uri").unwrap_or(TOKEN_URL).to_owned();
    Ok(match field("type")? {
        "authorized_user" => {
            let mut fields = vec![("grant_type", Secret::new("refresh_token"))];
            for name in ["client_id", "client_secret", "refresh_token"] {
                fields.push((name, Secret::new(field(name)?)));
            }
            CredentialSource::TokenRequest { url, fields }
        }
        "service_account" => CredentialSource::ServiceAccount {
            url,
            email: field("client_email")?.into(),
            key_id: field("private_key_id").unwrap_or_default().into(),
            private_key: Secret::new(field("private_key")?),
        },
        other => gcloud(format!("`{file}` is of the type `{other}`")),
    })
}

fn gcloud(purpose: String) -> CredentialSource {
    let args = ["auth", "application-default", "print-access-token"].map(String::from).into();
    CredentialSource::Tool { program: "gcloud", args, purpose }
}
