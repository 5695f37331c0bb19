//! Subscription logins, against a provider whose refresh tokens work only once.

use std::time::SystemTime;

use runpen_scripted::{Provider, Turn, web_token};
use runpen_testkit::{Running, World};
use serde_json::{Value, json};

use crate::{for_each_agent, headless, world};

for_each_agent!(two_runs_and_the_plain_agent_stay_logged_in, a_run_whose_login_has_expired_replays, a_fresh_login_is_used_and_not_renewed [codex, opencode2]);

/// Where an agent keeps its login, and how to run the agent with it.
struct Login {
    agent: &'static str,
    file: &'static str,
    /// The JSON pointer to the login within the file.
    entry: &'static str,
    /// The keys of the access token, the refresh token and the expiry time.
    parts: [&'static str; 3],
    /// The arguments of a headless run that uses the login.
    args: Vec<&'static str>,
}

impl Login {
    fn of(agent: &'static str) -> Self {
        let chatgpt = |model| vec![agent, "run", "--model", model, "go"];
        let (file, entry, parts, args) = match agent {
            "claude" => (
                "~/.claude/.credentials.json",
                "/claudeAiOauth",
                ["accessToken", "refreshToken", "expiresAt"],
                headless(agent, "go"),
            ),
            "codex" => (
                "~/.codex/auth.json",
                "/tokens",
                ["access_token", "refresh_token", "unused"],
                headless(agent, "go"),
            ),
            "gemini" => (
                "~/.gemini/oauth_creds.json",
                "",
                ["access_token", "refresh_token", "expiry_date"],
                headless(agent, "go"),
            ),
            "opencode" => (
                "~/.local/share/opencode/auth.json",
                "/openai",
                ["access", "refresh", "expires"],
                chatgpt("openai/gpt-5.5"),
            ),
            _ => (
                "~/.local/share/opencode/opencode.db",
                "",
                ["access", "refresh", "expires"],
                chatgpt("openai/gpt-6-luna"),
            ),
        };
        Self { agent, file, entry, parts, args }
    }

    /// Stores a login with these tokens, as the agent would. A negative `lasts_for_s` makes it an
    /// expired login.
    fn write(&self, world: &World, [mut access, refresh]: [String; 2], lasts_for_s: i64) {
        let expires = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 + lasts_for_s;
        let mut entry = match self.agent {
            "claude" => {
                json!({"scopes": ["user:inference", "user:profile"], "subscriptionType": "max"})
            }
            "codex" => {
                json!({"id_token": web_token(expires, "scripted-identity"), "account_id": "scripted-account"})
            }
            "gemini" => json!({"token_type": "Bearer"}),
            "opencode" => json!({"type": "oauth", "accountId": "a"}),
            _ => {
                json!({"type": "oauth", "methodID": "chatgpt-browser", "metadata": {"accountID": "a"}})
            }
        };
        if self.agent == "codex" {
            access = web_token(expires, &access);
        }
        for (part, value) in
            self.parts.into_iter().zip([json!(access), json!(refresh), json!(expires * 1000)])
        {
            entry[part] = value;
        }
        match self.agent {
            "codex" => world.write(self.file, json!({"auth_mode": "chatgpt", "tokens": entry, "last_refresh": "2026-01-01T00:00:00Z"}).to_string()),
            "gemini" => {
                world.write("~/.gemini/settings.json", r#"{"security": {"auth": {"selectedType": "oauth-personal"}}}"#);
                world.write(self.file, entry.to_string());
            }
            "opencode2" if world.path(self.file).exists() => drop(self.query(world, &format!("update credential set value = '{entry}'"))),
            "opencode2" => {
                let stored = json!([{"id": "cred_1", "integrationID": "openai", "label": "l", "active": true, "value": entry}]);
                world.sh(&format!("echo '{stored}' | opencode2 auth import --standalone"));
            }
            _ => world.write(self.file, json!({&self.entry[1..]: entry}).to_string()),
        }
    }

    /// Runs an SQL query on OpenCode 2's database.
    fn query(&self, world: &World, query: &str) -> String {
        let script = "import sqlite3, sys\nfor row in sqlite3.connect(sys.argv[1], isolation_level=None).execute(sys.argv[2]): print(*row)";
        let file = world.path(self.file);
        Running::new(&mut world.command("python3", &["-c", script, file.to_str().unwrap(), query]))
            .wait()
            .ok()
            .stdout
    }

    fn stored(&self, world: &World) -> String {
        match self.agent {
            "opencode2" => self.query(world, "select value from credential"),
            _ => world.read(self.file),
        }
    }

    /// The stored access and refresh tokens. Of a web token, only the signature is returned.
    fn tokens(&self, world: &World) -> [String; 2] {
        let file: Value = serde_json::from_str(&self.stored(world)).unwrap();
        let token =
            |part: usize| file.pointer(self.entry).unwrap()[self.parts[part]].as_str().unwrap();
        [0, 1].map(|part| token(part).rsplit('.').next().unwrap().to_owned())
    }

    /// Starts the agent without runpen, outside the project.
    fn start_plain(&self, world: &World) -> Running {
        let mut command = world.command(self.args[0], &self.args[1..]);
        if self.agent == "opencode2" {
            command.arg("--standalone");
        }
        command
            .env("NODE_EXTRA_CA_CERTS", &world.env["SSL_CERT_FILE"])
            .env("GEMINI_CLI_TRUST_WORKSPACE", "true");
        Running::new(
            command.current_dir(world.path("~/elsewhere")).env("npm_config_offline", "true"),
        )
    }
}

fn logged_in(login: &Login, lasts_for_s: i64, script: Vec<Turn>) -> (World, Provider) {
    let mut world = world();
    let provider = world.provider(script);
    world.env.remove("ANTHROPIC_API_KEY");
    world.sh("mkdir ~/elsewhere");
    login.write(&world, provider.log_in(), lasts_for_s);
    (world, provider)
}

fn two_runs_and_the_plain_agent_stay_logged_in(agent: &'static str) {
    let login = Login::of(agent);
    let pause = "grep -rahoE 'runpen-placeholde[r]|scripted-(acces[s]|refres[h]|identit[y])' ~/.claude/.c* ~/.codex/auth.json ~/.gemini/oauth* ~/.local 2>/dev/null | sort -u
        mktemp waiting.XXXX; until [ -e go ]; do sleep 0.1; done";
    let (world, provider) = logged_in(&login, -60, vec![Turn::shell(pause), Turn::say("Done.")]);

    // Both runs find the login expired, and one refresh must serve both and reach the host at once.
    let mut runs = [(); 2].map(|()| world.start(&login.args));
    let is_settled = || world.sh("ls | wc -l") == "2\n" || runs.iter_mut().any(Running::has_ended);
    runpen_testkit::wait_until(is_settled, || "for both runs".into());
    if let Some(early) = runs.iter_mut().position(Running::has_ended) {
        panic!("a run ended early: {:?}", runs.into_iter().nth(early).unwrap().wait());
    }
    let refreshed = provider.current_tokens().unwrap();
    assert!(refreshed[0].ends_with("0001"), "{refreshed:?}");
    assert_eq!(login.tokens(&world), refreshed);

    // While both runs wait, the agent run without runpen refreshes the login, which ends the token
    // that the runs have been using.
    provider.set_script(vec![Turn::say("Done."), Turn::say("Done.")]);
    login.write(&world, refreshed, -60);
    assert!(login.start_plain(&world).wait().ok().stdout.contains("Done."));
    assert!(login.tokens(&world)[0].ends_with("0002"));
    world.write("go", "");
    for run in runs {
        assert!(run.wait().ok().stdout.contains("Done."));
    }

    // The user is still logged in, and no real token was in the box or is in the store.
    assert_eq!(login.tokens(&world)[0], provider.current_tokens().unwrap()[0]);
    assert!(login.start_plain(&world).wait().ok().stdout.contains("Done."));
    assert_eq!(provider.refused_refreshes(), 0);
    let in_box = world.show()["commands"][0]["stdout"].take();
    assert!(in_box.as_str().unwrap().starts_with("runpen-placeholder\nwaiting"), "{in_box}");
    world.assert_not_stored("scripted-access");
    world.assert_not_stored("scripted-refresh");
}

fn a_run_whose_login_has_expired_replays(agent: &'static str) {
    let login = Login::of(agent);
    let (mut world, provider) =
        logged_in(&login, -60, vec![Turn::shell("echo hi"), Turn::say("Done.")]);
    let run = world.runpen(&login.args).ok();
    assert!(provider.current_tokens().unwrap()[0].ends_with("0001"), "no refresh: {run:?}");
    assert!(!run.stderr.contains("held back"), "{run:?}");
    assert!(!world.path("~/.local/state/runpen/held").exists());
    let call = crate::main_calls(&provider).pop().unwrap();
    let service = match agent {
        "claude" => "api.anthropic.com",
        "gemini" => "cloudcode-pa.googleapis.com",
        _ => "chatgpt.com",
    };
    assert_eq!((&*call.host, &world.show()["coverage"]["complete"]), (service, &json!(true)));
    // With a login, Codex compresses its requests.
    assert!(agent != "codex" || call.headers["content-encoding"] == "zstd");
    world.go_offline(provider);
    let before = login.stored(&world);
    world.assert_replays_identical();
    assert_eq!(login.stored(&world), before);
}

fn a_fresh_login_is_used_and_not_renewed(agent: &'static str) {
    let login = Login::of(agent);
    let (world, provider) = logged_in(&login, 7200, vec![Turn::say("Done.")]);
    assert!(world.runpen(&login.args).ok().stdout.contains("Done."));
    assert!(provider.requests().iter().all(|seen| !seen.path.ends_with("/token")));
}

#[test]
fn runs_that_race_the_plain_claude_spend_each_token_once() {
    let login = Login::of("claude");
    let (world, provider) = logged_in(&login, -60, vec![Turn::say("Done.")]);
    for _ in 0..3 {
        login.write(&world, provider.current_tokens().unwrap(), -60);
        for run in [world.start(&login.args), login.start_plain(&world), world.start(&login.args)] {
            assert!(run.wait().ok().stdout.contains("Done."));
        }
        assert_eq!(
            (login.tokens(&world), provider.refused_refreshes()),
            (provider.current_tokens().unwrap(), 0)
        );
    }
    assert_eq!(world.sh("cd; find . -name '*lock' -type d"), "");
}

#[test]
fn a_refresh_waits_for_the_plain_claudes_lock() {
    let login = Login::of("claude");
    let (world, provider) = logged_in(&login, -60, vec![Turn::say("Done.")]);
    world.sh("mkdir ~/.claude.lock");
    let run = world.start(&login.args);
    world.wait_for_file("~/.claude/.oauth_refresh.lock");
    login.write(&world, provider.log_in(), 3600);
    world.sh("rmdir ~/.claude.lock");
    run.wait().ok();
    assert!(provider.requests().iter().all(|seen| !seen.path.ends_with("/oauth/token")));
}

#[test]
fn a_revoked_token_is_renewed_and_the_replay_needs_no_login() {
    let login = Login::of("claude");
    let (mut world, provider) =
        logged_in(&login, 3600, vec![Turn::shell("echo hi"), Turn::say("Done.")]);
    provider.revoke_access_token();
    world.runpen(&login.args).ok();
    assert_eq!(login.tokens(&world), provider.current_tokens().unwrap());
    world.go_offline(provider);
    world.sh("rm -r ~/.claude");
    world.assert_replays_identical();
}

#[test]
fn a_refused_refresh_leaves_the_users_file_alone() {
    let login = Login::of("claude");
    let (world, provider) = logged_in(&login, -60, vec![Turn::say("Done.")]);
    provider.log_in();
    let before = world.read(login.file);
    assert!(!world.runpen(&login.args).status.success());
    assert!(provider.refused_refreshes() > 0);
    assert_eq!(world.read(login.file), before);
}

#[test]
fn a_login_begun_in_the_box_is_kept_only_if_the_user_has_none() {
    let login = Login::of("claude");
    let mut world = world();
    let provider = world.provider(Vec::new());
    // A browser login cannot be scripted, so this program sends only the login's last request.
    world.write_program("~/bin/claude", "#!/bin/sh\ncurl -s -d grant_type=authorization_code https://platform.claude.com/v1/oauth/token");
    world.put_on_path("~/bin");
    assert!(world.runpen(&["claude"]).ok().stdout.contains("runpen-placeholder"));
    let first_tokens = provider.current_tokens().unwrap();
    assert_eq!(login.tokens(&world), first_tokens);
    assert!(world.runpen(&["claude"]).ok().stderr.contains("lasts for that run only"));
    assert_eq!(login.tokens(&world), first_tokens);
}
