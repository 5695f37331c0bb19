//! The Claude Console's sign-in, Codex's workspaces, and gateways with their own kinds of proof.

use runpen_scripted::web_token;
use runpen_testkit::{KEY, Running, wait_until};
use serde_json::{Value, json};

use super::{
    SECRET, assert_forks_and_replays, assert_worked_with_no_secret, company, require, set_all,
};
use crate::{for_each_agent, headless, main_calls};

for_each_agent!(
    a_workspaces_own_origin_gets_the_login[codex],
    a_clouds_gateway_gets_its_own_token[claude]
);

#[test]
fn a_console_sign_in_is_renewed_on_the_host() {
    let (world, provider) = company();
    let [access, refresh] = provider.log_in();
    let file = "~/.config/anthropic/credentials/work.json";
    world.write("~/.config/anthropic/active_config", "work\n");
    let config =
        json!({"version": "1.0", "authentication": {"type": "user_oauth", "client_id": "console"}});
    world.write("~/.config/anthropic/configs/work.json", config.to_string());
    let login = json!({"type": "oauth_token", "access_token": access, "refresh_token": refresh, "expires_at": 1});
    world.write(file, login.to_string());

    world.runpen(&headless("claude", "go")).ok();
    assert_worked_with_no_secret(&world, &provider);
    let saved: Value = serde_json::from_str(&world.read(file)).unwrap();
    let [access, refresh] = provider.current_tokens().unwrap();
    assert!(access.ends_with("0001"), "{access}");
    assert_eq!(
        [&saved["access_token"], &saved["refresh_token"]],
        [&json!(access), &json!(refresh)]
    );
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    assert!((now..now + 86_400).contains(&saved["expires_at"].as_u64().unwrap()), "{saved}");
    world.assert_not_stored("scripted-access");
    world.assert_not_stored("scripted-refresh");
    assert_forks_and_replays(world, provider);
}

fn a_workspaces_own_origin_gets_the_login(agent: &'static str) {
    let (world, provider) = company();
    let [access, refresh] = provider.log_in();
    let web = |signature| web_token(4_000_000_000, signature);
    let tokens = json!({
        "access_token": web(&access), "refresh_token": refresh, "id_token": web("identity"),
        "account_id": "scripted-account",
    });
    let login =
        json!({"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2026-01-01T00:00:00Z"});
    world.write("~/.codex/auth.json", login.to_string());
    provider.guard_with(|request| {
        let account = json!({
            "id": "scripted-account", "plan_type": "enterprise", "structure": "workspace",
            "workspace_backend_origin": "https://gov.chatgpt.com", "account_routing_override": "NO_CONSTRAINT",
        });
        let accounts = json!({"accounts": [account], "account_ordering": ["scripted-account"], "default_account_id": "scripted-account"});
        request.path.ends_with("/accounts/check").then_some((200, accounts))
    });
    world.runpen(&[&["--net", "model"], &headless(agent, "go")[..]].concat()).ok();
    assert_worked_with_no_secret(&world, &provider);
    assert_eq!(main_calls(&provider).pop().unwrap().host, "gov.chatgpt.com");
}

fn a_clouds_gateway_gets_its_own_token(agent: &'static str) {
    let (mut world, provider) = company();
    let variables = [
        ("CLAUDE_CODE_USE_VERTEX", "1"),
        ("CLAUDE_CODE_SKIP_VERTEX_AUTH", "1"),
        ("ANTHROPIC_VERTEX_BASE_URL", "https://llm.corp.example/vertex/v1"),
        ("ANTHROPIC_VERTEX_PROJECT_ID", "mine"),
        ("ANTHROPIC_AUTH_TOKEN", SECRET),
    ];
    set_all(&mut world, &variables);
    require(&provider, "llm.corp.example", SECRET.into());
    let run = world.runpen(&headless(agent, "go")).ok();
    assert!(!run.stderr.contains("warning"), "{run:?}");
    assert_worked_with_no_secret(&world, &provider);
}

/// Makes a CA, a certificate for a server, and one for a client whose key has a passphrase.
const MAKE_CERTIFICATES: &str = "mkdir ~/vault; cd ~/vault
    new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256'
    signed='-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:false'
    $new -subj /CN=ca -noenc -keyout ca.key -out ca.pem
    $new $signed -subj /CN=server -addext subjectAltName=DNS:localhost -noenc -keyout server.key -out server.pem
    $new $signed -subj /CN=client -passout env:CLAUDE_CODE_CLIENT_KEY_PASSPHRASE -keyout client.key -out client.pem";

/// Takes only clients with a certificate, and relays them to the port that is its argument.
const GATEWAY: &str = r#"
import asyncio, os, ssl, sys

async def copy(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
    writer.close()

async def relay(reader, writer):
    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", sys.argv[1])
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

async def main():
    os.chdir(os.path.expanduser("~/vault"))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile="ca.pem")
    tls.load_cert_chain("server.pem", "server.key")
    tls.verify_mode = ssl.CERT_REQUIRED
    server = await asyncio.start_server(relay, "127.0.0.1", 0, ssl=tls)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()

asyncio.run(main())
"#;

#[test]
fn the_host_shows_the_client_certificate_to_the_users_gateway_alone() {
    let (mut world, provider) = company();
    world.set("CLAUDE_CODE_CLIENT_KEY_PASSPHRASE", SECRET);
    world.sh(MAKE_CERTIFICATES);
    let provider_url = provider.url();
    let provider_port = provider_url.rsplit(':').next().unwrap();
    let gateway = Running::new(&mut world.command("python3", &["-c", GATEWAY, provider_port]));
    wait_until(|| gateway.stdout_so_far().ends_with('\n'), || "for the gateway".into());
    let address = format!("localhost:{}", gateway.stdout_so_far().trim());
    for (name, file) in [
        ("NODE_EXTRA_CA_CERTS", "ca.pem"),
        ("CLAUDE_CODE_CLIENT_CERT", "client.pem"),
        ("CLAUDE_CODE_CLIENT_KEY", "client.key"),
    ] {
        world.set(name, world.path("~/vault").join(file));
    }

    // A host that is merely allowed is no provider.
    let fetch = format!("curl -s --noproxy '' https://{address}/hello");
    let refused =
        world.runpen(&["--allow-host", &address, "exec", "--", "bash", "-c", &fetch]).ok();
    assert!(
        refused.stdout.contains("cannot reach") && provider.requests().is_empty(),
        "{refused:?}"
    );

    set_all(
        &mut world,
        &[("ANTHROPIC_API_KEY", KEY), ("ANTHROPIC_BASE_URL", &format!("https://{address}"))],
    );
    world.runpen(&headless("claude", "go")).ok();
    assert_worked_with_no_secret(&world, &provider);

    world.set("CLAUDE_CODE_CLIENT_KEY_PASSPHRASE", "wrong");
    let said = world.in_box("true").ok().stderr;
    assert!(said.contains("is not used: the passphrase does not open its key"), "{said}");
}
