//! Gets a cloud's credential once, on the host: from the user's keys, a program or a token endpoint.

use std::fs::File;
use std::time::Duration;

use http::{Request, header};
use jiff::Timestamp;
use runpen_agents::{Cloud, CloudAccount, CredentialSource};
use runpen_files::find_program;
use runpen_host::Machine;
use runpen_proxy::{
    AwsKeys, CloudCredential, HostNetwork, HostRule, Origin, Policy, Reach, Upstream,
    UpstreamCredentials, full, read_whole,
};
use runpen_secrets::{Masker, Secret, is_secret_name};
use serde_json::Value;

use crate::auth::key_process::KeyProcess;
use crate::auth::service_account;

const TIME_LIMIT: Duration = Duration::from_secs(30);
/// The limit where somebody may be typing a code, or logging in with a browser.
const TIME_LIMIT_ON_TERMINAL: Duration = Duration::from_secs(180);
const SLOW_AFTER: Duration = Duration::from_secs(3);
const MAX_REPLY_LEN: usize = 1 << 20;
const MAX_REASON_CHARS: usize = 200;

/// A credential, and the time until which its issuer says that it is good.
#[derive(Clone, Debug, PartialEq)]
pub struct Fetched {
    pub credential: CloudCredential,
    pub expires: Option<Timestamp>,
}

/// Whether a program may ask the user something.
#[derive(Clone, Copy)]
pub enum Prompts<'a> {
    /// It may use the terminal, if there is one. The function is called if it is slow.
    Allowed(&'a dyn Fn()),
    /// The agent has the terminal.
    Forbidden,
}

pub struct Fetcher {
    pub account: CloudAccount,
    /// The programs get this machine's variables, whose PATH has no folder that a box can write.
    pub machine: Machine,
    pub network: HostNetwork,
}

impl Fetcher {
    /// This blocks. An error is a clause that says what went wrong, and holds no secret.
    pub fn fetch(&self, prompts: Prompts<'_>) -> Result<Fetched, String> {
        let (name, line) = match self.account.source()? {
            CredentialSource::AwsKeys { id, secret, session_token } => {
                let credential = CloudCredential::Aws(AwsKeys { id, secret, session_token });
                return Ok(Fetched { credential, expires: None });
            }
            CredentialSource::TokenRequest { url, fields } => {
                return self.ask_endpoint(&url, &fields);
            }
            CredentialSource::ServiceAccount { url, email, key_id, private_key } => {
                let fields = service_account::token_request(&url, &email, &key_id, &private_key);
                let fields =
                    fields.ok_or(format!("the key of {email} is not an RSA key in PEM"))?;
                return self.ask_endpoint(&url, &fields);
            }
            // The user's command is never quoted, since it may hold a secret.
            CredentialSource::Command { line, setting } => {
                (format!("your `{setting}` command"), line)
            }
            CredentialSource::Tool { program, args, purpose } => {
                if find_program(program, self.machine.search_path()).is_none() {
                    return Err(format!(
                        "{purpose}, and `{program}` is not on your PATH, so install it first"
                    ));
                }
                let words = args.iter().map(|arg| shlex::try_quote(arg).unwrap_or_default());
                let line = format!("{program} {}", words.collect::<Vec<_>>().join(" "));
                (format!("{purpose}, and `{line}`"), line)
            }
        };
        let printed = self.run(&line, prompts).map_err(|problem| format!("{name} {problem}"))?;
        read_printed(self.account.cloud, &printed).ok_or(format!("{name} printed no credential"))
    }

    /// Runs the user's command for logging in, and shows them what it prints.
    pub fn log_in(&self, command: &str) -> Result<(), String> {
        self.account.check_programs_may_run()?;
        let output = if File::open("/dev/tty").is_ok() { "/dev/tty" } else { "/dev/null" };
        let line = format!("exec >{output} 2>&1\n{command}");
        let outcome = self.run(&line, Prompts::Allowed(&|| {}));
        outcome.map(drop).map_err(|problem| format!("your login command {problem}"))
    }

    fn run(&self, command: &str, prompts: Prompts<'_>) -> Result<String, String> {
        let (terminal, on_slow): (_, &dyn Fn()) = match prompts {
            Prompts::Allowed(on_slow) => (File::open("/dev/tty").ok(), on_slow),
            Prompts::Forbidden => (None, &|| {}),
        };
        let time_limit = if terminal.is_some() { TIME_LIMIT_ON_TERMINAL } else { TIME_LIMIT };
        let process = KeyProcess {
            command,
            machine: &self.machine,
            terminal,
            time_limit,
            slow_after: SLOW_AFTER,
        };
        process.output(on_slow).map_err(|no_key| no_key.describe(time_limit))
    }

    /// Posts a form to an OAuth token endpoint, which is all that this connection may reach.
    fn ask_endpoint(&self, url: &str, fields: &[(&str, Secret)]) -> Result<Fetched, String> {
        let origin = Origin::of_url(url).ok_or("the token endpoint is not an http or https URL")?;
        let pairs = fields.iter().map(|(name, value)| (name, value.expose()));
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        let request = Request::post(url.trim())
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        let request = request.body(full(form)).map_err(|error| error.to_string())?;
        let exchange = async {
            let policy = Policy::new(vec![HostRule::from(&origin)], Reach::Nowhere);
            let upstream =
                Upstream::new(self.network.clone(), policy, UpstreamCredentials::default());
            let response =
                upstream.send(&origin, request).await.map_err(|failure| failure.to_string())?;
            let (head, body) = response.into_parts();
            let body = read_whole(body, MAX_REPLY_LEN).await.map_err(|error| error.to_string())?;
            Ok::<_, String>((head.status, body))
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| error.to_string())?;
        let outcome = runtime.block_on(async { tokio::time::timeout(TIME_LIMIT, exchange).await });
        // A lookup that hangs must not hold up the answer.
        runtime.shutdown_background();
        let (status, body) = outcome.map_err(|_| format!("{origin} did not answer in time"))??;

        let reply = serde_json::from_slice::<Value>(&body).unwrap_or_default();
        read_token(&reply).filter(|_| status.is_success()).ok_or_else(|| {
            let masker = Masker::default();
            for (name, value) in
                fields.iter().filter(|(name, _)| is_secret_name(name) || *name == "assertion")
            {
                masker.add_named(name, value);
            }
            let reason = reply["error_description"].as_str().or(reply["error"].as_str());
            let reason = masker.mask_text(reason.unwrap_or("no token"));
            let reason: String =
                reason.chars().take_while(|c| !c.is_control()).take(MAX_REASON_CHARS).collect();
            format!("{origin} answered {}: {reason}", status.as_u16())
        })
    }
}

/// Reads what a program has printed: AWS keys or a token as JSON, or a bare token.
fn read_printed(cloud: Cloud, printed: &str) -> Option<Fetched> {
    let printed = printed.trim_start_matches('\u{feff}').trim();
    match (cloud, serde_json::from_str::<Value>(printed)) {
        (Cloud::Bedrock, json) => read_aws_keys(&json.ok()?),
        (_, Ok(json)) => read_token(&json),
        (_, Err(_)) => Some(Fetched { credential: bearer_token(printed)?, expires: None }),
    }
}

/// Reads the output of a `credential_process`, or that of `aws sts`, which has the same one level down.
fn read_aws_keys(json: &Value) -> Option<Fetched> {
    let keys = json.get("Credentials").unwrap_or(json);
    let field = |name: &str| keys[name].as_str().filter(|text| !text.is_empty());
    let credential = CloudCredential::Aws(AwsKeys {
        id: field("AccessKeyId")?.into(),
        secret: Secret::new(field("SecretAccessKey")?),
        session_token: field("SessionToken").map(Secret::new),
    });
    Some(Fetched { credential, expires: field("Expiration").and_then(|time| time.parse().ok()) })
}

/// Reads an OAuth endpoint's reply, or the output of `az`.
fn read_token(json: &Value) -> Option<Fetched> {
    let token = json["access_token"].as_str().or(json["accessToken"].as_str())?;
    let number = |name: &str| json[name].as_i64().or_else(|| json[name].as_str()?.parse().ok());
    let from_now = |seconds| Timestamp::now().as_second().saturating_add(seconds);
    let expires = number("expires_on").or(number("expires_in").map(from_now));
    Some(Fetched {
        credential: bearer_token(token)?,
        expires: expires.and_then(|second| Timestamp::from_second(second).ok()),
    })
}

fn bearer_token(text: &str) -> Option<CloudCredential> {
    let is_token = !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic());
    is_token.then(|| CloudCredential::BearerToken(Secret::new(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_each_clouds_programs_print_is_read() {
        let keys = |token: Option<&str>| {
            let session_token = token.map(Secret::new);
            CloudCredential::Aws(AwsKeys {
                id: "id".into(),
                secret: Secret::new("s"),
                session_token,
            })
        };
        let token = || CloudCredential::BearerToken(Secret::new("ya29.t"));
        let new_year = Some(1_767_225_600);
        let cases = [
            (
                Cloud::Bedrock,
                r#"{"Version": 1, "AccessKeyId": "id", "SecretAccessKey": "s"}"#,
                Some((keys(None), None)),
            ),
            (
                Cloud::Bedrock,
                "\u{feff}{\"Credentials\": {\"AccessKeyId\": \"id\", \"SecretAccessKey\": \"s\",\r\n\"SessionToken\": \"t\", \"Expiration\": \"2026-01-01T01:00:00+01:00\"}}",
                Some((keys(Some("t")), new_year)),
            ),
            (Cloud::Bedrock, r#"{"AccessKeyId": "id"}"#, None),
            (Cloud::Bedrock, "ya29.t", None),
            (Cloud::Vertex, "ya29.t\n", Some((token(), None))),
            (Cloud::Vertex, "Please log in.", None),
            (Cloud::Vertex, "", None),
            (
                Cloud::Azure,
                r#"{"accessToken": "ya29.t", "expires_on": 1767225600}"#,
                Some((token(), new_year)),
            ),
            (
                Cloud::Azure,
                r#"{"accessToken": "ya29.t", "expires_in": 9223372036854775807}"#,
                Some((token(), None)),
            ),
        ];
        for (cloud, printed, expected) in cases {
            let read = read_printed(cloud, printed);
            let read = read.map(|read| (read.credential, read.expires.map(Timestamp::as_second)));
            assert_eq!(read, expected, "{printed}");
        }
    }
}
