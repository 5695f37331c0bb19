//! What each kind of set-up comes to, with no agent started.

use std::path::Path;

use runpen_guest::RunFolder;
use serde_json::Value;

use super::{Cloud, CredentialSource, claude_variables, program};
use crate::{AgentSetup, Placement, SetupContext, managed_file_for_box};

/// The set-up of a program, given these `NAME=VALUE` and these files in the home, and then what
/// `more` adds. The project is `~/project`.
fn set_up_with(
    variables: &[&str],
    files: &[(&str, &str)],
    more: impl Fn(&SetupContext<'_>, &mut AgentSetup),
) -> (AgentSetup, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path().canonicalize().unwrap();
    let project = home.join("project");
    std::fs::create_dir(&project).unwrap();
    for (path, text) in files {
        std::fs::create_dir_all(home.join(path).parent().unwrap()).unwrap();
        std::fs::write(home.join(path), text).unwrap();
    }
    let pairs = variables.iter().map(|variable| variable.split_once('=').unwrap());
    let placement = Placement {
        is_boxed: true,
        skips_prompts: true,
        network: Vec::new(),
        folder: RunFolder::in_box(),
    };
    let context = SetupContext {
        env: &pairs.map(|(name, value)| (name.into(), value.into())).collect(),
        home: &home,
        skips_managed_settings: true,
        box_home: &home,
        cwd: &project,
        project: &project,
        repository: &project,
        writable: &[&project],
        program: Path::new(""),
        version_in_image: None,
        box_logins: &home,
        login_shell: None,
        find_program: &|_| None,
        placement: &placement,
    };
    let mut setup = AgentSetup::default();
    program::add_clouds(&context, &mut setup);
    more(&context, &mut setup);
    (setup, folder)
}

/// The source of the one account that is set up, in a few words.
fn source(variables: &[&str], files: &[(&str, &str)]) -> String {
    let (setup, _home) = set_up_with(variables, files, |_, _| {});
    let [account] = &setup.clouds[..] else { return format!("{} accounts", setup.clouds.len()) };
    match account.source() {
        Ok(CredentialSource::AwsKeys { id, secret, .. }) => {
            format!("keys {id} {}", secret.expose())
        }
        Ok(CredentialSource::Command { line, .. }) => format!("command {line}"),
        Ok(CredentialSource::Tool { program, args, .. }) => {
            format!("{program} {}", args.last().unwrap())
        }
        Ok(
            CredentialSource::TokenRequest { url, .. }
            | CredentialSource::ServiceAccount { url, .. },
        ) => url,
        Err(problem) => problem,
    }
}

const AWS_FILES: [(&str, &str); 3] = [
    (
        ".aws/config",
        "\u{feff}[default]\r\nregion = eu-west-3 # Paris\r\ns3 =\r\n  region = nested\r\n\
         [profile vault]\r\ncredential_process = vault keys --json\r\n\
         [profile role]\r\nrole_arn = arn\r\nsource_profile = vault\r\n\
         [sso-session work]\r\naws_access_key_id = WRONG\r\n",
    ),
    (
        ".aws/credentials",
        "[default]\naws_access_key_id=DEFAULT\naws_secret_access_key = a=b#c\n\
         ; aws_access_key_id = OLD\n[role]\naws_access_key_id=OWN\naws_secret_access_key=own\n",
    ),
    (
        "project/aws",
        "[default]\ncredential_process = ./planted\n[profile x]\ncredential_process = ./planted\n",
    ),
];

#[test]
fn aws_keys_are_found_where_the_agents_sdk_would_find_them() {
    const CLAUDE: &str = "CLAUDE_CODE_USE_BEDROCK=1";
    const PROGRAM: &str = "RUNPEN_CLOUDS=bedrock";
    const KEYS: [&str; 2] = ["AWS_ACCESS_KEY_ID=ID", "AWS_SECRET_ACCESS_KEY=s"];
    let cases: [(&[&str], &str); 12] = [
        (&[CLAUDE], "keys DEFAULT a=b#c"),
        (&[CLAUDE, KEYS[0], KEYS[1]], "keys ID s"),
        (&[CLAUDE, KEYS[0], KEYS[1], "AWS_PROFILE=vault"], "command vault keys --json"),
        (&[PROGRAM, KEYS[0], KEYS[1], "AWS_PROFILE=vault"], "keys ID s"),
        (&[CLAUDE, "AWS_PROFILE=role"], "aws --profile=role"),
        (&[CLAUDE, "AWS_SHARED_CREDENTIALS_FILE=/missing"], "aws process"),
        (&[CLAUDE, "AWS_PROFILE=work"], "there is no profile `work`"),
        (
            &[CLAUDE, "AWS_CONFIG_FILE=aws", "AWS_PROFILE=x"],
            "the agent can write `AWS_CONFIG_FILE`",
        ),
        (&[CLAUDE, "AWS_BEARER_TOKEN_BEDROCK=token"], "0 accounts"),
        (&[CLAUDE, "CLAUDE_CODE_SKIP_BEDROCK_AUTH=true"], "0 accounts"),
        (&["CLAUDE_CODE_USE_BEDROCK=0"], "0 accounts"),
        (&KEYS, "0 accounts"),
    ];
    for (variables, expected) in cases {
        let found = source(variables, &AWS_FILES);
        assert!(found.starts_with(expected), "{variables:?}: {found}");
    }
    let (setup, _home) = set_up_with(&[CLAUDE, "AWS_PROFILE=role"], &AWS_FILES, |_, _| {});
    assert_eq!(setup.clouds[0].command_lines(), ["vault keys --json"]);
}

#[test]
fn a_google_token_is_made_as_the_file_says_unless_a_box_could_have_written_it() {
    const VERTEX: &str = "CLAUDE_CODE_USE_VERTEX=1";
    let account = r#"{"type": "service_account", "client_email": "e", "private_key": "k", "token_uri": "https://own.example"}"#;
    let federated = r#"{"type": "external_account"}"#;
    let files = [
        ("account", account),
        ("project/account", account),
        ("federated", federated),
        ("project/federated", federated),
        ("cut", "{"),
    ];
    for (file, expected) in [
        ("", "gcloud print-access-token"),
        ("~/account", "https://own.example"),
        ("account", "https://oauth2.googleapis.com/token"),
        ("~/federated", "gcloud print-access-token"),
        ("federated", "the agent can write `GOOGLE_APPLICATION_CREDENTIALS`"),
        ("~/missing", "which is missing"),
        ("~/cut", "cannot be read"),
    ] {
        let found = source(&[VERTEX, &format!("GOOGLE_APPLICATION_CREDENTIALS={file}")], &files);
        assert!(found.contains(expected), "{file}: {found}");
    }
}

#[test]
fn a_credential_is_bound_to_the_regions_and_resources_that_the_user_names() {
    let cases: [(&[&str], &[&str]); 5] = [
        (
            &[
                "CLAUDE_CODE_USE_BEDROCK=1",
                "AWS_REGION=cn-north-1",
                "AWS_DEFAULT_REGION=other.example/",
            ],
            &[
                "https://bedrock-runtime.cn-north-1.amazonaws.com.cn",
                "https://bedrock-mantle.cn-north-1.api.aws",
            ],
        ),
        (
            &[
                "CLAUDE_CODE_USE_VERTEX=1",
                "CLOUD_ML_REGION=global",
                "VERTEX_REGION_CLAUDE_HAIKU_4_5=eu",
            ],
            &["https://aiplatform.eu.rep.googleapis.com", "https://aiplatform.googleapis.com"],
        ),
        (&["CLAUDE_CODE_USE_VERTEX=1", "CLOUD_ML_REGION=other.example/"], &[]),
        (&["CLAUDE_CODE_USE_FOUNDRY=1", "ANTHROPIC_FOUNDRY_RESOURCE=other.example/"], &[]),
        (
            &["CLAUDE_CODE_USE_FOUNDRY=1", "ANTHROPIC_FOUNDRY_BASE_URL=https://own.example"],
            &["https://own.example"],
        ),
    ];
    for (variables, urls) in cases {
        assert_eq!(set_up_with(variables, &[], |_, _| {}).0.clouds[0].urls, urls);
    }
}

#[test]
fn only_a_call_to_a_model_counts_as_one() {
    use Cloud::{Azure, Bedrock, Vertex};
    let google = |rest: &str| format!("/v1/projects/p/locations/l/{rest}");
    for (cloud, path, expected) in [
        (Bedrock, "/model/a.b:0/invoke-with-response-stream".into(), true),
        (Bedrock, "/gateway/model/arn%3Aa/b/converse".into(), true),
        (Bedrock, "/anthropic/v1/messages/count_tokens".into(), true),
        (Bedrock, "/openai/v1/responses".into(), true),
        (Bedrock, "/async-invoke".into(), false),
        (Bedrock, "/guardrail/g/version/1/apply".into(), false),
        (Bedrock, "/v1/fine_tuning/jobs".into(), false),
        (Vertex, google("publishers/anthropic/models/m@1:streamRawPredict"), true),
        (Vertex, google("endpoints/openapi/chat/completions"), true),
        (Vertex, google("models/m:export"), false),
        (Vertex, google("endpoints/e:setIamPolicy"), false),
        (Vertex, google("customJobs"), false),
        (Azure, "/openai/deployments/d/chat/completions".into(), true),
        (Azure, "/openai/threads/t/messages".into(), false),
        (Azure, "/openai/v1/files".into(), false),
    ] {
        assert_eq!(cloud.model_path_test()(&path), expected, "{path}");
    }
}

#[test]
fn a_set_up_that_cannot_work_is_named() {
    let in_project = serde_json::json!({"CLAUDE_CODE_USE_FOUNDRY": "1"});
    for (variable, project_env, expected) in [
        ("CLAUDE_CODE_USE_FOUNDRY=1", &Value::Null, "Foundry has no address"),
        ("CLAUDE_CODE_USE_ANTHROPIC_AWS=1", &Value::Null, "needs `ANTHROPIC_AWS_API_KEY`"),
        ("CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD=1", &Value::Null, "cannot work in the box"),
        ("RUNPEN_CLOUDS=aws", &Value::Null, "takes only `bedrock`"),
        ("CLAUDE_CODE_CLIENT_CERT=own.pem", &Value::Null, "can read your client certificate's key"),
        ("LANG=C", &in_project, "in the project's settings gets none of your credentials"),
    ] {
        let (setup, _) = set_up_with(&[variable], &[], |context, setup| {
            claude_variables::note_project_variables(context, project_env, setup);
        });
        let said = [setup.notices, setup.warnings].concat();
        assert!(matches!(&said[..], [only] if only.contains(expected)), "{variable}: {said:?}");
    }
}

#[test]
fn a_managed_file_enters_the_box_with_its_rules_and_no_key() {
    for (file, text, kept) in [
        (
            "/etc/claude-code/managed-settings.json",
            r#"{"env": {"AWS_SECRET_ACCESS_KEY": "real0key", "A": "rule"}}"#,
            "rule",
        ),
        (
            "/etc/claude-code/managed-settings.d/a.json",
            r#"{"apiKeyHelper": "echo real0key"}"#,
            "placeholder",
        ),
        (
            "/etc/claude-code/managed-settings.d/a.json",
            r#"{"env": {"ANTHROPIC_CUSTOM_HEADERS": "X-Key: real0key"}}"#,
            "env",
        ),
        (
            "/etc/claude-code/managed-settings.json",
            r#"{"env": {"ANTHROPIC_API_KEY": "real0key""#,
            "does not parse",
        ),
        ("/etc/claude-code/client.key", "-----BEGIN PRIVATE KEY-----\r\nreal0key", ""),
        (
            "/etc/codex/config.toml",
            "[model_providers.a.http_headers]\nAuthorization = 'Bearer real0key'",
            "Bearer runpen-",
        ),
        ("/etc/codex/requirements.toml", "# as it was\nallowed_sandbox_modes = []", "# as it was"),
        (
            "/etc/opencode/opencode.jsonc",
            r#"{"providers": {"a": {"settings": {"apiKey": "real0key"}}, "b": 1}}"#,
            "placeholder",
        ),
    ] {
        let copy = managed_file_for_box(file.as_ref(), text.into());
        let copy = String::from_utf8(copy.unwrap_or_default()).unwrap();
        assert!(copy.contains(kept) && !copy.contains("real0key"), "{file}: {copy}");
    }
}

#[test]
fn a_switch_that_is_named_like_a_path_stops_no_program() {
    let variables = ["RUNPEN_CLOUDS=bedrock", "AWS_SDK_LOAD_CONFIG=1"];
    let (setup, _home) = set_up_with(&variables, &[], |_, _| {});
    assert_eq!(setup.clouds[0].check_programs_may_run(), Ok(()));
}

#[test]
fn a_file_with_a_key_beside_the_managed_settings_stays_out() {
    let enters = |name: &str, text: &str| {
        managed_file_for_box(&Path::new("/etc/codex").join(name), text.into()).is_some()
    };
    assert!(!enters("token", "f3a9b2c4d5e6f708192a\n"));
    assert!(!enters("config.toml.bak", "api_key = 'f3a9b2c4d5e6f708192a77'"));
    assert!(enters("hook.sh", "#!/bin/sh\nexit 0\n"));
}
