//! [`CredentialSource`]: what the host does to get a cloud's credential.

use runpen_secrets::Secret;

/// One way to get a credential.
#[derive(Clone, Debug, PartialEq)]
pub enum CredentialSource {
    AwsKeys {
        id: String,
        secret: Secret,
        session_token: Option<Secret>,
    },
    /// A command line of the user's that prints AWS keys as JSON. `setting` is where it was found.
    Command {
        line: String,
        setting: &'static str,
    },
    /// The cloud's own command-line tool. `purpose` says what it is needed for.
    Tool {
        program: &'static str,
        args: Vec<String>,
        purpose: String,
    },
    /// A form for which an OAuth endpoint gives a token.
    TokenRequest {
        url: String,
        fields: Vec<(&'static str, Secret)>,
    },
    /// A Google service account, whose key signs the request for a token.
    ServiceAccount {
        url: String,
        email: String,
        key_id: String,
        private_key: Secret,
    },
}
