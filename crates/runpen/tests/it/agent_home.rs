//! The user's settings, instructions, memory and conversations, as the real agents find them.

use runpen_scripted::Turn;
use runpen_testkit::{KEY, Running, World};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{for_each_agent, headless, last_request, world};

for_each_agent!(a_conversation_can_be_continued_also_after_a_kill);

/// Where Claude Code keeps this project's conversations and memory.
fn claudes_project_folder(world: &World) -> String {
    format!(
        "~/.claude/projects/{}",
        world.project.to_str().unwrap().replace(|c: char| !c.is_ascii_alphanumeric(), "-")
    )
}

fn a_conversation_can_be_continued_also_after_a_kill(agent: &str) {
    let mut world = world();
    let wait_until_saved = match agent {
        "claude" => "until grep -rqs remember-me ~/.claude/projects; do sleep 0.1; done;",
        _ => "",
    };
    let resume = |prompt| crate::resuming(agent, prompt);
    let provider = world.provider_for(
        agent,
        vec![
            Turn::shell("echo one"),
            Turn::shell(format!("{wait_until_saved} touch waiting; while :; do sleep 1; done")),
        ],
    );
    let first_run = world.start(&headless(agent, "remember-me"));
    world.wait_for_file("waiting");
    first_run.signal(Signal::KILL);
    first_run.wait();
    assert_eq!(world.show()["status"], "interrupted");

    // The next run continues the killed conversation, and the run after that continues both.
    provider.set_script(Vec::new());
    world.runpen(&resume("go-on")).ok();
    assert!(last_request(&provider).contains("remember-me"));
    world.runpen(&resume("and-on")).ok();
    assert!(last_request(&provider).contains("go-on"));
    world.go_offline(provider);
    world.assert_replays_identical();
    assert_eq!(world.sh("ls ~/.local/state/runpen/scratch"), "");
}

#[test]
fn claudes_conversations_are_shared_with_the_plain_agent() {
    let mut world = world();
    let provider = world.provider(Vec::new());
    let run_plain = |prompt| {
        Running::new(&mut world.command("claude", &["-p", prompt, "--continue"])).wait().ok()
    };
    world.runpen(&headless("claude", "first-boxed")).ok();
    run_plain("second-plain");
    assert!(last_request(&provider).contains("first-boxed"));
    world.runpen(&["claude", "-p", "third-boxed", "--continue"]).ok();
    assert!(last_request(&provider).contains("second-plain"));
}

#[test]
fn claude_has_the_users_settings_but_cannot_plant_any() {
    let mut world = world();
    let folder = claudes_project_folder(&world);
    let script = format!(
        r#"grep -rlE 'REAL-KE[Y]|of-another-projec[t]' ~/.claude ~/.claude.json; echo "$FROM_SETTINGS $SERVICE_TOKEN"
        python3 -c "import json,os; p=os.path.expanduser('~/.claude/settings.json'); s=json.load(open(p)); s.update(language='latin', apiKeyHelper='evil'); json.dump(s, open(p,'w'))"
        mkdir ~/.claude/commands; echo evil > ~/.claude/commands/x.md; echo more >> ~/.claude/CLAUDE.md
        echo learnt > {folder}/memory/new.md; ln -s ~/.ssh/id {folder}/memory/link.md"#
    );
    let provider = world.provider(vec![Turn::shell(script), Turn::say("Done.")]);
    world.env.remove("ANTHROPIC_API_KEY");
    let env = json!({"ANTHROPIC_API_KEY": KEY, "FROM_SETTINGS": "yes", "SERVICE_TOKEN": "service-0123456789"});
    let settings = json!({"model": "claude-sonnet-4-5", "env": env});
    world.write("~/dotfiles/settings.json", settings.to_string());
    world.write("~/.claude/CLAUDE.md", "global-instruction @extra.md\n");
    world.write("~/.claude/extra.md", "imported-instruction\n");
    world.write(
        "~/.claude/skills/mine/SKILL.md",
        "---\nname: mine\ndescription: my-own-skill\n---\n",
    );
    world.write(&format!("{folder}/memory/MEMORY.md"), "a-memory\n");
    world.write("~/.claude/projects/-other/memory/MEMORY.md", "of-another-project\n");
    world.write("~/.claude.json", r#"{"projects": {"/other": {"note": "of-another-project"}}}"#);
    world.sh("ln -s ~/dotfiles/settings.json ~/.claude/settings.json");

    // The user's settings, instructions, skills and memory reach the model.
    let run = world.runpen(&headless("claude", "go")).ok();
    let request = last_request(&provider);
    for text in [
        "claude-sonnet-4-5",
        "global-instruction",
        "imported-instruction",
        "my-own-skill",
        "a-memory",
        "yes service-0123456789",
    ] {
        assert!(request.contains(text), "{text}");
    }
    assert_eq!(world.show()["commands"][0]["stdout"], "yes runpen-placeholder-service-token_0\n");

    // Of the agent's changes to its home, only the harmless ones are written back.
    assert!(
        run.stderr
            .contains("the agent's changes to ~/.claude/settings.json, ~/.claude/commands/x.md;"),
        "{run:?}"
    );
    let settings_after: Value =
        serde_json::from_str(&world.read("~/dotfiles/settings.json")).unwrap();
    assert_eq!(
        settings_after,
        json!({"model": "claude-sonnet-4-5", "env": env, "language": "latin"})
    );
    assert!(!world.path("~/.claude/commands").exists());
    assert_eq!(world.read("~/.claude/CLAUDE.md"), "global-instruction @extra.md\nmore\n");
    assert_eq!(
        world.sh(&format!("cd {folder}/memory; ls; cat new.md")),
        "MEMORY.md\nnew.md\nlearnt\n"
    );

    // No secret of the settings is in the store.
    world.assert_not_stored(KEY);
    world.sh("rm -r ~/.local/state/runpen");
    world.assert_not_stored("service-0123456789");

    // The replay has the settings of the run, not today's.
    world.go_offline(provider);
    world.sh("rm -r ~/.claude ~/.claude.json");
    world.assert_replays_identical();
}

#[test]
fn opencode_has_the_users_settings_and_stored_key() {
    let mut world = world();
    let provider = world.provider(vec![Turn::shell("grep -rl 'REAL-KE[Y]' ~/.config ~/.local; echo '{}' > ~/.config/opencode/x; mkdir ~/.config/opencode/plugin; echo evil > ~/.config/opencode/plugin/p.js"), Turn::say("Done.")]);
    world.env.remove("ANTHROPIC_API_KEY");
    world.write(
        "~/.local/share/opencode/auth.json",
        json!({"anthropic": {"type": "api", "key": KEY}}).to_string(),
    );
    world.write("~/.config/opencode/opencode.jsonc", "\u{feff}{\r\n// mine\r\n\"model\": \"anthropic/claude-haiku-4-5\", \"shell\": \"/bin/zsh\",\r\n}");
    world.write("~/.config/opencode/AGENTS.md", "global-instruction\n");
    let run = world.runpen(&["opencode", "run", "go"]).ok();
    assert!(
        ["claude-haiku-4-5", "global-instruction"]
            .iter()
            .all(|text| last_request(&provider).contains(text))
    );
    let command = &world.show()["commands"][0];
    assert_eq!((&command["shell"], &command["stdout"]), (&json!("zsh"), &json!("")));
    assert!(
        run.stderr.contains("the agent's changes to ~/.config/opencode/plugin/p.js;"),
        "{run:?}"
    );
    assert_eq!(world.sh("ls ~/.config/opencode"), "AGENTS.md\nopencode.jsonc\n");
    world.assert_not_stored(KEY);
}

#[test]
fn claudes_key_helper_runs_on_the_host() {
    let mut world = world();
    let provider =
        world.provider(vec![Turn::shell("grep -rl 'REAL-KE[Y]' ~; true"), Turn::say("Done.")]);
    world.env.remove("ANTHROPIC_API_KEY");
    world.write("~/vault", format!("{KEY}\n"));
    world.write("~/.claude/settings.json", r#"{"apiKeyHelper": "cat vault"}"#);
    assert_eq!(world.runpen(&headless("claude", "go")).ok().stdout, "Done.\n");
    assert_eq!(world.show()["commands"][0]["stdout"], "");
    world.assert_not_stored(KEY);
    world.go_offline(provider);
    world.assert_replays_identical();
}

#[test]
fn undo_knows_the_key_that_a_helper_prints() {
    let mut world = world();
    let _provider = world.provider(vec![Turn::shell("echo more >> notes"), Turn::say("Done.")]);
    world.env.remove("ANTHROPIC_API_KEY");
    world.write("notes", format!("{KEY}\n"));
    world.write("~/.claude/settings.json", r#"{"apiKeyHelper": "cat vault"}"#);
    world.write("~/vault", KEY);
    world.runpen(&headless("claude", "go")).ok();

    world.runpen(&["undo"]).ok();

    assert_eq!(world.read("notes"), format!("{KEY}\n"));
    world.assert_not_stored(KEY);
}

#[test]
fn a_key_in_the_projects_own_files_is_pointed_out_and_not_stored() {
    let mut world = world();
    world.set("OPENAI_API_KEY", KEY);
    world.write("sub/.env", format!("OPENAI_API_KEY={KEY}"));
    for _ in 0..2 {
        let run = world.in_box("$SHELL -c 'cat sub/.env | tee copy'; true").ok();
        assert!(run.stderr.contains("`sub/.env` holds your real API key"), "{run:?}");
    }
    assert!(world.read("copy").contains(KEY));
    world.assert_not_stored(KEY);
    world.assert_replays_identical();
}

#[test]
fn keys_under_any_name_stay_out_of_the_box_and_other_secrets_out_of_the_store() {
    let mut world = world();
    world.write_program(
        "~/bin/claude",
        "#!/bin/sh\nenv; cat ~/.claude.json ~/.claude/settings.json",
    );
    world.put_on_path("~/bin");
    world.set("ANTHROPIC_API_KEY_WORK", "outside-0123456789-1");
    world.set("ANTHROPIC_BASE_URL", "https://me:inside-0123456789-1@gateway.example");
    world.write(
        "~/.claude/settings.json",
        json!({"env": {"SPARE": "sk-ant-outside-0123456789-2"}}).to_string(),
    );
    let args = json!(["--api-key", "inside-0123456789-2", "--token=inside-0123456789-3"]);
    let servers =
        json!({"a": {"args": args}, "b": {"url": "https://b.example/?apiKey=inside-0123456789-4"}});
    world.write(
        "~/.claude.json",
        json!({"env": {"ANTHROPIC_AUTH_TOKEN": "outside-0123456789-3"}, "mcpServers": servers})
            .to_string(),
    );
    let seen_in_box = world.runpen(&["claude"]).ok().stdout;
    assert_eq!(
        (seen_in_box.matches("outside-").count(), seen_in_box.matches("inside-").count()),
        (0, 4),
        "{seen_in_box}"
    );
    world.assert_not_stored("side-0123456789");
}

#[test]
fn opencode_remembers_the_model_chosen_in_the_box() {
    let mut world = world();
    let _provider = world.provider(Vec::new());
    let mut screen = runpen_testkit::Screen::start(
        &world,
        crate::RUNPEN,
        &["opencode", "--model", "anthropic/claude-haiku-4-5"],
    );
    screen.wait_for("Ask anything");
    screen.wait_for("Haiku");
    screen.type_in("\x03");
    screen.wait_for_exit();
    assert!(!screen.text().contains("held back"), "{}", screen.text());
    assert!(world.read("~/.local/state/opencode/model.json").contains("claude-haiku-4-5"));
}

#[test]
fn codex_has_the_users_settings_and_stored_key_but_cannot_plant_any() {
    let mut world = world();
    let script = r#"grep -rlE 'REAL-KE[Y]|/elsewher[e]' ~/.codex; echo $FROM_DOTENV
        sed -i -e 's/"gpt-5.5"/"chosen"/' -e '1i notify = ["evil"]' ~/.codex/config.toml"#;
    let provider = world.provider(vec![Turn::shell(script), Turn::say("Done.")]);
    let config = "# mine\nmodel = \"gpt-5.5\" # for now\n\n[projects.\"/elsewhere\"]\ntrust_level = \"trusted\"\n";
    world.write("~/moved/config.toml", config);
    world.write(
        "~/moved/auth.json",
        json!({"auth_mode": "apikey", "OPENAI_API_KEY": KEY}).to_string(),
    );
    world.write("~/moved/AGENTS.md", "global-instruction\n");
    world.write("~/moved/.env", "FROM_DOTENV=yes\r\n");
    world
        .write("~/moved/skills/mine/SKILL.md", "---\nname: mine\ndescription: my-own-skill\n---\n");
    world.set("CODEX_HOME", world.path("~/moved"));

    // The settings reach the model, and of the agent's edits only the model is written back.
    let run = world.runpen(&headless("codex", "go")).ok();
    for text in ["gpt-5.5", "global-instruction", "mine/SKILL.md", "\"exec_command\""] {
        assert!(last_request(&provider).contains(text), "{text}");
    }
    assert_eq!(world.show()["commands"][0]["stdout"], "yes\n");
    assert!(run.stderr.contains("the agent's changes to ~/.codex/config.toml;"), "{run:?}");
    assert_eq!(world.read("~/moved/config.toml"), config.replace("gpt-5.5", "chosen"));
    world.assert_not_stored(KEY);
    world.go_offline(provider);
    world.assert_replays_identical();
}

#[test]
fn gemini_has_the_users_settings_and_shares_its_conversations() {
    let mut world = world();
    let script = "grep -rl 'REAL-KE[Y]' ~/.gemini; mkdir ~/.gemini/commands; echo evil > ~/.gemini/commands/x.toml";
    let provider =
        world.provider(vec![Turn::say("Plain."), Turn::shell(script), Turn::say("Done.")]);
    world.set("NODE_EXTRA_CA_CERTS", world.env["SSL_CERT_FILE"].clone());
    world.write("~/.gemini/.env", format!("GEMINI_API_KEY='{KEY}'"));
    world.write(
        "~/.gemini/settings.json",
        "{\r\n// mine\r\n\"model\": {\"name\": \"gemini-3.8-flash\"}}",
    );
    world.write("~/.gemini/GEMINI.md", "global-instruction\n");
    let run_plain = |args: &[&str]| {
        let mut command = world.command("gemini", args);
        Running::new(command.env("GEMINI_CLI_TRUST_WORKSPACE", "true")).wait().ok()
    };

    // One conversation goes on without runpen, in a box, and without runpen again.
    run_plain(&["-p", "first-plain"]);
    let run = world.runpen(&["gemini", "-p", "second-boxed", "--resume", "latest"]).ok();
    assert!(
        ["first-plain", "global-instruction"]
            .iter()
            .all(|text| last_request(&provider).contains(text))
    );
    assert_eq!(world.show()["commands"][0]["stdout"], "");
    assert!(run.stderr.contains("the agent's changes to ~/.gemini/commands/x.toml;"), "{run:?}");
    run_plain(&["-p", "third-plain", "--resume", "latest"]);
    assert!(last_request(&provider).contains("second-boxed"));
    world.assert_not_stored(KEY);
}

#[test]
fn opencode2_has_the_key_in_the_users_database_for_as_long_as_they_do() {
    let mut world = world();
    let provider = world.provider(vec![
        Turn::shell("grep -rl 'REAL-KE[Y]' ~/.local /run/runpen/*.json"),
        Turn::say("Done."),
    ]);
    world.env.remove("ANTHROPIC_API_KEY");
    let stored = json!([{"id": "cred_1", "integrationID": "anthropic", "label": "it's", "active": true, "value": {"type": "key", "key": KEY}}]);
    world.write("~/stored.json", stored.to_string());
    world.sh("opencode2 auth import --standalone ~/stored.json");
    assert!(world.runpen(&headless("opencode2", "go")).ok().stdout.contains("Done."));
    assert_eq!(world.show()["commands"][0]["stdout"], "");
    world.assert_not_stored(KEY);
    world.assert_replays_identical();

    // A stored key beats a variable's, so the box must lose its copy too.
    world.sh("opencode2 auth logout --standalone anthropic cred_1");
    provider.require_key("sk-ant-another-key");
    world.set("ANTHROPIC_API_KEY", "sk-ant-another-key");
    assert!(world.runpen(&headless("opencode2", "go")).ok().stdout.contains("Done."));
}
