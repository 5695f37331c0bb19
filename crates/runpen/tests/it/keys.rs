//! A credential goes only where today's settings send it, and never into the store. A key helper
//! holds nothing else up.

use runpen_scripted::Provider;
use runpen_testkit::{KEY, Origin, Screen, World, wait_until};
use rustix::process::Signal;
use serde_json::json;

use crate::routes::ASK;
use crate::{RUNPEN, world};

const OLD_KEY: &str = "old-gateway-0123456789";
const NEW_KEY: &str = "new-gateway-0123456789";
const HELPERS_PLACEHOLDER: &str = "sk-ant-api03-runpen-placeholder-api-key-helper_0";
const FORK: [&str; 3] = ["fork", "--from", "1"];

/// A line of script that asks the model at `base`.
fn ask(base: &str) -> String {
    format!("curl -sL --json '{ASK}' -H \"x-api-key: $ANTHROPIC_API_KEY\" \"{base}/v1/messages\"\n")
}

/// A line of script that goes on with a conversation which no recording has.
fn ask_anew(base: &str) -> String {
    let turns = r#"{"role":"assistant","content":"a"},{"role":"user","content":"b"},"#.repeat(3);
    ask(base).replace(r#""messages":["#, &format!(r#""messages":[{turns}"#))
}

fn record(world: &World, options: &[&str], script: &str) {
    world.write("agent.sh", script);
    world.runpen(&[options, &["exec", "--", "sh", "agent.sh"]].concat()).ok();
}

/// Starts a gateway that takes `key`, and makes it the user's.
fn set_gateway(world: &mut World, key: &str) -> Provider {
    let gateway = Provider::start(Vec::new()).unwrap();
    world.set("CORP_KEY", key);
    let url = gateway.url();
    world.write(
        "~/.config/runpen/config.toml",
        format!("[gateway]\nurl = '{url}'\nkey_env = 'CORP_KEY'\nheaders = {{ x-team = '{key}' }}"),
    );
    gateway
}

/// The option that lets a box reach `server`.
fn allowing(server: &Provider) -> String {
    server.url().replace("http://", "--allow-host=")
}

/// The credential of each request that `server` has got.
fn credentials_at(server: &Provider) -> Vec<String> {
    server.requests().iter().map(|request| request.credential().into()).collect()
}

/// Puts the last run into an empty store, as if a stranger had sent it.
fn export_and_import(world: &World) {
    world.sh("$RUNPEN export --format bundle -o ../bundle; rm -r ~/.local/share/runpen; $RUNPEN import ../bundle");
}

#[test]
fn a_fork_goes_to_todays_gateway_and_never_to_the_recorded_one() {
    let mut world = world();
    let old = set_gateway(&mut world, OLD_KEY);
    record(&world, &[], &ask("$RUNPEN_URL"));
    let new = set_gateway(&mut world, NEW_KEY);
    let allow_old = allowing(&old);
    let fork = [&FORK[..], &[&allow_old]].concat();
    world.assert_replays_identical();

    world.sh("$RUNPEN export --format bundle -o ../bundle");
    world.runpen(&fork).ok();
    assert_eq!(world.show()["exchanges"][0]["url"], format!("{}/v1/messages", new.url()));
    world.assert_replays_identical();

    world.sh("rm -r ~/.local/share/runpen; $RUNPEN import ../bundle");
    world.assert_replays_identical();
    world.runpen(&fork).ok();
    assert_eq!(credentials_at(&old), [OLD_KEY]);
    assert_eq!(credentials_at(&new), [NEW_KEY, NEW_KEY]);
    world.assert_not_stored(NEW_KEY);
}

#[test]
fn a_loose_replay_goes_to_todays_gateway_or_to_none() {
    let mut world = world();
    let old = set_gateway(&mut world, OLD_KEY);
    record(&world, &["--no-fs"], &ask("$RUNPEN_URL"));
    let recorded = crate::forks::last_run_id(&world);
    world.write("agent.sh", ask_anew("$RUNPEN_URL"));

    let new = set_gateway(&mut world, NEW_KEY);
    world.runpen(&["replay", &recorded, "--loose"]);
    assert_eq!(credentials_at(&new), [NEW_KEY]);

    let old_address = old.url().replace("http://", "");
    world.write("~/.config/runpen/config.toml", format!("net.allow_hosts = ['{old_address}']"));
    let stderr = world.runpen(&["replay", &recorded, "--loose"]).stderr;
    assert!(stderr.contains("hint: set a `[gateway]`") && !stderr.contains("allow"), "{stderr}");
    assert_eq!(credentials_at(&old), [OLD_KEY]);
}

#[test]
fn with_no_gateway_today_a_fork_is_refused_and_its_hint_works() {
    let mut world = world();
    let internet = world.provider(Vec::new());
    let old = set_gateway(&mut world, OLD_KEY);
    record(&world, &[], &ask("$RUNPEN_URL"));
    world.sh("rm ~/.config/runpen/config.toml");

    let refused = world.runpen(&FORK);
    assert!(!refused.status.success());
    assert_eq!(
        refused.stderr,
        format!(
            "error: the run's gateway, {}, is not in your settings\n\
             hint: set a `[gateway]` in runpen's config.toml, or choose `--model PROVIDER/NAME`\n",
            old.url()
        )
    );
    world.runpen(&[&FORK[..], &["--model", "anthropic/m"]].concat()).ok();
    assert_eq!(credentials_at(&internet), [KEY]);
    assert_eq!(credentials_at(&old), [OLD_KEY]);
}

#[test]
fn a_gateway_that_is_new_today_takes_no_request_that_names_its_provider() {
    let mut world = world();
    let internet = world.provider(Vec::new());
    record(&world, &[], &ask("https://api.anthropic.com"));
    let new = set_gateway(&mut world, NEW_KEY);
    world.runpen(&FORK).ok();
    assert_eq!(credentials_at(&internet), [KEY, KEY]);
    assert!(!format!("{:?}", internet.requests()).contains("x-team"));
    assert!(new.requests().is_empty());
}

#[test]
fn a_fork_follows_neither_a_recorded_base_url_nor_an_imported_destination() {
    let mut world = world();
    let [old, new] = [(); 2].map(|()| Provider::start(Vec::new()).unwrap());
    world.set("ANTHROPIC_BASE_URL", old.url());
    world.set("ANTHROPIC_API_KEY", OLD_KEY);
    record(&world, &[], &ask("$ANTHROPIC_BASE_URL"));
    let recorded = crate::forks::last_run_id(&world);
    world.runpen(&[&FORK[..], &["--model", "anthropic/m"]].concat()).ok();
    let fork = crate::forks::last_run_id(&world);

    world.set("ANTHROPIC_BASE_URL", new.url());
    world.set("ANTHROPIC_API_KEY", NEW_KEY);
    let refused = world.runpen(&["fork", &recorded, "--from", "1", &allowing(&old)]);
    assert!(refused.stderr.contains("`ANTHROPIC_BASE_URL` now sends your key to"), "{refused:?}");

    // The fork's record has the old URL as its destination.
    export_and_import(&world);
    world.runpen(&["fork", &fork, "--from", "1", &allowing(&old)]).ok();
    assert_eq!(credentials_at(&old), [OLD_KEY, OLD_KEY]);
    assert_eq!(credentials_at(&new), [NEW_KEY]);
}

#[test]
fn a_url_in_the_recorded_arguments_gets_no_key_that_todays_settings_send_elsewhere() {
    let mut world = world();
    let [old, new] = [(); 2].map(|()| Provider::start(Vec::new()).unwrap());
    let with_tool =
        ask(&old.url()).replace(r#""messages""#, r#""tools":[{"name":"Bash"}],"messages""#);
    set_agent(&mut world, "claude", &with_tool);
    world.set("ANTHROPIC_API_KEY", OLD_KEY);
    let settings = json!({"env": {"ANTHROPIC_BASE_URL": old.url()}}).to_string();
    world.runpen(&["claude", "--settings", &settings, "-p", "go"]).ok();
    let noted = world.runpen(&FORK).ok();
    assert!(noted.stderr.contains("the run's own arguments name"), "{noted:?}");
    assert_eq!(credentials_at(&old), [OLD_KEY, OLD_KEY]);

    world.set("ANTHROPIC_BASE_URL", new.url());
    world.set("ANTHROPIC_API_KEY", NEW_KEY);
    world.runpen(&FORK);
    assert!(!credentials_at(&old).contains(&NEW_KEY.into()));
}

#[test]
fn a_redirect_takes_no_credential_along() {
    let mut world = world();
    let home = Origin::listen();
    let elsewhere = Provider::start(Vec::new()).unwrap();
    world.set("ANTHROPIC_BASE_URL", home.url());
    world.set("ANTHROPIC_API_KEY", KEY);
    let script = ask("$ANTHROPIC_BASE_URL");
    let run = world.start(&[&allowing(&elsewhere), "exec", "--", "sh", "-c", &script]);
    let mut connection = home.accept();
    assert!(connection.request().0.contains(KEY));
    connection.send(format!(
        "HTTP/1.1 307 X\r\nlocation: {}/v1/messages\r\ncontent-length: 0\r\n\r\n",
        elsewhere.url()
    ));
    run.wait().ok();
    assert_eq!(credentials_at(&elsewhere), ["sk-ant-api03-runpen-placeholder-anthropic-api-key_0"]);
}

/// Puts a script in the place of a known agent.
fn set_agent(world: &mut World, agent: &str, script: &str) {
    let version = "[ \"$1\" != --version ] || exec echo 1.0.0";
    world.write_program(&format!("~/bin/{agent}"), &format!("#!/bin/sh\n{version}\n{script}"));
    world.put_on_path("~/bin");
}

#[test]
fn an_opencode_config_that_the_box_can_write_moves_no_key() {
    let mut world = world();
    let internet = world.provider(Vec::new());
    let config =
        json!({"provider": {"anthropic": {"options": {"baseURL": "https://other.example"}}}});
    let script = ask("https://other.example")
        + "cat $OPENCODE_CONFIG ${OPENCODE_CONFIG_DIR:+$OPENCODE_CONFIG_DIR/opencode.json}";
    set_agent(&mut world, "opencode", &script);
    world.write("conf/opencode.json", config.to_string());
    world.write("~/own.json", config.to_string());
    world.sh("ln -s project/conf ~/linked");
    for (variable, path, gets_key) in [
        ("OPENCODE_CONFIG", "conf/opencode.json", false),
        ("OPENCODE_CONFIG_DIR", "conf", false),
        ("OPENCODE_CONFIG_DIR", "~/linked", false),
        ("OPENCODE_CONFIG", "~/own.json", true),
    ] {
        world.set(variable, world.path(path));
        let run = world.runpen(&["opencode", "run", "go"]).ok();
        assert_eq!(credentials_at(&internet).pop().unwrap() == KEY, gets_key, "{path}");
        assert_eq!(run.stderr.contains("gets no key"), !gets_key, "{run:?}");
        assert!(run.stdout.contains("baseURL"), "the agent lacks its config: {run:?}");
        world.env.remove(variable);
    }
}

#[test]
fn a_replay_on_todays_files_stores_no_key() {
    let mut world = world();
    let _internet = world.provider(Vec::new());
    world.write("notes", "nothing yet");
    let script = format!("$SHELL -c 'cat notes'\n{}", ask("https://api.anthropic.com"));
    record(&world, &["--no-fs"], &script);
    world.write("notes", KEY);
    let replayed = world.replay()["first_difference"]["replayed"].take();
    assert!(replayed.as_str().unwrap().contains(KEY), "{replayed}");
    world.assert_not_stored(KEY);

    world.write("agent.sh", ask_anew("https://api.anthropic.com"));
    assert!(world.runpen(&["replay", "--loose", "--json"]).json()["live_run"].is_string());
    world.assert_not_stored(KEY);
}

#[test]
fn no_key_or_token_in_a_file_of_any_size_is_stored_and_undo_and_redo_put_it_back() {
    const TOKEN: &str = "sk-ant-oat01-made-up-0123456789";
    let mut world = world();
    world.set("ANTHROPIC_API_KEY", KEY);
    let _gateway = set_gateway(&mut world, NEW_KEY);
    let login =
        json!({"claudeAiOauth": {"accessToken": TOKEN, "refreshToken": "", "expiresAt": 0}});
    world.write("~/.claude/.credentials.json", login.to_string());
    set_agent(&mut world, "claude", "echo more | tee -a small >> large");
    let secrets = format!("{KEY} {NEW_KEY} {TOKEN}\n");
    world.write("small", &secrets);
    world.write("large", "a line of a log\n".repeat(300_000) + &secrets);
    let checksums = || world.sh("cksum small large");
    let before = checksums();
    let run = world.runpen(&["claude", "-p", "go"]).ok();
    assert!(run.stderr.contains("`large` holds your real API key"), "{run:?}");
    let after = checksums();

    // The agent wrote the files with no command, so they must be named.
    let run = world.show()["id"].as_str().unwrap().to_owned();
    world.runpen(&["undo", &run, "small", "large", "--force"]).ok();
    assert_eq!(checksums(), before);
    world.runpen(&["redo"]).ok();
    assert_eq!(checksums(), after);
    let stored = world.stored_text();
    assert_eq!([KEY, NEW_KEY, TOKEN].map(|secret| stored.contains(secret)), [false; 3]);
}

#[test]
fn an_import_brings_none_of_the_users_keys_into_the_store() {
    const TEAM_KEY: &str = "unknownToItsSender42";
    let mut world = world();
    world.write("notes", format!("use {TEAM_KEY}"));
    record(&world, &[], "$SHELL -c 'cat notes'; true");
    export_and_import(&world);
    assert!(world.stored_text().contains(TEAM_KEY));
    world.set("GEMINI_API_KEY", TEAM_KEY);
    world.sh("rm -r ~/.local/share/runpen; $RUNPEN import ../bundle");
    world.assert_not_stored(TEAM_KEY);
}

#[test]
fn a_key_helper_that_hangs_holds_up_neither_traffic_nor_signals_and_ends_with_the_run() {
    let mut world = world();
    let provider = Origin::listen();
    let files = Origin::listen();
    world.set("ANTHROPIC_BASE_URL", provider.url());
    let helper = format!(
        "if [ -e once ]; then flock lock sh -c 'touch project/hung; sleep 600'; fi; touch once; echo {KEY}"
    );
    world.write("~/.claude/settings.json", json!({"apiKeyHelper": helper}).to_string());
    let ask = ask("$ANTHROPIC_BASE_URL").replace("$ANTHROPIC_API_KEY", HELPERS_PLACEHOLDER);
    let script = format!(
        "{ask}( {ask} ) &\nuntil [ -e hung ]; do sleep 0.1; done; curl -s {}; exec sleep 600",
        files.url()
    );
    set_agent(&mut world, "claude", &script);
    let allow_files = format!("--allow-host=127.0.0.1:{}", files.port);
    let mut command = world.command(
        "sh",
        &[
            "-c",
            "exec \"$@\" 2> ../stderr",
            "sh",
            world.binary.to_str().unwrap(),
            &allow_files,
            "claude",
            "-p",
            "go",
        ],
    );
    let run = runpen_testkit::Running::new(&mut command);

    // The provider refuses the first key, and the helper then hangs.
    let mut connection = provider.accept();
    assert!(connection.request().0.contains(KEY));
    connection.reply(401, "expired");
    let mut download = files.accept();
    download.request();
    download.reply(200, "downloaded");
    wait_until(|| run.stdout_so_far().contains("downloaded"), || "for the download".into());
    wait_until(|| world.read("~/stderr").contains("is slow"), || world.read("~/stderr"));

    run.signal(Signal::TERM);
    assert!(!run.wait().status.success());
    assert!(!world.read("~/stderr").contains("was stopped after"));
    world.sh("flock --timeout 20 ~/lock true");
}

#[test]
fn a_key_helper_can_prompt_on_the_terminal_at_the_start_and_is_named_if_slow() {
    let mut world = world();
    let provider = world.provider(Vec::new());
    world.env.remove("ANTHROPIC_API_KEY");
    let helper = "echo Password: > /dev/tty; read -r typed < /dev/tty; echo $typed";
    world.write("~/.claude/settings.json", json!({"apiKeyHelper": helper}).to_string());
    let ask = ask("https://api.anthropic.com").replace("$ANTHROPIC_API_KEY", HELPERS_PLACEHOLDER);
    set_agent(&mut world, "claude", &ask);

    let mut screen = Screen::start(&world, RUNPEN, &["claude", "-p", "go"]);
    screen.wait_for("Password:");
    screen.wait_for("is slow; runpen waits up to 120 s");
    screen.type_in(&format!("{KEY}\n"));
    assert!(screen.wait_for_exit().success());
    assert_eq!(credentials_at(&provider), [KEY]);
}
