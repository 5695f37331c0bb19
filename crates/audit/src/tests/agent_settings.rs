//! Each write-back rule for the agent's settings.

use runpen_agents::{AgentSetup, HomeFile, WriteBack};
use runpen_host::Scratch;

use super::driver::{KEY, NOTHING, World, provider_keys};
use crate::{Cleanup, HOME_FOLDER, SettingsBaseline};

const FIELDS: WriteBack = WriteBack::Fields(&["model", "theme"], &["tips"]);

/// A run whose box has got one of the user's files. New files count as settings in `.agent`.
struct Run {
    scratch: Scratch,
    world: World,
    name: &'static str,
    baseline: SettingsBaseline,
}

/// What the audit does with the box's version of the file.
#[derive(Clone, Copy)]
enum Outcome {
    /// The version is dropped in silence, once any harmless field has been written back.
    Silent,
    /// The version is kept aside, and named.
    HeldBack,
    /// The version replaces the user's file, of which a backup is kept.
    Replaces,
}
use Outcome::{HeldBack, Replaces, Silent};

impl Run {
    fn new(name: &'static str, write_back: WriteBack, text: &str) -> Self {
        let world = World::new();
        let origin = world.top.join("home").join(name);
        world.put(&origin, text);
        let file =
            HomeFile { path: name.into(), bytes: text.into(), mode: 0o600, origin, write_back };
        let setup = AgentSetup {
            files: vec![file],
            settings_paths: vec![".agent".into()],
            ..AgentSetup::default()
        };
        let baseline = SettingsBaseline::new(&setup, &provider_keys());
        let run = Self { scratch: world.scratch(), world, name, baseline };
        run.box_writes(name, &provider_keys().mask_text(text));
        run
    }

    fn box_writes(&self, path: &str, text: &str) {
        self.world.put(self.scratch.path().join(HOME_FOLDER).join(path), text);
    }

    fn audit(self) -> (World, Vec<String>) {
        let task = Cleanup::WriteBackSettings(self.baseline);
        let findings = self.world.audit(&self.scratch, task, None);
        (self.world, findings)
    }

    /// The box writes `in_box`. After the audit, the user's file must have `at_home`.
    #[track_caller]
    fn check(self, in_box: &str, outcome: Outcome, at_home: &str) {
        let name = self.name;
        let original = self.world.read(format!("home/{name}"));
        self.box_writes(name, in_box);
        let (world, findings) = self.audit();
        assert_eq!(world.read(format!("home/{name}")).as_deref(), Some(at_home));
        match outcome {
            Silent => {
                assert_eq!(findings, NOTHING);
                assert!(!world.top.join("state/held").exists());
            }
            HeldBack => {
                assert_eq!(findings, [held_back(&format!("~/{name}"))]);
                assert_eq!(world.read(format!("state/held/r1/{name}")).as_deref(), Some(in_box));
            }
            Replaces => {
                let backup = format!("state/held/r1/before/{name}");
                let diff = format!("diff /top/{backup} /top/home/{name}");
                assert_eq!(
                    findings,
                    [format!("the agent changed your instructions; see how with `{diff}`")]
                );
                assert_eq!(world.read(backup), original);
            }
        }
    }
}

fn held_back(names: &str) -> String {
    format!(
        "held back, since they could run code on your machine: the agent's changes to {names}; its versions are in /top/state/held/r1"
    )
}

#[test]
fn a_whole_file_is_written_back_unless_the_user_would_lose_something() {
    let run = |text| Run::new("RULES.md", WriteBack::Whole, text);
    run("Be brief.").check("Be brief.", Silent, "Be brief.");
    run("Be brief.").check("Be kind.", Replaces, "Be kind.");

    let with_key = format!("Use {KEY}.");
    run(&with_key).check("Use MASKED.", Silent, &with_key);
    run(&with_key).check("Use MASKED, always.", HeldBack, &with_key);

    let edited_meanwhile = run("Be brief.");
    edited_meanwhile.world.put("home/RULES.md", "Be exact.");
    edited_meanwhile.check("Be kind.", HeldBack, "Be exact.");
}

#[test]
fn harmless_json_fields_are_written_back_and_others_are_held_back() {
    let given = r#"{"model": "a", "hooks": 1}"#;
    let with_new_model = "{\n  \"model\": \"b\",\n  \"hooks\": 1\n}\n";
    for (in_box, outcome, at_home) in [
        (r#"{"hooks": 1, "model": "a"}"#, Silent, given),
        (r#"{"model": "a", "hooks": 1, "tips": 3, "$schema": "s"}"#, Silent, given),
        (r#"{"model": "b", "hooks": 1, "tips": 3}"#, Silent, with_new_model),
        (r#"{"hooks": 1}"#, Silent, "{\n  \"hooks\": 1\n}\n"),
        (r#"{"model": "a", "hooks": 2}"#, HeldBack, given),
        (r#"{"model": "a"}"#, HeldBack, given),
        (r#"{"model": "b", "hooks": 2}"#, HeldBack, with_new_model),
        (r#"{"model": "#, HeldBack, given),
    ] {
        Run::new("settings.json", FIELDS, given).check(in_box, outcome, at_home);
    }
}

#[test]
fn writing_back_a_field_keeps_what_else_the_users_file_has() {
    let in_box = r#"{"model": "b", "token": "MASKED"}"#;
    let at_home = format!("{{\n  \"token\": \"{KEY}\",\n  \"model\": \"b\"\n}}\n");
    Run::new("settings.json", FIELDS, &format!(r#"{{"token": "{KEY}"}}"#))
        .check(in_box, Silent, &at_home);

    let edited_meanwhile = Run::new("settings.json", FIELDS, "{}");
    edited_meanwhile.world.put("home/settings.json", r#"{"hooks": 1}"#);
    edited_meanwhile.check(
        r#"{"model": "b"}"#,
        Silent,
        "{\n  \"hooks\": 1,\n  \"model\": \"b\"\n}\n",
    );

    let with_comment = "// mine\n{}";
    Run::new("settings.json", FIELDS, with_comment).check(
        r#"{"model": "b"}"#,
        HeldBack,
        with_comment,
    );
}

#[test]
fn a_harmless_field_makes_the_users_file_if_there_is_none() {
    let run = Run::new("settings.json", FIELDS, "{}");
    run.world.sh("rm ../home/settings.json");
    run.check(r#"{"model": "b"}"#, Silent, "{\n  \"model\": \"b\"\n}\n");
}

#[test]
fn toml_fields_are_written_back_among_the_users_comments() {
    let given = "# mine\nmodel = \"a\" # fast\ntheme = \"dark\"\n";
    for (in_box, outcome, at_home) in [
        (
            "model = \"b\"\ntheme = \"dark\"",
            Silent,
            "# mine\nmodel = \"b\" # fast\ntheme = \"dark\"\n",
        ),
        ("model = \"a\"", Silent, "# mine\nmodel = \"a\" # fast\n"),
        ("model = \"a\"\ntheme = \"dark\"\nnotify = [\"bell\"]", HeldBack, given),
    ] {
        Run::new("config.toml", FIELDS, given).check(in_box, outcome, at_home);
    }
}

#[test]
fn a_scratch_file_is_dropped_unless_a_held_pointer_changed() {
    let given = r#"{"starts": 1}"#;
    for (pointers, in_box, outcome) in [
        (vec![], r#"{"servers": {"a": 1}}"#, Silent),
        (vec!["/servers".into()], r#"{"starts": 2}"#, Silent),
        (vec!["/servers".into()], r#"{"servers": {}}"#, Silent),
        (vec!["/servers".into()], r#"{"starts": "#, Silent),
        (vec!["/servers".into()], r#"{"servers": {"a": 1}}"#, HeldBack),
    ] {
        Run::new("state.json", WriteBack::Scratch(pointers), given).check(in_box, outcome, given);
    }
}

#[test]
fn a_refreshed_login_is_not_held_back_but_a_changed_key_is() {
    let login = r#"{"tokens": {"access_token": "a0"}, "last_refresh": "then"}"#;
    let refreshed = r#"{"KEY": null, "tokens": {"access_token": "a1"}, "last_refresh": "now"}"#;
    for (given, in_box, outcome) in [
        (login, refreshed, Silent),
        (login, r#"{"KEY": "new"}"#, HeldBack),
        (r#"{"KEY": "old"}"#, refreshed, HeldBack),
    ] {
        let rule = WriteBack::Scratch(vec!["/KEY".into()]);
        Run::new("auth.json", rule, given).check(in_box, outcome, given);
    }
}

#[test]
fn a_file_that_is_never_written_back_is_held_back_if_its_meaning_changed() {
    for (name, given, in_box, outcome) in [
        ("hook.sh", "echo a", "echo b", HeldBack),
        ("hooks.json", r#"{"a": 1}"#, r#"{"a": 2}"#, HeldBack),
        ("hooks.json", r#"{"a": 1}"#, r#"{ "a":1 }"#, Silent),
    ] {
        Run::new(name, WriteBack::Never, given).check(in_box, outcome, given);
    }
}

#[test]
fn a_file_that_the_box_deleted_or_made_a_link_stays_the_users() {
    for script in ["rm RULES.md", "echo other > other; ln -sf other RULES.md"] {
        let run = Run::new("RULES.md", WriteBack::Whole, "Be brief.");
        run.world.sh_in(&run.scratch.path().join(HOME_FOLDER), script);
        let (world, findings) = run.audit();
        assert_eq!(findings, NOTHING, "{script}");
        assert_eq!(world.read("home/RULES.md").as_deref(), Some("Be brief."), "{script}");
    }
}

#[test]
fn a_new_file_among_the_settings_is_held_back() {
    let run = Run::new(".agent/hook.sh", WriteBack::Never, "echo a");
    run.box_writes(".agent/commands/ship.md", "Ship now.");
    run.box_writes(".agent/empty.json", r#"{"$schema": "s"}"#);
    run.box_writes(".agent/node_modules/lib/index.js", "run()");
    run.box_writes(".cache/log", "started");
    let (world, findings) = run.audit();
    assert_eq!(findings, [held_back("~/.agent/commands/ship.md")]);
    assert_eq!(world.read("state/held/r1/.agent/commands/ship.md").as_deref(), Some("Ship now."));
    assert_eq!(world.read("home/.agent/commands/ship.md"), None);
}

#[test]
fn only_the_first_few_files_are_named() {
    let run = Run::new("hook.sh", WriteBack::Never, "echo a");
    for number in 1..=7 {
        run.box_writes(&format!(".agent/{number}"), "echo b");
    }
    let names = "~/.agent/1, ~/.agent/2, ~/.agent/3, ~/.agent/4, ~/.agent/5, 2 more";
    assert_eq!(run.audit().1, [held_back(names)]);
}

#[test]
fn the_baseline_holds_no_provider_key() {
    let text = format!(r#"{{"token": "{KEY}"}}"#);
    for rule in [WriteBack::Whole, FIELDS, WriteBack::Scratch(vec!["/a".into()]), WriteBack::Never]
    {
        let stored =
            serde_json::to_string(&Run::new("settings.json", rule, &text).baseline).unwrap();
        assert!(stored.contains("MASKED") && !stored.contains(KEY), "{stored}");
    }
}

#[test]
fn after_a_kill_a_field_that_the_user_has_set_since_is_held_back() {
    let run = Run::new("settings.json", FIELDS, r#"{"model": "first", "theme": "first"}"#);
    run.box_writes("settings.json", r#"{"model": "box", "theme": "box"}"#);
    run.world
        .put(run.world.top.join("home/settings.json"), r#"{"model": "newer", "theme": "first"}"#);
    let tasks = vec![Cleanup::WriteBackSettings(run.baseline)];
    crate::CleanupList { run: "r1".into(), project: Default::default(), tasks }
        .write(&run.scratch)
        .unwrap();

    let evidence = crate::Evidence { ending: crate::RunEnding::Killed, ..Default::default() };
    assert_eq!(run.world.finish(&run.scratch, &evidence), [held_back("~/settings.json")]);

    let settings: serde_json::Value =
        serde_json::from_str(&run.world.read("home/settings.json").unwrap()).unwrap();
    assert_eq!(settings, serde_json::json!({"model": "newer", "theme": "box"}));
}
