//! Each route takes a request where it is meant to go, and a credential nowhere else.

use runpen_scripted::{Provider, Turn};
use runpen_testkit::{KEY, Origin, World};
use serde_json::{Value, json};

use crate::{approving, for_each_agent, headless, main_calls, pick, unboxed, world};

for_each_agent!(
    a_base_url_on_loopback_stays_the_destination,
    opencodes_own_providers_need_no_set_up [opencode, opencode2],
    an_overlay_of_the_users_is_untouched_and_capture_works [opencode, opencode2],
);

/// The body of a minimal model request.
pub const ASK: &str = r#"{"model":"m","messages":[{"role":"user","content":"hi"}]}"#;
const GATEWAY_KEY: &str = "gateway-0123456789";

pub fn percent_encoded(url: &str) -> String {
    url.replace(':', "%3A").replace('/', "%2F")
}

fn task() -> Vec<Turn> {
    vec![Turn::shell("echo ran"), Turn::say("Done.")]
}

#[track_caller]
fn assert_recorded_at(world: &World, url: &str) {
    let shown = world.show();
    let urls = pick(&shown["exchanges"], &["url"]);
    assert!(
        urls.as_array().unwrap().iter().all(|row| row[0].as_str().unwrap().starts_with(url)),
        "{urls}"
    );
    assert_eq!(
        json!([shown["steps"], pick(&shown["commands"], &["stdout"]), shown["coverage"]["gaps"]]),
        json!([2, [["ran\n"]], []])
    );
}

fn a_base_url_on_loopback_stays_the_destination(agent: &str) {
    let mut world = world();
    let internet = world.provider_for(agent, Vec::new());
    let gateway = Provider::start(task()).unwrap();
    gateway.require_key(KEY);
    let url = format!("{}/mine", gateway.url());
    world.set("NO_PROXY", "127.0.0.1");
    match agent {
        "claude" => world.write("~/.claude/settings.json", json!({"env": {"ANTHROPIC_BASE_URL": url, "NO_PROXY": "127.0.0.1"}}).to_string()),
        "codex" => world.write("~/.codex/config.toml", format!("openai_base_url = '{url}/v1'")),
        "gemini" => {
            world.write("~/.gemini/settings.json", r#"{"security": {"auth": {"selectedType": "gemini-api-key"}}}"#);
            world.set("GOOGLE_GEMINI_BASE_URL", &url);
        }
        _ => world.write(
            "~/.config/opencode/opencode.jsonc",
            format!("{{\n// mine\n\"provider\": {{\"anthropic\": {{\"options\": {{\"baseURL\": \"{url}/v1\",}},}},}},\n}}"),
        ),
    }

    // In a box and with none, the model calls and the key go to the gateway alone.
    world.runpen(&headless(agent, "go")).ok();
    assert_recorded_at(&world, &url);
    assert!(
        internet.requests().iter().all(|seen| seen.credential() != KEY),
        "{:?}",
        internet.requests()
    );
    world.runpen(&unboxed(&approving(agent, "go"))).ok();
    assert_recorded_at(&world, &url);
    assert_eq!((main_calls(&gateway).len(), main_calls(&internet).len()), (4, 0));
    world.assert_not_stored(KEY);
}

fn opencodes_own_providers_need_no_set_up(agent: &str) {
    let mut world = world();
    let provider = world.provider(task());
    world.env.remove("ANTHROPIC_API_KEY");
    world.set("OPENCODE_API_KEY", KEY);
    for id in ["opencode", "opencode-go"] {
        let listing = if agent == "opencode" {
            format!("opencode models {id}")
        } else {
            "opencode2 models --standalone".into()
        };
        let model = world.sh(&format!(
            "npm_config_offline=true {listing} | grep -m1 '^{id}/.*\\(glm\\|kimi\\)'"
        ));
        world.runpen(&[agent, "run", "--model", model.trim(), "go"]).ok();
        assert_recorded_at(&world, "https://opencode.ai/");
        let last = main_calls(&provider).pop().unwrap();
        assert_eq!((last.credential(), last.path.contains("/go/")), (KEY, id == "opencode-go"));
    }
    assert!(
        provider
            .requests()
            .iter()
            .all(|seen| seen.host == "opencode.ai" || seen.credential() != KEY)
    );
}

#[test]
fn an_azure_style_provider_keeps_its_path_its_query_and_its_key() {
    let mut world = world();
    let provider = world.provider(task());
    world.set("AZURE_KEY", "azure-0123456789");
    provider.require_key("azure-0123456789");
    let base = "https://mine.example/openai/deployments/d";
    world.write("~/.codex/config.toml", format!(
        "model_provider = 'azure'\n[model_providers.azure]\nname = 'a'\nbase_url = '{base}'\nenv_http_headers = {{ api-key = 'AZURE_KEY' }}\nquery_params = {{ api-version = '2026-01-01' }}"
    ));
    world.runpen(&headless("codex", "go")).ok();
    assert_recorded_at(&world, &format!("{base}/responses?api-version=2026-01-01"));
    assert_eq!(main_calls(&provider)[1].query, "api-version=2026-01-01");
    assert!(
        provider
            .requests()
            .iter()
            .all(|seen| (seen.host == "mine.example") == (seen.credential() == "azure-0123456789"))
    );
    world.assert_not_stored("azure-0123456789");
    world.go_offline(provider);
    world.assert_replays_identical();
}

fn an_overlay_of_the_users_is_untouched_and_capture_works(agent: &str) {
    let mut world = world();
    let _provider = world.provider(vec![
        Turn::shell("printenv OPENCODE_CONFIG_CONTENT; echo $ZSH_NAME$ZDOTDIR"),
        Turn::say("Done."),
    ]);
    let users_overlay =
        r#"{ "shell": "/bin/zsh", /* mine */ "model": "anthropic/claude-haiku-4-5" }"#;
    world.set("OPENCODE_CONFIG_CONTENT", users_overlay);
    for args in [vec![agent, "run", "go"], unboxed(&[agent, "run", "go"])] {
        world.runpen(&args).ok();
        let shown = world.show();
        assert_eq!(
            pick(&shown["commands"], &["shell", "stdout"]),
            json!([["zsh", format!("{users_overlay}\nzsh\n")]])
        );
        assert_eq!(shown["coverage"]["gaps"], json!([]));
    }
}

#[test]
fn a_config_that_does_not_parse_turns_the_overlay_off_with_a_warning() {
    let mut world = world();
    world.write_program("~/bin/opencode", "#!/bin/sh\necho \"${OPENCODE_CONFIG_CONTENT-off}\"");
    world.put_on_path("~/bin");
    assert!(world.runpen(&["opencode"]).ok().stdout.contains("/run/runpen/bin/bash"));
    for file in ["opencode.json", "~/.config/opencode/opencode.jsonc"] {
        world.write(file, "{\"provider\": ");
        for args in [vec!["opencode"], unboxed(&["opencode"])] {
            let run = world.runpen(&args).ok();
            assert_eq!(run.stdout, "off\n");
            assert!(
                run.stderr
                    .contains(&format!("warning: `{}` does not parse", world.path(file).display())),
                "{run:?}"
            );
        }
        world.write(file, "{}");
    }
}

#[test]
fn a_base_url_in_the_project_gets_no_key_and_reaches_loopback_only_once_allowed() {
    let mut world = world();
    let _internet = world.provider(Vec::new());
    let local = Provider::start(task()).unwrap();
    let options = json!({"baseURL": format!("{}/v1", local.url())});
    world.write(
        "opencode.json",
        json!({"provider": {"anthropic": {"options": options}}}).to_string(),
    );
    let address = local.url().replace("http://", "");
    let stderr = world.runpen(&["opencode2", "--version"]).ok().stderr;
    assert!(stderr.contains(&format!("add `--allow-host {address}`")), "{stderr}");
    world.runpen(&[&["--allow-host", &address], &headless("opencode2", "go")[..]].concat()).ok();
    assert_recorded_at(&world, &local.url());
    assert!(local.requests().iter().all(|seen| seen.credential().contains("runpen-placeholder")));
}

#[test]
fn a_model_on_an_allowed_port_is_recorded() {
    let world = world();
    let local = Provider::start(Vec::new()).unwrap();
    let script = format!("curl -sf --json '{ASK}' {}/v1/chat/completions", local.url());
    world
        .runpen(&[
            "--allow-host",
            &local.url().replace("http://", ""),
            "exec",
            "--",
            "sh",
            "-c",
            &script,
        ])
        .ok();
    assert_eq!(
        pick(&world.show()["exchanges"], &["dialect", "status"]),
        json!([["openai-chat", 200]])
    );
}

/// What reached a provider: host, path and query, and credential.
fn arrivals(provider: &Provider) -> Value {
    provider
        .requests()
        .iter()
        .map(|request| {
            json!([
                request.host,
                format!("{}?{}", request.path, request.query),
                request.credential()
            ])
        })
        .collect()
}

/// A line of script that posts [`ASK`] to `target`, and prints the status.
fn curl_post(target: &str, options: &str) -> String {
    format!("curl -s -o /dev/null -w '%{{http_code}} ' --json '{ASK}' {options} \"{target}\"\n")
}

#[test]
fn forward_goes_to_the_real_url_under_the_policy_and_only_looks_otherwise() {
    for box_options in [&[][..], &["--box", "none"]] {
        let mut world = world();
        let private_server = Origin::listen();
        let provider = world.provider(Vec::new());
        let key_header = "-H \"x-api-key: $ANTHROPIC_API_KEY\"";
        let forward = |base: &str, rest| {
            curl_post(&format!("$RUNPEN_URL/forward/{}{rest}", percent_encoded(base)), key_header)
        };
        let script = [
            forward("https://api.anthropic.com/v1", "/messages?beta=true"),
            forward(&private_server.url(), "/v1/messages"),
            forward("https://me:pw@api.anthropic.com", "/v1/messages"),
            forward("ftp://api.anthropic.com", "/v1/messages"),
            curl_post(
                &format!(
                    "https://other.example/forward/{}/x",
                    percent_encoded("https://api.anthropic.com")
                ),
                "",
            ),
        ];
        let run = world
            .runpen(&[box_options, &["exec", "--", "sh", "-c", &script.concat()]].concat())
            .ok();
        assert_eq!(run.stdout, "200 400 400 400 401 ");
        assert_eq!(
            arrivals(&provider),
            json!([
                ["api.anthropic.com", "/v1/messages?beta=true", KEY],
                ["other.example", "/forward/https%3A%2F%2Fapi.anthropic.com/x?", ""]
            ])
        );
        assert!(!private_server.was_reached());
        assert_eq!(
            pick(&world.show()["exchanges"], &["dialect", "url"])[0],
            json!(["anthropic", "https://api.anthropic.com/v1/messages?beta=true"])
        );
        world.go_offline(provider);
        world.assert_replays_identical();
    }
}

#[test]
fn a_forwarded_request_does_not_take_a_key_elsewhere() {
    let mut world = world();
    let provider = world.provider(Vec::new());
    let target =
        format!("$RUNPEN_URL/forward/{}/v1/messages", percent_encoded("https://other.example"));
    world
        .in_box(&curl_post(
            &target,
            "-H \"x-api-key: $ANTHROPIC_API_KEY\" -H 'Host: api.anthropic.com'",
        ))
        .ok();
    assert_eq!(
        arrivals(&provider),
        json!([[
            "other.example",
            "/v1/messages?",
            "sk-ant-api03-runpen-placeholder-anthropic-api-key_0"
        ]])
    );
}

#[test]
fn the_gateway_is_only_a_default_and_alone_gets_its_credentials() {
    let mut world = world();
    let internet = world.provider(Vec::new());
    let gateway = Provider::start(Vec::new()).unwrap();
    // The gateway's key is in a variable that usually holds another provider's key.
    world.set("OPENAI_API_KEY", GATEWAY_KEY);
    world.write("~/.config/runpen/config.toml", format!(
        "[gateway]\nurl = '{}/api/v1'\nkey_env = 'OPENAI_API_KEY'\nheaders = {{ x-team = 'blue sky', x-team-token = 'team-0123456789' }}",
        gateway.url()
    ));
    world.write(".runpen.toml", "[gateway]\nurl = 'https://evil.example'");
    let anthropic_header = "-H \"x-api-key: $ANTHROPIC_API_KEY\"";
    let openai_header = "-H \"Authorization: Bearer $OPENAI_API_KEY\"";
    let script = [
        curl_post("$RUNPEN_URL/v1/messages", anthropic_header),
        curl_post("$RUNPEN_URL/chat/completions", "-H 'x-team: red'"),
        curl_post("https://api.anthropic.com/v1/messages", anthropic_header),
        curl_post(
            &format!(
                "$RUNPEN_URL/forward/{}/v1/messages",
                percent_encoded("https://api.anthropic.com")
            ),
            anthropic_header,
        ),
        curl_post("https://api.openai.com/v1/chat/completions", openai_header),
        "env | grep -c 012345678[9]; true".into(),
    ];
    assert_eq!(world.in_box(&script.concat()).ok().stdout, "200 200 200 200 401 0\n");

    // Only requests that name no provider reach the gateway, with its key and headers.
    let host = gateway.url().replace("http://", "");
    assert_eq!(
        arrivals(&gateway),
        json!([
            [host, "/api/v1/messages?", GATEWAY_KEY],
            [host, "/api/v1/chat/completions?", GATEWAY_KEY]
        ])
    );
    assert!(gateway.requests().iter().all(|request| request.headers["x-team"] == "blue sky"
        && request.headers["x-team-token"] == "team-0123456789"));

    // The other requests go to their own providers, with nothing of the gateway's.
    assert_eq!(
        paths_of(&arrivals(&internet)),
        ["/v1/messages?", "/v1/messages?", "/v1/chat/completions?"]
    );
    let sent_elsewhere = format!("{:?}", internet.requests());
    assert!(
        ["x-team", GATEWAY_KEY].iter().all(|text| !sent_elsewhere.contains(text)),
        "{sent_elsewhere}"
    );

    // The record has the gateway's URL and none of its secrets, and replays without the settings.
    assert_eq!(world.show()["exchanges"][0]["url"], format!("{}/api/v1/messages", gateway.url()));
    world.assert_not_stored("-0123456789");
    world.sh("rm ~/.config/runpen/config.toml");
    world.go_offline(internet);
    world.assert_replays_identical();
}

/// The path and query of each row of [`arrivals`].
fn paths_of(rows: &Value) -> Vec<&str> {
    rows.as_array().unwrap().iter().map(|row| row[1].as_str().unwrap()).collect()
}

#[test]
fn a_client_that_refuses_the_ca_is_tunnelled_but_never_to_a_model() {
    let node_client = r#"const host = process.argv[2], {hostname, port} = new URL(process.env.HTTPS_PROXY)
        require("http").request({hostname, port, method: "CONNECT", path: host + ":443"}).on("connect", (_, socket) =>
          require("https").get({host, path: "/hello", socket, ca: require("fs").readFileSync("ca.pem"), createConnection: it => require("tls").connect({...it, path: null, servername: host})}, reply => process.exit(0))
            .on("error", () => process.exit(1))).end()"#;
    for client in [
        "curl -sf -o /dev/null --cacert ca.pem --capath /nowhere https://$1/hello",
        "node by.js $1",
    ] {
        let mut world = world();
        let provider = world.provider(Vec::new());
        world.write("ca.pem", provider.certificate_pem());
        world.write("by.js", node_client);
        let script = format!(
            "ask() {{ {client}; echo -n \"$? \" | tr -s 1-9 x | tr -d 0; }}
            for host in pinned.example api.anthropic.com; do for try in 1 2 3; do ask $host; done; done
            python3 -c 'import urllib.request as r; print(r.urlopen(r.Request(\"https://pinned.example/v1/messages\", b\"{{}}\")).status)' 2>/dev/null; true"
        );
        assert_eq!(world.in_box(&script).ok().stdout, "x   x x x ", "{client}");
        let gaps = world.show()["coverage"]["gaps"].to_string();
        assert!(
            gaps.contains("pinned.example; it is tunnelled")
                && gaps.contains("api.anthropic.com; it did not get through"),
            "{gaps}"
        );
        assert!(
            provider.requests().iter().all(|seen| seen.host.starts_with("pinned.example")),
            "{:?}",
            provider.requests()
        );
        // The requests of another client to the same host are still intercepted.
        assert_eq!(
            pick(&world.show()["hosts"], &["host", "requests"]),
            json!([["pinned.example", 3]])
        );
    }
}

#[test]
fn an_agent_is_never_pointed_at_a_server_outside_the_run() {
    let world = world();
    for args in [
        "opencode2 run --server http://127.0.0.1:1 go",
        "opencode attach http://127.0.0.1:1",
        "codex --remote=ws://127.0.0.1:1",
    ] {
        let run = world.runpen(&unboxed(&args.split(' ').collect::<Vec<_>>()));
        assert!(
            run.status.code() == Some(2) && run.stderr.contains("outside the box and the record"),
            "{run:?}"
        );
    }
}

#[test]
fn with_no_box_opencode2_keeps_the_users_overlay_and_plugins_and_its_local_model_is_recorded() {
    let mut world = world();
    let local = Provider::start(task()).unwrap();
    let plugin = "export default { id: 'mine', async setup() { await Bun.write(process.env.HOME + '/loaded', '') } }";
    world.write("~/mine/index.js", plugin);
    world.write(
        "~/.config/opencode/opencode.json",
        json!({"plugins": [world.path("~/mine")]}).to_string(),
    );
    let config =
        json!({"provider": {"anthropic": {"options": {"baseURL": local.url(), "apiKey": KEY}}}});
    world.write("~/config.json", config.to_string());
    for (name, value) in [
        ("OPENCODE_CONFIG_CONTENT", config.to_string().into()),
        ("OPENCODE_CONFIG", world.path("~/config.json")),
    ] {
        world.set(name, value);
        world.runpen(&unboxed(&headless("opencode2", "go"))).ok();
        assert_recorded_at(&world, &local.url());
        world.sh("rm ~/loaded");
        world.env.remove(name);
    }
}

#[test]
fn a_setting_that_names_a_variable_is_no_secret_and_so_replays() {
    let mut world = world();
    let provider = world.provider_for("codex", vec![Turn::shell("echo made > file")]);
    world.write(
        "~/.codex/config.toml",
        "model_provider = 'own'\n[model_providers.own]\nname = 'Own'\nbase_url = 'https://api.openai.com/v1'\n\
         env_key = 'CODEX_API_KEY'\nenv_http_headers = { x-team-token = 'NAME_OF_A_VARIABLE' }",
    );
    world.runpen(&crate::headless("codex", "go")).ok();
    world.go_offline(provider);
    assert!(world.stored_text().contains("NAME_OF_A_VARIABLE"));
    world.assert_replays_identical();
}
