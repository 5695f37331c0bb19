//! An administrator's settings in `/etc`. runpen is given an `/etc` of the test's own.

use runpen_scripted::Turn;
use runpen_testkit::{KEY, Outcome, Running, World};
use serde_json::json;

use crate::clouds::{SECRET, assert_worked_with_no_secret, company, require};
use crate::{for_each_agent, headless, last_request};

for_each_agent!(
    the_companys_gateway_is_used_and_its_key_stays_out [claude, codex, opencode, opencode2],
    the_companys_restrictions_hold [claude, gemini],
    a_rule_that_keeps_the_prompts_on_is_named [claude, codex],
);

const GATEWAY: &str = "https://llm.corp.example";

/// Runs runpen where the entries of `~/etc` are in `/etc`, beside the machine's own.
fn with_own_etc(world: &World, args: &[&str]) -> Outcome {
    let mut command = world.command("bwrap", &["--dev-bind", "/", "/", "--tmpfs", "/etc"]);
    let own = world.path("~/etc");
    let entries = [&own, std::path::Path::new("/etc")].map(|folder| folder.read_dir().unwrap());
    for entry in entries.into_iter().flatten().map(Result::unwrap) {
        let (from, name) = (entry.path(), entry.file_name());
        if from.starts_with(&own) || !own.join(&name).exists() {
            command.arg("--ro-bind-try").arg(from).arg(std::path::Path::new("/etc").join(name));
        }
    }
    Running::new(command.arg(&world.binary).args(args)).wait()
}

fn the_companys_gateway_is_used_and_its_key_stays_out(agent: &'static str) {
    let (mut world, provider) = company();
    match agent {
        "claude" => {
            // Only the administrator names the company's proxy.
            world.env.retain(|name, _| !name.ends_with("_PROXY"));
            let env = json!({"ANTHROPIC_BASE_URL": GATEWAY, "HTTPS_PROXY": provider.url()});
            world.write("~/etc/claude-code/managed-settings.json", json!({"env": env}).to_string());
            let key = json!({"env": {"ANTHROPIC_AUTH_TOKEN": SECRET}});
            world.write("~/etc/claude-code/managed-settings.d/key.json", key.to_string());
        }
        "codex" => world.write(
            "~/etc/codex/managed_config.toml",
            format!("model_provider = 'corp'\n[model_providers.corp]\nname = 'c'\nbase_url = '{GATEWAY}/v1'\nexperimental_bearer_token = '{SECRET}'\n"),
        ),
        _ => {
            let options = json!({"baseURL": format!("{GATEWAY}/v1"), "apiKey": SECRET});
            world.write("~/etc/opencode/opencode.json", json!({"provider": {"anthropic": {"options": options}}}).to_string());
        }
    }
    require(&provider, "llm.corp.example", SECRET.into());
    with_own_etc(&world, &[&["--net", "model"], &headless(agent, "go")[..]].concat()).ok();
    assert_worked_with_no_secret(&world, &provider);

    // A replay knows no key, and its box must have none all the same.
    world.go_offline(provider);
    let report = with_own_etc(&world, &["replay", "--json"]).json();
    assert_eq!(report["verdict"], "identical", "{report:#}");
}

fn the_companys_restrictions_hold(agent: &'static str) {
    let mut world = crate::world();
    let script =
        vec![Turn::shell("touch forbidden"), Turn::shell("mkdir allowed"), Turn::say("Done.")];
    let provider = world.provider_for(agent, script);
    let tool = if agent == "claude" {
        let settings = json!({"permissions": {"deny": ["Bash(touch:*)", "WebSearch"]}});
        world.write("~/etc/claude-code/managed-settings.json", settings.to_string());
        r#""name":"WebSearch""#
    } else {
        let settings = json!({"tools": {"exclude": ["google_web_search"]}});
        world.write("~/etc/gemini-cli/settings.json", settings.to_string());
        let rule = "[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = 'touch'\ndecision = 'deny'\npriority = 100\n";
        world.write("~/etc/gemini-cli/policies/corp.toml", rule);
        r#""name":"google_web_search""#
    };
    let run = with_own_etc(&world, &headless(agent, "go")).ok();
    assert_eq!(world.sh("ls"), "allowed\n", "{run:?}");
    assert!(!last_request(&provider).contains(tool));
    world.assert_not_stored(KEY);
}

fn a_rule_that_keeps_the_prompts_on_is_named(agent: &'static str) {
    let mut world = crate::world();
    let _provider = world.provider_for(agent, vec![Turn::say("Done.")]);
    let settings = json!({"permissions": {"disableBypassPermissionsMode": "disable"}});
    world.write("~/etc/claude-code/managed-settings.json", settings.to_string());
    world.write(
        "~/etc/codex/requirements.toml",
        "allowed_sandbox_modes = ['read-only', 'workspace-write']",
    );
    world.write("~/.codex/config.toml", "sandbox_mode = 'workspace-write'");
    let run = with_own_etc(&world, &headless(agent, "go")).ok();
    assert!(run.stderr.contains("also in the box"), "{run:?}");
    assert!(agent != "codex" || run.stderr.contains("sandbox: workspace-write"), "{run:?}");
}

#[test]
fn the_demo_keeps_to_its_scripted_model() {
    let (world, provider) = company();
    let env = json!({"HTTPS_PROXY": provider.url(), "ANTHROPIC_BASE_URL": GATEWAY});
    let settings = json!({"env": env, "apiKeyHelper": "echo made-up-key"});
    world.write("~/etc/claude-code/managed-settings.json", settings.to_string());
    with_own_etc(&world, &["demo"]).ok();
    assert_eq!(provider.requests().len(), 0);
}
