//! Amazon Bedrock.

use ring::{digest, hmac};
use runpen_scripted::{Provider, ReceivedRequest};
use runpen_testkit::{Running, World};
use serde_json::json;

use super::{
    SECRET, assert_forks_and_replays, assert_worked_with_no_secret, company, refusal, require,
    set_all,
};
use crate::{for_each_agent, headless, main_calls};

for_each_agent!(
    the_host_signs_with_the_users_profile [claude, codex, opencode, opencode2],
    a_bearer_token_stays_on_the_host [claude, codex, opencode],
);

const KEY_ID: &str = "AKIAMADEUP";
const CLAUDE_MODEL: &str = "eu.anthropic.claude-sonnet-4-5-20250929-v1:0";

fn hex(bytes: impl AsRef<[u8]>) -> String {
    bytes.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Checks a request with no query as AWS's reference on Signature Version 4 describes.
fn is_signed_by(request: &ReceivedRequest, secret: &str) -> Option<bool> {
    let header = |name: &str| request.headers.get(name)?.to_str().ok();
    let field = |name: &str| header("authorization")?.split(name).nth(1)?.split(',').next();
    let scope = field("Credential=")?.strip_prefix(KEY_ID)?.strip_prefix('/')?;
    let names = field("SignedHeaders=")?;
    let headers = names.split(';').map(|name| Some(format!("{name}:{}\n", header(name)?)));
    let headers = headers.collect::<Option<String>>()?;
    let sha = |bytes: &[u8]| hex(digest::digest(&digest::SHA256, bytes));
    let path = request.path.replace('%', "%25").replace(':', "%3A");
    let query = &request.query;
    let canonical = format!("POST\n{path}\n{query}\n{headers}\n{names}\n{}", sha(&request.body));
    let text = format!(
        "AWS4-HMAC-SHA256\n{}\n{scope}\n{}",
        header("x-amz-date")?,
        sha(canonical.as_bytes())
    );
    let signature =
        scope.split('/').chain([&*text]).fold(format!("AWS4{secret}").into_bytes(), |key, part| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes()).as_ref().to_vec()
        });
    let mut host = request.host.split('.');
    let service = host.next()?.trim_end_matches("-runtime");
    let is_in_scope = scope.ends_with(&format!("/{}/{service}/aws4_request", host.next()?));
    Some(is_in_scope && names.contains("host") && field("Signature=")? == hex(signature))
}

/// From now on a model call needs a signature by `secret`. As AWS does, a refusal quotes the token.
fn require_signature(provider: &Provider, secret: String) {
    provider.guard_with(move |request| {
        let token = request.headers.get("x-amz-security-token");
        let is_refused =
            request.conversation.is_some() && is_signed_by(request, &secret) != Some(true);
        refusal(403, &format!("wrong signature for {token:?}")).filter(|_| is_refused)
    });
}

/// Sets `agent` up for Bedrock as its manual says, and gives its arguments.
fn choose_bedrock(world: &mut World, agent: &'static str) -> Vec<&'static str> {
    match agent {
        "claude" => {
            set_all(world, &[("CLAUDE_CODE_USE_BEDROCK", "1"), ("ANTHROPIC_MODEL", CLAUDE_MODEL)])
        }
        "codex" => world.write("~/.codex/config.toml", "model_provider = 'amazon-bedrock'\n"),
        _ => return vec![agent, "run", "--model", "amazon-bedrock/openai.gpt-5.5", "go"],
    }
    headless(agent, "go")
}

fn the_host_signs_with_the_users_profile(agent: &'static str) {
    let (mut world, provider) = company();
    let args = choose_bedrock(&mut world, agent);
    set_all(&mut world, &[("AWS_PROFILE", "work"), ("AWS_REGION", "us-east-2")]);
    world.write("~/.aws/config", "[profile work]\nregion = us-east-2\n");
    let keys = format!(
        "aws_access_key_id={KEY_ID}\naws_secret_access_key={SECRET}\naws_session_token={SECRET}-session"
    );
    world.write("~/.aws/credentials", format!("[work]\n{keys}\n"));
    require_signature(&provider, SECRET.into());

    world.runpen(&args).ok();
    assert_worked_with_no_secret(&world, &provider);
    for call in main_calls(&provider) {
        assert_eq!(call.headers["x-amz-security-token"], format!("{SECRET}-session"));
    }
    assert_forks_and_replays(world, provider);
}

fn a_bearer_token_stays_on_the_host(agent: &'static str) {
    let (mut world, provider) = company();
    let args = choose_bedrock(&mut world, agent);
    if agent == "claude" {
        let env = json!({"AWS_BEARER_TOKEN_BEDROCK": SECRET, "AWS_REGION": "us-east-2"});
        world.write("~/.claude/settings.json", json!({"env": env}).to_string());
        require(&provider, "bedrock-runtime.us-east-2.amazonaws.com", SECRET.into());
    } else {
        set_all(&mut world, &[("AWS_BEARER_TOKEN_BEDROCK", SECRET), ("AWS_REGION", "us-east-2")]);
        require(&provider, "bedrock-mantle.us-east-2.api.aws", SECRET.into());
    }
    world.runpen(&args).ok();
    assert_worked_with_no_secret(&world, &provider);
    if agent == "claude" {
        world.runpen(&["fork", "--from", "1", "--model", "eu.anthropic.claude-opus-4-7"]).ok();
        assert!(main_calls(&provider).pop().unwrap().path.contains("claude-opus-4-7"));
    }
    assert_forks_and_replays(world, provider);
}

/// The plain agent signs with AWS's own SDK, which shows that the stand-in judges as AWS does.
#[test]
fn the_stand_in_takes_the_plain_agents_signature_and_no_other() {
    let (mut world, provider) = company();
    let args = choose_bedrock(&mut world, "claude");
    let keys = [
        ("AWS_ACCESS_KEY_ID", KEY_ID),
        ("AWS_SECRET_ACCESS_KEY", SECRET),
        ("AWS_REGION", "eu-west-1"),
    ];
    set_all(&mut world, &keys);
    provider.set_script(Vec::new());
    require_signature(&provider, SECRET.into());
    let mut plain = world.command(args[0], &args[1..]);
    Running::new(plain.env("NODE_EXTRA_CA_CERTS", &world.env["SSL_CERT_FILE"])).wait().ok();
    let call = main_calls(&provider).pop().unwrap();
    assert_eq!(
        [SECRET, "another"].map(|secret| is_signed_by(&call, secret)),
        [Some(true), Some(false)]
    );
}

/// Sends each of its arguments, a service and a URL, as a POST that is signed with the box's keys.
const CLIENT: &str = r#"id=$(sed -n 's/^aws_access_key_id = //p' "$AWS_SHARED_CREDENTIALS_FILE")
for call; do
  curl -s -w ' %{http_code}\n' --json '{"anthropic_version": "1", "messages": [{"role": "user", "content": "hi"}]}' \
    -H "authorization: AWS4-HMAC-SHA256 Credential=$id/20260101/eu-west-1/${call% *}/aws4_request, Signature=0" "${call#* }"
done"#;
const INVOKE: &str = "bedrock https://bedrock-runtime.eu-west-1.amazonaws.com/model/m:0/invoke";

/// Runs [`CLIENT`], and gives each call's status and what runpen said.
fn call(world: &World, calls: &[&str]) -> (Vec<String>, String) {
    let outcome =
        world.runpen(&[&["exec", "--", "bash", "-c", CLIENT, "client"], calls].concat()).ok();
    assert!(!format!("{outcome:?}").contains(SECRET), "{outcome:?}");
    let statuses = outcome.stdout.lines().map(|line| line.rsplit(' ').next().unwrap().to_owned());
    (statuses.collect(), outcome.stderr)
}

/// A user of single sign-on, whose `aws` prints new keys each time, once there is a `~/vault/runs`.
fn with_single_sign_on() -> (World, Provider) {
    let (mut world, provider) = company();
    set_all(&mut world, &[("RUNPEN_CLOUDS", "bedrock"), ("AWS_PROFILE", "work")]);
    world.write("~/.aws/config", "[profile work]\nregion = eu-west-1\nsso_session = corp\n");
    let keys =
        json!({"AccessKeyId": KEY_ID, "SecretAccessKey": "%s", "SessionToken": "%s-session"});
    let tool = format!(
        "#!/bin/sh -e\n[ \"$*\" = 'configure export-credentials --format process --profile=work' ]\n\
         . ~/vault/login\necho >> ~/vault/runs\nkey=$secret-$(grep -c '' ~/vault/runs)\nprintf '{keys}' $key $key\n"
    );
    world.write_program("~/tools/bin/aws", &tool);
    (world, provider)
}

#[test]
fn refused_keys_are_renewed_and_nothing_but_a_model_call_is_signed() {
    let (world, provider) = with_single_sign_on();
    world.write("~/vault/login", format!("secret={SECRET}"));
    require_signature(&provider, format!("{SECRET}-2"));
    let others = [
        "sts https://sts.eu-west-1.amazonaws.com/model/m:0/invoke",
        "s3 https://bedrock-runtime.eu-west-1.amazonaws.com/model/m:0/invoke",
        "bedrock https://bedrock-runtime.eu-west-1.amazonaws.com/async-invoke",
        "bedrock https://bedrock.eu-west-1.amazonaws.com/model-customization-jobs",
        "bedrock https://bedrock-runtime.ap-south-1.amazonaws.com/model/m:0/invoke",
    ];
    let (statuses, _) = call(&world, &[&[INVOKE, INVOKE, INVOKE], &others[..]].concat());
    assert_eq!(statuses[..3], ["403", "200", "200"]);
    let requests = provider.requests();
    assert_eq!(requests.len(), 3 + others.len());
    for request in &requests[3..] {
        assert!(request.credential().contains("=runpen-placeholder"), "{request:?}");
        assert!(!request.headers.contains_key("x-amz-security-token"));
    }
    world.assert_not_stored(SECRET);
}

#[test]
fn a_missing_login_is_named_before_the_start_and_no_call_goes_out() {
    let (world, provider) = with_single_sign_on();
    let (statuses, said) = call(&world, &[INVOKE]);
    assert!(
        said.starts_with("warning: there are no credentials for Bedrock: your AWS settings have no keys for the profile `work`"),
        "{said}"
    );
    assert!(said.contains("`aws sso login`"), "{said}");
    assert_eq!((statuses, provider.requests().len()), (vec!["400".to_owned()], 0));
}

#[test]
fn claude_codes_commands_for_logging_in_and_for_keys_run_on_the_host() {
    let (mut world, provider) = company();
    let args = choose_bedrock(&mut world, "claude");
    let keys = json!({"Credentials": {"AccessKeyId": KEY_ID, "SecretAccessKey": SECRET, "SessionToken": "session"}});
    world.write("~/vault/locked", keys.to_string());
    let settings = json!({
        "awsAuthRefresh": "cp ~/vault/locked ~/vault/open",
        "awsCredentialExport": "cat ~/vault/open",
        "env": {"AWS_REGION": "eu-west-1"},
    });
    world.write("~/.claude/settings.json", settings.to_string());
    require_signature(&provider, SECRET.into());
    world.runpen(&args).ok();
    assert_worked_with_no_secret(&world, &provider);
}
