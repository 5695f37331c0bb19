//! Subscription logins, against a provider whose refresh tokens work only once.

use std::time::SystemTime;

use runpen_scripted::{Provider, Turn};
use runpen_testkit::{Running, World};
use serde_json::{Value, json};

use crate::{for_each_agent, world};

for_each_agent!(two_runs_and_the_plain_agent_stay_logged_in, a_run_whose_login_has_expired_replays);

/// Where an agent keeps its login, and what it calls the parts.
struct Login {
    file: &'static str,
    entry: &'static str,
    parts: [&'static str; 3],
    args: Vec<&'static str>,
}

impl Login {
    fn of(agent: &str) -> Self {
        match agent {
            "claude" => Self {
                file: "~/.claude/.credentials.json",
                entry: "claudeAiOauth",
                parts: ["accessToken", "refreshToken", "expiresAt"],
                args: vec!["claude", "-p", "go"],
            },
            _ => Self {
                file: "~/.local/share/opencode/auth.json",
                entry: "openai",
                parts: ["access", "refresh", "expires"],
                args: vec!["opencode", "run", "--model", "openai/gpt-5.5", "go"],
            },
        }
    }

    fn write(&self, world: &World, [access, refresh]: [String; 2], lasts_for_s: i64) {
        let expires =
            SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64 + lasts_for_s * 1000;
        let mut entry = json!({"type": "oauth", "accountId": "a", "scopes": ["user:inference", "user:profile"], "subscriptionType": "max"});
        for (part, value) in
            self.parts.into_iter().zip([json!(access), json!(refresh), json!(expires)])
        {
            entry[part] = value;
        }
        world.write(self.file, json!({self.entry: entry}).to_string());
    }

    fn tokens(&self, world: &World) -> [String; 2] {
        let file: Value = serde_json::from_str(&world.read(self.file)).unwrap();
        [0, 1].map(|part| file[self.entry][self.parts[part]].as_str().unwrap().to_owned())
    }

    fn plain(&self, world: &World) -> Running {
        let mut command = world.command(self.args[0], &self.args[1..]);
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

fn two_runs_and_the_plain_agent_stay_logged_in(agent: &str) {
    let login = Login::of(agent);
    let pause =
        format!("cat {}; mktemp waiting.XXXX; until [ -e go ]; do sleep 0.1; done", login.file);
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

    // The plain agent refreshes while they wait, which ends the token that they have been using.
    provider.set_script(vec![Turn::say("Done."), Turn::say("Done.")]);
    login.write(&world, refreshed, -60);
    assert!(login.plain(&world).wait().ok().stdout.contains("Done."));
    assert!(login.tokens(&world)[0].ends_with("0002"));
    world.write("go", "");
    for run in runs {
        assert!(run.wait().ok().stdout.contains("Done."));
    }

    assert_eq!(login.tokens(&world), provider.current_tokens().unwrap());
    assert!(login.plain(&world).wait().ok().stdout.contains("Done."));
    assert_eq!(provider.refused_refreshes(), 0);
    assert!(world.show()["commands"][0]["stdout"].as_str().unwrap().contains("runpen-placeholder"));
    world.assert_not_kept("scripted-access");
    world.assert_not_kept("scripted-refresh");
}

fn a_run_whose_login_has_expired_replays(agent: &str) {
    let login = Login::of(agent);
    let (mut world, provider) =
        logged_in(&login, -60, vec![Turn::shell("echo hi"), Turn::say("Done.")]);
    world.runpen(&login.args).ok();
    world.go_offline(provider);
    let before = world.read(login.file);
    world.assert_replays_identical();
    assert_eq!(world.read(login.file), before);
}

#[test]
fn runs_that_race_the_plain_claude_spend_each_token_once() {
    let login = Login::of("claude");
    let (world, provider) = logged_in(&login, -60, vec![Turn::say("Done.")]);
    for _ in 0..3 {
        login.write(&world, provider.current_tokens().unwrap(), -60);
        for run in [world.start(&login.args), login.plain(&world), world.start(&login.args)] {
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
    assert!(provider.seen().iter().all(|seen| !seen.path.ends_with("/oauth/token")));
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
    // A browser login cannot be scripted, so this stands in for its last request.
    world.write_program("~/bin/claude", "#!/bin/sh\ncurl -s -d grant_type=authorization_code https://platform.claude.com/v1/oauth/token");
    world.put_on_path("~/bin");
    assert!(world.runpen(&["claude"]).ok().stdout.contains("runpen-placeholder"));
    let first = provider.current_tokens().unwrap();
    assert_eq!(login.tokens(&world), first);
    assert!(world.runpen(&["claude"]).ok().stderr.contains("lasts for that run only"));
    assert_eq!(login.tokens(&world), first);
}
