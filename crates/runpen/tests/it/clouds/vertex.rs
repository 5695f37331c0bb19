//! Google's Vertex AI.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use runpen_scripted::Provider;
use runpen_testkit::tool;
use serde_json::{Value, json};

use super::{
    SECRET, assert_forks_and_replays, assert_worked_with_no_secret, company, refusal, set_all,
};
use crate::{for_each_agent, headless};

for_each_agent!(the_host_makes_the_token_from_the_users_login [claude, gemini, opencode, opencode2]);

const LOGIN_FILE: &str = "~/.config/gcloud/application_default_credentials.json";
const HOST: &str = "europe-west1-aiplatform.googleapis.com";

fn token() -> String {
    format!("ya29.{SECRET}-token")
}

/// From now on Google gives a token for a form that `is_valid`, and a model call needs that token.
/// `is_valid` gets the form as a JSON object.
fn require_token(provider: &Provider, is_valid: impl Fn(&Value) -> bool + Send + 'static) {
    provider.guard_with(move |request| {
        if request.host == "oauth2.googleapis.com" {
            let grant =
                json!({"access_token": token(), "expires_in": 3599, "token_type": "Bearer"});
            let form = form_urlencoded::parse(&request.body).collect();
            return Some(if is_valid(&form) {
                (200, grant)
            } else {
                (400, json!({"error": "invalid_grant"}))
            });
        }
        let is_right = request.host == HOST && request.credential() == token();
        refusal(403, "wrong token").filter(|_| request.conversation.is_some() && !is_right)
    });
}

fn the_host_makes_the_token_from_the_users_login(agent: &'static str) {
    let (mut world, provider) = company();
    let login = json!({
        "type": "authorized_user", "client_id": "gcloud", "client_secret": format!("{SECRET}-client"),
        "refresh_token": SECRET, "quota_project_id": "billed",
    });
    world.write(LOGIN_FILE, login.to_string());
    require_token(&provider, |form| {
        form["refresh_token"] == SECRET && form["client_id"] == "gcloud"
    });
    let mut args = headless(agent, "go");
    if agent == "claude" {
        let variables = [
            ("CLAUDE_CODE_USE_VERTEX", "1"),
            ("CLOUD_ML_REGION", "europe-west1"),
            ("ANTHROPIC_VERTEX_PROJECT_ID", "mine"),
        ];
        set_all(&mut world, &variables);
    } else {
        let variables = [
            ("GOOGLE_GENAI_USE_VERTEXAI", "true"),
            ("GOOGLE_CLOUD_LOCATION", "europe-west1"),
            ("GOOGLE_CLOUD_PROJECT", "mine"),
        ];
        set_all(&mut world, &variables);
    }
    if agent.starts_with("opencode") {
        args[3] = "google-vertex/gemini-3.1-flash-lite";
    }
    world.runpen(&args).ok();
    assert_worked_with_no_secret(&world, &provider);
    let requests = provider.requests();
    assert_eq!(requests.iter().filter(|request| request.path == "/token").count(), 1);
    assert!(
        requests
            .iter()
            .any(|request| request.path.contains("/projects/mine/locations/europe-west1/"))
    );
    assert_forks_and_replays(world, provider);
}

/// Calls a model with Google's own SDK, and then tries the same token on what is no model.
const PROGRAM: &str = r#"
import google.auth, google.auth.transport.requests
from google import genai

client = genai.Client()
print(client.models.generate_content(model="m", contents="hi").text)
session = google.auth.transport.requests.AuthorizedSession(google.auth.default()[0])
session.get("https://storage.googleapis.com/storage/v1/b")
session.post("https://europe-west1-aiplatform.googleapis.com/v1/projects/mine/locations/europe-west1/customJobs")
"#;

#[test]
fn googles_own_sdks_call_gets_a_service_accounts_token_and_nothing_else_does() {
    let (mut world, provider) = company();
    let private_key = world
        .sh("mkdir ~/vault; cd ~/vault; openssl genpkey -quiet -algorithm RSA | tee key
        openssl rsa -in key -RSAPublicKey_out -outform DER -out public");
    let account = json!({
        "type": "service_account", "project_id": "mine", "client_email": "robot@mine.example",
        "private_key_id": "1", "private_key": private_key,
    });
    world.write("~/vault/account.json", account.to_string());
    let public_key = std::fs::read(world.path("~/vault/public")).unwrap();
    require_token(&provider, move |form| {
        let (signed, signature) = form["assertion"].as_str().unwrap().rsplit_once('.').unwrap();
        let decode = |part: &str| URL_SAFE_NO_PAD.decode(part).unwrap();
        let claims: Value =
            serde_json::from_slice(&decode(signed.split_once('.').unwrap().1)).unwrap();
        let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, &public_key);
        key.verify(signed.as_bytes(), &decode(signature)).is_ok()
            && form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
            && claims["iss"] == "robot@mine.example"
            && claims["aud"] == "https://oauth2.googleapis.com/token"
    });
    world.set("GOOGLE_APPLICATION_CREDENTIALS", world.path("~/vault/account.json"));
    let variables = [
        ("RUNPEN_CLOUDS", "vertex"),
        ("GOOGLE_GENAI_USE_VERTEXAI", "true"),
        ("GOOGLE_CLOUD_LOCATION", "europe-west1"),
    ];
    set_all(&mut world, &variables);
    let python = tool("sdks/venv/bin").join("python");
    let run = world.runpen(&["exec", "--", python.to_str().unwrap(), "-c", PROGRAM]).ok();
    assert!(run.stdout.contains("A scripted task"), "{run:?}");
    let requests = provider.requests();
    let has_token: Vec<_> =
        requests.iter().map(|request| request.credential() == token()).collect();
    assert_eq!(has_token, [false, true, false, false], "{requests:#?}");
    world.assert_not_stored(SECRET);
}
